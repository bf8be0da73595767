//! Judges one outcome: gathers the facts, asks the rules of `blame`, and carries out what they say about the account
//! and the vendor. What they say about the work is returned, for the caller to store.

mod facts;
mod vendor;
mod work;

use std::time::Duration;

use fastrand::Rng;

use super::account_health::AccountFailure;
use super::backoff::backoff;
use super::blame::{ToAccount, ToVendor, ToWork, verdict};
use super::refusal::Throttle;
use super::{
    AccountMemory, ApiMemory, Attempt, Disposition, Fingerprints, RequestId, Route, SourceHealth, SourceMemory, State,
    Suspect,
};
use crate::budget::{LONGEST_UNSURE_WAIT, Target, Window};
use crate::config::{Outcome, Partition};
use crate::protocol::Reply;
use crate::time::{HOUR, MINUTE, Time};

/// A longer run of throttles has the back-off for its answer, and says nothing more about the rate.
const THROTTLES_THAT_SLOW: u32 = 3;
/// Two failures closer together than this may be one hiccup of the vendor.
const APART: Duration = Duration::from_secs(2);
const LONGEST_NOT_READY: Duration = HOUR;

pub struct Judge<'a> {
    pub state: &'a mut State,
    pub attempt: Attempt<'a>,
    pub reply: &'a Reply,
    pub next_request: RequestId,
    pub now: Time,
    pub rng: &'a mut Rng,
}

impl Judge<'_> {
    /// The vendor did the work. Returns the keys that were waiting for a success, to be tried again.
    pub fn succeed(&mut self, answered: Option<&str>) -> Vec<Suspect> {
        let (Attempt { id, route, took, history, .. }, now) = (self.attempt, self.now);
        self.reached_vendor();
        self.account().succeed(id);
        let (account, api) = (self.account().id, self.state.api_mut(route));
        (api.target.memory.last_success, api.target.memory.throttled) = (api.target.memory.last_success.max(id), None);
        if let Some(other) = history.evidence.account.and_then(|id| api.accounts.place_of(id)) {
            api.accounts[other].work_succeeded_elsewhere(history.after_failure, now);
        }
        let slowness = took.div_duration_f64(api.config.timeout);
        let configured = self.state.terms(route).1;
        let track = self.state.track_mut(route);
        (track.is_proven, track.last_success) = (true, track.last_success.max(id));
        track.sizing.succeed(configured, slowness);
        let Some(health) = self.health() else { return Vec::new() };
        health.succeed();
        // A page that works says nothing about a key that a lookup rejected.
        let Route::Lookup(_) = route else { return Vec::new() };
        let mut suspects = health.lookup_succeeded(id, account, answered);
        // Else a key, and a canary that cannot get onto its account, would call each other without end.
        suspects.retain(|suspect| !self.attempt.is_canary || suspect.account == self.attempt.account);
        suspects
    }

    /// The api is up and takes this account, though it has not answered the work yet.
    pub fn reached_vendor(&mut self) {
        let (Attempt { partition, sent_at, .. }, now) = (self.attempt, self.now);
        self.vendor_is_up();
        self.account().answered(partition, sent_at, now);
    }

    /// For any outcome but a success. `outcome` and `error` may be those of one key in an answer.
    pub fn fail(&mut self, outcome: Outcome, error: &str, work: Fingerprints) -> Disposition {
        let outcome = self.in_effect(outcome);
        // Where a key has failed among others says nothing about where it fails alone.
        let evidence = &mut self.attempt.history.evidence;
        if self.attempt.lone_key.is_some() && evidence.since.is_none() {
            (evidence.account, evidence.is_on_several_accounts) = (None, false);
        }
        let facts = self.facts(outcome, &work);
        let (to_work, to_account, to_vendor) = verdict(outcome, &facts);
        let is_account_alone = self.state.is_only_account_in_doubt(self.attempt.route, self.attempt.account, self.now);
        let is_about_rate = self.is_about_rate();
        let lone = (self.attempt.size == 1).then(|| work[0]);
        let is_doubted = matches!(to_account, ToAccount::Doubt | ToAccount::DoubtCredential);
        if to_work == ToWork::GiveUp && to_account == ToAccount::Nothing {
            self.state.api_mut(self.attempt.route).acquit(&work);
        }
        let resumes_at = self.treat_account(to_account, error, work);
        match to_vendor {
            ToVendor::Nothing => {}
            ToVendor::SlowDown if is_about_rate => {
                let now = self.now;
                self.api().memory.slowdown.throttled(resumes_at, now);
            }
            ToVendor::SlowDown => {}
            ToVendor::Up => self.vendor_is_up(),
            ToVendor::Unreachable => {
                let wait = self.count_outage().unwrap_or_else(|| backoff(0, MINUTE, self.rng));
                self.hold_api(wait, error);
            }
            // While a healthy account has not been tried, the failing one is the likelier cause.
            ToVendor::Failing | ToVendor::DoubtSource if is_account_alone && is_doubted => {}
            ToVendor::Failing => self.vendor_is_failing(lone, error),
            ToVendor::DoubtSource => self.doubt_source(outcome, error),
        }
        if let (Outcome::ServerError, Some(wait)) = (outcome, self.reply.retry_after) {
            self.hold_api(wait.min(LONGEST_UNSURE_WAIT), error);
        }
        if outcome == Outcome::Throttled {
            self.api().memory.throttled = Some(lone.unwrap_or_default());
        }
        if is_doubted {
            self.note_doubt(outcome, is_account_alone);
        }
        self.treat_work(to_work, outcome, &facts)
    }

    /// Returns when a throttled account may send again.
    fn treat_account(&mut self, verdict: ToAccount, error: &str, work: Fingerprints) -> Time {
        let (Attempt { id, route, partition, sent_at, credential, .. }, now) = (self.attempt, self.now);
        let (refused, wants_canary) = (self.refused_partition(), self.wants_canary());
        let (retry_after, is_told) = (self.reply.retry_after, self.reply.is_wait_told);
        let api = self.state.api_mut(route);
        let (config, last_success) = (&api.config, api.target.memory.last_success);
        let account = &mut api.accounts[self.attempt.account];
        let failure = AccountFailure { id, next_request: self.next_request, work, last_success, error, now };
        match verdict {
            ToAccount::Nothing => {}
            ToAccount::PauseIfAsked if retry_after.is_none() => {}
            ToAccount::Accept => account.answered(partition, sent_at, now),
            ToAccount::Doubt => {
                if self.reply.status.is_some_and(|status| status < 500) {
                    account.answered(partition, sent_at, now);
                }
                account.doubt(failure);
            }
            ToAccount::DoubtCredential => account.doubt_credential(credential, failure, wants_canary),
            ToAccount::HoldCredential => account.unauthorized(credential, error, now),
            ToAccount::Defer => account.part_mut(refused).exhausted(config, error, retry_after, sent_at, now),
            ToAccount::Throttle | ToAccount::Pause | ToAccount::PauseIfAsked => {
                let throttle =
                    Throttle { error, retry_after, is_told, sent_at, escalates: verdict == ToAccount::Throttle };
                return account.part_mut(refused).throttled(config, throttle, now, self.rng);
            }
        }
        now
    }

    /// Whether a key known to be good is at hand, and worth a request before the credential is blamed. It is not for one
    /// that has never worked and is refused for a single key.
    fn wants_canary(&self) -> bool {
        let Attempt { route, account, size, is_canary, .. } = self.attempt;
        route.source().is_some()
            && !is_canary
            && (size > 1 || self.state.api(route).accounts[account].memory.health.last_success > 0)
            && self.state.canary_source(route, account, self.now).is_some()
    }

    fn note_doubt(&mut self, outcome: Outcome, is_account_alone: bool) {
        let (Attempt { id, route, lone_key, is_canary, .. }, next_request) = (self.attempt, self.next_request);
        let account = self.account().id;
        let (Route::Lookup(_), Some(health)) = (route, self.health()) else { return };
        health.lookup_failed(account, next_request, outcome == Outcome::Unauthorized);
        if is_canary {
            health.canary_failed(id);
        }
        // The key that was known to be good has failed too, so it can show nothing more.
        if let Some(key) = lone_key.filter(|_| !is_account_alone) {
            health.distrust(key);
        }
        // The single keys that are tried next must not fill the api's whole concurrency.
        self.state.track_mut(route).is_proven &= outcome != Outcome::Unauthorized;
    }

    /// The partition that a refusal is about. `None` is the whole account, as a rule or a spent window of its own says.
    fn refused_partition(&self) -> Option<Partition> {
        let account = &self.state.api(self.attempt.route).accounts[self.attempt.account];
        let is_spent = |window: &Window| !window.is_declared() && window.hold(account.memory.need, self.now).is_some();
        self.attempt.partition.filter(|_| !self.reply.is_for_whole_account && !account.windows.iter().any(is_spent))
    }

    /// What is known of the refusals of that partition or account.
    fn refused(&self) -> &AccountMemory {
        let account = &self.state.api(self.attempt.route).accounts[self.attempt.account];
        &account.part(self.refused_partition()).memory
    }

    fn is_about_rate(&self) -> bool {
        let (memory, sent_at, now) = (self.refused(), self.attempt.sent_at, self.now);
        memory.refusals() < THROTTLES_THAT_SLOW && !memory.is_old(sent_at, now)
    }

    fn api(&mut self) -> &mut Target<ApiMemory> {
        &mut self.state.api_mut(self.attempt.route).target
    }

    fn account(&mut self) -> &mut Target<AccountMemory> {
        &mut self.state.api_mut(self.attempt.route).accounts[self.attempt.account]
    }

    fn source(&mut self) -> Option<&mut Target<SourceMemory>> {
        self.attempt.route.source().map(|source| &mut self.state.sources[source].target)
    }

    fn health(&mut self) -> Option<&mut SourceHealth> {
        self.source().map(|source| &mut source.memory.health)
    }
}
