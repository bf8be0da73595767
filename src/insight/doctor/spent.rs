//! The finding that a spent window, or a source's spent budget, keeps due work waiting for long.

use indexmap::IndexMap;
use serde_json::json;

use super::{Exam, Finding, FindingKind};
use crate::budget::{CLOCK_SLACK, HoldKind, Wait};
use crate::insight::figures::{counts, relative, stamp};
use crate::policy::{Delay, PassState, Route};
use crate::store::Result;
use crate::time::{HOUR, Time};

/// What one hold keeps waiting.
struct Held {
    wait: Wait,
    jobs: u64,
    downloads: u64,
    /// There are more jobs than were counted.
    is_more: bool,
}

impl Exam<'_> {
    pub(super) fn spent_windows(&self) -> Result<Vec<Finding>> {
        let mut by_target = IndexMap::<String, Held>::new();
        let mut add = |wait: Wait, jobs, downloads| {
            let held =
                by_target.entry(wait.target.clone()).or_insert(Held { wait, jobs: 0, downloads: 0, is_more: false });
            (held.jobs, held.downloads) = (held.jobs + jobs, held.downloads + downloads);
            held.is_more |= jobs == self.most_due;
        };
        for (place, source) in self.state.sources.iter().enumerate() {
            let (id, jobs) = (source.target.id, self.due[&source.target.id]);
            if let Some(wait) = self.quota_wait(Route::Lookup(place), jobs).filter(|_| source.config.lookup.is_some())
                && self.is_long(&wait, self.store.first_due(id)?)
            {
                add(wait, jobs, 0);
            }
            if let Some(wait) =
                source.config.download.as_ref().and_then(|_| self.quota_wait(Route::Page(place), u64::MAX))
            {
                let mut passes = self.store.open_passes(id)?;
                passes.retain(|pass| pass.state == PassState::Running);
                if self.is_long(&wait, passes.iter().map(|pass| pass.started_at).min()) {
                    add(wait, 0, passes.len() as u64);
                }
            }
        }
        Ok(by_target.into_values().map(|held| held.finding(self.now)).collect())
    }

    /// What the next request waits for when so many keys or items are wanted, if that is quota.
    fn quota_wait(&self, route: Route, wanted: u64) -> Option<Wait> {
        let size = Some(wanted.min(self.state.full_size(route) as u64) as usize).filter(|size| *size > 0)?;
        match self.state.admit(route, self.state.affordable_size(route, size, false, self.now), self.now) {
            Err(Delay::Held(wait)) if matches!(wait.hold.kind, HoldKind::WindowSpent | HoldKind::Exhausted) => {
                Some(wait)
            }
            _ => None,
        }
    }

    /// The whole wait counts, and not what is left of it, so that the finding stands until the hold ends. A window of
    /// an hour never counts, though its hold lasts a moment longer.
    fn is_long(&self, Wait { target, hold }: &Wait, due: Option<Time>) -> bool {
        let since = self.last_sent(target).map_or(hold.since, |at| at.min(hold.since));
        due.is_some_and(|due| hold.until > due.max(since) + HOUR + CLOCK_SLACK)
    }

    /// When a source, or the quota of an account, was last drawn on. The hold of a declared window is no older than
    /// the look that found it, so only this says when it began.
    fn last_sent(&self, target: &str) -> Option<Time> {
        let of_source = self.state.sources.iter().find(|source| source.target.name == target);
        of_source.map(|source| source.target.last_sent).or_else(|| {
            let mut quotas = self.state.apis.iter().flat_map(|api| api.config.quotas().map(move |it| (api, it)));
            let (api, sharers) = quotas.find(|(api, it)| it.iter().any(|place| api.accounts[*place].name == target))?;
            sharers.iter().map(|place| api.accounts[*place].last_sent).max()
        })
    }
}

impl Held {
    fn finding(self, now: Time) -> Finding {
        let Held { wait: Wait { target, hold }, jobs, downloads, is_more } = self;
        Finding {
            kind: FindingKind::SpentWindow,
            message: format!(
                "{target} holds {}{} until {} ({}): {}",
                if is_more { "at least " } else { "" },
                counts(&[(jobs, "job"), (downloads, "download")]),
                hold.until,
                relative(hold.until, now),
                hold.reason
            ),
            advice: "The work goes on by itself. `eke forecast` says when it will be done, and `eke report` what spent the budget.".into(),
            figures: json!({ "jobs": jobs, "downloads": downloads, "until": stamp(hold.until) }),
            subject: target,
        }
    }
}
