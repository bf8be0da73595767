//! Decides when one query of a pass is over, and which follows: the next slice, or a way past the vendor's cap.

use serde::{Deserialize, Serialize};

use super::{LEAST_SHARE_OF_TOTAL, Pass, Progress, Slices};
use crate::config::{Download, Since};
use crate::protocol::{Page, Position, Spread, since_text, start_text};
use crate::time::Time;

/// What the pages of one query have shown so far.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PageQuery {
    /// How many queries of the pass came before it.
    pub number: u64,
    /// How many keys those brought, any of which it may bring again.
    pub known: u64,
    pub listed: u64,
    pub total: Option<u64>,
    pub times: Option<Spread>,
}

impl Progress {
    /// Of a pass that begins `now`. `watermark` is what an earlier pass left for `since`, with a time in the vendor's form.
    pub fn new(download: &Download, watermark: Option<(Time, &str)>, now: Time) -> Progress {
        let progress = Progress { request_hash: download.request.hash, ..Progress::default() };
        let Some(since) = &download.since else { return progress };
        let text =
            watermark.map(|(watermark, sample)| since_text(since, watermark, sample)).or_else(|| start_text(since));
        let sample = watermark.map(|(_, sample)| sample).or(since.start.as_deref()).unwrap_or_default();
        let slices = Slices::new(since, text.as_deref(), sample, now);
        Progress {
            since: text,
            until: slices.until_text(since),
            is_partial: watermark.is_some(),
            slices: Some(slices),
            ..progress
        }
    }

    /// The range that it asks for now, for people.
    pub fn range(&self) -> Option<String> {
        match (&self.since, &self.until) {
            (Some(since), Some(until)) => Some(format!("from {since} to {until}")),
            (Some(since), None) => Some(format!("from {since}")),
            (None, until) => until.as_ref().map(|until| format!("up to {until}")),
        }
    }
}

impl Pass {
    /// So far, one query covers all that it is to fetch.
    pub(super) fn is_one_query(&self) -> bool {
        self.progress.query.number == 0 && self.progress.slices.as_ref().is_none_or(Slices::is_last)
    }

    /// About how many pages are left in this slice and those that follow, if it is in slices.
    pub fn pages_left(&self, since: &Since, page_size: usize) -> Option<u64> {
        let (slices, query) = (self.progress.slices.as_ref()?, &self.progress.query);
        let here = query.total.map_or(1, |total| total.saturating_sub(query.listed).div_ceil(page_size as u64).max(1));
        let each = (self.pages / (query.number + 1)).max(1);
        since.is_sliced().then(|| here.saturating_add(slices.left(since) * each))
    }

    /// After a page that `listed` so many results. Returns false if the pass stays in its query, or ends with it.
    pub(super) fn leave_query(&mut self, since: &Since, listed: u64, has_next: bool) -> bool {
        let Some(mut slices) = self.progress.slices.clone() else { return false };
        let query = &self.progress.query;
        let is_reached = |cap: &u64| query.has_reached(*cap, listed, has_next);
        let is_doomed = |cap: &u64| has_next && !since.is_ascending && query.total.is_some_and(|total| total > *cap);
        let moved = if let Some(cap) = since.cap.filter(is_reached) {
            match self.pass_cap(since, cap, &mut slices) {
                // A page below the cap may be the last, so the next is tried before the pass stalls.
                Err(_) if query.listed < cap && query.total.is_none() => return false,
                moved => moved,
            }
        } else if since.cap.filter(is_doomed).is_some_and(|cap| slices.cut(since, cap, query)) {
            Ok(())
        } else if has_next {
            return false;
        } else if let Some(total) = query.total.filter(|total| since.is_sliced() && query.falls_short_of(*total)) {
            Err(format!(
                "ended with {} items where the vendor counts {total}; if it has a cap, set `cap`",
                query.listed
            ))
        } else if slices.is_last() {
            return false;
        } else {
            slices.move_to_next(since);
            Ok(())
        };
        let progress = &mut self.progress;
        match moved {
            Ok(()) => {
                progress.query =
                    PageQuery { number: progress.query.number + 1, known: self.items, ..PageQuery::default() };
                (progress.position, progress.barren_pages, progress.totals) = (Position::Start, 0, None);
                (progress.since, progress.until) = (slices.since_text(since), slices.until_text(since));
                progress.slices = Some(slices);
            }
            Err(reason) => {
                // `resume` asks for this page again.
                progress.query.listed -= listed;
                let range = progress.range().unwrap_or("with no bounds".into());
                self.stall(format!("the query {range} {reason}"));
            }
        }
        true
    }

    fn pass_cap(&self, since: &Since, cap: u64, slices: &mut Slices) -> Result<(), String> {
        let has_moved = match self.progress.query.times {
            _ if !since.is_ascending => slices.cut(since, cap, &self.progress.query),
            Some(times) if times.first <= times.last => {
                // With no `{until}`, every watermark is written as the items write their times.
                if let Some((_, sample)) = self.progress.newest.as_ref().filter(|_| !since.has_upper_bound) {
                    slices.sample.clone_from(sample);
                }
                slices.move_up_to(since, times.last)
            }
            Some(_) => return Err("does not come oldest first; ask for that order, or take out `ascending`".into()),
            None => return Err("has no item whose time can be read; in `since`, mend `json` or `format`".into()),
        };
        let cure = if since.is_inclusive { "" } else { ", or set inclusive = true if the vendor includes both ends" };
        let crowded =
            || format!("reaches cap = {cap} and can be no narrower; use a finer `format` or narrower scopes{cure}");
        has_moved.then_some(()).ok_or_else(crowded)
    }
}

impl PageQuery {
    pub(super) fn take_in(&mut self, page: &Page) {
        self.listed += page.listed;
        // Some vendors count only on the first page, and give 0 on the others.
        self.total = page.total.filter(|total| *total >= page.listed.max(1)).or(self.total);
        self.times = self.times.into_iter().chain(page.times).reduce(Spread::followed_by);
    }

    /// Slices overlap, so pages with no new key are no sign yet that paging is stuck.
    pub(super) fn may_be_repeating(&self) -> bool {
        self.listed <= self.known
    }

    /// A vendor may hide what lies past its cap, by saying that no page follows, or refuse a page that would cross it.
    fn has_reached(&self, cap: u64, page_length: u64, has_next: bool) -> bool {
        // A total of exactly `cap` may itself have been capped.
        let fits = self.total.is_some_and(|total| total < cap);
        self.listed >= cap || (has_next && !fits && self.listed + page_length > cap)
    }

    fn falls_short_of(&self, total: u64) -> bool {
        (self.listed as f64) < total as f64 * LEAST_SHARE_OF_TOTAL
    }
}
