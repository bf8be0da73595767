//! `status`: the state of everything on one screen. What does not fit is counted, and the worst is what is shown.

use std::cmp::Reverse;
use std::io::{self, Write};

use console::Term;
use jiff::Timestamp;

use super::Global;
use super::terminal::{cut, lay_out};
use crate::client::{Result, Verdict};
use crate::insight::figures::{bar, count, number, percent, priced, relative};
use crate::insight::status::{HoldStatus, SourceStatus, Status, WindowStatus};
use crate::insight::table::Tone::{Bad, Faint, Plain, Strong, Warning};
use crate::insight::table::{Cell, Table, Tone, row};
use crate::store::Spent;
use crate::time::Time;

/// The least height of a screen, which is also assumed when the output is piped.
const ROWS: usize = 24;
const PIPE_COLUMNS: usize = 200;
const BAR: usize = 12;

/// Shows each account's windows, the queue, the holds and what has been spent
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  eke status\n  watch --color eke status\n  eke status --json | jq .holds")]
pub struct StatusArgs {
    /// Shows every row in full, and not only what fits one screen
    #[arg(long)]
    all: bool,
}

impl StatusArgs {
    pub fn run(self, global: &Global) -> Result<Verdict> {
        let client = global.reader_of(global.load()?)?;
        let status = Status::gather(&client.store, &client.config, Time::now())?;
        if global.json {
            return global.report(&status);
        }
        let (rows, columns) = match Term::stdout().size_checked() {
            _ if self.all => (usize::MAX, usize::MAX),
            Some((rows, columns)) => (ROWS.max(usize::from(rows).saturating_sub(1)), columns.into()),
            None => (ROWS, PIPE_COLUMNS),
        };
        let lines: String = screen(&status, rows).iter().map(|line| cut(line, columns) + "\n").collect();
        io::stdout().write_all(lines.as_bytes())?;
        Ok(Verdict::Done)
    }
}

fn screen(status: &Status, height: usize) -> Vec<String> {
    let mut sections = vec![windows(status), queue(status), downloads(status), holds(status), spend(status)];
    sections.retain(|section| !section.rows.is_empty());
    // The screen's lines, less headings and gaps, go to the tables in turn, so a long one cannot push out the rest.
    let mut shares = vec![0; sections.len()];
    let longest = sections.iter().map(|section| section.rows.len()).max().unwrap_or(0);
    let wanted =
        (0..longest).flat_map(|row| sections.iter().enumerate().filter(move |(_, section)| row < section.rows.len()));
    wanted.take(height - 1 - 2 * sections.len()).for_each(|(place, _)| shares[place] += 1);

    let has_work = status.sources.iter().any(|source| source.queue.due() > 0) || !status.downloads.is_empty();
    let mut lines =
        vec![(if has_work && !status.worker.running { Warning } else { Strong }).paint(status.worker.words())];
    for (mut table, share) in sections.into_iter().zip(shares) {
        let hidden = if table.rows.len() > share { table.rows.drain(share - 1..).len() } else { 0 };
        lines.push(String::new());
        lines.extend(lay_out(table, ""));
        lines
            .extend((hidden > 0).then(|| Faint.paint(format!("and {} more; --all shows them", number(hidden as f64)))));
    }
    lines
}

fn windows(status: &Status) -> Table {
    let budgets = status.sources.iter().filter(|source| source.budget.is_some());
    let mut owners: Vec<_> = (status.accounts().map(|account| (&account.target, &account.hold, &account.windows[..])))
        .chain(budgets.map(|source| (&source.name, &source.hold, source.budget.as_slice())))
        .collect();
    let used = |window: &WindowStatus| if window.lapsed { 0 } else { window.used_percent.unwrap_or_default() as u64 };
    owners.sort_by_key(|(_, hold, windows)| {
        Reverse((hold.as_ref().map(|hold| (hold.needs_person, hold.end())), windows.iter().map(used).max()))
    });
    let mut rows = Vec::new();
    for (owner, hold, windows) in owners {
        let owner = hold.as_ref().map_or(Plain, HoldStatus::tone).cell(owner);
        rows.extend(windows.is_empty().then(|| vec![owner.clone(), Faint.cell("none read")]));
        let mut windows: Vec<_> = windows.iter().collect();
        windows.sort_by_key(|window| Reverse((window.spent_until, used(window))));
        rows.extend(windows.into_iter().map(|window| window_row(owner.clone(), window, status.at)));
    }
    Table::new(&["ACCOUNT", "WINDOW", "USED", "", "LEFT", "RESETS"], rows)
}

fn window_row(owner: Cell, window: &WindowStatus, now: Timestamp) -> Vec<Cell> {
    let figures = if window.lapsed { Faint } else { Plain };
    vec![
        owner,
        Plain.cell(window.title()),
        window.tone().cell(window.used_percent.map(|used| bar(used, BAR)).unwrap_or_default()),
        figures.figure(window.used_percent.map(percent).unwrap_or_default()),
        figures.figure(window.left().unwrap_or_default()),
        figures.cell(window.resets(now)),
    ]
}

fn queue(status: &Status) -> Table {
    let mut sources: Vec<&SourceStatus> = status.sources.iter().collect();
    sources.sort_by_key(|SourceStatus { hold, queue, spend, .. }| {
        Reverse((hold.is_some(), queue.failures > 0, queue.due(), queue.jobs(), spend.last_day.cost as u64))
    });
    let figure = |value: f64, tone: Tone| (if value == 0.0 { Faint } else { tone }).figure(number(value));
    let row = |SourceStatus { name, hold, queue, spend, .. }: &SourceStatus| {
        vec![
            hold.as_ref().map_or(Plain, HoldStatus::tone).cell(name),
            figure(queue.first_look.due as f64, Plain),
            figure(queue.refresh.due as f64, Plain),
            figure(queue.later() as f64, Plain),
            figure(queue.set_aside as f64, Warning),
            figure(queue.failures as f64, Bad),
            (if spend.last_hour.cost == 0.0 { Faint } else { Plain })
                .figure(priced(spend.last_hour.cost, spend.last_hour.money)),
        ]
    };
    let columns = ["SOURCE", "FIRST LOOK", "REFRESH", "LATER", "RETRYING", "FAILED", "COST, 1H"];
    Table::new(&columns, sources.into_iter().map(row))
}

fn downloads(status: &Status) -> Table {
    let mut downloads: Vec<_> = status.downloads.iter().collect();
    downloads.sort_by_key(|download| (!download.is_stalled(), download.error.is_none()));
    let rows = downloads.into_iter().map(|download| {
        let detail = download.error.as_ref().or(download.range.as_ref());
        let detail = detail.map(|detail| format!(": {detail}")).unwrap_or_default();
        let state = (if download.is_stalled() { Bad } else { Plain }).cell(format!("{}{detail}", download.state));
        row![download.label(), Plain.figure(download.progress()), download.cost, state]
    });
    Table::new(&["DOWNLOAD", "ITEMS", "COST", "STATE"], rows)
}

fn holds(status: &Status) -> Table {
    let mut holds: Vec<_> = status.holds.iter().collect();
    holds.sort_by_key(|hold| !hold.needs_person);
    let rows = holds.into_iter().map(|hold| {
        let ends = hold.until.map_or("on resume".into(), |until| relative(until, status.at));
        row![hold.tone().cell(&hold.target), ends, &*hold.reason]
    });
    Table::new(&["HOLD", "ENDS", "REASON"], rows)
}

/// A row for each api and no total, since each api counts cost in its own unit.
fn spend(status: &Status) -> Table {
    let mut apis: Vec<_> = status.apis.iter().collect();
    apis.sort_by_key(|api| Reverse(api.spend.last_day.requests));
    let rows = apis.into_iter().map(|api| {
        let about = if api.spend.estimated { "~" } else { "" };
        let span = |spent: Spent| {
            Plain.figure(format!("{about}{} in {}", priced(spent.cost, spent.money), count(spent.requests, "request")))
        };
        let slowed =
            api.slowed_rate().map(|rate| format!("throttles have slowed it to {}/s", number(rate))).unwrap_or_default();
        vec![Plain.cell(&api.name), span(api.spend.last_hour), span(api.spend.last_day), Warning.cell(slowed)]
    });
    Table::new(&["API", "COST, LAST HOUR", "COST, LAST DAY"], rows)
}
