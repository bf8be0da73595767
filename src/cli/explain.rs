//! `explain`: the answer first, and then the evidence for it.

use std::io::{self, Write};

use jiff::Timestamp;

use super::Global;
use super::terminal::align;
use crate::client::{ClientError, Result, Verdict};
use crate::config::Config;
use crate::input::check_key;
use crate::insight::explain::{AccountEvidence, Explanation, KeyExplanation, SourceExplanation, Standing, Topic, Why};
use crate::insight::figures::{count, moment, number, percent, relative};
use crate::insight::status::{QueueStatus, WindowStatus};
use crate::insight::table::Tone::{Bad, Faint, Good, Plain, Strong, Warning};
use crate::insight::table::{Cell, Tone};
use crate::time::{Time, human, seconds};

/// The most sources, accounts, or downloads of one source that are listed. `--json` has them all.
const MOST_SHOWN: usize = 10;

/// Says why work waits, until when, and on what evidence
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  eke explain\n  eke explain tasks PVTI_1\n  eke explain github/me")]
pub struct ExplainArgs {
    /// A source; or API, or API/ACCOUNT. Default: everything that waits
    source: Option<String>,
    /// One key of the source
    #[arg(allow_negative_numbers = true)]
    key: Option<String>,
}

impl ExplainArgs {
    pub fn run(self, global: &Global) -> Result<Verdict> {
        let config = global.load()?;
        let topic = self.topic(&config)?;
        let client = global.reader_of(config)?;
        let explanation = Explanation::gather(&client.store, &client.config, topic, Time::now())?;
        if global.json {
            return global.report(&explanation);
        }
        writeln!(io::stdout(), "{}", words(&explanation, topic).join("\n"))?;
        Ok(Verdict::Done)
    }

    /// A source outranks an api of the same name.
    fn topic(&self, config: &Config) -> Result<Topic<'_>> {
        let Some(name) = &self.source else { return Ok(Topic::Everything) };
        if let Some(key) = &self.key {
            check_key(key).map_err(ClientError::Usage)?;
            return Ok(Topic::Key(config.source_place(name)?, key));
        }
        let sources = config.sources.iter().enumerate();
        let mut known: Vec<_> = sources.map(|(place, source)| (source.name.clone(), Topic::Source(place))).collect();
        for (api_place, api) in config.apis.iter().enumerate() {
            known.push((api.name.clone(), Topic::Api(api_place)));
            for (place, account) in api.accounts.iter().enumerate() {
                known.push((format!("{}/{}", api.name, account.name), Topic::Account(api_place, place)));
            }
        }
        Ok(known[config.place_of("source, api or account", name, known.iter().map(|(name, _)| name.as_str()))?].1)
    }
}

fn words(explanation: &Explanation, topic: Topic) -> Vec<String> {
    let Explanation { at, why, key, sources, accounts, .. } = explanation;
    let mut facts = Facts { rows: Vec::new(), now: *at };
    let mut lines = Vec::new();
    let headline = |name: &str, state, summary| format!("{}: {}", tone(state).paint(name), Plain.paint(summary));
    match (topic, key) {
        (_, Some(key)) => {
            lines.push(headline(&format!("{} {:?}", sources[0].name, key.key), why.state, &why.summary));
            facts.key(key);
        }
        (Topic::Source(_), _) => lines.push(headline(&sources[0].name, why.state, &why.summary)),
        (Topic::Account(..), _) => lines.push(Strong.paint(&why.summary)),
        _ => {
            let is_notable = |it: &&SourceExplanation| {
                it.why.state != Standing::Idle || it.why.hold.is_some() || it.queue.failures > 0
            };
            let notable: Vec<_> = sources.iter().filter(is_notable).collect();
            lines.extend(notable.iter().take(MOST_SHOWN).map(|it| headline(&it.name, it.why.state, &it.why.summary)));
            lines.extend(more(notable.len(), "source").map(|more| Faint.paint(more)));
            lines.extend(notable.is_empty().then(|| Strong.paint(&why.summary)));
            notable.iter().take(MOST_SHOWN).for_each(|source| facts.source(source));
        }
    }
    // An answer that needs no request needs no account.
    if key.as_ref().is_none_or(|key| key.job.is_some()) {
        if let Topic::Source(_) | Topic::Key(..) = topic {
            facts.source(&sources[0]);
        }
        let shown: Vec<_> = accounts.iter().filter_map(|account| bearing(account, topic, why)).collect();
        shown.iter().take(MOST_SHOWN).for_each(|account| facts.account(account));
        if let Some(more) = more(shown.len(), "account") {
            facts.add("", Faint, more);
        }
        if !matches!(topic, Topic::Source(_)) || why.state != Standing::Idle {
            facts.add("worker", Plain, explanation.worker.words());
        }
    }
    lines.extend((!facts.rows.is_empty()).then(String::new));
    lines.extend(align(&facts.rows).into_iter().map(|line| format!("  {line}")));
    lines
}

/// The part of an account's evidence that is worth showing. For a question about work, that is the windows that hold
/// the work or, while it goes on, those that it draws on.
fn bearing(account: &AccountEvidence, topic: Topic, why: &Why) -> Option<AccountEvidence> {
    let mut account = account.clone();
    match topic {
        Topic::Api(_) | Topic::Account(..) => {}
        Topic::Source(_) | Topic::Key(..) if matches!(why.state, Standing::Working | Standing::Paced) => {
            account.windows.retain(|window| !window.lapsed);
        }
        _ if account.hold.is_some() => account.windows.retain(|window| window.spent_until.is_some()),
        _ => return None,
    }
    Some(account)
}

fn more(total: usize, noun: &str) -> Option<String> {
    (total > MOST_SHOWN)
        .then(|| format!("and {}; --json has them all", count(total - MOST_SHOWN, &format!("more {noun}"))))
}

fn tone(state: Standing) -> Tone {
    match state {
        Standing::Failed | Standing::Stalled => Bad,
        Standing::Held | Standing::NoWorker | Standing::Retrying => Warning,
        Standing::Paced | Standing::Working | Standing::Fresh => Good,
        Standing::Scheduled | Standing::Idle => Strong,
    }
}

/// Labelled lines of evidence.
struct Facts {
    rows: Vec<Vec<Cell>>,
    now: Timestamp,
}

impl Facts {
    fn add(&mut self, label: &str, tone: Tone, fact: String) {
        self.rows.push(vec![Faint.cell(label), tone.cell(fact)]);
    }

    fn key(&mut self, KeyExplanation { answer, job, failure, .. }: &KeyExplanation) {
        if let Some(answer) = answer {
            let expiry = if answer.stale { "expired" } else { "expires" };
            let (fetched, expires) = (moment(answer.fetched_at, self.now), relative(answer.expires_at, self.now));
            self.add("answer", Plain, format!("{}, fetched {fetched}; it {expiry} {expires}", answer.status));
        }
        let Some(job) = job else { return };
        let (lane, weight) = (job.lane.replace('_', " "), number(job.weight as f64));
        self.add("job", Plain, format!("{lane}, weight {weight}, due {}", moment(job.due_at, self.now)));
        if job.set_aside {
            self.add("", Warning, format!("set aside, with {} used", count(job.attempts, "attempt")));
        } else if job.waited_for {
            self.add("ahead", Plain, "someone waits for it, so it goes before the rest of the queue".into());
        }
        if let Some(ahead) = job.ahead {
            let (ahead, share) = (count(ahead, "job"), percent(job.lane_percent));
            self.add("ahead", Plain, format!("about {ahead} of its lane, which gets {share} of the source's lookups"));
        }
        job.error.iter().chain(failure).take(1).for_each(|error| self.add("error", Bad, error.clone()));
    }

    fn source(&mut self, SourceExplanation { name, queue, budget, downloads, why }: &SourceExplanation) {
        if queue.jobs() + queue.failures > 0 {
            self.add("queue", Plain, format!("{name}: {}", jobs(queue)));
        }
        for open in downloads.iter().take(MOST_SHOWN) {
            let (download, pages) = (&open.download, count(open.download.pages, "page"));
            let (name, items, cost) = (download.label(), download.progress(), number(download.cost));
            self.add("download", Plain, format!("{name}: {items} items in {pages}, at a cost of {cost}"));
            if let Some(range) = &download.range {
                self.add("", Faint, format!("it asks for the range {range}"));
            }
            if open.why != *why {
                self.add("", tone(open.why.state), open.why.summary.clone());
            }
        }
        if let Some(more) = more(downloads.len(), "download") {
            self.add("", Faint, more);
        }
        if let Some(budget) = budget {
            self.add("source", Plain, name.clone());
            self.window(budget);
        }
    }

    fn account(&mut self, AccountEvidence { target, hold, windows }: &AccountEvidence) {
        match hold {
            None => self.add("account", Good, format!("{target} may send")),
            Some(hold) => {
                self.add("account", hold.tone(), hold.words(target, self.now));
                if !hold.kind.is_derived() {
                    self.add("", Plain, format!("  since {}: {}", moment(hold.since, self.now), hold.reason));
                }
            }
        }
        windows.iter().for_each(|window| self.window(window));
    }

    fn window(&mut self, window: &WindowStatus) {
        let length = window.length_seconds.map(|length| format!(" ({})", human(seconds(length)))).unwrap_or_default();
        let basis = match window.declared {
            true => "as eke counts from its ledger".into(),
            false => format!("read {}", moment(window.observed_at, self.now)),
        };
        let tone = if window.spent_until.is_some() { Warning } else { Plain };
        self.add("", tone, format!("  window {}{length}: {}, {basis}", window.title(), window.figures()));
        window.notes(self.now).into_iter().for_each(|note| self.add("", Plain, format!("    {note}")));
    }
}

fn jobs(queue: &QueueStatus) -> String {
    let parts = [
        (queue.first_look.due, "due for a first look"),
        (queue.refresh.due, "due for a refresh"),
        (queue.later(), "due later"),
        (queue.set_aside, "set aside after a failure"),
        (queue.failures, "given up"),
    ];
    let parts =
        parts.iter().filter(|(jobs, _)| *jobs > 0).map(|(jobs, what)| format!("{} {what}", number(*jobs as f64)));
    parts.collect::<Vec<_>>().join(", ")
}
