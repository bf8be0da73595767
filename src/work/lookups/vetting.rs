//! Decides, before anything is stored, which of a lookup's missing keys are to be believed.

use std::borrow::Cow;

use crate::budget::HoldKind;
use crate::policy::{CANARIES, Recheck, Route, SourceState};
use crate::protocol::{Answer, Content, Fields, Item, key_size, url_room};
use crate::store::Result;
use crate::work::{Arrival, Purpose, Turn};

const MAY_BE_CUT: &str = "the answer left it out, and may have been cut short";

/// Keys that may have been cut off become unsure, and answers that are not believed are dropped.
pub fn vet(turn: &mut Turn, source: usize, arrival: &mut Cow<Arrival>) -> Result<()> {
    let answers = arrival.reply.answers();
    let (keys, memory) = (arrival.flight.work.keys(), &mut turn.state.sources[source].target.memory);
    let is_left_out = |answer: &Answer| matches!(answer, Answer::LeftOut { .. });
    let left_out = answers.iter().filter(|answer| is_left_out(answer)).count();

    let is_missing = |answer: &Answer| {
        matches!(answer, Answer::LeftOut { .. } | Answer::Item(Item { body: None, is_found: false, .. }))
    };
    let found = answers.iter().filter(|it| !is_missing(it) && !matches!(it, Answer::Unsure { .. })).count();
    let (has_found, is_empty) = (found > 0, answers.iter().all(is_missing));
    // An item that fits none of the keys shows neither that one of them exists, nor that none does.
    let recheck = if has_found || is_empty { memory.completeness.recheck(keys, has_found) } else { None };
    let first_left_out = answers.iter().position(is_left_out).map(|at| keys[at].as_str());
    if answers.contains(&Answer::LeftOut { says_more: true }) {
        memory.completeness.note_cut();
    }
    // With none left out, the answer may be empty or in doubt, so only the items that it holds show its size.
    let is_whole =
        memory.completeness.is_whole(if left_out == 0 { found } else { keys.len() - left_out }, first_left_out);
    if has_found {
        note_found(turn, source, arrival)?;
    }
    match recheck {
        Some(Recheck::Cap(cap)) => turn.state.track_mut(Route::Lookup(source)).sizing.limit_to(Some(cap)),
        Some(Recheck::Measure(largest)) => plan_measure(turn, source, largest)?,
        None => {}
    }
    let is_believed = !is_empty || vet_account(turn, source, arrival)? && vet_source(turn, source, arrival)?;
    if let Some(Content::Answers(answers)) = (!is_whole || !is_believed).then(|| &mut arrival.to_mut().reply.content) {
        answers.retain(|_| is_believed);
        for answer in answers.iter_mut().filter(|answer| is_left_out(answer)) {
            *answer = Answer::Unsure { reason: MAY_BE_CUT.into(), alone: false };
        }
    }
    Ok(())
}

/// An answer that found a key ends the runs of missing answers, and a suspension that rested on one.
fn note_found(turn: &mut Turn, source: usize, Arrival { flight, .. }: &Arrival) -> Result<()> {
    let target = &mut turn.state.sources[source].target;
    let was_suspended = target.memory.absence.is_suspended();
    target.memory.access.found(flight.entry.account, flight.entry.id);
    if target.memory.absence.found(flight.entry.id) {
        turn.tx.drop_displaced(target.id)?;
    }
    if was_suspended && !target.memory.absence.is_suspended() {
        target.holds.lift(|hold| hold.kind == HoldKind::Suspended);
    }
    Ok(())
}

/// Picks more found keys than `largest` to be asked for together, if there are that many and they fit in a request.
fn plan_measure(turn: &mut Turn, source: usize, largest: usize) -> Result<()> {
    let (route, config) = (Route::Lookup(source), &turn.state.sources[source].config);
    let Some(lookup) = &config.lookup else { return Ok(()) };
    let size = turn.state.affordable_size(route, turn.state.full_size(route).min(2 * largest), true, turn.now);
    let (id, api) = (turn.source_id(source), &turn.state.api(route).config);
    let keys = turn.tx.newest_found(id, size)?;
    let (fields, none) = (turn.tx.fields_of(id, config, &keys)?, Fields::default());
    let sizes = keys.iter().enumerate().map(|(place, key)| key_size(lookup, key, fields.get(place).unwrap_or(&none)));
    if keys.len() > largest && sizes.sum::<Result<usize, _>>().is_ok_and(|size| size <= url_room(api, lookup)) {
        turn.state.sources[source].target.memory.completeness.measure = keys;
    }
    Ok(())
}

/// For an answer that found nothing. Returns false if its account cannot see the source's keys.
fn vet_account(turn: &mut Turn, source: usize, Arrival { flight, .. }: &Arrival) -> Result<bool> {
    let (work, account) = (&flight.work, flight.entry.account);
    let SourceState { config, target } = &mut turn.state.sources[source];
    let access = &mut target.memory.access;
    if work.purpose != Purpose::Canary && config.accounts.len() > 1 {
        access.missing(account, flight.entry.id, turn.tx.last_seq()?);
    }
    let is_check = work.purpose == Purpose::Canary && work.preferred_account == Some(flight.account);
    let Some(wait) = is_check.then(|| access.canary_missing(account)).flatten() else {
        return Ok(!access.is_denied(account));
    };

    let reason =
        format!("keys of {} that other accounts find are missing on it; check its token's access", target.name);
    turn.state.api_mut(work.route).accounts[flight.account].hold_for(HoldKind::Outage, reason, wait, turn.now);
    Ok(false)
}

/// For an answer that found nothing. Returns whether it is to be stored.
fn vet_source(turn: &mut Turn, source: usize, Arrival { flight, .. }: &Arrival) -> Result<bool> {
    let (work, store) = (&flight.work, turn.tx);
    let first_looks = if let Purpose::Jobs { first_looks: (count, _), .. } = work.purpose { count } else { 0 };
    let is_canary = work.purpose == Purpose::Canary;
    let target = &mut turn.state.sources[source].target;
    let absence = &mut target.memory.absence;
    if is_canary {
        absence.canary_missing(&work.keys()[0]);
    } else if !absence.is_discredited() {
        if absence.run.keys == 0 {
            store.drop_displaced(target.id)?;
        }
        let may_displace = first_looks < work.keys().len() && !absence.is_accepted();
        let lost = if may_displace { store.keep_displaced(target.id, work.keys())? } else { 0 };
        absence.missing(flight.entry.id, work.keys().len(), store.last_seq()?, lost);
    }
    if absence.wants_canaries() {
        absence.begin_check(store.some_found(target.id, [(); CANARIES].map(|()| turn.rng.f64()))?);
    }
    let (wait, is_believed) = (absence.suspension(flight.entry.id, turn.next_request), !absence.is_discredited());
    let why = if is_believed { "it has never found a key" } else { "keys that were found are all missing now" };
    if let Some(wait) = wait {
        target.suspend(why, wait, turn.now);
    }
    Ok(is_believed && !is_canary)
}

/// Takes back what a run of missing answers has stored, once that run is no longer believed.
pub fn restore_displaced(turn: &mut Turn, source: usize) -> Result<()> {
    let target = &mut turn.state.sources[source].target;
    while let Some((account, seq)) = target.memory.access.take_denied() {
        turn.tx.take_back_missing(target.id, seq, Some(account), turn.now)?;
    }
    match target.memory.absence.take_discredited() {
        Some(seq) => turn.tx.take_back_missing(target.id, seq, None, turn.now),
        None => Ok(()),
    }
}
