//! Tells an error that comes with a success status from an item that has a member called `error`.
//!
//! Storing an error is worse than failing an item, which a user's class or rule can mend. So an object that looks like
//! an error is taken for one, unless it holds evidence of being an item.

use super::items;
use super::json::Node;
use super::outcome::{Fault, vendor_words};
use super::readers::Subject;
use crate::config::{Class, Outcome, Source, Test};

/// What errors are made of. A member with any other name is taken for data.
#[rustfmt::skip]
const ERROR_WORDS: &[&str] = &[
    "ok", "success", "message", "msg", "detail", "details", "description", "reason", "title", "type",
    "code", "status", "statuscode", "id", "requestid", "traceid", "timestamp", "path", "retryafter", "jsonrpc", "meta",
];

/// An object that says that something failed.
#[derive(Clone, Copy)]
pub struct Complaint<'a>(Node<'a>);

impl<'a> Complaint<'a> {
    pub fn find(node: Node<'a>) -> Option<Complaint<'a>> {
        let is_one_of = |text: &str, words: &[&str]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
        let is_empty = |value: Node| is_blank(value) || value.is_container() && value.values().all(is_blank);
        let complains = |(name, value): (Node, Node)| {
            let name = &*name.text();
            is_one_of(name, &["error", "errors"]) && !is_empty(value)
                || is_one_of(name, &["ok", "success"]) && value.text() == "false"
                || is_one_of(name, &["status"]) && is_one_of(&value.text(), &["error", "fail"]) && !has_data(node)
        };
        node.named_values().any(complains).then_some(Complaint(node))
    }

    pub fn words(self) -> String {
        vendor_words(self.0).into_owned()
    }

    pub fn fault(self) -> Fault {
        Fault { outcome: Outcome::ServerError, reason: self.words() }
    }

    /// The values inside those of its `errors` that say "not found". A key among them is missing.
    pub fn absentees(self) -> impl Iterator<Item = Node<'a>> {
        let says_not_found =
            |error: &Node| error.raw().to_ascii_lowercase().replace([' ', '_', '-'], "").contains("notfound");
        let errors = self.0.member("errors").into_iter().flat_map(Node::values);
        errors.filter(says_not_found).flat_map(Node::descendants).filter(|node| node.is_string())
    }
}

/// Whether an object that looks like an error is an item all the same, to judge by its key or a user's class. `asked`
/// is the key that was asked for.
pub fn is_item(source: &Source, item: Subject, asked: &str) -> bool {
    let is_asked = |text: &str| asked.eq_ignore_ascii_case(text);
    let own_key = items::key(source, item, "-");
    let has_other_key = own_key.is_some() && has_data(item.json);
    // A class for items that lack a member fits every error too.
    let is_telling = |class: &Class| class.missing || !matches!(class.condition.test, Test::Exists(false));
    own_key.is_some_and(|key| is_asked(&key))
        || has_other_key
        || data(item.json).any(|value| is_asked(&value.text()))
        || source.classes.iter().any(|class| is_telling(class) && item.meets(&class.condition))
}

/// Whether it holds anything that an error would not.
pub fn has_data(node: Node) -> bool {
    if node.is_object() { data(node).next().is_some() } else { !is_blank(node) }
}

fn data(object: Node<'_>) -> impl Iterator<Item = Node<'_>> {
    let is_error_word = |name: Node| {
        let word = name.text().to_ascii_lowercase().replace(['_', '-'], "");
        word.starts_with("error") || ERROR_WORDS.contains(&word.as_str())
    };
    object
        .named_values()
        .filter(move |(name, value)| !is_error_word(*name) && !is_blank(*value))
        .map(|(_, value)| value)
}

pub fn is_blank(node: Node) -> bool {
    matches!(node.raw(), "null" | "false" | "0" | "\"0\"" | "\"\"" | "[]" | "{}")
}
