//! The keys that callers show to the gateway. Only their digests stay in memory, so no log or error can show one.

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::{io, iter};

use aws_lc_rs::digest::{Digest, SHA256, digest};
use subtle::ConstantTimeEq;

use super::secret;
use crate::config::{Caller, Config, ConfigError, Placeholder, Secret, SecretSource};

/// In the order of `Config::callers`.
#[derive(Clone, Default)]
pub struct CallerKeys(Vec<Digest>);

impl CallerKeys {
    /// Reads every caller's key, and makes those that eke has yet to make.
    pub fn load(config: &Config) -> Result<CallerKeys, ConfigError> {
        let mut keys = CallerKeys::default();
        let refuse = |caller: usize, owner: String| {
            let name = &config.callers[caller].name;
            let cure = "give it one of its own, or leave out token_env and token_file and eke makes one";
            ConfigError(format!("caller {name} has the same key as {owner}; {cure}"))
        };
        for (place, caller) in config.callers.iter().enumerate() {
            let key = caller_key(caller, &config.database)?;
            if let Some(other) = keys.caller_of(key.as_bytes()) {
                return Err(refuse(place, format!("caller {}", config.callers[other].name)));
            }
            keys.0.push(digest(&SHA256, key.as_bytes()));
        }
        if config.callers.iter().any(|caller| caller.key.is_some()) {
            for (owner, secret) in other_secrets(config) {
                if let Some(caller) = keys.caller_of(secret.as_bytes()) {
                    return Err(refuse(caller, owner));
                }
            }
        }
        Ok(keys)
    }

    /// The place in `Config::callers` of the one whose key this is. The time taken tells nothing about any key.
    pub fn caller_of(&self, shown: &[u8]) -> Option<usize> {
        let shown = digest(&SHA256, shown);
        let matches = self.0.iter().enumerate().filter(|(_, key)| key.as_ref().ct_eq(shown.as_ref()).into());
        matches.map(|(place, _)| place).max()
    }
}

/// Reads a caller's key. If the config names none, eke makes one the first time.
pub fn caller_key(caller: &Caller, database: &Path) -> Result<String, ConfigError> {
    let refuse = |cause: String| ConfigError(format!("caller {} has no key: {cause}", caller.name));
    let own = caller.file(database, "key");
    if caller.key.is_none() && !own.exists() {
        make(&own).map_err(|error| refuse(format!("{} cannot be made: {error}", own.display())))?;
    }
    read(caller.key.clone().unwrap_or(SecretSource::File(own))).map_err(refuse)
}

fn make(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path.parent().expect("a caller's file is in a folder"))?;
    secret::make_secret(path, secret::KEY_PREFIX)
}

fn read(source: SecretSource) -> Result<String, String> {
    secret::read_any(&Secret { placeholder: Placeholder::Token, source, renewed: None }, &AtomicBool::new(false))
}

/// The listener's and the accounts' secrets, each with its owner's name. Those that need a command are left out.
fn other_secrets(config: &Config) -> impl Iterator<Item = (String, String)> {
    let accounts = config.apis.iter().flat_map(|api| api.accounts.iter().map(move |account| (api, account)));
    let secrets = accounts.flat_map(|(api, account)| {
        account.secrets.iter().map(|secret| (format!("account {}/{}", api.name, account.name), secret.source.clone()))
    });
    iter::once(("the listener".to_owned(), SecretSource::File(secret::listener_secret_file(config))))
        .chain(secrets.filter(|(_, source)| source.program().is_none()))
        .filter_map(|(owner, source)| Some((owner, read(source).ok()?)))
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    fn config(folder: &Path, callers: &str) -> Config {
        let api = "[api.a]\nurl = 'https://a.test'\naccount.me.token_file = 'vendor'\n";
        Config::parse(&format!("{api}{callers}"), &folder.join("eke.toml")).unwrap()
    }

    #[test]
    fn a_key_names_its_caller_and_a_made_one_lasts_and_is_private() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("own"), "\u{feff}own-key\r\n").unwrap();
        let config = config(folder.path(), "[caller.made]\n[caller.own]\ntoken_file = 'own'");
        let made = caller_key(&config.callers[0], &config.database).unwrap();
        let keys = CallerKeys::load(&config).unwrap();
        let shown = [&made, "own-key", "own-ke", "own-keys", ""];
        assert_eq!(shown.map(|key| keys.caller_of(key.as_bytes())), [Some(0), Some(1), None, None, None]);
        let file = fs::metadata(folder.path().join("eke.callers/made.key")).unwrap();
        assert_eq!(file.permissions().mode() & 0o777, 0o600);
    }

    #[test]
    fn a_key_that_opens_anything_else_is_refused() {
        let folder = tempfile::tempdir().unwrap();
        for name in ["vendor", "eke.db-token", "own"] {
            fs::write(folder.path().join(name), format!("s3cr3t-{name}")).unwrap();
        }
        for (file, expected) in [
            ("vendor", "caller c has the same key as account a/me"),
            ("eke.db-token", "caller c has the same key as the listener"),
            ("own", "caller c has the same key as caller b"),
            ("absent", "caller c has no key: token_file"),
        ] {
            let config =
                config(folder.path(), &format!("[caller.b]\ntoken_file = 'own'\n[caller.c]\ntoken_file = '{file}'"));
            let error = CallerKeys::load(&config).err().unwrap().0;
            assert!(error.contains(expected) && !error.contains("s3cr3t"), "{error}");
        }
    }
}
