//! The file that is enriched: its rows as they were written, and the form that the output takes after them.

use std::io::{self, Write};

use encoding_rs::{Encoding, UTF_8, UTF_16BE};

use crate::client::rows::KeyedRows;
use crate::client::selection::{Select, Selection, Syntax};
use crate::client::{Asked, ClientError, Result};
use crate::config::Source;
use crate::input::{Input, InputError, Layout, Written};
use crate::store::ItemStatus;

const STATUS: &str = "eke_status";
/// The more keys are looked up together, the more of them share a page of the database.
const CHUNK_ROWS: usize = 20_000;
const CHUNK_BYTES: usize = 1 << 20;

/// A file whose header has been read and checked.
pub struct Sheet<'a> {
    /// `None` if it is empty.
    pub(super) lines: Option<Lines<'a>>,
    pub(super) cells: Cells,
    pub(super) has_key_column: bool,
}

/// One record. The new cells go between `before` and `after`; a blank line has no `after`, and takes none.
pub struct SheetLine {
    pub before: String,
    pub asked: Option<Asked>,
    pub after: Option<String>,
}

/// Gives the records in chunks.
pub struct Lines<'a> {
    table: KeyedRows<'a>,
    has_begun: bool,
}

/// Writes what is added to the rows.
pub struct Cells {
    pub selection: Selection,
    status_name: String,
    layout: Layout,
    /// All that stands above the first row.
    header: Vec<u8>,
    /// As the input's byte-order mark named it.
    encoding: Option<&'static Encoding>,
}

impl<'a> Sheet<'a> {
    pub fn open(
        mut input: Input<'a>,
        source: &'a Source,
        column: Option<&'a str>,
        mut selects: Vec<Select>,
    ) -> Result<Sheet<'a>> {
        if let Some(column) = column.filter(|column| column.contains(',')) {
            let cure = "to send several, write {field.NAME} for each in the lookup, and leave --column out";
            return Err(ClientError::Usage(format!("--column {column:?} is not the name of one column; {cure}")));
        }
        let encoding = input.keep_transcript()?;
        let is_array = input.is_json_array()?;
        let mut table = KeyedRows::open(input, source, column)?;
        if let Some(KeyedRows { rows, .. }) = table.as_ref().filter(|_| column.is_none() && source.fields().is_empty())
        {
            return Err(rows
                .error(format!("name the key's column with --column, one of {}", rows.listed_names()))
                .into());
        }
        if selects.is_empty() {
            selects.push("body=$".parse().expect("it is a valid column"));
        }
        let mut taken = table.as_ref().map(|table| table.rows.names().to_vec()).unwrap_or_default();
        // A file that one source has enriched may be enriched by another.
        let mut names = [STATUS.to_owned()].into_iter().chain((2..).map(|number| format!("{STATUS}_{number}")));
        let status_name = names.find(|name| !taken.contains(name)).expect("the names have no end");
        taken.push(status_name.clone());
        let when_empty = if is_array { Layout::JsonArray } else { Layout::JsonLines };
        let layout = table.as_ref().map_or(when_empty, |table| table.rows.layout());
        let (selection, header) = (Selection::new(selects, &taken)?, Vec::new());
        let mut cells = Cells { selection, status_name, layout, header, encoding };
        match (layout, &mut table) {
            (Layout::Csv { .. }, Some(table)) => cells.add_header(table.rows.written()),
            (Layout::JsonArray, _) => cells.header.push(b'['),
            _ => {}
        }
        Ok(Sheet {
            lines: table.map(|table| Lines { table, has_begun: false }),
            cells,
            has_key_column: column.is_some(),
        })
    }
}

impl Lines<'_> {
    fn chunk(&mut self) -> Result<Vec<SheetLine>, InputError> {
        let (mut lines, mut bytes) = (Vec::new(), 0);
        while lines.len() < CHUNK_ROWS
            && bytes < CHUNK_BYTES
            && let Some(record) = self.table.rows.advance()?
        {
            let asked = record.map_or(Ok(None), |row| self.table.asked(row))?;
            let Written { mut before, mut after } = self.table.rows.written();
            match self.table.rows.layout() {
                Layout::Csv { .. } => {}
                Layout::JsonLines => after.iter_mut().for_each(|after| after.push('\n')),
                Layout::JsonArray => before.insert_str(0, if self.has_begun { ",\n" } else { "\n" }),
            }
            (self.has_begun, bytes) = (true, bytes + before.len());
            lines.push(SheetLine { before, asked, after });
        }
        Ok(lines)
    }
}

impl Iterator for Lines<'_> {
    type Item = Result<Vec<SheetLine>, InputError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.chunk().map(|lines| (!lines.is_empty()).then_some(lines)).transpose()
    }
}

impl Cells {
    /// Adds the selected cells and the status to a row.
    pub fn add(&self, status: &str, body: Option<&str>, row: &mut Vec<u8>) {
        self.selection.add_cells(body, self.notation(), row);
        self.notation().add_text(&self.status_name, status, row);
    }

    pub fn add_answer(&self, status: ItemStatus, body: Option<&str>, row: &mut Vec<u8>) {
        match status {
            ItemStatus::Found => self.add("found", body, row),
            ItemStatus::Missing | ItemStatus::Gone => self.add("missing", None, row),
        }
    }

    /// What comes before the first row.
    pub fn start(&self) -> Vec<u8> {
        [self.encoding.map_or("", |_| "\u{feff}").as_bytes(), &self.header].concat()
    }

    /// What comes after the last row.
    pub fn end(&self) -> &str {
        if self.layout == Layout::JsonArray { "\n]\n" } else { "" }
    }

    /// Moves `text` to `out` in the input's encoding. A character that is cut off at its end stays for the next call.
    pub fn write(&self, text: &mut Vec<u8>, out: &mut impl Write) -> io::Result<()> {
        let Some(encoding) = self.encoding.filter(|encoding| *encoding != UTF_8) else {
            return out.write_all(text).map(|()| text.clear());
        };
        let whole = text.utf8_chunks().next().map_or("", |chunk| chunk.valid());
        let to_bytes = if encoding == UTF_16BE { u16::to_be_bytes } else { u16::to_le_bytes };
        out.write_all(&Vec::from_iter(whole.encode_utf16().flat_map(to_bytes)))?;
        text.drain(..whole.len());
        Ok(())
    }

    fn add_header(&mut self, Written { before, after }: Written) {
        let (notation, mut header) = (self.notation(), before.into_bytes());
        self.selection.names().chain([&*self.status_name]).for_each(|name| notation.add_text("", name, &mut header));
        header.extend(after.unwrap_or_default().as_bytes());
        self.header = header;
    }

    fn notation(&self) -> Syntax {
        if let Layout::Csv { delimiter } = self.layout { Syntax::Csv { delimiter } } else { Syntax::Json }
    }
}
