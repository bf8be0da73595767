//! Whose turn it is among the routes of one api: those that someone waits for, and then whichever has spent least.

use std::collections::BTreeSet;

use foldhash::HashMap;

use crate::budget::Wait;
use crate::policy::Route;
use crate::time::Time;

/// Calls can come without end, so after this many in a row, other work that is ready has a turn.
const MOST_CALLS_IN_A_ROW: usize = 4;

pub struct FairQueue {
    contenders: Vec<Contender>,
    places: HashMap<Route, Vec<usize>>,
    /// The virtual time at which the last streak began. A contender that was idle joins here, with nothing saved up.
    clock: f64,
    ready: BTreeSet<(Rank, usize)>,
    sleeping: BTreeSet<(Time, usize)>,
    /// Those that wait for an answer to come. They are ready again in the next turn.
    busy: BTreeSet<usize>,
    /// Those whose due work a hold keeps back.
    held: BTreeSet<usize>,
    streak: Streak,
}

/// The contender that sent last.
#[derive(Default)]
struct Streak {
    place: usize,
    /// How many requests it has sent in a row.
    length: usize,
    /// It goes next too, unless someone waits for other work.
    keeps_turn: bool,
}

pub struct Contender {
    pub route: Route,
    /// It carries only work that someone waits for.
    pub is_waited: bool,
    /// What it has spent, counted from the queue's clock.
    virtual_time: f64,
    pub rest: Rest,
}

/// Why a contender sends nothing.
#[derive(Default)]
pub struct Rest {
    /// It has nothing to send before then.
    pub until: Time,
    /// When work that failed is to be tried again.
    pub retry: Option<Time>,
    /// What holds up its due work.
    pub wait: Option<Wait>,
    /// It waits for a window to fill, so contenders whose turn comes later must leave that window alone.
    pub is_saving_up: bool,
}

/// The bits of a float that is not negative sort as the float does.
type Rank = (bool, u64);

/// What a request counts for when routes take turns. Even a free one takes a slot of the bucket.
pub fn turn_cost(cost: f64) -> f64 {
    cost.max(0.1)
}

impl Contender {
    fn rank(&self) -> Rank {
        (!self.is_waited, self.virtual_time.to_bits())
    }
}

impl FairQueue {
    pub fn new(routes: Vec<(Route, bool)>) -> FairQueue {
        let contender = |(route, is_waited)| Contender { route, is_waited, virtual_time: 0.0, rest: Rest::default() };
        let contenders: Vec<_> = routes.into_iter().map(contender).collect();
        let mut places = HashMap::<_, Vec<_>>::default();
        contenders
            .iter()
            .zip(0..)
            .for_each(|(contender, place)| places.entry(contender.route).or_default().push(place));
        let ready = contenders.iter().map(Contender::rank).zip(0..).collect();
        let (sleeping, busy, held, streak) = Default::default();
        FairQueue { contenders, places, clock: 0.0, ready, sleeping, busy, held, streak }
    }

    pub fn contenders(&self) -> &[Contender] {
        &self.contenders
    }

    pub fn held(&self) -> impl Iterator<Item = &Contender> {
        self.held.iter().map(|place| &self.contenders[*place])
    }

    /// The contender that carries the rest of this one's route, or this one if there is none.
    pub fn background_of(&self, place: usize) -> usize {
        let mut places = self.places[&self.contenders[place].route].iter().copied();
        places.find(|other| !self.contenders[*other].is_waited).unwrap_or(place)
    }

    /// Readies those that were busy, and those whose rest is over.
    pub fn begin_turn(&mut self, now: Time) {
        while let Some(place) =
            self.busy.pop_first().or_else(|| self.sleeping.first().filter(|it| it.0 <= now).map(|it| it.1))
        {
            self.wake(place);
        }
    }

    pub fn next(&self) -> Option<usize> {
        let mut ready = self.ready.iter().map(|(_, place)| *place);
        let (first, Streak { place, length, keeps_turn }) = (ready.next()?, &self.streak);
        let last = &self.contenders[*place];
        if first == *place && last.route.source().is_none() && *length >= MOST_CALLS_IN_A_ROW {
            return ready.next().or(Some(first));
        }
        let is_peer = last.is_waited == self.contenders[first].is_waited;
        Some(if *keeps_turn && is_peer && self.ready.contains(&(last.rank(), *place)) { *place } else { first })
    }

    /// Of these, the one whose turn would come first.
    pub fn first_of(&self, places: impl Iterator<Item = usize>) -> Option<usize> {
        places.min_by_key(|place| (self.contenders[*place].rank(), *place))
    }

    /// When the first that rests is ready again.
    pub fn wakes_at(&self) -> Time {
        self.sleeping.first().map_or(Time::NEVER, |(until, _)| *until)
    }

    /// Counts a request. The contender keeps its turn until it has sent `quantum` in a row, and then waits the longer.
    pub fn charge(&mut self, place: usize, cost: f64, quantum: usize) {
        self.held.remove(&place);
        let (start, is_same) = (self.clock.max(self.contenders[place].virtual_time), self.streak.place == place);
        if !(is_same && self.streak.keeps_turn) {
            self.clock = start;
        }
        let length = if is_same { self.streak.length + 1 } else { 1 };
        self.streak = Streak { place, length, keeps_turn: length < quantum };
        let contender = self.take_out(place);
        (contender.virtual_time, contender.rest) = (start + turn_cost(cost), Rest::default());
        self.wake(place);
    }

    pub fn rest(&mut self, place: usize, rest: Rest) {
        self.take_out(place);
        match rest.wait {
            Some(_) => self.held.insert(place),
            None => self.held.remove(&place),
        };
        if rest.until > Time::EPOCH {
            self.sleeping.insert((rest.until, place));
        } else {
            self.busy.insert(place);
        }
        self.contenders[place].rest = rest;
    }

    /// It is passed over until the next turn.
    pub fn pass_over(&mut self, place: usize) {
        self.take_out(place);
        self.busy.insert(place);
    }

    /// The route may have new work.
    pub fn wake_route(&mut self, route: Route) {
        self.places.get(&route).cloned().into_iter().flatten().for_each(|place| self.wake(place));
    }

    /// A hold may have ended early.
    pub fn wake_held(&mut self) {
        self.held.clone().into_iter().for_each(|place| self.wake(place));
    }

    pub fn wake_all(&mut self) {
        (0..self.contenders.len()).for_each(|place| self.wake(place));
    }

    /// The contenders whose turn comes before this one's, and that are saving up.
    pub fn savers_before(&self, place: usize, now: Time) -> impl Iterator<Item = &Contender> {
        let rank = self.contenders[place].rank();
        self.held().filter(move |other| other.rest.is_saving_up && now < other.rest.until && other.rank() < rank)
    }

    fn wake(&mut self, place: usize) {
        let rank = self.take_out(place).rank();
        self.ready.insert((rank, place));
    }

    /// Leaves it neither ready nor asleep.
    fn take_out(&mut self, place: usize) -> &mut Contender {
        let contender = &mut self.contenders[place];
        self.ready.remove(&(contender.rank(), place));
        self.sleeping.remove(&(std::mem::take(&mut contender.rest.until), place));
        contender
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn routes_spend_equally_whatever_the_quantum() {
        for quantum in [1, 32] {
            let mut queue = FairQueue::new(vec![(Route::Lookup(0), false), (Route::Lookup(1), false)]);
            let (costs, mut spent, mut order) = ([1.0, 10.0], [0.0f64; 2], Vec::new());
            for _ in 0..5000 {
                let place = queue.next().unwrap();
                queue.charge(place, costs[place], quantum);
                spent[place] += costs[place];
                order.push(place);
            }
            assert!((spent[0] - spent[1]).abs() <= 10.0 * quantum as f64, "{spent:?} with a quantum of {quantum}");
            assert_eq!(order.iter().position(|place| *place == 1), Some(quantum));
        }
    }

    #[test]
    fn work_that_someone_waits_for_breaks_a_streak() {
        let mut queue = FairQueue::new(vec![(Route::Lookup(0), false), (Route::Lookup(1), true)]);
        queue.pass_over(1);
        queue.charge(0, 1.0, 32);
        queue.wake_route(Route::Lookup(1));
        assert_eq!(queue.next(), Some(1));
    }
}
