//! What a worker does to its database unasked: folds in which keys `get` has read, and prunes.

use std::time::Duration;

use crate::store::{Result, Store, Sweep};
use crate::time::{HOUR, SECOND, Time};
use crate::work::Turn;

/// How often the notes of `get` are folded in. An idle worker takes a turn no less often.
const ROUND: Duration = Duration::from_secs(10);
/// Leaves most of the time to other work and other writers while a sweep is under way.
const BETWEEN_STEPS: Duration = Duration::from_millis(5);

#[derive(Default)]
pub struct Maintenance {
    round_at: Time,
    sweep: Sweep,
    step_at: Time,
}

impl Maintenance {
    pub fn load(store: &Store, now: Time) -> Result<Maintenance> {
        let mut sweep = store.sweep()?;
        if sweep.finished_at > now {
            sweep.finished_at = Time::EPOCH;
        }
        Ok(Maintenance { sweep, ..Maintenance::default() })
    }

    pub fn is_under_way(&self) -> bool {
        self.sweep.is_under_way()
    }

    pub fn run(&mut self, turn: &mut Turn) -> Result<()> {
        let (now, config) = (turn.now, turn.config);
        // A stand-in folds too, since some users never start another worker.
        if now >= self.round_at {
            turn.tx.fold_reads()?;
            turn.tx.note_size(now)?;
            self.round_at = now + ROUND;
        }
        if turn.terms.is_stand_in {
            return Ok(());
        }
        if now >= self.step_at {
            let keeps = turn.state.sources.iter().filter_map(|source| Some((source.target.id, source.config.keep?)));
            let keeps: Vec<_> = keeps.collect();
            let shortest = keeps.iter().map(|(_, keep)| *keep).chain(config.keep_requests).min();
            let pause = (shortest.unwrap_or(Duration::MAX) / 8).clamp(SECOND, HOUR * 3);
            if self.is_under_way() || now >= self.sweep.finished_at + pause {
                turn.tx.prune(&mut self.sweep, &keeps, config.keep_requests, now)?;
            }
            self.step_at = if self.is_under_way() { now + BETWEEN_STEPS } else { self.sweep.finished_at + pause };
        }
        turn.wake_by(self.round_at.min(self.step_at));
        Ok(())
    }
}
