//! Applies readers and conditions to a response, or to one item of it. Null is no value.

use std::borrow::Cow;
use std::sync::LazyLock;

use http::header::{AsHeaderName, HeaderMap};
use serde_json::Value;

use super::json::{Document, Node};
use super::select::select;
use crate::config::{Condition, Path, Place, Reader, Selector, Test, Unit};

/// What a reader looks at: the headers and the JSON of a request, a response or an item.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub headers: &'a HeaderMap,
    pub json: Node<'a>,
}

/// One value that a reader gave.
pub struct Found<'a> {
    pub text: Cow<'a, str>,
    /// The JSON value, unless the text comes from a header or was cut out by a pattern.
    pub node: Option<Node<'a>>,
    pub unit: Option<Unit>,
}

impl<'a> Subject<'a> {
    /// JSON that comes with no headers, such as a stored item or one event of a stream.
    pub fn of_json(json: Node<'a>) -> Subject<'a> {
        static NONE: LazyLock<HeaderMap> = LazyLock::new(HeaderMap::new);
        Subject { headers: &NONE, json }
    }

    /// Headers, and a body that may be absent.
    pub fn of_headers(headers: &'a HeaderMap, body: Option<Node<'a>>) -> Subject<'a> {
        static NULL: LazyLock<Document> = LazyLock::new(|| Document::plain(b""));
        Subject { headers, json: body.unwrap_or_else(|| NULL.root()) }
    }

    /// The first value that `convert` can make sense of.
    pub fn read<T>(self, reader: &Reader, mut convert: impl FnMut(Found<'a>) -> Option<T>) -> Option<T> {
        reader.0.iter().find_map(|selector| self.find(selector, &mut convert))
    }

    /// Every value of the first selector that gives any.
    pub fn read_all(self, reader: &Reader) -> Vec<Found<'a>> {
        let mut all = Vec::new();
        for selector in &reader.0 {
            self.find(selector, |found| {
                all.push(found);
                None::<()>
            });
            if !all.is_empty() {
                break;
            }
        }
        all
    }

    /// A finite number that is not negative.
    pub fn amount(self, reader: &Reader) -> Option<f64> {
        self.read(reader, |found| amount(&found.text))
    }

    pub fn meets(self, condition: &Condition) -> bool {
        let passes = |found: Found| match &condition.test {
            Test::Equals(values) => values.iter().any(|value| found.equals(value)),
            Test::Contains(part) => found.text.contains(part.as_str()),
            Test::AtLeast(bound) => number(&found.text).is_some_and(|number| number >= *bound),
            Test::Below(bound) => number(&found.text).is_some_and(|number| number < *bound),
            Test::Exists(wanted) => *wanted,
        };
        match condition.reader.0.iter().find(|selector| self.find(selector, Some).is_some()) {
            Some(selector) => self.find(selector, |found| passes(found).then_some(())).is_some(),
            None => matches!(condition.test, Test::Exists(false)),
        }
    }

    fn find<T>(self, selector: &Selector, mut convert: impl FnMut(Found<'a>) -> Option<T>) -> Option<T> {
        let mut offer = |text: Cow<'a, str>, node: Option<Node<'a>>| match &selector.pattern {
            Some(pattern) => {
                let text = pattern.captures(&text)?.get(1)?.as_str().to_owned().into();
                convert(Found { text, node: None, unit: selector.unit })
            }
            None => convert(Found { text, node, unit: selector.unit }),
        };
        let offer_node = |node: Node<'a>| if node.is_null() { None } else { offer(node.text(), Some(node)) };
        match &selector.place {
            Place::Json(Path { members: Some(names), .. }) => self.json.members(names).and_then(offer_node),
            Place::Json(path) => select(path, self.json).nodes.into_iter().find_map(offer_node),
            Place::Header(name) => {
                let mut lines = self.headers.get_all(name).into_iter();
                lines.find_map(|line| offer(String::from_utf8_lossy(line.as_bytes().trim_ascii()), None))
            }
        }
    }
}

impl Found<'_> {
    /// A header has no types, so `3` equals `"3"`.
    fn equals(&self, value: &Value) -> bool {
        match value {
            Value::String(text) => self.text == *text,
            Value::Bool(truth) => self.text.to_ascii_lowercase().parse() == Ok(*truth),
            // Large ids would collide as floats.
            Value::Number(wanted) => match (self.text.parse::<i128>(), wanted.as_i128()) {
                (Ok(found), Some(wanted)) => found == wanted,
                _ => self.text.parse().ok() == wanted.as_f64(),
            },
            _ => self.node.is_some_and(|node| node.to_value() == *value),
        }
    }
}

pub fn header(headers: &HeaderMap, name: impl AsHeaderName) -> Option<&str> {
    Some(headers.get(name)?.to_str().ok()?.trim())
}

/// A number small enough that no sum or product of a few of them is infinite.
pub fn number(text: &str) -> Option<f64> {
    text.trim().parse().ok().filter(|number: &f64| number.abs() < 1e30)
}

pub fn amount(text: &str) -> Option<f64> {
    number(text).filter(|number| *number >= 0.0).map(f64::abs)
}
