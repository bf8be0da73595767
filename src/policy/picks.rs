//! Where a source's next lookup is looked for. While something is in doubt, work that is not in doubt goes first.

use super::{RequestId, Route, SourceState, State};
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
    /// The canary that must go before all else, to show whether missing answers were true or a credential is refused, and
    /// the account to send it on. An account that is known to lack access is probed only if the source `has_jobs`.
    pub fn check(&self, source: usize, has_jobs: bool, now: Time) -> Option<(String, Option<usize>)> {
        let (memory, route) = (&self.sources[source].target.memory, Route::Lookup(source));
        if let Some(key) = memory.absence.canary() {
            return Some((key.to_owned(), None));
        }
        let accounts = &self.api(route).accounts;
        let can_send = |place: &usize| {
            let admission = accounts[*place].admit_for(memory.lookups.partition, self.need(route, 1), false, now);
            self.may_serve(route, *place) && !matches!(admission, Admission::Wait(_))
        };
        let suspects = memory.access.suspects().filter(|id| has_jobs || !memory.access.is_denied(*id));
        let refused = accounts.troubled().filter(|place| {
            accounts[*place].memory.health.awaits_canary() && self.canary_source(route, *place, now) == Some(source)
        });
        let account = suspects.filter_map(|id| accounts.place_of(id)).chain(refused).find(can_send)?;
        Some((memory.health.canary()?.to_owned(), Some(account)))
    }

    /// Of the sources on a route's api, the one whose canary best shows whether this account's credential works. If
    /// possible it is one that has not failed there, since a whole source may need other rights.
    pub fn canary_source(&self, route: Route, account: usize, now: Time) -> Option<usize> {
        let id = self.api(route).accounts[account].id;
        let usable = self.sources.iter().enumerate().filter(|(place, SourceState { config, target })| {
            config.api == self.api_of(route)
                && config.lookup.is_some()
                && self.may_serve(Route::Lookup(*place), account)
                && target.memory.health.canary().is_some()
                && target.holds.iter().all(|hold| hold.until <= now)
        });
        let has_failed = |source: &SourceState| source.target.memory.health.has_failed_throughout(id, RequestId::MAX);
        usable.min_by_key(|(_, source)| has_failed(source)).map(|(place, _)| place)
    }

    /// The first of these that has work gives the next request.
    pub fn picks(&self, source: usize) -> Vec<Pick> {
        let (memory, route) = (&self.sources[source].target.memory, Route::Lookup(source));
        let (health, api) = (&memory.health, &self.api(route).target.memory);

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
