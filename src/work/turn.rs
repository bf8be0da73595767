//! What a kind of work may use and change during one transaction of the scheduler.

use std::sync::Arc;

use fastrand::Rng;

use super::{Affinities, Arrival, Backlog, Delivery, Purpose};
use crate::config::Config;
use crate::policy::{Attempt, Judge, RequestId, Route, State};
use crate::store::Tx;
use crate::time::Time;

pub struct Turn<'a> {
    pub tx: &'a Tx<'a>,
    pub config: &'a Arc<Config>,
    pub state: &'a mut State,
    pub rng: &'a mut Rng,
    pub backlog: &'a mut Backlog,
    pub affinities: &'a mut Affinities,
    pub terms: Terms,
    pub now: Time,
    pub next_request: RequestId,
    pub losses: Losses,
    /// When the next turn is due, if nothing happens before.
    pub wake: Time,
    /// The routes that may have new work.
    pub announced: Vec<Route>,
}

/// Which work this worker takes on.
#[derive(Clone, Copy)]
pub struct Terms {
    /// It serves only those who wait.
    pub is_stand_in: bool,
    /// When it started, if it is to end by itself. Scheduled work that comes due later is left for the next run.
    pub cutoff: Option<Time>,
    /// When another process last wrote to the database, as it does to add keys.
    pub written_at: Time,
}

/// What now needs a person.
#[derive(Clone, Copy, Debug, Default)]
pub struct Losses {
    pub given_up: u64,
    pub stalled: u64,
}

impl Turn<'_> {
    pub fn wake_by(&mut self, time: Time) {
        self.wake = self.wake.min(time);
    }

    pub fn source_id(&self, source: usize) -> i64 {
        self.state.sources[source].target.id
    }

    pub fn judge<'a>(&'a mut self, arrival: &'a Arrival) -> Judge<'a> {
        let (flight, work) = (&arrival.flight, &arrival.flight.work);
        let (credential, is_renewed) = match arrival.delivery {
            Delivery::Tried { credential, is_renewed } => (credential, is_renewed),
            _ => (0, false),
        };
        let attempt = Attempt {
            id: flight.entry.id,
            route: work.route,
            account: flight.account,
            partition: flight.permit.partition,
            sent_at: arrival.sent_at,
            took: arrival.took,
            size: work.size,
            lone_key: if let [key] = work.keys() { Some(key) } else { None },
            is_remnant: matches!(work.purpose, Purpose::Jobs { retry_group: Some(1..), .. }),
            is_canary: work.purpose == Purpose::Canary,
            timeout_factor: flight.timeout_factor,
            history: work.history,
            credential,
            is_renewed,
        };
        let (next_request, now) = (self.next_request, self.now);
        Judge { state: self.state, attempt, reply: &arrival.reply, next_request, now, rng: self.rng }
    }
}
