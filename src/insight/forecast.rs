//! When the work will be done and at what cost, and whether the allowance keeps up with demand. `eke forecast` shows it.

mod guesses;
mod outlook;
mod rehearsal;
mod supply;
mod workload;

use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;

pub use outlook::{LaneForecast, Prediction, Projection, SourceForecast};

use super::figures::stamp;
use super::status::{WorkerStatus, reviewed_state};
use crate::budget::{Hold, Target};
use crate::config::{Config, Rate};
use crate::policy::{Route, State};
use crate::store::{Result, Store};
use crate::time::Time;
use guesses::guesses;
use workload::Workload;

/// What to forecast, and the settings to try beside those of the config.
#[derive(Clone, Copy, Debug, Default)]
pub struct Question {
    /// The api's index in the config, or `None` for all apis.
    pub api: Option<usize>,
    /// The inner `None` is unlimited.
    pub rate: Option<Option<Rate>>,
    pub first_look: Option<f64>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Forecast {
    pub at: Timestamp,
    pub worker: WorkerStatus,
    pub apis: Vec<ApiForecast>,
}

#[derive(Clone, Debug, Serialize)]
pub struct ApiForecast {
    pub name: String,
    #[serde(flatten)]
    pub outlook: Prediction,
    /// The same forecast under the settings of the `Question`, if it has any.
    pub what_if: Option<Prediction>,
    /// What had to be guessed, in words.
    pub guesses: Vec<String>,
}

impl Forecast {
    /// Opens one read transaction. Needs no token and no write lock.
    pub fn gather(store: &Store, config: &Config, question: Question, now: Time) -> Result<Forecast> {
        store.read(|| {
            let mut state = reviewed_state(store, config, now)?;
            for api in state.apis.iter_mut() {
                stop_for_person(&mut api.target);
                api.accounts.iter_mut().for_each(stop_for_person);
            }
            state.sources.iter_mut().for_each(|source| stop_for_person(&mut source.target));
            let mut apis = Vec::new();
            for api in (0..config.apis.len()).filter(|api| question.api.is_none_or(|asked| asked == *api)) {
                let workload = Workload::gather(store, &state, api, now)?;
                for queue in workload.queues.iter().filter(|queue| queue.fields_bytes > 0) {
                    state.track_mut(Route::Lookup(queue.source)).estimate.expect_bytes(queue.fields_bytes);
                }
                workload.assume_averages(&mut state);
                let outlook = |state: &State| Prediction::of(state, (config, api), &workload, now);
                apis.push(ApiForecast {
                    name: config.apis[api].name.clone(),
                    outlook: outlook(&state),
                    what_if: question.apply(&state, api, now).as_ref().map(outlook),
                    guesses: guesses(&state, api, &workload),
                });
            }
            Ok(Forecast { at: stamp(now), worker: WorkerStatus::of(config, &store.open_entries()?), apis })
        })
    }
}

impl Question {
    fn apply(self, state: &State, api: usize, now: Time) -> Option<State> {
        let mut state = (self.rate.is_some() || self.first_look.is_some()).then(|| state.clone())?;
        let api = &mut state.apis[api];
        let config = Arc::make_mut(&mut api.config);
        config.first_look = self.first_look.unwrap_or(config.first_look);
        config.set_rate(self.rate.unwrap_or(config.rate));
        let flow = api.flow(now);
        api.target.memory.bucket.cap(flow, now + flow.interval);
        Some(state)
    }
}

/// Makes the holds that need a person endless. They end only to let a probe out, which would fail as before.
fn stop_for_person<M>(target: &mut Target<M>) {
    let holds: Vec<Hold> = target.holds.iter().filter(|hold| hold.kind.needs_person()).cloned().collect();
    holds.into_iter().for_each(|hold| target.holds.add(Hold { until: Time::NEVER, ..hold }));
}
