//! `members`: which keys each scope holds, and so which items are gone.

use std::collections::BTreeSet;

use rusqlite::{Params, named_params};

use super::{Result, Store, Tx};
use crate::policy::Pass;
use crate::protocol::Item;
use crate::time::Time;

/// SQL for after `FROM`: the members `m` whose key passes `test`, with their scopes `s`, among the scopes of `source`.
pub(super) fn memberships(source: &str, test: &str) -> String {
    let unscoped = format!("(SELECT id FROM scopes WHERE source = {source} AND name = '')");
    format!(
        "members m CROSS JOIN scopes s WHERE s.id = m.scope AND s.source = {source}
             AND (m.key {test} AND is_scoped OR m.key {test} AND m.scope = {unscoped})"
    )
}

/// A scope of source ?1, other than ?2, that holds the key of the member `own`.
fn other_holder() -> String {
    format!("(SELECT s.name FROM {} AND s.id <> ?2)", memberships("?1", "= own.key"))
}

impl Store {
    /// How many of the keys that its scope holds this pass has not seen.
    pub fn count_unseen(&self, pass: &Pass) -> Result<u64> {
        self.value("SELECT count(*) FROM members WHERE scope = ? AND pass <> ?", (pass.scope_id, pass.id))
    }
}

impl Tx<'_> {
    /// Returns how many of the keys this pass had not seen yet.
    pub fn see(&self, pass: &Pass, items: &[(String, Item)]) -> Result<u64> {
        let sql = "INSERT OR FAIL INTO members (scope, key, pass, misses, is_scoped) VALUES {(:scope, ?, :pass, 0, :is_scoped)}
                   ON CONFLICT DO UPDATE SET pass = :pass, misses = 0 WHERE pass <> :pass";
        let named = named_params! { ":scope": pass.scope_id, ":pass": pass.id, ":is_scoped": !pass.scope.is_empty() };
        Ok(self.execute_over(sql, named, items, |(key, _), row| row.fill(&[key]))? as u64)
    }

    /// For items that leave the cache. Their scopes lose their watermarks, since a pass for changes would not bring them back.
    pub(super) fn drop_members(&self, memberships: &str, params: impl Params) -> Result<()> {
        let sql = format!("SELECT m.scope, m.key FROM {memberships}");
        let mut scopes = BTreeSet::new();
        for (scope, key) in self.rows(&sql, params, |row| <(i64, String)>::try_from(row))? {
            self.execute("DELETE FROM members WHERE scope = ? AND key = ?", (scope, key))?;
            scopes.insert(scope);
        }
        scopes.into_iter().try_for_each(|scope| self.clear_watermark(scope))
    }

    /// After a finished pass: its scope loses the keys that have now been missed `misses` times in a row, and an item that
    /// no scope holds any more is gone. One that was fetched after the pass began is left for the next pass to judge.
    pub fn drop_missed(&self, source: i64, pass: &Pass, misses: u32, times: (Time, Time)) -> Result<()> {
        let sql = "UPDATE members SET misses = misses + 1 WHERE scope = ? AND pass <> ?";
        if self.execute(sql, (pass.scope_id, pass.id))? == 0 {
            return Ok(());
        }
        self.drop_lost(source, (pass.scope_id, &pass.scope), misses, pass.progress.first_request, times)
    }

    /// Drops a scope with its passes. An item that no other scope holds is gone.
    pub fn empty_scope(&self, source: i64, name: &str, times: (Time, Time)) -> Result<()> {
        let sql = "SELECT id FROM scopes WHERE source = ? AND name = ?";
        let Some(scope) = self.row(sql, (source, name), |row| row.get(0))? else { return Ok(()) };
        self.drop_lost(source, (scope, name), 0, i64::MAX, times)?;
        self.drop_scope(scope)
    }

    fn drop_lost(
        &self,
        source: i64,
        (scope, name): (i64, &str),
        misses: u32,
        first_request: i64,
        (now, expires): (Time, Time),
    ) -> Result<()> {
        let other_holder = other_holder();
        let lost = format!("SELECT key, {other_holder} AS holder FROM members own WHERE scope = ?2 AND misses >= ?3");
        self.execute(
            &format!(
                "UPDATE answers SET seq = ?4 + place, status = 2, fetched_ms = ?6, expires_ms = ?7, validator = NULL
                 FROM (SELECT key, row_number() OVER () AS place FROM ({lost}) WHERE holder IS NULL) lost
                 WHERE answers.seq = (SELECT seq FROM answers a WHERE a.source = ?1 AND a.key = lost.key) AND status <> 2 AND request < ?5"
            ),
            (source, scope, misses, self.last_seq()?, first_request, now, expires),
        )?;
        self.execute(
            &format!(
                "UPDATE answers SET scope = (SELECT holder FROM ({lost}) WHERE key = answers.key)
                 WHERE source = ?1 AND key IN (SELECT key FROM ({lost}) WHERE holder IS NOT NULL) AND scope = ?4"
            ),
            (source, scope, misses, name),
        )?;
        let sql = format!(
            "DELETE FROM members AS own WHERE scope = ?2 AND misses >= ?3 AND ({other_holder} IS NOT NULL
                 OR NOT EXISTS (SELECT 1 FROM answers WHERE source = ?1 AND key = own.key AND status <> 2))"
        );
        self.execute(&sql, (source, scope, misses)).map(drop)
    }
}

#[cfg(test)]
mod tests {
    use rusqlite::{Connection, StatementStatus};

    use super::other_holder;

    #[test]
    fn finding_a_keys_other_holder_takes_no_more_steps_among_more_scopes_and_keys() {
        let steps = |scopes: u32| {
            let database = Connection::open_in_memory().unwrap();
            let fill = format!(
                "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {scopes})
                 INSERT INTO scopes (id, source, name) SELECT i, 1, i FROM n;
                 INSERT INTO members (scope, key, pass, misses) SELECT id, name, 1, 0 FROM scopes;
                 INSERT INTO scopes (id, source, name) VALUES (0, 1, '');
                 INSERT INTO members (scope, key, pass, misses, is_scoped) SELECT 0, -id, 1, 0, 0 FROM scopes"
            );
            database.execute_batch(&[include_str!("../../schema.sql"), &fill].concat()).unwrap();
            let mut query =
                database.prepare(&format!("SELECT {} FROM members own WHERE scope = ?2", other_holder())).unwrap();
            assert_eq!(query.query_row((1, 1), |row| row.get::<_, Option<String>>(0)), Ok(None));
            query.get_status(StatementStatus::VmStep)
        };
        assert_eq!(steps(10), steps(1000));
    }
}
