//! The second half of a turn: records the next requests of one api, as far as its budget, bucket and fetchers allow.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use super::fair_queue::{Contender, FairQueue, Rest};
use super::traffic::TrafficStats;
use super::{Mode, ONCE_WAIT};
use crate::budget::{Hold, LONGEST_SAVING, Wait};

use crate::policy::{ApiState, Delay, Disposition, History, Permit, Placement, Route};
use crate::protocol::{method_name, partition};
use crate::store::{Entry, Result};
use crate::time::{SECOND, Time};
use crate::work::{Failure, Flight, FlightProgress, Kinds, Offer, Turn, Work};

/// A request is chosen only when its slot is this near, so that a hot key or a new hold can still change the choice.
pub const LOOKAHEAD: Duration = Duration::from_millis(50);
/// By then a key's back-off has grown to an hour.
const FAILURES_TO_GO_LAST: u32 = 12;

pub struct Planner<'a, 'tx> {
    pub turn: &'a mut Turn<'tx>,
    pub kinds: &'a mut Kinds,

    pub mode: Mode,
    pub api: usize,
    pub queue: &'a mut FairQueue,
    pub traffic: &'a TrafficStats,
    /// Those that this turn has recorded, for all apis, and how many it may record.
    pub flights: &'a mut Vec<Arc<Flight>>,
    pub most_flights: usize,
    /// There is work that only waits for the bucket or for its redirect, until then.
    pub next_slot: Time,
}

impl Planner<'_, '_> {
    pub fn plan(&mut self) -> Result<()> {
        self.queue.begin_turn(self.turn.now);
        // Before a run ends, it must know whether anything waits for the bucket. And whoever waits must learn at once
        // that their work is not held by the refusal of other work.
        let (has_refusals, mut refused) = (self.api().refusers().next().is_some(), Vec::new());
        while let Some(place) = self.queue.next() {
            let Contender { route, is_waited, .. } = self.queue.contenders()[place];
            let must_look = has_refusals || (self.mode == Mode::Once && self.api().target.load.requests == 0);
            if !self.has_fetcher(route) || (!must_look && self.slot().is_none()) {
                break;
            }
            let mut work = match self.kinds.of(route).offer(self.turn, route, is_waited)? {
                Offer::Work(work) => *work,
                Offer::Nothing { due, retry } => {
                    let until = due.min(retry).max(self.turn.now + Duration::from_nanos(1));
                    let retry = Some(retry).filter(|retry| *retry < Time::NEVER);
                    self.queue.rest(place, Rest { until, retry, ..Rest::default() });
                    continue;
                }
            };
            work.partition = work.partition.or_else(|| partition(&self.api().config, &work.ask));
            if has_refusals {
                // A client of the gateway gets the vendor's own answer, however often it asks the same.
                let fingerprints = if work.is_forwarded() { Vec::new() } else { work.fingerprints() };
                self.turn.state.api_mut(route).meet_work(&fingerprints, self.turn.now);
            }
            let permit = self.permit(&work).and_then(|permit| self.give_way(place, &work).map(|()| permit));
            if let Some((permit, slot)) = permit.as_ref().ok().and_then(|permit| Some((*permit, self.slot()?))) {
                // A key that keeps failing would else come first whenever the worker wakes, and take the best account.
                let turns = if self.is_last_in_line(&work) { FAILURES_TO_GO_LAST } else { 1 };
                let cost = self.launch(work, permit, slot)? * f64::from(turns);
                self.queue.charge(place, cost, self.quantum());
                continue;
            }
            if let Err(delay) = &permit
                && let Some(goes_on_waiting) = self.kinds.of(route).pass_over(self.turn, &work, delay)
            {
                if let (Delay::Held(wait), true) = (delay, goes_on_waiting) {
                    refused.push((place, wait.clone(), self.end_of(wait), work));
                }
                continue;
            }
            // Work that an account is held against stays out for this turn, so that the work behind it is offered.
            if let Err(Delay::Held(wait)) = &permit
                && has_refusals
                && self.api().has_refused(&work.fingerprints())
            {
                refused.push((place, wait.clone(), self.end_of(wait), work));
                continue;
            }
            self.kinds.of(route).release(self.turn, &work, None)?;
            match permit {
                Err(Delay::Held(wait)) => self.hold_up(place, &work, self.end_of(&wait), wait),
                Err(Delay::Busy) => self.queue.pass_over(place),
                Ok(_) => break,
            }
        }
        for (place, wait, end, work) in refused {
            self.kinds.of(work.route).release(self.turn, &work, None)?;
            // The route's background work could not see it, and must send it if nobody waits for it any more.
            for place in BTreeSet::from([place, self.queue.background_of(place)]) {
                self.hold_up(place, &work, end.min(self.queue.contenders()[place].rest.until), wait.clone());
            }
        }
        self.turn.wake_by(self.queue.wakes_at());
        Ok(())
    }

    /// Sends the next step of work that was redirected. Returns the work if that must wait.
    pub fn follow_redirect(&mut self, mut work: Work) -> Result<Option<Work>> {
        let (now, longest_wait) = (self.turn.now, self.mode.longest_redirect_wait(&work));
        let Some(redirect) = &mut work.redirect else { return Ok(None) };
        // However far the clock has stepped back, the wait ends.
        redirect.due = redirect.due.min(now + longest_wait);
        let until = match (redirect.due, self.permit(&work), self.slot()) {
            (due, ..) if now < due => due,
            (_, Ok(permit), Some(slot)) if self.has_fetcher(work.route) => {
                return self.launch(work, permit, slot).map(|_| None);
            }
            // Keep the redirect's target: on a slow budget, starting over would pay for the first hop again and again.
            (_, Err(Delay::Held(Wait { hold: Hold { kind, until, .. }, .. })), _)
                if kind.is_derived() && (longest_wait > ONCE_WAIT || until <= now + ONCE_WAIT) =>
            {
                until
            }
            (_, Err(Delay::Held(wait)), _) => {
                self.queue.wake_route(work.route);
                return start_over(self.turn, self.kinds, &work, &wait.to_string()).map(|()| None);
            }
            _ => Time::NEVER,
        };
        self.next_slot = self.next_slot.min(until);
        self.turn.wake_by(until);
        Ok(Some(work))
    }

    fn api(&self) -> &ApiState {
        &self.turn.state.apis[self.api]
    }

    fn permit(&mut self, work: &Work) -> Result<Permit, Delay> {
        self.turn.state.apis[self.api].rank_accounts(self.turn.now);
        self.turn.state.expect_partition(work.route, work.partition);
        if let bytes @ 1.. = work.fields_bytes() {
            self.turn.state.track_mut(work.route).estimate.expect_bytes(bytes);
        }
        let placement = Placement { is_last_in_line: self.is_last_in_line(work), ..work.placement() };
        self.turn.state.permit(work.route, work.priced_size(), placement, self.turn.now)
    }

    /// A key that keeps failing. It must be hopeless, since only then is it picked after the others, and holds none up.
    fn is_last_in_line(&self, work: &Work) -> bool {
        work.history.retries >= FAILURES_TO_GO_LAST && !work.keys().is_empty() && self.is_hopeless(work)
    }

    fn is_hopeless(&self, work: &Work) -> bool {
        work.history.is_hopeless(self.turn.state.track(work.route).last_success)
    }

    /// A contender shares the wait of one whose turn comes first, and that is saving up for a dearer request.
    fn give_way(&self, place: usize, work: &Work) -> Result<(), Delay> {
        let (state, now) = (&self.turn.state, self.turn.now);
        let is_hopeless = self.is_hopeless(work);
        let savers = self.queue.savers_before(place, now);
        let savers = savers.filter(|saver| is_hopeless || saver.rest.until <= now + LONGEST_SAVING);
        let mut savers = savers.filter(|saver| state.competes(work.route, saver.route));
        savers.find_map(|saver| saver.rest.wait.clone()).map_or(Ok(()), |wait| Err(Delay::Held(wait)))
    }

    /// A wait names the account that comes back by itself, but one that was refused may be probed before then.
    fn end_of(&self, wait: &Wait) -> Time {
        let holds = self.api().accounts.iter().flat_map(|account| account.holds.iter());
        let probes = holds.filter(|hold| hold.kind.needs_person() && self.turn.now < hold.until);
        probes.map(|hold| hold.until).fold(wait.hold.until, Time::min)
    }

    fn hold_up(&mut self, place: usize, work: &Work, until: Time, wait: Wait) {
        let (route, size, now) = (work.route, work.priced_size(), self.turn.now);
        if self.give_way(place, work).is_ok() {
            self.turn.state.expect_need(route, self.turn.state.need(route, size));
        }
        let old = self.queue.contenders()[place].rest.wait.as_ref();
        let is_new = old.is_none_or(|old| (&old.target, old.hold.kind) != (&wait.target, wait.hold.kind));
        if self.mode == Mode::Daemon && is_new && self.queue.held().all(|other| other.rest.wait.as_ref() != Some(&wait))
        {
            let level = match (wait.hold.kind.needs_person(), wait.hold.kind.is_derived()) {
                (true, _) => log::Level::Warn,
                (false, true) if wait.hold.until < now + SECOND * 10 => log::Level::Debug,
                (false, _) => log::Level::Info,
            };
            log::log!(level, "{wait}");
        }
        let is_saving_up = self.turn.state.is_saving_up(route, size, &wait, now);
        self.queue.rest(place, Rest { until, retry: None, wait: Some(wait), is_saving_up });
    }

    fn has_fetcher(&self, route: Route) -> bool {
        let (api, size) = (self.api(), self.turn.state.full_size(route));
        // What waits for a fetcher leaves late, and the gate evens out only short intervals. A call needs no fetcher,
        // so it would not wait at all.
        let may_queue = route.source().is_some() && api.flow(self.turn.now).interval <= LOOKAHEAD;
        let ahead = if may_queue { self.traffic.ahead(api.config.concurrency, size) } else { 0 };
        let most = if self.mode == Mode::Single { 1 } else { api.config.concurrency + ahead };
        let streams = if api.config.gateway.counts_streams { api.target.load.streams } else { 0 };
        api.target.load.requests + streams < most && self.flights.len() < self.most_flights
    }

    /// How many requests a route may send in a row. Each route that a transaction serves costs it a dozen statements and
    /// pages, so when hundreds of requests wait for the fetchers, they are taken from a few routes.
    fn quantum(&self) -> usize {
        self.api().target.load.requests.saturating_sub(self.api().config.concurrency) / 4
    }

    /// The bucket's next slot, if it is near enough to choose a request for. Else the scheduler wakes in time for it.
    fn slot(&mut self) -> Option<Time> {
        let slot = self.api().slot(self.turn.now);
        if slot <= self.turn.now + LOOKAHEAD {
            return Some(slot);
        }
        self.turn.wake_by(slot - LOOKAHEAD / 2);
        self.next_slot = self.next_slot.min(slot);
        None
    }

    /// Returns the expected cost.
    fn launch(&mut self, mut work: Work, permit: Permit, slot: Time) -> Result<f64> {
        let (route, api, account) = (work.route, self.api, permit.account);
        work.assign_to(account);
        let cost = self.turn.state.expected_cost(route, work.priced_size());
        let endpoint = self.kinds.of(route).endpoint(self.turn, &work)?;

        let state = &mut *self.turn.state;
        let flow = state.apis[api].flow(self.turn.now);
        state.depart(route, permit, flow, slot);
        let entry = Entry {
            id: self.turn.next_request,
            started_at: match self.flights.last() {
                Some(last) if last.slot == slot => last.entry.started_at.clone(),
                _ => slot.sql_text(),
            },
            account: state.apis[api].accounts[account].id,
            is_forwarded: work.is_forwarded(),
            source: route.source().map(|source| state.sources[source].target.id),
            kind: route.kind(),
            caller: work.caller.clone(),
            keys: work.keys().len(),
            method: method_name(work.ask.method().as_str()),
            endpoint,
            cost,
            money: state.estimate(route, work.partition).0.money(&state.apis[api].config.metering.prices, cost),
        };
        self.turn.next_request += 1;
        let timeout_factor = state.track(route).sizing.timeout_factor().max(work.history.evidence.timeout_factor);
        let (config, progress) = (self.turn.config.clone(), FlightProgress::default());
        let flight = Flight { entry, work, config, api, account, permit, slot, flow, timeout_factor, progress };
        self.kinds.of(route).launch(self.turn, &flight)?;
        self.flights.push(Arc::new(flight));
        Ok(cost)
    }
}

/// Gives up a redirect, which is kept in memory only. Its work begins again, behind other work.
pub fn start_over(turn: &mut Turn, kinds: &mut Kinds, work: &Work, error: &str) -> Result<()> {
    let history = History { retries: work.history.retries + 1, after_failure: turn.next_request, ..work.history };
    let (kind, disposition) = (kinds.of(work.route), Disposition::Retry { due: turn.now, history, is_apart: false });
    kind.release(turn, work, None)?;
    kind.dispose(turn, work, Failure { disposition, error, arrival: None })
}
