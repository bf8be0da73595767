//! The state of everything at one moment, as plain data. `eke status`, `/metrics` and the live page all show this.

mod budget;
mod queue;
mod wording;

use jiff::Timestamp;
use serde::Serialize;

pub use budget::{HoldStatus, WindowStatus};
pub use queue::{DownloadStatus, LaneStatus, QueueStatus};

use super::figures::{lone_cost, stamp};
use crate::budget::Target;
use crate::config::Config;
use crate::policy::{ApiState, SourceState, State};
use crate::store::{Entry, Result, Spent, SpentSince, Store};
use crate::time::{DAY, HOUR, Time};
use crate::worker::Lock;

/// Apis, accounts and sources are in the order of the config.
#[derive(Clone, Debug, Serialize)]
pub struct Status {
    pub at: Timestamp,
    pub worker: WorkerStatus,
    pub apis: Vec<ApiStatus>,
    pub sources: Vec<SourceStatus>,
    /// Every hold in force, the one that ends last first.
    pub holds: Vec<HoldStatus>,
    /// The downloads that are running or stalled.
    pub downloads: Vec<DownloadStatus>,
    /// It has no cost for a span in which several apis have spent.
    pub spend: Spend<Option<f64>>,
}

#[derive(Clone, Debug, Serialize)]
pub struct WorkerStatus {
    pub running: bool,
    pub pid: Option<u32>,
    /// The worker is a waiting `get`, `download` or `call`, which leaves the background queue alone.
    pub stand_in: bool,
    /// With no worker running, these are requests that a killed one left. The next worker records them as lost.
    pub in_flight: usize,
}

#[derive(Clone, Debug, Serialize)]
pub struct ApiStatus {
    pub name: String,
    /// Requests a second as configured, and as throttles have left it. `None` is unlimited.
    pub rate: Option<f64>,
    pub current_rate: Option<f64>,
    pub hold: Option<HoldStatus>,
    pub accounts: Vec<AccountStatus>,
    pub spend: Spend,
}

#[derive(Clone, Debug, Serialize)]
pub struct AccountStatus {
    pub name: String,
    /// `API/ACCOUNT`.
    pub target: String,
    /// The hold, on it or on its api, that ends last.
    pub hold: Option<HoldStatus>,
    pub windows: Vec<WindowStatus>,
    pub spend: Spend,
}

#[derive(Clone, Debug, Serialize)]
pub struct SourceStatus {
    pub name: String,
    pub api: String,
    /// The source's own hold, and not one on its api or its accounts.
    pub hold: Option<HoldStatus>,
    pub budget: Option<WindowStatus>,
    pub queue: QueueStatus,
    pub spend: Spend,
}

/// Settled requests that began in the last 60 minutes, and in the last 24 hours.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Spend<Cost = f64> {
    pub last_hour: Spent<Cost>,
    pub last_day: Spent<Cost>,
    /// A span begins within a clock hour that was too busy to read or has been pruned, and is counted in proportion.
    pub estimated: bool,
}

impl Status {
    /// Opens one read transaction. Needs no token and no write lock.
    pub fn gather(store: &Store, config: &Config, now: Time) -> Result<Status> {
        store.read(|| {
            let state = reviewed_state(store, config, now)?;
            let spans = Spans { hour: store.spending(now - HOUR)?, day: store.spending(now - DAY)? };
            let mut downloads = Vec::new();
            let mut sources = Vec::new();
            for source in &state.sources {
                downloads.extend(DownloadStatus::open(store, source)?);
                sources.push(SourceStatus::of(source, config, QueueStatus::count(store, source, now)?, &spans, now));
            }
            let accounts = state.apis.iter().flat_map(|api| &api.accounts);
            let mut holds: Vec<_> = (state.apis.iter().flat_map(|api| HoldStatus::all(&api.target)))
                .chain(accounts.flat_map(HoldStatus::all))
                .chain(state.sources.iter().flat_map(|source| HoldStatus::all(&source.target)))
                .collect();
            holds.sort_by_key(|hold| std::cmp::Reverse(hold.end()));
            let apis: Vec<_> = state.apis.iter().map(|api| ApiStatus::of(api, &spans, now)).collect();
            Ok(Status {
                at: stamp(now),
                worker: WorkerStatus::of(config, &store.open_entries()?),
                spend: Spend::of_all(&apis),
                apis,
                sources,
                holds,
                downloads,
            })
        })
    }

    pub fn accounts(&self) -> impl Iterator<Item = &AccountStatus> + Clone {
        self.apis.iter().flat_map(|api| &api.accounts)
    }
}

/// What the worker knows, with the holds that it would write down at `now`.
pub fn reviewed_state(store: &Store, config: &Config, now: Time) -> Result<State> {
    let mut state = store.load_state(config, now)?;
    review(&mut state, now);
    Ok(state)
}

pub(super) fn review(state: &mut State, now: Time) {
    for api in state.apis.iter_mut() {
        api.target.review(0.0, now);
        api.accounts.iter_mut().for_each(|account| account.review_all(now));
    }
    state.sources.iter_mut().for_each(|source| source.target.review(source.target.memory.need, now));
}

impl WorkerStatus {
    pub fn of(config: &Config, in_flight: &[Entry]) -> WorkerStatus {
        let (worker, run) = (Lock::working(&config.database), Lock::running(&config.database));
        WorkerStatus {
            running: worker.is_some(),
            stand_in: worker.is_some() && run.is_none(),
            pid: worker.and_then(|pid| pid.parse().ok()),
            in_flight: in_flight.len(),
        }
    }
}

impl ApiStatus {
    /// The present rate, if throttles keep it below the configured one.
    pub fn slowed_rate(&self) -> Option<f64> {
        self.current_rate.filter(|current| Some(*current) < self.rate)
    }

    fn of(api: &ApiState, spans: &Spans, now: Time) -> ApiStatus {
        let rate = api.config.rate.map(|rate| rate.per_second());
        let accounts = api.accounts.iter().zip(&api.config.accounts).map(|(account, config)| AccountStatus {
            name: config.name.clone(),
            target: account.name.clone(),
            hold: HoldStatus::on_account(api, account),
            windows: WindowStatus::of_account(account, now),
            spend: spans.of([account]),
        });
        ApiStatus {
            name: api.config.name.clone(),
            rate,
            current_rate: rate.map(|rate| rate * api.target.memory.slowdown.factor(now)),
            hold: HoldStatus::all(&api.target).max_by_key(HoldStatus::end),
            accounts: accounts.collect(),
            spend: spans.of(&api.accounts),
        }
    }
}

impl SourceStatus {
    fn of(source: &SourceState, config: &Config, queue: QueueStatus, spans: &Spans, now: Time) -> SourceStatus {
        SourceStatus {
            name: source.config.name.clone(),
            api: config.api_of(&source.config).name.clone(),
            hold: HoldStatus::all(&source.target).max_by_key(HoldStatus::end),
            budget: WindowStatus::all(&source.target, source.target.memory.need, now).pop(),
            queue,
            spend: spans.of([&source.target]),
        }
    }
}

impl Spend<Option<f64>> {
    fn of_all(apis: &[ApiStatus]) -> Self {
        let total = |span: fn(&Spend) -> Spent| {
            let (mut all, each) = (Spent::default(), apis.iter().map(|api| span(&api.spend)));
            each.clone().for_each(|spent| all += spent);
            Spent { requests: all.requests, cost: lone_cost(each.map(|spent| spent.cost)), money: all.money }
        };
        let estimated = apis.iter().any(|api| api.spend.estimated);
        Spend { last_hour: total(|spend| spend.last_hour), last_day: total(|spend| spend.last_day), estimated }
    }
}

struct Spans {
    hour: SpentSince,
    day: SpentSince,
}

impl Spans {
    fn of<'a, M: 'a>(&self, targets: impl IntoIterator<Item = &'a Target<M>>) -> Spend {
        let mut spend = Spend { estimated: self.hour.is_estimate || self.day.is_estimate, ..Spend::default() };
        for target in targets {
            spend.last_hour += self.hour.by_target.get(&target.id).copied().unwrap_or_default();
            spend.last_day += self.day.by_target.get(&target.id).copied().unwrap_or_default();
        }
        spend
    }
}
