//! All that the scheduler keeps in memory under one config. It can be loaded anew at any time from the database and the
//! requests in flight, which is what happens after a failed turn, a command's edit or a reload.

use std::sync::Arc;

use super::fair_queue::FairQueue;
use super::maintenance::Maintenance;
use super::plan::LOOKAHEAD;
use crate::budget::Charge;
use crate::config::{Config, Outcome};
use crate::policy::{Permit, Route, State};
use crate::protocol::{Basis, Bill};
use crate::store::{Result, Settlement, Store, Tx};
use crate::time::Time;
use crate::work::{self, Flight, Kinds, Turn};

pub struct Session {
    pub config: Arc<Config>,
    pub state: State,
    pub kinds: Kinds,
    /// By api.
    pub queues: Vec<FairQueue>,
    pub maintenance: Maintenance,
}

impl Session {
    pub fn load<'a>(
        store: &Store,
        config: &Arc<Config>,
        flights: impl Iterator<Item = &'a Arc<Flight>>,
        now: Time,
    ) -> Result<Session> {
        let mut session = Session {
            config: config.clone(),
            state: store.load_state(config, now)?,
            kinds: Kinds::default(),
            queues: (0..config.apis.len()).map(|api| FairQueue::new(work::routes(config, api))).collect(),
            maintenance: Maintenance::load(store, now)?,
        };
        for flight in flights {
            let (route, account) = session.locate(flight);
            if let Some(route) = route {
                session.kinds.of(route).occupy(route, &flight.work);
            }
            if let Some((route, account)) = route.zip(account) {
                // A request of an earlier config proves nothing about this one, so none that goes alone waits for it.
                let permit = match Arc::ptr_eq(config, &flight.config) {
                    true => flight.permit,
                    false => Permit { account, is_doubtful: true, has_work_failed: true, ..flight.permit },
                };
                match flight.is_open() {
                    true => session.state.open_stream(route, permit),
                    false => session.state.board(route, permit),
                }
            }
        }
        Ok(session)
    }

    /// Bounds what was stored before the clock stepped back, so that each wait still ends.
    pub fn follow_clock(&mut self, tx: &Tx, now: Time) -> Result<()> {
        for source in self.state.sources.iter().filter(|source| source.target.last_sent > now + LOOKAHEAD) {
            tx.follow_clock(source.target.id, source.target.last_sent, now)?;
        }
        for api in self.state.apis.iter_mut() {
            api.target.memory.slowdown.follow_clock(now);
            for place in Vec::from_iter(api.refusers()) {
                api.accounts[place].memory.health.follow_clock(now);
            }
            let flow = api.flow(now);
            api.target.memory.bucket.cap(flow, now + flow.interval + LOOKAHEAD);
        }
        // Saving reviews every hold and window against the clock.
        tx.save_state(&mut self.state, now)
    }

    pub fn credential_is(&mut self, (api, account): (usize, usize), credential: &Result<u64, String>, now: Time) {
        self.state.apis[api].accounts[account].credential_is(credential.clone(), now);
        self.queues[api].wake_held();
    }

    /// Whether a hold, or a need to go one at a time, has overtaken a flight since it was recorded.
    pub fn has_overtaken(&self, flight: &Flight, now: Time) -> bool {
        Arc::ptr_eq(&self.config, &flight.config) && self.state.has_overtaken(flight.work.route, flight.permit, now)
    }

    /// Where a flight belongs under this config, which need not be the one that it left with.
    fn locate(&self, flight: &Flight) -> (Option<Route>, Option<usize>) {
        if Arc::ptr_eq(&self.config, &flight.config) {
            return (Some(flight.work.route), Some(flight.account));
        }
        let place = match flight.entry.source {
            Some(id) => self.state.sources.iter().position(|source| source.target.id == id),
            None => self.config.api_place(&flight.config.apis[flight.api].name).ok(),
        };
        let route = place.map(|place| flight.entry.kind.route(place));
        (route, route.and_then(|route| self.state.api(route).accounts.place_of(flight.entry.account)))
    }
}

/// What the last worker left in flight is lost: it stays charged, and blames nobody.
pub fn recover(turn: &mut Turn, kinds: &mut Kinds) -> Result<()> {
    let (entries, now) = (turn.tx.open_entries()?, turn.now);
    for entry in &entries {
        let lost = Charge { money: entry.money, ..Charge::new(Outcome::Lost, entry.cost, &[], now) };
        for api in turn.state.apis.iter_mut() {
            if let Some(place) = api.accounts.place_of(entry.account) {
                api.accounts[place].debit(lost, now);
                // The ledger does not say which partition it was in, but none that has sent nothing since can be.
                let partitions = api.accounts[place].partitions.iter_mut();
                partitions
                    .filter(|it| *it.last_sent.sql_text() >= *entry.started_at)
                    .for_each(|it| it.debit(lost, now));
                api.share_quota(place);
            }
        }
        let sources = turn.state.sources.iter_mut().map(|source| &mut source.target);
        sources.filter(|source| Some(source.id) == entry.source).for_each(|source| source.debit(lost, now));
    }
    let settlement = |entry| Settlement {
        entry,
        keys: entry.keys,
        status: None,
        outcome: Outcome::Lost,
        cost: entry.cost,
        basis: Basis::Estimated,
        bill: &Bill::Unknown,
        took: None,
        bytes: 0,
        error: Some("the worker stopped before the answer came"),
        own_units: &[],
    };
    turn.tx.settle(&entries.iter().map(settlement).collect::<Vec<_>>())?;
    kinds.all().into_iter().try_for_each(|(_, kind)| kind.recover(turn))
}

/// Sets the buckets that the gates begin with. At a high rate the last worker's requests may have queued for a fetcher,
/// and left late.
pub fn drain_buckets(state: &mut State, has_crashed: bool, now: Time) {
    for api in state.apis.iter_mut().filter(|api| api.flow(now).interval <= LOOKAHEAD) {
        let (flow, bucket) = (api.flow(now), &mut api.target.memory.bucket);
        if has_crashed {
            bucket.note_send(flow, now);
        }
        bucket.drain(flow);
    }
}
