//! Takes tokens out of what a vendor sends back, in whatever encoding it echoes them.
//!
//! A token of 8 bytes or more is replaced wherever it stands. A shorter one is also ordinary text, so it is replaced
//! only as it was sent (`Bearer tok`, `key=tok`) and, from 4 bytes, as a whole word in a failure.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};
use std::sync::{LazyLock, OnceLock};

use http::HeaderValue;
use memchr::memmem::Finder;
use parking_lot::RwLock;
use regex::bytes::{Captures, Regex, RegexBuilder};
use secrecy::{ExposeSecret, SecretString};
use serde::de::IgnoredAny;

use crate::protocol::{Exchange, Response};

/// Only letters, so that it can stand in a URL, a header or a JSON string. Group 1 is the lead-in, if any.
const REPLACEMENT: &[u8] = b"${1}REDACTED";
const MIN_ANYWHERE: usize = 8;
const MIN_AS_WORD: usize = 4;
/// The most bytes in which one character is usually spelt.
const LONGEST_ESCAPE: usize = 8;
/// The present value of a secret, and the three before it.
const SECRETS_KEPT: usize = 4;

static JSON_SCALAR: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(?s-u)"(?:[^"\\]|\\.)*"|[-+.\w]+"#).expect("a valid pattern"));
static ASCII_ESCAPE: LazyLock<Finder> = LazyLock::new(|| Finder::new(br"\u00"));

pub struct Scrubber {
    lead_in: String,
    known: RwLock<Known>,
}

#[derive(Default)]
struct Known {
    /// By the name that each was learnt under, the newest first.
    secrets: BTreeMap<String, VecDeque<SecretString>>,
    /// Compiled at first use, so that learning the tokens of many accounts in a row compiles them once.
    in_success: OnceLock<Option<Regex>>,
    in_failure: OnceLock<Option<Regex>>,
}

impl Scrubber {
    /// `lead_in` is what stands before a token in a request.
    pub fn new(lead_in: String) -> Scrubber {
        Scrubber { lead_in, known: RwLock::default() }
    }

    /// To be called before the secret is first sent. It takes the place of the oldest value under the same `name`.
    pub fn learn(&self, name: &str, secret: &str) {
        let mut known = self.known.write();
        let secrets = known.secrets.entry(name.to_owned()).or_default();
        if let Some(place) = secrets.iter().position(|other| other.expose_secret() == secret) {
            return secrets.make_contiguous()[..=place].rotate_right(1);
        }
        secrets.push_front(secret.into());
        secrets.truncate(SECRETS_KEPT);
        (known.in_success, known.in_failure) = Default::default();
    }

    pub fn scrub(&self, exchange: &mut Exchange) {
        if let Exchange::Answered(response) | Exchange::Cut { head: Some(response), .. } = exchange {
            self.scrub_response(response);
        }
        if let Exchange::Cut { error, .. } | Exchange::Unsent(error) = exchange {
            *error = self.scrub_error(error);
        }
    }

    pub fn scrub_response(&self, response: &mut Response) {
        if let Some(pattern) = self.pattern_for(&self.known.read(), response.status) {
            scrub_headers(pattern, response);
            scrub_body(pattern, &mut response.body);
        }
    }

    /// Scrubs what has been read so far of a body with this status. The caller must hold back the end that is
    /// `unfinished`.
    pub fn scrub_piece(&self, status: u16, piece: &mut Vec<u8>) {
        if let Some(Cow::Owned(scrubbed)) =
            self.pattern_for(&self.known.read(), status).map(|it| it.replace_all(piece, REPLACEMENT))
        {
            *piece = scrubbed;
        }
    }

    /// Scrubs one whole server-sent event. Data that is JSON stays JSON.
    pub fn scrub_event(&self, status: u16, event: &mut Vec<u8>) {
        let known = self.known.read();
        let Some(pattern) = self.pattern_for(&known, status).filter(|pattern| may_hold(pattern, event)) else { return };
        let lines = event.split_inclusive(|byte| *byte == b'\n').flat_map(|line| {
            let (name, value) = line.split_at(if line.starts_with(b"data:") { 5 } else { 0 });
            let mut value = value.to_vec();
            scrub_body(pattern, &mut value);
            name.iter().copied().chain(value)
        });
        *event = lines.collect();
    }

    /// How many bytes at the end of a scrubbed part may be the beginning of a token, and must wait for the next read.
    pub fn unfinished(&self, part: &[u8]) -> usize {
        let line = &part[memchr::memrchr(b'\n', part).map_or(0, |end| end + 1)..];
        let known = self.known.read();
        let lengths = known.secrets.values().flatten().map(ExposeSecret::expose_secret).map(|secret| {
            let lead_in = if secret.len() < MIN_ANYWHERE { self.lead_in.as_str() } else { "" };
            let text = [lead_in.as_bytes(), secret.as_bytes()].concat();
            let longest = line.len().min(text.len() * LONGEST_ESCAPE);
            (1..=longest).rev().find(|length| may_begin(&line[line.len() - length..], &text)).unwrap_or(0)
        });
        lengths.max().unwrap_or(0)
    }

    pub fn scrub_error(&self, error: &str) -> String {
        match self.pattern_for(&self.known.read(), 400) {
            Some(pattern) => String::from_utf8_lossy(&pattern.replace_all(error.as_bytes(), REPLACEMENT)).into_owned(),
            None => error.to_owned(),
        }
    }

    fn pattern_for<'a>(&self, known: &'a Known, status: u16) -> Option<&'a Regex> {
        let (compiled, min_as_word) =
            if status < 400 { (&known.in_success, MIN_ANYWHERE) } else { (&known.in_failure, MIN_AS_WORD) };
        compiled.get_or_init(|| self.pattern(known, min_as_word)).as_ref()
    }

    fn pattern(&self, known: &Known, min_as_word: usize) -> Option<Regex> {
        let mut secrets: Vec<&str> = known.secrets.values().flatten().map(ExposeSecret::expose_secret).collect();
        // One secret may begin with another.
        secrets.sort_by_key(|secret| Reverse(secret.len()));
        let (mut choices, mut short) = (Vec::new(), Vec::new());
        for secret in secrets {
            let spelling = any_spelling(secret);
            if secret.len() >= MIN_ANYWHERE {
                choices.push(spelling);
                continue;
            }
            if secret.len() >= min_as_word {
                choices.push(format!(r"(?-u:\b{{start-half}}){spelling}(?-u:\b{{end-half}})"));
            }
            short.push(spelling);
        }
        if !short.is_empty() && !self.lead_in.is_empty() {
            choices.push(format!(r"({})(?:{})(?-u:\b{{end-half}})", any_spelling(&self.lead_in), short.join("|")));
        }
        // Tokens are bounded in length and number. The error would quote them, so it is not shown.
        let build = || RegexBuilder::new(&choices.join("|")).size_limit(usize::MAX).build().ok();
        (!choices.is_empty()).then(|| build().expect("escaped text is a valid pattern"))
    }
}

/// Matches the text with any of its punctuation escaped for a URL, JSON or HTML, once or more. Encoders differ in
/// which characters they escape.
fn any_spelling(text: &str) -> String {
    let spell = |character: char| {
        if character.is_ascii_alphanumeric() {
            return character.to_string();
        }
        let (plain, code) = (character.to_string(), u32::from(character));
        let percent: String = plain.bytes().map(|byte| format!("%(?:25)?{byte:02x}")).collect();
        let json: String = plain.encode_utf16().map(|unit| format!(r"\\+u{unit:04x}")).collect();
        let other = match character {
            '/' | '\\' => format!(r"|\\+{}", regex::escape(&plain)),
            '"' => r#"|\\+"|&quot;"#.to_owned(),
            ' ' => r"|\+".to_owned(),
            '&' => "|&amp;".to_owned(),
            _ => String::new(),
        };
        format!("(?:(?i-u:{percent}|{json}|&#x{code:x};|&#{code};){other}|{})", regex::escape(&plain))
    };
    text.chars().map(spell).collect()
}

/// Whether `tail` agrees with `text` until it ends, or until an escape stands in the place of punctuation.
fn may_begin(tail: &[u8], text: &[u8]) -> bool {
    match tail.iter().zip(text).find(|(seen, wanted)| seen != wanted) {
        Some((seen, wanted)) => !wanted.is_ascii_alphanumeric() && b"%\\&+".contains(seen),
        None => tail.len() < text.len(),
    }
}

fn scrub_headers(pattern: &Regex, response: &mut Response) {
    for value in response.headers.values_mut() {
        if pattern.is_match(value.as_bytes()) {
            let scrubbed = pattern.replace_all(value.as_bytes(), REPLACEMENT);
            *value = HeaderValue::from_bytes(&scrubbed).expect("letters are valid in a header");
        }
    }
}

/// JSON may also escape letters, which the pattern does not cover.
fn may_hold(pattern: &Regex, text: &[u8]) -> bool {
    pattern.is_match(text) || ASCII_ESCAPE.find(text).is_some()
}

fn scrub_body(pattern: &Regex, body: &mut Vec<u8>) {
    if !may_hold(pattern, body) {
        return;
    }
    let scrubbed = match serde_json::from_slice::<IgnoredAny>(body) {
        Ok(_) => JSON_SCALAR.replace_all(body, |scalar: &Captures| scrub_scalar(pattern, &scalar[0])),
        Err(_) => pattern.replace_all(body, REPLACEMENT),
    };
    *body = scrubbed.into_owned();
}

/// Works on a string's value and not its text, so that no escape is cut in two. What holds no token stays exact.
fn scrub_scalar(pattern: &Regex, scalar: &[u8]) -> Vec<u8> {
    let text = serde_json::from_slice::<String>(scalar).unwrap_or_default();
    let scalar = match pattern.replace_all(text.as_bytes(), REPLACEMENT) {
        Cow::Owned(scrubbed) => serde_json::Value::from(String::from_utf8_lossy(&scrubbed)).to_string().into(),
        Cow::Borrowed(_) => scalar.to_vec(),
    };
    // A number, a string with half a surrogate pair, or one in which the token's first letter ends an escape.
    if pattern.is_match(&scalar) { br#""REDACTED""#.to_vec() } else { scalar }
}
