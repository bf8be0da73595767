//! What can go wrong. Each run has only some of the faults, so that rare ones are not drowned by the rest.

use eke::time::Time;
use fastrand::Rng;

use super::{pick, span};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// The connection fails.
    Unreachable,
    /// 503, with `Retry-After` or without.
    Down(Option<u64>),
    Throttle(Option<u64>),
    /// The account gets this status, whatever it asks.
    Broken(u16),
    /// The rest are charged for.
    Reject,
    /// 404, as when a path or a token's access has changed.
    Vanish,
    /// 200, with this body in place of the answer.
    ErrorInBody(&'static str),
    /// 202, with `Retry-After` or without.
    NotReady(Option<u64>),
    Hang,
    LoseAnswer,
    Garble,
    Lie,
}

const FAULTS: &[Fault] = &[
    Fault::Unreachable,
    Fault::Down(None),
    Fault::Down(Some(20)),
    Fault::Throttle(None),
    Fault::Throttle(Some(7)),
    Fault::Broken(401),
    Fault::Broken(403),
    Fault::Broken(500),
    Fault::Reject,
    Fault::Vanish,
    Fault::ErrorInBody(r#"{"items":null,"error":"try later"}"#),
    Fault::ErrorInBody(r#"{"items":[],"total":0,"errors":[{"message":"try later"}]}"#),
    Fault::ErrorInBody(r#"{"ok":false}"#),
    Fault::NotReady(None),
    Fault::NotReady(Some(5)),
    Fault::Hang,
    Fault::LoseAnswer,
    Fault::Garble,
    Fault::Lie,
];

/// What a lying header says in place of its figure.
pub const LIES: &[&str] = &[
    "0",
    "1",
    "-1",
    "100",
    "",
    "soon",
    "NaN",
    "1e400",
    "1000000000",
    "1799030000",
    "1800500000",
    "99999999999999999999",
];

#[derive(Clone, Debug, Default)]
pub struct Weather {
    faults: Vec<Fault>,
    /// The share of requests that meet a fault outside a spell.
    noise: f64,
    /// The chance that an item is deleted after a page.
    pub deletions: f64,
    /// A fault that every request meets, or every request of one account, until then.
    spell: Option<(Fault, Option<usize>, Time)>,
}

impl Weather {
    pub fn random(rng: &mut Rng) -> Weather {
        let share = pick(rng, &[0.1, 0.3, 0.7]);
        let faults = FAULTS.iter().copied().filter(|_| rng.f64() < share).collect();
        Weather { faults, noise: pick(rng, &[0.0, 0.03, 0.2]), deletions: pick(rng, &[0.0, 0.0, 0.3]), spell: None }
    }

    pub fn begin_spell(&mut self, rng: &mut Rng, accounts: usize, now: Time) {
        self.spell = rng.choice(&self.faults).map(|&fault| {
            let is_personal =
                matches!(fault, Fault::Throttle(_) | Fault::Broken(_)) || fault == Fault::Vanish && rng.bool();
            (fault, is_personal.then(|| rng.usize(..accounts)), now + span(rng, 0.1, 600.0))
        });
    }

    pub fn fault(&self, rng: &mut Rng, account: usize, now: Time) -> Option<Fault> {
        match self.spell {
            Some((fault, only, end)) if now < end && only.is_none_or(|only| only == account) => Some(fault),
            _ if rng.f64() < self.noise => rng.choice(&self.faults).copied(),
            _ => None,
        }
    }
}
