//! Promise 2: nothing is paid for twice.

use std::collections::BTreeMap;

use eke::time::Time;

use super::{Cache, Key, Ticket, Turn, promise};
use crate::seeded::catalog::Order;
use crate::seeded::slicing::Slice;
use crate::seeded::vendor::Sale;

#[derive(Default)]
pub struct Once {
    keys: BTreeMap<Key, Demand>,
    /// How far each pass has come in each of its slices.
    passes: BTreeMap<(Option<i64>, Option<Slice>), usize>,
    /// Sources with a failure or a missing key, and no key found by a request recorded after it: the last before it.
    in_doubt: BTreeMap<usize, i64>,
    /// Likewise for accounts with a 401 and no success after it. A key of any source may be asked for on them.
    refused: BTreeMap<usize, i64>,
    /// By account and source: how many answers in a row have found nothing.
    empty_answers: BTreeMap<(usize, usize), usize>,
    last_recorded: i64,
}

#[derive(Default)]
struct Demand {
    is_wanted: bool,
    /// Only a request after this one can settle it.
    forced_after: i64,
    /// By the worker's clock.
    due: Time,
    fresh_until: Option<Time>,
    has_been_asked: bool,
    is_flying: bool,
    is_missing: bool,
    /// A batch has left keys out since it was found, so it may be fetched to learn how large an answer can be.
    may_measure: bool,
}

impl Once {
    pub fn asked(&mut self, key: Key, is_forced: bool, due: Time) {
        let key = self.keys.entry(key).or_default();
        key.is_wanted |= is_forced || key.fresh_until.is_none_or(|end| end.millis() <= due.millis());
        (key.has_been_asked, key.due) = (true, key.due.max(due));
        if is_forced {
            key.forced_after = self.last_recorded;
        }
    }

    /// After an edit or a step of the clock, no answer is sure to be fresh.
    pub fn all_may_be_stale(&mut self) {
        self.keys.values_mut().for_each(|key| key.fresh_until = key.fresh_until.and(Some(Time::EPOCH)));
    }

    pub(super) fn recorded(&mut self, turn: &Turn, Ticket { id, account, order, .. }: &Ticket) {
        self.last_recorded = *id;
        let Order::Keys { source, keys, is_redirected, .. } = order else { return };
        let terms = &turn.scenario.sources[*source];
        promise!(2, keys.len() <= terms.batch, "request {id} has {} keys", keys.len());
        let is_in_doubt =
            self.in_doubt.contains_key(source) || !self.refused.is_empty() || self.may_lack_access(*account, *source);
        for name in order.keys() {
            let key = self.keys.entry(name).or_default();
            let is_stale = key.fresh_until.is_some_and(|end| end.millis() <= turn.clock.millis());
            let is_refresh = terms.refresh.is_some() && key.has_been_asked && is_stale;
            let is_canary = keys.len() == 1 && key.fresh_until.is_some() && is_in_doubt;
            key.is_wanted |= !is_canary && std::mem::take(&mut key.may_measure);
            let has_cause = key.is_wanted || is_refresh || is_canary || *is_redirected;
            promise!(2, has_cause, "request {id} for {keys:?} fetches {name:?}, which is fresh or was not asked for");
            let was_flying = std::mem::replace(&mut key.is_flying, true);
            promise!(2, !was_flying, "request {id} fetches {name:?}, which is in flight");
        }
    }

    pub(super) fn sold(&mut self, ticket: &Ticket, sale: &Sale) {
        let Order::Page { slice, from, .. } = sale.order else { return };
        let since = |slice: Option<Slice>| slice.map(|(since, _)| since);
        let is_past = |(pass, other): &(_, _)| *pass == ticket.pass && since(*other) > since(slice);
        promise!(2, !self.passes.keys().any(is_past), "request {} goes back to the slice {slice:?}", ticket.id);
        let reached = *self.passes.entry((ticket.pass, slice)).or_default();
        promise!(2, from >= reached, "request {} goes back to item {from} from {reached}", ticket.id);
    }

    fn may_lack_access(&self, account: usize, source: usize) -> bool {
        self.empty_answers.get(&(account, source)).is_some_and(|count| *count >= 4)
    }

    pub(super) fn landed(&mut self, ticket: &Ticket) {
        ticket.order.keys().for_each(|key| self.keys.entry(key).or_default().is_flying = false);
    }

    pub(super) fn settled(&mut self, turn: &Turn, ticket: &Ticket, heard: Option<&Sale>, cache: &Cache) {
        self.landed(ticket);
        let Some((source, sale)) = ticket.order.source().zip(heard) else { return };
        let served = &sale.served;
        self.refused.retain(|account, last| *account != ticket.account || ticket.id <= *last || !served.is_success);
        self.refused.extend((served.status == 401).then_some((ticket.account, self.last_recorded)));
        match sale.order {
            // A first page that an outage had shrunk to one item is not allowed to fix the size of a pass.
            Order::Page { from: 0, size: 1, .. } => {}
            Order::Page { slice, .. } if served.is_success => {
                self.passes.insert((ticket.pass, slice), served.reached);
            }
            _ if served.words.iter().any(|word| word.is_plain) => {
                self.in_doubt.retain(|doubted, last| *doubted != source || ticket.id <= *last);
            }
            _ if matches!(served.status, 202 | 307 | 429) => {}
            _ => drop(self.in_doubt.insert(source, self.last_recorded)),
        }
        if turn.scenario.sources[source].batch > 1
            && served.is_success
            && served.words.iter().all(|word| word.item.is_none())
        {
            let keys = self.keys.range_mut((source, 0)..(source + 1, 0));
            keys.for_each(|(_, key)| key.may_measure = key.fresh_until.is_some());
        }
        let ttl = turn.scenario.sources[source].ttl;
        // eke may ask again about what is not plain, but not once it has stored it.
        let is_stored = |key| cache.get(&key).is_some_and(|cached| cached.request == ticket.id);
        for (key, word) in sale.words().filter(|(key, word)| word.is_plain || is_stored(*key)) {
            let (key, end) = (self.keys.entry(key).or_default(), turn.clock + ttl);
            // A late answer does not replace a newer one, and so does not make it last longer.
            key.fresh_until = Some(key.fresh_until.filter(|old| *old > ticket.recorded_at + ttl).unwrap_or(end));
            let is_for_later = key.due > turn.clock && (key.forced_after > 0 || key.due >= end);
            key.is_wanted &= ticket.id <= key.forced_after || is_for_later;
            key.is_missing = word.item.is_none();
        }
        if matches!(sale.order, Order::Keys { .. }) && !served.words.is_empty() {
            let count = self.empty_answers.entry((ticket.account, source)).or_default();
            *count = if served.words.iter().any(|word| word.item.is_some() && word.is_plain) { 0 } else { *count + 1 };
        }
        // What an account without access has called missing is taken back, or is not stored at all.
        if self.may_lack_access(ticket.account, source) {
            let keys = self.keys.range_mut((source, 0)..(source + 1, 0));
            let is_doubted = |name| {
                cache
                    .get(name)
                    .is_none_or(|cached| cached.request < ticket.id && ticket.order.keys().any(|key| key == *name))
            };
            keys.for_each(|(name, key)| key.is_wanted |= key.is_missing && is_doubted(name));
        }
        // A suspension takes back the missing answers that led to it, and so does a canary that an account cannot see.
        let is_found = |key| cache.get(&key).is_some_and(|cached| cached.status == "found");
        let is_denied =
            self.may_lack_access(ticket.account, source) && !served.has_item() && ticket.order.keys().any(is_found);
        if !served.words.is_empty() && (is_denied || turn.is_suspended(source)) {
            let keys = self.keys.range_mut((source, 0)..(source + 1, 0));
            keys.for_each(|(_, key)| key.is_wanted |= key.is_missing);
        }
    }
}
