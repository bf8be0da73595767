//! The steps of one turn, within its transaction: load the session if need be, settle the arrivals, and plan.

use std::collections::BTreeSet;
use std::sync::Arc;

use fastrand::Rng;
use foldhash::HashMap;
use indexmap::IndexSet;

use super::fair_queue::{Contender, FairQueue};
use super::plan::{Planner, start_over};
use super::session::Session;
use super::settle::settle;
use super::{Mode, ONCE_WAIT, Progress, TurnResult};
use crate::budget::LONGEST_MARGIN;
use crate::config::Config;
use crate::policy::{RequestId, Route};
use crate::store::{Result, Tx};
use crate::time::Time;
use crate::work::{Affinities, Arrival, Delivery, Flight, Kinds, Terms, Turn};

type Flights = HashMap<RequestId, Arc<Flight>>;

pub struct Round<'a> {
    pub tx: &'a Tx<'a>,
    pub rng: &'a mut Rng,
    pub affinities: &'a mut Affinities,
    pub terms: Terms,
    pub mode: Mode,
    pub now: Time,
    pub progress: Progress,
    pub result: TurnResult,
}

impl Round<'_> {
    /// Settles what began under other configs than the `present`, each in a session of its own. Returns whether there was any.
    pub fn settle_earlier_configs(
        &mut self,
        present: &Arc<Config>,
        arrivals: &[Arrival],
        flights: &Flights,
    ) -> Result<bool> {
        let configs =
            arrivals.iter().map(|it| &it.flight.config).chain(self.progress.redirected.iter().map(|it| &it.0));
        let mut earlier: Vec<_> = configs.filter(|config| !Arc::ptr_eq(config, present)).cloned().collect();
        earlier.sort_by_key(Arc::as_ptr);
        earlier.dedup_by_key(|config| Arc::as_ptr(config));
        for config in &earlier {
            let mut session = Session::load(self.tx, config, flights.values(), self.now)?;
            let traffic = std::mem::take(&mut self.progress.traffic);
            self.settle(&mut session, arrivals)?;
            self.progress.traffic = traffic;
            let redirected: Vec<_> = self.progress.redirected.extract_if(.., |it| Arc::ptr_eq(&it.0, config)).collect();
            for (_, work) in redirected {
                self.with_turn(&mut session, |turn, kinds, _| {
                    start_over(turn, kinds, &work, "the config was reloaded")
                })?;
            }
            self.tx.save_state(&mut session.state, self.now)?;
        }
        Ok(!earlier.is_empty())
    }

    pub fn load(&mut self, session: &mut Session, arrivals: &[Arrival], flights: &Flights) -> Result<()> {
        let config = session.config.clone();
        let is_settled = |flight: &Arc<Flight>| {
            let mut ended = arrivals.iter().filter(|it| it.delivery != Delivery::Opened);
            !Arc::ptr_eq(&flight.config, &config) && ended.any(|it| Arc::ptr_eq(&it.flight, flight))
        };
        *session = Session::load(self.tx, &config, flights.values().filter(|flight| !is_settled(flight)), self.now)?;
        session.follow_clock(self.tx, self.now)?;
        for (_, work) in &self.progress.redirected {
            session.kinds.of(work.route).occupy(work.route, work);
        }
        let is_stale = !self.tx.is_in_line(&config)?;
        self.result.is_config_stale = !std::mem::replace(&mut self.progress.is_config_stale, is_stale) && is_stale;
        if self.result.is_config_stale {
            self.result.wake = self.now;
        }
        Ok(())
    }

    /// Settles the arrivals that left under the session's config.
    pub fn settle(&mut self, session: &mut Session, arrivals: &[Arrival]) -> Result<()> {
        let arrivals: Vec<_> = arrivals.iter().filter(|it| Arc::ptr_eq(&it.flight.config, &session.config)).collect();
        for arrival in arrivals.iter().filter(|it| matches!(it.delivery, Delivery::Tried { .. })) {
            if let Some(it) = self.progress.traffic.get_mut(arrival.flight.api) {
                it.note(arrival, self.now);
            }
        }
        let mode = self.mode;
        let redirected = self.with_turn(session, |turn, kinds, _| settle(turn, kinds, &arrivals, mode))?;
        // Any answer may have brought the reading that ends a wait.
        let apis: BTreeSet<usize> = arrivals.iter().map(|arrival| arrival.flight.api).collect();
        apis.into_iter().for_each(|api| session.queues[api].wake_held());
        self.progress.redirected.extend(redirected.into_iter().map(|work| (session.config.clone(), work)));
        Ok(())
    }

    /// Records up to `most_flights` requests. Returns whether any work can go on within `ONCE_WAIT`.
    pub fn plan(&mut self, session: &mut Session, most_flights: usize) -> Result<bool> {
        let Round { mode, now, .. } = *self;
        let (mut flights, mut goes_on) = (Vec::new(), false);
        let (traffic, mut redirected) = (self.progress.traffic.clone(), std::mem::take(&mut self.progress.redirected));
        let mut maintenance = std::mem::take(&mut session.maintenance);

        self.with_turn(session, |turn, kinds, _| {
            maintenance.run(turn)?;
            kinds.all().into_iter().try_for_each(|(_, kind)| kind.prepare(turn))
        })?;
        session.maintenance = maintenance;
        self.with_turn(session, |turn, kinds, queues| {
            for (api, (queue, traffic)) in queues.iter_mut().zip(&traffic).enumerate() {
                let abandoned_at = if mode == Mode::Once { traffic.abandoned_at() } else { Time::NEVER };
                if now >= abandoned_at {
                    continue;
                }
                turn.wake_by(abandoned_at);
                let own: Vec<_> = redirected.extract_if(.., |it| turn.state.api_of(it.1.route) == api).collect();
                let (flights, next_slot) = (&mut flights, Time::NEVER);
                let mut planner = Planner { turn, kinds, mode, api, queue, traffic, flights, most_flights, next_slot };
                for (config, work) in own {
                    redirected.extend(planner.follow_redirect(work)?.map(|work| (config, work)));
                }
                planner.plan()?;
                goes_on = goes_on
                    || planner.next_slot <= now + ONCE_WAIT
                    || flights.is_empty() && can_go_on(queue, mode, now);
            }
            Ok(())
        })?;
        self.tx.record(&flights.iter().map(|flight| &flight.entry).collect::<Vec<_>>())?;
        (self.result.flights, self.progress.redirected) = (flights, redirected);
        Ok(goes_on)
    }

    /// Lends the session to a step, and afterwards wakes the routes that the step has announced work for.
    pub fn with_turn<T>(
        &mut self,
        Session { config, state, kinds, queues, .. }: &mut Session,
        step: impl FnOnce(&mut Turn, &mut Kinds, &mut [FairQueue]) -> Result<T>,
    ) -> Result<T> {
        let Round { tx, terms, now, .. } = *self;
        let (next_request, losses, wake, announced) =
            (tx.next_request_id()?, self.progress.losses, self.result.wake, Vec::new());
        let (rng, backlog, affinities) = (&mut *self.rng, &mut self.progress.backlog, &mut *self.affinities);
        let mut turn =
            Turn { tx, config, state, rng, backlog, affinities, terms, now, next_request, losses, wake, announced };
        let value = step(&mut turn, kinds, queues)?;
        for route in &IndexSet::<Route>::from_iter(turn.announced) {
            queues[turn.state.api_of(*route)].wake_route(*route);
        }
        (self.progress.losses, self.result.wake) = (turn.losses, turn.wake);
        Ok(value)
    }
}

/// Whether a hold or a retry ends soon enough for `run --once` to wait for it.
fn can_go_on(queue: &FairQueue, mode: Mode, now: Time) -> bool {
    let end = |Contender { rest, .. }: &Contender| match &rest.wait {
        Some(wait) => Some(wait.hold.until - LONGEST_MARGIN).filter(|_| !wait.hold.kind.needs_person()),
        None => rest.retry,
    };
    mode == Mode::Once && queue.contenders().iter().filter_map(end).any(|end| end <= now + ONCE_WAIT)
}
