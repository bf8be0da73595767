//! What a person does to the worker's state: pause, resume, and edit the config.

use super::{Access, AccountMemory, ApiMemory, Completeness, SourceMemory, State};
use crate::budget::{Hold, HoldKind, Holds, Target};
use crate::time::Time;

impl State {
    /// An api and a source that share the name are both paused.
    pub fn pause(&mut self, name: &str, now: Time) {
        let reason = format!("paused; `eke resume {name}` lifts it");
        let hold = Hold { kind: HoldKind::Paused, reason, since: now, until: Time::NEVER };
        for api in self.apis.iter_mut() {
            api.target.hold_if_named(name, &hold);
            api.accounts.iter_mut().for_each(|account| account.hold_if_named(name, &hold));
        }
        self.sources.iter_mut().for_each(|source| source.target.hold_if_named(name, &hold));
    }

    /// Lifts every hold, an api's accounts' too, and forgets what the vendor reported, so that one request learns it
    /// afresh. Declared windows stay. Returns the sources whose set-aside work should be tried again now.
    pub fn resume(&mut self, name: &str) -> Vec<usize> {
        for api in self.apis.iter_mut() {
            let is_whole_api = api.target.name == name;
            if is_whole_api {
                api.target.holds = Holds::default();
                api.target.memory.start_afresh();
            }
            for place in 0..api.accounts.len() {
                let account = &mut api.accounts[place];
                if !is_whole_api && account.name != name {
                    continue;
                }
                let forget = |target: &mut Target<AccountMemory>| {
                    (target.holds, target.memory) = Default::default();
                    target.windows.retain(|window| window.is_declared());
                };
                forget(account);
                account.partitions.iter_mut().for_each(forget);
                api.share_quota(place);
            }
        }
        let mut resumed = Vec::new();
        for (place, source) in self.sources.iter_mut().enumerate() {
            if source.target.name == name {
                source.target.holds = Holds::default();
                source.target.memory.absence.clear(true);
                source.target.memory.start_afresh();
            }
            if source.target.name == name || self.apis[source.config.api].target.name == name {
                resumed.push(place);
            }
        }
        resumed
    }

    /// An edit may have mended what failed, so the holds that blame a config end. Those that the vendor asked for stay.
    pub fn start_afresh(&mut self, is_edited: impl Fn(i64) -> bool) {
        for api in self.apis.iter_mut().filter(|api| is_edited(api.target.id)) {
            api.target.holds.lift(|hold| hold.kind == HoldKind::Outage);
            api.target.memory.start_afresh();
            for account in api.accounts.iter_mut() {
                account.holds.lift(|hold| hold.kind.needs_person() || hold.kind == HoldKind::Outage);
                account.memory.health.forget_doubt();
            }
        }
        for source in self.sources.iter_mut().filter(|source| is_edited(source.target.id)) {
            source.target.holds.lift(|hold| matches!(hold.kind, HoldKind::Suspended | HoldKind::Outage));
            source.target.memory.absence.clear(false);
            source.target.memory.start_afresh();
        }
    }
}

impl<M> Target<M> {
    fn hold_if_named(&mut self, name: &str, hold: &Hold) {
        if self.name == name {
            self.holds.add(hold.clone());
        }
    }
}

impl ApiMemory {
    fn start_afresh(&mut self) {
        let ApiMemory { bucket, calls, call_estimates, .. } = std::mem::take(self);
        *self = ApiMemory { bucket, calls, call_estimates, ..ApiMemory::default() };
    }
}

impl SourceMemory {
    fn start_afresh(&mut self) {
        self.health.clear();
        self.access = Access::default();
        self.completeness = Completeness::default();
        for track in [&mut self.lookups, &mut self.pages] {
            (track.is_proven, track.partition) = (false, None);
        }
    }
}
