//! Builds the request for what is asked. Whatever the values, it goes to the api's own origin.

use std::slice;

use http::header::{
    ACCEPT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, HOST, IF_MODIFIED_SINCE, IF_NONE_MATCH, TRANSFER_ENCODING,
};
use http::{HeaderMap, HeaderValue, Method};
use serde::de::IgnoredAny;
use serde_json::Value;
use url::Url;

use super::fill::{Context, Values};
use super::prepare::requested_model;
use super::{Ask, Call, Position, Request, SecretValues, Validator, link, outline};
use crate::config::{Api, Json, Paging, Parameter, Template};

const JSON: HeaderValue = HeaderValue::from_static("application/json");
const FORM: HeaderValue = HeaderValue::from_static("application/x-www-form-urlencoded");

/// The request, but for the account's credential and headers; or why it cannot be sent.
pub fn render(api: &Api, ask: &Ask) -> Result<Request, String> {
    let mut request = from_template(api, ask, None)?;
    if let Ask::Lookup { source, .. } | Ask::Page { source, .. } = ask
        && source.budget.is_some_and(|budget| budget.is_money)
    {
        let model = requested_model(api, &request.headers, request.body.as_deref().unwrap_or_default());
        api.check_price(&model)?;
    }
    // A link replaces only the URL: a search by POST needs its body on every page.
    if let Ask::Page { position: Position::Link(link), .. } = ask {
        request.url = at_origin(api, link);
    }
    let condition = ask.validator().and_then(|validator| match validator {
        Validator::Etag(tag) => Some((IF_NONE_MATCH, HeaderValue::from_str(tag).ok()?)),
        Validator::LastModified(date) => Some((IF_MODIFIED_SINCE, HeaderValue::from_str(date).ok()?)),
    });
    // To any other method a condition that fails is an error, and not a 304.
    request.headers.extend(condition.filter(|_| request.method == Method::GET));
    request.unfilled = ask.template().filter(|template| template.holds_secret).map(|_| ask.clone().into());
    Ok(request)
}

pub fn from_template(api: &Api, ask: &Ask, secrets: Option<&SecretValues>) -> Result<Request, String> {
    let fill = |template: &Template, values: &Values| {
        values.fields.iter().try_for_each(|fields| fields.check(template))?;
        let json = outline(api, template).body.as_ref().or(template.body.as_ref());
        fill(&api.url, api.headers.clone(), template, json, &Values { secrets, ..*values })
    };
    match ask {
        Ask::Lookup { source, keys, fields, .. } => {
            let lookup = source.lookup.as_ref().ok_or_else(|| format!("source {} has no lookup", source.name))?;
            let values = Values { keys, fields, separator: &lookup.separator, ..Values::default() };
            fill(&lookup.request, &values).map_err(|why| format!("a key cannot be sent: {why}"))
        }
        Ask::Page { source, scope, fields, position, page_size, since, until, .. } => {
            let download = source.download.as_ref().ok_or_else(|| format!("source {} has no download", source.name))?;
            let mut values = Values {
                scope,
                fields: slice::from_ref(fields),
                page_size: *page_size,
                since: since.as_deref(),
                until: until.as_deref(),
                ..Values::default()
            };
            let first_cursor;
            match (position, &download.paging) {
                (Position::Cursor(cursor), _) => values.cursor = Some(cursor),
                (Position::Page(page), _) | (Position::Start, Paging::Page { first: page }) => values.page = *page,
                (Position::Offset(offset), _) | (Position::Start, Paging::Offset { first: offset }) => {
                    values.offset = *offset
                }
                (Position::Start, Paging::Cursor { first: Some(first), .. }) => {
                    first_cursor = Value::from(first.as_str());
                    values.cursor = Some(&first_cursor);
                }
                (Position::Start | Position::Link(_), _) => {}
            }
            fill(&download.request, &values).map_err(|why| format!("the scope or position cannot be sent: {why}"))
        }
        Ask::Call(call) => render_call(api, call),
    }
}

/// `json` is the template's body, or what is sent in its place.
pub fn fill(
    base: &Url,
    mut headers: HeaderMap,
    template: &Template,
    json: Option<&Json>,
    values: &Values,
) -> Result<Request, String> {
    for (name, text) in template.headers.iter().filter(|(_, text)| !values.lacks(text)) {
        let value = HeaderValue::try_from(values.text(text, Context::Whole)?);
        headers.insert(name, value.map_err(|_| format!("it has a character that the header {name} cannot hold"))?);
    }
    let mut body = None;
    if let Some(json) = json {
        values.write_json(json, body.insert(Vec::new()))?;
        headers.entry(CONTENT_TYPE).or_insert(JSON);
    }
    if let Some(form) = &template.form {
        let mut text = String::new();
        write_parameters(form, values, "", &mut text)?;
        body = Some(text.replace("%20", "+").into_bytes());
        headers.entry(CONTENT_TYPE).or_insert(FORM);
    }
    let url = url(base, &values.path(&template.path)?, template, values)?;
    Ok(Request { method: template.method.clone(), url, headers, body, unfilled: None })
}

/// `path` is the template's path, already filled.
pub fn url(base: &Url, path: &str, template: &Template, values: &Values) -> Result<String, String> {
    let mut url = append(base, path);
    let joint = if url.contains('?') { "&" } else { "?" };
    write_parameters(&template.query, values, joint, &mut url).map(|()| url)
}

/// Writes a query or a form. `joint` goes before the first parameter.
fn write_parameters(
    parameters: &[Parameter],
    values: &Values,
    mut joint: &str,
    out: &mut String,
) -> Result<(), String> {
    for parameter in parameters {
        let mut write = |values: &Values| {
            if values.lacks(&parameter.value) {
                return Ok(());
            }
            out.push_str(std::mem::replace(&mut joint, "&"));
            out.extend(Context::Query.literal(&parameter.name).chain(["="]));
            values.write_text(&parameter.value, Context::Query, out)
        };
        if parameter.repeats {
            values.rows().try_for_each(|row| write(&row))?;
        } else {
            write(values)?;
        }
    }
    Ok(())
}

/// Joins as text, since `Url::join` would let `/x` drop the base's path and `//x` change its host.
fn append(base: &Url, path: &str) -> String {
    let (path, query) = path.split_once('?').unwrap_or((path, ""));
    let start = &base[..url::Position::AfterPath];
    let mut url = match path {
        "" => start.to_owned(),
        _ => [start.trim_end_matches('/'), "/", path.strip_prefix('/').unwrap_or(path)].concat(),
    };
    let queries = [base.query().unwrap_or_default(), query].into_iter().filter(|query| !query.is_empty());
    url.extend(["?", "&"].into_iter().zip(queries).flat_map(<[&str; 2]>::from));
    url
}

pub fn at_origin(api: &Api, path_and_query: &str) -> String {
    let mut url = [&api.url[..url::Position::BeforePath], "/"].concat();
    url.extend(Context::Path.literal(path_and_query.strip_prefix('/').unwrap_or(path_and_query)));
    url
}

fn render_call(api: &Api, call: &Call) -> Result<Request, String> {
    // `items:search` is a path, though it parses as a URL.
    let url = match Url::parse(&call.path).ok().filter(Url::has_host) {
        Some(url) if url.origin() == api.url.origin() => at_origin(api, link::path_and_query(&url)),
        Some(_) => {
            let origin = api.url.origin().ascii_serialization();
            return Err(format!("api {} sends only to {origin}; give a path, or a URL that starts so", api.name));
        }
        None => append(&api.url, &Context::Path.literal(call.path.trim_start_matches('/')).collect::<String>()),
    };
    let mut headers = api.headers.clone();
    headers.extend(call.headers.clone());
    // A pasted command line may carry these. A wrong length breaks the request, and another encoding hides a token.
    for name in [CONTENT_LENGTH, TRANSFER_ENCODING, ACCEPT_ENCODING] {
        headers.remove(name);
    }
    if headers.get_all(HOST).iter().enumerate().any(|(at, host)| at > 0 || host.to_str().is_err()) {
        return Err("a request has one Host header, in ASCII; leave it out, as eke sets it".into());
    }
    if let Some(body) = &call.body {
        // The HTTP client would refuse it as it sends, which looks like an outage.
        if matches!(call.method, Method::HEAD | Method::CONNECT) {
            return Err(format!("a {} request has no body; leave out the data, or change the method", call.method));
        }
        let is_json = || serde_json::from_slice::<IgnoredAny>(body).is_ok();
        headers.entry(CONTENT_TYPE).or_insert_with(|| if is_json() { JSON } else { FORM });
    }
    let request = Request { method: call.method.clone(), url, headers, body: call.body.clone(), unfilled: None };
    request.check_size().map(|()| request)
}
