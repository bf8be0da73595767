//! The queue's order, for seeded weights, ages and batch sizes: it is never off by a factor of 2.

use std::collections::BTreeMap;
use std::time::Duration;

use eke::store::Enqueue;
use eke::time::{DAY, HOUR, MINUTE, SECOND, Time};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::driver::{Driver, Sent, Vendor, response};

#[derive(Clone, Copy, Debug)]
struct Job {
    weight: u64,
    due: Time,
    is_refresh: bool,
}

impl Job {
    /// It should have gone before `picked`, by more than the order may be off.
    fn outranks(&self, picked: &Job, now: Time) -> bool {
        let urgency = |job: &Job| job.weight as f64 * (now - job.due).as_secs_f64().sqrt();
        match (self.is_refresh, picked.is_refresh) {
            (true, true) => urgency(self) >= 2.0 * urgency(picked),
            (false, false) => {
                self.weight >= 2 * picked.weight || (self.weight >= picked.weight && self.due < picked.due)
            }
            _ => false,
        }
    }
}

#[test]
fn each_job_goes_once_and_none_before_one_that_outranks_it() {
    for seed in 0..100 {
        let rng = &mut Rng::with_seed(seed);
        let toml = format!(
            "[api.x]\nurl = 'http://127.0.0.1:1'\nconcurrency = 1\n[source.things]\napi = 'x'\nttl = '1h'\n\
             lookup = {{ path = '/', query = {{ ids = '{{keys}}' }}, batch = {} }}",
            rng.usize(1..10)
        );
        let mut batches: Vec<(Time, Vec<String>)> = Vec::new();
        let mut driver = Driver::new(&toml, |sent: &Sent| {
            let keys = sent.flight.work.keys();
            batches.push((sent.now, keys.to_vec()));
            let items: Value = keys.iter().map(|key| json!({ "id": key })).collect();
            (response(200, &[], items.to_string()), Duration::from_millis(10))
        });
        let (source, mut jobs) = (driver.source_id("things"), BTreeMap::new());
        let enqueue = |driver: &mut Driver<_>, key: &str, weight| {
            driver.write(|store, now| store.enqueue(source, vec![(key.to_owned(), weight)], Enqueue::default(), now));
        };
        for key in (0..rng.usize(..30)).map(|number| format!("old{number}")) {
            enqueue(&mut driver, &key, 1);
            jobs.insert(key, Job { weight: 0, due: driver.now + HOUR, is_refresh: true });
            driver.run_for(SECOND * 2);
            driver.now = driver.now + HOUR * rng.u32(..50);
        }
        // No turn is taken until all are queued.
        driver.now = driver.now + DAY;
        let keys: Vec<String> = jobs.keys().cloned().chain((0..30).map(|number| format!("new{number}"))).collect();
        let (mut queued, start) = (BTreeMap::new(), driver.now);
        for key in (0..60).map(|_| rng.choice(&keys).unwrap()).collect::<Vec<_>>() {
            let (class, first_look) = (rng.u32(1..12), Job { weight: 0, due: driver.now, is_refresh: false });
            let weight = rng.u64(1..1 << class);
            enqueue(&mut driver, key, weight);
            queued.entry(key.clone()).or_insert(jobs.get(key).copied().unwrap_or(first_look)).weight += weight;
            driver.now = driver.now + SECOND;
        }
        driver.run_for(SECOND * 30);
        drop(driver);

        for (now, keys) in batches.iter().filter(|(at, _)| *at >= start) {
            let picks: Vec<Job> = keys.iter().map(|key| queued.remove(key).expect("a job goes once")).collect();
            for picked in picks {
                let passed = queued.values().find(|job| job.outranks(&picked, *now));
                assert!(passed.is_none(), "seed {seed}: {picked:?} went before {passed:?}");
            }
        }
        assert!(queued.is_empty(), "seed {seed}: {queued:?} never went");
    }
}

/// One request a minute, for a source with `refresh`. `sent` gets each key.
fn mirror(sent: &mut Vec<String>) -> Driver<impl Vendor> {
    let toml = "[api.x]\nurl = 'http://127.0.0.1:1'\nrate = '1/m'\nconcurrency = 1\n\
                [source.things]\napi = 'x'\nttl = '1h'\nrefresh = '1h'\nlookup = { path = '/{key}' }";
    Driver::new(toml, |request: &Sent| {
        sent.extend_from_slice(request.flight.work.keys());
        (response(200, &[], "{}"), Duration::from_millis(10))
    })
}

fn ask_for(driver: &mut Driver<impl Vendor>, key: &str, weight: u64) {
    let source = driver.source_id("things");
    driver.write(|store, now| store.enqueue(source, vec![(key.to_owned(), weight)], Enqueue::default(), now));
}

#[test]
fn with_refresh_keys_go_by_asks_per_ttl_and_those_asked_for_once_in_their_order() {
    let mut sent = Vec::new();
    let mut driver = mirror(&mut sent);
    for (key, weight, then) in [
        ("16 in 12h", 16, HOUR * 8),
        ("once, early", 1, HOUR * 2),
        ("32 in 2h", 32, HOUR),
        ("4 in 1h", 4, HOUR),
        ("once, late", 1, SECOND),
        ("4 just now", 4, SECOND),
    ] {
        ask_for(&mut driver, key, weight);
        driver.now = driver.now + then;
    }
    driver.run_for(MINUTE * 6);
    drop(driver);
    assert_eq!(sent, ["32 in 2h", "4 just now", "4 in 1h", "16 in 12h", "once, early", "once, late"]);
}

#[test]
fn a_light_refresh_is_served_though_busier_keys_want_twice_the_allowance() {
    let mut sent = Vec::new();
    let mut driver = mirror(&mut sent);
    ask_for(&mut driver, "light", 1);
    for minute in 0..48 * 60 {
        driver.run_for(MINUTE);
        (0..2).for_each(|half| ask_for(&mut driver, &format!("busy{}", (2 * minute + half) % 120), 2));
        if minute == 6 * 60 {
            ask_for(&mut driver, "light", 1);
        }
    }
    drop(driver);
    assert!(sent[6 * 60..].contains(&"light".to_owned()));
}
