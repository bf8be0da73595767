//! Reads the cache.

use std::rc::Rc;
use std::time::Duration;

use rusqlite::Row;
use rusqlite::types::Value;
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

/// Readers of many rows get `&str` for its `Text`.
#[derive(Clone, Debug, PartialEq)]
pub struct Cached<Text = String> {
    pub seq: i64,
    pub status: ItemStatus,
    pub freshness: Freshness,
    pub scope: Option<Text>,
    pub body: Option<Text>,
}

impl Cached<&str> {
    pub fn into_owned(self) -> Cached {
        let Cached { seq, status, freshness, scope, body } = self;
        Cached { seq, status, freshness, scope: scope.map(Into::into), body: body.map(Into::into) }
    }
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
        self.row(SQL, (source, key), |row| cached(row).map(Cached::into_owned))
    }

    /// Gives the answers that these keys have, each with its key's place among them. Quickest when they are sorted.
    pub fn each_cached<'a>(
        &self,
        source: i64,
        keys: impl Iterator<Item = &'a String>,
        mut each: impl FnMut(usize, Cached<&str>) -> Result<()>,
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
    pub fn changes(&self, source: i64, seq: i64, mut each: impl FnMut(&str, Cached<&str>) -> bool) -> Result<()> {
        let sql = format!("SELECT {COLUMNS}, key FROM cache WHERE source = ? AND seq > ? ORDER BY seq");
        let mut select = self.statement(&sql)?;
        let mut rows = select.query((source, seq))?;
        while let Some(row) = rows.next()? {
            if !each(row.get_ref(8)?.as_str().map_err(rusqlite::Error::from)?, cached(row)?) {
                break;
            }
        }
        Ok(())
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

fn cached<'a>(row: &'a Row) -> rusqlite::Result<Cached<&'a str>> {
    let status = match row.get(1)? {
        0 => ItemStatus::Missing,
        1 => ItemStatus::Found,
        _ => ItemStatus::Gone,
    };
    let freshness =
        Freshness { fetched_at: row.get(2)?, expires_at: row.get(3)?, request: row.get(4)?, is_outdated: row.get(7)? };
    let (scope, body) = (row.get_ref(5)?.as_str_or_null()?, row.get_ref(6)?.as_str_or_null()?);
    Ok(Cached { seq: row.get(0)?, status, freshness, scope, body })
}
