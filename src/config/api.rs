//! `[api.NAME]`: one vendor endpoint, with its accounts, windows and rules.

use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use encoding_rs::Encoding;
use http::HeaderMap;
use jiff::{Span, ZonedDateTime};
use url::{Host, Url};

use super::{Account, Auth, Condition, Connect, Coverage, GatewayTerms, Metering, Reader, WindowsBy};
use crate::time::parse_duration;

#[derive(Clone, Debug)]
pub struct Api {
    pub name: String,
    pub url: Url,
    /// `None` is unlimited.
    pub rate: Option<Rate>,
    /// At least 1, and may be fractional.
    pub burst: f64,
    pub concurrency: usize,
    pub timeout: Duration,
    /// The most bytes of one response, after decompression.
    pub max_response: u64,
    /// The encoding of responses, if it is not UTF-8.
    pub charset: Option<&'static Encoding>,
    pub auth: Auth,
    /// The headers that hold no secret. The others are in each `Account::headers`.
    pub headers: HeaderMap,
    /// What one call costs. A source's requests have their cost in their template.
    pub cost: Cost,
    pub metering: Metering,
    pub upfront_cost: Option<Reader>,
    pub retry_after: Option<Reader>,
    /// The share of each window that is left for other tools, from 0 to 1.
    pub reserve: f64,
    pub fallback_deferral: Duration,
    /// The share of lookups that goes to keys with no answer yet, from 0 to 1.
    pub first_look: f64,
    pub attempts: u32,
    pub ca_file: Option<PathBuf>,
    pub proxy: Option<String>,
    pub gateway: GatewayTerms,
    pub connect: Connect,
    /// Never empty.
    pub accounts: Vec<Account>,
    pub windows: Vec<WindowConfig>,
    /// Where a request says which quota it draws on. Empty if all draw on one.
    pub windows_by: Vec<WindowsBy>,
    /// The user's rules come before the preset's.
    pub rules: Vec<Rule>,
    /// Changes with any edit of its table.
    pub config_hash: u64,
}

impl Api {
    /// Changes the rate, and with it a `burst` or `concurrency` that was at its default.
    pub fn set_rate(&mut self, rate: Option<Rate>) {
        if self.burst == default_burst(self.rate) {
            self.burst = default_burst(rate);
        }
        if self.concurrency == default_concurrency(self.rate) {
            self.concurrency = default_concurrency(rate);
        }
        self.rate = rate;
    }

    /// The standard rate-limit headers are read unless the config says where to look instead.
    pub fn reads_standard_windows(&self) -> bool {
        !self.windows.iter().any(WindowConfig::has_readers)
    }

    /// The places of the accounts that share a quota with the one at `place`, itself included.
    pub fn sharers(&self, place: usize) -> impl Iterator<Item = usize> {
        let quota = &self.accounts[place].quota;
        let candidates = if quota.is_some() { 0..self.accounts.len() } else { place..place + 1 };
        candidates.filter(move |other| self.accounts[*other].quota == *quota)
    }

    /// For each quota, the places of the accounts that draw on it.
    pub fn quotas(&self) -> impl Iterator<Item = Vec<usize>> {
        let firsts = (0..self.accounts.len()).filter(|place| self.sharers(*place).next() == Some(*place));
        firsts.map(|place| self.sharers(place).collect())
    }

    pub fn window(&self, name: &str) -> Option<&WindowConfig> {
        self.windows.iter().find(|window| window.name == name)
    }
}

pub(super) fn default_burst(rate: Option<Rate>) -> f64 {
    1.0 + 0.02 * rate.map_or(0.0, Rate::per_second)
}

pub(super) fn default_concurrency(rate: Option<Rate>) -> usize {
    rate.map_or(64, |rate| (rate.per_second() / 2.0).ceil().clamp(4.0, 64.0) as usize)
}

/// Reads `5%` or `0.05` as a share from 0 to 1.
pub fn parse_share(text: &str) -> Option<f64> {
    let (digits, whole) = text.strip_suffix('%').map_or((text, 1.0), |digits| (digits, 100.0));
    digits.trim().parse().ok().map(|part: f64| part / whole).filter(|share| (0.0..=1.0).contains(share))
}

/// Whether what is sent to `url` stays on this machine.
pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.to_canonical().is_loopback(),
        name => name == Some(Host::Domain("localhost")),
    }
}

/// An amount in each period: `"120/s"`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rate {
    pub amount: f64,
    pub period: Duration,
}

impl Rate {
    pub fn per_second(self) -> f64 {
        self.amount / self.period.as_secs_f64()
    }
}

/// Reads `120/s`, `100/10s` or `5000/month`. Both parts are above zero.
impl FromStr for Rate {
    type Err = String;

    fn from_str(text: &str) -> Result<Rate, String> {
        let rate = text.split_once('/').and_then(|(amount, period)| {
            let period = parse_duration(period).or_else(|_| parse_duration(&format!("1{}", period.trim()))).ok()?;
            Some(Rate { amount: amount.trim().parse().ok()?, period })
        });
        rate.filter(|rate| rate.amount > 0.0 && rate.per_second().is_normal())
            .ok_or_else(|| format!("{text:?} is not a rate above zero; write one like 120/s, 15/m, 500/h or 100/10s"))
    }
}

#[derive(Clone, Debug)]
pub enum Cost {
    Fixed(f64),
    PerKey(f64),
    /// The sum of those readers that give a value.
    Reported(Vec<Reader>),
}

#[derive(Clone, Debug, Default)]
pub struct WindowConfig {
    pub name: String,
    pub limit: Option<Figure<f64>>,
    pub remaining: Option<Reader>,
    pub used: Option<Reader>,
    pub used_percent: Option<Reader>,
    pub reset: Option<Reader>,
    pub length: Option<Figure<Duration>>,
    pub calendar: Option<Calendar>,
    pub refill: Option<Refill>,
    pub counts: Counts,
    pub pace: bool,
    /// The share that is left for other tools, from 0 to 1.
    pub reserve: f64,
    pub fallback_deferral: Duration,
    pub max_deferral: Option<Duration>,
    pub coverage: Coverage,
}

impl WindowConfig {
    pub fn has_readers(&self) -> bool {
        self.remaining.is_some() || self.used.is_some() || self.used_percent.is_some()
    }

    /// Whether eke counts it, and not the vendor. Its `limit` and `length` are then constants.
    pub fn is_declared(&self) -> bool {
        !self.has_readers() && self.limit.is_some()
    }

    /// Whether it only adjusts the window of the same name that the standard headers report.
    pub fn is_tuning(&self) -> bool {
        !self.has_readers() && self.limit.is_none()
    }
}

#[derive(Clone, Debug)]
pub enum Figure<T> {
    Constant(T),
    Read(Reader),
}

impl<T: Copy> Figure<T> {
    pub fn constant(&self) -> Option<T> {
        if let Figure::Constant(value) = self { Some(*value) } else { None }
    }

    pub fn reader(&self) -> Option<&Reader> {
        if let Figure::Read(reader) = self { Some(reader) } else { None }
    }
}

/// Resets fall at `starts`, and at each whole number of periods before and after it.
#[derive(Clone, Debug)]
pub struct Calendar {
    pub starts: ZonedDateTime,
    pub period: Span,
}

#[derive(Clone, Debug)]
pub enum Refill {
    /// At the pace that its limit and length, or its reset, imply.
    Steady,
    PerSecond(Reader),
}

#[derive(Clone, Debug, Default)]
pub enum Counts {
    #[default]
    Cost,
    Requests,
    /// The time that each response took.
    Seconds,
    /// The window's own unit: the sum of those readers that give a value.
    Own(Vec<Reader>),
    /// For a budget in money, with the price of one unit of cost if the api has a flat one.
    Money(Option<f64>),
}

#[derive(Clone, Debug)]
pub struct Rule {
    /// An empty list matches any status.
    pub status: Vec<u16>,
    pub condition: Option<Condition>,
    /// What a matching response means. `None` leaves that to eke's built-in reading of the status.
    pub outcome: Option<Outcome>,
    pub cost: Option<f64>,
    pub wait: Option<Duration>,
    pub coverage: Coverage,
}

/// What became of a request, as the ledger names it.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
    strum::VariantArray,
)]
#[strum(serialize_all = "snake_case")]
pub enum Outcome {
    InFlight,
    Ok,
    NotModified,
    Missing,
    NotReady,
    Exhausted,
    Throttled,
    Unauthorized,
    TooHeavy,
    Rejected,
    Malformed,
    ServerError,
    Timeout,
    Unsent,
    Lost,
}

impl Outcome {
    pub fn is_success(self) -> bool {
        matches!(self, Outcome::Ok | Outcome::NotModified | Outcome::Missing)
    }

    /// Whether the failure is temporary: the same request may well succeed later, with nobody's help.
    pub fn is_passing(self) -> bool {
        use Outcome::{Exhausted, Lost, NotReady, ServerError, Throttled, Timeout, Unsent};
        matches!(self, NotReady | Exhausted | Throttled | ServerError | Timeout | Unsent | Lost)
    }

    /// The vendor turned the account away without doing the work.
    pub fn is_refusal(self) -> bool {
        matches!(self, Outcome::Exhausted | Outcome::Throttled | Outcome::Unauthorized)
    }
}
