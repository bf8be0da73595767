//! Puts keys into `jobs` a batch at a time.
//!
//! These are the rules of the `admit` trigger in `schema.sql`, which explains them. A trigger runs for each row, and is
//! a third as fast as a statement over an array of keys. A property test holds the two equal.

use std::rc::Rc;

use rusqlite::types::Value;
use rusqlite::{ToSql, named_params};

use super::{Result, Tx};
use crate::input::MAX_WEIGHT;
use crate::time::Time;

const INSERT: &str =
    "INSERT INTO jobs (source, key, lane, weight, due_ms, asked_ms, is_automatic, forced, waited_ms, caller)";

/// The keys of the batch that have an answer, so that each is looked up once.
const ANSWERED: &str = "CREATE TEMP TABLE IF NOT EXISTS answered (key, weight, expiry, has_job)";

/// The batch. A weight is the one that all keys share, or else the key's own 13 digits of `:weights`, since two arrays
/// cannot be joined by place.
const BATCH: &str = "
    WITH batch (value, weight) AS (
        SELECT value, coalesce(:weight, CAST(substr(:weights, 13 * rowid - 12, 13) AS INTEGER)) FROM rarray(:keys))";

const LOOK_UP: &str = "
    INSERT INTO answered (key, weight, expiry, has_job)
    SELECT value, weight, iif(fetched_ms > :now + 5000, :now, expires_ms),
        :has_jobs AND EXISTS (SELECT 1 FROM jobs WHERE source = :source AND key = value)
    FROM batch CROSS JOIN cache WHERE source = :source AND key = value AND NOT is_forgotten";

const FIRST_LOOKS: &str = "
    SELECT :source, value, 0, weight, :due, :now, 0, :forced, :waited, :caller FROM batch
    WHERE value NOT IN (SELECT key FROM answered)";

const REFRESHES: &str = "
    SELECT :source, key, 1, weight,
        CASE WHEN NOT :forced AND expiry > :due THEN expiry WHEN :due > :now THEN :due ELSE min(expiry, :due) END,
        :now, NOT :forced AND expiry > max(:due, :now), :forced, :waited, :caller
    FROM answered
    WHERE :forced OR expiry <= max(:due, :now) OR has_job OR (SELECT refreshes FROM sources WHERE id = :source)";

const MERGE: &str = "
    ON CONFLICT (source, key) DO UPDATE SET
        weight = min(weight + excluded.weight, 1000000000000),
        due_ms = CASE WHEN part IS NULL THEN min(due_ms, excluded.due_ms) ELSE due_ms END,
        asked_ms = excluded.asked_ms,
        is_automatic = is_automatic AND excluded.is_automatic,
        forced = max(forced, excluded.forced),
        waited_ms = coalesce(max(waited_ms, excluded.waited_ms), waited_ms, excluded.waited_ms),
        caller = coalesce(caller, excluded.caller)";

const NOTE_ASKED: &str = "
    UPDATE answers SET asked_ms = :now, read_ms = :now
    WHERE source = (SELECT id FROM sources WHERE id = :source AND (is_pruned OR download_hash IS NOT NULL))
        AND key IN rarray(:keys)";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Force {
    #[default]
    No,
    /// Even if its answer is fresh. A request already in flight will do.
    Again,
    /// By a request that has not left yet, as after a change notice.
    Anew,
}

/// The terms on which keys are queued.
#[derive(Clone, Copy, Debug, Default)]
pub struct Enqueue<'a> {
    pub force: Force,
    /// `None` is now.
    pub due: Option<Time>,
    /// Someone waits for the answers until then.
    pub waited_until: Option<Time>,
    pub caller: Option<&'a str>,
}

impl Tx<'_> {
    /// Takes keys with their weights. Quickest when they are sorted.
    pub fn enqueue(&self, source: i64, keys: Vec<(String, u64)>, terms: Enqueue, now: Time) -> Result<()> {
        let forced = match terms.force {
            Force::No => 0,
            Force::Again => 1,
            Force::Anew => self.next_request_id()?,
        };
        let due = terms.due.unwrap_or(now);
        let has_answers: bool = self.value("SELECT EXISTS (SELECT 1 FROM answers WHERE source = ?)", [source])?;
        self.execute(ANSWERED, [])?;
        let weight =
            keys.first().map(|(_, first)| *first).filter(|first| keys.iter().all(|(_, weight)| weight == first));
        let weights =
            keys.iter().filter(|_| weight.is_none()).map(|(_, weight)| format!("{:013}", MAX_WEIGHT.min(*weight)));
        let weights = String::from_iter(weights).into_bytes();
        let array = Rc::new(Vec::from_iter(keys.into_iter().map(|(key, _)| Value::Text(key))));
        let values = named_params! {
            ":source": source, ":weight": weight, ":weights": weights, ":forced": forced, ":due": due, ":now": now,
            ":waited": terms.waited_until, ":caller": terms.caller, ":has_jobs": self.has_jobs(source)?,
        };
        let execute = |parts: &[&str]| self.execute_with_keys(&parts.concat(), &array, values);
        let answered = if has_answers { execute(&[BATCH, LOOK_UP])? } else { 0 };
        if answered < array.len() {
            execute(&[BATCH, INSERT, FIRST_LOOKS, MERGE])?;
        }
        if answered > 0 {
            execute(&[INSERT, REFRESHES, MERGE])?;
            let hits = self.value("SELECT count(*) FROM answered WHERE NOT ? AND expiry > ?", (forced, now))?;
            self.tally(source, "hits", hits, now)?;
            self.execute("DELETE FROM answered", [])?;
        }
        if has_answers {
            execute(&[NOTE_ASKED])?;
        }
        Ok(())
    }

    /// Binds those of `:keys` and the `values` that the statement names.
    fn execute_with_keys(&self, sql: &str, keys: &Rc<Vec<Value>>, values: &[(&str, &dyn ToSql)]) -> Result<usize> {
        let mut statement = self.statement(sql)?;
        if let Some(place) = statement.parameter_index(":keys")? {
            statement.raw_bind_parameter(place, keys.clone())?;
        }
        for (name, value) in values {
            if let Some(place) = statement.parameter_index(name)? {
                statement.raw_bind_parameter(place, value)?;
            }
        }
        Ok(statement.raw_execute()?)
    }
}
