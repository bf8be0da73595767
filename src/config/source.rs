//! `[source.NAME]`: one kind of item, and the requests that fetch it.

use std::sync::OnceLock;
use std::time::Duration;

use http::{HeaderName, Method};

use super::{
    Budget, Condition, Cost, Json, Lineage, More, Outline, Paging, Parameter, Path, Reader, Rule, Since, Text,
};
use crate::time::Time;

/// The longest key, in bytes. `schema.sql` enforces the same.
pub const MAX_KEY_BYTES: usize = 4096;

#[derive(Debug)]
pub struct Source {
    pub name: String,
    /// The index of its api in `Config::apis`.
    pub api: usize,
    /// The parts of an item's key, which are joined by `/`.
    pub key: Vec<KeyPart>,
    pub ttl: Duration,
    pub missing_ttl: Duration,
    pub classes: Vec<Class>,
    pub refresh: Option<Duration>,
    pub keep: Option<Duration>,
    /// The accounts that may serve it, as indexes into `Api::accounts`. Never empty.
    pub accounts: Vec<usize>,
    pub budget: Option<Budget>,
    pub lookup: Option<Lookup>,
    pub download: Option<Download>,
    /// Rules that are tried before those of its api.
    pub rules: Vec<Rule>,
    pub from: Option<Lineage>,
    /// The sources whose `from` names this one, as indexes into `Config::sources`.
    pub children: Vec<usize>,
    /// Changes with any edit that might mend a suspended source: its own table or its api's.
    pub config_hash: u64,
}

impl Source {
    pub fn is_keyed_by_scope(&self) -> bool {
        self.key.iter().any(|part| matches!(part, KeyPart::Scope))
    }

    /// The names of the fields that its lookup needs with each key.
    pub fn fields(&self) -> &[String] {
        self.lookup.as_ref().map_or(&[], |lookup| &lookup.request.fields)
    }

    /// Whether a response is one item, and not a list of them.
    pub fn is_single_object(&self) -> bool {
        matches!(self.key[..], [KeyPart::Scope])
    }

    /// Whether a job is dropped unfetched. `automatic_since` is when it was last enqueued, if only `refresh` wants it.
    pub fn has_lapsed(&self, automatic_since: Option<Time>, now: Time) -> bool {
        automatic_since.is_some_and(|asked| self.refresh.is_none_or(|span| asked + span < now))
    }
}

#[derive(Debug)]
pub enum KeyPart {
    Read(Reader),
    Scope,
    /// A hash of the item.
    Content,
}

#[derive(Debug)]
pub struct Class {
    pub condition: Condition,
    pub ttl: Option<Duration>,
    pub missing: bool,
}

#[derive(Debug)]
pub struct Template {
    pub method: Method,
    pub path: Text,
    pub query: Vec<Parameter>,
    pub headers: Vec<(HeaderName, Text)>,
    /// For GraphQL, the whole `{"query", "variables"}` object.
    pub body: Option<Json>,
    /// Sent in place of a `body`.
    pub form: Option<Vec<Parameter>>,
    pub is_graphql: bool,
    pub holds_secret: bool,
    /// The names of the fields that it holds, sorted and each once.
    pub fields: Vec<String>,
    pub cost: Cost,
    pub items: Path,
    /// Changes when an edit could change the answers, and only then. The same in every build, since it is stored.
    pub hash: u64,
    pub outline: OnceLock<Outline>,
}

impl Template {
    /// A request for the base URL itself.
    pub fn new(method: Method, cost: Cost) -> Template {
        Template {
            method,
            path: Text::default(),
            query: Vec::new(),
            headers: Vec::new(),
            body: None,
            form: None,
            is_graphql: false,
            holds_secret: false,
            fields: Vec::new(),
            cost,
            items: "$".parse().expect("a valid path"),
            hash: 0,
            outline: OnceLock::new(),
        }
    }

    pub fn texts(&self) -> impl Iterator<Item = &Text> {
        let parameters = self.query.iter().chain(self.form.iter().flatten()).map(|parameter| &parameter.value);
        let texts = parameters.chain(self.headers.iter().map(|(_, text)| text));
        texts.chain(self.body.iter().flat_map(Json::texts)).chain([&self.path])
    }

    /// Each `{word}` in it that is no placeholder.
    pub fn braced_words(&self) -> impl Iterator<Item = &str> {
        self.texts().flat_map(Text::braced_words)
    }

    pub fn is_secret_parameter(&self, name: &str) -> bool {
        self.query.iter().any(|parameter| parameter.name == name && parameter.value.holds_secret())
    }
}

#[derive(Debug)]
pub struct Lookup {
    pub request: Template,
    /// Whether it asks for one key at a time, with `{key}` or only with fields. `items` is then the item itself, and
    /// `batch` is 1.
    pub is_single: bool,
    pub batch: usize,
    pub separator: String,
    pub matching: Matching,
    /// Where an item states its own position, counted from 0.
    pub index: Option<Reader>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Matching {
    Key,
    Position,
    Name,
}

#[derive(Debug)]
pub struct Download {
    pub request: Template,
    pub page_size: usize,
    /// Whether the request holds `{page_size}`.
    pub is_resizable: bool,
    /// Whether `page_size` is sure to be the size of a full page: the request holds it, or the download states it.
    pub is_size_known: bool,
    /// Whether the request or the key holds `{scope}`, or a parent gives it scopes.
    pub is_scoped: bool,
    /// Whether the key holds `{content}`. Equal items then share a key, so a `total` may count more than are kept.
    pub is_keyed_by_content: bool,
    pub paging: Paging,
    pub more: Option<More>,
    pub is_short_page_last: bool,
    pub total: Option<Reader>,
    pub every: Option<Duration>,
    pub full_every: Option<Duration>,
    /// The scopes that `every` downloads. `[""]` for a download that has no scope.
    pub scopes: Vec<String>,
    pub max_cost: Option<f64>,
    pub since: Option<Since>,
}
