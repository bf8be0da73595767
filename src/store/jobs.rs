//! `jobs`: setting aside, releasing and cancelling. `enqueue`, `picks` and `cache` do the rest.

use super::{Json, Result, Store, Tx};
use crate::budget::CLOCK_SLACK;
use crate::policy::History;
use crate::time::Time;

/// How one job stands, for whoever waits for it.
#[derive(Clone, Debug, PartialEq)]
pub struct JobState {
    pub due: Time,
    pub weight: u64,
    /// Cleared when it is answered.
    pub waited_until: Option<Time>,
    pub is_set_aside: bool,
    /// Failures in a row, and of these its own.
    pub retries: u32,
    pub attempts: u32,
    pub error: Option<String>,
}

impl Store {
    pub fn job(&self, source: i64, key: &str) -> Result<Option<JobState>> {
        let sql =
            "SELECT due_ms, weight, waited_ms, part IS NOT NULL, coalesce(retries, 0), coalesce(attempts, 0), error
                   FROM jobs WHERE source = ? AND key = ?";
        self.row(sql, (source, key), |row| {
            let (due, weight, waited_until, is_set_aside, retries, attempts, error) = row.try_into()?;
            Ok(JobState { due, weight, waited_until, is_set_aside, retries, attempts, error })
        })
    }
}

impl Tx<'_> {
    /// Takes the keys out of their lanes until `due`, to be sent with the others of their `retry_group`. A job that is due
    /// later stays as it is: a page or an import has answered it meanwhile.
    pub fn set_aside(
        &self,
        source: i64,
        keys: &[String],
        (retry_group, due): (i64, Time),
        history: History,
        error: &str,
    ) -> Result<()> {
        let mut update = self.statement(
            "UPDATE jobs SET part = ?1, due_ms = ?2, retries = ?3, attempts = max(coalesce(attempts, 0), ?4), failed = ?5,
                 error = ?6, evidence = ?9
             WHERE source = ?7 AND key = ?8 AND (part IS NOT NULL OR due_ms <= ?2)",
        )?;
        for key in keys {
            update.execute((
                retry_group,
                due,
                history.retries,
                history.attempts,
                history.after_failure,
                error,
                source,
                key,
                Json(history.evidence),
            ))?;
        }
        Ok(())
    }

    /// Makes a job that was set aside due by `due`.
    pub fn bring_forward(&self, source: i64, key: &str, due: Time) -> Result<()> {
        let sql = "UPDATE jobs SET due_ms = min(due_ms, ?) WHERE source = ? AND key = ? AND part IS NOT NULL";
        self.execute(sql, (due, source, key)).map(drop)
    }

    /// Puts all that was set aside back in its lane, due now.
    pub fn release_jobs(&self, source: i64, now: Time) -> Result<()> {
        let sql = "UPDATE jobs INDEXED BY jobs_set_aside
                   SET part = NULL, due_ms = min(due_ms, ?), retries = NULL, failed = NULL, error = NULL, evidence = NULL
                   WHERE source = ? AND part IS NOT NULL";
        self.execute(sql, (now, source)).map(drop)
    }

    /// Puts one job back in its lane, due now, whatever it was waiting for.
    pub fn release_job(&self, source: i64, key: &str, now: Time) -> Result<()> {
        let sql = "UPDATE jobs SET part = NULL, due_ms = min(due_ms, ?) WHERE source = ? AND key = ?";
        self.execute(sql, (now, source, key)).map(drop)
    }

    /// Someone waits for these jobs until then.
    pub fn wait_for_jobs(&self, source: i64, keys: &[String], until: Time) -> Result<()> {
        let sql = "UPDATE jobs SET waited_ms = max(coalesce(waited_ms, 0), ?)
                   WHERE source = ? AND key IN (SELECT value FROM json_each(?))";
        self.execute(sql, (until, source, Json(keys))).map(drop)
    }

    /// Whoever was to wait until `deadline` has left early, so these jobs are background work now.
    pub fn stop_waiting(&self, source: i64, deadline: Time) -> Result<()> {
        self.execute("UPDATE jobs SET waited_ms = NULL WHERE source = ? AND waited_ms = ?", (source, deadline))
            .map(drop)
    }

    /// After the clock has stepped back: what was fetched in the future is stale, what was asked for then counts from now
    /// instead, and what was due at a time that the clock had `reached` stays due.
    pub fn follow_clock(&self, source: i64, reached: Time, now: Time) -> Result<()> {
        self.execute(
            "UPDATE answers SET expires_ms = min(expires_ms, ?2), asked_ms = min(asked_ms, ?2)
             WHERE source = ?1 AND fetched_ms > ?3",
            (source, now, now + CLOCK_SLACK),
        )?;
        self.execute(
            "UPDATE jobs SET asked_ms = min(asked_ms, ?2), waited_ms = waited_ms - max(0, asked_ms - ?2), due_ms = CASE
                 WHEN part IS NOT NULL THEN min(due_ms, ?2)
                 WHEN is_automatic THEN coalesce((SELECT expires_ms FROM cache WHERE source = ?1 AND key = jobs.key), ?2)
                 WHEN due_ms <= ?3 THEN min(due_ms, ?2)
                 ELSE due_ms - max(0, asked_ms - ?2) END
             WHERE source = ?1 AND max(due_ms, asked_ms) > ?2",
            (source, now, reached),
        )?;
        let sql = "UPDATE passes SET due_ms = ?2 WHERE source = ?1 AND state = 'running' AND due_ms > ?2";
        self.execute(sql, (source, now)).map(drop)
    }

    /// Drops one job, or with no key all of them. Returns how many there were.
    pub fn cancel(&self, source: i64, key: Option<&str>) -> Result<usize> {
        let count = match key {
            Some(key) => self.execute("DELETE FROM jobs WHERE source = ? AND key = ?", (source, key)),
            None => self.execute("DELETE FROM jobs WHERE source = ?", [source]),
        }?;
        self.drop_unused_fields(source, key).map(|()| count)
    }
}
