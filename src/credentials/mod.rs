//! Gets each account's token and secrets, puts them on requests, and keeps them out of everything that comes back.

mod auth;
mod callers;
mod credential;
mod issuer;
mod jwt;
mod keyring;
mod renewal;
mod scrub;
mod secret;
mod token;

use std::sync::Arc;

use crate::config::{Config, ConfigError};
pub use callers::{CallerKeys, caller_key};
pub use keyring::{Carried, Keyring};
pub use scrub::Scrubber;
pub use secret::{listener_secret_file, make_secret};

/// The credentials of every account in a config. No token is read until it is needed.
#[derive(Clone, Default)]
pub struct Credentials(Vec<Arc<Keyring>>);

impl Credentials {
    pub fn new(config: &Config) -> Result<Credentials, ConfigError> {
        Credentials::default().reloaded(config)
    }

    /// Those of a new config. An account keeps its token if it gets and sends it in the same way as before.
    pub fn reloaded(&self, config: &Config) -> Result<Credentials, ConfigError> {
        let keyrings = config.apis.iter().map(|api| {
            let old = self.0.iter().find(|old| old.api.name == api.name);
            Keyring::new(api, &config.database, old.map(Arc::as_ref)).map(Arc::new)
        });
        keyrings.collect::<Result<_, _>>().map(Credentials).map_err(ConfigError)
    }

    /// `api` is a place in `Config::apis`.
    pub fn of(&self, api: usize) -> &Arc<Keyring> {
        &self.0[api]
    }
}
