//! Reads the heads of `jobs` in the order of its indexes. Nothing here scans or sorts the queue.

use rusqlite::Row;

use super::{Json, Result, Store};
use crate::budget::Lane;
use crate::policy::History;
use crate::time::Time;

/// The retry group of jobs that each go alone.
pub const ALONE: i64 = -1;

/// A job, as far as picking it goes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Job {
    pub key: String,
    pub due: Time,
    pub caller: Option<String>,
    /// On a shelf of first looks only the index is read. This is then the least weight of the class, and the fields after
    /// `is_first_look` are empty.
    pub weight: u64,
    pub is_first_look: bool,
    /// When it was last enqueued, if only `refresh` wants it.
    pub automatic_since: Option<Time>,
    pub waited_until: Option<Time>,
    /// The column `part`. Jobs that were set aside together share it, and are sent again together.
    pub retry_group: Option<i64>,
    pub history: History,
}

/// A run of jobs that an index keeps in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shelf {
    /// The jobs of a lane and weight class, by when they came due.
    Class {
        lane: Lane,
        class: u32,
        is_newest_first: bool,
    },
    /// By when their waiters give up.
    Waited,
    /// Set aside after a failure, the last to come due first.
    NewestRetries,
    OldestRetries,
}

/// How a scan of a shelf ended.
pub struct Scanned {
    pub is_at_end: bool,
    /// The keys that it passed over because they are not UTF-8, for `Tx::give_up_garbled`.
    pub garbled: Vec<Vec<u8>>,
}

const COLUMNS: &str = "key, due_ms, caller, weight, iif(is_automatic, asked_ms, NULL), waited_ms, part, retries, attempts, failed, lane = 0, evidence";
/// How many jobs at each end of a source's keys are looked at for one that has not failed.
const SAMPLED: u32 = 2000;

impl Shelf {
    /// Takes the source, the present, and the place of the job to go on after.
    pub fn query(self) -> String {
        let (columns, index, rest) = match self {
            Shelf::Class { lane, is_newest_first, .. } => (
                if lane == Lane::FirstLook { "key, due_ms, caller" } else { COLUMNS },
                "jobs_by_rank",
                if is_newest_first {
                    "part IS NULL AND lane = ?5 AND class = ?6 AND (due_ms, key) < (coalesce(?3, ?2 + 1), ?4)
                     ORDER BY due_ms DESC, key DESC"
                } else {
                    "part IS NULL AND lane = ?5 AND class = ?6 AND (due_ms, key) > (coalesce(?3, -1 << 63), ?4) AND due_ms <= ?2
                     ORDER BY due_ms, key"
                },
            ),
            Shelf::Waited => (
                COLUMNS,
                "jobs_waited_for",
                "waited_ms IS NOT NULL AND (waited_ms, key) > (coalesce(?3, ?2), ?4) AND due_ms <= ?2 AND part IS NULL
                 ORDER BY waited_ms, key",
            ),
            Shelf::NewestRetries => (
                COLUMNS,
                "jobs_set_aside",
                "part IS NOT NULL AND due_ms <= ?2 ORDER BY due_ms DESC, part DESC, key DESC",
            ),
            Shelf::OldestRetries => {
                (COLUMNS, "jobs_set_aside", "part IS NOT NULL AND due_ms <= ?2 ORDER BY due_ms, part, key")
            }
        };
        format!("SELECT {columns} FROM jobs INDEXED BY {index} WHERE source = ?1 AND {rest}")
    }

    /// Where a job stands on this shelf, beside its key.
    pub fn place(self, job: &Job) -> Time {
        if self == Shelf::Waited { job.waited_until.unwrap_or_default() } else { job.due }
    }
}

impl Store {
    /// The due jobs that have not failed, of the first and the last by key.
    pub fn untried_jobs(&self, source: i64, now: Time) -> Result<Vec<Job>> {
        let end = |order| format!("SELECT * FROM (SELECT * FROM jobs WHERE source = ?1 ORDER BY key {order} LIMIT ?3)");
        let sql = format!(
            "SELECT {COLUMNS} FROM ({} UNION {}) j WHERE due_ms <= ?2 AND coalesce(retries, 0) = 0
                AND NOT EXISTS (SELECT 1 FROM given_up g WHERE g.source = ?1 AND g.key = j.key)",
            end("ASC"),
            end("DESC")
        );
        let read = |row: &Row| row.get_ref(0)?.as_str().ok().map(|key| job(row, key, Shelf::Waited)).transpose();
        Ok(self.rows(&sql, (source, now, SAMPLED), read)?.into_iter().flatten().collect())
    }

    /// The weight classes in which a lane has jobs, heaviest first.
    pub fn classes(&self, source: i64, lane: Lane) -> Result<Vec<u32>> {
        let mut below = self.statement(
            "SELECT max(class) FROM jobs INDEXED BY jobs_by_rank WHERE source = ? AND lane = ? AND class < ? AND part IS NULL",
        )?;
        let mut classes = Vec::new();
        while let Some(class) =
            below.query_row((source, lane as u8, classes.last().unwrap_or(&64)), |row| row.get(0))?
        {
            classes.push(class);
        }
        Ok(classes)
    }

    /// When the next job of a class comes due, after `now`, and when it was asked for.
    pub fn next_due(&self, source: i64, lane: Lane, class: u32, now: Time) -> Result<Option<(Time, Time)>> {
        let sql = "SELECT due_ms, asked_ms FROM jobs INDEXED BY jobs_by_rank
                   WHERE source = ? AND lane = ? AND class = ? AND due_ms > ? AND part IS NULL ORDER BY due_ms LIMIT 1";
        self.row(sql, (source, lane as u8, class, now), |row| row.try_into())
    }

    /// When the next job that was set aside comes due, after `now`.
    pub fn next_retry(&self, source: i64, now: Time) -> Result<Option<Time>> {
        let sql = "SELECT min(due_ms) FROM jobs INDEXED BY jobs_set_aside WHERE source = ? AND due_ms > ? AND part IS NOT NULL";
        self.value(sql, (source, now))
    }

    pub fn has_jobs(&self, source: i64) -> Result<bool> {
        self.value("SELECT EXISTS (SELECT 1 FROM jobs WHERE source = ?)", [source])
    }

    /// Gives the shelf's due jobs that follow `after` and are not `is_busy`, for as long as `take` asks for more.
    pub fn scan(
        &self,
        (source, shelf): (i64, Shelf),
        after: Option<(Time, &str)>,
        now: Time,
        is_busy: impl Fn(&str) -> bool,
        mut take: impl FnMut(Job) -> bool,
    ) -> Result<Scanned> {
        let (place, key) = (after.map(|(place, _)| place), after.map_or("", |(_, key)| key));
        let mut select = self.statement(&shelf.query())?;
        let mut rows = match shelf {
            Shelf::Class { lane, class, .. } => select.query((source, now, place, key, lane as u8, class))?,
            Shelf::Waited => select.query((source, now, place, key))?,
            Shelf::NewestRetries | Shelf::OldestRetries => select.query((source, now))?,
        };
        let (mut garbled, mut is_at_end) = (Vec::new(), true);
        while let Some(row) = rows.next()? {
            // A shell can insert text in another encoding, which no request could carry.
            let bytes = row.get_ref(0)?.as_bytes().map_err(rusqlite::Error::from)?;
            match str::from_utf8(bytes) {
                Err(_) => garbled.push(bytes.to_owned()),
                Ok(key) if is_busy(key) || take(job(row, key, shelf)?) => {}
                Ok(_) => {
                    is_at_end = false;
                    break;
                }
            }
        }
        Ok(Scanned { is_at_end, garbled })
    }
}

fn job(row: &Row, key: &str, shelf: Shelf) -> rusqlite::Result<Job> {
    let caller = row.get_ref(2)?.as_bytes_or_null()?.map(|bytes| String::from_utf8_lossy(bytes).into_owned());
    let job = Job { key: key.to_owned(), due: row.get(1)?, caller, ..Job::default() };
    if let Shelf::Class { lane: Lane::FirstLook, class, .. } = shelf {
        return Ok(Job { weight: 1 << class, is_first_look: true, ..job });
    }
    let count = |column| row.get::<_, Option<u32>>(column).map(Option::unwrap_or_default);
    let (after_failure, evidence) = (row.get::<_, Option<i64>>(9)?.unwrap_or(0), row.get::<_, Option<Json<_>>>(11)?);
    let history = History {
        retries: count(7)?,
        attempts: count(8)?,
        after_failure,
        evidence: evidence.map(|Json(it)| it).unwrap_or_default(),
    };
    Ok(Job {
        is_first_look: row.get(10)?,
        weight: row.get(3)?,
        automatic_since: row.get(4)?,
        waited_until: row.get(5)?,
        retry_group: row.get(6)?,
        history,
        ..job
    })
}
