//! One seed makes a config, one or two vendors, a user and a storm of faults. The six promises must hold
//! throughout, and once the storm is over all work must end.
//!
//! `EKE_SEEDS=17` replays one seed and prints what happens; `EKE_SEEDS=0..5000` runs a range.

mod audit;
mod callers;
mod catalog;
mod database;
mod family;
mod market;
mod quota;
mod run;
mod sabotage;
mod scenario;
mod slicing;
mod stock;
mod user;
mod vendor;
mod weather;

use std::ops::Range;
use std::panic::{UnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{LazyLock, Mutex};
use std::thread;

use run::Run;

const MOST_FAILURES: usize = 40;

static SEEDS: LazyLock<Range<u64>> = LazyLock::new(|| {
    let text = std::env::var("EKE_SEEDS").unwrap_or("0..300".into());
    let seed = |text: &str| text.parse::<u64>().expect("EKE_SEEDS is a number, or a range like 0..5000");
    text.split_once("..").map_or_else(|| seed(&text)..seed(&text) + 1, |(first, end)| seed(first)..seed(end))
});

/// Tells what happens, when one seed is replayed.
macro_rules! tell {
    ($now:expr, $($text:tt)+) => {
        if $crate::seeded::SEEDS.end - $crate::seeded::SEEDS.start == 1 {
            println!("{:>12.3} {}", ($now - $crate::driver::START).as_secs_f64(), format_args!($($text)+));
        }
    };
}
use tell;

#[test]
fn the_promises_hold_under_faults() {
    let (next, requests, failed) = (AtomicU64::new(SEEDS.start), AtomicU64::new(0), Mutex::new(Vec::new()));
    let work = || {
        let seeds = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        for seed in seeds.take_while(|seed| *seed < SEEDS.end && failed.lock().unwrap().len() < MOST_FAILURES) {
            match verdict(|| Run::new(seed).finish()) {
                Ok(Run { driver, .. }) => {
                    requests.fetch_add(driver.vendor.requests() as u64, Ordering::Relaxed);
                    database::recycle(driver.into_store());
                }
                Err(why) => {
                    eprintln!("seed {seed} has failed");
                    failed.lock().unwrap().push(format!("scripts/simulate --seed {seed}: {why}"));
                }
            }
        }
    };
    let cores = thread::available_parallelism().map_or(1, usize::from);
    thread::scope(|scope| (0..cores).for_each(|_| drop(scope.spawn(work))));
    let failed = failed.into_inner().unwrap();
    assert!(failed.is_empty(), "to replay:\n{}", failed.join("\n"));
    println!("{} runs, {} requests, no promise broken", SEEDS.end - SEEDS.start, requests.into_inner());
}

#[test]
fn a_seed_replays_exactly_in_a_new_database_and_in_a_used_one() {
    let history = |seed| {
        let run = Run::new(seed).finish();
        let database = run.driver.store().connection();
        let tables = ["requests", "items", "queue", "failures", "downloads", "windows"].map(|table| {
            let mut select = database.prepare(&format!("SELECT * FROM {table}")).unwrap();
            select.query_map([], |row| Ok(format!("{row:?}"))).unwrap().map(Result::unwrap).collect::<Vec<_>>()
        });
        let books = Vec::from_iter(run.driver.vendor.shops.iter().map(|shop| format!("{:?}", shop.audit.books)));
        database::recycle(run.driver.into_store());
        (books, tables)
    };
    for seed in 0..20 {
        let in_new = thread::spawn(move || history(seed)).join().unwrap();
        assert_eq!(history(seed), in_new, "seed {seed}");
    }
    assert_ne!(history(0), history(1));
}

/// What a run returns, or what went wrong.
fn verdict<T>(run: impl FnOnce() -> T + UnwindSafe) -> Result<T, String> {
    catch_unwind(run).map_err(|panic| match panic.downcast::<String>() {
        Ok(why) => *why,
        Err(panic) => panic.downcast_ref::<&str>().unwrap_or(&"a panic").to_string(),
    })
}

fn pick<T: Copy>(rng: &mut fastrand::Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

/// Between two bounds in seconds, with every order of magnitude as likely as another.
fn span(rng: &mut fastrand::Rng, least: f64, most: f64) -> std::time::Duration {
    std::time::Duration::from_millis((1000.0 * least * (most / least).powf(rng.f64())) as u64)
}
