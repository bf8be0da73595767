//! Keeps an account's token, and decides when to get another.
//!
//! One thread gets it while the others wait. No failure or refusal makes a command or a login be asked in a loop.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::issuer::{Issuer, NoToken};
use super::token::Token;
use crate::time::{MINUTE, SECOND, Time};

/// A renewed token that is refused within this time, and has never worked, shows that renewing does not help.
const JUST_RENEWED: Duration = Duration::from_mins(10);
/// A request that starts this long after such a refusal is a probe, and not one that was already on its way.
const PROBE_GAP: Duration = Duration::from_secs(10);

pub struct Credential {
    pub issuer: Issuer,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    token: Option<Arc<Token>>,
    /// Before this, a token that has never worked is not renewed.
    renewable_at: Option<Instant>,
    failure: Option<Failure>,
    /// Whether the token of an earlier run has been looked for.
    has_looked_back: bool,
}

/// A failure to get a token. Until `until` it is repeated to all who ask, and nothing is tried again.
struct Failure {
    cause: NoToken,
    wait: Duration,
    until: Instant,
}

impl Credential {
    pub fn new(issuer: Issuer) -> Credential {
        Credential { issuer, state: Mutex::default() }
    }

    /// See `Keyring::fingerprint`. If the user has changed a secret, the token that went with the old one is dropped.
    pub fn fingerprint(&self) -> Option<Result<u64, String>> {
        let account = self.issuer.account();
        if account.runs_command() && account.login.is_none() {
            // Keep what the command prints, so that sending does not run it again.
            return Some(self.replace(&mut self.state.lock()).map(|token| token.fingerprint));
        }
        let mut state = if account.login.is_some() { self.state.try_lock()? } else { self.state.lock() };
        let present = self.issuer.supplied().map(|supplied| supplied.fingerprint());
        let fingerprint = present.as_ref().ok().copied();
        if fingerprint.is_some() && state.failure.as_ref().is_some_and(|it| it.cause.fingerprint == fingerprint) {
            return None;
        }
        if state.token.as_ref().map(|token| token.fingerprint) != fingerprint {
            *state = State { has_looked_back: state.has_looked_back, ..State::default() };
        }
        Some(present)
    }

    pub fn token(&self) -> Result<Arc<Token>, String> {
        let mut state = self.state.lock();
        if !std::mem::replace(&mut state.has_looked_back, true) {
            state.token = self.issuer.kept().map(Arc::new);
        }
        let Some(token) = state.token.clone() else { return self.replace(&mut state) };
        let Some(lifetime) = token.lifetime.filter(|it| it.is_in_last_tenth(Time::now())) else { return Ok(token) };
        // A token that cannot be renewed early is good until it expires.
        match self.replace(&mut state) {
            Err(_) if Time::now() < lifetime.until => Ok(Arc::clone(state.token.insert(token))),
            renewed => renewed,
        }
    }

    /// After the refusal of a request that began at `started`: whether the account now has a different token.
    pub fn renew(&self, refused: &Arc<Token>, started: Instant) -> bool {
        let mut state = self.state.lock();
        let is_present = state.token.as_ref().is_some_and(|token| Arc::ptr_eq(token, refused));
        let is_too_soon =
            !refused.has_worked.load(Ordering::Relaxed) && state.renewable_at.is_some_and(|at| started < at);
        if self.is_free_to_ask() || is_present && !is_too_soon {
            // A failure leaves no token, so the next request reports it.
            let _ = self.replace(&mut state);
            state.renewable_at = Some(Instant::now() + JUST_RENEWED);
        } else if is_present {
            state.renewable_at = state.renewable_at.min(Some(Instant::now() + PROBE_GAP));
        }
        state.token.as_ref().is_some_and(|token| token.differs_from(refused))
    }

    /// With no command and no login, getting the token only reads a variable or a file, so it may be repeated freely.
    fn is_free_to_ask(&self) -> bool {
        !self.issuer.account().runs_command() && self.issuer.account().login.is_none()
    }

    fn replace(&self, state: &mut State) -> Result<Arc<Token>, String> {
        state.token = None;
        if let Some(failure) = &state.failure
            && Instant::now() < failure.until
            && !self.is_free_to_ask()
        {
            return Err(failure.cause.error.clone());
        }
        let last_failure = state.failure.take();
        let token = self.issuer.issue().map_err(|cause| {
            let wait = last_failure.map_or(SECOND, |failure| (failure.wait * 2).min(MINUTE));
            state.failure = Some(Failure { cause: cause.clone(), wait, until: Instant::now() + wait });
            cause.error
        })?;
        Ok(Arc::clone(state.token.insert(Arc::new(token))))
    }
}
