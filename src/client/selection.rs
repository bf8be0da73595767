//! `--select`: the columns that are taken from each answer, and how they are written as CSV or JSON.

use std::borrow::Cow;
use std::str::FromStr;
use std::sync::OnceLock;

use super::{ClientError, Result};
use crate::config::Path;
use crate::input::quoted;
use crate::protocol::{Body, Selected};

const PATHS_SHOWN: usize = 30;

/// `NAME=PATH`.
#[derive(Clone, Debug)]
pub struct Select {
    pub name: String,
    pub path: Path,
}

impl FromStr for Select {
    type Err = String;

    fn from_str(text: &str) -> Result<Select, String> {
        let parts = text.split_once('=').map(|(name, path)| (name.trim(), path.trim()));
        let (name, path) = parts
            .filter(|(name, _)| !name.is_empty() && !name.starts_with('$'))
            .ok_or("write a column's name and a JSONPath, in single quotes, as 'lat=$.location.lat'")?;
        Ok(Select { name: name.into(), path: path.parse()? })
    }
}

/// How cells are added to a row.
#[derive(Clone, Copy, PartialEq)]
pub enum Syntax {
    Csv { delimiter: u8 },
    Json,
}

impl Syntax {
    /// Adds one more cell of text, which in JSON is a member with this name.
    pub fn add_text(self, name: &str, text: &str, row: &mut Vec<u8>) {
        self.begin_cell(name, row);
        match self {
            Syntax::Csv { delimiter } => write_cell(text, delimiter, row),
            Syntax::Json => serde_json::to_writer(row, text).expect("a Vec takes any bytes"),
        }
    }

    pub fn add(self, name: &str, value: Option<Selected>, row: &mut Vec<u8>) {
        self.begin_cell(name, row);
        match (self, value.filter(|value| value.json != "null")) {
            (Syntax::Csv { .. }, None) => {}
            (Syntax::Csv { delimiter }, Some(value)) => write_cell(&value.text, delimiter, row),
            (Syntax::Json, None) => row.extend(b"null"),
            (Syntax::Json, Some(value)) => row.extend(value.json.as_bytes()),
        }
    }

    fn begin_cell(self, name: &str, row: &mut Vec<u8>) {
        match self {
            Syntax::Csv { delimiter } => row.push(delimiter),
            Syntax::Json => {
                row.extend((row.last() != Some(&b'{')).then_some(b','));
                serde_json::to_writer(&mut *row, name).expect("a Vec takes any bytes");
                row.push(b':');
            }
        }
    }
}

/// The selected columns, and which of them have matched anything yet.
pub struct Selection {
    columns: Vec<(Select, OnceLock<()>)>,
    /// One answer, to show what could be selected.
    sample: OnceLock<Body>,
}

impl Selection {
    /// No column may have one of the names that are `taken`.
    pub fn new(selects: Vec<Select>, taken: &[String]) -> Result<Selection> {
        for (at, Select { name, path }) in selects.iter().enumerate() {
            if taken.contains(name) || selects[..at].iter().any(|other| other.name == *name) {
                let cure = format!("choose another name, as in --select 'new_{name}={}'", path.text);
                return Err(ClientError::Usage(format!("there would be two columns named {}; {cure}", quoted(name))));
            }
        }
        Ok(Selection {
            columns: selects.into_iter().map(|select| (select, OnceLock::new())).collect(),
            sample: OnceLock::new(),
        })
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.columns.iter().map(|(select, _)| select.name.as_str())
    }

    /// Adds a cell for each column. With no `body`, they are empty.
    pub fn add_cells(&self, body: Option<&str>, syntax: Syntax, row: &mut Vec<u8>) {
        let body = body.and_then(|body| Body::parse(body).ok());
        for (select, has_matched) in &self.columns {
            let value = body.as_ref().and_then(|body| body.select(&select.path));
            if value.is_some() {
                has_matched.get_or_init(|| ());
            }
            syntax.add(&select.name, value, row);
        }
        if let Some(body) = body {
            self.sample.get_or_init(|| body);
        }
    }

    /// A column that has matched nothing is most likely misspelt.
    pub fn warn_of_empty_columns(&self) {
        let Some(sample) = self.sample.get() else { return };
        for (Select { name, path }, _) in self.columns.iter().filter(|(_, has_matched)| has_matched.get().is_none()) {
            let paths = sample.paths(PATHS_SHOWN).join(", ");
            log::warn!("--select '{name}={}' matches nothing in any answer; one of them has {paths}", path.text);
        }
    }
}

/// An apostrophe keeps a spreadsheet from running text as a formula. A negative number is none.
pub fn guarded(text: &str) -> Cow<'_, str> {
    let is_number =
        || text.ends_with(|c: char| c.is_ascii_digit()) && text.starts_with('-') && text.parse::<f64>().is_ok();
    let is_formula = text.starts_with(['\t', '\r', '\n']) || text.trim_start().starts_with(['=', '+', '-', '@']);
    if is_formula && !is_number() { format!("'{text}").into() } else { text.into() }
}

/// Any usual delimiter is quoted, as a spreadsheet may split at another than the file's own.
pub fn write_cell(text: &str, delimiter: u8, row: &mut Vec<u8>) {
    let text = guarded(text);
    if text.bytes().any(|byte| byte == delimiter || matches!(byte, b',' | b';' | b'"' | ..b' ')) {
        row.push(b'"');
        row.extend(text.replace('"', "\"\"").replace('\0', "\u{fffd}").as_bytes());
        row.push(b'"');
    } else {
        row.extend(text.as_bytes());
    }
}
