//! The evidence against a source, which tells a bad key from a source that is broken as a whole.
//!
//! A *canary* is a key that was answered lately. It is asked for again when no other work can show that the source works.

use std::time::Duration;

use fastrand::Rng;
use serde::{Deserialize, Serialize};

use super::backoff::{backoff, doubled};
use super::{RequestId, SourceMemory};
use crate::budget::{HoldKind, Target};
use crate::time::{DAY, MINUTE, SECOND, Time};

const REJECTIONS_TO_SUSPEND: u32 = 16;
const MALFORMED_TO_SUSPEND: u32 = 4;
/// Splitting a batch of a hundred down to its bad key takes fewer in a row.
const REJECTIONS_TO_PAUSE: u32 = 9;
const ERRORS_OF_AN_OUTAGE: u32 = 3;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SourceHealth {
    doubt: SourceDoubt,
    /// Each account whose last lookups have all failed, with the first request that can have left after they began to.
    failing_accounts: Vec<(i64, RequestId)>,
    suspects: Vec<Suspect>,
    canary: Option<String>,
}

/// What has failed since the last success.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct SourceDoubt {
    /// Requests before this one were already out when the last failure came, and tell nothing new.
    after_failure: RequestId,
    rejections: u32,
    lone_rejections: u32,
    malformed: u32,
    errors: u32,
    first_error: RequestId,
    is_credential_refused: bool,
}

/// A key that was rejected alone. It is tried again once other work has succeeded.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Suspect {
    pub key: String,
    /// The place of the account that it failed on.
    pub account: usize,
    /// The first request that can have left after the rejection.
    pub after_failure: RequestId,
    /// It is not tried again before then.
    pub due: Time,
    pub has_had_canary: bool,
}

impl SourceHealth {
    pub fn is_in_doubt(&self) -> bool {
        self.doubt != SourceDoubt::default()
    }

    pub fn is_broken(&self) -> bool {
        self.doubt.rejections >= REJECTIONS_TO_SUSPEND || self.doubt.malformed >= MALFORMED_TO_SUSPEND
    }

    /// The wait before a broken source is probed. It doubles with each probe that fails.
    pub fn suspension(&self) -> Option<Duration> {
        let probes = self.doubt.rejections.saturating_sub(REJECTIONS_TO_SUSPEND)
            + self.doubt.malformed.saturating_sub(MALFORMED_TO_SUSPEND);
        self.is_broken().then(|| suspension(probes))
    }

    /// Spreads the last tries before a suspension over some seconds, so that a hiccup of the vendor can pass.
    pub fn pause(&self, rng: &mut Rng) -> Duration {
        let after_malformed = self.doubt.malformed.checked_sub(1).map(|tries| backoff(tries, MINUTE, rng));
        let more = self.doubt.rejections.checked_sub(REJECTIONS_TO_PAUSE);
        after_malformed.max(more.map(|more| doubled(SECOND / 20, more, SECOND / 2))).unwrap_or_default()
    }

    /// Neighbours in the queue tend to fail alike, so the next try is a single key from another part of it.
    pub fn wants_other_keys(&self) -> bool {
        let doubt = &self.doubt;
        doubt.lone_rejections >= 2 || doubt.rejections + 4 >= REJECTIONS_TO_SUSPEND || doubt.is_credential_refused
    }

    pub fn has_several_suspects(&self) -> bool {
        self.suspects.len() > 1
    }

    pub fn has_errors(&self) -> bool {
        self.doubt.errors >= ERRORS_OF_AN_OUTAGE
    }

    /// How much of a batch that has failed is tried next: ever less, since one of its keys may cause the errors.
    pub fn probe_size(&self, size: usize) -> usize {
        (size >> (self.doubt.errors + 1).saturating_sub(ERRORS_OF_AN_OUTAGE).min(30)).max(1)
    }

    pub fn canary(&self) -> Option<&str> {
        self.canary.as_deref()
    }

    /// One more failure would suspend the source.
    pub fn is_last_chance(&self) -> bool {
        self.doubt.rejections + 1 >= REJECTIONS_TO_SUSPEND || self.doubt.malformed + 1 >= MALFORMED_TO_SUSPEND
    }

    /// The account on which a suspect waits for other work to succeed, if a canary could be that work.
    pub fn account_for_canary(&self) -> Option<usize> {
        let suspect = self.suspects.iter().find(|suspect| !suspect.has_had_canary);
        suspect.filter(|_| self.canary.is_some()).map(|suspect| suspect.account)
    }

    /// No lookup has succeeded on this account from request `first` on.
    pub fn has_failed_throughout(&self, account: i64, first: RequestId) -> bool {
        self.failing_accounts.iter().any(|(failing, since)| *failing == account && *since <= first)
    }

    /// Returns whether it counted.
    pub fn count_fault(&mut self, id: RequestId, next_request: RequestId, is_malformed: bool, is_lone: bool) -> bool {
        let doubt = &mut self.doubt;
        if id < doubt.after_failure {
            return false;
        }
        doubt.after_failure = next_request;
        if is_malformed {
            doubt.malformed += 1;
        } else {
            doubt.rejections += 1;
            doubt.lone_rejections += u32::from(is_lone);
        }
        true
    }

    /// Counts a server error. If only this source fails, returns how often it has been held for that.
    pub fn count_error(&mut self, id: RequestId, next_request: RequestId, api_success: RequestId) -> Option<u32> {
        let doubt = &mut self.doubt;
        if id < doubt.after_failure {
            return None;
        }
        doubt.first_error = if doubt.errors == 0 { next_request } else { doubt.first_error };
        (doubt.after_failure, doubt.errors) = (next_request, doubt.errors + 1);
        doubt.errors.checked_sub(ERRORS_OF_AN_OUTAGE).filter(|_| api_success >= doubt.first_error)
    }

    pub fn lookup_failed(&mut self, account: i64, next_request: RequestId, is_credential_refused: bool) {
        self.doubt.is_credential_refused = is_credential_refused;
        if !self.has_failed_throughout(account, RequestId::MAX) {
            self.failing_accounts.push((account, next_request));
        }
    }

    /// Only its last failure says whether a key waits for a success, which must not cut a throttle's wait short.
    pub fn suspect(&mut self, key: &str, suspect: Option<Suspect>) {
        self.suspects.retain(|known| known.key != key);
        self.suspects.extend(suspect);
    }

    pub fn canary_failed(&mut self, id: RequestId) {
        self.suspects.iter_mut().for_each(|suspect| suspect.has_had_canary |= suspect.after_failure <= id);
    }

    /// This key cannot serve as the canary.
    pub fn distrust(&mut self, key: &str) {
        self.canary.take_if(|canary| canary == key);
    }

    pub fn succeed(&mut self) {
        self.doubt = SourceDoubt::default();
    }

    /// Returns the suspects that waited for this success.
    pub fn lookup_succeeded(&mut self, id: RequestId, account: i64, answered: Option<&str>) -> Vec<Suspect> {
        if let Some(key) = answered {
            key.clone_into(self.canary.get_or_insert_default());
        }
        self.failing_accounts.retain(|(failing, since)| *failing != account || id < *since);
        self.suspects.extract_if(.., |suspect| suspect.after_failure <= id).collect()
    }

    /// A fresh start, after an edit or `resume`.
    pub fn clear(&mut self) {
        *self = SourceHealth { canary: self.canary.take(), ..SourceHealth::default() };
    }
}

/// How long a source is suspended after so many probes have failed.
pub fn suspension(probes: u32) -> Duration {
    doubled(MINUTE, probes, DAY)
}

impl Target<SourceMemory> {
    pub fn suspend(&mut self, why: &str, wait: Duration, now: Time) {
        let reason = format!("suspended, as {why}; mend its config, or run `eke resume {}`", self.name);
        self.hold_for(HoldKind::Suspended, reason, wait, now);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_requests_sent_after_a_failure_count_toward_a_suspension() {
        let mut health = SourceHealth::default();
        assert_eq!((1..=64).filter(|id| health.count_fault(*id, 65, false, true)).count(), 1);
        assert_eq!((health.suspension(), health.wants_other_keys()), (None, false));
        assert!((65..80).all(|id| health.count_fault(id, id + 1, false, true)));
        assert_eq!(health.suspension(), Some(MINUTE));
        health.count_fault(80, 81, false, true);
        assert_eq!(health.suspension(), Some(MINUTE * 2));
    }

    #[test]
    fn server_errors_hold_a_source_only_while_the_rest_of_its_api_works() {
        for (api_success, expected) in [(0, None), (2, Some(0))] {
            let mut health = SourceHealth::default();
            let counts = [1, 3, 4].map(|id| health.count_error(id, id + 1, api_success));
            assert_eq!(counts, [None, None, expected]);
        }
    }
}
