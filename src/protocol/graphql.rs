//! The `errors` of a GraphQL response, and which part of its `data` each concerns.

use std::borrow::Cow;

use super::json::Node;
use crate::config::Template;

/// How many errors are traced to their place in the data, which takes a walk each. It is above any batch or page.
const MAX_PLACED: usize = 10_000;

pub struct Error<'a> {
    pub message: Cow<'a, str>,
    /// The value nearest to its `path`: a field that fails makes a parent null.
    pub place: Option<Node<'a>>,
    /// Its path leads into a list, so it is about one element and not the whole answer.
    pub is_in_list: bool,
    pub is_not_found: bool,
    /// Its path goes on below `place`.
    pub is_deeper: bool,
}

pub fn errors<'a>(template: &Template, root: Node<'a>) -> Vec<Error<'a>> {
    let Some(list) = template.is_graphql.then(|| root.member("errors")).flatten() else { return Vec::new() };
    let errors = list.values().enumerate().map(|(count, error)| {
        let steps = || error.member("path").into_iter().flat_map(Node::values).take(super::json::MAX_QUERY_DEPTH);
        let mut place = root.member("data").filter(|_| count < MAX_PLACED && steps().next().is_some());
        let is_deeper = steps().any(|step| {
            let child = place.and_then(|parent| match step.raw().parse() {
                Ok(index) => parent.element(index),
                Err(_) => parent.member(&step.text()),
            });
            place = child.or(place);
            child.is_none()
        });
        let codes = [error.member("type"), error.members(&["extensions", "code"])];
        Error {
            message: error.member("message").unwrap_or(error).text(),
            place,
            is_in_list: steps().any(|step| !step.is_string()),
            is_not_found: codes.iter().flatten().any(|code| code.text().eq_ignore_ascii_case("NOT_FOUND")),
            is_deeper,
        }
    });
    errors.collect()
}
