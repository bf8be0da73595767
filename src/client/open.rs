//! Opens the database for a command, and decides how much of the command's config may be written to it while a worker
//! may be running.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Client, ClientError, Result};
use crate::config::Config;
use crate::store::Store;
use crate::time::Time;
use crate::worker::{Lock, sync};

/// How much of its config a command writes to the database.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intent {
    /// All of it. A running worker then reloads the file.
    Work,
    /// Only its new sources, so that `INSERT INTO enqueue` knows them.
    Check,
    /// None, though it sees the database as the config would leave it.
    Read,
}

impl Client {
    pub fn open(config: Arc<Config>, caller: Option<String>, intent: Intent) -> Result<Client> {
        let store = Store::open(&config.database)?;
        store.upgrade(&config, || lock_for_upgrade(&config.database))?;
        let client = Client { config, store, caller, interrupt: Arc::default(), worker: None };
        let (store, config, now) = (&client.store, &client.config, Time::now());
        match (intent, client.other_config()?.filter(|_| Lock::working(&config.database).is_some())) {
            // Another config may be checked beside a running worker, and then changes nothing.
            (Intent::Check, Some(_)) => {}
            (_, Some(other)) => return Err(client.second_config(&other)),
            _ if store.config_path()?.is_none() => sync::sync(store, config, now)?,
            (Intent::Work, None) => sync::sync(store, config, now)?,
            (Intent::Check, None) => {
                for source in &config.sources {
                    if !store.is_registered(source)? {
                        client.submit(|tx| tx.register(source, config.api_of(source), now))?;
                    }
                }
            }
            (Intent::Read, None) => sync::preview(store, config, now)?,
        }
        Ok(client)
    }

    pub(super) fn ensure_own_config(&self) -> Result<()> {
        self.other_config()?.map_or(Ok(()), |other| Err(self.second_config(&other)))
    }

    /// The config that the database is in line with, if that is another file with other settings.
    fn other_config(&self) -> Result<Option<PathBuf>> {
        if self.store.is_in_line(&self.config)? {
            return Ok(None);
        }
        Ok(self.store.config_path()?.filter(|path| path.canonicalize().ok() != self.config.path.canonicalize().ok()))
    }

    fn second_config(&self, other: &Path) -> ClientError {
        let (database, other, own) = (self.config.database.display(), other.display(), self.config.path.display());
        ClientError::Usage(format!(
            "a worker uses {database} with {other}, so it cannot be used with {own}; \
             put the sources of both into one file, or give {own} a `database` of its own"
        ))
    }
}

fn lock_for_upgrade(database: &Path) -> Result<Lock> {
    Lock::persistently(|| Lock::worker(database))?.ok_or_else(|| ClientError::Usage(format!(
        "{} needs an upgrade, but an older eke (process {}) is working on it; stop that, and run this command again",
        database.display(),
        Lock::working(database).unwrap_or_default()
    )))
}
