//! What `status` and `explain` ask: how much is queued, failed and spent.
//!
//! Jobs are counted from their indexes, and spend from its hourly sums.

use foldhash::HashMap;
use serde::Serialize;

use super::{Result, Store, hour_of};
use crate::budget::Lane;
use crate::config::add_money;
use crate::time::{HOUR, Time};

/// The jobs of one source, lane and weight class.
pub(super) const CLASS: &str =
    "jobs INDEXED BY jobs_by_rank WHERE source = ?1 AND lane = ?2 AND class = ?3 AND part IS NULL";
/// The most ledger rows that are read to split an hour exactly.
const MOST_ROWS_READ: u64 = 50_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Spent<Cost = f64> {
    pub requests: u64,
    pub cost: Cost,
    /// Of those that had a price.
    pub money: Option<f64>,
}

/// Settled requests since some moment, by the id of their account and by that of their source.
#[derive(Debug, Default)]
pub struct SpentSince {
    pub by_target: HashMap<i64, Spent>,
    /// The hour that the span begins in was too busy to read or has been pruned, so it is counted in proportion.
    pub is_estimate: bool,
}

impl std::ops::AddAssign for Spent {
    fn add_assign(&mut self, other: Spent) {
        self.requests += other.requests;
        self.cost += other.cost;
        self.money = add_money(self.money, other.money);
    }
}

impl Store {
    /// How many jobs are set aside after a failure, and when the first of them is due.
    pub fn count_set_aside(&self, source: i64) -> Result<(u64, Option<Time>)> {
        let sql =
            "SELECT count(*), min(due_ms) FROM jobs INDEXED BY jobs_set_aside WHERE source = ? AND part IS NOT NULL";
        Ok(self.statement(sql)?.query_row([source], |row| row.try_into())?)
    }

    /// The jobs of a class that stand between two places, each a due time and a key.
    pub fn count_between(&self, source: i64, (lane, class): (Lane, u32), [from, to]: [(Time, &str); 2]) -> Result<u64> {
        let sql = format!("SELECT count(*) FROM {CLASS} AND (due_ms, key) > (?4, ?5) AND (due_ms, key) < (?6, ?7)");
        self.value(&sql, (source, lane as u8, class, from.0, from.1, to.0, to.1))
    }

    /// The lane and weight class of a job that exists.
    pub fn shelf_of(&self, source: i64, key: &str) -> Result<(Lane, u32)> {
        let sql = "SELECT lane, class FROM jobs WHERE source = ? AND key = ?";
        let (is_refresh, class) = self.statement(sql)?.query_row((source, key), |row| row.try_into())?;
        Ok((if is_refresh { Lane::Refresh } else { Lane::FirstLook }, class))
    }

    /// The error of a job that was set aside until `due`.
    pub fn set_aside_error(&self, source: i64, due: Time) -> Result<Option<String>> {
        let sql = "SELECT error FROM jobs INDEXED BY jobs_set_aside WHERE source = ? AND due_ms = ? AND part IS NOT NULL LIMIT 1";
        Ok(self.row(sql, (source, due), |row| row.get(0))?.flatten())
    }

    pub fn has_waiters(&self, source: i64, now: Time) -> Result<bool> {
        self.value(
            "SELECT EXISTS (SELECT 1 FROM jobs INDEXED BY jobs_waited_for WHERE source = ? AND waited_ms > ?)",
            (source, now),
        )
    }

    pub fn is_pass_waited_for(&self, id: i64, now: Time) -> Result<bool> {
        self.value("SELECT waited_ms > ? FROM passes WHERE id = ?", (now, id))
    }

    pub fn count_failures(&self, source: i64) -> Result<u64> {
        self.value("SELECT count(*) FROM given_up WHERE source = ?", [source])
    }

    /// Whether the ledger still has every request of this hour, and few enough to read them one by one.
    pub fn is_legible(&self, hour: Time) -> Result<bool> {
        let (hour, next) = (hour_of(hour), hour_of(hour + HOUR));
        let summed: u64 = self.value("SELECT coalesce(sum(requests), 0) FROM spend WHERE hour = ?", [&hour])?;
        let kept = "SELECT count(*) FROM ledger WHERE started_at >= ? AND started_at < ?";
        Ok(summed <= MOST_ROWS_READ && self.value::<u64>(kept, (&hour, &next))? >= summed)
    }

    /// When the first request began, or its hour if the ledger cannot say.
    pub fn first_spent_at(&self) -> Result<Option<Time>> {
        match self.value("SELECT unixepoch(min(hour)) * 1000 FROM spend", [])? {
            Some(hour) if self.is_legible(hour)? => {
                self.value("SELECT unixepoch(min(started_at)) * 1000 FROM ledger", [])
            }
            hour => Ok(hour),
        }
    }

    pub fn spending(&self, since: Time) -> Result<SpentSince> {
        let hour = hour_of(since);
        let hour_ends = since.floor(HOUR) + HOUR;
        let mut spending = SpentSince::default();
        let mut add = |sql: &str, params: &[&str], share: f64| -> Result<()> {
            let mut sums = HashMap::<i64, Spent>::default();
            let mut select = self.statement(sql)?;
            let mut rows = select.query(rusqlite::params_from_iter(params))?;
            while let Some(row) = rows.next()? {
                let (account, source, requests, cost, money) = row.try_into()?;
                for target in [account, source] {
                    *sums.entry(target).or_default() += Spent { requests, cost, money };
                }
            }
            for (target, Spent { requests, cost, money }) in sums {
                let requests = (requests as f64 * share).round() as u64;
                let part = Spent { requests, cost: cost * share, money: money.map(|money| money * share) };
                *spending.by_target.entry(target).or_default() += part;
            }
            Ok(())
        };
        add("SELECT account, source, requests, cost, money FROM spend WHERE hour > ?", &[&hour], 1.0)?;

        let (first, last) = (since.sql_text(), hour_ends.sql_text());
        let is_estimate = !self.is_legible(since.floor(HOUR))?;
        if is_estimate {
            let share = (hour_ends - since).div_duration_f64(HOUR);
            add("SELECT account, source, requests, cost, money FROM spend WHERE hour = ?", &[&hour], share)?;
        } else {
            let sql = "SELECT account, coalesce(source, 0), 1, cost, money FROM ledger
                       WHERE started_at >= ? AND started_at < ? AND outcome <> 'in_flight'";
            add(sql, &[&first, &last], 1.0)?;
        }
        Ok(SpentSince { is_estimate, ..spending })
    }
}
