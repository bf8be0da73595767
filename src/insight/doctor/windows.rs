//! Findings about an account's windows: one will run out, or one party takes most of it.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::json;

use super::history::share_since;
use super::spenders::spent_by_others;
use super::{Exam, Finding, FindingKind};
use crate::budget::{Target, Window, trusted_reset};
use crate::insight::figures::{number, percent, relative, stamp};
use crate::policy::{AccountMemory, ApiState, Route};
use crate::protocol::may_be_in;
use crate::store::{Result, Slice, Tallied};
use crate::time::{DAY, MINUTE, Time, human, seconds};

/// With fewer requests in a window's period, neither its pace nor who spends it can be judged.
const LEAST_REQUESTS: f64 = 10.0;
/// A shorter window that runs out is only a rate limit at work.
const SHORTEST_WINDOW: Duration = MINUTE.saturating_mul(10);

/// A window's present period, in its own unit or else in percent.
pub(super) struct WindowPeriod<'a> {
    /// The first of the accounts that share the window.
    account: &'a Target<AccountMemory>,
    window: &'a Window,
    pub name: String,
    /// What all those accounts have sent.
    history: Vec<&'a Slice>,
    start: Time,
    reset: Time,
    pub quota: f64,
    /// What is left above the reserve.
    left: f64,
    /// What eke has spent of it, by the ledger.
    own: f64,
    /// What eke has spent of it, and what its readings show others to have spent.
    spent: f64,
    /// How many requests eke has sent in it.
    pub requests: f64,
    pub is_percent: bool,
}

impl WindowPeriod<'_> {
    /// Whether `taken` is most of the window: over half of the quota, and two thirds of what was spent.
    pub fn is_most(&self, taken: f64) -> bool {
        taken > self.quota / 2.0 && taken >= self.spent * 2.0 / 3.0
    }

    /// The finding that `party` has taken most of it.
    pub fn taken_by(&self, kind: FindingKind, party: String, taken: f64, advice: String) -> Finding {
        Finding {
            kind,
            subject: format!("{party} in {}", self.name),
            message: format!(
                "{party} has taken {} of {} ({} of {})",
                percent(100.0 * taken / self.quota),
                self.name,
                number(taken),
                number(self.quota)
            ),
            advice,
            figures: json!({ "spent": taken, "quota": self.quota }),
        }
    }
}

impl Exam<'_> {
    pub(super) fn windows(&self) -> Result<Vec<Finding>> {
        let tallies = self.store.tallies(self.now - DAY)?;
        let mut findings = self.spenders(&tallies);
        for (place, api) in self.state.apis.iter().enumerate() {
            for sharers in api.config.quotas() {
                for window in api.accounts[sharers[0]].all_windows() {
                    if let Some(period) = self.period(api, &sharers, window, &tallies) {
                        findings.extend(self.dominant_endpoint(&period));
                        if period.requests >= LEAST_REQUESTS {
                            findings.extend(self.running_out(&period, place));
                            findings.extend(self.dominant(&period, place));
                        }
                    }
                }
            }
        }
        Ok(findings)
    }

    fn period<'a>(
        &'a self,
        api: &'a ApiState,
        sharers: &[usize],
        window: &'a Window,
        tallies: &[Tallied],
    ) -> Option<WindowPeriod<'a>> {
        let (account, by_others) = (&api.accounts[sharers[0]], spent_by_others(tallies, api, sharers, window));
        let (now, reading) = (self.now, window.reading(self.now));
        let reset = match window.is_declared() {
            true => window.learnt.tally.returned_by(0.0, now)?,
            false => {
                trusted_reset(&reading, now).ok().filter(|reset| *reset > now && window.config.refill.is_none())?
            }
        };
        let longest = reading.length.or(window.guessed_length()).unwrap_or_else(|| window.period(now));
        // Resets are rounded, and some vendors move theirs on with every request.
        let earliest = (reset - longest - longest / 50).max(self.history.start);
        let history = sharers.iter().flat_map(|place| self.history.of(api.accounts[*place].id));
        let is_counted = |slice: &&Slice| window.partition.is_none_or(|it| may_be_in(&api.config, &slice.endpoint, it));
        let history: Vec<_> = history.filter(is_counted).collect();
        let slices = history.iter().filter(|slice| share_since(slice, earliest, now) > 0.0);
        let start =
            if reading.length.is_some() { earliest } else { slices.clone().map(|slice| slice.at).min()?.max(earliest) };
        let requests: f64 = slices.clone().map(|slice| slice.requests as f64 * share_since(slice, start, now)).sum();
        let own: f64 = slices.map(|slice| self.units(window, slice, start)).sum();
        let (quota, spent) = match reading.remaining {
            Some(remaining) => {
                let quota = reading.limit.unwrap_or(remaining + own);
                (quota, (own + by_others).min(quota - remaining))
            }
            None => (100.0, reading.used_percent?),
        };
        let left = (window.spendable(&reading, now) * 1e6).round() / 1e6;
        let is_telling = longest >= SHORTEST_WINDOW && own > 0.0 && spent > 0.0;
        let name = format!("window {} of {}", window.title(), account.name);
        is_telling.then_some(WindowPeriod {
            account,
            window,
            name,
            history,
            start,
            reset,
            quota,
            left,
            own,
            spent,
            requests,
            is_percent: reading.remaining.is_none(),
        })
    }

    fn running_out(&self, period: &WindowPeriod, api: usize) -> Option<Finding> {
        let WindowPeriod { account, window, name, history, start, reset, quota, left, own, spent, .. } = period;
        let now = self.now;
        if window.config.pace || *left <= 0.0 || window.hold(account.memory.need, now).is_some() {
            return None;
        }
        // One burst is no pace: the spending must have gone on in both halves of the time so far. Only when it has
        // taken half of the window, or the queue holds more than is left, is the later half enough.
        let (elapsed, least) = (now - *start, (*reset - *start) / 20);
        let half = (elapsed / 2).max(least);
        let lately = history.iter().map(|slice| self.units(window, slice, now - half)).sum::<f64>().min(*own) / own;
        let is_pressing = *spent >= quota / 2.0 || self.backlog(window, api) * spent / own > *left;
        let share = lately.min(if is_pressing { 0.5 } else { 1.0 - lately });
        let per_second = spent * share / half.as_secs_f64();
        let empty_at = now + seconds(left / per_second);
        let unit = if period.is_percent { "%" } else { "" };
        let lasts = seconds((left + self.spare(period, api)) / per_second);
        (now + lasts + least < *reset).then(|| Finding {
            kind: FindingKind::RunningOut,
            subject: name.clone(),
            message: format!(
                "{name} will run out {}, {} before its reset: {}{unit} of {}{unit} can still be spent, at a pace of {}{unit} an hour",
                relative(empty_at, now),
                human(*reset - empty_at),
                number(*left),
                number(*quota),
                number(per_second * 3600.0),
            ),
            advice: "Raise a `ttl`, give a source a `budget`, or set `pace = true` on the window. `eke report` shows what spends it.".into(),
            figures: json!({
                "left": left, "quota": quota, "per_hour": per_second * 3600.0, "empty_at": stamp(empty_at), "resets_at": stamp(*reset),
            }),
        })
    }

    /// What the api's other accounts could take over. A pool empties its accounts one by one, and that is no fault.
    fn spare(&self, period: &WindowPeriod, api: usize) -> f64 {
        let (now, accounts) = (self.now, &self.state.apis[api].accounts);
        let pools = self.state.sources.iter().filter(|it| it.config.api == api).map(|it| &it.config.accounts);
        let pools: Vec<_> = pools.filter(|pool| pool.iter().any(|at| accounts[*at].id == period.account.id)).collect();
        let firsts = self.state.apis[api].config.quotas().map(|sharers| (sharers[0], &accounts[sharers[0]]));
        let others = firsts.filter(|(at, other)| {
            other.id != period.account.id
                && pools.iter().all(|pool| pool.contains(at))
                && !other.is_held(other.memory.need, now)
        });
        let left_of = |other: &Target<AccountMemory>| {
            let window = other.all_windows().find(|it| it.title() == period.window.title() && !it.has_lapsed(now))?;
            Some(window.spendable(&window.reading(now), now))
        };
        // An account whose window has not been read is taken to have the same quota, all of it left.
        others.map(|(_, other)| left_of(other).unwrap_or(period.quota).max(0.0)).sum()
    }

    /// A source or caller that has taken most of the window, where there is another to go short.
    fn dominant(&self, period: &WindowPeriod, api: usize) -> Vec<Finding> {
        let (mut sources, mut callers) = (BTreeMap::<i64, f64>::new(), BTreeMap::<&str, f64>::new());
        for (slice, taken) in self.takings(period) {
            *sources.entry(slice.source).or_default() += taken;
            *callers.entry(&slice.caller).or_default() += taken;
        }
        let ours = self.state.sources.iter().filter(|source| source.config.api == api);
        for source in ours.clone().filter(|source| self.due[&source.target.id] > 0) {
            sources.entry(source.target.id).or_default();
        }
        let uncapped = ours.filter(|source| source.config.budget.is_none() && sources.len() > 1);
        let by_source = uncapped.filter_map(|source| {
            let taken = sources.get(&source.target.id).copied().filter(|taken| period.is_most(*taken))?;
            let advice = "Give it a `budget` or a longer `ttl`, so that the rest are not left waiting.".into();
            Some(period.taken_by(FindingKind::DominantSource, format!("source {}", source.target.name), taken, advice))
        });
        let named =
            callers.iter().filter(|(caller, taken)| !caller.is_empty() && callers.len() > 1 && period.is_most(**taken));
        let by_caller = named.map(|(caller, taken)| {
            let advice = "Have it ask for less, or less often. `eke report --by caller` compares the callers.".into();
            period.taken_by(FindingKind::DominantCaller, format!("caller {caller}"), *taken, advice)
        });
        by_source.chain(by_caller).collect()
    }

    /// The period's slices, each with what it took of the window.
    pub(super) fn takings<'a>(&'a self, period: &'a WindowPeriod) -> impl Iterator<Item = (&'a Slice, f64)> {
        // What others spent is not put down to eke's requests. A percent window does not tell the two apart.
        let scale = (period.spent / period.own).min(if period.is_percent { f64::INFINITY } else { 1.0 });
        let slices = period.history.iter().filter(|slice| share_since(slice, period.start, self.now) > 0.0);
        slices.map(move |slice| (*slice, self.units(period.window, slice, period.start) * scale))
    }

    /// What the jobs that are due would take of one account's window.
    fn backlog(&self, window: &Window, api: usize) -> f64 {
        let sources = self.state.sources.iter().enumerate().filter(|(_, source)| source.config.api == api);
        let units = sources.map(|(place, source)| {
            let (route, size) = (Route::Lookup(place), self.state.full_size(Route::Lookup(place)));
            let requests = (self.due[&source.target.id] as usize).div_ceil(size);
            let is_used = |sharers: &Vec<usize>| sharers.iter().any(|at| source.config.accounts.contains(at));
            window.units(requests, requests as f64 * self.state.expected_cost(route, size))
                / self.state.apis[api].config.quotas().filter(is_used).count() as f64
        });
        units.sum()
    }

    /// What a slice took of a window, from `since` on.
    pub(super) fn units(&self, window: &Window, slice: &Slice, since: Time) -> f64 {
        let counted = if slice.outcome.is_refusal() { 0 } else { slice.requests as usize };
        window.units(counted, slice.cost) * share_since(slice, since, self.now)
    }
}
