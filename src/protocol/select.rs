//! Follows a JSONPath through a document. Names, indexes and wildcards need no copy of it.

use std::ptr;

use foldhash::HashMap;
use serde_json::Value;

use super::json::Node;
use crate::config::Path;

#[derive(Default)]
pub struct Matched<'a> {
    pub nodes: Vec<Node<'a>>,
    /// The path can have several results.
    pub is_plural: bool,
    /// The path reached a list with nothing in it to take, so having no result is no sign of a wrong path.
    pub met_empty_list: bool,
}

enum Step<'p> {
    Member(&'p str),
    Element(i64),
    All,
}

pub fn select<'a>(path: &Path, root: Node<'a>) -> Matched<'a> {
    if let Some(names) = &path.members {
        return Matched { nodes: root.members(names).into_iter().collect(), ..Matched::default() };
    }
    let mut found = Matched { nodes: vec![root], ..Matched::default() };
    let mut rest = path.text.trim().trim_start_matches('$');
    while !rest.is_empty() && !found.nodes.is_empty() {
        let Some((step, after)) = first_step(rest) else {
            return Matched { nodes: query(path, root), is_plural: true, met_empty_list: !rest.starts_with("..") };
        };
        rest = after;
        let parents = found.nodes.iter();
        found.is_plural |= matches!(step, Step::All);
        found.met_empty_list |= !matches!(step, Step::Member(_))
            && parents.clone().all(|parent| matches!(parent.raw(), "[]" | "{}" | "null"));
        found.nodes = match step {
            Step::Member(name) => parents.filter_map(|parent| parent.member(name)).collect(),
            Step::Element(index) => parents.filter_map(|parent| parent.element(index)).collect(),
            Step::All => parents.flat_map(|parent| parent.values()).collect(),
        };
    }
    found
}

/// `None` for a step that takes the whole of JSONPath to understand.
fn first_step(path: &str) -> Option<(Step<'_>, &str)> {
    if let Some(rest) = path.strip_prefix(".*").or(path.strip_prefix("[*]")) {
        return Some((Step::All, rest));
    }
    if let Some(rest) = path.strip_prefix('.') {
        let (name, rest) = rest.split_at(rest.find(['.', '[', ' ', '\t', '\r', '\n']).unwrap_or(rest.len()));
        return (!name.is_empty()).then_some((Step::Member(name), rest));
    }
    let (inside, rest) = path.strip_prefix('[')?.split_once(']')?;
    let quoted = ['\'', '"'].into_iter().find_map(|quote| inside.strip_prefix(quote)?.strip_suffix(quote));
    match quoted {
        Some(name) => (!name.contains(['\'', '"', '\\'])).then_some((Step::Member(name), rest)),
        None => Some((Step::Element(inside.parse().ok()?), rest)),
    }
}

/// Queries a copy, then finds each result's exact text by walking copy and original together.
fn query<'a>(path: &Path, root: Node<'a>) -> Vec<Node<'a>> {
    let copy = root.to_value();
    let results = path.query.query(&copy);
    let mut originals: HashMap<*const Value, Option<Node>> =
        results.iter().map(|&result| (ptr::from_ref(result), None)).collect();
    let mut pairs = vec![(&copy, root)];
    while let Some((value, node)) = pairs.pop() {
        if let Some(original) = originals.get_mut(&ptr::from_ref(value)) {
            original.get_or_insert(node);
        }
        pairs.extend(node.children().enumerate().filter_map(|(index, (name, child))| {
            Some((name.map_or(value.get(index), |name| value.get(&*name.text()))?, child))
        }));
    }
    results.iter().filter_map(|&result| originals[&ptr::from_ref(result)]).collect()
}
