//! Copies the WAL into the database's file on a thread of its own, while the writer goes on.
//!
//! The writer's connection still makes its automatic checkpoints, since only one that no commit overtakes lets the
//! WAL begin again. But it finds little left to copy.

use std::path::Path;
use std::thread::{self, JoinHandle};

use crossbeam_channel::{Receiver, Sender};

use super::{Result, Store};

/// Each checkpoint takes two syncs, so fewer pages are not worth one.
const LEAST_PAGES: i64 = 800;

/// Its thread starts when it is first needed, and so never in a short run.
#[derive(Default)]
pub struct Checkpointer(Option<(Sender<()>, JoinHandle<Result<()>>)>);

impl Checkpointer {
    /// Does not wait. A failure only leaves more to the automatic checkpoint.
    pub fn note_commit(&mut self, store: &Store) {
        if !store.pages_to_checkpoint().is_ok_and(|pages| pages >= LEAST_PAGES) {
            return;
        }
        if let Some((sender, _)) = &self.0 {
            sender.try_send(()).ok();
            return;
        }
        let (sender, commits) = crossbeam_channel::bounded(0);
        let path = store.path().to_owned();
        let thread = thread::Builder::new().name("checkpointer".into()).spawn(move || run(&path, &commits));
        self.0 = thread.ok().map(|thread| (sender, thread));
    }
}

/// Waits for its connection to close, so that no WAL is left behind.
impl Drop for Checkpointer {
    fn drop(&mut self) {
        if let Some((sender, thread)) = self.0.take() {
            drop(sender);
            thread.join().ok();
        }
    }
}

fn run(database: &Path, commits: &Receiver<()>) -> Result<()> {
    let store = Store::attach(database)?;
    loop {
        store.checkpoint().inspect_err(|error| log::debug!("a checkpoint failed: {error}")).ok();
        if commits.recv().is_err() {
            return Ok(());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_commit_is_copied_and_a_small_one_is_left() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(&folder.path().join("eke.db")).unwrap();
        store.connection().execute_batch("PRAGMA wal_autocheckpoint = 0").unwrap();
        for (bytes, is_copied) in [(100_000, false), (5_000_000, true)] {
            store.connection().execute("UPDATE meta SET config_path = randomblob(?)", [bytes]).unwrap();
            Checkpointer::default().note_commit(&store);
            assert_eq!(store.pages_to_checkpoint().unwrap() == 0, is_copied, "{bytes} bytes");
        }
    }
}
