//! A request from the moment it is recorded, and what comes back for it.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use http::header::IF_NONE_MATCH;

use super::{Entitlement, Errand};
use crate::budget::Flow;
use crate::config::{Api, Config, Partition, stable_hash};
use crate::policy::{Fingerprints, History, Permit, Placement, Route};
use crate::protocol::{self, Ask, Fields, Item, Reply, Request};
use crate::store::{Entry, Fetched};
use crate::time::Time;

/// What a request is for. It outlives the request when that is redirected.
#[derive(Clone, Debug)]
pub struct Work {
    pub route: Route,
    pub ask: Ask,
    pub caller: Option<String>,
    pub history: History,
    pub purpose: Purpose,
    /// Its keys or page size; 1 for what cannot be made smaller.
    pub size: usize,
    /// Its value of `windows_by`, once that has been read.
    pub partition: Option<Partition>,
    pub preferred_account: Option<usize>,
    pub redirect: Option<Redirect>,
    /// For a call.
    pub errand: Option<Errand>,
}

/// What a request is for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Purpose {
    Jobs {
        /// If they had been set aside.
        retry_group: Option<i64>,
        /// How many of them have no answer yet, and when the last of those came due.
        first_looks: (usize, Time),
    },
    /// No job: a key known to be good, asked for only to see whether the source works.
    Canary,
    Pass(i64),
    Call,
}

/// The request that takes the place of the work's own.
#[derive(Clone, Debug)]
pub struct Redirect {
    pub request: Request,
    /// The place of the account that was redirected.
    pub account: usize,
    /// Of the redirects so far.
    pub count: u32,
    /// When it may be followed, by its `Retry-After`.
    pub due: Time,
}

impl Work {
    pub fn new(route: Route, purpose: Purpose, ask: Ask, size: usize) -> Work {
        Work {
            route,
            purpose,
            ask,
            size,
            history: History::default(),
            caller: None,
            partition: None,
            preferred_account: None,
            redirect: None,
            errand: None,
        }
    }

    pub fn redirects(&self) -> u32 {
        self.redirect.as_ref().map_or(0, |redirect| redirect.count)
    }

    pub fn keys(&self) -> &[String] {
        match &self.ask {
            Ask::Lookup { keys, .. } => keys,
            _ => &[],
        }
    }

    /// The size of its keys' fields.
    pub fn fields_bytes(&self) -> usize {
        if let Ask::Lookup { fields, .. } = &self.ask { fields.iter().map(Fields::bytes).sum() } else { 0 }
    }

    pub fn fingerprints(&self) -> Fingerprints {
        let hash = |parts: &[&[u8]]| stable_hash(&parts.join(&0)) as u32;
        match &self.ask {
            Ask::Lookup { source, keys, .. } => {
                keys.iter().map(|key| hash(&[source.name.as_bytes(), key.as_bytes()])).collect()
            }
            Ask::Page { source, scope, .. } => vec![hash(&[source.name.as_bytes(), scope.as_bytes(), b"page"])],
            Ask::Call(_) => self.errand.iter().map(|errand| errand.ticket.fingerprint).collect(),
        }
    }

    pub fn placement(&self) -> Placement<'_> {
        let History { retries, evidence, .. } = self.history;
        Placement {
            preferred: self.preferred_account,
            avoided: evidence.account.filter(|_| !evidence.is_on_several_accounts),
            has_failed: retries > 0 && !evidence.is_not_ready,
            redirected: self.redirect.as_ref().map(|redirect| redirect.account),
            partition: self.partition,
            accounts: self.errand.as_ref().and_then(|errand| errand.accounts.as_deref()),
            is_impatient: self.errand.as_ref().is_some_and(|errand| errand.is_impatient),
            uses_reserve: self.entitlement().is_some_and(|entitlement| entitlement.uses_reserve),
            ..Placement::default()
        }
    }

    /// The size that its cost goes by.
    pub fn priced_size(&self) -> usize {
        match &self.ask {
            Ask::Page { page_size, .. } => *page_size,
            _ => self.size,
        }
    }

    /// Leaves out an `ETag` that another account got.
    pub fn assign_to(&mut self, account: usize) {
        if self.preferred_account.is_some_and(|preferred| preferred != account)
            && let Ask::Lookup { validator, .. } | Ask::Page { validator, .. } = &mut self.ask
            && validator.take_if(|validator| validator.is_for_one_account()).is_some()
            && let Some(redirect) = &mut self.redirect
        {
            redirect.request.headers.remove(IF_NONE_MATCH);
        }
    }

    /// A client of the gateway asked for it.
    pub fn is_forwarded(&self) -> bool {
        self.entitlement().is_some()
    }

    fn entitlement(&self) -> Option<&Entitlement> {
        self.errand.as_ref()?.ticket.entitlement.as_ref()
    }

    pub fn request(&self, api: &Api) -> Result<Request, String> {
        self.redirect.as_ref().map_or_else(|| protocol::render(api, &self.ask), |it| Ok(it.request.clone()))
    }
}

/// A request whose ledger row is on disk.
#[derive(Debug)]
pub struct Flight {
    pub entry: Entry,
    pub work: Work,
    /// The config that it left with, and the places of its api and account in that.
    pub config: Arc<Config>,
    pub api: usize,
    pub account: usize,
    pub permit: Permit,
    /// When the bucket will let it leave, and the rate in force.
    pub slot: Time,
    pub flow: Flow,
    /// What the api's `timeout` is multiplied by.
    pub timeout_factor: u32,
    pub progress: FlightProgress,
}

/// What one thread tells another about a flight.
#[derive(Debug, Default)]
pub struct FlightProgress {
    is_withdrawn: AtomicBool,
    is_relayed: AtomicBool,
    is_open: AtomicBool,
}

impl Flight {
    /// An item that it brought, for the cache. `origin` is the hash of its request in the config.
    pub fn fetched<'a>(&self, key: &'a str, item: Cow<'a, Item>, origin: u64, scope: Option<&'a str>) -> Fetched<'a> {
        Fetched { key, item, request: self.entry.id, account: Some(self.entry.account), origin, scope }
    }

    /// A hold has begun since it was recorded, so it must not leave if it has not yet.
    pub fn is_withdrawn(&self) -> bool {
        self.progress.is_withdrawn.load(Ordering::SeqCst)
    }

    /// Part of its response has gone to whoever asked, so it cannot be sent again.
    pub fn is_relayed(&self) -> bool {
        self.progress.is_relayed.load(Ordering::SeqCst)
    }

    /// The scheduler has settled the head of its response, and counts it as an open stream.
    pub fn is_open(&self) -> bool {
        self.progress.is_open.load(Ordering::SeqCst)
    }

    pub fn note_relayed(&self) {
        self.progress.is_relayed.store(true, Ordering::SeqCst);
    }

    pub fn note_open(&self) {
        self.progress.is_open.store(true, Ordering::SeqCst);
    }

    pub fn withdraw(&self) {
        self.progress.is_withdrawn.store(true, Ordering::SeqCst);
    }
}

#[derive(Clone, Debug)]
pub struct Arrival {
    pub flight: Arc<Flight>,
    pub sent_at: Time,
    pub took: Duration,
    pub reply: Reply,
    pub delivery: Delivery,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Delivery {
    /// With the fingerprint of its credential, and whether a refusal has already brought a new token.
    Tried {
        credential: u64,
        is_renewed: bool,
    },
    /// Only the head of its response has come. Another arrival follows with the rest.
    Opened,
    /// Whoever asked has left before the end. It is charged, and nobody is to blame.
    Abandoned,
    Withdrawn,
    NoCredential,
    /// It cannot be written as a request.
    Impossible,
}

impl Arrival {
    pub fn untried(flight: Arc<Flight>, delivery: Delivery, reason: String, now: Time) -> Arrival {
        Arrival { flight, sent_at: now, took: Duration::ZERO, reply: Reply::unsent(reason), delivery }
    }

    pub fn withdrawn(flight: Arc<Flight>, now: Time) -> Arrival {
        Arrival::untried(flight, Delivery::Withdrawn, "withdrawn before it left".into(), now)
    }
}
