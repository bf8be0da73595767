//! Which headers pass through, and where a client may have put its key.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::header::{ACCEPT_ENCODING, AUTHORIZATION, CONNECTION, CONTENT_LENGTH, EXPECT, HOST, USER_AGENT};
use http::{HeaderMap, HeaderName, HeaderValue, Request};
use memchr::memmem;
use percent_encoding::percent_decode_str;

use crate::config::{Api, Auth, Piece};

const X_API_KEY: HeaderName = HeaderName::from_static("x-api-key");
/// Headers and parameters are searched for a key only if it is this long. A shorter one may be ordinary text.
const MIN_TELLING_KEY: usize = 8;
#[rustfmt::skip]
const HOP_BY_HOP: [&str; 10] = [
    "connection", "keep-alive", "proxy-authenticate", "proxy-authorization", "proxy-connection", "te", "trailer",
    "transfer-encoding", "upgrade", "alt-svc",
];

/// Everything that stands where clients put a key, or where the `auth` of one of these apis says.
pub fn shown_keys<'a>(request: &'a Request<()>, apis: impl Iterator<Item = &'a Api>) -> impl Iterator<Item = Vec<u8>> {
    let texts = |name| request.headers().get_all(name).into_iter().filter_map(|value| value.to_str().ok());
    let authorizations = texts(AUTHORIZATION).flat_map(|line| match line.split_once(' ') {
        Some((scheme, pair)) if scheme.eq_ignore_ascii_case("basic") => {
            let pair = BASE64_STANDARD.decode(pair.trim()).unwrap_or_default();
            pair.splitn(2, |byte| *byte == b':').map(Vec::from).collect()
        }
        Some((_, key)) => vec![key.trim().into()],
        None => vec![line.into()],
    });
    let own = apis.flat_map(move |api| match &api.auth {
        Auth::Header { name, value } => texts(name.clone()).map(|line| within(&value.0, line).into()).collect(),
        Auth::Query { name, value } => {
            let pairs = url::form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes());
            pairs.filter(|(other, _)| other == name).map(|(_, key)| within(&value.0, &key).into()).collect()
        }
        Auth::Basic { .. } | Auth::None => Vec::new(),
    });
    authorizations.chain(texts(X_API_KEY).map(Vec::from)).chain(own)
}

/// The part of `line` that stands for the placeholder of a text such as `Key {token}`.
fn within<'a>(pieces: &[Piece], line: &'a str) -> &'a str {
    fn literal(piece: Option<&Piece>) -> &str {
        if let Some(Piece::Literal(text)) = piece { text } else { "" }
    }
    let line = line.strip_prefix(literal(pieces.first())).unwrap_or(line);
    line.strip_suffix(literal(pieces.last())).unwrap_or(line)
}

/// The client's headers, less its key and all that is about its own connection to eke.
pub fn outbound(headers: &HeaderMap, api: &Api, key: &[u8]) -> HeaderMap {
    // eke asks for an encoding that it can read, since it must scrub the answer.
    let own = [HOST, CONTENT_LENGTH, EXPECT, ACCEPT_ENCODING, AUTHORIZATION, X_API_KEY];
    let mut passed = HeaderMap::with_capacity(headers.len() + 2);
    for (name, value) in headers {
        let is_credential = api.auth.header() == Some(name) || holds(value.as_bytes(), key);
        if !(own.contains(name) || is_credential || is_hop_by_hop(name, headers)) {
            passed.append(name, value.clone());
        }
    }
    passed
}

/// The path and query, less the parameters that hold the client's key.
pub fn without_key(target: &str, api: &Api, key: &[u8]) -> String {
    without_parameters(target, key, |name, _| api.auth.parameter().map(str::as_bytes) == Some(name))
}

/// The path and query, less the parameters that hold `key` or that `is_secret` picks by their name and value.
pub fn without_parameters(target: &str, key: &[u8], is_secret: impl Fn(&[u8], &[u8]) -> bool) -> String {
    let Some((path, query)) = target.split_once('?') else { return target.to_owned() };
    let is_credential = |pair: &str| {
        let pair: Vec<u8> = percent_decode_str(pair).collect();
        let mut parts = pair.splitn(2, |byte| *byte == b'=');
        holds(&pair, key) || is_secret(parts.next().unwrap_or_default(), parts.next().unwrap_or_default())
    };
    match query.split('&').filter(|pair| !is_credential(pair)).collect::<Vec<_>>() {
        pairs if pairs.is_empty() => path.to_owned(),
        pairs => format!("{path}?{}", pairs.join("&")),
    }
}

/// Takes out of a vendor's headers all that is about its connection to eke.
pub fn strip_inbound(headers: &mut HeaderMap) {
    let names: Vec<_> = headers.keys().filter(|name| is_hop_by_hop(name, headers)).cloned().collect();
    names.into_iter().for_each(|name| drop(headers.remove(name)));
}

/// Whether a web page sent the request. Browsers send `Origin` or `Sec-Fetch-Site`; `Sec-Fetch-Mode` is no sign, since
/// Node's `fetch` sends it too.
pub fn is_from_browser(headers: &HeaderMap) -> bool {
    let begins =
        |name, start: &[u8]| headers.get(name).is_some_and(|it: &HeaderValue| it.as_bytes().starts_with(start));
    // Over plain HTTP to another machine a browser may send neither, but it repeats a password that it was once given.
    headers.contains_key("origin")
        || headers.contains_key("sec-fetch-site")
        || begins(AUTHORIZATION, b"Basic ") && begins(USER_AGENT, b"Mozilla/")
}

fn holds(text: &[u8], key: &[u8]) -> bool {
    key.len() >= MIN_TELLING_KEY && text.len() >= key.len() && memmem::find(text, key).is_some()
}

fn is_hop_by_hop(name: &HeaderName, headers: &HeaderMap) -> bool {
    let mut named = headers.get_all(CONNECTION).into_iter().flat_map(|line| line.as_bytes().split(|it| *it == b','));
    HOP_BY_HOP.contains(&name.as_str()) || named.any(|it| it.trim_ascii().eq_ignore_ascii_case(name.as_ref()))
}
