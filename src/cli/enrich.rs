//! `enrich`, its progress bar and its output file.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use flate2::Compression;
use flate2::write::GzEncoder;
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::json;

use super::output::ensure_not_own;
use super::{Global, say, signals};
use crate::client::{ClientError, Enrich, Enriched, Enriching, OutputDraft, Result, Select, Sheet, Verdict};
use crate::config::Config;
use crate::input;
use crate::insight::figures::count;
use crate::logging::escape_controls;
use crate::time::{SECOND, Time, parse_duration};

/// Gives a file's rows back with columns from each one's answer, fetching what is not fresh
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  \
    eke enrich places shops.csv --select 'lat=$.lat' --select 'lon=$.lon' --output located.csv\n  \
    eke enrich answers prompts.jsonl --column custom_id --wait 1d > answers.jsonl")]
pub struct EnrichArgs {
    /// The source in which to look each row up, as [source.NAME] names it in the config
    source: String,
    /// The rows, as CSV, JSON Lines or a JSON array; - is standard input
    file: PathBuf,
    /// The column that holds the key. Default: the key is made from the fields that the lookup names
    #[arg(long, value_name = "KEY")]
    column: Option<String>,
    /// Adds a column with what stands at this JSONPath of the answer. Default: body=$
    #[arg(long, value_name = "NAME=PATH")]
    select: Vec<Select>,
    /// Writes here, and only once no row is pending. Default: standard output
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Waits this long at most for quota or for the vendor. At a longer wait it stops, and can be run again later
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, default_value = "1m")]
    wait: Duration,
    /// An answer is fresh up to this age, whatever its ttl
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    max_age: Option<Duration>,
}

impl EnrichArgs {
    pub fn run(self, global: &Global) -> Result<Verdict> {
        let config = global.load()?;
        let source = config.source(&self.source)?;
        let sheet = Sheet::open(input::open(&self.file)?, source, self.column.as_deref(), self.select)?;
        let output = self.output.filter(|path| path != Path::new("-"));
        let output = output.map(|path| OutputFile::new(path, &config)).transpose()?;
        let client = global.client_of(config.clone())?;

        let template = "{bar:30} {human_pos} of {human_len} keys, {eta} left {wide_msg}";
        let bar = ProgressBar::no_length().with_style(ProgressStyle::with_template(template).expect("it is valid"));
        let (mut waiter, terms) = (client.waiter(), Enrich { patience: self.wait, max_age: self.max_age });
        let mut draft = client.draft(&self.source, sheet, terms)?;
        signals::raise(&client.interrupt)?;
        let waited = draft.fetch(&mut waiter, |progress| show(&bar, progress));
        bar.finish_and_clear();
        // The answers that are in flight are paid for, and may complete the output.
        waited.and(waiter.finish())?;

        let Enriched { rows, failed, pending, verdict, reason } = match &output {
            Some(output) => output.write(draft)?,
            None => draft.write(io::stdout().lock())?,
        };
        reason.as_deref().map(say);
        if rows == 0 {
            log::warn!("{} has no rows, so nothing was enriched", self.file.display());
        }
        if failed > 0 {
            say(&format!("{} failed; `eke retry {}` asks for them again", count(failed, "row"), self.source));
        }
        if pending > 0 {
            let unwritten = output.as_ref().map(|output| format!(", so {} was not written", output.0.display()));
            let (rows, unwritten) = (count(pending, "row"), unwritten.unwrap_or_default());
            say(&format!("{rows} had no fresh answer yet{unwritten}; run this again to go on"));
        }
        if output.is_some() {
            let json = json!({ "rows": rows, "failed": failed, "pending": pending });
            global.done(&json, &format!("enriched {} of {}", rows - failed - pending, count(rows, "row")))?;
        }
        Ok(verdict)
    }
}

fn show(bar: &ProgressBar, Enriching { total, done, wait }: &Enriching) {
    let wait = wait.as_ref().filter(|wait| wait.hold.until > Time::now() + SECOND);
    bar.set_message(wait.map(|wait| escape_controls(&wait.to_string())).unwrap_or_default());
    bar.set_length(*total);
    bar.set_position(*done);
}

/// A file that appears whole or not at all.
struct OutputFile(PathBuf);

impl OutputFile {
    /// Refuses a place that cannot be written, before anything is paid for.
    fn new(path: PathBuf, config: &Config) -> Result<OutputFile> {
        ensure_not_own(&path, config)?;
        let output = OutputFile(path.canonicalize().unwrap_or_else(|_| path.clone()));
        let checked = match fs::metadata(&path) {
            Ok(old) if !old.is_file() => Err(io::Error::new(ErrorKind::InvalidInput, "it is not a plain file")),
            _ => tempfile::tempfile_in(output.folder()),
        };
        let refuse = |error| ClientError::Usage(format!("--output {} cannot be written: {error}", path.display()));
        checked.map(|_| output).map_err(refuse)
    }

    fn folder(&self) -> &Path {
        self.0.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
    }

    fn write(&self, draft: OutputDraft) -> Result<Enriched> {
        let permissions = fs::metadata(&self.0).map_or(Permissions::from_mode(0o666), |old| old.permissions());
        let mut file = tempfile::Builder::new().permissions(permissions).tempfile_in(self.folder())?;
        let enriched = if self.0.extension().is_some_and(|extension| extension == "gz") {
            let mut packed = GzEncoder::new(&mut file, Compression::default());
            let enriched = draft.write(&mut packed)?;
            packed.finish().map(|_| enriched)?
        } else {
            draft.write(&mut file)?
        };
        if enriched.pending == 0 {
            file.as_file().sync_all()?;
            file.persist(&self.0).map_err(io::Error::from)?;
        }
        Ok(enriched)
    }
}
