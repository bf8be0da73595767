//! Builds a login's request, and reads its response.

use http::HeaderMap;

use super::fill::Values;
use super::json::Document;
use super::readers::Subject;
use super::times::Clocks;
use super::{Request, Response, SecretValues, render};
use crate::config::{Figure, Login, Reader, Template};
use crate::time::Time;

/// Where login servers say what was wrong. The rest of a response is never shown, as it may hold a token.
const REASONS: &[&str] = &["$.error_description", "$.error.code", "$.error.message", "$.error", "$.message"];
const MAX_REASON_BYTES: usize = 300;

/// The request has none of the api's headers, since it may go to another origin.
pub fn login_request(login: &Login, template: &Template, secrets: &SecretValues) -> Result<Request, String> {
    let values = Values { secrets: Some(secrets), ..Values::default() };
    render::fill(&login.url, HeaderMap::new(), template, template.body.as_ref(), &values)
}

pub struct LoginResponse {
    pub status: u16,
    headers: HeaderMap,
    document: Document,
}

impl LoginResponse {
    pub fn new(Response { status, headers, body }: Response) -> LoginResponse {
        LoginResponse { status, headers, document: Document::parse_or_plain(&body) }
    }

    /// The string or number that the reader finds.
    pub fn text(&self, reader: &Reader) -> Option<String> {
        self.subject().read(reader, |found| {
            let is_scalar = found.node.map(|node| node.to_value()).is_none_or(|it| it.is_string() || it.is_number());
            (is_scalar && !found.text.trim().is_empty()).then(|| found.text.into_owned())
        })
    }

    /// When the token expires, if that is known. The login left at `asked_at`.
    pub fn expiry(&self, login: &Login, asked_at: Time) -> Option<Time> {
        let expiry = match &login.lifetime {
            Figure::Constant(lifetime) => Some(asked_at + *lifetime),
            Figure::Read(reader) => {
                let clocks = Clocks::new(&self.headers, asked_at);
                self.subject().read(reader, |found| clocks.reset(&found.text, found.unit))
            }
        };
        expiry.filter(|expiry| *expiry > asked_at)
    }

    /// The server's words on a failure. They need scrubbing.
    pub fn reason(&self) -> Option<String> {
        let reasons = REASONS.iter().filter_map(|path| self.text(&Reader::json(path)));
        let reasons: Vec<_> = reasons.filter(|reason| reason.len() <= MAX_REASON_BYTES).collect();
        (!reasons.is_empty()).then(|| reasons.join("; "))
    }

    fn subject(&self) -> Subject<'_> {
        Subject { headers: &self.headers, json: self.document.root() }
    }
}
