//! `call`: reads a request in curl's terms, hands it to the worker, and prints the answer.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use clap::ArgAction;
use crossbeam_channel::Sender;
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode};

use super::{Global, say, signals};
use crate::client::{Called, ClientError, Part, Result, Verdict, usage};
use crate::protocol::{self, MAX_CALL_BODY};
use crate::time::parse_duration;

/// Sends one request through the budget, and prints the body of its answer
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  eke call github /user\n  eke call github /repos/me/app/issues -d '{\"title\": \"Bug\"}'"
)]
pub struct CallArgs {
    /// The api to send it to, as [api.NAME] names it in the config
    api: String,
    /// What follows the api's url, with any query; or a whole URL at the api's host
    path: String,
    /// The HTTP method. Default: GET, or POST with --data
    #[arg(short = 'X', long, visible_alias = "request", value_parser = method)]
    method: Option<Method>,
    /// The body. @FILE reads it from a file, and @- from standard input
    #[arg(short, long, alias = "data-binary", value_name = "DATA|@FILE", allow_hyphen_values = true)]
    data: Option<String>,
    /// Adds a header, written as 'Name: value'. May be repeated
    #[arg(short = 'H', long = "header", value_name = "HEADER")]
    headers: Vec<String>,
    /// Prints the status and headers before the body
    #[arg(short, long)]
    include: bool,
    /// Follows each answer's Link to the next page, and prints every page
    #[arg(long)]
    paginate: bool,
    /// The longest time to wait until the budget lets the request go
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = parse_duration)]
    wait: Duration,
    /// curl's switches for what a call does anyway, so that a line can be moved over as it is
    #[arg(short = 's', long = "silent", hide = true, action = ArgAction::Count)]
    #[arg(short_aliases = ['S', 'f', 'L'], aliases = ["show-error", "fail", "fail-with-body", "location", "compressed"])]
    _implied: u8,
}

impl CallArgs {
    pub fn run(self, global: &Global) -> Result<Verdict> {
        let config = global.load()?;
        let api = config.api(&self.api)?.clone();
        let headers = self.headers.iter().map(|line| header(line)).collect::<Result<_>>()?;
        let body = self.data.map(body).transpose()?;
        let method = self.method.unwrap_or(if body.is_some() { Method::POST } else { Method::GET });
        let mut call = protocol::Call { method, path: self.path, headers, body };
        usage::call(&api, &call)?;
        let client = global.client_of(config)?;
        signals::raise(&client.interrupt)?;
        let (mut waiter, (output, printer)) = (client.waiter(), print_aside());
        let mut seen = HashSet::from([call.path.clone()]);
        let called = loop {
            let (mut next, mut is_line_open) = (None, false);
            let called = client.call(&self.api, &call, self.wait, &mut waiter, &mut |part| match part {
                Part::Head { status, headers } => {
                    next = self.paginate.then(|| protocol::next_page(&api, &call, &headers)).flatten();
                    !self.include || output.send(head(status, &headers)).is_ok()
                }
                Part::Body(bytes) => {
                    is_line_open = bytes.last().map_or(is_line_open, |last| *last != b'\n');
                    output.send(bytes).is_ok()
                }
            })?;
            let Some(next) = next.filter(|_| called.verdict == Verdict::Done) else { break called };
            let bad_link = |fault| Called {
                verdict: Verdict::NeedsPerson,
                reason: Some(format!("the link to the next page {fault}")),
            };
            if next.origin() != api.url.origin() {
                break bad_link("leads to another origin");
            }
            if !seen.insert(next.to_string()) {
                break bad_link("leads to a page that was fetched already");
            }
            if output.send(if is_line_open { b"\n".into() } else { Vec::new() }).is_err() {
                break called;
            }
            call.path = next.into();
        };
        waiter.dismiss();
        drop(output);
        match printer.join().expect("printing does not panic") {
            // A reader that has left does not make a failed call a success.
            Err(error) if error.kind() == ErrorKind::BrokenPipe => {}
            written => written?,
        }
        called.reason.as_deref().map(say);
        waiter.finish()?;
        Ok(called.verdict)
    }
}

/// Prints on a thread of its own, since a slow reader of the output must not hold up the worker.
fn print_aside() -> (Sender<Vec<u8>>, JoinHandle<io::Result<()>>) {
    let (sender, parts) = crossbeam_channel::unbounded::<Vec<u8>>();
    let print = |part: Vec<u8>| io::stdout().write_all(&part).and_then(|()| io::stdout().flush());
    (sender, thread::spawn(move || parts.into_iter().try_for_each(print)))
}

/// The status line and headers, as curl prints them.
fn head(status: u16, headers: &HeaderMap) -> Vec<u8> {
    let reason = StatusCode::from_u16(status).ok().and_then(|status| status.canonical_reason()).unwrap_or_default();
    let mut head = format!("HTTP/1.1 {status} {reason}\r\n").into_bytes();
    for (name, value) in headers {
        head.extend([name.as_str().as_bytes(), b": ", value.as_bytes(), b"\r\n"].concat());
    }
    head.extend(b"\r\n");
    head
}

fn method(text: &str) -> Result<Method, http::method::InvalidMethod> {
    text.to_uppercase().parse()
}

/// The error does not show the header, as it may hold a secret.
fn header(line: &str) -> Result<(HeaderName, HeaderValue)> {
    let header = line.split_once(':').and_then(|(name, value)| name.trim().parse().ok().zip(value.trim().parse().ok()));
    header.ok_or_else(|| {
        ClientError::Usage("a header cannot be sent; write each as -H 'Name: value', on one line".into())
    })
}

fn body(data: String) -> Result<Vec<u8>> {
    let Some(path) = data.strip_prefix('@') else { return Ok(data.into_bytes()) };
    let mut body = Vec::new();
    let read = match path {
        "-" => io::stdin().take(MAX_CALL_BODY + 1).read_to_end(&mut body),
        _ => File::open(path).and_then(|file| file.take(MAX_CALL_BODY + 1).read_to_end(&mut body)),
    };
    match read {
        Err(error) => Err(ClientError::Usage(format!("{path}: cannot be read: {error}"))),
        Ok(size) if size as u64 > MAX_CALL_BODY => {
            Err(ClientError::Usage(format!("{path}: is over {} MiB, the limit for a call's body", MAX_CALL_BODY >> 20)))
        }
        Ok(_) => Ok(body),
    }
}
