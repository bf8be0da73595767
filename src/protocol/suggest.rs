//! Guesses, from one response, the settings that a download of it needs. It only advises: nothing acts on a guess.

use foldhash::HashSet;
use serde::{Deserialize, Serialize};

use super::items::{self, NestedMember, member_path};
use super::json::Node;
use super::link;
use super::readers::{Subject, amount, header};
use crate::config::{Paging, Source};

/// Names are compared in lower case, without `_`, `-` or what stands before a dot. The likeliest come first.
const KEY_NAMES: &[&str] = &["id", "uuid", "guid", "gid", "sid", "key", "slug", "code", "sha", "number", "name"];
#[rustfmt::skip]
const NEXT_NAMES: &[&str] = &[
    "nexturl", "nextlink", "nextpageurl", "nextrecordsurl", "nextcursor", "nextpagetoken", "nexttoken", "endcursor",
    "continuationtoken", "nextpage", "next", "after", "cursor",
];
const MORE_NAMES: &[&str] = &["hasmore", "hasnextpage", "hasnext", "more"];
const TOTAL_NAMES: &[&str] =
    &["total", "totalcount", "totalitems", "totalresults", "totalsize", "totalelements", "count"];
const TOTAL_HEADERS: &[&str] = &["x-total-count", "x-total"];
const PAGE_NAMES: &[&str] = &["page", "currentpage", "pagenumber", "totalpages"];
const OFFSET_NAMES: &[&str] = &["offset", "skip", "startat", "startindex"];
/// How far below the top of a response its paging is looked for.
const DEEPEST: usize = 5;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Suggestion {
    /// As it stands in the source's table, such as `download.items`.
    pub setting: String,
    /// As TOML.
    pub value: String,
}

/// What would fit the response, leaving out what the source has already.
pub fn suggestions(source: &Source, response: Subject) -> Vec<Suggestion> {
    let is_usable = response.json.is_container() && !source.is_single_object();
    let Some(download) = source.download.as_ref().filter(|_| is_usable) else { return Vec::new() };
    let (root, written) = (response.json, &download.request.items);
    let has_key = |json: &Node| items::key(source, Subject { json: *json, ..response }, "-").is_some();
    let entries = items::entries(written, root).unwrap_or_default();
    let listed: Vec<Node> = entries.iter().map(|entry| entry.node).filter(|node| !node.is_null()).collect();
    let is_list =
        entries.iter().all(|entry| entry.name.is_none()) || listed.iter().all(|it| it.is_object() && has_key(it));
    let (path, list) =
        match items::other_list(root).or_else(|| items::list_of(Node::is_string, root).filter(|_| !has_key(&root))) {
            _ if is_list && !entries.is_empty() => (written.text.clone(), listed),
            Some((path, list)) => unwrap_edges(path, list.values().collect()),
            None if is_list || has_key(&root) => return Vec::new(),
            None => return vec![suggest("key", "{scope}")],
        };
    let mut found = Vec::from_iter((path != written.text).then(|| suggest("download.items", &path)));
    if !list.iter().all(has_key) {
        found.push(suggest("key", key(&list).as_deref().unwrap_or("{content}")));
    }

    let members = items::members(root, DEEPEST, |value| !value.is_array());
    let more = named(&members, MORE_NAMES).find(|it| matches!(it.value.raw(), "true" | "false"));
    // A `count` that equals the page's length may count only the page.
    let is_total = |it: &&NestedMember| amount(&it.value.text()).is_some_and(|total| total > list.len() as f64);
    let total =
        named(&members, TOTAL_NAMES).find(is_total).map(|it| suggest("download.total", &it.path)).or_else(|| {
            let name = TOTAL_HEADERS.iter().find(|name| header(response.headers, **name).is_some())?;
            Some(Suggestion { setting: "download.total".into(), value: format!("{{ header = {} }}", quoted(name)) })
        });
    if matches!(download.paging, Paging::Link) && link::next(response.headers).is_none() {
        let last_id = key(&list).filter(|_| more.is_some()).map(|key| format!("{path}[-1]{}", &key[1..]));
        found.extend(paging(&members, last_id, total.is_some()));
    }
    found.extend(more.filter(|_| download.more.is_none()).map(|it| suggest("download.more", &it.path)));
    found.extend(total.filter(|_| download.total.is_none()));
    found
}

/// The path of a member that every item has, each with its own value.
pub fn key(list: &[Node]) -> Option<String> {
    let is_unique = |name: &Node| {
        let values = list.iter().filter_map(|item| item.member(&name.text()));
        let values = values.filter(|value| !value.is_container() && !matches!(value.raw(), "null" | "\"\""));
        values.map(Node::raw).collect::<HashSet<_>>().len() == list.len()
    };
    let rank = |name: Node| {
        let is_an_id = ["_id", "Id", "ID"].iter().any(|end| name.text().ends_with(end));
        let place = KEY_NAMES.iter().position(|known| *known == plain(name));
        place.map(|place| place * 2).or(is_an_id.then_some(1))
    };
    let names = list.first()?.named_values().filter_map(|(name, _)| Some((rank(name)?, name)));
    names.filter(|(_, name)| is_unique(name)).min_by_key(|(rank, _)| *rank).map(|(_, name)| member_path("$", name))
}

/// A response does not say what the request's parameter is called, so its name is the usual one.
fn paging(members: &[NestedMember], last_id: Option<String>, has_total: bool) -> Vec<Suggestion> {
    let by_cursor = |name: &str, path: &str| {
        vec![suggest(&format!("download.query.{name}"), "{cursor}"), suggest("download.cursor", path)]
    };
    let next = named(members, NEXT_NAMES).find(|it| !matches!(it.value.raw(), "true" | "false"));
    let is_url = |it: &NestedMember| {
        let is_so_named = ["url", "link"].iter().any(|end| plain(it.name).ends_with(end));
        is_so_named || ["http://", "https://", "/", "?"].iter().any(|start| it.value.text().starts_with(start))
    };
    match (next, named(members, OFFSET_NAMES).next(), last_id) {
        (Some(next), ..) if is_url(next) => vec![suggest("download.next_url", &next.path)],
        (Some(next), ..) if plain(next.name) == "nextpage" => by_cursor("page", &next.path),
        (Some(next), ..) => by_cursor("cursor", &next.path),
        _ if named(members, PAGE_NAMES).next().is_some() => vec![suggest("download.query.page", "{page}")],
        (_, Some(offset), _) => {
            vec![suggest(&format!("download.query.{}", offset.name.raw().trim_matches('"')), "{offset}")]
        }
        (.., Some(last_id)) => by_cursor("starting_after", &last_id),
        _ => Vec::from_iter(has_total.then(|| suggest("download.query.offset", "{offset}"))),
    }
}

/// GraphQL wraps each item of a connection in an edge.
fn unwrap_edges(path: String, list: Vec<Node>) -> (String, Vec<Node>) {
    match list.iter().map(|edge| edge.member("node")).collect() {
        Some(nodes) => (format!("{path}[*].node"), nodes),
        None => (path, list),
    }
}

fn named<'a>(members: &'a [NestedMember], names: &'a [&str]) -> impl Iterator<Item = &'a NestedMember<'a>> {
    names.iter().flat_map(move |name| members.iter().filter(move |member| plain(member.name) == *name))
}

fn plain(name: Node) -> String {
    name.text().rsplit('.').next().unwrap_or_default().to_lowercase().replace(['_', '-'], "")
}

fn suggest(setting: &str, text: &str) -> Suggestion {
    Suggestion { setting: setting.into(), value: quoted(text) }
}

/// A JSON string is a TOML string too.
fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
