//! Refuses what cannot be done with this config. It needs no database, so a command can ask before it makes one.

use std::sync::Arc;

use http::header::{AUTHORIZATION, PROXY_AUTHORIZATION};
use indexmap::IndexSet;
use url::{Url, form_urlencoded};

use super::{Asked, ClientError, Result};
use crate::config::{Api, Config, Download, Source};
use crate::input::check_key;
use crate::policy::Progress;
use crate::protocol::{Ask, Call, Fields, Position, Request, render};
use crate::time::Time;

pub fn keys(keys: &[String]) -> Result<()> {
    keys.iter().try_for_each(|key| check_key(key)).map_err(ClientError::Usage)
}

pub fn lookup(Source { name, lookup, .. }: &Source) -> Result<()> {
    let problem = || format!("source {name} has no lookup; add one, or use `eke download {name}`");
    lookup.as_ref().map(drop).ok_or_else(|| ClientError::Usage(problem()))
}

/// Refuses a name that is no api, account or source, for `pause` and `resume`.
pub fn target(config: &Config, name: &str) -> Result<()> {
    let accounts = |api: &Api| api.accounts.iter().map(|it| format!("{}/{}", api.name, it.name)).collect::<Vec<_>>();
    let accounts: Vec<String> = config.apis.iter().flat_map(|api| accounts(api)).collect();
    let names =
        config.apis.iter().map(|api| &api.name).chain(&accounts).chain(config.sources.iter().map(|it| &it.name));
    Ok(config.place_of("api, account or source", name, names.map(String::as_str)).map(drop)?)
}

/// Refuses a call that cannot be sent, or that brings a credential of its own.
pub fn call(api: &Api, call: &Call) -> Result<()> {
    let refuse = |part: String| {
        let problem = "holds a credential; leave it out, as eke sends the account's own";
        Err(ClientError::Usage(format!("{part} {problem}")))
    };
    let own = api.auth.header().unwrap_or(&AUTHORIZATION);
    if let Some(name) =
        [own, &AUTHORIZATION, &PROXY_AUTHORIZATION].into_iter().find(|it| call.headers.contains_key(*it))
    {
        return refuse(format!("the header {name}"));
    }
    let has_login = Url::parse(&call.path).is_ok_and(|url| !url.username().is_empty() || url.password().is_some());
    if has_login {
        return refuse("a user or password in the URL".into());
    }
    let query = call.path.split_once('?').map_or("", |(_, query)| query);
    if let Some(own) = api.auth.parameter()
        && form_urlencoded::parse(query.as_bytes()).any(|(name, _)| name == own)
    {
        return refuse(format!("the parameter {own}"));
    }
    render(api, &Ask::Call(call.clone())).map(drop).map_err(ClientError::Usage)
}

/// As `scopes`, but there are none if all that `download` has to do is a child's work.
pub fn own_scopes<'a>(
    config: &Config,
    source: &'a Arc<Source>,
    given: &[String],
) -> Result<Option<(&'a Download, Vec<String>)>> {
    let is_for_children = match &source.download {
        Some(download) => source.from.is_some() && download.scopes.is_empty(),
        None => source.from.is_some() || !source.children.is_empty(),
    };
    if is_for_children && given.is_empty() { Ok(None) } else { scopes(config, source, given).map(Some) }
}

/// The source's download, and each scope once. With none given, those of the config.
pub fn scopes<'a>(config: &Config, source: &'a Arc<Source>, given: &[String]) -> Result<(&'a Download, Vec<String>)> {
    let refuse = |problem: &str| ClientError::Usage(format!("source {} {problem}", source.name));
    let download = source.download.as_ref();
    let download = download.ok_or_else(|| refuse("has no download; add one, or ask for keys with `eke get`"))?;
    let mut scopes = if given.is_empty() { download.scopes.clone() } else { given.to_vec() };
    match (download.is_scoped, given.is_empty()) {
        (false, false) => return Err(refuse("takes no scope, as its download has no {scope}; leave it out")),
        (false, true) => scopes = vec![String::new()],
        (true, _) if scopes.is_empty() => return Err(refuse("needs a scope; name one, or list them under `scopes`")),
        (true, _) => keys(&scopes).map_err(|why| refuse(&format!("cannot take this scope: {why}")))?,
    }
    // Only the database knows a child's fields.
    for scope in scopes.iter().filter(|_| download.request.fields.is_empty()) {
        first_page(config, source, download, scope, Fields::default())?;
    }
    Ok((download, scopes.into_iter().collect::<IndexSet<_>>().into_iter().collect()))
}

/// The request that `check` spends: the lookup of a key or, with none or no lookup, the first page of that scope.
pub fn probe(config: &Config, source: &Arc<Source>, asked: Option<&Asked>) -> Result<Request> {
    match (asked, &source.lookup, &source.download) {
        (_, Some(_), None) if !source.fields().is_empty() && asked.is_none_or(|asked| asked.fields.is_empty()) => {
            let fields: String = source.fields().iter().map(|name| format!(" --field {name}=VALUE")).collect();
            Err(ClientError::Usage(format!("give the fields to look up: eke check {}{fields}", source.name)))
        }
        (Some(Asked { key, fields, .. }), Some(_), _) => {
            let (keys, fields) = (vec![key.clone()], vec![fields.clone()]);
            let ask = Ask::Lookup { source: source.clone(), keys, fields, validator: None };
            render(config.api_of(source), &ask).map_err(ClientError::Usage)
        }
        (_, _, Some(_)) => {
            let (download, scopes) = scopes(config, source, asked.map(|asked| asked.key.clone()).as_slice())?;
            let fields = asked.map(|asked| asked.fields.clone()).unwrap_or_default();
            first_page(config, source, download, &scopes[0], fields)
        }
        _ => Err(ClientError::Usage(format!("name a key to look up: eke check {} KEY", source.name))),
    }
}

pub(super) fn first_page(
    config: &Config,
    source: &Arc<Source>,
    download: &Download,
    scope: &str,
    fields: Fields,
) -> Result<Request> {
    let Progress { since, until, .. } = Progress::new(download, None, Time::now());
    let ask = Ask::Page {
        source: source.clone(),
        scope: scope.to_owned(),
        fields,
        position: Position::Start,
        page_size: download.page_size,
        since,
        until,
        validator: None,
        is_trial: true,
    };
    render(config.api_of(source), &ask).map_err(ClientError::Usage)
}
