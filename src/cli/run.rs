//! `run`: takes the database or stands by for it, then works and listens.

use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use serde_json::json;

use super::systemd::Systemd;
use super::{Global, say, signals};
use crate::client::{Result, Verdict};
use crate::config::Config;
use crate::gateway::command::serve_calls;
use crate::gateway::{Cache, Gateway};
use crate::insight::doctor::Watch;
use crate::insight::figures::count;
use crate::server::Listener;
use crate::time::parse_duration;
use crate::worker::{self, Control, Inbox, Lock, Message, Mode, RunReport, Whereabouts};

const LOCK_POLL: Duration = Duration::from_millis(20);

/// Runs the worker, until it gets SIGTERM or SIGINT. SIGHUP reloads the config
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  eke run\n  eke run --listen 127.0.0.1:8737   with the live page, metrics and the HTTP API\n  eke run --once --max-time 4m    from cron, every five minutes"
)]
pub struct RunArgs {
    /// Does what is due, waits out holds and retries that end within a minute, and exits
    #[arg(long)]
    once: bool,
    /// Stops cleanly after this long
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    max_time: Option<Duration>,
    /// Serves HTTP at this HOST:PORT, or at a PORT of 127.0.0.1. A standby listens once it takes over
    #[arg(long, value_name = "ADDR", value_parser = address)]
    listen: Option<SocketAddr>,
}

fn address(text: &str) -> Result<SocketAddr, String> {
    let local = text.parse().map(|port: u16| SocketAddr::from((Ipv4Addr::LOCALHOST, port))).ok();
    // `localhost` has two addresses, and every client tries the IPv4 one.
    let found = local.or_else(|| text.to_socket_addrs().ok()?.min_by_key(SocketAddr::is_ipv6));
    found.ok_or_else(|| "write an address and a port, such as 127.0.0.1:8737".into())
}

impl RunArgs {
    pub fn is_daemon(&self) -> bool {
        !self.once && self.max_time.is_none()
    }

    pub fn run(self, global: &Global) -> Result<Verdict> {
        let inbox = Inbox::default();
        signals::forward(inbox.handle.clone())?;
        let mut config = global.load()?;
        self.listen.map_or(Ok(()), |address| Listener::check(address, &config))?;
        let store = global.client_of(config.clone())?.store;
        // Only a small database is checked for damage: cron starts a run too often to read a large one each time.
        if store.is_small() {
            store.verify()?;
        }
        if let Some(max_time) = self.max_time {
            let worker = inbox.handle.clone();
            thread::spawn(move || {
                thread::sleep(max_time);
                worker.control(Control::Stop);
            });
        }
        let mut systemd = Systemd::new();
        let Some(locks) = self.take_locks(&mut config, &inbox, &mut systemd)? else { return Ok(Verdict::Done) };
        let cache = Arc::<Cache>::default();
        let gateway = Arc::new(Gateway::start(&config, inbox.handle.clone(), cache.clone())?);
        // The listener must end before the locks are freed, or one of its requests could start a stand-in worker.
        let listen = |address| Listener::start(address, config.clone(), inbox.handle.clone(), gateway.clone());
        let listener = self.listen.map(listen).transpose()?;
        // Only `connect` needs it, so a full disk must not stop the worker here.
        Whereabouts::publish(&config.database, listener.as_ref().map(|it| it.address)).ok();
        log::info!("working on {}", config.database.display());
        systemd.status("working");
        let mode = if self.once { Mode::Once } else { Mode::Daemon };
        let mut watch = Watch::start(store, config.clone(), !self.is_daemon(), self.once)?;
        let report = worker::work(config, mode, inbox, serve_calls(cache), |beat| {
            systemd.beat();
            watch.follow(beat.config);
            gateway.follow(beat.config);
            if let Some(listener) = &listener {
                listener.hear(beat);
            }
        })?;
        systemd.stopping();
        // The last notices may be slow to deliver, and must keep no other process from working.
        gateway.close();
        drop((listener, gateway, locks));
        drop(watch);
        log::info!("stopped");
        report.map_or(Ok(Verdict::Done), |report| conclude(&report, global))
    }

    /// Waits for the worker's locks. `None` if it was stopped, or with `--once` if another `run` has them.
    fn take_locks(&self, config: &mut Arc<Config>, inbox: &Inbox, systemd: &mut Systemd) -> Result<Option<[Lock; 2]>> {
        let (database, mut run, mut is_standby) = (&config.database.clone(), None, false);
        let mut reload = || *config = worker::reloaded(config).unwrap_or_else(|| config.clone());
        loop {
            run = run.map_or_else(|| Lock::run(database), |run| Ok(Some(run)))?;
            if let Some(worker) = run.as_ref().map_or(Ok(None), |_| Lock::worker(database))? {
                if is_standby {
                    // A standby may have waited for months, so its config is read again.
                    reload();
                }
                return Ok(run.map(|run| [worker, run]));
            }
            if let Some(other) = (run.is_none() && !is_standby).then(|| Lock::running(database)).flatten() {
                let holder = format!("another `eke run` (process {other}) is working on {}", database.display());
                if self.once {
                    say(&format!("{holder}, so this one has nothing to do"));
                    return Ok(None);
                }
                log::info!("{holder}; standing by");
                systemd.status("standing by");
                is_standby = true;
            }
            systemd.beat();
            let pause = if is_standby { LOCK_POLL * 10 } else { LOCK_POLL };
            match inbox.messages.recv_timeout(pause) {
                Ok(Message::Control(Control::Reload)) => reload(),
                Ok(Message::Control(Control::Stop | Control::Abort)) => return Ok(None),
                _ => {}
            }
        }
    }
}

fn conclude(report: &RunReport, global: &Global) -> Result<Verdict> {
    let verdict = match (report.needs_person(), report.is_unfinished()) {
        (true, _) => Verdict::NeedsPerson,
        (false, true) => Verdict::Unfinished,
        (false, false) => Verdict::Done,
    };
    let mut notes: Vec<String> =
        report.waits.iter().map(ToString::to_string).chain(report.failing.iter().cloned()).collect();
    if report.losses.given_up > 0 {
        notes
            .push(format!("gave up on {}; `eke retry SOURCE` queues them again", count(report.losses.given_up, "job")));
    }
    if report.losses.stalled > 0 {
        notes.push(format!("{} stalled; `eke status` says why", count(report.losses.stalled, "download")));
    }
    if verdict != Verdict::Done {
        notes.iter().for_each(|note| say(note));
    }
    if global.json || (verdict == Verdict::Done && !notes.is_empty()) {
        global.done(
            &json!({ "given_up": report.losses.given_up, "stalled": report.losses.stalled, "notes": notes }),
            &notes.join("; "),
        )?;
    }
    Ok(verdict)
}
