//! One key: its answer, its job with its place in the queue, and its failure.

use jiff::Timestamp;
use serde::Serialize;

use super::why::{Explainer, QueuedWork, Standing, Why};
use crate::budget::{Lane, Ranking};
use crate::insight::figures::{moment, stamp};
use crate::insight::status::QueueStatus;
use crate::store::{JobState, Result};
use crate::time::Time;

#[derive(Clone, Debug, Serialize)]
pub struct KeyExplanation {
    pub key: String,
    pub answer: Option<AnswerEvidence>,
    pub job: Option<JobEvidence>,
    /// Why it was given up.
    pub failure: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct AnswerEvidence {
    pub status: &'static str,
    pub stale: bool,
    pub fetched_at: Timestamp,
    pub expires_at: Timestamp,
}

#[derive(Clone, Debug, Serialize)]
pub struct JobEvidence {
    pub lane: &'static str,
    pub weight: u64,
    pub due_at: Timestamp,
    pub waited_for: bool,
    pub set_aside: bool,
    /// Failures of its own.
    pub attempts: u32,
    pub error: Option<String>,
    /// Roughly how many due jobs of its lane go first. `None` while it is not due, is set aside or is waited for.
    pub ahead: Option<u64>,
    /// The share of its source's lookups that its lane now gets.
    pub lane_percent: f64,
}

impl Explainer<'_> {
    pub fn key(&self, place: usize, key: &str, queue: &QueueStatus) -> Result<(KeyExplanation, Why)> {
        let (source, now) = (&self.state.sources[place], self.now);
        let (id, name) = (source.target.id, &source.config.name);
        let answer = self.store.cached(id, key)?.map(|cached| AnswerEvidence {
            status: cached.status.into(),
            stale: !cached.freshness.is_fresh(None, now),
            fetched_at: stamp(cached.freshness.fetched_at),
            expires_at: stamp(cached.freshness.expires_at),
        });
        let job = self.store.job(id, key)?.map(|job| self.job(place, key, job, queue)).transpose()?;
        let failure = self.store.failure(id, key)?;
        let fetch = if source.config.lookup.is_some() { "get" } else { "download" };
        let why = match (&job, &failure, &answer) {
            (Some(job), ..) => {
                let waiting =
                    QueuedWork { due: job.due_at.into(), error: job.error.as_deref(), is_waited_for: job.waited_for };
                self.lookup(place, queue, waiting)
            }
            (None, Some(error), _) => {
                Why::new(Standing::Failed, format!("it was given up: {error}; `eke retry {name}` queues it again"))
            }
            (None, None, Some(answer)) if !answer.stale => {
                Why::new(Standing::Fresh, format!("its answer is fresh until {}", moment(answer.expires_at, now)))
            }
            (None, None, answer) => {
                let held = if answer.is_some() { "its answer is stale" } else { "it has no answer" };
                Why::new(Standing::Idle, format!("{held}, and it is not queued; `eke {fetch}` fetches it"))
            }
        };
        Ok((KeyExplanation { key: key.to_owned(), answer, job, failure }, why))
    }

    fn job(&self, place: usize, key: &str, job: JobState, queue: &QueueStatus) -> Result<JobEvidence> {
        let source = &self.state.sources[place];
        let (lane, class) = self.store.shelf_of(source.target.id, key)?;
        let first_look = self.state.apis[source.config.api].config.first_look * 100.0;
        let (name, share, other) = match lane {
            Lane::FirstLook => ("first_look", first_look, queue.refresh),
            Lane::Refresh => ("refresh", 100.0 - first_look, queue.first_look),
        };
        let waited_for = job.waited_until > Some(self.now);
        let is_in_line = job.due <= self.now && !job.is_set_aside && !waited_for;
        Ok(JobEvidence {
            lane: name,
            weight: job.weight,
            due_at: stamp(job.due),
            waited_for,
            set_aside: job.is_set_aside,
            attempts: job.attempts,
            ahead: is_in_line.then(|| self.ahead(place, (lane, class), key, &job)).transpose()?,
            error: job.error,
            lane_percent: if other.due == 0 { 100.0 } else { share.round() },
        })
    }

    fn ahead(&self, place: usize, (lane, own): (Lane, u32), key: &str, job: &JobState) -> Result<u64> {
        let source = &self.state.sources[place];
        let (id, ranking) = (source.target.id, Ranking::of(&source.config));
        let rank = |weight, due| ranking.rank(lane, weight, self.now - due);
        let (start, end) = (Time::EPOCH, Time::from_millis(self.now.millis() + 1));
        let mut ahead = 0;
        for class in self.store.classes(id, lane)? {
            // The middle of a class stands for all its weights.
            let goes_first = |due| rank((3 << class) / 2, due) > rank(job.weight, job.due);
            let is_newest_first = ranking.is_newest_first(class);
            let edge = if class == own {
                (job.due, key)
            } else {
                (first_time_when(end, |due| goes_first(due) == is_newest_first), "")
            };
            let between = if is_newest_first { [edge, (end, "")] } else { [(start, ""), edge] };
            ahead += self.store.count_between(id, (lane, class), between)?;
        }
        Ok(ahead)
    }
}

/// Finds by bisection the first time at which `holds` is true, given that it then stays true. `end` if there is none.
fn first_time_when(end: Time, holds: impl Fn(Time) -> bool) -> Time {
    let (mut earliest, mut latest) = (0, end.millis());
    while earliest < latest {
        let middle = earliest.midpoint(latest);
        if holds(Time::from_millis(middle)) {
            latest = middle;
        } else {
            earliest = middle + 1;
        }
    }
    Time::from_millis(earliest)
}
