use std::process::Command;

use crate::support::*;

const CONFIG: &str = r#"
    api.github = { preset = "github", url = "{url}" }
    api.first = { preset = "openai", url = "{url}", account.me.token_env = "OPENAI_API_KEY" }
    api."it's" = { preset = "openai", url = "{url}" }
    api.codex = { preset = "codex", url = "{url}" }
    caller.bot = {}
    caller.narrow.apis = ["github"]
"#;

fn project(url: &str) -> Project {
    let project = Project::new(url, CONFIG);
    let own = project.path("own-gh");
    project.env("GH_CONFIG_DIR", own.to_str().unwrap()).env("OPENAI_API_KEY", "vendor-token")
}

/// What a shell has in a variable after it has applied the lines.
fn applied(lines: &str, variable: &str) -> String {
    let script = format!("{lines}\nprintf %s \"${variable}\"");
    String::from_utf8(Command::new("sh").env_clear().args(["-c", &script]).output().unwrap().stdout).unwrap()
}

#[test]
fn a_shell_gets_the_key_and_the_address_of_a_worker_that_is_just_starting() {
    let project = project(&closed_url());
    let _worker = project.spawn(&["run", "--listen", "0"]);
    let printed = project.eke(&["connect", "bot"]).ok();
    let json = project.eke(&["connect", "bot", "--json"]).ok().lines().remove(0);
    let url = json["urls"]["first"].as_str().unwrap();
    assert!(url.starts_with("http://127.0.0.1:") && url.ends_with("/api/first") && !url.contains(":0/"), "{url}");
    assert_eq!(json["key"], project.read("eke.callers/bot.key").trim());
    assert_eq!(applied(&printed.stdout, "OPENAI_BASE_URL"), url);
    assert_eq!(json["key"], applied(&printed.stdout, "OPENAI_API_KEY"));
    assert_eq!(json["key"], applied(&printed.stdout, "GH_TOKEN"));
    for note in ["OPENAI_BASE_URL is set for another api", "model_provider = \"eke\"", "start workers elsewhere"] {
        assert!(printed.stderr.contains(note), "{note}: {}", printed.stderr);
    }
    let second = project.eke(&["connect", "bot", "it's"]).ok();
    assert_eq!(json["urls"]["it's"], applied(&second.stdout, "OPENAI_BASE_URL"));
    assert_eq!(applied(&second.stdout, "GH_TOKEN"), "");
}

#[test]
fn gh_gets_the_users_settings_with_the_socket_and_without_their_tokens() {
    let project = project(&closed_url());
    let config =
        "editor: vim\nhttp_unix_socket:\naliases: {user: api user}\nhosts:\n  github.com: {oauth_token: s3cr3t}\n";
    project.write("own-gh/config.yml", config);
    project
        .write("own-gh/hosts.yml", "github.com:\n  git_protocol: ssh\n  users:\n    me:\n      oauth_token: s3cr3t\n");
    let _worker = project.spawn(&["run"]);
    let printed = project.eke(&["connect", "bot"]).ok();
    let folder = applied(&printed.stdout, "GH_CONFIG_DIR");
    let copy = ["config.yml", "hosts.yml"].map(|name| project.read(&format!("{folder}/{name}"))).concat();
    for kept in ["editor: vim", "user: api user", "git_protocol: ssh", "eke.db-gateway"] {
        assert_eq!(copy.matches(kept).count(), 1, "{kept}: {copy}");
    }
    assert!(!copy.contains("s3cr3t") && copy.matches("http_unix_socket").count() == 1, "{copy}");
    assert_eq!(project.read("own-gh/config.yml"), config);
    // With no address to send it to, an SDK would show the key to the vendor.
    assert!(applied(&printed.stdout, "OPENAI_API_KEY").is_empty() && printed.stderr.contains("--listen"));
}

#[test]
fn what_cannot_be_connected_prints_nothing() {
    let project = project(&closed_url());
    for (arguments, code, expected) in [
        (&["connect", "bto"][..], 2, "did you mean \"bot\""),
        (&["connect", "narrow", "codex"], 2, "may not use the api codex"),
        (&["connect", "bot"], 75, "no gateway is running"),
    ] {
        let output = project.eke(arguments);
        assert!(
            output.code == code && output.stdout.is_empty() && output.stderr.contains(expected),
            "{}",
            output.stderr
        );
    }
}

#[test]
fn a_command_in_a_connected_shell_does_not_take_the_key_for_the_vendors_token() {
    let vendor = Vendor::start(|_| Reply::json(json!({})));
    let project = project(&vendor.url());
    project.eke(&["check"]).ok();
    let key = project.read("eke.callers/bot.key");
    let output = project.command(&["call", "first", "/models"]).env("OPENAI_API_KEY", key.trim()).run();
    assert!(output.stderr.contains("a caller's key") && vendor.count() == 0, "{}", output.stderr);
}

#[test]
fn the_address_works_for_an_api_whose_name_needs_escaping() {
    let vendor = Vendor::start(|_| Reply::json(json!({})).header("location", "/next"));
    let project = Project::new(&vendor.url(), "api.'café 1'.url = '{url}'\ncaller.bot = {}");
    let _worker = project.spawn(&["run", "--listen", "0"]);
    let directions = project.eke(&["connect", "bot", "--json"]).ok().json();
    let (url, key) = (directions["urls"]["café 1"].as_str().unwrap(), directions["key"].as_str().unwrap());
    let agent = ureq::Agent::config_builder().proxy(None).build().new_agent();
    let response = agent.get(format!("{url}/things")).header("x-api-key", key).call().unwrap();
    assert_eq!(response.headers()["location"], format!("{url}/next"));
    assert_eq!(vendor.count(), 1);
}
