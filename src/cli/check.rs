//! `check`: the config and the database, and with a source one request.

use std::io::{self, Write};

use serde_json::{Value, json};

use super::rows::FieldArgs;
use super::{Global, signals};
use crate::client::{Intent, Probe, Result, Verdict, usage};
use crate::config::{Channel, Config, ConfigError};
use crate::credentials::{CallerKeys, Credentials};
use crate::http::{Transport, Webhook};
use crate::insight::figures::{count, number};
use crate::logging::escape_controls;
use crate::policy::PassState;
use crate::protocol::Suggestion;

/// The most characters of a body that are shown to a person.
const SAMPLE: usize = 400;

/// Validates the config, and makes or upgrades the database. With a source, spends one request on it
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  eke check\n  eke check tasks PVTI_1    shows what eke makes of the answer")]
pub struct CheckArgs {
    /// A source to try with one request, as [source.NAME] names it in the config
    source: Option<String>,
    /// The key to look up; for a source that has only a download, its scope
    #[arg(allow_negative_numbers = true)]
    key: Option<String>,
    #[command(flatten)]
    fields: FieldArgs,
}

impl CheckArgs {
    pub fn run(self, global: &Global) -> Result<Verdict> {
        let config = global.load()?;
        let mut warnings = absent_tokens(&config)?;
        if config.apis.is_empty() {
            warnings.push(format!("{} has no api; add one, as `eke preset NAME` prints", config.path.display()));
        }
        let mut asked = None;
        if let Some(source) = self.source.as_ref().map(|name| config.source(name)).transpose()? {
            asked = self.fields.with_keys(source, Vec::from_iter(self.key))?.pop();
            // What a child asks for is known only to the database.
            if source.from.is_none() {
                usage::probe(&config, source, asked.as_ref())?;
            }
        }
        let client = global.open(config.clone(), if self.source.is_some() { Intent::Work } else { Intent::Check })?;
        client.store.verify()?;
        let Some(source) = &self.source else {
            warnings.iter().for_each(|why| log::warn!("{why}"));
            let (path, apis, sources) = (config.path.display(), config.apis.len(), config.sources.len());
            let json = json!({ "database": config.database.to_string_lossy(), "apis": apis, "sources": sources, "warnings": warnings });
            let words = format!("{path} is valid, with {} and {}", count(apis, "api"), count(sources, "source"));
            return global.done(&json, &words);
        };
        signals::raise(&client.interrupt)?;
        let probe = client.probe(source, asked.as_ref())?;
        if global.json {
            global.report(&as_json(&probe))?;
        } else {
            for (name, text) in in_words(&probe) {
                writeln!(io::stdout(), "{name:<9} {}", escape_controls(&text))?;
            }
        }
        problem(&probe).as_deref().map(super::say);
        Ok(probe.verdict())
    }
}

/// A warning for each token that cannot be read. It is no error, since only a process that sends needs the tokens.
/// No `token_command` is run and no token server is asked.
fn absent_tokens(config: &Config) -> Result<Vec<String>> {
    let mut absent = Vec::new();
    let credentials = Credentials::new(config)?;
    for (place, api) in config.apis.iter().enumerate() {
        Transport::new(api, &api.url).map_err(ConfigError)?;
        absent.extend(credentials.of(place).faults());
    }
    absent.extend(CallerKeys::load(config).err().map(|error| error.0));
    for channel in &config.notify {
        if let Channel::Webhook { variable } = channel {
            absent.extend(Webhook::from_variable(variable).err().map(|cause| format!("notify: {cause}")));
        }
    }
    Ok(absent)
}

fn problem(probe: &Probe) -> Option<String> {
    match (&probe.sent, &probe.wait) {
        (Some(_), _) => probe.error.clone(),
        (None, Some(wait)) => Some(format!("nothing was sent: {wait}")),
        (None, None) => Some("nothing was sent: its turn did not come in time; `eke explain` says why".into()),
    }
}

fn as_json(probe: &Probe) -> Value {
    let windows = probe.windows.iter().map(|window| {
        json!({
            "name": window.name, "quota": window.limit, "remaining": window.remaining,
            "used_percent": window.percent_used(), "resets_at": window.reset.map(|reset| reset.to_string()),
        })
    });
    json!({
        "method": probe.request.method.as_str(),
        "url": probe.request.url,
        "account": probe.account,
        "request": probe.sent.as_ref().map(|sent| json!({
            "id": sent.id, "status": sent.status, "outcome": sent.outcome.to_string(), "keys": sent.keys, "cost": sent.cost,
            "cost_basis": sent.cost_basis, "duration_ms": sent.duration_ms, "bytes": sent.bytes,
        })),
        "windows": windows.collect::<Vec<_>>(),
        "item": probe.item.as_ref().map(|(key, item)| json!({
            "key": key, "status": <&str>::from(item.status), "expires_at": item.freshness.expires_at.to_string(),
            "body": item.body.as_deref().and_then(|body| serde_json::from_str::<Value>(body).ok()),
        })),
        "has_next_page": probe.pass.as_ref().map(|pass| pass.state != PassState::Done),
        "suggestions": suggestions(probe),
        "error": problem(probe),
    })
}

fn in_words(probe: &Probe) -> Vec<(&str, String)> {
    let sample =
        |text: &str| text.char_indices().nth(SAMPLE).map_or(text.to_owned(), |(end, _)| format!("{}…", &text[..end]));
    let mut lines = vec![("request", format!("{} {}", probe.request.method, probe.request.url))];
    lines.extend(probe.request.body.iter().map(|body| ("", sample(&String::from_utf8_lossy(body)))));
    lines.extend(probe.account.iter().map(|account| ("account", account.clone())));
    let Some(sent) = &probe.sent else { return lines };
    let (took, bytes) = (sent.duration_ms.unwrap_or_default(), sent.bytes.unwrap_or_default());
    lines.extend(sent.status.map(|status| ("response", format!("{status}, {} in {took} ms", count(bytes, "byte")))));
    lines.push(("outcome", sent.outcome.to_string()));
    lines.push(("cost", format!("{} ({})", number(sent.cost), sent.cost_basis)));
    for window in &probe.windows {
        let reset = window.reset.map(|reset| format!(", resets at {reset}")).unwrap_or_default();
        lines.push(("window", format!("{}: {}{reset}", window.name, window.figures())));
    }
    if let Some(pass) = probe.pass.as_ref().filter(|_| sent.outcome.is_success()) {
        let total = pass.total.map(|total| format!(" of {total}")).unwrap_or_default();
        let next = if pass.state == PassState::Done { "it is the last" } else { "another follows" };
        lines.push(("page", format!("{}{total}; {next}", count(sent.keys, "item"))));
    }
    if let Some((key, item)) = &probe.item {
        lines
            .push(("item", format!("{key}: {}, fresh until {}", <&str>::from(item.status), item.freshness.expires_at)));
        lines.extend(item.body.iter().map(|body| ("", sample(body))));
    }
    let settings = suggestions(probe).iter().map(|it| format!("{} = {}", it.setting, it.value));
    lines.extend(std::iter::once("try").chain(std::iter::repeat("")).zip(settings));
    lines
}

fn suggestions(probe: &Probe) -> &[Suggestion] {
    probe.pass.as_ref().map_or(&[], |pass| &pass.progress.suggestions)
}
