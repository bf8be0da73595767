//! The one writer. A turn is one transaction: it settles what has arrived, and records what is to leave next.
//!
//! It knows no kind of work, and has no thread, socket or clock of its own, so a simulation drives it as the runner does.
//! When a turn fails, nothing of it remains: the caller keeps the arrivals, and the next turn loads its session anew.

mod fair_queue;
mod maintenance;
mod plan;
mod report;
mod room;
mod round;
mod session;
mod settle;
mod traffic;

use std::sync::Arc;

use std::time::Duration;

pub use fair_queue::{FairQueue, turn_cost};
use fastrand::Rng;
use foldhash::HashMap;

pub use report::RunReport;
use room::Room;
use round::Round;
use session::Session;
pub use traffic::ONCE_WAIT;
use traffic::TrafficStats;

use crate::config::Config;
use crate::policy::{RequestId, State};
use crate::store::{Result, Store};
use crate::time::{HOUR, SECOND, Time};
use crate::work::{Affinities, Arrival, Backlog, Delivery, Flight, Losses, Terms, Work};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Works until it is stopped.
    Daemon,
    /// Does what is due, and is then finished.
    Once,
    /// Serves only those who wait.
    StandIn,
    /// As a stand-in, for one request.
    Single,
}

impl Mode {
    /// How long a redirect is kept while it cannot be followed. Only a daemon's queued work has nobody waiting for it.
    fn longest_redirect_wait(self, work: &Work) -> Duration {
        if self == Mode::Daemon && work.route.source().is_some() { HOUR } else { ONCE_WAIT }
    }
}

#[derive(Debug, Default)]
pub struct TurnResult {
    /// Recorded, and now to be sent.
    pub flights: Vec<Arc<Flight>>,
    /// When to take the next turn, if nothing arrives or is enqueued before.
    pub wake: Time,
    /// Nothing is in flight, and it was told to stop or, in `Mode::Once`, has nothing more to wait for.
    pub is_finished: bool,
    /// Another process has just brought the database in line with another config.
    pub is_config_stale: bool,
}

pub struct Scheduler {
    store: Store,
    mode: Mode,
    rng: Rng,
    terms: Terms,
    session: Session,
    /// The count of commands' edits that the session is in line with; `None` when it must be loaded anew.
    edits: Option<i64>,
    progress: Progress,
    affinities: Affinities,
    flights: HashMap<RequestId, Arc<Flight>>,
    /// What is known of accounts' credentials and not yet stored, by api and account.
    credentials: Vec<(usize, usize, Result<u64, String>)>,
    room: Room,
    last_turn: Option<Time>,
    is_stopping: bool,
}

/// What a run knows and the database does not. A turn works on a copy, which takes its place once the turn has committed.
#[derive(Clone, Default)]
struct Progress {
    losses: Losses,
    backlog: Backlog,
    /// By api.
    traffic: Vec<TrafficStats>,
    /// Work whose next request follows a redirect, with the config that it began under.
    redirected: Vec<(Arc<Config>, Work)>,
    is_config_stale: bool,
}

impl Scheduler {
    /// The caller must hold the worker's lock: the first turn takes every open ledger row as lost.
    pub fn new(config: Arc<Config>, store: Store, mode: Mode, rng: Rng, now: Time) -> Result<Scheduler> {
        let mut session = store.read(|| Session::load(&store, &config, [].iter(), now))?;
        session::drain_buckets(&mut session.state, !store.open_entries()?.is_empty(), now);
        let is_stand_in = matches!(mode, Mode::StandIn | Mode::Single);
        Ok(Scheduler {
            store,
            mode,
            rng,
            terms: Terms { is_stand_in, cutoff: (mode == Mode::Once).then_some(now), written_at: Time::EPOCH },
            session,
            edits: None,
            progress: Progress { traffic: vec![TrafficStats::default(); config.apis.len()], ..Progress::default() },
            affinities: Affinities::default(),
            flights: HashMap::default(),
            credentials: Vec::new(),
            room: Room::default(),
            last_turn: None,
            is_stopping: false,
        })
    }

    /// Goes on with another config, which the database must be in line with. Requests that have left finish under the old.
    pub fn reload(&mut self, config: &Arc<Config>, now: Time) -> Result<()> {
        self.session = self.store.read(|| Session::load(&self.store, config, self.flights.values(), now))?;
        (self.edits, self.progress.traffic) = (None, vec![TrafficStats::default(); config.apis.len()]);
        self.credentials.clear();
        self.flights.values().for_each(|flight| flight.withdraw());
        Ok(())
    }

    pub fn turn(&mut self, arrivals: &[Arrival], now: Time) -> Result<TurnResult> {
        self.room.measure(&self.store, arrivals, self.flights.len())?;
        let Scheduler { store, rng, terms, session, flights, affinities, .. } = self;
        *terms = Terms { cutoff: terms.cutoff.min(Some(now)), written_at: terms.written_at.min(now), ..*terms };
        let (mut result, progress, edits, goes_on) = store.write(|tx| -> Result<_> {
            let (edits, known_edits) = (tx.edits()?, self.edits.take());
            let mut round = Round {
                tx,
                rng,
                affinities,
                terms: *terms,
                mode: self.mode,
                now,
                progress: self.progress.clone(),
                result: TurnResult { wake: Time::NEVER, ..TurnResult::default() },
            };
            let has_stepped_back = self.last_turn.is_some_and(|last| now + SECOND < last);
            if round.settle_earlier_configs(&session.config, arrivals, flights)?
                || known_edits != Some(edits)
                || has_stepped_back
            {
                round.load(session, arrivals, flights)?;
            }
            if self.last_turn.is_none() {
                round.with_turn(session, |turn, kinds, _| session::recover(turn, kinds))?;
            }
            self.credentials
                .iter()
                .for_each(|(api, account, credential)| session.credential_is((*api, *account), credential, now));
            round.settle(session, arrivals)?;
            let has_sent_its_one =
                self.mode == Mode::Single && !arrivals.is_empty() && round.progress.redirected.is_empty();
            self.is_stopping |= has_sent_its_one;
            // A stale config is about to be reloaded, and must not be used for the work that came with the new one.
            let goes_on =
                self.is_stopping || round.result.is_config_stale || round.plan(session, self.room.requests)?;
            tx.save_state(&mut session.state, now)?;
            Ok((round.result, round.progress, edits, goes_on))
        })?;

        (self.progress, self.edits, self.last_turn) = (progress, Some(edits), Some(now));
        self.credentials.clear();
        for Arrival { flight, delivery, .. } in arrivals {
            match delivery {
                Delivery::Opened => flight.note_open(),
                _ => drop(self.flights.remove(&flight.entry.id)),
            }
        }
        if self.is_stopping {
            self.progress.backlog.dismiss();
        }
        self.flights
            .values()
            .filter(|flight| !flight.is_open() && self.session.has_overtaken(flight, now))
            .for_each(|flight| flight.withdraw());
        self.flights.extend(result.flights.iter().map(|flight| (flight.entry.id, flight.clone())));
        let has_done_its_run = self.mode == Mode::Once
            && !self.session.maintenance.is_under_way()
            && (self.room.is_full || !goes_on && self.room.requests > 0);
        result.is_finished = self.flights.is_empty() && (self.is_stopping || has_done_its_run);
        if self.room.requests == 0 {
            // Nothing announces that the disk has room again.
            result.wake = result.wake.min(now + SECOND / 10);
        }
        Ok(result)
    }

    /// Someone else has written to the database, so there may be new work.
    pub fn note_write(&mut self, now: Time) {
        self.terms.written_at = now;
        self.session.queues.iter_mut().for_each(FairQueue::wake_all);
    }

    /// The work that is kept in memory only. What is added is seen in the next turn.
    pub fn backlog(&mut self) -> &mut Backlog {
        &mut self.progress.backlog
    }

    pub fn has_backlog(&self) -> bool {
        !self.progress.backlog.is_empty()
    }

    /// Records nothing more, and withdraws what has not left.
    pub fn stop(&mut self) {
        self.is_stopping = true;
        self.flights.values().for_each(|flight| flight.withdraw());
    }

    /// Takes in an account's credential: its fingerprint, or why there is none.
    pub fn credential_is(&mut self, api: usize, account: usize, credential: Result<u64, String>) {
        self.credentials.push((api, account, credential));
    }

    pub fn is_disk_full(&self) -> bool {
        self.room.is_full
    }

    pub fn in_flight(&self) -> usize {
        self.flights.len()
    }

    pub fn state(&self) -> &State {
        &self.session.state
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    pub fn into_store(self) -> Store {
        self.store
    }
}
