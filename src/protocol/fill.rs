//! Puts values in the places that a template keeps for them. A value never becomes syntax.

use std::borrow::Cow;
use std::slice;

use percent_encoding::{AsciiSet, CONTROLS, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::json::Node;
use super::{Fields, SecretValues};
use crate::config::{Form, Json, Piece, Placeholder, Text};

/// What is percent-encoded in a value: all that could mean something to a server.
const IN_VALUE: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const IN_PATH_VALUE: &AsciiSet = &IN_VALUE.remove(b'/');
/// What is percent-encoded in a query's literal text. A comma stays, since some servers split a list before they decode
/// it.
const IN_QUERY: &AsciiSet = &IN_VALUE.remove(b',');
/// What is percent-encoded in a path's literal text, which may have a query and escapes of its own: only what no URL
/// can hold.
#[rustfmt::skip]
const IN_PATH: &AsciiSet =
    &CONTROLS.add(b' ').add(b'"').add(b'#').add(b'<').add(b'>').add(b'\\').add(b'^').add(b'`').add(b'{').add(b'|').add(b'}');

/// Where a text goes, which decides how it is escaped.
#[derive(Clone, Copy, PartialEq)]
pub enum Context {
    Path,
    Query,
    /// A header or a JSON string, which is checked or escaped as a whole.
    Whole,
}

impl Context {
    pub fn literal(self, text: &str) -> impl Iterator<Item = &str> {
        escape(text, self, if self == Context::Path { IN_PATH } else { IN_QUERY })
    }

    pub fn value(self, text: &str, form: Form) -> impl Iterator<Item = &str> {
        let context = if form == Form::Encoded { Context::Query } else { self };
        escape(text, context, if (self, form) == (Context::Path, Form::Path) { IN_PATH_VALUE } else { IN_VALUE })
    }
}

fn escape<'a>(text: &'a str, context: Context, set: &'static AsciiSet) -> impl Iterator<Item = &'a str> {
    let (whole, encoded) = if context == Context::Whole { (Some(text), "") } else { (None, text) };
    whole.into_iter().chain(utf8_percent_encode(encoded, set))
}

/// The value of each placeholder in one request.
#[derive(Clone, Copy, Default)]
pub struct Values<'a> {
    pub keys: &'a [String],
    /// The fields of each key, or of the scope. Empty if the template names none.
    pub fields: &'a [Fields],
    pub separator: &'a str,
    pub each: Option<&'a str>,
    pub scope: &'a str,
    pub cursor: Option<&'a Value>,
    pub page: u64,
    pub offset: u64,
    pub page_size: usize,
    pub since: Option<&'a str>,
    pub until: Option<&'a str>,
    /// Without them, a secret is written as its placeholder.
    pub secrets: Option<&'a SecretValues>,
}

impl<'a> Values<'a> {
    /// The values for each key of a batch on its own.
    pub fn rows(&self) -> impl Iterator<Item = Values<'a>> {
        self.keys.iter().enumerate().map(|(at, key)| {
            let fields = self.fields.get(at..=at).unwrap_or_default();
            Values { keys: slice::from_ref(key), each: Some(key), fields, ..*self }
        })
    }

    fn scalar(&self, placeholder: &Placeholder) -> Option<Cow<'a, str>> {
        Some(match placeholder {
            Placeholder::Key | Placeholder::Keys => self.keys.first()?.into(),
            Placeholder::Each => self.each?.into(),
            Placeholder::Field(name) => self.fields.first()?.text(name)?,
            Placeholder::Scope => self.scope.into(),
            Placeholder::Cursor => {
                self.cursor.map(|it| it.as_str().map_or_else(|| it.to_string().into(), Cow::from))?
            }
            Placeholder::Page => self.page.to_string().into(),
            Placeholder::Offset => self.offset.to_string().into(),
            Placeholder::PageSize => self.page_size.to_string().into(),
            Placeholder::Since => self.since?.into(),
            Placeholder::Until => self.until?.into(),
            Placeholder::Token | Placeholder::Jwt | Placeholder::Secret(_) => match self.secrets {
                Some(secrets) => secrets.get(placeholder)?.into(),
                None => format!("{{{placeholder}}}").into(),
            },
        })
    }

    /// Whether `text` is only a placeholder that has no value yet.
    pub fn lacks(&self, text: &Text) -> bool {
        matches!(text.0[..], [Piece::Slot(ref placeholder, _)] if self.scalar(placeholder).is_none())
    }

    pub fn write_text(&self, text: &Text, context: Context, out: &mut String) -> Result<(), String> {
        for piece in &text.0 {
            match *piece {
                Piece::Literal(ref literal) => out.extend(context.literal(literal)),
                Piece::Slot(Placeholder::Keys, form) => {
                    for (index, key) in self.keys.iter().enumerate() {
                        out.extend(context.literal(if index == 0 { "" } else { self.separator }));
                        out.extend(context.value(in_form(key, form)?, form));
                    }
                }
                Piece::Slot(ref placeholder, form) => {
                    if let Some(value) = self.scalar(placeholder) {
                        out.extend(context.value(in_form(&value, form)?, form));
                    }
                }
            }
        }
        Ok(())
    }

    pub fn text(&self, text: &Text, context: Context) -> Result<String, String> {
        let mut out = String::new();
        self.write_text(text, context, &mut out).map(|()| out)
    }

    pub fn path(&self, template: &Text) -> Result<String, String> {
        let dot_segments = |path: &str| {
            let segments = path.split('?').next().unwrap_or_default().split('/');
            segments.filter(|segment| matches!(*segment, "." | "..")).count()
        };
        let path = self.text(template, Context::Path)?;
        match dot_segments(&path) {
            count if count > 0 && count > dot_segments(&template.with_each_slot("x")) => {
                Err("it would make a `.` or `..` segment in the path".into())
            }
            _ => Ok(path),
        }
    }

    pub fn write_json(&self, json: &Json, out: &mut Vec<u8>) -> Result<(), String> {
        match json {
            Json::Literal(value) => put(value, out),
            Json::Text(text) => match text.0[..] {
                [Piece::Slot(Placeholder::Keys, form)] => {
                    list(b"[]", self.keys, out, |key, out| put_as(key, form, out))
                }
                [Piece::Slot(Placeholder::Cursor, Form::Plain)] => put(&self.cursor, out),
                [Piece::Slot(Placeholder::Field(ref name), Form::Plain)] => {
                    let value = self.fields.first().and_then(|fields| fields.get(name));
                    out.extend(value.map_or("null", Node::raw).as_bytes());
                    Ok(())
                }
                [Piece::Slot(ref placeholder, form)] => match (placeholder, self.scalar(placeholder)) {
                    (_, None) => put(&Value::Null, out),
                    (Placeholder::Page | Placeholder::Offset | Placeholder::PageSize, Some(number)) => {
                        put_as(&number, Form::Number, out)
                    }
                    (_, Some(value)) => put_as(&value, form, out),
                },
                _ => put(&self.text(text, Context::Whole)?, out),
            },
            Json::Array(elements) => list(b"[]", elements, out, |element, out| self.write_json(element, out)),
            Json::Each(element) => list(b"[]", self.rows(), out, |row, out| row.write_json(element, out)),
            Json::Object(members) => list(b"{}", members, out, |(name, value), out| {
                put(name, out)?;
                out.push(b':');
                self.write_json(value, out)
            }),
        }
    }
}

/// Under `:number`, only what JSON would read as a number, digit for digit.
pub fn in_form(value: &str, form: Form) -> Result<&str, String> {
    let is_number = || {
        value.starts_with(|c: char| c == '-' || c.is_ascii_digit())
            && serde_json::from_str::<&RawValue>(value).is_ok_and(|raw| raw.get() == value)
    };
    if form != Form::Number || is_number() {
        Ok(value)
    } else {
        Err("it is not a number, which `:number` asks for".into())
    }
}

fn put(value: &(impl Serialize + ?Sized), out: &mut Vec<u8>) -> Result<(), String> {
    serde_json::to_writer(out, value).map_err(|error| error.to_string())
}

fn put_as(value: &str, form: Form, out: &mut Vec<u8>) -> Result<(), String> {
    match form {
        Form::Number => in_form(value, form).map(|number| out.extend(number.as_bytes())),
        Form::Plain | Form::Path | Form::Encoded => put(value, out),
    }
}

fn list<T>(
    [open, close]: &[u8; 2],
    elements: impl IntoIterator<Item = T>,
    out: &mut Vec<u8>,
    write: impl Fn(T, &mut Vec<u8>) -> Result<(), String>,
) -> Result<(), String> {
    out.push(*open);
    for (index, element) in elements.into_iter().enumerate() {
        out.extend((index > 0).then_some(b','));
        write(element, out)?;
    }
    out.push(*close);
    Ok(())
}
