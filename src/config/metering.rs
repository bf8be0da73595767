//! How an api's requests are named and priced in the ledger.

use std::sync::Arc;

use super::{Json, Meter, Prices, Reader};

#[derive(Clone, Debug, Default)]
pub struct Metering {
    /// Patterns that say which segments of a path are names or ids, the longest first.
    pub endpoints: Vec<Vec<Segment>>,
    /// Where a response, or a request, names its model.
    pub model: Option<Reader>,
    pub meters: Vec<Meter>,
    pub prices: Prices,
    pub graphql_cost: Option<GraphqlCost>,
}

/// The field that tells what a GraphQL query costs, if the query asks for it.
#[derive(Clone, Debug)]
pub struct GraphqlCost {
    /// The fields that lead to it, from the root of the query down.
    pub fields: Vec<String>,
    pub reader: Reader,
}

/// A part of a pattern for paths.
#[derive(Clone, Debug, PartialEq)]
pub enum Segment {
    Literal(String),
    /// `{}`
    Any,
    /// `{...}`: all the rest of the path.
    Rest,
}

/// What all requests of one template have in common. `protocol` works it out once, at the first request.
#[derive(Debug)]
pub struct Outline {
    pub endpoint: Arc<str>,
    /// Sent in place of a GraphQL template's `body` that does not ask for its cost.
    pub body: Option<Json>,
    /// The fields that lead to what was added to that body.
    pub added: Vec<String>,
}
