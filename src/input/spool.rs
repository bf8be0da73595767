//! Holds any number of rows in bounded memory, and gives them back in key order.
//!
//! Rows are sorted in runs, which are then merged. All runs share one file, so their number meets no limit on open
//! files. That file has no name, and stays in memory while it is small.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;

use tempfile::SpooledTempFile;

/// The memory for the run being filled, and again for the file before it goes to disk.
const RUN_BYTES: usize = 8 << 20;
const CHUNK_BYTES: usize = 4 << 20;
/// A stored row is two fields, the key and the payload, each after its length.
const LENGTH_BYTES: usize = size_of::<u32>();

/// What a [`Spool`] keeps beside a key.
pub trait Payload: Sized {
    fn write_to(&self, out: &mut Vec<u8>);
    fn from_bytes(bytes: &[u8]) -> Option<Self>;
}

impl Payload for u64 {
    fn write_to(&self, out: &mut Vec<u8>) {
        out.extend(self.to_le_bytes());
    }

    fn from_bytes(bytes: &[u8]) -> Option<Self> {
        bytes.try_into().ok().map(Self::from_le_bytes)
    }
}

impl Payload for String {
    fn write_to(&self, out: &mut Vec<u8>) {
        out.extend(self.as_bytes());
    }

    fn from_bytes(bytes: &[u8]) -> Option<Self> {
        str::from_utf8(bytes).ok().map(str::to_owned)
    }
}

pub struct Spool<P> {
    /// The rows of the run being filled.
    rows: Vec<u8>,
    index: Vec<Entry>,
    file: SpooledTempFile,
    runs: Vec<Range<u64>>,
    run_bytes: usize,
    len: u64,
    payload: std::marker::PhantomData<P>,
}

struct Entry {
    /// The key's first bytes, which settle most comparisons without a look at the row.
    prefix: u64,
    start: u32,
    end: u32,
}

impl<P: Payload> Spool<P> {
    /// What does not fit in memory goes to a file in `folder`.
    pub fn new(folder: &Path) -> Self {
        Self::with_run_bytes(folder, RUN_BYTES)
    }

    pub(super) fn with_run_bytes(folder: &Path, run_bytes: usize) -> Self {
        let folder = if folder.as_os_str().is_empty() { Path::new(".") } else { folder };
        let file = tempfile::spooled_tempfile_in(run_bytes, folder);
        Self { rows: vec![], index: vec![], file, runs: vec![], run_bytes, len: 0, payload: Default::default() }
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn push(&mut self, key: String, payload: P) -> io::Result<()> {
        let offset = |length: usize| u32::try_from(length).map_err(io::Error::other);
        let start = offset(self.rows.len())?;
        append(&key, &mut self.rows)?;
        append(&payload, &mut self.rows)?;
        self.index.push(Entry { prefix: prefix(key.as_bytes()), start, end: offset(self.rows.len())? });
        self.len += 1;
        if self.rows.len() + size_of_val(&self.index[..]) >= self.run_bytes { self.end_run() } else { Ok(()) }
    }

    /// All rows by the bytes of their keys, as SQLite orders text; equal keys stay in the order pushed.
    /// A chunk has at most `max_rows` rows, and fewer if they are large.
    pub fn chunks(&mut self, max_rows: usize) -> io::Result<impl Iterator<Item = io::Result<Vec<(String, P)>>>> {
        self.end_run()?;
        (self.rows, self.index) = Default::default();
        let buffer = (self.run_bytes / self.runs.len()).clamp(1 << 10, 64 << 10);
        let file = Arc::new(Mutex::new(&mut self.file));
        let run = |range| Run(BufReader::with_capacity(buffer, Section { file: file.clone(), range }));
        let mut merge = Merge::new(self.runs.iter().cloned().map(run).collect())?;
        Ok(std::iter::from_fn(move || merge.chunk(max_rows.max(1)).transpose()))
    }

    fn end_run(&mut self) -> io::Result<()> {
        let key = |entry: &Entry| {
            let (length, rest) = self.rows[entry.start as usize..].split_first_chunk().expect("a row has a length");
            (&rest[..u32::from_le_bytes(*length) as usize], entry.start)
        };
        self.index.sort_unstable_by(|a, b| a.prefix.cmp(&b.prefix).then_with(|| key(a).cmp(&key(b))));
        let start = self.file.seek(SeekFrom::End(0))?;
        let mut writer = BufWriter::with_capacity(64 << 10, &mut self.file);
        for entry in self.index.drain(..) {
            writer.write_all(&self.rows[entry.start as usize..entry.end as usize])?;
        }
        writer.flush()?;
        self.runs.push(start..start + self.rows.len() as u64);
        self.rows.clear();
        Ok(())
    }
}

fn append(field: &impl Payload, rows: &mut Vec<u8>) -> io::Result<()> {
    let start = rows.len() + LENGTH_BYTES;
    rows.resize(start, 0);
    field.write_to(rows);
    let length = u32::try_from(rows.len() - start).map_err(io::Error::other)?;
    rows[start - LENGTH_BYTES..start].copy_from_slice(&length.to_le_bytes());
    Ok(())
}

fn prefix(key: &[u8]) -> u64 {
    u64::from_be_bytes(std::array::from_fn(|at| key.get(at).copied().unwrap_or(0)))
}

struct Merge<'a> {
    runs: Vec<Run<'a>>,
    /// The next key of each run. Its payload is read only when its turn comes, since it may be large.
    heads: BinaryHeap<Reverse<Head>>,
}

/// A key's prefix, the key, and the number of its run.
type Head = (u64, String, usize);

impl<'a> Merge<'a> {
    fn new(mut runs: Vec<Run<'a>>) -> io::Result<Self> {
        let heads = runs.iter_mut().enumerate().filter_map(|(number, run)| run.head(number).transpose());
        Ok(Self { heads: heads.collect::<io::Result<_>>()?, runs })
    }

    fn chunk<P: Payload>(&mut self, max_rows: usize) -> io::Result<Option<Vec<(String, P)>>> {
        let (mut rows, mut bytes) = (Vec::new(), 0);
        while rows.len() < max_rows
            && bytes < CHUNK_BYTES
            && let Some(mut least) = self.heads.peek_mut()
        {
            let number = least.0.2;
            let (payload, length) = self.runs[number].field::<P>()?;
            let Reverse((_, key, _)) = match self.runs[number].head(number)? {
                Some(next) => std::mem::replace(&mut *least, next),
                None => PeekMut::pop(least),
            };
            bytes += size_of::<(String, P)>() + key.len() + length;
            rows.push((key, payload));
        }
        Ok((!rows.is_empty()).then_some(rows))
    }
}

struct Run<'a>(BufReader<Section<'a>>);

impl Run<'_> {
    fn head(&mut self, number: usize) -> io::Result<Option<Reverse<Head>>> {
        if self.0.fill_buf()?.is_empty() {
            return Ok(None);
        }
        let (key, _) = self.field::<String>()?;
        Ok(Some(Reverse((prefix(key.as_bytes()), key, number))))
    }

    /// The next field, and its length.
    fn field<T: Payload>(&mut self) -> io::Result<(T, usize)> {
        let mut length = [0; LENGTH_BYTES];
        self.0.read_exact(&mut length)?;
        let length = u32::from_le_bytes(length) as usize;
        let value = if let Some(bytes) = self.0.buffer().get(..length) {
            let value = T::from_bytes(bytes);
            self.0.consume(length);
            value
        } else {
            let mut bytes = vec![0; length];
            self.0.read_exact(&mut bytes)?;
            T::from_bytes(&bytes)
        };
        value.map(|value| (value, length)).ok_or_else(|| io::ErrorKind::InvalidData.into())
    }
}

/// What is still unread of one run in the shared file.
struct Section<'a> {
    file: Arc<Mutex<&'a mut SpooledTempFile>>,
    range: Range<u64>,
}

impl Read for Section<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut file = self.file.lock();
        file.seek(SeekFrom::Start(self.range.start))?;
        let read = (&mut **file).take(self.range.end - self.range.start).read(buffer)?;
        self.range.start += read as u64;
        Ok(read)
    }
}
