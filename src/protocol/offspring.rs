//! Reads from a parent's item the scopes or keys, and the fields, that a child source is fetched with.

use std::borrow::Cow;

use indexmap::IndexSet;
use serde_json::Value;

use super::Fields;
use super::json::{Document, Node};
use super::readers::{Found, Subject};
use crate::config::{Lineage, MAX_KEY_BYTES, Reader, stable_hash};

/// What one parent gives to one child source.
#[derive(Debug, Default, PartialEq)]
pub struct Offspring {
    /// The child's scopes or keys. There are none if the parent does not meet `where`.
    pub names: IndexSet<String>,
    /// The fields that the parent has a value for.
    pub fields: Fields,
    /// A hash of what `changed` reads, if it reads anything.
    pub version: Option<i64>,
}

impl Offspring {
    pub fn of(from: &Lineage, key: &str, body: &str) -> Offspring {
        let document = Document::parse_or_plain(body.as_bytes());
        let parent = Subject::of_json(document.root());
        if from.condition.as_ref().is_some_and(|condition| !parent.meets(condition)) {
            return Offspring::default();
        }
        let fields = from.fields.iter().filter_map(|(name, reader)| Some((name.as_str(), parent.read(reader, json)?)));
        let changed = from.changed.as_ref().map(|reader| parent.read_all(reader)).filter(|values| !values.is_empty());
        Offspring {
            names: from.key.as_ref().map_or_else(|| [key.to_owned()].into(), |reader| names(parent, reader)),
            // Fields that are too large count as absent, so the child fails alone.
            fields: Fields::new(fields).unwrap_or_default(),
            version: changed.map(|values| {
                let texts: Vec<_> = values.into_iter().map(|found| found.text).collect();
                stable_hash(texts.join("\0").as_bytes()) as i64
            }),
        }
    }
}

fn json(found: Found<'_>) -> Option<Cow<'_, str>> {
    Some(found.node.map_or_else(|| Value::from(found.text).to_string().into(), |node| node.raw().into()))
}

/// The scopes or keys that the reader finds. An array gives each of its elements, and what cannot be a key is skipped.
fn names(parent: Subject, reader: &Reader) -> IndexSet<String> {
    let is_scalar = |node: &Node| !node.is_container() && !node.is_null();
    let texts = parent.read_all(reader).into_iter().flat_map(|found| match found.node {
        Some(list) if list.is_array() => list.values().filter(is_scalar).map(Node::text).collect(),
        Some(node) if !is_scalar(&node) => Vec::new(),
        _ => vec![found.text],
    });
    texts.filter(|text| (1..=MAX_KEY_BYTES).contains(&text.len()) && !text.contains('\0')).map(Into::into).collect()
}
