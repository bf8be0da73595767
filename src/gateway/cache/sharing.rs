//! Lets equal reads that are under way at once share one request, unless a write has ended since that one began.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};
use foldhash::HashMap;
use http::HeaderMap;
use http::header::SET_COOKIE;
use parking_lot::Mutex;

use crate::gateway::forward::{Asker, CLIENT_CHECK, Relayed, RelayedBody, Undelivered};
use crate::gateway::order::Order;
use crate::protocol::Response;
use crate::protocol::caching::{CacheKey, forbids_storing, varied};

/// The reads and writes that are under way.
#[derive(Default)]
pub struct Traffic {
    writes: WritesByApi,
    reads: Mutex<HashMap<Group, Vec<Sender<Arc<Shared>>>>>,
}

type WritesByApi = Arc<Mutex<HashMap<String, Writes>>>;

#[derive(Clone, Copy, Default)]
struct Writes {
    under_way: usize,
    /// How many have ended.
    epoch: u64,
}

/// Reads that may share: they ask the same in the same epoch, and may use the same accounts.
type Group = (CacheKey, u64, Option<Vec<String>>);

struct Shared {
    response: Response,
    account: String,
    vary: u64,
}

pub enum Role<'a> {
    Leader(Lead<'a>),
    Follower(Follower),
}

/// The read that is sent. If it is dropped without sharing an answer, its followers send their own requests.
pub struct Lead<'a> {
    traffic: &'a Traffic,
    group: Option<Group>,
}

pub struct Follower(Receiver<Arc<Shared>>);

/// A write has ended when this is dropped.
pub struct Writing {
    writes: WritesByApi,
    api: String,
}

impl Traffic {
    pub fn epoch(&self, api: &str) -> u64 {
        self.writes.lock().get(api).map_or(0, |writes| writes.epoch)
    }

    /// No write has ended since `epoch`, and none is under way.
    pub fn is_quiet(&self, api: &str, epoch: u64) -> bool {
        self.writes.lock().get(api).is_none_or(|writes| (writes.epoch, writes.under_way) == (epoch, 0))
    }

    pub fn begin_write(&self, api: &str) -> Writing {
        self.writes.lock().entry(api.to_owned()).or_default().under_way += 1;
        Writing { writes: self.writes.clone(), api: api.to_owned() }
    }

    pub fn join(&self, key: CacheKey, epoch: u64, order: &Order) -> Role<'_> {
        let group = (key, epoch, order.entitlement.as_ref().and_then(|it| it.accounts.clone()));
        match self.reads.lock().entry(group.clone()) {
            Entry::Occupied(mut followers) => {
                let (sender, receiver) = crossbeam_channel::bounded(1);
                followers.get_mut().push(sender);
                Role::Follower(Follower(receiver))
            }
            Entry::Vacant(place) => {
                place.insert(Vec::new());
                Role::Leader(Lead { traffic: self, group: Some(group) })
            }
        }
    }
}

impl Drop for Writing {
    fn drop(&mut self) {
        if let Some(writes) = self.writes.lock().get_mut(&self.api) {
            (writes.under_way, writes.epoch) = (writes.under_way - 1, writes.epoch + 1);
        }
    }
}

impl Lead<'_> {
    /// `asked` are the headers of the leader's own request. A stream is not shared.
    pub fn share(mut self, asked: &HeaderMap, answer: &Relayed) {
        let followers = self.followers();
        let RelayedBody::Whole(body) = &answer.body else { return };
        if followers.is_empty() || forbids_storing(&answer.headers) {
            return;
        }
        let mut response = Response { status: answer.status, headers: answer.headers.clone(), body: body.clone() };
        response.headers.remove(SET_COOKIE);
        let vary = varied(asked, &answer.headers);
        let shared = Arc::new(Shared { response, account: answer.account.clone(), vary });
        followers.into_iter().for_each(|follower| drop(follower.send(shared.clone())));
    }

    fn followers(&mut self) -> Vec<Sender<Arc<Shared>>> {
        self.group.take().and_then(|group| self.traffic.reads.lock().remove(&group)).unwrap_or_default()
    }
}

impl Drop for Lead<'_> {
    fn drop(&mut self) {
        self.followers();
    }
}

impl Follower {
    /// `None` if the leader got nothing that answers a request with these headers.
    pub fn wait(self, asked: &HeaderMap, asker: &mut dyn Asker) -> Result<Option<Relayed>, Undelivered> {
        loop {
            match self.0.recv_timeout(CLIENT_CHECK) {
                Ok(shared) if shared.vary == varied(asked, &shared.response.headers) => {
                    return Ok(Some(Relayed::whole(shared.response.clone(), shared.account.clone())));
                }
                Ok(_) | Err(RecvTimeoutError::Disconnected) => return Ok(None),
                Err(RecvTimeoutError::Timeout) if asker.has_left() => return Err(Undelivered::Withdrawn),
                Err(RecvTimeoutError::Timeout) => {}
            }
        }
    }
}
