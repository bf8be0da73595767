//! The evidence against an account. It is held when different work fails on it and succeeds elsewhere, or when the
//! vendor refuses its credential for different work.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::backoff::doubled;
use super::{AccountMemory, Fingerprints, RequestId};
use crate::budget::{Hold, HoldKind, Target};
use crate::time::{HOUR, MINUTE, Time};

const FAILURES_TO_HOLD: u32 = 2;
/// Long enough for its failed work to be tried on another account.
const FIRST_REST: Duration = Duration::from_secs(3);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AccountHealth {
    pub last_success: RequestId,
    doubt: Option<AccountDoubt>,
}

/// What has failed on an account since its last success.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct AccountDoubt {
    /// The work that failed last, narrowed down as its batch is split.
    work: Fingerprints,
    error: String,
    failed_at: Time,
    /// The first request that can have left after that failure.
    after_failure: RequestId,
    /// Of different work, with a success on another account between each two.
    failures: u32,
    has_work_succeeded_elsewhere: bool,
    credential: CredentialDoubt,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum CredentialDoubt {
    #[default]
    None,
    RefusedForOneWork,
    /// For different work, which may each hold a key that needs other rights. A key known to be good is to decide.
    AwaitsCanary,
    Refused,
}

pub struct AccountFailure<'a> {
    pub id: RequestId,
    pub next_request: RequestId,
    pub work: Fingerprints,
    /// Of the whole api.
    pub last_success: RequestId,
    pub error: &'a str,
    pub now: Time,
}

impl AccountHealth {
    pub fn forget_doubt(&mut self) {
        self.doubt = None;
    }

    /// Waits are counted from the last failure, so that must not lie ahead once the clock has stepped back.
    pub fn follow_clock(&mut self, now: Time) {
        if let Some(doubt) = &mut self.doubt {
            doubt.failed_at = doubt.failed_at.min(now);
        }
    }

    pub fn is_in_doubt(&self) -> bool {
        self.doubt.is_some()
    }

    /// It leaves the work to other accounts, until one of them has succeeded and, after several failures, for a while.
    pub fn is_resting(&self, last_success: RequestId, now: Time) -> bool {
        self.doubt.as_ref().is_some_and(|doubt| {
            let rest = doubt.failures.checked_sub(FAILURES_TO_HOLD).map(|more| doubled(FIRST_REST, more, HOUR));
            last_success < doubt.after_failure
                || (doubt.failed_at..doubt.failed_at + rest.unwrap_or_default()).contains(&now)
        })
    }

    /// Its credential was refused for one piece of work, and other work has yet to be tried.
    pub fn awaits_other_work(&self) -> bool {
        self.doubt.as_ref().is_some_and(|doubt| doubt.credential == CredentialDoubt::RefusedForOneWork)
    }

    pub fn awaits_canary(&self) -> bool {
        self.doubt.as_ref().is_some_and(|doubt| doubt.credential == CredentialDoubt::AwaitsCanary)
    }

    /// Its credential was refused for this work, and for no other.
    pub fn has_refused(&self, work: &[u32]) -> bool {
        let is_same =
            |refused: &Fingerprints| work.len() == refused.len() && work.iter().all(|it| refused.contains(it));
        self.awaits_other_work() && self.doubt.iter().all(|doubt| is_same(&doubt.work))
    }

    /// Returns whether this is new work that was sent after the last failure.
    fn fail(
        &mut self,
        AccountFailure { id, next_request, mut work, last_success, error, now }: AccountFailure,
    ) -> bool {
        let doubt = self.doubt.get_or_insert_default();
        if id < doubt.after_failure {
            return false;
        }
        work.sort_unstable();
        let shared: Fingerprints = work.iter().copied().filter(|it| doubt.work.binary_search(it).is_ok()).collect();
        let is_different = shared.is_empty();
        let counts = doubt.has_work_succeeded_elsewhere || is_different && last_success >= doubt.after_failure;
        doubt.failures += u32::from(counts);
        doubt.work = if is_different { work } else { shared };
        (doubt.error, doubt.failed_at, doubt.after_failure) = (error.to_owned(), now, next_request);
        is_different
    }
}

impl Target<AccountMemory> {
    pub fn succeed(&mut self, id: RequestId) {
        self.memory.health.last_success = self.memory.health.last_success.max(id);
        self.end_doubt();
    }

    /// A hold against one piece of work ends with the doubt that it rests on.
    pub fn end_doubt(&mut self) {
        self.holds.lift(|hold| hold.kind == HoldKind::Unauthorized && self.memory.health.awaits_other_work());
        self.memory.health.forget_doubt();
    }

    pub fn doubt(&mut self, failure: AccountFailure) {
        let now = failure.now;
        self.memory.health.fail(failure);
        // This request has got past the credential, so an earlier refusal was about its work.
        if self.memory.health.awaits_other_work() || self.memory.health.awaits_canary() {
            self.holds.lift(|hold| hold.kind == HoldKind::Unauthorized);
            if let Some(doubt) = &mut self.memory.health.doubt {
                doubt.credential = CredentialDoubt::None;
            }
        }
        self.hold_if_convicted(now);
    }

    pub fn doubt_credential(&mut self, credential: u64, failure: AccountFailure, wants_canary: bool) {
        let (error, now) = (failure.error, failure.now);
        if self.memory.health.doubt.as_ref().is_some_and(|doubt| failure.id < doubt.after_failure) {
            return;
        }
        let is_different = self.memory.health.fail(failure);
        self.memory.refused_credential = Some(credential);
        let Some(doubt) = &mut self.memory.health.doubt else { return };
        doubt.credential = match doubt.credential {
            CredentialDoubt::None => CredentialDoubt::RefusedForOneWork,
            CredentialDoubt::RefusedForOneWork if !is_different => CredentialDoubt::RefusedForOneWork,
            CredentialDoubt::RefusedForOneWork if wants_canary => CredentialDoubt::AwaitsCanary,
            _ => CredentialDoubt::Refused,
        };
        match doubt.credential {
            CredentialDoubt::Refused => self.unauthorized(credential, error, now),
            CredentialDoubt::AwaitsCanary => self.holds.lift(|hold| hold.kind == HoldKind::Unauthorized),
            _ => {}
        }
    }

    /// Work that failed on this account, before request `after_failure`, has now succeeded on another.
    pub fn work_succeeded_elsewhere(&mut self, after_failure: RequestId, now: Time) {
        let health = &mut self.memory.health;
        if let Some(doubt) = health.doubt.as_mut().filter(|_| health.last_success < after_failure) {
            doubt.has_work_succeeded_elsewhere = true;
            self.hold_if_convicted(now);
        }
    }

    /// A credential that was refused for one piece of work holds the account against that very work, and no other.
    pub fn meet_work(&mut self, work: &[u32], now: Time) {
        let Some(doubt) = self.memory.health.doubt.as_ref().filter(|_| self.memory.health.awaits_other_work()) else {
            return;
        };
        let (since, is_same) = (doubt.failed_at.min(now), self.memory.health.has_refused(work));
        let reason = format!(
            "its credential was refused ({}); it is tried hourly, and at once when it changes or other work comes",
            doubt.error
        );
        self.holds.lift(|hold| hold.kind == HoldKind::Unauthorized && !is_same);
        if is_same && now < since + HOUR {
            self.holds.add(Hold { kind: HoldKind::Unauthorized, reason, since, until: since + HOUR });
        }
    }

    fn hold_if_convicted(&mut self, now: Time) {
        let Some(doubt) = self.memory.health.doubt.as_ref().filter(|doubt| doubt.has_work_succeeded_elsewhere) else {
            return;
        };
        if let Some(probes) = doubt.failures.checked_sub(FAILURES_TO_HOLD) {
            let reason = format!("work fails on it that succeeds on other accounts ({})", doubt.error);
            let since = doubt.failed_at.min(now);
            self.holds.add(Hold {
                kind: HoldKind::Outage,
                reason,
                since,
                until: since + doubled(MINUTE, probes, HOUR),
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Time = Time::from_millis(1_799_020_800_000);

    /// The request `id` fails, after another account has succeeded with the one before it.
    fn failure(id: RequestId, work: &[u32]) -> AccountFailure<'static> {
        AccountFailure { id, next_request: id + 1, work: work.to_vec(), last_success: id - 1, error: "no", now: NOW }
    }

    fn held_for(account: &Target<AccountMemory>) -> Option<Duration> {
        account.holds.iter().map(|hold| hold.until - NOW).max()
    }

    #[test]
    fn an_account_is_held_once_different_work_has_failed_on_it_and_succeeded_elsewhere() {
        for (case, second, succeeds_elsewhere, expected) in [
            ("different work", failure(3, &[2]), true, Some(MINUTE)),
            ("the same work", failure(3, &[1]), true, None),
            ("work that fails everywhere", failure(3, &[2]), false, None),
            ("an outage", AccountFailure { last_success: 0, ..failure(3, &[2]) }, true, None),
            ("a request that was already out", failure(1, &[2]), true, None),
        ] {
            let mut account = Target::<AccountMemory>::default();
            account.doubt(failure(1, &[1]));
            account.doubt(second);
            if succeeds_elsewhere {
                account.work_succeeded_elsewhere(2, NOW);
            }
            assert_eq!(held_for(&account), expected, "{case}");
        }
    }

    #[test]
    fn each_probe_that_fails_doubles_the_hold_up_to_an_hour() {
        let mut account = Target::<AccountMemory>::default();
        account.doubt(failure(1, &[1]));
        account.work_succeeded_elsewhere(2, NOW);
        for (id, minutes) in (3..).zip([1, 2, 4, 8, 16, 32, 60, 60]) {
            account.doubt(failure(id, &[id as u32]));
            assert_eq!(held_for(&account), Some(MINUTE * minutes));
        }
    }

    #[test]
    fn refused_work_goes_again_an_hour_after_the_clock_has_stepped_back() {
        let (mut account, earlier) = (Target::<AccountMemory>::default(), NOW - HOUR * 24);
        account.doubt_credential(7, failure(1, &[1]), false);
        account.memory.health.follow_clock(earlier);
        account.meet_work(&[1], earlier + MINUTE);
        assert_eq!(account.holds.iter().map(|hold| hold.until).max(), Some(earlier + HOUR));
    }

    #[test]
    fn a_refused_credential_holds_back_only_its_work_until_different_work_is_refused_too() {
        let mut account = Target::<AccountMemory>::default();
        account.doubt_credential(7, failure(1, &[1, 2]), false);
        account.doubt_credential(7, failure(2, &[1]), false);
        for (work, expected) in [(&[1][..], Some(HOUR)), (&[2], None), (&[1, 3], None), (&[3], None)] {
            account.meet_work(work, NOW);
            assert_eq!(held_for(&account), expected, "{work:?}");
        }
        account.doubt_credential(7, failure(3, &[2]), false);
        account.meet_work(&[3], NOW);
        assert_eq!(held_for(&account), Some(HOUR));
    }
}
