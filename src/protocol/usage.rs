//! What a request used, and what that comes to in cost and in money.
//!
//! The figures are noted first and summed afterwards, since a stream gives them in several events.

use std::slice;

use super::Basis;
use super::prepare::model;
use super::readers::Subject;
use crate::config::{Api, Cost, Counts, Outcome, Prices, Reader, Template};

/// The latest value of each figure that a response has given.
#[derive(Debug)]
pub struct Usage<'a> {
    api: &'a Api,
    terms: &'a Cost,
    cost: Figures<'a>,
    graphql_cost: Figures<'a>,
    /// By the name of each window that counts its own unit.
    own_units: Vec<(&'a str, Figures<'a>)>,
    /// In the order of the api's meters. Empty unless it has prices for them.
    meters: Vec<Option<f64>>,
    model: Option<String>,
}

#[derive(Debug)]
struct Figures<'a> {
    readers: &'a [Reader],
    values: Vec<Option<f64>>,
}

/// What a response tells of the money that its request cost.
#[derive(Clone, Debug, PartialEq)]
pub enum Bill {
    /// The api has no prices.
    NotPriced,
    /// None of its prices fits this model.
    NoPriceFor(String),
    PerCost(f64),
    Metered(f64),
    /// No figure came, though the vendor may well have done the work.
    Unknown,
}

impl<'a> Usage<'a> {
    /// `template` is `None` for a call, which costs what its api says.
    pub fn new(api: &'a Api, template: Option<&'a Template>) -> Usage<'a> {
        let terms = template.map_or(&api.cost, |template| &template.cost);
        // A GraphQL template has this as its `cost` already, unless it was given another.
        let graphql_cost = api.metering.graphql_cost.as_ref().filter(|_| template.is_none());
        let own_units = api.windows.iter().filter_map(|window| match &window.counts {
            Counts::Own(readers) => Some((window.name.as_str(), Figures::new(readers))),
            _ => None,
        });
        let is_metered = matches!(api.metering.prices, Prices::ByModel(_));
        Usage {
            api,
            terms,
            cost: Figures::new(if let Cost::Reported(readers) = terms { readers } else { &[] }),
            graphql_cost: Figures::new(graphql_cost.map_or(&[], |cost| slice::from_ref(&cost.reader))),
            own_units: own_units.collect(),
            meters: vec![None; if is_metered { api.metering.meters.len() } else { 0 }],
            model: None,
        }
    }

    /// Notes the figures in a response, or in one event of a stream. A figure that it lacks keeps its earlier value.
    pub(super) fn note(&mut self, subject: Subject) {
        let metering = &self.api.metering;
        self.cost.note(subject);
        self.own_units.iter_mut().for_each(|(_, figures)| figures.note(subject));
        self.graphql_cost.note(subject);
        for (figure, meter) in self.meters.iter_mut().zip(&metering.meters) {
            *figure = subject.amount(&meter.reader).or(*figure);
        }
        if !self.meters.is_empty() {
            self.model = model(self.api, subject).or(self.model.take());
        }
    }

    /// The request's cost, or `None` if that cannot be known. `keys` is how many keys a cost `per_key` counts.
    pub fn cost(&self, outcome: Outcome, keys: Option<usize>) -> Option<(f64, Basis)> {
        match self.terms {
            _ if let Some(cost) = self.graphql_cost.sum().or(self.cost.sum()) => Some((cost, Basis::Reported)),
            _ if outcome.is_refusal() => Some((0.0, Basis::Fixed)),
            _ if matches!(outcome, Outcome::Timeout | Outcome::Lost) => None,
            Cost::Fixed(cost) => Some((*cost, Basis::Fixed)),
            Cost::PerKey(cost) => keys.map(|keys| (cost * keys as f64, Basis::Fixed)),
            Cost::Reported(_) => None,
        }
    }

    /// What it took of each window that counts its own unit, by the window's name.
    pub fn own_units(&self) -> Vec<(String, f64)> {
        self.own_units.iter().filter_map(|(name, figures)| Some(((*name).to_owned(), figures.sum()?))).collect()
    }

    /// `requested` gives the model that the request named, which counts if the response names none that has a price.
    pub fn bill(&self, outcome: Outcome, requested: impl FnOnce() -> String) -> Bill {
        let metering = &self.api.metering;
        let prices = &metering.prices;
        let price = match (prices, self.model.as_ref().and_then(|model| prices.of_model(model))) {
            (Prices::None, _) => return Bill::NotPriced,
            (Prices::Flat(price), _) => return Bill::PerCost(*price),
            (_, Some(price)) => Ok(price),
            (_, None) => {
                let requested = requested();
                prices.of_model(&requested).ok_or_else(|| self.model.clone().unwrap_or(requested))
            }
        };
        let has_figures = self.meters.iter().any(Option::is_some);
        match price {
            Ok(price) if has_figures => Bill::Metered(price.money(&metering.meters, &self.meters)),
            Ok(_) if matches!(outcome, Outcome::Ok | Outcome::Malformed | Outcome::Timeout | Outcome::Lost) => {
                Bill::Unknown
            }
            Err(model) if has_figures || !model.is_empty() => Bill::NoPriceFor(model),
            // It was turned down, or is for no model at all, as a list of files is.
            _ => Bill::Metered(0.0),
        }
    }
}

impl<'a> Figures<'a> {
    fn new(readers: &'a [Reader]) -> Figures<'a> {
        Figures { readers, values: vec![None; readers.len()] }
    }

    fn note(&mut self, subject: Subject) {
        self.values.iter_mut().zip(self.readers).for_each(|(value, reader)| *value = subject.amount(reader).or(*value));
    }

    fn sum(&self) -> Option<f64> {
        self.values.iter().flatten().copied().reduce(|sum, part| sum + part)
    }
}

impl Bill {
    /// The money for a request that is charged `cost`. `expected` is the estimate from before it was sent.
    pub fn money(&self, cost: f64, expected: Option<f64>) -> Option<f64> {
        match self {
            Bill::NotPriced | Bill::NoPriceFor(_) => None,
            Bill::PerCost(price) => Some(cost * price),
            Bill::Metered(money) => Some(*money),
            Bill::Unknown => expected.map(|money| if cost > 0.0 { money } else { 0.0 }),
        }
    }
}
