//! Which job of a lane goes first.
//!
//! The queue's index keeps jobs by weight class, and within a class by when they came due. So a ranking says from which
//! end a class is read, and how the jobs at those ends compare.

use std::time::Duration;

use super::Lane;
use crate::config::Source;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Ranking {
    /// For work that is all to be done. First looks go by weight, and refreshes by weight × the square root of the time
    /// overdue, so that a light one moves up as it waits.
    #[default]
    Backlog,
    /// For keys that are kept fresh while they are asked for. A fetch is worth the asks that its answer will meet, so jobs go
    /// by asks per `ttl`. A refresh has gathered its weight over one `ttl` and its wait. A first look is counted alike, so
    /// that a key is not taken to be busy on the evidence of a few seconds.
    Demand { ttl: Duration },
}

impl Ranking {
    pub fn of(source: &Source) -> Ranking {
        if source.refresh.is_some() { Ranking::Demand { ttl: source.ttl } } else { Ranking::Backlog }
    }

    /// Higher goes first.
    pub fn rank(self, lane: Lane, weight: u64, waited: Duration) -> f64 {
        // The extra seconds rank by weight what has only just come due, and what has no lifetime.
        let (weight, waited) = (weight as f64, waited.as_secs_f64());
        match (self, lane) {
            (Ranking::Backlog, Lane::FirstLook) => weight,
            (Ranking::Backlog, Lane::Refresh) => weight * (waited + 1.0).sqrt(),
            (Ranking::Demand { ttl }, _) => weight / (1.0 + waited / (ttl.as_secs_f64() + 1.0)),
        }
    }

    /// No job of this class or a lighter one ranks higher.
    pub fn ceiling(self, lane: Lane, class: u32) -> f64 {
        let rank = |waited| self.rank(lane, (2 << class) - 1, waited);
        rank(Duration::ZERO).max(rank(Duration::MAX))
    }

    /// A single ask says nothing of a rate, so jobs of weight 1 always keep the order in which they came due.
    pub fn is_newest_first(self, class: u32) -> bool {
        self != Ranking::Backlog && class > 0
    }
}
