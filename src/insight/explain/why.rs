//! Names the one thing that a piece of work waits for. Holds and the rate are asked of the worker's own `outlook`.

use jiff::Timestamp;
use serde::Serialize;

use crate::budget::HoldKind;
use crate::config::Cost;
use crate::insight::figures::{moment, stamp};
use crate::insight::status::{HoldStatus, QueueStatus, WorkerStatus};
use crate::policy::{Route, State};
use crate::store::Store;
use crate::time::{SECOND, Time};

/// How a piece of work stands, worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    Failed,
    Stalled,
    Held,
    NoWorker,
    Retrying,
    Paced,
    Working,
    Scheduled,
    Fresh,
    Idle,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Why {
    pub state: Standing,
    pub summary: String,
    /// `None` when there is no wait, or only a person ends it.
    pub until: Option<Timestamp>,
    pub hold: Option<HoldStatus>,
}

/// A job, or a download's next page.
#[derive(Clone, Copy)]
pub(super) struct QueuedWork<'a> {
    pub due: Time,
    /// The error of its last try.
    pub error: Option<&'a str>,
    pub is_waited_for: bool,
}

pub(super) struct Explainer<'a> {
    pub store: &'a Store,
    pub state: &'a State,
    pub worker: &'a WorkerStatus,
    pub now: Time,
}

impl Why {
    pub(super) fn new(state: Standing, summary: String) -> Why {
        Why { state, summary, until: None, hold: None }
    }

    pub(super) fn held(hold: HoldStatus, now: Time) -> Why {
        let state = if hold.kind == HoldKind::Paced { Standing::Paced } else { Standing::Held };
        let summary = format!("{}: {}", hold.words(&hold.target, now), hold.reason);
        Why { state, summary, until: hold.until, hold: Some(hold) }
    }

    /// Sorts the worst first.
    pub(super) fn rank(&self) -> impl Ord + use<> {
        (self.state, std::cmp::Reverse(self.hold.as_ref().map(|hold| (hold.needs_person, hold.end()))))
    }
}

impl Explainer<'_> {
    pub fn lookup(&self, source: usize, queue: &QueueStatus, waiting: QueuedWork) -> Why {
        let (route, config) = (Route::Lookup(source), &self.state.sources[source].config);
        if config.lookup.is_some() {
            return self.why(route, self.size(route, queue), waiting);
        }
        let name = &config.name;
        Why::new(
            Standing::Stalled,
            format!("the source has no lookup; add one, or use `eke download {name}` or `eke cancel {name}`"),
        )
    }

    pub fn why(&self, route: Route, size: usize, QueuedWork { due, error, is_waited_for }: QueuedWork) -> Why {
        // A short wait for the api's rate is how a busy worker works, so it is not given as the reason.
        let outlasts = |why: &Why| {
            let soonest = if why.state == Standing::Paced { self.now + SECOND } else { self.now };
            why.until.is_none_or(|until| Time::from(until) >= due.max(soonest))
        };
        if let Some(why) = self.hold(route, size).filter(outlasts) {
            return why;
        }
        let until = (due > self.now).then(|| stamp(due));
        let failed = error.map(|error| format!("its last try failed ({error}); ")).unwrap_or_default();
        let (state, summary) = match until {
            Some(_) if error.is_some() => (Standing::Retrying, format!("the next is at {}", moment(due, self.now))),
            Some(_) => (Standing::Scheduled, format!("not due until {}", moment(due, self.now))),
            None if !self.worker.running => {
                (Standing::NoWorker, "it is due, but no worker is running; start `eke run`".into())
            }
            None if self.worker.stand_in && !is_waited_for => (
                Standing::NoWorker,
                "it is due, but only a command such as `eke get` is running, which leaves the queue alone; start `eke run`".into(),
            ),
            None => (Standing::Working, "it is due, nothing holds it, and the worker is at it".into()),
        };
        Why { until, ..Why::new(state, failed + &summary) }
    }

    pub fn hold(&self, route: Route, size: usize) -> Option<Why> {
        let wait = self.state.outlook(route, size, self.now)?;
        Some(Why::held(HoldStatus::of(&wait.target, &wait.hold), self.now))
    }

    /// The smallest request that the worker would make of this queue.
    pub fn size(&self, route: Route, queue: &QueueStatus) -> usize {
        match (route, self.state.terms(route).0) {
            (Route::Lookup(_), Cost::PerKey(_)) => 1,
            (Route::Lookup(_), _) => self.state.full_size(route).min(queue.due() as usize).max(1),
            _ => self.state.full_size(route),
        }
    }
}
