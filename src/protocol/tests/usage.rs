use super::*;
use crate::protocol::json::Document;
use crate::protocol::readers::Subject;

const PRICES: &str = r#"
price."big*" = { input = 10e6, output = 100e6 }
price."big-mini*" = { input = 2e6, cached_input = 1e6, output = 20e6 }
price.exact = { input = 3e6 }"#;

fn usage<'a>(setup: &'a Setup, events: &[&str]) -> Usage<'a> {
    let mut usage = Usage::new(setup.api(), None);
    events.iter().for_each(|event| usage.note(Subject::of_json(Document::parse_or_plain(event.as_bytes()).root())));
    usage
}

#[test]
fn the_longest_pattern_prices_each_meter() {
    let setup = setup(&format!("preset = 'openai'{PRICES}"), SINGLE);
    let used =
        r#""usage": {"prompt_tokens": 5, "completion_tokens": 1, "prompt_tokens_details": {"cached_tokens": 2}}"#;
    for (case, answered, requested, expected) in [
        ("cached tokens have their price", "big-mini-2027", "", Bill::Metered(3.0 * 2.0 + 2.0 + 20.0)),
        ("or that of input", "big-2027", "big-mini", Bill::Metered(5.0 * 10.0 + 100.0)),
        ("the request's model, and free output", "exact-2027", "exact", Bill::Metered(15.0)),
        ("no pattern fits", "a-big", "other", Bill::NoPriceFor("a-big".into())),
    ] {
        let usage = usage(&setup, &[&format!(r#"{{"model": "{answered}", {used}}}"#)]);
        assert_eq!(usage.bill(Outcome::Ok, || requested.into()), expected, "{case}");
    }
}

#[test]
fn with_no_figures_only_work_that_may_have_been_done_is_charged() {
    let setup = setup(&format!("preset = 'openai'{PRICES}"), SINGLE);
    for (outcome, requested, expected) in [
        (Outcome::Lost, "big", Some(9.0)),
        (Outcome::Ok, "big", Some(9.0)),
        (Outcome::Rejected, "big", Some(0.0)),
        (Outcome::Throttled, "big", Some(0.0)),
        (Outcome::Ok, "", Some(0.0)),
        (Outcome::Lost, "other", None),
    ] {
        let bill = usage(&setup, &["{}"]).bill(outcome, || requested.into());
        assert_eq!(bill.money(50.0, Some(9.0)), expected, "{outcome} for {requested:?}");
    }
}

#[test]
fn in_a_stream_the_latest_value_of_each_figure_counts() {
    let setup = setup(&format!("preset = 'anthropic'{PRICES}"), SINGLE);
    let usage = usage(
        &setup,
        &[
            r#"{"message": {"model": "big-mini", "usage": {"input_tokens": 9, "cache_read_input_tokens": 1, "output_tokens": 1}}}"#,
            r#"{"delta": {"text": "hi"}}"#,
            r#"{"usage": {"input_tokens": null, "output_tokens": 16}}"#,
            "[DONE]",
        ],
    );
    assert_eq!(usage.cost(Outcome::Ok, None), Some((25.0, Basis::Reported)));
    assert_eq!(usage.own_units(), [("input-tokens".into(), 9.0), ("output-tokens".into(), 16.0)]);
    assert_eq!(usage.bill(Outcome::Ok, String::new), Bill::Metered(9.0 * 2.0 + 1.0 + 16.0 * 20.0));
}
