//! Puts keys into the queue, and feeds into the cache. Input is read to its end first, so a bad line changes nothing.

use std::borrow::Cow;
use std::path::Path;
use std::{io, thread};

use super::{Asked, Client, ClientError, Named, Result, read_keys, usage};
use crate::config::{self, Class, Config, KeyPart, Place, Reader, Source, Test};
use crate::input::{self, Input, InputError, KeyColumn, MAX_WEIGHT, Member, Payload, Spool};
use crate::protocol::{Body, Fields, item_of, key_of};
use crate::store::{Enqueue, Fetched, Force};
use crate::time::Time;
use crate::work::{Family, Occasion};
use crate::worker::Lock;

/// Rows in one transaction: few enough that a worker keeps its rate, or with no worker enough that commits cost little.
const ROWS_BESIDE_A_WORKER: usize = 5_000;
const ROWS_ALONE: usize = 20_000;

const KEYLESS: &str =
    "it has no id at the path that the source's `key` gives; add one, or name the id's column with --column";
/// A document is read whole, and takes about four times its size in memory.
const MAX_DOCUMENT_BYTES: usize = 256 << 20;

/// Keys with their weights and fields, checked and ready to be queued.
pub struct Keys {
    spool: Spool<(u64, Fields)>,
    /// What each weight is multiplied by.
    weight: u64,
}

impl Keys {
    pub fn new(config: &Config, weight: u64) -> Keys {
        Keys { spool: Spool::new(folder(config)), weight }
    }

    pub fn add(&mut self, key: String, weight: u64) -> Result<()> {
        self.add_asked(Asked::bare(key, weight).map_err(ClientError::Usage)?)
    }

    pub fn add_asked(&mut self, Asked { key, weight, fields }: Asked) -> Result<()> {
        Ok(self.spool.push(key, (weight.saturating_mul(self.weight).min(MAX_WEIGHT), fields))?)
    }

    pub fn read(&mut self, input: Input, source: &Source, column: Option<&str>) -> Result<()> {
        read_keys(input, source, column, |asked| self.add_asked(asked))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.spool.is_empty()
    }

    /// All the keys in order, as many at a time as fit a transaction. Fails at once if a key has no fields or
    /// conflicting ones.
    pub(super) fn chunks(
        &mut self,
        client: &Client,
        source: &Named,
    ) -> Result<impl Iterator<Item = io::Result<Vec<Asked>>> + use<'_>> {
        if !source.config.fields().is_empty() {
            self.check_fields(client, source)?;
        }
        let asked = |(key, (weight, fields))| Asked { key, weight, fields };
        Ok(self.spool.chunks(client.rows_at_once())?.map(move |chunk| Ok(chunk?.into_iter().map(asked).collect())))
    }

    fn check_fields(&mut self, client: &Client, source: &Named) -> Result<()> {
        let mut last = (String::new(), Fields::default());
        for chunk in self.spool.chunks(ROWS_BESIDE_A_WORKER)? {
            for (key, (_, fields)) in chunk? {
                if key == last.0 {
                    Asked::ensure_agrees(&key, &fields, &last.1)?;
                } else if fields.is_empty() {
                    client.ensure_has_fields(source, &key)?;
                }
                last = (key, fields);
            }
        }
        Ok(())
    }
}

impl Payload for (u64, Fields) {
    fn write_to(&self, out: &mut Vec<u8>) {
        self.0.write_to(out);
        out.extend(if self.1.is_empty() { "" } else { self.1.json() }.as_bytes());
    }

    fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (weight, json) = bytes.split_at_checked(size_of::<u64>())?;
        Some((u64::from_bytes(weight)?, if json.is_empty() { Fields::default() } else { Fields::parse(json).ok()? }))
    }
}

/// Items by their keys, checked and ready to be cached.
pub struct Feed(Spool<String>);

impl Feed {
    /// With `items`, the input is one JSON document, which holds the rows at that path.
    pub fn read(
        config: &Config,
        source: &Source,
        input: Input,
        column: Option<&str>,
        items: Option<&config::Path>,
    ) -> Result<Feed> {
        if column.is_none() && source.is_keyed_by_scope() {
            let cure = "a feed has none; put the whole key in a column, and name that with --column";
            return Err(ClientError::Usage(format!("the `key` of source {} holds {{scope}}, and {cure}", source.name)));
        }
        if let Some(items) = items {
            return Feed::from_document(config, source, input, column, items);
        }
        let likely = if let [KeyPart::Read(reader)] = &source.key[..] { member(reader) } else { None };
        let column = column.map(KeyColumn::Named).or(likely.map(KeyColumn::Likely)).unwrap_or(KeyColumn::Unknown);
        let (name, mut spool) = (input.name().to_owned(), Spool::new(folder(config)));
        input::feed(input, column, &members(source), |row| -> Result<()> {
            let problem = || format!("{KEYLESS} (for one JSON document, give the path of its list with --items)");
            let keyless = || InputError { name: name.clone(), line: Some(row.line), problem: problem() };
            let key = row.key.or_else(|| key_of(source, &row.body, "")).ok_or_else(keyless)?;
            Ok(spool.push(key, row.body)?)
        })?;
        Ok(Feed(spool))
    }

    fn from_document(
        config: &Config,
        source: &Source,
        input: Input,
        column: Option<&str>,
        items: &config::Path,
    ) -> Result<Feed> {
        let (name, mut spool) = (input.name().to_owned(), Spool::new(folder(config)));
        let refuse = |problem| InputError { name: name.clone(), line: None, problem };
        let document = Body::parse(&input.into_text(MAX_DOCUMENT_BYTES)?).map_err(|error| {
            refuse(format!("it is not one JSON document ({error}); leave --items out for CSV or JSON Lines"))
        })?;
        for (at, item) in document.items(items).map_err(refuse)?.enumerate() {
            let key = match column {
                Some(column) => input::key_in(item, column),
                None => key_of(source, item, "").ok_or_else(|| KEYLESS.into()),
            };
            spool.push(key.map_err(|problem| refuse(format!("item {}: {problem}", at + 1)))?, item.to_owned())?;
        }
        Ok(Feed(spool))
    }
}

impl Client {
    pub fn keys(&self, weight: u64) -> Keys {
        Keys::new(&self.config, weight)
    }

    /// Returns how many keys were given.
    pub fn enqueue(&self, source: &str, mut keys: Keys, is_forced: bool, due: Option<Time>) -> Result<u64> {
        let (source, count, now) = (self.source(source)?, keys.spool.len(), Time::now());
        usage::lookup(&source.config)?;
        if self.worker.is_none() {
            self.store.tune_for_bulk()?;
        }
        let force = if is_forced { Force::Anew } else { Force::No };
        read_ahead(keys.chunks(self, &source)?, |chunk| {
            let (source, caller) = (source.id, self.caller.clone());
            self.post(move |tx| {
                chunk.iter().try_for_each(|asked| tx.set_fields(source, &asked.key, &asked.fields))?;
                let keys = chunk.into_iter().map(|asked| (asked.key, asked.weight)).collect();
                tx.enqueue(source, keys, Enqueue { force, due, waited_until: None, caller: caller.as_deref() }, now)
            })
        })?;
        Ok(count)
    }

    /// Returns how many rows the feed had. Of two with one key, the later wins.
    pub fn import(&self, source: &str, Feed(mut spool): Feed) -> Result<u64> {
        let (source, count) = (self.source(source)?, spool.len());
        let config = &source.config;
        self.store.tune_for_bulk()?;
        let classed = |rows: Vec<(String, String)>| {
            Vec::from_iter(rows.into_iter().map(|(key, body)| (key, item_of(config, &body))))
        };
        read_ahead(spool.chunks(self.rows_at_once())?.map(|rows| rows.map(classed)), |chunk| {
            Ok(self.submit(|tx| {
                let (request, now) = (tx.next_request_id()?, Time::now());
                let fetched = chunk.iter().map(|(key, item)| Fetched {
                    account: None,
                    key,
                    item: Cow::Borrowed(item),
                    request,
                    origin: config.lookup_origin(),
                    scope: None,
                });
                tx.cache(source.id, config, &fetched.collect::<Vec<_>>(), now)?;
                let occasion = Occasion::new(request, self.caller.clone());
                let keys = chunk.iter().map(|(key, _)| key);
                Family::new(tx, &self.config, now).stored(source.place, keys, &occasion)?;
                tx.tally(source.id, "imported", chunk.len() as f64, now)
            })?)
        })?;
        Ok(count)
    }

    pub(super) fn rows_at_once(&self) -> usize {
        if Lock::working(&self.config.database).is_some() { ROWS_BESIDE_A_WORKER } else { ROWS_ALONE }
    }
}

/// The folder for temporary files, which hold the rows that do not fit in memory.
pub(super) fn folder(config: &Config) -> &Path {
    config.database.parent().unwrap_or(Path::new("."))
}

/// The member that a reader names, when it is only `$.name`.
fn member(reader: &Reader) -> Option<&str> {
    let Place::Json(path) = &reader.0.first()?.place else { return None };
    if let [member] = path.members.as_deref()? { Some(member) } else { None }
}

/// The members that a source's key and classes read.
fn members(source: &Source) -> Vec<Member<'_>> {
    let keys = source.key.iter().filter_map(|part| if let KeyPart::Read(it) = part { Some((it, false)) } else { None });
    let classes = source.classes.iter().map(|Class { condition, .. }| {
        (&condition.reader, matches!(condition.test, Test::AtLeast(_) | Test::Below(_)))
    });
    keys.chain(classes).filter_map(|(reader, is_number)| Some(Member { name: member(reader)?, is_number })).collect()
}

/// Writes each chunk while another thread makes the next.
fn read_ahead<T: Send>(
    mut chunks: impl Iterator<Item = io::Result<T>> + Send,
    mut write: impl FnMut(T) -> Result<()>,
) -> Result<()> {
    let (sender, ready) = crossbeam_channel::bounded(0);
    thread::scope(|scope| {
        scope.spawn(move || chunks.try_for_each(|chunk| sender.send(chunk).ok()));
        ready.into_iter().try_for_each(|chunk| write(chunk?))
    })
}
