//! The one answer to "may this be sent, and on which account?", for the worker and for all that explains it.

use super::{AccountMemory, ApiState, Route, SourceState, State};
use crate::budget::{Admission, Fit, Hold, HoldKind, LONGEST_MARGIN, Load, Suitability, Target, Wait, Window};
use crate::config::{Cost, Partition};
use crate::time::Time;

/// Why a request may not be sent now.
#[derive(Clone, Debug, PartialEq)]
pub enum Delay {
    /// Until an answer has come.
    Busy,
    Held(Wait),
}

/// What bears on which account a piece of work goes to.
#[derive(Clone, Copy, Debug, Default)]
pub struct Placement<'a> {
    /// It is used if it can send.
    pub preferred: Option<usize>,
    /// The id of the only account that the work has failed on.
    pub avoided: Option<i64>,
    pub has_failed: bool,
    /// The account whose redirect it follows. It tries no other that is in doubt, since a failure would lose the redirect.
    pub redirected: Option<usize>,
    /// It keeps failing, so it leaves room for a request of other work, which could else be kept from a scarce quota for ever.
    pub is_last_in_line: bool,
    /// Its value of `windows_by`. With none given, it is that of the route's last request.
    pub partition: Option<Partition>,
    /// The places of the only accounts that may serve it.
    pub accounts: Option<&'a [usize]>,
    /// It may spend a reserve when no account has other room.
    pub uses_reserve: bool,
    /// It does not wait for the answer that is to prove an account or to show a cost.
    pub is_impatient: bool,
}

/// Leave to send one request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Permit {
    pub account: usize,
    /// Where it is counted on that account.
    pub partition: Option<Partition>,
    /// What it counts for in each window while it is in flight.
    pub need: f64,
    pub has_work_failed: bool,
    /// Its work has failed before, or it tries an account that is in doubt while another is healthy.
    pub is_doubtful: bool,
    pub uses_reserve: bool,
}

impl State {
    /// The account that a request of this size may be sent on now. The bucket is asked separately.
    pub fn admit(&self, route: Route, size: usize, now: Time) -> Result<usize, Delay> {
        self.permit(route, size, Placement::default(), now).map(|permit| permit.account)
    }

    pub fn permit(&self, route: Route, size: usize, placement: Placement, now: Time) -> Result<Permit, Delay> {
        match self.permit_within(route, size, Placement { uses_reserve: false, ..placement }, now) {
            // An account that only has to slow down still has room.
            Err(Delay::Held(wait))
                if placement.uses_reserve && !matches!(wait.hold.kind, HoldKind::Throttled | HoldKind::Paced) =>
            {
                self.permit_within(route, size, placement, now)
            }
            permit => permit,
        }
    }

    fn permit_within(&self, route: Route, size: usize, placement: Placement, now: Time) -> Result<Permit, Delay> {
        let (api, Placement { uses_reserve, accounts, .. }) = (self.api(route), placement);
        let source = route.source().map(|source| &self.sources[source]);
        let track = self.track(route);
        let placement = Placement { partition: placement.partition.or(track.partition), ..placement };
        let need = self.need_for(route, placement.partition, size);
        let is_cautious = (source.is_some() && !track.is_proven) || track.estimate.is_blind(self.terms(route).0, size);
        let mut is_busy = false;

        let mut waits: Vec<(&str, Hold)> = Vec::new();
        let own = source.map(|source| (source.target.name.as_str(), source.target.admit(need, now)));
        for (name, admission) in own.into_iter().chain([(api.target.name.as_str(), api.target.admit(need, now))]) {
            match admission {
                Admission::Send => {}
                Admission::Busy => is_busy = true,
                Admission::Wait(hold) => waits.push((name, hold)),
            }
        }
        let may_serve = |place| self.may_serve(route, place) && accounts.is_none_or(|only| only.contains(&place));
        let is_risky = |place| {
            placement.redirected.is_some_and(|it| it != place && api.accounts[place].memory.health.is_in_doubt())
        };
        let fit = |place| (may_serve(place) && !is_risky(place)).then(|| fit(api, place, placement, now));
        let room = if placement.is_last_in_line { need + self.dearest_beside(route) } else { need };
        let account = api.accounts.choose(placement.preferred, fit, room, now).unwrap_or_else(|wait| {
            waits.extend(wait);
            is_busy = true;
            0
        });
        let is_on_trial = || {
            api.accounts[account].memory.health.is_in_doubt()
                && self.accounts(route).any(|other| !api.accounts[other].memory.health.is_in_doubt())
        };
        let is_doubtful = placement.has_failed || is_on_trial();
        is_busy |= (is_cautious && !placement.is_impatient && track.load.blocks(is_doubtful))
            || (api.target.memory.breaker.is_open() && api.target.load.blocks(is_doubtful));
        match waits.into_iter().max_by_key(|(_, hold)| hold.until) {
            Some((name, hold)) => Err(Delay::Held(Wait { target: name.to_owned(), hold })),
            None if is_busy => Err(Delay::Busy),
            None => {
                let partition = placement.partition.map(|it| api.accounts[account].partitions.place(it, now));
                Ok(Permit {
                    account,
                    partition,
                    need,
                    has_work_failed: placement.has_failed,
                    is_doubtful,
                    uses_reserve,
                })
            }
        }
    }

    /// The most that one request of another route of the same api needs.
    fn dearest_beside(&self, route: Route) -> f64 {
        let sources = self.sources.iter().zip(0..).filter(|(source, _)| source.config.api == self.api_of(route));
        let routes = sources.flat_map(|(SourceState { config, .. }, place)| {
            [config.lookup.as_ref().map(|_| Route::Lookup(place)), config.download.as_ref().map(|_| Route::Page(place))]
        });
        let others = routes.flatten().filter(|other| *other != route);
        others.map(|other| self.need(other, self.full_size(other))).fold(0.0, f64::max)
    }

    /// Whether a hold, or a need to go one at a time, has come since a request was permitted.
    pub fn has_overtaken(
        &self,
        route: Route,
        Permit { account, partition, need, uses_reserve, .. }: Permit,
        now: Time,
    ) -> bool {
        let (api, track) = (self.api(route), self.track(route));
        let is_crowded = !track.is_proven && track.load.requests > track.load.doubtful + 1;
        let is_reserve_spent =
            || matches!(api.accounts[account].admit_for(partition, need, true, now), Admission::Wait(_));
        api.target.is_held(need, now)
            || api.accounts[account].with(partition).any(|target| target.is_held(need, now))
                && (!uses_reserve || is_reserve_spent())
            || route.source().is_some_and(|source| self.sources[source].target.is_held(need, now) || is_crowded)
    }

    /// Whether another account of the route is free of holds.
    pub fn has_other_account(&self, route: Route, account: usize, now: Time) -> bool {
        self.other_accounts(route, account, now).next().is_some()
    }

    /// Whether another account of the route will be able to send with no help from a person.
    pub fn expects_other_account(&self, route: Route, account: usize, now: Time) -> bool {
        let is_lasting = |hold: &Hold| now < hold.until && (hold.kind.needs_person() || hold.until == Time::NEVER);
        let accounts = &self.api(route).accounts;
        self.accounts(route).any(|other| other != account && !accounts[other].holds.iter().any(is_lasting))
    }

    /// Another account, which is not in doubt and will come back by itself, has succeeded since this one last did.
    pub fn has_worked_elsewhere_since(&self, route: Route, account: usize, now: Time) -> bool {
        let accounts = &self.api(route).accounts;
        let last_success = accounts[account].memory.health.last_success;
        self.track(route).last_success > last_success
            && self.expects_other_account(route, account, now)
            && self.accounts(route).any(|other| {
                !accounts[other].memory.health.is_in_doubt()
                    && accounts[other].memory.health.last_success > last_success
            })
    }

    /// Other accounts can send, and none of those is in doubt.
    pub fn is_only_account_in_doubt(&self, route: Route, account: usize, now: Time) -> bool {
        self.has_other_account(route, account, now)
            && self.other_accounts(route, account, now).all(|other| !other.memory.health.is_in_doubt())
    }

    fn other_accounts(&self, route: Route, account: usize, now: Time) -> impl Iterator<Item = &Target<AccountMemory>> {
        let others = self.accounts(route).filter(move |other| *other != account);
        let (accounts, need) = (&self.api(route).accounts, self.need(route, 1));
        let admit = move |other: &Target<_>| other.admit_for(self.track(route).partition, need, false, now);
        others.map(|other| &accounts[other]).filter(move |other| !matches!(admit(other), Admission::Wait(_)))
    }

    /// Where each key has its price, a batch is cut down to what a window holds or has left, unless it fits in a moment.
    pub fn affordable_size(&self, route: Route, size: usize, is_waited: bool, now: Time) -> usize {
        let Some(most) = self.most_keys(route, now) else { return size };
        let size = size.min(most);
        match self.admit(route, size, now) {
            Err(Delay::Held(wait))
                if is_waited
                    || self
                        .saving_in(route, size, &wait, now)
                        .is_none_or(|it| wait.hold.until > now + it.longest_saving()) =>
            {
                let sizes: Vec<usize> = (1..size).collect();
                sizes.partition_point(|size| !matches!(self.admit(route, *size, now), Err(Delay::Held(_)))).max(1)
            }
            _ => size,
        }
    }

    /// What a request of this size must wait for, be it a hold or the bucket.
    pub fn outlook(&self, route: Route, size: usize, now: Time) -> Option<Wait> {
        self.outlook_of(route, size, Placement::default(), now)
    }

    pub fn outlook_of(&self, route: Route, size: usize, placement: Placement, now: Time) -> Option<Wait> {
        let api = self.api(route);
        let slot = api.slot(now);
        match self.permit(route, size, placement, now) {
            Err(Delay::Held(wait)) if wait.hold.until >= slot => Some(wait),
            _ => (slot > now).then(|| {
                let hold = Hold {
                    kind: HoldKind::Paced,
                    reason: "its rate allows no more yet".into(),
                    since: now,
                    until: slot,
                };
                Wait { target: api.target.name.clone(), hold }
            }),
        }
    }

    /// The wait, ending at the vendor's own reset where eke has only added its margin to that.
    pub fn at_reset(&self, route: Route, wait: &Wait, now: Time) -> Wait {
        let (accounts, until) = (self.api(route).accounts.iter(), wait.hold.until);
        let windows = accounts.filter(|account| account.name == wait.target).flat_map(|account| account.all_windows());
        let resets = windows.filter(|window| !window.is_declared()).filter_map(|window| window.learnt.reading.reset);
        let reset = resets.filter(|reset| now < *reset && (*reset..=*reset + LONGEST_MARGIN).contains(&until)).max();
        Wait { hold: Hold { until: reset.unwrap_or(until), ..wait.hold.clone() }, ..wait.clone() }
    }

    /// Where each key has its price, the largest batch that fits in each window.
    pub fn most_keys(&self, route: Route, now: Time) -> Option<usize> {
        let (Cost::PerKey(price), Route::Lookup(source)) = (self.terms(route).0, route) else { return None };
        Some(((self.capacity(source, now) / price) as usize).max(1))
    }

    /// The most that one request of a source may cost, and still fit in each of its windows.
    fn capacity(&self, source: usize, now: Time) -> f64 {
        let SourceState { config, target } = &self.sources[source];
        let (pool, partition) = (&self.apis[config.api].accounts, target.memory.lookups.partition);
        let accounts = config.accounts.iter().flat_map(|account| pool[*account].windows_for(partition));
        accounts.chain(&target.windows).filter_map(|window| window.capacity(now)).fold(f64::INFINITY, f64::min)
    }

    /// The request waits for a window that comes back little by little, which cheaper ones would keep empty.
    pub fn is_saving_up(&self, route: Route, size: usize, wait: &Wait, now: Time) -> bool {
        self.saving_in(route, size, wait, now).is_some()
    }

    fn saving_in(&self, route: Route, size: usize, wait: &Wait, now: Time) -> Option<&Window> {
        let account = self.api(route).accounts.iter().find(|account| account.name == wait.target)?;
        let is_cause = |window: &Window, last_sent| {
            window.is_gradual()
                && window.admit(self.need(route, size), Load::default(), last_sent, now)
                    == Admission::Wait(wait.hold.clone())
        };
        let mut targets = account.with(self.track(route).partition);
        targets.find_map(|target| target.windows.iter().find(|window| is_cause(window, target.last_sent)))
    }

    /// Whether `route` has no quota that `other` could not use.
    pub fn competes(&self, route: Route, other: Route) -> bool {
        self.track(route).partition == self.track(other).partition
            && self.accounts(route).all(|account| self.may_serve(other, account))
    }

    pub fn may_serve(&self, route: Route, account: usize) -> bool {
        route
            .source()
            .map(|source| &self.sources[source].config.accounts)
            .is_none_or(|named| named.get(account) == Some(&account) || named.contains(&account))
    }

    /// The places of the accounts that may serve a route: its source's, or for a call all of them.
    pub fn accounts(&self, route: Route) -> impl Iterator<Item = usize> {
        let (named, all) = match route.source() {
            Some(source) => (&self.sources[source].config.accounts[..], 0..0),
            None => (&[][..], 0..self.api(route).accounts.len()),
        };
        named.iter().copied().chain(all)
    }
}

/// What an account's record means for this work.
fn fit(api: &ApiState, place: usize, placement: Placement, now: Time) -> Fit {
    let account = &api.accounts[place];
    let (health, is_sound) = (&account.memory.health, account.memory.is_sound());
    let standing = match () {
        _ if placement.preferred == Some(place) => Suitability::Preferred,
        _ if placement.avoided == Some(account.id) => Suitability::Avoided,
        _ if is_sound => Suitability::Healthy,
        _ if placement.has_failed && health.is_in_doubt() => Suitability::Resting,
        _ if health.is_resting(api.target.memory.last_success, now) => Suitability::Resting,
        _ => Suitability::OnTrial,
    };
    let partition = placement.partition.map(|partition| account.partitions.place(partition, now));
    let is_occupied = !placement.is_impatient
        && (health.awaits_canary() && account.load.requests > 0
            || account.with(partition).any(|it| !it.memory.is_sound() && it.load.blocks(placement.has_failed)));
    let may_hang = health.is_in_doubt() || (!is_sound && placement.has_failed);
    Fit { standing, is_occupied, partition, may_hang, uses_reserve: placement.uses_reserve }
}
