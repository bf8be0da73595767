//! Decides which of an account's quotas a request draws on, by applying its api's `windows_by`.

use std::cell::LazyCell;

use http::HeaderMap;
use url::Url;

use super::json::{Document, Node};
use super::readers::Subject;
use super::{Ask, Request, render};
use crate::config::{Api, Partition, Place, WindowsBy};

/// `None` if the api has no `windows_by`.
pub fn partition(api: &Api, ask: &Ask) -> Option<Partition> {
    if api.windows_by.is_empty() {
        return None;
    }
    render(api, ask).map_or(Some(Partition::other()), |request| partition_of(api, &request))
}

pub fn partition_of(api: &Api, request: &Request) -> Option<Partition> {
    let document = LazyCell::new(|| Document::parse(request.body.as_deref()?).ok());
    of_request(api, &path_within(api, &request.url), &request.headers, || Some(document.as_ref()?.root()))
}

/// `body` is a function so that it is parsed only if a reader needs it.
pub(super) fn of_request<'a>(
    api: &Api,
    path: &str,
    headers: &HeaderMap,
    body: impl Fn() -> Option<Node<'a>>,
) -> Option<Partition> {
    let named = |value: &str| (!value.is_empty()).then(|| Partition::new(value));
    let found = api.windows_by.iter().find_map(|by| match by {
        WindowsBy::Path(pattern) => named(pattern.captures(path)?.get(1)?.as_str()),
        WindowsBy::Read(reader) => {
            let needs_body = reader.0.iter().any(|selector| matches!(selector.place, Place::Json(_)));
            let json = if needs_body { Some(body()?) } else { None };
            let read = |headers| Subject::of_headers(headers, json).read(reader, |it| named(&it.text));
            read(headers).or_else(|| read(&api.headers))
        }
    });
    (!api.windows_by.is_empty()).then(|| found.unwrap_or_else(Partition::other))
}

/// Whether a request that the ledger lists under `endpoint` may have drawn on `partition`. The ledger does not record
/// that, so it is judged from the endpoint's path and model.
pub fn may_be_in(api: &Api, endpoint: &str, partition: Partition) -> bool {
    let (path, model) = endpoint.split_once(' ').unwrap_or((endpoint, ""));
    // Only a GraphQL operation is named by anything but its path.
    let path = if path.starts_with('/') { path } else { "/graphql" };
    let is_by_path = api.windows_by.iter().all(|by| matches!(by, WindowsBy::Path(_)));
    match () {
        _ if endpoint.is_empty() => true,
        _ if is_by_path => of_request(api, path, &HeaderMap::new(), || None) == Some(partition),
        _ => model.is_empty() || model == partition.as_str(),
    }
}

/// What follows the api's `url` in a path or a whole URL: it begins with `/`, and has no query.
pub(super) fn path_within(api: &Api, target: &str) -> String {
    let url = Url::parse(target).ok().filter(Url::has_host);
    let base = api.url.path().trim_end_matches('/');
    let path = url.as_ref().map_or(target, |url| url.path().strip_prefix(base).unwrap_or(url.path()));
    format!("/{}", path.split(['?', '#']).next().unwrap_or_default().trim_start_matches('/'))
}
