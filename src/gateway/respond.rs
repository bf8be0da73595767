//! Writes a vendor's answer to the client that asked for it.

use std::io::{self, Write};

use http::header::CONTENT_LENGTH;
use http::{HeaderMap, HeaderValue, Method, StatusCode};

use super::forward::{Asker, Format, Relayed, RelayedBody, format_of};
use super::headers::strip_inbound;
use super::links::{Links, Tail};
use super::order::Order;
use crate::httpd::{Refusal, ResponseWriter, Result};

/// A client of the gateway, as the receiver of one answer.
pub struct Responder<'a, 'slot> {
    response: &'a mut ResponseWriter<'slot>,
    /// `None` on the socket, where a vendor's links lead back to eke as they are.
    links: Option<Links<'a>>,
    tail: Tail,
}

impl<'a, 'slot> Responder<'a, 'slot> {
    pub fn new(response: &'a mut ResponseWriter<'slot>, links: Option<Links<'a>>) -> Self {
        Responder { response, links, tail: Tail::default() }
    }

    /// An error cuts the response off, so that the client sees that it is not whole.
    pub fn respond(mut self, order: &Order, answer: Relayed) -> Result<()> {
        let Relayed { status, mut headers, body, .. } = answer;
        let is_json = matches!(format_of(&headers, order), Format::Json | Format::JsonLines);
        if let Some(links) = &self.links {
            links.rewrite_headers(&mut headers);
        }
        if !is_json {
            self.links = None;
        }
        set_head(self.response, &order.call.method, status, headers);
        self.response.stall = self.response.stall.min(order.api.timeout);
        match body {
            RelayedBody::Whole(body) => {
                self.response.set_body(if let Some(links) = self.links { links.rewrite_json(body) } else { body });
                Ok(())
            }
            RelayedBody::Stream(relay) => {
                // Without it, an nginx in front would hold events back until its buffer is full.
                self.response.headers.insert("x-accel-buffering", HeaderValue::from_static("no"));
                // If this fails, so does the first part of the body.
                self.response.send_now().ok();
                let is_whole = relay.pump(order, &mut self).is_whole;
                if is_whole { Ok(self.response.write_all(self.tail.held())?) } else { Err(Refusal::closing()) }
            }
        }
    }
}

impl Asker for Responder<'_, '_> {
    fn has_left(&mut self) -> bool {
        self.response.has_client_left()
    }

    fn pass(&mut self, mut bytes: Vec<u8>) -> io::Result<()> {
        if let Some(links) = &self.links {
            bytes = links.rewrite_piece(&mut self.tail, &bytes);
        }
        self.response.set_body(bytes);
        self.response.send_now()
    }
}

/// Gives the response a vendor's status and headers. Its length is eke's to state, unless there is no body to count.
pub fn set_head(response: &mut ResponseWriter, method: &Method, status: u16, mut headers: HeaderMap) {
    strip_inbound(&mut headers);
    if method != Method::HEAD {
        headers.remove(CONTENT_LENGTH);
    }
    response.status = StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_GATEWAY);
    response.headers = headers;
}
