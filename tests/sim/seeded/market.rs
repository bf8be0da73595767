//! The vendors of one run. They share nothing but eke, so one's trouble must never show in another's books.

use std::sync::Arc;
use std::time::Duration;

use eke::config::Config;
use eke::protocol::Exchange;
use eke::store::Store;
use eke::time::Time;
use eke::work::{Arrival, Ending, Flight, TicketId};
use fastrand::Rng;

use super::audit::{Turn, promise};
use super::catalog::Order;
use super::scenario::Scenario;
use super::vendor::Shop;
use super::{pick, tell};
use crate::driver::{Sent, Vendor, config};

pub struct Market {
    /// In the order of the config's apis.
    pub shops: Vec<Shop>,
    pub config: Arc<Config>,
}

impl Market {
    pub fn random(rng: &mut Rng) -> Market {
        let apis = 0..pick(rng, &[1, 1, 2]);
        let shops: Vec<Shop> = apis.map(|api| Shop::new(Scenario::random(api, rng), rng.fork())).collect();
        Market { config: config(&toml(&shops)), shops }
    }

    /// After a scenario has been edited.
    pub fn rewrite_config(&mut self) {
        self.config = config(&toml(&self.shops));
    }

    pub fn requests(&self) -> usize {
        self.shops.iter().map(|shop| shop.audit.books.len()).sum()
    }
}

impl Vendor for Market {
    fn answer(&mut self, sent: &Sent) -> (Exchange, Duration) {
        let shop = self.shops.iter_mut().find(|shop| sent.request.url.starts_with(&shop.scenario.url()));
        shop.expect("a request went to no vendor").answer(sent)
    }

    fn turned(&mut self, arrivals: &[Arrival], flights: &[Arc<Flight>], store: &Store, (now, clock): (Time, Time)) {
        for (api, Shop { audit, scenario, stocks, .. }) in self.shops.iter_mut().enumerate() {
            let turn = Turn { scenario, stocks, database: store.connection(), now, clock };
            let settled = arrivals.iter().filter(|arrival| arrival.flight.api == api);
            audit.settled(&turn, settled.map(|it| (it.flight.entry.id, it.reply.status.is_some())).collect());
            for flight in flights.iter().filter(|flight| flight.api == api) {
                let order = Order::read(&flight.work.request(&self.config.apis[api]).unwrap());
                tell!(now, "#{} is recorded for a{}: {order:?}", flight.entry.id, flight.account);
                audit.recorded(&turn, flight.entry.id, flight.account, order);
            }
        }
    }

    fn ended(&mut self, endings: Vec<(TicketId, Ending)>, now: Time) {
        for (id, ending) in endings {
            let call = self.shops.iter_mut().find_map(|shop| shop.audit.callers.open.remove(&id));
            promise!(5, call.is_some(), "a call has ended a second time, as {ending:?}");
            tell!(now, "call {} ends as {ending:?}", call.unwrap().0);
        }
    }
}

pub fn toml(shops: &[Shop]) -> String {
    shops.iter().map(|shop| shop.scenario.toml()).collect()
}
