//! Logs each new finding once, and tells `[notify]`, for a worker. It has its own thread and connection, so the scheduler
//! never waits for it.

use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};

use super::courier::Courier;
use super::{Finding, FindingKind, findings, notices};
use crate::config::Config;
use crate::store::{Result, Store};
use crate::time::{MINUTE, SECOND, Time};

const SHORTEST_PAUSE: Duration = SECOND.saturating_mul(2);
const LONGEST_PAUSE: Duration = MINUTE.saturating_mul(5);
/// The pause after a check is this many times as long as the check took, which bounds its share of the processor.
const PAUSE_FACTOR: u32 = 1000;
/// Someone who has asked to be told wants to hear soon.
const NOTIFYING_PAUSE_FACTOR: u32 = 100;
/// Time alone seldom brings or clears a finding, so a database that has not changed is looked at only this often.
const IDLE_PAUSE: Duration = MINUTE;

/// Checks once more when it is dropped, and delivers the notices that are left.
pub struct Watch {
    config: Arc<Config>,
    thread: Option<(Sender<Arc<Config>>, JoinHandle<()>)>,
}

impl Watch {
    /// A run that `is_timed` ends by itself, and its start is noted: `doctor` then knows when the next is due. One that
    /// `is_brief` is only looked at when it ends, unless there is someone to notify.
    pub fn start(store: Store, config: Arc<Config>, is_timed: bool, is_brief: bool) -> std::io::Result<Watch> {
        let (reload, reloads) = crossbeam_channel::unbounded();
        let watcher = Watcher { store, config: config.clone(), timed_start: is_timed.then(Time::now), last_look: None };
        let thread = thread::Builder::new().name("doctor".into()).spawn(move || watcher.run(&reloads, is_brief))?;
        Ok(Watch { config, thread: Some((reload, thread)) })
    }

    /// Takes the config that is now in force.
    pub fn follow(&mut self, config: &Arc<Config>) {
        if let Some((reload, _)) = self.thread.as_ref().filter(|_| !Arc::ptr_eq(config, &self.config)) {
            self.config = config.clone();
            reload.send(config.clone()).ok();
        }
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        if let Some((reload, thread)) = self.thread.take() {
            drop(reload);
            thread.join().ok();
        }
    }
}

struct Watcher {
    store: Store,
    config: Arc<Config>,
    /// When this run began, if it ends by itself and that is not yet stored.
    timed_start: Option<Time>,
    /// When the last check was made, and the database's `data_version` then.
    last_look: Option<(Instant, i64)>,
}

impl Watcher {
    fn run(mut self, reloads: &Receiver<Arc<Config>>, is_brief: bool) {
        // A locked database must not keep the process from ending.
        self.store.tune_for_worker().ok();
        let (mut courier, is_quiet) = (Courier::default(), is_brief && self.config.notify.is_empty());
        let mut look_at = (!is_quiet).then(|| Instant::now() + SHORTEST_PAUSE);
        loop {
            let wake = look_at.into_iter().chain(courier.retry_at).min();
            let is_last = match reloads.recv_timeout(wake.map_or(Duration::MAX, |wake| wake - Instant::now())) {
                Ok(config) => {
                    (self.config, self.last_look) = (config, None);
                    continue;
                }
                Err(error) => error == RecvTimeoutError::Disconnected,
            };
            let began = Instant::now();
            let has_looked = (is_last || look_at.is_some_and(|at| at <= began)) && {
                let looked = self.look(is_last);
                let factor = if self.config.notify.is_empty() { PAUSE_FACTOR } else { NOTIFYING_PAUSE_FACTOR };
                look_at = Some(Instant::now() + (began.elapsed() * factor).clamp(SHORTEST_PAUSE, LONGEST_PAUSE));
                looked.inspect_err(|error| log::debug!("findings are left for the next look: {error}")).unwrap_or(false)
            };
            if is_last {
                return courier.finish(&self.config);
            }
            if courier.retry_at.map_or(has_looked, |at| at <= began) {
                courier.deliver(&self.config);
            }
        }
    }

    /// Returns whether there was reason to look.
    fn look(&mut self, is_last: bool) -> Result<bool> {
        let (store, now, version) = (&self.store, Time::now(), self.store.data_version()?);
        if !is_last && self.last_look.is_some_and(|(at, seen)| seen == version && at.elapsed() < IDLE_PAUSE) {
            return Ok(false);
        }
        let mut found = findings(store, &self.config, now)?;
        // This process is the worker, even if it has just given up the lock.
        found.retain(|finding| finding.kind != FindingKind::NoWorker);
        notices::queue(store, &self.config, &found, now)?;
        found.retain(|finding| !finding.kind.is_stoppage());
        let names: Vec<String> = found.iter().map(Finding::name).collect();
        if self.timed_start.is_some() || store.are_findings_news(&names)? {
            let are_new = store.write(|tx| {
                self.timed_start.map_or(Ok(()), |start| tx.note_run(start))?;
                tx.note_findings(&names, now)
            })?;
            for (finding, _) in found.iter().zip(are_new).filter(|(_, is_new)| *is_new) {
                log::warn!("{}. {}", finding.message, finding.advice);
            }
        }
        (self.timed_start, self.last_look) = (None, Some((Instant::now(), version)));
        Ok(true)
    }
}
