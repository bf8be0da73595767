//! Figures as people read them. Durations are `time::human`.

use std::time::Duration;

use jiff::Timestamp;

use crate::config::dollars;
use crate::time::{SECOND, Time, human};

/// `1,010`, `2.5` or `0.004`: thousands grouped, and no more decimals than tell something.
pub fn number(value: f64) -> String {
    let decimals = match value.abs() {
        100.0.. => 0,
        1.0.. => 2,
        // Less than this is what is left of adding up fractions.
        ..=1e-9 => 0,
        small => (1.0 - small.log10().floor()).max(4.0) as usize,
    };
    let text = format!("{:.decimals$}", value.abs());
    let (whole, fraction) = text.split_once('.').unwrap_or((&text, ""));
    let groups: Vec<_> = whole.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    let fraction = fraction.trim_end_matches('0');
    let sign = if value < 0.0 && (whole != "0" || !fraction.is_empty()) { "-" } else { "" };
    format!("{sign}{}{}{fraction}", groups.join(","), if fraction.is_empty() { "" } else { "." })
}

/// A key or the like, with its middle left out if it would swamp what is said of it.
pub fn shortened(text: &str) -> String {
    match text.len() {
        ..=100 => text.to_owned(),
        length => {
            format!("{}…{}", &text[..text.floor_char_boundary(60)], &text[text.ceil_char_boundary(length - 20)..])
        }
    }
}

/// `1,010`, or with money `1,010 ($0.15)`.
pub fn priced(cost: f64, money: Option<f64>) -> String {
    money.map_or_else(|| number(cost), |money| format!("{} ({})", number(cost), dollars(money)))
}

/// The cost of several apis together. There is none if more than one has spent, as each counts in its own unit.
pub fn lone_cost(of_apis: impl Iterator<Item = f64>) -> Option<f64> {
    let mut costs = of_apis.filter(|cost| *cost > 0.0);
    Some(costs.next().unwrap_or_default()).filter(|_| costs.next().is_none())
}

/// `issues a/b and 1,200 more`.
pub fn and_more(name: String, more: u64) -> String {
    if more == 0 { name } else { format!("{name} and {} more", number(more as f64)) }
}

/// `1 key`, `2,000 keys`.
pub fn count(count: impl TryInto<u64>, noun: &str) -> String {
    let count = count.try_into().unwrap_or(u64::MAX);
    format!("{} {noun}{}", number(count as f64), if count == 1 { "" } else { "s" })
}

/// `2 jobs and 1 download`. A count of zero is left out.
pub fn counts(counts: &[(u64, &str)]) -> String {
    let words = counts.iter().filter(|(amount, _)| *amount > 0).map(|(amount, noun)| count(*amount, noun));
    words.collect::<Vec<_>>().join(" and ")
}

/// From 0 to 100. Only nothing reads `0%`, and only all reads `100%`.
pub fn percent(percent: f64) -> String {
    match percent {
        some if some > 0.0 && some < 1.0 => "<1%".into(),
        nearly if nearly > 99.0 && nearly < 100.0 => "99%".into(),
        _ => format!("{percent:.0}%"),
    }
}

/// `████░░░░░░`, filled to `percent`. It is empty or full only when the figure is.
pub fn bar(percent: f64, width: usize) -> String {
    let filled = (percent.clamp(0.0, 100.0) / 100.0 * width as f64).round() as usize;
    let filled = filled.max(usize::from(percent > 0.0)).min(width.saturating_sub(usize::from(percent < 100.0)));
    "█".repeat(filled) + &"░".repeat(width - filled)
}

/// `in 3d 4h`, `2m 5s ago` or `now`.
pub fn relative(moment: impl Into<Time>, now: impl Into<Time>) -> String {
    let (moment, now) = (moment.into(), now.into());
    match (moment - now, now - moment) {
        (ahead, _) if ahead > Duration::ZERO => format!("in {}", human(ahead)),
        (_, past) if past >= SECOND => format!("{} ago", human(past)),
        _ => "now".into(),
    }
}

/// `2027-01-07T06:00:00Z (in 3d)`.
pub fn moment(moment: impl Into<Time>, now: impl Into<Time>) -> String {
    let moment = moment.into();
    format!("{moment} ({})", relative(moment, now))
}

/// A moment as reports hold it: to the millisecond, and RFC 3339 in JSON.
pub fn stamp(time: Time) -> Timestamp {
    Time::from_millis(time.millis()).timestamp()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_grouped_and_keep_the_decimals_that_matter() {
        for (value, text) in [
            (0.0, "0"),
            (999.6, "1,000"),
            (1_234_567.0, "1,234,567"),
            (2.5, "2.5"),
            (0.1 + 0.2, "0.3"),
            (0.004, "0.004"),
            (0.000_002_04, "0.000002"),
            (-1010.0, "-1,010"),
            (-1e-9, "0"),
        ] {
            assert_eq!(number(value), text);
        }
    }

    #[test]
    fn only_nothing_looks_empty_and_only_all_looks_full() {
        for (used, text, drawn) in
            [(0.0, "0%", "░░░░"), (0.2, "<1%", "█░░░"), (99.8, "99%", "███░"), (100.0, "100%", "████")]
        {
            assert_eq!((percent(used).as_str(), bar(used, 4).as_str()), (text, drawn));
        }
    }
}
