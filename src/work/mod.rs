//! The kinds of work: lookups, downloads and calls. Each knows what it would send next, and what an answer means for it.
//!
//! None of them chooses an account, writes the ledger or waits. The scheduler does that, the same way for all.

mod calls;
mod conditional;
mod downloads;
mod family;
mod flight;
mod lookups;
mod turn;

use std::borrow::Cow;
use std::sync::Arc;

pub use calls::{Affinities, Backlog, Ending, Entitlement, Errand, Ticket, TicketId};
pub use family::{Family, Occasion, inherited_fields};
pub use flight::{Arrival, Delivery, Flight, FlightProgress, Purpose, Redirect, Work};
pub use turn::{Losses, Terms, Turn};

use crate::budget::Charge;
use crate::config::Config;
use crate::policy::{Delay, Disposition, Kind, Route};
use crate::protocol::outline;
use crate::store::Result;
use crate::time::{HOUR, Time};

pub trait WorkKind {
    /// Called once in each turn, before any offer.
    fn prepare(&mut self, _turn: &mut Turn) -> Result<()> {
        Ok(())
    }

    /// What the route would send next, or with `is_waited` what someone waits for. It is not offered again until released.
    fn offer(&mut self, turn: &mut Turn, route: Route, is_waited: bool) -> Result<Offer>;

    /// The work cannot leave now. `None` if the work behind it waits too, and otherwise whether it goes on waiting.
    fn pass_over(&mut self, _turn: &mut Turn, _work: &Work, _delay: &Delay) -> Option<bool> {
        None
    }

    /// What the ledger calls the work's request.
    fn endpoint(&mut self, turn: &Turn, work: &Work) -> Result<Arc<str>> {
        let api = &turn.state.api(work.route).config;
        Ok(work.ask.template().map(|template| outline(api, template).endpoint.clone()).unwrap_or_default())
    }

    /// The work has been given its account and its ledger row, and is about to leave.
    fn launch(&mut self, turn: &mut Turn, flight: &Flight) -> Result<()>;

    /// The work was not sent after all or, with a cost, its request has come back.
    fn release(&mut self, _turn: &mut Turn, _work: &Work, _cost: Option<f64>) -> Result<()> {
        Ok(())
    }

    /// A request has been counted against the windows.
    fn charged(&mut self, _turn: &mut Turn, _arrival: &Arrival, _charge: Charge) -> Result<()> {
        Ok(())
    }

    /// Keeps work from being offered that is still out, after a redirect or after memory was loaded anew.
    fn occupy(&mut self, _route: Route, _work: &Work) {}

    /// Stores the successes of one turn, all together.
    fn settle(&mut self, turn: &mut Turn, successes: Vec<Cow<Arrival>>) -> Result<()>;

    /// Carries out what is to become of work that was not answered.
    fn dispose(&mut self, turn: &mut Turn, work: &Work, failure: Failure) -> Result<()>;

    /// Puts right what the last worker left in flight.
    fn recover(&mut self, _turn: &mut Turn) -> Result<()> {
        Ok(())
    }
}

pub enum Offer {
    Work(Box<Work>),
    /// `due` is when new work comes due, and `retry` when work already due goes on.
    Nothing {
        due: Time,
        retry: Time,
    },
}

impl Offer {
    const NEVER: Offer = Offer::Nothing { due: Time::NEVER, retry: Time::NEVER };
}

#[derive(Clone, Copy)]
pub struct Failure<'a> {
    pub disposition: Disposition,
    pub error: &'a str,
    /// `None` if no request is to blame.
    pub arrival: Option<&'a Arrival>,
}

/// One of each kind.
#[derive(Default)]
pub struct Kinds {
    lookups: lookups::Lookups,
    downloads: downloads::Downloads,
    calls: calls::Calls,
}

impl Kinds {
    pub fn of(&mut self, route: Route) -> &mut dyn WorkKind {
        match route.kind() {
            Kind::Lookup => &mut self.lookups,
            Kind::Page => &mut self.downloads,
            Kind::Call => &mut self.calls,
        }
    }

    pub fn all(&mut self) -> [(Kind, &mut dyn WorkKind); 3] {
        [(Kind::Lookup, &mut self.lookups), (Kind::Page, &mut self.downloads), (Kind::Call, &mut self.calls)]
    }
}

/// An api's routes, each with whether it carries only work that someone waits for.
pub fn routes(config: &Config, api: usize) -> Vec<(Route, bool)> {
    let mut routes = vec![(Route::Call(api), true)];
    for (place, source) in config.sources.iter().enumerate().filter(|(_, source)| source.api == api) {
        routes.extend(
            source.lookup.iter().flat_map(|_| [true, false].map(|is_waited| (Route::Lookup(place), is_waited))),
        );
        routes.extend(source.download.as_ref().map(|_| (Route::Page(place), false)));
    }
    routes
}

/// A page waits only after a failure, and then for an hour at most, whatever the clock has done since.
fn is_due(due: Time, retries: u32, now: Time) -> bool {
    due <= now || retries == 0 || due > now + HOUR
}
