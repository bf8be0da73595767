//! A user's own rows, given back with columns from each one's answer.
//!
//! The file is read once, into a draft of the output. A row that has a fresh answer is finished there and then. Any
//! other leaves a gap with its key, which is filled when the draft is written out.

mod drafting;
mod sheet;
mod wait;

use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Seek, Write};
use std::time::Duration;

pub use sheet::Sheet;
pub use wait::Enriching;

use super::{Client, Keys, Named, Result, Verdict, Waiter, usage, why_unfinished};
use crate::budget::Wait;
use crate::store::{Freshness, Store};
use crate::time::Time;
use sheet::Cells;

/// It stands before and after the key of a gap. No input, key or cell holds one.
const GAP: u8 = 0;
/// The draft is written out in chunks, so that a slow reader of the output keeps no transaction open.
const CHUNK_BYTES: usize = 256 << 10;

#[derive(Clone, Copy, Debug)]
pub struct Enrich {
    /// The longest hold that is waited out.
    pub patience: Duration,
    /// Takes the place of the source's `ttl`.
    pub max_age: Option<Duration>,
}

/// Tells the answers that count for one run. They go on counting, however long it takes.
#[derive(Clone, Copy)]
struct Currency {
    began: Time,
    max_age: Option<Duration>,
}

impl Currency {
    fn accepts(self, answer: Freshness) -> bool {
        answer.is_fresh(self.max_age, self.began)
            || (!answer.is_outdated && (self.began..=Time::now()).contains(&answer.fetched_at))
    }

    fn has_answer(self, store: &Store, source: i64, key: &str) -> crate::store::Result<bool> {
        Ok(store.freshness(source, key)?.is_some_and(|answer| self.accepts(answer)))
    }
}

/// The output, but for the cells of rows that had no fresh answer.
pub struct OutputDraft<'a> {
    client: &'a Client,
    source: Named,
    currency: Currency,
    patience: Duration,
    file: File,
    cells: Cells,
    rows: u64,
    /// Those of the rows that had no fresh answer.
    keys: Keys,
    /// What the keys that are still queued wait for.
    wait: Option<Wait>,
}

/// How the rows stood when they were written.
#[derive(Debug, Default)]
pub struct Enriched {
    pub rows: u64,
    pub failed: u64,
    pub pending: u64,
    pub verdict: Verdict,
    /// The first reason for the verdict.
    pub reason: Option<String>,
}

impl OutputDraft<'_> {
    /// Queues the keys of the gaps, and waits until they are answered or held up for too long.
    pub fn fetch(&mut self, waiter: &mut Waiter, show: impl FnMut(&Enriching)) -> Result<()> {
        if self.keys.is_empty() || self.source.config.lookup.is_none() {
            return Ok(());
        }
        let queued = self.queue()?;
        self.wait = self.await_answers(queued, waiter, show)?;
        self.client.ensure_own_config()
    }

    /// Writes the whole output, with the answers that there are by now.
    pub fn write(mut self, out: impl Write) -> Result<Enriched> {
        self.file.rewind()?;
        let mut draft = BufReader::with_capacity(CHUNK_BYTES, self.file.try_clone()?);
        let (mut out, mut text) = (BufWriter::new(out), self.cells.start());
        let mut enriched = Enriched { rows: self.rows, ..Enriched::default() };
        let client = self.client;
        while !draft.fill_buf()?.is_empty() {
            client.store.read(|| self.fill_gaps(&mut draft, &mut text, &mut enriched))?;
            self.cells.write(&mut text, &mut out)?;
        }
        text.extend(self.cells.end().as_bytes());
        self.cells.write(&mut text, &mut out)?;
        out.flush()?;
        self.cells.selection.warn_of_empty_columns();
        Ok(enriched)
    }

    /// Copies one chunk of the draft to `text`.
    fn fill_gaps(&mut self, draft: &mut impl BufRead, text: &mut Vec<u8>, enriched: &mut Enriched) -> Result<()> {
        while text.len() < CHUNK_BYTES && !draft.fill_buf()?.is_empty() {
            let buffer = draft.fill_buf()?;
            let gap = memchr::memchr(GAP, buffer);
            let length = gap.unwrap_or(buffer.len());
            text.extend(&buffer[..length]);
            draft.consume(gap.map_or(length, |at| at + 1));
            if gap.is_some() {
                let mut key = Vec::new();
                draft.read_until(GAP, &mut key)?;
                self.fill_gap(&String::from_utf8_lossy(&key[..key.len() - 1]), text, enriched)?;
            }
        }
        Ok(())
    }

    /// A stale answer is better than none, unless it is to another request.
    fn fill_gap(&mut self, key: &str, text: &mut Vec<u8>, enriched: &mut Enriched) -> Result<()> {
        let (store, source) = (&self.client.store, self.source.id);
        let answer = store.cached(source, key)?.filter(|answer| !answer.freshness.is_outdated);
        let mut status = "pending";
        if !answer.as_ref().is_some_and(|answer| self.currency.accepts(answer.freshness)) {
            let (verdict, reason) = match (store.job(source, key)?, store.failure(source, key)?) {
                (Some(job), _) => {
                    enriched.pending += 1;
                    let error =
                        job.error.map(|error| format!("key {key:?}: {error}; it is tried again from {}", job.due));
                    (Verdict::of_waiting(self.wait.as_ref()), why_unfinished(self.wait.as_ref(), error))
                }
                (None, _) if answer.is_some() => (Verdict::Done, None),
                (None, Some(error)) => {
                    (status, enriched.failed) = ("failed", enriched.failed + 1);
                    (Verdict::NeedsPerson, Some(format!("key {key:?}: {error}")))
                }
                // Its job was cancelled, or the source has no lookup.
                (None, None) => {
                    enriched.pending += 1;
                    let why = usage::lookup(&self.source.config).err().map(|error| error.to_string());
                    (
                        Verdict::Unfinished,
                        Some(format!("key {key:?}: {}", why.as_deref().unwrap_or("it was cancelled"))),
                    )
                }
            };
            if verdict > enriched.verdict {
                (enriched.verdict, enriched.reason) = (verdict, reason);
            }
        }
        match answer {
            Some(answer) => self.cells.add_answer(answer.status, answer.body.as_deref(), text),
            None => self.cells.add(status, None, text),
        }
        Ok(())
    }
}
