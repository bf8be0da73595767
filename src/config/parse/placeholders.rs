//! Finds the placeholders in a string. Other braces stay as they are, unless they look like a typo.

use super::node::{self, Field, NO_TOKENS};
use crate::config::names::place_of;
use crate::config::{Form, Piece, Placeholder, Text, nearest};

pub const NAMES: &[(&str, Placeholder)] = &[
    ("key", Placeholder::Key),
    ("keys", Placeholder::Keys),
    ("each", Placeholder::Each),
    ("scope", Placeholder::Scope),
    ("cursor", Placeholder::Cursor),
    ("page", Placeholder::Page),
    ("offset", Placeholder::Offset),
    ("page_size", Placeholder::PageSize),
    ("since", Placeholder::Since),
    ("until", Placeholder::Until),
];
/// The placeholders that take a name, as `{secret.NAME}` does.
const FAMILIES: &[(&str, Family)] = &[("secret", Placeholder::Secret), ("field", Placeholder::Field)];
type Family = fn(String) -> Placeholder;
/// Placeholders that count only when spelt exactly. Words like them are common in requests, so a near miss is no typo.
const EXACT_NAMES: &[(&str, Placeholder)] = &[("token", Placeholder::Token), ("jwt", Placeholder::Jwt)];
const BAD_FIELD_NAME: &str =
    "a field's name has only letters, digits, `_`, `-` and `.`; {field.post_code} also finds the column \"Post Code\"";
pub const FORMS: &[(&str, Form)] = &[("path", Form::Path), ("number", Form::Number)];

/// What to make of `{word}` when it is not even close to a placeholder.
#[derive(Clone, Copy, PartialEq)]
pub enum Unknown {
    Literal,
    Refused,
}

/// Parses the text at `at`, where only `{secret.NAME}` and the `allowed` placeholders have a value. Fields come with
/// a key or a scope.
pub fn text(written: &str, unknown: Unknown, allowed: &[Placeholder], at: Field) -> node::Result<Text> {
    let text = parse(written, unknown).map_err(|cause| at.error(cause))?;
    let has_fields = allowed.contains(&Placeholder::Key) || allowed.contains(&Placeholder::Scope);
    let is_named = |it: &Placeholder| it.secret_name().or(it.field_name().filter(|_| has_fields)).is_some();
    let stray = text.placeholders().find(|it| !is_named(it) && !allowed.contains(it)).cloned();
    match stray {
        None => Ok(text),
        Some(Placeholder::Token) => Err(at.error(NO_TOKENS)),
        Some(stray) => {
            let allowed: String = allowed.iter().map(|placeholder| format!("{{{placeholder}}}, ")).collect();
            Err(at.error(format!("{{{stray}}} has no value in this request, which takes {allowed}{{secret.NAME}}")))
        }
    }
}

/// Whether it can follow the dot in `{secret.NAME}`.
pub fn is_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
}

pub fn parse(text: &str, unknown: Unknown) -> Result<Text, String> {
    let mut pieces = Vec::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once('{') {
        push_literal(&mut pieces, before);
        let escaped =
            after.strip_prefix('{').and_then(word).and_then(|(word, tail)| Some((word, tail.strip_prefix('}')?)));
        if let Some((word, tail)) = escaped
            && slot(word, unknown) != Ok(None)
        {
            push_literal(&mut pieces, &format!("{{{word}}}"));
            rest = tail;
        } else if let Some((word, tail)) = word(after)
            && let Some(slot) = slot(word, unknown)?
        {
            pieces.push(slot);
            rest = tail;
        } else if after.starts_with("field.") {
            return Err(BAD_FIELD_NAME.into());
        } else {
            push_literal(&mut pieces, "{");
            rest = after;
        }
    }
    push_literal(&mut pieces, rest);
    Ok(Text(pieces))
}

/// Splits `name:form}tail` at its brace.
fn word(text: &str) -> Option<(&str, &str)> {
    let (word, tail) = text.split_at(text.find(|c: char| !c.is_alphanumeric() && !"_-:.".contains(c))?);
    Some((word, tail.strip_prefix('}')?)).filter(|_| word.starts_with(|c: char| c.is_ascii_alphabetic()))
}

fn slot(word: &str, unknown: Unknown) -> Result<Option<Piece>, String> {
    let (name, form) = word.split_once(':').map_or((word, None), |(name, form)| (name, Some(form)));
    let or_escape = |cause| format!("{cause} (to send {{{word}}} as it stands, double its braces)");
    let Some(placeholder) = placeholder(name, unknown).map_err(or_escape)? else { return Ok(None) };
    if placeholder.is_secret() && form.is_some() {
        return Err(or_escape(format!("{{{placeholder}}} is always sent as text; leave out the `:`")));
    }
    let form = form.map(|form| place_of("form", form, FORMS.iter().map(|(name, _)| *name))).transpose();
    Ok(Some(Piece::Slot(placeholder, form.map_err(or_escape)?.map_or(Form::Plain, |place| FORMS[place].1))))
}

fn placeholder(name: &str, unknown: Unknown) -> Result<Option<Placeholder>, String> {
    if let Some((_, placeholder)) = EXACT_NAMES.iter().find(|(exact, _)| *exact == name) {
        return Ok(Some(placeholder.clone()));
    }
    Ok(match name.split_once('.') {
        Some(("field", "")) => return Err(BAD_FIELD_NAME.into()),
        Some((family, name)) => among(FAMILIES, family, unknown)?.map(|family| family(name.into())),
        None => among(NAMES, name, unknown).map_err(|why| format!("{why}; a column of a file is {{field.{name}}}"))?,
    })
}

fn among<T: Clone>(known: &[(&str, T)], name: &str, unknown: Unknown) -> Result<Option<T>, String> {
    let names = known.iter().map(|(name, _)| *name);
    if unknown == Unknown::Literal && nearest(name, names.clone()).is_none() {
        return Ok(None);
    }
    Ok(Some(known[place_of("placeholder", name, names)?].1.clone()))
}

fn push_literal(pieces: &mut Vec<Piece>, text: &str) {
    match pieces.last_mut() {
        Some(Piece::Literal(last)) => last.push_str(text),
        _ if text.is_empty() => {}
        _ => pieces.push(Piece::Literal(text.into())),
    }
}
