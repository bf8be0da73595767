//! eke's own answers to a client. A refusal for want of quota takes the vendor's form, which the client understands.

use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use serde_json::{Value, json};

use super::forward::Undelivered;
use super::order::{Order, url_of};
use crate::budget::Wait;
use crate::config::{Outcome, RefusalForm};
use crate::httpd::{Refusal, ResponseWriter};
use crate::time::{HOUR, MINUTE, SECOND, Time};

const SHOULD_RETRY: &str = "x-should-retry";

/// Writes eke's own error, with the message in each place where `gh`, Octokit or a model SDK looks for it.
pub fn refuse(Refusal { status, reason, header }: Refusal, response: &mut ResponseWriter) {
    let headers = header.map(|(name, value)| (HeaderName::from_static(name), HeaderValue::from_static(value)));
    write(status, headers.into_iter().collect(), &plain_body(&format!("eke: {reason}")), response);
}

pub fn answer_failure(order: &Order, failure: Undelivered, now: Time, response: &mut ResponseWriter) {
    let refusal = match failure {
        Undelivered::Expired { wait, .. } => return defer(order, wait, now, response),
        Undelivered::Dismissed | Undelivered::Withdrawn => Refusal::closing(),
        // Clients repeat a 5xx, some of them thirty times.
        Undelivered::Broken { error, .. } if order.is_write => {
            let reason = format!("the request may have been carried out, but its answer was lost ({error})");
            Refusal::bad(format!("{reason}; look at the vendor before you send it again")).with(SHOULD_RETRY, "false")
        }
        Undelivered::Broken { outcome, error } => {
            let status =
                if outcome == Outcome::Timeout { StatusCode::GATEWAY_TIMEOUT } else { StatusCode::BAD_GATEWAY };
            Refusal::new(status, format!("no answer came from {} ({error})", order.api.name))
        }
        Undelivered::Unsent(error) => {
            Refusal::new(StatusCode::BAD_GATEWAY, format!("nothing was sent to {}: {error}", order.api.name))
        }
    };
    refuse(refusal, response);
}

fn defer(order: &Order, wait: Option<Wait>, now: Time, response: &mut ResponseWriter) {
    let (reason, reset) = match wait {
        // A pause has no end, and a client needs a time.
        Some(wait) => (wait.to_string(), if wait.hold.until == Time::NEVER { now + HOUR } else { wait.hold.until }),
        None => (format!("{} had no turn free within gateway_wait", order.api.name), now + SECOND),
    };
    let message = format!("eke did not send this request: {reason}");
    let fill = |text: &str| fill(text, &message, reset, now);
    let default = RefusalForm {
        path: String::new(),
        status: StatusCode::TOO_MANY_REQUESTS,
        headers: [("retry-after", "{wait}"), (SHOULD_RETRY, "{is_soon}")]
            .map(|(name, value)| (HeaderName::from_static(name), value.to_owned()))
            .into(),
        body: plain_body("{message}"),
    };
    let form = order.api.gateway.refusal(&url_of(&order.api, &order.call.path)).unwrap_or(&default);
    let header = |(name, text): &(HeaderName, String)| {
        let text = match fill(text) {
            Value::String(text) => text.replace(|it: char| !it.is_ascii() || it.is_control(), "?"),
            other => other.to_string(),
        };
        Some((name.clone(), HeaderValue::try_from(text).ok()?))
    };
    write(form.status, form.headers.iter().filter_map(header).collect(), &fill_json(&form.body, &fill), response);
}

/// Fills the placeholders of a refusal's text. A text that is only one placeholder gives a number or a boolean.
fn fill(text: &str, message: &str, reset: Time, now: Time) -> Value {
    let wait = (reset - now).max(SECOND);
    let values = [
        ("{reset}", json!((reset.millis() as u64).div_ceil(1000))),
        ("{wait}", json!(wait.as_millis().div_ceil(1000) as u64)),
        ("{is_soon}", json!(wait <= MINUTE)),
    ];
    match values.iter().find(|(name, _)| *name == text) {
        Some((_, value)) => value.clone(),
        None => {
            let text =
                values.iter().fold(text.to_owned(), |text, (name, value)| text.replace(name, &value.to_string()));
            text.replace("{message}", message).into()
        }
    }
}

fn fill_json(json: &Value, fill: &dyn Fn(&str) -> Value) -> Value {
    match json {
        Value::String(text) => fill(text),
        Value::Array(elements) => elements.iter().map(|element| fill_json(element, fill)).collect(),
        Value::Object(members) => members.iter().map(|(name, value)| (name, fill_json(value, fill))).collect(),
        other => other.clone(),
    }
}

fn plain_body(message: &str) -> Value {
    json!({ "message": message, "error": { "type": "eke", "message": message } })
}

fn write(status: StatusCode, headers: HeaderMap, body: &Value, response: &mut ResponseWriter) {
    (response.status, response.headers) = (status, headers);
    response.headers.entry(CONTENT_TYPE).or_insert(HeaderValue::from_static("application/json"));
    response.set_body(format!("{body}\n").into());
}
