//! Judges a key before it joins a batch, so that one that cannot be sent fails alone and the URL stays short enough.

use std::borrow::Cow;
use std::slice;

use super::fill::{Context, Values, in_form};
use super::{Fields, MAX_REQUEST_HEAD, render};
use crate::config::{Api, Json, Lookup, Piece, Placeholder, Text};

/// What RFC 9110 asks every server to take.
const MAX_URL_BYTES: usize = 8000;
const ROOM_FOR_A_TOKEN: usize = 512;

/// How many bytes of the URL the keys of one batch may take.
pub fn url_room(api: &Api, lookup: &Lookup) -> usize {
    // With no key at all, a parameter would be left out.
    let smallest = Values { keys: &["0".into()], ..Values::default() };
    // The path is not checked for dot segments, since with its fields blank `{field.name}.{field.ext}` is one.
    let path = smallest.text(&lookup.request.path, Context::Path).expect("any template takes the key 0");
    let fixed = render::url(&api.url, &path, &lookup.request, &smallest).expect("any template takes the key 0").len();
    let secrets = lookup.request.query.iter().filter(|it| it.value.holds_secret()).count() * ROOM_FOR_A_TOKEN;
    let token = api.auth.parameter().map_or(0, |name| name_size(name) + ROOM_FOR_A_TOKEN);
    MAX_URL_BYTES.saturating_sub(fixed + secrets + token)
}

/// A key with its fields.
type Row<'a> = (&'a str, &'a Fields);

/// The bytes that `key` and its fields add to the URL, or why it can never be sent.
pub fn key_size(lookup: &Lookup, key: &str, fields: &Fields) -> Result<usize, String> {
    check(lookup, (key, fields)).map_err(|why| format!("the key cannot be sent: {why}"))
}

fn check(lookup: &Lookup, row @ (key, fields): Row) -> Result<usize, String> {
    let (request, separator) = (&lookup.request, lookup.separator.as_str());
    fields.check(request)?;
    let mut size = size_in(&request.path, Context::Path, row, separator)?;
    if size > 0 && (!fields.is_empty() || key.split('/').any(|segment| matches!(segment, "" | "." | ".."))) {
        // It may be sent alone, or between two others.
        let keys = [key; 3].map(str::to_owned);
        for keys in [&keys[..1], &keys] {
            Values { keys, separator, fields: slice::from_ref(fields), ..Values::default() }.path(&request.path)?;
        }
    }
    for parameter in &request.query {
        if parameter.repeats {
            size += name_size(&parameter.name)
                + total(parameter.value.literals().flat_map(|it| Context::Query.literal(it)));
        }
        size += size_in(&parameter.value, Context::Query, row, if parameter.repeats { "" } else { separator })?;
    }
    let mut head = size;
    for (name, text) in &request.headers {
        let is_plain = |value: &str| value.bytes().all(|byte| matches!(byte, b' '..=b'~')) && value.trim() == value;
        head += size_in(text, Context::Whole, row, separator)?;
        if text.placeholders().filter_map(|placeholder| value_of(placeholder, row)).any(|value| !is_plain(&value)) {
            return Err(format!("the header {name} can hold only printable ASCII, with no space at either end"));
        }
    }
    if head > MAX_REQUEST_HEAD {
        return Err(format!(
            "its URL and headers would be over {MAX_REQUEST_HEAD} bytes; send long values in the body"
        ));
    }
    for parameter in request.form.iter().flatten() {
        size_in(&parameter.value, Context::Query, row, if parameter.repeats { "" } else { separator })?;
    }
    request.body.iter().try_for_each(|body| check_json(body, row, separator))?;
    Ok(size)
}

fn check_json(json: &Json, row: Row, separator: &str) -> Result<(), String> {
    match json {
        Json::Literal(_) => Ok(()),
        // A placeholder on its own becomes an array, so no separator is written.
        Json::Text(text) => {
            size_in(text, Context::Whole, row, if text.0.len() == 1 { "" } else { separator }).map(drop)
        }
        Json::Array(elements) => elements.iter().try_for_each(|element| check_json(element, row, separator)),
        Json::Each(element) => check_json(element, row, separator),
        Json::Object(members) => members.iter().try_for_each(|(_, value)| check_json(value, row, separator)),
    }
}

fn size_in(text: &Text, context: Context, row: Row, separator: &str) -> Result<usize, String> {
    let mut size = 0;
    for piece in &text.0 {
        let Piece::Slot(ref placeholder, form) = *piece else { continue };
        let Some(value) = value_of(placeholder, row) else { continue };
        let in_form = in_form(&value, form).map_err(|why| match placeholder.field_name() {
            Some(name) => format!("the field {name}: {why}"),
            None => why,
        });
        size += total(context.value(in_form?, form));
        if *placeholder == Placeholder::Keys && !separator.is_empty() {
            if value.contains(separator) {
                return Err(format!("it holds the separator {separator:?}"));
            }
            size += total(context.literal(separator));
        }
    }
    Ok(size)
}

fn value_of<'a>(placeholder: &Placeholder, (key, fields): Row<'a>) -> Option<Cow<'a, str>> {
    match placeholder {
        Placeholder::Key | Placeholder::Keys | Placeholder::Each => Some(key.into()),
        Placeholder::Field(name) => fields.text(name),
        _ => None,
    }
}

fn name_size(name: &str) -> usize {
    total(Context::Query.literal(name)) + "&=".len()
}

fn total<'a>(parts: impl Iterator<Item = &'a str>) -> usize {
    parts.map(str::len).sum()
}
