//! Which api a request is for, and what is left of its path: by `/api/NAME` on the listener, by `Host` on the socket.

use std::borrow::Cow;

use http::uri::Authority;
use percent_encoding::percent_decode;
use url::Url;

use crate::config::{Api, Caller, Config};
use crate::protocol::encode;

pub const PREFIX: &str = "/api/";

/// The path under which the listener serves an api.
pub fn path_of(api: &Api) -> String {
    [PREFIX, &encode(&api.name)].concat()
}

/// The api's name, decoded, and the rest of the path and query.
pub fn split_name(target: &str) -> (Cow<'_, str>, &str) {
    let named = target.strip_prefix(PREFIX).unwrap_or_default();
    let (name, rest) = named.split_at(named.find(['/', '?']).unwrap_or(named.len()));
    (percent_decode(name.as_bytes()).decode_utf8_lossy(), rest)
}

/// The place of the caller's api with the longest path that fits, and the rest of the path and query.
pub fn by_host<'a>(config: &Config, caller: &Caller, host: &Authority, target: &'a str) -> Option<(usize, &'a str)> {
    let places = caller.allowances.iter().map(|allowance| allowance.api);
    let urls = places.flat_map(|place| addresses(&config.apis[place]).enumerate().map(move |url| (place, url)));
    let fits = urls.filter(|(_, (_, url))| is_host_of(host, url));
    let rests = fits.filter_map(|(place, (rank, url))| Some((place, rank, below(url.path(), target)?)));
    rests.min_by_key(|(_, rank, rest)| (rest.len(), *rank)).map(|(place, _, rest)| (place, rest))
}

/// The addresses that clients may know an api by: its own `url`, and then its preset's.
pub fn addresses(api: &Api) -> impl Iterator<Item = &Url> {
    [&api.url].into_iter().chain(&api.gateway.preset_url)
}

pub fn is_host_of(host: &Authority, url: &Url) -> bool {
    let is_same_port = host.port_u16().map_or(url.port().is_none(), |port| url.port_or_known_default() == Some(port));
    is_same_port && url.host_str().is_some_and(|own| own.eq_ignore_ascii_case(host.host()))
}

/// What follows `base` in `target`, if that begins with all of its segments.
pub fn below<'a>(base: &str, target: &'a str) -> Option<&'a str> {
    target.strip_prefix(base.trim_end_matches('/')).filter(|rest| rest.is_empty() || rest.starts_with(['/', '?', '#']))
}

/// Whether some server could find a `.` or `..` segment in the path, however it decodes and splits it.
pub fn may_climb(path: &str) -> bool {
    let once: Vec<u8> = percent_decode(path.as_bytes()).collect();
    let twice: Vec<u8> = percent_decode(&once).collect();
    let mut segments = twice.split(|byte| matches!(byte, b'/' | b'\\'));
    segments.any(|segment| matches!(segment, [b'.'] | [b'.', b'.'] | [b'.', b';', ..] | [b'.', b'.', b';', ..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dot_segments_are_found_in_any_spelling() {
        for path in ["/..", "/a/./b", "/%2e%2E/a", "/a/.%2e", "/a%2F..%2Fb", "/..%5Ca", "/%252e%252e/", "/..;x/a"] {
            assert!(may_climb(path), "{path}");
        }
        for path in ["/", "/.github", "/a...b", "/a/...", "/v1.2/a..", "/a%2Fb"] {
            assert!(!may_climb(path), "{path}");
        }
    }

    #[test]
    fn a_host_leads_to_the_api_with_the_longest_path() {
        let toml = "[api.rest]\npreset = 'github'\nurl = 'http://127.0.0.1:9/v3'\n\
                    [api.graph]\npreset = 'github-graphql'\n[caller.c]";
        let config = Config::parse(toml, "eke.toml".as_ref()).unwrap();
        for (host, target, expected) in [
            ("api.github.com", "/user?a=1", Some((0, "/user?a=1"))),
            ("API.github.com:443", "/graphql", Some((1, ""))),
            ("api.github.com", "/graphqlx", Some((0, "/graphqlx"))),
            ("127.0.0.1:9", "/v3/user", Some((0, "/user"))),
            ("127.0.0.1:9", "/v30", None),
            ("127.0.0.1", "/v3/user", None),
            ("api.github.com:8443", "/user", None),
        ] {
            assert_eq!(
                by_host(&config, &config.callers[0], &host.parse().unwrap(), target),
                expected,
                "{host}{target}"
            );
        }
    }
}
