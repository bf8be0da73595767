//! Parses the keys of `[api.NAME]` that bear only on calls, which come from the gateway or `eke call`.

use std::time::Duration;

use http::{HeaderName, HeaderValue, StatusCode};
use url::Url;

use super::node::{Field, Result};
use super::reader::reader;
use crate::config::{GatewayTerms, RefusalForm, StreamForm, presets};

#[rustfmt::skip]
pub const KEYS: &[&str] = &[
    "interchangeable", "gateway_wait", "download_hosts", "conversation", "stream", "refusal", "cache_ttl", "cache_size",
    "vendor_pages",
];
pub const PAGE_KEYS: &[&str] = &["usual", "longest"];
pub const STREAM_KEYS: &[&str] = &["path", "last", "usage_option"];
pub const REFUSAL_KEYS: &[&str] = &["path", "status", "headers", "body"];

/// A longer wait is of no use, since clients give up not long after: PyGithub does at 15 s.
const DEFAULT_WAIT: Duration = Duration::from_secs(10);

pub fn terms(api: Field, url: &Url) -> Result<GatewayTerms> {
    let pages = api.optional("vendor_pages", |pages| pages.allow(&[PAGE_KEYS]).map(|()| pages))?;
    let page_length = |key| pages.and_then(|pages| pages.get(key)).map(|it| it.whole(1..=1_000_000)).transpose();
    Ok(GatewayTerms {
        is_interchangeable: api.optional("interchangeable", Field::flag)?.unwrap_or(false),
        wait: api.optional("gateway_wait", Field::duration)?.unwrap_or(DEFAULT_WAIT),
        preset_url: api.optional("preset", Field::text)?.and_then(preset_url).filter(|known| known != url),
        download_hosts: api.optional("download_hosts", |hosts| hosts.list(origin))?.unwrap_or_default(),
        conversation: api.optional("conversation", reader)?,
        counts_streams: api.get("concurrency").is_some(),
        streams: api.optional("stream", |forms| forms.one_or_more(stream))?.unwrap_or_default(),
        refusals: api.optional("refusal", |forms| forms.one_or_more(refusal))?.unwrap_or_default(),
        cache_ttl: api.optional("cache_ttl", Field::duration)?.filter(|ttl| !ttl.is_zero()),
        cache_size: api.optional("cache_size", |size| size.size(0))?.unwrap_or(u64::MAX),
        usual_page: page_length("usual")?,
        longest_page: page_length("longest")?.unwrap_or(usize::MAX),
    })
}

fn preset_url(name: &str) -> Option<Url> {
    let preset: toml::Table = presets::text(name).ok()?.parse().ok()?;
    preset.get("api")?.get(name)?.get("url")?.as_str()?.parse().ok()
}

fn origin(node: Field) -> Result<Url> {
    let text = node.text()?;
    let url = Url::parse(&if text.contains("://") { text.to_owned() } else { format!("https://{text}") }).ok();
    let is_origin = |url: &Url| url.as_str() == format!("{}/", url.origin().ascii_serialization());
    url.filter(|url| matches!(url.scheme(), "http" | "https") && is_origin(url))
        .ok_or_else(|| node.expected(r#"a host with no path, as "files.example.com""#))
}

fn stream(table: Field) -> Result<StreamForm> {
    table.allow(&[STREAM_KEYS])?;
    let texts = |node: Field| node.one_or_more(|text| text.text().map(String::from));
    let option = table.optional("usage_option", Field::text)?;
    Ok(StreamForm {
        path: path(table)?,
        last: table.optional("last", texts)?.unwrap_or_default(),
        usage_option: option.into_iter().flat_map(|option| option.split('.')).map(String::from).collect(),
    })
}

fn refusal(table: Field) -> Result<RefusalForm> {
    table.allow(&[REFUSAL_KEYS])?;
    let status = table.optional("status", |status| status.whole(200..=599))?.unwrap_or(429);
    let header = |(name, node): (&str, Field)| {
        let value = node.scalar()?;
        let name = HeaderName::try_from(name).ok().filter(|_| HeaderValue::try_from(&value).is_ok());
        name.map(|name| (name, value)).ok_or_else(|| node.error("this cannot be sent as a header"))
    };
    Ok(RefusalForm {
        path: path(table)?,
        status: StatusCode::from_u16(status as u16).expect("it has three digits"),
        headers: table.optional("headers", |headers| headers.entries()?.map(header).collect())?.unwrap_or_default(),
        body: table.required("body", r#"the vendor's JSON, as { error = "{message}" }"#)?.json()?,
    })
}

fn path(table: Field) -> Result<String> {
    Ok(table.optional("path", Field::text)?.unwrap_or_default().trim_end_matches('/').to_owned())
}
