//! The keys of `[api.NAME]` that bear only on calls, which come from the gateway or `eke call`: how they choose an
//! account, how they are cached, and what the vendor's streams and refusals look like.

use std::time::Duration;

use http::{HeaderName, StatusCode};
use serde_json::Value;
use url::Url;

use super::Reader;

#[derive(Clone, Debug)]
pub struct GatewayTerms {
    /// It does not matter which account makes a write, so one may move to another account.
    pub is_interchangeable: bool,
    /// The longest that a request waits for an account, or for its caller's budget.
    pub wait: Duration,
    /// The preset's `url`, if the config sets another. Clients that are not configured still ask for that address.
    pub preset_url: Option<Url>,
    /// The origins that its downloads are redirected to.
    pub download_hosts: Vec<Url>,
    /// Where a request names the conversation that it belongs to.
    pub conversation: Option<Reader>,
    /// Whether open streams count toward `concurrency`. They do only if the config sets `concurrency` itself.
    pub counts_streams: bool,
    pub streams: Vec<StreamForm>,
    pub refusals: Vec<RefusalForm>,
    /// How long an answer is given again without asking the vendor.
    pub cache_ttl: Option<Duration>,
    /// The most bytes that this api's answers take of the cache.
    pub cache_size: u64,
    /// The length of the vendor's pages when a request names none, and the longest that it gives.
    pub usual_page: Option<usize>,
    pub longest_page: usize,
}

/// The event streams of the paths that end in `path`.
#[derive(Clone, Debug)]
pub struct StreamForm {
    pub path: String,
    /// A whole stream has an event with one of these as its name, its `type` or its data.
    pub last: Vec<String>,
    /// The path, in a request's body, of the flag that makes the stream report its usage.
    pub usage_option: Vec<String>,
}

/// How the vendor refuses a request to a path that ends in `path`. Its texts may hold placeholders.
#[derive(Clone, Debug)]
pub struct RefusalForm {
    pub path: String,
    pub status: StatusCode,
    pub headers: Vec<(HeaderName, String)>,
    pub body: Value,
}

impl GatewayTerms {
    /// `url` may be a path, and may have a query.
    pub fn stream(&self, url: &str) -> Option<&StreamForm> {
        self.streams.iter().find(|form| path_ends_with(url, &form.path))
    }

    pub fn refusal(&self, url: &str) -> Option<&RefusalForm> {
        self.refusals.iter().find(|form| path_ends_with(url, &form.path))
    }
}

fn path_ends_with(url: &str, end: &str) -> bool {
    let path = url.split('?').next().unwrap_or_default().trim_end_matches('/');
    path.ends_with(end) || end.strip_prefix('/') == Some(path)
}
