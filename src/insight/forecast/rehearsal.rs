//! Plays one api's work to its end on a copy of the worker's state, with a vendor that answers everything.
//!
//! The worker's own rules admit each request and say whose turn it is. Requests go in runs that last a hundredth of the
//! time played so far, so a year's work takes little longer to play than a minute's.

use std::time::Duration;

use crate::budget::{Flow, HoldKind, Run, Stride, Target, Wait};
use crate::policy::{Delay, Route, State};
use crate::time::{Time, seconds};
use crate::worker::{FairQueue, turn_cost};

const PRECISION: u32 = 100;
const SHORTEST_SPAN: Duration = Duration::from_millis(10);

/// A source's queued keys, or the rest of one pass or of many of a child's.
pub struct Task {
    pub route: Route,
    /// Keys or items: in all, and in a request.
    pub amount: u64,
    pub size: usize,
    /// How many passes go on side by side.
    passes: u32,
    latency: Duration,
    ready_at: Time,
    /// How much has been answered by when.
    progress: Vec<(u64, Time)>,
    pub requests: u64,
    /// The longest wait that it meets, and how long that is.
    pub longest_wait: Option<(Duration, Wait)>,
}

impl Task {
    pub fn new(route: Route, (amount, size): (u64, usize), latency: Duration, ready_at: Time) -> Task {
        Task {
            route,
            amount,
            size,
            passes: 1,
            latency,
            ready_at,
            progress: Vec::new(),
            requests: 0,
            longest_wait: None,
        }
    }

    pub fn in_passes(self, passes: u64) -> Task {
        Task { passes: passes.try_into().unwrap_or(u32::MAX), ..self }
    }

    /// When this much of it will have been answered, if ever.
    pub fn reaches(&self, amount: u64) -> Option<Time> {
        self.progress.iter().find(|(done, at)| *done >= amount && *at < Time::NEVER).map(|(_, at)| *at)
    }

    fn left(&self) -> u64 {
        self.amount - self.progress.last().map_or(0, |(done, _)| *done)
    }
}

pub fn rehearse(mut state: State, mut queue: FairQueue, tasks: &mut [Task], start: Time) {
    let contender_of = |task: &Task| queue.contenders().iter().position(|it| it.route == task.route && !it.is_waited);
    let contenders: Vec<_> = tasks.iter().map(contender_of).collect();
    let mut now = start;
    loop {
        let unfinished = || (0..tasks.len()).filter(|place| tasks[*place].left() > 0 && contenders[*place].is_some());
        now = unfinished().map(|place| tasks[place].ready_at).min().unwrap_or(Time::NEVER).max(now);
        let ready: Vec<usize> = unfinished().filter(|place| tasks[*place].ready_at <= now).collect();
        let open = ready.iter().filter_map(|place| contenders[*place]);
        let Some(contender) = queue.first_of(open).filter(|_| now < Time::NEVER) else { return };
        let Some(place) = ready.iter().copied().find(|place| contenders[*place] == Some(contender)) else { return };
        let span = ((now - start) / PRECISION).max(SHORTEST_SPAN);
        let task = &mut tasks[place];
        match send(&mut state, task, span, now) {
            Ok((cost, ends_at)) => {
                queue.charge(contender, cost, 1);
                now = ends_at;
            }
            Err(Delay::Held(wait)) => {
                task.ready_at = wait.hold.until;
                let waits = task.longest_wait.take().into_iter().chain([(wait.hold.until - now, wait)]);
                task.longest_wait = waits.rev().max_by_key(|(length, _)| *length);
            }
            Err(Delay::Busy) => task.ready_at = now + span,
        }
    }
}

/// Sends one run. Returns its cost, and when the api is free for the next.
fn send(state: &mut State, task: &mut Task, span: Duration, now: Time) -> Result<(f64, Time), Delay> {
    let (route, api) = (task.route, state.api_of(task.route));
    let size = task.left().min(task.size as u64) as usize;
    let need = state.need(route, size);
    let partition = state.track(route).partition;
    for account in state.apis[api].accounts.iter_mut() {
        account.change(partition, |target| target.windows.iter_mut().for_each(|window| window.suppose_read(need, now)));
    }
    let size = state.affordable_size(route, size, false, now);
    let (place, stride) = (state.admit(route, size, now)?, state.stride(route, size, task.latency));

    let (flow, api) = (state.apis[api].flow(now), &mut state.apis[api]);
    let (account, mut source) = (&mut api.accounts[place], route.source().map(|at| &mut state.sources[at].target));
    let windows = account.windows_for(partition).chain(source.iter().flat_map(|source| &source.windows));
    let run = windows.map(|window| window.run(stride, span, now)).fold(Run::ENDLESS, Run::and);
    let fetcher_gap = task.latency / api.config.concurrency as u32;
    // A page names the next, so a pass has one in flight.
    let own_gap = if matches!(route, Route::Page(_)) { task.latency / task.passes } else { Duration::ZERO };
    let gap = run.gap.max(fetcher_gap).max(own_gap);
    let most = span.div_duration_f64(gap.max(flow.interval)).ceil().min(run.requests);
    let requests = most.min((task.left() / size as u64) as f64);
    let times = |gap: Duration, count: f64| seconds(gap.as_secs_f64() * count);

    let bucket = &mut api.target.memory.bucket;
    let first_slot = bucket.slot(flow, now);
    bucket.take(Flow { interval: times(flow.interval, requests - 1.0), ..flow }, first_slot);
    let last_slot = bucket.slot(flow, now);
    bucket.take(flow, last_slot);
    account.change(partition, |target| {
        target.memory.is_proven = true;
        charge(target, requests, stride, span, now);
    });
    api.accounts.share_quota(&api.config, place);
    if let Some(source) = &mut source {
        charge(source, requests, stride, span, now);
    }

    let last_sent = last_slot.max(now + times(gap, requests - 1.0));
    task.progress.push((task.amount - task.left() + requests as u64 * size as u64, last_sent + task.latency));
    task.requests += requests as u64;
    // The real worker interleaves tasks, so this one is not charged for the whole of another task's run.
    task.ready_at = task.ready_at.max(now - span) + times(own_gap, requests);
    Ok((requests * turn_cost(stride.cost), bucket.slot(flow, now).max(now + times(fetcher_gap, requests))))
}

fn charge<M>(target: &mut Target<M>, requests: f64, stride: Stride, span: Duration, now: Time) {
    target.last_sent = now;
    for place in 0..target.windows.len() {
        let window = &mut target.windows[place];
        let gap = window.run(stride, span, now).gap.as_secs_f64();
        let pause = if window.is_brief(span, now) {
            seconds(gap * requests)
        } else {
            window.suppose_sent(requests, stride, now);
            target.last_sent = target.last_sent.max(now + seconds(gap * (requests - 1.0)));
            // The worker learns of its own window's wait only when the answers are in.
            let is_full = window.is_declared() && window.hold(stride.cost, now).is_some();
            if is_full { stride.latency } else { Duration::ZERO }
        };
        if !pause.is_zero() {
            let reason = format!("window {} allows no more yet", window.title());
            target.hold_for(HoldKind::Exhausted, reason, pause, now);
        }
    }
}
