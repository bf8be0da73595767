//! Care of the database as a file: finding damage, measuring the room on its disk, and giving back what its WAL took.

use std::fs;
use std::os::unix::fs::MetadataExt;

use super::{Result, Store, StoreError, Tx, hour_of, shared_file};
use crate::time::Time;

/// Reading this much takes about ten milliseconds.
const SMALL_BYTES: u64 = 2 << 20;
/// An idle worker leaves a smaller WAL alone, since writing over a file is quicker than growing it.
const IDLE_WAL_BYTES: u64 = 4 << 20;
/// A commit writes each page that it changes to the WAL, so it needs room even if it adds nothing.
const COMMIT_BYTES: (u64, u64) = (256 << 10, 8 << 20);
/// Even a short answer brings rows for its keys and its request.
const LEAST_ANSWER_BYTES: u64 = 32 << 10;
const RECENT_REQUESTS: u32 = 1000;

impl Store {
    /// The bytes of new data that the disk can still take. Unlimited where the file system does not say.
    pub fn room(&self) -> Result<u64> {
        let disk = rustix::fs::statvfs(self.connection.path().unwrap_or_default());
        let Some(disk) = disk.ok().filter(|disk| disk.f_blocks > 0) else { return Ok(u64::MAX) };
        let (used, reusable) = self.size()?;
        // A checkpoint may copy all of the WAL into the database's file.
        let spoken_for = self.wal_bytes() + used.clamp(COMMIT_BYTES.0, COMMIT_BYTES.1);
        let free = disk.f_bavail.saturating_mul(disk.f_frsize).saturating_sub(spoken_for);
        // New data is written twice: to the WAL, and then to pages that are reused or added.
        Ok(free.min(free.midpoint(reusable)))
    }

    /// The bytes of the database that hold data, and those that deleted rows have left for reuse.
    pub fn size(&self) -> Result<(u64, u64)> {
        let (page, pages): (u64, u64) = (self.value("PRAGMA page_size", [])?, self.value("PRAGMA page_count", [])?);
        let reusable: u64 = self.value("PRAGMA freelist_count", [])?;
        Ok((pages.saturating_sub(reusable) * page, reusable * page))
    }

    /// The last size that was noted in the week up to `time`, or else the first after it, with its hour.
    pub fn size_around(&self, time: Time) -> Result<Option<(Time, f64)>> {
        let sql = "SELECT unixepoch(hour) * 1000, amount FROM tallies
                   WHERE hour > datetime(?1, '-7 days') AND what = 'database_bytes'
                   ORDER BY hour > ?1, abs(unixepoch(hour) - unixepoch(?1)) LIMIT 1";
        self.row(sql, [hour_of(time)], |row| row.try_into())
    }

    /// The room that an answer is expected to need: that of the largest among the latest.
    pub fn answer_bytes(&self) -> Result<u64> {
        let sql = "SELECT coalesce(max(bytes), 0) FROM (SELECT bytes FROM ledger ORDER BY id DESC LIMIT ?)";
        Ok(self.value::<u64>(sql, [RECENT_REQUESTS])?.max(LEAST_ANSWER_BYTES))
    }

    pub fn is_small(&self) -> bool {
        fs::metadata(&self.path).is_ok_and(|file| file.len() <= SMALL_BYTES)
    }

    /// Changes when the file at its path is deleted or replaced.
    pub fn file_id(&self) -> Option<u64> {
        fs::metadata(&self.path).ok().map(|file| file.ino())
    }

    /// Reads the whole file.
    pub fn verify(&self) -> Result<()> {
        let fault = match self.value::<String>("PRAGMA quick_check(1)", []) {
            Ok(verdict) if verdict == "ok" => return Ok(()),
            Ok(verdict) => verdict.lines().last().unwrap_or_default().to_owned(),
            Err(error) if error.is_passing() => return Err(error),
            Err(error) => error.to_string(),
        };
        let problem = format!("is damaged ({fault}); restore it, or set `database` to a new file");
        Err(StoreError::Unusable { path: self.path.clone(), problem })
    }

    pub fn wal_bytes(&self) -> u64 {
        fs::metadata(shared_file(&self.path, "wal")).map_or(0, |file| file.len())
    }

    /// SQLite cuts back a WAL only on a later write, which an idle worker may not make for days.
    pub fn shrink_wal(&self) -> Result<()> {
        if self.wal_bytes() > IDLE_WAL_BYTES { self.empty_wal() } else { Ok(()) }
    }

    /// How many pages of the WAL are not in the database's file yet.
    pub(super) fn pages_to_checkpoint(&self) -> Result<i64> {
        Ok(self.statement("PRAGMA wal_checkpoint(NOOP)")?.query_row([], pages_left)?)
    }

    /// Copies what it can of the WAL into the database's file, and waits for nobody. Returns whether that was all.
    pub(super) fn checkpoint(&self) -> Result<bool> {
        Ok(self.statement("PRAGMA wal_checkpoint(PASSIVE)")?.query_row([], pages_left)? == 0)
    }

    /// Moves the WAL's content into the database, and gives its room back to the disk.
    pub fn empty_wal(&self) -> Result<()> {
        // This keeps writers out while it waits for readers, so it is tried only when there seem to be none.
        if self.checkpoint()? {
            self.value::<i64>("PRAGMA wal_checkpoint(TRUNCATE)", [])?;
        }
        Ok(())
    }
}

impl Tx<'_> {
    /// Records the database's size, once in each hour.
    pub fn note_size(&self, now: Time) -> Result<()> {
        let sql = "INSERT OR IGNORE INTO tallies (hour, target, what, amount) VALUES (?, 0, 'database_bytes', ?)";
        self.execute(sql, (hour_of(now), self.size()?.0)).map(drop)
    }
}

/// Reads the result of a checkpoint.
fn pages_left(row: &rusqlite::Row) -> rusqlite::Result<i64> {
    Ok(row.get::<_, i64>(1)? - row.get::<_, i64>(2)?)
}
