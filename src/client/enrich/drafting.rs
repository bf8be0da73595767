//! Makes the draft. Several threads each take a chunk of rows, and look its keys up on a connection of their own.

use std::io::Write;
use std::path::Path;
use std::thread;

use parking_lot::Mutex;

use super::sheet::{Cells, SheetLine};
use super::{Currency, Enrich, GAP, OutputDraft, Sheet};
use crate::client::intake::folder;
use crate::client::{Asked, Client, Keys, Result};
use crate::store::Store;
use crate::time::Time;

/// Each holds a chunk in memory. More would only wait for the file to be parsed.
const MOST_THREADS: usize = 3;
/// Once the cells of a chunk are this large, its other rows leave gaps even if they have answers.
const CELLS_BYTES: usize = 4 << 20;

struct Drafter<'a> {
    database: &'a Path,
    source: i64,
    currency: Currency,
    cells: &'a Cells,
    /// A key that is made from the fields needs no check that its answer is theirs.
    has_key_column: bool,
}

/// A chunk of the draft.
#[derive(Default)]
struct Drafted {
    text: Vec<u8>,
    rows: u64,
    unanswered: Vec<Asked>,
}

impl Client {
    /// Reads the whole sheet, and queues nothing yet.
    pub fn draft(&self, source: &str, sheet: Sheet, terms: Enrich) -> Result<OutputDraft<'_>> {
        let (source, currency) = (self.source(source)?, Currency { began: Time::now(), max_age: terms.max_age });
        let Sheet { lines, cells, has_key_column } = sheet;
        let drafter =
            Drafter { database: self.store.path(), source: source.id, currency, cells: &cells, has_key_column };
        let (mut keys, mut file) = (Keys::new(&self.config, 1), tempfile::tempfile_in(folder(&self.config))?);
        let mut rows = 0;
        map_in_order(
            lines.into_iter().flatten(),
            |lines| drafter.draft(lines?),
            |drafted| {
                rows += drafted.rows;
                drafted.unanswered.into_iter().try_for_each(|asked| keys.add_asked(asked))?;
                Ok(file.write_all(&drafted.text)?)
            },
        )?;
        Ok(OutputDraft {
            client: self,
            source,
            currency,
            patience: terms.patience,
            file,
            cells,
            rows,
            keys,
            wait: None,
        })
    }
}

/// Runs `work` on several threads, and gives its results to `take` in the order of the `inputs`, up to the first error.
fn map_in_order<I, O: Send>(
    inputs: impl Iterator<Item = I> + Send,
    work: impl Fn(I) -> Result<O> + Sync,
    mut take: impl FnMut(O) -> Result<()>,
) -> Result<()> {
    let threads = thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS);
    let (inputs, work) = (&Mutex::new(inputs.fuse()), &work);
    thread::scope(|scope| {
        let (line, places) = crossbeam_channel::bounded(threads);
        for line in vec![line; threads] {
            // A thread takes its place in line before another can take an input.
            let next = move || {
                let (mut inputs, (result, place)) = (inputs.lock(), crossbeam_channel::bounded(1));
                inputs.next().filter(|_| line.send(place).is_ok()).map(|input| (input, result))
            };
            scope.spawn(|| std::iter::from_fn(next).for_each(|(input, result)| drop(result.send(work(input)))));
        }
        places.into_iter().flatten().try_for_each(|result| take(result?))
    })
}

impl Drafter<'_> {
    fn draft(&self, lines: Vec<SheetLine>) -> Result<Drafted> {
        let store = Store::attach(self.database)?;
        // In the order of the index, so that each of its pages is read once.
        let mut asked =
            Vec::from_iter(lines.iter().enumerate().filter_map(|(at, line)| Some((line.asked.as_ref()?, at))));
        asked.sort_unstable_by_key(|(asked, _)| &asked.key);
        let (mut cells, mut answered, mut read) = (Vec::new(), vec![None; lines.len()], Vec::new());
        store.each_cached(self.source, asked.iter().map(|(asked, _)| &asked.key), |place, answer| {
            let ((Asked { key, fields, .. }, line), start) = (asked[place], cells.len());
            if self.currency.accepts(answer.freshness)
                && !(self.has_key_column && store.has_other_fields(self.source, key, fields)?)
            {
                if start < CELLS_BYTES {
                    self.cells.add_answer(answer.status, answer.body.as_deref(), &mut cells);
                } else {
                    add_gap(key, &mut cells);
                }
                answered[line] = Some(start..cells.len());
                read.push(key.as_str());
            }
            Ok(())
        })?;
        store.note_reads(self.source, &read, self.currency.began);

        let mut drafted = Drafted::default();
        for (SheetLine { before, asked, after }, answer) in lines.into_iter().zip(answered) {
            drafted.text.extend(before.as_bytes());
            let Some(after) = after else { continue };
            match (answer, asked) {
                (Some(answer), _) => drafted.text.extend(&cells[answer]),
                (None, Some(asked)) => {
                    add_gap(&asked.key, &mut drafted.text);
                    drafted.unanswered.push(asked);
                }
                (None, None) => self.cells.add("", None, &mut drafted.text),
            }
            drafted.text.extend(after.as_bytes());
            drafted.rows += 1;
        }
        Ok(drafted)
    }
}

fn add_gap(key: &str, text: &mut Vec<u8>) {
    text.extend([GAP].iter().chain(key.as_bytes()).chain(&[GAP]));
}
