//! One pass of a download: where it goes after each page, and when it must stall. It never starts over by itself.

mod known_page;
mod loss;
mod query;
mod slices;
mod watermark;

use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use self::known_page::KnownPage;
use self::query::PageQuery;
use self::slices::Slices;
use super::{Cascade, History};
use crate::config::Download;
use crate::protocol::{Page, Position, Suggestion};
use crate::time::Time;

/// Items can shift between pages, so one page of known keys is no proof that paging is stuck.
const MOST_REPEATING_PAGES: u32 = 5;
/// A vendor that filters after paging can send long runs of empty pages.
const MOST_EMPTY_PAGES: u32 = 100;
const LEAST_SHARE_OF_TOTAL: f64 = 0.9;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum PassState {
    Running,
    Done,
    Stalled,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Pass {
    pub id: i64,
    pub scope_id: i64,
    pub scope: String,
    pub state: PassState,
    pub pages: u64,
    /// Distinct keys.
    pub items: u64,
    pub total: Option<u64>,
    pub cost: f64,
    pub started_at: Time,
    pub finished_at: Option<Time>,
    pub due: Time,
    pub error: Option<String>,
    pub caller: Option<String>,
    pub history: History,
    pub progress: Progress,
}

/// What a pass needs in order to go on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    /// Of the request that it began with.
    pub request_hash: u64,
    pub position: Position,
    /// The text for `{since}`.
    pub since: Option<String>,
    pub until: Option<String>,
    /// Where it is in its range of time, if it has one.
    pub slices: Option<Slices>,
    pub query: PageQuery,
    /// The most entries of a page that was followed by another.
    pub page_length: u64,
    /// It fetches only what has changed, so it cannot tell what is gone.
    pub is_partial: bool,
    /// `eke check` wants its first page and no more.
    pub is_trial: bool,
    /// What that page has shown would fit.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub suggestions: Vec<Suggestion>,
    /// Set once the position depends on it.
    pub fixed_size: Option<usize>,
    /// The first request that can belong to it.
    pub first_request: i64,
    pub vendor_lag: Duration,
    pub newest: Option<(Time, String)>,
    /// In a row, with no new key.
    pub barren_pages: u32,
    /// Its scope was among the config's `scopes` when it began.
    pub is_listed: bool,
    /// The lowest and the highest `total` that its pages gave.
    pub totals: Option<(u64, u64)>,
    /// How many items its scope held when a full pass began.
    pub held: u64,
    /// How many items of its scope a finished full pass did not see.
    pub missed: u64,
    /// Items of its scope were dropped while it was open, so it must leave no watermark.
    pub has_gaps: bool,
    pub cascade: Cascade,
    /// It is a child's, and the vendor says that there is no such collection.
    pub is_absent: bool,
    /// It was started only to see whether the items that the last pass missed are gone.
    pub is_confirming: bool,
}

/// As messages call it, and as `eke download` takes it. An empty scope is none.
pub fn download_name(source: &str, scope: &str) -> String {
    let word = shlex::try_quote(scope).unwrap_or(scope.into());
    if scope.is_empty() { source.to_owned() } else { format!("{source} {word}") }
}

impl Pass {
    pub fn name(&self, source: &str) -> String {
        download_name(source, &self.scope)
    }

    pub fn stall(&mut self, reason: String) {
        (self.state, self.error) = (PassState::Stalled, Some(reason));
    }

    /// What a person can do about its stall.
    pub fn cure(&self, source: &str) -> String {
        let name = self.name(source);
        let go_on = match self.pages {
            0 => format!("`eke resume {source}` tries again."),
            _ => format!(
                "`eke resume {source}` goes on at that page; `eke download {name} --restart` pays for all again."
            ),
        };
        // `every` would start a listed scope again.
        let unlist = if self.progress.is_listed { "take it out of `scopes`, and " } else { "" };
        format!(
            "{go_on} If the collection no longer exists, {unlist}give the pass up with `eke download {name} --cancel`."
        )
    }

    /// It was started for one of the config's `scopes`, which has since been taken out.
    pub fn has_left(&self, download: &Download) -> bool {
        self.progress.is_listed && !download.scopes.contains(&self.scope)
    }

    /// Goes on at the page where it stopped.
    pub fn resume(&mut self, now: Time) {
        (self.state, self.error, self.due, self.history) = (PassState::Running, None, now, History::default());
        self.progress.barren_pages = 0;
    }

    /// Why the next page must not be asked for, if it must not.
    pub fn obstacle(&self, download: &Download, expected_cost: f64) -> Option<String> {
        if self.progress.is_trial && (self.pages > 0 || self.error.is_some()) {
            return Some("it was only a check".into());
        }
        if self.progress.request_hash != download.request.hash {
            return Some("its request was edited in mid-pass; undo the edit, or use --restart".into());
        }
        let max_cost = download.max_cost.filter(|most| self.cost + expected_cost > *most)?;
        Some(format!(
            "another page would take its cost of {} past max_cost = {max_cost}; raise that and resume",
            self.cost
        ))
    }

    /// Moves past a page of `size`, which brought `new_keys`. `is_revisit` says that its next position was seen before.
    pub fn advance(
        &mut self,
        download: &Download,
        page: &Page,
        size: usize,
        new_keys: u64,
        is_revisit: bool,
        now: Time,
    ) {
        (self.pages, self.items, self.error) = (self.pages + 1, self.items + new_keys, None);
        self.progress.query.take_in(page);
        if self.is_one_query() {
            self.note_total(download, page);
        }
        let next = page.next.clone().filter(|_| !self.is_last_page(download, page, size));
        let progress = &mut self.progress;
        progress.newest = progress.newest.take().max(page.newest.clone());
        let is_barren = new_keys == 0 && (page.items.is_empty() || !progress.query.may_be_repeating());
        progress.barren_pages = if is_barren { progress.barren_pages + 1 } else { 0 };
        if download.paging.fixes_size() {
            progress.fixed_size = Some(size);
        }
        if download.since.as_ref().is_some_and(|since| self.leave_query(since, page.listed, next.is_some())) {
            return;
        }
        let Some(next) = next else { return self.finish(now) };
        let progress = &mut self.progress;
        (progress.position, progress.page_length) = (next, progress.page_length.max(page.listed));
        let barren = progress.barren_pages;
        if barren > 0 && is_revisit {
            self.stall("paging loops: it came back to a position that it had seen, with no new item".into());
        } else if barren >= if page.items.is_empty() { MOST_EMPTY_PAGES } else { MOST_REPEATING_PAGES } {
            self.stall(format!("paging does not end: {barren} pages in a row brought no new item"));
        }
    }

    /// When `every` starts the next one. A pass that was held up for a whole round is not followed by another at once.
    pub fn next_round(&self, every: Duration, now: Time) -> Option<Time> {
        let (due, end) = (self.started_at.min(now) + every, self.finished_at?.min(now));
        Some(if end < due { due } else { end + every })
    }

    fn note_total(&mut self, download: &Download, page: &Page) {
        let progress = &mut self.progress;
        let twins = if download.is_keyed_by_content { progress.query.listed.saturating_sub(self.items) } else { 0 };
        // Some vendors count only on the first page, and a 0 from a later one would pass for an emptied collection.
        let least_total = self.items.min(page.items.len().max(1) as u64);
        let total = page.total.map(|total| total.saturating_sub(twins)).filter(|total| *total >= least_total);
        for total in self.total.into_iter().chain(total) {
            progress.totals =
                Some(progress.totals.map_or((total, total), |(low, high)| (low.min(total), high.max(total))));
        }
        self.total = total.or(self.total);
    }

    /// Whether its query ends with this page, though the page points to another.
    fn is_last_page(&self, download: &Download, page: &Page, size: usize) -> bool {
        let Progress { query, page_length, .. } = &self.progress;
        let (count, total) = if self.is_one_query() { (self.items, self.total) } else { (query.listed, query.total) };
        let is_short = page.listed < if download.is_size_known { size as u64 } else { *page_length };
        let is_numbered = download.paging.is_numbered() && download.more.is_none();
        let has_all = total.is_some_and(|total| count >= total);
        // The empty page that would prove the end lies across the cap, where the vendor may refuse it.
        let cap = download.since.as_ref().and_then(|since| since.cap);
        let full = if download.is_resizable { (size as u64).min(*page_length) } else { *page_length };
        let is_at_brink = page.listed < full && cap.is_some_and(|cap| query.listed + full > cap);
        (is_numbered && (has_all || is_at_brink)) || (is_short && download.is_short_page_last)
    }

    fn finish(&mut self, now: Time) {
        // Each of several queries has been held to its own total.
        let total = self.total.filter(|_| self.is_one_query()).unwrap_or_default();
        let shortfall = format!("it ended with {} items where the vendor counts {total}", self.items);
        if (self.items as f64) < total as f64 * LEAST_SHARE_OF_TOTAL {
            return self.stall(shortfall);
        }
        (self.state, self.finished_at) = (PassState::Done, Some(now));
        self.error = (self.items < total).then_some(shortfall);
    }
}
