//! What eke is measured against: simpler orders, and a bound that no order can pass.
//!
//! These are models with no database. They know exact weights, and renew an answer in the minute in which it expires, so
//! any doubt goes in their favour.

use std::collections::{BTreeMap, BTreeSet};
use std::iter::successors;

use eke::budget::LaneShare;

use super::day::{Hits, Scenario};
use super::traffic::{is_bad, key};

/// As in `examples/mirror`, with times in minutes.
const CHECKS_A_MINUTE: usize = 120 * 60;
const FIRST_LOOK: f64 = 0.6;
const REFRESH: usize = 20;
const TTL: usize = 60;
const BAD_TTL: usize = 360;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Yardstick {
    /// No lanes.
    FirstInFirstOut,
    /// In lanes, with the heaviest first look first.
    WeightTimesOverdue,
    Weight,
    /// No lanes.
    HeaviestFirst,
}

use Yardstick::{FirstInFirstOut, HeaviestFirst, Weight, WeightTimesOverdue};

/// In the order of `Queue::sorted`.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Job {
    weight: u64,
    due: usize,
    address: u32,
    asked: usize,
    is_refresh: bool,
}

impl Job {
    /// It was asked for only while its answer was fresh, and not lately.
    fn has_lapsed(&self, now: usize) -> bool {
        self.is_refresh && self.asked <= self.due && self.asked + REFRESH < now
    }
}

struct Queue {
    order: Yardstick,
    jobs: BTreeMap<u32, Job>,
    /// For each lane. An order with no lanes uses only the first.
    sorted: [BTreeSet<Job>; 2],
}

impl Queue {
    fn lane_of(&mut self, job: &Job) -> &mut BTreeSet<Job> {
        &mut self.sorted[usize::from(job.is_refresh && matches!(self.order, WeightTimesOverdue | Weight))]
    }

    fn add(&mut self, new: Job) {
        let job =
            self.remove(new.address).map_or(new, |old| Job { weight: old.weight + new.weight, due: old.due, ..new });
        self.jobs.insert(job.address, job);
        self.lane_of(&job).insert(job);
    }

    fn remove(&mut self, address: u32) -> Option<Job> {
        let job = self.jobs.remove(&address)?;
        self.lane_of(&job).take(&job)
    }

    /// The lane's best job that is still wanted. Of equals the oldest is best, so only the oldest of each weight can be.
    fn head(&mut self, lane: usize, now: usize) -> Option<Job> {
        loop {
            let jobs = &self.sorted[lane];
            let heavier = |job: &&Job| jobs.range(Job { weight: job.weight + 1, ..Job::default() }..).next();
            let best = *successors(jobs.first(), heavier).filter(|job| job.due <= now).max_by_key(|job| {
                let waited = (now + 1 - job.due) as u64;
                match self.order {
                    FirstInFirstOut => (waited, 0),
                    WeightTimesOverdue if job.is_refresh => (job.weight * waited, waited),
                    WeightTimesOverdue | Weight | HeaviestFirst => (job.weight, waited),
                }
            })?;
            if !best.has_lapsed(now) {
                return Some(best);
            }
            self.remove(best.address);
        }
    }
}

fn ttl(address: u32) -> usize {
    if is_bad(&key(address)) { BAD_TTL } else { TTL }
}

fn checks_in(minutes: usize, scenario: Scenario) -> usize {
    (minutes * CHECKS_A_MINUTE).div_ceil(scenario.scale)
}

impl Yardstick {
    pub const ALL: [Yardstick; 4] = [FirstInFirstOut, WeightTimesOverdue, Weight, HeaviestFirst];

    pub fn play(self, scenario: Scenario) -> Hits {
        let mut queue = Queue { order: self, jobs: BTreeMap::new(), sorted: Default::default() };
        let (mut hits, mut fresh_until, mut share) = (Hits::default(), BTreeMap::new(), LaneShare::default());
        for (now, seen) in scenario.traffic().into_iter().enumerate() {
            if now == scenario.warm_up_hours * 60 {
                hits = Hits::default();
            }
            for (address, count) in seen {
                let until = fresh_until.get(&address).copied();
                hits.add(until.map(|until| now <= until), count);
                queue.add(Job {
                    weight: count,
                    due: until.unwrap_or(now),
                    address,
                    asked: now,
                    is_refresh: until.is_some(),
                });
            }
            for _ in checks_in(now, scenario)..checks_in(now + 1, scenario) {
                let job = match [0, 1].map(|lane| queue.head(lane, now)) {
                    [Some(first_look), Some(refresh)] => [first_look, refresh][share.next(FIRST_LOOK) as usize],
                    [Some(job), None] | [None, Some(job)] => job,
                    [None, None] => break,
                };
                queue.remove(job.address);
                fresh_until.insert(job.address, now + ttl(job.address));
            }
        }
        hits
    }
}

/// The percentage of hits that no scheduler can pass, even one that knows all future traffic and has no lanes or pace.
/// Like any other, it can check an address only once that has been reported.
///
/// Put a price, in hits, on a check, and let each address have the checks that gain most beyond their price. Any schedule
/// within the allowance answers at most that gain plus the price of the whole allowance. That holds at every price, so
/// the least such sum is a bound too.
pub fn upper_bound(scenario: Scenario) -> f64 {
    let start = scenario.warm_up_hours * 60;
    let (mut answerable, mut total) = (BTreeMap::<u32, Vec<(usize, u64)>>::new(), 0);
    for (minute, seen) in scenario.traffic().into_iter().enumerate() {
        for (address, hits) in seen {
            let hits = if minute < start { 0 } else { hits };
            total += hits;
            answerable.entry(address).and_modify(|later| later.push((minute, hits))).or_default();
        }
    }
    // The last checks of the warm-up still answer hits after it. A full bucket holds one more.
    let allowance = checks_in(scenario.hours * 60 + start.min(BAD_TTL), scenario) as u64 + 1;
    let at_price = |price| -> u64 {
        let gains = answerable.iter().map(|(address, hits)| best_gain(hits, ttl(*address), price));
        gains.sum::<u64>() + price * allowance
    };
    // The sum is convex in the price, so it is least where it stops falling.
    let price = (0..).find(|price| at_price(price + 1) >= at_price(*price)).unwrap();
    100.0 * at_price(price) as f64 / total as f64
}

/// The most that checks can gain on one address's hits, by minute. No check is worse for being put off to the next hit.
fn best_gain(hits: &[(usize, u64)], ttl: usize, price: u64) -> u64 {
    let (mut gain_from, mut end, mut covered) = (vec![0; hits.len() + 1], hits.len(), 0);
    for (at, (minute, count)) in hits.iter().enumerate().rev() {
        covered += count;
        while hits[end - 1].0 >= minute + ttl {
            end -= 1;
            covered -= hits[end].1;
        }
        gain_from[at] = u64::max(gain_from[at + 1], (covered + gain_from[end]).saturating_sub(price));
    }
    gain_from[0]
}

#[test]
fn the_best_gain_is_that_of_the_best_of_all_plans() {
    for seed in 0..200 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let hits: Vec<_> = (0..8).map(|minute| (minute, rng.u64(..6))).filter(|(_, count)| *count > 0).collect();
        let (ttl, price) = (rng.usize(1..5), rng.u64(..9));
        let gain = |plan: u8| {
            let is_fresh = |minute: usize| (0..=minute).any(|check| plan >> check & 1 == 1 && minute < check + ttl);
            let answered: u64 = hits.iter().filter(|(minute, _)| is_fresh(*minute)).map(|(_, count)| count).sum();
            answered.saturating_sub(price * u64::from(plan.count_ones()))
        };
        assert_eq!(Some(best_gain(&hits, ttl, price)), (0..=u8::MAX).map(gain).max(), "seed {seed}");
    }
}
