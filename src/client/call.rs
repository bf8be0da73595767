//! Hands one arbitrary request to the worker over its socket, and takes its answer as that comes.

use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use http::HeaderMap;

use super::waiter::{HEARTBEAT, REACTION};
use super::{Client, Result, Verdict, Waiter, usage};
use crate::gateway::command::{Conclusion, Envelope, Frame};
use crate::protocol::Call;
use crate::worker::socket;

/// However short the wait for a turn, a worker has this long to start.
const LEAST_WAIT_FOR_WORKER: Duration = Duration::from_secs(10);

pub struct Called {
    pub verdict: Verdict,
    pub reason: Option<String>,
}

/// A part of the response, whatever its status.
pub enum Part {
    Head { status: u16, headers: HeaderMap },
    Body(Vec<u8>),
}

/// The connection to the worker. While a read waits, it passes on an interrupt and makes way for an `eke run`.
struct Connection<'a, 'client> {
    socket: UnixStream,
    client: &'a Client,
    waiter: &'a mut Waiter<'client>,
}

impl Client {
    /// Makes a call, and gives each part of its response to `take`, which returns false to drop the rest. `wait` bounds
    /// only the time until the request leaves.
    pub fn call(
        &self,
        api: &str,
        call: &Call,
        wait: Duration,
        waiter: &mut Waiter,
        take: &mut dyn FnMut(Part) -> bool,
    ) -> Result<Called> {
        usage::call(self.config.api(api)?, call)?;
        let began = Instant::now();
        let conclusion = loop {
            let envelope = Envelope {
                api: api.to_owned(),
                caller: self.caller.clone(),
                wait: wait.saturating_sub(began.elapsed()),
                method: call.method.to_string(),
                path: call.path.clone(),
                headers: (&call.headers).into(),
                has_body: call.body.is_some(),
            };
            let line = serde_json::to_vec(&envelope).map_err(io::Error::from)?;
            let socket = socket::call(&self.config.database, &[&line, b"\n", call.body.as_deref().unwrap_or_default()]);
            let why = match socket.map(|socket| Connection { socket, client: self, waiter }.receive(take)) {
                Ok(Some(Conclusion::Dismissed)) => "the worker has stopped".to_owned(),
                Ok(Some(conclusion)) => break conclusion,
                Ok(None) => {
                    // The next worker settles the row that this one has left open.
                    let until = Instant::now() + HEARTBEAT;
                    waiter.finish()?;
                    while !waiter.tend()? && Instant::now() < until {}
                    break Conclusion::Failed("the worker stopped before the answer came".into());
                }
                Err(error) => format!("no worker can be reached ({error})"),
            };
            if self.is_interrupted() || began.elapsed() > wait.max(LEAST_WAIT_FOR_WORKER) {
                break Conclusion::Withdrawn { why: Some(why), needs_person: false };
            }
            waiter.tend()?;
        };
        Ok(match conclusion {
            Conclusion::Done => Called { verdict: Verdict::Done, reason: None },
            Conclusion::Failed(error) => {
                Called { verdict: Verdict::NeedsPerson, reason: Some(format!("the call failed: {error}")) }
            }
            Conclusion::Dismissed => unreachable!("it is tried again"),
            Conclusion::Withdrawn { why, needs_person } => {
                let why = why.unwrap_or("its turn did not come in time".into());
                let verdict = if needs_person { Verdict::NeedsPerson } else { Verdict::Unfinished };
                Called { verdict, reason: Some(format!("the call was not carried out, and is withdrawn: {why}")) }
            }
        })
    }
}

impl Connection<'_, '_> {
    /// `None` if the worker has died with a call that cannot be sent again.
    fn receive(self, take: &mut dyn FnMut(Part) -> bool) -> Option<Conclusion> {
        let (mut may_go_again, mut is_success, mut has_had_enough) = (true, false, false);
        let mut read = |mut frames: BufReader<Self>| -> io::Result<Conclusion> {
            frames.get_ref().socket.set_read_timeout(Some(REACTION))?;
            while !line(&mut frames)?.trim().is_empty() {}
            loop {
                let part = match serde_json::from_str(&line(&mut frames)?)? {
                    // It was cut off only because its reader has left, as `head` does.
                    Frame::End(_) if is_success && has_had_enough => return Ok(Conclusion::Done),
                    Frame::End(conclusion) => return Ok(conclusion),
                    Frame::Sending { is_write } => {
                        may_go_again = !is_write;
                        continue;
                    }
                    Frame::Head { status, headers } => {
                        is_success = (200..300).contains(&status);
                        Part::Head { status, headers: headers.into() }
                    }
                    Frame::Data(size) => {
                        let mut bytes = vec![0; size];
                        frames.read_exact(&mut bytes).map(|()| Part::Body(bytes))?
                    }
                };
                may_go_again = false;
                if !take(part) {
                    has_had_enough = true;
                    frames.get_ref().withdraw();
                }
            }
        };
        read(BufReader::new(self)).ok().or(may_go_again.then_some(Conclusion::Dismissed))
    }

    /// The worker takes the closing of this side as the caller's leaving, and still says how the call has ended.
    fn withdraw(&self) {
        self.socket.shutdown(Shutdown::Write).ok();
    }
}

impl Read for Connection<'_, '_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            if self.client.is_interrupted() {
                self.withdraw();
            }
            self.waiter.make_way();
            match self.socket.read(buffer) {
                Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
                read => return read,
            }
        }
    }
}

fn line(frames: &mut impl BufRead) -> io::Result<String> {
    let mut line = String::new();
    frames.read_line(&mut line)?;
    if line.ends_with('\n') { Ok(line) } else { Err(ErrorKind::UnexpectedEof.into()) }
}
