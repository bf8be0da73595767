//! All of eke's SQL, a file for each table or for each reader of several. The time is always passed in.
//!
//! Methods that read belong to `Store`, and `Store::read` groups them on one snapshot. Methods that write belong to
//! `Tx`, which only `Store::write` hands out.

mod answers;
mod batch;
mod cache;
mod checkpointer;
mod counts;
mod demand;
mod displaced;
mod due;
mod enqueue;
mod failures;
mod fields;
mod findings;
mod forget;
mod history;
mod jobs;
mod ledger;
mod links;
mod members;
mod migrate;
mod notices;
mod open;
mod open_work;
mod origins;
mod pages;
mod passes;
mod picks;
mod prune;
mod reads;
mod responses;
mod symptoms;
mod sync;
mod tallies;
mod targets;
mod upkeep;

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, Type, ValueRef};
use rusqlite::{CachedStatement, Connection, ErrorCode, OptionalExtension, Params, Row, ToSql};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use answers::{Cached, ChangedItem, Freshness, ItemStatus, StoredValidator};
pub use cache::Fetched;
pub use counts::{Spent, SpentSince};
pub use demand::{LaneBacklog, Specimen};
pub use due::{DueWork, Remainder};
pub use enqueue::{Enqueue, Force};
pub use history::{LedgerRow, Names, Slice};
pub use jobs::JobState;
pub use ledger::{Entry, Settled, Settlement};
pub use links::{Bookmark, ChildLinks, ParentItem, StoredLink};
pub use notices::PendingNotice;
pub use open::LOCK_WAIT;
pub use open_work::{Harvest, OpenWork};
pub use picks::{ALONE, Job, Shelf};
pub use prune::Sweep;
pub use responses::{Responses, StoredHead};
pub use symptoms::FinishedPass;
pub use tallies::Tallied;

use crate::time::Time;

pub type Result<T, E = StoreError> = std::result::Result<T, E>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
    #[error("the database: {0}")]
    Sqlite(#[source] Arc<rusqlite::Error>),
    #[error("the worker is stopping")]
    Closed,
    /// It was left untouched.
    #[error("{} {problem}", path.display())]
    Unusable { path: PathBuf, problem: String },
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> StoreError {
        StoreError::Sqlite(Arc::new(error))
    }
}

impl StoreError {
    /// Another connection holds the lock.
    pub fn is_busy(&self) -> bool {
        matches!(self.code(), Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked))
    }

    /// Trying again can help: the database is locked, or its disk is full or failing.
    pub fn is_passing(&self) -> bool {
        self.is_busy() || matches!(self.code(), Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure))
    }

    fn code(&self) -> Option<ErrorCode> {
        if let StoreError::Sqlite(error) = self { error.sqlite_error_code() } else { None }
    }
}

pub struct Store {
    /// Only on a connection that writes much. It comes first, so that it is dropped first.
    checkpointer: RefCell<Option<checkpointer::Checkpointer>>,
    connection: Connection,
    path: PathBuf,
}

/// A transaction that holds the write lock. It reads as its `Store` does.
pub struct Tx<'a>(&'a Store);

impl std::ops::Deref for Tx<'_> {
    type Target = Store;

    fn deref(&self) -> &Store {
        self.0
    }
}

impl Tx<'_> {
    fn execute(&self, sql: &str, params: impl Params) -> Result<usize> {
        Ok(self.statement(sql)?.execute(params)?)
    }
}

impl Store {
    /// For tests that ask questions of their own of a database in memory.
    pub fn connection(&self) -> &Connection {
        &self.connection
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Runs `work` in one transaction that holds the write lock throughout, and is on disk when this returns.
    pub fn write<T, E: From<StoreError>>(&self, work: impl FnOnce(&Tx) -> Result<T, E>) -> Result<T, E> {
        let value = self.transaction("BEGIN IMMEDIATE", work)?;
        if let Some(checkpointer) = &mut *self.checkpointer.borrow_mut() {
            checkpointer.note_commit(self);
        }
        Ok(value)
    }

    /// Runs `work` on one snapshot.
    pub fn read<T, E: From<StoreError>>(&self, work: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
        self.transaction("BEGIN", |_| work())
    }

    /// Changes when another connection commits.
    pub fn data_version(&self) -> Result<i64> {
        self.value("PRAGMA data_version", [])
    }

    fn transaction<T, E: From<StoreError>>(&self, begin: &str, work: impl FnOnce(&Tx) -> Result<T, E>) -> Result<T, E> {
        let tx = Tx(self);
        tx.execute(begin, [])?;
        let result = work(&tx).and_then(|value| Ok(tx.execute("COMMIT", []).map(|_| value)?));
        // SQLite has already rolled back after some errors.
        if result.is_err() && !self.connection.is_autocommit() {
            tx.execute("ROLLBACK", [])?;
        }
        result
    }

    fn statement(&self, sql: &str) -> Result<CachedStatement<'_>> {
        Ok(self.connection.prepare_cached(sql)?)
    }

    fn value<T: FromSql>(&self, sql: &str, params: impl Params) -> Result<T> {
        Ok(self.statement(sql)?.query_row(params, |row| row.get(0))?)
    }

    fn row<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnOnce(&Row) -> rusqlite::Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.statement(sql)?.query_row(params, read).optional()?)
    }

    fn rows<T>(&self, sql: &str, params: impl Params, read: impl FnMut(&Row) -> rusqlite::Result<T>) -> Result<Vec<T>> {
        Ok(self.statement(sql)?.query_map(params, read)?.collect::<Result<_, _>>()?)
    }
}

/// The path of a file that belongs beside a database: `eke.db-SUFFIX`.
pub fn side_file(database: &Path, suffix: &str) -> PathBuf {
    let mut name = database.as_os_str().to_owned();
    name.extend(["-".as_ref(), std::ffi::OsStr::new(suffix)]);
    name.into()
}

/// As `side_file`, for one that processes share. It follows links, as SQLite does, so that every name of a database
/// leads to the same file.
pub fn shared_file(database: &Path, suffix: &str) -> PathBuf {
    side_file(&database.canonicalize().unwrap_or_else(|_| database.to_owned()), suffix)
}

impl ToSql for Time {
    fn to_sql(&self, place: Assign) -> rusqlite::Result<()> {
        place.assign_int(self.millis())
    }
}

impl FromSql for Time {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Time> {
        value.as_i64().map(Time::from_millis)
    }
}

/// A column of JSON text.
struct Json<T>(T);

impl<T: Serialize> ToSql for Json<T> {
    fn to_sql(&self, place: Assign) -> rusqlite::Result<()> {
        let text =
            serde_json::to_string(&self.0).map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))?;
        place.assign_transient_text(&text)
    }
}

impl<T: DeserializeOwned> FromSql for Json<T> {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Json<T>> {
        serde_json::from_str(value.as_str()?).map(Json).map_err(FromSqlError::other)
    }
}

/// Reads a column that holds the name of a variant.
fn named<T: std::str::FromStr<Err = strum::ParseError>>(row: &Row, column: usize) -> rusqlite::Result<T> {
    let name = row.get_ref(column)?.as_str()?;
    name.parse().map_err(|error| rusqlite::Error::FromSqlConversionFailure(column, Type::Text, Box::new(error)))
}

/// The hour that `spend` and `tallies` file a moment under.
fn hour_of(time: Time) -> String {
    time.timestamp().strftime("%Y-%m-%d %H:00:00").to_string()
}
