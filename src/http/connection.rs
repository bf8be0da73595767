//! Wraps ureq's connections, to learn whether a request left and to hold it to its deadline.
//!
//! ureq runs a request on the calling thread, so a thread-local tells the connection about it. A config for each
//! request could carry the deadline too, but ureq then loads the system's roots again for every new connection.

use std::cell::Cell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ureq::unversioned::transport::{
    Buffers, ConnectProxyConnector, ConnectionDetails, Connector, NextTimeout, RustlsConnector, SocksConnector,
    TcpConnector, Transport,
};
use ureq::{Error, Timeout};

use super::upload::UploadConnector;

/// The time left is rounded up to this, so that a socket's timeout seldom has to be set again.
const TIMEOUT_STEP_MS: u64 = 10;
/// No server closes a connection for being idle this long, so it is not worth the three system calls of a probe.
const BRIEF_IDLE: Duration = Duration::from_millis(5);

/// Less than this of a request is held back until more follows, so that a head and a small body leave as one packet.
const LEAST_WRITE: usize = 4096;

thread_local! {
    static DEADLINE: Cell<Option<Instant>> = const { Cell::new(None) };
    static MAY_REUSE: Cell<bool> = const { Cell::new(true) };
    static HAS_LEFT: Cell<bool> = const { Cell::new(false) };
}

/// Sets the terms for the next request of this thread.
pub fn begin(deadline: Option<Instant>, may_reuse: bool) {
    DEADLINE.set(deadline);
    MAY_REUSE.set(may_reuse);
    HAS_LEFT.set(false);
}

/// Sets the terms for reading more of a response, which may have been asked for on another thread.
pub fn resume(deadline: Option<Instant>) {
    DEADLINE.set(deadline);
    HAS_LEFT.set(true);
}

/// Whether any byte of this thread's request may have left.
pub fn has_left() -> bool {
    HAS_LEFT.get()
}

/// Shortens ureq's timeout for one step to the time that this thread's request has left.
pub fn within_deadline(timeout: NextTimeout) -> Result<NextTimeout, Error> {
    let Some(deadline) = DEADLINE.get() else { return Ok(timeout) };
    let left = deadline.checked_duration_since(Instant::now()).ok_or(Error::Timeout(Timeout::Global))?;
    let after = Duration::from_millis((left.as_millis() as u64 + 1).next_multiple_of(TIMEOUT_STEP_MS)).into();
    Ok(if after < timeout.after { NextTimeout { after, reason: Timeout::Global, ..timeout } } else { timeout })
}

/// Its clones share one TLS configuration.
#[derive(Clone, Debug, Default)]
pub struct WatchingConnector(Arc<RustlsConnector>);

impl Connector for WatchingConnector {
    type Out = Connection;

    fn connect(&self, details: &ConnectionDetails, chained: Option<()>) -> Result<Option<Connection>, Error> {
        let details = ConnectionDetails {
            timeout: within_deadline(details.timeout)?,
            addrs: details.addrs.clone(),
            current_time: Arc::clone(&details.current_time),
            run_connector: Arc::clone(&details.run_connector),
            register_shutdown: Arc::clone(&details.register_shutdown),
            ..*details
        };
        let plain = SocksConnector::default().chain(ConnectProxyConnector::default()).chain(TcpConnector::default());
        let connected =
            plain.chain(UploadConnector).connect(&details, chained).and_then(|it| self.0.connect(&details, it));
        // Opening a tunnel through a proxy writes too, but nothing of the request.
        HAS_LEFT.set(false);
        let (unsent, answered_at) = (Vec::new(), Instant::now());
        Ok(connected?.map(|inner| Connection { inner: Box::new(inner), unsent, answers: 0, answered_at }))
    }
}

#[derive(Debug)]
pub struct Connection {
    inner: Box<dyn Transport>,
    unsent: Vec<u8>,
    answers: u64,
    answered_at: Instant,
}

impl Connection {
    fn flush(&mut self, timeout: NextTimeout) -> Result<(), Error> {
        for part in std::mem::take(&mut self.unsent).chunks(self.inner.buffers().output().len()) {
            let timeout = within_deadline(timeout)?;
            HAS_LEFT.set(true);
            self.inner.buffers().output()[..part.len()].copy_from_slice(part);
            self.inner.transmit_output(part.len(), timeout)?;
        }
        Ok(())
    }
}

impl Transport for Connection {
    fn buffers(&mut self) -> &mut dyn Buffers {
        self.inner.buffers()
    }

    fn transmit_output(&mut self, amount: usize, timeout: NextTimeout) -> Result<(), Error> {
        self.unsent.extend(&self.inner.buffers().output()[..amount]);
        if self.unsent.len() < LEAST_WRITE { Ok(()) } else { self.flush(timeout) }
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, Error> {
        self.flush(timeout)?;
        self.inner.await_input(within_deadline(timeout)?)
    }

    /// ureq asks as it puts a connection into its pool, and again as it takes it out. Only the latter needs a probe.
    fn is_open(&mut self) -> bool {
        if has_left() {
            self.answers += 1;
            self.answered_at = Instant::now();
            return self.unsent.is_empty();
        }
        // Some servers close after every answer without saying so. A second answer shows that this one does not.
        let is_busy = self.answers > 1 && self.answered_at.elapsed() < BRIEF_IDLE;
        MAY_REUSE.get() && (is_busy || self.inner.is_open())
    }

    fn is_tls(&self) -> bool {
        self.inner.is_tls()
    }
}
