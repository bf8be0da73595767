//! One vendor: it enforces its quotas, meets each request with the weather, and keeps its own books.

use std::time::{Duration, SystemTime};

use eke::protocol::{Cut, Exchange};
use eke::time::{SECOND, Time};
use fastrand::Rng;

use super::audit::{Audit, Key};
use super::catalog::{Order, Served, Word};
use super::quota::Quota;
use super::scenario::{KEYS, Scenario, TIMEOUT};
use super::stock::Stock;
use super::weather::{Fault, LIES, Weather};
use super::{pick, span, tell};
use crate::driver::{Sent, response};

pub struct Shop {
    pub scenario: Scenario,
    pub weather: Weather,
    /// By account.
    pub quotas: Vec<Vec<Quota>>,
    /// By source.
    pub stocks: Vec<Stock>,
    pub audit: Audit,
    rng: Rng,
    slowest: f64,
}

/// One line of the vendor's books.
#[derive(Clone, Debug)]
pub struct Sale {
    pub at: Time,
    pub account: usize,
    pub order: Order,
    pub fault: Option<Fault>,
    pub served: Served,
    /// What it cost, if the work was done.
    pub cost: Option<f64>,
    /// The account's quotas as the request found them.
    pub before: Vec<Quota>,
    pub is_over_quota: bool,
    /// The response says truthfully that the account will be refused until then.
    pub closed_until: Time,
}

impl Sale {
    pub fn words(&self) -> impl Iterator<Item = (Key, &Word)> {
        self.served.words.iter().filter_map(|word| Some(((self.order.source()?, word.key), word)))
    }
}

impl Shop {
    pub fn new(scenario: Scenario, mut rng: Rng) -> Shop {
        Shop {
            weather: Weather::random(&mut rng),
            quotas: vec![scenario.quotas.clone(); scenario.accounts],
            stocks: scenario.sources.iter().map(Stock::new).collect(),
            audit: Audit::new(&scenario),
            slowest: pick(&mut rng, &[0.002, 0.1, 1.5]),
            scenario,
            rng,
        }
    }

    /// What a request gets if it is not turned away.
    fn serve(&self, order: &Order, fault: Option<Fault>) -> Served {
        match (fault, order) {
            (Some(Fault::Reject), _) => Served::error(400),
            (Some(Fault::Vanish), Order::Keys { source, keys, is_single: true, .. }) => {
                let denial = Word { item: None, is_plain: false, ..self.stocks[*source].word(keys[0]) };
                Served { words: vec![denial], ..Served::error(404) }
            }
            (Some(Fault::Vanish), _) => Served::error(404),
            // eke does not read the body of a call.
            (_, Order::Call { .. }) => order.serve(&self.scenario, &self.stocks),
            (Some(Fault::Garble), _) => Served::ok("<html>".into()),
            (Some(Fault::ErrorInBody(body)), _) => Served::ok(body.into()),
            (Some(Fault::NotReady(wait)), _) => {
                Served { status: 202, headers: retry_after(wait), ..Served::ok("{}".into()) }
            }
            _ => order.serve(&self.scenario, &self.stocks),
        }
    }

    fn sell(&mut self, account: usize, order: Order, fault: Option<Fault>, now: Time) -> Sale {
        let (served, quotas) = (self.serve(&order, fault), &mut self.quotas[account]);
        let is_empty_slice = matches!(order, Order::Page { slice: Some(_), .. }) && served.status == 404;
        let is_page = matches!(order, Order::Page { .. }) && (served.is_success || is_empty_slice);
        let price = self.scenario.price.of(if is_page { served.words.len() } else { order.size() });
        let (before, is_over_quota) = (quotas.clone(), !quotas.iter().all(|quota| quota.admits(price, now)));
        let refusal = |status, headers| Served { headers, ..Served::error(status) };
        let (mut served, cost) = match fault {
            Some(Fault::Down(wait)) => (refusal(503, retry_after(wait)), None),
            Some(Fault::Throttle(wait)) => (refusal(429, retry_after(wait)), None),
            Some(Fault::Broken(status)) => (Served::error(status), None),
            _ if is_over_quota => (refusal(429, vec![("refused", "quota".into())]), None),
            _ if matches!(served.status, 401 | 403) => (served, None),
            _ => (served, Some(price)),
        };
        let mut closed_until = match fault {
            Some(Fault::Down(Some(wait)) | Fault::Throttle(Some(wait))) => now + SECOND * wait as u32,
            _ => now,
        };
        for (place, quota) in quotas.iter_mut().enumerate().filter(|_| cost.is_some() || served.status == 429) {
            cost.inspect(|cost| quota.spend(*cost, now));
            let mut headers = quota.headers(place, now);
            if fault == Some(Fault::Lie) {
                headers.iter_mut().filter(|_| self.rng.bool()).collect::<Vec<_>>().into_iter().for_each(|header| {
                    header.1 = pick(&mut self.rng, LIES).into();
                });
            } else if headers.len() > 1 && quota.left(now) == 0.0 && !matches!(fault, Some(Fault::Throttle(Some(_)))) {
                // A `Retry-After` before the reset may be tried.
                closed_until = closed_until.max(quota.reset(now));
            }
            served.headers.extend(headers);
        }
        served.headers.extend(cost.map(|cost| ("cost", cost.to_string())));
        Sale { at: now, account, order, fault, served, cost, before, is_over_quota, closed_until }
    }

    pub fn answer(&mut self, sent: &Sent) -> (Exchange, Duration) {
        let (id, account, now) = (sent.flight.entry.id, sent.flight.account, sent.now);
        let broken =
            self.scenario.broken.filter(|(broken, _)| *broken == account).map(|(_, status)| Fault::Broken(status));
        let fault = broken.or_else(|| self.weather.fault(&mut self.rng, account, now));
        let took = span(&mut self.rng, 0.001, self.slowest);
        if fault == Some(Fault::Unreachable) {
            tell!(now, "#{id} cannot connect");
            return (Exchange::Unsent("connection refused".into()), took);
        }
        let mut sale = self.sell(account, Order::read(sent.request), fault, now);
        let Served { status, headers, body, words, .. } = &mut sale.served;
        let found = || Vec::from_iter(words.iter().filter(|word| word.item.is_some()).map(|word| word.key));
        let url = &sent.request.url;
        tell!(now, "#{id} on a{account} {url} -> {status} {:?} {headers:?} {fault:?} in {took:?}", found());
        headers.push(("date", httpdate::fmt_http_date(SystemTime::UNIX_EPOCH + (now - Time::EPOCH))));
        let answer = match fault {
            Some(Fault::LoseAnswer) => (Exchange::Cut { cause: Cut::Lost, head: None, error: "reset".into() }, took),
            Some(Fault::Hang) => (response(*status, headers, body.clone()), TIMEOUT * 9),
            _ => (response(*status, headers, body.clone()), took),
        };
        if let Order::Page { source, .. } = sale.order
            && self.rng.f64() < self.weather.deletions
        {
            let key = self.rng.usize(..KEYS);
            tell!(now, "the vendor deletes {:?}", (source, key));
            self.stocks[source].delete(key);
        }
        self.audit.sold(&self.scenario, sent.store.connection(), id, sale);
        answer
    }
}

fn retry_after(wait: Option<u64>) -> Vec<(&'static str, String)> {
    wait.map(|wait| ("retry-after", wait.to_string())).into_iter().collect()
}
