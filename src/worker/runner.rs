//! Drives the scheduler in real time: drains the inbox, takes turns, hands flights to the fetchers, and stops cleanly.

mod gather;

use std::collections::VecDeque;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::Sender;
use fastrand::Rng;

use super::asking::Askers;

use super::credentials::CredentialWatch;
use super::fetchers::Fetchers;
use super::lock_yield::LockYield;
use super::watchers::Watchers;
use super::writes::{self, Write};
use super::{Inbox, Line, Mode, RunReport, Scheduler, TurnResult, WorkerError, reloaded, socket, sync};
use crate::config::Config;
use crate::credentials::Credentials;
use crate::store::StoreError;
use crate::time::{SECOND, Time};
use crate::work::{Arrival, Delivery};

/// How soon an insert from a shell, or a jump of the clock, is noticed. eke's own commands send a wakeup.
const POLL: Duration = Duration::from_millis(100);
/// How long the worker has sent nothing before it sees to the WAL, and how often it does so.
const IDLE: Duration = Duration::from_secs(2);

/// A sign of life.
#[derive(Clone, Copy)]
pub struct Beat<'a> {
    /// The one in force.
    pub config: &'a Arc<Config>,
    /// The database cannot be written. A restart would not help, and would lose the answers that are held.
    pub is_blocked: bool,
}

/// Works until it is finished, and then reports; or until it is told to stop. The caller must hold the worker's lock.
///
/// `serve_call` answers the calls of other processes. `on_beat` is called about ten times a second or more while all is well, beginning after the first turn.
pub fn work(
    config: Arc<Config>,
    mode: Mode,
    inbox: Inbox,
    serve_call: socket::CallHandler,
    on_beat: impl FnMut(Beat),
) -> Result<Option<RunReport>, WorkerError> {
    // Declared first, so that it closes last: it waits for its watchers' responses, which end with the runner.
    let _socket = socket::serve(&config.database, inbox.handle.clone(), serve_call)
        .inspect_err(|it| log::debug!("no socket: {it}"));
    let mut runner = Runner::new(config, mode, inbox)?;
    runner.run(on_beat)?;
    Ok((!runner.is_stopped).then(|| runner.scheduler.report(Time::now())))
}

struct Runner {
    config: Arc<Config>,

    scheduler: Scheduler,
    /// One for each api, and after them those of earlier configs that still have requests out.
    fetchers: Vec<Fetchers>,
    inbox: Inbox,
    /// Messages that are still to be answered.
    writes: VecDeque<Write>,
    watchers: Watchers,
    askers: Askers,
    config_askers: Vec<Sender<Arc<Config>>>,
    arrivals: Vec<Arrival>,
    credentials: Credentials,
    watch: CredentialWatch,
    lock_yield: LockYield,
    data_version: i64,
    file_id: Option<u64>,
    /// When what is in flight will be broken off.
    deadline: Option<Instant>,
    is_stopped: bool,
    /// Since when turns have failed.
    blocked_since: Option<Instant>,
    warned: Option<Instant>,
}

impl Runner {
    fn new(config: Arc<Config>, mode: Mode, inbox: Inbox) -> Result<Self, WorkerError> {
        let mut store = sync::open(&config, Time::now())?;
        store.tune_for_worker()?;
        let (data_version, file_id) = (store.data_version()?, store.file_id());
        let scheduler = Scheduler::new(config.clone(), store, mode, Rng::new(), Time::now())?;
        let mut runner = Runner {
            inbox,
            writes: VecDeque::new(),
            watchers: Watchers::default(),
            askers: Askers::default(),
            config_askers: Vec::new(),
            config,

            scheduler,
            fetchers: Vec::new(),
            arrivals: Vec::new(),
            credentials: Credentials::default(),
            watch: CredentialWatch::default(),
            lock_yield: LockYield::new(),
            data_version,
            file_id,
            deadline: None,
            is_stopped: false,
            blocked_since: None,
            warned: None,
        };
        runner.start_fetchers()?;
        Ok(runner)
    }

    /// Makes fetchers for the config in force. Those of the last one finish what they have.
    fn start_fetchers(&mut self) -> Result<(), WorkerError> {
        (self.credentials, self.watch) = (self.credentials.reloaded(&self.config)?, CredentialWatch::default());
        for (place, api) in self.scheduler.state().apis.iter().enumerate() {
            let (keyring, bucket) = (self.credentials.of(place), api.target.memory.bucket);
            self.fetchers
                .insert(place, Fetchers::new(Line::new(&api.config, keyring, bucket, self.inbox.handle.clone())?));
        }
        Ok(())
    }

    fn reload(&mut self) -> Result<(), WorkerError> {
        let Some(config) = reloaded(&self.config) else { return Ok(()) };
        // A connection of its own waits for the lock longer than the scheduler's would.
        sync::open(&config, Time::now())?;
        self.scheduler.reload(&config, Time::now())?;
        log::info!("reloaded {}", config.path.display());
        self.config = config;
        self.start_fetchers()
    }

    fn run(&mut self, mut on_beat: impl FnMut(Beat)) -> Result<(), WorkerError> {
        let (mut wake, mut last_turn) = (Time::EPOCH, Time::now());
        let mut idle_since = Instant::now();
        loop {
            let is_told = self.gather(wake)?;
            self.check_file()?;
            let began = Instant::now();
            let has_news = self.take_in_writes()? | self.watch.check(&mut self.scheduler, &self.credentials);
            let now = Time::now();
            if is_told || has_news || !self.arrivals.is_empty() || now >= wake || now + SECOND < last_turn {
                last_turn = now;
                match self.take_turn(now, began)? {
                    Some(turn) if turn.is_finished => return Ok(()),
                    Some(turn) => wake = turn.wake,
                    None => wake = now + POLL,
                }
            }
            self.config_askers.drain(..).for_each(|asker| drop(asker.send(self.config.clone())));
            self.watchers.tell(Instant::now());
            if self.deadline.take_if(|deadline| Instant::now() >= *deadline).is_some() {
                self.fetchers.iter().for_each(Fetchers::abort);
            }
            if self.scheduler.in_flight() > 0 {
                idle_since = Instant::now();
            } else if idle_since.elapsed() > IDLE {
                self.scheduler.store().shrink_wal().unwrap_or_else(|error| log::debug!("the WAL stays: {error}"));
                idle_since = Instant::now();
            }
            let is_blocked = self.blocked_since.is_some() || self.scheduler.is_disk_full();
            on_beat(Beat { config: &self.config, is_blocked });
        }
    }

    /// SQLite would go on writing to a file that nobody else can see, and what is spent would be recorded nowhere.
    fn check_file(&self) -> Result<(), WorkerError> {
        if self.scheduler.store().file_id() == self.file_id {
            return Ok(());
        }
        let problem = format!("{} was deleted or replaced while eke worked on it", self.config.database.display());
        Err(WorkerError::Io(problem, std::io::Error::other("start eke again, to work on what is there now")))
    }

    /// Commits the writes from the inbox. Returns whether they, or another connection, have changed the database.
    fn take_in_writes(&mut self) -> Result<bool, StoreError> {
        let has_written = writes::commit(&mut self.writes, self.scheduler.store());
        let version = match self.scheduler.store().data_version() {
            Err(error) if error.is_passing() => self.data_version,
            version => version?,
        };
        let has_other_writer = std::mem::replace(&mut self.data_version, version) != version;
        if has_other_writer {
            self.lock_yield.note_writer();
        }
        if has_written || has_other_writer {
            self.scheduler.note_write(Time::now());
        }
        Ok(has_written || has_other_writer)
    }

    /// `None` if the database cannot be written just now: the arrivals are kept, and nothing new is sent.
    fn take_turn(&mut self, now: Time, began: Instant) -> Result<Option<TurnResult>, WorkerError> {
        let turn = match self.scheduler.turn(&self.arrivals, now) {
            Err(error) if error.is_passing() => return self.wait_for_database(error),
            turn => turn?,
        };
        if self.blocked_since.take().is_some_and(|since| since.elapsed() > SECOND * 5) {
            log::info!("the database can be written again");
        }
        for arrival in self.arrivals.iter().filter(|arrival| arrival.delivery != Delivery::Opened) {
            self.fetchers.iter_mut().filter(|it| it.has_sent(&arrival.flight)).for_each(|it| it.settled(arrival));
        }
        self.fetchers.extract_if(self.config.apis.len().., |retired| retired.is_idle()).for_each(drop);
        for flight in &turn.flights {
            let fetchers = &mut self.fetchers[flight.api];
            match &flight.work.errand {
                Some(errand) => self.askers.grant(&errand.ticket, flight.clone(), fetchers.lend_line()),
                None => fetchers.dispatch(flight.clone())?,
            }
        }
        self.askers.end(self.scheduler.backlog().take_endings());
        self.watchers.note_turn();

        let rest = self.lock_yield.after(began.elapsed());
        self.arrivals.clear();
        if turn.is_config_stale {
            self.reload()?;
        }
        if !turn.is_finished && !rest.is_zero() {
            thread::sleep(rest);
        }
        Ok(Some(turn))
    }

    fn wait_for_database(&mut self, error: StoreError) -> Result<Option<TurnResult>, WorkerError> {
        let blocked = self.blocked_since.get_or_insert_with(Instant::now).elapsed();
        if self.is_stopped && self.scheduler.in_flight() == 0 {
            return Ok(Some(TurnResult { is_finished: true, ..TurnResult::default() }));
        }
        if self.is_stopped && self.deadline.is_none() {
            return Err(error.into());
        }
        if blocked > SECOND * 5 && self.warned.is_none_or(|warned| warned.elapsed() > SECOND * 60) {
            self.warned = Some(Instant::now());
            log::warn!("{error}; {} answers are held and nothing is sent until it can be written", self.arrivals.len());
        }
        Ok(None)
    }
}

impl Drop for Runner {
    fn drop(&mut self) {
        self.scheduler.stop();
    }
}
