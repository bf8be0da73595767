//! Tells keys that are missing from a source that calls every key missing, as after its path or its access has changed.
//!
//! After a short run of missing answers, keys that were found lately are asked for again. Each time that one is still
//! found, the next run may be longer, so a source where most keys are missing pays next to nothing.

use std::time::Duration;

use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

use super::RequestId;
use super::source_health::suspension;

/// How long a run may be, by how many checks have passed.
const RUNS: [usize; 3] = [16, 128, 400];
pub const CANARIES: usize = 3;
/// With too few canaries, this many missing keys suspend the source.
const MOST_KEYS_UNCHECKED: u64 = 500;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Absence {
    pub run: MissingRun,
    checks_passed: usize,
    has_found: bool,
    /// A person has accepted the missing answers. Nothing is checked until a key is found.
    is_accepted: bool,
}

/// The answers since a key was last found.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct MissingRun {
    pub keys: u64,
    requests: usize,
    first_request: RequestId,
    /// The cache's last `seq` before the run, so that what it stored can be taken back.
    seq: Option<i64>,
    /// How many found items it has turned missing.
    lost: usize,
    /// Those still to be asked for, once the check has begun.
    canaries: Option<Vec<String>>,
    missing_canaries: Vec<String>,
    suspensions: u32,
    /// The first request that can have left after the last suspension.
    after_suspension: RequestId,
}

impl Absence {
    /// Returns whether this confirms items that have turned missing.
    pub fn found(&mut self, id: RequestId) -> bool {
        // An answer that was overtaken says nothing about the run.
        if id < self.run.first_request && self.has_found {
            return false;
        }
        self.checks_passed += usize::from(self.run.canaries.is_some());
        (self.has_found, self.is_accepted) = (true, false);
        std::mem::take(&mut self.run).lost > 0
    }

    pub fn is_suspended(&self) -> bool {
        self.run.suspensions > 0
    }

    pub fn is_accepted(&self) -> bool {
        self.is_accepted
    }

    /// An answer had only missing keys. `seq` is the last of the cache before it is stored.
    pub fn missing(&mut self, id: RequestId, keys: usize, seq: i64, lost: usize) {
        let run = &mut self.run;
        if run.requests == 0 {
            (run.first_request, run.seq) = (id, Some(seq));
        }
        (run.requests, run.keys) = (run.requests + 1, run.keys + keys as u64);
        run.lost += lost;
    }

    pub fn canary_missing(&mut self, key: &str) {
        let run = &mut self.run;
        let asked = run.canaries.as_mut().and_then(|canaries| canaries.pop_if(|canary| canary == key));
        run.missing_canaries.extend(asked.filter(|_| run.suspensions == 0));
    }

    /// A canary that fails in another way is left to the rules of blame.
    pub fn canary_failed(&mut self, key: &str) {
        if let Some(canaries) = &mut self.run.canaries {
            canaries.retain(|canary| canary != key);
        }
    }

    pub fn wants_canaries(&self) -> bool {
        let (run, longest) = (&self.run, RUNS[self.checks_passed.min(RUNS.len() - 1)]);
        let is_long =
            run.requests.max(run.lost) >= longest || (self.checks_passed == 0 && run.keys >= MOST_KEYS_UNCHECKED);
        !self.is_accepted && run.canaries.is_none() && is_long
    }

    pub fn is_in_question(&self) -> bool {
        self.wants_canaries() || self.canary().is_some() || self.is_suspended()
    }

    pub fn begin_check(&mut self, keys: Vec<String>) {
        let distinct: IndexSet<String> = keys.into_iter().collect();
        self.run.canaries = Some(distinct.into_iter().take(CANARIES).rev().collect());
    }

    /// Once the run is discredited, the `seq` after which what it stored is to be taken back.
    pub fn take_discredited(&mut self) -> Option<i64> {
        let is_discredited = self.is_discredited();
        self.run.seq.take_if(|_| is_discredited)
    }

    pub fn canary(&self) -> Option<&str> {
        self.run.canaries.as_ref()?.last().map(String::as_str)
    }

    /// Keys that were found lately are missing too, so missing answers are not to be stored.
    pub fn is_discredited(&self) -> bool {
        self.is_suspended() && !self.run.missing_canaries.is_empty()
    }

    /// How long the source is to be suspended now that request `id` has found nothing, if it is to be.
    pub fn suspension(&mut self, id: RequestId, next_request: RequestId) -> Option<Duration> {
        let run = &mut self.run;
        let has_no_canary = run.canaries.as_ref().is_some_and(Vec::is_empty);
        let is_unchecked = has_no_canary && run.keys >= MOST_KEYS_UNCHECKED;
        let is_convicted = run.suspensions > 0
            || run.missing_canaries.len() >= CANARIES
            || is_unchecked && (!run.missing_canaries.is_empty() || !self.has_found);
        (is_convicted && id >= run.after_suspension).then(|| {
            (run.suspensions, run.after_suspension) = (run.suspensions + 1, next_request);
            // The probes are the canaries that went missing, each in its turn.
            run.canaries = Some(run.missing_canaries.clone());
            let last = run.missing_canaries.pop();
            run.missing_canaries.splice(0..0, last);
            suspension(run.suspensions - 1)
        })
    }

    /// After `resume`, or with `is_accepted` false after an edit.
    pub fn clear(&mut self, is_accepted: bool) {
        let is_accepted = is_accepted && (self.is_accepted || self.is_suspended());
        *self = Absence { is_accepted, has_found: self.has_found, ..Absence::default() };
    }
}
