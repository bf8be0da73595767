//! `[api.NAME]`, with its defaults and rules.

use std::time::Duration;

use encoding_rs::Encoding;
use strum::VariantArray;

use super::node::{Field, Result};
use super::reader::{self, RESET, reader, reader_in};
use super::{account, connect, fingerprint, gateway, metering, named, partition, secret, window};
use crate::config::{
    Account, Api, Cost, Outcome, Placeholder, Rate, Rule, default_burst, default_concurrency, presets,
};
use crate::time::{HOUR, SECOND};

#[rustfmt::skip]
pub const KEYS: &[&str] = &[
    "preset", "url", "allow_http", "rate", "burst", "concurrency", "timeout", "max_response", "auth", "headers",
    "batch", "page_size", "cost", "upfront_cost", "retry_after", "reserve", "fallback_deferral", "first_look",
    "attempts", "charset", "ca_file", "proxy", "connect", "account", "window", "windows_by", "rule",
];
pub const RULE_KEYS: &[&str] = &["status", "outcome", "cost", "wait"];

/// `concurrency` is bounded because each request in flight takes a thread.
const MAX_CONCURRENCY: usize = 1024;
const MAX_BATCH: usize = 100_000;
const MAX_PAGE_SIZE: usize = 1_000_000;
const MAX_ATTEMPTS: usize = 1_000_000;

/// No rule may give these outcomes, since they describe a request that got no response.
const WITHOUT_RESPONSE: [Outcome; 3] = [Outcome::InFlight, Outcome::Unsent, Outcome::Lost];

/// An api, and the default sizes that its sources inherit.
pub struct ParsedApi {
    pub api: Api,
    pub batch: usize,
    pub page_size: usize,
}

pub fn api(name: &str, table: Field) -> Result<ParsedApi> {
    table.allow(&[KEYS, metering::KEYS, gateway::KEYS])?;
    table.optional("preset", |preset| preset.place_among("preset", presets::NAMES.iter().copied()))?;

    let allow_http = table.optional("allow_http", Field::flag)?.unwrap_or(false);
    let auth = table.optional("auth", |auth| account::auth(auth, &[Placeholder::Token]))?;
    let auth = auth.unwrap_or_else(|| account::bearer(&Placeholder::Token));
    let mut accounts = named(table, "account", |name, node| account::account(name, node, table, &auth, allow_http))?;
    if accounts.is_empty() {
        accounts.push(Account { name: "default".into(), ..Account::default() });
    }
    accounts.iter().try_for_each(|account| secret::ensure_defined(table, account))?;
    let is_anonymous = accounts.iter().all(|account| account.secrets.is_empty() && account.login.is_none());
    let address = table.required("url", r#"the base URL, as "https://api.example.com/v1""#)?;
    let url = account::url(address, allow_http || is_anonymous)?;
    address.ensure(
        url.query().or(url.fragment()).is_none(),
        "takes no `?` or `#`; parameters go in a request's `query`",
    )?;

    let rate = table.optional("rate", rate)?.unwrap_or(Some(Rate { amount: 10.0, period: SECOND }));
    let burst = table.optional("burst", |burst| burst.number("a number, 1 or more", |burst| burst >= 1.0))?;
    let concurrency = table.optional("concurrency", |count| count.whole(1..=MAX_CONCURRENCY))?;
    let reserve = table.optional("reserve", window::reserve)?.unwrap_or(0.05);
    let fallback_deferral = table.optional("fallback_deferral", Field::period)?.unwrap_or(2 * HOUR);
    let windows = named(table, "window", |name, node| window::window(name, node, reserve, fallback_deferral))?;
    let gateway = gateway::terms(table, &url)?;

    let api = Api {
        name: name.into(),
        url,
        rate,
        burst: burst.unwrap_or(default_burst(rate)),
        concurrency: concurrency.unwrap_or(default_concurrency(rate)),
        timeout: table.optional("timeout", Field::period)?.unwrap_or(Duration::from_secs(30)),
        max_response: table.optional("max_response", |size| size.size(1))?.unwrap_or(64 << 20),
        charset: table.optional("charset", charset)?,
        headers: account::plain_headers(table, &auth)?,
        auth,
        cost: table.optional("cost", reader::cost)?.unwrap_or(Cost::Fixed(1.0)),
        metering: metering::metering(table)?,
        upfront_cost: table.optional("upfront_cost", reader)?,
        retry_after: table.optional("retry_after", |node| reader_in(RESET, node))?,
        reserve,
        fallback_deferral,
        first_look: table.optional("first_look", Field::share)?.unwrap_or(0.6),
        attempts: table.optional("attempts", |count| count.whole(1..=MAX_ATTEMPTS))?.unwrap_or(5) as u32,
        ca_file: table.optional("ca_file", Field::file_path)?,
        proxy: table.optional("proxy", proxy)?,
        gateway,
        connect: table.optional("connect", connect::connect)?.unwrap_or_default(),
        accounts,
        windows: windows.into_iter().flatten().collect(),
        windows_by: table.optional("windows_by", partition::windows_by)?.unwrap_or_default(),
        rules: table.optional("rule", |rules| rules.list(rule))?.unwrap_or_default(),
        config_hash: fingerprint(table.json()?),
    };
    if let Some(stray) = api.windows.iter().find(|window| window.is_tuning() && !api.reads_standard_windows()) {
        let read = api.windows.iter().filter(|window| window.has_readers()).map(|window| window.name.as_str());
        let read = read.collect::<Vec<_>>().join(", ");
        let place = table.get("window").and_then(|windows| windows.get(&stray.name)).unwrap_or(table);
        return Err(place.error(format_args!("{}; the windows that this api reads are: {read}", window::NEEDS_FIGURES)));
    }
    Ok(ParsedApi { api, batch: batch(table)?.unwrap_or(100), page_size: page_size(table)?.unwrap_or(100) })
}

pub fn batch(table: Field) -> Result<Option<usize>> {
    table.optional("batch", |size| size.whole(1..=MAX_BATCH))
}

pub fn page_size(table: Field) -> Result<Option<usize>> {
    table.optional("page_size", |size| size.whole(1..=MAX_PAGE_SIZE))
}

fn rate(node: Field) -> Result<Option<Rate>> {
    (node.value().as_str() != Some("unlimited")).then(|| node.parsed()).transpose()
}

/// An error does not show the proxy's address, since it may hold a password.
fn proxy(node: Field) -> Result<String> {
    let address = node.text()?;
    node.ensure(ureq::Proxy::new(address).is_ok(), "expected an address like http://HOST:PORT or socks5://HOST:PORT")?;
    Ok(address.into())
}

/// A token that a response echoes is scrubbed as ASCII, so it would get through in an encoding such as UTF-16.
fn charset(node: Field) -> Result<&'static Encoding> {
    let encoding = Encoding::for_label(node.text()?.as_bytes()).filter(|encoding| encoding.is_ascii_compatible());
    encoding.ok_or_else(|| node.expected(r#"an encoding that extends ASCII, as "iso-8859-1" or "shift_jis""#))
}

pub fn rule(table: Field) -> Result<Rule> {
    table.allow(&[RULE_KEYS, partition::KEYS, reader::KEYS, reader::TESTS])?;
    let status = table.optional("status", |list| list.one_or_more(|status| Ok(status.whole(100..=999)? as u16)))?;
    let condition = reader::condition(table)?;
    table.ensure(
        status.is_some() || condition.is_some(),
        "would match every response; give a `status` or a condition",
    )?;
    if table.get("cost").is_none() {
        table.required("outcome", "what such a response means")?;
    }
    let outcomes = Outcome::VARIANTS.iter().filter(|outcome| !WITHOUT_RESPONSE.contains(outcome));
    let outcomes: Vec<(&str, Outcome)> = outcomes.map(|outcome| (outcome.into(), *outcome)).collect();
    Ok(Rule {
        status: status.unwrap_or_default(),
        condition,
        outcome: table.optional("outcome", |outcome| outcome.choice("outcome", &outcomes))?,
        cost: table.optional("cost", Field::amount)?,
        wait: table.optional("wait", Field::duration)?,
        coverage: partition::coverage(table)?,
    })
}
