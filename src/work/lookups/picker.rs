//! Chooses which of a source's jobs go next, within one turn: the highest ranks of the two lanes,
//! in their shares. It reads only the heads of the queue's index.

use std::collections::VecDeque;
use std::hash::BuildHasher;

use foldhash::HashSet;
use foldhash::fast::FixedState;

use crate::budget::{CLOCK_SLACK, Lane, LaneShare, Ranking};
use crate::store::{ALONE, Job, Result, Shelf, Tx};
use crate::time::Time;

/// The keys of a source that are in flight. They are kept as hashes: a collision only makes one key wait for the other.
#[derive(Default)]
pub struct Busy {
    keys: HashSet<u64>,
}

impl Busy {
    pub fn has(&self, key: &str) -> bool {
        self.keys.contains(&FixedState::default().hash_one(key))
    }

    pub fn add(&mut self, key: &str) {
        self.keys.insert(FixedState::default().hash_one(key));
    }

    pub fn remove(&mut self, key: &str) {
        self.keys.remove(&FixedState::default().hash_one(key));
    }
}

/// What a pick reads from.
#[derive(Clone, Copy)]
pub struct Queue<'a> {
    pub store: &'a Tx<'a>,
    pub source: i64,
    pub busy: &'a Busy,
    pub now: Time,
    /// Automatic refreshes that came due later are left for another run.
    pub refresh_until: Time,
}

/// The due jobs of one shelf, read in ever larger helpings.
struct Cursor {
    shelf: Shelf,
    jobs: VecDeque<Job>,
    after: Option<(Time, String)>,
    helping: usize,
    is_at_end: bool,
}

impl Cursor {
    fn new(shelf: Shelf) -> Cursor {
        Cursor { shelf, jobs: VecDeque::new(), after: None, helping: 4, is_at_end: false }
    }

    fn head(&mut self, queue: Queue) -> Result<Option<&Job>> {
        // A job that someone waits for is on two shelves.
        while self.jobs.pop_front_if(|job| queue.busy.has(&job.key)).is_some() {}
        if self.jobs.is_empty() && !self.is_at_end {
            let after = self.after.as_ref().map(|(place, key)| (*place, key.as_str()));
            let scanned = queue.store.scan(
                (queue.source, self.shelf),
                after,
                queue.now,
                |key| queue.busy.has(key),
                |job| {
                    if job.automatic_since.is_none() || job.due <= queue.refresh_until {
                        self.jobs.push_back(job);
                    }
                    self.jobs.len() < self.helping
                },
            )?;
            queue.store.give_up_garbled(queue.source, &scanned.garbled, queue.now)?;
            self.is_at_end = scanned.is_at_end;
            self.after = self.jobs.back().map(|job| (self.shelf.place(job), job.key.clone()));
            self.helping = (self.helping * 2).min(256);
        }
        Ok(self.jobs.front())
    }
}

pub struct Picker {
    ranking: Ranking,
    waited: Cursor,
    /// For each lane, its classes from the heaviest down. Read when first needed.
    lanes: Option<[Vec<Cursor>; 2]>,
    /// No job that was set aside is due.
    has_no_groups: bool,
}

impl Default for Picker {
    fn default() -> Picker {
        Picker::new(Ranking::default())
    }
}

impl Picker {
    pub fn new(ranking: Ranking) -> Picker {
        Picker { ranking, waited: Cursor::new(Shelf::Waited), lanes: None, has_no_groups: false }
    }

    /// The next job that someone waits for, if it `fits`.
    pub fn waited(&mut self, queue: Queue, fits: impl FnOnce(&Job) -> bool) -> Result<Option<Job>> {
        self.waited.head(queue)?;
        Ok(self.waited.jobs.pop_front_if(|job| fits(job)))
    }

    /// The next job by rank, if it `fits`.
    pub fn ranked(
        &mut self,
        queue: Queue,
        (share, first_look): (&mut LaneShare, f64),
        fits: impl FnOnce(&Job) -> bool,
    ) -> Result<Option<Job>> {
        let (ranking, mut shared) = (self.ranking, *share);
        let [first_looks, refreshes] = self.lanes(queue)?;
        let cursor = match (highest(first_looks, ranking, queue)?, highest(refreshes, ranking, queue)?) {
            (Some(first), Some(refresh)) => {
                Some(if shared.next(first_look) == Lane::FirstLook { first } else { refresh })
            }
            (first, refresh) => first.or(refresh),
        };
        Ok(cursor.and_then(|cursor| cursor.jobs.pop_front_if(|job| fits(job))).inspect(|_| *share = shared))
    }

    /// Up to `limit` jobs of one part that is due. With `is_waited`, of one that someone waits for.
    pub fn group(&mut self, queue: Queue, shelf: Shelf, limit: usize, is_waited: bool) -> Result<Vec<Job>> {
        let (mut jobs, mut has_groups) = (Vec::<Job>::new(), false);
        if !self.has_no_groups {
            queue.store.scan(
                (queue.source, shelf),
                None,
                queue.now,
                |key| queue.busy.has(key),
                |job| {
                    has_groups = true;
                    match jobs.first() {
                        Some(first) if first.retry_group != job.retry_group || job.retry_group == Some(ALONE) => {
                            return false;
                        }
                        None if is_waited && job.waited_until <= Some(queue.now) => {}
                        _ => jobs.push(job),
                    }
                    jobs.len() < limit
                },
            )?;
            self.has_no_groups = !has_groups;
        }
        Ok(jobs)
    }

    /// One job that is due and has not failed, chosen by `seed` from both ends of the source's keys.
    pub fn anywhere(&mut self, queue: Queue, is_waited: bool, seed: u64) -> Result<Vec<Job>> {
        let mut jobs = queue.store.untried_jobs(queue.source, queue.now)?;
        jobs.retain(|job| {
            !queue.busy.has(&job.key)
                && job.automatic_since.is_none()
                && (!is_waited || job.waited_until > Some(queue.now))
        });
        Ok(seed.checked_rem(jobs.len() as u64).map(|place| jobs.swap_remove(place as usize)).into_iter().collect())
    }

    /// When the next job in a lane comes due. One that was asked for in the future shows that the clock has stepped back.
    pub fn next_due(&mut self, queue: Queue) -> Result<Time> {
        let mut next = Time::NEVER;
        for cursor in self.lanes(queue)?.iter().flatten() {
            if let Shelf::Class { lane, class, .. } = cursor.shelf {
                match queue.store.next_due(queue.source, lane, class, queue.now)? {
                    Some((_, asked)) if asked > queue.now + CLOCK_SLACK => {
                        return queue.store.follow_clock(queue.source, asked, queue.now).map(|()| queue.now);
                    }
                    job => next = next.min(job.map_or(Time::NEVER, |(due, _)| due)),
                }
            }
        }
        Ok(next)
    }

    fn lanes(&mut self, queue: Queue) -> Result<&mut [Vec<Cursor>; 2]> {
        let cursors = |lane| -> Result<Vec<Cursor>> {
            let shelf = |class| Shelf::Class { lane, class, is_newest_first: self.ranking.is_newest_first(class) };
            Ok(queue.store.classes(queue.source, lane)?.into_iter().map(shelf).map(Cursor::new).collect())
        };
        Ok(match &mut self.lanes {
            Some(lanes) => lanes,
            unread => unread.insert([cursors(Lane::FirstLook)?, cursors(Lane::Refresh)?]),
        })
    }
}

/// Of a lane's classes, heaviest first, the one whose head ranks highest. Those too light to hold it are not read.
fn highest<'a>(classes: &'a mut [Cursor], ranking: Ranking, queue: Queue) -> Result<Option<&'a mut Cursor>> {
    let (mut best, mut best_rank) = (None, f64::MIN);
    for cursor in classes {
        let Shelf::Class { lane, class, .. } = cursor.shelf else { continue };
        if best_rank >= ranking.ceiling(lane, class) {
            break;
        }
        let rank = cursor.head(queue)?.map(|job| ranking.rank(lane, job.weight, queue.now - job.due));
        if let Some(rank) = rank.filter(|rank| *rank > best_rank) {
            (best, best_rank) = (Some(cursor), rank);
        }
    }
    Ok(best)
}
