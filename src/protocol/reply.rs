//! Everything that eke understood of one exchange.

use std::time::Duration;

use super::{Bill, Position, Request, Spread, Suggestion, Validator};
use crate::budget::Reading;
use crate::config::{Outcome, Source};
use crate::time::Time;

#[derive(Clone, Debug)]
pub struct Reply {
    pub outcome: Outcome,
    pub status: Option<u16>,
    /// `None` when it cannot be known (a timeout, a lost answer, a cost not reported): charge what was expected.
    pub cost: Option<(f64, Basis)>,
    pub bill: Bill,
    pub upfront_cost: Option<f64>,
    pub readings: Vec<Reading>,
    /// What this request used of each window that counts its own unit, by the window's name.
    pub own_units: Vec<(String, f64)>,
    /// The wait that the response or its rule asks for: above zero, and 35 days at most.
    pub retry_after: Option<Duration>,
    /// The response itself named that wait.
    pub is_wait_told: bool,
    /// A rule of the config gave the outcome.
    pub is_ruled: bool,
    /// That rule says that a refusal is about all of the account's requests, whatever their value of `windows_by`.
    pub is_for_whole_account: bool,
    /// How far the vendor's clock is behind ours, when that is over 2 s.
    pub vendor_lag: Duration,
    pub bytes: u64,
    /// One short line with the vendor's own words, for any outcome but a success.
    pub error: Option<String>,
    pub content: Content,
    /// Settings that would fit the response, if `eke check` asked for the page.
    pub suggestions: Vec<Suggestion>,
}

impl Reply {
    /// It is a success, and not merely a redirect.
    pub fn is_answer(&self) -> bool {
        self.outcome.is_success() && !matches!(self.content, Content::Redirect(_))
    }

    /// A lookup's answers. Empty for any other content.
    pub fn answers(&self) -> &[Answer] {
        if let Content::Answers(answers) = &self.content { answers } else { &[] }
    }

    pub fn unsent(error: String) -> Reply {
        Reply {
            outcome: Outcome::Unsent,
            status: None,
            cost: Some((0.0, Basis::Fixed)),
            bill: Bill::Unknown,
            upfront_cost: None,
            readings: Vec::new(),
            own_units: Vec::new(),
            retry_after: None,
            is_wait_told: false,
            is_ruled: false,
            is_for_whole_account: false,
            vendor_lag: Duration::ZERO,
            bytes: 0,
            error: Some(error),
            content: Content::Nothing,
            suggestions: Vec::new(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Basis {
    Reported,
    Fixed,
    Estimated,
}

#[derive(Clone, Debug)]
pub enum Content {
    Nothing,
    /// A redirect within the origin, whose outcome is `ok`: the request to send next.
    Redirect(Request),
    /// Any other success of a lookup: one answer for each key, in the order asked.
    Answers(Vec<Answer>),
    /// Any other success of a page.
    Page(Page),
    /// A call's response, whatever its status.
    Body(Vec<u8>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    Item(Item),
    /// The stored item still holds.
    NotModified,
    /// A batch's answer holds other items and no word of this key. It is missing, unless the vendor cut the answer short.
    LeftOut {
        /// The body speaks of a further page.
        says_more: bool,
    },
    /// The response settles nothing about this key. `alone` says that asking in smaller batches would not help.
    Unsure {
        reason: String,
        alone: bool,
    },
}

/// One answer as the cache keeps it.
#[derive(Clone, Debug, PartialEq)]
pub struct Item {
    pub is_found: bool,
    /// Exact JSON text on one line. A missing item has one only if a class made it missing.
    pub body: Option<String>,
    pub ttl: Duration,
    pub validator: Option<Validator>,
}

impl Item {
    pub fn missing(source: &Source) -> Item {
        Item { is_found: false, body: None, ttl: source.missing_ttl, validator: None }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Page {
    /// Each item with its key.
    pub items: Vec<(String, Item)>,
    /// How many entries it had, with any nulls.
    pub listed: u64,
    /// `None` ends the query.
    pub next: Option<Position>,
    pub total: Option<u64>,
    /// The latest modification time among the items, and how the vendor wrote it.
    pub newest: Option<(Time, String)>,
    pub times: Option<Spread>,
    pub etag: Option<String>,
}
