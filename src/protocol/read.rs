//! Reads status, headers and body together, into one reply.

use http::header::{CONTENT_LENGTH, ETAG, LAST_MODIFIED, TRANSFER_ENCODING};
use http::{HeaderMap, Method};

use super::json::Document;
use super::outcome::{self, Fault, one_line};
use super::page::AskedPage;
use super::readers::{Subject, header};
use super::times::Clocks;
use super::{Answer, Ask, Basis, Content, Cut, Exchange, Item, Page, Reply, Request, Usage, Validator};
use super::{answers, items, link, outline, prepare, suggest, windows};
use crate::config::{Api, Outcome, Source};
use crate::time::Time;

const NOT_READY: &str = "the answer is not ready yet";

/// Everything that one exchange says. `request` is what was sent for `ask`, and `now` is when the exchange ended.
pub fn read(api: &Api, ask: &Ask, request: &Request, exchange: Exchange, now: Time) -> Reply {
    let mut usage = Usage::new(api, ask.template());
    let requested_model =
        || prepare::requested_model(api, &request.headers, request.body.as_deref().unwrap_or_default());
    let (response, cut) = match exchange {
        Exchange::Unsent(error) => return Reply::unsent(one_line(&error)),
        Exchange::Answered(response) => (response, None),
        Exchange::Cut { cause, head: Some(head), error } => (head, Some(Fault::cut(cause, error))),
        Exchange::Cut { cause, head: None, error } => {
            let bill = usage.bill(cause.outcome(), requested_model);
            return Reply { outcome: cause.outcome(), cost: None, bill, ..Reply::unsent(one_line(&error)) };
        }
    };
    let (status, headers) = (response.status, &response.headers);
    let decoded = api.charset.map(|charset| charset.decode(&response.body).0);
    let text = decoded.as_deref().map_or(&response.body[..], str::as_bytes);
    let (document, not_json) = match Document::parse(text) {
        Ok(document) => (document, None),
        Err(error) => (Document::plain(text), Some(error)),
    };
    let subject = Subject { headers, json: document.root() };
    let clocks = Clocks::new(headers, now);
    let readings = windows::readings(api, status, subject, clocks);
    let rule = outcome::rule(api, ask, request, status, subject);
    let ruling = rule.and_then(|rule| rule.outcome);
    let meaning = ruling.unwrap_or_else(|| outcome::built_in(ask, status, subject, &readings));

    usage.note(subject);
    let restored = ask.template().and_then(|template| prepare::without(subject.json, &outline(api, template).added));
    let restored = restored.and_then(|text| Document::parse(text.as_bytes()).ok());
    let asked_for = Subject { json: restored.as_ref().unwrap_or(&document).root(), headers };

    let is_cut = cut.is_some();
    let body = Body { api, ask, request, status, subject: asked_for, text, not_json, is_ruled: ruling.is_some() };
    let understood = match cut {
        // A refusal is clear from its status and headers, even if its body was cut short.
        Some(fault) if !(status >= 400 && meaning.is_refusal()) => Err(fault),
        _ if status == 202 && ruling.is_none() => body.accepted(),
        _ if meaning.is_success() => body.content(meaning),
        _ => Err(Fault { outcome: meaning, reason: outcome::vendor_words(subject.json).into_owned() }),
    };
    let (outcome, content, error) = match understood {
        Ok((outcome, content)) => (outcome, content, None),
        Err(Fault { outcome, reason }) => {
            let line = one_line(format!("HTTP {status}: {reason}").trim_end_matches([':', ' ']));
            (outcome, Content::Nothing, Some(line))
        }
    };
    let rule = rule.filter(|_| !is_cut || meaning == outcome);
    let ruled_cost = rule.and_then(|rule| rule.cost).map(|cost| (cost, Basis::Fixed));
    let told_wait = outcome::wait(api, outcome, subject, clocks);
    Reply {
        outcome,
        status: Some(status),
        cost: ruled_cost.or_else(|| usage.cost(outcome, priced_keys(ask, &content))),
        bill: usage.bill(outcome, requested_model),
        upfront_cost: api.upfront_cost.as_ref().and_then(|reader| subject.amount(reader)),
        readings: windows::heeded(readings, ruling, told_wait.filter(|_| outcome == Outcome::Exhausted)),
        own_units: usage.own_units(),
        retry_after: told_wait.or_else(|| rule?.wait.filter(outcome::is_usable)),
        is_wait_told: told_wait.is_some(),
        is_ruled: ruling == Some(outcome),
        is_for_whole_account: rule.is_some_and(|rule| rule.coverage.is_whole_account),
        vendor_lag: clocks.ours - clocks.theirs,
        bytes: response.body.len() as u64,
        error,
        suggestions: match ask {
            Ask::Page { source, is_trial: true, .. } if matches!(outcome, Outcome::Ok | Outcome::Malformed) => {
                suggest::suggestions(source, asked_for)
            }
            _ => Vec::new(),
        },
        content: match (ask, content) {
            (Ask::Call(_), Content::Nothing) if !is_cut => Content::Body(response.body),
            (_, content) => content,
        },
    }
}

fn priced_keys(ask: &Ask, content: &Content) -> Option<usize> {
    match (ask, content) {
        (Ask::Lookup { keys, .. }, _) => Some(keys.len()),
        (Ask::Page { .. }, Content::Page(page)) => Some(page.items.len().max(1)),
        (Ask::Page { .. }, _) => None,
        (Ask::Call(_), _) => Some(1),
    }
}

/// A whole response that its status, or a rule, calls a success. Whether it holds what was asked for is still to be
/// seen.
struct Body<'a> {
    api: &'a Api,
    ask: &'a Ask,
    request: &'a Request,
    status: u16,
    subject: Subject<'a>,
    text: &'a [u8],
    not_json: Option<serde_json::Error>,
    is_ruled: bool,
}

impl Body<'_> {
    /// A 202 is an answer only as far as it holds what was asked for. It makes nothing missing and ends no pass.
    fn accepted(&self) -> Result<(Outcome, Content), Fault> {
        let mut understood = self.content(Outcome::Ok);
        let is_ready = match (self.ask, &mut understood) {
            (Ask::Call(_), _) => true,
            // The receipt for a POST may be all that there is to get.
            _ if self.ask.is_single_lookup() && self.request.method != Method::GET => true,
            (Ask::Lookup { source, keys, .. }, Ok((_, Content::Answers(answers)))) => {
                let mut is_ready = false;
                for (key, answer) in keys.iter().zip(answers) {
                    // Anything at all passes for the item of a key that was asked for alone.
                    let is_own =
                        |body| items::key_of(source, body, "").is_some_and(|own| own.eq_ignore_ascii_case(key));
                    match answer {
                        Answer::Item(Item { body: Some(body), .. }) if keys.len() > 1 || is_own(body) => {
                            is_ready = true
                        }
                        _ => *answer = Answer::Unsure { reason: NOT_READY.into(), alone: false },
                    }
                }
                is_ready
            }
            (_, Ok((_, Content::Page(page)))) => !page.items.is_empty(),
            _ => false,
        };
        if is_ready { understood } else { Err(Fault { outcome: Outcome::NotReady, reason: NOT_READY.into() }) }
    }

    fn content(&self, outcome: Outcome) -> Result<(Outcome, Content), Fault> {
        let Body { api, ask, request, status, subject, is_ruled, .. } = *self;
        if outcome == Outcome::Ok && outcome::is_redirect(status) {
            let next = link::redirect(api, ask, request, status, subject.headers);
            return Ok((outcome, Content::Redirect(next.map_err(|reason| Fault::rejected(&reason))?)));
        }
        match ask {
            Ask::Call(_) => Ok((outcome, Content::Nothing)),
            Ask::Lookup { source, keys, validator, .. } => self.answers(outcome, source, keys, validator.is_some()),
            Ask::Page { since: None, validator: None, .. } if outcome == Outcome::NotModified => {
                Err(Fault::malformed("\"not modified\", but the page was asked for with no `since`".into()))
            }
            Ask::Page { .. } if outcome != Outcome::Ok || status == 204 => {
                Ok((outcome, Content::Page(Page::default())))
            }
            Ask::Page { source, scope, position, .. } => {
                let download = source.download.as_ref().expect("a page is rendered from a download");
                let asked = AskedPage { api, source, download, scope, position, request, is_ruled };
                Ok((outcome, Content::Page(self.json(|subject| asked.read(subject))?)))
            }
        }
    }

    fn answers(
        &self,
        outcome: Outcome,
        source: &Source,
        keys: &[String],
        is_conditional: bool,
    ) -> Result<(Outcome, Content), Fault> {
        let lookup = source.lookup.as_ref().expect("keys are rendered from a lookup");
        let alone = keys.len() == 1;
        let unsure = |reason: &str| vec![Answer::Unsure { reason: reason.into(), alone }; keys.len()];
        let mut answers = match outcome {
            Outcome::NotModified if alone && is_conditional => vec![Answer::NotModified],
            Outcome::NotModified => unsure("\"not modified\", but the request was not conditional"),
            Outcome::Missing if alone => vec![Answer::Item(Item::missing(source))],
            Outcome::Missing => unsure("the answer does not say which keys are missing"),
            _ if self.status == 204 && lookup.is_single => vec![Answer::Item(items::item_of(source, "null"))],
            _ if self.status == 204 => vec![Answer::Item(Item::missing(source)); keys.len()],
            _ => self.json(|subject| answers::read(source, keys, subject, self.is_ruled))?,
        };
        let outcome = match &mut answers[..] {
            [Answer::Item(Item { body: None, .. })] if lookup.is_single => Outcome::Missing,
            [Answer::Item(item @ Item { is_found: true, .. })] if self.request.method == Method::GET => {
                item.validator = validator(self.subject.headers);
                outcome
            }
            _ => outcome,
        };
        Ok((outcome, Content::Answers(answers)))
    }

    /// Applies `read` if the body is JSON. What is malformed is reported with a sample.
    fn json<T>(&self, read: impl FnOnce(Subject) -> Result<T, Fault>) -> Result<T, Fault> {
        let headers = self.subject.headers;
        let is_framed = || headers.contains_key(CONTENT_LENGTH) || headers.contains_key(TRANSFER_ENCODING);
        let result = match &self.not_json {
            None => read(self.subject),
            Some(error) if error.is_eof() && !is_framed() => {
                Err(Fault::cut(Cut::Lost, "the connection closed before the JSON ended".into()))
            }
            Some(_) if self.subject.json.is_null() => return Err(Fault::malformed("the body is empty".into())),
            Some(_) if str::from_utf8(self.text).is_err() => Err(Fault::malformed(format!(
                "the body is not UTF-8; name its encoding in [api.{}], as charset = \"iso-8859-1\"",
                self.api.name
            ))),
            Some(error) => Err(Fault::malformed(format!("the body is not JSON ({error})"))),
        };
        result.map_err(|fault| match fault.outcome {
            Outcome::Malformed => {
                Fault::malformed(format!("{}: {}", fault.reason, one_line(&self.subject.json.text())))
            }
            _ => fault,
        })
    }
}

fn validator(headers: &HeaderMap) -> Option<Validator> {
    let text = |name| header(headers, name).filter(|text| !text.is_empty()).map(str::to_owned);
    text(ETAG).map(Validator::Etag).or_else(|| text(LAST_MODIFIED).map(Validator::LastModified))
}
