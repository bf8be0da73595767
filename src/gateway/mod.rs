//! Lets other programs, unchanged, send through the worker's budget, pool and ledger. `eke call` takes the same path.
//!
//! A request is sent by its connection's own thread, once the scheduler has recorded it and chosen its account.
//! `entrance` finds its caller and api, `order` says what is to be sent, `cache` or else `forward` gets an answer, and
//! `respond` passes that on.

mod address;
mod cache;
pub mod command;
mod downloads;
mod entrance;
mod forward;
mod headers;
mod links;
mod order;
mod refusal;
mod relay;
mod respond;

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::Arc;

use http::Request;
use parking_lot::{Mutex, RwLock};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::config::{Config, ConfigError};
use crate::credentials::CallerKeys;
use crate::httpd::{RequestReader, ResponseWriter, Result, Server};
use crate::store::side_file;
use crate::worker::{WorkerHandle, socket};
use entrance::{Entrance, Way};

pub use address::{PREFIX, path_of};
pub use cache::Cache;

/// The most connections to the socket that have not shown a key.
const MAX_WITHOUT_KEY: usize = 256;
/// The files that are kept for the database, the fetchers and the listener's other clients: a quarter, up to this many.
const KEPT_FILES: u64 = 2048;
/// Bounded because each connection takes a thread.
const MAX_CONNECTIONS: u64 = 16_384;

/// The gateway of the running worker. It has a socket only while the config has callers.
pub struct Gateway {
    entrance: Arc<RwLock<Arc<Entrance>>>,
    socket: Mutex<Option<Server>>,
}

pub fn socket_path(config: &Config) -> PathBuf {
    side_file(&config.database, "gateway")
}

impl Gateway {
    /// The caller must hold the worker's lock.
    pub fn start(config: &Arc<Config>, worker: WorkerHandle, cache: Arc<Cache>) -> Result<Gateway, ConfigError> {
        let files = raise_file_limit();
        // Each connection to eke may have one to a vendor.
        let max_connections = ((files - KEPT_FILES.min(files / 4)) / 2).min(MAX_CONNECTIONS) as usize;
        let entrance =
            Entrance { config: config.clone(), keys: CallerKeys::load(config)?, worker, cache, max_connections };
        let gateway = Gateway { entrance: Arc::new(RwLock::new(Arc::new(entrance))), socket: Mutex::default() };
        gateway.tend_socket(config)?;
        Ok(gateway)
    }

    /// Takes over the worker's config, if that is new.
    pub fn follow(&self, config: &Arc<Config>) {
        let old = self.entrance.read().clone();
        if Arc::ptr_eq(&old.config, config) {
            return;
        }
        // If the new keys cannot be read, the old ones cannot be kept: a key's place may now be another caller's.
        let keys = CallerKeys::load(config).inspect_err(|error| log::error!("the gateway admits nobody: {error}"));
        let (config, keys, worker) = (config.clone(), keys.unwrap_or_default(), old.worker.clone());
        *self.entrance.write() =
            Arc::new(Entrance { config: config.clone(), keys, worker, cache: old.cache.clone(), ..*old });
        self.tend_socket(&config).unwrap_or_else(|error| log::error!("{error}"));
    }

    /// Whether a request to the listener is the gateway's.
    pub fn serves(&self, request: &Request<()>) -> bool {
        request.uri().path().starts_with(PREFIX) && !self.entrance.read().config.callers.is_empty()
    }

    pub fn answer(
        &self,
        request: &Request<()>,
        reader: &mut RequestReader,
        response: &mut ResponseWriter,
    ) -> Result<()> {
        let entrance = self.entrance.read().clone();
        entrance.answer(Way::Listener, request, reader, response)
    }

    fn tend_socket(&self, config: &Config) -> Result<(), ConfigError> {
        let (mut socket, path, entrance) = (self.socket.lock(), socket_path(config), self.entrance.clone());
        if config.callers.is_empty() {
            fs::remove_file(&path).ok();
            // Closing waits for requests under way, and those may need the thread that reloads.
            if let Some(server) = socket.take() {
                std::thread::spawn(|| drop(server));
            }
        } else if socket.is_none() {
            let server = socket::listen(&path, Permissions::from_mode(0o600)).and_then(|socket| {
                Server::start(socket, MAX_WITHOUT_KEY, move |request, reader, response| {
                    let entrance = entrance.read().clone();
                    entrance.answer(Way::Socket, request, reader, response)
                })
            });
            let cure = "put the database in a folder that can hold a socket";
            let failure = |error| ConfigError(format!("cannot listen on {}: {error}; {cure}", path.display()));
            socket.insert(server.map_err(failure)?).expect_crowds(true);
            log::info!("the gateway listens on {}", path.display());
        }
        Ok(())
    }

    /// Closes the socket, and gives the responses under way a moment to be written. Call it before the lock is freed.
    pub fn close(&self) {
        fs::remove_file(socket_path(&self.entrance.read().config)).ok();
        drop(self.socket.lock().take());
    }
}

/// Returns how many files the process may then have open.
fn raise_file_limit() -> u64 {
    let limit = getrlimit(Resource::Nofile);
    let wanted = limit.maximum.unwrap_or(u64::MAX).min(2 * MAX_CONNECTIONS + KEPT_FILES);
    if limit.current.is_some_and(|current| current < wanted) {
        setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), ..limit }).ok();
    }
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}
