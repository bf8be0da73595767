//! `[caller.NAME]`: a program that sends through the gateway, and what it may use. Its key is not in here.

use std::path::{Path, PathBuf};

use super::{Api, Budget, SecretSource};

#[derive(Clone, Debug)]
pub struct Caller {
    pub name: String,
    /// Where its key is. `None` for one that eke makes.
    pub key: Option<SecretSource>,
    /// One for each api that it may use, in the order of `Config::apis`.
    pub allowances: Vec<Allowance>,
    pub is_read_only: bool,
    /// It may spend an account's `reserve` when no account has other room.
    pub uses_reserve: bool,
}

/// What a caller may use of one api.
#[derive(Clone, Debug)]
pub struct Allowance {
    /// A place in `Config::apis`.
    pub api: usize,
    /// Places in `Api::accounts`, in the order that the user wrote them. Never empty.
    pub accounts: Vec<usize>,
    /// Whether the config lists the accounts. If so, an account that is added later is not among them.
    pub is_listed: bool,
    pub budget: Option<Budget>,
}

impl Allowance {
    /// The names of its accounts at `api`. `None` if it may use any.
    pub fn listed_accounts(&self, api: &Api) -> Option<Vec<String>> {
        self.is_listed.then(|| self.accounts.iter().map(|place| api.accounts[*place].name.clone()).collect())
    }
}

impl Caller {
    /// `None` if it may not use the api at this place.
    pub fn allowance(&self, api: usize) -> Option<&Allowance> {
        self.allowances.iter().find(|allowance| allowance.api == api)
    }

    /// The path of a file or folder that eke makes for this caller. Beside `eke.db` it is `eke.callers/NAME.SUFFIX`, so
    /// that a copy of
    /// `eke.db*` takes no key along.
    pub fn file(&self, database: &Path, suffix: &str) -> PathBuf {
        database.with_extension("callers").join(format!("{}.{suffix}", self.name))
    }

    /// The file that holds its key, unless a variable does.
    pub fn key_file(&self, database: &Path) -> Option<PathBuf> {
        match &self.key {
            None => Some(self.file(database, "key")),
            Some(SecretSource::File(path)) => Some(path.clone()),
            Some(_) => None,
        }
    }
}
