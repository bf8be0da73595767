//! One api's pool of threads. Each takes a flight, waits at the gate, sends, and reads the response.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread;
use std::time::Instant;

use crossbeam_channel::{Receiver, Sender};

use super::gate::is_alarming;
use super::{Line, Message, WorkerError};
use crate::protocol;
use crate::time::Time;
use crate::work::{Arrival, Delivery, Flight};

pub struct Fetchers {
    line: Arc<Line>,
    flights: (Sender<Arc<Flight>>, Receiver<Arc<Flight>>),
    /// Threads are started as they are needed, so that a `get` of one key starts one.
    threads: usize,
    out: usize,
    /// Flights that other threads send, on the same line.
    lent: usize,
}

impl Fetchers {
    pub fn new(line: Line) -> Fetchers {
        Fetchers { line: Arc::new(line), flights: crossbeam_channel::unbounded(), threads: 0, out: 0, lent: 0 }
    }

    pub fn abort(&self) {
        self.line.abort();
    }

    pub fn dispatch(&mut self, flight: Arc<Flight>) -> Result<(), WorkerError> {
        self.out += 1;
        if self.threads < self.out.min(self.line.api.concurrency) {
            let (line, flights) = (self.line.clone(), self.flights.1.clone());
            let thread = thread::Builder::new().name("fetcher".into()).spawn(move || line.fetch_all(&flights));
            thread.map_err(|error| WorkerError::Io("cannot start a fetcher; lower `concurrency`".into(), error))?;
            self.threads += 1;
        }
        self.flights.0.send(flight).map_err(|_| WorkerError::Panicked)
    }

    /// For one flight that another thread is to send.
    pub fn lend_line(&mut self) -> Arc<Line> {
        self.lent += 1;
        self.line.clone()
    }

    /// How many flights no thread has taken yet.
    pub fn queued(&self) -> usize {
        self.flights.0.len()
    }

    pub fn is_idle(&self) -> bool {
        self.out + self.lent == 0
    }

    pub fn has_sent(&self, flight: &Flight) -> bool {
        Arc::ptr_eq(&self.line.api, &flight.config.apis[flight.api])
    }

    /// The scheduler has acted on this arrival, which is the last of its flight.
    pub fn settled(&mut self, arrival: &Arrival) {
        match arrival.flight.work.errand {
            Some(_) => self.lent -= 1,
            None => self.out -= 1,
        }
        if is_alarming(&arrival.reply) {
            self.line.gate.answer_alarm();
        }
    }
}

impl Line {
    fn fetch_all(&self, flights: &Receiver<Arc<Flight>>) {
        for flight in flights {
            match catch_unwind(AssertUnwindSafe(|| self.fetch(flight))) {
                Ok(arrival) => self.report(arrival),
                Err(_) => self.worker.send(Message::Panicked),
            }
        }
    }

    fn fetch(&self, flight: Arc<Flight>) -> Arrival {
        let request = match flight.work.request(&self.api) {
            Ok(request) => request,
            Err(why) => return Arrival::untried(flight, Delivery::Impossible, why, Time::now()),
        };
        if !self.gate.pass(&flight) {
            return Arrival::withdrawn(flight, Time::now());
        }
        let (sent_at, started) = (Time::now(), Instant::now());
        let timeout = self.api.timeout.saturating_mul(flight.timeout_factor);
        match self.keyring.authorize(flight.account, &request) {
            Err(why) => Arrival::untried(flight, Delivery::NoCredential, why, sent_at),
            Ok((authorized, carried)) => {
                let mut exchange = self.transport.send(authorized, timeout, true);
                self.keyring.scrubber.scrub(&mut exchange);
                let took = started.elapsed();
                let reply = protocol::read(&self.api, &flight.work.ask, &request, exchange, Time::now());
                let is_renewed = carried.renew_after(reply.outcome);
                let delivery = Delivery::Tried { credential: carried.fingerprint(), is_renewed };
                Arrival { flight, sent_at, took, reply, delivery }
            }
        }
    }
}
