//! Findings that can be read straight from the state: work that has stopped, or that nobody will do.

use std::time::Duration;

use serde_json::json;

use super::{Exam, Finding, FindingKind};
use crate::budget::{HoldKind, Target};
use crate::insight::figures::{and_more, count, counts, relative, shortened, stamp};
use crate::policy::{Delay, Pass, PassState, Route, SourceState};
use crate::store::Result;
use crate::time::{DAY, MINUTE, SECOND, Time};
use crate::worker::Lock;

/// Some keys are simply bad, and must not keep the alarm ringing for ever.
const FAILURE_SPAN: Duration = DAY.saturating_mul(7);
const LEAST_MISSING_RUN: u64 = 100;
/// A run of missing keys is long once this many should have been found in it, to judge by the source's past.
const EXPECTED_FINDS: u64 = 20;
/// Runs that follow each other more closely than this were not started by a timer.
const SHORTEST_RHYTHM: Duration = SECOND.saturating_mul(30);

impl Exam<'_> {
    pub(super) fn stoppages(&self) -> Result<Vec<Finding>> {
        let mut findings = Vec::new();
        for api in &self.state.apis {
            findings.extend(self.held(&api.target));
            findings.extend(api.accounts.iter().filter_map(|account| self.held(account)));
        }
        for source in &self.state.sources {
            findings.extend(self.held(&source.target));
            findings.extend(self.stalled(source)?);
            findings.extend(self.given_up(source)?);
            findings.extend(self.all_missing(source)?);
        }
        findings.extend(self.no_worker()?);
        findings.extend(self.stranded()?);
        Ok(findings)
    }

    fn held<M>(&self, target: &Target<M>) -> Option<Finding> {
        // A hold that needs a person counts even after its end, which only lets a probe out.
        let hold = (target.holds.iter())
            .find(|hold| hold.kind.needs_person() || (hold.kind == HoldKind::Outage && self.now < hold.until))?;
        let name = &target.name;
        let (kind, state, advice) = match hold.kind {
            HoldKind::Outage => (
                FindingKind::Outage,
                "is failing",
                "Check the vendor and the network; eke probes, and goes on by itself.".into(),
            ),
            HoldKind::Suspended => (
                FindingKind::SuspendedSource,
                "is suspended",
                format!("Mend its config, or run `eke resume {name}`; its jobs are kept."),
            ),
            _ => (
                FindingKind::HeldCredential,
                "has no usable credential",
                format!("Replace its token. If you mended it at the vendor, run `eke resume {name}`."),
            ),
        };
        let message = format!("{name} {state}: {}", hold.reason);
        Some(Finding { kind, subject: name.clone(), message, advice, figures: json!({ "since": stamp(hold.since) }) })
    }

    fn stalled(&self, source: &SourceState) -> Result<Vec<Finding>> {
        let mut passes = self.store.listed_passes(source.target.id, &source.config)?;
        let is_wanted = |pass: &Pass| source.config.download.as_ref().is_some_and(|download| !pass.has_left(download));
        passes.retain(|(pass, _)| pass.state == PassState::Stalled && !pass.progress.is_trial && is_wanted(pass));
        let findings = passes.into_iter().map(|(pass, unlisted)| {
            let (source, name) = (&source.target.name, pass.name(&source.target.name));
            let (pages, items) = (count(pass.pages, "page"), count(pass.items, "item"));
            Finding {
                kind: FindingKind::StalledDownload,
                message: format!(
                    "the download of {} has stalled after {pages} and {items}: {}",
                    and_more(name.clone(), unlisted),
                    pass.error.as_deref().unwrap_or_default()
                ),
                advice: pass.cure(source),
                figures: json!({ "pages": pass.pages, "items": pass.items, "cost": pass.cost }),
                subject: name,
            }
        });
        Ok(findings.collect())
    }

    fn given_up(&self, source: &SourceState) -> Result<Option<Finding>> {
        let Some((key, error)) = self.store.some_failure(source.target.id, self.now - FAILURE_SPAN)? else {
            return Ok(None);
        };
        let (name, keys) = (&source.target.name, self.store.count_failures(source.target.id)?);
        Ok(Some(Finding {
            kind: FindingKind::GivenUp,
            subject: name.clone(),
            message: format!("{name} has given up on {}, such as {:?}: {error}", count(keys, "key"), shortened(&key)),
            advice: format!("The `failures` view lists them, and `eke retry {name}` queues them again."),
            figures: json!({ "keys": keys }),
        }))
    }

    fn all_missing(&self, source: &SourceState) -> Result<Option<Finding>> {
        let (name, run) = (&source.target.name, source.target.memory.absence.run.keys);
        if run < LEAST_MISSING_RUN {
            return Ok(None);
        }
        // Most keys of a blocklist are missing, so long runs are usual there.
        let (answers, found) = self.store.sample_answers(source.target.id)?;
        let is_long = found == 0 || run.saturating_mul(found) >= EXPECTED_FINDS * answers.saturating_sub(run);
        Ok(is_long.then(|| Finding {
            kind: FindingKind::AllMissing,
            subject: name.clone(),
            message: format!("the last {} of {name} were all answered as missing", count(run, "key")),
            advice: format!("A wrong path, or a token without access, looks like this. Try a key that exists: `eke check {name} KEY`."),
            figures: json!({ "keys": run }),
        }))
    }

    fn stranded(&self) -> Result<Vec<Finding>> {
        let findings = self.store.stranded_jobs(self.most_due)?.into_iter().map(|(name, jobs)| Finding {
            kind: FindingKind::StrandedJobs,
            message: format!(
                "{name} has {}{} queued, and is no longer in the config",
                if jobs == self.most_due { "at least " } else { "" },
                count(jobs, "job")
            ),
            advice: format!("Put [source.{name}] back. Its jobs then go on, or `eke cancel {name}` drops them."),
            figures: json!({ "jobs": jobs }),
            subject: name,
        });
        Ok(findings.collect())
    }

    fn no_worker(&self) -> Result<Option<Finding>> {
        let runs = self.store.runs()?;
        if Lock::running(&self.config.database).is_some() || is_timer_alive(&runs, self.now) {
            return Ok(None);
        }
        // A stand-in is at work on what someone waits for, and the rest can be judged once it has left.
        if Lock::working(&self.config.database).is_some() {
            return Ok(None);
        }
        let (mut jobs, mut downloads, mut is_more) = (0, 0, false);
        let is_free = |route| !matches!(self.state.admit(route, 1, self.now), Err(Delay::Held(_)));
        for (place, source) in self.state.sources.iter().enumerate() {
            let due = self.due[&source.target.id];
            if source.config.lookup.is_some() && is_free(Route::Lookup(place)) {
                (jobs, is_more) = (jobs + due, is_more || due == self.most_due);
            }
            if is_free(Route::Page(place)) {
                downloads += self.due_downloads(source)?;
            }
        }
        let work = counts(&[(jobs, "job"), (downloads, "download")]);
        let last_run = runs.last().map(|at| format!("; the last timed run began {}", relative(*at, self.now)));
        Ok((!work.is_empty()).then(|| Finding {
            kind: FindingKind::NoWorker,
            subject: "worker".into(),
            message: format!(
                "no worker is running, with {}{work} due{}",
                if is_more { "at least " } else { "" },
                last_run.unwrap_or_default()
            ),
            advice: "Start `eke run`, or have cron start `eke run --once`.".into(),
            figures: json!({ "jobs": jobs, "downloads": downloads }),
        }))
    }

    /// Counts the downloads that are under way, and those that `every` should have started again.
    fn due_downloads(&self, source: &SourceState) -> Result<u64> {
        let Some(download) = &source.config.download else { return Ok(0) };
        let open = self.store.listed_passes(source.target.id, &source.config)?;
        let due = open.iter().filter(|(pass, _)| pass.state == PassState::Running && pass.due <= self.now);
        let mut due = due.map(|(_, unlisted)| 1 + unlisted).sum();
        for (scope, every) in download.scopes.iter().filter_map(|scope| Some((scope, download.every?))) {
            let last = self.store.last_pass(source.target.id, scope)?;
            let next = last.and_then(|pass| pass.next_round(every, self.now));
            due += u64::from(next.is_some_and(|next| next <= self.now));
        }
        Ok(due)
    }
}

/// Whether a timer such as cron starts the worker: runs have come at intervals, and the next is not yet overdue.
fn is_timer_alive(runs: &[Time], now: Time) -> bool {
    let rhythm = runs.windows(2).map(|pair| pair[1] - pair[0]).max().filter(|gap| *gap >= SHORTEST_RHYTHM);
    rhythm.zip(runs.last()).is_some_and(|(rhythm, last)| now < *last + rhythm + rhythm.min(DAY) + MINUTE)
}
