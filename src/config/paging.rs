//! How a download gets from one request to the next: its paging, and its ranges of time.

use std::time::Duration;

use jiff::Span;
use jiff::tz::TimeZone;
use regex::Regex;

use super::{Condition, Path, Reader};

#[derive(Debug)]
pub enum Paging {
    Cursor { cursor: Reader, first: Option<String> },
    NextUrl(Reader),
    Page { first: u64 },
    Offset { first: u64 },
    Link,
}

impl Paging {
    /// Whether the position depends on the page size, which then cannot change within a pass.
    pub fn fixes_size(&self) -> bool {
        !matches!(self, Paging::Cursor { .. } | Paging::Offset { .. })
    }

    pub fn is_numbered(&self) -> bool {
        matches!(self, Paging::Page { .. } | Paging::Offset { .. })
    }
}

/// How a response says that another page follows.
#[derive(Debug)]
pub enum More {
    Flag(Reader),
    When(Condition),
}

impl More {
    pub fn reader(&self) -> &Reader {
        match self {
            More::Flag(reader) | More::When(Condition { reader, .. }) => reader,
        }
    }
}

/// What fills `{since}` and `{until}`.
#[derive(Debug, Default)]
pub struct Since {
    /// Whether the request says where its range begins. If not, every pass is a full one.
    pub has_lower_bound: bool,
    /// Whether it says where its range ends.
    pub has_upper_bound: bool,
    pub json: Option<Path>,
    /// Where the time is only part of an item's text, this pattern's first group picks it out.
    pub pattern: Option<Regex>,
    pub start: Option<String>,
    /// A `strftime` form, `epoch` or `epoch_ms`; with none, the form that the items use.
    pub format: Option<String>,
    /// The zone of times that are written without an offset.
    pub timezone: Option<TimeZone>,
    pub overlap: Duration,
    /// The widest range that the vendor accepts.
    pub step: Option<Span>,
    /// The most results that the vendor gives for one query.
    pub cap: Option<u64>,
    /// Results come oldest first.
    pub is_ascending: bool,
    /// The vendor includes both ends of a range.
    pub is_inclusive: bool,
}

impl Since {
    /// Whether a pass may take several queries.
    pub fn is_sliced(&self) -> bool {
        self.step.is_some() || self.cap.is_some()
    }
}
