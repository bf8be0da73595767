//! A report in words. The terminal and the HTML page show the same tables.

use std::time::Duration;

use jiff::Timestamp;

use super::{ApiTotal, SpendReport, SpendRow};
use crate::config::dollars;
use crate::insight::figures::{count, number, percent, priced};
use crate::insight::table::Tone::Plain;
use crate::insight::table::{Cell, Table, row};
use crate::time::human;

/// Its name, whether it is shown, and its cell in a row.
type Column<'a> = (&'a str, bool, &'a dyn Fn(&SpendRow) -> Cell);

impl SpendReport {
    /// `since 2027-01-15 09:00:00 UTC`.
    pub fn span(&self) -> String {
        self.since.map_or("in all".into(), |since| format!("since {} UTC", moment(since)))
    }

    /// `1,010 ($0.15)`; with several apis, `1,010 at github and 90 at openai`.
    pub fn cost(&self) -> String {
        if let Some(cost) = self.total.cost {
            return priced(cost, self.total.money);
        }
        let apis = self.apis.iter().map(|ApiTotal { name, sum }| format!("{} at {name}", priced(sum.cost, sum.money)));
        apis.collect::<Vec<_>>().join(" and ")
    }

    pub fn headline(&self) -> String {
        format!("Spent {} in {} {}.", self.cost(), count(self.total.requests, "request"), self.span())
    }

    /// Spend, dearest requests, waste, savings and other tools.
    pub fn tables(&self) -> [Table; 5] {
        let dearest = self.dearest.iter().map(|request| {
            let what = match (&request.source, request.method.as_ref().zip(request.endpoint.as_ref())) {
                (None, Some((method, endpoint))) => format!("{} {method} {endpoint}", request.account),
                (source, _) => format!("{} {}", source.as_ref().unwrap_or(&request.account), request.kind),
            };
            let cost = Plain.figure(priced(request.cost, request.money));
            let took = Plain.figure(request.duration_ms.map(|ms| human(Duration::from_millis(ms))).unwrap_or_default());
            let caller = request.caller.as_deref().unwrap_or_default();
            row![moment(request.started_at), what, caller, &*request.outcome, request.keys, took, cost]
        });
        let savings = self.savings.iter().map(|it| {
            let saved = Plain.figure(it.cost_saved_by_cache.map_or("?".into(), number));
            row![&*it.source, it.cache_hits, saved, it.requests_saved_by_batching, it.not_modified, it.imported]
        });
        let saved =
            ["source", "cache hits", "cost they saved", "requests saved by batching", "not modified", "imported"];
        let others = self.others.iter().map(|it| row![&*it.account, &*it.window, it.spent]);
        let (by, unnamed) = (self.by.to_string(), self.by.unnamed());
        [
            self.sums(&by, &self.spend, unnamed).titled(&format!("Spend by {by}"), "Nothing was sent."),
            Table::new(&["started", "request", "caller", "outcome", "keys", "took", "cost"], dearest)
                .titled("Dearest requests", "None that cost anything."),
            self.sums("outcome", &self.waste, "").titled("Waste", "No request failed or was refused."),
            Table::new(&saved, savings).titled("Savings", "No cache hit and no batch yet."),
            Table::new(&["account", "window", "spent"], others)
                .titled("Spent by other tools", "Nothing that the vendor's readings show."),
        ]
    }

    /// A share is of the api's own total. Columns that would say nothing are left out.
    fn sums(&self, column: &str, rows: &[SpendRow], unnamed: &str) -> Table {
        let share = |row: &SpendRow| {
            let api = self.apis.iter().find(|api| api.name == row.api && api.sum.cost > 0.0);
            api.map_or(0.0, |api| 100.0 * row.sum.cost / api.sum.cost)
        };
        let name = |row: &SpendRow| {
            let words = row.method().into_iter().chain([row.name.as_deref().unwrap_or(unnamed)]);
            Cell::from(words.collect::<Vec<_>>().join(" "))
        };
        let has_callers = rows.iter().any(|row| row.endpoint.as_ref().is_some_and(|it| !it.callers.is_empty()));
        let columns: [Column; 8] = [
            (column, true, &name),
            ("api", self.apis.len() > 1, &|row| row.api.as_str().into()),
            ("callers", has_callers, &|row| {
                row.endpoint.as_ref().map(|it| few(&it.callers)).unwrap_or_default().into()
            }),
            ("requests", true, &|row| row.sum.requests.into()),
            ("keys", true, &|row| row.sum.keys.into()),
            ("cost", true, &|row| row.sum.cost.into()),
            ("money", self.total.money.is_some(), &|row| Plain.figure(row.sum.money.map(dollars).unwrap_or_default())),
            ("share", true, &|row| Plain.figure(percent(share(row)))),
        ];
        let shown = columns.iter().filter(|(_, is_shown, _)| *is_shown);
        let cells = rows.iter().map(|row| shown.clone().map(|(.., cell)| cell(row)).collect());
        let table = Table::new(&shown.clone().map(|(name, ..)| *name).collect::<Vec<_>>(), cells);
        Table { shares: rows.iter().map(share).collect(), ..table }
    }
}

fn moment(at: Timestamp) -> String {
    at.strftime("%Y-%m-%d %H:%M:%S").to_string()
}

fn few(names: &[String]) -> String {
    match names {
        [first, second, rest @ ..] if rest.len() > 1 => format!("{first}, {second} and {} more", rest.len()),
        _ => names.join(", "),
    }
}
