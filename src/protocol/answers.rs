//! What a response says about each key that was asked for.
//!
//! A key is missing only when a complete, well-formed answer is empty or says so. Any doubt makes it unsure.
//! Whether an answer that just leaves keys out was cut short is for the scheduler to find out.

mod matching;

use foldhash::HashSet;

use super::complaint::{self, Complaint};
use super::graphql::{self, Error};
use super::items;
use super::json::Node;
use super::outcome::{Fault, one_line};
use super::readers::Subject;
use super::select::select;
use super::{Answer, Item, link};
use crate::config::{Lookup, Matching, Source};

/// `is_ruled` says that a user's rule calls the response a success, whatever its body says.
pub fn read(source: &Source, keys: &[String], response: Subject, is_ruled: bool) -> Result<Vec<Answer>, Fault> {
    let lookup = source.lookup.as_ref().expect("keys are rendered from a lookup");
    let errors = graphql::errors(&lookup.request, response.json);
    let complaint = Complaint::find(response.json).filter(|_| !is_ruled && errors.is_empty());
    let asked = Asked { source, lookup, keys, response, errors: &errors, complaint, is_ruled };
    let answers = if lookup.is_single { asked.single().map(|answer| vec![answer]) } else { asked.batch() };
    let settles_a_key = |answers: &Vec<Answer>| answers.iter().any(|answer| matches!(answer, Answer::Item(_)));
    match complaint {
        Some(complaint) if !answers.as_ref().is_ok_and(settles_a_key) => Err(complaint.fault()),
        _ => answers,
    }
}

struct Asked<'a> {
    source: &'a Source,
    lookup: &'a Lookup,
    keys: &'a [String],
    response: Subject<'a>,
    errors: &'a [Error<'a>],
    /// What the body as a whole complains of, other than in GraphQL's way.
    complaint: Option<Complaint<'a>>,
    is_ruled: bool,
}

impl<'a> Asked<'a> {
    fn single(&self) -> Result<Answer, Fault> {
        let path = &self.lookup.request.items;
        let found = select(path, self.response.json);
        match (&found.nodes[..], self.errors.iter().find(|error| !error.is_not_found)) {
            ([node], _) if !node.is_null() && !self.is_only_wrapping(*node) => self.found(*node, &self.keys[0]),
            ([_, _, ..], _) => Ok(self.unsure(&format!("`items` ({}) gives several items for one key", path.text))),
            (_, Some(error)) => Err(Fault::rejected(&error.message)),
            ([], None) if self.errors.is_empty() && !found.met_empty_list => Err(Fault::malformed(items::absent(path))),
            _ if let Some(complaint) = self.complaint => Err(complaint.fault()),
            _ => Ok(Answer::Item(Item::missing(self.source))),
        }
    }

    /// Whether `node` is only the envelope of a failed query. Where `items` is `$` or `$.data`, something stands there
    /// even then.
    fn is_only_wrapping(&self, node: Node) -> bool {
        self.errors.iter().any(|error| match self.response.json.member("data").filter(|data| !data.is_null()) {
            Some(data) => node.holds(data) && data.values().any(|field| field.is_null() && concerns(error, field)),
            None => true,
        })
    }

    fn batch(&self) -> Result<Vec<Answer>, Fault> {
        let entries = match (self.entries(), self.errors.first()) {
            (Err(_), Some(error)) => return Err(Fault::rejected(&error.message)),
            (Err(_), None) if self.complaint.is_some() => Vec::new(),
            (entries, _) => entries.map_err(Fault::malformed)?,
        };
        let (matches, mismatch) = match self.lookup.matching {
            Matching::Position => self.by_position(&entries)?,
            Matching::Key | Matching::Name => self.by_label(&entries)?,
        };
        let has_more = link::next(self.response.headers).map(|_| "the answer has a next page".to_owned());
        // An error that lies inside one item, or at one key's null, says nothing about the other keys.
        let is_placed = |error: &Error| matches.iter().flatten().any(|node| concerns(error, *node));
        let is_absence = |error: &Error| {
            error.is_not_found && !error.is_deeper && (error.is_in_list || error.place.is_none() && self.has_data())
        };
        let general = self.errors.iter().find(|error| !is_absence(error) && !is_placed(error));
        let uncertainty = general.map(|error| error.message.to_string()).or(self.complaint.map(Complaint::words));
        let uncertainty = uncertainty.or(mismatch).or(has_more);
        let absentees: HashSet<_> = self.complaint.into_iter().flat_map(Complaint::absentees).map(Node::text).collect();
        let nulls = entries.iter().filter(|entry| entry.node.is_null()).count();
        let denials = nulls.max(self.errors.iter().filter(|error| is_absence(error)).count());
        let unfound = matches.iter().filter(|matched| matched.is_none_or(Node::is_null)).count();
        let may_be_cut = !entries.is_empty() && denials < unfound;
        let says_more = may_be_cut && says_more(self.response.json);
        let answer = |(key, matched): (&String, &Option<Node>)| match *matched {
            Some(node) if !node.is_null() => self.found(node, key).unwrap_or_else(|fault| self.unsure(&fault.reason)),
            _ if absentees.contains(key.as_str()) => Answer::Item(Item::missing(self.source)),
            null => {
                let own = || self.errors.iter().filter(move |error| null.is_some_and(|null| concerns(error, null)));
                match (own().find(|error| !error.is_not_found || error.is_deeper), &uncertainty) {
                    (Some(error), _) => self.unsure(&error.message),
                    (None, Some(uncertainty)) if own().next().is_none() => self.unsure(uncertainty),
                    (None, _) if null.is_none() && may_be_cut => Answer::LeftOut { says_more },
                    (None, _) => Answer::Item(Item::missing(self.source)),
                }
            }
        };
        let answers: Vec<Answer> = self.keys.iter().zip(&matches).map(answer).collect();
        let is_in_vain = answers.iter().all(|answer| matches!(answer, Answer::Unsure { .. }));
        match self.errors.first() {
            Some(error) if is_in_vain && entries.iter().all(|entry| entry.node.is_null()) => {
                Err(Fault::rejected(&error.message))
            }
            _ => Ok(answers),
        }
    }

    fn has_data(&self) -> bool {
        select(&self.lookup.request.items, self.response.json).nodes.iter().any(|node| node.is_container())
    }

    /// The item, unless an error stands in its place.
    fn found(&self, json: Node, key: &str) -> Result<Answer, Fault> {
        let item = Subject { json, ..self.response };
        let is_matched_by_key = !self.lookup.is_single && self.lookup.matching == Matching::Key;
        let own = || (!self.is_ruled && !is_matched_by_key).then(|| Complaint::find(json)).flatten();
        // Where `items` points into the body, any data there is the item. The body itself has to show more.
        let is_wrapped_data = || !json.holds(self.response.json) && complaint::has_data(json);
        match self.complaint.or_else(own) {
            Some(error) if !is_wrapped_data() && !complaint::is_item(self.source, item, key) => Err(error.fault()),
            _ => Ok(Answer::Item(items::item(self.source, item))),
        }
    }

    fn unsure(&self, reason: &str) -> Answer {
        Answer::Unsure { reason: one_line(reason), alone: self.keys.len() == 1 }
    }
}

/// Whether a member such as `has_more` or `nextPageToken` is set.
fn says_more(body: Node) -> bool {
    body.named_values().any(|(name, value)| {
        let name = name.text().to_ascii_lowercase().replace('_', "");
        (name.starts_with("next") || ["hasmore", "truncated"].contains(&&*name)) && !complaint::is_blank(value)
    })
}

fn concerns(error: &Error, node: Node) -> bool {
    error.place.is_some_and(|place| node.holds(place))
}
