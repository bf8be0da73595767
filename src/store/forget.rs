//! Drops items for good, with all that would keep them from being fetched again.
//!
//! A forgotten item leaves a row with no body, so that readers of the change feed learn that it is gone.

use foldhash::HashMap;
use rusqlite::{ToSql, named_params};

use super::members::memberships;
use super::{Json, Result, Store, Tx};
use crate::time::Time;

const LISTED: &str = "IN (SELECT value FROM json_each(:keys))";

impl Store {
    /// In their order, up to `most` keys after `after` that have an item to forget.
    pub fn keys_after(&self, source: i64, after: &str, most: usize) -> Result<Vec<String>> {
        let sql = "SELECT key FROM answers WHERE source = ? AND key > ? AND origin NOT NULL ORDER BY key LIMIT ?";
        self.rows(sql, (source, after, most), |row| row.get(0))
    }
}

impl Tx<'_> {
    /// Forgets all of a source's items, failures, watermarks and passes. Returns how many items there were.
    pub fn forget_source(&self, source: i64, now: Time) -> Result<usize> {
        let scopes = self.rows("SELECT id FROM scopes WHERE source = ?", [source], |row| row.get(0))?;
        scopes.into_iter().try_for_each(|scope| self.drop_scope(scope))?;
        self.execute("DELETE FROM given_up WHERE source = ?", [source])?;
        let count = self.forget_items(source, "true", &[], now)?;
        self.drop_unused_fields(source, None).map(|()| count)
    }

    /// An item stays if another scope holds it too.
    pub fn forget_scopes(&self, source: i64, names: &[String], now: Time) -> Result<usize> {
        // This and the fields' clean-up read the whole source, so each is done once for all scopes.
        let sql = format!(
            "SELECT scope, json_group_array(key) FROM answers WHERE source = :source AND scope {LISTED} GROUP BY scope"
        );
        let named = named_params! { ":source": source, ":keys": Json(names) };
        let brought: HashMap<String, String> = self.rows(&sql, named, |row| row.try_into())?.into_iter().collect();
        let forget = |name: &String| self.forget_scope(source, name, brought.get(name), now);
        let count = names.iter().map(forget).sum::<Result<_>>()?;
        self.drop_unused_fields(source, None).map(|()| count)
    }

    /// `brought` is a JSON array of the keys whose items name this scope.
    fn forget_scope(&self, source: i64, name: &str, brought: Option<&String>, now: Time) -> Result<usize> {
        let holder = format!("(SELECT s.name FROM {})", memberships(":source", "= answers.key"));
        let sql = "SELECT id FROM scopes WHERE source = ? AND name = ?";
        let Some(scope) = self.row(sql, (source, name), |row| row.get(0))? else { return Ok(0) };
        let sql = "SELECT key FROM members WHERE scope = ? UNION SELECT value FROM json_each(?)";
        let keys = Json(self.rows(sql, (scope, brought), |row| row.get::<_, String>(0))?);
        self.drop_scope(scope)?;
        let sql = format!(
            "UPDATE answers SET scope = {holder} WHERE source = :source AND key {LISTED} AND {holder} NOT NULL"
        );
        self.execute(&sql, named_params! { ":source": source, ":keys": keys })?;
        self.forget_items(source, &format!("key {LISTED} AND {holder} IS NULL"), &[(":keys", &keys)], now)
    }

    pub fn forget_keys(&self, source: i64, keys: &[String], now: Time) -> Result<usize> {
        let keys = Json(keys);
        let named = named_params! { ":source": source, ":keys": keys };
        let held = memberships(":source", LISTED);
        // A child's scope is fetched again as if its parent had changed, which it may never do.
        let sql = format!(
            "UPDATE links SET changed = (SELECT coalesce(max(id), 0) + 1 FROM ledger)
             WHERE source = :source AND name IN (SELECT s.name FROM {held})"
        );
        self.execute(&sql, named)?;
        self.drop_members(&held, named)?;
        self.execute(&format!("DELETE FROM given_up WHERE source = :source AND key {LISTED}"), named)?;
        let count = self.forget_items(source, &format!("key {LISTED}"), &[(":keys", &keys)], now)?;
        keys.0.iter().try_for_each(|key| self.drop_unused_fields(source, Some(key))).map(|()| count)
    }

    /// Forgets the items that have changed after `seq`.
    pub fn forget_changed(&self, source: i64, seq: i64, now: Time) -> Result<usize> {
        self.forget_items(source, "seq > :after", &[(":after", &seq)], now)
    }

    pub(super) fn drop_scope(&self, scope: i64) -> Result<()> {
        [
            "DELETE FROM positions WHERE pass IN (SELECT id FROM passes WHERE scope = ?)",
            "DELETE FROM passes WHERE scope = ?",
            "DELETE FROM members WHERE scope = ?",
            "DELETE FROM pages WHERE scope = ?",
            "DELETE FROM scopes WHERE id = ?",
        ]
        .into_iter()
        .try_for_each(|sql| self.execute(sql, [scope]).map(drop))
    }

    /// Forgets the `chosen` items, so that no request that has already left can bring them back or settle their jobs.
    fn forget_items(&self, source: i64, chosen: &str, named: &[(&str, &dyn ToSql)], now: Time) -> Result<usize> {
        const FORGOTTEN: &str = "source = ?1 AND key IN (SELECT key FROM answers WHERE source = ?1 AND seq > ?2)";
        let (seq, next_request) = (self.last_seq()?, self.next_request_id()?);
        let sql = format!(
            "UPDATE answers SET seq = :seq + place, status = 2, body = NULL, validator = NULL, origin = NULL,
                 fetched_ms = :now, expires_ms = :now, asked_ms = :now, read_ms = NULL, request = :next_request
             FROM (SELECT seq AS old, row_number() OVER () AS place FROM answers
                   WHERE source = :source AND origin NOT NULL AND {chosen})
             WHERE seq = old"
        );
        let values = named_params! { ":source": source, ":seq": seq, ":next_request": next_request, ":now": now };
        let count = self.execute(&sql, &[values, named].concat()[..])?;
        self.execute(&format!("DELETE FROM displaced WHERE {FORGOTTEN}"), (source, seq))?;
        self.execute(&format!("DELETE FROM jobs WHERE {FORGOTTEN} AND is_automatic"), (source, seq))?;
        self.execute(&format!("UPDATE jobs SET lane = 0, forced = ?3 WHERE {FORGOTTEN}"), (source, seq, next_request))?;
        self.note_edit()?;
        Ok(count)
    }
}
