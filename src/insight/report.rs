//! What spent the budget, what was wasted and what was saved, from one pass over the hourly sums.

mod sums;
mod tables;

use foldhash::HashMap;
use jiff::Timestamp;
use serde::Serialize;

use super::figures::stamp;
use crate::store::{LedgerRow, Result, Store};
use crate::time::Time;
use sums::Sums;

const DEAREST: usize = 5;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, clap::ValueEnum, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum By {
    #[default]
    Source,
    Account,
    Caller,
    Endpoint,
    Hour,
    Day,
}

impl By {
    /// What to call the group of the requests that have no source, caller or endpoint.
    pub fn unnamed(self) -> &'static str {
        match self {
            By::Source => "(calls)",
            By::Endpoint => "(not recorded)",
            _ => "(none)",
        }
    }
}

#[derive(Debug, Serialize)]
pub struct SpendReport {
    pub at: Timestamp,
    pub since: Option<Timestamp>,
    pub by: By,
    /// It has no cost if several apis have spent, since each counts in its own unit.
    pub total: Sum<Option<f64>>,
    pub apis: Vec<ApiTotal>,
    /// Rows of hours and days are in order of time, and other rows by api, dearest first.
    pub spend: Vec<SpendRow>,
    pub dearest: Vec<LedgerRow>,
    /// By outcome: the requests that brought no answer.
    pub waste: Vec<SpendRow>,
    pub savings: Vec<Saving>,
    pub others: Vec<Others>,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Sum<Cost = f64> {
    pub requests: u64,
    pub keys: u64,
    pub cost: Cost,
    /// The money for those of the requests that had a price.
    pub money: Option<f64>,
}

#[derive(Debug, Serialize)]
pub struct ApiTotal {
    pub name: String,
    #[serde(flatten)]
    pub sum: Sum,
}

#[derive(Debug, Serialize)]
pub struct SpendRow {
    /// `None` for calls, which have no source, and for work with no caller.
    pub name: Option<String>,
    pub api: String,
    /// Only in a report by endpoint.
    #[serde(flatten)]
    pub endpoint: Option<EndpointUse>,
    #[serde(flatten)]
    pub sum: Sum,
}

#[derive(Debug, Serialize)]
pub struct EndpointUse {
    pub method: Option<String>,
    /// The callers that have used it, the one that spent most first.
    pub callers: Vec<String>,
}

#[derive(Debug, Default, Serialize)]
pub struct Saving {
    pub source: String,
    /// Keys that were asked for while their answer was fresh.
    pub cache_hits: u64,
    /// Those hits at the price that the source has paid for a key. `None` if it has paid for none.
    pub cost_saved_by_cache: Option<f64>,
    /// How many more requests it would have taken to ask for each key alone.
    pub requests_saved_by_batching: u64,
    pub not_modified: u64,
    pub imported: u64,
}

/// The fall in a window's readings that eke's own requests do not explain, in that window's unit.
#[derive(Debug, Serialize)]
pub struct Others {
    pub account: String,
    pub window: String,
    pub spent: f64,
}

impl SpendRow {
    pub fn method(&self) -> Option<&str> {
        self.endpoint.as_ref()?.method.as_deref()
    }
}

impl SpendReport {
    /// Opens one read transaction. With no `since` it covers all that was ever spent.
    pub fn gather(store: &Store, by: By, since: Option<Time>, now: Time) -> Result<SpendReport> {
        store.read(|| {
            let from = since.unwrap_or_default().max(Time::EPOCH);
            let (names, tallies) = (store.target_names()?, store.tallies(from)?);
            let (mut sums, name) = (Sums::default(), |id: &i64| names.get(id).map(|names| names.target.clone()));
            store.each_slice(from, |slice| {
                let api = names.get(&slice.account).map_or("", |names| &names.api);
                sums.add(slice, api, by);
            })?;

            let amounts: HashMap<_, _> = tallies.iter().map(|it| ((it.target, it.what.as_str()), it.amount)).collect();
            let amount = |id: i64, what| amounts.get(&(id, what)).copied().unwrap_or_default();
            let savings = names
                .iter()
                .map(|(id, names)| sums.saving(*id, &names.target, amount(*id, "hits"), amount(*id, "imported")));
            let mut savings: Vec<Saving> = savings
                .filter(|it| it.cache_hits + it.requests_saved_by_batching + it.not_modified + it.imported > 0)
                .collect();
            savings.sort_by(|first, second| first.source.cmp(&second.source));
            let others = (tallies.iter()).filter_map(|it| {
                Some(Others { account: name(&it.target)?, window: it.window()?.to_owned(), spent: it.amount })
            });
            Ok(SpendReport {
                at: stamp(now),
                since: since.map(|_| stamp(from)),
                by,
                total: sums.total(),
                apis: sums.apis.iter().map(|(&name, &sum)| ApiTotal { name: name.into(), sum }).collect(),
                spend: sums.spend(by, &names),
                dearest: store.dearest_requests(&sums.dearest, DEAREST)?,
                waste: sums.waste(),
                savings,
                others: others.collect(),
            })
        })
    }
}
