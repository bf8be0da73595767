//! Carries out a verdict on the vendor: counts a failure toward an outage of the api or a suspension of the source, and
//! holds either.

use std::time::Duration;

use super::Judge;
use crate::budget::HoldKind;
use crate::config::Outcome;
use crate::policy::backoff::backoff;
use crate::policy::{Attempt, Route};
use crate::time::{HOUR, MINUTE};

impl Judge<'_> {
    pub(super) fn vendor_is_up(&mut self) {
        let (sent_at, now) = (self.attempt.sent_at, self.now);
        self.api().memory.breaker.succeed(sent_at, now);
    }

    pub(super) fn vendor_is_failing(&mut self, lone: Option<u32>, error: &str) {
        let (Attempt { id, route, history, .. }, next_request, now) = (self.attempt, self.next_request, self.now);
        // A call is one piece of work, however often its caller repeats it.
        let is_same_call = matches!(route, Route::Call(_)) && self.api().memory.breaker.last_failed(lone);
        let breaker = &mut self.api().memory.breaker;
        breaker.note_failed(lone);
        if is_same_call && !breaker.is_open() || lone.is_some() && breaker.is_lone_failure(history.retries) {
            return;
        }
        if let Some(wait) = self.count_outage() {
            self.hold_api(wait, error);
        }
        let last_success = self.api().memory.last_success;
        if let Some(tries) = self.health().and_then(|health| health.count_error(id, next_request, last_success)) {
            let wait = backoff(tries, MINUTE, self.rng);
            self.state.track_mut(route).is_proven = false;
            let reason = format!("it is failing while other requests succeed ({error})");
            if let Some(it) = self.source() {
                it.hold_for(HoldKind::Outage, reason, wait, now);
            }
        }
    }

    pub(super) fn doubt_source(&mut self, outcome: Outcome, error: &str) {
        let (Attempt { id, route, history, lone_key, .. }, next_request, now) =
            (self.attempt, self.next_request, self.now);
        self.vendor_is_up();
        self.state.track_mut(route).is_proven = false;
        let Some(source) = route.source() else { return };
        let is_account_likelier = self.state.has_worked_elsewhere_since(route, self.attempt.account, now);
        let source = &mut self.state.sources[source].target;
        let health = &mut source.memory.health;
        let is_news = outcome == Outcome::Malformed
            || lone_key.is_none()
            || history.retries == 0
            || health.has_several_suspects()
            || health.is_broken();
        if !(is_news && health.count_fault(id, next_request, outcome == Outcome::Malformed, lone_key.is_some())) {
            return;
        }
        if let Some(wait) = health.suspension().filter(|_| is_account_likelier) {
            let reason = format!("no request succeeds on it, while the accounts that worked must wait ({error})");
            return self.account().hold_for(HoldKind::Outage, reason, wait.min(HOUR), now);
        }
        if let Some(wait) = health.suspension() {
            return source.suspend(&format!("no request succeeds ({error})"), wait, now);
        }
        let wait = health.pause(self.rng);
        source.hold_for(HoldKind::Outage, format!("its requests keep failing ({error})"), wait, now);
    }

    pub(super) fn count_outage(&mut self) -> Option<Duration> {
        self.state.api_mut(self.attempt.route).target.memory.breaker.fail(self.attempt.sent_at, self.now, self.rng)
    }

    pub(super) fn hold_api(&mut self, wait: Duration, error: &str) {
        let now = self.now;
        self.api().hold_for(HoldKind::Outage, format!("it is failing ({error})"), wait, now);
    }
}
