//! How one vendor writes the bounds of a range of time: in which form, on which clock, and how finely.
//!
//! Ranges are worked out in the times that they are written in, so that rounding and summer time can leave no gap.

use jiff::tz::TimeZone;
use jiff::{Span, ToSpan};
use serde::{Deserialize, Serialize};

use super::readers::amount;
use super::since::{Stamp, civil, write};
use crate::config::Since;
use crate::time::{DAY, HOUR, MINUTE, SECOND, Time};

/// 2001-01-01T00:00:00Z, at which every unit begins.
const NEW_YEAR: Time = Time::from_millis(978_307_200_000);

/// A time that the notation can show exactly, as its clock shows it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Bound(Time);

/// The smallest difference that a notation shows.
#[derive(Clone, Copy)]
enum Grain {
    Millisecond,
    Second,
    Minute,
    Hour,
    Day,
    Month,
}

pub struct Notation<'a> {
    since: &'a Since,
    sample: &'a str,
    zone: TimeZone,
    grain: Grain,
}

impl<'a> Notation<'a> {
    /// `sample` is a time as the vendor writes it, whose form is taken if `since` has no `format`.
    pub fn new(since: &'a Since, sample: &'a str) -> Notation<'a> {
        let text = write(since, NEW_YEAR, sample);
        let is_local = Stamp::as_written(since, &text).is_none_or(|stamp| stamp.is_local);
        let zone = since.timezone.clone().filter(|_| is_local).unwrap_or(TimeZone::UTC);
        let shows = |grain: &Grain| write(since, Bound(NEW_YEAR).plus(grain.span()).0, sample) != text;
        let grains = [Grain::Millisecond, Grain::Second, Grain::Minute, Grain::Hour, Grain::Day];
        Notation { since, sample, zone, grain: grains.into_iter().find(shows).unwrap_or(Grain::Month) }
    }

    /// Rounds down, so that no change is skipped.
    pub fn bound(&self, time: Time) -> Bound {
        self.grain.floor(self.on_the_wall(time))
    }

    pub fn time(&self, bound: Bound) -> Time {
        self.zone.to_timestamp(civil(bound.0)).map_or(bound.0, Time::from)
    }

    pub fn text(&self, bound: Bound) -> String {
        write(self.since, bound.0, self.sample)
    }

    pub fn after(&self, bound: Bound) -> Bound {
        bound.plus(self.grain.span())
    }

    pub fn before(&self, bound: Bound) -> Bound {
        bound.plus(-self.grain.span())
    }

    pub fn later_by(&self, bound: Bound, span: Span) -> Bound {
        self.grain.floor(bound.plus(span).0)
    }

    fn on_the_wall(&self, time: Time) -> Time {
        TimeZone::UTC.to_timestamp(self.zone.to_datetime(time.timestamp())).map_or(time, Time::from)
    }
}

impl Bound {
    fn plus(self, span: Span) -> Bound {
        Bound(TimeZone::UTC.to_timestamp(civil(self.0).saturating_add(span)).map_or(Time::NEVER, Time::from))
    }
}

impl Grain {
    fn span(self) -> Span {
        match self {
            Grain::Millisecond => 1.millisecond(),
            Grain::Second => 1.second(),
            Grain::Minute => 1.minute(),
            Grain::Hour => 1.hour(),
            Grain::Day => 1.day(),
            Grain::Month => 1.month(),
        }
    }

    fn floor(self, time: Time) -> Bound {
        Bound(match self {
            Grain::Millisecond => time.floor(SECOND / 1000),
            Grain::Second => time.floor(SECOND),
            Grain::Minute => time.floor(MINUTE),
            Grain::Hour => time.floor(HOUR),
            Grain::Day => time.floor(DAY),
            Grain::Month => time.floor(DAY) - DAY * (civil(time).day() - 1) as u32,
        })
    }
}

/// The text for `{since}` at a watermark.
pub fn since_text(since: &Since, watermark: Time, sample: &str) -> String {
    write(since, Notation::new(since, sample).on_the_wall(watermark), sample)
}

/// The text for `{since}` in a full pass: `start`, put into `format` if it is a time in another form.
pub fn start_text(since: &Since) -> Option<String> {
    let start = since.start.as_deref()?;
    let is_other_form = |format| amount(start).is_none() && Stamp::in_form(format, start).is_none();
    let stamp = Stamp::read(since, start).filter(|_| since.format.as_deref().is_some_and(is_other_form));
    Some(stamp.map_or_else(|| start.to_owned(), |stamp| since_text(since, stamp.time, start)))
}
