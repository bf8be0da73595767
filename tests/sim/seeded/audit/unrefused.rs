//! Promise 3: no request goes where it is known to be refused.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use eke::time::{MINUTE, Time, seconds};

use super::{Ticket, promise};
use crate::seeded::catalog::Order;
use crate::seeded::quota::{Kind, Quota};
use crate::seeded::scenario::{Price, Scenario};
use crate::seeded::vendor::Sale;
use crate::seeded::weather::Fault;

pub struct Unrefused {
    pub paused: BTreeSet<String>,
    /// By account: until when eke has been told to send nothing.
    closed_until: Vec<Time>,
    /// By account: all that has been spent of it was eke's, and eke has heard the truth about it.
    is_in_sight: Vec<bool>,
    is_shared: bool,
    has_clock_stepped: bool,
    /// Requests whose word counts once it is settled, with their accounts.
    flying: BTreeMap<i64, usize>,
    /// By source.
    budgets: Vec<Option<Quota>>,
    bucket_full_at: Time,
    /// Throttled requests, and when.
    throttled: Vec<(Sale, Time)>,
    /// By account: what it last settled if that got a 401, the last request recorded by then, and whether a canary is due.
    unauthorized: Vec<(Option<Order>, i64, bool)>,
    /// By account and source, if its last lookup failed: whether other work has succeeded on that account since.
    failing_lookups: BTreeMap<(usize, usize), bool>,
    last_recorded: i64,
    /// The price that the vendor last reported for each kind of request.
    prices: BTreeMap<Wares, f64>,
    /// What eke could foresee of each request that it has recorded and not settled.
    quotes: BTreeMap<i64, Quote>,
    /// A request may have cost more than eke could foresee, and its answer never came.
    has_lost_a_price: bool,
}

/// A source, and whether its pages are meant.
type Wares = (Option<usize>, bool);

#[derive(Clone, Copy)]
struct Quote {
    /// eke must make room for this much, or for the true cost if that is less.
    price: f64,
    may_cost_more: bool,
    /// Nothing that was in flight when it was recorded may cost more than its quote.
    is_firm: bool,
}

impl Unrefused {
    pub fn new(scenario: &Scenario) -> Unrefused {
        Unrefused {
            paused: BTreeSet::new(),
            closed_until: vec![Time::EPOCH; scenario.accounts],
            is_in_sight: vec![true; scenario.accounts],
            is_shared: false,
            has_clock_stepped: false,
            flying: BTreeMap::new(),
            budgets: scenario.sources.iter().map(|source| source.budget.clone()).collect(),
            bucket_full_at: Time::EPOCH,
            throttled: Vec::new(),
            unauthorized: vec![(None, 0, false); scenario.accounts],
            failing_lookups: BTreeMap::new(),
            last_recorded: 0,
            prices: BTreeMap::new(),
            quotes: BTreeMap::new(),
            has_lost_a_price: false,
        }
    }

    /// `resume` and an edit ask eke to try again.
    pub fn forget(&mut self) {
        self.closed_until.fill(Time::EPOCH);
        self.is_in_sight.fill(false);
        self.flying.clear();
        self.throttled.clear();
        self.unauthorized.fill((None, self.last_recorded, false));
        self.prices.clear();
    }

    pub fn clock_stepped(&mut self) {
        self.has_clock_stepped = true;
        self.forget();
    }

    pub fn others_spent(&mut self) {
        self.is_shared = true;
    }

    pub(super) fn recorded(&mut self, scenario: &Scenario, Ticket { id, order, .. }: &Ticket) {
        self.last_recorded = *id;
        let most = scenario.price.of(order.size());
        let price =
            if scenario.price == Price::Reported { *self.prices.get(&wares(order)).unwrap_or(&1.0) } else { most };
        let is_firm = !self.has_lost_a_price && self.quotes.values().all(|quote| !quote.may_cost_more);
        self.quotes.insert(*id, Quote { price, may_cost_more: price < most, is_firm });
    }

    pub(super) fn sold(&mut self, scenario: &Scenario, id: i64, sale: &Sale) {
        let (account, now) = (sale.account, sale.at);
        let source = sale.order.source().map(|source| scenario.source_name(source));
        for target in [scenario.api_name(), scenario.account_name(account)].into_iter().chain(source) {
            promise!(3, !self.paused.contains(&target), "request {id} left while {target} was paused");
        }
        let until = self.closed_until[account];
        promise!(3, now >= until, "request {id} left at {now}, on an account closed until {until}");
        self.throttled.retain(|(_, at)| now < *at + Duration::from_millis(700));
        let is_repeat = self.throttled.iter().any(|(old, _)| (old.account, &old.order) == (account, &sale.order));
        promise!(3, !is_repeat, "request {id} repeats a throttled one with no wait");
        if !self.has_clock_stepped {
            self.check_rate(scenario, id, now);
            self.check_quotas(scenario, id, sale);
        }
        self.flying.insert(id, account);
    }

    pub(super) fn settled(&mut self, ticket: &Ticket, heard: Option<&Sale>) {
        let (account, quote) = (self.flying.remove(&ticket.id), self.quotes.remove(&ticket.id).unwrap());
        self.has_lost_a_price |= heard.is_none() && quote.may_cost_more;
        if let Some((sale, cost)) = heard.and_then(|sale| Some((sale, sale.cost?))) {
            let price = self.prices.entry(wares(&sale.order)).or_insert(1.0);
            *price = if sale.served.is_success { cost } else { price.min(cost) };
        }
        self.note_lookups(ticket, heard);
        if let Some(lie) = heard.filter(|sale| sale.fault == Some(Fault::Lie)) {
            (self.is_in_sight[lie.account], self.closed_until[lie.account]) = (false, Time::EPOCH);
            return self.flying.retain(|_, account| *account != lie.account);
        }
        match (account, heard) {
            (None, _) => {}
            (Some(account), None) => self.is_in_sight[account] = false,
            (Some(account), Some(sale)) => {
                self.closed_until[account] = self.closed_until[account].max(sale.closed_until);
                // A bucket that refills tells by its figures how soon it can pay again.
                let has_refill = !matches!(sale.fault, Some(Fault::Throttle(_)))
                    && sale.before.iter().any(|quota| quota.kind == Kind::Refilling);
                self.throttled.extend((sale.served.status == 429 && !has_refill).then(|| (sale.clone(), sale.at)));
            }
        }
    }

    /// After `settled`. Two 401s in a row for different work, each sent with all earlier answers known, show that the
    /// account is at fault. Unless the second was a call, a third must confirm it.
    ///
    /// `refused` is this request's sale, if it got a 401 that has not been put down to its work.
    pub(super) fn note_credential(&mut self, Ticket { id, account, .. }: &Ticket, refused: Option<&Sale>) {
        let (earlier, last_recorded, was_canary_due) = &self.unauthorized[*account];
        // Where the account does other work meanwhile, the source is at fault.
        let is_source_blamed = |source| self.failing_lookups.get(&(*account, source)) == Some(&true);
        let refused = refused.filter(|sale| id > last_recorded && !sale.order.source().is_some_and(is_source_blamed));
        let is_second = earlier.as_ref().zip(refused).is_some_and(|(order, sale)| order.differs_from(&sale.order));
        let is_canary_due = is_second && refused.is_some_and(|sale| sale.order.source().is_some());
        if let Some(sale) = refused.filter(|_| *was_canary_due || is_second && !is_canary_due) {
            self.closed_until[*account] = self.closed_until[*account].max(sale.at + MINUTE);
        }
        self.unauthorized[*account] = (refused.map(|sale| sale.order.clone()), self.last_recorded, is_canary_due);
    }

    /// The work has been given up, so a 401 that it got elsewhere says nothing about that account.
    pub(super) fn acquit(&mut self, order: &Order) {
        for (earlier, _, is_canary_due) in &mut self.unauthorized {
            *is_canary_due &= earlier.take_if(|earlier| !earlier.differs_from(order)).is_none();
        }
    }

    fn note_lookups(&mut self, Ticket { account, order, .. }: &Ticket, heard: Option<&Sale>) {
        let is_success = heard.is_some_and(|sale| sale.served.is_success || sale.served.status == 404);
        self.failing_lookups.iter_mut().for_each(|((on, _), has_worked)| *has_worked |= on == account && is_success);
        if let Order::Keys { source, .. } = *order {
            self.failing_lookups.entry((*account, source)).or_default();
            self.failing_lookups.retain(|failing, _| *failing != (*account, source) || !is_success);
        }
    }

    fn check_rate(&mut self, scenario: &Scenario, id: i64, now: Time) {
        let Some(interval) = scenario.rate.map(|rate| seconds(1.0 / rate)) else { return };
        self.bucket_full_at = self.bucket_full_at.max(now) + interval;
        let ahead = self.bucket_full_at - now;
        promise!(3, ahead <= interval * scenario.burst + Duration::from_micros(10), "request {id} is ahead of `rate`");
    }

    /// Where eke can know all that was spent, what it expects a request to cost always fits above the reserve.
    /// Only a caller with `uses_reserve` may go below it.
    fn check_quotas(&mut self, scenario: &Scenario, id: i64, sale: &Sale) {
        let quote = self.quotes[&id];
        let cost = sale.cost.unwrap_or(if sale.is_over_quota { 1.0 } else { 0.0 }).min(quote.price);
        let reserve_percent = match sale.order {
            Order::Call { caller: Some(caller), .. } if scenario.callers[caller].uses_reserve => 0,
            _ => scenario.reserve_percent,
        };
        let is_known = |quota: &&Quota| quota.kind.is_declared() || self.is_in_sight[sale.account];
        for quota in sale.before.iter().filter(is_known).filter(|_| quote.is_firm && !self.is_shared && cost > 0.0) {
            let (left, reserve) = (quota.left(sale.at), (quota.limit * f64::from(reserve_percent) / 100.0).floor());
            let fits = match quota.kind {
                Kind::Percent => left > 0.0 || scenario.price != Price::Fixed,
                _ => left - cost >= reserve,
            };
            promise!(
                3,
                fits,
                "request {id} for {cost} found {left} of {} left in a {:?} window",
                quota.limit,
                quota.kind
            );
        }
        if let Some((budget, charged)) = sale.order.source().and_then(|it| self.budgets[it].as_mut()).zip(sale.cost) {
            promise!(3, !quote.is_firm || budget.admits(cost, sale.at), "request {id} is over its source's budget");
            budget.spend(charged, sale.at);
        }
    }
}

fn wares(order: &Order) -> Wares {
    (order.source(), matches!(order, Order::Page { .. }))
}
