//! What an api's requests cost in money, and caps on spending. No price is built in, since prices go out of date.

use std::str::FromStr;
use std::time::Duration;

use regex::Regex;

use super::{Api, Rate, Reader};

/// Meters are priced by the million.
const PRICED_AMOUNT: f64 = 1e6;

/// A figure of a response that has a price of its own, such as its output tokens.
#[derive(Clone, Debug)]
pub struct Meter {
    pub name: String,
    pub reader: Reader,
    /// The places of the meters that the vendor counts within this one's figure.
    pub less: Vec<usize>,
    /// The place of the meter whose price applies where this one has none.
    pub priced_as: Option<usize>,
}

/// An api's `price`.
#[derive(Clone, Debug, Default)]
pub enum Prices {
    #[default]
    None,
    /// The price of one unit of cost.
    Flat(f64),
    /// The longest pattern comes first.
    ByModel(Vec<ModelPrice>),
}

#[derive(Clone, Debug)]
pub struct ModelPrice {
    pub pattern: Regex,
    /// The price of a million of each of the api's meters, in their order.
    pub per_million: Vec<f64>,
}

impl Prices {
    pub fn flat(&self) -> Option<f64> {
        if let Prices::Flat(price) = self { Some(*price) } else { None }
    }

    pub fn of_model(&self, model: &str) -> Option<&ModelPrice> {
        let Prices::ByModel(prices) = self else { return None };
        prices.iter().find(|price| price.pattern.is_match(model))
    }

    /// Whether a request for this model has a price. A request that names no model is for the model `""`.
    pub fn cover(&self, model: &str) -> bool {
        self.flat().is_some() || self.of_model(model).is_some()
    }
}

impl Api {
    /// Refuses a request that a budget in money could not count.
    pub fn check_price(&self, model: &str) -> Result<(), String> {
        if self.metering.prices.cover(model) {
            return Ok(());
        }
        Err(format!(
            "the budget is in money, and no price fits the model {model:?}; add one to [api.{}.price]",
            self.name
        ))
    }
}

impl ModelPrice {
    /// `figures` are those of the `meters`, as the vendor gave them.
    pub fn money(&self, meters: &[Meter], figures: &[Option<f64>]) -> f64 {
        let figure = |place: usize| figures[place].unwrap_or_default();
        let amount = |place: usize| figure(place) - meters[place].less.iter().copied().map(figure).sum::<f64>();
        self.per_million.iter().enumerate().map(|(place, price)| amount(place).max(0.0) * price).sum::<f64>()
            / PRICED_AMOUNT
    }
}

/// A cap on spending: `"500/h"` in an api's unit of cost, or `"$20/d"` in money.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Budget {
    pub amount: f64,
    pub period: Duration,
    pub is_money: bool,
}

impl FromStr for Budget {
    type Err = String;

    fn from_str(text: &str) -> Result<Budget, String> {
        let money = text.trim_start().strip_prefix('$');
        let Rate { amount, period } = money.unwrap_or(text).parse().map_err(|_| {
            format!("{text:?} is not a budget above zero; write one like 500/h for cost, or $20/d for money")
        })?;
        Ok(Budget { amount, period, is_money: money.is_some() })
    }
}

/// The sum of the amounts that are known. It is `None` only if neither is.
pub fn add_money(first: Option<f64>, second: Option<f64>) -> Option<f64> {
    first.into_iter().chain(second).reduce(|sum, amount| sum + amount)
}

/// `$12.50`. An amount below a cent keeps two digits, as `$0.00042`.
pub fn dollars(amount: f64) -> String {
    let decimals = if (1e-9..0.01).contains(&amount) { 1 - amount.log10().floor() as i32 } else { 2 };
    format!("${:.*}", decimals as usize, amount.abs())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn money_shows_cents_and_never_rounds_to_nothing() {
        for (amount, text) in [(0.0, "$0.00"), (12.5, "$12.50"), (0.1 + 0.2, "$0.30"), (0.000_423, "$0.00042")] {
            assert_eq!(dollars(amount), text);
        }
    }
}
