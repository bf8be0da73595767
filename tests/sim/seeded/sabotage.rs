//! Shows that the audit has teeth. Each test makes the store misbehave, by a trigger in its database, or holds eke to
//! stricter terms than its config has. Some seed must then report that very fault.

use std::panic::RefUnwindSafe;

use super::run::Run;
use super::scenario::Scenario;
use super::verdict;

fn assert_caught(promise: u8, trigger: &str) {
    assert_reported(&format!("promise {promise} broken"), |run| add_trigger(run, trigger));
}

fn add_trigger(run: &Run, trigger: &str) {
    run.sql(&format!("CREATE TEMP TRIGGER sabotage {trigger}; END"));
}

/// The config has been written by then, so only the audit learns of the change.
fn assert_stricter_terms_broken(report: &str, change: fn(&mut Scenario)) {
    assert_reported(report, |run| run.driver.vendor.shops.iter_mut().for_each(|shop| change(&mut shop.scenario)));
}

fn assert_reported(report: &str, sabotage: impl Fn(&mut Run) + RefUnwindSafe) {
    let is_caught = |seed: &u64| {
        let sabotaged = || {
            let mut run = Run::new(*seed);
            sabotage(&mut run);
            run.finish()
        };
        verdict(sabotaged).is_err_and(|why| why.contains(report))
    };
    let seed = (0..1000).find(is_caught).expect("no seed noticed");
    assert_eq!(verdict(|| Run::new(seed).finish()).err(), None, "seed {seed} fails without the sabotage too");
}

#[test]
fn a_request_with_no_ledger_row_breaks_promise_1() {
    assert_caught(1, "BEFORE INSERT ON ledger WHEN NEW.kind = 'call' BEGIN SELECT RAISE(IGNORE)");
}

#[test]
fn a_lost_request_that_is_not_charged_breaks_promise_1() {
    assert_caught(
        1,
        "AFTER UPDATE ON ledger WHEN NEW.outcome = 'lost' BEGIN UPDATE ledger SET cost = 0 WHERE id = NEW.id",
    );
}

#[test]
fn an_answer_that_expires_early_breaks_promise_2() {
    assert_caught(2, "AFTER INSERT ON answers BEGIN UPDATE answers SET expires_ms = fetched_ms");
}

#[test]
fn a_download_that_starts_over_after_a_failure_breaks_promise_2() {
    assert_caught(
        2,
        "AFTER UPDATE ON passes WHEN NEW.retries > 0 BEGIN UPDATE passes SET progress = json_remove(progress, '$.position')",
    );
}

#[test]
fn a_hold_that_a_restart_forgets_breaks_promise_3() {
    assert_caught(3, "BEFORE INSERT ON waits WHEN NEW.kind <> 'paused' BEGIN SELECT RAISE(IGNORE)");
}

#[test]
fn a_spent_window_that_a_restart_forgets_breaks_promise_3() {
    assert_caught(3, "BEFORE INSERT ON readings BEGIN SELECT RAISE(IGNORE)");
}

#[test]
fn spending_that_a_restart_forgets_breaks_a_callers_budget() {
    let trigger = "AFTER INSERT ON ledger BEGIN UPDATE ledger SET caller = NULL WHERE id = NEW.id";
    assert_reported("over its caller's budget", |run| add_trigger(run, trigger));
}

#[test]
fn a_call_on_a_strangers_account_is_noticed() {
    assert_stricter_terms_broken("not its caller's", |it| it.callers.iter_mut().for_each(|it| it.accounts.truncate(1)));
}

#[test]
fn a_write_that_moves_is_noticed() {
    assert_stricter_terms_broken("in another account's name", |it| it.is_interchangeable = false);
}

#[test]
fn a_reserve_that_is_spent_without_leave_is_noticed() {
    assert_stricter_terms_broken(" left in a ", |it| it.callers.iter_mut().for_each(|it| it.uses_reserve = false));
}

#[test]
fn a_job_that_a_failure_drops_breaks_promise_4() {
    assert_caught(4, "AFTER UPDATE ON jobs WHEN NEW.retries > 0 BEGIN DELETE FROM jobs WHERE retries > 0");
}

#[test]
fn an_outage_that_empties_the_cache_breaks_promise_4() {
    assert_caught(4, "AFTER UPDATE ON ledger WHEN NEW.status = 503 BEGIN UPDATE answers SET body = NULL");
}

#[test]
fn a_hold_with_no_end_breaks_promise_5() {
    assert_caught(5, "AFTER INSERT ON waits BEGIN UPDATE waits SET until_ms = NULL WHERE kind = 'throttled'");
}

#[test]
fn a_retry_that_is_put_off_for_a_month_breaks_promise_5() {
    assert_caught(
        5,
        "AFTER UPDATE ON jobs WHEN NEW.retries > 0 BEGIN UPDATE jobs SET due_ms = due_ms + 30 * 86400000 WHERE retries > 0",
    );
}

#[test]
fn a_key_given_up_at_its_first_failure_breaks_promise_4() {
    assert_caught(
        4,
        "AFTER UPDATE ON jobs WHEN NEW.retries > 0 BEGIN
         INSERT OR IGNORE INTO given_up (source, key, attempts, error, failed_ms, forced) VALUES (NEW.source, NEW.key, 1, '', 0, 0)",
    );
}

#[test]
fn a_hold_with_no_cause_breaks_promise_5() {
    assert_caught(
        5,
        "AFTER INSERT ON waits WHEN NEW.kind = 'throttled' BEGIN
         INSERT OR IGNORE INTO waits (target, kind, reason, since_ms, until_ms)
         SELECT id, NEW.kind, NEW.reason, NEW.since_ms, NEW.until_ms + 3600000 FROM targets WHERE level = 'account'",
    );
}

#[test]
fn a_body_that_the_vendor_never_sent_breaks_promise_6() {
    assert_caught(6, "AFTER INSERT ON answers BEGIN UPDATE answers SET body = replace(body, 'k01', 'k02')");
}

#[test]
fn a_failure_that_makes_a_key_missing_breaks_promise_6() {
    assert_caught(
        6,
        "AFTER UPDATE ON jobs WHEN NEW.retries > 0 BEGIN UPDATE answers SET status = 0 WHERE key = NEW.key",
    );
}

#[test]
fn an_item_that_is_gone_after_one_shifted_pass_breaks_promise_6() {
    assert_caught(
        6,
        "AFTER UPDATE ON members WHEN NEW.misses = 1 BEGIN UPDATE members SET misses = 2 WHERE misses = 1",
    );
}

#[test]
fn a_pass_that_a_failure_finishes_breaks_promise_6() {
    assert_caught(
        6,
        "AFTER UPDATE ON passes WHEN NEW.retries > 0 BEGIN UPDATE passes SET state = 'done' WHERE id = NEW.id",
    );
}

#[test]
fn slices_that_do_not_overlap_break_promise_6() {
    assert_caught(
        6,
        "AFTER UPDATE ON passes WHEN NEW.progress ->> 'since' <> OLD.progress ->> 'since' BEGIN
         UPDATE passes SET progress = json_set(progress, '$.since', OLD.progress ->> 'until') WHERE id = NEW.id",
    );
}
