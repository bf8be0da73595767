//! The edits that commands make: pausing and resuming, retrying and cancelling jobs, and forgetting items.

use super::{Client, Named, Result, usage};
use crate::policy::{PassState, State};
use crate::store::Tx;
use crate::time::Time;
use crate::work::Family;

impl Client {
    pub fn pause(&self, target: &str) -> Result<()> {
        self.edit(target, |_, state, now| {
            state.pause(target, now);
            Ok(())
        })
    }

    /// Returns how many stalled downloads go on.
    pub fn resume(&self, target: &str) -> Result<usize> {
        self.edit(target, |tx, state, now| {
            let mut resumed = 0;
            for source in state.resume(target) {
                let source = state.sources[source].target.id;
                tx.release_jobs(source, now)?;
                for mut pass in tx.troubled_passes(source)? {
                    resumed += usize::from(pass.state == PassState::Stalled);
                    pass.resume(now);
                    tx.save_pass(&pass)?;
                }
            }
            Ok(resumed)
        })
    }

    /// Queues failed keys again; with none given, all of them. Returns how many there were.
    pub fn retry(&self, source: &str, keys: &[String]) -> Result<usize> {
        let (source, now) = (self.source(source)?, Time::now());
        self.for_keys(keys, |tx, key| tx.retry(source.id, key, self.caller.as_deref(), now))
    }

    /// Drops jobs; with no key given, all of them. Returns how many there were.
    pub fn cancel(&self, source: &str, keys: &[String]) -> Result<usize> {
        let source = self.source(source)?;
        self.for_keys(keys, |tx, key| tx.cancel(source.id, key))
    }

    /// Drops these scopes, or else these keys; with neither, all of the source. Their descendants go with them.
    /// Returns how many items of its own there were.
    pub fn forget(&self, source: &str, keys: &[String], scopes: &[String]) -> Result<usize> {
        let (Named { id, place, .. }, now) = (self.source(source)?, Time::now());
        let step = |forget: &dyn Fn(&Tx) -> crate::store::Result<usize>| {
            self.submit(|tx| {
                let count = forget(tx)?;
                Family::new(tx, &self.config, now).follow(place)?;
                Ok(count)
            })
        };
        match (keys, scopes) {
            ([], []) => {
                // A large source goes in parts, so that others can write in between. The last step takes all that is left.
                let (mut count, mut after, most) = (0, String::new(), self.rows_at_once());
                loop {
                    let keys = self.store.keys_after(id, &after, most)?;
                    let Some(last) = keys.get(most - 1) else {
                        return Ok(count + step(&|tx| tx.forget_source(id, now))?);
                    };
                    count += step(&|tx| tx.forget_keys(id, &keys, now))?;
                    after.clone_from(last);
                }
            }
            (keys, []) => step(&|tx| tx.forget_keys(id, keys, now)),
            (_, scopes) => step(&|tx| tx.forget_scopes(id, scopes, now)),
        }
    }

    fn for_keys(
        &self,
        keys: &[String],
        change: impl Fn(&Tx, Option<&str>) -> crate::store::Result<usize>,
    ) -> Result<usize> {
        Ok(self.submit(|tx| {
            if keys.is_empty() { change(tx, None) } else { keys.iter().map(|key| change(tx, Some(key))).sum() }
        })?)
    }

    /// Changes what the worker knows. One that is running loads it again at its next turn.
    fn edit<T>(&self, target: &str, change: impl FnOnce(&Tx, &mut State, Time) -> Result<T>) -> Result<T> {
        usage::target(&self.config, target)?;
        self.submit(|tx| {
            let now = Time::now();
            let mut state = tx.load_state(&self.config, now)?;
            let result = change(tx, &mut state, now)?;
            tx.save_state(&mut state, now)?;
            tx.note_edit()?;
            Ok(result)
        })
    }
}
