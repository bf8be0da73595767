//! Accounts, addresses, `auth` and headers: everything that decides where a credential may go.
//!
//! No error here shows a value, since the mistake may be a token written in its place.

use std::sync::Arc;

use http::header::{AUTHORIZATION, CONTENT_LENGTH, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderName, HeaderValue};
use serde_json::{Value, json};
use url::Url;

use super::node::{Field, NO_TOKENS, Result};
use super::placeholders::{self, Unknown};
use super::reader::header_name;
use super::{fingerprint, login, secret};
use crate::config::{Account, Auth, Placeholder, Secret, SecretSource, Text, is_loopback};

pub const KEYS: &[&str] = &["secret", "jwt", "headers", "quota"];
pub const TOKEN_KEYS: &[&str] = &["token_env", "token_file", "token_command", "login", "oauth"];
pub const AUTH_KEYS: &[&str] = &["header", "query", "basic", "value", "password"];

pub fn account(name: &str, table: Field, api: Field, auth: &Auth, allow_http: bool) -> Result<Account> {
    table.allow(&[TOKEN_KEYS, KEYS])?;
    let mut secrets = secret::secrets(table)?;
    let places: Vec<_> = secrets.iter().map(|secret| place(&secret.source)).collect();
    let (login, identity) = match table.one_of(TOKEN_KEYS)? {
        Some(("login", node)) => {
            let login = login::login(node, table, allow_http)?;
            let identity = json!({ "login": [node.json()?, table.optional("jwt", Field::json)?, places] });
            (Some(login), fingerprint(identity).into())
        }
        Some(("oauth", node)) => {
            let (login, client_secret) = login::oauth(node, allow_http)?;
            secrets.push(client_secret);
            let identity = json!({ "oauth": [login.url.as_str(), node.optional("client_id", Field::scalar)?] });
            (Some(login), identity)
        }
        Some((key, node)) => {
            let source = secret::source(key.trim_start_matches("token_"), node)?;
            let identity = place(&source);
            secrets.push(Secret { placeholder: Placeholder::Token, source, renewed: None });
            (None, identity)
        }
        None => (None, if places.is_empty() { Value::Null } else { places.into() }),
    };
    if table.get("login").is_none() {
        table.forbid("jwt", "has no effect until a `login` holds {jwt}")?;
    }
    let mut headers = header_texts(api, auth)?;
    headers.retain(|(_, text)| text.holds_secret());
    headers.extend(header_texts(table, auth)?);

    let own = TOKEN_KEYS.iter().chain(&["secret", "jwt", "headers"]).map(|key| table.get(key));
    let settings = own.chain(["url", "auth", "headers", "proxy", "ca_file", "timeout"].map(|key| api.get(key)));
    let account = Account {
        name: name.into(),
        secrets,
        login: login.map(Arc::new),
        quota: table.optional("quota", Field::text)?.map(String::from),
        headers,
        identity,
        credential_hash: fingerprint(settings.map(|node| node.map(Field::json).transpose()).collect::<Result<_>>()?),
    };
    [table].into_iter().chain(table.get("login")).try_for_each(|table| secret::ensure_defined(table, &account))?;
    Ok(account)
}

fn place(source: &SecretSource) -> Value {
    match source {
        SecretSource::Env(name) => json!({ "env": name }),
        SecretSource::File(path) => json!({ "file": path.to_string_lossy() }),
        SecretSource::Command(program) => json!({ "command": program.arguments }),
    }
}

pub fn url(node: Field, allow_http: bool) -> Result<Url> {
    let url = Url::parse(node.text()?).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or_else(|| node.error("expected a URL that starts with https:// or http://"))?;
    node.ensure(url.username().is_empty() && url.password().is_none(), NO_TOKENS)?;
    node.ensure(!node.text()?.contains(['{', '}']), "takes no placeholder; those go in a request's `path` or `query`")?;
    node.ensure(
        url.scheme() == "https" || is_loopback(&url) || allow_http,
        "credentials would travel unencrypted; use https, or set `allow_http = true` on the api",
    )?;
    Ok(url)
}

pub fn bearer(credential: &Placeholder) -> Auth {
    let pieces = [Text::literal("Bearer ").0, Text::slot(credential.clone()).0];
    Auth::Header { name: AUTHORIZATION, value: Text(pieces.concat()) }
}

/// `credential` is what it sends unless it says otherwise: `{token}` for an api, and `{jwt}` for a login.
pub fn auth(table: Field, credential: &[Placeholder; 1]) -> Result<Auth> {
    let [own] = credential;
    match table.value().as_str() {
        Some("bearer") => return Ok(bearer(own)),
        Some("none") => return Ok(Auth::None),
        _ => {}
    }
    let forms = r#"expected "bearer", "none", { header = "NAME" }, { query = "NAME" } or { basic = "USER" }"#;
    table.ensure(table.value().is_table(), forms)?;
    table.allow(&[AUTH_KEYS])?;
    let text = |node: Field| placeholders::text(&node.scalar()?, Unknown::Literal, credential, node);
    let holding = |node: Field| {
        let text = text(node)?;
        node.ensure(text.holds_secret(), format_args!("must hold {{{own}}} or {{secret.NAME}}: {NO_TOKENS}"))?;
        Ok(text)
    };
    let or_own = |key| Ok(table.optional(key, holding)?.unwrap_or_else(|| Text::slot(own.clone())));
    let (kind, node) = table.one_of(&["header", "query", "basic"])?.ok_or_else(|| table.error(forms))?;
    if kind == "basic" {
        table.forbid("value", "only goes with `header` or `query`")?;
        node.ensure(!node.scalar()?.contains(':'), "expected only the user's name; the rest goes in `password`")?;
        let user = text(node)?;
        let password = if user.holds_secret() {
            table.optional("password", text)?.unwrap_or_default()
        } else {
            or_own("password")?
        };
        return Ok(Auth::Basic { user, password });
    }
    table.forbid("password", "only goes with `basic`")?;
    if kind == "query" {
        return Ok(Auth::Query { name: node.text()?.into(), value: or_own("value")? });
    }
    table.optional("value", header_value)?;
    Ok(Auth::Header { name: header_name(node.text()?, node)?, value: or_own("value")? })
}

/// The `headers` of an api that are the same for all its accounts, as they hold no secret.
pub fn plain_headers(api: Field, auth: &Auth) -> Result<HeaderMap> {
    let mut headers = HeaderMap::new();
    for (name, text) in header_texts(api, auth)? {
        if let Some(value) = text.as_literal().and_then(|text| HeaderValue::from_str(text).ok()) {
            headers.insert(name, value);
        }
    }
    Ok(headers)
}

/// The `headers` of an api or account. Only a value that names a secret has placeholders.
fn header_texts(table: Field, auth: &Auth) -> Result<Vec<(HeaderName, Text)>> {
    let (mut names, mut headers) = (HeaderMap::<()>::default(), Vec::new());
    for (name, node) in table.optional("headers", Field::entries)?.into_iter().flatten() {
        let (name, written) = (header(name, node, auth)?, node.scalar()?);
        let text = match written.contains("{secret") {
            true => placeholders::text(&written, Unknown::Literal, &[], node)?,
            false => Text::literal(&written),
        };
        // The user's headers come before the preset's and win, even if their names differ in case.
        if names.try_insert(&name, ()).map_err(|_| node.error("too many headers"))?.is_none() {
            headers.push((name, text));
        }
    }
    Ok(headers)
}

/// Checks one entry of a table of headers, and returns its name.
pub fn header(name: &str, node: Field, auth: &Auth) -> Result<HeaderName> {
    let name = header_name(name, node)?;
    let is_own = auth.header() == Some(&name);
    if placeholders::parse(&node.scalar()?, Unknown::Literal).is_ok_and(|text| text.holds_secret()) {
        node.ensure(!node.scalar()?.contains("{token}"), NO_TOKENS)?;
        node.ensure(!is_own, r#"`auth` sets this header; put the value there, or set auth = "none""#)?;
    } else {
        node.ensure(!is_own && name != AUTHORIZATION, NO_TOKENS)?;
    }
    node.ensure(name != CONTENT_LENGTH && name != TRANSFER_ENCODING, "eke sets this header itself; leave it out")?;
    header_value(node).map(|()| name)
}

fn header_value(node: Field) -> Result<()> {
    let is_valid = node.scalar()?.parse().is_ok_and(|value: HeaderValue| value.to_str().is_ok());
    node.ensure(is_valid, "a header's value is printable ASCII on one line")
}
