//! Finds the items in a body, and gives each its key, class and lifetime.

use std::borrow::Cow;
use std::{iter, mem};

use super::Item;
use super::json::{Document, Node};
use super::readers::Subject;
use super::select::select;
use super::suggest;
use crate::config::{KeyPart, MAX_KEY_BYTES, Path, Place, Reader, Selector, Source};

/// One item, or a null in its place, with its name if an object holds it.
#[derive(Clone, Copy)]
pub struct RawItem<'a> {
    pub name: Option<Node<'a>>,
    pub node: Node<'a>,
}

/// The items at `path`. Null holds none. A path with several results, such as `$.edges[*].node`, may name the items
/// themselves.
pub fn entries<'a>(path: &Path, root: Node<'a>) -> Result<Vec<RawItem<'a>>, String> {
    let found = select(path, root);
    if found.nodes.is_empty() && !found.met_empty_list {
        return Err(absent(path) + &hint(root));
    }
    let mut entries = Vec::new();
    for node in found.nodes {
        if found.is_plural && !node.is_array() {
            entries.push(RawItem { name: None, node });
        } else if node.is_container() || node.is_null() {
            entries.extend(node.children().map(|(name, node)| RawItem { name, node }));
        } else {
            return Err(format!("`items` ({}) is neither an array nor an object", path.text));
        }
    }
    Ok(entries)
}

/// The one item at `path`, unless that is null.
pub fn single<'a>(path: &Path, root: Node<'a>) -> Result<Option<RawItem<'a>>, String> {
    match select(path, root).nodes[..] {
        [] => Err(absent(path)),
        [node] => Ok((!node.is_null()).then_some(RawItem { name: None, node })),
        _ => Err(format!(r#"`items` ({}) has several results, where key = "{{scope}}" allows one"#, path.text)),
    }
}

pub fn absent(path: &Path) -> String {
    format!("nothing stands at `items` ({})", path.text)
}

/// The object at `path`, for vendors that leave the array out when it would hold one item.
pub fn bare<'a>(path: &Path, root: Node<'a>) -> Option<RawItem<'a>> {
    let found = select(path, root);
    found.nodes.first().filter(|node| !found.is_plural && node.is_object()).map(|&node| RawItem { name: None, node })
}

/// The shallowest array of objects among the members of `root` and theirs, with its path.
pub fn other_list(root: Node<'_>) -> Option<(String, Node<'_>)> {
    list_of(Node::is_object, root)
}

pub fn list_of<'a>(is_item: fn(Node<'a>) -> bool, root: Node<'a>) -> Option<(String, Node<'a>)> {
    const DEEPEST: usize = 6;
    let below = members(root, DEEPEST, Node::is_array).into_iter().map(|member| (member.path, member.value));
    iter::once(("$".to_owned(), root)).chain(below).find(|(_, node)| node.element(0).is_some_and(is_item))
}

/// A member of an object, with the JSONPath that leads to it.
pub struct NestedMember<'a> {
    pub path: String,
    pub name: Node<'a>,
    pub value: Node<'a>,
}

/// The wanted members of `root` and of the objects within it, down to `deepest` levels, shallowest first.
pub fn members<'a>(root: Node<'a>, deepest: usize, is_wanted: fn(Node<'a>) -> bool) -> Vec<NestedMember<'a>> {
    let (mut found, mut level) = (Vec::new(), vec![("$".to_owned(), root)]);
    for _ in 0..deepest {
        for (path, object) in mem::take(&mut level) {
            for (name, value) in object.named_values() {
                if value.is_object() {
                    level.push((member_path(&path, name), value));
                } else if is_wanted(value) {
                    found.push(NestedMember { path: member_path(&path, name), name, value });
                }
            }
        }
    }
    found
}

pub fn member_path(parent: &str, name: Node) -> String {
    let text = name.text();
    let is_plain =
        text.starts_with(|c: char| !c.is_ascii_digit()) && text.chars().all(|c| c.is_alphanumeric() || c == '_');
    if is_plain { format!("{parent}.{text}") } else { format!("{parent}[{}]", name.raw()) }
}

/// A better path for `items`, worded to be appended to an error. Empty if none is found.
pub fn hint(root: Node) -> String {
    other_list(root).map(|(path, _)| format!("; items = '{path}' would fit")).unwrap_or_default()
}

/// A better path for `key`, worded to be appended to an error. Empty if none is found.
pub fn key_hint(entries: &[RawItem]) -> String {
    let list: Vec<Node> = entries.iter().map(|entry| entry.node).collect();
    suggest::key(&list).map(|path| format!("; key = '{path}' would fit")).unwrap_or_default()
}

pub fn keyless(source: &Source) -> String {
    format!(
        "an item's id is absent, empty or over {MAX_KEY_BYTES} bytes; \
         set `key` in [source.{}] to the JSONPath of the id (the default is '$.id')",
        source.name
    )
}

pub fn key<'a>(source: &Source, item: Subject<'a>, scope: &'a str) -> Option<Cow<'a, str>> {
    let mut has_value = false;
    let mut parts = source.key.iter().map(|part| {
        let text = match part {
            KeyPart::Scope if scope.is_empty() && source.is_single_object() => source.name.clone().into(),
            KeyPart::Scope => scope.into(),
            KeyPart::Content => content_hash(item.json).into(),
            KeyPart::Read(reader) => key_part(reader, item)?,
        };
        has_value |= !text.is_empty();
        Some(text)
    });
    let first = parts.next()??;
    let key = parts.try_fold(first, |key, part| Some(key + "/" + part?)).filter(|_| has_value)?;
    // SQLite's text functions stop at a NUL.
    ((1..=MAX_KEY_BYTES).contains(&key.len()) && !key.contains('\0')).then_some(key)
}

/// Null counts as empty. A member that is not there does not, or a mistyped path would give many items one key.
fn key_part<'a>(reader: &Reader, item: Subject<'a>) -> Option<Cow<'a, str>> {
    let is_blank = |selector: &Selector| match &selector.place {
        Place::Json(path) => is_blank_at(path, item.json),
        Place::Header(_) => false,
    };
    let text = item.read(reader, |found| {
        (!found.text.is_empty() && !found.node.is_some_and(Node::is_container)).then_some(found.text)
    });
    text.or_else(|| reader.0.iter().any(is_blank).then(Cow::default))
}

/// Whether the path leads to an empty string, or to or through a null.
fn is_blank_at(path: &Path, root: Node) -> bool {
    let names = path.members.as_deref().unwrap_or_default();
    select(path, root).nodes.iter().any(|node| matches!(node.raw(), "null" | "\"\""))
        || (1..names.len()).any(|depth| root.members(&names[..depth]).is_some_and(Node::is_null))
}

/// A hash that ignores the order of members, which some vendors shuffle.
fn content_hash(item: Node) -> String {
    let mut value = item.to_value();
    value.sort_all_objects();
    format!("{:032x}", xxhash_rust::xxh3::xxh3_128(value.to_string().as_bytes()))
}

pub fn item(source: &Source, item: Subject) -> Item {
    let class = source.classes.iter().find(|class| item.meets(&class.condition));
    let is_found = class.is_none_or(|class| !class.missing);
    let usual_ttl = if is_found { source.ttl } else { source.missing_ttl };
    let ttl = class.and_then(|class| class.ttl).unwrap_or(usual_ttl);
    Item { is_found, body: Some(item.json.raw().to_owned()), ttl, validator: None }
}

/// The class and lifetime of one JSON text. Any other text is kept as a JSON string.
pub fn item_of(source: &Source, body: &str) -> Item {
    item(source, Subject::of_json(Document::parse_or_plain(body.as_bytes()).root()))
}

/// The key that one JSON text holds.
pub fn key_of(source: &Source, body: &str, scope: &str) -> Option<String> {
    let document = Document::parse(body.as_bytes()).ok()?;
    key(source, Subject::of_json(document.root()), scope).map(Cow::into_owned)
}
