//! Answers `eke explain`: why work waits, until when, and on what evidence, for everything or for one api, account,
//! source or key.

mod key;
mod why;

use jiff::Timestamp;
use serde::Serialize;

pub use key::KeyExplanation;
pub use why::{Standing, Why};

use super::figures::{count, stamp};
use super::status::{DownloadStatus, HoldStatus, QueueStatus, WindowStatus, WorkerStatus, review, reviewed_state};
use crate::config::Config;
use crate::policy::{Route, State};
use crate::store::{Result, Store};
use crate::time::Time;
use why::{Explainer, QueuedWork};

/// What to explain. The numbers are indexes into the config.
#[derive(Clone, Copy, Debug)]
pub enum Topic<'a> {
    Everything,
    Api(usize),
    Account(usize, usize),
    Source(usize),
    Key(usize, &'a str),
}

#[derive(Clone, Debug, Serialize)]
pub struct Explanation {
    pub at: Timestamp,
    /// The answer. If the topic covers several sources, it is that of the worst.
    #[serde(flatten)]
    pub why: Why,
    pub worker: WorkerStatus,
    pub key: Option<KeyExplanation>,
    /// The sources that the topic concerns, worst first.
    pub sources: Vec<SourceExplanation>,
    pub accounts: Vec<AccountEvidence>,
}

#[derive(Clone, Debug, Serialize)]
pub struct SourceExplanation {
    pub name: String,
    /// The worst of its lookups and its downloads.
    #[serde(flatten)]
    pub why: Why,
    pub queue: QueueStatus,
    pub budget: Option<WindowStatus>,
    pub downloads: Vec<DownloadExplanation>,
}

#[derive(Clone, Debug, Serialize)]
pub struct DownloadExplanation {
    pub download: DownloadStatus,
    #[serde(flatten)]
    pub why: Why,
}

#[derive(Clone, Debug, Serialize)]
pub struct AccountEvidence {
    pub target: String,
    pub hold: Option<HoldStatus>,
    pub windows: Vec<WindowStatus>,
}

impl Explanation {
    /// Opens one read transaction. Needs no token and no write lock.
    pub fn gather(store: &Store, config: &Config, topic: Topic, now: Time) -> Result<Explanation> {
        store.read(|| {
            let mut state = reviewed_state(store, config, now)?;
            let worker = WorkerStatus::of(config, &store.open_entries()?);
            let explainer = Explainer { store, state: &state, worker: &worker, now };
            let places = (0..config.sources.len()).filter(|place| topic.has_source(config, *place));
            let mut sources = places.map(|place| explainer.source(place)).collect::<Result<Vec<_>>>()?;
            sources.sort_by_key(|source| source.why.rank());
            let key = match topic {
                Topic::Key(place, key) => Some(explainer.key(place, key, &sources[0].queue)?),
                _ => None,
            };
            // The windows are shown as the topic's own next request meets them.
            if let Topic::Source(place) | Topic::Key(place, _) = topic {
                let (route, size) = explainer.next_request(place, &sources[0]);
                state.expect_need(route, state.need(route, size));
                let own = [Route::Lookup(place), Route::Page(place)].map(|route| state.track(route).partition);
                state.api_mut(route).accounts.iter_mut().for_each(|account| account.partitions.keep_only(&own));
                review(&mut state, now);
            }
            let accounts = evidence(&state, config, topic, now);
            let (key, key_why) = key.unzip();
            let why = key_why.unwrap_or_else(|| topic.why(&sources, &accounts, now));
            Ok(Explanation { at: stamp(now), why, worker, key, sources, accounts })
        })
    }
}

impl Topic<'_> {
    fn has_source(self, config: &Config, place: usize) -> bool {
        let source = &config.sources[place];
        match self {
            Topic::Everything => true,
            Topic::Api(api) => source.api == api,
            Topic::Account(api, account) => source.api == api && source.accounts.contains(&account),
            Topic::Source(asked) | Topic::Key(asked, _) => place == asked,
        }
    }

    fn has_account(self, config: &Config, api: usize, account: usize) -> bool {
        match self {
            Topic::Everything => true,
            Topic::Api(asked) => api == asked,
            Topic::Account(asked_api, asked) => (api, account) == (asked_api, asked),
            Topic::Source(source) | Topic::Key(source, _) => Topic::Account(api, account).has_source(config, source),
        }
    }

    fn why(self, sources: &[SourceExplanation], accounts: &[AccountEvidence], now: Time) -> Why {
        match (self, sources.first()) {
            (Topic::Account(..), _) => match accounts[0].hold.clone() {
                Some(hold) => Why::held(hold, now),
                None => Why::new(Standing::Idle, format!("{} may send", accounts[0].target)),
            },
            (Topic::Source(_), Some(source)) => source.why.clone(),
            (_, Some(worst)) if worst.why.state != Standing::Idle => {
                Why { summary: format!("{}: {}", worst.name, worst.why.summary), ..worst.why.clone() }
            }
            _ => Why::new(Standing::Idle, "nothing is queued".into()),
        }
    }
}

/// The account that is held longest comes first.
fn evidence(state: &State, config: &Config, topic: Topic, now: Time) -> Vec<AccountEvidence> {
    let mut accounts = Vec::new();
    for (api_place, api) in state.apis.iter().enumerate() {
        let asked = api.accounts.iter().enumerate().filter(|(place, _)| topic.has_account(config, api_place, *place));
        accounts.extend(asked.map(|(_, account)| AccountEvidence {
            target: account.name.clone(),
            hold: HoldStatus::on_account(api, account),
            windows: WindowStatus::of_account(account, now),
        }));
    }
    accounts.sort_by_key(|account| std::cmp::Reverse(account.hold.as_ref().map(HoldStatus::end)));
    accounts
}

impl Explainer<'_> {
    fn source(&self, place: usize) -> Result<SourceExplanation> {
        let source = &self.state.sources[place];
        let queue = QueueStatus::count(self.store, source, self.now)?;
        let downloads = (DownloadStatus::open(self.store, source)?.into_iter())
            .map(|download| Ok(DownloadExplanation { why: self.download(place, &download)?, download }))
            .collect::<Result<Vec<_>>>()?;
        let lookups = match queue.first_due_at {
            None => None,
            Some(due) => {
                let error =
                    if queue.due() == 0 { self.store.set_aside_error(source.target.id, due.into())? } else { None };
                let is_waited_for = self.store.has_waiters(source.target.id, self.now)?;
                Some(self.lookup(place, &queue, QueuedWork { due: due.into(), error: error.as_deref(), is_waited_for }))
            }
        };
        let worst =
            lookups.into_iter().chain(downloads.iter().map(|download| download.why.clone())).min_by_key(Why::rank);
        Ok(SourceExplanation {
            name: source.config.name.clone(),
            why: worst.unwrap_or_else(|| self.idle(place, &queue)),
            budget: WindowStatus::all(&source.target, source.target.memory.need, self.now).pop(),
            queue,
            downloads,
        })
    }

    fn download(&self, place: usize, download: &DownloadStatus) -> Result<Why> {
        let (route, error, name) = (Route::Page(place), download.error.as_deref(), download.name());
        Ok(match download.due_at {
            Some(due) => {
                let waiting = QueuedWork {
                    due: due.into(),
                    error,
                    is_waited_for: self.store.is_pass_waited_for(download.id, self.now)?,
                };
                self.why(route, self.state.full_size(route), waiting)
            }
            None => Why::new(
                Standing::Stalled,
                format!(
                    "the download stalled: {}; `eke resume {}` goes on at page {}, and `eke download {name} --restart` begins again",
                    error.unwrap_or_default(),
                    download.source,
                    download.pages + 1
                ),
            ),
        })
    }

    fn idle(&self, place: usize, queue: &QueueStatus) -> Why {
        let source = &self.state.sources[place].config;
        let mut why = Why::new(Standing::Idle, "nothing is queued".into());
        if queue.failures > 0 {
            why.summary += &format!("; `eke retry {}` queues the {}", source.name, count(queue.failures, "failed key"));
        }
        let route = if source.lookup.is_some() { Route::Lookup(place) } else { Route::Page(place) };
        if let Some(held) = self.hold(route, self.size(route, queue)).filter(|why| why.state == Standing::Held) {
            why.summary += &format!("; new work would wait, as {}", held.summary);
            (why.until, why.hold) = (held.until, held.hold);
        }
        why
    }

    fn next_request(&self, place: usize, source: &SourceExplanation) -> (Route, usize) {
        let is_paging = source.downloads.iter().any(|download| download.why == source.why);
        let has_lookup = self.state.sources[place].config.lookup.is_some();
        let route = if has_lookup && !is_paging { Route::Lookup(place) } else { Route::Page(place) };
        (route, self.size(route, &source.queue))
    }
}
