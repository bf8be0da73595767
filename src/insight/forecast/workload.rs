//! What the database says of the work ahead: what is queued, how fast more comes, and how long a request takes.

use std::time::Duration;

use foldhash::HashMap;

use crate::budget::Lane;
use crate::policy::{Kind, Pass, Route, State};
use crate::protocol::{key_size, url_room};
use crate::store::{Result, Specimen, Store};
use crate::time::{DAY, HOUR, Time, seconds};

const JOBS_SAMPLED: usize = 2000;
const SIZES_SAMPLED: usize = 50_000;
const MOST_SUMS: usize = 40_000;

/// The work of one api.
pub struct Workload {
    pub queues: Vec<QueueLoad>,
    pub downloads: Vec<DownloadLoad>,
    /// Sums over the last day's successful requests.
    pub history: HashMap<Route, WorkloadSums>,
    /// How long that history is.
    pub span: Duration,
}

pub struct QueueLoad {
    pub source: usize,
    /// How many keys go in a request.
    pub batch: usize,
    /// The size of the fields in a request.
    pub fields_bytes: usize,
    /// Indexed by `Lane`.
    pub lanes: [LaneLoad; 2],
    pub set_aside: u64,
}

#[derive(Clone, Copy, Default)]
pub struct LaneLoad {
    pub due: u64,
    pub later: u64,
    /// How many keys have come due each second, on average.
    pub demand: f64,
}

pub struct DownloadLoad {
    pub source: usize,
    pub pass: Pass,
    /// How many more passes it stands for.
    pub unlisted: u64,
    pub page_size: usize,
    /// `None` until the vendor or an earlier pass tells.
    pub items_left: Option<u64>,
}

#[derive(Clone, Copy, Default)]
pub struct WorkloadSums {
    pub requests: f64,
    pub seconds: f64,
    pub keys: f64,
    pub cost: f64,
    /// How many of the keys were in requests that had a price.
    pub priced_keys: f64,
    pub money: f64,
}

impl Workload {
    pub fn gather(store: &Store, state: &State, api: usize, now: Time) -> Result<Workload> {
        let (mut queues, mut downloads, mut routes) = (Vec::new(), Vec::new(), HashMap::default());
        routes.extend(state.apis[api].accounts.iter().map(|account| ((account.id, Kind::Call), Route::Call(api))));
        for (place, source) in state.sources.iter().enumerate().filter(|(_, source)| source.config.api == api) {
            routes.extend([Route::Lookup(place), Route::Page(place)].map(|it| ((source.target.id, it.kind()), it)));
            queues.extend(QueueLoad::gather(store, state, place, now)?);
            for (pass, unlisted) in store.listed_passes(source.target.id, &source.config)? {
                let load = DownloadLoad::gather(store, state, place, pass)?;
                downloads.push(match source.config.from {
                    Some(_) => load.of_child(store.usual_pass(source.target.id)?, unlisted),
                    None => load,
                });
            }
        }
        let (mut history, mut began) = (HashMap::<Route, WorkloadSums>::default(), now - HOUR);
        store.each_hour(now - DAY, now + HOUR, MOST_SUMS, |slice| {
            if let Some(route) = routes.get(&(slice.spender(), slice.kind)).filter(|_| slice.outcome.is_success()) {
                let sums = history.entry(*route).or_default();
                sums.requests += slice.requests as f64;
                sums.seconds += slice.duration_ms / 1000.0;
                (sums.keys, sums.cost) = (sums.keys + slice.keys as f64, sums.cost + slice.cost);
                if let Some(money) = slice.money {
                    (sums.priced_keys, sums.money) = (sums.priced_keys + slice.keys as f64, sums.money + money);
                }
                began = began.min(slice.at);
            }
        })?;
        Ok(Workload { queues, downloads, history, span: now - began })
    }

    /// What one key or item has come to in money, on average.
    pub fn money_for_each(&self, route: Route) -> Option<f64> {
        self.history.get(&route).filter(|sums| sums.priced_keys > 0.0).map(|sums| sums.money / sums.priced_keys)
    }

    /// Where cost is metered it differs from one request to the next, and the worker allows for the dearest of late.
    /// A whole queue costs the average, so that is put in its place.
    pub fn assume_averages(&self, state: &mut State) {
        let lookups = self.queues.iter().map(|it| (Route::Lookup(it.source), it.source, it.batch));
        let pages = self.downloads.iter().map(|it| (Route::Page(it.source), it.source, it.page_size));
        for (route, source, size) in lookups.chain(pages) {
            let is_metered = !state.api(route).config.metering.meters.is_empty();
            let Some(sums) = self.history.get(&route).filter(|sums| is_metered && sums.keys > 0.0) else { continue };
            state.track_mut(route).estimate.assume(sums.cost / sums.keys * size as f64);
            let budget = state.sources[source].target.windows.iter_mut().find(|window| window.counts_money());
            if let Some((budget, money)) = budget.zip(self.money_for_each(route)) {
                budget.learnt.per_request = money * size as f64;
            }
        }
    }

    /// How long an answer takes. With no history it is zero.
    pub fn latency(&self, route: Route) -> Duration {
        self.history.get(&route).map_or(Duration::ZERO, |sums| seconds(sums.seconds / sums.requests))
    }
}

impl QueueLoad {
    fn gather(store: &Store, state: &State, place: usize, now: Time) -> Result<Option<QueueLoad>> {
        let (source, id) = (&state.sources[place].config, state.sources[place].target.id);
        let Some(lookup) = &source.lookup else { return Ok(None) };
        let specimens = store.specimens(id, JOBS_SAMPLED, now)?;
        let mut bytes = 0;
        for Specimen { key, .. } in specimens.iter().filter(|_| !lookup.is_single) {
            bytes += key_size(lookup, key, &store.fields(id, source, key)?).unwrap_or(0);
        }
        let room = url_room(&state.apis[source.api].config, lookup).saturating_mul(specimens.len());
        let route = Route::Lookup(place);
        let limits = room.checked_div(bytes).into_iter().chain(state.most_keys(route, now));
        let batch = limits.fold(state.full_size(route), usize::min).max(1);

        let refreshes: Vec<_> = specimens.iter().filter(|job| job.is_due_refresh).collect();
        let lapsed = refreshes.iter().filter(|job| source.has_lapsed(job.automatic_since, now)).count();
        let wanted = [1.0, 1.0 - lapsed as f64 / refreshes.len().max(1) as f64];

        // Jobs older than `keep` may have been dropped, which would hide demand.
        let since = (now - source.keep.map_or(DAY, |keep| keep.clamp(HOUR, DAY))).floor(HOUR);
        let (mut lanes, mut began) = ([LaneLoad::default(); 2], now - HOUR);
        for lane in [Lane::FirstLook, Lane::Refresh] {
            let (backlog, (answered, first_hour)) =
                (store.backlog(id, lane, since, now)?, store.answered(id, lane, since)?);
            let wanted = |jobs: u64| (jobs as f64 * wanted[lane as usize]).round();
            let (due, demand) = (wanted(backlog.old + backlog.recent) as u64, answered + wanted(backlog.recent));
            lanes[lane as usize] = LaneLoad { due, later: backlog.later, demand };
            began = backlog.first_due.into_iter().chain(first_hour).fold(began, Time::min);
        }
        lanes.iter_mut().for_each(|lane| lane.demand /= (now - began).as_secs_f64());
        let bytes_each = if source.fields().is_empty() { 0.0 } else { store.mean_fields_bytes(id, SIZES_SAMPLED)? };
        let fields_bytes = (bytes_each * batch.min(specimens.len()) as f64).round() as usize;
        Ok(Some(QueueLoad { source: place, batch, fields_bytes, lanes, set_aside: store.count_set_aside(id)?.0 }))
    }

    pub fn keys(&self) -> u64 {
        self.lanes[0].due + self.lanes[1].due + self.set_aside
    }
}

impl DownloadLoad {
    /// A child's scope is taken to be like the source's others, unless it is known to have more left.
    fn of_child(self, (pages, items): (f64, f64), unlisted: u64) -> DownloadLoad {
        if unlisted == 0 && self.items_left.is_some() && self.pass.pages > 0 {
            return self;
        }
        let page_size = ((items / pages.max(1.0)).round() as usize).max(1);
        let pages = (pages.max(1.0) * (1 + unlisted) as f64).round() as u64;
        DownloadLoad { page_size, items_left: Some(pages * page_size as u64), unlisted, ..self }
    }

    fn gather(store: &Store, state: &State, source: usize, pass: Pass) -> Result<DownloadLoad> {
        // A vendor may send fewer items than it was asked for.
        let seen = pass
            .items
            .checked_div(pass.pages)
            .max(Some(pass.progress.page_length))
            .filter(|size| *size > 0)
            .map(|size| size as usize);
        let page_size = seen.unwrap_or(state.full_size(Route::Page(source)));
        let last_time = store.items_last_time(pass.scope_id, pass.progress.is_partial)?;
        let total = pass.total.or(last_time.filter(|items| *items >= pass.items));
        let since = state.sources[source].config.download.as_ref().and_then(|download| download.since.as_ref());
        // A slice costs a request even if it is empty.
        let by_slices = since
            .and_then(|since| pass.pages_left(since, page_size))
            .map(|pages| pages.saturating_mul(page_size as u64));
        Ok(DownloadLoad {
            unlisted: 0,
            source,
            page_size,
            items_left: total.map(|total| total.saturating_sub(pass.items).max(1)).max(by_slices),
            pass,
        })
    }
}
