//! Where a source's next lookup is looked for. While something is in doubt, work that is not in doubt goes first.

use super::{Route, State};
use crate::budget::Admission;
use crate::time::Time;

#[derive(Clone, Debug, PartialEq)]
pub enum Pick {
    /// Keys known to be good, on this account if it names one.
    Canary(Vec<String>, Option<usize>),
    /// One key from a random part of the queue.
    Elsewhere,
    /// The retry group that was set aside last, so that a split batch is finished before the next is begun.
    NewestGroup,
    /// Up to so many keys by rank.
    Lanes(usize),
    /// The retry group that has waited longest, if something has succeeded since it failed.
    OldestGroup,
    /// As `OldestGroup`, though it may well fail again.
    AnyGroup,
}

impl State {
    /// The request that must come before all others, to show whether missing answers were true or a credential is refused.
    /// It is sent even when the queue is empty, if answers that are stored depend on it.
    pub fn check(&self, source: usize, has_jobs: bool, now: Time) -> Option<Pick> {
        let (memory, route) = (&self.sources[source].target.memory, Route::Lookup(source));
        if let Some(key) = memory.absence.canary() {
            return Some(Pick::Canary(vec![key.to_owned()], None));
        }
        let accounts = &self.api(route).accounts;
        let can_send = |place: &usize| {
            let admission = accounts[*place].admit_for(memory.lookups.partition, self.need(route, 1), false, now);
            self.may_serve(route, *place) && !matches!(admission, Admission::Wait(_))
        };
        let suspects = memory.access.suspects().filter(|id| has_jobs || !memory.access.is_denied(*id));
        let refused = accounts.troubled().filter(|place| has_jobs && accounts[*place].memory.health.awaits_canary());
        let account = suspects.filter_map(|id| accounts.place_of(id)).chain(refused).find(can_send)?;
        Some(Pick::Canary(vec![memory.health.canary()?.to_owned()], Some(account)))
    }

    /// The first of these that has work gives the next request.
    pub fn picks(&self, source: usize, now: Time) -> Vec<Pick> {
        let (memory, route) = (&self.sources[source].target.memory, Route::Lookup(source));
        let (health, api) = (&memory.health, &self.api(route).target.memory);
        if let Some(check) = self.check(source, true, now) {
            return vec![check];
        }
        if let Some(key) = health.canary().filter(|_| health.is_last_chance()) {
            return vec![Pick::Canary(vec![key.to_owned()], None)];
        }
        if !memory.completeness.measure.is_empty() {
            return vec![Pick::Canary(memory.completeness.measure.clone(), None)];
        }
        let lanes = Pick::Lanes(self.full_size(route));
        let is_troubled = api.breaker.is_open() || api.throttled.is_some() || health.has_errors();
        let mut picks = match (health.wants_other_keys(), is_troubled) {
            (true, _) => vec![Pick::Elsewhere, Pick::Lanes(1), Pick::OldestGroup],
            (false, true) => vec![lanes, Pick::AnyGroup],
            (false, false) => vec![Pick::NewestGroup, lanes, Pick::OldestGroup],
        };
        let canary = health.canary().zip(health.account_for_canary());
        picks.extend(canary.map(|(key, account)| Pick::Canary(vec![key.to_owned()], Some(account))));
        picks.push(Pick::AnyGroup);
        picks
    }
}
