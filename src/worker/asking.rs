//! Both ends of a call's wait. The thread that asks gets a grant for each request that is recorded for its call, sends
//! that request itself, and at last hears how the call has ended.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};
use foldhash::HashMap;

use super::{Line, Message, WorkerHandle};
use crate::config::Outcome;
use crate::protocol::Reply;
use crate::time::Time;
use crate::work::{Arrival, Delivery, Ending, Flight, Ticket, TicketId};

pub enum Notice {
    Granted(Box<Grant>),
    Ended(Box<Ending>),
}

/// The asking thread's end.
pub struct Asking {
    pub ticket: Arc<Ticket>,
    notices: Receiver<Notice>,
    worker: WorkerHandle,
}

/// Leave to send one request, whose ledger row is on disk. However it is dropped, that row gets settled.
pub struct Grant {
    pub flight: Arc<Flight>,
    pub line: Arc<Line>,
    left_at: Option<(Time, Instant)>,
    is_reported: bool,
}

/// The worker's end.
#[derive(Default)]
pub(super) struct Askers(HashMap<TicketId, Sender<Notice>>);

impl Asking {
    pub fn new(worker: &WorkerHandle, ticket: Ticket) -> Asking {
        let (ticket, (sender, notices)) = (Arc::new(ticket), crossbeam_channel::unbounded());
        worker.send(Message::Call(ticket.clone(), sender));
        Asking { ticket, notices, worker: worker.clone() }
    }

    /// `None` if nothing came within `timeout`.
    pub fn next(&self, timeout: Duration) -> Option<Notice> {
        match self.notices.recv_timeout(timeout) {
            Err(RecvTimeoutError::Disconnected) => Some(Notice::Ended(Ending::Dismissed.into())),
            notice => notice.ok(),
        }
    }

    /// Takes the call back. A grant that is already on its way goes unused.
    pub fn withdraw(self) {
        self.ticket.is_withdrawn.store(true, Ordering::SeqCst);
        self.worker.send(Message::Withdrawal);
    }
}

impl Grant {
    /// Blocks at the api's gate. False if the request must not leave, and the grant is then to be dropped.
    pub fn pass_gate(&mut self) -> bool {
        self.left_at = self.line.gate.pass(&self.flight).then(|| (Time::now(), Instant::now()));
        self.left_at.is_some()
    }

    /// The response goes to the client as it comes, and the scheduler need not wait for its end to learn from `head`.
    pub fn report_head(&self, head: Reply) {
        self.flight.note_relayed();
        if head.outcome.is_success() {
            self.line.worker.send(Message::Arrived(Box::new(self.arrival(head, Delivery::Opened))));
        }
    }

    pub fn report(mut self, reply: Reply, delivery: Delivery) {
        self.is_reported = true;
        self.line.report(self.arrival(reply, delivery));
    }

    fn arrival(&self, reply: Reply, delivery: Delivery) -> Arrival {
        let (sent_at, took) = self.left_at.map_or((Time::now(), Duration::ZERO), |(at, since)| (at, since.elapsed()));
        Arrival { flight: self.flight.clone(), sent_at, took, reply, delivery }
    }
}

impl Drop for Grant {
    fn drop(&mut self) {
        if self.is_reported {
            return;
        }
        let lost = || Reply { outcome: Outcome::Lost, cost: None, ..Reply::unsent("its answer was not read".into()) };
        self.line.report(match self.left_at {
            Some(_) => self.arrival(lost(), Delivery::Abandoned),
            None => Arrival::withdrawn(self.flight.clone(), Time::now()),
        });
    }
}

impl Askers {
    pub fn add(&mut self, ticket: &Ticket, notices: Sender<Notice>) {
        self.0.insert(ticket.id, notices);
    }

    pub fn grant(&self, ticket: &Ticket, flight: Arc<Flight>, line: Arc<Line>) {
        let grant = Box::new(Grant { flight, line, left_at: None, is_reported: false });
        if self.0.get(&ticket.id).is_none_or(|asker| asker.send(Notice::Granted(grant)).is_err()) {
            ticket.is_withdrawn.store(true, Ordering::SeqCst);
        }
    }

    pub fn end(&mut self, endings: Vec<(TicketId, Ending)>) {
        for (id, ending) in endings {
            if let Some(asker) = self.0.remove(&id) {
                asker.send(Notice::Ended(ending.into())).ok();
            }
        }
    }
}
