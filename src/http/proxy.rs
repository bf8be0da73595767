//! Chooses the proxy for a URL: the api's own, or else the one that the environment names, by curl's rules.

use std::net::IpAddr;

use ipnet::IpNet;
use ureq::Proxy;
use url::{Host, Url};

use crate::config::{Api, is_loopback};

/// A token for loopback travels in clear, so it goes to a proxy only if an api on loopback names one.
pub fn for_url(api: &Api, url: &Url) -> Result<Option<Proxy>, String> {
    let proxy = match &api.proxy {
        Some(address) if is_local(&api.url) || !is_local(url) => parse("proxy", address).map(Some),
        _ => by_default(url),
    };
    proxy.map_err(|cause| format!("api {}: {cause}", api.name))
}

/// The proxy that the environment names for this URL. A local URL has none.
pub fn by_default(url: &Url) -> Result<Option<Proxy>, String> {
    let named = from_environment(url, |name| std::env::var(name).ok()).filter(|_| !is_local(url));
    named.map(|(variable, address)| parse(&variable, &address)).transpose()
}

/// The error leaves the address out, since it may hold a password.
fn parse(setting: &str, address: &str) -> Result<Proxy, String> {
    Proxy::new(address).map_err(|_| format!("{setting} is not valid; write it like http://HOST:PORT"))
}

/// The variable that applies, and its value.
fn from_environment(url: &Url, lookup: impl Fn(&str) -> Option<String>) -> Option<(String, String)> {
    let variable = |name: &str| {
        let mut spellings = [name.to_owned(), name.to_uppercase()].into_iter();
        spellings.find_map(|name| lookup(&name).filter(|value| !value.is_empty()).map(|value| (name, value)))
    };
    let host = url.host()?;
    if variable("no_proxy").is_some_and(|(_, list)| list.split([',', ' ']).any(|entry| covers(entry, &host))) {
        return None;
    }
    variable(&format!("{}_proxy", url.scheme())).or_else(|| variable("all_proxy"))
}

/// An entry of `NO_PROXY` is `*`, a domain with all that is under it, an address, or a network such as `10.0.0.0/8`.
fn covers(entry: &str, host: &Host<&str>) -> bool {
    let holds = |address: IpAddr| match entry.parse::<IpNet>() {
        Ok(network) => network.contains(&address),
        Err(_) => entry.trim_matches(['[', ']']).parse() == Ok(address),
    };
    match *host {
        _ if entry == "*" => true,
        Host::Ipv4(address) => holds(address.into()),
        Host::Ipv6(address) => holds(address.into()),
        Host::Domain(name) => is_within(name, &entry.trim_matches(['*', '.']).to_ascii_lowercase()),
    }
}

/// Names under `localhost` count too, since resolvers commonly keep them on this machine.
fn is_local(url: &Url) -> bool {
    is_loopback(url) || url.domain().is_some_and(|name| is_within(name, "localhost"))
}

fn is_within(name: &str, domain: &str) -> bool {
    name.trim_end_matches('.').strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(url: &str, environment: &[(&str, &str)]) -> Option<String> {
        let lookup = |name: &str| environment.iter().find(|(set, _)| *set == name).map(|(_, value)| value.to_string());
        from_environment(&url.parse().unwrap(), lookup).map(|(_, address)| address)
    }

    #[test]
    fn the_variable_goes_by_the_scheme() {
        for (scheme, environment, expected) in [
            ("http", &[("https_proxy", "a")][..], None),
            ("https", &[("HTTP_PROXY", "a")], None),
            ("http", &[("HTTPS_PROXY", "a"), ("HTTP_PROXY", "b")], Some("b")),
            ("https", &[("ALL_PROXY", "a"), ("HTTPS_PROXY", "b")], Some("b")),
            ("https", &[("HTTPS_PROXY", "a"), ("https_proxy", "b")], Some("b")),
            ("https", &[("https_proxy", ""), ("ALL_PROXY", "a")], Some("a")),
        ] {
            let url = format!("{scheme}://api.example.com");
            assert_eq!(chosen(&url, environment).as_deref(), expected, "{scheme} with {environment:?}");
        }
    }

    #[test]
    fn no_proxy_covers_subdomains_and_networks() {
        for (host, list, is_direct) in [
            ("api.example.com", "example.com", true),
            ("example.com", ".example.com", true),
            ("api.example.com.", "other.test, *.Example.com", true),
            ("api.example.com", "*", true),
            ("notexample.com", "example.com", false),
            ("example.com", "api.example.com,,", false),
            ("192.0.2.7", "192.0.2.0/24", true),
            ("192.0.2.7", "2.7,192.0.2.70", false),
            ("[2001:db8::1]", "2001:db8::1", true),
        ] {
            let proxy = chosen(&format!("https://{host}"), &[("https_proxy", "a"), ("NO_PROXY", list)]);
            assert_eq!(proxy.is_none(), is_direct, "{host} with {list}");
        }
    }
}
