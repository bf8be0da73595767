//! `displaced`: found items that a run of missing answers has overwritten, kept until that run is confirmed.

use super::{Enqueue, Force, Json, Result, Store, Tx};
use crate::time::Time;

const KEPT: &str = "source, key, fetched_ms, expires_ms, asked_ms, request, scope, validator, body, origin";

impl Store {
    pub fn newest_found(&self, source: i64, most: usize) -> Result<Vec<String>> {
        self.found_up_to(source, i64::MAX, most)
    }

    fn found_up_to(&self, source: i64, seq: i64, most: usize) -> Result<Vec<String>> {
        let sql = "SELECT key FROM answers INDEXED BY answers_by_source WHERE source = ? AND seq <= ? AND status = 1
                   ORDER BY seq DESC LIMIT ?";
        self.rows(sql, (source, seq, most), |row| row.get(0))
    }

    /// Keys that are found, or were until this run: the newest, then one at each of the `shares` of the way through the
    /// cache, then the displaced. Some may be equal.
    pub fn some_found<const N: usize>(&self, source: i64, shares: [f64; N]) -> Result<Vec<String>> {
        let (last, newest) = (self.last_seq()?, self.newest_found(source, N)?);
        let mut keys = Vec::from_iter(newest.first().cloned());
        for share in shares.into_iter().filter(|_| newest.len() == N) {
            keys.extend(self.found_up_to(source, (last as f64 * share) as i64, 1)?);
        }
        keys.extend(newest);
        keys.extend(self.rows("SELECT key FROM displaced WHERE source = ? LIMIT ?", (source, N), |row| row.get(0))?);
        Ok(keys)
    }
}

impl Tx<'_> {
    /// Returns how many of the keys were found.
    pub fn keep_displaced(&self, source: i64, keys: &[String]) -> Result<usize> {
        let sql = format!(
            "INSERT OR REPLACE INTO displaced ({KEPT}) SELECT {KEPT} FROM answers
             WHERE source = ? AND key IN (SELECT value FROM json_each(?)) AND status = 1 AND is_superseded IS NULL"
        );
        self.execute(&sql, (source, Json(keys)))
    }

    pub fn drop_displaced(&self, source: i64) -> Result<()> {
        self.execute("DELETE FROM displaced WHERE source = ?", [source]).map(drop)
    }

    /// Undoes the missing answers that were stored after `seq`, or those of them that one account got, and queues their keys.
    pub fn take_back_missing(&self, source: i64, seq: i64, account: Option<i64>, now: Time) -> Result<()> {
        self.execute("UPDATE meta SET last_seq = ?", [self.last_seq()?])?;
        let sql = "DELETE FROM answers WHERE source = ?1 AND seq > ?2 AND status = 0
                       AND (?3 IS NULL OR ?3 = (SELECT account FROM ledger WHERE id = request)) RETURNING key";
        let keys = self.rows(sql, (source, seq, account), |row| Ok((row.get(0)?, 1)))?;
        let sql = format!(
            "INSERT OR IGNORE INTO answers (seq, status, {KEPT})
             SELECT ?2 + row_number() OVER (), 1, {KEPT} FROM displaced WHERE source = ?1"
        );
        self.execute(&sql, (source, self.last_seq()?))?;
        // What other accounts have turned missing may have to be taken back later.
        let sql = "DELETE FROM displaced WHERE source = ?1
                       AND NOT EXISTS (SELECT 1 FROM answers a WHERE a.source = ?1 AND a.key = displaced.key AND status = 0)";
        self.execute(sql, [source])?;
        let sql = "UPDATE jobs SET lane = 0, is_automatic = 0, due_ms = min(due_ms, ?3)
                   WHERE source = ?1 AND key IN (SELECT value ->> 0 FROM json_each(?2))
                       AND NOT EXISTS (SELECT 1 FROM answers a WHERE a.source = ?1 AND a.key = jobs.key)";
        self.execute(sql, (source, Json(&keys), now))?;
        self.enqueue(source, keys, Enqueue { force: Force::Again, ..Enqueue::default() }, now)
    }
}
