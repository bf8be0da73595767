//! `{until}`, `step` and `cap`: a pass in slices, which skip no moment and get past a vendor's cap.

use std::ops::Bound::{self, Excluded, Included};
use std::ops::RangeBounds;

use jiff::Timestamp;

use super::*;
use crate::support::manual;

const DAY: i64 = 86_400;
const RANGE: &str = "query = { after = '{since}', before = '{until}', at = '{offset}', n = '{page_size}' }";

type End = fn(i64) -> Bound<i64>;
const IN: End = Included;
const OUT: End = Excluded;

/// A search over items with these times, in seconds since 1970.
#[derive(Clone)]
struct Search {
    /// In the order of the results.
    times: Vec<i64>,
    bounds: [End; 2],
    /// What times are rounded down to before they are compared.
    grain: i64,
    cap: usize,
    widest: i64,
}

impl Search {
    fn new(times: impl IntoIterator<Item = i64>) -> Search {
        Search { times: times.into_iter().collect(), bounds: [IN; 2], grain: 1, cap: usize::MAX, widest: i64::MAX }
    }

    fn answer(&self, seen: &Seen) -> Reply {
        let [after, before] =
            [("after", 0), ("before", i64::MAX)].map(|(name, or)| seen.param(name).map_or(or, |it| read(&it)));
        let range = (self.bounds[0](after), self.bounds[1](before));
        let hits = self.times.iter().enumerate().filter(|(_, time)| range.contains(&(*time - *time % self.grain)));
        let hits: Vec<_> = hits.map(|(id, time)| json!({ "id": id, "at": stamp(*time) })).collect();
        if before - after > self.widest || asked(seen, usize::MAX / 2).end > self.cap {
            return Reply::status(400);
        }
        Reply::json(json!({ "items": hits[asked(seen, hits.len())], "total": hits.len() }))
    }

    fn start(self) -> Vendor {
        Vendor::start(move |seen| self.answer(seen))
    }
}

fn today() -> i64 {
    Timestamp::now().as_second() / DAY * DAY
}

fn stamp(time: i64) -> String {
    Timestamp::from_second(time).unwrap().to_string()
}

fn read(text: &str) -> i64 {
    let time = text.parse::<Timestamp>().or_else(|_| format!("{text}T00:00:00Z").parse());
    time.map_or_else(|_| text.parse().unwrap(), Timestamp::as_second)
}

fn sliced(start: i64, settings: &str) -> String {
    format!("{RANGE}\nsince = {{ start = '{}', {settings} }}", stamp(start))
}

fn ranges(vendor: &Vendor) -> Vec<(i64, i64)> {
    let bound = |seen: &Seen, name| read(&seen.param(name).unwrap());
    let mut ranges: Vec<_> =
        vendor.requests().iter().map(|seen| (bound(seen, "after"), bound(seen, "before"))).collect();
    ranges.dedup();
    ranges
}

#[test]
fn no_moment_is_skipped_whatever_the_vendor_makes_of_its_bounds() {
    let start = today() - 20 * DAY;
    // Around every midnight, where the slices meet.
    let times: Vec<_> = (2..18).flat_map(|day| (-4..=4).map(move |second| start + day * DAY + second)).collect();
    for (format, grain) in [("%FT%TZ", 1), ("epoch", 1), ("%F", DAY)] {
        for bounds in [[IN, IN], [IN, OUT], [OUT, IN], [OUT, OUT]] {
            let vendor = Search { bounds, grain, widest: 5 * DAY, ..Search::new(times.clone()) }.start();
            let project = project(&vendor, &sliced(start, &format!("step = '5d', format = '{format}'")));
            project.eke(&["download", "s"]).ok();
            assert_eq!(found(&project), times.len(), "{format}, {:?}", bounds.map(|bound| bound(0)));
            assert!(ranges(&vendor).windows(2).all(|pair| pair[0].1 - pair[1].0 == grain), "{format}");
        }
    }
}

#[test]
fn inclusive_days_are_asked_for_one_by_one_and_a_404_ends_only_its_own() {
    let start = today() - 3 * DAY;
    let search = Search { grain: DAY, ..Search::new([start + 5, start + 2 * DAY + 5]) };
    let vendor = Vendor::start(move |seen| if seen.index == 1 { Reply::status(404) } else { search.answer(seen) });
    let project = project(&vendor, &(sliced(start, "step = '1d', format = '%F', inclusive = true") + TOTAL));
    project.eke(&["download", "s"]).ok();
    assert_eq!(ranges(&vendor)[..4], [0, 1, 2, 3].map(|day| (start + day * DAY, start + day * DAY)));
    assert_eq!(found(&project), 2);
}

#[test]
fn a_pass_resumes_inside_its_slice_and_says_where_it_is() {
    let start = today() - 100 * DAY;
    let search = Search::new((0..300).map(|id| start + 40 * DAY + id));
    let vendor = Vendor::start(move |seen| if seen.index == 2 { Reply::stall() } else { search.answer(seen) });
    let project = project(&vendor, &(sliced(start, "json = '$.at', step = '30d'") + TOTAL));
    let download = project.spawn(&["download", "s"]);
    crate::support::wait_until(|| vendor.count() == 3);
    download.kill();

    let status = &project.eke(&["status", "--json"]).json()["downloads"][0];
    let (since, until) = (stamp(start + 30 * DAY - 1), stamp(start + 60 * DAY - 1));
    assert_eq!((&status["since"], &status["until"], &status["total"]), (&json!(since), &json!(until), &Value::Null));
    assert!(project.eke(&["explain", "s"]).stdout.contains(&format!("from {since} to {until}")));
    let forecast = project.eke(&["forecast", "--json"]).json();
    assert_eq!(forecast["apis"][0]["downloads"][0]["items_left"], 400, "two pages of this slice, and two slices");

    project.eke(&["download", "s"]).ok();
    let queries = queries(&vendor);
    assert_eq!((found(&project), queries.len(), &queries[3]), (300, 7, &queries[2]));
}

#[test]
fn later_passes_go_on_from_the_last_and_walk_no_quiet_slices_again() {
    let start = today() - 300 * DAY;
    for (settings, most_behind) in [("step = '30d'", 61), ("step = '30d', json = '$.at'", 15 * DAY + 61)] {
        let vendor = Search::new([start + 1]).start();
        let project = project(&vendor, &sliced(start, settings));
        project.eke(&["download", "s"]).ok();
        let first = ranges(&vendor);
        project.command(&["download", "s"]).later("2h").run().ok();
        let [(since, _)] = ranges(&vendor)[first.len()..] else { panic!("{:?}", ranges(&vendor)) };
        assert!((1..=most_behind).contains(&(first.last().unwrap().1 - since)), "{settings}");
        assert_eq!(found(&project), 1);
    }
}

#[test]
fn results_behind_a_cap_all_arrive_for_at_most_twice_the_requests() {
    let start = today() - 1000 * DAY;
    type Rule = (&'static str, fn(i64) -> i64);
    let spreads: [Rule; 3] = [
        ("even", |id| id * 34_000),
        ("in one day", |id| 990 * DAY + id * 30),
        ("growing", |id| (id * 2_900_000_000_000).isqrt()),
    ];
    let orders: [Rule; 3] =
        [("oldest first", |at| at), ("newest first", |at| 2499 - at), ("shuffled", |at| at * 1327 % 2500)];
    for (spread, time) in spreads {
        for (order, id) in orders {
            for total in ["", TOTAL] {
                let vendor = Search { cap: 1000, ..Search::new((0..2500).map(|at| start + time(id(at)))) }.start();
                let project = project(&vendor, &(sliced(start, "json = '$.at', cap = 1000") + total));
                project.eke(&["download", "s"]).ok();
                let uncapped = if total.is_empty() { 26 } else { 25 };
                let case = format!("{spread}, {order}, {total:?}: {} requests", vendor.count());
                assert!(found(&project) == 2500 && vendor.count() <= 2 * uncapped, "{case}");
            }
        }
    }
}

#[test]
fn oldest_first_a_cap_is_passed_by_asking_again_from_the_last_time() {
    let times = || (0..2500).map(|id| today() - DAY + id / 3);
    let download =
        "query = { after = '{since}', at = '{offset}' }\nsince = { json = '$.at', cap = 1000, ascending = true }";
    for bounds in [[IN; 2], [OUT; 2]] {
        let vendor = Search { cap: 1000, bounds, ..Search::new(times()) }.start();
        let project = project(&vendor, &format!("{download}{TOTAL}"));
        project.eke(&["download", "s"]).ok();
        assert_eq!(last_pass(&project), json!(["done", 26, 2500, 26]));
    }
    let vendor = Search { cap: 1000, ..Search::new(times().rev()) }.start();
    project(&vendor, download).eke(&["download", "s"]).exits(1).says("does not come oldest first");
}

#[test]
fn a_full_page_below_the_cap_may_be_all_that_the_narrowest_slice_has() {
    let start = today() - 2 * DAY;
    let vendor = Search { grain: DAY, ..Search::new([start + DAY; 100]) }.start();
    let project = project(&vendor, &sliced(start, "json = '$.at', format = '%F', inclusive = true, cap = 150"));
    project.eke(&["download", "s"]).ok();
    assert_eq!(found(&project), 100);
}

#[test]
fn a_cap_that_cannot_be_passed_stalls_the_pass_until_it_is_mended() {
    let start = today() - 10 * DAY;
    let times = (0..450).map(|id| start + (4 + id / 150) * DAY);
    let vendor = Search { cap: 200, grain: DAY, ..Search::new(times) }.start();
    let settings = "json = '$.at', format = '%F', cap = 200";
    let project = project(&vendor, &(sliced(start, settings) + TOTAL));
    project.eke(&["download", "s"]).exits(1).says("can be no narrower").says("inclusive = true");
    project.configure(&config("", &(sliced(start, &format!("{settings}, inclusive = true")) + TOTAL)));
    project.eke(&["resume", "s"]).ok();
    project.eke(&["download", "s"]).ok();
    assert_eq!(found(&project), 450);
}

#[test]
fn the_narrowest_slice_does_not_stall_at_a_short_page_below_the_cap() {
    let vendor = in_turn(vec![json!({ "items": items(0..60) }), json!({ "items": [] })]);
    let project = project(&vendor, &sliced(today() + DAY, "json = '$.at', cap = 100"));
    project.eke(&["download", "s"]).ok();
    assert_eq!((found(&project), vendor.count()), (60, 2));
}

#[test]
fn a_slice_that_ends_far_short_of_its_total_stalls() {
    let vendor = in_turn(vec![json!({ "items": items(0..5), "total": 50 }), json!({ "items": [], "total": 50 })]);
    let project = project(&vendor, &(sliced(today() - 9 * DAY, "step = '5d'") + TOTAL));
    project.eke(&["download", "s"]).exits(1).says("ended with 5 items where the vendor counts 50");
}

#[test]
fn months_follow_the_calendar_of_the_vendors_zone() {
    let vendor = Vendor::start(|_| Reply::json(json!({ "items": [] })));
    let download = "query = { after = '{since}', before = '{until}' }\n\
        since = { start = '2023-12-31T23:00:00Z', step = '1month', format = '%F %R', timezone = 'Europe/Berlin', inclusive = true }";
    project(&vendor, download).eke(&["download", "s"]).ok();
    let bounds =
        vendor.requests().into_iter().flat_map(|seen| ["after", "before"].map(|name| seen.param(name).unwrap()));
    let expected =
        ["01-01 00:00", "01-31 23:59", "02-01 00:00", "02-29 23:59", "03-01 00:00", "03-31 23:59", "04-01 00:00"];
    assert_eq!(bounds.take(7).collect::<Vec<_>>(), expected.map(|time| format!("2024-{time}")));
}

#[test]
fn the_example_pages_by_offset_within_ranges_of_thirty_days() {
    let times = (0..500).map(|id| read("2024-01-20") + id * 3600);
    let search = Search { widest: 30 * DAY, ..Search::new(times) };
    let vendor = Vendor::start(move |seen| {
        search.answer(&Seen { query: seen.query.replace("offset=", "at=").replace("limit=", "n="), ..seen.clone() })
    });
    let example = &manual::examples_in("toml", &manual::page("downloads.md"))[1];
    let project =
        Project::new(&vendor.url(), &example.replace("https://shop.example.com/api\"", "{url}\"\nrate = 'unlimited'"));
    project.eke(&["download", "orders"]).ok();
    assert_eq!(found(&project), 500);
}
