//! Reads a connection's requests, within limits of size and time. `ureq_proto` parses and frames them.

use std::io::{self, ErrorKind, Write};
use std::net::Shutdown;
use std::time::{Duration, Instant};

use http::{Request, StatusCode};
use ureq_proto::server::state::RecvRequest;
use ureq_proto::server::{RecvRequestResult as Rest, Reply as Protocol};

use super::limit::Slot;
use super::{Refusal, Result};

const MAX_HEAD_BYTES: usize = 64_000;
/// Each connection keeps its buffer, so that begins small.
const USUAL_HEAD_BYTES: usize = 1 << 10;
const READ_BYTES: usize = 8 << 10;
/// Room for a `100 Continue`.
const GO_AHEAD_BYTES: usize = 128;
/// Longer than a proxy keeps an idle connection, so that the proxy is the one to close it.
const IDLE: Duration = Duration::from_secs(75);
/// How long the whole head of a request may take, from its first byte.
const HEAD: Duration = Duration::from_secs(10);
/// How long each piece of a body may take, in either direction.
pub const STALL: Duration = Duration::from_secs(30);
const LINGER: Duration = Duration::from_secs(5);

/// The reading side of a connection.
pub struct RequestReader<'a> {
    slot: &'a Slot,
    unread: Vec<u8>,
    /// The body of the present request, until it is asked for.
    body: Option<Rest>,
    is_request_read: bool,
}

impl<'a> RequestReader<'a> {
    pub(super) fn new(slot: &'a Slot) -> RequestReader<'a> {
        RequestReader { slot, unread: Vec::new(), body: None, is_request_read: true }
    }

    /// At the limit of connections, those that have not authenticated are closed first.
    pub fn note_authenticated(&self) {
        self.slot.note_authenticated();
    }

    /// Frees the connection from the server's limit. False if the process has `most` such connections already.
    pub fn exempt(&self, most: usize) -> bool {
        self.slot.exempt(most)
    }

    /// Copies the request's body, if it has one, and refuses one of over `max_bytes`.
    pub fn read_body(&mut self, out: &mut impl Write, max_bytes: u64) -> Result<()> {
        let too_large = || {
            let reason = format!("the body is over {} MiB; post it in parts", max_bytes >> 20);
            Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, reason)
        };
        if self.is_request_read {
            return Ok(());
        }
        let mut piece = vec![0; GO_AHEAD_BYTES];
        let (mut body, go_ahead) = match self.body.take() {
            Some(Rest::RecvBody(body)) => (body, 0),
            Some(Rest::Send100(asking)) => asking.accept(&mut piece).map(|(size, body)| (body, size))?,
            _ => return Ok(()),
        };
        if body.remaining().is_some_and(|size| size > max_bytes) {
            return Err(too_large());
        }
        self.slot.wait(|mut stream| stream.write_all(&piece[..go_ahead])).map_err(cut_short)?;
        let mut size = 0;
        while !body.is_ended() {
            piece.resize(self.unread.len().max(piece.len()), 0);
            let (used, made) = body.read(&self.unread, &mut piece)?;
            self.unread.drain(..used);
            size += made as u64;
            if size > max_bytes || (used == 0 && self.unread.len() > MAX_HEAD_BYTES) {
                return Err(too_large());
            }
            out.write_all(&piece[..made])?;
            if used == 0 && !body.is_ended() {
                self.fill(STALL).map_err(cut_short)?;
            }
        }
        self.is_request_read = true;
        Ok(())
    }

    /// Whether the next byte begins another request. It does not if the handler has left a body unread.
    pub(super) fn is_request_read(&self) -> bool {
        self.is_request_read
    }

    /// False if the client has left, or has been idle for too long.
    pub(super) fn await_request(&mut self) -> bool {
        self.slot.reset_delay();
        let has_begun = !self.unread.is_empty() || self.fill(IDLE).is_ok();
        // Idling counts against a client only while it lasts.
        self.slot.reset_delay();
        has_begun
    }

    pub(super) fn read_head(&mut self) -> Result<Request<()>> {
        let (mut protocol, deadline) = (Protocol::<RecvRequest>::new()?, Instant::now() + HEAD);
        protocol.force_recv_body();
        loop {
            let start = &self.unread[..self.unread.len().min(MAX_HEAD_BYTES)];
            if let (used, Some(head)) = protocol.try_request(start)? {
                self.unread.drain(..used);
                self.body = protocol.proceed();
                self.is_request_read = matches!(self.body, Some(Rest::ProvideResponse(_)));
                return Ok(head);
            }
            if start.len() == MAX_HEAD_BYTES {
                let (status, part) = match start.contains(&b'\n') {
                    true => (StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE, "the headers are"),
                    false => (StatusCode::URI_TOO_LONG, "the URL is"),
                };
                return Err(Refusal::new(status, format!("{part} over {MAX_HEAD_BYTES} bytes; send less at once")));
            }
            self.fill(deadline.saturating_duration_since(Instant::now())).map_err(cut_short)?;
        }
    }

    /// Reads more bytes. The end of the stream is an error.
    fn fill(&mut self, timeout: Duration) -> io::Result<()> {
        if timeout.is_zero() {
            return Err(ErrorKind::WouldBlock.into());
        }
        self.unread.reserve(if self.is_request_read { USUAL_HEAD_BYTES } else { READ_BYTES });
        match self.slot.read(&mut self.unread, timeout) {
            Ok(0) => Err(ErrorKind::UnexpectedEof.into()),
            Err(error) if error.kind() != ErrorKind::Interrupted => Err(error),
            _ => Ok(()),
        }
    }

    /// Closing on unread bytes resets the connection, and the client might never see why it was refused.
    pub(super) fn linger(&mut self) {
        let deadline = Instant::now() + LINGER;
        self.slot.wait(|stream| stream.shutdown(Shutdown::Write)).ok();
        while self.fill(deadline.saturating_duration_since(Instant::now())).is_ok() {
            self.unread.clear();
        }
    }
}

fn cut_short(error: io::Error) -> Refusal {
    match error.kind() {
        ErrorKind::WouldBlock => {
            Refusal::new(StatusCode::REQUEST_TIMEOUT, "the request came too slowly; send it again")
        }
        _ => Refusal::bad("the request ended early; send it again, whole"),
    }
}
