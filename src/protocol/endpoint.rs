//! Names a request for the ledger, so that requests which do the same thing are summed together.

use std::sync::{Arc, LazyLock};

use foldhash::HashSet;
use regex::Regex;

use crate::config::Segment;

/// Stands for an id or a name.
pub const ANY: &str = "{}";
/// Stands for all endpoints beyond the most that are told apart.
const OTHER: &str = "(other)";
const MOST_SEGMENTS: usize = 10;
const MOST_LABEL_BYTES: usize = 100;
/// The most endpoints that one api has in the ledger.
const MOST_ENDPOINTS: usize = 200;
/// Where endpoints that begin alike go on in more ways than this, what differs is taken for a name.
const MOST_BRANCHES: usize = 40;
/// The characters between the segments of a path, and between a path and its model.
const JOINTS: [char; 2] = ['/', ' '];

/// The method as the ledger has it. A client may invent any, so the rare ones share a name.
pub fn method_name(method: &str) -> &'static str {
    let usual = ["GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS", "QUERY", "SEARCH", "REPORT", "PROPFIND"];
    usual.into_iter().find(|name| *name == method).unwrap_or("OTHER")
}

/// The path with no query, and with `{}` for each id and name. The first of `patterns` that fits its beginning says
/// where the names are, and the rest is judged by its looks.
pub fn generalise(path: &str, patterns: &[Vec<Segment>]) -> String {
    let path = path.split(['?', '#']).next().unwrap_or_default();
    let segments: Vec<&str> = path.split('/').filter(|segment| !segment.is_empty()).take(MOST_SEGMENTS).collect();
    let fits = |pattern: &&Vec<Segment>| {
        let is_alike = |(own, segment): (&Segment, &&str)| !matches!(own, Segment::Literal(text) if text != segment);
        pattern.len() <= segments.len() && pattern.iter().zip(&segments).all(is_alike)
    };
    let pattern = patterns.iter().find(fits).map_or(&[][..], Vec::as_slice);
    let mut endpoint = String::new();
    for (place, segment) in segments.iter().enumerate() {
        let known = pattern.get(place);
        let is_kept = known.map_or_else(|| is_word(segment), |known| matches!(known, Segment::Literal(_)));
        endpoint.extend(["/", if is_kept { segment } else { ANY }]);
        if known == Some(&Segment::Rest) {
            break;
        }
    }
    if endpoint.is_empty() { "/".into() } else { endpoint }
}

/// Words, as in `commentThreads`, `items:search` or `orders.json`, or a version, as in `v1beta2` or `oauth2`.
fn is_word(segment: &str) -> bool {
    static WORDS: LazyLock<Regex> = LazyLock::new(|| {
        let word = r"(?:[A-Za-z][a-z]*(?:[A-Z][a-z]+)*|v[0-9]{1,2}(?:\.[0-9])?(?:(?:alpha|beta)[0-9]?)?|oauth2)";
        Regex::new(&format!("^[@$_.]?{word}(?:[-_.:]{word})*$")).expect("the pattern is valid")
    });
    segment.len() <= 40 && WORDS.is_match(segment)
}

/// A name that a client chose, such as an operation's or a model's, if it is short and plain.
pub fn label(name: &str) -> &str {
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.,:/@".contains(&byte));
    if is_plain && (1..=MOST_LABEL_BYTES).contains(&name.len()) { name } else { ANY }
}

/// The endpoints that an api's calls have lately had. A name in a path can look like any other word, and an operation
/// can be called anything, so only this bounds how many the ledger gets.
#[derive(Debug, Default)]
pub struct KnownEndpoints(HashSet<Arc<str>>);

impl FromIterator<String> for KnownEndpoints {
    fn from_iter<I: IntoIterator<Item = String>>(endpoints: I) -> KnownEndpoints {
        KnownEndpoints(endpoints.into_iter().map(Arc::from).collect())
    }
}

impl KnownEndpoints {
    /// What to record for `endpoint`: itself if it is known or there is room for it, and else something more general.
    pub fn admit(&mut self, endpoint: &str) -> Arc<str> {
        if let Some(known) = self.0.get(endpoint) {
            return known.clone();
        }
        let mut general = String::new();
        for piece in endpoint.split_inclusive(JOINTS) {
            let part = piece.trim_end_matches(JOINTS);
            let branches = self.0.iter().filter_map(|known| known.strip_prefix(&general)?.split(JOINTS).next());
            let branches: HashSet<&str> = branches.collect();
            let has_room = part.is_empty() || branches.len() < MOST_BRANCHES || branches.contains(part);
            general.extend([if has_room { part } else { ANY }, &piece[part.len()..]]);
        }
        let has_room = self.0.len() < MOST_ENDPOINTS || self.0.contains(&*general);
        let admitted = Arc::<str>::from(if has_room && general != ANY { &general } else { OTHER });
        self.0.insert(admitted.clone());
        admitted
    }
}
