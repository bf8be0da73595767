//! A key is missing only if the answer cannot have been cut, and the source still finds other keys.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use crate::support::scene::*;
use crate::support::*;

fn only(seen: &Seen, exists: impl Fn(usize) -> bool, cap: usize) -> Reply {
    let found = seen.keys().into_iter().filter(|key| exists(key[1..].parse().unwrap())).take(cap);
    match (found.map(|key| json!({ "id": key })).collect::<Vec<_>>(), seen.param("ids")) {
        (items, Some(_)) => Reply::json(items.into()),
        (items, None) => items.into_iter().next().map_or(Reply::status(404), Reply::json),
    }
}

fn found(scene: &Scene) -> usize {
    scene.count("items WHERE status = 'found'")
}

#[test]
fn a_cap_is_learnt_and_no_key_beyond_it_is_called_missing() {
    let scene = Scene::new("", BATCH, |seen| only(seen, |key| key % 7 != 0, 20));
    scene.enqueue(&keys(700)).once().ok();
    assert_eq!((found(&scene), scene.count("items")), (600, 700));
    assert!(scene.vendor.count() <= 45, "{:?}", scene.sizes());
}

#[test]
fn an_empty_answer_does_not_show_that_a_smaller_one_is_whole() {
    let scene = Scene::new("", BATCH, |seen| only(seen, |key| key >= 100, 20));
    scene.enqueue(&keys(100)).once().ok();
    scene.enqueue(&keys(200)).once().ok();
    assert_eq!((found(&scene), scene.count("items")), (100, 200));
}

#[test]
fn a_source_where_most_keys_are_missing_pays_little_extra() {
    for (source, count, least, most) in [(BATCH, 10_000, 100, 103), (SINGLE, 1000, 1000, 1003)] {
        let scene = Scene::new("", source, |seen| only(seen, |key| key % 50 == 0, 100));
        scene.enqueue(&keys(count)).once().ok();
        assert_eq!((found(&scene), scene.count("items")), (count / 50, count));
        assert!((least..=most).contains(&scene.vendor.count()), "{}", scene.vendor.count());
    }
}

#[test]
fn what_a_source_pays_to_learn_that_its_answers_are_whole_it_pays_only_once() {
    let scene = Scene::new("", BATCH, |seen| only(seen, |key| key % 50 == 0, 100));
    scene.enqueue(&keys(1000)).once().ok();
    let before = scene.vendor.count();
    scene.enqueue(&keys(10_000)).once().ok();
    assert_eq!(scene.vendor.count() - before, 90);
}

#[test]
fn a_source_that_loses_every_key_is_suspended_with_its_items_found_until_it_is_resumed() {
    for is_edited in [false, true] {
        let is_gone = Arc::new(AtomicBool::new(false));
        let flag = is_gone.clone();
        let scene = Scene::new("rate = '1000/s'", SINGLE, move |seen| only(seen, |_| !flag.load(SeqCst), 1));
        scene.get(&keys(200)).ok();
        is_gone.store(true, SeqCst);
        if is_edited {
            scene.configure(&config("", "lookup.path = '/thigs/{key}'"));
        }
        scene.enqueue(&keys(600)[200..]).after(2 * HOUR, &["get", "things", "k0001", "k0002"]).ok();
        scene.once_after(2 * HOUR).exits(1).says("suspended");
        assert_eq!((found(&scene), scene.count("items"), scene.count("queue")), (200, 200, 402));
        assert!(scene.vendor.count() < 200 + 150, "{}", scene.vendor.count());

        let before = scene.vendor.count();
        scene.once_after(3 * HOUR).exits(1);
        assert_eq!((scene.vendor.count(), found(&scene)), (before + 1, 200));

        scene.eke(&["resume", "things"]).ok();
        scene.once_after(3 * HOUR).ok();
        assert_eq!((found(&scene), scene.count("items")), (198, 600));
    }
}

#[test]
fn a_suspended_source_goes_on_when_its_keys_are_found_again() {
    let is_gone = Arc::new(AtomicBool::new(false));
    let flag = is_gone.clone();
    let scene = Scene::new("", SINGLE, move |seen| only(seen, |_| !flag.load(SeqCst), 1));
    scene.get(&keys(5)).ok();
    is_gone.store(true, SeqCst);
    scene.enqueue(&keys(200)).once().exits(1);
    is_gone.store(false, SeqCst);
    scene.once_after(2 * MINUTE).ok();
    assert_eq!(found(&scene), 200);
}

#[test]
fn a_source_that_has_never_found_a_key_is_suspended_after_500() {
    let scene = Scene::new("concurrency = 1", BATCH, |seen| only(seen, |_| false, 100));
    scene.enqueue(&keys(2000)).once().exits(1).says("never found");
    assert_eq!(scene.count("items"), 500);
    scene.eke(&["resume", "things"]).ok();
    scene.once().ok();
    assert_eq!((scene.count("items"), scene.vendor.count()), (2000, 20));
}

#[test]
fn one_item_that_was_deleted_is_missing_after_one_request() {
    let scene = Scene::new("", SINGLE, |seen| if seen.index < 5 { answer(seen) } else { Reply::status(404) });
    scene.get(&keys(5)).ok();
    assert_eq!(scene.after(2 * HOUR, &["get", "things", "k0001"]).ok().each("status"), json!(["missing"]));
    assert_eq!(scene.vendor.count(), 6);
}

#[test]
fn a_vendor_that_cuts_answers_at_varying_sizes_leaves_no_key_missing() {
    let scene = Scene::new("", BATCH, |seen| {
        let first: usize = seen.keys()[0][1..].parse().unwrap();
        only(seen, |_| true, 60 - first * 7 % 41)
    });
    scene.enqueue(&keys(1000)).once().ok();
    assert_eq!(found(&scene), 1000);
}

#[test]
fn an_answer_that_names_a_next_page_is_cut_though_a_larger_one_has_come() {
    let scene = Scene::new("concurrency = 1", &format!("{BATCH}\nlookup.items = '$.data'"), |seen| {
        let size = if seen.keys()[0] == "k0100" { 20 } else { 100 };
        let items: Vec<_> = seen.keys().into_iter().take(size).map(|key| json!({ "id": key })).collect();
        Reply::json(json!({ "data": items, "has_more": size == 20 }))
    });
    scene.enqueue(&keys(200)).once().ok();
    assert_eq!(found(&scene), 200);
}

#[test]
fn an_account_that_cannot_see_the_keys_is_held_and_its_answers_are_taken_back() {
    for source in [SINGLE, BATCH] {
        let scene = Scene::pooled(&["a", "b"], ("concurrency = 1\nbatch = 5", source), |seen| {
            only(seen, |key| key % 10 != 9 && seen.token() == "token-a", 100)
        });
        scene.enqueue(&keys(100)).once().ok();
        assert_eq!((found(&scene), scene.count("items")), (90, 100));
        scene.assert_held("x/b", Some(MINUTE), "it lacks access");

        // Its probe is a key that is known to exist, so no new key turns missing on it.
        scene.enqueue(&keys(200)).once_after(2 * MINUTE).ok();
        assert_eq!(found(&scene), 180);
    }
}

#[test]
fn a_queue_that_turns_missing_all_at_once_is_checked_after_its_last_key() {
    let is_gone = Arc::new(AtomicBool::new(false));
    let flag = is_gone.clone();
    let scene = Scene::new("", SINGLE, move |seen| only(seen, |_| !flag.load(SeqCst), 1));
    scene.enqueue(&keys(20)).once().ok();
    is_gone.store(true, SeqCst);
    scene.write("keys", keys(20).join("\n"));
    scene.eke(&["enqueue", "things", "--force", "--file", "keys"]).ok();
    scene.once().exits(1).says("suspended");
    assert_eq!(found(&scene), 20);
}
