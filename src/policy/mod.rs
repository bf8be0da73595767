//! Whether a request may be sent, who is to blame for its outcome, and what follows: retry, split, shrink,
//! suspend or stall.
//!
//! State and outcome in, a disposition out. Reads no clock and no database, and takes its jitter from the caller.

mod absence;
mod access;
mod account_health;
mod admission;
mod attempt;
mod backoff;
mod blame;
mod breaker;
mod cascade;
mod completeness;
mod control;
mod judge;
mod partition;
mod pass;
mod picks;
mod refusal;
mod route;
mod sizing;
mod slowdown;
mod source_health;
mod state;

pub use absence::{Absence, CANARIES};
pub use access::Access;
pub use account_health::AccountHealth;
pub use admission::{Delay, Permit, Placement};
pub use attempt::{Attempt, Disposition, Evidence, Fingerprints, History, RequestId};
pub use breaker::Breaker;
pub use cascade::{Cascade, Link, Renewal};
pub use completeness::{Completeness, Recheck};
pub use judge::Judge;
pub use pass::{KnownPage, Pass, PassState, Progress, download_name};
pub use picks::Pick;
pub use refusal::AccountMemory;
pub use route::{Kind, Route};
pub use sizing::{Estimate, Sizing};
pub use slowdown::Slowdown;
pub use source_health::{SourceHealth, Suspect};
pub use state::{ApiMemory, ApiState, SourceMemory, SourceState, State, Track};
