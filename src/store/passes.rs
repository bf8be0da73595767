//! `passes`, `scopes` and `positions`: downloads, and where each stands.

use foldhash::HashSet;
use rusqlite::{Params, params};

use super::{Json, Result, Store, Tx, named};
use crate::config::{Download, Source, stable_hash};
use crate::policy::{Cascade, History, Pass, PassState, Progress};
use crate::protocol::Position;
use crate::time::Time;

/// Of a child's running passes, and of its stalled ones.
const MOST_LISTED: u32 = 5;
/// `doctor` looks at no more of a source's scopes.
const MOST_EXAMINED: u32 = 5000;

impl Store {
    pub fn pass(&self, id: i64) -> Result<Option<Pass>> {
        Ok(self.passes("p.id = ?", [id])?.pop())
    }

    pub fn last_pass(&self, source: i64, scope: &str) -> Result<Option<Pass>> {
        Ok(self.passes("s.source = ? AND s.name = ? ORDER BY p.id DESC LIMIT 1", (source, scope))?.pop())
    }

    pub fn pass_before(&self, pass: &Pass) -> Result<Option<Pass>> {
        Ok(self.passes("p.scope = ? AND p.id < ? ORDER BY p.id DESC LIMIT 1", (pass.scope_id, pass.id))?.pop())
    }

    /// The last finished pass of each scope, if it finished at `since` or later.
    pub fn last_finished_passes(&self, source: i64, since: Time) -> Result<Vec<Pass>> {
        let rest = "p.finished_ms >= ?2 AND p.id IN (
            SELECT (SELECT id FROM passes WHERE scope = scopes.id AND state = 'done' ORDER BY id DESC LIMIT 1)
            FROM scopes WHERE source = ?1 LIMIT ?3)";
        self.passes(rest, (source, since, MOST_EXAMINED))
    }

    /// The passes that are running or stalled.
    pub fn open_passes(&self, source: i64) -> Result<Vec<Pass>> {
        self.passes("s.source = ? AND p.state <> 'done'", [source])
    }

    /// The open passes whose last page has failed, or that have stalled.
    pub fn troubled_passes(&self, source: i64) -> Result<Vec<Pass>> {
        self.passes("s.source = ? AND p.state <> 'done' AND (error NOT NULL OR retries > 0)", [source])
    }

    /// As `open_passes`, each with how many more in its state it stands for. Of a child's, which may be very many,
    /// only the first few are given.
    pub fn listed_passes(&self, id: i64, source: &Source) -> Result<Vec<(Pass, u64)>> {
        if source.from.is_none() {
            return Ok(self.open_passes(id)?.into_iter().map(|pass| (pass, 0)).collect());
        }
        let mut listed = Vec::new();
        for state in [PassState::Stalled, PassState::Running].map(<&str>::from) {
            let chosen = "FROM passes INDEXED BY one_open_pass WHERE state <> 'done' AND source = ?1 AND state = ?2";
            let count: u64 = self.value(&format!("SELECT count(*) {chosen}"), (id, state))?;
            let first = format!("p.id IN (SELECT id {chosen} ORDER BY error IS NULL, id LIMIT ?3)");
            let passes = self.passes(&first, (id, state, MOST_LISTED))?;
            let last = passes.len() as u64;
            listed.extend(
                passes.into_iter().zip(1..).map(|(pass, at)| (pass, if at == last { count - last } else { 0 })),
            );
        }
        Ok(listed)
    }

    /// How many pages and items a source's finished passes have had, on average.
    pub fn usual_pass(&self, source: i64) -> Result<(f64, f64)> {
        let sql = "SELECT coalesce(avg(pages), 1), coalesce(avg(items), 1) FROM (
                       SELECT pages, items FROM scopes s CROSS JOIN passes p
                       WHERE s.source = ? AND p.scope = s.id AND state = 'done' LIMIT ?)";
        Ok(self.statement(sql)?.query_row((source, MOST_EXAMINED), |row| row.try_into())?)
    }

    /// The scopes with no open pass whose last full one began by `time`, and the earliest such time of the others.
    pub fn scopes_by_full_pass(&self, source: i64, time: Time) -> Result<(Vec<String>, Option<Time>)> {
        const IS_OPEN: &str = "EXISTS (SELECT 1 FROM passes WHERE scope = scopes.id AND state <> 'done')";
        let overdue = format!("SELECT name FROM scopes WHERE source = ? AND full_ms <= ? AND NOT {IS_OPEN}");
        let oldest = format!("SELECT min(full_ms) FROM scopes WHERE source = ? AND (full_ms > ? OR {IS_OPEN})");
        Ok((self.rows(&overdue, (source, time), |row| row.get(0))?, self.value(&oldest, (source, time))?))
    }

    /// The running pass that is due first, leaving out the `busy` ones, and those that nobody waits for at `waited_at`.
    pub fn next_pass(&self, source: i64, busy: &HashSet<i64>, waited_at: Option<Time>) -> Result<Option<Pass>> {
        let sql = "SELECT id FROM passes WHERE source = ? AND state = 'running' AND waited_ms >= ? ORDER BY due_ms";
        let mut select = self.statement(sql)?;
        let mut ids = select.query_map((source, waited_at.unwrap_or_default()), |row| row.get(0))?;
        let id = ids.find(|id| !id.as_ref().is_ok_and(|id| busy.contains(id))).transpose()?;
        id.map_or(Ok(None), |id| self.pass(id))
    }

    pub fn has_pass_with(&self, scope: i64, request_hash: u64) -> Result<bool> {
        let sql = "SELECT count(*) FROM passes WHERE scope = ? AND progress -> 'request_hash' = ?";
        self.value(sql, (scope, Json(request_hash)))
    }

    fn passes(&self, rest: &str, params: impl Params) -> Result<Vec<Pass>> {
        let sql = format!(
            "SELECT p.id, p.scope, s.name, state, pages, items, total, cost, started_ms, finished_ms, due_ms, error, caller,
                 retries, attempts, failed, progress, coalesce(evidence, '{{}}')
             FROM passes p JOIN scopes s ON s.id = p.scope WHERE {rest}"
        );
        self.rows(&sql, params, |row| {
            Ok(Pass {
                id: row.get(0)?,
                scope_id: row.get(1)?,
                scope: row.get(2)?,
                state: named(row, 3)?,
                pages: row.get(4)?,
                items: row.get(5)?,
                total: row.get(6)?,
                cost: row.get(7)?,
                started_at: row.get(8)?,
                finished_at: row.get(9)?,
                due: row.get(10)?,
                error: row.get(11)?,
                caller: row.get(12)?,
                history: History {
                    retries: row.get(13)?,
                    attempts: row.get(14)?,
                    after_failure: row.get(15)?,
                    evidence: row.get::<_, Json<_>>(17)?.0,
                },
                progress: row.get::<_, Json<_>>(16)?.0,
            })
        })
    }
}

impl Tx<'_> {
    /// `is_full` ignores the watermark that an earlier pass left for `since`.
    pub fn start_pass(
        &self,
        source: (i64, &Download),
        scope: &str,
        is_full: bool,
        caller: Option<&str>,
        now: Time,
    ) -> Result<i64> {
        let cascade = Cascade { began: self.next_request_id()?, is_full: false };
        self.start_pass_in(cascade, source, scope, is_full, caller, now)
    }

    /// Any pass is a full one once `full_every` has gone by.
    pub fn start_pass_in(
        &self,
        mut cascade: Cascade,
        (source, download): (i64, &Download),
        scope: &str,
        is_full: bool,
        caller: Option<&str>,
        now: Time,
    ) -> Result<i64> {
        self.execute("INSERT OR IGNORE INTO scopes (source, name, full_ms) VALUES (?, ?, ?)", (source, scope, now))?;
        let sql = "SELECT id, iif(since_hash = ?, since_ms, NULL), coalesce(since_sample, ''), full_ms FROM scopes
                   WHERE source = ? AND name = ?";
        let (scope_id, watermark, sample, full_at): (i64, Option<Time>, String, Time) =
            self.statement(sql)?.query_row((download.request.hash as i64, source, scope), |row| row.try_into())?;
        cascade.is_full |= download.full_every.is_some_and(|period| now >= full_at + period);
        let watermark = watermark.filter(|_| !is_full && !cascade.is_full).map(|time| (time, sample.as_str()));
        let progress = Progress {
            cascade,
            is_listed: download.is_scoped && download.scopes.iter().any(|listed| listed == scope),
            first_request: self.next_request_id()?,
            ..Progress::new(download, watermark, now)
        };
        self.value(
            "INSERT INTO passes (source, scope, state, started_ms, due_ms, caller, progress) VALUES (?1, ?2, 'running', ?3, ?3, ?4, ?5)
             RETURNING id",
            (source, scope_id, now, caller, Json(progress)),
        )
    }

    pub fn save_pass(&self, pass: &Pass) -> Result<()> {
        let Pass { id, pages, items, total, cost, finished_at, due, error, history, .. } = pass;
        let (state, progress) = (<&str>::from(pass.state), Json(&pass.progress));
        let total = total.map(|total| total.min(i64::MAX as u64));
        self.execute(
            "UPDATE passes SET pages = ?, items = ?, total = ?, cost = ?, finished_ms = ?, due_ms = ?, error = ?,
                 retries = ?, attempts = ?, failed = ?, progress = ?, evidence = ?
             WHERE id = ?",
            params![
                pages,
                items,
                total,
                cost,
                finished_at,
                due,
                error,
                history.retries,
                history.attempts,
                history.after_failure,
                progress,
                Json(history.evidence),
                id
            ],
        )?;
        // Apart, since assigning even the same state rewrites an index.
        self.execute("UPDATE passes SET state = ?1 WHERE id = ?2 AND state <> ?1", (state, id))?;
        if pass.state == PassState::Done {
            self.execute("DELETE FROM positions WHERE pass = ?", [id])?;
        }
        if pass.state == PassState::Done && pass.progress.cascade.is_full {
            self.execute("UPDATE scopes SET full_ms = ? WHERE id = ?", (pass.started_at, pass.scope_id))?;
        }
        Ok(())
    }

    /// Notes the expected cost of a page that is about to leave, in case its answer is lost with the worker.
    pub fn expect_page(&self, id: i64, cost: f64) -> Result<()> {
        self.execute("UPDATE passes SET flying_cost = ? WHERE id = ?", (cost, id)).map(drop)
    }

    pub fn charge_page(&self, id: i64, cost: f64) -> Result<()> {
        self.execute("UPDATE passes SET cost = cost + ?, flying_cost = 0 WHERE id = ?", (cost, id)).map(drop)
    }

    pub fn charge_lost_pages(&self) -> Result<()> {
        let sql =
            "UPDATE passes SET cost = cost + flying_cost, flying_cost = 0 WHERE state = 'running' AND flying_cost > 0";
        self.execute(sql, []).map(drop)
    }

    pub fn wait_for_pass(&self, id: i64, until: Time) -> Result<()> {
        self.execute("UPDATE passes SET waited_ms = ? WHERE id = ?", (until, id)).map(drop)
    }

    /// Its items stay in the cache, and its cost in the ledger.
    pub fn discard_pass(&self, id: i64) -> Result<()> {
        self.execute("DELETE FROM positions WHERE pass = ?", [id])?;
        self.execute("DELETE FROM passes WHERE id = ?", [id]).map(drop)
    }

    /// As `discard_pass`, for all of a source's unfinished passes. Returns how many there were.
    pub fn discard_open_passes(&self, source: i64) -> Result<usize> {
        const OPEN: &str = "passes INDEXED BY one_open_pass WHERE state <> 'done' AND source = ?";
        self.execute(&format!("DELETE FROM positions WHERE pass IN (SELECT id FROM {OPEN})"), [source])?;
        self.execute(&format!("DELETE FROM {OPEN}"), [source])
    }

    /// For a scope whose fields have changed, so that its watermark and its position may be another collection's.
    pub fn reset_scope(&self, source: i64, name: &str) -> Result<()> {
        let Some(pass) = self.last_pass(source, name)? else { return Ok(()) };
        self.drop_pages(&pass)?;
        self.clear_watermark(pass.scope_id)?;
        if pass.state == PassState::Done { Ok(()) } else { self.discard_pass(pass.id) }
    }

    /// Returns whether the pass has been at this position of its query before.
    pub fn visit(&self, pass: &Pass, position: &Position) -> Result<bool> {
        let place = (pass.progress.query.number, position);
        let (pass, hash) = (pass.id, stable_hash(&serde_json::to_vec(&place).unwrap_or_default()) as i64);
        Ok(self.execute("INSERT OR IGNORE INTO positions (pass, hash) VALUES (?, ?)", (pass, hash))? == 0)
    }

    pub fn move_watermark(&self, pass: &Pass, watermark: Time, sample: &str) -> Result<()> {
        let sql = "UPDATE scopes SET since_ms = iif(since_hash = ?3, max(since_ms, ?1), ?1), since_sample = ?2, since_hash = ?3 WHERE id = ?4";
        self.execute(sql, (watermark, sample, pass.progress.request_hash as i64, pass.scope_id)).map(drop)
    }

    /// For a scope that has lost items, which a pass for changes would never bring back.
    pub fn clear_watermark(&self, scope: i64) -> Result<()> {
        self.execute("UPDATE scopes SET since_ms = NULL, since_hash = NULL WHERE id = ?", [scope])?;
        let sql = "UPDATE passes SET progress = json_set(progress, '$.has_gaps', json('true')) WHERE scope = ? AND state <> 'done'";
        self.execute(sql, [scope]).map(drop)
    }
}
