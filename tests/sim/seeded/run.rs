//! One run: a storm in which users ask and things go wrong, then a calm in which all work must end.

use std::time::Duration;

use eke::time::{DAY, HOUR, SECOND, Time};
use eke::worker::Mode;
use fastrand::Rng;

use super::audit::{Turn, check_progress, check_sums, rows};
use super::catalog::{Nature, key_number};
use super::database::{self, WRITES};
use super::market::{Market, toml};
use super::scenario::KEYS;
use super::vendor::{Sale, Shop};
use super::weather::Weather;
use super::{pick, span, tell};
use crate::driver::{Driver, START};

/// Long enough for the smallest daily quota to pay for the most work.
const CALM: Duration = DAY.saturating_mul(400);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Upset {
    Spell,
    Kill,
    Stop,
    Edit,
    ClockStep,
    OthersSpend,
    Delete,
    Pause,
    Resume,
}

pub struct Run {
    pub driver: Driver<Market>,
    pub rng: Rng,
    pub calls: usize,
    upsets: Vec<Upset>,
    mode: Mode,
    /// The chances at each step.
    crashes: f64,
    failed_turns: f64,
}

impl Run {
    pub fn new(seed: u64) -> Run {
        use Upset::*;
        let mut rng = Rng::with_seed(seed);
        let market = Market::random(&mut rng);
        tell!(START, "seed {seed}\n{}", toml(&market.shops));
        market.shops.iter().for_each(|shop| tell!(START, "{:?}", shop.scenario));
        let mut upsets = vec![Kill, Stop, Edit, ClockStep, OthersSpend, Delete, Pause, Resume];
        upsets.retain(|_| rng.u8(..3) == 0);
        upsets.push(Spell);
        let (config, driver_rng) = (market.config.clone(), rng.fork());
        let (crashes, failed_turns) = (pick(&mut rng, &[0.0, 0.0, 0.005, 0.04]), pick(&mut rng, &[0.0, 0.0, 0.1]));
        let store = database::empty(&config.database, failed_turns > 0.0);
        eke::worker::sync::sync(&store, &config, START).unwrap();
        let driver = Driver::on(store, config, market, driver_rng);
        Run { driver, crashes, failed_turns, calls: 0, mode: Mode::Daemon, upsets, rng }
    }

    pub fn finish(mut self) -> Run {
        let apis = self.driver.vendor.shops.len();
        for _ in 0..self.rng.usize(3..16) * apis {
            let api = self.rng.usize(..apis);
            let scenario = &self.driver.vendor.shops[api].scenario;
            let source = self.rng.usize(..scenario.sources.len());
            match self.rng.u8(..16) {
                0..4 => self.enqueue(api, source),
                4..7 => self.download(&scenario.source_name(source), false),
                7 => self.call(api, None),
                8..11 => self.use_gateway(api),
                _ => self.upset(api, source),
            }
            let end = self.driver.now + span(&mut self.rng, 0.002, 200.0);
            self.work_until(end, |_| false);
        }
        self.calm();
        self.driver.vendor.shops.iter().for_each(|shop| shop.audit.close(&self.turn_at(shop)));
        check_sums(self.driver.store().connection());
        self
    }

    fn upset(&mut self, api: usize, source: usize) {
        let (upset, rng, now) = (pick(&mut self.rng, &self.upsets), &mut self.rng, self.driver.now);
        let shop = &mut self.driver.vendor.shops[api];
        let (scenario, account) = (&shop.scenario, rng.usize(..shop.scenario.accounts));
        let target =
            rng.choice([scenario.api_name(), scenario.account_name(account), scenario.source_name(source)]).unwrap();
        tell!(now, "{upset:?} at {}", scenario.api_name());
        match upset {
            Upset::Spell => shop.weather.begin_spell(rng, shop.scenario.accounts, now),
            Upset::Kill => self.restart(),
            Upset::Stop => {
                self.driver.scheduler().stop();
                (self.mode, _) = (Mode::Once, self.driver.turn());
            }
            Upset::Edit => {
                let source = &mut shop.scenario.sources[source];
                source.edition += u32::from(rng.bool());
                (source.batch, source.page_size) = (pick(rng, &[source.batch, 3]), rng.usize(4..=8));
                shop.scenario.concurrency = rng.usize(1..=8);
                shop.audit.once.all_may_be_stale();
                shop.audit.unrefused.forget();
                shop.audit.right.accept_denials();
                self.driver.vendor.rewrite_config();
                self.restart();
            }
            Upset::ClockStep => {
                for shop in &mut self.driver.vendor.shops {
                    shop.audit.once.all_may_be_stale();
                    shop.audit.unrefused.clock_stepped();
                    shop.audit.blamed.has_clock_stepped = true;
                    shop.audit.callers.has_clock_stepped = true;
                }
                self.driver.skew_ms += span(rng, 2.0, 3e7).as_millis() as i64 * pick(rng, &[-1, 1]);
                tell!(now, "the clock is {} ms ahead", self.driver.skew_ms);
                if rng.bool() {
                    self.restart()
                } else {
                    self.driver.turn()
                }
                let now = self.driver.now;
                self.driver.vendor.shops.iter_mut().for_each(|shop| shop.audit.waits.clock_stepped(now));
            }
            Upset::OthersSpend => {
                shop.quotas[account]
                    .iter_mut()
                    .for_each(|quota| quota.spend((quota.left(now) * rng.f64()).ceil(), now));
                shop.audit.unrefused.others_spent();
            }
            Upset::Delete => {
                let share = pick(rng, &[0.1, 0.6, 1.0]);
                (0..KEYS).filter(|_| rng.f64() < share).for_each(|key| shop.stocks[source].delete(key));
            }
            Upset::Pause => self.pause(api, target),
            Upset::Resume => self.resume(api, &target),
        }
    }

    /// No more faults. People undo their pauses, see to stalled downloads and accept a loss of items, and no more.
    fn calm(&mut self) {
        tell!(self.driver.now, "calm");
        (self.crashes, self.failed_turns) = (0.0, 0.0);
        self.driver.vendor.shops.iter_mut().for_each(|shop| shop.weather = Weather::default());
        if self.driver.blocked.is_some() || self.mode == Mode::StandIn {
            self.restart();
        }
        for api in 0..self.driver.vendor.shops.len() {
            self.driver.vendor.shops[api].audit.unrefused.paused.clone().iter().for_each(|it| self.resume(api, it));
        }
        let end = self.driver.now + CALM;
        // What was in flight when the calm began can still stall a download, and one whose collection has shrunk in
        // mid-pass must begin anew.
        for is_restart in [false, false, true, false] {
            self.work_until(end, |run| run.is_done() || run.emptied_source().is_some());
            while let Some((api, source)) = self.emptied_source() {
                self.resume(api, &source);
                self.work_until(end, |run| run.is_done() || run.emptied_source().is_some());
            }
            assert!(self.is_done(), "promise 5 broken: work is left {CALM:?} after the last fault");
            let sql = "SELECT source FROM downloads WHERE state = 'stalled'";
            let stalled = rows::<(String,)>(self.driver.store().connection(), sql, []);
            if stalled.is_empty() {
                return;
            }
            // With an account that is broken for good, the only other may be refused still, until its next probe.
            if self.driver.vendor.shops.iter().any(|shop| shop.scenario.broken.is_some()) {
                self.driver.now = self.driver.now + HOUR;
            }
            for (source,) in stalled {
                self.download(&source, is_restart);
                self.resume(self.driver.config.source(&source).unwrap().api, &source);
            }
        }
        panic!("promise 4 broken: a download stalls again and again, with no fault");
    }

    pub fn work_until(&mut self, end: Time, is_done: impl Fn(&Run) -> bool) {
        let (mut idle_turns, mut idle_since) = (0, self.driver.now);
        while self.driver.now < end {
            if self.driver.is_finished || self.rng.f64() < self.crashes {
                self.restart();
            }
            let (next, is_idle) = (self.driver.next_at(), self.driver.is_idle());
            let is_blocked = self.driver.blocked.is_some();
            (idle_turns, idle_since) = if is_idle { (idle_turns + 1, idle_since) } else { (0, next) };
            check_progress(self.driver.vendor.requests(), self.driver.turns, idle_turns);
            if is_idle && !is_blocked && next > self.driver.now + SECOND {
                self.driver.vendor.shops.iter().for_each(|it| it.audit.callers.check_idle(&self.turn_at(it), next));
                if self.mode == Mode::Daemon {
                    for shop in &self.driver.vendor.shops {
                        shop.audit.waits.check_idle(&self.turn_at(shop), &shop.quotas, next);
                    }
                }
                if is_done(self) {
                    return;
                }
                // The computer naps through long waits, for ever longer, so that a week takes a few dozen turns.
                (idle_turns, self.driver.now) =
                    (0, end.min(next.max(self.driver.now + (self.driver.now - idle_since))));
            }
            if is_blocked && (next > end || self.rng.bool()) {
                self.driver.now = self.driver.now.max(next.min(self.driver.now + SECOND / 20));
                self.failing_at_times(Driver::turn);
            } else if next <= end {
                self.failing_at_times(Driver::step);
            } else {
                self.driver.now = end;
            }
        }
    }

    fn failing_at_times(&mut self, step: fn(&mut Driver<Market>)) {
        if self.rng.f64() >= self.failed_turns {
            let was_blocked = self.driver.blocked.is_some();
            step(&mut self.driver);
            return assert!(was_blocked || self.driver.blocked.is_none(), "a turn failed: {:?}", self.driver.blocked);
        }
        let write = pick(&mut self.rng, WRITES);
        self.sql(&format!("INSERT INTO failing VALUES ('{write}')"));
        step(&mut self.driver);
        self.driver.blocked.as_ref().inspect(|_| tell!(self.driver.now, "a turn has failed"));
        self.sql("DELETE FROM failing");
    }

    /// As a daemon, from cron, or for someone who waits.
    fn restart(&mut self) {
        let is_stormy = self.crashes > 0.0;
        self.mode =
            pick(&mut self.rng, &[Mode::Daemon, Mode::Daemon, Mode::Once, Mode::StandIn][..3 + usize::from(is_stormy)]);
        tell!(self.driver.now, "restart as {:?}", self.mode);
        self.driver.restart(self.driver.vendor.config.clone(), self.mode, span(&mut self.rng, 0.001, 30.0));
        let now = self.driver.now;
        self.driver.vendor.shops.iter_mut().for_each(|shop| shop.audit.worker_died(now));
    }

    /// A bad key may stay queued, since only a success can show that the fault is its own.
    fn is_done(&self) -> bool {
        let sql = "SELECT key, error IS NOT NULL FROM queue WHERE source = ?";
        let has_only_bad_keys = |Shop { scenario, .. }: &Shop| {
            scenario.sources.iter().enumerate().all(|(place, source)| {
                let jobs = rows::<(String, bool)>(self.driver.store().connection(), sql, [scenario.source_name(place)]);
                jobs.iter()
                    .all(|(key, has_reason)| *has_reason && matches!(source.natures[key_number(key)], Nature::Bad(_)))
            })
        };
        self.driver.vendor.shops.iter().all(has_only_bad_keys)
            && !self.driver.value::<bool>(
                "SELECT EXISTS (SELECT 1 FROM passes WHERE state = 'running')
                     OR EXISTS (SELECT 1 FROM ledger WHERE kind = 'call' AND outcome = 'in_flight')",
            )
            && !self.driver.has_waiting_calls()
    }

    /// The api and name of a source that is suspended, and whose last key was truly missing.
    fn emptied_source(&self) -> Option<(usize, String)> {
        self.driver.vendor.shops.iter().enumerate().find_map(|(api, shop)| {
            let is_emptied = |source: &usize| {
                let mut lookups =
                    shop.audit.books.values().filter(|sale| sale.order.keys().any(|key| key.0 == *source));
                self.turn_at(shop).is_suspended(*source)
                    && lookups.next_back().is_some_and(|Sale { served, .. }| served.is_success && !served.has_item())
            };
            Some((api, shop.scenario.source_name((0..shop.stocks.len()).find(is_emptied)?)))
        })
    }

    fn turn_at<'a>(&'a self, Shop { scenario, stocks, .. }: &'a Shop) -> Turn<'a> {
        let database = self.driver.store().connection();
        Turn { scenario, stocks, database, now: self.driver.now, clock: self.driver.clock() }
    }

    pub fn sql(&self, sql: &str) {
        self.driver.store().connection().prepare_cached(sql).unwrap().execute([]).unwrap();
    }
}
