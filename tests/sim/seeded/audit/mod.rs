//! Holds eke to its six promises at one vendor, by that vendor's books, by what the user asked, and by the database.

mod blamed;
mod callers;
mod kept;
mod once;
mod recorded;
mod right;
mod unrefused;
mod waits;

use std::collections::BTreeMap;

use eke::time::Time;
use rusqlite::{Connection, Params, Row};

pub use recorded::check_sums;
pub use waits::check_progress;

use super::catalog::{Order, key_number};
use super::scenario::Scenario;
use super::stock::Stock;
use super::vendor::Sale;

/// By ledger id.
pub type Books = BTreeMap<i64, Sale>;
/// A source's place, and a key's number.
pub type Key = (usize, usize);
type Cache = BTreeMap<Key, Cached>;

macro_rules! promise {
    ($number:literal, $holds:expr, $($text:tt)+) => {
        assert!($holds, "promise {} broken: {}", $number, format_args!($($text)+))
    };
}
pub(super) use promise;

pub struct Audit {
    pub books: Books,
    pub once: once::Once,
    pub unrefused: unrefused::Unrefused,
    pub kept: kept::Kept,
    pub waits: waits::Waits,
    pub right: right::Right,
    pub blamed: blamed::Blamed,
    pub callers: callers::Callers,
    /// Recorded and not yet settled, by ledger id.
    flying: BTreeMap<i64, Ticket>,
}

/// How things stand after one of the worker's turns.
pub struct Turn<'a> {
    pub scenario: &'a Scenario,
    pub stocks: &'a [Stock],
    pub database: &'a Connection,
    /// The true time, and the worker's.
    pub now: Time,
    pub clock: Time,
}

/// A request that eke has recorded.
#[derive(Debug)]
struct Ticket {
    id: i64,
    account: usize,
    order: Order,
    /// The download that a page belongs to.
    pass: Option<i64>,
    /// By the worker's clock.
    recorded_at: Time,
}

#[derive(Debug)]
struct Cached {
    status: String,
    body: Option<String>,
    /// The one that brought it.
    request: i64,
}

impl Audit {
    pub fn new(scenario: &Scenario) -> Audit {
        Audit {
            books: Books::new(),
            once: Default::default(),
            unrefused: unrefused::Unrefused::new(scenario),
            kept: Default::default(),
            waits: waits::Waits::new(scenario),
            blamed: Default::default(),
            callers: callers::Callers::new(scenario),
            right: Default::default(),
            flying: BTreeMap::new(),
        }
    }

    pub fn recorded(&mut self, turn: &Turn, id: i64, account: usize, order: Order) {
        let sql = "SELECT id FROM downloads WHERE source = ? AND state = 'running'";
        let pass = match order {
            Order::Page { source, .. } => {
                rows::<(i64,)>(turn.database, sql, [turn.scenario.source_name(source)]).pop().map(|(id,)| id)
            }
            _ => None,
        };
        let ticket = Ticket { id, account, order, pass, recorded_at: turn.clock };
        self.once.recorded(turn, &ticket);
        self.unrefused.recorded(turn.scenario, &ticket);
        self.flying.insert(id, ticket);
    }

    pub fn sold(&mut self, scenario: &Scenario, database: &Connection, id: i64, sale: Sale) {
        recorded::check_sale(scenario, database, id, &sale, &self.books);
        self.once.sold(&self.flying[&id], &sale);
        self.callers.sold(scenario, id, &sale);
        self.unrefused.sold(scenario, id, &sale);
        self.books.insert(id, sale);
    }

    /// `requests` has the id of each that the turn settled, and whether eke heard the vendor's response to it.
    pub fn settled(&mut self, turn: &Turn, requests: Vec<(i64, bool)>) {
        if requests.is_empty() {
            return;
        }
        let (cache, failures) =
            (turn.cache(), turn.by_key("SELECT key, failed_at FROM failures WHERE source = ?", |row| row));
        let mut credentials = Vec::new();
        for (id, is_heard) in requests {
            let ticket = self.flying.remove(&id).unwrap();
            let heard = self.books.get(&id).filter(|_| is_heard);
            self.once.settled(turn, &ticket, heard, &cache);
            self.unrefused.settled(&ticket, heard);
            self.waits.settled(&ticket, heard, turn.now);
            self.blamed.settled(&ticket, self.books.get(&id), is_heard);
            if let Some(sale) = heard {
                self.kept.heard(sale);
                self.callers.heard(sale);
                self.right.heard(turn, &ticket, sale, &cache);
            }
            let failure = heard.filter(|sale| sale.served.status >= 400 && !matches!(sale.served.status, 404 | 429));
            let is_given_up = failure.is_some() && self.may_be_given_up(turn, &ticket);
            if is_given_up {
                self.unrefused.acquit(&ticket.order);
            }
            credentials.push((failure.filter(|sale| sale.served.status == 401 && !is_given_up), ticket));
        }
        // Of answers that come together, one that got past the credential speaks for it.
        credentials.sort_by_key(|(refused, _)| refused.is_some());
        credentials.iter().for_each(|(refused, ticket)| self.unrefused.note_credential(ticket, *refused));
        self.kept.check_held(&cache);
        self.right.check_cache(&cache);
        self.right.check_denials(turn, &cache);
        self.blamed.check_failures(turn, failures, &self.unrefused.paused);
    }

    /// Whether a failure may have been put down to the work itself. The database shows that for a page and a key, unless a
    /// page has answered the key meanwhile. A call must have failed before, with a success on this account since.
    fn may_be_given_up(&self, turn: &Turn, Ticket { id, account, order, pass, .. }: &Ticket) -> bool {
        match order {
            Order::Page { .. } => {
                !rows::<(i64,)>(turn.database, "SELECT id FROM passes WHERE id = ? AND state = 'stalled'", [pass])
                    .is_empty()
            }
            Order::Keys { keys, .. } => {
                let sql =
                    "SELECT key FROM jobs WHERE source = (SELECT id FROM sources WHERE name = ?) AND part IS NOT NULL";
                let set_aside = turn.by_key(sql, |(key,)| (key, ()));
                keys.len() == 1 && order.keys().all(|key| !set_aside.contains_key(&key))
            }
            Order::Call { .. } => {
                let mut since = self.books.range(..id).map(|(_, sale)| sale).skip_while(|sale| sale.order != *order);
                since.any(|sale| sale.account == *account && sale.served.is_success)
            }
        }
    }

    pub fn worker_died(&mut self, now: Time) {
        self.callers.open.clear();
        for ticket in std::mem::take(&mut self.flying).into_values() {
            self.once.landed(&ticket);
            self.unrefused.settled(&ticket, None);
            self.waits.settled(&ticket, None, now);
        }
    }

    /// When all work has ended.
    pub fn close(&self, turn: &Turn) {
        let cache = turn.cache();
        self.callers.check_ended();
        recorded::check_ledger(turn, &self.books);
        self.kept.check_held(&cache);
        self.kept.check_owed(turn, &cache);
        self.right.check_cache(&cache);
    }
}

impl Turn<'_> {
    pub fn is_suspended(&self, source: usize) -> bool {
        let sql = "SELECT until_ms FROM waits JOIN targets t ON t.id = waits.target WHERE t.target = ? AND kind = 'suspended'";
        rows::<(Time,)>(self.database, sql, [self.scenario.source_name(source)])
            .iter()
            .any(|(until,)| *until > self.clock)
    }

    fn cache(&self) -> Cache {
        let sql =
            "SELECT i.key, i.status, i.body, a.request FROM items i JOIN answers a USING (seq) WHERE i.source = ?";
        let cached = |(key, status, body, request)| (key, Cached { status, body, request });
        self.by_key(sql, cached)
    }

    /// Runs a query for each source, given its name. `split` takes a row apart into a key's name and the rest.
    fn by_key<R: FromRow, T>(&self, sql: &str, split: impl Fn(R) -> (String, T)) -> BTreeMap<Key, T> {
        let of_source = |source| {
            let rows = rows(self.database, sql, [self.scenario.source_name(source)]).into_iter();
            rows.map(&split).map(move |(key, rest)| ((source, key_number(&key)), rest))
        };
        (0..self.scenario.sources.len()).flat_map(of_source).collect()
    }
}

/// A tuple of a row's columns.
pub trait FromRow: for<'a> TryFrom<&'a Row<'a>, Error = rusqlite::Error> {}
impl<T: for<'a> TryFrom<&'a Row<'a>, Error = rusqlite::Error>> FromRow for T {}

pub fn rows<T: FromRow>(database: &Connection, sql: &str, params: impl Params) -> Vec<T> {
    let mut select = database.prepare_cached(sql).unwrap();
    select.query_map(params, |row| row.try_into()).unwrap().map(Result::unwrap).collect()
}
