//! Copies the WAL into the database's file on a thread of its own, while the scheduler goes on with its turns.
//!
//! The scheduler's connection still makes its automatic checkpoints, since only one that no commit overtakes lets the
//! WAL begin again. But it finds little left to copy.

use std::thread::{self, JoinHandle};

use crossbeam_channel::Sender;

use crate::store::{Result, Store};

/// Each checkpoint takes two syncs, so a few pages are not worth one.
const LEAST_PAGES: i64 = 800;

/// Its thread starts when it is first needed, and so never in a short run.
#[derive(Default)]
pub struct Checkpointer(Option<(Sender<()>, JoinHandle<()>)>);

impl Checkpointer {
    /// A failure only leaves more to the automatic checkpoint.
    pub fn note_commit(&mut self, store: &Store) {
        if !store.pages_to_checkpoint().is_ok_and(|pages| pages >= LEAST_PAGES) {
            return;
        }
        if self.0.is_none() {
            let ((sender, commits), path) = (crossbeam_channel::bounded(0), store.path().to_owned());
            let work = move || -> Result<()> {
                let store = Store::attach(&path)?;
                commits.iter().try_for_each(|()| store.checkpoint().map(drop))
            };
            let run =
                move || work().unwrap_or_else(|error| log::debug!("no more checkpoints in the background: {error}"));
            self.0 = thread::Builder::new().name("checkpointer".into()).spawn(run).ok().map(|thread| (sender, thread));
        }
        self.0.iter().for_each(|(sender, _)| _ = sender.try_send(()));
    }
}

/// Waits for its connection to close, so that the worker leaves no WAL behind.
impl Drop for Checkpointer {
    fn drop(&mut self) {
        if let Some((sender, thread)) = self.0.take() {
            drop(sender);
            thread.join().ok();
        }
    }
}
