//! Takes in a client's request: who sends it, to which api, and whether it may. Nothing that is refused here is sent.

use std::sync::Arc;

use http::header::{HOST, UPGRADE};
use http::uri::Authority;
use http::{Method, Request, StatusCode};

use super::address::{PREFIX, addresses, by_host, is_host_of, may_climb, path_of, split_name};
use super::cache::Cache;
use super::downloads::{download_host, relay_download};
use super::headers::{is_from_browser, outbound, shown_keys, without_key};
use super::links::Links;
use super::order::{Order, url_of};
use super::refusal::{answer_failure, refuse};
use super::respond::Responder;
use crate::config::{Allowance, Caller, Config};
use crate::credentials::CallerKeys;
use crate::httpd::{Refusal, RequestReader, ResponseWriter, Result};
use crate::protocol::{Call, MAX_CALL_BODY, MAX_REQUEST_HEAD};
use crate::time::Time;
use crate::work::Entitlement;
use crate::worker::WorkerHandle;

/// The gateway under one config.
pub struct Entrance {
    pub config: Arc<Config>,
    pub keys: CallerKeys,
    pub worker: WorkerHandle,
    pub cache: Arc<Cache>,
    /// The most connections that have shown a key.
    pub max_connections: usize,
}

/// How a request has reached the gateway.
#[derive(Clone, Copy, PartialEq)]
pub enum Way {
    Listener,
    Socket,
}

impl Entrance {
    pub fn answer(
        &self,
        way: Way,
        request: &Request<()>,
        reader: &mut RequestReader,
        response: &mut ResponseWriter,
    ) -> Result<()> {
        match self.serve(way, request, reader, response) {
            Err(refusal) if !response.has_begun() => refuse(refusal, response),
            served => served?,
        }
        Ok(())
    }

    fn serve(
        &self,
        way: Way,
        request: &Request<()>,
        reader: &mut RequestReader,
        response: &mut ResponseWriter,
    ) -> Result<()> {
        let (config, host) = (&*self.config, host_of(request));
        if is_from_browser(request.headers()) {
            return Err(forbidden("a web page may not use the gateway; send this from a program".into()));
        }
        let mut keys = shown_keys(request, config.apis.iter().map(|api| &**api));
        let shown = keys.find_map(|key| Some((&*config.callers[self.keys.caller_of(&key)?], key)));
        let download = host.as_ref().filter(|_| way == Way::Socket).and_then(|host| download_host(config, host));
        if let Some(download) = download {
            return relay_download(download, request, &self.keys, shown.as_ref().map_or(&[], |(_, key)| key), response);
        }
        let Some((caller, key)) = shown else { return Err(self.refusal_without_key(way, host.as_ref())) };
        if !reader.exempt(self.max_connections) {
            let (most, cure) = (self.max_connections, "close some, or raise eke's limit on open files (ulimit -Hn)");
            response.close_after();
            return Err(Refusal::unavailable(format!("the gateway has {most} connections, the most it can; {cure}")));
        }
        let (allowance, rest) = self.locate(way, caller, host.as_ref(), request)?;
        let api = &config.apis[allowance.api];
        let mut order = self.order(caller, allowance, &without_key(rest, api, &key), &key, request, reader)?;
        let links = host.filter(|_| way == Way::Listener).map(|host| {
            let is_tls = request.headers().get("x-forwarded-proto").is_some_and(|scheme| scheme == "https");
            let scheme = if is_tls { "https" } else { "http" };
            Links { api, gateway: format!("{scheme}://{host}{}", path_of(api)) }
        });
        let mut responder = Responder::new(response, links);
        match self.cache.answer(config, &self.worker, &mut order, &mut responder) {
            Ok(answer) => responder.respond(&order, answer)?,
            Err(failure) => answer_failure(&order, failure, Time::now(), response),
        }
        Ok(())
    }

    /// A client sends no key to a host that it was redirected to, so on the socket an unknown host is the likelier
    /// cause.
    fn refusal_without_key(&self, way: Way, host: Option<&Authority>) -> Refusal {
        let mut urls = self.config.apis.iter().flat_map(|api| addresses(api));
        match host {
            Some(host) if way == Way::Socket && !urls.any(|url| is_host_of(host, url)) => {
                forbidden(format!("no api is at {host}, and the gateway is no open proxy"))
            }
            _ => {
                let reason = "the caller's key is wrong or missing; `eke connect CALLER` prints it";
                Refusal::new(StatusCode::UNAUTHORIZED, reason).with("www-authenticate", r#"Bearer realm="eke""#)
            }
        }
    }

    /// The api, and the part of the path and query that is appended to its `url`.
    fn locate<'a>(
        &self,
        way: Way,
        caller: &'a Caller,
        host: Option<&Authority>,
        request: &'a Request<()>,
    ) -> Result<(&'a Allowance, &'a str)> {
        let (config, target) = (&self.config, request.uri().path_and_query().map_or("", |target| target.as_str()));
        if may_climb(request.uri().path()) {
            return Err(Refusal::bad("the path has a `.` or `..` segment; write it without"));
        }
        let usable = || Vec::from_iter(caller.allowances.iter().map(|it| config.apis[it.api].name.as_str())).join(", ");
        let (place, rest) = match way {
            Way::Listener => {
                let (name, rest) = split_name(target);
                let unknown = || format!("there is no such api; after {PREFIX} put one of: {}", usable());
                let place = config.apis.iter().position(|api| api.name == name);
                (place.ok_or_else(|| Refusal::new(StatusCode::NOT_FOUND, unknown()))?, rest)
            }
            Way::Socket => host.and_then(|host| by_host(config, caller, host, target)).ok_or_else(|| {
                let (host, name) = (host.map_or("that host", Authority::as_str), &caller.name);
                forbidden(format!("caller {name} has no api at {host} with this path; its apis are: {}", usable()))
            })?,
        };
        let denied = || {
            forbidden(format!(
                "caller {} may not use api {}; add it to its `apis`",
                caller.name, config.apis[place].name
            ))
        };
        Ok((caller.allowance(place).ok_or_else(denied)?, rest))
    }

    fn order(
        &self,
        caller: &Caller,
        allowance: &Allowance,
        path: &str,
        key: &[u8],
        request: &Request<()>,
        reader: &mut RequestReader,
    ) -> Result<Order> {
        let (api, method) = (&self.config.apis[allowance.api], request.method().clone());
        // With this status the Codex CLI falls back to plain requests at once.
        if request.headers().get(UPGRADE).is_some_and(|protocol| protocol.as_bytes().eq_ignore_ascii_case(b"websocket"))
        {
            return Err(Refusal::new(StatusCode::UPGRADE_REQUIRED, "the gateway carries no WebSocket; use plain HTTP"));
        }
        if matches!(method, Method::CONNECT | Method::TRACE) {
            return Err(Refusal::new(StatusCode::METHOD_NOT_ALLOWED, format!("the gateway does not forward {method}")));
        }
        let headers = outbound(request.headers(), api, key);
        let sizes = headers.iter().chain(&api.headers).map(|(name, value)| name.as_str().len() + value.len());
        if url_of(api, path).len() + sizes.sum::<usize>() > MAX_REQUEST_HEAD {
            let reason = format!("the URL and headers are over {MAX_REQUEST_HEAD} bytes; send less at once");
            return Err(Refusal::new(StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE, reason));
        }
        let mut body = Vec::new();
        reader.read_body(&mut body, MAX_CALL_BODY)?;
        let body = Some(body).filter(|body| !body.is_empty() && method != Method::HEAD);
        let call = Call { method, path: path.to_owned(), headers, body };
        let order = Order::new(api, call, Some(caller.name.clone()), api.gateway.wait);
        if order.is_write && caller.is_read_only {
            return Err(forbidden(format!("caller {} is read_only, and this request is a write", caller.name)));
        }
        let is_unpriced = !api.metering.prices.cover(&order.prepared.model);
        if is_unpriced && allowance.budget.is_some_and(|budget| budget.is_money) {
            let (name, model) = (&caller.name, &order.prepared.model);
            let cure = format!("add one under [api.{}.price]", api.name);
            return Err(forbidden(format!(
                "caller {name} has a budget in money, and model {model:?} has no price; {cure}"
            )));
        }
        let entitlement = Entitlement {
            accounts: allowance.listed_accounts(api),
            budget: allowance.budget,
            uses_reserve: caller.uses_reserve,
            conversation: order.prepared.conversation,
        };
        Ok(Order { entitlement: Some(entitlement), ..order })
    }
}

/// The host that the request was sent to. `None` unless it is a plain host and port, which can stand in any link.
fn host_of(request: &Request<()>) -> Option<Authority> {
    let header = || Authority::try_from(request.headers().get(HOST)?.as_bytes()).ok();
    request.uri().authority().cloned().or_else(header).filter(|host| !host.as_str().contains('@'))
}

fn forbidden(reason: String) -> Refusal {
    Refusal::new(StatusCode::FORBIDDEN, reason)
}
