//! Reads the cache.

use std::rc::Rc;
use std::time::Duration;

use rusqlite::Row;
use rusqlite::types::{FromSql, FromSqlResult, Value, ValueRef};
use serde::{Deserialize, Serialize};

use super::{Json, Result, Store};
use crate::budget::CLOCK_SLACK;
use crate::protocol::Validator;
use crate::time::Time;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum ItemStatus {
    Missing,
    Found,
    Gone,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Cached {
    pub seq: i64,
    pub status: ItemStatus,
    pub freshness: Freshness,
    pub scope: Option<String>,
    pub body: Option<String>,
}

/// An item as the change feed gives it. Feeds are long, so this borrows its text and has only what they show.
pub struct ChangedItem<'a> {
    pub seq: i64,
    pub key: &'a str,
    pub status: ItemStatus,
    pub scope: Option<&'a str>,
    pub fetched_at: Time,
    pub expires_at: Time,
    pub body: Option<&'a str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Freshness {
    /// The request that brought it.
    pub request: i64,
    pub fetched_at: Time,
    pub expires_at: Time,
    /// The config now has another request, url or headers than it was fetched with.
    pub is_outdated: bool,
}

impl Freshness {
    /// `max_age` takes the place of its lifetime. An answer from the future was fetched by a wrong clock, and has no age.
    pub fn is_fresh(&self, max_age: Option<Duration>, now: Time) -> bool {
        let is_young = max_age.map_or(now < self.expires_at, |most| now - self.fetched_at < most);
        is_young && !self.is_outdated && self.fetched_at <= now + CLOCK_SLACK
    }
}

const COLUMNS: &str = "seq, status, fetched_ms, expires_ms, request, scope, body, is_outdated";

#[derive(Serialize, Deserialize)]
pub struct StoredValidator {
    #[serde(flatten)]
    pub validator: Validator,
    /// The account that got it, where that is known.
    pub account: Option<i64>,
}

impl Store {
    pub fn cached(&self, source: i64, key: &str) -> Result<Option<Cached>> {
        const SQL: &str = "SELECT seq, status, fetched_ms, expires_ms, request, scope, body, is_outdated FROM cache
                           WHERE source = ? AND key = ? AND NOT is_forgotten";
        self.row(SQL, (source, key), cached)
    }

    /// Gives the answers that these keys have, each with its key's place among them. Quickest when they are sorted.
    pub fn each_cached<'a>(
        &self,
        source: i64,
        keys: impl Iterator<Item = &'a String>,
        mut each: impl FnMut(usize, Cached) -> Result<()>,
    ) -> Result<()> {
        let mut select = self.statement(&format!(
            "SELECT {COLUMNS}, keys.rowid - 1 FROM rarray(?) keys CROSS JOIN cache
             WHERE source = ? AND key = value AND NOT is_forgotten"
        ))?;
        let mut rows = select.query((Rc::new(Vec::from_iter(keys.cloned().map(Value::Text))), source))?;
        while let Some(row) = rows.next()? {
            each(row.get(8)?, cached(row)?)?;
        }
        Ok(())
    }

    /// Gives the items that changed after `seq`, in order, for as long as `each` asks for more.
    pub fn changes(&self, source: i64, seq: i64, mut each: impl FnMut(ChangedItem) -> bool) -> Result<()> {
        let mut select = self.statement(
            "SELECT seq, key, status, scope, fetched_ms, expires_ms, body FROM cache WHERE source = ? AND seq > ? ORDER BY seq",
        )?;
        let mut rows = select.query((source, seq))?;
        while let Some(row) = rows.next()? {
            if !each(changed_item(row)?) {
                break;
            }
        }
        Ok(())
    }

    /// The key of the first item that changed after `seq`.
    pub fn first_change(&self, source: i64, seq: i64) -> Result<Option<String>> {
        self.row("SELECT key FROM answers WHERE source = ? AND seq > ? ORDER BY seq LIMIT 1", (source, seq), |row| {
            row.get(0)
        })
    }

    /// When and by which request a key was answered, and until when that is fresh, without reading its body.
    pub fn freshness(&self, source: i64, key: &str) -> Result<Option<Freshness>> {
        self.row(
            "SELECT request, fetched_ms, expires_ms, is_outdated FROM cache WHERE source = ? AND key = ? AND NOT is_forgotten",
            (source, key),
            |row| {
                let (request, fetched_at, expires_at, is_outdated) = row.try_into()?;
                Ok(Freshness { request, fetched_at, expires_at, is_outdated })
            },
        )
    }

    pub fn validator(&self, source: i64, key: &str) -> Result<Option<StoredValidator>> {
        let sql =
            "SELECT validator FROM cache WHERE source = ? AND key = ? AND validator IS NOT NULL AND NOT is_outdated";
        self.row(sql, (source, key), |row| row.get(0).map(|Json(validator)| validator))
    }

    /// No item has had a higher one.
    pub fn last_seq(&self) -> Result<i64> {
        self.value("SELECT max(last_seq, (SELECT coalesce(max(seq), 0) FROM answers)) FROM meta", [])
    }
}

impl FromSql for ItemStatus {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<ItemStatus> {
        Ok(match value.as_i64()? {
            0 => ItemStatus::Missing,
            1 => ItemStatus::Found,
            _ => ItemStatus::Gone,
        })
    }
}

fn changed_item<'a>(row: &'a Row) -> rusqlite::Result<ChangedItem<'a>> {
    Ok(ChangedItem {
        seq: row.get(0)?,
        key: row.get_ref(1)?.as_str()?,
        status: row.get(2)?,
        scope: row.get_ref(3)?.as_str_or_null()?,
        fetched_at: row.get(4)?,
        expires_at: row.get(5)?,
        body: row.get_ref(6)?.as_str_or_null()?,
    })
}

fn cached(row: &Row) -> rusqlite::Result<Cached> {
    let freshness =
        Freshness { fetched_at: row.get(2)?, expires_at: row.get(3)?, request: row.get(4)?, is_outdated: row.get(7)? };
    Ok(Cached { seq: row.get(0)?, status: row.get(1)?, freshness, scope: row.get(5)?, body: row.get(6)? })
}
