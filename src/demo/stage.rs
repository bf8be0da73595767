//! What the scenes share: the vendors, the accounts, the database, and a worker that runs for as long as it is needed.

use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;
use std::sync::Arc;
use std::thread;

use serde::Serialize;

use super::folder::{self, token};
use super::vendor::{Books, Quota, Vendor};
use crate::client::{Asked, Client, Get, Intent, Result, Verdict};
use crate::credentials::caller_key;
use crate::gateway::command::serve_calls;
use crate::gateway::{Gateway, PREFIX};
use crate::httpd::Server;
use crate::insight::Status;
use crate::time::Time;
use crate::worker::{self, Control, Inbox, Lock, Mode, WorkerError};

pub const BOARD_ITEMS: usize = 978;
const ARCHIVE_ITEMS: usize = 1_000_000;
pub const HOURLY_POINTS: u64 = 5_000;
/// The accounts of the demo's `eke.toml`.
const ACCOUNTS: [&str; 6] = ["me", "first", "second", "third", "reader", "shared"];
const MAX_CONNECTIONS: usize = 16;

pub struct Stage {
    pub board: Vendor,
    pub archive: Vendor,
    pub client: Client,
    _locks: [Lock; 2],
}

/// All the points that eke spent, by its own record and by the vendor's.
#[derive(Debug, Serialize)]
pub struct Audit {
    pub ledger: f64,
    pub billed: u64,
}

impl Audit {
    /// The ledger can only estimate what a page that timed out has cost.
    pub fn agrees(&self) -> bool {
        (self.ledger - self.billed as f64).abs() <= self.billed as f64 / 100.0
    }
}

impl Stage {
    pub fn set(folder: &Path) -> Result<Stage> {
        let (board, archive) = (Vendor::start(BOARD_ITEMS)?, Vendor::start(ARCHIVE_ITEMS)?);
        let (config, locks) = folder::prepare(folder, &board.url(), &archive.url(), &ACCOUNTS)?;
        board.open_account(&token("me"), Quota::hourly(HOURLY_POINTS));
        board.open_account(&token("shared"), Quota::hourly(HOURLY_POINTS));
        archive.open_account(&token("reader"), Quota::hourly(HOURLY_POINTS * 100));
        Ok(Stage {
            board,
            archive,
            client: Client::open(Arc::new(config), Some("demo".into()), Intent::Work)?,
            _locks: locks,
        })
    }

    /// Starts the worker as `eke run` does, and stops it when `scene` ends.
    pub fn with_worker<T>(&self, scene: impl FnOnce() -> Result<T>) -> Result<T> {
        self.with_inbox(Inbox::default(), scene)
    }

    /// As `with_worker`, with the gateway on loopback. `scene` gets the address to put before an api's name.
    pub fn with_gateway<T>(&self, scene: impl FnOnce(&str) -> Result<T>) -> Result<T> {
        let (inbox, socket) = (Inbox::default(), TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?);
        let gateway = Gateway::start(&self.client.config, inbox.handle.clone(), Arc::default())?;
        let url = format!("http://{}{PREFIX}", socket.local_addr()?);
        let _server = Server::start(socket, MAX_CONNECTIONS, move |request, reader, response| {
            gateway.answer(request, reader, response)
        })?;
        self.with_inbox(inbox, || scene(&url))
    }

    pub fn key_of(&self, caller: &str) -> Result<String> {
        let config = &self.client.config;
        Ok(caller_key(config.caller(caller)?, &config.database)?)
    }

    fn with_inbox<T>(&self, inbox: Inbox, scene: impl FnOnce() -> Result<T>) -> Result<T> {
        let handle = inbox.handle.clone();
        let (config, interrupt) = (self.client.config.clone(), self.client.interrupt.clone());
        let worker = thread::spawn(move || {
            // Nobody must wait for a worker that has failed.
            worker::work(config, Mode::Daemon, inbox, serve_calls(Arc::default()), |_| {})
                .inspect_err(|_| interrupt.store(true, std::sync::atomic::Ordering::Relaxed))
        });
        let played = scene();
        handle.control(Control::Stop);
        worker.join().map_err(|_| WorkerError::Panicked)??;
        played
    }

    /// As `eke get`.
    pub fn get(&self, source: &str, keys: &[String]) -> Result<()> {
        let asked = Asked::all_bare(keys.iter().cloned())?;
        let got = self.client.get(source, &asked, Get::default(), &mut self.client.waiter())?;
        ensure_done(got.write(&mut io::sink())?)
    }

    /// What the board's vendor has booked to one token while `act` ran.
    pub fn billed(&self, token: &str, act: impl FnOnce() -> Result<()>) -> Result<Books> {
        let before = self.board.books(token);
        act()?;
        let Books { served, refused, points } = self.board.books(token);
        Ok(Books { served: served - before.served, refused: refused - before.refused, points: points - before.points })
    }

    pub fn status(&self) -> Result<Status> {
        Ok(Status::gather(&self.client.store, &self.client.config, Time::now())?)
    }

    pub fn audit(&self) -> Result<Audit> {
        let billed = |account| self.board.books(&token(account)).points + self.archive.books(&token(account)).points;
        let ledger = self.status()?.apis.iter().map(|api| api.spend.last_day.cost).sum();
        Ok(Audit { ledger, billed: ACCOUNTS.into_iter().map(billed).sum() })
    }
}

/// In the demo, work that is not done is an error.
pub fn ensure_done((verdict, reason): (Verdict, Option<String>)) -> Result<()> {
    if verdict == Verdict::Done { Ok(()) } else { Err(io::Error::other(reason.unwrap_or_default()).into()) }
}
