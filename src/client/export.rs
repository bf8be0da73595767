//! The change feed: a source's items in the order of their `seq`, as JSON Lines or CSV.

use std::borrow::Cow;
use std::io::{self, Write};

use super::selection::{Select, Selection, Syntax, guarded, write_cell};
use super::{Client, Result};
use crate::store::{ChangedItem, ItemStatus};
use crate::time::Time;

/// Items are read in chunks, so that a slow reader of the output keeps no transaction open, and little memory.
const CHUNK_BYTES: usize = 32 << 10;
const COLUMNS: [&str; 7] = ["seq", "key", "status", "scope", "fetched_at", "expires_at", "body"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum ExportFormat {
    Jsonl,
    Csv,
}

/// A moment as text. Neighbouring items mostly share theirs.
#[derive(Default)]
struct Stamp(Option<Time>, String);

impl Stamp {
    fn of(&mut self, time: Time) -> &str {
        if self.0 != Some(time) {
            *self = Stamp(Some(time), format!("{:.3}", time.timestamp()));
        }
        &self.1
    }
}

impl Client {
    /// Returns once an item has changed after `seq`, at the deadline, or when it `is_given_up`.
    pub fn await_change(&self, source: &str, seq: i64, deadline: Time, is_given_up: impl Fn() -> bool) -> Result<()> {
        let source = self.source(source)?;
        self.waiter().until(deadline, |look| {
            let has_change = self.store.first_change(source.id, seq)?.is_some();
            Ok((has_change || look.is_last || is_given_up()).then_some(()))
        })
    }

    /// Writes up to `limit` items that changed after `seq`.
    pub fn export(&self, source: &str, seq: i64, limit: u64, format: ExportFormat, out: &mut impl Write) -> Result<()> {
        let (mut stamps, write) =
            (<[Stamp; 2]>::default(), if format == ExportFormat::Csv { write_row } else { write_line });
        let header = if format == ExportFormat::Csv { COLUMNS.join(",") + "\n" } else { String::new() };
        self.write_changes(source, (seq, limit), header.into(), out, |item, lines| {
            let [fetched, expires] = &mut stamps;
            let times = [fetched.of(item.fetched_at), expires.of(item.expires_at)];
            write(item, times, lines).expect("a Vec takes any bytes");
        })
    }

    /// Writes the key and the selected columns of the found items that changed after `seq`.
    pub fn export_selected(
        &self,
        source: &str,
        seq: i64,
        selects: Vec<Select>,
        format: ExportFormat,
        out: &mut impl Write,
    ) -> Result<()> {
        let (selection, mut header) = (Selection::new(selects, &["key".into()])?, Vec::new());
        let notation = if format == ExportFormat::Csv { Syntax::Csv { delimiter: b',' } } else { Syntax::Json };
        if format == ExportFormat::Csv {
            header.extend(b"key");
            selection.names().for_each(|name| notation.add_text("", name, &mut header));
            header.push(b'\n');
        }
        self.write_changes(source, (seq, u64::MAX), header, out, |item, lines| {
            if item.status != ItemStatus::Found {
                return;
            }
            if format == ExportFormat::Csv {
                write_cell(item.key, b',', lines);
            } else {
                lines.push(b'{');
                notation.add_text("key", item.key, lines);
            }
            selection.add_cells(item.body, notation, lines);
            lines.extend(if format == ExportFormat::Csv { "\n" } else { "}\n" }.as_bytes());
        })?;
        selection.warn_of_empty_columns();
        Ok(())
    }

    /// `lines` is what comes first, and `write` adds each item to it.
    fn write_changes(
        &self,
        source: &str,
        (mut seq, mut limit): (i64, u64),
        mut lines: Vec<u8>,
        out: &mut impl Write,
        mut write: impl FnMut(&ChangedItem, &mut Vec<u8>),
    ) -> Result<()> {
        let source = self.source(source)?;
        let mut has_more = limit > 0;
        while has_more {
            has_more = false;
            self.store.changes(source.id, seq, |item| {
                write(&item, &mut lines);
                (seq, limit) = (item.seq, limit - 1);
                has_more = limit > 0 && lines.len() >= CHUNK_BYTES;
                limit > 0 && !has_more
            })?;
            out.write_all(&lines)?;
            lines.clear();
        }
        Ok(out.flush()?)
    }
}

fn write_line(item: &ChangedItem, [fetched, expires]: [&str; 2], out: &mut Vec<u8>) -> io::Result<()> {
    // `write!` would take a tenth of an export's time.
    out.extend(br#"{"seq":"#);
    serde_json::to_writer(&mut *out, &item.seq)?;
    out.extend(br#","key":"#);
    serde_json::to_writer(&mut *out, item.key)?;
    extend([r#","status":""#, item.status.into(), r#"","scope":"#], out);
    serde_json::to_writer(&mut *out, &item.scope)?;
    extend([r#","fetched_at":""#, fetched, r#"","expires_at":""#, expires, "\""], out);
    write_body(item.body, out);
    out.write_all(b"}\n")
}

fn extend<const N: usize>(parts: [&str; N], out: &mut Vec<u8>) {
    parts.iter().for_each(|part| out.extend(part.as_bytes()));
}

/// A body goes out as the text that came in, which keeps its numbers and its order.
pub(super) fn write_body(body: Option<&str>, out: &mut Vec<u8>) {
    out.extend(b",\"body\":");
    out.extend(body.unwrap_or("null").as_bytes());
}

fn write_row(item: &ChangedItem, [fetched, expires]: [&str; 2], out: &mut Vec<u8>) -> io::Result<()> {
    let [key, scope, body] = [Some(item.key), item.scope, item.body].map(|text| cell(text.unwrap_or_default()));
    writeln!(out, r#"{},"{key}",{},"{scope}",{fetched},{expires},"{body}""#, item.seq, <&str>::from(item.status))
}

/// Text for a quoted cell.
fn cell(text: &str) -> Cow<'_, str> {
    let text = guarded(text);
    if text.contains('"') { text.replace('"', "\"\"").into() } else { text }
}
