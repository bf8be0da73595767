//! Gets the answer to an order: waits until the scheduler grants a request, sends it on this thread, and after a
//! refusal waits for the next grant. It also decides whether a body is read whole or relayed as a stream.

use std::io::{self, Read};
use std::time::{Duration, Instant};

use http::header::{CONTENT_LENGTH, CONTENT_TYPE, ETAG};
use http::{HeaderMap, Method};

use super::order::Order;
use super::relay::Relay;
use crate::budget::Wait;
use crate::config::{Api, Cost, Outcome, Prices};
use crate::http::BodyReader;
use crate::protocol::{self, Content, Exchange, Reply, Request, Response};
use crate::time::{SECOND, Time};
use crate::work::{Delivery, Ending};
use crate::worker::{Asking, Grant, Notice, WorkerHandle};

/// How soon it is noticed that a client has left while its request waits.
pub const CLIENT_CHECK: Duration = Duration::from_millis(100);
/// The scheduler ends a wait at its deadline. If it has not done so this much later, its database must be unwritable.
const OVERDUE: Duration = Duration::from_secs(5);
/// A body up to this size is read whole before any of it is passed on.
const WHOLE_BYTES: u64 = 4 << 20;
/// JSON of unknown length is taken for a stream once the vendor has been silent for this long.
const LONGEST_PAUSE: Duration = Duration::from_millis(200);
/// It is also taken for one if it keeps coming for this long.
const LONGEST_GATHERING: Duration = SECOND;

/// Whoever waits for the answer.
pub trait Asker {
    /// Checked now and then while the request waits or its response is silent.
    fn has_left(&mut self) -> bool;

    /// A request is about to leave. False calls it off.
    fn is_sending(&mut self) -> bool {
        true
    }

    /// Sends a part of a relayed body on at once.
    fn pass(&mut self, bytes: Vec<u8>) -> io::Result<()>;
}

/// A vendor's response, scrubbed, whatever its status.
pub struct Relayed {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: RelayedBody,
    /// The name of the account that got it.
    pub account: String,
    /// Why eke takes it for a failure, as far as that is known yet.
    pub error: Option<String>,
}

pub enum RelayedBody {
    Whole(Vec<u8>),
    /// A body that is still coming. Its request stays in flight until this has been pumped or dropped.
    Stream(Box<Relay>),
}

/// Why there is no answer.
#[derive(Debug)]
pub enum Undelivered {
    /// It was not carried out, and its turn has not come in time. `last_error` is that of a request that was refused.
    Expired { wait: Option<Wait>, last_error: Option<String> },
    /// It was not carried out, as the worker is stopping.
    Dismissed,
    /// It was not carried out, as whoever asked has left.
    Withdrawn,
    /// It left, and no whole response came.
    Broken { outcome: Outcome, error: String },
    /// It could not be sent.
    Unsent(String),
}

/// What came of one request.
struct Try {
    result: Result<Relayed, Undelivered>,
    outcome: Outcome,
    error: Option<String>,
}

pub fn forward(worker: &WorkerHandle, order: &Order, asker: &mut dyn Asker) -> Result<Relayed, Undelivered> {
    let (asking, mut last) = (Asking::new(worker, order.ticket(Time::now())), None::<Try>);
    let mut overdue_at = asking.ticket.deadline + OVERDUE;
    let mut has_waited = false;
    let ending = loop {
        match asking.next(CLIENT_CHECK) {
            // A client that closes its side as soon as it has asked is still served, if that takes no wait.
            ref notice @ (Some(Notice::Granted(_)) | None) if (has_waited || notice.is_none()) && asker.has_left() => {
                asking.withdraw();
                return Err(Undelivered::Withdrawn);
            }
            None if Time::now() > overdue_at && order.entitlement.is_some() => {
                asking.withdraw();
                break Ending::Expired(None);
            }
            None => has_waited = true,
            Some(Notice::Granted(grant)) => {
                let Some(mut tried) = send(order, *grant, asker) else { continue };
                match &mut tried.result {
                    Err(Undelivered::Withdrawn) => {
                        asking.withdraw();
                        return tried.result;
                    }
                    Ok(Relayed { body: RelayedBody::Stream(relay), .. }) => {
                        relay.asking = Some(asking);
                        return tried.result;
                    }
                    // `eke call` goes on to wait for the ledger, so that the next command sees its row.
                    _ if order.entitlement.is_some() && !asking.ticket.may_repeat(tried.outcome) => {
                        return tried.result;
                    }
                    _ => {}
                }
                (last, overdue_at) = (Some(tried), overdue_at.max(Time::now() + OVERDUE + SECOND));
            }
            Some(Notice::Ended(ending)) => break *ending,
        }
    };
    let is_forwarded = order.entitlement.is_some();
    match (ending, last) {
        (Ending::Settled(error), Some(last)) => last.result.map(|answer| Relayed { error, ..answer }),
        // A client gets the vendor's own response, unless that refuses for want of quota: only eke knows when any
        // account is free.
        (_, Some(last)) if is_forwarded && !matches!(last.outcome, Outcome::Exhausted | Outcome::Throttled) => {
            last.result
        }
        (_, Some(last)) if !last.outcome.is_refusal() && last.outcome != Outcome::Unsent && order.is_write => {
            last.result
        }
        (Ending::Expired(wait), last) => {
            Err(Undelivered::Expired { wait, last_error: last.and_then(|last| last.error) })
        }
        _ => Err(Undelivered::Dismissed),
    }
}

impl Relayed {
    pub fn whole(Response { status, headers, body }: Response, account: String) -> Relayed {
        Relayed { status, headers, body: RelayedBody::Whole(body), account, error: None }
    }
}

/// Sends one request. `None` if the grant was called off before the request left, so that another must be waited for.
fn send(order: &Order, mut grant: Grant, asker: &mut dyn Asker) -> Option<Try> {
    let (flight, line) = (grant.flight.clone(), grant.line.clone());
    let (api, scrubber) = (&line.api, &line.keyring.scrubber);
    let unsent = |grant: Grant, delivery, error: String| {
        grant.report(Reply::unsent(error.clone()), delivery);
        Some(Try { result: Err(Undelivered::Unsent(error.clone())), outcome: Outcome::Unsent, error: Some(error) })
    };
    let mut request = match order.request(&flight) {
        Ok(request) => request,
        Err(error) => return unsent(grant, Delivery::Impossible, error),
    };
    if !grant.pass_gate() {
        return None;
    }
    let (authorized, carried) = match line.keyring.authorize(flight.account, &request) {
        Ok(authorized) => authorized,
        Err(error) => return unsent(grant, Delivery::NoCredential, error),
    };
    if !asker.is_sending() {
        let tried = unsent(grant, Delivery::Withdrawn, "withdrawn before it left".into())?;
        return Some(Try { result: Err(Undelivered::Withdrawn), ..tried });
    }
    let account = api.accounts[flight.account].name.clone();
    let mut exchange = match line.transport_for(&authorized).open(authorized, api.timeout, true, u64::MAX) {
        Err(failure) => *failure,
        Ok((head, mut reader)) => match gather(order, api, &request, &head, &mut reader) {
            Err(error) => reader.failed(head, error, api.timeout),
            Ok((body, true)) => reader.ended(head, body),
            Ok((start, false)) => {
                request.body = None;
                let relay = Relay::new(grant, carried, request, head, reader, start);
                let (Response { status, headers, .. }, outcome) = (relay.head.clone(), relay.reply.outcome);
                let (error, body) = (relay.reply.error.clone(), RelayedBody::Stream(Box::new(relay)));
                return Some(Try {
                    result: Ok(Relayed { status, headers, body, account, error }),
                    outcome,
                    error: None,
                });
            }
        },
    };
    scrubber.scrub(&mut exchange);
    let head = if let Exchange::Answered(it) = &exchange { Some((it.status, it.headers.clone())) } else { None };
    let (reply, body) = read(order, &grant, &request, exchange);
    let unfollowed = matches!(reply.content, Content::Redirect(_)).then(|| "its redirect was not followed".to_owned());
    let (outcome, error) = (reply.outcome, reply.error.clone().or(unfollowed));
    let result = match head {
        Some((status, headers)) => Ok(Relayed {
            status,
            headers,
            body: RelayedBody::Whole(order.prepared.restore(body)),
            account,
            error: error.clone(),
        }),
        _ if outcome == Outcome::Unsent => Err(Undelivered::Unsent(error.clone().unwrap_or_default())),
        _ => Err(Undelivered::Broken { outcome, error: error.clone().unwrap_or_default() }),
    };
    let is_renewed = carried.renew_after(outcome);
    grant.report(reply, Delivery::Tried { credential: carried.fingerprint(), is_renewed });
    Some(Try { result, outcome, error })
}

/// Reads an exchange, and gives the reply and the body separately. A client of the gateway follows redirects itself, so
/// for it a redirect is an answer.
pub(super) fn read(order: &Order, grant: &Grant, request: &Request, exchange: Exchange) -> (Reply, Vec<u8>) {
    let redirect = match &exchange {
        Exchange::Answered(it) if order.entitlement.is_some() && matches!(it.status, 300..=303 | 305..=399) => {
            Some(it.body.clone())
        }
        _ => None,
    };
    let mut reply = protocol::read(&grant.line.api, &grant.flight.work.ask, request, exchange, Time::now());
    if let Some(body) = redirect.filter(|_| !reply.is_ruled) {
        (reply.outcome, reply.error, reply.content) = (Outcome::Ok, None, Content::Body(body));
    }
    let body = if let Content::Body(body) = &mut reply.content { std::mem::take(body) } else { Vec::new() };
    (reply, body)
}

/// Reads as much of the body as is worth having at once, and says whether that is all of it.
fn gather(
    order: &Order,
    api: &Api,
    request: &Request,
    head: &Response,
    reader: &mut BodyReader,
) -> io::Result<(Vec<u8>, bool)> {
    let length = head.headers.get(CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse::<u64>().ok());
    let is_bodiless = request.method == Method::HEAD || head.status == 204;
    // Only a finished document can have a tag.
    let may_be_stream = length.is_none() && !head.headers.contains_key(ETAG);
    let most = match format_of(&head.headers, order) {
        _ if is_bodiless || head.status >= 300 => WHOLE_BYTES,
        Format::Events => return Ok((Vec::new(), false)),
        // What eke has added to a query can be taken out only of the whole answer.
        Format::Json if order.prepared.is_graphql_query => WHOLE_BYTES.max(api.max_response),
        Format::Json if may_be_stream => return gather_until_pause(reader),
        Format::Json if is_priced(api) => WHOLE_BYTES.max(api.max_response),
        Format::Json if length.is_none() => WHOLE_BYTES,
        _ if length.is_some_and(|length| length <= WHOLE_BYTES) => WHOLE_BYTES,
        _ => return Ok((Vec::new(), false)),
    };
    let mut body = Vec::with_capacity(length.filter(|_| !is_bodiless).unwrap_or(0).min(most) as usize);
    let is_whole = reader.take(most + 1).read_to_end(&mut body)? as u64 <= most;
    Ok((body, is_whole))
}

/// Whether a body is one document or a stream of values shows only in how it comes.
fn gather_until_pause(reader: &mut BodyReader) -> io::Result<(Vec<u8>, bool)> {
    let (mut body, mut piece, began) = (Vec::new(), vec![0; 4 << 10], Instant::now());
    while body.len() as u64 <= WHOLE_BYTES && began.elapsed() < LONGEST_GATHERING {
        match reader.read_within(&mut piece, LONGEST_PAUSE)? {
            Some(0) => return Ok((body, true)),
            Some(size) => body.extend(&piece[..size]),
            None => break,
        }
    }
    Ok((body, false))
}

/// Whether an answer must be read to its very end to learn its cost.
pub(super) fn is_priced(api: &Api) -> bool {
    matches!(api.cost, Cost::Reported(_)) || matches!(api.metering.prices, Prices::ByModel(_))
}

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Events,
    Json,
    JsonLines,
    Other,
}

/// A response that does not say is taken for what the request asked for.
pub fn format_of(headers: &HeaderMap, order: &Order) -> Format {
    let Some(label) = headers.get(CONTENT_TYPE) else {
        return if order.prepared.wants_stream { Format::Events } else { Format::Json };
    };
    match label.to_str().unwrap_or_default().split(';').next().unwrap_or_default().trim().to_ascii_lowercase() {
        name if name == "text/event-stream" => Format::Events,
        name if name.ends_with("/json") || name.ends_with("+json") => Format::Json,
        name if name.contains("json") => Format::JsonLines,
        _ => Format::Other,
    }
}
