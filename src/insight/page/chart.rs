//! One api's spend over time, as stacked bars.
//!
//! Positions are percentages, so a chart fits any screen while its text keeps its size.

use super::breakdown::Group;
use super::timeline::Timeline;
use crate::insight::figures::number;

/// So many groups have a colour of their own. The rest share one more.
pub const COLOURS: usize = 6;
/// The least height of a bar, in percent: about a pixel, so that a small cost still shows.
const LEAST_HEIGHT: f64 = 0.8;
const WIDEST_BAR: f64 = 8.0;

pub struct Chart {
    pub timeline: Timeline,
    pub bars: Vec<Bar>,
    pub bar_width: f64,
    /// The figures up the side, from the top down.
    pub levels: [String; 3],
}

/// One colour of a stack.
pub struct Bar {
    pub x: f64,
    pub y: f64,
    pub height: f64,
    pub colour: usize,
    pub title: String,
}

impl Chart {
    /// `groups` are dearest first. There is no chart if they cost nothing.
    pub fn draw(groups: &[&Group], timeline: Timeline) -> Option<Chart> {
        let (own, rest) = groups.split_at(groups.len().min(COLOURS));
        let stack = |bar: usize| {
            let rest = ("the rest", rest.iter().map(|group| group.bars[bar]).sum::<f64>());
            own.iter().map(move |group| (group.name.as_str(), group.bars[bar])).chain([rest])
        };
        let highest = (0..timeline.bars()).map(|bar| stack(bar).map(|(_, cost)| cost).sum()).fold(0.0, f64::max);
        let top = (highest > 0.0).then(|| round_up(highest))?;
        let mut chart = Chart {
            timeline,
            bars: Vec::new(),
            bar_width: (80.0 / timeline.bars() as f64).min(WIDEST_BAR),
            levels: [top, top / 2.0, 0.0].map(compact),
        };
        for bar in 0..timeline.bars() {
            let (x, mut y) = (chart.middle(&bar) - chart.bar_width / 2.0, 100.0);
            for (colour, (name, cost)) in stack(bar).enumerate().filter(|(_, (_, cost))| *cost > 0.0) {
                let height = (100.0 * cost / top).max(LEAST_HEIGHT);
                y -= height;
                let title = format!("{name}: {}\n{}", number(cost), timeline.bar_words(bar));
                chart.bars.push(Bar { x, y, height, colour, title });
            }
        }
        Some(chart)
    }

    pub fn middle(&self, bar: &usize) -> f64 {
        100.0 * (*bar as f64 + 0.5) / self.timeline.bars() as f64
    }
}

/// The next round figure, whose half is round too.
fn round_up(highest: f64) -> f64 {
    let power = 10f64.powf(highest.log10().floor());
    let round = [1.0, 1.2, 1.6, 2.0, 3.0, 4.0, 5.0, 6.0, 8.0].map(|lead| lead * power);
    round.into_iter().find(|top| *top >= highest).unwrap_or(power * 10.0)
}

/// `30M`, `1.5k` or `0.000002`.
fn compact(figure: f64) -> String {
    let units = [(1e12, "T"), (1e9, "B"), (1e6, "M"), (1e3, "k")];
    let (size, unit) = units.into_iter().find(|(size, _)| figure >= *size).unwrap_or((1.0, ""));
    number(figure / size) + unit
}
