//! Lends each request in flight a ureq agent of its own, with one connection.
//!
//! In a shared agent, every request would search and probe the pool of connections under one lock.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::Mutex;
use ureq::Agent;

/// Below the five seconds after which many servers close, since a close that crosses a request loses it.
pub const MAX_IDLE: Duration = Duration::from_secs(4);

#[derive(Default)]
pub struct Agents(Mutex<Stock>);

#[derive(Default)]
struct Stock {
    lent: HashMap<u64, Agent>,
    loans: u64,
    /// The agents not in use, each with the time when it came back. The last was used most recently.
    idle: VecDeque<(Agent, Instant)>,
    is_aborted: bool,
}

/// Gives the agent back when it is dropped.
pub struct Loan {
    pub agent: Agent,
    id: u64,
    from: Arc<Agents>,
}

impl Agents {
    /// `None` after [`Agents::abort`].
    pub fn lend(self: &Arc<Self>, new: impl FnOnce() -> Agent) -> Option<Loan> {
        let mut stock = Some(self.0.lock()).filter(|stock| !stock.is_aborted)?;
        let agent = stock.idle.pop_back().map_or_else(new, |(agent, _)| agent);
        let id = stock.loans;
        stock.loans += 1;
        stock.lent.insert(id, agent.clone());
        Some(Loan { agent, id, from: self.clone() })
    }

    pub fn abort(&self) {
        let mut stock = self.0.lock();
        stock.is_aborted = true;
        stock.lent.drain().for_each(|(_, agent)| agent.shutdown());
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        let (mut stock, now) = (self.from.0.lock(), Instant::now());
        // Close the connections that a burst of requests has left behind.
        while stock.idle.pop_front_if(|(_, since)| now - *since > MAX_IDLE).is_some() {}
        let returned = stock.lent.remove(&self.id);
        stock.idle.extend(returned.map(|agent| (agent, now)));
    }
}
