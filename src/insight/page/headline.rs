//! The live page's first line: whether requests can go out, and if not, why.

use jiff::Timestamp;

use crate::budget::HoldKind;
use crate::insight::Status;
use crate::insight::doctor::Finding;
use crate::insight::figures::{count, counts, relative};
use crate::insight::status::{ApiStatus, HoldStatus};
use crate::insight::table::Tone;

pub struct Headline {
    pub tone: Tone,
    pub title: String,
    pub reason: String,
}

impl Headline {
    /// `trouble` is what keeps the worker from taking its turns, which the database cannot show.
    pub fn of(status: &Status, findings: &[Finding], trouble: Option<String>) -> Headline {
        let stopped = |reason| Headline { tone: Tone::Bad, title: "Nothing is being sent".into(), reason };
        if let Some(trouble) = trouble {
            return stopped(format!("{trouble}; another program may be holding a write lock, or the disk may be full"));
        }
        let held: Vec<_> = status.apis.iter().filter_map(|api| Some((&*api.name, first_to_end(api)?))).collect();
        if let Some((_, hold)) = held.iter().min_by_key(|(_, hold)| hold.end()) {
            let reason = format!("every account is held; {} {}: {}", hold.target, until(hold, &status.at), hold.reason);
            if held.len() == status.apis.len() {
                return stopped(reason);
            }
            let names: Vec<_> = held.iter().map(|(name, _)| *name).collect();
            return Headline {
                tone: Tone::Warning,
                title: format!("Nothing is being sent to {}", names.join(", ")),
                reason,
            };
        }
        let holds = status.holds.iter().filter(|hold| is_stop(hold)).count();
        let concerns = counts(&[(holds as u64, "hold"), (findings.len() as u64, "finding")]);
        let (tone, concerns) =
            if concerns.is_empty() { (Tone::Good, "no findings") } else { (Tone::Warning, &*concerns) };
        let due: u64 = status.sources.iter().map(|source| source.queue.due()).sum();
        let reason = format!("{} in flight, {} due", count(status.worker.in_flight, "request"), count(due, "job"));
        Headline { tone, title: format!("Working, with {concerns}"), reason }
    }
}

/// `until 15 Jan 09:00:00 UTC (in 2h)`.
pub fn until(hold: &HoldStatus, now: &Timestamp) -> String {
    let end = |end: Timestamp| format!("until {} UTC ({})", end.strftime("%-d %b %H:%M:%S"), relative(end, *now));
    hold.until.map_or("until resumed".into(), end)
}

/// A paced account is sending, only slowly.
fn is_stop(hold: &HoldStatus) -> bool {
    hold.kind != HoldKind::Paced
}

/// The hold whose end lets the api send again, if all its accounts are held.
fn first_to_end(api: &ApiStatus) -> Option<&HoldStatus> {
    let holds = api.accounts.iter().map(|account| account.hold.as_ref().filter(|hold| is_stop(hold)));
    holds.collect::<Option<Vec<_>>>()?.into_iter().min_by_key(|hold| hold.end())
}
