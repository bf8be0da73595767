//! What a response says about each window. Whether to believe it is `budget`'s job.

use std::time::Duration;

use super::readers::{Subject, amount, number};
use super::standard_windows;
use super::times::{Clocks, is_cached, length};
use crate::budget::Reading;
use crate::config::{Api, Figure, Outcome, Refill, Unit, WindowConfig};
use crate::time::SECOND;

pub fn readings(api: &Api, status: u16, subject: Subject, clocks: Clocks) -> Vec<Reading> {
    // A cache repeats the figures of an earlier request, which may have been someone else's.
    if is_cached(subject.headers) {
        return Vec::new();
    }
    let mut readings: Vec<_> = match api.reads_standard_windows() {
        true => standard_windows::read(subject.headers, clocks).into_iter().filter_map(|it| tuned(api, it)).collect(),
        false => api.windows.iter().filter_map(|window| configured(window, subject, clocks)).collect(),
    };
    // A vendor that serves a request under a limit of 0 means that there is no limit.
    readings.retain(|reading| reading.limit != Some(0.0) || status >= 400);
    readings
}

/// The readings to act on, given the outcome that a rule names and the wait that a refusal for quota asks for.
pub fn heeded(mut readings: Vec<Reading>, ruling: Option<Outcome>, wait: Option<Duration>) -> Vec<Reading> {
    match (ruling, wait) {
        // Some vendors show the day's window as empty when they only throttle for a second, so only a refilling window
        // is believed.
        (Some(Outcome::Throttled), _) => readings.retain(|reading| reading.refill.is_some()),
        (None, Some(wait)) => {
            for reading in readings.iter_mut().filter(|reading| reading.is_empty()) {
                // Two figures for one moment may be rounded apart.
                reading.may_end_early = reading.reset.is_some_and(|reset| reading.observed_at + wait + SECOND < reset);
            }
        }
        _ => {}
    }
    readings
}

/// A negative remainder is an overdraft where there is a limit, and elsewhere the way to say "unlimited".
pub fn remainder(limit: Option<f64>, remaining: Option<f64>, used: Option<f64>) -> Option<f64> {
    let left = remaining.or_else(|| Some(limit? - used?))?;
    if left > 0.0 { Some(left) } else { (left == 0.0 || limit.is_some()).then_some(0.0) }
}

/// Applies the config's window of the same name to a reading from the standard headers. `None` if that switches it off.
fn tuned(api: &Api, mut reading: Reading) -> Option<Reading> {
    match api.window(&reading.name) {
        // The user's cap and the vendor's figure both hold.
        Some(window) if window.is_declared() => reading.name.push_str("-reported"),
        Some(window) => reading.length = window.length.as_ref().and_then(Figure::constant).or(reading.length),
        None => {}
    }
    reading.length.is_none_or(|length| !length.is_zero()).then_some(reading)
}

fn configured(window: &WindowConfig, subject: Subject, clocks: Clocks) -> Option<Reading> {
    let limit = window.limit.as_ref().and_then(|limit| match limit {
        Figure::Constant(limit) => Some(*limit),
        Figure::Read(reader) => subject.amount(reader),
    });
    let length = window.length.as_ref().and_then(|figure| match figure {
        Figure::Constant(length) => Some(*length),
        Figure::Read(reader) => subject.read(reader, |found| length(&found.text, found.unit)),
    });
    let remaining = remainder(
        limit,
        window.remaining.as_ref().and_then(|reader| subject.read(reader, |found| number(&found.text))),
        window.used.as_ref().and_then(|reader| subject.amount(reader)),
    );
    let used_percent = window.used_percent.as_ref().and_then(|reader| {
        subject.read(reader, |found| {
            let scale = if found.unit == Some(Unit::Fraction) { 100.0 } else { 1.0 };
            Some((amount(found.text.trim_end_matches('%'))? * scale).min(100.0))
        })
    });
    if remaining.or(used_percent).is_none() || length.is_some_and(|length| length.is_zero()) {
        return None;
    }
    let reset = |reader| subject.read(reader, |found| clocks.reset(&found.text, found.unit));
    Some(Reading {
        name: window.name.clone(),
        limit,
        remaining,
        used_percent,
        reset: window.reset.as_ref().and_then(reset),
        length,
        refill: match &window.refill {
            Some(Refill::PerSecond(reader)) => subject.amount(reader).filter(|rate| *rate > 0.0),
            Some(Refill::Steady) | None => None,
        },
        counts_requests: false,
        may_end_early: false,
        observed_at: clocks.ours,
    })
}
