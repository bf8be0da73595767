//! A JSON text with an index of its values, so that any of them can be found quickly and cut out exactly.
//!
//! A `serde_json::Value` would rewrite numbers and escapes, and refuse half a surrogate pair or deep nesting.
//! Here serde_json only judges the syntax, and nesting has no limit.

use std::borrow::Cow;
use std::sync::LazyLock;
use std::{fmt, iter};

use regex::bytes::{Captures, Regex};
use serde::de::{Deserializer, Error, Visitor};
use serde_json::Value;
use serde_json::value::RawValue;

/// How deep a JSONPath with a filter, a slice or `..` can see. What lies deeper is null to it, and is still stored.
pub const MAX_QUERY_DEPTH: usize = 100;

pub struct Document {
    /// The JSON, with no white space outside strings.
    text: String,
    /// Every value and member name, in the order written.
    spans: Vec<Span>,
}

#[derive(Clone, Copy)]
struct Span {
    start: u32,
    end: u32,
    /// The first span that is not inside this one.
    after: u32,
}

impl Document {
    /// A bare `NaN` or `Infinity`, as Python writes them, is read as null.
    pub fn parse(bytes: &[u8]) -> serde_json::Result<Document> {
        if u32::try_from(bytes.len()).is_err() {
            return Err(Error::custom("it is over 4 GiB"));
        }
        let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
        let strictly =
            |bytes: &[u8]| serde_json::from_slice(bytes).map(|valid: &RawValue| Document::index(valid.get()));
        strictly(bytes).or_else(|_| strictly(&with_finite_numbers(bytes)))
    }

    /// JSON if the bytes are that, and else plain text.
    pub fn parse_or_plain(bytes: &[u8]) -> Document {
        Document::parse(bytes).unwrap_or_else(|_| Document::plain(bytes))
    }

    /// Text that is not JSON, as one string, so that `$` still reads it.
    pub fn plain(bytes: &[u8]) -> Document {
        const ENOUGH_FOR_A_RULE: usize = 64 * 1024;
        let text = String::from_utf8_lossy(&bytes[..bytes.len().min(ENOUGH_FOR_A_RULE)]);
        Document::index(&if text.is_empty() { Value::Null } else { Value::from(text) }.to_string())
    }

    fn index(valid: &str) -> Document {
        let bytes = valid.as_bytes();
        let mut text = String::with_capacity(bytes.len());
        let mut spans: Vec<Span> = Vec::with_capacity(bytes.len() / 8 + 1);
        let mut open = Vec::new();
        let (mut at, mut copied) = (0, 0);
        while let Some(&byte) = bytes.get(at) {
            let (from, start) = (at, (text.len() + at - copied) as u32);
            at += 1;
            match byte {
                b',' | b':' => continue,
                b' ' | b'\t' | b'\r' | b'\n' => {
                    text.push_str(&valid[copied..from]);
                    at += bytes[at..].iter().take_while(|byte| byte.is_ascii_whitespace()).count();
                    copied = at;
                    continue;
                }
                b'}' | b']' => {
                    let (opened, after): (usize, _) = (open.pop().expect("the text is valid"), spans.len() as u32);
                    spans[opened] = Span { end: start + 1, after, ..spans[opened] };
                    continue;
                }
                b'{' | b'[' => open.push(spans.len()),
                b'"' => {
                    at = string_end(bytes, at);
                }
                _ => at += bytes[at..].iter().take_while(|byte| !matches!(byte, b',' | b'}' | b']' | ..=b' ')).count(),
            }
            spans.push(Span { start, end: start + (at - from) as u32, after: spans.len() as u32 + 1 });
        }
        text.push_str(&valid[copied..]);
        Document { text, spans }
    }

    pub fn root(&self) -> Node<'_> {
        Node { document: self, at: 0 }
    }
}

fn with_finite_numbers(bytes: &[u8]) -> Cow<'_, [u8]> {
    // Strings are matched too, and put back, so that the words inside them stay.
    static STRING_OR_WORD: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"(?s-u)"(?:[^"\\]|\\.)*"?|-?(?:NaN|Infinity)"#).expect("the pattern is valid"));
    STRING_OR_WORD
        .replace_all(bytes, |found: &Captures| if found[0].starts_with(b"\"") { &found[0] } else { b"null" }.to_vec())
}

/// Just after the quote that closes the string in which `at` lies.
fn string_end(valid: &[u8], mut at: usize) -> usize {
    loop {
        at += memchr::memchr2(b'"', b'\\', &valid[at..]).expect("the text is valid");
        if valid[at] == b'"' {
            return at + 1;
        }
        at += 2;
    }
}

/// One value of a document.
#[derive(Clone, Copy)]
pub struct Node<'a> {
    document: &'a Document,
    at: u32,
}

impl<'a> Node<'a> {
    fn span(self) -> Span {
        self.document.spans[self.at as usize]
    }

    /// As the vendor wrote it, on one line.
    pub fn raw(self) -> &'a str {
        let Span { start, end, .. } = self.span();
        &self.document.text[start as usize..end as usize]
    }

    /// The whole document, with `json` in place of this value.
    pub fn replaced_by(self, json: &str) -> String {
        let (Span { start, end, .. }, text) = (self.span(), &self.document.text);
        [&text[..start as usize], json, &text[end as usize..]].concat()
    }

    /// The text of this object, less any member of this name.
    pub fn without(self, name: &str) -> String {
        let others = self.named_values().filter(|(other, _)| other.text() != name);
        let others: Vec<String> = others.map(|(name, value)| [name.raw(), ":", value.raw()].concat()).collect();
        ["{", &others.join(","), "}"].concat()
    }

    pub fn is_null(self) -> bool {
        self.raw() == "null"
    }

    pub fn is_string(self) -> bool {
        self.raw().starts_with('"')
    }

    pub fn is_array(self) -> bool {
        self.raw().starts_with('[')
    }

    pub fn is_object(self) -> bool {
        self.raw().starts_with('{')
    }

    pub fn is_container(self) -> bool {
        self.is_array() || self.is_object()
    }

    /// Whether `other` is this very value or lies inside it.
    pub fn holds(self, other: Node) -> bool {
        (self.at..self.span().after).contains(&other.at)
    }

    /// What a string says; of any other value, its JSON.
    pub fn text(self) -> Cow<'a, str> {
        let raw = self.raw();
        if !self.is_string() {
            Cow::Borrowed(raw)
        } else if raw.bytes().any(|byte| byte == b'\\') {
            Cow::Owned(serde_json::Deserializer::from_str(raw).deserialize_bytes(Lossy).unwrap_or_default())
        } else {
            Cow::Borrowed(&raw[1..raw.len() - 1])
        }
    }

    /// The values of an array or object, each with its name if it has one.
    pub fn children(self) -> impl Iterator<Item = (Option<Node<'a>>, Node<'a>)> {
        let (mut at, end, is_object) = (self.at + 1, self.span().after, self.is_object());
        iter::from_fn(move || {
            (at < end).then(|| {
                let name = is_object.then_some(Node { at, ..self });
                let value = Node { at: at + u32::from(is_object), ..self };
                at = value.span().after;
                (name, value)
            })
        })
    }

    pub fn values(self) -> impl Iterator<Item = Node<'a>> {
        self.children().map(|(_, value)| value)
    }

    /// The members of an object, as name and value.
    pub fn named_values(self) -> impl Iterator<Item = (Node<'a>, Node<'a>)> {
        self.children().map_while(|(name, value)| Some((name?, value)))
    }

    /// Itself, and every name and value inside it.
    pub fn descendants(self) -> impl Iterator<Item = Node<'a>> {
        (self.at..self.span().after).map(move |at| Node { at, ..self })
    }

    pub fn member(self, wanted: &str) -> Option<Node<'a>> {
        self.named_values().find(|(name, _)| name.text() == wanted).map(|(_, value)| value)
    }

    pub fn members(self, names: &[impl AsRef<str>]) -> Option<Node<'a>> {
        names.iter().try_fold(self, |node, name| node.member(name.as_ref()))
    }

    /// A negative index counts from the end.
    pub fn element(self, index: i64) -> Option<Node<'a>> {
        let index = if index < 0 { index + self.values().count() as i64 } else { index };
        self.values().nth(index.try_into().ok()?).filter(|_| self.is_array())
    }

    pub fn to_value(self) -> Value {
        self.to_depth(MAX_QUERY_DEPTH)
    }

    fn to_depth(self, depth: usize) -> Value {
        if depth == 0 {
            Value::Null
        } else if self.is_array() {
            self.values().map(|value| value.to_depth(depth - 1)).collect()
        } else if self.is_object() {
            self.children().filter_map(|(name, value)| Some((name?.text(), value.to_depth(depth - 1)))).collect()
        } else if self.is_string() {
            self.text().into()
        } else {
            self.raw().parse().unwrap_or_default()
        }
    }
}

/// Only when asked for bytes does serde_json decode a string that holds half a surrogate pair.
struct Lossy;

impl Visitor<'_> for Lossy {
    type Value = String;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<String, E> {
        Ok(String::from_utf8_lossy(bytes).into_owned())
    }
}
