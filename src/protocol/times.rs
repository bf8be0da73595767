//! Times as vendors write them: resets, waits, lengths, dates and epochs.

use std::time::Duration;

use http::HeaderMap;
use http::header::{AGE, DATE};
use jiff::fmt::rfc2822;

use super::readers::{amount, header};
use crate::config::Unit;
use crate::time::{Time, parse_duration, parse_time, seconds};

/// A `Date` is cut to the second and takes time to arrive, so a smaller difference says nothing.
const CLOCK_TOLERANCE: Duration = Duration::from_secs(2);
/// September 2001 as an epoch, and 31 years as a wait.
const SMALLEST_EPOCH: f64 = 1e9;

/// The same moment on our clock and the vendor's.
#[derive(Clone, Copy)]
pub struct Clocks {
    pub ours: Time,
    pub theirs: Time,
}

impl Clocks {
    pub fn new(headers: &HeaderMap, now: Time) -> Clocks {
        let date = header(headers, DATE).and_then(date);
        let is_off = |date: &Time| (now - *date).max(*date - now) > CLOCK_TOLERANCE && !is_cached(headers);
        Clocks { ours: now, theirs: date.filter(is_off).unwrap_or(now) }
    }

    /// A reset by our clock. With no unit, its size and shape tell.
    pub fn reset(self, text: &str, unit: Option<Unit>) -> Option<Time> {
        let absolute = match (unit, amount(text)) {
            (Some(Unit::Epoch), number) => epoch(number?),
            (Some(Unit::EpochMs), number) => epoch(number? / 1e3),
            (Some(Unit::Date), _) => date(text)?,
            (None, Some(SMALLEST_EPOCH..)) => moment(text)?,
            (None, None) => match date(text) {
                Some(date) => date,
                None => return Some(self.ours + length(text, unit)?),
            },
            _ => return Some(self.ours + length(text, unit)?),
        };
        Some(self.ours + (absolute - self.theirs) - (self.theirs - absolute))
    }
}

/// A cache repeats headers that were true when it stored them.
pub fn is_cached(headers: &HeaderMap) -> bool {
    header(headers, AGE).and_then(amount).is_some_and(|age| age > 0.0)
}

/// Reads a duration. With no unit, it is in seconds or in a form like `6m0s`.
pub fn length(text: &str, unit: Option<Unit>) -> Option<Duration> {
    match (unit, amount(text)) {
        (_, None) => parse_duration(text).ok(),
        (Some(Unit::Ms), Some(number)) => Some(seconds(number / 1e3)),
        (Some(Unit::Minutes), Some(number)) => Some(seconds(number * 60.0)),
        (_, Some(number)) => Some(seconds(number)),
    }
}

/// A date, or an epoch in the unit that its size implies.
pub fn moment(text: &str) -> Option<Time> {
    amount(text).map(|number| epoch(number / ticks_per_second(number))).or_else(|| date(text))
}

pub fn ticks_per_second(epoch: f64) -> f64 {
    [1.0, 1e3, 1e6].into_iter().find(|ticks| epoch < 1e11 * ticks).unwrap_or(1e9)
}

/// To the microsecond, since a float of this size is noise below that.
fn epoch(seconds: f64) -> Time {
    Time::EPOCH + Duration::from_micros((seconds * 1e6).round() as u64)
}

pub fn date(text: &str) -> Option<Time> {
    let text = text.trim();
    match httpdate::parse_http_date(text) {
        Ok(time) => jiff::Timestamp::try_from(time).ok().map(Time::from),
        Err(_) => parse_time(text.trim_end_matches(" UTC"))
            .ok()
            .or_else(|| Some(rfc2822::parse(text).ok()?.timestamp().into())),
    }
}
