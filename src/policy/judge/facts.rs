//! Gathers what the rules of `blame` ask about a failure: what else has failed or succeeded, where, and since when.

use super::{APART, Judge, LONGEST_NOT_READY};
use crate::config::Outcome;
use crate::policy::blame::{Facts, Shape};
use crate::policy::sizing::MOST_TIMEOUT_FACTOR;
use crate::policy::{Attempt, Route, SourceHealth};

impl Judge<'_> {
    /// What an outcome comes to. A request that cannot be made smaller, or be given more time, has simply failed.
    pub(super) fn in_effect(&mut self, outcome: Outcome) -> Outcome {
        let Attempt { route, size, timeout_factor, .. } = self.attempt;
        let has_more_time = outcome == Outcome::Timeout && timeout_factor < MOST_TIMEOUT_FACTOR;
        match outcome {
            Outcome::Timeout | Outcome::TooHeavy if size == 1 && !has_more_time => {
                self.state.track_mut(route).sizing.shrink(size);
                // A gateway's error for the smallest request is an outage, not a verdict on the key.
                let is_outage = outcome == Outcome::Timeout || self.reply.status.is_some_and(|status| status >= 500);
                if is_outage { Outcome::ServerError } else { Outcome::Rejected }
            }
            Outcome::Lost => Outcome::ServerError,
            Outcome::Unauthorized if self.is_only_source_refused() => Outcome::Rejected,
            outcome => outcome,
        }
    }

    /// The account has done other work since this source's lookups began to fail on it, so its credential is good.
    fn is_only_source_refused(&self) -> bool {
        let Route::Lookup(source) = self.attempt.route else { return false };
        let account = &self.state.api(self.attempt.route).accounts[self.attempt.account];
        let health = &self.state.sources[source].target.memory.health;
        !self.reply.is_ruled
            && !self.attempt.is_renewed
            && health.has_failed_throughout(account.id, account.memory.health.last_success)
    }

    pub(super) fn facts(&self, outcome: Outcome, work: &[u32]) -> Facts {
        let Attempt { route, account, size, history, sent_at, is_remnant, is_canary, .. } = self.attempt;
        let (state, evidence) = (&*self.state, history.evidence);
        let api = state.api(route);
        let health = route.source().map(|source| &state.sources[source].target.memory.health);
        let shape = match route {
            Route::Lookup(_) if size == 1 && !is_canary => Shape::Key,
            // A canary has no job that could back off or be given up.
            Route::Lookup(_) => Shape::Batch,
            Route::Page(_) => Shape::Page,
            Route::Call(_) => Shape::Call,
        };
        let this = &api.accounts[account];
        let has_succeeded = |id| {
            api.accounts
                .iter()
                .any(|account| account.id == id && account.memory.health.last_success >= history.after_failure)
                && (!matches!(route, Route::Lookup(_))
                    || state.track(route).last_success >= history.after_failure
                        && health.is_some_and(|health| !health.has_failed_throughout(id, history.after_failure)))
        };
        let is_on_one_account = !evidence.is_on_several_accounts && evidence.account.is_none_or(|id| id == this.id);
        let has_other_account = match (shape, outcome) {
            // No other work can show that a page is at fault, so it waits for an account that is coming back.
            (Shape::Page, Outcome::Rejected) => state.expects_other_account(route, account, self.now),
            _ => state.has_other_account(route, account, self.now),
        };
        let may_be_outage = api.target.memory.breaker.is_open() && outcome != Outcome::Rejected;
        let throttled = api.target.memory.throttled;
        let since = evidence.since.filter(|_| evidence.is_not_ready == (outcome == Outcome::NotReady));
        Facts {
            shape,
            is_ruled: self.reply.is_ruled,
            is_forbidden: self.reply.status == Some(403),
            is_renewed: self.attempt.is_renewed,
            is_relapse: evidence.is_relapse && shape == Shape::Key,
            is_repeat: history.retries > 0 || (throttled == Some(work[0]) && self.refused().refusals() == 1),
            has_untried_account: is_on_one_account && !(is_remnant && size > 1) && has_other_account,
            others_succeeded: history.after_failure > 0 && !may_be_outage && has_succeeded(this.id),
            has_failed_before: shape != Shape::Batch
                && since.is_some_and(|since| since + APART <= sent_at)
                && (shape == Shape::Page || evidence.account.is_some_and(has_succeeded)),
            is_last_attempt: history.attempts + 1 >= api.config.attempts,
            is_overdue: since.is_some_and(|since| since + LONGEST_NOT_READY <= self.now),
            others_failed: match outcome {
                Outcome::Throttled => throttled.is_some(),
                _ => health.is_some_and(SourceHealth::is_in_doubt),
            },
        }
    }
}
