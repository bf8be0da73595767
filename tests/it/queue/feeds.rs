//! `import` and `export`.

use std::collections::BTreeMap;

use super::*;

#[test]
fn an_import_answers_jobs_at_no_cost_and_by_its_classes() {
    for feed in ["id,score\na,90\nb,5\n", "{\"id\":\"a\",\"score\":90}\n{\"id\":\"b\",\"score\":5}\n"] {
        let vendor = Vendor::start(answer);
        let project = things(&vendor, r#"class = [{ json = "$.score", at_least = 75, ttl = "1d" }]"#, SINGLE);
        now(&project).enqueue(&["a", "b", "c"]).eke("import", &["-"], feed).ok();
        now(&project).drain();
        assert_eq!(At(&project, "2h").get(&["a"]).ok().json()["body"], json!({ "id": "a", "score": 90 }));
        At(&project, "2h").get(&["b"]).ok();
        assert_eq!(vendor.keys(), ["c", "b"], "{feed}");
    }
}

#[test]
fn answers_to_a_run_of_jobs_leave_the_job_between_them_and_one_for_later() {
    for later in ["k00012", "k00030"] {
        let project = Project::new(&closed_url(), &config("", "", SINGLE));
        let keys: Vec<String> = (0..30).map(|number| format!("k{number:05}")).collect();
        now(&project).eke("enqueue", &["--at", "2100-01-01", later], "").ok();
        let due = keys.iter().filter(|key| *key != later).map(String::as_str);
        now(&project).enqueue(&Vec::from_iter(due.chain(["k00020a"])));
        let (first, second) = keys.split_at(15);
        for feed in [first, second] {
            now(&project).eke("import", &["-"], &format!("id\n{}", feed.join("\n"))).ok();
        }
        let mut expected = [later, "k00020a"];
        expected.sort_unstable();
        assert_eq!(queued(&project), expected);
    }
}

#[test]
fn a_feed_with_a_bad_row_names_the_line_and_imports_nothing() {
    let project = Project::new(&closed_url(), &config("", "", SINGLE));
    now(&project).enqueue(&["k00001"]);
    let long = format!("id\n{}a,b\n", numbered("k", 20_000));
    for (feed, line) in [
        ("id,score\nk00001,1\nb\n", "line 3"),
        ("id,score\nk00001,1\n,2\n", "line 3"),
        ("{\"id\":\"k00001\"}\n{\"id\":\n", "line 2"),
        ("{\"id\":\"k00001\"}\n\n{\"name\":\"b\"}\n", "line 3"),
        (&long, "line 20002"),
    ] {
        now(&project).eke("import", &["-"], feed).exits(2).says(line);
        assert_eq!((project.sql("SELECT count(*) FROM items"), queued(&project)), (0, vec!["k00001".into()]));
    }
}

#[test]
fn a_mirror_that_follows_the_feed_misses_no_change() {
    // From one answer to the next an item stays as it is, changes, or goes missing.
    let vendor = Vendor::start(|seen| {
        let keys = seen.keys().into_iter().enumerate().filter(|(place, _)| (place + seen.index) % 7 != 0);
        Reply::json(keys.map(|(_, key)| json!({ "id": key, "version": seen.index / 9 })).collect())
    });
    let config = config("", "ttl = \"20ms\"\nrefresh = \"1h\"", &format!("{BATCHED}\nbatch = 10"));
    let project = Project::new(&vendor.url(), &config);
    now(&project).enqueue_lines(&numbered("k", 60));

    let (mut mirror, mut seq) = (BTreeMap::new(), 0);
    let mut follow = || {
        for line in now(&project).eke("export", &["--after", &seq.to_string()], "").ok().lines() {
            assert!(line["seq"].as_i64().unwrap() > seq);
            seq = line["seq"].as_i64().unwrap();
            mirror.insert(line["key"].to_string(), json!([line["key"], line["status"], line["body"].to_string()]));
        }
    };
    let worker = project.spawn(&["run"]);
    wait_until(|| {
        now(&project).eke("import", &["-"], &format!("id,version\nk00007,{}\n", vendor.count())).ok();
        follow();
        vendor.count() > 60
    });
    worker.terminate().ok();
    follow();
    let items = project.rows("SELECT key, status, coalesce(body, 'null') FROM items ORDER BY key");
    assert_eq!(mirror.into_values().collect::<Value>(), items);
    assert_eq!(now(&project).eke("export", &["--after", &seq.to_string()], "").ok().stdout, "");
}

#[test]
fn exported_csv_holds_no_formula() {
    let project = Project::new(&closed_url(), &config("", "", SINGLE));
    let keys = ["+1", "-2+3", "=HYPERLINK(\"x\")", "@SUM(A1)", "a,\"b\"\nc"];
    let feed: String = keys.iter().map(|key| format!("{}\n", json!({ "id": key }))).collect();
    now(&project).eke("import", &["-"], &feed).ok();
    let text = now(&project).eke("export", &["--format", "csv"], "").ok().stdout;
    let rows: Vec<csv::StringRecord> =
        csv::Reader::from_reader(text.as_bytes()).records().map(Result::unwrap).collect();
    let cells: Vec<_> = rows.iter().map(|row| &row[1]).collect();
    assert_eq!(cells, ["'+1", "'-2+3", "'=HYPERLINK(\"x\")", "'@SUM(A1)", "a,\"b\"\nc"]);
    assert_eq!(rows[4].iter().next_back(), feed.lines().last());
}
