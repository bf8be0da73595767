//! Waits until no work is due, whoever queued it. Each look reads all sources in one transaction, so work that other
//! work creates is seen before its cause is seen to be done.

use std::thread;
use std::time::{Duration, Instant};

use super::outlook::Look;
use super::waiter::HEARTBEAT;
use super::{Client, Named, Result, Verdict, Waiter};
use crate::budget::{HoldKind, Wait};
use crate::policy::Route;
use crate::store::{DueWork, Remainder};
use crate::time::{DAY, MINUTE, Time};
use crate::worker::Lock;

/// How many of a source's jobs or passes a stand-in is given at once. It gets more when half are done.
const WINDOW: u64 = 4000;
/// A mark that work is waited for lapses after this long, in case the command is killed. Even just before its renewal,
/// more of it is left than a `get` waits, so a `get` goes first.
const LEASE: Duration = MINUTE;
const RENEWAL: Duration = Duration::from_secs(15);
/// A fast worker may give a key up before the wait begins, so earlier losses count too, for as long as in `doctor`.
const LOSS_SPAN: Duration = DAY.saturating_mul(7);
/// Work that is put off for longer has been rejected, or has failed many times, with nothing to show who is to blame.
const LONGEST_RETRY: Duration = MINUTE.saturating_mul(30);
/// After reading the database, the command sleeps this many times as long, which leaves the processor to the worker.
const REST_FACTOR: u32 = 2;

/// The lookups, or the downloads, of one source.
pub struct Awaited<'a> {
    source: Named,
    route: Route,
    work: DueWork<'a>,
    /// What is left, counted only as far as is needed to decide whether to go on.
    left: Remainder,
    pub wait: Option<Wait>,
    /// When the work is next tried, if no hold is in its way and nothing can bring that forward.
    next_try: Option<Time>,
    /// Until when it was last marked as waited for.
    lease: Option<Time>,
}

/// What was not done or not answered when the wait ended.
pub struct Shortfall {
    pub verdict: Verdict,
    pub source: String,
    pub reason: String,
}

impl Client {
    /// With no sources named, for all. `on_look` is given what is left after each look.
    pub fn await_work(
        &self,
        sources: &[String],
        deadline: Time,
        waiter: &mut Waiter,
        mut on_look: impl FnMut(&[Awaited]),
    ) -> Result<Vec<Shortfall>> {
        let mut awaited = self.awaited(sources)?;
        waiter.until(deadline, |look| {
            let began = Instant::now();
            self.store.read(|| survey(&mut awaited, &look))?;
            on_look(&awaited);
            if look.is_last || awaited.iter().all(|it| it.is_over(deadline)) {
                return Ok(Some(()));
            }
            // An `eke run` does all work by itself, in the order that suits the budget.
            if Lock::running(&self.config.database).is_none() {
                self.lease(&mut awaited)?;
            }
            thread::sleep((began.elapsed() * REST_FACTOR).min(HEARTBEAT));
            Ok(None)
        })?;
        // The answers that are in flight are paid for, and may be the last.
        waiter.finish()?;
        let mut shortfalls = Vec::new();
        for it in &mut awaited {
            it.left = self.store.remainder(it.work, Time::now(), 1)?;
            if let Some(until) = it.lease.filter(|_| it.left.count > 0) {
                self.submit(|tx| tx.stop_waiting_for_due(it.work, until))?;
            }
            shortfalls.extend(it.loss(self)?.into_iter().chain(it.unfinished(self, deadline)?));
        }
        Ok(shortfalls)
    }

    fn awaited(&self, names: &[String]) -> Result<Vec<Awaited<'_>>> {
        let mut named = Vec::new();
        for name in names {
            // A source's work is not done while its parent may bring more, or its children have some left.
            let place = self.config.source_place(name)?;
            named.extend(self.config.ancestors(place).chain([place]).chain(self.config.descendants(place)));
        }
        let mut awaited = Vec::new();
        for (place, config) in self.config.sources.iter().enumerate() {
            if !names.is_empty() && !named.contains(&place) {
                continue;
            }
            let source = self.source(&config.name)?;
            let mut add = |route, is_download, cutoff| {
                let work = DueWork { source: source.id, is_download, caller: self.caller.as_deref(), cutoff };
                let left = Remainder::NONE;
                awaited.push(Awaited {
                    source: source.clone(),
                    route,
                    work,
                    left,
                    wait: None,
                    next_try: None,
                    lease: None,
                });
            };
            if config.lookup.is_some() {
                add(Route::Lookup(place), false, Time::now());
            }
            if let Some(download) = &config.download {
                self.start_scheduled_passes(&source)?;
                // The next round of `every` may begin as soon as the last has ended.
                add(Route::Page(place), true, download.every.map_or(Time::NEVER, |_| Time::now()));
            }
        }
        Ok(awaited)
    }

    /// Starts the passes that `every` has made due, since a stand-in does not. They belong to no caller.
    fn start_scheduled_passes(&self, source: &Named) -> Result<()> {
        let Some(download) = source.config.download.as_ref().filter(|_| self.caller.is_none()) else { return Ok(()) };
        let Some(every) = download.every else { return Ok(()) };
        self.submit(|tx| {
            let now = Time::now();
            for scope in &download.scopes {
                let last = tx.last_pass(source.id, scope)?;
                if last.is_none_or(|pass| pass.next_round(every, now).is_some_and(|due| due <= now)) {
                    tx.start_pass((source.id, download), scope, false, None, now)?;
                }
            }
            Ok(())
        })
    }

    /// Marks the work that needs it as waited for. What is held for long is marked when its hold is about to end.
    fn lease(&self, awaited: &mut [Awaited]) -> Result<()> {
        let now = Time::now();
        let is_held = |it: &Awaited| it.wait.as_ref().is_some_and(|wait| wait.hold.until > now + LEASE);
        let lapsing = awaited.iter_mut().filter(|it| it.left.waited_until < now + LEASE - RENEWAL && !is_held(it));
        let mut lapsing = lapsing.peekable();
        if lapsing.peek().is_none() {
            return Ok(());
        }
        self.submit(|tx| {
            Ok(lapsing.try_for_each(|it| tx.wait_for_due(it.work, now, WINDOW, *it.lease.insert(now + LEASE)))?)
        })
    }
}

fn survey(awaited: &mut [Awaited], look: &Look) -> Result<()> {
    let (outlook, now) = (look.outlook()?, Time::now());
    for it in awaited {
        it.left = look.client.store.remainder(it.work, now, WINDOW / 2)?;
        let full = outlook.state.full_size(it.route);
        let size = if it.work.is_download { full } else { full.min(it.left.count as usize) };
        it.wait = (it.left.count > 0).then(|| outlook.wait(it.route, size)).flatten();
        let has_canary = outlook.has_canary(it.source.place);
        let is_settled = outlook.is_sound && it.wait.is_none() && !has_canary && !outlook.is_flying(it.route);
        it.next_try = (it.left.count > 0 && is_settled).then_some(it.left.next_try);
    }
    Ok(())
}

impl Awaited<'_> {
    /// It is done, or waiting cannot help.
    fn is_over(&self, deadline: Time) -> bool {
        let outlasts = |wait: &Wait| wait.hold.kind != HoldKind::Paused && wait.hold.until >= deadline;
        let is_late = self.wait.as_ref().is_some_and(outlasts) || self.next_try.is_some_and(|at| at >= deadline);
        self.left.count == 0 || self.needs_person(deadline) || is_late
    }

    /// A pause is waited out only until a deadline, since nothing says that it will ever end.
    fn needs_person(&self, deadline: Time) -> bool {
        let kind = self.wait.as_ref().map(|wait| wait.hold.kind);
        kind.is_some_and(|kind| kind.needs_person() || (kind == HoldKind::Paused && deadline == Time::NEVER))
            || self.next_try.is_some_and(|at| at > Time::now() + LONGEST_RETRY)
    }

    fn unfinished(&self, client: &Client, deadline: Time) -> Result<Option<Shortfall>> {
        let verdict = if self.needs_person(deadline) { Verdict::NeedsPerson } else { Verdict::Unfinished };
        let (source, wait) = (&self.source.config.name, self.wait.as_ref());
        let error = client.store.set_aside_error(self.source.id, self.left.next_try)?;
        let error = error.map(|error| format!("the last try failed: {error}"));
        let why = wait.map(Wait::to_string).or(error).unwrap_or_else(|| format!("`eke explain {source}` says why"));
        let reason = format!("its {} are not done, and stay queued; {why}", self.noun());
        Ok((self.left.count > 0).then(|| Shortfall { verdict, source: source.clone(), reason }))
    }

    fn loss(&self, client: &Client) -> Result<Option<Shortfall>> {
        let source = &self.source.config.name;
        Ok(client.store.losses(self.work, Time::now() - LOSS_SPAN)?.map(|(count, name, error)| {
            let (state, cure) = if self.work.is_download { ("stalled", "resume") } else { ("failed", "retry") };
            let example = if name.is_empty() { name } else { format!(", such as {name:?}") };
            let reason =
                format!("{count} of its {} {state}{example}: {error}; `eke {cure} {source}` tries again", self.noun());
            Shortfall { verdict: Verdict::NeedsPerson, source: source.clone(), reason }
        }))
    }

    fn noun(&self) -> &'static str {
        if self.work.is_download { "downloads" } else { "lookups" }
    }
}
