//! Requests and replies for configs as users write them.

mod answers;
mod endpoints;
mod graphql_cost;
mod outcomes;
mod pages;
mod partitions;
mod properties;
mod requests;
mod signals;
mod usage;
mod windows;

use std::path::Path;

use http::{HeaderMap, HeaderName, HeaderValue, Method};

use super::*;
use crate::config::{Api, Config, Lookup, Outcome};
use crate::time::Time;

/// 2027-01-02T12:00:00Z
const NOW: Time = Time::from_millis(1_798_891_200_000);
const ORIGIN: &str = "http://127.0.0.1:9";
const SINGLE: &str = "lookup = { path = '/things/{key}' }";

/// One api and one source.
struct Setup(Config);

fn setup(api: &str, source: &str) -> Setup {
    let text = format!("[api.a]\nurl = '{ORIGIN}/v1'\n{api}\n[source.s]\napi = 'a'\n{source}");
    Setup(Config::parse(&text, Path::new("eke.toml")).unwrap_or_else(|error| panic!("{error}\n{text}")))
}

impl Setup {
    fn api(&self) -> &Api {
        &self.0.apis[0]
    }

    fn lookup(&self) -> &Lookup {
        self.0.sources[0].lookup.as_ref().unwrap()
    }

    fn keys(&self, keys: &[&str]) -> Ask {
        let keys = keys.iter().map(|key| key.to_string()).collect();
        Ask::Lookup { source: self.0.sources[0].clone(), keys, fields: Vec::new(), validator: None }
    }

    fn refresh(&self, validator: Validator) -> Ask {
        Ask::Lookup {
            source: self.0.sources[0].clone(),
            keys: vec!["1".into()],
            fields: Vec::new(),
            validator: Some(validator),
        }
    }

    fn page(&self, position: Position) -> Ask {
        Ask::Page {
            source: self.0.sources[0].clone(),
            scope: "o/r".into(),
            fields: Fields::default(),
            position,
            page_size: 2,
            since: None,
            until: None,
            validator: None,
            is_trial: false,
        }
    }

    fn render(&self, ask: &Ask) -> Request {
        render(self.api(), ask).unwrap()
    }

    fn read(&self, ask: &Ask, exchange: Exchange) -> Reply {
        read(self.api(), ask, &self.render(ask), exchange, NOW)
    }

    fn reply(&self, ask: &Ask, status: u16, head: &str, body: &str) -> Reply {
        self.read(ask, Exchange::Answered(response(status, head, body)))
    }
}

fn call(method: Method, path: &str, body: Option<&str>) -> Ask {
    Ask::Call(Call { method, path: path.into(), headers: HeaderMap::new(), body: body.map(Into::into) })
}

/// `head` has a `name: value` on each line.
fn response(status: u16, head: &str, body: &str) -> Response {
    let header = |line: &str| {
        let (name, value) = line.split_once(':').unwrap();
        (name.parse::<HeaderName>().unwrap(), HeaderValue::from_bytes(value.trim().as_bytes()).unwrap())
    };
    let mut headers: HeaderMap = head.lines().map(header).collect();
    headers.insert("content-length", body.len().into());
    Response { status, headers, body: body.into() }
}

fn body_text(request: &Request) -> &str {
    str::from_utf8(request.body.as_deref().unwrap_or_default()).unwrap()
}

/// A lookup's reply in a few words: each key's body, `missing`, `left-out`, `unsure` or `unsure-alone`; or the outcome.
fn answers(reply: &Reply) -> String {
    let Content::Answers(answers) = &reply.content else { return reply.outcome.to_string() };
    let words = answers.iter().map(|answer| match answer {
        Answer::Item(Item { is_found: true, body, .. }) => body.as_deref().unwrap(),
        Answer::Item(_) => "missing",
        Answer::LeftOut { .. } => "left-out",
        Answer::NotModified => "same",
        Answer::Unsure { alone: true, .. } => "unsure-alone",
        Answer::Unsure { .. } => "unsure",
    });
    words.collect::<Vec<_>>().join(" ")
}
