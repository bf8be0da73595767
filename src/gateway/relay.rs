//! Passes on a response as it comes, scrubbed and in bounded memory, and settles its request when it ends.

use std::mem;
use std::time::{Duration, Instant};

use super::cache::Writing;
use super::forward::{self, Asker, Format, format_of, is_priced};
use super::order::Order;
use crate::config::Outcome;
use crate::credentials::Carried;
use crate::http::BodyReader;
use crate::protocol::{Cut, EventStream, Exchange, Reply, Request, Response, event_length};
use crate::time::{MINUTE, SECOND, Time, human};
use crate::work::Delivery;
use crate::worker::{Asking, Grant};

/// How long the vendor may be silent before eke looks whether the client is still there.
const CLIENT_CHECK: Duration = SECOND;
/// Events are small and streams are many, while a download wants few system calls.
const EVENT_READ_BYTES: usize = 2 << 10;
const PIECE_BYTES: usize = 64 << 10;
/// A body that is no stream of events is read for its cost and by the rules if it turns out to be no longer than this.
/// For JSON that may hold a cost, the limit is `max_response`.
const SAMPLE_BYTES: u64 = 256 << 10;

pub struct Relay {
    /// The response's status and headers, scrubbed.
    pub(super) head: Response,
    /// What the head alone says.
    pub(super) reply: Reply,
    /// Keeps the request's ticket open until the response has ended.
    pub(super) asking: Option<Asking>,
    /// Tells the cache that a write is under way, until its response has ended.
    pub(super) writing: Option<Writing>,
    grant: Grant,
    carried: Carried,
    request: Request,
    reader: BodyReader,
    /// Read, and not yet passed on.
    pending: Vec<u8>,
    bytes: u64,
}

/// How a relayed response has ended.
pub struct RelayEnd {
    /// False if the client must be shown that part is missing.
    pub is_whole: bool,
    /// What the ledger says of it, if it was no success.
    pub error: Option<String>,
}

enum Break {
    Vendor(Cut, String),
    Client,
}

impl Relay {
    /// `start` is what has been read of the body.
    pub(super) fn new(
        grant: Grant,
        carried: Carried,
        request: Request,
        mut head: Response,
        reader: BodyReader,
        start: Vec<u8>,
    ) -> Relay {
        grant.line.keyring.scrubber.scrub_response(&mut head);
        let exchange = Exchange::Answered(head.clone());
        let reply = crate::protocol::read(&grant.line.api, &grant.flight.work.ask, &request, exchange, Time::now());
        grant.report_head(reply.clone());
        Relay {
            head,
            reply,
            asking: None,
            writing: None,
            grant,
            carried,
            request,
            reader,
            bytes: start.len() as u64,
            pending: start,
        }
    }

    pub fn pump(mut self, order: &Order, asker: &mut dyn Asker) -> RelayEnd {
        let (mut reply, broke) = match format_of(&self.head.headers, order) {
            Format::Events => self.pump_events(order, asker),
            _ => self.pump_pieces(order, asker),
        };
        reply.bytes = self.bytes;
        let end = RelayEnd { is_whole: broke.is_none(), error: reply.error.clone() };
        let delivery = match broke {
            Some(Break::Client) if reply.outcome == Outcome::Lost => Delivery::Abandoned,
            _ => {
                let is_renewed = self.carried.renew_after(reply.outcome);
                Delivery::Tried { credential: self.carried.fingerprint(), is_renewed }
            }
        };
        self.grant.report(reply, delivery);
        // `eke call` waits for the ledger, so that the next command sees its row.
        if let (Some(asking), None) = (self.asking, &order.entitlement) {
            asking.next(MINUTE);
        }
        end
    }

    fn pump_events(&mut self, order: &Order, asker: &mut dyn Asker) -> (Reply, Option<Break>) {
        let line = self.grant.line.clone();
        let (api, scrubber, status) = (&line.api, &line.keyring.scrubber, self.head.status);
        let mut events =
            EventStream::new(api, &order.prepared, &self.request.url, &self.head.headers, self.reply.clone());
        let (mut buffer, mut searched) = (vec![0; EVENT_READ_BYTES], 0);
        let broke = loop {
            let more = self.read(&mut buffer, asker);
            let (mut ready, mut taken) = (Vec::new(), 0);
            // What is left at a proper end counts as an event, though it lacks its blank line.
            let last = |rest: &[u8]| (matches!(more, Ok(false)) && !rest.is_empty()).then_some(rest.len());
            while let Some(length) =
                event_length(&self.pending[taken..], searched).or_else(|| last(&self.pending[taken..]))
            {
                let mut event = self.pending[taken..taken + length].to_vec();
                scrubber.scrub_event(status, &mut event);
                events.note(&mut event, Time::now());
                ready.append(&mut event);
                (taken, searched) = (taken + length, 0);
            }
            self.pending = if taken > 0 { self.pending.split_off(taken) } else { mem::take(&mut self.pending) };
            searched = self.pending.len();
            let vendor = |cause, error: &str| Some(Break::Vendor(cause, error.into()));
            match more {
                _ if !ready.is_empty() && asker.pass(ready).is_err() => break Some(Break::Client),
                Err(broke) => break Some(broke),
                Ok(false) if events.is_whole() => break None,
                Ok(false) => break vendor(Cut::Lost, "the stream ended without its last event"),
                Ok(true) if searched as u64 > api.max_response => {
                    break vendor(Cut::TooLarge, "an event is over max_response");
                }
                Ok(true) => {}
            }
        };
        // Clients hang up as soon as they have the last event, and nothing is missing then.
        let broke = broke.filter(|_| !events.has_last_event());
        let cut = broke.as_ref().map(Break::describe).map(|(cause, error)| (cause.outcome(), error));
        (events.end(cut, self.grant.flight.entry.cost), broke)
    }

    fn pump_pieces(&mut self, order: &Order, asker: &mut dyn Asker) -> (Reply, Option<Break>) {
        let scrubber = self.grant.line.keyring.scrubber.clone();
        let (mut buffer, mut sample) = (vec![0; EVENT_READ_BYTES], Vec::new());
        let (api, is_json) = (&self.grant.line.api, format_of(&self.head.headers, order) == Format::Json);
        let most = if is_json && is_priced(api) { api.max_response.max(SAMPLE_BYTES) } else { SAMPLE_BYTES };
        // What was gathered goes first, since the vendor may now be silent.
        let mut more = Ok(true);
        let mut broke = loop {
            scrubber.scrub_piece(self.head.status, &mut self.pending);
            let held = if matches!(more, Ok(false)) { 0 } else { scrubber.unfinished(&self.pending) };
            let held = self.pending.split_off(self.pending.len() - held);
            let ready = mem::replace(&mut self.pending, held);
            if self.bytes <= most {
                sample.extend(&ready);
            } else {
                sample = Vec::new();
            }
            match more {
                _ if !ready.is_empty() && asker.pass(ready).is_err() => break Some(Break::Client),
                Ok(true) => {}
                end => break end.err(),
            }
            let before = self.bytes;
            more = self.read(&mut buffer, asker);
            if self.bytes - before == buffer.len() as u64 {
                buffer.resize(PIECE_BYTES, 0);
            }
        };
        let exchange = match broke.as_ref().map(Break::describe) {
            Some((cause, error)) => Exchange::Cut { cause, head: Some(self.head.clone()), error },
            None if is_json && self.bytes <= most => self.reader.ended(self.head.clone(), sample),
            None => Exchange::Answered(Response { body: sample, ..self.head.clone() }),
        };
        if let Exchange::Cut { cause, error, .. } = &exchange {
            broke.get_or_insert_with(|| Break::Vendor(*cause, error.clone()));
        }
        (forward::read(order, &self.grant, &self.request, exchange).0, broke)
    }

    /// Adds to what is pending. False at the response's proper end. `timeout` bounds the silence.
    fn read(&mut self, buffer: &mut [u8], asker: &mut dyn Asker) -> Result<bool, Break> {
        let (timeout, began) = (self.grant.line.api.timeout, Instant::now());
        loop {
            match self.reader.read_within(buffer, timeout.saturating_sub(began.elapsed()).min(CLIENT_CHECK)) {
                Ok(Some(size)) => {
                    self.pending.extend(&buffer[..size]);
                    self.bytes += size as u64;
                    return Ok(size > 0);
                }
                Ok(None) if asker.has_left() => return Err(Break::Client),
                Ok(None) if began.elapsed() < timeout => {}
                Ok(None) => return Err(Break::Vendor(Cut::Timeout, format!("silent for {}", human(timeout)))),
                Err(error) => {
                    let error = self.grant.line.keyring.scrubber.scrub_error(&error.to_string());
                    return Err(Break::Vendor(Cut::Lost, format!("the response broke off: {error}")));
                }
            }
        }
    }
}

impl Break {
    fn describe(&self) -> (Cut, String) {
        match self {
            Break::Vendor(cause, error) => (*cause, error.clone()),
            Break::Client => (Cut::Lost, "the client left, or stopped reading, before the end".into()),
        }
    }
}
