//! Counts what each caller spends at an api against its `budget`. The ledger is the only record, so nothing is stored.

use foldhash::HashMap;

use super::Ticket;
use crate::budget::{Admission, Charge, Load, Window};
use crate::config::Budget;
use crate::policy::Route;
use crate::store::Result;
use crate::time::Time;
use crate::work::Turn;

/// One caller's, at one api.
#[derive(Default)]
pub struct Spending {
    /// Counted from the ledger when it is first needed, and for another budget: a ticket may be older than the config.
    window: Option<(Budget, Window)>,
    /// The expected cost of each call in flight.
    in_flight: HashMap<super::TicketId, f64>,
    in_flight_cost: f64,
}

impl Spending {
    pub fn admit(&mut self, turn: &Turn, route: Route, ticket: &Ticket) -> Result<Admission> {
        let Some(budget) = ticket.entitlement.as_ref().and_then(|it| it.budget) else { return Ok(Admission::Send) };
        let api = turn.state.api(route);
        let window = match &mut self.window {
            Some((counted, window)) if *counted == budget => window,
            slot => {
                let mut window = Window::budget(budget, &api.config);
                let accounts: Vec<i64> = api.accounts.iter().map(|account| account.id).collect();
                turn.tx.recount(&mut window, &accounts, ticket.caller.as_deref(), turn.now)?;
                &mut slot.insert((budget, window)).1
            }
        };
        let load = Load { requests: self.in_flight.len(), cost: self.in_flight_cost, ..Load::default() };
        Ok(window.admit(turn.state.expected_cost(route, 1), load, Time::EPOCH, turn.now))
    }

    pub fn board(&mut self, ticket: &Ticket, cost: f64) {
        self.in_flight_cost += cost - self.in_flight.insert(ticket.id, cost).unwrap_or_default();
    }

    pub fn land(&mut self, ticket: &Ticket) {
        let cost = self.in_flight.remove(&ticket.id).unwrap_or_default();
        // The last one out clears what rounding has left.
        self.in_flight_cost = if self.in_flight.is_empty() { 0.0 } else { self.in_flight_cost - cost };
    }

    pub fn debit(&mut self, charge: Charge, now: Time) {
        if let Some((_, window)) = &mut self.window {
            window.debit(charge, now);
        }
    }
}
