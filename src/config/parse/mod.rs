//! Turns TOML into the checked types, and refuses whatever would waste quota or leak a token.

mod account;
mod api;
mod caller;
mod connect;
mod gateway;
mod layer;
mod lineage;
mod login;
mod metering;
mod node;
mod notify;
mod paging;
mod partition;
mod placeholders;
mod reader;
mod request;
mod secret;
mod since;
mod source;
#[cfg(test)]
mod tests;
mod window;

use std::path::Path;
use std::sync::Arc;

use serde_json::Value;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::{Config, ConfigError, MAX_NAME_BYTES, stable_hash};
use node::{Field, File, Result};

const KEYS: &[&str] =
    &["database", "keep_requests", "listen_token_file", "cache_size", "api", "source", "caller", "notify"];

pub fn config(text: &str, path: &Path) -> Result<Config> {
    let absolute = std::path::absolute(path).map_err(|error| ConfigError(format!("{}: {error}", path.display())))?;
    let file = File { text, path, folder: absolute.parent().unwrap_or(&absolute) };
    // The TOML parser's own message quotes the line, which may hold a token.
    let table = DeTable::parse(text).map_err(|error| {
        let offset = error.span().map_or(0, |span| span.start);
        file.error(offset, format!("not valid TOML: {}{}", error.message(), cure_of_paste(text, offset)))
    })?;
    let mut toml = Spanned::new(table.span(), DeValue::Table(table.into_inner()));
    layer::presets_under(&mut toml);

    let root = Field::root(&file, &toml);
    root.allow(&[KEYS])?;
    let apis = named(root, "api", api::api)?;
    let mut sources = named(root, "source", |name, node| source::source(name, node, &apis))?;
    root.optional("source", |tables| lineage::link(tables, &mut sources))?;
    let sources: Vec<_> = sources.into_iter().map(Arc::new).collect();
    let apis: Vec<_> = apis.into_iter().map(|parsed| Arc::new(parsed.api)).collect();
    let callers = named(root, "caller", |name, node| caller::caller(name, node, &apis).map(Arc::new))?;

    // Declared windows and budgets are counted from the ledger, so it must reach back as far as they do.
    let lengths = apis.iter().flat_map(|api| &api.windows).filter_map(|window| window.length.as_ref()?.constant());
    let budgets = callers.iter().flat_map(|caller| &caller.allowances).filter_map(|it| Some(it.budget?.period));
    let longest = lengths.chain(budgets).chain(sources.iter().filter_map(|source| Some(source.budget?.period))).max();
    Ok(Config {
        database: root.optional("database", Field::file_path)?.unwrap_or_else(|| file.folder.join("eke.db")),
        keep_requests: root.optional("keep_requests", Field::period)?.map(|keep| keep.max(longest.unwrap_or_default())),
        listen_token_file: root.optional("listen_token_file", Field::file_path)?,
        notify: root.optional("notify", notify::channels)?.unwrap_or_default(),
        cache_size: root.optional("cache_size", |size| size.size(0))?.unwrap_or(256 << 20),
        path: absolute.clone(),
        apis,
        sources,
        callers,
    })
}

/// A hint about a hard-to-see character on the line at `offset`, as a web page, word processor or Windows path leaves.
fn cure_of_paste(text: &str, offset: usize) -> String {
    let start = text[..text.floor_char_boundary(offset)].rfind('\n').map_or(0, |end| end + 1);
    let line = text[start..].lines().next().unwrap_or_default();
    match line.chars().find(|&c| !c.is_ascii() && (c.is_whitespace() || "“”„‘’\u{200b}\u{feff}".contains(c)))
    {
        Some(odd) => format!("; type a plain space or quote in place of U+{:04X}", u32::from(odd)),
        None if line.contains('\\') => "; put text that has a backslash in single quotes".into(),
        None => String::new(),
    }
}

/// Reads each `[KIND.NAME]` of a table.
fn named<'a, T>(table: Field<'a>, kind: &str, read: impl Fn(&str, Field<'a>) -> Result<T>) -> Result<Vec<T>> {
    let Some(tables) = table.get(kind) else { return Ok(Vec::new()) };
    let read = |(name, node): (&str, Field<'a>)| {
        node.ensure(node.value().is_table(), format_args!("each {kind} needs a table with a name: {kind}.NAME"))?;
        // A hold's target is API, API/ACCOUNT or SOURCE, so a `/` would make two of them alike.
        let is_plain = !name.contains(|c: char| c == '/' || c.is_control()) && name.trim() == name;
        node.ensure(
            is_plain && (1..=MAX_NAME_BYTES).contains(&name.len()),
            format_args!("a name has 1 to {MAX_NAME_BYTES} bytes, and no `/`, control character or space at its ends"),
        )?;
        read(name, node)
    };
    tables.entries()?.map(read).collect()
}

/// A hash of the values that ignores layout, comments and the order of keys.
fn fingerprint(mut value: Value) -> u64 {
    value.sort_all_objects();
    stable_hash(value.to_string().as_bytes())
}
