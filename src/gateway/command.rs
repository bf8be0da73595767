//! The worker's end of `eke call`, and what crosses the worker's socket for it.
//!
//! The request is one line of JSON and then the body. The response is a series of frames.

use std::io::{self, ErrorKind, Write};
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue};
use serde::{Deserialize, Serialize};

use super::cache::Cache;
use super::forward::{Asker, Relayed, RelayedBody, Undelivered};
use super::headers::strip_inbound;
use super::order::Order;
use crate::budget::{HoldKind, Wait};
use crate::httpd::{Refusal, RequestReader, ResponseWriter, Result};
use crate::protocol::{Call, MAX_CALL_BODY};
use crate::time::{SECOND, Time};
use crate::worker::WorkerHandle;
use crate::worker::socket::CallHandler;

/// The limit for the line of JSON that comes before the body.
const MAX_LINE_BYTES: u64 = 1 << 20;

/// The first line of a request: all of the call but its body.
#[derive(Serialize, Deserialize)]
pub struct Envelope {
    pub api: String,
    pub caller: Option<String>,
    pub wait: Duration,
    pub method: String,
    pub path: String,
    pub headers: HeaderLines,
    pub has_body: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub struct HeaderLines(Vec<(String, Vec<u8>)>);

/// On the wire, a line of JSON.
#[derive(Serialize, Deserialize)]
pub enum Frame {
    /// A request is about to leave. If the worker dies after this, it may have arrived.
    Sending {
        is_write: bool,
    },
    Head {
        status: u16,
        headers: HeaderLines,
    },
    /// This many bytes of the body follow the line.
    Data(usize),
    End(Conclusion),
}

#[derive(Serialize, Deserialize)]
pub enum Conclusion {
    Done,
    Failed(String),
    /// It was not carried out.
    Withdrawn {
        why: Option<String>,
        needs_person: bool,
    },
    /// It was not carried out, and another worker may take it.
    Dismissed,
}

impl From<&HeaderMap> for HeaderLines {
    fn from(headers: &HeaderMap) -> HeaderLines {
        HeaderLines(headers.iter().map(|(name, value)| (name.to_string(), value.as_bytes().into())).collect())
    }
}

impl From<HeaderLines> for HeaderMap {
    fn from(lines: HeaderLines) -> HeaderMap {
        let header = |(name, value)| HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok());
        lines.0.into_iter().filter_map(header).collect()
    }
}

pub fn serve_calls(cache: Arc<Cache>) -> CallHandler {
    Box::new(move |worker, reader, response| serve_call(&cache, worker, reader, response))
}

fn serve_call(
    cache: &Cache,
    worker: &WorkerHandle,
    reader: &mut RequestReader,
    response: &mut ResponseWriter,
) -> Result<()> {
    let mut line = Vec::new();
    reader.read_body(&mut line, MAX_CALL_BODY + MAX_LINE_BYTES)?;
    let body = line.split_off(memchr::memchr(b'\n', &line).map_or(line.len(), |end| end + 1));
    let Envelope { api, caller, wait, method, path, headers, has_body } =
        serde_json::from_slice(&line).map_err(|error| Refusal::bad(error.to_string()))?;
    let method = method.parse().map_err(|_| Refusal::bad("the method is none"))?;
    let call = Call { method, path, headers: headers.into(), body: has_body.then_some(body) };
    let mut command = Command { response, is_write: false };
    let conclusion = match worker.config().as_ref().map(|config| (config, config.api(&api))) {
        None => Conclusion::Dismissed,
        Some((_, Err(error))) => Conclusion::Failed(format!("the running worker has another config: {error}")),
        Some((config, Ok(api))) => {
            let mut order = Order::new(api, call, caller, wait);
            command.is_write = order.is_write;
            let answer = cache.answer(config, worker, &mut order, &mut command);
            command.pass_on(&order, answer)?
        }
    };
    Ok(command.tell(&Frame::End(conclusion))?)
}

struct Command<'a, 'slot> {
    response: &'a mut ResponseWriter<'slot>,
    is_write: bool,
}

impl Command<'_, '_> {
    fn pass_on(&mut self, order: &Order, answer: Result<Relayed, Undelivered>) -> io::Result<Conclusion> {
        let Relayed { status, mut headers, body, mut error, .. } = match answer {
            Ok(answer) => answer,
            Err(Undelivered::Dismissed) => return Ok(Conclusion::Dismissed),
            Err(Undelivered::Withdrawn) => return Ok(Conclusion::Withdrawn { why: None, needs_person: false }),
            Err(Undelivered::Broken { error, .. } | Undelivered::Unsent(error)) => {
                return Ok(Conclusion::Failed(error));
            }
            Err(Undelivered::Expired { wait, last_error }) => {
                let needs_person = wait.as_ref().is_some_and(|wait| wait.hold.kind.needs_person());
                return Ok(Conclusion::Withdrawn { why: why_unfinished(wait.as_ref(), last_error), needs_person });
            }
        };
        strip_inbound(&mut headers);
        self.tell(&Frame::Head { status, headers: (&headers).into() })?;
        match body {
            RelayedBody::Whole(body) => self.tell_data(body)?,
            RelayedBody::Stream(relay) => error = relay.pump(order, self).error,
        }
        Ok(error.map_or(Conclusion::Done, Conclusion::Failed))
    }

    fn tell_data(&mut self, bytes: Vec<u8>) -> io::Result<()> {
        self.tell(&Frame::Data(bytes.len()))?;
        self.response.set_body(bytes);
        self.response.send_now()
    }

    fn tell(&mut self, frame: &Frame) -> io::Result<()> {
        serde_json::to_writer(&mut *self.response, frame)
            .map_err(|error| io::Error::new(ErrorKind::BrokenPipe, error))?;
        writeln!(self.response)?;
        self.response.send_now()
    }
}

impl Asker for Command<'_, '_> {
    fn has_left(&mut self) -> bool {
        self.response.has_client_left()
    }

    fn is_sending(&mut self) -> bool {
        self.tell(&Frame::Sending { is_write: self.is_write }).is_ok()
    }

    fn pass(&mut self, bytes: Vec<u8>) -> io::Result<()> {
        // The command closes only its sending side when it wants no more, so writing would never fail.
        if self.has_left() { Err(ErrorKind::BrokenPipe.into()) } else { self.tell_data(bytes) }
    }
}

/// Why work is unfinished. A wait for the budget must not hide what the vendor said to its last try.
pub fn why_unfinished(wait: Option<&Wait>, error: Option<String>) -> Option<String> {
    let is_next_token = |wait: &Wait| wait.hold.kind == HoldKind::Paced && wait.hold.until <= Time::now() + SECOND;
    match (wait, error) {
        (Some(wait), Some(error)) if is_next_token(wait) => Some(error),
        (Some(wait), Some(error)) if wait.hold.kind.is_derived() => Some(format!("{wait}; its last try: {error}")),
        (wait, error) => wait.map(Wait::to_string).or(error),
    }
}
