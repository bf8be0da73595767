//! Calls: which goes next, on which accounts, how long it waits, and whether one that has failed may go again.
//!
//! Each call stands alone. One that must wait holds up none behind it, as those may have other accounts or budgets.

mod affinity;
mod backlog;
mod spending;

use std::borrow::Cow;
use std::ops::Bound;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use foldhash::HashMap;

use affinity::Affinity;
use backlog::Waiting;
pub use backlog::{Backlog, Ending, Entitlement, Errand, Ticket, TicketId};
use spending::Spending;

use super::{Arrival, Failure, Flight, Offer, Purpose, Turn, Work, WorkKind};
use crate::budget::{Admission, Charge, Wait};
use crate::config::Outcome;
use crate::policy::{ApiState, Delay, Disposition, History, Route};
use crate::protocol::{Ask, Call, KnownEndpoints};
use crate::store::Result;
use crate::time::{DAY, Time};

/// A slot of the bucket that is this near is waited for even by a call that has no time to wait.
const MOMENT: Duration = Duration::from_millis(100);
/// Refusals come quickly, and a model's answer may take minutes. So this is how long a client of the gateway waits
/// behind a request that goes alone to prove its account.
const PROOF_WAIT: Duration = Duration::from_secs(2);
/// A client of the gateway whose read was lost has it sent once more, as the connection may only have been stale.
const LOST_SENDS: u32 = 2;

#[derive(Default)]
pub struct Calls {
    /// With the day on which they were read from the ledger. Reading them again drops those that are out of use.
    endpoints: HashMap<Route, (Time, KnownEndpoints)>,
    /// By the caller's name.
    spending: HashMap<Route, HashMap<String, Spending>>,
    /// The last call that this turn has looked at.
    looked_at: HashMap<Route, TicketId>,
}

/// By api and caller. It outlives a session, and a turn that fails does not undo it.
#[derive(Default)]
pub struct Affinities(HashMap<i64, HashMap<String, Affinity>>);

impl WorkKind for Calls {
    fn prepare(&mut self, turn: &mut Turn) -> Result<()> {
        self.looked_at.clear();
        for id in Vec::from_iter(turn.backlog.waiting.keys().copied()) {
            let waiting = turn.backlog.waiting.get_mut(&id).expect("it was there just now");
            let (ticket, has_waited) = (waiting.errand.ticket.clone(), waiting.since.is_some());
            let impatient_at = *waiting.since.get_or_insert(turn.now) + PROOF_WAIT;
            waiting.errand.is_impatient = ticket.entitlement.is_some() && turn.now >= impatient_at;
            let api = turn.state.apis.iter().position(|api| api.config.name == ticket.api);
            let Some(api) = api.filter(|_| !ticket.is_withdrawn.load(Ordering::SeqCst)) else {
                turn.backlog.end(id, Ending::Dismissed);
                continue;
            };
            let (route, now) = (Route::Call(api), turn.now);
            if (has_waited && now >= ticket.deadline)
                || turn.state.apis[api].slot(now) > ticket.deadline.max(now + MOMENT)
            {
                let work = work_of(turn, route, turn.backlog.waiting[&id].clone())?;
                let wait = turn.state.outlook_of(route, 1, work.placement(), now);
                turn.backlog.end(id, Ending::Expired(wait));
                continue;
            }
            turn.wake_by(if now < impatient_at { impatient_at.min(ticket.deadline) } else { ticket.deadline });
            turn.announced.push(route);
        }
        Ok(())
    }

    fn offer(&mut self, turn: &mut Turn, route: Route, _: bool) -> Result<Offer> {
        loop {
            let after = self.looked_at.get(&route).map_or(Bound::Unbounded, Bound::Excluded);
            let api = &turn.state.api(route).config.name;
            let later = turn.backlog.waiting.range((after, Bound::Unbounded)).map(|(_, waiting)| waiting);
            let is_own = |waiting: &&Waiting| waiting.errand.ticket.api == *api;
            let Some(waiting) = later.filter(is_own).find(|waiting| waiting.due <= turn.now).cloned() else {
                let retries = turn.backlog.waiting.values().filter(is_own).map(|waiting| waiting.due);
                let retry = retries.filter(|due| *due > turn.now).min().unwrap_or(Time::NEVER);
                return Ok(Offer::Nothing { due: Time::NEVER, retry });
            };
            let ticket = waiting.errand.ticket.clone();
            self.looked_at.insert(route, ticket.id);
            turn.state.expect_partition(route, ticket.partition);
            match self.spending_of(route, &ticket).map_or(Ok(Admission::Send), |it| it.admit(turn, route, &ticket))? {
                Admission::Send => return Ok(Offer::Work(Box::new(work_of(turn, route, waiting)?))),
                Admission::Busy => {}
                Admission::Wait(hold) if hold.until > ticket.deadline => {
                    let target = format!("caller {}", ticket.caller.as_deref().unwrap_or_default());
                    turn.backlog.end(ticket.id, Ending::Expired(Some(Wait { target, hold })));
                }
                Admission::Wait(hold) => turn.wake_by(hold.until),
            }
        }
    }

    fn pass_over(&mut self, turn: &mut Turn, work: &Work, delay: &Delay) -> Option<bool> {
        let ticket = &errand(work).ticket;
        let Delay::Held(wait) = delay else { return Some(true) };
        let goes_on_waiting = wait.hold.until <= ticket.deadline;
        if !goes_on_waiting {
            turn.backlog.end(ticket.id, Ending::Expired(Some(turn.state.at_reset(work.route, wait, turn.now))));
        }
        Some(goes_on_waiting)
    }

    fn endpoint(&mut self, turn: &Turn, work: &Work) -> Result<Arc<str>> {
        let (api, today) = (&turn.state.api(work.route).config, turn.now.floor(DAY));
        let (day, known) = self.endpoints.entry(work.route).or_default();
        if *day != today {
            (*day, *known) = (today, turn.tx.known_endpoints(&api.name, turn.now)?);
        }
        Ok(known.admit(&errand(work).ticket.endpoint))
    }

    fn launch(&mut self, turn: &mut Turn, Flight { work, entry, .. }: &Flight) -> Result<()> {
        let ticket = &errand(work).ticket;
        turn.backlog.waiting.remove(&ticket.id);
        if let Some(spending) = self.spending_of(work.route, ticket) {
            spending.board(ticket, entry.cost);
        }
        let Some(entitlement) = &ticket.entitlement else { return Ok(()) };
        // A request that had an account of its own says nothing of where the caller's others should go.
        if !has_author(turn.state.api(work.route), ticket) && ticket.preferred_account.is_none() {
            affinity_of(turn, work.route, ticket)?.sent_on(entry.account, entitlement.conversation);
        }
        Ok(())
    }

    fn release(&mut self, _: &mut Turn, work: &Work, _: Option<f64>) -> Result<()> {
        let ticket = &errand(work).ticket;
        if let Some(spending) = self.spending_of(work.route, ticket) {
            spending.land(ticket);
        }
        Ok(())
    }

    fn charged(&mut self, turn: &mut Turn, Arrival { flight, reply, .. }: &Arrival, charge: Charge) -> Result<()> {
        let (route, ticket) = (flight.work.route, &errand(&flight.work).ticket);
        if let Some(spending) = self.spending_of(route, ticket) {
            spending.debit(charge, turn.now);
        }
        if ticket.entitlement.is_some() {
            affinity_of(turn, route, ticket)?.answered_on(flight.entry.account, reply.outcome == Outcome::ServerError);
        }
        Ok(())
    }

    fn occupy(&mut self, route: Route, work: &Work) {
        let ticket = &errand(work).ticket;
        if let Some(spending) = self.spending_of(route, ticket) {
            spending.board(ticket, errand(work).cost);
        }
    }

    fn settle(&mut self, turn: &mut Turn, successes: Vec<Cow<Arrival>>) -> Result<()> {
        for arrival in successes {
            turn.judge(&arrival).succeed(None);
            turn.backlog.end(errand(&arrival.flight.work).ticket.id, Ending::Settled(None));
        }
        Ok(())
    }

    fn dispose(&mut self, turn: &mut Turn, work: &Work, failure: Failure) -> Result<()> {
        let mut errand = errand(work).clone();
        match next_try(turn, work, &mut errand, failure) {
            Some((due, _)) if due > errand.ticket.deadline.max(turn.now) => {
                turn.backlog.end(errand.ticket.id, Ending::Expired(None));
            }
            Some((due, history)) => turn.backlog.put(errand, history, due),
            None => turn.backlog.end(errand.ticket.id, Ending::Settled(Some(failure.error.into()))),
        }
        Ok(())
    }
}

impl Calls {
    fn spending_of(&mut self, route: Route, ticket: &Ticket) -> Option<&mut Spending> {
        let caller = ticket.caller.as_ref().filter(|_| ticket.entitlement.is_some())?;
        let callers = self.spending.entry(route).or_default();
        if !callers.contains_key(caller) {
            callers.insert(caller.clone(), Spending::default());
        }
        callers.get_mut(caller)
    }
}

/// When a call that was not answered goes again, and with what history. `None` if its failure stands.
fn next_try(turn: &Turn, work: &Work, errand: &mut Errand, failure: Failure) -> Option<(Time, History)> {
    let (api, ticket) = (turn.state.api(work.route), &errand.ticket);
    let outcome = failure.arrival.map_or(Outcome::Unsent, |arrival| arrival.reply.outcome);
    let is_spent = failure.arrival.is_some_and(|arrival| arrival.flight.is_relayed());
    if !ticket.may_repeat(outcome) || is_spent || (ticket.is_write && work.redirect.is_some()) {
        return None;
    }
    errand.sends += u32::from(outcome != Outcome::Unsent);
    let (due, history) = match failure.disposition {
        Disposition::Return => (turn.now, work.history),
        Disposition::Retry { due, history, .. } if history.retries < api.config.attempts => (due, history),
        _ => return None,
    };
    match (&ticket.entitlement, failure.arrival) {
        (Some(_), _) if outcome == Outcome::Lost => (errand.sends < LOST_SENDS).then_some((turn.now, history)),
        // No rule has blamed the account, so only another account is worth a try.
        (Some(_), Some(arrival)) if outcome == Outcome::Unauthorized && failure.disposition != Disposition::Return => {
            errand.refused_by.push(arrival.flight.entry.account);
            accounts_for(api, errand).is_none_or(|left| !left.is_empty()).then_some((turn.now, history))
        }
        // A vendor that refuses without ever causing a hold must not be asked in a loop.
        _ if errand.sends >= api.config.attempts + api.accounts.len() as u32 && ticket.entitlement.is_some() => None,
        _ => Some((due, history)),
    }
}

fn work_of(turn: &mut Turn, route: Route, Waiting { mut errand, mut history, .. }: Waiting) -> Result<Work> {
    let ticket = errand.ticket.clone();
    (errand.accounts, errand.cost) = (accounts_for(turn.state.api(route), &errand), turn.state.expected_cost(route, 1));
    let mut preferred_account =
        ticket.preferred_account.as_ref().and_then(|name| place_of(turn.state.api(route), name));
    if let Some(Entitlement { conversation, .. }) = &ticket.entitlement {
        let affinity = affinity_of(turn, route, &ticket)?;
        let (usual, failing) = (affinity.account(*conversation), affinity.failing());
        history.evidence.account = history.evidence.account.or(failing);
        preferred_account = preferred_account.or_else(|| turn.state.api(route).accounts.place_of(usual?));
    }
    let call =
        Call { method: ticket.method.clone(), path: ticket.path.clone(), headers: Default::default(), body: None };
    let work = Work::new(route, Purpose::Call, Ask::Call(call), 1);
    let partition = ticket.partition.filter(|_| !turn.state.api(route).config.windows_by.is_empty());
    Ok(Work { caller: ticket.caller.clone(), partition, history, preferred_account, errand: Some(errand), ..work })
}

/// The places of the accounts that may serve a call. `None` for all.
fn accounts_for(api: &ApiState, Errand { ticket, refused_by, .. }: &Errand) -> Option<Vec<usize>> {
    let (named, has_author) =
        (ticket.entitlement.as_ref().and_then(|it| it.accounts.as_ref()), has_author(api, ticket));
    let mut places: Vec<usize> = match named {
        Some(names) => names.iter().filter_map(|name| place_of(api, name)).collect(),
        None if has_author || !refused_by.is_empty() => (0..api.accounts.len()).collect(),
        None => return None,
    };
    places.truncate(if has_author { 1 } else { usize::MAX });
    places.retain(|place| !refused_by.contains(&api.accounts[*place].id));
    Some(places)
}

/// What it writes would be in the name of whichever account sent it.
fn has_author(api: &ApiState, ticket: &Ticket) -> bool {
    ticket.is_write && !api.config.gateway.is_interchangeable
}

fn place_of(api: &ApiState, account: &str) -> Option<usize> {
    api.config.accounts.iter().position(|it| it.name == account)
}

/// A new run begins on the account that the ledger last shows for the caller.
fn affinity_of<'a>(turn: &'a mut Turn, route: Route, ticket: &Ticket) -> Result<&'a mut Affinity> {
    let (api, caller) = (turn.state.api(route), ticket.caller.as_deref().unwrap_or_default());
    let callers = turn.affinities.0.entry(api.target.id).or_default();
    if !callers.contains_key(caller) {
        callers.insert(caller.to_owned(), Affinity::to(turn.tx.last_account(&api.config.name, caller)?));
    }
    Ok(callers.get_mut(caller).expect("it was just put there"))
}

fn errand(work: &Work) -> &Errand {
    work.errand.as_ref().expect("the work of a call has its ticket")
}
