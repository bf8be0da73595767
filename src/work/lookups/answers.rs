//! Caches what a source's lookups have brought, and sets the keys that they left unanswered aside to be asked for again.

use std::borrow::Cow;

use foldhash::HashMap;

use crate::config::Outcome;
use crate::policy::History;
use crate::protocol::{Answer, Ask, Item, item_of};
use crate::store::Result;
use crate::time::{HOUR, Time};
use crate::work::{Arrival, Purpose, Turn};

/// A key whose answer settles nothing, why, and whether it must now go alone.
type Unsure<'a> = (&'a String, &'a str, bool);

pub fn store(turn: &mut Turn, source: usize, arrivals: &[Cow<Arrival>]) -> Result<()> {
    let (id, config) = (turn.source_id(source), turn.state.sources[source].config.clone());
    let (mut fetched, mut lanes) = (Vec::new(), HashMap::<_, usize>::default());
    for arrival in arrivals {
        let (flight, answers) = (&arrival.flight, arrival.reply.answers());
        let (mut found, mut missing, mut unsure) = (None, None, Vec::new());
        for (key, answer) in flight.work.keys().iter().zip(answers) {
            let item = match answer {
                Answer::Item(item) => Ok(Cow::Borrowed(item)),
                Answer::LeftOut { .. } => Ok(Cow::Owned(Item::missing(&config))),
                Answer::NotModified => renewed(turn, arrival, key)?.ok_or((key, "304, with nothing cached", true)),
                Answer::Unsure { reason, alone } => Err((key, reason.as_str(), *alone)),
            };
            match item {
                Ok(item) => {
                    let example = if item.is_found { &mut found } else { &mut missing };
                    *example = Some(key.as_str());
                    fetched.push(flight.fetched(key, item, config.lookup_origin(), None));
                }
                Err(key) => unsure.push(key),
            }
        }
        judge(turn, source, arrival, (found, missing), &unsure)?;
        // `forecast` tells the demand from how many keys each lane has had answered.
        if let Purpose::Jobs { first_looks: (first_looks, due), .. } = flight.work.purpose {
            *lanes.entry(("first_looks", due.floor(HOUR))).or_default() += first_looks.min(answers.len());
            *lanes.entry(("refreshes", turn.now.floor(HOUR))).or_default() += answers.len().saturating_sub(first_looks);
        }
    }
    turn.tx.cache(id, &config, &fetched, turn.now)?;
    lanes.into_iter().try_for_each(|((what, hour), keys)| turn.tx.tally(id, what, keys as f64, hour))
}

/// The cached item, to be given a new lifetime.
fn renewed(turn: &Turn, Arrival { flight, .. }: &Arrival, key: &str) -> Result<Option<Cow<'static, Item>>> {
    let (Ask::Lookup { source, validator, .. }, Some(id)) = (&flight.work.ask, flight.entry.source) else {
        return Ok(None);
    };
    let body = turn.tx.cached(id, key)?.and_then(|cached| cached.body);
    Ok(body.map(|body| Cow::Owned(Item { validator: validator.clone(), ..item_of(source, &body) })))
}

/// A request that answered any key is a success. `found` and `missing` are each one such key.
fn judge(
    turn: &mut Turn,
    source: usize,
    arrival: &Arrival,
    (found, missing): (Option<&str>, Option<&str>),
    unsure: &[Unsure],
) -> Result<()> {
    let (work, has_answered) = (&arrival.flight.work, found.or(missing).is_some());
    match unsure.first().filter(|_| !has_answered) {
        Some((_, reason, _)) if work.size == 1 => {
            let disposition = turn.judge(arrival).fail(Outcome::Rejected, reason, work.fingerprints());
            return super::dispose(turn, work, disposition, reason);
        }
        Some(_) => turn.judge(arrival).reached_vendor(),
        None => {
            let has_canary = turn.state.sources[source].target.memory.health.canary().is_some();
            for suspect in turn.judge(arrival).succeed(found.or(missing.filter(|_| !has_canary))) {
                turn.tx.bring_forward(turn.source_id(source), &suspect.key, suspect.due)?;
            }
            // Requests go one at a time while the next answer must settle whether keys are missing.
            let memory = &mut turn.state.sources[source].target.memory;

            memory.lookups.is_proven &= !memory.completeness.is_in_question() && !memory.absence.is_in_question();
        }
    }
    ask_again(turn, source, unsure, has_answered)
}

/// Each round asks for fewer keys together, so it ends with every key answered or alone.
fn ask_again(turn: &mut Turn, source: usize, unsure: &[Unsure], has_shrunk: bool) -> Result<()> {
    let (at_once, (alone, together)): (_, (Vec<&Unsure>, Vec<_>)) =
        ((turn.now, History::default()), unsure.iter().partition(|(.., is_alone)| *is_alone));
    for (key, reason, _) in alone {
        set_apart(turn, source, std::slice::from_ref(*key), at_once, reason)?;
    }
    let keys: Vec<String> = together.iter().map(|(key, ..)| String::clone(key)).collect();
    match together.first() {
        None => Ok(()),
        Some((_, reason, _)) if has_shrunk => set_apart(turn, source, &keys, at_once, reason),
        Some((_, reason, _)) => split(turn, source, &keys, History::default(), reason),
    }
}

/// The first half is set apart last, since the newest retry group is picked first.
pub fn split(turn: &mut Turn, source: usize, keys: &[String], history: History, error: &str) -> Result<()> {
    let (first, second) = keys.split_at(keys.len() / 2);
    [second, first].into_iter().try_for_each(|half| set_apart(turn, source, half, (turn.now, history), error))
}

/// Makes a retry group of these keys alone.
pub fn set_apart(
    turn: &mut Turn,
    source: usize,
    keys: &[String],
    (due, history): (Time, History),
    error: &str,
) -> Result<()> {
    let target = &mut turn.state.sources[source].target;
    target.memory.last_retry_group += 1;
    turn.tx.set_aside(target.id, keys, (target.memory.last_retry_group, due), history, error)
}
