//! What is known of a request when it is judged, and what can become of its work. `judge` does the judging.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Route;
use crate::config::Partition;
use crate::time::Time;

/// The id of a ledger row. Ids rise as requests are recorded, so they order events without trusting a clock.
pub type RequestId = i64;

/// Tells pieces of work apart: a hash for each key of a batch, or one for a page or a call.
pub type Fingerprints = Vec<u32>;

/// How a piece of work has failed so far.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct History {
    /// Failures in a row, whoever was to blame.
    pub retries: u32,
    /// Failures of its own.
    pub attempts: u32,
    /// A success of other work speaks against it from this request on; 0 if it has not failed.
    pub after_failure: RequestId,
    pub evidence: Evidence,
}

/// Where and since when a piece of work has failed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Evidence {
    /// The id of the account that it last failed on. For a key, one where other work succeeds is kept over a broken one.
    pub account: Option<i64>,
    pub is_on_several_accounts: bool,
    /// The first request that can have left after its last failure.
    pub after_last_failure: RequestId,
    /// When it first failed with no other key in its request or, with `is_not_ready`, was first not ready.
    pub since: Option<Time>,
    pub is_not_ready: bool,
    /// It had been given up before it was asked for again.
    pub is_relapse: bool,
    /// What `timeout` is multiplied by for it, at least.
    pub timeout_factor: u32,
}

impl History {
    /// Of a key that has come back from the failures.
    pub fn relapse() -> History {
        History { retries: 1, evidence: Evidence { is_relapse: true, ..Evidence::default() }, ..History::default() }
    }

    /// It has failed, and nothing has succeeded since. Failing again would tell nothing, so all other work goes first.
    pub fn is_hopeless(self, last_success: RequestId) -> bool {
        self.retries > 0 && self.after_failure.max(self.evidence.after_last_failure) > last_success
    }
}

/// One request, as far as blame goes.
#[derive(Clone, Copy, Debug)]
pub struct Attempt<'a> {
    pub id: RequestId,
    pub route: Route,
    pub account: usize,
    pub partition: Option<Partition>,
    pub sent_at: Time,
    pub took: Duration,
    /// Its keys or page size; 1 for what cannot be made smaller.
    pub size: usize,
    /// The key of a lookup for one.
    pub lone_key: Option<&'a str>,
    /// It is what remains of a larger batch.
    pub is_remnant: bool,
    /// It asked for a key known to be good, only to see whether the source works.
    pub is_canary: bool,
    pub timeout_factor: u32,
    pub history: History,
    pub credential: u64,
    /// It was refused, and a new token is already there.
    pub is_renewed: bool,
}

/// What becomes of work that was not answered.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Disposition {
    /// Back to where it was, with its weight and age.
    Return,
    /// Tried again at `due`. `is_apart` keeps other keys out of its batch.
    Retry {
        due: Time,
        history: History,
        is_apart: bool,
    },
    /// Asked for again in two halves.
    Split {
        history: History,
    },
    GiveUp,
}
