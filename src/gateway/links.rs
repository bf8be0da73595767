//! Points the links in an answer at the gateway, so that the client's next request comes back to eke.

use std::borrow::Cow;
use std::sync::LazyLock;

use http::header::{Entry, LINK, LOCATION};
use http::{HeaderMap, HeaderValue};
use regex::bytes::Regex;

use super::address::{addresses, below};
use crate::config::Api;

/// More than a member's name, its colon and an api's address take.
const LONGEST_LINK_START: usize = 1024;

/// Matches up to the opening quote of a member that holds a link. It cannot match inside a string, where quotes are
/// escaped.
static MEMBER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(?-u)(?:"url|_url|"href)"\s*:\s*""#).expect("the pattern is valid"));

pub struct Links<'a> {
    pub api: &'a Api,
    /// As `http://HOST/api/NAME`.
    pub gateway: String,
}

/// The end of the JSON that has come so far, in which a link may have begun.
#[derive(Default)]
pub struct Tail {
    bytes: Vec<u8>,
    /// How many of them have been passed on.
    passed: usize,
}

impl Tail {
    pub fn held(&self) -> &[u8] {
        &self.bytes[self.passed..]
    }
}

impl Links<'_> {
    pub fn rewrite_headers(&self, headers: &mut HeaderMap) {
        for name in [LOCATION, LINK] {
            let Entry::Occupied(mut lines) = headers.entry(&name) else { continue };
            for line in lines.iter_mut() {
                let Ok(text) = line.to_str() else { continue };
                let text = if name == LINK { self.link_line(text) } else { self.target(text).into_owned() };
                *line = HeaderValue::try_from(text).unwrap_or_else(|_| line.clone());
            }
        }
    }

    /// Rewrites the links in a JSON text, or in any part of one.
    pub fn rewrite_json(&self, json: Vec<u8>) -> Vec<u8> {
        let (mut rewritten, mut copied) = (Vec::new(), 0);
        for start in MEMBER.find_iter(&json).map(|member| member.end()) {
            let mut bases = addresses(self.api).map(|url| url.as_str().trim_end_matches('/'));
            if let Some(length) = bases.find_map(|base| spelt_length(base, &json[start..])) {
                rewritten.extend(&json[copied..start]);
                rewritten.extend(self.gateway.as_bytes());
                copied = start + length;
            }
        }
        if copied == 0 {
            return json;
        }
        rewritten.extend(&json[copied..]);
        rewritten
    }

    /// What can be passed on now. Only a link that may yet turn out to begin with the api's address is held back.
    pub fn rewrite_piece(&self, tail: &mut Tail, piece: &[u8]) -> Vec<u8> {
        let mut json = self.rewrite_json([&tail.bytes, piece].concat());
        let kept = json.len().saturating_sub(LONGEST_LINK_START);
        let is_undecided = |start: &usize| {
            let spelt = Vec::from_iter(json[*start..].iter().copied().filter(|byte| *byte != b'\\'));
            addresses(self.api).any(|url| url.as_str().as_bytes().starts_with(&spelt))
        };
        let last_link = MEMBER.find_iter(&json[kept..]).last().map(|member| kept + member.end());
        let ready = last_link.filter(is_undecided).unwrap_or(json.len());
        let before = std::mem::replace(tail, Tail { bytes: json[kept..].to_vec(), passed: ready - kept });
        json.truncate(ready);
        json.drain(..before.passed.min(ready));
        json
    }

    fn link_line(&self, line: &str) -> String {
        let link = |part: &str| match part.split_once('>') {
            Some((target, rest)) => format!("{}>{rest}", self.target(target)),
            None => part.to_owned(),
        };
        line.split('<').map(link).collect::<Vec<_>>().join("<")
    }

    /// A client would resolve a bare path against eke's own root, so that is rewritten too.
    fn target<'a>(&self, target: &'a str) -> Cow<'a, str> {
        let is_path = target.starts_with('/') && !target.starts_with("//");
        let mut bases = addresses(self.api).map(|url| url.as_str()).chain(is_path.then(|| self.api.url.path()));
        bases.find_map(|base| below(base, target)).map_or(target.into(), |rest| [&self.gateway, rest].concat().into())
    }
}

/// How many bytes at the start of a JSON string spell `base`, if the address goes on below it or ends there.
fn spelt_length(base: &str, string: &[u8]) -> Option<usize> {
    let mut rest = string;
    for byte in base.bytes() {
        rest = rest.strip_prefix(&[byte]).or_else(|| rest.strip_prefix(br"\/").filter(|_| byte == b'/'))?;
    }
    matches!(rest, [b'/' | b'?' | b'#' | b'"' | b'{', ..] | [b'\\', b'/', ..]).then_some(string.len() - rest.len())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Config;

    fn with_links(check: impl FnOnce(Links)) {
        let config = Config::parse("[api.a]\nurl = 'https://a.test/v1'", "eke.toml".as_ref()).unwrap();
        check(Links { api: &config.apis[0], gateway: "http://eke/api/a".into() });
    }

    #[test]
    fn only_a_link_member_that_starts_with_the_address_is_rewritten() {
        with_links(|links| {
            let rewrite = |json: &str| String::from_utf8(links.rewrite_json(json.into())).unwrap();
            for (json, expected) in [
                (r#"{"url": "https://a.test/v1/x"}"#, r#"{"url": "http://eke/api/a/x"}"#),
                (r#"{"keys_url":"https://a.test/v1{/id}"}"#, r#"{"keys_url":"http://eke/api/a{/id}"}"#),
                (r#"{"href" :"https:\/\/a.test\/v1\/x"}"#, r#"{"href" :"http://eke/api/a\/x"}"#),
            ] {
                assert_eq!(rewrite(json), expected);
            }
            for json in [
                r#"{"body": "https://a.test/v1/x", "curl": "https://a.test/v1/x"}"#,
                r#"{"body": "{\"url\": \"https://a.test/v1/x\"}"}"#,
                r#"{"url": "https://a.test/v10", "b_url": "see https://a.test/v1"}"#,
            ] {
                assert_eq!(rewrite(json), json);
            }
        });
    }

    #[test]
    fn json_may_be_cut_anywhere_and_only_the_start_of_a_link_is_held() {
        with_links(|links| {
            let json =
                br#"[{"url": "https://a.test/v1/x", "href":"https:\/\/a.test\/v1", "b_url":"https://a.b", "n": 1"#;
            for size in 1..json.len() {
                let mut tail = Tail::default();
                let passed = Vec::from_iter(json.chunks(size).flat_map(|piece| links.rewrite_piece(&mut tail, piece)));
                assert_eq!(passed, links.rewrite_json(json.into()), "in pieces of {size}");
            }
        });
    }

    #[test]
    fn each_target_of_a_link_header_is_judged_alone() {
        with_links(|links| {
            let line = r#"<https://a.test/v1/x?p=2>; rel="next", </v1/x?p=9>; rel=last, <https://a.test.evil/v1>"#;
            let expected =
                r#"<http://eke/api/a/x?p=2>; rel="next", <http://eke/api/a/x?p=9>; rel=last, <https://a.test.evil/v1>"#;
            assert_eq!(links.link_line(line), expected);
        });
    }
}
