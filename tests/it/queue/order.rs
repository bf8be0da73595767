//! Which job goes next: weights, lanes, waiters, and the turns of sources.

use super::*;

#[test]
fn the_heaviest_first_look_goes_first_and_then_the_oldest() {
    let vendor = Vendor::start(answer);
    let project = things(&vendor, "", SINGLE);
    At(&project, "0").enqueue(&["z-old"]);
    At(&project, "1m").enqueue(&["a-young"]).enqueue(&["heavy", "--weight", "400"]).enqueue(&["some", "--weight", "9"]);
    At(&project, "2m").drain();
    assert_eq!(vendor.keys(), ["heavy", "some", "z-old", "a-young"]);
}

#[test]
fn refreshes_go_by_weight_times_the_root_of_the_time_overdue() {
    let vendor = Vendor::start(answer);
    let project = things(&vendor, "", SINGLE);
    // At ten hours: 1 × √9h, 16 × √2h, 2 × √1h and 40 × √10m.
    let keys = [("long", "0", "1"), ("both", "7h", "16"), ("neither", "8h", "2"), ("heavy", "8h50m", "40")];
    for (key, fetched, _) in keys {
        At(&project, fetched).get(&[key]).ok();
    }
    let later = At(&project, "10h");
    for (key, _, weight) in keys {
        later.enqueue(&[key, "--weight", weight]);
    }
    assert_eq!(project.column::<String>("SELECT DISTINCT lane FROM queue"), ["refresh"]);
    later.drain();
    assert_eq!(vendor.keys()[4..], ["both", "heavy", "long", "neither"]);
}

#[test]
fn saturated_lanes_share_the_keys_and_an_idle_one_lends_its_share() {
    for (api, lookup, batch, first_looks) in [
        ("", BATCHED, "", 120),
        ("", BATCHED, "batch = 7", 120),
        ("", SINGLE, "", 120),
        (r#"first_look = "90%""#, BATCHED, "", 180),
        (r#"first_look = "0%""#, BATCHED, "", 0),
    ] {
        let vendor = Vendor::start(answer);
        let config = config(&format!("{IN_ORDER}\n{api}"), "", &format!("{lookup}\n{batch}"));
        let project = Project::new(&vendor.url(), &config);
        now(&project).eke("import", &["-"], &format!("id\n{}", numbered("old", 200))).ok();
        let later = At(&project, "2h");
        later.enqueue_lines(&(numbered("old", 200) + &numbered("new", 200)));
        later.enqueue(&["old00150", "new00150", "--weight", "50"]).drain();

        let keys = vendor.keys();
        let new = keys[..200].iter().filter(|key| key.starts_with("new")).count();
        assert!(new.abs_diff(first_looks) <= 2, "{api} {batch}: {new} first looks in 200");
        for lane in ["old", "new"] {
            assert_eq!(keys.iter().find(|key| key.starts_with(lane)), Some(&format!("{lane}00150")), "{api} {batch}");
        }
        assert_eq!(keys.len(), 400, "{api} {batch}");
        assert_eq!(vendor.count(), 400_usize.div_ceil(vendor.requests()[0].keys().len()), "batches stay full");
    }
}

#[test]
fn a_hot_key_overtakes_a_backlog() {
    let (vendor, gate) = Gate::vendor(3);
    let project = things(&vendor, "", SINGLE);
    now(&project).enqueue_lines(&numbered("k", 30_000));
    let _worker = project.spawn(&["run"]);
    wait_until(|| vendor.count() == 4);
    project.execute("INSERT INTO enqueue(source, key, weight) VALUES ('things', 'zz-hot', 400)");
    gate.open();
    wait_until(|| vendor.count() > 4);
    assert_eq!(vendor.keys()[4], "zz-hot");
}

#[test]
fn a_waiter_goes_before_the_heaviest_job_of_any_source() {
    let (vendor, gate) = Gate::vendor(0);
    let other = "[source.others]\napi = \"vendor\"\nlookup = { path = \"/others/{key}\" }";
    let project = Project::new(&vendor.url(), &(config(IN_ORDER, "", SINGLE) + other));
    for source in ["things", "others"] {
        project.eke(&["enqueue", source, "a", "b", "c", "--weight", "1000000"]).ok();
    }
    let _worker = project.spawn(&["run"]);
    wait_until(|| vendor.count() == 1);
    let waiter = project.spawn(&["get", "things", "waited"]);
    wait_until(|| queued(&project).contains(&"waited".into()));
    gate.open();
    waiter.wait().ok();
    assert_eq!(vendor.keys()[1], "waited");
}

#[test]
fn thirty_reporters_of_one_key_add_their_weights_and_cause_one_check() {
    let vendor = Vendor::start(answer);
    let project = things(&vendor, "", SINGLE);
    let report = || {
        let reporters: Vec<_> = (0..30).map(|_| project.spawn(&["enqueue", "things", "a", "--weight", "2"])).collect();
        reporters.into_iter().for_each(|reporter| drop(reporter.wait().ok()));
    };
    report();
    assert_eq!(project.rows("SELECT key, lane, weight FROM queue"), json!([["a", "first_look", 60]]));
    let worker = project.spawn(&["run"]);
    report();
    wait_until(|| queued(&project).is_empty());
    worker.terminate().ok();
    assert_eq!(vendor.keys(), ["a"]);
}

#[test]
fn sources_and_downloads_take_turns_by_cost() {
    let vendor = Vendor::start(|seen| match seen.param("page") {
        Some(page) if page == "41" => Reply::json(json!([])),
        Some(page) => Reply::json(json!([{ "id": page }])).delay(ms(5)),
        None => answer(seen).delay(ms(5)),
    });
    let more = r#"
        [source.dear]
        api = "vendor"
        lookup = { path = "/dear/{key}", cost = 4 }
        [source.board]
        api = "vendor"
        download = { path = "/board", query = { page = "{page}" }, cost = 2 }"#;
    let project = Project::new(&vendor.url(), &(config(IN_ORDER, "", SINGLE) + more));
    project.eke(&["download", "board", "--no-wait"]).ok();
    project.command(&["enqueue", "dear", "--file", "-", "--weight", "999"]).stdin(numbered("k", 40)).run().ok();
    now(&project).enqueue_lines(&numbered("k", 60)).drain();

    let sql = "SELECT sum(cost) FROM requests WHERE id <= 35 GROUP BY source";
    let costs: Vec<f64> = project.column(sql);
    assert!(costs.len() == 3 && costs.iter().all(|cost| (cost - 20.0).abs() <= 4.0), "{costs:?}");
}

#[test]
fn a_throttled_key_keeps_its_place() {
    let vendor = Vendor::start(|seen| if seen.index == 0 { Reply::status(429) } else { answer(seen) });
    let project = things(&vendor, "", SINGLE);
    now(&project).enqueue(&["a"]).enqueue(&["b"]).enqueue(&["c"]).drain();
    assert_eq!(project.column::<String>("SELECT key FROM items ORDER BY seq"), ["a", "b", "c"]);
}

#[test]
fn jobs_due_tomorrow_are_not_in_the_way() {
    let vendor = Vendor::start(answer);
    let project = things(&vendor, "", BATCHED);
    now(&project).eke("enqueue", &["--file", "-", "--at", "1d", "--weight", "9"], &numbered("late", 30_000)).ok();
    now(&project).enqueue_lines(&numbered("soon", 100)).drain();
    assert_eq!((vendor.count(), vendor.keys().join("\n") + "\n"), (1, numbered("soon", 100)));
}

#[test]
fn no_pick_scans_or_sorts_the_queue() {
    use eke::budget::Lane::{FirstLook, Refresh};
    use eke::store::Shelf::{Class, NewestRetries, OldestRetries, Waited};

    let project = Project::new(&closed_url(), &config("", "", SINGLE));
    project.eke(&["check"]).ok();
    let database = project.database();
    let ends = |lane| [false, true].map(|is_newest_first| Class { lane, class: 1, is_newest_first });
    for shelf in [FirstLook, Refresh].into_iter().flat_map(ends).chain([Waited, NewestRetries, OldestRetries]) {
        let mut explain = database.prepare(&format!("EXPLAIN QUERY PLAN {}", shelf.query())).unwrap();
        let plan: Vec<String> = explain.raw_query().mapped(|row| row.get(3)).map(Result::unwrap).collect();
        let is_range = |step: &str| step.starts_with("SEARCH") && step.contains(['<', '>']);
        assert!(matches!(&plan[..], [step] if is_range(step)), "{shelf:?}: {plan:?}");
    }
}
