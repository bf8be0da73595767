//! The windows that need no config: `X-RateLimit-*`, `RateLimit-*` and the IETF drafts' `RateLimit`.

use std::time::Duration;

use http::HeaderMap;
use sfv::{BareItem, Dictionary, FieldType, Item, List, ListEntry, Parser};

use super::readers::{header, number};
use super::times::Clocks;
use super::windows::remainder;
use crate::budget::Reading;
use crate::time::{DAY, HOUR, MINUTE, SECOND, seconds};

const DEFAULT_NAME: &str = "default";
const MAX_NAME_CHARS: usize = 48;
/// Each window becomes a stored row, so their number is bounded. Those with the least left are kept.
const MAX_WINDOWS: usize = 16;
const MAX_POLICIES: usize = 256;
const PREFIXES: [&str; 4] = ["x-ratelimit-", "x-rate-limit-", "ratelimit-", "rate-limit-"];

pub fn read(headers: &HeaderMap, clocks: Clocks) -> Vec<Reading> {
    let mut families: Vec<Family> = Vec::new();
    let mut has_structured = false;
    for (name, value) in headers {
        has_structured |= name == "ratelimit";
        let Some((prefix, field, qualifier)) = split(name.as_str()) else { continue };
        let known = families.iter().position(|family| (family.prefix, family.qualifier) == (prefix, qualifier));
        let at = known.unwrap_or_else(|| {
            families.push(Family { prefix, qualifier, fields: Default::default() });
            families.len() - 1
        });
        families[at].fields[field] = families[at].fields[field].or(value.to_str().ok());
    }
    let mut readings = if has_structured { structured(headers, clocks) } else { Vec::new() };
    readings.extend(families.iter().filter_map(|family| family.reading(headers, clocks)));
    // Many servers say the same in two forms. The stricter counts, then the fuller.
    let rank = |reading: &Reading| (reading.remaining.map(f64::to_bits), reading.length.is_none());
    readings.sort_by(|a, b| (&a.name, rank(a)).cmp(&(&b.name, rank(b))));
    readings.dedup_by(|later, earlier| later.name == earlier.name);
    readings.sort_by_key(rank);
    readings.truncate(MAX_WINDOWS);
    readings
}

const FIELDS: [&str; 5] = ["limit", "remaining", "used", "reset-after", "reset"];

/// The separate headers that describe one window, such as `X-RateLimit-*-Minute`.
struct Family<'a> {
    prefix: &'a str,
    qualifier: &'a str,
    /// In the order of `FIELDS`.
    fields: [Option<&'a str>; FIELDS.len()],
}

/// A header's prefix, its place in `FIELDS`, and the qualifier that stands before or after that.
fn split(name: &str) -> Option<(&str, usize, &str)> {
    let (prefix, rest) = PREFIXES.iter().find_map(|prefix| Some((*prefix, name.strip_prefix(prefix)?)))?;
    let (field, qualifier) = FIELDS
        .iter()
        .enumerate()
        .find_map(|(at, field)| Some((at, rest.strip_prefix(field).or(rest.strip_suffix(field))?.trim_matches('-'))))?;
    // Any other word may be a unit, such as dollars, that costs are not counted in.
    let is_known = |word| period(word).is_some() || matches!(word, "" | "per" | "requests" | "tokens" | "burst");
    qualifier.split('-').all(is_known).then_some((prefix, field, qualifier))
}

fn period(word: &str) -> Option<Duration> {
    match word {
        "second" | "secondly" => Some(SECOND),
        "minute" | "minutely" => Some(MINUTE),
        "hour" | "hourly" => Some(HOUR),
        "day" | "daily" => Some(DAY),
        "week" | "weekly" => Some(DAY * 7),
        "month" | "monthly" => Some(DAY * 31),
        "year" | "yearly" => Some(DAY * 366),
        _ => None,
    }
}

impl Family<'_> {
    fn reading(&self, headers: &HeaderMap, clocks: Clocks) -> Option<Reading> {
        let [limit, remaining, used, reset_after, reset] = self.fields;
        let figure = |text: Option<&str>| number(first_of(text?));
        let limit = figure(limit).filter(|limit| *limit >= 0.0);
        let remaining = remainder(limit, figure(remaining), figure(used).filter(|used| *used >= 0.0))?;
        let moment = |text: &str| clocks.reset(text, None).or_else(|| clocks.reset(first_of(text), None));
        let (name, length) = match self.qualifier {
            "" => (header(headers, "x-ratelimit-resource").unwrap_or_default(), policy_length(headers, limit)),
            qualifier => (qualifier, qualifier.split('-').find_map(period)),
        };
        Some(Reading {
            limit,
            reset: reset_after.and_then(moment).or_else(|| reset.and_then(moment)),
            length,
            counts_requests: self.qualifier.contains("requests"),
            ..named(name, remaining, clocks)
        })
    }
}

/// Early drafts list policies after the figure: `100, 100;w=60`.
fn first_of(list: &str) -> &str {
    let end = list.as_bytes().windows(2).position(|pair| pair[0] == b';' || pair == b", ");
    &list[..end.unwrap_or(list.len())]
}

fn named(name: &str, remaining: f64, clocks: Clocks) -> Reading {
    let tame = |c: char| if c.is_ascii_alphanumeric() || matches!(c, '_' | '.') { c } else { '-' };
    let name =
        if name.is_empty() { DEFAULT_NAME.into() } else { name.chars().take(MAX_NAME_CHARS).map(tame).collect() };
    Reading { name, remaining: Some(remaining), observed_at: clocks.ours, ..Reading::default() }
}

/// Draft 7 has one dictionary; later drafts have a list, joined to the policies by name.
fn structured(headers: &HeaderMap, clocks: Clocks) -> Vec<Reading> {
    let after = |wait: f64| clocks.reset(&wait.to_string(), None);
    let draft_7 = field::<Dictionary>(headers, "ratelimit").and_then(|dictionary| {
        let member = |name: &str| figure(&item(dictionary.get(name)?)?.bare_item);
        let limit = member("limit");
        let (reset, length) = (member("reset").and_then(after), policy_length(headers, limit));
        Some(Reading { limit, reset, length, ..named("", member("remaining")?, clocks) })
    });
    let policies = items(headers, "ratelimit-policy");
    let later = items(headers, "ratelimit").into_iter().filter_map(|state| {
        let name = word(&state.bare_item)?;
        let policy = policies.iter().find(|policy| word(&policy.bare_item) == Some(name));
        let unit = policy.and_then(|policy| word(policy.params.get("qu")?));
        // Bytes and requests at once are not a quota that a cost can be set against.
        unit.is_none_or(|unit| unit == "requests").then_some(Reading {
            limit: policy.and_then(|policy| parameter(policy, "q")),
            reset: parameter(&state, "t").and_then(after),
            length: policy.and_then(window_length),
            counts_requests: true,
            ..named(name, parameter(&state, "r")?, clocks)
        })
    });
    draft_7.into_iter().chain(later).collect()
}

/// Before draft 8, the policy that applies is the one whose number is the limit.
fn policy_length(headers: &HeaderMap, limit: Option<f64>) -> Option<Duration> {
    let mut policies = ["ratelimit-policy", "x-ratelimit-policy"].into_iter().flat_map(|name| items(headers, name));
    window_length(&policies.find(|policy| limit.is_some() && figure(&policy.bare_item) == limit)?)
}

fn window_length(policy: &Item) -> Option<Duration> {
    parameter(policy, "w").filter(|length| *length > 0.0).map(seconds)
}

/// A field may span several lines. One that is malformed is ignored whole, as the drafts ask.
fn field<T: FieldType>(headers: &HeaderMap, name: &str) -> Option<T> {
    let lines: Vec<&[u8]> = headers.get_all(name).iter().map(|line| line.as_bytes()).collect();
    Parser::new(&lines.join(&b',')).parse().ok()
}

fn items(headers: &HeaderMap, name: &str) -> Vec<Item> {
    field::<List>(headers, name).iter().flatten().filter_map(item).take(MAX_POLICIES).cloned().collect()
}

fn item(entry: &ListEntry) -> Option<&Item> {
    match entry {
        ListEntry::Item(item) => Some(item),
        ListEntry::InnerList(_) => None,
    }
}

fn parameter(item: &Item, name: &str) -> Option<f64> {
    figure(item.params.get(name)?)
}

fn figure(item: &BareItem) -> Option<f64> {
    let whole = item.as_integer().map(|whole| i64::from(whole) as f64);
    whole.or(item.as_decimal().map(f64::from)).filter(|figure| *figure >= 0.0)
}

fn word(item: &BareItem) -> Option<&str> {
    item.as_string().map(|text| text.as_str()).or(item.as_token().map(|token| token.as_str()))
}

/// Whether a header, named in lower case, is one of those that are read here.
pub fn is_about_quota(name: &str) -> bool {
    name == "ratelimit" || PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}
