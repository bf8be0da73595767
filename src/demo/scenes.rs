//! The scenes. Each does one job the plain way and through eke, and reads the figures from the vendor's books.

use std::io;
use std::sync::atomic::Ordering;
use std::thread;
use std::time::{Duration, Instant};

use super::folder::token;
use super::naive::Script;
use super::stage::{BOARD_ITEMS, HOURLY_POINTS, Stage, ensure_done};
use super::vendor::{Books, Quota, item_id};
use super::{Approach, Scene};
use crate::client::{Result, Start};
use crate::insight::figures::{count, number};
use crate::insight::report::{By, SpendReport};
use crate::time::{HOUR, SECOND, Time, human};

const ITEMS_WANTED: usize = 130;
const LOOKUPS_SHARED: usize = 100;
const ITEMS_BEFORE_TIMEOUT: usize = 800;
const ITEMS_ON_DASHBOARD: usize = 40;
const BACKLOG: usize = 20_000;
const HOT_WEIGHT: u64 = 400;
/// Items that the demo leaves cached in `tasks`, and queued in `records`.
pub const CACHED_ITEM: usize = 7;
pub const WAITING_ITEM: usize = 9_000;

pub fn keys(stage: &Stage) -> Result<Scene> {
    let keys: Vec<_> = (1..=ITEMS_WANTED).map(|place| item_id(place * CACHED_ITEM)).collect();
    let get = || stage.billed(&token("me"), || stage.get("tasks", &keys));
    let download = plain_download(stage, "plain-keys")?;
    let (first, again) = stage.with_worker(|| Ok((get()?, get()?)))?;
    let way = |name, books: Books| Approach { name, figure: books.points, note: count(books.served, "request") };
    Ok(Scene {
        title: format!("Read {ITEMS_WANTED} items of a board of {BOARD_ITEMS}"),
        unit: "point",
        ways: vec![way("download it all", download), way("eke", first), way("eke, again", again)],
    })
}

pub fn spent_account(stage: &Stage) -> Result<Scene> {
    let (plain, ours) = (["plain-1", "plain-2", "plain-3"].map(String::from), ["first", "second", "third"].map(token));
    for tokens in [&plain, &ours] {
        tokens.iter().for_each(|token| stage.board.open_account(token, Quota::weekly(1_000)));
        stage.board.spend_window(&tokens[0], 72 * HOUR);
    }
    let keys: Vec<_> = (1..=2 * LOOKUPS_SHARED).map(item_id).collect();
    let (keys, later_keys) = keys.split_at(LOOKUPS_SHARED);
    let turns = stage.billed(&plain[0], || Ok(script(stage).look_up(keys, &plain.each_ref().map(String::as_str))?))?;
    let run = |keys| stage.billed(&ours[0], || stage.with_worker(|| stage.get("reviews", keys)));
    let first = run(keys)?;
    let held = stage.status()?.holds.first().map(|hold| format!("then held for {}", hours(hold.end() - Time::now())));
    Ok(Scene {
        title: format!("Share {LOOKUPS_SHARED} lookups among three accounts, one of them spent"),
        unit: "refusal",
        ways: vec![
            Approach { name: "take turns", figure: turns.refused, note: String::new() },
            Approach { name: "eke", figure: first.refused, note: held.unwrap_or_default() },
            Approach {
                name: "eke, restarted",
                figure: run(later_keys)?.refused,
                note: format!("in {LOOKUPS_SHARED} more"),
            },
        ],
    })
}

pub fn timeout(stage: &Stage) -> Result<Scene> {
    let slow_page = || stage.board.slow_page_once(ITEMS_BEFORE_TIMEOUT, stage.client.config.apis[0].timeout + SECOND);
    slow_page();
    let plain = plain_download(stage, "plain-timeout")?;
    slow_page();
    let download = || {
        let mut downloading = stage.client.download("all_tasks", &[], Start::default())?;
        downloading.await_end(&mut stage.client.waiter(), |_| {})?;
        ensure_done(downloading.verdict(&downloading.passes[0]))
    };
    let ours = stage.billed(&token("me"), || stage.with_worker(download))?;
    Ok(Scene {
        title: format!("Download the board, with a timeout after {ITEMS_BEFORE_TIMEOUT} items"),
        unit: "point",
        ways: vec![
            Approach { name: "start over", figure: plain.points, note: String::new() },
            Approach { name: "eke", figure: ours.points, note: "goes on at that page".into() },
        ],
    })
}

/// The plain script is only given another address and key.
pub fn shared_token(stage: &Stage) -> Result<Scene> {
    let keys: Vec<_> = (1..=ITEMS_ON_DASHBOARD).map(item_id).collect();
    let run_scripts = |gateway: &str| {
        let script = Script::new(format!("{gateway}office"), 30 * SECOND);
        script.download(&stage.key_of("nightly-sync")?)?;
        Ok(script.look_up(&keys, &[&stage.key_of("dashboard")?])?)
    };
    let billed = stage.billed(&token("shared"), || stage.with_gateway(run_scripts))?;
    let report = SpendReport::gather(&stage.client.store, By::Endpoint, None, Time::now())?;
    let explained = report.spend.into_iter().filter(|row| row.api == "office").filter_map(|row| {
        let endpoint = row.endpoint?;
        let note = format!("{}: {} {}", endpoint.callers.join(", "), endpoint.method?, row.name?);
        Some(Approach { name: "eke", figure: row.sum.cost.round() as u64, note })
    });
    let total = Approach { name: "ask the vendor", figure: billed.points, note: "by whom, on what?".into() };
    Ok(Scene {
        title: "Explain what two unchanged scripts spend of one token".into(),
        unit: "point",
        ways: [total].into_iter().chain(explained).collect(),
    })
}

pub fn hot_key(stage: &Stage) -> Result<Scene> {
    let client = &stage.client;
    let enqueue = |items: std::ops::RangeInclusive<usize>, weight| {
        let mut keys = client.keys(weight);
        items.map(item_id).try_for_each(|key| keys.add(key, 1))?;
        client.enqueue("records", keys, false, None)
    };
    let (source, hot) = (client.store.source_id(client.config.source("records")?)?, BACKLOG + 1);
    let served = || stage.archive.books(&token("reader")).served;
    stage.archive.open_account("plain-line", Quota::hourly(HOURLY_POINTS));
    let (plain, line) = (Script::new(stage.archive.url(), 30 * SECOND), Vec::from_iter((1..=hot).map(item_id)));
    let in_line = plain.items_before(&item_id(hot), &line, "plain-line")?;
    enqueue(1..=BACKLOG, 1)?;
    let (before, after, took) = stage.with_worker(|| {
        wait_until(stage, || Ok(served() >= 30))?;
        let (before, began) = (served(), Instant::now());
        enqueue(hot..=hot, HOT_WEIGHT)?;
        wait_until(stage, || Ok(client.store.freshness(source, &item_id(hot))?.is_some()))?;
        Ok((before, served(), began.elapsed()))
    })?;
    Ok(Scene {
        title: format!("Fetch a hot key that arrives behind a backlog of {}", number(BACKLOG as f64)),
        unit: "key",
        ways: vec![
            Approach { name: "wait in line", figure: in_line, note: "go first".into() },
            Approach { name: "eke", figure: after - before - 1, note: format!("go first; it takes {}", human(took)) },
        ],
    })
}

/// The plain script, with the same timeout as eke's worker.
fn script(stage: &Stage) -> Script {
    Script::new(stage.board.url(), stage.client.config.apis[0].timeout)
}

fn plain_download(stage: &Stage, token: &str) -> Result<Books> {
    stage.board.open_account(token, Quota::hourly(HOURLY_POINTS));
    stage.billed(token, || Ok(script(stage).download(token)?))
}

fn wait_until(stage: &Stage, condition: impl Fn() -> Result<bool>) -> Result<()> {
    let deadline = Instant::now() + 30 * SECOND;
    while !condition()? {
        if Instant::now() > deadline || stage.client.interrupt.load(Ordering::Relaxed) {
            return Err(io::Error::other("the demo's worker got no answer from its vendor on loopback").into());
        }
        thread::sleep(Duration::from_millis(1));
    }
    Ok(())
}

fn hours(wait: Duration) -> String {
    count(wait.div_duration_f64(HOUR).round() as u64, "hour")
}
