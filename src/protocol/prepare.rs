//! Looks at a request before it is sent: what the ledger will call it, and what it must ask for to learn its cost.

use http::HeaderMap;
use serde_json::Value;

use super::Call;
use super::endpoint::{ANY, generalise, label};
use super::json::{Document, Node};
use super::operation::{Extended, Operation};
use super::partition::{of_request, path_within};
use super::readers::{Found, Subject};
use crate::config::{Api, Form, Json, Outline, Partition, Piece, Template, WindowsBy, stable_hash};

/// What eke needs to know of a call before it is sent. The call's body is parsed once for all of this.
#[derive(Debug, Default)]
pub struct Prepared {
    /// The call's name in the ledger. Clients can invent any number of them, so `KnownEndpoints` must admit it first.
    pub endpoint: String,
    /// The model that the call names, or empty.
    pub model: String,
    /// A GraphQL query changes nothing, though it is a POST.
    pub is_graphql_query: bool,
    /// A body to send in place of the call's own, which does not ask for its cost or its usage.
    pub body: Option<Vec<u8>>,
    /// The path of the GraphQL field that `body` adds, which `restore` takes out of the answer.
    added: Vec<String>,
    /// Its body says `"stream": true`.
    pub wants_stream: bool,
    /// `body` asks the stream for its usage, which the call itself did not.
    pub(super) has_added_usage: bool,
    /// A hash of what identifies its conversation.
    pub conversation: Option<u64>,
    /// Its value of `windows_by`.
    pub partition: Option<Partition>,
}

impl Prepared {
    pub fn of(api: &Api, call: &Call) -> Prepared {
        let is_read = api.metering.model.is_some()
            || api.windows_by.iter().any(|by| matches!(by, WindowsBy::Read(_)))
            || api.gateway.conversation.is_some();
        let may_tell = |body: &&[u8]| {
            is_read || ["\"query\"", "\"stream\""].iter().any(|it| memchr::memmem::find(body, it.as_bytes()).is_some())
        };
        let document = call.body.as_deref().filter(may_tell).and_then(|body| Document::parse(body).ok());
        let root = document.as_ref().map(Document::root);
        let path = &path_within(api, &call.path);
        let partition = of_request(api, path, &call.headers, || root);
        if let Some(prepared) = root.and_then(|root| Prepared::of_graphql(api, root)) {
            return Prepared { partition, ..prepared };
        }
        let model = root.and_then(|json| model(api, Subject { headers: &call.headers, json })).unwrap_or_default();
        let wants_stream = root.and_then(|root| root.member("stream")).is_some_and(|flag| flag.raw() == "true");
        let option =
            api.gateway.stream(path).map(|form| &form.usage_option).filter(|it| wants_stream && !it.is_empty());
        let option =
            option.filter(|option| root.and_then(|root| root.members(option)).is_none_or(|it| it.raw() != "true"));
        Prepared {
            partition,
            endpoint: with_model(generalise(path, &api.metering.endpoints), &model),
            model,
            body: option.map(|option| with_flag(root, option).into_bytes()),
            wants_stream,
            has_added_usage: option.is_some(),
            conversation: conversation(api, &call.headers, root),
            ..Prepared::default()
        }
    }

    fn of_graphql(api: &Api, body: Node) -> Option<Prepared> {
        let query = body.member("query").filter(|query| query.is_string())?;
        let name = body.member("operationName").filter(|name| name.is_string()).map(Node::text);
        let text = query.text();
        let operation = Operation::parse(&text, name.as_deref().filter(|name| !name.is_empty()))?;
        let (body, added) = asking_for_cost(api, &operation)
            .map(|Extended { text, added }| (query.replaced_by(&Value::from(text).to_string()).into_bytes(), added))
            .unzip();
        let (endpoint, is_graphql_query) = (operation_name(api, &operation), operation.is_query());
        Some(Prepared { endpoint, is_graphql_query, body, added: added.unwrap_or_default(), ..Prepared::default() })
    }

    /// The answer as it would have been for the call's own body. Its cost must be read first.
    pub fn restore(&self, answer: Vec<u8>) -> Vec<u8> {
        let document = (!self.added.is_empty()).then(|| Document::parse(&answer).ok()).flatten();
        document.and_then(|document| without(document.root(), &self.added)).map_or(answer, String::into_bytes)
    }
}

/// The template's endpoint and the body to send. They are worked out at the first request, and kept.
pub fn outline<'a>(api: &Api, template: &'a Template) -> &'a Outline {
    template.outline.get_or_init(|| graphql_outline(api, template).unwrap_or_else(|| path_outline(api, template)))
}

fn graphql_outline(api: &Api, template: &Template) -> Option<Outline> {
    let Some(Json::Object(members)) = &template.body else { return None };
    let place = members.iter().position(|(name, _)| name == "query").filter(|_| template.is_graphql)?;
    let Json::Literal(Value::String(text)) = &members[place].1 else { return None };
    let operation = Operation::parse(text, None)?;
    let (body, added) = asking_for_cost(api, &operation)
        .map(|Extended { text, added }| {
            let mut members = members.clone();
            members[place].1 = Json::Literal(text.into());
            (Json::Object(members), added)
        })
        .unzip();
    Some(Outline { endpoint: operation_name(api, &operation).into(), body, added: added.unwrap_or_default() })
}

fn path_outline(api: &Api, template: &Template) -> Outline {
    let path = template.path.with_each_slot(ANY);
    // `{key:path}` stands for any number of segments, so no pattern can be laid over it.
    let has_whole_segments = !template.path.0.iter().any(|piece| matches!(piece, Piece::Slot(_, Form::Path)));
    let path = generalise(&path, if has_whole_segments { &api.metering.endpoints } else { &[] });
    let body = template.body.as_ref().map(|body| constant_part(body).to_string());
    let model = body.map(|body| requested_model(api, &HeaderMap::new(), body.as_bytes())).unwrap_or_default();
    Outline { endpoint: with_model(path, &model).into(), body: None, added: Vec::new() }
}

/// The JSON with null for all that depends on a placeholder.
fn constant_part(json: &Json) -> Value {
    match json {
        Json::Literal(value) => value.clone(),
        Json::Text(text) => text.as_literal().into(),
        Json::Array(elements) => elements.iter().map(constant_part).collect(),
        Json::Each(element) => vec![constant_part(element)].into(),
        Json::Object(members) => members.iter().map(|(name, value)| (name, constant_part(value))).collect(),
    }
}

fn conversation(api: &Api, headers: &HeaderMap, body: Option<Node>) -> Option<u64> {
    let hash = |found: Found| (!found.text.is_empty()).then(|| stable_hash(found.text.as_bytes()));
    Subject::of_headers(headers, body).read(api.gateway.conversation.as_ref()?, hash)
}

/// The model that a request names. Empty if it names none.
pub(super) fn requested_model(api: &Api, headers: &HeaderMap, body: &[u8]) -> String {
    let document = api.metering.model.as_ref().and_then(|_| Document::parse(body).ok());
    document.and_then(|document| model(api, Subject { headers, json: document.root() })).unwrap_or_default()
}

pub(super) fn model(api: &Api, subject: Subject) -> Option<String> {
    subject.read(api.metering.model.as_ref()?, |found| (!found.text.is_empty()).then(|| label(&found.text).to_owned()))
}

/// A GraphQL answer without the field of its `data` that `added` leads to. `None` if it has no such field.
pub(super) fn without(answer: Node, added: &[String]) -> Option<String> {
    let (name, parents) = added.split_last()?;
    let parent = answer.member("data")?.members(parents)?;
    parent.member(name)?;
    Some(parent.replaced_by(&parent.without(name)))
}

/// The text of `object` with `true` at the end of these members, which are made where they are missing.
fn with_flag(object: Option<Node>, members: &[String]) -> String {
    let Some((name, inner)) = members.split_first() else { return "true".into() };
    let object = object.filter(|object| object.is_object());
    let member = format!("{}:{}", Value::from(name.as_str()), with_flag(object.and_then(|it| it.member(name)), inner));
    match object.map(|object| object.without(name)).filter(|others| others != "{}") {
        Some(others) => format!("{},{member}}}", &others[..others.len() - 1]),
        None => format!("{{{member}}}"),
    }
}

fn asking_for_cost(api: &Api, operation: &Operation) -> Option<Extended> {
    operation.asking_for(&api.metering.graphql_cost.as_ref()?.fields)
}

fn operation_name(api: &Api, operation: &Operation) -> String {
    label(&operation.name(api.metering.graphql_cost.as_ref().map(|cost| cost.fields[0].as_str()))).to_owned()
}

fn with_model(path: String, model: &str) -> String {
    if model.is_empty() { path } else { format!("{path} {model}") }
}
