//! The credentials of one api's accounts, shared by all the threads that send to it.

use std::path::Path;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Once};
use std::time::Instant;

use super::credential::Credential;
use super::issuer::Issuer;
use super::token::Token;
use super::{Scrubber, auth};
use crate::config::{Api, Outcome};
use crate::protocol::Request;

pub struct Keyring {
    pub(super) api: Arc<Api>,
    /// In the order of `Api::accounts`.
    credentials: Vec<Arc<Credential>>,
    /// Whatever the api sends back must pass through it.
    pub scrubber: Arc<Scrubber>,
    first_use: Once,
}

/// The token that a request carried.
pub struct Carried {
    credential: Arc<Credential>,
    token: Arc<Token>,
    since: Instant,
}

impl Keyring {
    /// Takes over what still fits from `old`, the same api's keyring under the previous config.
    pub fn new(api: &Arc<Api>, database: &Path, old: Option<&Keyring>) -> Result<Keyring, String> {
        let old = old.filter(|old| old.api.auth == api.auth);
        let scrubber = old.map_or_else(|| Scrubber::new(auth::lead_in(&api.auth)).into(), |old| old.scrubber.clone());
        let credentials = api.accounts.iter().enumerate().map(|(place, account)| {
            let mut before = old.into_iter().flat_map(|old| old.api.accounts.iter().zip(&old.credentials));
            match before.find(|(it, _)| (it.credential_hash, &it.name) == (account.credential_hash, &account.name)) {
                Some((_, kept)) => Ok(Arc::clone(kept)),
                None => Issuer::new(api, place, database, &scrubber).map(Credential::new).map(Arc::new),
            }
        });
        let credentials = credentials.collect::<Result<_, _>>()?;
        Ok(Keyring { api: Arc::clone(api), credentials, scrubber, first_use: Once::new() })
    }

    /// Stops the commands and logins that are under way, and refuses later ones.
    pub fn abort(&self) {
        self.credentials.iter().for_each(|credential| credential.issuer.abort());
    }

    /// All that is wrong with the accounts' variables and files. Runs no command, and uses no network.
    pub fn faults(&self) -> Vec<String> {
        self.credentials.iter().flat_map(|credential| credential.issuer.faults()).collect()
    }

    /// A fingerprint of the secrets that the account has now, or why they cannot be read. Never uses the network.
    ///
    /// `None` if there is no news: a login with these very secrets is under way, or has failed.
    pub fn fingerprint(&self, account: usize) -> Option<Result<u64, String>> {
        self.credentials[account].fingerprint()
    }

    /// A copy of the request with the account's token, secrets and headers on it, or why no token could be had.
    pub fn authorize(&self, account: usize, request: &Request) -> Result<(Request, Carried), String> {
        // An answer to one account may show a secret of another that has sent nothing yet, so the scrubber learns all.
        self.first_use.call_once(|| drop(self.faults()));
        let (credential, since) = (Arc::clone(&self.credentials[account]), Instant::now());
        let token = credential.token()?;
        let mut request = token.secrets.reveal(&self.api, request)?;
        token.stamp.apply(&mut request);
        Ok((request, Carried { credential, token, since }))
    }
}

impl Carried {
    pub fn fingerprint(&self) -> u64 {
        self.token.fingerprint
    }

    /// Tells the token how its request fared. True if it was refused and the account now has a different one.
    ///
    /// It goes by the outcome and not the status, since a rule may find a refusal in a 200 or a 403.
    pub fn renew_after(&self, outcome: Outcome) -> bool {
        if outcome.is_success() {
            self.token.has_worked.store(true, Ordering::Relaxed);
        }
        outcome == Outcome::Unauthorized && self.credential.renew(&self.token, self.since)
    }
}
