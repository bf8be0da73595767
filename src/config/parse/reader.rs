//! Parses readers, which say where in a response a value stands, and the conditions and costs that are built on them.

use http::HeaderName;
use regex::Regex;

use super::node::{Field, Result};
use crate::config::{Condition, Cost, Place, Reader, Selector, Test, Unit};

pub const KEYS: &[&str] = &["header", "json", "pattern", "unit"];
pub const COST_KEYS: &[&str] = &["sum", "per_key"];
pub const TESTS: &[&str] = &["equals", "contains", "at_least", "below", "exists"];

pub type Units = &'static [(&'static str, Unit)];
pub const RESET: Units = &[
    ("seconds", Unit::Seconds),
    ("ms", Unit::Ms),
    ("minutes", Unit::Minutes),
    ("duration", Unit::Duration),
    ("epoch", Unit::Epoch),
    ("epoch_ms", Unit::EpochMs),
    ("date", Unit::Date),
];
/// The units of `RESET` that give a duration, and not a moment.
pub const LENGTH: Units = RESET.split_at(4).0;
pub const PERCENTAGE: Units = &[("fraction", Unit::Fraction)];

/// A reader of a value that has no unit.
pub fn reader(node: Field) -> Result<Reader> {
    reader_in(&[], node)
}

pub fn reader_in(units: Units, node: Field) -> Result<Reader> {
    let selectors = node.one_or_more(|node| match node.value().as_str() {
        Some(path) if path.starts_with('$') => {
            Ok(Selector { place: Place::Json(node.parsed()?), pattern: None, unit: None })
        }
        _ if node.value().is_table() => node.allow(&[KEYS]).and_then(|()| selector(units, node)),
        _ => Err(node.expected(r#"a reader, as { header = "NAME" } or { json = "$.PATH" }"#)),
    });
    selectors.map(Reader)
}

fn selector(units: Units, table: Field) -> Result<Selector> {
    let place = match table.one_of(&["header", "json"])? {
        Some(("header", name)) => Place::Header(header_name(name.text()?, name)?),
        Some((_, path)) => Place::Json(path.parsed()?),
        None => return Err(table.error("needs `header` or `json`: where in the response the value stands")),
    };
    if units.is_empty() {
        table.forbid("unit", "this value has no unit; only a reset, a wait, a length or a percentage has one")?;
    }
    let unit = table.optional("unit", |unit| unit.choice("unit", units))?;
    Ok(Selector { place, pattern: table.optional("pattern", pattern)?, unit })
}

/// The error does not show `name`, since it may be a whole header with its token.
pub fn header_name(name: &str, at: Field) -> Result<HeaderName> {
    name.parse().map_err(|_| at.error("a header's name has letters, digits and `-`, with no space or colon"))
}

pub fn pattern(node: Field) -> Result<Regex> {
    let pattern = Regex::new(node.text()?).map_err(|error| node.error(error))?;
    node.ensure(pattern.captures_len() > 1, "needs a group, in parentheses, around the value")?;
    Ok(pattern)
}

/// The condition that stands among the other keys of a rule or class.
pub fn condition(table: Field) -> Result<Option<Condition>> {
    let test = match table.one_of(TESTS)? {
        Some(("equals", values)) => Test::Equals(values.one_or_more(Field::json)?),
        Some(("contains", text)) => Test::Contains(text.text()?.into()),
        Some(("at_least", number)) => Test::AtLeast(number.number("a number", |_| true)?),
        Some(("below", number)) => Test::Below(number.number("a number", |_| true)?),
        Some((_, flag)) => Test::Exists(flag.flag()?),
        None if KEYS.iter().all(|key| table.get(key).is_none()) => return Ok(None),
        None => return Err(table.error(format!("a condition needs one of {}", TESTS.join(", ")))),
    };
    Ok(Some(Condition { reader: Reader(vec![selector(&[], table)?]), test }))
}

pub fn cost(node: Field) -> Result<Cost> {
    if node.is_number() {
        return node.amount().map(Cost::Fixed);
    }
    if node.value().is_table() {
        node.allow(&[KEYS, COST_KEYS])?;
    }
    match node.get("per_key") {
        Some(amount) => node.allow(&[&["per_key"]]).and_then(|()| amount.amount()).map(Cost::PerKey),
        None => sum(node).map(Cost::Reported),
    }
}

/// One reader, or `{ sum = [READERS] }`.
pub fn sum(node: Field) -> Result<Vec<Reader>> {
    match node.get("sum") {
        Some(readers) => node.allow(&[&["sum"]]).and_then(|()| readers.one_or_more(reader)),
        None => Ok(vec![reader(node)?]),
    }
}
