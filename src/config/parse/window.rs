//! `[api.NAME.window.NAME]`, and the calendar that its resets may follow.

use std::time::Duration;

use jiff::civil::{self, DateTime};
use jiff::tz::{TimeZone, TimeZoneDatabase};
use jiff::{Span, Timestamp};

use super::node::{Field, Result};
use super::partition;
use super::reader::{self, LENGTH, PERCENTAGE, RESET, Units, reader, reader_in};
use crate::config::{Calendar, Counts, Figure, Refill, WindowConfig};
use crate::time::{DAY, SECOND};

#[rustfmt::skip]
pub const KEYS: &[&str] = &[
    "limit", "remaining", "used", "used_percent", "reset", "length", "timezone", "starts", "refill", "counts", "pace",
    "reserve", "fallback_deferral", "max_deferral",
];

/// The keys that adjust a window without saying how to read or count it.
const TERMS: &[&str] = &["reserve", "fallback_deferral", "max_deferral", "pace", "refill", "whole_account"];
pub const NEEDS_FIGURES: &str =
    "needs a reader for `remaining`, `used` or `used_percent`, or else a constant `limit` and `length`";

/// The default start of a calendar. It is a Monday and the first of a year,
/// so days, weeks and months all begin where people expect.
const DEFAULT_START: DateTime = civil::date(2024, 1, 1).at(0, 0, 0, 0);

/// Gives `None` for a length of 0, which switches a preset's window off.
pub fn window(name: &str, table: Field, api_reserve: f64, fallback_deferral: Duration) -> Result<Option<WindowConfig>> {
    table.allow(&[KEYS, partition::KEYS])?;
    let length = table.optional("length", |node| figure(node, Field::duration, LENGTH))?;
    let fixed_length = length.as_ref().and_then(Figure::constant);
    let is_absent = fixed_length == Some(Duration::ZERO);
    if is_absent && ["limit", "remaining", "used", "used_percent"].iter().any(|key| table.get(key).is_some()) {
        return Ok(None);
    }
    let window = WindowConfig {
        name: name.into(),
        limit: table.optional("limit", |node| figure(node, Field::positive, &[]))?,
        remaining: table.optional("remaining", reader)?,
        used: table.optional("used", reader)?,
        used_percent: table.optional("used_percent", |node| reader_in(PERCENTAGE, node))?,
        reset: table.optional("reset", |node| reader_in(RESET, node))?,
        length,
        calendar: calendar(table, fixed_length)?,
        refill: table.optional("refill", refill)?.flatten(),
        counts: table.optional("counts", counts)?.unwrap_or_default(),
        pace: table.optional("pace", Field::flag)?.unwrap_or(false),
        reserve: table.optional("reserve", reserve)?.unwrap_or(api_reserve),
        fallback_deferral: table.optional("fallback_deferral", Field::period)?.unwrap_or(fallback_deferral),
        max_deferral: table.optional("max_deferral", Field::period)?,
        coverage: partition::coverage(table)?,
    };
    if !window.is_declared() || window.coverage.is_whole_account {
        table.forbid("only", "fits only a window that eke counts by itself for each value of `windows_by`")?;
    }
    if !window.has_readers() {
        let is_whole = match &window.limit {
            Some(limit) => limit.constant().is_some() && fixed_length.is_some(),
            // A bare length under a name of the user's own is a declared window whose limit was forgotten.
            None => {
                let has_terms = name == "default" || is_absent || TERMS.iter().any(|key| table.get(key).is_some());
                has_terms && window.length.is_some() == fixed_length.is_some()
            }
        };
        table.ensure(is_whole, NEEDS_FIGURES)?;
        table.forbid("reset", "is read only beside a reader for `remaining`, `used` or `used_percent`")?;
    } else if window.remaining.is_none() && window.used_percent.is_none() {
        table.required("limit", "without it, `used` does not tell what is left")?;
    }
    table.ensure(window.refill.is_none() || window.calendar.is_none(), "either refills or resets by the calendar")?;
    Ok(Some(window))
}

pub fn reserve(node: Field) -> Result<f64> {
    Some(node.share()?).filter(|share| *share < 1.0).ok_or_else(|| node.expected(r#"a share below "100%""#))
}

fn is_reader(node: Field) -> bool {
    let value = node.value();
    value.is_table() || value.is_array() || value.as_str().is_some_and(|text| text.starts_with('$'))
}

pub fn figure<'a, T>(node: Field<'a>, constant: fn(Field<'a>) -> Result<T>, units: Units) -> Result<Figure<T>> {
    if is_reader(node) { reader_in(units, node).map(Figure::Read) } else { constant(node).map(Figure::Constant) }
}

fn refill(node: Field) -> Result<Option<Refill>> {
    Ok(if is_reader(node) { Some(Refill::PerSecond(reader(node)?)) } else { node.flag()?.then_some(Refill::Steady) })
}

fn counts(node: Field) -> Result<Counts> {
    if is_reader(node) {
        return reader::sum(node).map(Counts::Own);
    }
    let units = [("cost", &Counts::Cost), ("requests", &Counts::Requests), ("seconds", &Counts::Seconds)];
    node.choice("count", &units).cloned()
}

fn calendar(table: Field, length: Option<Duration>) -> Result<Option<Calendar>> {
    let Some(cause) = table.get("timezone").or(table.get("starts")) else { return Ok(None) };
    let period = table.get("length").filter(|_| length >= Some(SECOND));
    let period = period.and_then(|length| length.text().ok()?.trim().parse::<Span>().ok());
    let period = period.ok_or_else(|| cause.error(r#"needs a constant `length` of a second or more, as "1d""#))?;
    // By the calendar, "24h" means a day, which is an hour shorter or longer when the clocks change.
    let is_days = |length: &Duration| period.get_hours() > 0 && length.as_nanos().is_multiple_of(DAY.as_nanos());
    let days =
        length.filter(is_days).and_then(|length| Span::new().try_days((length.as_secs() / DAY.as_secs()) as i64).ok());
    let zone = table.optional("timezone", zone)?.unwrap_or(TimeZone::UTC);
    let written = table.optional("starts", Field::scalar)?;
    let starts = match written.as_deref().map(|text| (text.parse::<Timestamp>(), text.parse::<DateTime>())) {
        Some((Ok(moment), _)) => Ok(moment.to_zoned_datetime(zone)),
        Some((_, local)) => local.and_then(|local| local.to_zoned_datetime(zone)),
        None => DEFAULT_START.to_zoned_datetime(zone),
    };
    let starts =
        starts.map_err(|_| table.get("starts").unwrap_or(cause).expected(r#"a time, as "2027-01-15T00:00""#))?;
    Ok(Some(Calendar { starts, period: days.unwrap_or(period) }))
}

/// Time zones come from the built-in database, which saves a walk through the system's zone files.
pub fn zone(node: Field) -> Result<TimeZone> {
    let zone = TimeZoneDatabase::bundled().get(node.text()?);
    zone.map_err(|_| node.expected(r#"an IANA time zone, as "America/Los_Angeles" or "UTC""#))
}
