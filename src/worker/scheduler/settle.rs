//! The first half of a turn: charges each arrival to the ledger and the windows, has it judged, and hands it to its kind.

use std::borrow::Cow;

use super::Mode;
use crate::budget::Charge;
use crate::config::Outcome;
use crate::policy::{Disposition, Route};
use crate::protocol::{Basis, Bill, Content, Reply};
use crate::store::{Result, Settlement};
use crate::time::Time;
use crate::work::{Arrival, Delivery, Failure, Kinds, Redirect, Turn, Work};

const MOST_REDIRECTS: u32 = 5;

/// Returns the work that goes on with a redirect.
pub fn settle(turn: &mut Turn, kinds: &mut Kinds, arrivals: &[&Arrival], mode: Mode) -> Result<Vec<Work>> {
    let (heads, arrivals): (Vec<&Arrival>, Vec<_>) = arrivals.iter().partition(|it| it.delivery == Delivery::Opened);
    heads.into_iter().try_for_each(|head| open_stream(turn, head))?;
    let arrivals: Vec<_> = arrivals.iter().map(|arrival| within_limits(arrival, mode)).collect();
    let mut settlements = Vec::with_capacity(arrivals.len());
    for arrival in &arrivals {
        let (Arrival { flight, reply, took, .. }, work) = (&**arrival, &arrival.flight.work);
        let (cost, basis) = reply.cost.unwrap_or((flight.entry.cost, Basis::Estimated));
        let keys = if let Content::Page(page) = &reply.content { page.items.len() } else { flight.entry.keys };
        let (status, outcome, bytes, own_units) = (reply.status, reply.outcome, reply.bytes, &reply.own_units[..]);
        let (entry, took, error) = (&flight.entry, Some(*took), reply.error.as_deref());
        let bill = &reply.bill;
        settlements.push(Settlement { entry, keys, status, outcome, cost, basis, bill, took, bytes, error, own_units });
        log::debug!("request {} to {}: {outcome}, cost {cost}", entry.id, turn.state.api(work.route).config.name);

        match flight.is_open() {
            true => turn.state.close_stream(work.route, flight.permit),
            false => turn.state.land(work.route, flight.permit),
        }
        kinds.of(work.route).release(turn, work, Some(cost))?;
        if let Delivery::Tried { .. } | Delivery::Abandoned = arrival.delivery {
            let charge = charge(turn, arrival, cost, keys)?;
            kinds.of(work.route).charged(turn, arrival, charge)?;
        }
        if turn.announced.last() != Some(&work.route) {
            turn.announced.push(work.route);
        }
    }
    turn.tx.settle(&settlements)?;

    for (kind, handler) in kinds.all() {
        let successes = arrivals.iter().filter(|it| it.flight.entry.kind == kind && it.reply.is_answer());
        handler.settle(turn, successes.map(|arrival| Cow::Borrowed(&**arrival)).collect())?;
    }
    let mut redirected = Vec::new();
    for arrival in arrivals.iter().filter(|arrival| !arrival.reply.is_answer()) {
        let (work, reply) = (&arrival.flight.work, &arrival.reply);
        let (kind, error) = (kinds.of(work.route), reply.error.as_deref().unwrap_or_default());
        match judge_unanswered(turn, arrival, error) {
            Ok(redirect) => {
                kind.occupy(work.route, work);
                redirected.push(Work { redirect: Some(redirect), ..work.clone() });
            }
            Err(disposition) => kind.dispose(turn, work, Failure { disposition, error, arrival: Some(arrival) })?,
        }
    }
    Ok(redirected)
}

/// The redirect to follow, or what becomes of the work.
fn judge_unanswered(turn: &mut Turn, arrival: &Arrival, error: &str) -> Result<Redirect, Disposition> {
    let (Arrival { flight, reply, .. }, work, now) = (arrival, &arrival.flight.work, turn.now);
    Err(match (arrival.delivery, &reply.content) {
        (Delivery::Withdrawn, _) => return work.redirect.clone().ok_or(Disposition::Return),
        (Delivery::Impossible | Delivery::Abandoned, _) => Disposition::GiveUp,
        (Delivery::NoCredential, _) => {
            turn.state.api_mut(work.route).accounts[flight.account].credential_failed(
                error.into(),
                arrival.sent_at,
                now,
            );
            Disposition::Return
        }
        (_, Content::Redirect(request)) => {
            turn.judge(arrival).reached_vendor();
            let due = reply.retry_after.map_or(Time::EPOCH, |wait| now + wait);
            return Ok(Redirect {
                request: request.clone(),
                account: flight.account,
                count: work.redirects() + 1,
                due,
            });
        }
        _ => {
            let disposition = turn.judge(arrival).fail(reply.outcome, error, work.fingerprints());
            turn.state.api_mut(work.route).share_quota(flight.account);
            if turn.state.api(work.route).accounts[flight.account].memory.health.awaits_canary() {
                turn.announced.extend(turn.state.canary_source(work.route, flight.account, now).map(Route::Lookup));
            }
            disposition
        }
    })
}

/// A stream's head shows that the account works, and what its windows hold, so no other request need wait for its end.
fn open_stream(turn: &mut Turn, head: &Arrival) -> Result<()> {
    let (Arrival { flight, reply, sent_at, .. }, route, now) = (head, head.flight.work.route, turn.now);
    turn.state.land(route, flight.permit);
    turn.state.open_stream(route, flight.permit);
    turn.state.track_mut(route).estimate.learn(None, reply.upfront_cost, 1, false);
    turn.judge(head).reached_vendor();
    let (api, charge) = (turn.state.api_mut(route), Charge::new(reply.outcome, flight.entry.cost, &[], *sent_at));
    let account = &mut api.accounts[flight.account];
    for (window, amount) in
        account.observe_for((&api.config, flight.permit.partition), charge, &reply.readings, true, now)
    {
        turn.tx.tally(account.id, &format!("others:{window}"), amount, now)?;
    }
    api.share_quota(flight.account);
    turn.announced.push(route);
    Ok(())
}

fn charge<'a>(turn: &mut Turn, arrival: &'a Arrival, cost: f64, keys: usize) -> Result<Charge<'a>> {
    let (Arrival { flight, reply, sent_at, took, .. }, now) = (arrival, turn.now);
    let (state, route, size) = (&mut *turn.state, flight.work.route, flight.work.priced_size());
    let priced = flight.work.partition.filter(|_| matches!(reply.cost, Some((_, Basis::Reported))));
    if reply.is_answer() || reply.upfront_cost.is_some() {
        let reported = reply.cost.filter(|_| reply.is_answer()).map(|(cost, _)| cost);
        let is_typical = reply.is_answer() && keys.max(1) >= state.full_size(route);
        let money = if let Bill::Metered(money) = reply.bill { reply.is_answer().then_some(money) } else { None };
        for estimate in state.estimates_mut(route, priced) {
            estimate.learn(reported, reply.upfront_cost, size, is_typical);
            estimate.learn_by_bytes(flight.work.fields_bytes(), reported, money);
        }
    }
    if let (Bill::Metered(money), true) = (&reply.bill, reply.is_answer()) {
        state.estimates_mut(route, priced).for_each(|estimate| estimate.learn_money(*money));
    }
    let money = reply.bill.money(cost, flight.entry.money);
    let charge = Charge { took: Some(*took), money, ..Charge::new(reply.outcome, cost, &reply.own_units, *sent_at) };
    let need = state.need_for(route, flight.work.partition, size);
    if let Some(source) = route.source().map(|source| &mut state.sources[source].target) {
        source.memory.need = need;
        source.debit(charge, now);
    }
    let api = state.api_mut(route);
    api.target.memory.bucket.note_send(flight.flow, now.min(*sent_at));
    let account = &mut api.accounts[flight.account];
    account.change(flight.permit.partition, |target| target.memory.need = need);
    if !flight.is_open() {
        let (quota, is_success) = ((&*api.config, flight.permit.partition), reply.outcome.is_success());
        for (window, amount) in account.observe_for(quota, charge, &reply.readings, is_success, now) {
            turn.tx.tally(account.id, &format!("others:{window}"), amount, now)?;
        }
    }
    account.change(flight.permit.partition, |target| target.debit_unread(charge, &reply.readings, now));
    api.share_quota(flight.account);
    Ok(charge)
}

/// Turns a reply that cannot be acted on into a failure.
fn within_limits(arrival: &Arrival, mode: Mode) -> Cow<'_, Arrival> {
    let (reply, work) = (&arrival.reply, &arrival.flight.work);
    let (outcome, error) = match reply.content {
        Content::Redirect(_) if work.redirects() >= MOST_REDIRECTS => {
            (Outcome::Rejected, "it was redirected more than five times")
        }
        Content::Redirect(_) if reply.retry_after > Some(mode.longest_redirect_wait(work)) => {
            (Outcome::NotReady, "its redirect asks for a longer wait than this run can keep it for")
        }
        Content::Nothing if reply.outcome.is_success() => {
            (Outcome::Rejected, "a rule called it a success, but it holds no answer")
        }
        _ => return Cow::Borrowed(arrival),
    };
    let reply = Reply { outcome, content: Content::Nothing, error: Some(error.into()), ..reply.clone() };
    Cow::Owned(Arrival { reply, ..arrival.clone() })
}
