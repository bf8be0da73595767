//! The one process that spends: a scheduler thread that owns the database, and a pool of fetchers for each api.

mod asking;

mod credentials;
mod fetchers;
mod gate;
mod inbox;
mod line;
mod lock;
mod lock_yield;
mod reload;
mod runner;
mod scheduler;
pub mod socket;
pub mod sync;
mod watchers;
mod whereabouts;
mod writes;

pub use asking::{Asking, Grant, Notice};
pub use gate::{Passage, is_alarming};
pub use inbox::{Control, Inbox, Message, WorkerHandle};
pub use line::Line;
pub use lock::Lock;
pub use reload::reloaded;
pub use runner::{Beat, work};
pub use scheduler::{FairQueue, Mode, ONCE_WAIT, RunReport, Scheduler, TurnResult, turn_cost};
pub use whereabouts::Whereabouts;

use crate::store::StoreError;

#[derive(Debug, thiserror::Error)]
pub enum WorkerError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Config(#[from] crate::config::ConfigError),
    #[error("{0}: {1}")]
    Io(String, std::io::Error),
    #[error("a thread of the worker panicked; what it had in flight is charged as lost, and the next run goes on")]
    Panicked,
}
