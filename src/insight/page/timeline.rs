//! A span of time, cut into the bars of a chart. Bars begin at round times, so the first and last may be partial.

use std::time::Duration;

use crate::time::{DAY, HOUR, MINUTE, SECOND, Time, human};

/// The lengths that a bar may have, in seconds.
const STEPS: [u32; 16] =
    [1, 5, 15, 60, 120, 300, 900, 3600, 10_800, 21_600, 43_200, 86_400, 172_800, 604_800, 2_592_000, 7_776_000];
const MOST_BARS: u32 = 90;
/// As many labels as fit under a chart on a phone.
const MOST_TICKS: u32 = 5;
/// Bars of less than an hour are drawn from single requests, which takes too long for a longer span.
const LONGEST_FINE_SPAN: Duration = HOUR.saturating_mul(6);

#[derive(Clone, Copy)]
pub struct Timeline {
    pub since: Time,
    pub until: Time,
    pub step: Duration,
}

pub struct Tick {
    pub bar: usize,
    /// Empty if the ticks are whole days apart.
    pub time: String,
    pub date: String,
}

impl Timeline {
    /// No bar is shorter than `finest`.
    pub fn new(since: Time, until: Time, finest: Duration) -> Timeline {
        let span = until - since;
        let finest = if span > LONGEST_FINE_SPAN { finest.max(HOUR) } else { finest };
        Timeline { since: since.min(until), until, step: round_step(span, MOST_BARS, |step| step >= finest) }
    }

    pub fn bars(self) -> usize {
        self.bar_at(self.until) + 1
    }

    /// A moment outside the span is in the nearest bar.
    pub fn bar_at(self, moment: Time) -> usize {
        ((moment.min(self.until) - self.since.floor(self.step)).as_millis() / self.step.as_millis()) as usize
    }

    /// `4 Jan 2027 09:00 to 5 Jan 2027 09:00 UTC`.
    pub fn words(self) -> String {
        self.between(self.since, self.until)
    }

    pub fn bar_words(self, bar: usize) -> String {
        self.between(self.start_of(bar).max(self.since), self.start_of(bar + 1).min(self.until))
    }

    pub fn step_words(self) -> String {
        human(self.step)
    }

    pub fn ticks(self) -> Vec<Tick> {
        let is_whole_bars = |gap: Duration| gap.as_secs().is_multiple_of(self.step.as_secs());
        let gap = round_step(self.until - self.since, MOST_TICKS, is_whole_bars);
        let is_round = |bar: &usize| self.start_of(*bar) == self.start_of(*bar).floor(gap);
        let ticks = (0..self.bars()).filter(is_round).map(|bar| Tick {
            bar,
            time: if gap < DAY { format(self.start_of(bar), clock(gap)) } else { String::new() },
            date: format(self.start_of(bar), if gap < DAY * 90 { "%-d %b" } else { "%b %Y" }),
        });
        ticks.collect()
    }

    fn start_of(self, bar: usize) -> Time {
        self.since.floor(self.step) + self.step * bar as u32
    }

    fn between(self, from: Time, to: Time) -> String {
        let form = format!("%-d %b %Y {}", clock(self.step));
        format!("{} to {} UTC", format(from, &form), format(to, &form))
    }
}

/// The shortest step that `suits` and cuts `span` into fewer than `parts`. Past the listed ones, it is whole years.
fn round_step(span: Duration, parts: u32, suits: impl Fn(Duration) -> bool) -> Duration {
    let mut steps = STEPS.into_iter().map(|seconds| SECOND * seconds).chain((1..100).map(|years| DAY * 360 * years));
    steps.find(|step| suits(*step) && span < *step * parts).unwrap_or(span)
}

fn clock(step: Duration) -> &'static str {
    if step < MINUTE { "%H:%M:%S" } else { "%H:%M" }
}

fn format(moment: Time, form: &str) -> String {
    moment.timestamp().strftime(form).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::time::parse_time;

    #[test]
    fn any_span_gets_a_readable_number_of_bars_and_dated_ticks() {
        let now = parse_time("2027-01-15T09:20:30Z").unwrap();
        for (span, step, bars, last_tick) in [
            (Duration::ZERO, "1s", 1, "09:20:30 15 Jan"),
            (HOUR, "1m", 61, "09:15 15 Jan"),
            (HOUR * 12, "1h", 13, "09:00 15 Jan"),
            (DAY, "1h", 25, "06:00 15 Jan"),
            (DAY * 7, "3h", 57, " 14 Jan"),
            (DAY * 31, "12h", 63, " 14 Jan"),
        ] {
            let timeline = Timeline::new(now - span, now, SECOND);
            let tick = timeline.ticks().pop().map(|tick| format!("{} {}", tick.time, tick.date)).unwrap();
            assert_eq!((&*timeline.step_words(), timeline.bars(), &*tick), (step, bars, last_tick), "{span:?}");
        }
    }
}
