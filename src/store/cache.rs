//! Stores answers. That also settles their jobs and clears their failures, wherever they came from.

use std::borrow::Cow;

use rusqlite::named_params;

use super::answers::StoredValidator;
use super::batch::Places;
use super::{Json, Result, Tx};
use crate::config::Source;
use crate::protocol::Item;
use crate::time::Time;

/// An answer on its way into the cache.
#[derive(Clone)]
pub struct Fetched<'a> {
    pub key: &'a str,
    pub item: Cow<'a, Item>,
    /// The request's id, or for an import the id that the next request will get.
    pub request: i64,
    /// The account that got it, unless it was imported.
    pub account: Option<i64>,
    /// The hash of the request in the config that it answers.
    pub origin: u64,
    pub scope: Option<&'a str>,
}

/// From so many keys on, their jobs are deleted more quickly as one range.
const LEAST_RANGE: usize = 8;

/// A job is answered unless it was forced after the request left, or is meant for a time that the answer will not last to.
const IS_ANSWERED: &str = "forced <= ?3 AND (due_ms <= max(?4, asked_ms) OR part IS NOT NULL OR is_automatic OR (NOT forced AND due_ms < ?5))";

/// An item that has turned missing keeps its last body, unless that may be another tenant's or other fields'.
const BODY: &str = "coalesce(excluded.body, (SELECT answers.body FROM origins o
    WHERE o.source = :source AND o.id = answers.origin AND o.ended_ms IS NULL AND answers.is_superseded IS NULL))";

impl Tx<'_> {
    /// Of two answers for one key, the one that was asked for later wins.
    pub fn cache(&self, id: i64, source: &Source, answers: &[Fetched], now: Time) -> Result<()> {
        let answers = &*self.still_wanted(id, source, answers)?;
        self.upsert_answers(id, source, answers, now)?;
        if self.has_failures(id)? {
            let sql = "DELETE FROM given_up WHERE source = :source AND key IN ({?})
                       AND forced <= (SELECT request FROM answers a WHERE a.source = :source AND a.key = given_up.key)";
            self.execute_over(sql, named_params! { ":source": id }, answers, |answer, row| row.fill(&[&answer.key]))?;
        }
        if self.has_jobs(id)? { self.settle_jobs(id, source, answers, now) } else { Ok(()) }
    }

    /// Leaves out those whose keys were given other fields while the request was out. Their jobs go again.
    fn still_wanted<'a, 'b>(&self, id: i64, source: &Source, all: &'a [Fetched<'b>]) -> Result<Cow<'a, [Fetched<'b>]>> {
        let mut wanted = Cow::Borrowed(all);
        if !source.fields().is_empty() {
            for (at, answer) in all.iter().enumerate().rev() {
                if self.is_superseded(id, answer.key, answer.request)? {
                    wanted.to_mut().remove(at);
                }
            }
        }
        Ok(wanted)
    }

    fn upsert_answers(&self, id: i64, source: &Source, answers: &[Fetched], now: Time) -> Result<()> {
        // `keep` counts from when someone asked, which an automatic refresh must not put off.
        let asked = match (source.keep, source.refresh, &source.download) {
            (Some(_), Some(_), None) => {
                "coalesce((SELECT j.asked_ms FROM jobs j WHERE j.source = :source AND j.key = excluded.key AND is_automatic), :now)"
            }
            _ => ":now",
        };
        let is_same = format!("status = excluded.status AND body IS {BODY}");
        // To assign a row its own `seq` would move it and its index entries, so rows that stay the same go apart.
        let updates =
            [(String::new(), ""), (format!("seq = excluded.seq, status = excluded.status, body = {BODY},"), "NOT")];
        let (named, mut seq, mut stored) = (named_params! { ":source": id, ":now": now }, self.last_seq()?, 0);
        let mut bind = |Fetched { key, item, request, account, origin, scope }: &Fetched, row: Places| {
            let expires = now + item.ttl;
            let validator =
                item.validator.clone().map(|validator| Json(StoredValidator { validator, account: *account }));
            seq += 1;
            row.fill(&[&seq, key, &item.is_found, &expires, request, scope, &validator, &item.body, &(*origin as i64)])
        };
        for (change, not) in updates {
            let sql = format!(
                "INSERT OR FAIL INTO answers (source, fetched_ms, asked_ms, seq, key, status, expires_ms, request, scope, validator, body, origin)
                 VALUES {{(:source, :now, :now, ?, ?, ?, ?, ?, ?, ?, ?, ?)}}
                 ON CONFLICT (source, key) DO UPDATE SET {change}
                     fetched_ms = :now, expires_ms = excluded.expires_ms, asked_ms = max(asked_ms, {asked}),
                     request = excluded.request, scope = coalesce(excluded.scope, scope), validator = excluded.validator,
                     origin = excluded.origin, is_superseded = NULL
                 WHERE request <= excluded.request AND {not} ({is_same})",
            );
            stored += self.execute_over(&sql, named, answers, &mut bind)?;
            if stored == answers.len() {
                break;
            }
        }
        Ok(())
    }

    /// A job that stays is now a refresh: the next automatic one if it was answered, else due as it was, but with no back-off.
    fn settle_jobs(&self, id: i64, source: &Source, answers: &[Fetched], now: Time) -> Result<()> {
        let finish = |keys| {
            self.statement(&format!("DELETE FROM jobs WHERE source = ?1 AND key {keys} AND {IS_ANSWERED} AND (?6 IS NULL OR asked_ms + ?6 < ?5)"))
        };
        let (mut finish_one, mut finish_range) = (finish("= ?2")?, finish("BETWEEN ?2 AND ?7")?);
        let mut keep = self.statement(&format!(
            "UPDATE jobs SET lane = 1, weight = max(1, weight / 2),
                 due_ms = CASE WHEN {IS_ANSWERED} THEN ?5 WHEN part IS NULL THEN due_ms ELSE min(due_ms, ?4) END,
                 is_automatic = ({IS_ANSWERED}), forced = iif({IS_ANSWERED}, 0, forced), waited_ms = NULL,
                 part = NULL, retries = NULL, attempts = NULL, failed = NULL, error = NULL, evidence = NULL
             WHERE source = ?1 AND key = ?2"
        ))?;
        let refresh_ms = source.refresh.map(|refresh| (Time::EPOCH + refresh).millis());
        for run in answers.chunk_by(|a, b| (a.request, a.item.ttl) == (b.request, b.item.ttl)) {
            let (request, expires) = (run[0].request, now + run[0].item.ttl);
            if run.len() >= LEAST_RANGE && refresh_ms.is_none() && self.are_neighbours(id, run)? {
                let (first, last) = (run[0].key, run[run.len() - 1].key);
                if finish_range.execute((id, first, request, now, expires, refresh_ms, last))? == run.len() {
                    continue;
                }
            }
            for Fetched { key, .. } in run {
                if finish_one.execute((id, key, request, now, expires, refresh_ms))? == 0 {
                    keep.execute((id, key, request, now, expires))?;
                }
            }
        }
        Ok(())
    }

    /// Whether these are the keys of consecutive jobs, as those of a batch are if they were queued together.
    fn are_neighbours(&self, id: i64, answers: &[Fetched]) -> Result<bool> {
        let mut select = self.statement("SELECT key FROM jobs WHERE source = ? AND key >= ? ORDER BY key")?;
        let mut jobs = select.query((id, answers[0].key))?;
        for answer in answers {
            if jobs.next()?.is_none_or(|job| job.get_ref_unwrap(0) != answer.key.into()) {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
