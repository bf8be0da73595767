//! An account is blamed for what fails on it and succeeds elsewhere, and for nothing else.

use crate::support::scene::*;
use crate::support::*;

fn used(scene: &Scene, account: &str) -> usize {
    scene.vendor.requests().iter().filter(|seen| seen.token() == format!("token-{account}")).count()
}

#[test]
fn a_broken_account_is_held_and_the_others_do_all_the_work() {
    for (status, source) in [(403, SINGLE), (500, SINGLE), (404, BATCH), (500, BATCH)] {
        let scene =
            Scene::pooled(&["a", "b"], ("batch = 5\nconcurrency = 2", source), move |seen| match seen.token() {
                "token-b" => Reply::status(status),
                _ => answer(seen),
            });
        scene.enqueue(&keys(100)).once().ok();
        assert_eq!((scene.count("items"), scene.count("failures")), (100, 0), "{status}");
        assert_eq!(scene.rows("SELECT target FROM holds"), json!([["x/b"]]), "{status}");
        assert!(used(&scene, "b") <= 3, "{status}: {}", used(&scene, "b"));
    }
}

#[test]
fn a_held_account_is_probed_after_a_minute_and_comes_back() {
    let scene = Scene::pooled(&["a", "b"], ("batch = 1\nconcurrency = 2", BATCH), |seen| {
        match (seen.token(), seen.keys()[0].as_str() < "k0020") {
            ("token-b", true) => Reply::status(403),
            _ => answer(seen),
        }
    });
    let keys = keys(40);
    scene.enqueue(&keys[..20]).once().ok();
    scene.assert_held("x/b", Some(MINUTE), "convicted");
    let before = used(&scene, "b");
    scene.enqueue(&keys[20..]).once_after(2 * MINUTE).ok();
    assert!(used(&scene, "b") > before + 1);
    assert_eq!(scene.count("items"), 40);
}

#[test]
fn bad_keys_hold_no_account_and_fail_only_after_both_accounts_have_rejected_them() {
    for status in [401, 403] {
        let scene = Scene::pooled(&["a", "b"], ("", SINGLE), move |seen| match seen.key().as_str() {
            "k0005" | "k0006" => Reply::status(status),
            _ => answer(seen),
        });
        scene.enqueue(&keys(300)).once().exits(1);
        assert_eq!(scene.rows("SELECT key FROM failures"), json!([["k0005"], ["k0006"]]), "{status}");
        assert_eq!((scene.count("items"), scene.count("holds")), (298, 0), "{status}");
        let tries = scene.vendor.requests().into_iter().filter(|seen| seen.key() == "k0005");
        let tokens: std::collections::BTreeSet<_> = tries.map(|seen| seen.token().to_owned()).collect();
        assert_eq!(tokens.len(), 2, "{status}");
    }
}

#[test]
fn one_key_that_gets_a_401_does_not_stop_its_batch() {
    let scene = Scene::pooled(&["me"], ("", BATCH), |seen| match seen.keys().contains(&"k0042".into()) {
        true => Reply::status(401),
        false => answer(seen),
    });
    scene.enqueue(&keys(100)).once().exits(1);
    assert_eq!((scene.count("items"), scene.count("failures"), scene.count("holds")), (99, 1, 0));
}

#[test]
fn a_refused_call_holds_back_only_itself_however_often_it_is_repeated() {
    let scene = Scene::pooled(&["a", "b"], ("", SINGLE), |seen| match seen.path.as_str() {
        "/admin" => Reply::status(401),
        _ => answer(seen),
    });
    for _ in 0..3 {
        scene.eke(&["call", "x", "/admin"]).exits(1);
    }
    assert_eq!(scene.vendor.count(), 2);
    scene.get(&["a"]).ok();
}

#[test]
fn a_page_that_one_account_is_forbidden_goes_to_another() {
    let scene = Scene::pooled(&["a", "b"], ("", "download.path = '/all'"), |seen| match seen.token() {
        "token-a" => Reply::status(403),
        _ => Reply::json(json!([{ "id": 1 }])),
    });
    scene.eke(&["download", "things"]).ok();
    assert_eq!(scene.outcomes(), ["rejected", "ok"]);
}

#[test]
fn several_batches_that_each_hold_a_key_with_a_401_hold_no_account_and_cost_few_requests() {
    for accounts in [&["a"][..], &["a", "b"]] {
        let is_bad = |key: &String| ["k0007", "k0130", "k0144", "k0261", "k0298"].contains(&key.as_str());
        let scene = Scene::pooled(accounts, ("", BATCH), move |seen| match seen.keys().iter().any(is_bad) {
            true => Reply::status(401),
            false => answer(seen),
        });
        scene.enqueue(&["first"]).once().ok();
        scene.enqueue(&keys(300)).once().exits(1);
        assert_eq!((scene.count("items"), scene.count("failures")), (296, 5));
        assert_eq!(scene.rows("SELECT target, reason FROM holds"), json!([]));
        assert!(scene.vendor.count() < 130, "{:?}", scene.sizes());
    }
}

#[test]
fn a_source_that_needs_other_rights_is_suspended_and_holds_no_account() {
    for has_other_work in [true, false] {
        let sources = format!("{SINGLE}\n[source.premium]\napi = 'x'\nlookup.path = '/premium/{{key}}'");
        let scene = Scene::pooled(&["me"], ("", &sources), |seen| match seen.path.starts_with("/premium") {
            true => Reply::status(402),
            false => answer(seen),
        });
        scene.get(&["first"]).ok();
        scene.write("keys", keys(100).join("\n"));
        scene.eke(&["enqueue", "premium", "--file", "keys"]).ok();
        if has_other_work {
            scene.enqueue(&keys(100));
        }
        scene.once().exits(1);
        assert_eq!(scene.rows("SELECT target, kind FROM holds"), json!([["premium", "suspended"]]), "{has_other_work}");
        assert_eq!((scene.count("items"), scene.count("failures")), (if has_other_work { 101 } else { 1 }, 0));
    }
}
