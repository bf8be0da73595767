//! Where each secret comes from, and the check that every `{secret.NAME}` has one.
//!
//! No error here shows a value, since the mistake may be a secret written in its place.

use toml::de::DeValue;

use super::node::{Field, Result};
use super::placeholders::{self, Unknown};
use super::reader::reader;
use crate::config::names::advice;
use crate::config::{Account, Placeholder, Secret, SecretSource};

pub const SOURCE_KEYS: &[&str] = &["env", "file", "command"];

/// The keys of an api, account, login or request under which a secret may stand.
const HOLDERS: &[&str] = &["auth", "headers", "path", "query", "body", "form", "variables"];

/// Each `secret.NAME` of an account.
pub fn secrets(account: Field) -> Result<Vec<Secret>> {
    let Some(tables) = account.get("secret") else { return Ok(Vec::new()) };
    let cure = r#"a secret is never written in the config; say where it is, as secret.NAME = { env = "VARIABLE" }"#;
    tables.ensure(tables.value().is_table(), cure)?;
    let secret = |(name, table): (&str, Field)| {
        table.ensure(table.value().is_table(), cure)?;
        table.ensure(placeholders::is_name(name), "a secret's name has only letters, digits, `_` and `-`")?;
        table.allow(&[SOURCE_KEYS, &["renewed"]])?;
        let (kind, place) =
            table.one_of(SOURCE_KEYS)?.ok_or_else(|| table.error("needs `env`, `file` or `command`"))?;
        if kind != "file" {
            table.forbid("renewed", "only goes with `file`, since eke must write the new secret back")?;
        }
        if account.get("login").is_none() {
            table.forbid("renewed", "reads the response to a login, and this account has no `login`")?;
        }
        let (placeholder, renewed) = (Placeholder::Secret(name.into()), table.optional("renewed", reader)?);
        Ok(Secret { placeholder, source: source(kind, place)?, renewed })
    };
    tables.entries()?.map(secret).collect()
}

/// `kind` is one of [`SOURCE_KEYS`].
pub fn source(kind: &str, node: Field) -> Result<SecretSource> {
    match kind {
        "env" => variable(node).map(SecretSource::Env),
        "file" => node.file_path().map(SecretSource::File),
        _ => node.program(r#"["gh", "auth", "token"]"#).map(SecretSource::Command),
    }
}

pub fn variable(node: Field) -> Result<String> {
    let name = node.text()?;
    let is_name = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    // A long run of lower-case letters and digits is a token that was pasted in place of the name.
    let is_random =
        |word: &str| word.len() >= 24 && word.contains(char::is_numeric) && word.contains(char::is_lowercase);
    let cure = "expected the name of an environment variable, as \"API_TOKEN\", with no `$`, and not the token itself";
    node.ensure(is_name && !name.split('_').any(is_random), cure)?;
    Ok(name.into())
}

/// Refuses a `{secret.NAME}` in `table` that the account does not define.
pub fn ensure_defined(table: Field, account: &Account) -> Result<()> {
    HOLDERS.iter().filter_map(|key| table.get(key)).try_for_each(|node| ensure_defined_within(node, account))
}

fn ensure_defined_within(node: Field, account: &Account) -> Result<()> {
    let text = match node.value() {
        DeValue::Table(_) => return node.entries()?.try_for_each(|(_, node)| ensure_defined_within(node, account)),
        DeValue::Array(_) => return node.list(|node| ensure_defined_within(node, account)).map(drop),
        DeValue::String(text) => placeholders::parse(text, Unknown::Literal).unwrap_or_default(),
        _ => return Ok(()),
    };
    let defined = account.secrets.iter().filter_map(|secret| secret.placeholder.secret_name());
    let mut used = text.placeholders().filter_map(Placeholder::secret_name);
    let Some(name) = used.find(|name| !defined.clone().any(|other| other == *name)) else { return Ok(()) };
    let (account, advice) = (&account.name, advice(name, defined));
    Err(node.error(format_args!(
        "account {account} has no secret {name:?} ({advice}); define it there, as secret.{name} = {{ env = \"VARIABLE\" }}"
    )))
}
