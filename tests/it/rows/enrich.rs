use std::fs;

use super::*;

const LOCATE: &str = "enrich things shops.csv --select lat=$.lat --select lon=$.lon --output located.csv";

/// The lines of a file of 5,000 rows with 1,000 distinct places, each with what `LOCATE` should add to it.
fn shops() -> Vec<(String, String)> {
    let mut lines = vec![("Name;Street;City".to_owned(), ";lat;lon;eke_status".to_owned())];
    for row in 0..5000 {
        let street = format!("Königstraße {}", row * 7 % 1000);
        let found = format!(";{};-1.5;found", street.chars().count());
        lines.push(match row {
            17 => (";;".into(), ";;;".into()),
            18 => (format!("\"=Café; \"\"Zoë\"\"\nupstairs\";\"{street}\" ;Köln"), found),
            _ => (format!("Shop {row};{street};Köln"), found),
        });
    }
    lines
}

#[test]
fn a_large_file_comes_back_as_it_was_and_a_kill_costs_only_what_was_in_flight() {
    let as_typed = |text: String| text.into_bytes();
    let as_a_spreadsheet_saves = |text: String| format!("\u{feff}{}", text.replace('\n', "\r\n")).into_bytes();
    for save in [as_typed, as_a_spreadsheet_saves] {
        let stalls = |seen: &Seen| if (500..504).contains(&seen.index) { Reply::stall() } else { geocode(seen) };
        let (scene, lines) = (Scene::new("concurrency = 4", PLACES, stalls), shops());
        scene.write("shops.csv", save(lines.iter().map(|(own, _)| format!("{own}\n")).collect()));
        let first = scene.spawn(&words(LOCATE));
        wait_until(|| scene.vendor.count() == 504 && scene.count("items") == 500);
        first.kill();
        assert!(!scene.path("located.csv").exists());
        scene.eke(&words(LOCATE)).ok();
        let expected = save(lines.iter().map(|(own, new)| format!("{own}{new}\n")).collect());
        assert!(fs::read(scene.path("located.csv")).unwrap() == expected, "{}", &scene.read("located.csv")[..2000]);
        scene.eke(&words(LOCATE)).ok();
        assert!(fs::read(scene.path("located.csv")).unwrap() == expected);
        assert_eq!(scene.vendor.count(), 1004);
    }
}

#[test]
fn rows_keep_their_order_and_their_own_answers_however_many_and_large() {
    for (rows, keys, padding) in [(70_000, 1009, 0), (40, 31, 200_000)] {
        let scene = Scene::new("", SINGLE, answer);
        let text = |key: usize| format!("of{key}{}", "x".repeat(padding));
        scene.write(
            "feed.csv",
            String::from_iter(
                ["id,text\n".into()].into_iter().chain((0..keys).map(|key| format!("{key},{}\n", text(key)))),
            ),
        );
        scene.eke(&words("import things feed.csv")).ok();
        let (mut input, mut expected) = ("row,id\n".to_owned(), "row,id,text,eke_status\n".to_owned());
        for (row, key) in (0..rows).map(|row| (row, row * 17 % keys)) {
            input += &format!("{row},{key}\n");
            expected += &format!("{row},{key},{},found\n", text(key));
        }
        scene.write("rows.csv", input);
        scene.eke(&words("enrich things rows.csv --column id --select text=$.text --output rows.csv")).ok();
        assert!(scene.read("rows.csv") == expected, "{rows} rows");
        assert_eq!(scene.vendor.count(), 0);
    }
}

#[test]
fn each_form_of_input_gives_the_same_form_of_output() {
    let scene = places();
    let utf16 = |text: &str| Vec::from_iter(format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes));
    let (row, new) = (r#"{"street": " A", "city": "B", "n": 1.10"#, r#","at":" A, B","eke_status":"found"}"#);
    let cases: [(Vec<u8>, Vec<u8>); 6] = [
        (format!("{row} }}\r\n\n{{}}").into(), format!("{row}{new}\n{{\"at\":null,\"eke_status\":\"\"}}\n").into()),
        (r#"[{"street":" A","city":"B"}]"#.into(), format!("[\n{{\"street\":\" A\",\"city\":\"B\"{new}\n]\n").into()),
        (utf16("street\tcity\r\né\tB"), utf16("street\tcity\tat\teke_status\r\né\tB\t\"é, B\"\tfound")),
        (
            "Title\n\nstreet|city|\n\n=A|B\n|\n".into(),
            "Title\n\nstreet|city||at|eke_status\n\n=A|B||\"'=A, B\"|found\n||||\n".into(),
        ),
        (
            "street,city,eke_status\nA,Atlantis,found,\n".into(),
            "street,city,eke_status,at,eke_status_2\nA,Atlantis,found,,missing\n".into(),
        ),
        (Vec::new(), Vec::new()),
    ];
    for (input, expected) in cases {
        scene.write("rows", input);
        scene.eke(&words("enrich things rows --select at=$.name --output rows")).ok();
        let output = fs::read(scene.path("rows")).unwrap();
        assert!(output == expected, "{}", String::from_utf8_lossy(&output));
    }
}

#[test]
fn a_long_hold_ends_the_run_and_leaves_the_input_as_it_was() {
    let scene = Scene::new("window.day = { limit = 2, length = '1d' }\nreserve = '0%'", SINGLE, answer);
    scene.write("ids.csv", "id\na\nb\nc\n");
    let enrich = words("enrich things ids.csv --column id --output ids.csv");
    scene.eke(&enrich).exits(75).says("until").says("ids.csv was not written");
    assert_eq!(scene.read("ids.csv"), "id\na\nb\nc\n");
    assert!(scene.eke(&enrich[..5]).exits(75).stdout.ends_with("found\nc,,pending\n"));
    scene.after(2 * DAY, &[&enrich[..], &["--max-age", "9d"]].concat()).ok();
    assert!(scene.read("ids.csv").starts_with("id,body,eke_status\na,\"{\"\"id\"\":\"\"a\"\"}\",found\n"));
    assert_eq!(scene.vendor.keys(), ["a", "b", "c"]);
}

#[test]
fn a_path_may_join_two_fields_with_a_dot() {
    let scene =
        Scene::new("", "lookup = { path = '/things/{field.name}.{field.ext}' }", |_| Reply::json(json!({ "size": 7 })));
    scene.write("files.csv", "name,ext\nlogo,png\n");
    let enriched = scene.eke(&words("enrich things files.csv --select size=$.size")).ok();
    assert_eq!(enriched.stdout, "name,ext,size,eke_status\nlogo,png,7,found\n");
    scene.eke(&["forecast"]).ok();
}

#[test]
fn a_row_that_fails_is_marked_and_is_not_paid_for_again() {
    let scene = places();
    scene.write("shops.csv", "street,city\nA,Bree\nA,Mordor\n");
    scene.eke(&words(LOCATE)).exits(1).says("eke retry things");
    assert_eq!(scene.read("located.csv"), "street,city,lat,lon,eke_status\nA,Bree,1,-1.5,found\nA,Mordor,,,failed\n");
    let paid = scene.vendor.count();
    scene.eke(&words(LOCATE)).exits(1);
    assert_eq!(scene.vendor.count(), paid);
}

#[test]
fn an_edited_row_gets_its_own_answer_from_a_running_worker() {
    let scene = places();
    let _worker = scene.spawn(&["run"]);
    for city in ["Oslo", "Bergen"] {
        let row = json!({ "id": 1, "street": "A", "city": city }).to_string();
        let enriched = scene.command(&words("enrich things - --column id")).stdin(row).run().ok();
        assert_eq!(enriched.json()["body"]["name"], format!("A, {city}"));
    }
}

#[test]
fn what_cannot_work_is_refused_before_anything_is_paid_for() {
    let scene = Scene::new("", SINGLE, answer);
    scene.write("ids.csv", "id,body\na,b\n");
    for (options, cure) in [
        ("--select n=$.n", r#"--column, one of ["id", "body"]"#),
        ("--column id,body", "{field.NAME}"),
        ("--column id", "--select 'new_body=$'"),
        ("--column id --select n=$.n --output nowhere/out.csv", "cannot be written"),
        ("--column id --select n=$.n --output eke.db", "eke's own file"),
        ("--column id --select n=$.n --output ./eke.toml", "eke's own file"),
    ] {
        scene.eke(&words(&format!("enrich things ids.csv {options}"))).exits(2).says(cure);
    }
    assert_eq!(scene.vendor.count(), 0);
    scene.eke(&words("enrich things ids.csv --column id --select n=$.ID")).ok().says("one of them has $.id");
}

#[test]
fn a_million_cached_rows_take_under_64_megabytes() {
    let scene = Scene::new("", SINGLE, answer);
    let rows = |row: fn(u64) -> String| (0..1_000_000).map(|at| row(at * 7919 % 1_000_000)).collect::<String>();
    scene.write("ids.csv", format!("id,n\n{}", rows(|id| format!("k{id},{id}\n"))));
    scene.eke(&words("import things ids.csv")).ok();
    let enrich = words("enrich things ids.csv --column id --select m=$.n --output out.csv");
    scene.command(&enrich).within(64, 600).run().ok();
    assert!(scene.read("out.csv") == format!("id,n,m,eke_status\n{}", rows(|id| format!("k{id},{id},{id},found\n"))));
    assert_eq!(scene.vendor.count(), 0);
}
