//! What each api spent in a span: in all, by whom, on what and when. Apis are never added up, since each has its own unit.
//!
//! Whole hours come from the hourly sums. An hour that the span's start or a bar cuts is read request by request. If it
//! is too busy for that, or has been pruned, its sums are spread evenly over it, and the result says so.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use foldhash::HashMap;

use super::timeline::Timeline;
use crate::config::{add_money, dollars};
use crate::insight::figures::{count, number, percent};
use crate::insight::report::By;
use crate::store::{Names, Result, Slice, Store};
use crate::time::{HOUR, Time};

#[derive(Clone, Default)]
pub struct Breakdown {
    pub total: Amount,
    /// The requests that brought no answer.
    pub wasted: Amount,
    /// Some bars show the average of their hour.
    pub is_smoothed: bool,
    groups: HashMap<By, HashMap<String, Group>>,
}

#[derive(Clone, Copy, Default)]
pub struct Amount {
    pub requests: f64,
    pub cost: f64,
    pub money: Option<f64>,
    /// It includes a part of an hour's sum.
    pub is_estimate: bool,
}

/// One caller, source or the like.
#[derive(Clone, Default)]
pub struct Group {
    pub name: String,
    pub amount: Amount,
    /// Its cost in each bar of the timeline.
    pub bars: Vec<f64>,
    /// A caller's cost, by endpoint.
    endpoints: HashMap<String, f64>,
}

struct Survey<'a> {
    timeline: Timeline,
    groupings: &'a [By],
    names: HashMap<i64, Names>,
    apis: BTreeMap<String, Breakdown>,
}

impl Breakdown {
    /// By api, for those that have settled a request in the span.
    pub fn gather(store: &Store, timeline: Timeline, groupings: &[By]) -> Result<BTreeMap<String, Breakdown>> {
        let mut survey = Survey { timeline, groupings, names: store.target_names()?, apis: BTreeMap::new() };
        let mut hour = timeline.since.floor(HOUR);
        while hour < timeline.since || (timeline.step < HOUR && hour <= timeline.until) {
            if store.is_legible(hour)? {
                store.each_request(hour.max(timeline.since), hour + HOUR, |request| survey.add_whole(&request))?;
            } else {
                store.each_hour(hour, hour + HOUR, i64::MAX as usize, |sum| survey.spread(&sum))?;
            }
            hour = hour + HOUR;
        }
        store.each_hour(hour, Time::NEVER, i64::MAX as usize, |sum| survey.add_whole(&sum))?;
        Ok(survey.apis)
    }

    /// Hours and days are in order of time, and other groups dearest first.
    pub fn groups(&self, by: By) -> Vec<&Group> {
        let mut groups: Vec<_> = self.groups.get(&by).into_iter().flat_map(|groups| groups.values()).collect();
        groups.sort_by_key(|group| &group.name);
        if !matches!(by, By::Hour | By::Day) {
            groups.sort_by(|first, second| second.amount.cost.total_cmp(&first.amount.cost));
        }
        groups
    }

    /// The percentage of the api's cost.
    pub fn share(&self, amount: &Amount) -> f64 {
        if self.total.cost > 0.0 { 100.0 * (amount.cost / self.total.cost) } else { 0.0 }
    }
}

impl Survey<'_> {
    fn add_whole(&mut self, slice: &Slice) {
        let bar = self.timeline.bar_at(slice.at);
        self.add(slice, 1.0, bar..=bar);
    }

    fn spread(&mut self, sum: &Slice) {
        let (from, to) = (sum.at.max(self.timeline.since), self.timeline.until.min(sum.at + HOUR));
        let share = if from > sum.at { (to - from).div_duration_f64(to - sum.at) } else { 1.0 };
        let last = Time::from_millis(to.millis() - 1).max(from);
        self.add(sum, share, self.timeline.bar_at(from)..=self.timeline.bar_at(last));
    }

    /// Adds a share of the slice, in equal parts to each of these bars.
    fn add(&mut self, slice: &Slice, share: f64, bars: RangeInclusive<usize>) {
        let Some(Names { api, .. }) = self.names.get(&slice.account) else { return };
        let amount = Amount {
            requests: slice.requests as f64 * share,
            cost: slice.cost * share,
            money: slice.money.map(|money| money * share),
            is_estimate: share < 1.0,
        };
        let breakdown = self.apis.entry(api.clone()).or_default();
        breakdown.total += amount;
        if !slice.outcome.is_success() {
            breakdown.wasted += amount;
        }
        let parts = bars.clone().count();
        breakdown.is_smoothed |= parts > 1;
        for by in self.groupings {
            let name = group_name(slice, *by, &self.names);
            let group = breakdown.groups.entry(*by).or_default().entry(name).or_insert_with_key(|name| Group {
                name: name.clone(),
                bars: vec![0.0; self.timeline.bars()],
                ..Group::default()
            });
            group.amount += amount;
            if *by == By::Caller && !slice.endpoint.is_empty() {
                *group.endpoints.entry(group_name(slice, By::Endpoint, &self.names)).or_default() += amount.cost;
            }
            group.bars[bars.clone()].iter_mut().for_each(|cost| *cost += amount.cost / parts as f64);
        }
    }
}

fn group_name(slice: &Slice, by: By, names: &HashMap<i64, Names>) -> String {
    let target = |id| names.get(&id).map_or(by.unnamed(), |names| &names.target).into();
    match by {
        By::Source => target(slice.source),
        By::Account => target(slice.account),
        By::Caller if slice.caller.is_empty() => by.unnamed().into(),
        By::Caller => slice.caller.clone(),
        By::Endpoint if slice.endpoint.is_empty() => by.unnamed().into(),
        By::Endpoint => [&*slice.method, &slice.endpoint].join(" "),
        By::Hour => slice.at.timestamp().strftime("%Y-%m-%d %H:00").to_string(),
        By::Day => slice.at.timestamp().strftime("%Y-%m-%d").to_string(),
    }
}

impl Group {
    /// What a caller spent most on: `92% on GET /repos/{}`.
    pub fn main_use(&self) -> Option<String> {
        let paid_for = self.endpoints.iter().filter(|(_, cost)| **cost > 0.0);
        let (endpoint, cost) =
            paid_for.max_by(|first, second| first.1.total_cmp(second.1).then(second.0.cmp(first.0)))?;
        Some(format!("{} on {endpoint}", percent(100.0 * (cost / self.amount.cost))))
    }
}

impl Amount {
    /// `6,410`, or `≈ 6,410`.
    pub fn cost_words(&self) -> String {
        self.marked(number(self.cost))
    }

    /// Empty if nothing had a price.
    pub fn money_words(&self) -> String {
        self.money.map(|money| self.marked(dollars(money))).unwrap_or_default()
    }

    pub fn requests_words(&self) -> String {
        self.marked(count(self.requests.round() as u64, "request"))
    }

    fn marked(&self, figure: String) -> String {
        if self.is_estimate { format!("≈\u{a0}{figure}") } else { figure }
    }
}

impl std::ops::AddAssign for Amount {
    fn add_assign(&mut self, other: Amount) {
        self.requests += other.requests;
        self.cost += other.cost;
        self.money = add_money(self.money, other.money);
        self.is_estimate |= other.is_estimate;
    }
}
