//! `[source.NAME]`, with its lookup and its download. How each works follows from the placeholders in it.

mod batch;

use serde_json::{Value, json};

use super::api::{self, ParsedApi};
use super::metering;
use super::node::{Field, Result};
use super::reader::{self, reader};
use super::request::{self, RequestParser};
use super::{fingerprint, paging, placeholders, secret, since};
use crate::config::Placeholder::{Cursor, Each, Key, Keys, Offset, Page, PageSize, Scope, Since, Until};
use crate::config::{Class, Download, KeyPart, Lookup, Matching, Paging, Reader, Source};
use crate::time::{HOUR, MINUTE};

#[rustfmt::skip]
pub const KEYS: &[&str] = &[
    "api", "key", "ttl", "missing_ttl", "class", "refresh", "keep", "accounts", "budget", "lookup", "download", "from",
    "rule",
];
pub const LOOKUP_KEYS: &[&str] = &["batch", "separator", "match", "index"];
pub const DOWNLOAD_KEYS: &[&str] = &["page_size", "total", "every", "full_every", "scopes", "max_cost", "since"];

const DEFAULT_KEY: &str = "$.id";
const MATCHINGS: &[(&str, Matching)] =
    &[("key", Matching::Key), ("position", Matching::Position), ("name", Matching::Name)];

/// How a source's items are keyed, as its requests need to know it.
struct Keying {
    written: Value,
    is_scoped: bool,
    is_single_object: bool,
    is_by_content: bool,
    is_child: bool,
}

pub fn source(name: &str, table: Field, apis: &[ParsedApi]) -> Result<Source> {
    table.allow(&[KEYS])?;
    let api_names = apis.iter().map(|parsed| parsed.api.name.as_str());
    let api = table.required("api", "the name of the [api.NAME] that serves it")?.place_among("api", api_names)?;
    let parsed = &apis[api];

    let account_names = parsed.api.accounts.iter().map(|account| account.name.as_str());
    let chosen = |names: Field| names.one_or_more(|name| name.place_among("account", account_names.clone()));
    let chosen = table.optional("accounts", chosen)?;
    let accounts = (0..account_names.len()).filter(|place| chosen.as_ref().is_none_or(|chosen| chosen.contains(place)));

    let key = table.optional("key", key)?.unwrap_or_else(|| vec![KeyPart::Read(Reader::json(DEFAULT_KEY))]);
    let keying = Keying {
        written: table.optional("key", Field::json)?.unwrap_or(DEFAULT_KEY.into()),
        is_scoped: key.iter().any(|part| matches!(part, KeyPart::Scope)),
        is_by_content: key.iter().any(|part| matches!(part, KeyPart::Content)),
        is_single_object: matches!(key[..], [KeyPart::Scope]),
        is_child: table.get("from").is_some(),
    };
    let lookup = table.optional("lookup", |node| lookup(node, parsed, &keying))?;
    let download = table.optional("download", |node| download(node, parsed, &keying))?;
    if lookup.is_none() {
        let cure = format_args!("needs a request: [source.{name}.lookup], [source.{name}.download] or both");
        table.ensure(download.is_some(), cure)?;
        table.forbid("refresh", "needs a `lookup` to ask for a key again; a download repeats by its `every`")?;
    }

    let ttl = table.optional("ttl", Field::duration)?.unwrap_or(HOUR);
    let source = Source {
        name: name.into(),
        api,
        key,
        ttl,
        missing_ttl: table.optional("missing_ttl", Field::duration)?.unwrap_or(ttl.min(10 * MINUTE)),
        classes: table.optional("class", |classes| classes.list(class))?.unwrap_or_default(),
        refresh: table.optional("refresh", Field::period)?,
        keep: table.optional("keep", Field::period)?,
        accounts: accounts.collect(),
        budget: table.optional("budget", |node| metering::budget(node, &parsed.api))?,
        lookup,
        download,
        rules: table.optional("rule", |rules| rules.list(api::rule))?.unwrap_or_default(),
        from: None,
        children: Vec::new(),
        config_hash: fingerprint(json!([parsed.api.config_hash, table.json()?])),
    };
    for request in ["lookup", "download"].into_iter().filter_map(|key| table.get(key)) {
        source.accounts.iter().try_for_each(|place| secret::ensure_defined(request, &parsed.api.accounts[*place]))?;
    }
    let mut ttls = source.classes.iter().filter_map(|class| class.ttl).chain([ttl, source.missing_ttl]);
    if ttls.any(|ttl| ttl.is_zero()) {
        table.forbid("refresh", "with a ttl of 0 it would ask for the same key without end; set a ttl above zero")?;
    }
    Ok(source)
}

fn key(node: Field) -> Result<Vec<KeyPart>> {
    let parts = node.one_or_more(|part| match part.value().as_str() {
        Some("{scope}") => Ok(KeyPart::Scope),
        Some("{content}") => Ok(KeyPart::Content),
        Some(path) if !path.starts_with('$') => {
            Err(part.expected(r#"a JSONPath, as "$.id", or "{scope}" or "{content}""#))
        }
        _ => in_item(part).and_then(reader).map(KeyPart::Read),
    })?;
    let is_shared = parts.len() > 1 && parts.iter().all(|part| matches!(part, KeyPart::Scope));
    node.ensure(!is_shared, r#"needs a path or "{content}", or all items share one key"#)?;
    Ok(parts)
}

fn in_item(table: Field) -> Result<Field> {
    table.forbid("header", "an item has no headers; use `json`").map(|()| table)
}

fn class(table: Field) -> Result<Class> {
    table.allow(&[&["ttl", "status"], reader::KEYS, reader::TESTS])?;
    let condition = reader::condition(in_item(table)?)?;
    let condition =
        condition.ok_or_else(|| table.error(r#"needs a condition, as json = "$.state", equals = "closed""#))?;
    let ttl = table.optional("ttl", Field::duration)?;
    let missing = table.optional("status", |status| status.choice("status", &[("missing", true), ("found", false)]))?;
    table.ensure(ttl.is_some() || missing.is_some(), r#"needs a `ttl`, or status = "missing""#)?;
    Ok(Class { condition, ttl, missing: missing.unwrap_or(false) })
}

fn lookup(table: Field, parsed: &ParsedApi, keying: &Keying) -> Result<Lookup> {
    table.allow(&[request::KEYS, LOOKUP_KEYS])?;
    let matching = table.optional("match", |node| node.choice("match", MATCHINGS))?.unwrap_or(Matching::Key);
    let separator = table.optional("separator", Field::text)?.unwrap_or(",");
    let mut request = RequestParser::new(table, &parsed.api.auth, &[Key, Keys, Each]);
    if matching != Matching::Position {
        table.forbid("index", r#"only goes with match = "position""#)?;
    }
    let written = table.get("index").or(table.get("match")).map_or(Ok(json!("key")), Field::json)?;
    let mut template = request.template(&parsed.api, json!([keying.written, written, separator]))?;

    let is_batch = request.holds(Keys) || request.holds(Each);
    let is_single = request.holds(Key) || !is_batch && !template.fields.is_empty();
    let place = if template.is_graphql {
        "`variables`, since `graphql` is sent as written"
    } else {
        "its `path`, `query` or `body`"
    };
    let field = template.braced_words().find(|word| placeholders::is_name(word)).unwrap_or("NAME");
    table.ensure(
        is_single || is_batch,
        format_args!("does not say which keys it wants; put {{key}} or {{keys}} in {place}, or {{field.{field}}}"),
    )?;
    table.ensure(
        !(is_single && is_batch),
        "asks either for one {key}, or for a batch with {keys} or {each}; keep one",
    )?;
    table.ensure(
        is_single || matching != Matching::Key || !keying.is_scoped,
        r#"a lookup has no {scope} to build the source's `key` from; use {key}, or match = "position""#,
    )?;
    if is_batch {
        batch::repeat_fields(&mut template, table)?;
    }
    let batch = api::batch(table)?.unwrap_or(parsed.batch);
    Ok(Lookup {
        request: template,
        is_single,
        batch: if is_single { 1 } else { batch },
        separator: separator.into(),
        matching,
        index: table.optional("index", |index| in_item(index).and_then(reader))?,
    })
}

fn download(table: Field, parsed: &ParsedApi, keying: &Keying) -> Result<Download> {
    table.allow(&[request::KEYS, DOWNLOAD_KEYS, paging::KEYS])?;
    let mut request =
        RequestParser::new(table, &parsed.api.auth, &[Scope, Cursor, Page, Offset, PageSize, Since, Until]);
    let template = request.template(&parsed.api, keying.written.clone())?;

    let paging = paging::paging(table, &request)?;
    table.ensure(
        !keying.is_single_object || matches!(paging, Paging::Link),
        r#"key = "{scope}" makes the response one item, which has no pages; for a list, add a path or "{content}" to the key"#,
    )?;
    let is_scoped = keying.is_child || (keying.is_scoped && !keying.is_single_object) || request.holds(Scope);
    let every = table.optional("every", Field::period)?;
    if keying.is_child && table.get("scopes").is_none() {
        table.forbid("every", "a child is fetched at its parent's passes; put `every` there, and set a `ttl` here")?;
    }
    if !is_scoped {
        table.forbid("scopes", "has no effect until the request holds {scope}")?;
    } else if every.is_some() {
        table.required("scopes", "the collections that `every` downloads")?;
    }
    let scope = |node: Field| if node.is_number() { node.scalar() } else { node.text().map(Into::into) };
    let scopes = table.optional("scopes", |scopes| scopes.one_or_more(scope))?;
    Ok(Download {
        request: template,
        page_size: api::page_size(table)?.unwrap_or(parsed.page_size),
        is_resizable: request.holds(PageSize),
        is_size_known: request.holds(PageSize) || table.get("page_size").is_some(),
        is_scoped,
        is_keyed_by_content: keying.is_by_content,
        paging,
        more: table.optional("more", paging::more)?,
        is_short_page_last: table.optional("short_page_is_last", Field::flag)?.unwrap_or(false),
        total: table.optional("total", reader)?,
        every,
        full_every: table.optional("full_every", Field::period)?,
        scopes: if is_scoped { scopes.unwrap_or_default() } else { vec![String::new()] },
        max_cost: table.optional("max_cost", Field::positive)?,
        since: since::since(table, &request)?,
    })
}
