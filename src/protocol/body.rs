//! Takes values out of JSON that is no response: a stored item, or a document that a user imports.

use std::borrow::Cow;

use super::items;
use super::json::Document;
use super::select::select;
use crate::config::Path;

pub struct Body(Document);

/// What stands at a path.
pub struct Selected<'a> {
    pub json: Cow<'a, str>,
    /// What a string says; of any other value, its JSON.
    pub text: Cow<'a, str>,
}

impl Body {
    pub fn parse(json: &str) -> serde_json::Result<Body> {
        Document::parse(json.as_bytes()).map(Body)
    }

    /// Several results make an array. So does one result of a path with `*`, to keep one type for all items.
    pub fn select(&self, path: &Path) -> Option<Selected<'_>> {
        let found = select(path, self.0.root());
        match found.nodes[..] {
            [] => None,
            [node] if !found.is_plural || !path.text.contains('*') => {
                Some(Selected { json: node.raw().into(), text: node.text() })
            }
            _ => {
                let json = format!("[{}]", Vec::from_iter(found.nodes.iter().map(|node| node.raw())).join(","));
                Some(Selected { text: json.clone().into(), json: json.into() })
            }
        }
    }

    /// The paths of the first values that hold no others, to show what can be selected.
    pub fn paths(&self, most: usize) -> Vec<String> {
        const DEEPEST: usize = 5;
        let (mut paths, mut pending) = (Vec::new(), vec![("$".to_owned(), self.0.root(), 0)]);
        while let Some((path, node, depth)) = pending.pop().filter(|_| paths.len() < most) {
            let children = node.children().take(if node.is_array() { 1 } else { most }).filter(|_| depth < DEEPEST);
            let path_to =
                |name: Option<_>| name.map_or_else(|| format!("{path}[0]"), |name| items::member_path(&path, name));
            let children = Vec::from_iter(children.map(|(name, child)| (path_to(name), child, depth + 1)));
            paths.extend(children.is_empty().then_some(path));
            pending.extend(children.into_iter().rev());
        }
        paths
    }

    /// The JSON of each item, as a request's `items` would find them.
    pub fn items(&self, path: &Path) -> Result<impl Iterator<Item = &str>, String> {
        let entries = items::entries(path, self.0.root())?.into_iter();
        Ok(entries.filter(|entry| !entry.node.is_null()).map(|entry| entry.node.raw()))
    }
}
