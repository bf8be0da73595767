//! What HTTP, and vendors' habits, allow a cache to do with a request and its response.

use aws_lc_rs::digest::{Context, SHA256};
use http::header::{self, HeaderMap, HeaderName};

use super::json::{Document, Node};
use super::{Call, link, standard_windows};
use crate::config::{Api, Figure, Place, stable_hash};

/// Headers that say who asks or how to cache, and not what is asked for, so they are no part of a request's key. One
/// that a response's `Vary` names is compared all the same. A name that ends in `-` is a prefix.
#[rustfmt::skip]
const INCIDENTAL: &[&str] = &[
    "accept-encoding", "baggage", "cache-control", "content-length", "date", "if-modified-since", "if-none-match", "pragma",
    "sec-", "traceparent", "tracestate", "user-agent", "x-client-request-id", "x-request-id", "x-stainless-",
];
/// Query parameters that say how many items a page is to hold, in lower case and without `_` and `-`.
const PAGE_SIZES: &[&str] = &["perpage", "pagesize", "page[size]", "pagelen", "limit", "maxresults", "count"];

pub type CacheKey = [u8; 32];

/// Equal for requests that ask for the same thing.
pub fn cache_key(api: &Api, call: &Call, follows_redirects: bool) -> CacheKey {
    let mut hash = Context::new(&SHA256);
    let mut add = |part: &[u8]| [&part.len().to_le_bytes()[..], part].into_iter().for_each(|part| hash.update(part));
    add(api.name.as_bytes());
    add(&api.endpoint_hash().to_le_bytes());
    add(&[follows_redirects.into()]);
    add(call.method.as_str().as_bytes());
    add(call.path.as_bytes());
    add(call.body.as_deref().unwrap_or_default());
    let is_incidental =
        |name: &str| INCIDENTAL.iter().any(|it| name == *it || it.ends_with('-') && name.starts_with(it));
    let mut headers = Vec::from_iter(call.headers.iter().filter(|(name, _)| !is_incidental(name.as_str())));
    headers.sort_by_key(|(name, _)| name.as_str());
    headers.into_iter().flat_map(|(name, value)| [name.as_ref(), value.as_bytes()]).for_each(add);
    hash.finish().as_ref().try_into().expect("SHA-256 gives 32 bytes")
}

/// A hash of the request's headers that the response's `Vary` names. eke sets the encoding itself.
pub fn varied(request: &HeaderMap, response: &HeaderMap) -> u64 {
    let names = words(response, header::VARY).filter(|name| !name.eq_ignore_ascii_case("accept-encoding"));
    let values = names.flat_map(|name| request.get_all(name).into_iter().map(move |value| (name, value)));
    let values = values.flat_map(|(name, value)| [name.as_bytes(), b":", value.as_bytes(), b"\n"]);
    stable_hash(&Vec::from_iter(values).concat())
}

pub fn forbids_storing(headers: &HeaderMap) -> bool {
    has_directive(headers, "no-store") || words(headers, header::VARY).any(|name| name == "*")
}

/// Whether a request forbids an answer from the cache, or a response forbids its reuse without revalidation.
pub fn demands_revalidation(headers: &HeaderMap) -> bool {
    ["no-cache", "no-store"].iter().any(|directive| has_directive(headers, directive))
}

/// Whether the client has a copy of its own to compare, or wants only a part of the body.
pub fn is_conditional(request: &HeaderMap) -> bool {
    request.keys().any(|name| name.as_str().starts_with("if-") || name == header::RANGE)
}

/// Whether the request names the response's `ETag`. A vendor may give one tag as strong and as weak.
pub fn names_tag(request: &HeaderMap, response: &HeaderMap) -> bool {
    let tags = |headers, name| words(headers, name).map(|tag| tag.trim_start_matches("W/"));
    tags(response, header::ETAG).any(|own| tags(request, header::IF_NONE_MATCH).any(|tag| tag == own))
}

/// Whether a 304 would prove the response still right. A last page that is full keeps its tag when a new page follows it.
pub fn can_revalidate(api: &Api, call: &Call, headers: &HeaderMap, body: &[u8]) -> bool {
    let is_last = link::next(headers).is_none();
    let is_full = || page_size(api, &call.path).is_some_and(|size| longest_list(body) >= size);
    call.method == http::Method::GET && headers.contains_key(header::ETAG) && !(is_last && is_full())
}

/// The headers that still hold later: none that tells the quota or the time, or that was meant for one client.
pub fn lasting_headers(api: &Api, headers: &HeaderMap) -> HeaderMap {
    let readers = api.windows.iter().flat_map(|window| {
        let figures = [&window.remaining, &window.used, &window.used_percent, &window.reset].map(Option::as_ref);
        let sizes = [window.limit.as_ref().and_then(Figure::reader), window.length.as_ref().and_then(Figure::reader)];
        figures.into_iter().chain(sizes).flatten()
    });
    let places = Vec::from_iter(readers.flat_map(|reader| &reader.0).map(|selector| &selector.place));
    let is_passing = |name: &HeaderName| {
        [header::AGE, header::DATE, header::RETRY_AFTER, header::SET_COOKIE].contains(name)
            || standard_windows::is_about_quota(name.as_str())
            || places.iter().any(|place| matches!(place, Place::Header(read) if read == name))
    };
    headers.iter().filter(|(name, _)| !is_passing(name)).map(|(name, value)| (name.clone(), value.clone())).collect()
}

/// Lays the headers of a 304 over the stored ones, but for those that would describe its own empty body.
pub fn update_headers(stored: &mut HeaderMap, mut news: HeaderMap) {
    for name in [header::CONTENT_LENGTH, header::CONTENT_TYPE, header::CONTENT_ENCODING] {
        news.remove(name);
    }
    stored.extend(news);
}

/// Whether the body is a GraphQL answer that reports a failure, which may well pass.
pub fn has_graphql_errors(body: &[u8]) -> bool {
    Document::parse(body).map_or(true, |answer| answer.root().member("errors").is_some_and(|errors| !errors.is_null()))
}

fn page_size(api: &Api, path: &str) -> Option<usize> {
    let query = url::form_urlencoded::parse(path.split_once('?').unwrap_or_default().1.as_bytes());
    let sizes = query.filter(|(name, _)| PAGE_SIZES.contains(&&*name.replace(['_', '-'], "").to_lowercase()));
    let asked = sizes.filter_map(|(_, size)| size.parse().ok()).filter(|size| *size > 0).min();
    asked.or(api.gateway.usual_page).map(|size: usize| size.min(api.gateway.longest_page))
}

/// The length of the body, if it is a list, or else of the longest list among its members.
fn longest_list(body: &[u8]) -> usize {
    let Ok(document) = Document::parse(body) else { return 0 };
    let length = |node: Node| if node.is_array() { node.values().count() } else { 0 };
    let root = document.root();
    if root.is_object() { root.values().map(length).max().unwrap_or(0) } else { length(root) }
}

fn has_directive(headers: &HeaderMap, wanted: &str) -> bool {
    words(headers, header::CACHE_CONTROL).any(|directive| directive.eq_ignore_ascii_case(wanted))
}

/// The items of a header that is a list, on however many lines.
fn words(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = &str> {
    headers.get_all(name).into_iter().flat_map(|line| line.to_str().unwrap_or_default().split(',')).map(str::trim)
}
