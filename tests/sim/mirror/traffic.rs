//! What the sites see: most addresses seldom, and a few of them a hundred thousand times.

use std::net::Ipv4Addr;

use fastrand::Rng;

pub const MINUTES_A_DAY: usize = 1440;
const MOST_HITS: f64 = 100_000.0;

/// For each minute, the addresses that were seen and how often.
pub type Traffic = Vec<Vec<(u32, u64)>>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    /// New addresses all day. Each keeps its pace for ten minutes to a day, and is gone.
    Visits,
    /// New addresses all day. Each starts at its busiest and tails off, with a mean life of 20 minutes to 16 hours.
    Fading,
    /// A fifth as many addresses, with the same pace from start to end.
    Regulars,
}

pub fn traffic(shape: Shape, addresses_a_day: usize, minutes: usize, seed: u64) -> Traffic {
    let mut rng = Rng::with_seed(seed);
    let (mut seen, mut rank): (Traffic, _) = (vec![Vec::new(); minutes], rng.f64());
    let days = minutes as f64 / MINUTES_A_DAY as f64;
    let (addresses, fewest_hits) = match shape {
        Shape::Visits | Shape::Fading => (addresses_a_day * minutes / MINUTES_A_DAY, 1.0),
        Shape::Regulars => (addresses_a_day / 5, 4.0 * days),
    };
    for address in 0..addresses {
        // One in n has n times the fewest hits, or more. The golden ratio gives even a small day its share of the giants.
        rank = (rank + 1.25_f64.sqrt() + 0.5).fract();
        let (arrival, persistence) = (address * MINUTES_A_DAY / addresses_a_day, rng.f64());
        let stay = |shortest: f64, longest: f64| shortest * (longest / shortest).powf(persistence);
        for hit in 0..(fewest_hits / rank).min(MOST_HITS) as u64 {
            let minute = match shape {
                Shape::Regulars => rng.usize(..minutes),
                _ if hit == 0 => arrival,
                Shape::Visits => arrival + rng.usize(..stay(10.0, 1440.0) as usize),
                Shape::Fading => arrival + (stay(20.0, 960.0) * -(1.0 - rng.f64()).ln()) as usize,
            };
            let Some(minute) = seen.get_mut(minute) else { continue };
            match minute.last_mut() {
                Some((last, count)) if *last == address as u32 => *count += 1,
                _ => minute.push((address as u32, 1)),
            }
        }
    }
    seen
}

/// Scattered, so that the order of the keys says nothing about age.
pub fn key(address: u32) -> String {
    Ipv4Addr::from(address.wrapping_mul(2_654_435_761)).to_string()
}

/// One address in five is bad, however busy it is.
pub fn is_bad(key: &str) -> bool {
    eke::config::stable_hash(key.as_bytes()).is_multiple_of(5)
}

pub fn body(key: &str) -> String {
    format!(r#"{{"address":"{key}","score":{}}}"#, if is_bad(key) { 100 } else { 0 })
}
