//! A credential that is ready to be sent, and the file that keeps a login's token from one run to the next.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;

use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use super::auth::TokenStamp;
use super::secret::read_file;
use crate::config::{Account, Api, stable_hash};
use crate::protocol::SecretValues;
use crate::time::Time;

/// An account's token, if it has one, with the secrets that go with it.
pub struct Token {
    pub secrets: SecretValues,
    pub stamp: TokenStamp,
    /// A hash of the secrets that the user supplied. It is stored, so it has too few bits to give a secret away.
    pub fingerprint: u64,
    pub lifetime: Option<Lifetime>,
    pub has_worked: AtomicBool,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Lifetime {
    pub from: Time,
    pub until: Time,
}

impl Lifetime {
    pub fn is_in_last_tenth(self, now: Time) -> bool {
        now >= self.until - (self.until - self.from) / 10
    }
}

impl Token {
    pub fn differs_from(&self, other: &Token) -> bool {
        self.secrets.values().ne(other.secrets.values())
    }
}

/// What a login gave. It serves only while the account's config and secrets are those that it was made with.
#[derive(Serialize, Deserialize)]
pub struct LoginGrant {
    pub token: String,
    pub lifetime: Option<Lifetime>,
    pub credential_hash: u64,
    pub fingerprint: u64,
}

impl LoginGrant {
    /// Beside `eke.db` it is `eke.login-HASH`, so that a copy of `eke.db*` takes no token along.
    pub fn path(database: &Path, api: &Api, account: &Account) -> PathBuf {
        let hash = stable_hash(format!("{}/{}", api.name, account.name).as_bytes());
        database.with_extension(format!("login-{hash:016x}"))
    }

    pub fn load(path: &Path) -> Option<LoginGrant> {
        serde_json::from_slice(&read_file(path).ok()?).ok()
    }

    /// A temporary file is readable by its owner only.
    pub fn save(&self, path: &Path) -> io::Result<()> {
        let mut file = NamedTempFile::with_prefix(path.with_added_extension("new-"))?;
        file.write_all(&serde_json::to_vec(self)?)?;
        file.persist(path).map(drop).map_err(Into::into)
    }
}
