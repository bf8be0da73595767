//! Reads a stream of server-sent events as it passes: what it costs, whether it fails, and whether it is whole.

use http::HeaderMap;

use super::json::{Document, Node};
use super::outcome::{self, one_line};
use super::readers::Subject;
use super::times::Clocks;
use super::{Basis, Prepared, Reply, Usage};
use crate::config::{Api, Condition, Outcome, Rule, StreamForm, Test};
use crate::time::Time;

pub struct EventStream<'a> {
    api: &'a Api,
    form: Option<&'a StreamForm>,
    prepared: &'a Prepared,
    usage: Usage<'a>,
    /// The reply that the head gave, as the events so far have changed it.
    reply: Reply,
    ruled_cost: Option<f64>,
    has_last_event: bool,
}

/// The length of the first whole event in `text`, with its blank line. No event ends within the first `searched` bytes.
pub fn event_length(text: &[u8], searched: usize) -> Option<usize> {
    let from = searched.saturating_sub(3);
    memchr::memchr2_iter(b'\n', b'\r', &text[from..]).find_map(|at| match text[from + at..] {
        [b'\n', b'\r', b'\n', ..] => Some(from + at + 3),
        [b'\n', b'\n', ..] | [b'\r', b'\r', ..] => Some(from + at + 2),
        _ => None,
    })
}

impl<'a> EventStream<'a> {
    /// `head` is what the status and `headers` alone say. `url` is that of the request.
    pub fn new(api: &'a Api, prepared: &'a Prepared, url: &str, headers: &HeaderMap, head: Reply) -> EventStream<'a> {
        let mut usage = Usage::new(api, None);
        usage.note(Subject::of_headers(headers, None));
        let form = api.gateway.stream(url);
        EventStream { api, form, prepared, usage, reply: head, ruled_cost: None, has_last_event: false }
    }

    /// Reads one event, and takes out of it what eke alone asked for. That may leave it empty.
    pub fn note(&mut self, event: &mut Vec<u8>, now: Time) {
        let (name, data) = (field(event, b"event"), field(event, b"data"));
        let document = Document::parse(&data).ok();
        let json = document.as_ref().map(Document::root);
        let kind = json.and_then(|json| json.member("type")).map(Node::text).unwrap_or_default();
        let is_last = |last: &String| [&name, kind.as_bytes(), &data].contains(&last.as_bytes());
        self.has_last_event |= self.form.is_some_and(|form| form.last.iter().any(is_last));
        let Some(json) = json else { return };
        self.usage.note(Subject::of_json(json));
        if self.reply.outcome.is_success() {
            self.judge(json, name == b"error" || kind == "error", now);
        }
        if let Some(usage) = json.member("usage").filter(|_| self.prepared.has_added_usage) {
            if usage.is_null() {
                let lines = event.split_inclusive(|byte| *byte == b'\n');
                let others = lines.filter(|line| !line.starts_with(b"data") && !line.trim_ascii().is_empty());
                let data = format!("data: {}\n\n", json.without("usage"));
                *event = others.flatten().copied().chain(data.bytes()).collect();
            } else if json.member("choices").is_none_or(|choices| choices.element(0).is_none()) {
                event.clear();
            }
        }
    }

    /// An event has no status, so a rule for a failure's status is tried on any event that tells of an error.
    fn judge(&mut self, json: Node, is_named_error: bool, now: Time) {
        let error = [json.member("error"), json.members(&["response", "error"])].into_iter().flatten();
        let error = error.into_iter().find(|error| !error.is_null() && error.raw() != "false");
        let subject = Subject::of_json(json);
        let is_error = is_named_error || error.is_some();
        // A condition on what is absent never counts, since most events lack most things.
        let shows = |condition: &Condition| !matches!(condition.test, Test::Exists(false)) && subject.meets(condition);
        let fits = |rule: &&Rule| {
            let is_for_success =
                rule.status.is_empty() || self.reply.status.is_some_and(|it| rule.status.contains(&it));
            (is_error || is_for_success) && rule.condition.as_ref().is_some_and(shows)
        };
        let rule = self.api.rules.iter().filter(|rule| rule.coverage.includes(|| self.prepared.partition)).find(fits);
        self.ruled_cost = rule.and_then(|rule| rule.cost).or(self.ruled_cost);
        let ruling = rule.and_then(|rule| rule.outcome);
        let Some(outcome) = ruling.or(is_error.then_some(Outcome::ServerError)).filter(|it| !it.is_success()) else {
            return;
        };
        let told_wait = outcome::wait(self.api, outcome, subject, Clocks::new(subject.headers, now));
        let reply = &mut self.reply;
        (reply.outcome, reply.is_ruled, reply.is_wait_told) = (outcome, ruling.is_some(), told_wait.is_some());
        reply.is_for_whole_account = rule.is_some_and(|rule| rule.coverage.is_whole_account);
        reply.retry_after = told_wait.or_else(|| rule?.wait.filter(outcome::is_usable));
        reply.error = Some(one_line(&format!("in the stream: {}", outcome::vendor_words(error.unwrap_or(json)))));
    }

    /// The vendor has said that nothing more is to come.
    pub fn has_last_event(&self) -> bool {
        self.has_last_event
    }

    /// Whether the stream could end here with nothing known to be missing.
    pub fn is_whole(&self) -> bool {
        self.has_last_event || self.form.is_none_or(|form| form.last.is_empty())
    }

    /// The reply for the whole stream. `cut` says how it broke off, if it did. The vendor bills what it has generated,
    /// so a stream that broke off costs at least what was `expected`.
    pub fn end(self, cut: Option<(Outcome, String)>, expected: f64) -> Reply {
        let EventStream { usage, mut reply, prepared, .. } = self;
        if let Some((outcome, error)) = cut.filter(|_| reply.outcome.is_success()) {
            (reply.outcome, reply.error) = (outcome, Some(one_line(&error)));
        }
        let is_unfinished = !self.has_last_event && matches!(reply.outcome, Outcome::Lost | Outcome::Timeout);
        reply.cost = match (self.ruled_cost, usage.cost(reply.outcome, Some(1))) {
            (Some(cost), _) => Some((cost, Basis::Fixed)),
            (_, Some((so_far, _))) if is_unfinished => Some((so_far.max(expected), Basis::Estimated)),
            (_, cost) => cost,
        };
        Reply { bill: usage.bill(reply.outcome, || prepared.model.clone()), own_units: usage.own_units(), ..reply }
    }
}

/// The values of an event's lines with this name, joined by line feeds.
fn field(event: &[u8], name: &[u8]) -> Vec<u8> {
    let lines = event.strip_prefix("\u{feff}".as_bytes()).unwrap_or(event).split(|byte| matches!(byte, b'\n' | b'\r'));
    let values = lines.filter_map(|line| line.strip_prefix(name)?.strip_prefix(b":"));
    values.map(<[u8]>::trim_ascii).collect::<Vec<_>>().join(&b'\n')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_event_ends_at_a_blank_line_wherever_the_reads_part() {
        for (text, expected) in [
            ("data: 1\n\ndata: 2\n\n", Some(9)),
            ("data: 1\r\n\r\ndata", Some(11)),
            ("data: 1\r\rdata", Some(9)),
            ("data: 1\r\ndata: 2\r\n", None),
        ] {
            for searched in 0..expected.unwrap_or(text.len()) {
                assert_eq!(event_length(text.as_bytes(), searched), expected, "{text:?} from {searched}");
            }
        }
    }
}
