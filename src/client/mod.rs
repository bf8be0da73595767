//! What commands and the listener ask of a database: they hand work to the worker, wait for it, and read the answers.
//!
//! Nothing here sends a request. When no worker is there, `waiter` starts one as a stand-in.

mod call;
pub mod connect;
mod control;
mod descendants;
mod download;
mod enrich;
mod export;
mod get;
mod intake;
mod open;
mod outlook;
mod probe;
mod rows;
mod selection;
pub mod usage;
mod wait;
mod wait_limit;
mod waiter;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

pub use call::{Called, Part};
pub use descendants::{ChildReport, Descendant};
pub use download::{Downloading, Start};
pub use enrich::{Enrich, Enriched, Enriching, OutputDraft, Sheet};
pub use export::ExportFormat;
pub use get::{Get, Got};
pub use intake::{Feed, Keys};
pub use open::Intent;
pub use probe::Probe;
pub use rows::{Asked, read_keys};
pub use selection::Select;
pub use wait::{Awaited, Shortfall};
pub use waiter::Waiter;

use crate::budget::Wait;
use crate::config::{Config, ConfigError, Source};
use crate::gateway::command::why_unfinished;
use crate::input::InputError;
use crate::store::{self, Store, StoreError, Tx};
use crate::worker::{WorkerError, WorkerHandle, socket};

pub type Result<T, E = ClientError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Input(#[from] InputError),
    /// What was asked cannot be done as it stands. The text gives the cause and the cure.
    #[error("{0}")]
    Usage(String),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Worker(#[from] WorkerError),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

/// How a piece of work stands when the command stops waiting for it. For several pieces, the greatest counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    #[default]
    Done,
    Unfinished,
    NeedsPerson,
}

impl Verdict {
    fn of_waiting(wait: Option<&Wait>) -> Verdict {
        if wait.is_some_and(|wait| wait.hold.kind.needs_person()) { Verdict::NeedsPerson } else { Verdict::Unfinished }
    }
}

pub struct Client {
    pub config: Arc<Config>,
    pub store: Store,
    /// Labels the work in the ledger.
    pub caller: Option<String>,
    /// Once set, nothing waits any longer.
    pub interrupt: Arc<AtomicBool>,
    /// The worker, for a client that lives in its process.
    pub worker: Option<WorkerHandle>,
}

/// A source, with its place in the config and its id in the database.
#[derive(Clone)]
struct Named {
    config: Arc<Source>,
    place: usize,
    id: i64,
}

impl Client {
    /// Writes on this client's own connection, and tells the worker.
    fn submit<T, E: From<StoreError>>(&self, work: impl FnOnce(&Tx) -> Result<T, E>) -> Result<T, E> {
        socket::submit(&self.store, work)
    }

    /// As `submit`, but a worker in this process does the writing. All that the listener writes goes this way.
    fn post(&self, change: impl FnOnce(&Tx) -> store::Result<()> + Send + 'static) -> Result<()> {
        Ok(match &self.worker {
            Some(worker) => worker.write(Box::new(change)).unwrap_or_else(|change| self.submit(change)),
            None => self.submit(change),
        }?)
    }

    fn source(&self, name: &str) -> Result<Named> {
        let place = self.config.source_place(name)?;
        let config = self.config.sources[place].clone();
        Ok(Named { id: self.store.source_id(&config)?, config, place })
    }
}
