//! Promise 4, for `failures`: a key is given up only through a fault of its own.

use std::collections::{BTreeMap, BTreeSet};

use eke::time::{HOUR, SECOND, Time};

use super::{Key, Ticket, Turn, promise};
use crate::seeded::vendor::Sale;
use crate::seeded::weather::Fault;

#[derive(Default)]
pub struct Blamed {
    /// When each key was last given up.
    failures: BTreeMap<Key, String>,
    /// Given up once and not answered since, so that one more rejection is enough.
    convicted: BTreeSet<Key>,
    /// The account and time of each request in which a key has failed alone.
    alone: BTreeMap<Key, Vec<(usize, Time)>>,
    /// When each key first failed, alone or not.
    first_failed: BTreeMap<Key, Time>,
    /// By account: when it last did some work.
    last_success: BTreeMap<usize, Time>,
    /// Accounts on which anything has gone wrong, so that they may be held or in doubt.
    troubled: BTreeSet<usize>,
    /// When each key first got a 202.
    not_ready: BTreeMap<Key, Time>,
    /// eke can then no longer tell how long ago something was.
    pub has_clock_stepped: bool,
}

impl Blamed {
    pub(super) fn settled(&mut self, ticket: &Ticket, sale: Option<&Sale>, is_heard: bool) {
        let Some(sale) = sale else { return };
        // A 404 for one key is an answer, even in a spell of them that eke has yet to notice.
        let is_answer = sale.served.is_success || (sale.fault == Some(Fault::Vanish) && !sale.served.words.is_empty());
        if is_heard && is_answer {
            let last = self.last_success.entry(ticket.account).or_default();
            *last = sale.at.max(*last);
            ticket.order.keys().for_each(|key| _ = self.convicted.remove(&key));
            return;
        }
        self.troubled.insert(ticket.account);
        if is_heard && matches!(sale.served.status, 307 | 429) {
            return;
        }
        for key in ticket.order.keys() {
            self.first_failed.entry(key).or_insert(sale.at);
            if sale.served.status == 202 {
                self.not_ready.entry(key).or_insert(sale.at);
            } else if ticket.order.size() == 1 {
                self.alone.entry(key).or_default().push((ticket.account, sale.at));
            }
        }
    }

    pub(super) fn check_failures(&mut self, turn: &Turn, failures: BTreeMap<Key, String>, paused: &BTreeSet<String>) {
        for (key, _) in failures.iter().filter(|(key, at)| self.failures.get(key) != Some(at)) {
            let is_apart = |first: Time, last: Time, span| self.has_clock_stepped || last >= first + span;
            let is_relapse = !self.convicted.insert(*key);
            if is_relapse || self.not_ready.get(key).is_some_and(|since| is_apart(*since, turn.now, HOUR)) {
                continue;
            }
            let all = self.alone.get(key).map_or(&[][..], Vec::as_slice);
            let has_worked = |account| self.last_success.get(account) >= self.first_failed.get(key);
            let times: Vec<Time> = all.iter().filter(|(on, _)| has_worked(on)).map(|(_, at)| *at).collect();
            let is_repeated = matches!(times[..], [first, .., last] if is_apart(first, last, SECOND));
            promise!(4, is_repeated, "{key:?} was given up, but has not failed alone twice where other work succeeds");

            let scenario = turn.scenario;
            let can_send = |account: &usize| {
                scenario.quotas.is_empty()
                    && !self.troubled.contains(account)
                    && !paused.contains(&scenario.account_name(*account))
            };
            let untried = scenario.accounts_of(key.0).find(can_send);
            let has_changed_account = all.iter().any(|(account, _)| *account != all[0].0);
            promise!(4, has_changed_account || untried.is_none(), "{key:?} was given up with no try on {untried:?}");
        }
        self.failures = failures;
    }
}
