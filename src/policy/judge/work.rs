//! Carries out a verdict on the work: when it goes again, in what parts, and what is remembered of this failure.

use std::time::Duration;

use super::{APART, Judge, LONGEST_NOT_READY};
use crate::budget::HoldKind;
use crate::config::Outcome;
use crate::policy::backoff::{backoff, least_wait};
use crate::policy::blame::{Facts, Shape, ToWork};
use crate::policy::sizing::MOST_TIMEOUT_FACTOR;
use crate::policy::{Attempt, Disposition, Evidence, History, Suspect};
use crate::time::{HOUR, MINUTE};

impl Judge<'_> {
    pub(super) fn treat_work(&mut self, verdict: ToWork, outcome: Outcome, facts: &Facts) -> Disposition {
        let (Attempt { route, size, history: old, timeout_factor, .. }, now) = (self.attempt, self.now);
        let mut history = self.failed_again(outcome, facts);
        let retry = |wait, history| Disposition::Retry { due: now + wait, history, is_apart: true };
        let own_wait = backoff(old.retries, HOUR, self.rng);
        let disposition = match verdict {
            ToWork::Return => Disposition::Return,
            ToWork::GiveUp => Disposition::GiveUp,
            ToWork::Poll => {
                self.state.track_mut(route).is_proven = true;
                let wait = self.reply.retry_after.unwrap_or(own_wait.min(MINUTE * 5));
                retry(wait.clamp(least_wait(old.retries), LONGEST_NOT_READY), history)
            }
            // Two failures of a key count only if they are apart.
            ToWork::TryElsewhere if facts.shape == Shape::Key || facts.is_repeat => retry(own_wait.max(APART), history),
            ToWork::TryElsewhere => retry(Duration::ZERO, history),
            // If nothing else can be sent, the account's hold does the waiting.
            ToWork::TryAgain if outcome == Outcome::Unauthorized && !self.has_control(facts) => {
                retry(Duration::ZERO, history)
            }
            ToWork::TryAgain => retry(APART, history),
            // A source that has never worked is not asked again for nothing. In one that has, the trouble may pass.
            ToWork::AwaitSuccess if self.state.track(route).last_success == 0 => retry(HOUR, history),
            ToWork::AwaitSuccess => retry(own_wait.max(APART), history),
            ToWork::BackOff => self.back_off(outcome, facts, history),
            // A page that fails while other work succeeds may be too large.
            ToWork::UseAttempt if size > 1 => {
                self.state.track_mut(route).sizing.shrink(size);
                retry(Duration::ZERO, history)
            }
            ToWork::UseAttempt => retry(own_wait.max(APART), History { attempts: old.attempts + 1, ..history }),
            // Halves that fail too are split at once, if other work has succeeded meanwhile.
            ToWork::Split
                if facts.others_succeeded && !matches!(outcome, Outcome::Rejected | Outcome::Unauthorized) =>
            {
                Disposition::Split { history: History { after_failure: self.next_request, ..History::default() } }
            }
            ToWork::Split => Disposition::Split { history: History::default() },
            ToWork::Shrink => {
                let track = self.state.track_mut(route);
                let is_timeout = outcome == Outcome::Timeout;
                // Where other batches succeed, one of these keys is slow, and the size is not to blame.
                if !(is_timeout && facts.others_succeeded && facts.shape != Shape::Page) {
                    track.sizing.shrink(size);
                    track.is_proven &= size == 1;
                    track.sizing.wait_longer(if is_timeout { timeout_factor * 2 } else { 1 });
                }
                history.evidence.timeout_factor = (timeout_factor * 2).min(MOST_TIMEOUT_FACTOR);
                let evidence = Evidence { timeout_factor: history.evidence.timeout_factor, ..Evidence::default() };
                match facts.shape {
                    Shape::Batch if is_timeout => {
                        Disposition::Split { history: History { retries: 1, evidence, ..history } }
                    }
                    Shape::Key => retry(Duration::ZERO, history),
                    _ => Disposition::Return,
                }
            }
        };
        let awaits_success = matches!(verdict, ToWork::TryElsewhere | ToWork::TryAgain | ToWork::AwaitSuccess)
            && matches!(outcome, Outcome::Rejected | Outcome::Unauthorized);
        if let Some(key) = self.attempt.lone_key.filter(|_| facts.shape == Shape::Key) {
            let (account, after_failure) = (self.attempt.account, self.next_request);
            // A canary cannot get onto an account that is held for failing, and would only spend another's quota.
            let is_for_failing = |kind| matches!(kind, HoldKind::Unauthorized | HoldKind::Outage);
            let has_had_canary = self.account().holds.iter().any(|hold| now < hold.until && is_for_failing(hold.kind));
            let suspect = Suspect { key: key.to_owned(), account, after_failure, due: now + APART, has_had_canary };
            if let Some(health) = self.health() {
                health.suspect(key, awaits_success.then_some(suspect));
            }
        }
        disposition
    }

    /// Only a lone job backs off by itself. For any other, the hold on its api, account or source does that.
    fn back_off(&mut self, outcome: Outcome, facts: &Facts, mut history: History) -> Disposition {
        let retries = self.attempt.history.retries;
        let is_lone = self.attempt.size == 1 && self.api().memory.breaker.is_lone_failure(retries);
        let wait = match outcome {
            // The account's hold keeps it from this account; another may take it sooner.
            Outcome::Throttled if self.reply.is_wait_told && !facts.others_succeeded => least_wait(retries),
            Outcome::Throttled => backoff(retries + 1, HOUR, self.rng),
            Outcome::ServerError if is_lone => backoff(retries, HOUR, self.rng),
            _ => {
                history.retries = if outcome == Outcome::ServerError { 1 } else { history.retries };
                backoff(0, HOUR, self.rng)
            }
        };
        Disposition::Retry { due: self.now + wait, history, is_apart: false }
    }

    fn failed_again(&mut self, outcome: Outcome, facts: &Facts) -> History {
        let (old, now) = (self.attempt.history, self.now);
        let (account, mut evidence) = (self.account().id, old.evidence);
        let is_not_ready = outcome == Outcome::NotReady;
        // A broken account's failure must not displace one on an account where other work succeeds.
        let is_weaker =
            facts.shape == Shape::Key && !is_not_ready && facts.has_failed_before && !facts.others_succeeded;
        if outcome != Outcome::Throttled && !is_weaker {
            // A key's failure on another account may have been that account's fault.
            let has_moved = facts.shape == Shape::Key && !is_not_ready && evidence.account != Some(account);
            let since = evidence.since.filter(|_| evidence.is_not_ready == is_not_ready && !has_moved);
            let since = since.unwrap_or(now).min(now);
            evidence.since = (is_not_ready || facts.shape != Shape::Batch).then_some(since);
            evidence.is_not_ready = is_not_ready;
        }
        if outcome != Outcome::Throttled && !is_not_ready {
            evidence.is_on_several_accounts |= evidence.account.is_some_and(|last| last != account);
            evidence.account = if is_weaker { evidence.account } else { Some(account) };
        }
        // A success that is still on its way back counts next time, so `after_failure` stays until one has been seen.
        // Only a failure that uses an attempt uses it up: a refused key may meet another account each time.
        let is_refused = matches!(outcome, Outcome::Rejected | Outcome::Unauthorized);
        // A success counts only after a failure, which a throttle or a 202 was not.
        let is_used =
            old.evidence.account.is_none() || facts.others_succeeded && !facts.has_untried_account && !is_refused;
        let after_failure = if is_used { self.next_request } else { old.after_failure };
        evidence.after_last_failure = self.next_request;
        History { retries: old.retries + 1, after_failure, evidence, ..old }
    }

    /// Other work is at hand that can show whether the account works.
    fn has_control(&mut self, facts: &Facts) -> bool {
        facts.others_succeeded || (facts.shape == Shape::Key && self.health().is_some_and(|it| it.canary().is_some()))
    }
}
