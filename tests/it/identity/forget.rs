use super::*;

fn mirror() -> Scene {
    let scene = Scene::new("", ORDERS, orders);
    scene.eke(&["download", "things", "berlin"]).ok();
    scene.eke(&["download", "things", "paris"]).ok();
    scene
}

#[test]
fn forgotten_items_are_gone_in_the_change_feed_and_their_scopes_download_in_full() {
    for (chosen, gone, passes, full) in [
        ("", json!(["berlin", "shared", "paris"]), 0, [true, true]),
        ("--scope paris", json!(["paris"]), 1, [false, true]),
        ("--scope paris --scope berlin", json!(["paris", "berlin", "shared"]), 0, [true, true]),
        ("berlin unknown", json!(["berlin"]), 2, [true, false]),
    ] {
        let scene = mirror();
        let seq: i64 = scene.sql("SELECT max(seq) FROM items");
        let arguments: Vec<_> = ["forget", "things", "--json"].into_iter().chain(chosen.split_whitespace()).collect();
        assert_eq!(scene.eke(&arguments).ok().json()["items"], gone.as_array().unwrap().len(), "{chosen}");
        assert_eq!(scene.eke(&arguments).ok().json()["items"], 0);
        let feed = scene.eke(&["export", "things", "--after", &seq.to_string()]).ok();
        assert_eq!(feed.each("key"), gone, "{chosen}");
        assert!(feed.lines().iter().all(|line| line["status"] == "gone" && line["body"].is_null()));
        assert_eq!(scene.count("downloads"), passes, "{chosen}");
        for (scope, is_full) in ["berlin", "paris"].into_iter().zip(full) {
            scene.after(DAY, &["download", "things", scope]).ok();
            assert_eq!(scene.vendor.requests().pop().unwrap().param("since").is_none(), is_full, "{chosen}: {scope}");
        }
        assert_eq!(scene.count("items WHERE status = 'found'"), 3, "{chosen}");
    }
}

#[test]
fn a_forgotten_key_has_no_answer_and_is_not_refreshed() {
    let scene = Scene::new("", &format!("{SINGLE}\nrefresh = '1d'"), |seen| answer(seen).header("etag", "\"1\""));
    scene.get(&["a", "b"]).ok();
    scene.eke(&["forget", "things", "a"]).ok();
    assert_eq!(scene.rows("SELECT key FROM queue"), json!([["b"]]));
    assert_eq!(
        scene.eke(&["get", "things", "a", "b", "--cached"]).exits(75).each("status"),
        json!(["pending", "found"])
    );
    assert_eq!(scene.get(&["a"]).ok().json()["status"], "found");
    assert_eq!(scene.vendor.requests()[2].header("if-none-match"), None);
}

#[test]
fn a_source_that_is_forgotten_in_parts_beside_a_worker_loses_every_item_once() {
    let scene = Scene::new("", SINGLE, answer);
    scene.write("feed.jsonl", String::from_iter((0..12_000).map(|id| format!("{{\"id\":{id}}}\n"))));
    scene.eke(&["import", "things", "feed.jsonl"]).ok();
    let worker = scene.spawn(&["run"]);
    wait_until(|| worker.stderr().contains("working on"));
    assert_eq!(scene.eke(&["forget", "things", "--json"]).ok().json()["items"], 12_000);
    assert_eq!(scene.count("items WHERE status = 'gone' AND body IS NULL"), 12_000);
}

#[test]
fn keys_and_scopes_are_not_taken_together() {
    let scene = mirror();
    scene.eke(&["forget", "things", "berlin", "--scope", "paris"]).exits(2);
    assert_eq!(scene.count("items WHERE status = 'found'"), 3);
}
