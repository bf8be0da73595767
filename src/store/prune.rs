//! Applies `keep` and `keep_requests` in steps small enough for work to go on between them.
//!
//! A sweep walks each table by its primary key, so pruning needs no index that every write would pay for.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::members::memberships;
use super::{Json, Result, Store, Tx};
use crate::time::Time;

const ROWS_A_STEP: u32 = 2000;
/// Of each scope, however old. The last says when the next is due, and the others what a pass costs.
const PASSES_KEPT: u32 = 3;

/// The items of source ?1, after seq ?2 and up to ?3, that nothing has wanted since ?4. A pass wants all that its scope
/// holds, though one for changes brings few of them. A parent wants its children, though it seldom has them fetched.
fn unwanted() -> String {
    let held = memberships("?1", "= answers.key");
    format!("answers INDEXED BY answers_by_source WHERE source = ?1 AND seq > ?2 AND seq <= ?3 AND asked_ms < ?4
         AND NOT EXISTS (SELECT 1 FROM jobs WHERE jobs.source = ?1 AND jobs.key = answers.key)
         AND NOT (status <> 2 AND EXISTS (SELECT 1 FROM links WHERE links.source = ?1 AND name = coalesce(answers.scope, answers.key)))
         AND NOT EXISTS (SELECT 1 FROM {held} AND (
             SELECT state = 'running' OR finished_ms >= ?4 FROM passes p INDEXED BY passes_by_scope
             WHERE p.scope = m.scope AND state <> 'stalled' ORDER BY p.id DESC LIMIT 1))")
}

/// How far pruning has come. Stored, so that short runs finish it between them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Sweep {
    /// When the last one ended.
    pub finished_at: Time,
    /// Sources up to this id are done.
    source: i64,
    /// `None` once the next source's jobs are done.
    job_key: Option<String>,
    seq: i64,
    /// `Some` once its answers are done too.
    fields_key: Option<String>,
    is_under_way: bool,
}

impl Sweep {
    pub fn is_under_way(&self) -> bool {
        self.is_under_way
    }
}

impl Store {
    pub fn sweep(&self) -> Result<Sweep> {
        Ok(self
            .value::<Option<Json<Sweep>>>("SELECT sweep FROM meta", [])?
            .map(|Json(sweep)| sweep)
            .unwrap_or_default())
    }
}

impl Tx<'_> {
    /// Takes one step, and begins a sweep if none is under way. `keeps` has the id and `keep` of each source with one.
    pub fn prune(
        &self,
        sweep: &mut Sweep,
        keeps: &[(i64, Duration)],
        keep_requests: Option<Duration>,
        now: Time,
    ) -> Result<()> {
        if !sweep.is_under_way {
            *sweep = Sweep { job_key: Some(String::new()), is_under_way: true, ..Sweep::default() };
        }
        match keeps.iter().filter(|(source, _)| *source > sweep.source).min() {
            Some(&(source, keep)) => match (sweep.job_key.take(), sweep.fields_key.take()) {
                (Some(after), _) => sweep.job_key = self.prune_jobs(source, &after, now - keep, now)?,
                (None, None) => match self.prune_answers(source, sweep.seq, now - keep, now)? {
                    Some(seq) => sweep.seq = seq,
                    None => sweep.fields_key = Some(String::new()),
                },
                (None, Some(after)) => match self.prune_fields(source, &after, ROWS_A_STEP)? {
                    Some(key) => sweep.fields_key = Some(key),
                    None => (sweep.source, sweep.job_key, sweep.seq) = (source, Some(String::new()), 0),
                },
            },
            None if keep_requests.map_or(Ok(false), |keep| self.prune_history(now - keep))? => {}
            None => *sweep = Sweep { finished_at: now, ..Sweep::default() },
        }
        self.execute("UPDATE meta SET sweep = ?", [Json(sweep)]).map(drop)
    }

    /// Returns the key to go on after, if there is more.
    fn prune_jobs(&self, source: i64, after: &str, before: Time, now: Time) -> Result<Option<String>> {
        let sql = "SELECT CAST(max(key) AS BLOB) FROM (SELECT key FROM jobs WHERE source = ? AND key > ? ORDER BY key LIMIT ?)";
        let Some(last) = self.value::<Option<Vec<u8>>>(sql, (source, after, ROWS_A_STEP))? else {
            self.execute("DELETE FROM given_up WHERE source = ? AND failed_ms < ?", (source, before))?;
            return Ok(None);
        };
        let last = String::from_utf8_lossy(&last).into_owned();
        // A job for a set time has not had its chance until that time comes.
        let sql = "DELETE FROM jobs WHERE source = ?1 AND key > ?2 AND key <= ?3 AND asked_ms < ?4
                       AND (due_ms < ?4 OR is_automatic OR part IS NOT NULL) AND coalesce(waited_ms, 0) < ?5";
        let dropped = self.execute(sql, (source, after, &last, before, now))?;
        self.tally(source, "dropped_jobs", dropped as f64, now)?;
        Ok(Some(last).filter(|last| last.as_str() > after))
    }

    /// Returns the seq to go on after, if there is more.
    fn prune_answers(&self, source: i64, after: i64, before: Time, now: Time) -> Result<Option<i64>> {
        let sql = "SELECT max(seq) FROM (SELECT seq FROM answers WHERE source = ? AND seq > ? ORDER BY seq LIMIT ?)";
        let Some(last) = self.value::<Option<i64>>(sql, (source, after, ROWS_A_STEP))? else { return Ok(None) };
        self.execute("UPDATE meta SET last_seq = ?", [self.last_seq()?])?;
        let range = (source, after, last, before);
        let unwanted = unwanted();
        let keys = format!("IN (SELECT key FROM {unwanted} AND EXISTS (SELECT 1 FROM scopes WHERE source = ?1))");
        self.drop_members(&memberships("?1", &keys), range)?;
        // Their children are not gone, but are no longer spared by their own `keep`.
        let links = format!(
            "DELETE FROM links WHERE source IN (SELECT source FROM followers WHERE parent = ?1) AND parent IN (SELECT key FROM {unwanted})"
        );
        self.execute(&links, range)?;
        let dropped = self.execute(&format!("DELETE FROM {unwanted}"), range)?;
        self.tally(source, "dropped_items", dropped as f64, now)?;
        Ok(Some(last))
    }

    /// Returns whether there may be more.
    fn prune_history(&self, before: Time) -> Result<bool> {
        // The last row stays, so that no id is given twice.
        let sql = "DELETE FROM ledger WHERE id IN (
                       SELECT id FROM ledger WHERE started_at < ? AND outcome <> 'in_flight' AND id < ? LIMIT ?)";
        let requests = self.execute(sql, (before.sql_text(), self.next_request_id()? - 1, ROWS_A_STEP))?;
        let sql = "DELETE FROM passes WHERE id IN (
                       SELECT p.id FROM scopes s CROSS JOIN passes p
                       WHERE p.scope = s.id AND p.finished_ms < ?
                           AND p.id <= (SELECT id FROM passes WHERE scope = s.id ORDER BY id DESC LIMIT 1 OFFSET ?)
                       LIMIT ?)";
        Ok(requests > 0 || self.execute(sql, (before, PASSES_KEPT, ROWS_A_STEP))? > 0)
    }
}
