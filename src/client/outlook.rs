//! Tells a waiting command what holds its work up, from the state that the worker last wrote to the database.

use super::{Client, Result};
use crate::budget::{CLOCK_SLACK, Wait};
use crate::policy::{Route, State};
use crate::store::Entry;
use crate::time::Time;

/// One of a waiter's looks at the database.
pub(super) struct Look<'a> {
    pub client: &'a Client,
    /// The deadline has passed, or the command was interrupted.
    pub is_last: bool,
    /// Whether a worker has checked the credentials since the command began. Until then, a hold for want of one may be
    /// left over from an earlier process.
    pub has_worker_looked: bool,
}

pub(super) struct Outlook {
    pub state: State,
    /// Whether the waits can be believed. After the clock has stepped back, they are too long until a worker counts
    /// them anew.
    pub is_sound: bool,
    in_flight: Vec<Entry>,
    has_worker_looked: bool,
}

impl Look<'_> {
    /// Read it in the same transaction as the work that it is to explain.
    pub fn outlook(&self) -> Result<Outlook> {
        let (Client { store, config, .. }, has_worker_looked) = (self.client, self.has_worker_looked);
        let state = store.load_state(config, Time::now())?;
        let mut accounts = state.apis.iter().flat_map(|api| &api.accounts);
        let is_sound = has_worker_looked || accounts.all(|account| account.last_sent <= Time::now() + CLOCK_SLACK);
        Ok(Outlook { is_sound, in_flight: store.open_entries()?, has_worker_looked, state })
    }
}

impl Outlook {
    /// What the route's next request must wait for, unless one that is already out may bring the answer.
    pub fn wait(&self, route: Route, size: usize) -> Option<Wait> {
        let wait = self.state.outlook(route, size, Time::now()).filter(|_| self.is_sound && !self.is_flying(route));
        wait.filter(|wait| self.has_worker_looked || !wait.hold.kind.is_about_credential())
    }

    /// Whether a key of the source was rejected alone, and another request may soon show whether the key is to blame.
    pub fn has_canary(&self, source: usize) -> bool {
        self.state.sources[source].target.memory.health.account_for_canary().is_some()
    }

    pub fn is_flying(&self, route: Route) -> bool {
        let source = route.source().map(|source| self.state.sources[source].target.id);
        let accounts = &self.state.api(route).accounts;
        let mut alike = self.in_flight.iter().filter(|entry| entry.source == source && entry.kind == route.kind());
        alike.any(|entry| accounts.iter().any(|account| account.id == entry.account))
    }
}
