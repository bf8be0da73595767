//! Opens a database: makes it, or refuses it untouched.

use std::fs::{self, OpenOptions, Permissions};
use std::io::ErrorKind;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;
use std::thread;
use std::time::Duration;

use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OpenFlags};

use super::migrate::{APPLICATION_ID, FORMAT};
use super::{Result, Store, StoreError};

/// How long a write waits while another connection holds the lock.
pub const LOCK_WAIT: Duration = Duration::from_secs(30);
/// A command's pauses between tries for the lock grow from the first of these to the second, so that a crowd leaves the
/// processor to the lock's holder. SQLite's own grow to 100 ms, and would miss the short gaps that a busy worker leaves.
const BUSY_PAUSES: (Duration, Duration) = (Duration::from_micros(500), Duration::from_millis(25));
/// The worker keeps to the shortest pause, and so gets the lock ahead of a crowd. It tries this often.
const WORKER_TRIES: i32 = 200;
/// A WAL that a long reader made grow is cut back to this.
const WAL_BYTES: i64 = 32 << 20;
const MUST_WRITE: &str = "this user needs to write to it and to its folder";
const FLAGS: OpenFlags = OpenFlags::SQLITE_OPEN_READ_WRITE.union(OpenFlags::SQLITE_OPEN_NO_MUTEX);

impl Store {
    /// Makes the database if there is none. One of an older format is of no use until it is upgraded.
    pub fn open(path: &Path) -> Result<Store> {
        let unusable = |problem: String| StoreError::Unusable { path: path.to_owned(), problem };
        // SQLite would make it world-readable.
        match OpenOptions::new().write(true).create_new(true).mode(0o600).open(path) {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => {
                return Err(unusable(format!(
                    "cannot be made ({error}); set `database` to a file in a writable folder"
                )));
            }
            // A `sqlite3` shell that came first has left an empty file.
            Err(_) if fs::metadata(path).is_ok_and(|file| file.is_file() && file.len() == 0) => {
                fs::set_permissions(path, Permissions::from_mode(0o600)).ok();
            }
            _ => {}
        }
        Store::attach(path).map_err(|error| match &error {
            StoreError::Sqlite(cause) => match cause.sqlite_error_code() {
                Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt) => unusable(format!(
                    "is damaged, or is no database ({cause}); restore it, or set `database` to a new file"
                )),
                Some(ErrorCode::CannotOpen | ErrorCode::ReadOnly) => {
                    unusable(format!("cannot be opened ({cause}); {MUST_WRITE}"))
                }
                _ => error,
            },
            _ => error,
        })
    }

    /// Connects to a file that exists, such as one that this process has opened before.
    pub fn attach(path: &Path) -> Result<Store> {
        Store::connect(Connection::open_with_flags(path, FLAGS)?, path)
    }

    /// A database that ends with the process, for simulations. `path` only places its side files.
    pub fn in_memory(path: &Path) -> Result<Store> {
        Store::connect(Connection::open_in_memory()?, path)
    }

    /// Sets this connection up for a worker, which must not block on a lock for long and writes much.
    pub fn tune_for_worker(&mut self) -> Result<()> {
        self.connection.busy_handler(Some(|tries| pause_for_lock(0) && tries < WORKER_TRIES))?;
        self.tune_for_bulk()
    }

    /// Enlarges the page cache, so that a large transaction stays in memory until it commits, and moves checkpoints aside.
    pub fn tune_for_bulk(&self) -> Result<()> {
        self.checkpointer.borrow_mut().get_or_insert_default();
        Ok(self.connection.execute_batch("PRAGMA cache_size = -16000; PRAGMA wal_autocheckpoint = 4000")?)
    }

    /// Shrinks the page cache, for a connection that reads each page once and may have many others beside it.
    pub fn tune_for_streaming(&self) -> Result<()> {
        Ok(self.connection.execute_batch("PRAGMA cache_size = -64")?)
    }

    fn connect(mut connection: Connection, path: &Path) -> Result<Store> {
        // SQLite falls back to reading, and would leave side files that the owner cannot write.
        if connection.is_readonly(rusqlite::MAIN_DB)? {
            return Err(StoreError::Unusable { path: path.to_owned(), problem: format!("is read-only; {MUST_WRITE}") });
        }
        connection.busy_handler(Some(pause_for_lock))?;
        connection.set_prepared_statement_cache_capacity(128);
        // Without this, SQLite plans a statement anew at each run if a bound value could sway the plan, as a range's does.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
        rusqlite::vtab::array::load_module(&connection)?;
        let store = Store { checkpointer: None.into(), connection, path: path.to_owned() };
        // Closing a file that is refused must not fold its WAL into it.
        let keep_wal = |keep| store.connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, keep);
        keep_wal(store.wal_bytes() > 0)?;
        let version = store.read(|| store.version())?;
        keep_wal(false)?;
        store.use_wal()?;
        if version == 0 {
            store.create()?;
        }
        // On macOS, a sync without `fullfsync` stops at the drive's cache.
        let pragmas =
            format!("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA journal_size_limit = {WAL_BYTES}");
        store.connection.execute_batch(&pragmas)?;
        Ok(store)
    }

    pub(super) fn version(&self) -> Result<usize> {
        let version: usize = self.value("PRAGMA user_version", [])?;
        let owner: i64 = self.value("PRAGMA application_id", [])?;
        let is_ours = owner == APPLICATION_ID;
        let problem = if !is_ours && (owner != 0 || self.value("SELECT count(*) > 0 FROM sqlite_schema", [])?) {
            "belongs to another program; set `database` to a new file".into()
        } else if is_ours && version > FORMAT {
            format!("was written by a newer eke (format {version}; this one reads up to {FORMAT}); upgrade eke")
        } else {
            return Ok(if is_ours { version } else { 0 });
        };
        Err(StoreError::Unusable { path: self.path.clone(), problem })
    }

    /// The mode is kept in the file, but a copy made by `VACUUM INTO` has lost it. Where it is set, this takes no lock.
    fn use_wal(&self) -> Result<()> {
        // This pragma does not wait for a lock, and several commands may start on a new database together.
        for tries in 0.. {
            match self.value::<String>("PRAGMA journal_mode = WAL", []) {
                Err(error) if error.is_busy() && pause_for_lock(tries) => {}
                result => {
                    result?;
                    break;
                }
            }
        }
        Ok(())
    }
}

/// Returns whether to try again.
fn pause_for_lock(tries: i32) -> bool {
    let tries = tries.unsigned_abs();
    thread::sleep((BUSY_PAUSES.0 * (1 + tries)).min(BUSY_PAUSES.1));
    BUSY_PAUSES.1 * tries < LOCK_WAIT
}
