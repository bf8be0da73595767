//! A TOML value that knows its place in the file, read as one of the config's plain types.
//!
//! Every config error is made here, so all have one shape: file, line, key, then cause and cure.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use serde_json::Value;
use toml::Spanned;
use toml::de::DeValue;

use crate::config::ConfigError;
use crate::config::names::{advice, place_of};
use crate::config::parse_share;
use crate::program::Program;
use crate::time::parse_duration;

pub type Result<T> = std::result::Result<T, ConfigError>;
pub type Toml<'a> = Spanned<DeValue<'a>>;

/// Keys under which people try to write a credential.
const SECRET_KEYS: &[&str] = &["token", "api_key", "apikey", "access_token", "password", "secret", "client_secret"];
pub const NO_TOKENS: &str = "a token is never written in the config; an account's token_env, token_file, \
                             token_command or login says where it is, and the api's `auth` how it is sent";

pub struct File<'a> {
    pub text: &'a str,
    /// The file's path as the user wrote it, for errors.
    pub path: &'a Path,
    /// The absolute folder that relative paths start at.
    pub folder: &'a Path,
}

impl File<'_> {
    pub fn error(&self, offset: usize, cause: impl Display) -> ConfigError {
        let line = 1 + self.text.bytes().take(offset).filter(|byte| *byte == b'\n').count();
        ConfigError(format!("{}, line {line}: {cause}", self.path.display()))
    }
}

#[derive(Clone, Copy)]
pub struct Field<'a> {
    pub file: &'a File<'a>,
    root: &'a Toml<'a>,
    toml: &'a Toml<'a>,
}

impl<'a> Field<'a> {
    pub fn root(file: &'a File<'a>, root: &'a Toml<'a>) -> Field<'a> {
        Field { file, root, toml: root }
    }

    pub fn value(self) -> &'a DeValue<'a> {
        self.toml.get_ref()
    }

    /// An error that names this value's line and key. Only an error pays for searching out the key.
    pub fn error(self, cause: impl Display) -> ConfigError {
        let key = key_of(self.toml, self.root).unwrap_or_default();
        self.file.error(self.toml.span().start, format_args!("{}: {cause}", key.trim_start_matches('.')))
    }

    pub fn expected(self, what: impl Display) -> ConfigError {
        let found = match self.value() {
            DeValue::Table(_) => "a table".into(),
            DeValue::Array(list) => format!("a list of {}", list.len()),
            _ => self.scalar().map_or_else(
                |_| "no finite number".into(),
                |text| match self.value() {
                    DeValue::String(_) => format!("{text:?}"),
                    _ => text,
                },
            ),
        };
        self.error(format_args!("expected {what}, found {found}"))
    }

    pub fn ensure(self, holds: bool, cause: impl Display) -> Result<()> {
        if holds { Ok(()) } else { Err(self.error(cause)) }
    }

    pub fn entries(self) -> Result<impl Iterator<Item = (&'a str, Field<'a>)>> {
        // The error does not show the value: `headers = "Authorization: …"` may hold a token.
        let found = self.value().type_str();
        let table = self.value().as_table().ok_or_else(|| self.error(format!("expected a table, not this {found}")))?;
        Ok(table.iter().map(move |(key, toml)| (key.get_ref().as_ref(), Field { toml, ..self })))
    }

    /// Checks that this is a table with no other keys than these.
    pub fn allow(self, keys: &[&[&str]]) -> Result<()> {
        let keys = keys.iter().copied().flatten().copied();
        match self.entries()?.find(|(key, _)| !keys.clone().any(|allowed| allowed == *key)) {
            Some((key, node)) if SECRET_KEYS.contains(&key) => Err(node.error(NO_TOKENS)),
            Some((key, node)) => Err(node.error(format!("unknown key; {}", advice(key, keys)))),
            None => Ok(()),
        }
    }

    pub fn get(self, key: &str) -> Option<Field<'a>> {
        self.value().get(key).map(|toml| Field { toml, ..self })
    }

    pub fn optional<T>(self, key: &str, read: impl FnOnce(Field<'a>) -> Result<T>) -> Result<Option<T>> {
        self.get(key).map(read).transpose()
    }

    pub fn required(self, key: &str, what: &str) -> Result<Field<'a>> {
        self.get(key).ok_or_else(|| self.error(format!("needs `{key}`: {what}")))
    }

    /// Refuses `key`, which would have no effect here.
    pub fn forbid(self, key: &str, cause: &str) -> Result<()> {
        self.get(key).map_or(Ok(()), |node| Err(node.error(cause)))
    }

    /// The one of these keys that is set. Setting two is an error.
    pub fn one_of<'k>(self, keys: &[&'k str]) -> Result<Option<(&'k str, Field<'a>)>> {
        let mut set = keys.iter().filter_map(|key| Some((*key, self.get(key)?)));
        match (set.next(), set.next()) {
            (Some((first, _)), Some((_, second))) => Err(second.error(format!("cannot go with `{first}`; keep one"))),
            (only, _) => Ok(only),
        }
    }

    /// Reads each element of a list. Any other value is a list of one.
    pub fn list<T>(self, mut read: impl FnMut(Field<'a>) -> Result<T>) -> Result<Vec<T>> {
        let elements = self.value().as_array().map_or(std::slice::from_ref(self.toml), |list| list);
        elements.iter().map(|toml| read(Field { toml, ..self })).collect()
    }

    pub fn one_or_more<T>(self, read: impl FnMut(Field<'a>) -> Result<T>) -> Result<Vec<T>> {
        Some(self.list(read)?).filter(|list| !list.is_empty()).ok_or_else(|| self.expected("at least one value"))
    }

    pub fn text(self) -> Result<&'a str> {
        self.value().as_str().filter(|text| !text.is_empty()).ok_or_else(|| self.expected("some text in quotes"))
    }

    /// Text, or a number, boolean or date as text.
    pub fn scalar(self) -> Result<String> {
        match self.value() {
            DeValue::Array(_) | DeValue::Table(_) => Err(self.expected("text, a number or a boolean")),
            _ => self.json().map(|value| value.as_str().map_or_else(|| value.to_string(), Into::into)),
        }
    }

    pub fn json(self) -> Result<Value> {
        let number = match self.value() {
            DeValue::String(text) => return Ok(text.as_ref().into()),
            DeValue::Boolean(flag) => return Ok((*flag).into()),
            DeValue::Datetime(date) => return Ok(date.to_string().into()),
            DeValue::Array(_) => return self.list(Field::json).map(Value::Array),
            DeValue::Table(_) => return self.entries()?.map(|(key, node)| Ok((key, node.json()?))).collect(),
            DeValue::Integer(number) => {
                i128::from_str_radix(number.as_str(), number.radix()).ok().map(|n| n.to_string())
            }
            DeValue::Float(number) => Some(number.as_str().trim_start_matches('+').into()),
        };
        let number = number.and_then(|digits| digits.parse().ok());
        number.map(Value::Number).ok_or_else(|| self.error("is not a finite number"))
    }

    pub fn parsed<T: FromStr<Err = String>>(self) -> Result<T> {
        self.scalar()?.parse().map_err(|cause| self.error(cause))
    }

    pub fn choice<T: Copy>(self, kind: &str, choices: &[(&str, T)]) -> Result<T> {
        Ok(choices[self.place_among(kind, choices.iter().map(|(name, _)| *name))?].1)
    }

    pub fn place_among<'n>(self, kind: &str, names: impl Iterator<Item = &'n str> + Clone) -> Result<usize> {
        place_of(kind, self.text()?, names).map_err(|cause| self.error(cause))
    }

    pub fn flag(self) -> Result<bool> {
        self.value().as_bool().ok_or_else(|| self.expected("true or false"))
    }

    pub fn is_number(self) -> bool {
        self.value().is_integer() || self.value().is_float()
    }

    pub fn number(self, what: impl Display, fits: impl FnOnce(f64) -> bool) -> Result<f64> {
        self.json()?.as_f64().filter(|number| fits(*number)).ok_or_else(|| self.expected(what))
    }

    pub fn amount(self) -> Result<f64> {
        self.number("a number, 0 or more", |number| number >= 0.0)
    }

    pub fn positive(self) -> Result<f64> {
        self.number("a number above 0", |number| number > 0.0)
    }

    pub fn whole(self, range: RangeInclusive<usize>) -> Result<usize> {
        let fits = |number: f64| number >= 0.0 && number.fract() == 0.0 && range.contains(&(number as usize));
        Ok(self.number(format_args!("a whole number from {} to {}", range.start(), range.end()), fits)? as usize)
    }

    /// `"5%"` or `0.05`.
    pub fn share(self) -> Result<f64> {
        parse_share(&self.scalar()?).ok_or_else(|| self.expected(r#"a share from "0%" to "100%""#))
    }

    pub fn duration(self) -> Result<Duration> {
        parse_duration(&self.scalar()?).map_err(|cause| self.error(cause))
    }

    /// A duration that is not zero.
    pub fn period(self) -> Result<Duration> {
        Some(self.duration()?).filter(|period| !period.is_zero()).ok_or_else(|| self.expected("a duration above zero"))
    }

    /// A number of bytes, as `"256MB"`, that is `least` or more.
    pub fn size(self, least: u64) -> Result<u64> {
        let size = self.scalar()?.parse::<bytesize::ByteSize>().ok().map(|size| size.as_u64());
        size.filter(|size| *size >= least).ok_or_else(|| self.expected(r#"a size, as "256MB" or "1GiB""#))
    }

    /// A command with its arguments, which runs in the config's folder.
    pub fn program(self, example: &str) -> Result<Program> {
        self.ensure(self.value().is_array(), format_args!("expected a list of arguments, as {example}"))?;
        Ok(Program { arguments: self.one_or_more(Field::scalar)?, folder: self.file.folder.into() })
    }

    pub fn file_path(self) -> Result<PathBuf> {
        let text = self.text()?;
        let in_home = text.strip_prefix("~/").and_then(|rest| Some(std::env::home_dir()?.join(rest)));
        Ok(in_home.unwrap_or_else(|| self.file.folder.join(text)))
    }
}

/// The way from `within` down to `target`, as `.api.github.rule[2]`. Elements count from 1.
fn key_of(target: &Toml, within: &Toml) -> Option<String> {
    if std::ptr::addr_eq(target, within) {
        return Some(String::new());
    }
    match within.get_ref() {
        DeValue::Table(table) => table.iter().find_map(|(key, toml)| {
            key_of(target, toml).map(|rest| format!(".{}{rest}", key.get_ref().escape_debug()))
        }),
        DeValue::Array(list) => {
            list.iter().zip(1..).find_map(|(toml, count)| key_of(target, toml).map(|rest| format!("[{count}]{rest}")))
        }
        _ => None,
    }
}
