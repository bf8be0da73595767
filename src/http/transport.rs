//! Sends requests to one origin, and gives each response whole or as a stream.

use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::header::{CONTENT_TYPE, TRANSFER_ENCODING};
use http::{Method, StatusCode};
use serde::de::IgnoredAny;
use ureq::config::Config;
use ureq::tls::{PemItem, RootCerts, TlsConfig, parse_pem};
use ureq::{Agent, Body, Error, Proxy};
use url::{Origin, Url};

use super::agents::{Agents, Loan, MAX_IDLE};
use super::connection::{self, WatchingConnector};
use super::proxy;
use super::resolver::CachingResolver;
use crate::config::Api;
use crate::protocol::{Cut, Exchange, MAX_REQUEST_HEAD, Request, Response};
use crate::time::human;

const USER_AGENT: &str = concat!("eke/", env!("CARGO_PKG_VERSION"));
/// Each connection has a buffer of this size, and one for a request's head.
const MAX_RESPONSE_HEAD: usize = 64 * 1024;
/// The sizes of those two buffers in a lean transport.
const LEAN_RESPONSE_HEAD: usize = 24 * 1024;
const LEAN_REQUEST_HEAD: usize = 8 * 1024;
/// What a buffer needs beyond the head, for the method, the version and the like.
const BUFFER_SLACK: usize = 512;

/// Any number of threads may use it at once.
#[derive(Clone)]
pub struct Transport {
    origin: Origin,
    /// How a URL at the origin usually begins: `https://host:port/`.
    prefix: String,
    config: Config,
    connector: WatchingConnector,
    resolver: CachingResolver,
    max_response: u64,
    agents: Arc<Agents>,
}

/// A response's body as it arrives, decompressed. Dropping it before its end closes the connection.
pub struct BodyReader {
    /// The moment from which reading fails as timed out. `read_within` moves it on, to bound silence and not length.
    pub deadline: Option<Instant>,
    /// Neither a length nor chunks mark its end, so a broken connection looks like the end.
    is_unframed: bool,
    reader: ureq::BodyReader<'static>,
    _loan: Loan,
}

impl BodyReader {
    /// The exchange, once reading has come to an end with this `body`.
    pub fn ended(&self, head: Response, body: Vec<u8>) -> Exchange {
        if self.is_unframed && (200..300).contains(&head.status) && is_unfinished_json(&head, &body) {
            let error = "the connection closed before the end of the response".to_owned();
            return Exchange::Cut { cause: Cut::Lost, head: Some(head), error };
        }
        Exchange::Answered(Response { body, ..head })
    }

    /// The exchange, once reading has failed.
    pub fn failed(&self, head: Response, error: io::Error, timeout: Duration) -> Exchange {
        failure(error.into(), Some(head), timeout)
    }

    /// As `read`, but `None` if nothing comes within `timeout`. Reading can then go on.
    pub fn read_within(&mut self, buffer: &mut [u8], timeout: Duration) -> io::Result<Option<usize>> {
        self.deadline = Instant::now().checked_add(timeout);
        match self.read(buffer).map_err(Error::from) {
            Err(Error::Timeout(_)) => Ok(None),
            size => size.map(Some).map_err(Error::into_io),
        }
    }
}

impl Read for BodyReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        connection::resume(self.deadline);
        self.reader.read(buffer)
    }
}

impl Transport {
    /// For requests to `url`'s origin, with the api's proxy, roots and limits.
    pub fn new(api: &Api, url: &Url) -> Result<Transport, String> {
        let roots = api.ca_file.as_deref().map_or(Ok(RootCerts::PlatformVerifier), read_roots);
        let roots = roots.map_err(|cause| format!("api {}: {cause}; set ca_file to a PEM file", api.name))?;
        let tls = TlsConfig::builder().root_certs(roots).build();
        Ok(Transport {
            origin: url.origin(),
            prefix: format!("{}/", url.origin().ascii_serialization()),
            config: config(proxy::for_url(api, url)?, tls, MAX_RESPONSE_HEAD, MAX_REQUEST_HEAD),
            connector: WatchingConnector::default(),
            resolver: CachingResolver::default(),
            max_response: api.max_response,
            agents: Arc::default(),
        })
    }

    /// A transport to the same origin whose connections have small buffers, for when many are open at once.
    pub fn lean(&self) -> Transport {
        let (proxy, tls) = (self.config.proxy().cloned(), self.config.tls_config().clone());
        let config = config(proxy, tls, LEAN_RESPONSE_HEAD, LEAN_REQUEST_HEAD);
        Transport { config, agents: Arc::default(), ..self.clone() }
    }

    /// Whether the request's head fits in a connection's buffer.
    pub fn fits(&self, request: &Request) -> bool {
        let headers = request.headers.iter().map(|(name, value)| name.as_str().len() + value.len() + 4);
        request.url.len() + headers.sum::<usize>() + BUFFER_SLACK <= self.config.output_buffer_size()
    }

    /// Breaks off the requests in flight, and refuses all later ones.
    pub fn abort(&self) {
        self.agents.abort();
    }

    /// Sends the request and reads the whole response, up to `max_response`.
    ///
    /// Without `may_reuse` it gets a new connection, so that the server's closing an idle one cannot lose it.
    pub fn send(&self, request: Request, timeout: Duration, may_reuse: bool) -> Exchange {
        let (head, mut reader) = match self.open(request, timeout, may_reuse, self.max_response) {
            Ok(opened) => opened,
            Err(failure) => return *failure,
        };
        let mut body = Vec::new();
        match reader.read_to_end(&mut body) {
            Ok(_) => reader.ended(head, body),
            Err(error) => reader.failed(head, error, timeout),
        }
    }

    /// Sends the request, and returns once the response's head has come. Reading fails past `max_bytes` of body.
    pub fn open(
        &self,
        request: Request,
        timeout: Duration,
        may_reuse: bool,
        max_bytes: u64,
    ) -> Result<(Response, BodyReader), Box<Exchange>> {
        if !self.is_at_origin(&request.url) {
            return Err(Exchange::Unsent(format!("the request is not for {}, the api's origin", self.prefix)).into());
        }
        // As `Unsent`, a request that is too large would look like an outage, and be tried unchanged for ever.
        request.check_size().map_err(|error| Exchange::Cut { cause: Cut::TooLarge, head: None, error })?;
        let new_agent = || Agent::with_parts(self.config.clone(), self.connector.clone(), self.resolver.clone());
        let loan = self.agents.lend(new_agent).ok_or_else(|| Exchange::Unsent("eke is stopping".to_owned()))?;
        let (deadline, is_head) = (Instant::now().checked_add(timeout), request.method == Method::HEAD);
        connection::begin(deadline, may_reuse);
        let (parts, body) = run(&loan.agent, request).map_err(|error| failure(error, None, timeout))?.into_parts();
        let has_body = !is_head && !matches!(parts.status, StatusCode::NO_CONTENT | StatusCode::NOT_MODIFIED);
        let is_unframed = has_body && body.content_length().is_none() && !parts.headers.contains_key(TRANSFER_ENCODING);
        let head = Response { status: parts.status.as_u16(), headers: parts.headers, body: Vec::new() };
        let reader = body.into_with_config().limit(max_bytes).reader();
        Ok((head, BodyReader { deadline, is_unframed, reader, _loan: loan }))
    }

    fn is_at_origin(&self, url: &str) -> bool {
        // A backslash ends the host for the `url` crate and not for every other parser.
        url.starts_with(&self.prefix)
            || !url.contains('\\') && Url::parse(url).is_ok_and(|url| url.origin() == self.origin)
    }
}

fn config(proxy: Option<Proxy>, tls: TlsConfig, response_head: usize, request_head: usize) -> Config {
    Config::builder()
        .http_status_as_error(false)
        .max_redirects(0)
        .allow_non_standard_methods(true)
        .user_agent(USER_AGENT)
        .proxy(proxy)
        .tls_config(tls)
        .max_idle_age(MAX_IDLE)
        .max_response_header_size(response_head)
        .input_buffer_size(response_head + BUFFER_SLACK)
        .output_buffer_size(request_head + BUFFER_SLACK)
        .build()
}

fn run(agent: &Agent, request: Request) -> Result<http::Response<Body>, Error> {
    let expects_body = matches!(request.method, Method::POST | Method::PUT | Method::PATCH);
    let mut head = http::Request::builder().method(request.method).uri(request.url).body(())?;
    *head.headers_mut() = request.headers;
    match request.body.or_else(|| expects_body.then(Vec::new)) {
        Some(body) => agent.run(head.map(|()| body)),
        None => agent.run(head),
    }
}

fn failure(error: Error, head: Option<Response>, timeout: Duration) -> Exchange {
    let (cause, error) = match error {
        Error::Timeout(_) => (Cut::Timeout, format!("timed out after {}", human(timeout))),
        Error::BodyExceedsLimit(limit) => (Cut::TooLarge, format!("the response is over max_response, {limit} bytes")),
        Error::Io(error) => (Cut::Lost, error.to_string()),
        other => (Cut::Lost, other.to_string()),
    };
    if connection::has_left() {
        Exchange::Cut { cause, head, error }
    } else {
        Exchange::Unsent(format!("could not connect: {error}"))
    }
}

fn is_unfinished_json(head: &Response, body: &[u8]) -> bool {
    let content_type = head.headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    let is_json = content_type.is_some_and(|name| name.contains("json"))
        || matches!(body.trim_ascii_start().first(), Some(b'{' | b'['));
    is_json && serde_json::from_slice::<IgnoredAny>(body).is_err_and(|error| error.is_eof())
}

fn read_roots(path: &Path) -> Result<RootCerts, String> {
    let pem = std::fs::read(path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    let mut certificates = Vec::new();
    for item in parse_pem(pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&pem)) {
        if let PemItem::Certificate(found) = item.map_err(|error| format!("{}: {error}", path.display()))? {
            certificates.push(found);
        }
    }
    if certificates.is_empty() {
        return Err(format!("{} holds no certificate", path.display()));
    }
    Ok(RootCerts::new_with_certs(&certificates))
}
