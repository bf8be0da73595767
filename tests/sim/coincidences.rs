//! Rare orders of events, each of which the seeded runs meet only once in many thousands.

use std::borrow::Cow;
use std::cell::RefCell;
use std::time::Duration;

use eke::policy::History;
use eke::protocol::{Exchange, item_of};
use eke::store::{Enqueue, Fetched, Force};
use eke::time::{DAY, HOUR, MINUTE, SECOND, Time};
use eke::work::Entitlement;
use serde_json::{Value, json};

use crate::basics::call;
use crate::driver::{Driver, START, Sent, Vendor, response};

const LATENCY: Duration = Duration::from_millis(20);
const TWO_ACCOUNTS: &str = "account.a.token_env = 'UNUSED'\naccount.b.token_env = 'UNUSED'";
const FORCED: Enqueue = Enqueue { force: Force::Anew, due: None, waited_until: None, caller: None };

fn toml(api: &str, lookup: &str) -> String {
    format!(
        "[api.x]\nurl = 'http://127.0.0.1:1'\n{api}\n\
         [source.a]\napi = 'x'\nttl = '90d'\nlookup = {{ path = '/things?ids={{keys}}', {lookup} }}"
    )
}

/// The requests that a vendor has seen.
#[derive(Default)]
struct Log(RefCell<Vec<Seen>>);

#[derive(Clone)]
struct Seen {
    /// With commas between them. A page has none.
    keys: String,
    account: usize,
    at: Time,
}

impl Log {
    /// Answers with the `status` that it is given, which also gets the number of equal requests before this one.
    fn vendor(&self, status: impl Fn(&Seen, usize) -> u16) -> impl FnMut(&Sent) -> (Exchange, Duration) {
        move |sent| {
            let seen = Seen { keys: sent.flight.work.keys().join(","), account: sent.flight.account, at: sent.now };
            let status = status(&seen, self.of(&seen.keys).len());
            self.0.borrow_mut().push(seen);
            let items = sent.flight.work.keys().iter().filter(|_| status == 200).map(|key| json!({ "id": key }));
            (response(status, &[], Value::from_iter(items).to_string()), LATENCY)
        }
    }

    fn of(&self, keys: &str) -> Vec<Seen> {
        self.0.borrow().iter().filter(|seen| seen.keys == keys).cloned().collect()
    }

    fn keys(&self) -> Vec<String> {
        self.0.borrow().iter().map(|seen| seen.keys.clone()).collect()
    }
}

/// Earlier keys are heavier, so they go first.
fn enqueue<V: Vendor>(driver: &mut Driver<V>, keys: &[&str], terms: Enqueue) {
    let keys = keys.iter().rev().zip(0..).map(|(key, place)| (key.to_string(), 1 << place)).collect();
    let source = driver.source_id("a");
    driver.write(|store, now| store.enqueue(source, keys, terms, now));
}

fn download<V: Vendor>(driver: &mut Driver<V>, name: &str) {
    let (id, source) = (driver.source_id(name), driver.config.source(name).unwrap().clone());
    driver.write(|store, now| store.start_pass((id, source.download.as_ref().unwrap()), "", true, None, now));
}

/// As a page does that brings this key.
fn bring<V: Vendor>(driver: &mut Driver<V>, key: &str, request: i64) {
    let (id, source) = (driver.source_id("a"), driver.config.source("a").unwrap().clone());
    let (item, origin) = (Cow::Owned(item_of(&source, "{}")), source.lookup_origin());
    let fetched = Fetched { key, item, request, account: None, origin, scope: None };
    driver.write(|store, now| store.cache(id, &source, &[fetched], now));
}

fn count<V: Vendor>(driver: &Driver<V>, rows: &str) -> usize {
    driver.value(&format!("SELECT count(*) FROM {rows}"))
}

#[test]
fn a_page_answers_a_forced_key_that_is_backing_off_though_an_older_page_came_first() {
    let log = Log::default();
    let mut driver = Driver::new(&toml("", "batch = 1"), log.vendor(|_, _| 200));
    let source = driver.source_id("a");
    enqueue(&mut driver, &["k"], FORCED);
    driver.write(|store, now| store.set_aside(source, &["k".into()], (1, now + MINUTE), History::default(), "failed"));
    bring(&mut driver, "k", 0);
    assert_eq!(count(&driver, "queue"), 1);
    bring(&mut driver, "k", 1);
    assert_eq!(count(&driver, "queue"), 0);
}

#[test]
fn a_forced_key_is_fetched_once_though_the_clock_steps_back_a_little_while_it_is_out() {
    let log = Log::default();
    let mut driver = Driver::new(&toml("", "batch = 1"), log.vendor(|_, _| 200));
    enqueue(&mut driver, &["k"], FORCED);
    driver.run_for(LATENCY / 2);
    driver.skew_ms = -3000;
    enqueue(&mut driver, &["k"], Enqueue { due: Some(START + MINUTE), ..Enqueue::default() });
    driver.run_for(MINUTE);
    assert_eq!(log.keys(), ["k"]);
}

#[test]
fn an_item_under_another_id_is_no_reason_to_fetch_found_keys_again() {
    // It gives one item at most, and a key that begins with "old" has a new id.
    let vendor = |sent: &Sent| {
        let id = sent.flight.work.keys()[0].replace("old", "new");
        (response(200, &[], json!([{ "id": id }]).to_string()), LATENCY)
    };
    let mut driver = Driver::new(&toml("", "batch = 3"), vendor);
    for keys in [["a1", "old1", "z1"], ["a2", "old2", "z2"]] {
        enqueue(&mut driver, &keys, Enqueue::default());
        driver.run_for(MINUTE);
    }
    assert_eq!((count(&driver, "items"), count(&driver, "requests WHERE keys > 1")), (6, 2));
}

#[test]
fn successes_between_a_throttle_and_a_keys_first_rejection_do_not_count_against_it() {
    let log = Log::default();
    let status = |seen: &Seen, tries| if seen.keys == "bad" { if tries < 2 { 429 } else { 400 } } else { 200 };
    let mut driver = Driver::new(&toml("rate = '1/m'", "batch = 1"), log.vendor(status));
    enqueue(&mut driver, &["bad", "good"], Enqueue::default());
    driver.run_for(HOUR);
    enqueue(&mut driver, &["later"], Enqueue::default());
    driver.run_for(HOUR);
    let (keys, first_rejection) = (log.keys(), log.of("bad")[2].at);
    let is_control =
        |seen: &Seen| seen.keys != "bad" && (first_rejection..log.of("bad").pop().unwrap().at).contains(&seen.at);
    assert!(log.0.borrow().iter().any(is_control), "{keys:?}");
    assert_eq!(count(&driver, "failures"), 1);
}

#[test]
fn a_success_does_not_cut_short_the_wait_of_a_rejected_key_that_is_then_throttled() {
    let log = Log::default();
    let status = |seen: &Seen, tries| if seen.keys == "k" { [400, 429, 200][tries] } else { 200 };
    let mut driver = Driver::new(&toml("", "batch = 1"), log.vendor(status));
    let source = driver.source_id("a");
    enqueue(&mut driver, &["k"], Enqueue::default());
    driver.run_for(MINUTE);
    driver.write(|store, now| store.bring_forward(source, "k", now));
    enqueue(&mut driver, &["other"], Enqueue { due: Some(START + MINUTE + SECOND), ..Enqueue::default() });
    driver.run_for(MINUTE);
    let tries = log.of("k");
    assert!(tries[2].at - tries[1].at > SECOND * 3, "{:?}", log.keys());
}

#[test]
fn a_key_whose_batch_has_failed_on_one_account_must_still_fail_alone_on_two() {
    let log = Log::default();
    let status = |seen: &Seen, _| if seen.keys.contains("bad") { 400 } else { 200 };
    let mut driver = Driver::new(&toml(&format!("rate = '1/s'\n{TWO_ACCOUNTS}"), "batch = 2"), log.vendor(status));
    enqueue(&mut driver, &["a", "b", "c", "d"], Enqueue::default());
    driver.run_for(MINUTE);
    enqueue(&mut driver, &["bad", "paged"], Enqueue::default());
    driver.run_for(SECOND / 2);
    bring(&mut driver, "paged", 4);
    driver.run_for(HOUR);
    let tries = log.of("bad");
    assert_eq!((log.of("bad,paged").len(), count(&driver, "failures")), (1, 1));
    assert!(tries.iter().any(|seen| seen.account != tries[0].account));
}

#[test]
fn a_key_that_fails_again_goes_behind_the_others_where_its_back_off_is_over_by_each_slot() {
    let log = Log::default();
    let status = |seen: &Seen, _| if seen.keys == "bad" || seen.account == 1 { 400 } else { 200 };
    let mut driver = Driver::new(&toml(&format!("rate = '10/d'\n{TWO_ACCOUNTS}"), "batch = 1"), log.vendor(status));
    enqueue(&mut driver, &["bad", "a", "b", "c", "d"], Enqueue::default());
    driver.run_for(DAY * 2);
    let keys = log.keys();
    let until_done = &keys[..keys.iter().position(|key| key == "d").unwrap()];
    assert!(until_done.windows(2).all(|pair| pair != ["bad", "bad"]), "{keys:?}");
}

#[test]
fn a_key_that_got_a_401_is_tried_again_after_its_waiter_has_left() {
    let log = Log::default();
    let mut driver = Driver::new(&toml("", "batch = 1"), log.vendor(|_, tries| if tries == 0 { 401 } else { 200 }));
    enqueue(&mut driver, &["k"], Enqueue { waited_until: Some(START + MINUTE), ..Enqueue::default() });
    driver.run_for(HOUR + MINUTE);
    assert_eq!(count(&driver, "items"), 1);
}

#[test]
fn a_rejected_key_and_its_canary_do_not_take_turns_on_two_accounts_without_end() {
    let log = Log::default();
    let api = format!("rate = '1/2s'\nwindow.w = {{ limit = 10, length = '30s', pace = true }}\n{TWO_ACCOUNTS}");
    let status = |seen: &Seen, _| if seen.keys == "bad" { 400 } else { 200 };
    let mut driver = Driver::new(&toml(&api, "batch = 1"), log.vendor(status));
    enqueue(&mut driver, &["good", "bad"], Enqueue::default());
    driver.run_for(HOUR);
    assert_eq!(count(&driver, "failures"), 1);
    assert!(log.keys().len() < 20, "{:?}", log.keys());
}

#[test]
fn a_key_that_always_fails_leaves_room_for_a_dear_page() {
    let log = Log::default();
    let api = format!("cost.per_key = 1\nwindow.w = {{ limit = 40, length = '1d', pace = true }}\n{TWO_ACCOUNTS}");
    let pages = "[source.b]\napi = 'x'\naccounts = ['a']\ndownload = { path = '/all?n={page_size}', page_size = 8 }";
    let toml = format!("{}\n{pages}", toml(&api, "batch = 1"));
    let mut driver = Driver::new(&toml, log.vendor(|seen, _| if seen.keys.is_empty() { 200 } else { 500 }));
    enqueue(&mut driver, &["bad"], Enqueue::default());
    driver.run_for(HOUR);
    download(&mut driver, "b");
    driver.run_for(DAY);
    assert_eq!(count(&driver, "downloads WHERE state = 'done'"), 1);
}

#[test]
fn a_rejected_key_is_given_up_though_a_broken_account_makes_the_api_look_down() {
    let log = Log::default();
    let pages = "[source.b]\napi = 'x'\naccounts = ['b']\ndownload.path = '/all?page={page}&n={page_size}'";
    let toml = format!("{}\naccounts = ['a']\nbudget = '1/10m'\n{pages}", toml(TWO_ACCOUNTS, "batch = 1"));
    let status = |seen: &Seen, _| match seen.keys.as_str() {
        "" => 500,
        "bad" => 400,
        _ => 200,
    };
    let mut driver = Driver::new(&toml, log.vendor(status));
    download(&mut driver, "b");
    enqueue(&mut driver, &["good", "bad"], Enqueue::default());
    driver.run_for(HOUR * 6);
    assert_eq!(count(&driver, "failures"), 1);
}

#[test]
fn a_call_that_may_spend_the_reserve_waits_after_a_refusal_for_quota() {
    let api = "window.w = { remaining.header = 'left', limit = 100, length = '1h' }\n\
               rule = [{ status = 429, outcome = 'exhausted' }]";
    let mut driver =
        Driver::new(&toml(api, "batch = 1"), |_: &Sent| (response(429, &[("left", "1".into())], ""), LATENCY));
    call(&mut driver, Entitlement { uses_reserve: true, ..Entitlement::default() });
    driver.run_for(SECOND);
    assert_eq!(count(&driver, "requests"), 1);
}

#[test]
fn a_child_that_always_gets_a_500_stalls_once_its_parent_has_succeeded_often_enough() {
    let toml = r#"
        api.x.url = "http://127.0.0.1:1"
        source.parents = { api = "x", download = { path = "/all", every = "1h" } }
        source.children = { api = "x", ttl = "90d", from = { source = "parents", fields.id = "$.id" }, download.path = "/{field.id}" }
    "#;
    let vendor = |sent: &Sent| match sent.request.url.rsplit('/').next().unwrap() {
        "all" => (response(200, &[], r#"[{"id":"good"},{"id":"bad"}]"#), LATENCY),
        "good" => (response(200, &[], "[]"), LATENCY),
        _ => (response(500, &[], ""), LATENCY),
    };
    let mut driver = Driver::new(toml, vendor);
    for (hours, state) in [(1, "running"), (6, "stalled")] {
        driver.run_for(HOUR * hours + MINUTE);
        assert_eq!(driver.value::<String>("SELECT state FROM downloads WHERE scope = 'bad'"), state);
    }
}

#[test]
fn a_redirect_waits_for_its_paced_account_and_does_not_move_to_a_broken_one() {
    let api =
        format!("window.w = {{ remaining.header = 'left', reset.header = 'reset', pace = true }}\n{TWO_ACCOUNTS}");
    let vendor = |sent: &Sent| {
        let mut headers = vec![("left", "4".into()), ("reset", (sent.now + DAY).timestamp().as_second().to_string())];
        headers.push(("location", "/moved".into()));
        let exchange = match (sent.flight.account, sent.request.url.ends_with("/moved")) {
            (0, _) => response(403, &[], ""),
            (_, false) => response(307, &headers, ""),
            (_, true) => response(200, &headers, r#"[{"id":"k"}]"#),
        };
        (exchange, LATENCY)
    };
    let mut driver = Driver::new(&toml(&api, "batch = 1"), vendor);
    enqueue(&mut driver, &["k"], Enqueue::default());
    driver.run_for(HOUR * 8);
    assert_eq!((count(&driver, "items"), count(&driver, "requests WHERE status = 307")), (1, 1));
}

#[test]
fn a_key_that_fails_on_an_account_that_is_held_for_it_calls_for_no_canary() {
    let log = Log::default();
    let mut driver =
        Driver::new(&toml(TWO_ACCOUNTS, "batch = 1"), log.vendor(|seen, _| if seen.account == 0 { 401 } else { 200 }));
    enqueue(&mut driver, &["a", "b", "c"], Enqueue::default());
    driver.run_for(HOUR * 2);
    let before = log.keys().len();
    enqueue(&mut driver, &["probe"], Enqueue::default());
    driver.run_for(MINUTE);
    assert_eq!(log.keys()[before..], ["probe", "probe"]);
}

#[test]
fn a_key_that_keeps_failing_leaves_room_only_while_nothing_succeeds() {
    for (others, requests) in [(&[][..], 15), (&["good"], 16)] {
        let log = Log::default();
        let toml =
            toml("reserve = '0%'\nwindow.w = { limit = 16, length = '1d' }", "batch = 1") + "\ndownload.path = '/all'";
        let mut driver = Driver::new(&toml, log.vendor(|seen, _| if seen.keys == "bad" { 500 } else { 200 }));
        enqueue(&mut driver, &["bad"], Enqueue::default());
        while log.keys().len() < 14 {
            driver.run_for(MINUTE);
        }
        enqueue(&mut driver, others, Enqueue::default());
        driver.run_for(HOUR * 4);
        assert_eq!(log.keys().len(), requests);
    }
}

#[test]
fn taking_back_one_accounts_missing_answers_leaves_those_of_others_to_be_taken_back_later() {
    let log = Log::default();
    let mut driver = Driver::new(
        &toml("", "batch = 1").replace("?ids={keys}", "/{key}"),
        log.vendor(|_, tries| if tries == 0 { 200 } else { 404 }),
    );
    for terms in [Enqueue::default(), FORCED] {
        enqueue(&mut driver, &["k"], terms);
        driver.run_for(MINUTE);
    }
    let (source, other_account) = (driver.source_id("a"), -1);
    for (account, status) in [(Some(other_account), "missing"), (None, "found")] {
        driver.write(|store, now| store.take_back_missing(source, 0, account, now));
        assert_eq!(driver.value::<String>("SELECT status FROM items"), status);
    }
}
