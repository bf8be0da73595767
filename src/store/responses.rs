//! `DATABASE-responses`, which holds the gateway's cache. Only the worker's process opens it.

use std::collections::HashMap;
use std::fs::{self, OpenOptions};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use http::HeaderMap;
use rusqlite::Connection;

use super::{Json, Result, Store, StoreError, shared_file, side_file};
use crate::time::Time;

const SCHEMA: &str = include_str!("responses.sql");
/// A file of any other version is begun anew.
const VERSION: i64 = 1;
/// What a response takes beside its headers and body: its rows, and their entries in the indexes.
const OVERHEAD: u64 = 256;

pub struct Responses {
    store: Store,
    /// By api.
    bytes: HashMap<String, u64>,
    last_use: i64,
}

/// A response with status 200, but for its body.
#[derive(Clone, Debug)]
pub struct StoredHead {
    pub account: String,
    pub vary: u64,
    pub headers: HeaderMap,
    /// `None` if it may not be used without asking the vendor.
    pub fetched_at: Option<Time>,
}

impl Responses {
    pub fn path(database: &Path) -> PathBuf {
        shared_file(database, "responses")
    }

    /// A file that cannot be used is replaced by an empty one.
    pub fn open(path: &Path) -> Result<Responses> {
        Responses::try_open(path).or_else(|_| {
            Responses::delete(path);
            Responses::try_open(path)
        })
    }

    pub fn delete(path: &Path) {
        [path, &side_file(path, "wal"), &side_file(path, "shm")].iter().for_each(|file| drop(fs::remove_file(file)));
    }

    fn try_open(path: &Path) -> Result<Responses> {
        let unusable = |problem: String| StoreError::Unusable { path: path.to_owned(), problem };
        // SQLite would make it world-readable.
        let made = OpenOptions::new().append(true).create(true).mode(0o600).open(path).map(drop);
        made.map_err(|error| unusable(format!("cannot be opened: {error}")))?;
        let store = Store { checkpointer: None.into(), connection: Connection::open(path)?, path: path.to_owned() };
        store.connection.execute_batch(
            "PRAGMA auto_vacuum = FULL; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON;
             PRAGMA wal_autocheckpoint = 64; PRAGMA journal_size_limit = 262144",
        )?;
        match store.value("PRAGMA user_version", [])? {
            0 => store.connection.execute_batch(&format!("BEGIN; {SCHEMA} PRAGMA user_version = {VERSION}; COMMIT"))?,
            VERSION => {}
            _ => return Err(unusable("was written by another version of eke".into())),
        }
        let bytes = store.rows("SELECT api, sum(bytes) FROM responses GROUP BY 1", [], |row| row.try_into())?;
        let last_use = store.value("SELECT coalesce(max(used), 0) FROM responses", [])?;
        Ok(Responses { store, bytes: bytes.into_iter().collect(), last_use })
    }

    /// One for each account that has fetched it, the one used last first.
    pub fn heads(&self, key: &[u8]) -> Result<Vec<StoredHead>> {
        let sql = "SELECT account, vary, headers, fetched_ms FROM responses WHERE key = ? ORDER BY used DESC";
        self.store.rows(sql, [key], |row| {
            let (account, vary, Json(lines), fetched_at): (_, i64, Json<Vec<(String, String)>>, _) = row.try_into()?;
            let headers = lines.into_iter().filter_map(|(name, value)| Some((name.parse().ok()?, value.parse().ok()?)));
            Ok(StoredHead { account, vary: vary.cast_unsigned(), headers: headers.collect(), fetched_at })
        })
    }

    pub fn body(&self, key: &[u8], account: &str) -> Result<Vec<u8>> {
        self.store
            .value("SELECT body FROM responses JOIN bodies USING (id) WHERE key = ? AND account = ?", (key, account))
    }

    /// Notes a use.
    pub fn touch(&mut self, key: &[u8], account: &str) -> Result<()> {
        self.last_use += 1;
        let sql = "UPDATE responses SET used = ? WHERE key = ? AND account = ?";
        Ok(self.store.statement(sql)?.execute((self.last_use, key, account)).map(drop)?)
    }

    /// Notes a use of the body that is stored, and gives it this head, unless another has replaced the one that had `old`.
    pub fn renew(&mut self, key: &[u8], old: &HeaderMap, head: &StoredHead) -> Result<()> {
        self.last_use += 1;
        let sql =
            "UPDATE responses SET headers = ?, fetched_ms = ?, used = ? WHERE key = ? AND account = ? AND headers = ?";
        let row = (Json(lines(&head.headers)), head.fetched_at, self.last_use, key, &head.account, Json(lines(old)));
        Ok(self.store.statement(sql)?.execute(row).map(drop)?)
    }

    /// Makes room first, so that the api's responses stay within the first of `most`, and all within the second.
    pub fn put(&mut self, (api, most): (&str, [u64; 2]), key: &[u8], head: &StoredHead, body: &[u8]) -> Result<()> {
        self.remove(key, &head.account)?;
        self.last_use += 1;
        let headers = lines(&head.headers);
        let bytes = OVERHEAD + (body.len() + headers.iter().map(|it| it.0.len() + it.1.len()).sum::<usize>()) as u64;
        if most.iter().any(|most| bytes > *most) {
            return Ok(());
        }
        self.trim_api(api, most[0] - bytes)?;
        self.trim(most[1] - bytes)?;
        self.store.write(|tx| {
            tx.execute(
                "INSERT INTO responses (key, api, account, vary, headers, fetched_ms, used, bytes) VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                (key, api, &head.account, head.vary.cast_signed(), Json(headers), head.fetched_at, self.last_use, bytes),
            )?;
            tx.execute("INSERT INTO bodies (id, body) VALUES (last_insert_rowid(), ?)", [body])
        })?;
        *self.bytes.entry(api.into()).or_default() += bytes;
        Ok(())
    }

    pub fn remove(&mut self, key: &[u8], account: &str) -> Result<()> {
        self.delete_rows("DELETE FROM responses WHERE key = ? AND account = ? RETURNING api, bytes", (key, account))
            .map(drop)
    }

    pub fn end_freshness(&self, api: &str) -> Result<()> {
        let sql = "UPDATE responses SET fetched_ms = NULL WHERE api = ? AND fetched_ms NOT NULL";
        Ok(self.store.statement(sql)?.execute([api]).map(drop)?)
    }

    /// Drops what was used longest ago, until the api's responses take at most `most` bytes.
    fn trim_api(&mut self, api: &str, most: u64) -> Result<()> {
        let sql = "DELETE FROM responses WHERE id = (SELECT id FROM responses WHERE api = ? ORDER BY used) RETURNING api, bytes";
        while self.bytes.get(api).is_some_and(|bytes| *bytes > most) && self.delete_rows(sql, [api])? {}
        Ok(())
    }

    /// The same for all apis together.
    pub fn trim(&mut self, most: u64) -> Result<()> {
        let sql = "DELETE FROM responses WHERE id = (SELECT id FROM responses ORDER BY used) RETURNING api, bytes";
        while self.bytes.values().sum::<u64>() > most && self.delete_rows(sql, [])? {}
        Ok(())
    }

    /// Returns whether there were any.
    fn delete_rows(&mut self, sql: &str, params: impl rusqlite::Params) -> Result<bool> {
        let deleted: Vec<(String, u64)> = self.store.rows(sql, params, |row| row.try_into())?;
        for (api, bytes) in &deleted {
            if let Some(sum) = self.bytes.get_mut(api) {
                *sum = sum.saturating_sub(*bytes);
            }
        }
        Ok(!deleted.is_empty())
    }
}

fn lines(headers: &HeaderMap) -> Vec<(&str, &str)> {
    headers.iter().filter_map(|(name, value)| Some((name.as_str(), str::from_utf8(value.as_bytes()).ok()?))).collect()
}
