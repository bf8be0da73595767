//! Lookups: keys from the queue into batches, and their answers into the cache.

mod answers;
mod batching;
mod picker;
mod vetting;

use std::borrow::Cow;

use foldhash::HashMap;

use super::{Arrival, Failure, Flight, Offer, Purpose, Turn, Work, WorkKind};
use crate::policy::{Disposition, Route};
use crate::store::Result;
use batching::Batcher;

#[derive(Default)]
pub struct Lookups {
    /// By the place of their source.
    batchers: HashMap<usize, Batcher>,
    /// Counts the turns, since what a batcher has read of the queue holds for one turn only.
    turns: u64,
}

impl WorkKind for Lookups {
    fn prepare(&mut self, _: &mut Turn) -> Result<()> {
        self.turns += 1;
        Ok(())
    }

    fn offer(&mut self, turn: &mut Turn, route: Route, is_waited: bool) -> Result<Offer> {
        let turns = self.turns;
        if is_waited || turn.serves_all_of(place(route))? {
            self.batcher(route).offer(turn, turns, is_waited)
        } else {
            Ok(Offer::NEVER)
        }
    }

    fn launch(&mut self, turn: &mut Turn, flight: &Flight) -> Result<()> {
        self.batcher(flight.work.route).launch(turn);
        Ok(())
    }

    fn release(&mut self, _: &mut Turn, work: &Work, _: Option<f64>) -> Result<()> {
        self.batcher(work.route).release(work.keys());
        Ok(())
    }

    fn occupy(&mut self, route: Route, work: &Work) {
        self.batcher(route).occupy(work.keys());
    }

    fn settle(&mut self, turn: &mut Turn, mut successes: Vec<Cow<Arrival>>) -> Result<()> {
        // In the order of their requests, keys mostly ascend, which is the quickest order to store them in.
        successes.sort_by_key(|arrival| (place(arrival.flight.work.route), arrival.flight.entry.id));
        for arrivals in successes.chunk_by_mut(|a, b| a.flight.work.route == b.flight.work.route) {
            let source = place(arrivals[0].flight.work.route);
            arrivals.iter_mut().try_for_each(|arrival| vetting::vet(turn, source, arrival))?;
            answers::store(turn, source, arrivals)?;
            vetting::restore_displaced(turn, source)?;
            turn.looked_up(source, arrivals)?;
        }
        Ok(())
    }

    fn dispose(&mut self, turn: &mut Turn, work: &Work, failure: Failure) -> Result<()> {
        if let (Purpose::Canary, Some(arrival)) = (work.purpose, failure.arrival)
            && failure.disposition != Disposition::Return
        {
            turn.state.sources[place(work.route)].target.memory.access.canary_failed(arrival.flight.entry.account);
        }
        dispose(turn, work, failure.disposition, failure.error)
    }
}

impl Lookups {
    fn batcher(&mut self, route: Route) -> &mut Batcher {
        self.batchers.entry(place(route)).or_insert_with(|| Batcher::new(place(route)))
    }
}

fn dispose(turn: &mut Turn, work: &Work, disposition: Disposition, error: &str) -> Result<()> {
    let (source, keys) = (place(work.route), work.keys());
    match (disposition, work.purpose) {
        (Disposition::Return, _) => Ok(()),
        (Disposition::Retry { due, history, is_apart: false }, Purpose::Jobs { retry_group, .. }) => {
            turn.tx.set_aside(turn.source_id(source), keys, (retry_group.unwrap_or(0), due), history, error)
        }
        (_, Purpose::Canary) => {
            turn.state.sources[source].target.memory.absence.canary_failed(&keys[0]);
            Ok(())
        }
        (Disposition::Retry { due, history, .. }, _) => answers::set_apart(turn, source, keys, (due, history), error),
        (Disposition::Split { history }, _) => answers::split(turn, source, keys, history, error),
        (Disposition::GiveUp, _) => keys.iter().try_for_each(|key| give_up(turn, source, key, error)),
    }
}

fn give_up(turn: &mut Turn, source: usize, key: &str, error: &str) -> Result<()> {
    if turn.tx.give_up(turn.source_id(source), key, error, turn.now)? {
        turn.losses.given_up += 1;
        let level = if turn.losses.given_up <= 20 { log::Level::Warn } else { log::Level::Info };
        log::log!(level, "gave up on key {key:?} of {}: {error}", turn.state.sources[source].target.name);
    }
    Ok(())
}

fn place(route: Route) -> usize {
    route.source().expect("a lookup has a source")
}
