//! Refresh tokens that work once.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use super::*;

const FILE: &str = "refresh.txt";
const DRAFT: &str = "refresh.txt.eke-new";

/// It takes only the newest refresh token and the newest access token.
struct Books {
    project: Project,
    vendor: Vendor,
    issuer: Vendor,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    refreshes: AtomicUsize,
    is_expired: AtomicBool,
    stalls_login: AtomicBool,
    stalls_request: AtomicBool,
}

fn books() -> Books {
    let state = Arc::new(State::default());
    let (at_issuer, at_vendor) = (state.clone(), state.clone());
    let issuer = Vendor::start(move |seen| {
        if at_issuer.stalls_login.swap(false, SeqCst) {
            return Reply::stall();
        }
        if form(seen)["refresh_token"] != format!("hush-refresh-{}", at_issuer.refreshes.load(SeqCst)) {
            return Reply::json(json!({ "error": "invalid_grant" })).with_status(400);
        }
        at_issuer.is_expired.store(false, SeqCst);
        let count = at_issuer.refreshes.fetch_add(1, SeqCst) + 1;
        let [access, refresh] = ["access", "refresh"].map(|kind| format!("hush-{kind}-{count}"));
        Reply::json(json!({ "access_token": access, "refresh_token": refresh, "expires_in": 3600 }))
    });
    let vendor = Vendor::start(move |seen| {
        let is_newest = seen.token() == format!("hush-access-{}", at_vendor.refreshes.load(SeqCst));
        match is_newest && !at_vendor.is_expired.load(SeqCst) {
            true if at_vendor.stalls_request.swap(false, SeqCst) => Reply::stall(),
            true => echo(seen),
            false => Reply::status(401).delay(ms(100)),
        }
    });
    let project = example("books", &vendor, &issuer);
    project.write(FILE, "hush-refresh-0\r\n");
    Books { project, vendor, issuer, state }
}

impl Books {
    #[track_caller]
    fn assert_refreshed(&self, times: usize) {
        assert_eq!(self.state.refreshes.load(SeqCst), times);
        assert_eq!(self.project.read(FILE), format!("hush-refresh-{times}\n"));
        assert!(!self.project.path(DRAFT).exists());
    }
}

#[test]
fn ten_cron_runs_refresh_only_when_the_token_runs_out_and_keep_the_files_mode_and_link() {
    let books = books();
    let (link, file) = (books.project.path(FILE), books.project.path("linked"));
    fs::rename(&link, &file).unwrap();
    fs::set_permissions(&file, fs::Permissions::from_mode(0o640)).unwrap();
    std::os::unix::fs::symlink(&file, &link).unwrap();
    for run in 0..10 {
        get_after(&books.project, run * 28 * MINUTE, &format!("k{run}")).ok();
    }
    books.assert_refreshed(5);
    assert_eq!((books.issuer.count(), books.vendor.count(), mode(&file), link.is_symlink()), (5, 10, 0o640, true));
}

#[test]
fn twenty_requests_at_the_expiry_cause_one_refresh() {
    for (case, later) in [("foreseen", "2h"), ("told by a 401", "0s")] {
        let books = books();
        get_after(&books.project, 0, "first").ok();
        books.state.is_expired.store(true, SeqCst);
        let keys = keys(20);
        let arguments: Vec<_> = ["get", "things"].into_iter().chain(keys.iter().map(String::as_str)).collect();
        assert_hushed(&books.project, &books.project.command(&arguments).later(later).run().ok());
        books.assert_refreshed(2);
        assert_eq!(books.issuer.count(), 2, "{case}");
    }
}

#[test]
fn a_kill_before_or_after_the_login_loses_nothing() {
    for is_after in [false, true] {
        let books = books();
        let stalls = if is_after { &books.state.stalls_request } else { &books.state.stalls_login };
        stalls.store(true, SeqCst);
        let running = books.project.spawn(&["get", "things", "a"]);
        wait_until(|| !stalls.load(SeqCst));
        running.kill();
        get_after(&books.project, MINUTE, "b").ok();
        books.assert_refreshed(1);
    }
}

/// No kill can be timed between two system calls, so this lays out the files as it would leave them.
#[test]
fn a_kill_while_the_new_secret_is_saved_loses_nothing() {
    for name in [DRAFT, FILE] {
        let books = books();
        books.state.refreshes.store(1, SeqCst);
        books.project.write(name, "hush-refresh-1\n      ");
        get_after(&books.project, 0, "a").ok();
        books.assert_refreshed(2);
    }
}

#[test]
fn a_command_that_is_stopped_during_a_login_still_saves_the_new_secret() {
    let reply = json!({ "access_token": "hush-access", "refresh_token": "hush-second" });
    for (command, signals) in [("get things a --wait 500ms", 0), ("get things a", 1), ("run", 2)] {
        let reply = Reply::json(reply.clone()).delay(ms(1000));
        let (vendor, issuer) = (Vendor::start(echo), Vendor::start(move |_| reply.clone()));
        let project = example("books", &vendor, &issuer);
        project.write(FILE, "hush-first");
        project.eke(&["enqueue", "things", "a"]).ok();
        let mut running = project.spawn(&command.split(' ').collect::<Vec<_>>());
        wait_until(|| issuer.count() == 1);
        ["INT", "TERM"][..signals].iter().for_each(|signal| running.signal(signal));
        running.wait();
        assert_eq!(project.read(FILE), "hush-second\n", "{command}");
    }
}

#[test]
fn a_secret_that_cannot_be_written_back_is_not_spent() {
    let books = books();
    fs::create_dir(books.project.path(DRAFT)).unwrap();
    get_after(&books.project, 0, "a").exits(1).says("refresh.txt cannot be renewed");
    assert_eq!(books.issuer.count(), 0);
}

#[test]
fn a_running_worker_waits_for_a_used_up_secret_to_be_replaced() {
    let books = books();
    books.project.write(FILE, "hush-used-up");
    let worker = books.project.spawn(&["run"]);
    // Otherwise `get` may stand in, and the worker then tries a login of its own.
    wait_until(|| worker.stderr().contains("working on"));
    get_after(&books.project, 0, "a").exits(1).says("invalid_grant").says("put a new secret in it");
    assert_eq!(books.issuer.count(), 1);
    books.project.write(FILE, "hush-refresh-0");
    wait_until(|| books.vendor.count() == 1);
    assert_hushed(&books.project, &worker.terminate());
    books.assert_refreshed(1);
}

#[test]
fn a_codex_login_keeps_its_refresh_token_when_none_comes_back() {
    let issuer = Vendor::start(|seen| match seen.index {
        0 => Reply::json(json!({ "access_token": "hush-old", "refresh_token": "hush-second" })),
        _ => Reply::json(json!({ "access_token": "hush-new" })),
    });
    let vendor = Vendor::start(|seen| if seen.token() == "hush-new" { echo(seen) } else { Reply::status(401) });
    let project = example("codex", &vendor, &issuer);
    project.write("codex-refresh.txt", "hush-first");
    assert_hushed(&project, &project.eke(&["call", "codex", "/models"]).ok());
    let sent: Vec<_> = issuer.requests().iter().map(|seen| seen.json()["refresh_token"].clone()).collect();
    assert_eq!(sent, ["hush-first", "hush-second"]);
    assert_eq!(project.read("codex-refresh.txt"), "hush-second\n");
    let headers = [&vendor, &issuer].map(|server| server.requests()[1].header("chatgpt-account-id").is_some());
    assert_eq!(headers, [true, false]);
}
