//! One api's forecast under one set of settings: its end from `rehearsal`, and its long-run pace from `supply`.

use jiff::Timestamp;
use serde::Serialize;

use super::rehearsal::{Task, rehearse};
use super::supply::{self, Limit};
use super::workload::{DownloadLoad, QueueLoad, Workload};
use crate::budget::Lane;
use crate::config::{Config, Rate, add_money};
use crate::insight::figures::stamp;
use crate::policy::{PassState, Route, State};
use crate::time::{HOUR, Time};
use crate::work::routes;
use crate::worker::FairQueue;

#[derive(Clone, Debug, Serialize)]
pub struct Prediction {
    /// Requests a second. `None` is unlimited.
    pub rate: Option<f64>,
    pub first_look_percent: f64,
    #[serde(flatten)]
    pub total: Projection,
    /// The sources that have a lookup.
    pub sources: Vec<SourceForecast>,
    pub downloads: Vec<DownloadForecast>,
}

/// What is left of some work.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Projection {
    pub requests: u64,
    pub cost: f64,
    /// The money for the part of the work whose price is known.
    pub money: Option<f64>,
    /// `None` if it cannot be told, or needs a person.
    pub done_at: Option<Timestamp>,
    /// The longest wait on the way, or why there is no end.
    pub reason: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct SourceForecast {
    pub name: String,
    pub keys: u64,
    #[serde(flatten)]
    pub estimate: Projection,
    /// `None` if nothing known limits it.
    pub supply_per_hour: Option<f64>,
    pub limited_by: Option<Limit>,
    pub first_look: LaneForecast,
    pub refresh: LaneForecast,
    /// For each lifetime in the config, shortest first.
    pub keeps_fresh: Vec<KeptFresh>,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct LaneForecast {
    pub due: u64,
    pub later: u64,
    pub done_at: Option<Timestamp>,
    pub demand_per_hour: f64,
    /// The lane's share of the source's supply, and what the other lane leaves unused.
    pub supply_per_hour: Option<f64>,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct KeptFresh {
    pub ttl_seconds: f64,
    pub keys: Option<u64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct DownloadForecast {
    pub id: i64,
    pub source: String,
    pub scope: Option<String>,
    pub items_left: Option<u64>,
    /// How many more passes of its source these figures include.
    pub unlisted: u64,
    #[serde(flatten)]
    pub estimate: Projection,
}

impl Prediction {
    pub(super) fn of(state: &State, (config, api): (&Config, usize), workload: &Workload, now: Time) -> Prediction {
        let task = |route, work, ready_at| Task::new(route, work, workload.latency(route), ready_at);
        let lookups = workload.queues.iter().map(|it| task(Route::Lookup(it.source), (it.keys(), it.batch), now));
        let passes = workload.downloads.iter().map(|it| {
            let ready_at = if it.pass.state == PassState::Running { it.pass.due } else { Time::NEVER };
            task(Route::Page(it.source), (it.items_left.unwrap_or(0), it.page_size), ready_at)
                .in_passes(1 + it.unlisted)
        });
        let mut tasks: Vec<Task> = lookups.chain(passes).collect();
        rehearse(state.clone(), FairQueue::new(routes(config, api)), &mut tasks, now);

        let (lookups, passes) = tasks.split_at(workload.queues.len());
        let sources = workload.queues.iter().zip(lookups);
        let sources: Vec<_> =
            sources.map(|(queue, task)| SourceForecast::of(state, workload, queue, task, now)).collect();
        let downloads = workload.downloads.iter().zip(passes);
        let downloads: Vec<_> =
            downloads.map(|(it, task)| DownloadForecast::of(state, workload, it, task, now)).collect();
        let parts = sources.iter().map(|it| &it.estimate).chain(downloads.iter().map(|it| &it.estimate));
        let total = parts.fold(Projection { done_at: Some(stamp(now)), ..Projection::default() }, Projection::and);
        let api = &state.apis[api].config;
        let first_look_percent = (api.first_look * 1e6).round() / 1e4;
        Prediction { rate: api.rate.map(Rate::per_second), first_look_percent, total, sources, downloads }
    }
}

impl Projection {
    fn of(state: &State, workload: &Workload, task: &Task, now: Time) -> Projection {
        let (full, rest) = (task.amount / task.size as u64, task.amount % task.size as u64);
        let cost = |size| if size == 0 { 0.0 } else { state.expected_cost(task.route, size) };
        let cost = full as f64 * cost(task.size) + cost(rest as usize);
        let at_flat_price = state.api(task.route).config.metering.prices.flat().map(|price| cost * price);
        let each = state.track(task.route).estimate.money_for_fields();
        let by_fields = each.map(|each| each * task.amount.div_ceil(task.size as u64) as f64);
        let (done_at, wait) = (done_at(task, task.amount, now), task.longest_wait.as_ref());
        let reason = wait.map(|(_, wait)| wait.to_string());
        Projection {
            requests: task.requests.max(task.amount.div_ceil(task.size as u64)),
            cost,
            money: at_flat_price
                .or(by_fields)
                .or_else(|| Some(task.amount as f64 * workload.money_for_each(task.route)?)),
            done_at,
            reason: reason.or_else(|| done_at.is_none().then(|| "it would take centuries".into())),
        }
    }

    /// The sum of two projections, with the end and the reason of the one that ends last.
    fn and(self, other: &Projection) -> Projection {
        let end = |estimate: &Projection| estimate.done_at.unwrap_or(Timestamp::MAX);
        let (requests, cost) = (self.requests.saturating_add(other.requests), self.cost + other.cost);
        let money = add_money(self.money, other.money);
        Projection { requests, cost, money, ..if end(other) > end(&self) { other.clone() } else { self } }
    }
}

impl SourceForecast {
    fn of(state: &State, workload: &Workload, queue: &QueueLoad, task: &Task, now: Time) -> SourceForecast {
        let source = &state.sources[queue.source].config;
        let (supply, limited_by) = supply::supply(state, workload, queue, now).unzip();
        let first_look = state.apis[source.api].config.first_look;
        let lane = |lane: Lane, share: f64| {
            let (own, other) = (queue.lanes[lane as usize], queue.lanes[1 - lane as usize]);
            // The other lane takes its share for as long as it has work.
            let keys = ((own.due as f64 / share).ceil() as u64).min(own.due + other.due);
            LaneForecast {
                due: own.due,
                later: own.later,
                done_at: done_at(task, keys + if keys > 0 { queue.set_aside } else { 0 }, now),
                demand_per_hour: hourly(own.demand),
                supply_per_hour: supply.map(|supply| hourly((supply * share).max(supply - other.demand))),
            }
        };
        let (first_look, refresh) = (lane(Lane::FirstLook, first_look), lane(Lane::Refresh, 1.0 - first_look));
        let mut ttls: Vec<_> = source.classes.iter().filter_map(|class| class.ttl).chain([source.ttl]).collect();
        ttls.sort();
        ttls.dedup();
        let keeps_fresh = ttls.into_iter().map(|ttl| KeptFresh {
            ttl_seconds: ttl.as_secs_f64(),
            keys: refresh.supply_per_hour.map(|supply| (supply * ttl.div_duration_f64(HOUR)) as u64),
        });
        SourceForecast {
            name: source.name.clone(),
            keys: queue.keys(),
            estimate: Projection::of(state, workload, task, now),
            supply_per_hour: supply.map(hourly),
            limited_by,
            first_look,
            refresh,
            keeps_fresh: keeps_fresh.collect(),
        }
    }
}

impl DownloadForecast {
    fn of(state: &State, workload: &Workload, download: &DownloadLoad, task: &Task, now: Time) -> DownloadForecast {
        let (source, pass) = (&state.sources[download.source].config, &download.pass);
        let mut estimate = Projection::of(state, workload, task, now);
        let max_cost =
            source.download.as_ref().and_then(|download| download.max_cost).filter(|_| download.unlisted == 0);
        let obstacle = match download.items_left {
            _ if pass.state == PassState::Stalled => {
                Some(format!("it has stalled: {}", pass.error.as_deref().unwrap_or("")))
            }
            None => Some("its size is not known yet".into()),
            _ => max_cost.filter(|most| pass.cost + estimate.cost > *most).map(|_| "it will stall at max_cost".into()),
        };
        if obstacle.is_some() {
            (estimate.done_at, estimate.reason) = (None, obstacle);
        }
        let scope = Some(pass.scope.clone()).filter(|scope| !scope.is_empty());
        DownloadForecast {
            id: pass.id,
            source: source.name.clone(),
            scope,
            items_left: download.items_left,
            unlisted: download.unlisted,
            estimate,
        }
    }
}

fn done_at(task: &Task, amount: u64, now: Time) -> Option<Timestamp> {
    if amount == 0 { Some(now) } else { task.reaches(amount) }.map(stamp)
}

fn hourly(per_second: f64) -> f64 {
    (per_second * HOUR.as_secs_f64() * 1e4).round() / 1e4
}
