//! Where the pass after a finished one may ask from. A watermark that is too early costs money; one too late loses edits.

use std::time::Duration;

use super::Pass;
use crate::config::Since;
use crate::protocol::{Stamp, since_text};
use crate::time::{DAY, HOUR, MINUTE, SECOND, Time};

/// How far a wall clock can be behind UTC, and ahead of it.
const FURTHEST_WEST: Duration = HOUR.saturating_mul(12);
const FURTHEST_EAST: Duration = HOUR.saturating_mul(15);
/// Every zone differs from UTC by a whole number of these.
const ZONE_STEP: Duration = MINUTE.saturating_mul(15);
/// How fast a vendor's clock may run without passing for that of the next zone.
const CLOCK_SLACK: Duration = MINUTE.saturating_mul(2);

impl Pass {
    /// With a time in the vendor's form. `previous` is the scope's finished pass before this one.
    pub fn next_watermark(&self, since: &Since, previous: Option<&Pass>) -> Option<(Time, &str)> {
        if self.progress.has_gaps || !since.has_lower_bound {
            return None;
        }
        let by_items = self.watermark_by_items(since, previous);
        let Some(slices) = self.progress.slices.as_ref().filter(|_| since.has_upper_bound) else { return by_items };
        let by_start = self.watermark_by_start(since, &slices.sample);
        // However old the newest item is, the next pass need not walk through the quiet slices again.
        let least = if since.json.is_some() {
            slices.step_length(since).map(|step| by_start - step / 2)
        } else {
            Some(by_start)
        };
        let watermark = by_items.map(|(watermark, _)| watermark).max(least)?;
        Some((watermark.min(slices.last_sure(since)), &slices.sample))
    }

    /// Just past the newest item, but never beyond what this pass is sure to have seen.
    fn watermark_by_items(&self, since: &Since, previous: Option<&Pass>) -> Option<(Time, &str)> {
        if self.items == 0 || self.is_watermark_stuck(since) {
            return None;
        }
        let Some((newest, sample)) = &self.progress.newest else {
            let sample = self.progress.since.as_deref().unwrap_or_default();
            return Some((self.watermark_by_start(since, sample), sample));
        };
        let start = self.latest_watermark(since);
        let first_to_see = previous.filter(|pass| pass.progress.newest == self.progress.newest).unwrap_or(self);
        let seen_by = first_to_see.finished_at? - first_to_see.progress.vendor_lag;
        let limit = if is_local(since, sample) { start - most_behind_utc(*newest, seen_by) } else { start };
        // A form that shows only minutes or days would round a smaller step away.
        let mut steps = [SECOND, MINUTE, HOUR, DAY].into_iter().map(|step| *newest + step);
        let past = steps.find(|watermark| since_text(since, *watermark, sample) != since_text(since, *newest, sample));
        Some((past.unwrap_or(*newest).min(limit), sample))
    }

    fn watermark_by_start(&self, since: &Since, sample: &str) -> Time {
        let start = self.latest_watermark(since);
        if is_local(since, &since_text(since, start, sample)) { start - FURTHEST_WEST } else { start }
    }

    fn latest_watermark(&self, since: &Since) -> Time {
        self.started_at - self.progress.vendor_lag - since.overlap
    }

    /// No item had a time that can be read, and nothing else shows how the vendor wants one written.
    pub fn is_watermark_stuck(&self, since: &Since) -> bool {
        let has_sample = self.progress.since.as_ref().is_some_and(|text| Stamp::read(since, text).is_some());
        self.items > 0 && self.progress.newest.is_none() && since.format.is_none() && !has_sample
    }
}

fn is_local(since: &Since, text: &str) -> bool {
    Stamp::read(since, text).is_some_and(|stamp| stamp.is_local)
}

/// How far west the zone can be of a wall clock that had shown `wall` by the time `seen_by`.
fn most_behind_utc(wall: Time, seen_by: Time) -> Duration {
    // No clock shows such a time, so it says nothing.
    if wall > seen_by + FURTHEST_EAST {
        return FURTHEST_WEST;
    }
    let behind = (seen_by + CLOCK_SLACK - wall).min(FURTHEST_WEST);
    ZONE_STEP * (behind.as_secs() / ZONE_STEP.as_secs()) as u32
}
