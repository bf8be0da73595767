//! Judges one outcome: gathers the facts, asks the rules of `blame`, and carries out what they say about the account
//! and the vendor. What they say about the work is returned, for the caller to store.

use std::time::Duration;

use fastrand::Rng;

use super::account_health::AccountFailure;
use super::backoff::{backoff, least_wait};
use super::blame::{Facts, Shape, ToAccount, ToVendor, ToWork, verdict};
use super::refusal::Throttle;
use super::{
    AccountMemory, ApiMemory, Attempt, Disposition, Evidence, Fingerprints, History, RequestId, Route, SourceHealth,
    SourceMemory, State, Suspect,
};
use crate::budget::{HoldKind, LONGEST_UNSURE_WAIT, Target, Window};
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
            api.accounts[other].work_succeeded_elsewhere(history.mark, now);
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
        let outcome = self.at_its_limits(outcome);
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

    /// A request that cannot be made smaller, or be given more time, has simply failed.
    fn at_its_limits(&mut self, outcome: Outcome) -> Outcome {
        let Attempt { route, size, timeout_factor, .. } = self.attempt;
        let has_more_time = outcome == Outcome::Timeout && timeout_factor < super::sizing::MOST_TIMEOUT_FACTOR;
        match outcome {
            Outcome::Timeout | Outcome::TooHeavy if size == 1 && !has_more_time => {
                self.state.track_mut(route).sizing.shrink(size);
                // A gateway's error for the smallest request is an outage, not a verdict on the key.
                let is_outage = outcome == Outcome::Timeout || self.reply.status.is_some_and(|status| status >= 500);
                if is_outage { Outcome::ServerError } else { Outcome::Rejected }
            }
            Outcome::Lost => Outcome::ServerError,
            outcome => outcome,
        }
    }

    fn facts(&self, outcome: Outcome, work: &[u32]) -> Facts {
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
            api.accounts.iter().any(|account| account.id == id && account.memory.health.last_success >= history.mark)
                && (!matches!(route, Route::Lookup(_))
                    || state.track(route).last_success >= history.mark
                        && health.is_some_and(|health| !health.has_failed_throughout(id, history.mark)))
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
            others_succeeded: history.mark > 0 && !may_be_outage && has_succeeded(this.id),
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

    /// Returns when a throttled account may send again.
    fn treat_account(&mut self, verdict: ToAccount, error: &str, work: Fingerprints) -> Time {
        let (Attempt { id, route, partition, sent_at, credential, .. }, now) = (self.attempt, self.now);
        let refused = self.refused_partition();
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
            ToAccount::DoubtCredential => account.doubt_credential(credential, failure),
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

    fn treat_work(&mut self, verdict: ToWork, outcome: Outcome, facts: &Facts) -> Disposition {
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
                Disposition::Split { history: History { mark: self.next_request, ..History::default() } }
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
                history.evidence.timeout_factor = (timeout_factor * 2).min(super::sizing::MOST_TIMEOUT_FACTOR);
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
            let (account, mark) = (self.attempt.account, self.next_request);
            let suspect = Suspect { key: key.to_owned(), account, mark, due: now + APART, has_had_canary: false };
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
        // A success that is still on its way back counts next time, so the mark stays until one has been seen.
        // Only a failure that uses an attempt uses it up: a refused key may meet another account each time.
        let is_refused = matches!(outcome, Outcome::Rejected | Outcome::Unauthorized);
        // A success counts only after a failure, which a throttle or a 202 was not.
        let is_used =
            old.evidence.account.is_none() || facts.others_succeeded && !facts.has_untried_account && !is_refused;
        let mark = if is_used { self.next_request } else { old.mark };
        evidence.last_mark = self.next_request;
        History { retries: old.retries + 1, mark, evidence, ..old }
    }

    /// Other work is at hand that can show whether the account works.
    fn has_control(&mut self, facts: &Facts) -> bool {
        facts.others_succeeded || (facts.shape == Shape::Key && self.health().is_some_and(|it| it.canary().is_some()))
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
        lone_key.filter(|_| !is_account_alone).into_iter().for_each(|key| health.distrust(key));
    }

    fn vendor_is_up(&mut self) {
        let (sent_at, now) = (self.attempt.sent_at, self.now);
        self.api().memory.breaker.succeed(sent_at, now);
    }

    fn vendor_is_failing(&mut self, lone: Option<u32>, error: &str) {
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
            self.source().into_iter().for_each(|it| it.hold_for(HoldKind::Outage, reason.clone(), wait, now));
        }
    }

    fn doubt_source(&mut self, outcome: Outcome, error: &str) {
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

    fn count_outage(&mut self) -> Option<Duration> {
        self.state.api_mut(self.attempt.route).target.memory.breaker.fail(self.attempt.sent_at, self.now, self.rng)
    }

    fn hold_api(&mut self, wait: Duration, error: &str) {
        let now = self.now;
        self.api().hold_for(HoldKind::Outage, format!("it is failing ({error})"), wait, now);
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
