//! The one loop in which commands wait: look at the database, and sleep until the worker says that it has changed.
//! With no worker there, or once it has died, the waiter starts one in its own process as a stand-in.

use std::io::{ErrorKind, Read};
use std::os::unix::net::UnixStream;
use std::sync::atomic::Ordering;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError};

use super::outlook::Look;
use super::{Client, Result};
use crate::gateway::command::serve_calls;
use crate::time::Time;
use crate::worker::{self, Control, Inbox, Lock, Mode, WorkerError, WorkerHandle, socket};

/// A stand-in works on a pass only while it is marked as waited for. The mark is renewed this often.
pub(super) const HEARTBEAT: Duration = Duration::from_secs(1);
pub(super) const HEARTBEAT_LASTS: Duration = Duration::from_secs(5);
/// After this long, a worker in another process has checked its credentials.
const SETTLING: Duration = Duration::from_millis(250);
/// How soon an interrupt is noticed, or an `eke run` that a stand-in must make way for.
pub(super) const REACTION: Duration = Duration::from_millis(50);
/// While no worker can be reached, tries begin this close together, and thin out to a tenth of the time waited.
const RETRY_PAUSES: (Duration, Duration) = (Duration::from_micros(300), Duration::from_millis(20));

/// Dropping it lets a stand-in finish the requests that it has in flight, which are paid for.
pub struct Waiter<'a> {
    client: &'a Client,
    mode: Mode,
    began: Instant,
    news: Option<News>,
    stand_in: Option<StandIn>,
}

/// Where the worker says that it has taken a turn.
enum News {
    Inbox(Receiver<()>),
    Socket(UnixStream),
}

struct StandIn {
    worker: WorkerHandle,
    has_turned: bool,
    thread: JoinHandle<Result<(), WorkerError>>,
}

impl Client {
    pub fn waiter(&self) -> Waiter<'_> {
        self.waiter_as(Mode::StandIn)
    }

    pub(super) fn waiter_as(&self, mode: Mode) -> Waiter<'_> {
        Waiter { client: self, mode, began: Instant::now(), news: None, stand_in: None }
    }

    pub(super) fn is_interrupted(&self) -> bool {
        self.interrupt.load(Ordering::Relaxed)
    }
}

impl Waiter<'_> {
    /// Calls `look` until it gives a value: at once, after the worker's turns, at the deadline or an interrupt, and at
    /// least once a `HEARTBEAT`.
    pub(super) fn until<T>(&mut self, deadline: Time, mut look: impl FnMut(Look) -> Result<Option<T>>) -> Result<T> {
        loop {
            let (client, now, waited) = (self.client, Time::now(), self.began.elapsed());
            let (was_interrupted, is_late) = (client.is_interrupted(), now >= deadline);
            let has_worker_looked = self.stand_in.as_ref().map_or(waited >= SETTLING, |it| it.has_turned);
            if let Some(value) = look(Look { client, is_last: is_late || was_interrupted, has_worker_looked })? {
                return Ok(value);
            }
            let longest = SETTLING.checked_sub(waited).unwrap_or(HEARTBEAT);
            let until = Instant::now() + if is_late { longest } else { longest.min(deadline - Time::now()) };
            while client.is_interrupted() == was_interrupted && Instant::now() < until && !self.hear(until)? {}
        }
    }

    /// Starts a stand-in if no worker can be reached, for `call`, which does not wait in `until`. Returns whether there
    /// is a worker.
    pub(super) fn tend(&mut self) -> Result<bool> {
        self.hear(Instant::now()).map(|_| self.news.is_some())
    }

    /// Dismisses the stand-in if an `eke run` waits for the lock.
    pub(super) fn make_way(&self) {
        if self.stand_in.is_some() && Lock::running(&self.client.config.database).is_some() {
            self.dismiss();
        }
    }

    /// Starts a stand-in if need be, and listens to the worker for a moment. Returns whether the database may have
    /// changed.
    fn hear(&mut self, until: Instant) -> Result<bool> {
        if self.news.is_none() {
            self.news = self.reach_worker()?;
        }
        self.make_way();
        let timeout = until.saturating_duration_since(Instant::now()).clamp(RETRY_PAUSES.0, REACTION);
        match self.news.as_mut().map(|news| news.receive(timeout)) {
            Some(Ok(())) => self.stand_in.iter_mut().for_each(|stand_in| stand_in.has_turned = true),
            Some(Err(RecvTimeoutError::Timeout)) => return Ok(false),
            Some(Err(RecvTimeoutError::Disconnected)) | None => {
                self.finish()?;
                thread::sleep((self.began.elapsed() / 10).clamp(RETRY_PAUSES.0, RETRY_PAUSES.1));
            }
        }
        Ok(true)
    }

    fn reach_worker(&mut self) -> Result<Option<News>> {
        let Client { config, worker, .. } = self.client;
        if let Some(worker) = worker {
            return Ok(Some(News::Inbox(worker.watch())));
        }
        let lock = if Lock::running(&config.database).is_none() { Lock::worker(&config.database)? } else { None };
        let Some(lock) = lock else { return Ok(socket::watch(&config.database).ok().map(News::Socket)) };
        let (config, mode, inbox) = (config.clone(), self.mode, Inbox::default());
        let (worker, news) = (inbox.handle.clone(), inbox.handle.watch());
        let thread = thread::Builder::new().name("stand-in".into()).spawn(move || {
            let _held = lock;
            worker::work(config, mode, inbox, serve_calls(Default::default()), |_| {}).map(drop)
        })?;
        self.stand_in = Some(StandIn { worker, has_turned: false, thread });
        Ok(Some(News::Inbox(news)))
    }

    /// Tells the stand-in to give up the worker's lock once its requests are back, and does not wait for that.
    /// Call it before printing: a slow reader of the output must not keep other processes from working.
    pub fn dismiss(&self) {
        if let Some(stand_in) = &self.stand_in {
            stand_in.worker.control(Control::Stop);
        }
    }

    /// Stops listening, and stops the stand-in, if there is one, once its requests are back.
    pub fn finish(&mut self) -> Result<()> {
        self.dismiss();
        self.news = None;
        let Some(stand_in) = self.stand_in.take() else { return Ok(()) };
        Ok(stand_in.thread.join().map_err(|_| WorkerError::Panicked)??)
    }
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        if let Err(error) = self.finish() {
            log::error!("{error}");
        }
    }
}

impl News {
    fn receive(&mut self, timeout: Duration) -> Result<(), RecvTimeoutError> {
        let stream = match self {
            News::Inbox(news) => return news.recv_timeout(timeout),
            News::Socket(stream) => stream,
        };
        match stream.set_read_timeout(Some(timeout)).and_then(|()| stream.read(&mut [0; 4096])) {
            Ok(1..) => Ok(()),
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {
                Err(RecvTimeoutError::Timeout)
            }
            _ => Err(RecvTimeoutError::Disconnected),
        }
    }
}
