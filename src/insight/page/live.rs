//! The live page: whether work goes on, and for each api who spent its budget on what, and how much is left.

use std::collections::BTreeMap;
use std::time::Duration;

use askama::Template;
use indexmap::IndexSet;

use super::breakdown::{Amount, Breakdown};
use super::chart::{COLOURS, Chart};
use super::gauge::Gauge;
use super::headline::{Headline, until};
use super::timeline::Timeline;
use crate::budget::HoldKind;
use crate::config::Config;
use crate::insight::Status;
use crate::insight::doctor::{self, Finding};
use crate::insight::figures::{number, percent};
use crate::insight::report::By;
use crate::insight::status::{ApiStatus, HoldStatus, WindowStatus};
use crate::insight::table::{Table, row};
use crate::store::{Result, Store};
use crate::time::{DAY, HOUR, MINUTE, Time};

/// The page is sent anew every few seconds, so a list is cut here. The report has it whole.
const LONGEST_LIST: usize = 50;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Period {
    Hour,
    #[default]
    Day,
    Week,
}

/// What the reader has chosen to see.
#[derive(Clone, Copy, Debug)]
pub struct View {
    pub last: Period,
    /// What the charts are coloured by: one of `View::GROUPINGS`.
    pub by: By,
}

#[derive(Template)]
#[template(path = "live.html", config = "src/insight/page/askama.toml")]
struct LivePage<'a> {
    view: View,
    status: &'a Status,
    headline: Headline,
    findings: Vec<Finding>,
    cards: Vec<Card>,
    downloads: Vec<Gauge>,
    queue: Table,
}

/// All about one api.
struct Card {
    api: String,
    /// What it has spent in each of `Period::ALL`.
    totals: Vec<Amount>,
    spend: Breakdown,
    chart: Option<Chart>,
    /// Set while throttles keep the rate below the configured one.
    slowdown: Option<String>,
    allowances: Vec<Allowance>,
}

/// An account, or a source that has a budget.
struct Allowance {
    name: String,
    hold: Option<HoldStatus>,
    windows: Vec<Gauge>,
}

impl Period {
    pub const ALL: [Period; 3] = [Period::Hour, Period::Day, Period::Week];

    fn length(self) -> Duration {
        match self {
            Period::Hour => HOUR,
            Period::Day => DAY,
            Period::Week => DAY * 7,
        }
    }
}

impl View {
    pub const GROUPINGS: [By; 3] = [By::Caller, By::Source, By::Endpoint];
}

/// `trouble` is what keeps the worker from taking its turns, if anything does.
pub fn live(store: &Store, config: &Config, view: View, trouble: Option<String>, now: Time) -> Result<String> {
    let (status, findings) = (Status::gather(store, config, now)?, doctor::findings(store, config, now)?);
    let page = LivePage {
        view,
        headline: Headline::of(&status, &findings, trouble),
        findings,
        cards: store.read(|| cards(store, &status, view, now))?,
        downloads: status.downloads.iter().map(|download| Gauge::of_download(download, now)).collect(),
        queue: queue(&status),
        status: &status,
    };
    Ok(page.to_string())
}

/// In the order of the config. Apis that have left it follow, while they have spend to show.
fn cards(store: &Store, status: &Status, view: View, now: Time) -> Result<Vec<Card>> {
    let timeline = Timeline::new(now - view.last.length(), now, MINUTE);
    let gather = |period: Period| match period == view.last {
        true => Breakdown::gather(store, timeline, &View::GROUPINGS),
        false => Breakdown::gather(store, Timeline::new(now - period.length(), now, HOUR), &[]),
    };
    let mut periods: Vec<BTreeMap<_, _>> = Period::ALL.into_iter().map(gather).collect::<Result<_>>()?;
    let configured = status.apis.iter().map(|api| &api.name);
    let apis: IndexSet<String> = configured.chain(periods.iter().flat_map(BTreeMap::keys)).cloned().collect();
    let cards = apis.into_iter().map(|api| {
        let totals = periods.iter().map(|apis| apis.get(&api).map(|spend| spend.total).unwrap_or_default()).collect();
        let spend = periods[view.last as usize].remove(&api).unwrap_or_default();
        let state = status.apis.iter().find(|state| state.name == api);
        Card {
            chart: Chart::draw(&spend.groups(view.by), timeline),
            slowdown: state.and_then(slowdown),
            allowances: state.map(|state| allowances(status, state, now)).unwrap_or_default(),
            api,
            totals,
            spend,
        }
    });
    Ok(cards.collect())
}

fn slowdown(api: &ApiStatus) -> Option<String> {
    Some(format!("slowed to {}/s from {}/s", number(api.slowed_rate()?), number(api.rate?)))
}

fn allowances(status: &Status, api: &ApiStatus, now: Time) -> Vec<Allowance> {
    let allowance = |name: &String, hold: &Option<HoldStatus>, windows: &[WindowStatus]| Allowance {
        name: name.clone(),
        hold: hold.clone(),
        windows: windows.iter().map(|window| Gauge::of_window(window, now)).collect(),
    };
    let accounts = api.accounts.iter().map(|account| allowance(&account.target, &account.hold, &account.windows));
    let sources = status.sources.iter().filter(|source| source.api == api.name && source.budget.is_some());
    accounts.chain(sources.map(|source| allowance(&source.name, &source.hold, source.budget.as_slice()))).collect()
}

fn queue(status: &Status) -> Table {
    let rows = status.sources.iter().filter(|source| source.queue.jobs() + source.queue.failures > 0).map(|source| {
        let queue = &source.queue;
        row![&*source.name, queue.first_look.due, queue.refresh.due, queue.later(), queue.set_aside, queue.failures]
    });
    let columns = ["source", "first look", "refresh", "later", "retrying", "failed"];
    Table::new(&columns, rows).titled("Queue", "No job is queued.")
}

fn hold_word(hold: &HoldStatus) -> &'static str {
    match hold.kind {
        HoldKind::Paused => "paused",
        HoldKind::Paced => "paced",
        _ => "held",
    }
}
