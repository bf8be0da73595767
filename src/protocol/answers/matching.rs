//! Pairs the items of a batch's answer with its keys: by position, by an item's key, or by a member's name.

use std::borrow::Cow;

use foldhash::{HashMap, HashSet};

use super::Asked;
use crate::config::Matching;
use crate::protocol::items::{self, RawItem};
use crate::protocol::json::Node;
use crate::protocol::outcome::Fault;
use crate::protocol::readers::Subject;

/// Each key's item or null, if it has one, and any reason why the keys without one may not be missing.
type Matches<'a> = (Vec<Option<Node<'a>>>, Option<String>);

impl<'a> Asked<'a> {
    pub(super) fn by_position(&self, entries: &[RawItem<'a>]) -> Result<Matches<'a>, Fault> {
        let (got, asked) = (entries.len(), self.keys.len());
        if entries.iter().any(|entry| entry.name.is_some()) {
            return Err(Fault::malformed("match = 'position' needs a list, but `items` points at an object".into()));
        }
        if got == asked {
            return Ok((self.in_order(entries)?, None));
        }
        let is_plain_no = asked == 1 && got == 0;
        Ok((vec![None; asked], (!is_plain_no).then(|| format!("{got} items came for {asked} keys"))))
    }

    /// The items in the order of the keys: as they came, unless `index` says where each states its position.
    fn in_order(&self, entries: &[RawItem<'a>]) -> Result<Vec<Option<Node<'a>>>, Fault> {
        let Some(index) = &self.lookup.index else { return Ok(entries.iter().map(|entry| Some(entry.node)).collect()) };
        let mut places = vec![None; entries.len()];
        for entry in entries {
            let stated = Subject { json: entry.node, ..self.response }.read(index, |it| it.text.parse::<usize>().ok());
            let place = stated.and_then(|at| places.get_mut(at)).filter(|place| place.is_none());
            let unplaced = || Fault::malformed("the values at `index` are not 0, 1, 2 and so on, each once".into());
            *place.ok_or_else(unplaced)? = Some(entry.node);
        }
        Ok(places)
    }

    pub(super) fn by_label(&self, entries: &[RawItem<'a>]) -> Result<Matches<'a>, Fault> {
        let mut labels: Vec<Option<Cow<str>>> = entries.iter().map(|entry| self.label(*entry)).collect();
        let mut by_key: HashMap<&str, Option<Node>> = self.keys.iter().map(|key| (key.as_str(), None)).collect();
        if labels.iter().flatten().any(|label| !by_key.contains_key(&**label)) {
            self.respell(&mut labels);
        }
        let mut strays = Vec::new();
        for (entry, label) in entries.iter().zip(&labels) {
            match label.as_deref().and_then(|label| by_key.get_mut(label)) {
                Some(matched) => *matched = matched.or(Some(entry.node)),
                None if entry.node.is_null() => {}
                None => strays.push((entry, label.as_deref())),
            }
        }
        let mut matches: Vec<Option<Node>> = self.keys.iter().map(|key| by_key[key.as_str()]).collect();
        // Where the items came in the order asked, a null belongs to the key in its place.
        let places = || self.keys.iter().zip(entries).zip(&labels);
        let is_in_order = entries.len() == self.keys.len()
            && places()
                .all(|((key, entry), label)| label.as_deref().map_or(entry.node.is_null(), |label| label == key));
        if is_in_order {
            matches = entries.iter().map(|entry| Some(entry.node)).collect();
        }
        match (self.keys, &strays[..]) {
            (_, []) => {
                let clash = self.case_clash(&matches);
                Ok((matches, clash))
            }
            ([_], [(entry, label)]) if matches[0].is_none() && self.may_answer(entry, *label) => {
                Ok((vec![Some(entry.node)], None))
            }
            _ if labels.iter().all(Option::is_none) => Err(Fault::malformed(match self.lookup.matching {
                Matching::Name => {
                    "match = 'name' needs `items` to point at an object whose members are the keys".into()
                }
                _ => items::keyless(self.source) + &items::key_hint(entries),
            })),
            (_, [(_, label), ..]) => {
                let stray = label.map_or("no key".into(), |label| format!("the key {label:?}"));
                Ok((matches, Some(format!("the answer holds an item with {stray}, which was not asked for"))))
            }
        }
    }

    /// The entries at `items`, or the one item that stands there in place of a list.
    pub(super) fn entries(&self) -> Result<Vec<RawItem<'a>>, String> {
        let (path, root) = (&self.lookup.request.items, self.response.json);
        let is_asked = |label: Cow<str>| self.keys.iter().any(|key| key.eq_ignore_ascii_case(&label));
        let bare = items::bare(path, root).filter(|_| self.lookup.matching == Matching::Key);
        match bare.filter(|entry| self.label(*entry).is_some_and(is_asked)) {
            Some(entry) => Ok(vec![entry]),
            None => items::entries(path, root),
        }
    }

    /// Puts a key in place of a label that differs from it only by case, unless another key does too.
    fn respell(&self, labels: &mut [Option<Cow<'a, str>>]) {
        let mut by_lower_case = HashMap::<String, Option<&'a str>>::default();
        for key in self.keys {
            by_lower_case.entry(key.to_lowercase()).and_modify(|only| *only = None).or_insert(Some(key));
        }
        for label in labels.iter_mut().flatten() {
            if let Some(&Some(key)) = by_lower_case.get(&label.to_lowercase()) {
                *label = key.into();
            }
        }
    }

    /// A vendor that ignores case may answer two keys that differ only by case with one item.
    fn case_clash(&self, matches: &[Option<Node>]) -> Option<String> {
        let keys = |is_matched| self.keys.iter().zip(matches).filter(move |(_, it)| it.is_some() == is_matched);
        let unmatched: HashSet<String> = keys(false).map(|(key, _)| key.to_lowercase()).collect();
        let has_twin = !unmatched.is_empty() && keys(true).any(|(key, _)| unmatched.contains(&key.to_lowercase()));
        has_twin.then(|| "two keys differ only by case".into())
    }

    /// Whether a lone item can be the answer to a lone key though its id differs. The one member of `{"error": …}`
    /// cannot.
    fn may_answer(&self, entry: &RawItem, label: Option<&str>) -> bool {
        entry.name.is_none() || label.is_some() && entry.node.is_container() && self.complaint.is_none()
    }

    fn label(&self, entry: RawItem<'a>) -> Option<Cow<'a, str>> {
        match self.lookup.matching {
            Matching::Name => entry.name.map(Node::text),
            _ => items::key(self.source, Subject { json: entry.node, ..self.response }, ""),
        }
    }
}
