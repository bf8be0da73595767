//! Bounds the open connections. At the limit, a new one replaces the client that has kept the server waiting longest, so
//! idle and slow clients cannot keep others out.

use std::cell::Cell;
use std::io::{self, Write};
use std::net::Shutdown;
use std::os::fd::{AsRawFd, RawFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::{Condvar, Mutex};
use rustix::buffer::spare_capacity;
use rustix::io::Errno;
use rustix::net::{RecvFlags, recv};
use socket2::Socket;

/// No client is closed for a delay shorter than this.
const GRACE: Duration = Duration::from_millis(250);
/// A program that opens a thousand connections at once may take this long to send its first byte on each.
const CROWD_GRACE: Duration = Duration::from_secs(3);

/// The exempt connections of all servers, since they share the process's files.
static EXEMPT: AtomicUsize = AtomicUsize::new(0);

pub struct ConnectionLimit {
    most: usize,
    open: Mutex<Connections>,
    freed: Condvar,
    pub expects_crowds: AtomicBool,
}

#[derive(Default)]
struct Connections {
    counted: HashMap<RawFd, Arc<Peer>>,
    exempt: HashMap<RawFd, Arc<Peer>>,
}

struct Peer {
    socket: Socket,
    activity: Mutex<Activity>,
}

#[derive(Clone, Copy, Default)]
struct Activity {
    is_authenticated: bool,
    /// How long the server has waited for the client in this request, not counting a wait that is under way.
    delay: Duration,
    awaited_since: Option<Instant>,
}

/// One open connection's place under the limit. Dropping it closes the connection.
pub struct Slot {
    limit: Arc<ConnectionLimit>,
    peer: Arc<Peer>,
    is_exempt: Cell<bool>,
    /// The socket's, which are set only when they change.
    read_timeout: Cell<Duration>,
    write_timeout: Cell<Duration>,
}

impl ConnectionLimit {
    pub fn new(most: usize) -> Arc<ConnectionLimit> {
        Arc::new(ConnectionLimit { most, open: Mutex::default(), freed: Condvar::new(), expects_crowds: false.into() })
    }

    /// Blocks until there is a free slot, and closes a slow client to make one.
    pub fn admit(self: &Arc<Self>, socket: Socket) -> Slot {
        let mut open = self.open.lock();
        while open.counted.len() >= self.most {
            let (peers, activities): (Vec<_>, Vec<_>) =
                open.counted.values().map(|it| (it, *it.activity.lock())).unzip();
            let grace = if self.expects_crowds.load(Ordering::Relaxed) { CROWD_GRACE } else { GRACE };
            if let Some(place) = slowest(&activities, grace, Instant::now()) {
                peers[place].socket.shutdown(Shutdown::Both).ok();
            }
            self.freed.wait_for(&mut open, GRACE / 5);
        }
        let peer = Arc::new(Peer { socket, activity: Mutex::default() });
        open.counted.insert(peer.socket.as_raw_fd(), peer.clone());
        let (is_exempt, read_timeout, write_timeout) = Default::default();
        Slot { limit: self.clone(), peer, is_exempt, read_timeout, write_timeout }
    }

    /// Stops reading from every connection, and waits up to `timeout` for the responses that are still to be written.
    pub fn drain(&self, timeout: Duration) {
        let mut open = self.open.lock();
        for peer in open.counted.values().chain(open.exempt.values()) {
            peer.socket.shutdown(Shutdown::Read).ok();
        }
        self.freed.wait_while_for(&mut open, |open| open.counted.len() + open.exempt.len() > 0, timeout);
    }
}

/// The connection to close. It is never one whose request is being handled, and while over a quarter of them have not
/// authenticated, it is one of those.
fn slowest(activities: &[Activity], grace: Duration, now: Instant) -> Option<usize> {
    let has_crowd = activities.iter().filter(|it| !it.is_authenticated).count() > activities.len() / 4;
    let candidates = activities.iter().enumerate().filter(|(_, it)| !(has_crowd && it.is_authenticated));
    let delays = candidates.filter_map(|(place, it)| Some((it.delay + (now - it.awaited_since?), place)));
    delays.max().filter(|(delay, _)| *delay > grace).map(|(_, place)| place)
}

impl Slot {
    /// Reads or writes, and counts the time that it takes as the client's delay.
    pub fn wait<T>(&self, io: impl FnOnce(&Socket) -> io::Result<T>) -> io::Result<T> {
        let began = Instant::now();
        self.peer.activity.lock().awaited_since = Some(began);
        let result = io(&self.peer.socket);
        let mut activity = self.peer.activity.lock();
        (activity.delay, activity.awaited_since) = (activity.delay + began.elapsed(), None);
        result
    }

    /// Appends to `buffer` what its capacity allows.
    pub fn read(&self, buffer: &mut Vec<u8>, timeout: Duration) -> io::Result<usize> {
        if self.read_timeout.replace(timeout) != timeout {
            self.peer.socket.set_read_timeout(Some(timeout))?;
        }
        self.wait(|socket| Ok(rustix::io::read(socket, spare_capacity(buffer))?))
    }

    /// `timeout` bounds each wait for the client, and not the whole.
    pub fn write_all(&self, bytes: &[u8], timeout: Duration) -> io::Result<()> {
        if self.write_timeout.replace(timeout) != timeout {
            self.peer.socket.set_write_timeout(Some(timeout))?;
        }
        self.wait(|mut socket| socket.write_all(bytes))
    }

    /// Whether the client has closed its end. It does not block.
    pub fn is_closed(&self) -> bool {
        match recv(&self.peer.socket, &mut [0; 1], RecvFlags::PEEK | RecvFlags::DONTWAIT) {
            Ok((size, _)) => size == 0,
            Err(error) => !matches!(error, Errno::AGAIN | Errno::INTR),
        }
    }

    /// Takes it out of the count, unless the process has `most` such connections already.
    pub fn exempt(&self, most: usize) -> bool {
        let count_in = |count| (count < most).then_some(count + 1);
        if !self.is_exempt.get() && EXEMPT.fetch_update(Ordering::SeqCst, Ordering::SeqCst, count_in).is_ok() {
            self.is_exempt.set(true);
            let (mut open, id) = (self.limit.open.lock(), self.peer.socket.as_raw_fd());
            open.counted.remove(&id);
            open.exempt.insert(id, self.peer.clone());
            self.limit.freed.notify_all();
        }
        self.is_exempt.get()
    }

    pub fn reset_delay(&self) {
        self.peer.activity.lock().delay = Duration::ZERO;
    }

    pub fn note_authenticated(&self) {
        self.peer.activity.lock().is_authenticated = true;
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let (mut open, id) = (self.limit.open.lock(), self.peer.socket.as_raw_fd());
        open.counted.remove(&id);
        if open.exempt.remove(&id).is_some() {
            EXEMPT.fetch_sub(1, Ordering::SeqCst);
        }
        self.limit.freed.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_client_who_has_kept_eke_waiting_longest_leaves() {
        let now = Instant::now();
        let known = |millis| Activity {
            is_authenticated: true,
            delay: Duration::from_millis(millis),
            awaited_since: Some(now),
        };
        let stranger = |millis| Activity { is_authenticated: false, ..known(millis) };
        let served = Activity { awaited_since: None, ..known(9000) };
        for (case, activities, expected) in [
            ("the slowest", [known(500), known(900), served, stranger(300)], Some(1)),
            ("a crowd of strangers", [known(9000), stranger(300), stranger(400), served], Some(2)),
            ("all are prompt", [known(10), stranger(10), served, served], None),
        ] {
            assert_eq!(slowest(&activities, GRACE, now), expected, "{case}");
        }
    }
}
