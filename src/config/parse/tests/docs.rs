use super::super::{
    KEYS, account, api, caller, connect, gateway, lineage, login, metering, notify, paging, partition, placeholders,
    reader, request, secret, since, source, window,
};
use super::{load, parse};
use crate::config::presets;

const CONFIG: &str = include_str!("../../../../docs/config.md");
const CREDENTIALS: &str = include_str!("../../../../docs/credentials.md");
const GATEWAY: &str = include_str!("../../../../docs/gateway-reference.md");
const PRESETS: &str = include_str!("../../../../docs/presets.md");

#[test]
fn every_example_loads() {
    for page in [CONFIG, GATEWAY, PRESETS] {
        let examples: Vec<_> = page.split("```toml").skip(1).map(|rest| rest.split_once("```").unwrap().0).collect();
        assert!(!examples.is_empty() && examples.iter().all(|example| !load(example).apis.is_empty()));
    }
    assert!(CONFIG.contains(&parse("[api.vendor]\n\nconcurency = 1").unwrap_err().0));
}

#[test]
fn every_key_and_placeholder_is_documented() {
    let accounts = [account::KEYS, account::TOKEN_KEYS, account::AUTH_KEYS, secret::SOURCE_KEYS];
    let logins = [login::KEYS, login::JWT_KEYS, login::OAUTH_KEYS];
    let apis = [KEYS, api::KEYS, api::RULE_KEYS, window::KEYS, reader::KEYS, reader::TESTS, reader::COST_KEYS];
    let sources = [source::KEYS, source::LOOKUP_KEYS, source::DOWNLOAD_KEYS, paging::KEYS, since::KEYS, request::KEYS];
    for key in [
        accounts.concat(),
        logins.concat(),
        apis.concat(),
        sources.concat(),
        [
            metering::KEYS,
            metering::METER_KEYS,
            caller::KEYS,
            gateway::PAGE_KEYS,
            connect::KEYS,
            connect::FOLDER_KEYS,
            connect::FILE_KEYS,
            lineage::KEYS,
            gateway::KEYS,
            notify::KEYS,
            partition::KEYS,
        ]
        .concat(),
    ]
    .concat()
    {
        let forms = [format!("`{key}`"), format!("{key}.NAME]`"), format!("`{key}.NAME`"), format!(".{key}]]`")];
        assert!(forms.iter().any(|form| CONFIG.contains(form) || CREDENTIALS.contains(form)), "{key}");
    }
    for key in [gateway::STREAM_KEYS, gateway::REFUSAL_KEYS].concat() {
        assert!(GATEWAY.contains(&format!("`{key}`")), "{key}");
    }
    for (name, _) in placeholders::NAMES {
        assert!(CONFIG.contains(&format!("`{{{name}}}`")), "{name}");
    }
}

#[test]
fn every_preset_is_listed_with_its_rate_and_windows() {
    for name in presets::NAMES {
        let row = PRESETS.lines().find(|line| line.starts_with(&format!("| `{name}` |"))).expect(name);
        let api = &load(&format!("[api.a]\npreset = '{name}'\nurl = 'http://127.0.0.1'")).apis[0];
        assert_eq!(row.split(['|', ',']).nth(2).unwrap().parse().ok(), api.rate, "{name}");
        assert!(api.windows.iter().all(|window| row.contains(&format!("`{}`", window.name))), "{name}");
    }
}
