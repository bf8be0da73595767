//! `[api.NAME.account.NAME]`: where an account's secrets are, and how they are sent. No secret's value is in here.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use http::HeaderName;
use serde_json::{Map, Value};
use url::Url;

use super::{Figure, Placeholder, Reader, Template, Text};
use crate::program::Program;

#[derive(Clone, Debug, Default)]
pub struct Account {
    pub name: String,
    /// What the user supplies: each `secret.NAME`, and the token unless a login gives it.
    pub secrets: Vec<Secret>,
    pub login: Option<Arc<Login>>,
    /// Accounts of one api that give the same name draw on the same windows.
    pub quota: Option<String>,
    /// Its own headers, and those of its api that hold a secret.
    pub headers: Vec<(HeaderName, Text)>,
    /// Where its credential comes from, by which it is recognised after a rename. A hash of this is stored.
    pub identity: Value,
    /// Changes with any edit of how its credential is obtained or sent.
    pub credential_hash: u64,
}

impl Account {
    pub fn runs_command(&self) -> bool {
        self.secrets.iter().any(|secret| secret.source.program().is_some())
    }

    /// The files that its secrets and its signing key are read from.
    pub fn files(&self) -> impl Iterator<Item = &PathBuf> {
        let key = self.login.as_ref().and_then(|login| Some(&login.jwt.as_ref()?.key_file));
        self.secrets.iter().filter_map(Secret::file).chain(key)
    }
}

#[derive(Clone, Debug)]
pub struct Secret {
    /// `{token}` or `{secret.NAME}`.
    pub placeholder: Placeholder,
    pub source: SecretSource,
    /// Where a login's response holds its replacement. Only a secret in a file has one.
    pub renewed: Option<Reader>,
}

impl Secret {
    pub fn file(&self) -> Option<&PathBuf> {
        if let SecretSource::File(path) = &self.source { Some(path) } else { None }
    }
}

#[derive(Clone, Debug)]
pub enum SecretSource {
    Env(String),
    File(PathBuf),
    Command(Program),
}

impl SecretSource {
    pub fn program(&self) -> Option<&Program> {
        if let SecretSource::Command(program) = self { Some(program) } else { None }
    }
}

/// A request whose response holds the account's token.
#[derive(Debug)]
pub struct Login {
    pub url: Url,
    /// The ways to ask for a token, never empty. A later one is sent only if the one before it was refused.
    pub requests: Vec<(Template, Auth)>,
    pub token: Reader,
    pub lifetime: Figure<Duration>,
    pub jwt: Option<Jwt>,
}

/// What `{jwt}` is made from.
#[derive(Debug)]
pub struct Jwt {
    pub key_file: PathBuf,
    pub claims: Map<String, Value>,
}

/// Where a request carries its credential.
#[derive(Clone, Debug, PartialEq)]
pub enum Auth {
    None,
    Header { name: HeaderName, value: Text },
    Query { name: String, value: Text },
    Basic { user: Text, password: Text },
}

impl Auth {
    pub fn header(&self) -> Option<&HeaderName> {
        match self {
            Auth::Header { name, .. } => Some(name),
            Auth::Basic { .. } => Some(&http::header::AUTHORIZATION),
            Auth::None | Auth::Query { .. } => None,
        }
    }

    pub fn parameter(&self) -> Option<&str> {
        if let Auth::Query { name, .. } = self { Some(name) } else { None }
    }

    pub fn holds(&self, placeholder: &Placeholder) -> bool {
        let holds = |text: &Text| text.placeholders().any(|other| other == placeholder);
        match self {
            Auth::None => false,
            Auth::Header { value, .. } | Auth::Query { value, .. } => holds(value),
            Auth::Basic { user, password } => holds(user) || holds(password),
        }
    }
}
