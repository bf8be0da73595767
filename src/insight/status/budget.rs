//! Windows and holds as plain data, read from the state that the worker keeps.

use jiff::Timestamp;
use serde::{Serialize, Serializer};

use crate::budget::{Hold, HoldKind, Target, Window, trusted_reset};
use crate::config::Partition;
use crate::insight::figures::stamp;
use crate::policy::{AccountMemory, ApiState};
use crate::time::Time;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct HoldStatus {
    /// The name of what is held, as `eke resume` takes it.
    pub target: String,
    #[serde(serialize_with = "kind_name")]
    pub kind: HoldKind,
    pub reason: String,
    pub since: Timestamp,
    /// `None` for a pause.
    pub until: Option<Timestamp>,
    pub needs_person: bool,
}

#[derive(Clone, Debug, Serialize)]
pub struct WindowStatus {
    pub name: String,
    /// The value of `windows_by` that it is for.
    pub partition: Option<Partition>,
    /// Counted by eke from its ledger, and not reported by the vendor.
    pub declared: bool,
    /// Its figures are money, and not cost.
    pub counts_money: bool,
    pub quota: Option<f64>,
    /// As last read, with what has flowed back into a refilling window since.
    pub remaining: Option<f64>,
    pub used_percent: Option<f64>,
    /// The share that is left for other tools.
    pub reserve_percent: f64,
    pub length_seconds: Option<f64>,
    pub refill_per_second: Option<f64>,
    pub resets_at: Option<Timestamp>,
    /// Why the reset is not believed. `None` if it is, or if the window does not depend on one.
    pub distrust: Option<String>,
    pub observed_at: Timestamp,
    /// The figures are of a period that is over, and the next answer will replace them.
    pub lapsed: bool,
    /// The end of the wait that this window alone puts on the next request.
    pub spent_until: Option<Timestamp>,
}

impl HoldStatus {
    pub fn of(target: &str, hold: &Hold) -> HoldStatus {
        HoldStatus {
            target: target.to_owned(),
            kind: hold.kind,
            reason: hold.reason.clone(),
            since: stamp(hold.since),
            until: (hold.until < Time::NEVER).then(|| stamp(hold.until)),
            needs_person: hold.kind.needs_person(),
        }
    }

    /// The target must come from `reviewed_state`, or holds that are over would be among these.
    pub fn all<M>(target: &Target<M>) -> impl Iterator<Item = HoldStatus> {
        target.with_all().flat_map(|part| part.holds.iter()).map(|hold| HoldStatus::of(&target.name, hold))
    }

    /// The hold, on an account or on its api, that ends last.
    pub fn on_account(api: &ApiState, account: &Target<AccountMemory>) -> Option<HoldStatus> {
        HoldStatus::all(account).chain(HoldStatus::all(&api.target)).max_by_key(HoldStatus::end)
    }

    pub fn end(&self) -> Time {
        self.until.map_or(Time::NEVER, Time::from)
    }
}

impl WindowStatus {
    /// `need` is what the next request is expected to cost.
    pub fn all<M>(target: &Target<M>, need: f64, now: Time) -> Vec<WindowStatus> {
        target.windows.iter().map(|window| WindowStatus::of(window, need, now)).collect()
    }

    /// An account's windows, those of its partitions first.
    pub fn of_account(account: &Target<AccountMemory>, now: Time) -> Vec<WindowStatus> {
        let parts = account.partitions.iter().chain([account]);
        parts.flat_map(|part| WindowStatus::all(part, part.memory.need, now)).collect()
    }

    pub fn title(&self) -> String {
        Partition::title(&self.name, self.partition)
    }

    fn of(window: &Window, need: f64, now: Time) -> WindowStatus {
        let mut reading = window.reading(now).into_owned();
        let (refill, hold) = (window.refill(&reading), window.hold(need, now));
        let distrust = trusted_reset(&reading, now).err().filter(|_| !window.is_declared() && refill.is_none());
        reading.remaining = window.level(&reading, now);
        WindowStatus {
            name: reading.name.clone(),
            partition: window.partition,
            declared: window.is_declared(),
            counts_money: window.counts_money(),
            quota: reading.limit,
            remaining: reading.remaining,
            used_percent: reading.percent_used(),
            reserve_percent: (window.config.reserve * 1e6).round() / 1e4,
            length_seconds: reading.length.map(|length| length.as_secs_f64()),
            refill_per_second: refill,
            resets_at: reading.reset.map(stamp),
            distrust: distrust.map(|distrust| distrust.to_string()),
            observed_at: stamp(reading.observed_at),
            lapsed: hold.is_none() && window.has_lapsed(now),
            spent_until: hold.map(|hold| stamp(hold.until)),
        }
    }
}

fn kind_name<S: Serializer>(kind: &HoldKind, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(kind.into())
}
