//! What someone wants sent to an api, and on what terms.

use std::sync::Arc;
use std::time::Duration;

use http::header::IF_NONE_MATCH;
use http::{HeaderValue, Method};
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::config::{Api, stable_hash};
use crate::protocol::{self, Ask, Call, Prepared, Request};
use crate::time::Time;
use crate::work::{Entitlement, Flight, Ticket, TicketId};

/// Some servers let these headers override the method, so a request that has one may be a write.
const METHOD_OVERRIDES: [&str; 3] = ["x-http-method-override", "x-http-method", "x-method-override"];

pub struct Order {
    pub api: Arc<Api>,
    /// The request, with no credential. For a client of the gateway, its `path` is appended to the api's `url` as it
    /// stands.
    pub call: Call,
    pub prepared: Prepared,
    pub is_write: bool,
    pub caller: Option<String>,
    /// What the gateway's caller may use. `None` for `eke call`.
    pub entitlement: Option<Entitlement>,
    /// The longest wait for its turn.
    pub wait: Duration,
    /// The account to use if that can send.
    pub preferred_account: Option<String>,
    /// Sent as `If-None-Match`, but only by the preferred account, which got this tag.
    pub etag: Option<HeaderValue>,
}

/// All that a GraphQL request holds. A member that comes twice is an error too.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[expect(dead_code, reason = "only the names of the members matter")]
struct GraphqlBody {
    query: IgnoredAny,
    operation_name: Option<IgnoredAny>,
    variables: Option<IgnoredAny>,
    extensions: Option<IgnoredAny>,
}

impl Order {
    pub fn new(api: &Arc<Api>, mut call: Call, caller: Option<String>, wait: Duration) -> Order {
        let mut prepared = Prepared::of(api, &call);
        let is_query = prepared.is_graphql_query && is_graphql(&call);
        if let Some(body) = prepared.body.take().filter(|_| is_query || !prepared.is_graphql_query) {
            call.body = Some(body);
        }
        let is_read = is_query || matches!(call.method, Method::GET | Method::HEAD | Method::OPTIONS);
        let is_write = !is_read || METHOD_OVERRIDES.iter().any(|name| call.headers.contains_key(*name));
        Order {
            api: api.clone(),
            call,
            prepared,
            is_write,
            caller,
            entitlement: None,
            wait,
            preferred_account: None,
            etag: None,
        }
    }

    pub(super) fn ticket(&self, now: Time) -> Ticket {
        let Call { method, path, body, .. } = &self.call;
        let parts = [method.as_str().as_bytes(), path.as_bytes(), body.as_deref().unwrap_or_default()];
        Ticket {
            id: TicketId::next(),
            api: self.api.name.clone(),
            caller: self.caller.clone(),
            method: method.clone(),
            path: path.clone(),
            endpoint: self.prepared.endpoint.clone(),
            partition: self.prepared.partition,
            fingerprint: parts.into_iter().fold(0, |sum: u64, part| sum.rotate_left(1) ^ stable_hash(part)) as u32,
            is_write: self.is_write,
            deadline: now + self.wait,
            entitlement: self.entitlement.clone(),
            preferred_account: self.preferred_account.clone(),
            is_withdrawn: false.into(),
        }
    }

    /// The request for one flight, whose config may be newer than the order.
    pub(super) fn request(&self, flight: &Flight) -> Result<Request, String> {
        let api = &flight.config.apis[flight.api];
        let mut request = match (&self.entitlement, &flight.work.redirect) {
            (None, Some(redirect)) => redirect.request.clone(),
            (None, None) => protocol::render(api, &Ask::Call(self.call.clone()))?,
            (Some(_), _) => {
                let Call { method, path, headers: own, body } = self.call.clone();
                let mut headers = api.headers.clone();
                headers.extend(own);
                Request { method, url: url_of(api, &path), headers, body, unfilled: None }
            }
        };
        if let Some(etag) = &self.etag {
            match self.preferred_account.as_ref() == Some(&api.accounts[flight.account].name) {
                true => request.headers.insert(IF_NONE_MATCH, etag.clone()),
                false => request.headers.remove(IF_NONE_MATCH),
            };
        }
        Ok(request)
    }
}

/// Where a client's request for this path and query goes.
pub(super) fn url_of(api: &Api, path: &str) -> String {
    let base = api.url.as_str();
    [if path.starts_with('/') { base.trim_end_matches('/') } else { base }, path].concat()
}

/// Whether the call really is GraphQL. A body can be made to look like a query, and be posted to an endpoint that
/// ignores it and writes.
fn is_graphql(call: &Call) -> bool {
    let path = call.path.split('?').next().unwrap_or_default().trim_end_matches('/');
    let last = path.rsplit('/').next().unwrap_or_default().trim_end_matches(".json");
    call.method == Method::POST
        && matches!(last, "" | "graphql" | "gql" | "query")
        && serde_json::from_slice::<GraphqlBody>(call.body.as_deref().unwrap_or_default()).is_ok()
}
