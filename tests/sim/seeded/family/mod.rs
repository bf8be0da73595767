//! Three levels of children and their authors, while the vendor changes and fails and the worker is killed.

mod audit;
mod forge;

use std::time::Duration;

use eke::policy::PassState;
use eke::time::{HOUR, MINUTE};
use eke::worker::Mode;
use fastrand::Rng;

use super::{SEEDS, verdict};
use crate::driver::{Driver, config};
use forge::Forge;

const PARENTS: &str = r#"
    api.forge = { url = "http://127.0.0.1:1", rate = "50/s", concurrency = 4, page_size = 3, batch = 4 }

    [source.repos]
    api = "forge"
    download = { path = "/repos?after={cursor}", cursor = { header = "next" }, every = "1h" }

    [source.issues]
    api = "forge"
    ttl = "10m"
    key = ["{scope}", "$.id"]
    from = { source = "repos", fields = { repo = "$.id" } }
    download = { path = "/repos/{field.repo}?after={cursor}", cursor = { header = "next" } }
"#;
const CHILDREN: &str = r#"
    [source.comments]
    api = "forge"
    key = ["{scope}", "$.id"]
    from = { source = "issues", fields = { issue = "$.id" }, where = { json = "$.comments", at_least = 1 }, changed = "$.version" }
    download = { path = "/repos/{field.repo}/{field.issue}?after={cursor}", cursor = { header = "next" } }

    [source.authors]
    api = "forge"
    ttl = "365d"
    from = { source = "issues", key = "$.author" }
    lookup = { path = "/users?ids={keys}" }
"#;

/// It takes only some of the seeds, since each run has many requests.
#[test]
fn a_family_ends_as_the_vendor_has_it_and_no_child_is_lost_or_fetched_without_cause() {
    for seed in SEEDS.clone().step_by(25) {
        let outcome = verdict(|| run(seed, ""));
        assert!(outcome.is_ok(), "to replay: EKE_SEEDS={seed} cargo test --test sim family");
    }
}

#[test]
fn the_audit_notices_a_store_that_misbehaves() {
    for (report, trigger) in [
        ("an author is neither held nor queued", "BEFORE INSERT ON jobs BEGIN SELECT RAISE(IGNORE)"),
        ("is fetched again", "AFTER INSERT ON answers BEGIN UPDATE answers SET expires_ms = 0"),
        ("are not those of", "BEFORE DELETE ON passes BEGIN SELECT RAISE(IGNORE)"),
        (
            "fetched again with no change",
            "AFTER UPDATE ON passes BEGIN UPDATE links SET changed = (SELECT max(id) FROM ledger)",
        ),
        (
            "has found items in",
            "BEFORE UPDATE ON answers WHEN NEW.status = 2 AND NEW.scope LIKE '%/%' BEGIN SELECT RAISE(IGNORE)",
        ),
        ("the mirror differs", "AFTER UPDATE ON members WHEN NEW.misses > 0 BEGIN UPDATE members SET misses = 0"),
    ] {
        let sabotage = format!("CREATE TEMP TRIGGER sabotage {trigger}; END");
        let is_caught = |seed| verdict(|| run(seed, &sabotage)).is_err_and(|why| why.contains(report));
        assert!((0..10).any(is_caught), "no seed reported that {report}");
    }
}

/// `sabotage` is SQL for the new database.
fn run(seed: u64, sabotage: &str) {
    let mut rng = Rng::with_seed(seed);
    let whole = config(&[PARENTS, CHILDREN].concat());
    let mut driver = Driver::new(PARENTS, Forge::new(rng.fork()));
    driver.store().connection().execute_batch(sabotage).unwrap();
    let adds_children_at = rng.u32(..4) * 3;
    for step in 0..30 {
        if step == adds_children_at {
            driver.restart(whole.clone(), Mode::Daemon, Duration::ZERO);
            driver.vendor.audit.has_comments = true;
        }
        // Each pass takes about a second, so most upsets come in the middle of one.
        let mut turns = rng.u32(..40);
        while turns > 0 {
            turns -= u32::from(!driver.is_idle());
            driver.now = driver.now.max(if driver.is_idle() { driver.next_at() + MINUTE } else { driver.now });
            driver.step();
            assert!(driver.blocked.is_none(), "a turn failed: {:?}", driver.blocked);
        }
        match rng.u8(..3) {
            0 => driver.restart(driver.config.clone(), Mode::Daemon, Duration::from_millis(rng.u64(..5000))),
            _ => (0..rng.u8(1..4)).for_each(|_| driver.vendor.change()),
        }
    }
    driver.vendor.faults = 0.0;
    // A deletion takes two passes at each level.
    for _ in 0..6 {
        resume_stalled(&mut driver);
        nap(&mut driver);
    }
    audit::check_mirror(driver.store().connection(), &driver.vendor);
    let sql = "SELECT count(*) FROM requests WHERE source IN ('comments', 'authors')";
    let before = driver.value::<i64>(sql);
    nap(&mut driver);
    assert_eq!(driver.value::<i64>(sql), before, "promise 2 broken: children of unchanged parents were fetched");
}

fn nap(driver: &mut Driver<Forge>) {
    driver.now = driver.now + HOUR;
    driver.run_for(MINUTE * 2);
}

fn resume_stalled(driver: &mut Driver<Forge>) {
    for source in ["repos", "issues", "comments"].map(|name| driver.source_id(name)) {
        driver.write(|store, now| {
            let stalled = store.open_passes(source)?.into_iter().filter(|pass| pass.state == PassState::Stalled);
            stalled.into_iter().try_for_each(|mut pass| {
                pass.resume(now);
                store.save_pass(&pass)
            })
        });
    }
}
