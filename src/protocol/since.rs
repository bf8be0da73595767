//! The times at which items last changed: reading them, and writing one in the same form.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::fmt::{rfc2822, strtime};
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use super::readers::amount;
use super::times::{date, moment, ticks_per_second};
use crate::config::Since;
use crate::time::{Time, parse_time};

/// A time as an item gives it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stamp {
    pub time: Time,
    /// Neither the text nor the config's `timezone` names a zone. `time` takes it for UTC, though it may be any wall
    /// clock's.
    pub is_local: bool,
}

/// The times of a run of items: those at its two ends, and the extremes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spread {
    pub first: Time,
    pub last: Time,
    pub oldest: Time,
    pub newest: Time,
}

impl Spread {
    pub fn of(time: Time) -> Spread {
        Spread { first: time, last: time, oldest: time, newest: time }
    }

    pub fn followed_by(self, next: Spread) -> Spread {
        Spread { last: next.last, oldest: self.oldest.min(next.oldest), newest: self.newest.max(next.newest), ..self }
    }
}

impl Stamp {
    pub fn read(since: &Since, text: &str) -> Option<Stamp> {
        let stamp = Stamp::as_written(since, text)?;
        let Some(zone) = since.timezone.as_ref().filter(|_| stamp.is_local) else { return Some(stamp) };
        Some(Stamp { time: zone.to_timestamp(civil(stamp.time)).ok()?.into(), is_local: false })
    }

    /// Reads a time without applying `timezone`. `format` is tried first, since digits alone may be a date or an epoch.
    pub(super) fn as_written(since: &Since, text: &str) -> Option<Stamp> {
        let text = text.trim();
        let forms = [since.format.as_deref(), compact_form(text)];
        let stamp = forms.into_iter().flatten().find_map(|form| Stamp::in_form(form, text)).or_else(|| {
            let is_local = amount(text).is_none() && parse_time(text).is_ok() && text.parse::<Timestamp>().is_err();
            Some(Stamp { time: moment(text)?, is_local })
        })?;
        let is_utc = ["Z", "UTC", "GMT"].iter().any(|zone| text.ends_with(zone));
        Some(Stamp { is_local: stamp.is_local && !is_utc, ..stamp })
    }

    pub(super) fn in_form(form: &str, text: &str) -> Option<Stamp> {
        let parts = strtime::parse(form, text).ok()?;
        let (time, is_local) = match parts.to_timestamp() {
            Ok(time) => (time, false),
            Err(_) => (TimeZone::UTC.to_timestamp(parts.to_datetime().ok()?).ok()?, true),
        };
        // An epoch can pass for a date in the 1700s.
        (time >= Timestamp::UNIX_EPOCH).then(|| Stamp { time: time.into(), is_local })
    }
}

/// The form of a date in digits alone, such as `20240105`. As an epoch it would lie before 1977 or after 2600.
fn compact_form(text: &str) -> Option<&'static str> {
    let form = match text.len() {
        8 => "%Y%m%d",
        12 => "%Y%m%d%H%M",
        14 => "%Y%m%d%H%M%S",
        _ => return None,
    };
    (text.starts_with("20") && Stamp::in_form(form, text).is_some()).then_some(form)
}

pub(super) fn civil(time: Time) -> DateTime {
    TimeZone::UTC.to_datetime(time.timestamp())
}

/// A time in `format`, else in the form of `sample`, which is a time as the vendor wrote it.
/// What the form cannot show is rounded down, so that no change is skipped.
pub(super) fn write(since: &Since, watermark: Time, sample: &str) -> String {
    let utc = watermark.timestamp();
    let written = match (since.format.as_deref().or(compact_form(sample)), amount(sample)) {
        (Some("epoch"), _) => Some(utc.as_second().to_string()),
        (Some("epoch_ms"), _) => Some(watermark.millis().to_string()),
        (Some(format), _) => strtime::format(format, &utc.to_zoned_datetime(TimeZone::UTC)).ok(),
        (None, Some(epoch)) => {
            Some(((watermark - Time::EPOCH).as_nanos() / (1e9 / ticks_per_second(epoch)) as u128).to_string())
        }
        (None, None) if sample.contains(',') => rfc2822::DateTimePrinter::new().timestamp_to_rfc9110_string(&utc).ok(),
        (None, None) => like(watermark, sample.trim()),
    };
    written.unwrap_or_else(|| watermark.to_string())
}

/// Keeps the sample's separator, precision and offset, since some vendors compare times as text.
fn like(watermark: Time, sample: &str) -> Option<String> {
    const DATE_END: usize = "2027-01-15".len();
    let clock = sample.get(DATE_END + 1..).unwrap_or_default();
    let zone = clock.trim_start_matches(|c: char| c.is_ascii_digit() || matches!(c, ':' | '.'));
    let local = &sample[..sample.len() - zone.len()];
    let (on_the_wall, in_utc) = (parse_time(local).ok()?, date(sample)?);
    let shifted = watermark + (on_the_wall - in_utc) - (in_utc - on_the_wall);
    let separator = local.get(DATE_END..=DATE_END).unwrap_or("T");
    let full = shifted.timestamp().strftime("%Y-%m-%dT%H:%M:%S%.9f").to_string().replace('T', separator);
    (local.get(4..5)? == "-").then(|| Some(full.get(..local.len())?.to_owned() + zone))?
}
