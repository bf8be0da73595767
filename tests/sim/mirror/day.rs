//! Plays traffic against the config of `examples/mirror`, a minute at a time, and counts what met a fresh answer.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::time::Duration;

use eke::protocol::{Exchange, item_of};
use eke::store::{Enqueue, Fetched};
use eke::time::MINUTE;

use super::traffic::{Shape, Traffic, body, is_bad, key, traffic};
use crate::driver::{Driver, Sent, Vendor, response};

const CONFIG: &str = include_str!("../../../examples/mirror/eke.toml");
const ADDRESSES_A_DAY: usize = 100_000_000;
/// The bulk feed lists a bad address once it has made this many requests.
const HITS_TO_BE_LISTED: u64 = 10;

#[derive(Clone, Copy)]
pub struct Scenario {
    /// Traffic and allowance are divided by this.
    pub scale: usize,
    pub seed: u64,
    pub warm_up_hours: usize,
    pub hours: usize,
    /// Replacements in the config.
    pub edits: &'static [(&'static str, &'static str)],
    pub shape: Shape,
    pub has_feed: bool,
}

#[derive(Default)]
pub struct Reputations {
    /// Since the warm-up.
    pub first_looks: u64,
    pub refreshes: u64,
}

impl Vendor for Reputations {
    fn answer(&mut self, sent: &Sent) -> (Exchange, Duration) {
        let key = &sent.flight.work.keys()[0];
        match sent.store.freshness(sent.flight.entry.source.unwrap(), key).unwrap() {
            None => self.first_looks += 1,
            Some(_) => self.refreshes += 1,
        }
        (response(200, &[], body(key)), Duration::from_millis(40))
    }
}

/// Requests to the sites, by the answer that they met.
#[derive(Clone, Copy, Default)]
pub struct Hits {
    fresh: u64,
    stale: u64,
    unknown: u64,
}

impl Hits {
    /// `is_fresh` is `None` with no answer.
    pub fn add(&mut self, is_fresh: Option<bool>, count: u64) {
        *match is_fresh {
            Some(true) => &mut self.fresh,
            Some(false) => &mut self.stale,
            None => &mut self.unknown,
        } += count;
    }

    /// Fresh, stale and with no answer.
    pub fn percentages(self) -> [f64; 3] {
        let counts = [self.fresh, self.stale, self.unknown];
        counts.map(|count| 100.0 * count as f64 / counts.iter().sum::<u64>() as f64)
    }

    pub fn fresh(self) -> f64 {
        self.percentages()[0]
    }
}

pub struct Day {
    pub driver: Driver<Reputations>,
    /// Since the warm-up.
    pub hits: Hits,
    /// The pages of the database that are in use, at the end of each hour.
    pub pages: Vec<u64>,
}

impl Day {
    fn count(&mut self, source: i64, report: &[(String, u64)]) {
        for (key, hits) in report {
            let answer = self.driver.store().freshness(source, key).unwrap();
            self.hits.add(answer.map(|answer| self.driver.now < answer.expires_at), *hits);
        }
    }

    fn import(&mut self, source: i64, keys: impl Iterator<Item = String>) {
        let config = self.driver.config.sources[0].clone();
        self.driver.write(|store, now| {
            let (request, keys) = (store.next_request_id()?, keys.collect::<Vec<_>>());
            let item = |key| Cow::Owned(item_of(&config, &body(key)));
            let fetched = keys.iter().map(|key| Fetched {
                account: None,
                key,
                item: item(key),
                request,
                origin: config.lookup_origin(),
                scope: None,
            });
            store.cache(source, &config, &fetched.collect::<Vec<_>>(), now)
        });
    }
}

impl Scenario {
    pub fn addresses_a_day(self) -> usize {
        ADDRESSES_A_DAY / self.scale
    }

    pub fn traffic(self) -> Traffic {
        traffic(self.shape, self.addresses_a_day(), (self.warm_up_hours + self.hours) * 60, self.seed)
    }

    pub fn play(self) -> Day {
        let driver = Driver::new(&self.config(), Reputations::default());
        let mut day = Day { driver, hits: Hits::default(), pages: Vec::new() };
        let (source, mut bad_hits) = (day.driver.source_id("addresses"), BTreeMap::<String, u64>::new());
        for (minute, seen) in self.traffic().into_iter().enumerate() {
            if minute == self.warm_up_hours * 60 {
                (day.hits, day.driver.vendor) = Default::default();
            }
            let report: Vec<_> = seen.into_iter().map(|(address, hits)| (key(address), hits)).collect();
            for (key, hits) in report.iter().filter(|(key, _)| self.has_feed && is_bad(key)) {
                *bad_hits.entry(key.clone()).or_default() += hits;
            }
            // A minute's hits meet the cache before eke hears of them.
            day.count(source, &report);
            day.driver.write(|store, now| store.enqueue(source, report, Enqueue::default(), now));
            day.driver.run_for(MINUTE);
            if minute % 60 == 59 {
                let listed = bad_hits.iter().filter(|(_, hits)| **hits >= HITS_TO_BE_LISTED);
                day.import(source, listed.map(|(key, _)| key.clone()));
                let sql = "SELECT page_count - freelist_count FROM pragma_page_count, pragma_freelist_count";
                day.pages.push(day.driver.value(sql));
            }
        }
        day
    }

    fn config(self) -> String {
        let scaled = format!("/{}s\"", self.scale);
        let edits = [self.edits, &[("/s\"", &scaled), ("https://reputation.example", "http://127.0.0.1:1")]].concat();
        edits.iter().fold(CONFIG.to_owned(), |config, (old, new)| {
            assert!(config.contains(old), "{old} is not in the example");
            config.replace(old, new)
        })
    }
}
