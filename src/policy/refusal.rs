//! What an account does when the vendor turns it away.

use std::time::Duration;

use fastrand::Rng;
use serde::{Deserialize, Serialize};

use super::AccountHealth;
use super::backoff::{backoff, doubled, least_wait};
use crate::budget::{HoldKind, LONGEST_UNSURE_WAIT, Target, Window};
use crate::config::{Api, Partition};
use crate::time::{HOUR, MINUTE, SECOND, Time};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct AccountMemory {
    /// It has been answered since it was last refused. Until then it sends one request at a time.
    pub is_proven: bool,
    /// In a row; requests that were refused together count once.
    refusals: u32,
    refused_at: Time,
    /// The `Exhausted` hold rests on no word of the vendor's.
    is_guessing: bool,
    /// The fingerprint of the credential that was refused.
    pub refused_credential: Option<u64>,
    /// What its next request is expected to need, for showing its windows' holds.
    pub need: f64,
    pub health: AccountHealth,
}

impl AccountMemory {
    pub fn is_sound(&self) -> bool {
        self.is_proven && !self.health.is_in_doubt()
    }

    pub fn refusals(&self) -> u32 {
        self.refusals
    }

    /// The request left before the last refusal came, so it tells nothing newer.
    pub fn is_old(&self, sent_at: Time, now: Time) -> bool {
        sent_at < self.refused_at && self.refused_at <= now
    }
}

impl Target<AccountMemory> {
    pub fn answered(&mut self, partition: Option<Partition>, sent_at: Time, now: Time) {
        self.change(partition, |Target { memory, .. }| {
            if !memory.is_old(sent_at, now) {
                let (need, health) = (memory.need, std::mem::take(&mut memory.health));
                *memory = AccountMemory { is_proven: true, need, health, ..AccountMemory::default() };
            }
        });
    }

    /// Writes down what its windows, and those of its partitions, now mean for its next requests.
    pub fn review_all(&mut self, now: Time) {
        self.review(self.memory.need, now);
        self.partitions.iter_mut().for_each(|partition| partition.review_all(now));
    }

    /// A spent window sets the wait by itself; with none, the refusal outranks the figures.
    pub fn exhausted(&mut self, api: &Api, error: &str, retry_after: Option<Duration>, sent_at: Time, now: Time) {
        let earlier = self.count_refusal(sent_at, now);
        let need = self.memory.need;
        if let Some(wait) = retry_after {
            let fresh = self.windows.iter_mut().filter(|window| window.learnt.reading.observed_at >= sent_at);
            fresh.for_each(|window| window.refused(need, now + wait, now));
        }
        let cap = api.windows.iter().filter_map(|window| window.max_deferral).max().unwrap_or(Duration::MAX);
        let reason = format!("its quota{} is used up ({error})", Partition::qualifier(self.partition));
        // A window that this answer did not report knows nothing of its `Retry-After`.
        let explains = |window: &Window| {
            !window.is_declared()
                && window.hold(need, now).is_some()
                && retry_after.is_none_or(|wait| window.learnt.retry_at >= Some(now + wait))
        };
        let is_explained = self.windows.iter().any(explains);
        if is_explained {
            if std::mem::take(&mut self.memory.is_guessing) {
                self.holds.lift(|hold| hold.kind == HoldKind::Exhausted);
            }
            // A window that is always about to come back, or whose reserve may be spent, must not be asked in a loop.
            return self.hold_for(HoldKind::Exhausted, reason, doubled(SECOND, earlier, MINUTE.min(cap)), now);
        }
        let calendars = api.windows.iter().filter_map(|window| window.calendar.as_ref());
        let nearest_reset = calendars.map(|calendar| calendar.period_at(now).1 - now).min();
        // A refusal that outlasts the nearest reset is about a longer window.
        let guess = earlier.checked_sub(1).map(|repeats| doubled(MINUTE, repeats, api.fallback_deferral));
        let calendar_reset = nearest_reset.map(|wait| wait.max(guess.unwrap_or_default()));
        // Clocks differ, so a refusal just after a calendar reset must not cost the whole next period.
        let told =
            retry_after.map(|wait| wait.min(LONGEST_UNSURE_WAIT)).or(calendar_reset.map(|wait| wait + MINUTE / 12));
        self.memory.is_guessing = told.is_none();
        let wait = told.unwrap_or_else(|| doubled(MINUTE, earlier, api.fallback_deferral));
        self.hold_for(HoldKind::Exhausted, reason, wait.max(least_wait(earlier)).min(cap), now);
    }

    /// `escalates` is false when one job, and not the account, keeps being throttled. Returns the end of the wait.
    pub fn throttled(&mut self, api: &Api, throttle: Throttle, now: Time, rng: &mut Rng) -> Time {
        let earlier = if throttle.escalates { self.count_refusal(throttle.sent_at, now) } else { 0 };
        let wait = match throttle.retry_after {
            Some(wait) if throttle.is_told => wait,
            // A rule's wait is a guess, and a repeat shows that it was too short.
            Some(wait) => doubled(wait, earlier, api.fallback_deferral.max(wait)),
            None => backoff(earlier, api.fallback_deferral, rng),
        };
        let wait = wait.clamp(least_wait(earlier), LONGEST_UNSURE_WAIT);
        let reason = format!("throttled{} ({})", Partition::qualifier(self.partition), throttle.error);
        self.hold_for(HoldKind::Throttled, reason, wait, now);
        now + wait
    }

    pub fn unauthorized(&mut self, credential: u64, error: &str, now: Time) {
        (self.memory.is_proven, self.memory.refused_at) = (false, now);
        self.memory.refused_credential = Some(credential);
        let reason = format!("its credential was refused ({error}); it is tried hourly, and at once when it changes");
        self.hold_for(HoldKind::Unauthorized, reason, HOUR, now);
    }

    /// Takes in what can be told of the credential without sending: its fingerprint, or why there is none.
    pub fn credential_is(&mut self, credential: Result<u64, String>, now: Time) {
        match credential {
            Err(error) => self.hold_for(HoldKind::NoCredential, error, HOUR, now),
            Ok(fingerprint) => {
                let is_new = self.memory.refused_credential.take_if(|refused| *refused != fingerprint).is_some();
                if is_new {
                    self.memory.health.forget_doubt();
                }
                self.holds.lift(|hold| {
                    hold.kind == HoldKind::NoCredential || (is_new && hold.kind == HoldKind::Unauthorized)
                });
            }
        }
    }

    /// A command or a token server gave no token, which may pass.
    pub fn credential_failed(&mut self, error: String, sent_at: Time, now: Time) {
        let earlier = self.count_refusal(sent_at, now);
        self.hold_for(HoldKind::NoCredential, error, doubled(MINUTE, earlier, HOUR), now);
    }

    /// Returns how many refusals came before this one.
    fn count_refusal(&mut self, sent_at: Time, now: Time) -> u32 {
        if !self.memory.is_old(sent_at, now) {
            (self.memory.refusals, self.memory.refused_at) = (self.memory.refusals.saturating_add(1), now);
        }
        self.memory.is_proven = false;
        self.memory.refusals.saturating_sub(1)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Throttle<'a> {
    pub error: &'a str,
    pub retry_after: Option<Duration>,
    pub is_told: bool,
    pub sent_at: Time,
    pub escalates: bool,
}
