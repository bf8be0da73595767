//! `from`, which is read once all sources are known, since a parent may stand later in the file.

use serde_json::json;

use super::node::{Field, Result};
use super::reader::{self, reader};
use super::{fingerprint, placeholders};
use crate::config::{Condition, Lineage, Place, Reader, Source};

pub const KEYS: &[&str] = &["source", "key", "fields", "where", "changed"];

/// Bounded because a field is looked for in each ancestor in turn.
const MOST_LEVELS: usize = 32;

/// Fills in each source's `from` and `children`. `tables` is the config's `source` table.
pub fn link(tables: Field, sources: &mut [Source]) -> Result<()> {
    let tables: Vec<Field> = tables.entries()?.map(|(_, table)| table).collect();
    for (place, table) in tables.iter().enumerate() {
        let Some(from) = table.optional("from", |from| lineage(from, &sources[place], sources))? else { continue };
        sources[from.parent].children.push(place);
        sources[place].from = Some(from);
    }
    tables.iter().enumerate().try_for_each(|(place, table)| check(*table, place, sources))
}

fn lineage(table: Field, child: &Source, sources: &[Source]) -> Result<Lineage> {
    table.allow(&[KEYS])?;
    let names = sources.iter().map(|source| source.name.as_str());
    let field = |(name, node): (&str, Field)| {
        node.ensure(placeholders::is_name(name), "a field's name has only letters, digits, `_` and `-`")?;
        Ok((name.to_owned(), in_parent(node)?))
    };
    Ok(Lineage {
        parent: table.required("source", "the name of the parent's [source.NAME]")?.place_among("source", names)?,
        key: table.optional("key", in_parent)?,
        fields: table.optional("fields", |fields| fields.entries()?.map(field).collect())?.unwrap_or_default(),
        condition: table.optional("where", condition)?,
        changed: table.optional("changed", in_parent)?,
        hash: fingerprint(json!([table.json()?, child.child_request().hash])),
    })
}

fn in_parent(node: Field) -> Result<Reader> {
    let reader = reader(node)?;
    let is_json = reader.0.iter().all(|selector| matches!(selector.place, Place::Json(_)));
    node.ensure(is_json, "an item has no headers; use `json`").map(|()| reader)
}

fn condition(table: Field) -> Result<Condition> {
    table.allow(&[reader::KEYS, reader::TESTS])?;
    table.forbid("header", "an item has no headers; use `json`")?;
    reader::condition(table)?.ok_or_else(|| table.error(r#"needs a condition, as json = "$.comments", at_least = 1"#))
}

fn check(table: Field, place: usize, sources: &[Source]) -> Result<()> {
    let source = &sources[place];
    let parent = |place: &usize| Some(sources[*place].from.as_ref()?.parent);
    let line: Vec<usize> = std::iter::successors(Some(place), parent).take(MOST_LEVELS + 1).collect();
    if let Some(from) = table.get("from") {
        if let Some(length) = line[1..].iter().position(|ancestor| *ancestor == place) {
            let names: Vec<&str> = line[..length + 2].iter().map(|place| sources[*place].name.as_str()).collect();
            let cycle = names.join(" is from ");
            return Err(from.error(format!("makes a cycle: {cycle}; take `from` out of the one that comes first")));
        }
        // A source that only descends from a cycle leaves the error to the sources that are in it.
        let is_cyclic = line.last().is_some_and(|last| line[..line.len() - 1].contains(last));
        from.ensure(
            line.len() <= MOST_LEVELS || is_cyclic,
            format_args!("a family may have at most {MOST_LEVELS} levels; make one of them a source with no `from`"),
        )?;
    }
    let Some(request) = table.get("download").or(table.get("lookup").filter(|_| source.from.is_some())) else {
        return Ok(());
    };
    let lineages = line.iter().filter_map(|place| sources[*place].from.as_ref());
    let is_given = |name: &String| lineages.clone().any(|from| from.field(name).is_some());
    if let Some(name) = source.child_request().fields.iter().find(|name| !is_given(name)) {
        let cure = match source.from {
            Some(_) => format!(r#"add fields = {{ {name} = "$.PATH" }} to its `from`, or to an ancestor's"#),
            None => {
                format!(r#"add from = {{ source = "PARENT", fields = {{ {name} = "$.PATH" }} }}, or use {{scope}}"#)
            }
        };
        return Err(request.error(format!("no ancestor gives {{field.{name}}}; {cure}")));
    }
    let has_since = source.download.as_ref().is_some_and(|download| download.since.is_some());
    if !has_since && source.children.is_empty() && source.from.as_ref().is_none_or(|from| from.changed.is_none()) {
        request
            .forbid("full_every", "has no effect, as without `since` or `changed` every pass is full; use `every`")?;
    }
    Ok(())
}
