//! All that the worker knows of its apis, accounts and sources, and of what their requests cost.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{
    Absence, Access, AccountMemory, Breaker, Completeness, Estimate, Permit, Route, Sizing, Slowdown, SourceHealth,
};
use crate::budget::{Bucket, Flow, LaneShare, Load, MOST_PARTITIONS, Pool, Stride, Target, Tracked};
use crate::config::{Api, Cost, Partition, Source};
use crate::time::Time;

/// In the order of the config.
#[derive(Clone, Debug)]
pub struct State {
    pub apis: Tracked<ApiState>,
    pub sources: Tracked<SourceState>,
}

#[derive(Clone, Debug)]
pub struct ApiState {
    pub config: Arc<Api>,
    pub target: Target<ApiMemory>,
    pub accounts: Pool<AccountMemory>,
}

#[derive(Clone, Debug)]
pub struct SourceState {
    pub config: Arc<Source>,
    pub target: Target<SourceMemory>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ApiMemory {
    pub bucket: Bucket,
    pub slowdown: Slowdown,
    pub breaker: Breaker,
    /// The latest request that succeeded.
    pub last_success: i64,
    /// Set from a throttle to the next success: the fingerprint of its work, or 0 for a batch.
    pub throttled: Option<u32>,
    pub calls: Track,
    /// What calls cost, for each value of `windows_by` for which the vendor has reported that.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub call_estimates: BTreeMap<Partition, Estimate>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SourceMemory {
    pub lookups: Track,
    pub pages: Track,
    pub health: SourceHealth,
    pub absence: Absence,
    pub access: Access,
    pub completeness: Completeness,
    pub share: LaneShare,
    /// The number given to the last group of keys that was set aside.
    pub last_retry_group: i64,

    /// What its next request is expected to need, for showing the hold of its budget.
    pub need: f64,
}

/// What is known of one kind of request.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Track {
    /// One has succeeded since the last edit, rejection or shrink. Until then they go one at a time.
    pub is_proven: bool,
    /// The latest that succeeded.
    pub last_success: i64,
    pub sizing: Sizing,
    pub estimate: Estimate,
    /// The value of `windows_by` that its last request had, and that its next is taken to have.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub partition: Option<Partition>,
    #[serde(skip)]
    pub load: Load,
}

impl ApiState {
    /// Passes on what has changed of an account to those that share its quota.
    pub fn share_quota(&mut self, account: usize) {
        self.accounts.share_quota(&self.config, account);
    }

    /// Gives an account its partition for this value, if it has none yet.
    pub fn open(&mut self, account: usize, partition: Option<Partition>, now: Time) {
        let Some(partition) = partition else { return };
        self.accounts[account].open(&self.config, self.config.accounts[account].quota.as_deref(), partition, now);
    }

    pub fn rank_accounts(&mut self, now: Time) {
        self.accounts.rank(AccountMemory::is_sound, now);
    }

    /// The accounts whose credential was refused for one piece of work, and has yet to be tried with other work.
    pub fn refusers(&self) -> impl Iterator<Item = usize> {
        self.accounts.troubled().filter(|place| self.accounts[*place].memory.health.awaits_other_work())
    }

    pub fn has_refused(&self, work: &[u32]) -> bool {
        self.refusers().any(|place| self.accounts[place].memory.health.has_refused(work))
    }

    /// Holds those accounts against the work that they refused, and frees them for any other.
    pub fn meet_work(&mut self, work: &[u32], now: Time) {
        Vec::from_iter(self.refusers()).into_iter().for_each(|place| self.accounts[place].meet_work(work, now));
    }

    /// This work is at fault, so the accounts that have refused only it are no longer in doubt.
    pub fn acquit(&mut self, work: &[u32]) {
        for place in Vec::from_iter(self.refusers()) {
            if self.accounts[place].memory.health.has_refused(work) {
                self.accounts[place].end_doubt();
            }
        }
    }

    /// When the bucket next lets a request leave.
    pub fn slot(&self, now: Time) -> Time {
        self.target.memory.bucket.slot(self.flow(now), now)
    }

    /// The bucket's rate, as far as throttles have left it.
    pub fn flow(&self, now: Time) -> Flow {
        self.config.rate.map_or(Flow::UNLIMITED, |rate| {
            let factor = self.target.memory.slowdown.factor(now);
            Flow::new(rate.per_second() * factor, 1.0 + (self.config.burst - 1.0) * factor)
        })
    }
}

impl State {
    pub fn api_of(&self, route: Route) -> usize {
        match route {
            Route::Lookup(source) | Route::Page(source) => self.sources[source].config.api,
            Route::Call(api) => api,
        }
    }

    pub fn api(&self, route: Route) -> &ApiState {
        &self.apis[self.api_of(route)]
    }

    pub fn api_mut(&mut self, route: Route) -> &mut ApiState {
        let api = self.api_of(route);
        &mut self.apis[api]
    }

    pub fn track(&self, route: Route) -> &Track {
        match route {
            Route::Lookup(source) => &self.sources[source].target.memory.lookups,
            Route::Page(source) => &self.sources[source].target.memory.pages,
            Route::Call(api) => &self.apis[api].target.memory.calls,
        }
    }

    pub fn track_mut(&mut self, route: Route) -> &mut Track {
        match route {
            Route::Lookup(source) => &mut self.sources[source].target.memory.lookups,
            Route::Page(source) => &mut self.sources[source].target.memory.pages,
            Route::Call(api) => &mut self.apis[api].target.memory.calls,
        }
    }

    /// How the config prices these requests, and how many keys or items it puts in one.
    pub fn terms(&self, route: Route) -> (&Cost, usize) {
        let terms = match route {
            Route::Lookup(at) => self.sources[at].config.lookup.as_ref().map(|it| (&it.request.cost, it.batch)),
            Route::Page(at) => self.sources[at].config.download.as_ref().map(|it| (&it.request.cost, it.page_size)),
            Route::Call(_) => None,
        };
        terms.unwrap_or((&self.api(route).config.cost, 1))
    }

    /// The size of a full batch or page, as learnt.
    pub fn full_size(&self, route: Route) -> usize {
        self.track(route).sizing.size(self.terms(route).1)
    }

    /// What is known of the cost of requests with this value of `windows_by`, and the terms that it goes with.
    pub fn estimate(&self, route: Route, partition: Option<Partition>) -> (&Estimate, &Cost) {
        static REPORTED: Cost = Cost::Reported(Vec::new());
        let own = match (route, partition) {
            (Route::Call(api), Some(partition)) => self.apis[api].target.memory.call_estimates.get(&partition),
            _ => None,
        };
        own.map_or_else(|| (&self.track(route).estimate, self.terms(route).0), |own| (own, &REPORTED))
    }

    /// The estimates that a request's cost goes into. A source's requests are all alike, so it has only one.
    pub fn estimates_mut(&mut self, route: Route, partition: Option<Partition>) -> impl Iterator<Item = &mut Estimate> {
        let (track, own) = match (route, partition) {
            (Route::Call(api), Some(partition)) => {
                let ApiMemory { calls, call_estimates, .. } = &mut self.apis[api].target.memory;
                if call_estimates.len() >= MOST_PARTITIONS && !call_estimates.contains_key(&partition) {
                    call_estimates.pop_last();
                }
                (calls, Some(call_estimates.entry(partition).or_default()))
            }
            _ => (self.track_mut(route), None),
        };
        own.into_iter().chain([&mut track.estimate])
    }

    pub fn expected_cost(&self, route: Route, size: usize) -> f64 {
        let (estimate, terms) = self.estimate(route, self.track(route).partition);
        estimate.cost(terms, size)
    }

    /// What a window must have left for a request of this size.
    pub fn need(&self, route: Route, size: usize) -> f64 {
        self.need_for(route, self.track(route).partition, size)
    }

    pub fn need_for(&self, route: Route, partition: Option<Partition>, size: usize) -> f64 {
        let (estimate, terms) = self.estimate(route, partition);
        estimate.need(terms, size)
    }

    /// Notes the value of `windows_by` that the route's next request has.
    pub fn expect_partition(&mut self, route: Route, partition: Option<Partition>) {
        if self.track(route).partition != partition {
            self.track_mut(route).partition = partition;
        }
    }

    /// Requests of this size, as a forecast plays them against a window.
    pub fn stride(&self, route: Route, size: usize, latency: Duration) -> Stride {
        let is_divisible = matches!((self.terms(route).0, route), (Cost::PerKey(_), Route::Lookup(_)));
        Stride { cost: self.expected_cost(route, size), latency, is_divisible }
    }

    /// Notes what the route's next request needs, so that the holds shown for its windows are the ones that it meets.
    pub fn expect_need(&mut self, route: Route, need: f64) {
        let partition = self.track(route).partition;
        for place in 0..self.api(route).accounts.len() {
            if self.api(route).accounts[place].with(partition).any(|target| target.memory.need != need) {
                self.api_mut(route).accounts[place].change(partition, |target| target.memory.need = need);
            }
        }
        if let Some(source) = route.source().filter(|source| self.sources[*source].target.memory.need != need) {
            self.sources[source].target.memory.need = need;
        }
    }

    /// Counts a request as in flight, and gives it the bucket's `slot`.
    pub fn depart(&mut self, route: Route, permit: Permit, flow: Flow, slot: Time) {
        if let Some(source) = route.source() {
            self.sources[source].target.last_sent = slot;
        }
        let api = self.api_mut(route);
        api.target.memory.bucket.take(flow, slot);
        api.open(permit.account, permit.partition, slot);
        api.accounts[permit.account].change(permit.partition, |target| target.last_sent = slot);
        self.board(route, permit);
    }

    /// Counts a request as in flight.
    pub fn board(&mut self, route: Route, permit: Permit) {
        self.each_load(route, permit, |load, is_doubtful| load.add(permit.need, is_doubtful));
    }

    pub fn land(&mut self, route: Route, permit: Permit) {
        self.each_load(route, permit, |load, is_doubtful| load.remove(permit.need, is_doubtful));
    }

    /// Counts a request that has landed as an open stream, until `close_stream`.
    pub fn open_stream(&mut self, route: Route, permit: Permit) {
        self.each_load(route, permit, |load, _| load.add_stream(permit.need));
    }

    pub fn close_stream(&mut self, route: Route, permit: Permit) {
        self.each_load(route, permit, |load, _| load.remove_stream(permit.need));
    }

    fn each_load(&mut self, route: Route, permit: Permit, change: impl Fn(&mut Load, bool)) {
        change(&mut self.track_mut(route).load, permit.is_doubtful);
        if let Some(source) = route.source() {
            change(&mut self.sources[source].target.load, permit.is_doubtful);
        }
        let ApiState { target, accounts, .. } = self.api_mut(route);
        change(&mut target.load, permit.is_doubtful);
        accounts[permit.account].change(permit.partition, |it| change(&mut it.load, permit.has_work_failed));

        self.api_mut(route).share_quota(permit.account);
    }
}
