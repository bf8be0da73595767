//! `download`, and its progress bar.

use std::path::PathBuf;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use serde_json::json;

use super::{Global, say, signals};
use crate::client::{ChildReport, Client, ClientError, Descendant, Downloading, Result, Start, Verdict, usage};
use crate::input;
use crate::insight::figures::{count, number};
use crate::logging::escape_controls;
use crate::policy::PassState;
use crate::time::{SECOND, Time};

/// Fetches a whole collection and its children, page by page, going on where the last pass stopped
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  eke download issues rust-lang/rust rust-lang/cargo\n  eke download board --full --no-wait"
)]
pub struct DownloadArgs {
    /// A source that has a download, as [source.NAME] names it in the config
    source: String,
    /// The collections to fetch. Each fills {scope} in the request. Default: the source's `scopes`
    #[arg(value_name = "SCOPE")]
    scopes: Vec<String>,
    /// Reads scopes from a file, one a line; - is standard input
    #[arg(long, value_name = "FILE")]
    file: Option<PathBuf>,
    /// Fetches everything, even if the last pass is within ttl or `since` would fetch only changes
    #[arg(long)]
    full: bool,
    /// Gives up an unfinished pass, and begins at the first page
    #[arg(long)]
    restart: bool,
    /// Only queues the pass for the worker
    #[arg(long)]
    no_wait: bool,
    /// Gives up unfinished passes, of all scopes if none is named, and begins none. Their items stay
    #[arg(long, conflicts_with_all = ["full", "restart", "no_wait"])]
    cancel: bool,
}

impl DownloadArgs {
    pub fn run(mut self, global: &Global) -> Result<Verdict> {
        if let Some(file) = &self.file {
            input::list(input::open(file)?, |scope| {
                self.scopes.push(scope);
                Ok::<_, ClientError>(())
            })?;
            // With no scope, those of the config would be downloaded or cancelled.
            if self.scopes.is_empty() {
                return Err(ClientError::Usage(format!("{} names no scope; put one on each line", file.display())));
            }
        }
        if self.cancel {
            let cancelled = global.client_for(&self.source)?.cancel_download(&self.source, &self.scopes)?;
            return global
                .done(&json!({ "cancelled": cancelled }), &format!("cancelled {}", count(cancelled, "download")));
        }
        let check = |config: &_, source: &_| usage::own_scopes(config, source, &self.scopes).map(drop);
        let ((client, ()), began) = (global.client_after(&self.source, check)?, Time::now());
        signals::raise(&client.interrupt)?;
        let mut downloading =
            client.download(&self.source, &self.scopes, Start { is_full: self.full, is_restart: self.restart })?;
        let mut waiter = client.waiter();
        if !self.no_wait {
            let bar = ProgressBar::no_length().with_position(downloading.passes.iter().map(|pass| pass.items).sum());
            bar.reset_eta();
            let waited = downloading.await_end(&mut waiter, |downloading| show(&bar, downloading));
            bar.finish_and_clear();
            waited?;
        }
        waiter.dismiss();
        let mut worst = Verdict::Done;
        for pass in &downloading.passes {
            let (verdict, reason) = match pass.state {
                PassState::Running if self.no_wait => (Verdict::Done, None),
                _ => downloading.verdict(pass),
            };
            let name = pass.name(&self.source);
            let (items, pages) = (count(pass.items, "item"), count(pass.pages, "page"));
            let figures = format!("{items} in {pages}, at a cost of {}", number(pass.cost));
            let words = match pass.finished_at {
                Some(at) if at + Duration::from_millis(1) < began => {
                    format!("{name} is fresh from {at}: {figures}; --full fetches it again")
                }
                Some(_) => format!("downloaded {name}: {figures}"),
                None => format!("{name} so far: {figures}"),
            };
            let json = json!({
                "id": pass.id, "source": self.source, "scope": Some(&pass.scope).filter(|scope| !scope.is_empty()),
                "state": pass.state.to_string(), "pages": pass.pages, "items": pass.items, "total": pass.total,
                "cost": pass.cost, "reason": reason,
            });
            global.done(&json, &words)?;
            reason.inspect(|reason| say(&format!("{name}: {reason}")));
            worst = worst.max(verdict);
        }
        waiter.finish()?;
        for child in downloading.children() {
            worst = worst.max(self.report(global, &client, child)?);
        }
        Ok(worst)
    }

    /// One line for a descendant, however many scopes it has.
    fn report(&self, global: &Global, client: &Client, child: &Descendant) -> Result<Verdict> {
        let ChildReport { mut verdict, queued, failed, mut reason } = child.report(&client.store)?;
        if self.no_wait && failed == 0 {
            (verdict, reason) = (Verdict::Done, None);
        }
        let (name, harvest) = (child.name(), child.harvest);
        let (items, requests) = (count(harvest.items, "item"), count(harvest.requests, "request"));
        let mut words = match harvest.requests {
            0 => format!("{name}: nothing fetched"),
            _ => format!("{name}: {items} in {requests}, at a cost of {}", number(harvest.cost)),
        };
        for (amount, state) in [(harvest.missing, "not found"), (queued, "queued"), (failed, "failed")] {
            words.extend((amount > 0).then(|| format!("; {} {state}", count(amount, child.unit()))));
        }
        let state = match (failed, queued) {
            (0, 0) => PassState::Done,
            (0, _) => PassState::Running,
            _ => PassState::Stalled,
        };
        let json = json!({
            "source": name, "state": state.to_string(), "requests": harvest.requests, "items": harvest.items,
            "cost": harvest.cost, "missing": harvest.missing, "queued": queued, "failed": failed, "reason": reason,
        });
        global.done(&json, &words)?;
        reason.as_deref().map(say);
        Ok(verdict)
    }
}

fn show(bar: &ProgressBar, downloading: &Downloading) {
    let (passes, children) = (&downloading.passes, downloading.children());
    // How many children there are is known only when their parents have come.
    let total = passes.iter().try_fold(0, |sum: u64, pass| Some(sum.saturating_add(pass.total?)));
    let total = total.filter(|_| children.is_empty());
    let template = match total {
        Some(_) => "{bar:30} {human_pos} of {human_len} items, {eta} left, {wide_msg}",
        None => "{spinner} {human_pos} items, {wide_msg}",
    };
    bar.set_style(ProgressStyle::with_template(template).expect("the template is valid"));
    total.inspect(|total| bar.set_length(*total));
    let harvests = || children.iter().map(|child| child.harvest);
    let cost: f64 = passes.iter().map(|pass| pass.cost).chain(harvests().map(|harvest| harvest.cost)).sum();
    let mut message = format!("cost {}", number(cost));
    let mut waits = downloading.limit.wait.iter().chain(children.iter().flat_map(|child| &child.limit.wait));
    message.extend(waits.find(|wait| wait.hold.until > Time::now() + SECOND).map(|wait| format!("; {wait}")));
    message.extend(children.iter().map(|child| format!("; {} {}", child.name(), number(child.harvest.items as f64))));
    bar.set_message(escape_controls(&message));
    bar.set_position(passes.iter().map(|pass| pass.items).chain(harvests().map(|harvest| harvest.items)).sum());
}
