//! The values that go into `protocol` and the transport: what is asked for, the request for it, and how far that
//! request got.

use std::sync::Arc;

use http::{HeaderMap, Method};
use serde::{Deserialize, Serialize};

use super::Fields;
use crate::config::{Outcome, Since, Source, Template};

/// A request's URL and headers. Servers commonly refuse them past 8 or 16 kB.
pub const MAX_REQUEST_HEAD: usize = 32 * 1024;

pub const MAX_CALL_BODY: u64 = 64 << 20;

/// The purpose of one request.
#[derive(Clone, Debug)]
pub enum Ask {
    /// `validator` comes only with a single key.
    Lookup {
        source: Arc<Source>,
        keys: Vec<String>,
        /// The fields of each key. Empty if the lookup names none.
        fields: Vec<Fields>,
        validator: Option<Validator>,
    },
    /// `since` and `until` are the texts for their placeholders.
    Page {
        source: Arc<Source>,
        scope: String,
        fields: Fields,
        position: Position,
        page_size: usize,
        since: Option<String>,
        until: Option<String>,
        validator: Option<Validator>,
        /// Whether this is the one page of an `eke check`, whose reply should hold suggestions.
        is_trial: bool,
    },
    Call(Call),
}

impl Ask {
    pub fn method(&self) -> &Method {
        match self {
            Ask::Call(call) => &call.method,
            _ => self.template().map_or(&Method::GET, |template| &template.method),
        }
    }

    /// `None` for a call.
    pub fn template(&self) -> Option<&Template> {
        match self {
            Ask::Lookup { source, .. } => source.lookup.as_ref().map(|lookup| &lookup.request),
            Ask::Page { source, .. } => source.download.as_ref().map(|download| &download.request),
            Ask::Call(_) => None,
        }
    }

    /// `None` for a call.
    pub fn source(&self) -> Option<&Source> {
        match self {
            Ask::Lookup { source, .. } | Ask::Page { source, .. } => Some(source),
            Ask::Call(_) => None,
        }
    }

    pub fn validator(&self) -> Option<&Validator> {
        match self {
            Ask::Lookup { validator, .. } | Ask::Page { validator, .. } => validator.as_ref(),
            Ask::Call(_) => None,
        }
    }

    /// A page of a download that asks for its range of time in slices.
    pub(super) fn is_slice(&self) -> bool {
        let Ask::Page { source, .. } = self else { return false };
        source.download.as_ref().and_then(|download| download.since.as_ref()).is_some_and(Since::is_sliced)
    }

    /// The first page of a scope that a parent gave, which may since have been deleted.
    pub(super) fn opens_child_scope(&self) -> bool {
        matches!(self, Ask::Page { source, position: Position::Start, .. } if source.from.is_some())
    }

    /// A lookup whose template takes one `{key}`, and never a batch.
    pub(super) fn is_single_lookup(&self) -> bool {
        matches!(self, Ask::Lookup { source, .. } if source.lookup.as_ref().is_some_and(|lookup| lookup.is_single))
    }
}

/// What makes a refresh conditional.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Validator {
    Etag(String),
    LastModified(String),
}

impl Validator {
    /// A vendor may work the token into a tag, but not into a date.
    pub fn is_for_one_account(&self) -> bool {
        matches!(self, Validator::Etag(_))
    }
}

/// Where a download stands.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Position {
    #[default]
    Start,
    Cursor(serde_json::Value),
    Page(u64),
    Offset(u64),
    /// The path and query of a next link, which always goes to the api's own origin.
    Link(String),
}

/// One arbitrary request from a script.
#[derive(Clone, Debug)]
pub struct Call {
    pub method: Method,
    /// As the user wrote it: a path with its query, or a whole URL at the api's origin.
    pub path: String,
    pub headers: HeaderMap,
    pub body: Option<Vec<u8>>,
}

/// A request that is complete but for the account's credential and headers.
#[derive(Clone, Debug)]
pub struct Request {
    pub method: Method,
    pub url: String,
    pub headers: HeaderMap,
    pub body: Option<Vec<u8>>,
    /// What it was made from, if its template names secrets. Until it is sent, it holds their placeholders and not
    /// their values.
    pub unfilled: Option<Box<Ask>>,
}

impl Request {
    pub fn check_size(&self) -> Result<(), String> {
        if self.url.len() + self.headers.values().map(|value| value.len()).sum::<usize>() > MAX_REQUEST_HEAD {
            return Err(format!("the request's URL and headers are over the limit of {MAX_REQUEST_HEAD} bytes"));
        }
        Ok(())
    }
}

#[derive(Clone, Debug, Default)]
pub struct Response {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

/// How far a request got. No token is in any part of it.
#[derive(Clone, Debug)]
pub enum Exchange {
    Answered(Response),
    /// It left, and no whole response came. `head` has the status and headers, if they did.
    Cut {
        cause: Cut,
        head: Option<Response>,
        error: String,
    },
    /// Not one byte of it left.
    Unsent(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cut {
    Timeout,
    TooLarge,
    Lost,
}

impl Cut {
    pub fn outcome(self) -> Outcome {
        match self {
            Cut::Timeout => Outcome::Timeout,
            Cut::TooLarge => Outcome::TooHeavy,
            Cut::Lost => Outcome::Lost,
        }
    }
}
