//! Reads one page of a download: its items, and where the next one is.
//!
//! A pass that ends cleanly can mark items as gone, so an end that is in doubt is a fault instead.

use std::borrow::Cow;

use http::Method;
use http::header::ETAG;
use serde_json::Value;

use super::complaint::{self, Complaint};
use super::items::RawItem;
use super::json::Node;
use super::outcome::Fault;
use super::readers::{Subject, header};
use super::select::select;
use super::{Page, Position, Request, Spread, Stamp, graphql, items, link};
use crate::config::{Api, Download, More, Paging, Place, Since, Source};
use crate::time::Time;

pub struct AskedPage<'a> {
    pub api: &'a Api,
    pub source: &'a Source,
    pub download: &'a Download,
    pub scope: &'a str,
    pub position: &'a Position,
    pub request: &'a Request,
    /// A user's rule calls the response a success, whatever its body says.
    pub is_ruled: bool,
}

impl AskedPage<'_> {
    pub fn read(&self, response: Subject) -> Result<Page, Fault> {
        let errors = graphql::errors(&self.download.request, response.json);
        let fault = |reason| errors.first().map_or(Fault::malformed(reason), |error| Fault::rejected(&error.message));
        let complaint = Complaint::find(response.json).filter(|_| !self.is_ruled && errors.is_empty());
        let entries = match (self.entries(response), complaint) {
            (Ok(entries), Some(_)) if entries.iter().any(|entry| self.is_item(entry, response)) => entries,
            (_, Some(complaint)) => return Err(complaint.fault()),
            (entries, None) => entries.map_err(fault)?,
        };
        let keyless = || {
            let is_list = entries.iter().all(|entry| entry.name.is_none());
            let hint = if is_list { items::key_hint(&entries) } else { items::hint(response.json) };
            fault(items::keyless(self.source) + &hint)
        };
        let nodes = || entries.iter().map(|entry| entry.node).filter(|node| !node.is_null());
        let keyed = nodes().map(|json| {
            let item = Subject { json, ..response };
            let key = items::key(self.source, item, self.scope).ok_or_else(keyless)?;
            Ok((key.into_owned(), items::item(self.source, item)))
        });
        let items = keyed.collect::<Result<_, Fault>>()?;
        let total = self.download.total.as_ref().and_then(|reader| response.amount(reader)).map(|total| total as u64);
        let next = self.next(response, entries.len() as u64, total).map_err(fault)?;
        // An error about one element leaves the page whole. Any other may be why the page is empty, or the last.
        if let Some(error) = errors.iter().find(|error| entries.is_empty() || next.is_none() && !error.is_in_list) {
            return Err(Fault::rejected(&error.message));
        }
        let stamps = self.stamps(nodes());
        let etag = header(response.headers, ETAG).filter(|tag| !tag.is_empty() && self.request.method == Method::GET);
        Ok(Page {
            items,
            listed: entries.len() as u64,
            next,
            total,
            newest: stamps.iter().max().map(|(time, text)| (*time, text.to_string())),
            times: stamps.iter().map(|(time, _)| Spread::of(*time)).reduce(Spread::followed_by),
            etag: etag.map(Into::into),
        })
    }

    /// The entries at `items`. Some vendors leave out a list that is empty, or the brackets around one item.
    fn entries<'a>(&self, response: Subject<'a>) -> Result<Vec<RawItem<'a>>, String> {
        let (path, root) = (&self.download.request.items, response.json);
        if self.source.is_single_object() {
            return items::single(path, root).map(Vec::from_iter);
        }
        // Under `{content}` any value has a key, so the members of one item must not be taken for items.
        let is_member = |entry: &RawItem| entry.name.is_some() && !entry.node.is_object();
        let has_key = |entry: &RawItem| !is_member(entry) && self.key(entry, response).is_some();
        let is_envelope = |entry: &RawItem| entry.node.holds(root) && !self.paging_values(root).is_empty();
        let listed = items::entries(path, root);
        match (&listed, items::bare(path, root)) {
            (Ok(members), Some(bare)) if !members.iter().all(has_key) && has_key(&bare) && !is_envelope(&bare) => {
                Ok(vec![bare])
            }
            (Ok(members), _) if self.download.is_keyed_by_content && members.iter().any(is_member) => {
                Err(format!("`items` ({}) is no list{}", path.text, items::hint(root)))
            }
            (Err(_), _) if self.is_list_left_out(root) => Ok(Vec::new()),
            _ => listed,
        }
    }

    fn is_list_left_out(&self, root: Node) -> bool {
        select(&self.download.request.items, root).nodes.is_empty()
            && (root.raw() == "{}" || self.paging_values(root).iter().any(|value| !value.is_null()))
            && items::other_list(root).is_none()
    }

    /// What stands in the body where the paging readers point.
    fn paging_values<'a>(&self, root: Node<'a>) -> Vec<Node<'a>> {
        let next = match &self.download.paging {
            Paging::Cursor { cursor: reader, .. } | Paging::NextUrl(reader) => Some(reader),
            _ => None,
        };
        let readers = [next, self.download.more.as_ref().map(More::reader), self.download.total.as_ref()];
        let selectors = readers.into_iter().flatten().flat_map(|reader| &reader.0);
        let values = selectors.flat_map(|selector| match &selector.place {
            Place::Json(path) => select(path, root).nodes,
            Place::Header(_) => Vec::new(),
        });
        values.collect()
    }

    /// Whether an entry of a body that reports an error is a real item. What stands under a name, or is the body
    /// itself, may be the error.
    fn is_item(&self, entry: &RawItem, response: Subject) -> bool {
        let is_in_list = entry.name.is_none() && !entry.node.holds(response.json);
        self.key(entry, response).is_some() && (is_in_list || complaint::has_data(entry.node))
    }

    fn key(&self, entry: &RawItem, response: Subject) -> Option<String> {
        items::key(self.source, Subject { json: entry.node, ..response }, self.scope).map(Into::into)
    }

    fn next(&self, response: Subject, count: u64, total: Option<u64>) -> Result<Option<Position>, String> {
        let more = self.download.more.as_ref().and_then(|more| match more {
            More::Flag(reader) => response.read(reader, |found| Some(is_yes(&found.text))),
            More::When(condition) => Some(response.meets(condition)),
        });
        if more == Some(false) || self.source.is_single_object() {
            return Ok(None);
        }
        // A total below what has come is no count of the whole collection.
        let goes_on_after = |seen: u64| count > 0 && (more.is_some() || total != Some(seen));
        let (here, next) = match (&self.download.paging, self.position) {
            (Paging::Page { first }, position) => {
                let page = if let Position::Page(page) = position { *page } else { *first };
                // A vendor may send fewer than `page_size`, so all that is sure of earlier pages is this one's size.
                let seen = count.saturating_mul(page.saturating_sub(*first) + 1);
                return Ok(goes_on_after(seen).then_some(Position::Page(page + 1)));
            }
            (Paging::Offset { first }, position) => {
                let next = count + if let Position::Offset(offset) = position { *offset } else { *first };
                return Ok(goes_on_after(next.saturating_sub(*first)).then_some(Position::Offset(next)));
            }
            (Paging::Cursor { cursor, first }, position) => {
                let next = response.read(cursor, |found| {
                    let is_empty =
                        matches!(found.node.map_or(&*found.text, Node::raw), "" | "\"\"" | "false" | "{}" | "[]");
                    (!is_empty).then(|| found.node.map_or_else(|| Value::from(&*found.text), Node::to_value))
                });
                let here = match (first, position) {
                    (Some(first), Position::Start) => Position::Cursor(first.as_str().into()),
                    _ => position.clone(),
                };
                (Some(here), next.map(Position::Cursor))
            }
            (Paging::NextUrl(reader), _) => {
                let target = response.read(reader, |found| is_yes(&found.text).then_some(found.text));
                (self.link("").ok(), target.map(|target| self.link(&target)).transpose()?)
            }
            (Paging::Link, _) => {
                let target = link::next(response.headers).filter(|target| !target.is_empty());
                (self.link("").ok(), target.map(|target| self.link(target)).transpose()?)
            }
        };
        match next {
            None if more == Some(true) => {
                Err("`more` says that a page follows, but the response has no cursor or link to it".into())
            }
            next => Ok(next.filter(|next| count > 0 || (Some(next) != here.as_ref() && next != self.position))),
        }
    }

    fn link(&self, target: &str) -> Result<Position, String> {
        let url = link::resolve(self.api, self.request, target).ok_or("the link to the next page is not a URL")?;
        Ok(Position::Link(link::path_and_query(&url).to_owned()))
    }

    /// Each item's time of last change, and how the vendor wrote it.
    fn stamps<'a>(&self, items: impl Iterator<Item = Node<'a>>) -> Vec<(Time, Cow<'a, str>)> {
        let Some(since @ Since { json: Some(path), .. }) = &self.download.since else { return Vec::new() };
        let texts = items.flat_map(|item| select(path, item).nodes).filter(|node| !node.is_null()).map(Node::text);
        let texts = texts.filter_map(|text| match &since.pattern {
            Some(pattern) => Some(pattern.captures(&text)?.get(1)?.as_str().to_owned().into()),
            None => Some(text),
        });
        texts.filter_map(|text| Some((Stamp::read(since, &text)?.time, text))).collect()
    }
}

fn is_yes(text: &str) -> bool {
    !["", "false", "0", "no"].iter().any(|no| text.trim().eq_ignore_ascii_case(no))
}
