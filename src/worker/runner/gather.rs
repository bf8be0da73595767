//! What the runner does between turns: waits for messages, takes them in, and lets more come so that they share a commit.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use super::{POLL, Runner};
use crate::time::Time;
use crate::work::Arrival;
use crate::worker::fetchers::Fetchers;
use crate::worker::{Control, Message, WorkerError};

/// With many requests out, answers are gathered this long, so that one commit serves them all.
const LINGER: Duration = Duration::from_micros(500);
/// A client that has its answer often asks again at once. One commit then settles the one call and records the next.
const NEXT_CALL: Duration = Duration::from_millis(1);
const MOST_LINGERS: usize = 8;
/// How long requests in flight have to finish after a stop.
const GRACE: Duration = Duration::from_secs(30);

impl Runner {
    /// Waits for something to do, and takes in the messages that have come. Returns whether one calls for a turn.
    pub(super) fn gather(&mut self, wake: Time) -> Result<bool, WorkerError> {
        let Runner { inbox, writes, watchers, .. } = &*self;
        let until = Instant::now() + if writes.is_empty() { (wake - Time::now()).min(POLL) } else { Duration::ZERO };
        let until = watchers.next_due().map_or(until, |due| due.min(until));
        let Ok(first) = inbox.messages.recv_deadline(until) else { return Ok(false) };
        let mut is_told = self.receive(first)?;
        match self.arrivals.last() {
            Some(Arrival { flight, reply, .. }) if flight.work.is_forwarded() && reply.is_answer() => {
                let until = Instant::now() + NEXT_CALL;
                while !is_told && let Ok(message) = self.inbox.messages.recv_deadline(until) {
                    is_told = self.receive(message)? || Instant::now() >= until;
                }
            }
            Some(Arrival { flight, .. }) if flight.work.errand.is_none() => self.linger(),
            _ => {}
        }
        // Only those that are there now, or senders that never pause would keep the turn from beginning.
        for _ in 0..self.inbox.messages.len() {
            let Ok(message) = self.inbox.messages.try_recv() else { break };
            is_told |= self.receive(message)?;
        }
        Ok(is_told)
    }

    /// Lets more answers arrive, for as long as that leaves no fetcher idle.
    fn linger(&self) {
        let arrived = || self.arrivals.len() + self.inbox.messages.len();
        if self.scheduler.in_flight() > 4 * arrived() {
            thread::sleep(LINGER);
        }
        for _ in 1..MOST_LINGERS {
            if self.fetchers.iter().map(Fetchers::queued).sum::<usize>() <= 2 * arrived() {
                return;
            }
            thread::sleep(LINGER);
        }
    }

    fn receive(&mut self, message: Message) -> Result<bool, WorkerError> {
        match message {
            Message::Control(control) => {
                self.obey(control)?;
                return Ok(true);
            }
            Message::Arrived(arrival) => {
                // The end of a stream tells all that its head would.
                if arrival.flight.is_relayed() {
                    self.arrivals.retain(|head| !Arc::ptr_eq(&head.flight, &arrival.flight));
                }
                self.arrivals.push(*arrival);
            }
            Message::Call(ticket, notices) => {
                self.askers.add(&ticket, notices);
                self.scheduler.backlog().add(ticket);
                return Ok(true);
            }
            Message::Withdrawal => return Ok(true),
            Message::Config(asker) => {
                // A command may have been run just after a token's file was mended.
                self.watch.hurry();
                self.config_askers.push(asker);
            }
            Message::Panicked => return Err(WorkerError::Panicked),
            Message::Wakeup => self.lock_yield.note_writer(),
            Message::Write(write) => self.writes.push_back(write),
            Message::Watch(news) => self.watchers.add(news, Instant::now()),
        }
        Ok(false)
    }

    fn obey(&mut self, control: Control) -> Result<(), WorkerError> {
        if control == Control::Reload {
            return self.reload();
        }
        self.is_stopped = true;
        let deadline = Instant::now() + if control == Control::Stop { GRACE } else { Duration::ZERO };
        self.deadline = Some(self.deadline.map_or(deadline, |earlier| earlier.min(deadline)));
        self.scheduler.stop();
        Ok(())
    }
}
