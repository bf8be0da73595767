//! `enqueue`, `import` and `export`: keys and items in bulk.

use std::io;
use std::path::PathBuf;

use serde_json::json;

use super::Global;
use super::rows::FieldArgs;
use crate::client::{ExportFormat, Feed, Keys, Result, Select, Verdict, usage};
use crate::config::Path;
use crate::input;
use crate::insight::figures::count;
use crate::time::{Time, parse_moment};

/// Queues keys for the worker. A key whose answer is still fresh causes no request
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  eke enqueue tasks PVTI_1 PVTI_2\n  eke enqueue addresses --file seen.csv --column address,count"
)]
pub struct EnqueueArgs {
    /// The source in which to look the keys up, as [source.NAME] names it in the config
    source: String,
    /// The ids of the items to fetch
    #[arg(value_name = "KEY", required_unless_present_any = ["file", "field"], allow_negative_numbers = true)]
    keys: Vec<String>,
    #[command(flatten)]
    fields: FieldArgs,
    /// Reads keys from a file: one a line, or rows with the lookup's fields; - is standard input
    #[arg(long, conflicts_with = "field")]
    file: Option<PathBuf>,
    /// The file is CSV or JSON, with its keys, and perhaps weights, in these columns
    #[arg(long, value_name = "KEY[,WEIGHT]", requires = "file")]
    column: Option<String>,
    /// Heavier keys go first. It multiplies the weights in a file
    #[arg(long, value_name = "N", default_value = "1", value_parser = input::weight, allow_negative_numbers = true)]
    weight: u64,
    /// Fetches even what is fresh or in flight, for when you know that it has changed
    #[arg(long)]
    force: bool,
    /// Fetches them no sooner than this time (UTC unless it has an offset), or this long from now
    #[arg(long, value_name = "TIME", value_parser = due)]
    at: Option<Time>,
}

/// Turns a vendor's bulk feed, CSV or JSON, into fresh items at no cost
#[derive(clap::Args)]
#[command(after_help = "Example:\n  eke import addresses blocklist.csv --column address")]
pub struct ImportArgs {
    /// The source that gets the items, as [source.NAME] names it in the config
    source: String,
    /// A row for each item, as CSV, JSON Lines or a JSON array; - is standard input
    file: PathBuf,
    /// The column that holds the key. Default: where the source's `key` points
    #[arg(long, value_name = "KEY")]
    column: Option<String>,
    /// The file is one JSON document, with its items at this JSONPath
    #[arg(long, value_name = "PATH")]
    items: Option<Path>,
}

/// Prints a source's items, in the order in which they last changed
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  eke export tasks --format csv > tasks.csv\n  eke export tasks --after 1200    only what has changed since"
)]
pub struct ExportArgs {
    /// The source whose items to print, as [source.NAME] names it in the config
    source: String,
    /// Prints only what has changed since the line that had this seq
    #[arg(long, value_name = "SEQ", default_value = "0", value_parser = seq, allow_negative_numbers = true)]
    after: i64,
    /// Prints JSON Lines or CSV
    #[arg(long, value_enum, default_value = "jsonl", ignore_case = true)]
    format: ExportFormat,
    /// Prints only found items, each as its key and such columns from its body
    #[arg(long, value_name = "NAME=PATH")]
    select: Vec<Select>,
}

fn seq(text: &str) -> Result<i64, &'static str> {
    text.trim().parse().map_err(|_| "write a whole number: the seq of the last line that you have read, or 0")
}

fn due(text: &str) -> Result<Time, String> {
    parse_moment(text, |duration| Time::now() + duration)
}

impl EnqueueArgs {
    pub fn run(self, global: &Global) -> Result<Verdict> {
        let (client, keys) = global.client_after(&self.source, |config, source| {
            usage::lookup(source)?;
            let mut keys = Keys::new(config, self.weight);
            self.fields.with_keys(source, self.keys)?.into_iter().try_for_each(|asked| keys.add_asked(asked))?;
            if let Some(file) = &self.file {
                keys.read(input::open(file)?, source, self.column.as_deref())?;
            }
            Ok(keys)
        })?;
        let given = client.enqueue(&self.source, keys, self.force, self.at)?;
        global.done(&json!({ "keys": given }), &format!("enqueued {}", count(given, "key")))
    }
}

impl ImportArgs {
    pub fn run(self, global: &Global) -> Result<Verdict> {
        let (client, feed) = global.client_after(&self.source, |config, source| {
            Feed::read(config, source, input::open(&self.file)?, self.column.as_deref(), self.items.as_ref())
        })?;
        let rows = client.import(&self.source, feed)?;
        if rows == 0 {
            log::warn!("{} has no rows, so nothing was imported; did its download fail?", self.file.display());
        }
        global.done(&json!({ "items": rows }), &format!("imported {}", count(rows, "item")))
    }
}

impl ExportArgs {
    pub fn run(self, global: &Global) -> Result<Verdict> {
        let config = global.load()?;
        config.source(&self.source)?;
        let client = global.reader_of(config)?;
        // A file takes large writes faster than the small chunks that the feed comes in.
        let out = &mut io::BufWriter::with_capacity(256 << 10, io::stdout().lock());
        if self.select.is_empty() {
            client.export(&self.source, self.after, u64::MAX, self.format, out)?;
        } else {
            client.export_selected(&self.source, self.after, self.select, self.format, out)?;
        }
        Ok(Verdict::Done)
    }
}
