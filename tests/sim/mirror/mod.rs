//! A day of the mirror in `examples/mirror`: ten times as many addresses as its allowance can check.

mod day;
mod traffic;
mod yardsticks;

use eke::insight::forecast::Question;

use crate::forecast::{assert_near, forecast};
use day::Scenario;
use traffic::Shape;
use yardsticks::{Yardstick, upper_bound};

const QUICK: Scenario =
    Scenario { scale: 4000, seed: 1, warm_up_hours: 0, hours: 8, edits: &[], shape: Shape::Visits, has_feed: false };
const FULL: Scenario = Scenario { scale: 1000, warm_up_hours: 24, hours: 24, ..QUICK };

/// Prints the first table in docs/mirror.md.
#[test]
#[ignore = "takes minutes without --release"]
fn table_of_settings() {
    let settings = [
        ("60/40, as in the example", FULL),
        ("90/10", Scenario { edits: &[("60%", "90%")], ..FULL }),
        ("10/90", Scenario { edits: &[("60%", "10%")], ..FULL }),
        ("60/40 at 80 a second", Scenario { edits: &[("120/s", "80/s")], ..FULL }),
        ("60/40 with a bulk feed", Scenario { has_feed: true, ..FULL }),
        ("Regulars, 60/40", Scenario { shape: Shape::Regulars, ..FULL }),
        ("Regulars, 10/90", Scenario { shape: Shape::Regulars, edits: &[("60%", "10%")], ..FULL }),
    ];
    let rows = settings.map(|(name, scenario)| {
        let day = scenario.play();
        let ([fresh, stale, unknown], checks) = (day.hits.percentages(), day.driver.vendor);
        format!(
            "| {name} | {fresh:.1}% | {stale:.1}% | {unknown:.1}% | {} | {} |",
            checks.first_looks, checks.refreshes
        )
    });
    println!("| Setting | Fresh | Stale | No answer | First looks | Refreshes |\n{}", rows.join("\n"));
}

/// Prints the second.
#[test]
#[ignore = "takes minutes without --release"]
fn table_of_orders() {
    let visits = (1..=5).map(|seed| Scenario { seed, ..FULL });
    let others = [Shape::Fading, Shape::Regulars].map(|shape| Scenario { shape, ..FULL });
    let row = |scenario: Scenario| {
        let simple = Yardstick::ALL.map(|order| format!("{:.1}%", order.play(scenario).fresh())).join(" | ");
        let (Scenario { shape, seed, .. }, eke, bound) =
            (scenario, scenario.play().hits.fresh(), upper_bound(scenario));
        format!("| {shape:?}, seed {seed} | {simple} | {eke:.1}% | {bound:.1}% | {:.2} |", eke / bound)
    };
    let rows: Vec<_> = visits.chain(others).map(row).collect();
    println!("| Traffic | {:?} | eke | Bound | eke ÷ bound |\n{}", Yardstick::ALL, rows.join("\n"));
}

#[test]
fn eke_beats_each_simple_order_and_comes_near_the_bound() {
    for shape in [Shape::Visits, Shape::Fading] {
        let scenario = Scenario { shape, scale: 2000, ..QUICK };
        let (eke, bound) = (scenario.play().hits.fresh(), upper_bound(scenario));
        for order in Yardstick::ALL {
            let theirs = order.play(scenario).fresh();
            assert!(theirs < eke, "{shape:?}: {eke}% against {theirs}% for {order:?}");
        }
        assert!((0.9 * bound..=bound).contains(&eke), "{shape:?}: {eke}% against a bound of {bound}%");
    }
}

#[test]
fn forecast_tells_what_each_lane_gets_next_also_at_another_rate_and_split() {
    // Demand is a mean, so it lags while the cache is still filling.
    let small = Scenario { scale: 8000, hours: 20, ..QUICK };
    let earlier = small.play();
    let other = Question { rate: Some("80/8000s".parse().ok()), first_look: Some(0.9), api: None };
    for (question, edits) in [(Question::default(), &[][..]), (other, &[("120/s", "80/s"), ("60%", "90%")])] {
        let source = forecast(&earlier.driver, question).sources.remove(0);
        let checks = Scenario { warm_up_hours: 20, hours: 6, edits, ..small }.play().driver.vendor;
        assert_near(source.first_look.demand_per_hour * 24.0, small.addresses_a_day() as f64, "new addresses");
        for (lane, checks) in [(source.first_look, checks.first_looks), (source.refresh, checks.refreshes)] {
            let served = lane.demand_per_hour.min(lane.supply_per_hour.unwrap());
            assert_near(served * 6.0, checks as f64, &format!("{edits:?} {lane:?}"));
        }
    }
}

#[test]
fn with_keep_the_database_levels_off() {
    let edits = &[("keep = \"2d\"", "keep = \"1h\""), ("keep_requests = \"2d\"", "keep_requests = \"1h\"")];
    let pages = Scenario { edits, hours: 12, ..QUICK }.play().pages;
    let (early, late) = (pages[3..6].iter().max().unwrap(), pages[9..].iter().max().unwrap());
    let unpruned = QUICK.play().pages;
    assert!(late * 4 <= early * 5 && late * 2 < unpruned[7], "{pages:?} against {unpruned:?}");
}
