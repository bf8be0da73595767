//! What a response means where no rule says, how long it asks us to wait, and its own words for what went wrong.

use std::borrow::Cow;
use std::time::Duration;

use http::header::RETRY_AFTER;

use super::json::Node;
use super::partition::partition_of;
use super::readers::{Subject, amount, header};
use super::times::Clocks;
use super::{Ask, Cut, Request};
use crate::budget::{LONGEST_WINDOW, Reading};
use crate::config::{Api, Outcome, Rule, Unit};

const RETRY_AFTER_MS: &str = "retry-after-ms";
const SHOULD_RETRY: &str = "x-should-retry";
const MAX_LINE_CHARS: usize = 300;

/// Why a response that looked like a success is none.
pub struct Fault {
    pub outcome: Outcome,
    pub reason: String,
}

impl Fault {
    pub fn cut(cause: Cut, reason: String) -> Fault {
        Fault { outcome: cause.outcome(), reason }
    }

    pub fn malformed(reason: String) -> Fault {
        Fault { outcome: Outcome::Malformed, reason }
    }

    pub fn rejected(reason: &str) -> Fault {
        Fault { outcome: Outcome::Rejected, reason: reason.to_owned() }
    }
}

pub fn rule<'a>(api: &'a Api, ask: &'a Ask, request: &Request, status: u16, response: Subject) -> Option<&'a Rule> {
    ask.source().into_iter().flat_map(|source| &source.rules).chain(&api.rules).find(|rule| {
        (rule.status.is_empty() || rule.status.contains(&status))
            && rule.condition.as_ref().is_none_or(|condition| response.meets(condition))
            && rule.coverage.includes(|| partition_of(api, request))
    })
}

pub fn is_redirect(status: u16) -> bool {
    matches!(status, 301..=303 | 307 | 308)
}

pub fn built_in(ask: &Ask, status: u16, response: Subject, readings: &[Reading]) -> Outcome {
    let says_try_again = || status == 409 || header(response.headers, SHOULD_RETRY) == Some("true");
    let names_a_wait = || response.headers.contains_key(RETRY_AFTER) || response.headers.contains_key(RETRY_AFTER_MS);
    match status {
        200..=299 => Outcome::Ok,
        304 => Outcome::NotModified,
        _ if is_redirect(status) => Outcome::Ok,
        403 | 429 if readings.iter().any(Reading::is_empty) => Outcome::Exhausted,
        429 => Outcome::Throttled,
        403 if names_a_wait() => Outcome::Throttled,
        401 | 402 => Outcome::Unauthorized,
        413 | 414 | 431 => Outcome::TooHeavy,
        408 => Outcome::Timeout,
        // A call may change something, so its caller decides whether to repeat it.
        _ if says_try_again() && !matches!(ask, Ask::Call(_)) => Outcome::ServerError,
        404 | 410 if ask.is_single_lookup() || ask.is_slice() || ask.opens_child_scope() => Outcome::Missing,
        300..=499 => Outcome::Rejected,
        _ => Outcome::ServerError,
    }
}

/// The first usable wait among the headers and the api's reader.
pub fn wait(api: &Api, outcome: Outcome, response: Subject, clocks: Clocks) -> Option<Duration> {
    let until = |text: &str, unit| clocks.reset(text, unit).map(|end| end - clocks.ours).filter(is_usable);
    // The api's reader may point at a reset that every response carries.
    let reader = api.retry_after.as_ref().filter(|_| !outcome.is_success());
    header(response.headers, RETRY_AFTER_MS)
        .and_then(|text| until(text, Some(Unit::Ms)))
        .or_else(|| {
            header(response.headers, RETRY_AFTER).and_then(|text| until(text, amount(text).and(Some(Unit::Seconds))))
        })
        .or_else(|| response.read(reader?, |found| until(&found.text, found.unit)))
}

/// A wait that is longer than any window is a mistake.
pub fn is_usable(wait: &Duration) -> bool {
    !wait.is_zero() && *wait <= LONGEST_WINDOW
}

/// The message in an error body, or failing that the body itself.
pub fn vendor_words(root: Node<'_>) -> Cow<'_, str> {
    let mut node = root;
    while node.is_container() {
        let names = ["message", "error_description", "detail", "errors", "error"];
        match names.iter().find_map(|name| node.member(name).filter(|inner| !inner.is_null())).or(node.element(0)) {
            Some(inner) => node = inner,
            None => break,
        }
    }
    match (node.is_string() && node.raw() != "\"\"", root.is_null()) {
        (true, _) => node.text(),
        (false, true) => Cow::Borrowed(""),
        (false, false) => root.text(),
    }
}

/// Short, and safe to show in a terminal: no control characters, and none that turn the text round.
pub fn one_line(text: &str) -> String {
    let is_gap =
        |c: char| c.is_whitespace() || c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let mut chars =
        text.split(is_gap).filter(|word| !word.is_empty()).flat_map(|word| " ".chars().chain(word.chars())).skip(1);
    let mut line: String = chars.by_ref().take(MAX_LINE_CHARS).collect();
    line.extend(chars.next().map(|_| '…'));
    line
}
