//! Reads a secret from its variable, file or command, and makes those that are eke's own.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use tempfile::NamedTempFile;

use crate::config::{Config, Secret, SecretSource};
use crate::store::side_file;

/// Far above a large JWT, and within what a request's head can hold.
pub const MAX_SECRET_BYTES: usize = 16 * 1024;
/// Enough to tell that a secret is too long, even in UTF-16.
const MAX_READ: u64 = 4 * MAX_SECRET_BYTES as u64;
const COMMAND_TIME_LIMIT: Duration = Duration::from_secs(30);

/// What the keys that eke makes for callers begin with.
pub const KEY_PREFIX: &str = "eke_caller_";

/// Reads an account's secret, and refuses a caller's key in its place: `eke connect` exports such keys under the names
/// that vendors' tokens usually have.
pub fn read(secret: &Secret, is_aborted: &AtomicBool) -> Result<String, String> {
    let value = read_any(secret, is_aborted)?;
    let refusal =
        "it is a caller's key, which no vendor may see; run eke in a shell that `eke connect` has not changed";
    if value.starts_with(KEY_PREFIX) { Err(refusal.into()) } else { Ok(value) }
}

/// Reads any secret, a caller's key included. The error gives the place, the cause and the cure.
pub fn read_any(secret: &Secret, is_aborted: &AtomicBool) -> Result<String, String> {
    let (noun, key) = if secret.placeholder.secret_name().is_some() { ("secret", "the ") } else { ("token", "token_") };
    let (place, bytes, cure) = match &secret.source {
        SecretSource::Env(name) => {
            let value = std::env::var_os(name).map(|value| value.into_encoded_bytes());
            let cure = format!("export {name} where eke runs");
            (format!("the variable {name}"), value.ok_or_else(|| "is not set".to_owned()), cure)
        }
        SecretSource::File(path) => {
            let cure = format!("put the {noun}, and nothing else, in it");
            (format!("{key}file {}", path.display()), read_file(path), cure)
        }
        SecretSource::Command(program) => {
            let bytes = program.run(Stdio::null(), MAX_READ, COMMAND_TIME_LIMIT, is_aborted);
            let cure = format!("run it by hand; it must print the {noun} and nothing else");
            (format!("{key}command `{}`", program.name()), bytes, cure)
        }
    };
    bytes.and_then(|bytes| checked(&bytes)).map_err(|cause| format!("{place} {cause}; {cure}"))
}

pub fn read_file(path: &Path) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(MAX_READ).read_to_end(&mut bytes));
    read.map(|_| bytes).map_err(|error| format!("cannot be read: {error}"))
}

/// The secret in a text as people save it, with or without a byte order mark and white space around it.
pub fn checked(bytes: &[u8]) -> Result<String, String> {
    let (text, _, has_errors) = encoding_rs::UTF_8.decode(bytes);
    match text.trim() {
        "" => Err("gives an empty token".to_owned()),
        text if text.len() > MAX_SECRET_BYTES => Err(format!("gives more than {MAX_SECRET_BYTES} bytes")),
        text if has_errors || text.contains(char::is_control) => Err("gives more than one line of text".to_owned()),
        text => Ok(text.to_owned()),
    }
}

pub fn listener_secret_file(config: &Config) -> PathBuf {
    config.listen_token_file.clone().unwrap_or_else(|| side_file(&config.database, "token"))
}

/// Writes a new random secret. The file appears whole, and only its owner can read it. Of two processes that make it at
/// once, the first wins.
pub fn make_secret(path: &Path, prefix: &str) -> io::Result<()> {
    let mut random = [0; 32];
    getrandom::fill(&mut random).map_err(|error| io::Error::other(error.to_string()))?;
    let mut draft = NamedTempFile::new_in(path.parent().unwrap_or(Path::new(".")))?;
    writeln!(draft, "{prefix}{}", BASE64_URL_SAFE_NO_PAD.encode(random))?;
    draft.as_file().sync_all()?;
    match draft.persist_noclobber(path) {
        Err(failure) if failure.error.kind() != ErrorKind::AlreadyExists => Err(failure.error),
        _ => Ok(()),
    }
}
