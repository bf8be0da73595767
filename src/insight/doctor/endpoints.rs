//! Findings about calls, which have no source to be known by: an endpoint gets dearer, or takes most of a window.

use std::collections::BTreeMap;

use serde_json::json;

use super::drift::{COST, SPAN, rise};
use super::windows::WindowPeriod;
use super::{Exam, Finding, FindingKind};
use crate::config::Outcome;
use crate::insight::figures::{number, relative};
use crate::policy::Kind;
use crate::store::Slice;

/// The fewest calls that are judged. It is fewer than for a source, since five dear queries can empty a window.
const LEAST_CALLS: u64 = 3;
/// Lower than for a source, since no change in the size of a batch blurs the cost of a call.
const COST_RISE: f64 = 1.25;

impl Exam<'_> {
    /// Each caller is judged apart, or one that begins to ask for more than the others would look like a rise.
    pub(super) fn dearer_endpoints(&self) -> Vec<Finding> {
        let mut calls = BTreeMap::<_, Vec<&Slice>>::new();
        for api in &self.state.apis {
            let slices = api.accounts.iter().flat_map(|account| self.history.of(account.id));
            for slice in slices.filter(|it| is_named_call(it) && it.outcome == Outcome::Ok && it.at >= self.now - SPAN)
            {
                calls.entry((&api.config.name, &slice.method, &slice.endpoint, &slice.caller)).or_default().push(slice);
            }
        }
        let findings = calls.into_iter().filter_map(|((api, method, endpoint, caller), mut slices)| {
            slices.sort_by_key(|slice| slice.at);
            let (before, now) = rise(&slices, COST, COST_RISE, LEAST_CALLS)?;
            let subject = format!("{method} {endpoint} at {api}{}", called_by(caller));
            let then = relative(slices[0].at, self.now);
            Some(Finding {
                kind: FindingKind::CostDrift,
                message: format!("{subject} now costs {}, up from {} {then}", number(now), number(before)),
                subject,
                advice: "Have it ask for fewer fields or nested items, or for smaller pages.".into(),
                figures: json!({ "before": before, "now": now }),
            })
        });
        findings.collect()
    }

    pub(super) fn dominant_endpoint(&self, period: &WindowPeriod) -> Option<Finding> {
        let (mut endpoints, mut has_other_work) = (BTreeMap::<_, BTreeMap<&str, f64>>::new(), false);
        for (slice, taken) in self.takings(period) {
            has_other_work |= !is_named_call(slice);
            if is_named_call(slice) {
                let callers = endpoints.entry((&slice.method, &slice.endpoint)).or_default();
                *callers.entry(&slice.caller).or_default() += taken;
            }
        }
        // A plan that is measured in percent is there to be used, often through its one endpoint.
        let is_expected = period.is_percent && endpoints.len() == 1 && !has_other_work;
        if is_expected || period.requests < LEAST_CALLS as f64 {
            return None;
        }
        endpoints.into_iter().find_map(|((method, endpoint), callers)| {
            let taken = Some(callers.values().sum()).filter(|taken| period.is_most(*taken))?;
            let (caller, _) = callers.iter().max_by(|first, second| first.1.total_cmp(second.1))?;
            let party = format!("{method} {endpoint}{}", called_by(caller));
            let advice = "Call it less often, or ask for less. `eke report --by endpoint` compares the endpoints.";
            Some(period.taken_by(FindingKind::DominantEndpoint, party, taken, advice.into()))
        })
    }
}

fn is_named_call(slice: &Slice) -> bool {
    slice.kind == Kind::Call && !slice.endpoint.is_empty()
}

fn called_by(caller: &str) -> String {
    if caller.is_empty() { String::new() } else { format!(" (caller {caller})") }
}
