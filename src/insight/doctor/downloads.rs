//! Findings about downloads: a collection has shrunk or grown dear, or is fetched whole where less would do.

use std::collections::BTreeMap;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use serde_json::json;

use super::{Exam, Finding, FindingKind};
use crate::config::Since;
use crate::insight::figures::{count, number, relative};
use crate::policy::{Pass, Route, download_name};
use crate::store::{FinishedPass, Result};
use crate::time::DAY;

const GROWTH_SPAN: Duration = DAY.saturating_mul(30);
const ITEMS_RISE: f64 = 1.4;
/// Cost goes up a page at a time, so it may lag behind the items.
const COST_RISE: f64 = 1.25;
const LEAST_NEW_ITEMS: u64 = 50;
/// A scope of a few items can lose half of them on any day.
const LEAST_LARGE_LOSS: u64 = 10;
/// With fewer scopes than this, it may be chance that the vendor knows none of them.
const LEAST_ABSENT_SCOPES: usize = 10;
/// How long a scope's last pass can keep an alarm ringing.
const LAST_PASS_SPAN: Duration = DAY.saturating_mul(7);
const READING_SPAN: Duration = DAY.saturating_mul(7);
/// Lookups must cost half as much at most, and save as much as this many of them cost.
const LEAST_LOOKUPS_SAVED: f64 = 5.0;

/// A source's finished passes by scope, newest first.
type Scopes<'a> = BTreeMap<&'a str, Vec<&'a FinishedPass>>;

impl Exam<'_> {
    pub(super) fn downloads(&self) -> Result<Vec<Finding>> {
        let passes = self.store.finished_passes(self.now - GROWTH_SPAN)?;
        let mut sources = HashMap::<i64, Scopes>::default();
        for pass in &passes {
            sources.entry(pass.source).or_default().entry(&pass.scope).or_default().push(pass);
        }
        let mut findings = Vec::new();
        for (place, source) in self.state.sources.iter().enumerate() {
            let Some(download) = &source.config.download else { continue };
            let (name, hash) = (&source.target.name, download.request.hash);
            let mut last = self.store.last_finished_passes(source.target.id, self.now - LAST_PASS_SPAN)?;
            last.retain(|pass| pass.progress.request_hash == hash && !pass.has_left(download));
            findings.extend(last.iter().filter_map(|pass| large_loss(name, pass)));
            findings.extend(all_absent(name, &last));
            findings.extend(download.since.as_ref().and_then(|since| stuck_watermark(name, since, &last)));
            let Some(scopes) = sources.get(&source.target.id) else { continue };
            findings.extend(scopes.values().filter_map(|passes| self.growth(&source.target.name, passes)));
            findings.extend(self.wasteful(place, scopes)?);
        }
        Ok(findings)
    }

    fn growth(&self, source: &str, passes: &[&FinishedPass]) -> Option<Finding> {
        let mut full = passes.iter().filter(|pass| !pass.is_partial);
        let last = full.next()?;
        let first = full.rfind(|pass| pass.request == last.request)?;
        let has_grown =
            last.items as f64 >= first.items as f64 * ITEMS_RISE && last.items >= first.items + LEAST_NEW_ITEMS;
        let name = download_name(source, &last.scope);
        (has_grown && last.cost > 0.0 && last.cost >= first.cost * COST_RISE).then(|| Finding {
            kind: FindingKind::DownloadGrowth,
            message: format!(
                "the download of {name} has grown from {} items at a cost of {} to {} items at a cost of {}; the first was {}",
                number(first.items as f64),
                number(first.cost),
                number(last.items as f64),
                number(last.cost),
                relative(first.started_at, self.now),
            ),
            subject: name,
            advice: "Look up only the keys that you need, fetch only changes with `since`, or download less often. `max_cost` caps a pass.".into(),
            figures: json!({ "items_before": first.items, "cost_before": first.cost, "items": last.items, "cost": last.cost }),
        })
    }

    fn wasteful(&self, place: usize, scopes: &Scopes) -> Result<Option<Finding>> {
        let (source, route, since) = (&self.state.sources[place], Route::Lookup(place), self.now - READING_SPAN);
        let recent = |passes: &&Vec<&FinishedPass>| passes[0].started_at >= since;
        let download: f64 = scopes.values().filter(recent).map(|passes| passes[0].cost).sum();
        if source.config.lookup.is_none() || download <= 0.0 {
            return Ok(None);
        }
        let keys = match self.store.keys_read(source.target.id, since)? {
            Some(keys) => {
                let noted =
                    self.store.unfolded_reads().filter(|read| read.source == source.target.id && read.at >= since);
                keys.into_iter().chain(noted.flat_map(|read| read.keys)).collect::<HashSet<_>>().len()
            }
            // No more keys were read than there were reads.
            None => {
                let tallies = self.store.tallies(since)?;
                tallies
                    .iter()
                    .find(|it| it.target == source.target.id && it.what == "hits")
                    .map_or(0, |it| it.amount as usize)
            }
        };
        let batch = self.state.full_size(route).min(keys.max(1));
        let each = self.state.expected_cost(route, batch);
        let lookups = keys.div_ceil(batch) as f64 * each;
        let rounds = scopes.values().map(|passes| passes.iter().filter(|pass| pass.started_at >= since).count()).max();
        let saved = (download - lookups) * rounds.unwrap_or_default() as f64;
        // With no key read, the items are read by `export` or SQL, which leave no trace.
        let is_wasteful = keys > 0 && download >= 2.0 * lookups && saved >= LEAST_LOOKUPS_SAVED * each;
        let name = &source.target.name;
        Ok(is_wasteful.then(|| Finding {
            kind: FindingKind::WastefulDownload,
            subject: name.clone(),
            message: format!(
                "a download of {name} costs {}, where looking up the {} read in the last week would cost {}",
                number(download),
                count(keys, "key"),
                number(lookups)
            ),
            advice: "Unless its items are also read by `export` or SQL, stop downloading it, and let `eke get` look the keys up.".into(),
            figures: json!({ "download_cost": download, "keys_read": keys, "lookup_cost": lookups }),
        }))
    }
}

fn large_loss(source: &str, pass: &Pass) -> Option<Finding> {
    let (missed, held) = (pass.progress.missed, pass.progress.held);
    (missed >= LEAST_LARGE_LOSS && pass.has_lost_half()).then(|| {
        let name = pass.name(source);
        Finding {
            kind: FindingKind::LargeLoss,
            message: format!("the last download of {name} missed {} of its {}", number(missed as f64), count(held, "item")),
            advice: format!(
                "Lost access looks like this, so check the token. Items are gone once two full passes miss them; `eke download {name} --full` makes one."
            ),
            subject: name,
            figures: json!({ "missed": missed, "items_before": held }),
        }
    })
}

fn all_absent(source: &str, passes: &[Pass]) -> Option<Finding> {
    (passes.len() >= LEAST_ABSENT_SCOPES && passes.iter().all(|pass| pass.progress.is_absent)).then(|| Finding {
        kind: FindingKind::AllMissing,
        subject: source.to_owned(),
        message: format!("the vendor knows none of the {} of {source}", count(passes.len(), "scope")),
        advice: format!("A wrong `path` or lost access looks like this. `eke check {source}` shows one request."),
        figures: json!({ "scopes": passes.len() }),
    })
}

fn stuck_watermark(source: &str, since: &Since, passes: &[Pass]) -> Option<Finding> {
    let pass = passes.iter().find(|pass| pass.is_watermark_stuck(since))?;
    let path = &since.json.as_ref()?.text;
    Some(Finding {
        kind: FindingKind::StuckMark,
        subject: source.to_owned(),
        message: format!("every download of {source} pays in full, since no time can be read at {path}"),
        advice: "In its `since`, mend `json`, or give the `format` of the times or a `pattern` that picks them out."
            .into(),
        figures: json!({ "items": pass.items, "cost": pass.cost }),
    })
}
