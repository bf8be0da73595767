//! An account's `login` with its `jwt`, and `oauth`, which is short for one kind of login.

use http::Method;
use http::header::ACCEPT;

use super::node::{Field, Result};
use super::reader::{RESET, reader};
use super::request::RequestParser;
use super::{account, secret, window};
use crate::config::{
    Auth, Cost, Figure, Form, Jwt, Login, Parameter, Piece, Placeholder, Reader, Secret, Template, Text,
};

pub const KEYS: &[&str] = &["url", "method", "headers", "query", "body", "form", "auth", "token", "lifetime"];
pub const JWT_KEYS: &[&str] = &["key_file", "claims"];
pub const OAUTH_KEYS: &[&str] = &["token_url", "client_id", "client_secret_env", "scope", "audience"];

/// Where an OAuth server's response has the token and its lifetime (RFC 6749, section 5.1).
const TOKEN: &str = "$.access_token";
const LIFETIME: &str = "$.expires_in";

pub fn login(table: Field, account: Field, allow_http: bool) -> Result<Login> {
    table.allow(&[KEYS])?;
    let url = account::url(table.required("url", "where tokens are issued")?, allow_http)?;
    let auth = table.optional("auth", |auth| account::auth(auth, &[Placeholder::Jwt]))?.unwrap_or(Auth::None);
    let mut parser = RequestParser::new(table, &auth, &[Placeholder::Jwt]);
    let mut request = parser.request(Method::POST, Cost::Fixed(0.0))?;
    if !request.headers.iter().any(|(name, _)| name == ACCEPT) {
        request.headers.push((ACCEPT, Text::literal("application/json")));
    }
    if parser.holds(Placeholder::Jwt) || auth.holds(&Placeholder::Jwt) {
        account.required("jwt", "the `key_file` and `claims` that {jwt} is made from")?;
    } else {
        account.forbid("jwt", "has no effect until the login holds {jwt}")?;
    }
    let token = table.optional("token", |node| {
        // The usual error would show the text, which may be a token.
        let is_reader = node.value().as_str().is_none_or(|text| text.starts_with('$'));
        node.ensure(is_reader, r#"expected where the response holds the token, as "$.access_token""#)?;
        reader(node)
    })?;
    let lifetime = table.optional("lifetime", |node| window::figure(node, Field::period, RESET))?;
    Ok(Login {
        url,
        requests: vec![(request, auth)],
        token: token.unwrap_or_else(|| Reader::json(TOKEN)),
        lifetime: lifetime.unwrap_or_else(|| Figure::Read(Reader::json(LIFETIME))),
        jwt: account.optional("jwt", jwt)?,
    })
}

fn jwt(table: Field) -> Result<Jwt> {
    table.allow(&[JWT_KEYS])?;
    let key_file = table.required("key_file", "the file that holds the RSA private key")?;
    key_file
        .ensure(!key_file.text()?.contains("PRIVATE KEY"), "expected the name of a file, and not the key itself")?;
    let claims = table.required("claims", r#"what the JWT says, as { iss = "ID" }"#)?;
    for name in ["iat", "exp"] {
        claims.forbid(name, "eke sets this claim at each login; leave it out")?;
    }
    let claims = claims.entries()?.map(|(name, node)| Ok((name.into(), node.json()?)));
    Ok(Jwt { key_file: key_file.file_path()?, claims: claims.collect::<Result<_>>()? })
}

/// The client credentials grant of RFC 6749, section 4.4, and the client secret that it sends.
pub fn oauth(table: Field, allow_http: bool) -> Result<(Login, Secret)> {
    table.allow(&[OAUTH_KEYS])?;
    let url = account::url(table.required("token_url", "where tokens are issued")?, allow_http)?;
    let id = table.required("client_id", "the client's public id")?.scalar()?;
    let source = secret::source("env", table.required("client_secret_env", "the variable that holds its secret")?)?;
    // The space keeps it apart from any name that a user can give.
    let secret = Secret { placeholder: Placeholder::Secret("client secret".into()), source, renewed: None };
    let secret_as = |form| Text(vec![Piece::Slot(secret.placeholder.clone(), form)]);

    let mut grant = vec![("grant_type", Text::literal("client_credentials"))];
    for key in ["scope", "audience"] {
        let words = table.optional(key, |words| words.one_or_more(Field::text))?;
        grant.extend(words.map(|words| (key, Text::literal(&words.join(" ")))));
    }
    // The standard asks for the client in a header, yet many vendors read only the form.
    let user = Text::literal(&url::form_urlencoded::byte_serialize(id.as_bytes()).collect::<String>());
    let in_header = (post(grant.clone()), Auth::Basic { user, password: secret_as(Form::Encoded) });
    grant.extend([("client_id", Text::literal(&id)), ("client_secret", secret_as(Form::Plain))]);
    let requests = vec![in_header, (post(grant), Auth::None)];
    let (token, lifetime) = (Reader::json(TOKEN), Figure::Read(Reader::json(LIFETIME)));
    Ok((Login { url, requests, token, lifetime, jwt: None }, secret))
}

fn post(form: Vec<(&str, Text)>) -> Template {
    let form = form.into_iter().map(|(name, value)| Parameter { name: name.into(), value, repeats: false });
    let headers = vec![(ACCEPT, Text::literal("application/json"))];
    Template { headers, form: Some(form.collect()), ..Template::new(Method::POST, Cost::Fixed(0.0)) }
}
