//! Promise 5: every wait has a reason and an end.
//!
//! A reason is a hold that the database shows and the vendor gave cause for, or a lack of room in a quota as the vendor
//! counts it. None of eke's own rules is asked.

use std::collections::BTreeMap;
use std::time::Duration;

use eke::time::{DAY, HOUR, MINUTE, SECOND, Time, seconds};

use super::{Key, Ticket, Turn, promise, rows};
use crate::seeded::catalog::{Order, key_number};
use crate::seeded::quota::{Kind, Quota};
use crate::seeded::scenario::{LARGEST_ORDER, Scenario};
use crate::seeded::vendor::Sale;
use crate::seeded::weather::Fault;

/// No run has work for more. Beyond this, something goes round in circles.
const MOST_REQUESTS: usize = 2500;
const MOST_TURNS: u64 = 20_000;
/// For an answer's way back, a reset that is rounded up, and eke's margin after it.
const SLACK: Duration = Duration::from_secs(7);
/// Repeated throttles slow `rate` by this much at most.
const MOST_SLOWDOWN: u32 = 64;

pub struct Waits {
    accounts: Vec<Account>,
    /// By source: its budget as the vendor charged it.
    budgets: Vec<Option<Quota>>,
    calendars: Vec<Quota>,
    /// The keys whose last request was redirected, and on which account.
    redirected: BTreeMap<Key, usize>,
    has_throttled: bool,
    has_clock_stepped: bool,
}

#[derive(Clone, Default)]
struct Account {
    last_settled: Time,
    /// When eke last had to guess what a request cost, or was lied to.
    last_misled: Time,
    /// When a request last came back after a calendar reset that it left before. eke cannot tell which period paid.
    last_straddled: Time,
    has_failed: bool,
    /// Four of them, and a fifth for a canary, suggest that its token lacks access.
    empty_answers: u32,
    /// What got a 401, and whether no one piece of work can be the cause of them all.
    refused: Vec<Order>,
    is_at_fault: bool,
}

impl Waits {
    pub(super) fn new(scenario: &Scenario) -> Waits {
        let budgets = scenario.sources.iter().map(|source| source.budget.clone()).collect();
        let accounts = vec![Account::default(); scenario.accounts];
        let calendars = scenario.quotas.iter().filter(|quota| quota.kind == Kind::Calendar).cloned().collect();
        Waits {
            accounts,
            budgets,
            calendars,
            redirected: BTreeMap::new(),
            has_throttled: false,
            has_clock_stepped: false,
        }
    }

    pub fn clock_stepped(&mut self, now: Time) {
        self.has_clock_stepped = true;
        self.accounts.iter_mut().for_each(|account| (account.last_settled, account.last_misled) = (now, now));
    }

    pub(super) fn settled(&mut self, ticket: &Ticket, heard: Option<&Sale>, now: Time) {
        let (account, status) = (&mut self.accounts[ticket.account], heard.map(|sale| sale.served.status));
        let cost = heard.filter(|sale| sale.fault != Some(Fault::Lie)).and_then(|sale| sale.cost);
        account.last_settled = now;
        if cost.is_none() || self.has_clock_stepped {
            account.last_misled = now;
        }
        if heard.is_some_and(|sale| self.calendars.iter().any(|quota| quota.reset(sale.at) <= now)) {
            account.last_straddled = now;
        }
        account.has_failed |= !heard.is_some_and(|sale| sale.served.is_success) && !matches!(status, Some(202 | 307));
        account.empty_answers +=
            u32::from(heard.is_some_and(|sale| !sale.served.words.is_empty() && !sale.served.has_item()));
        if status == Some(401) && !account.refused.contains(&ticket.order) {
            account.is_at_fault |= account.refused.iter().any(|earlier| earlier.differs_from(&ticket.order));
            account.refused.push(ticket.order.clone());
        }
        self.redirected.retain(|key, _| !ticket.order.keys().any(|held| held == *key));
        self.redirected.extend(ticket.order.keys().filter(|_| status == Some(307)).map(|key| (key, ticket.account)));
        self.has_throttled |= status == Some(429);
        if let Some((budget, cost)) = ticket.order.source().and_then(|it| self.budgets[it].as_mut()).zip(cost) {
            budget.spend(cost, now);
        }
    }

    /// A daemon with nothing in flight is going to sleep until `wake`. Nothing may be free to go before then.
    pub fn check_idle(&self, turn: &Turn, quotas: &[Vec<Quota>], wake: Time) {
        let scenario = turn.scenario;
        let has_failed = self.accounts.iter().any(|account| account.has_failed);
        let api_end = self.rate_end(scenario).max(turn.hold_end(&scenario.api_name(), |_| has_failed));
        for source in 0..scenario.sources.len() {
            let (name, misled) = (scenario.source_name(source), self.accounts.iter().map(|it| it.last_misled).max());
            let budget_end =
                self.budgets[source].iter().map(|budget| turn.room_at(budget, misled.unwrap(), 0, 1)).max();
            let source_end = api_end.max(turn.hold_end(&name, |_| true)).max(budget_end.unwrap_or_default());
            let sql = "SELECT key, due_ms, iif(part IS NULL, 0, coalesce(max(retries) OVER (), 0))
                       FROM jobs WHERE source = (SELECT id FROM sources WHERE name = ?1) UNION ALL
                       SELECT NULL, due_ms, 0 FROM passes JOIN downloads d USING (id) WHERE d.source = ?1 AND d.state = 'running'";
            for (key, due, retries) in rows::<(Option<String>, Time, u32)>(turn.database, sql, [&name]) {
                let work = (source, key.as_deref().map(key_number));
                let end = source_end.max(turn.now + (due - turn.clock).min(DAY * 7));
                // A key that has failed a dozen times leaves room for other work, and other retries may stand behind it.
                let requests = if retries >= 12 { 2 } else { 1 };
                let is_free =
                    |account: &usize| end.max(self.account_end(turn, *account, quotas, work, requests)) + SECOND < wake;
                // A redirect does not move to an account that may be in doubt.
                let redirected = work.1.and_then(|key| self.redirected.get(&(source, key)));
                let suits =
                    |account: &usize| redirected.is_none_or(|on| on == account || !self.accounts[*account].has_failed);
                let free =
                    (end + SECOND < wake).then(|| scenario.accounts_of(source).filter(suits).find(is_free)).flatten();
                promise!(
                    5,
                    free.is_none(),
                    "{key:?} of {name} could go on {free:?}, but the worker sleeps from {} until {wake}, with the holds {:?}",
                    turn.now,
                    rows::<(String, String, Option<i64>)>(
                        turn.database,
                        "SELECT t.target, kind, until_ms FROM waits JOIN targets t ON t.id = waits.target",
                        []
                    )
                );
            }
        }
    }

    fn rate_end(&self, scenario: &Scenario) -> Time {
        let interval = scenario.rate.map_or(Duration::ZERO, |rate| seconds(1.0 / rate));
        let last = self.accounts.iter().map(|account| account.last_settled).max().unwrap();
        last + interval * scenario.burst * if self.has_throttled { MOST_SLOWDOWN } else { 1 }
    }

    /// Until when an account has a reason not to send a source's key, or with no key its page.
    fn account_end(
        &self,
        turn: &Turn,
        place: usize,
        quotas: &[Vec<Quota>],
        work: (usize, Option<usize>),
        requests: u32,
    ) -> Time {
        let Account { last_settled, last_misled, last_straddled, has_failed, empty_answers, refused, is_at_fault } =
            &self.accounts[place];
        // While every 401 can be one key's fault, they are a reason to hold that key and no other work.
        let has_cause = |kind: &str| {
            *has_failed && (kind != "unauthorized" || *is_at_fault) || kind == "outage" && *empty_answers >= 5
        };
        let refused_end = refused.iter().any(|order| order.holds(work)).then(|| *last_settled + HOUR);
        let windows = quotas[place].iter().map(|quota| {
            let unsure_since = match quota.kind {
                _ if quota.is_paced() => *last_settled,
                Kind::Calendar => *last_misled.max(last_straddled),
                _ => *last_misled,
            };
            turn.room_at(quota, unsure_since, turn.scenario.reserve_percent, requests)
        });
        windows.chain(refused_end).fold(turn.hold_end(&turn.scenario.account_name(place), has_cause), Time::max)
    }
}

impl Turn<'_> {
    /// The true time at which the holds on a target end, of those that have a cause. Windows are left to `room_at`.
    fn hold_end(&self, target: &str, has_cause: impl Fn(&str) -> bool) -> Time {
        let sql = "SELECT kind, until_ms FROM waits JOIN targets t ON t.id = waits.target
                   WHERE t.target = ? AND kind NOT IN ('window_spent', 'paced')";
        let end = |(kind, until): (String, Option<Time>)| {
            let longest = match kind.as_str() {
                "paused" => return Time::NEVER,
                "outage" if !target.contains('/') => MINUTE,
                "outage" | "unauthorized" => HOUR,
                "suspended" => DAY,
                _ => DAY * 7,
            };
            let wait = until.unwrap_or(Time::NEVER) - self.clock;
            promise!(5, wait <= longest + SLACK, "{target} is held as {kind} for {wait:?}");
            if has_cause(&kind) { self.now + wait } else { self.now }
        };
        rows(self.database, sql, [target]).into_iter().map(end).fold(self.now, Time::max)
    }

    /// When a quota has room for so many of the dearest requests, which cheaper ones may stand back for. eke may think it spent for
    /// one whole window from `unsure_since`.
    fn room_at(&self, quota: &Quota, unsure_since: Time, reserve_percent: u32, requests: u32) -> Time {
        let need = quota.limit * f64::from(reserve_percent) / 100.0
            + self.scenario.price.of(LARGEST_ORDER) * f64::from(requests);
        // eke counts a rolling window in steps, and a bucket reports only whole units.
        let step = if quota.kind == Kind::Refilling { quota.length.div_f64(quota.limit) } else { quota.length / 256 };
        let slack = SLACK + step;
        let longest = if quota.kind == Kind::Standard { DAY * 7 } else { quota.length + quota.length / 24 };
        quota.room_at(need.ceil(), self.now - slack).max(unsure_since + longest) + slack
    }
}

/// `idle_turns` is how many turns in a row have neither settled nor sent anything, nor slept for a second.
pub fn check_progress(requests: usize, turns: u64, idle_turns: u32) {
    promise!(5, idle_turns < 100 && turns < MOST_TURNS, "the scheduler spins");
    promise!(5, requests < MOST_REQUESTS, "{requests} requests, and still no end");
}
