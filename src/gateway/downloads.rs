//! Relays reads from the hosts that an api's downloads are redirected to. They carry no credential and spend no quota.

use std::io::Write;

use http::uri::Authority;
use http::{Method, StatusCode};
use url::Url;

use super::address::is_host_of;
use super::headers::{outbound, without_parameters};
use super::respond::set_head;
use crate::config::{Api, Config};
use crate::credentials::CallerKeys;
use crate::http::Transport;
use crate::httpd::{Refusal, ResponseWriter, Result};
use crate::protocol::{Exchange, Request};
use crate::time::human;

const PIECE_BYTES: usize = 64 << 10;

/// The origin of this host, if an api that some caller may use lists it.
pub fn download_host<'a>(config: &'a Config, host: &Authority) -> Option<(&'a Api, &'a Url)> {
    let apis = config.callers.iter().flat_map(|caller| &caller.allowances).map(|it| &*config.apis[it.api]);
    let mut origins = apis.flat_map(|api| api.gateway.download_hosts.iter().map(move |origin| (api, origin)));
    origins.find(|(_, origin)| is_host_of(host, origin))
}

/// `key` is one that the client has shown, or empty.
pub fn relay_download(
    (api, origin): (&Api, &Url),
    asked: &http::Request<()>,
    keys: &CallerKeys,
    key: &[u8],
    response: &mut ResponseWriter,
) -> Result<(), Refusal> {
    if !matches!(*asked.method(), Method::GET | Method::HEAD) {
        let reason = format!("only GET and HEAD are relayed to {origin}");
        return Err(Refusal::new(StatusCode::METHOD_NOT_ALLOWED, reason).with("allow", "GET, HEAD"));
    }
    let target = asked.uri().path_and_query().map_or("/", |target| target.as_str());
    // A parameter is dropped for its value and never for its name, which a download's signature may share with the
    // api's `auth`.
    let target = without_parameters(target, key, |_, value| keys.caller_of(value).is_some());
    let (method, url) = (asked.method().clone(), origin.origin().ascii_serialization() + &target);
    let request = Request { method, url, headers: outbound(asked.headers(), api, key), body: None, unfilled: None };
    let failed =
        |error: String| Refusal::new(StatusCode::BAD_GATEWAY, format!("no answer came from {origin} ({error})"));
    let transport = Transport::new(api, origin).map_err(failed)?;
    let (head, mut reader) =
        transport.open(request, api.timeout, true, u64::MAX).map_err(|failure| match *failure {
            Exchange::Cut { error, .. } | Exchange::Unsent(error) => failed(error),
            Exchange::Answered(_) => unreachable!("an answer is no failure"),
        })?;
    set_head(response, asked.method(), head.status, head.headers);
    let mut piece = vec![0; PIECE_BYTES];
    loop {
        match reader.read_within(&mut piece, api.timeout).map_err(|error| failed(error.to_string()))? {
            None => return Err(failed(format!("silent for {}", human(api.timeout)))),
            Some(0) => return Ok(()),
            Some(size) => response.write_all(&piece[..size])?,
        }
    }
}
