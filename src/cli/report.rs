//! `report` and `doctor`.

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;

use serde_json::json;

use super::terminal::lay_out;
use super::{Global, output};
use crate::client::{Result, Verdict};
use crate::insight::doctor::{self, Finding};
use crate::insight::page;
use crate::insight::report::{By, SpendReport};
use crate::insight::table::Tone;
use crate::time::{Time, parse_moment};

/// Shows what spent the budget, what was wasted, and what was saved
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  eke report --by caller --since 1h\n  eke report --by endpoint\n  eke report --by day --since 1month --html report.html"
)]
pub struct ReportArgs {
    /// What to sum the spend by
    #[arg(long, value_enum, default_value_t)]
    by: By,
    /// Leaves out what is older than this duration or time; default: nothing
    #[arg(long, value_name = "DURATION", value_parser = |text: &str| parse_moment(text, |ago| Time::now() - ago))]
    since: Option<Time>,
    /// Writes it to this file instead, as one page with charts; - is standard output
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

/// Says what is wrong, or about to be, and what to do. Exits 1 on a finding
#[derive(clap::Args)]
#[command(after_help = "Example:\n  eke doctor --json")]
pub struct DoctorArgs {}

impl ReportArgs {
    pub fn run(self, global: &Global) -> Result<Verdict> {
        let (client, mut out) = (global.reader_of(global.load()?)?, io::stdout());
        let report = SpendReport::gather(&client.store, self.by, self.since, Time::now())?;
        if let Some(path) = &self.html {
            let html = page::report(&client.store, &client.config, &report)?;
            if path.as_os_str() == "-" {
                return Ok(out.write_all(html.as_bytes()).map(|()| Verdict::Done)?);
            }
            output::ensure_not_own(path, &client.config)?;
            fs::write(path, html).map_err(|error| output::unwritable(path, error))?;
            return global.done(&json!(report), &format!("wrote {}", path.display()));
        }
        if global.json {
            writeln!(out, "{}", json!(report))?;
        } else {
            writeln!(out, "{}", report.headline())?;
            report.tables().into_iter().try_for_each(|table| writeln!(out, "\n{}", lay_out(table, "  ").join("\n")))?;
        }
        Ok(Verdict::Done)
    }
}

impl DoctorArgs {
    pub fn run(self, global: &Global) -> Result<Verdict> {
        let client = global.reader_of(global.load()?)?;
        let findings = doctor::findings(&client.store, &client.config, Time::now())?;
        if findings.is_empty() {
            return global.done(&json!({ "findings": [] }), "no findings");
        }
        let text = match global.json {
            true => format!("{}\n", json!({ "findings": findings })),
            false => findings.iter().map(tell).collect::<Vec<_>>().join("\n"),
        };
        // The exit status must tell of the findings, also when the reader has left.
        io::stdout().write_all(text.as_bytes()).ok();
        Ok(Verdict::NeedsPerson)
    }
}

fn tell(finding: &Finding) -> String {
    let tone = if finding.kind.is_stoppage() { Tone::Bad } else { Tone::Warning };
    format!("{}\n  {}\n", tone.paint(&finding.message), Tone::Plain.paint(&finding.advice))
}
