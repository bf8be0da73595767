//! Downloads: starts the passes that `every` schedules, offers their next pages, and moves each pass on.

use std::borrow::Cow;
use std::time::Duration;

use foldhash::HashSet;
use indexmap::IndexMap;

use super::{Arrival, Failure, Flight, Offer, Purpose, Turn, Work, WorkKind, inherited_fields, is_due};
use crate::config::{Download, Outcome, Since, Source};
use crate::policy::{Disposition, History, Pass, PassState, Route};
use crate::protocol::{Ask, Content, Page};
use crate::store::{Result, Tx};
use crate::time::{MINUTE, Time};

/// Thousands of children may stall for one reason.
const MOST_WARNINGS: u64 = 20;

#[derive(Default)]
pub struct Downloads {
    /// The passes that have a page out.
    busy: HashSet<i64>,
    /// When a scheduled pass may be due.
    next_round: Time,
    /// The children have been brought up to date, as those that are new in the config need.
    has_followed: bool,
}

impl WorkKind for Downloads {
    fn prepare(&mut self, turn: &mut Turn) -> Result<()> {
        if !std::mem::replace(&mut self.has_followed, true) {
            turn.with_family(|family| family.follow_all())?;
        }
        if !turn.terms.is_stand_in {
            if turn.now >= self.next_round {
                self.next_round = start_scheduled_passes(turn)?;
            }
            turn.wake_by(self.next_round);
        }
        Ok(())
    }

    fn offer(&mut self, turn: &mut Turn, route: Route, _: bool) -> Result<Offer> {
        let Route::Page(source) = route else { return Ok(Offer::NEVER) };
        let config = turn.state.sources[source].config.clone();
        let waited_at = (!turn.serves_all_of(source)?).then_some(turn.now);
        loop {
            let pass = turn.tx.next_pass(turn.source_id(source), &self.busy, waited_at)?;
            let retry = pass.as_ref().map_or(Time::NEVER, |pass| pass.due);
            let Some((mut pass, download)) =
                pass.filter(|pass| is_due(pass.due, pass.history.retries, turn.now)).zip(config.download.as_ref())
            else {
                return Ok(Offer::Nothing { due: Time::NEVER, retry });
            };
            let is_divisible = download.is_resizable && pass.progress.fixed_size.is_none();
            let mut page_size = pass.progress.fixed_size.unwrap_or(turn.state.full_size(route));
            if is_divisible && !download.paging.fixes_size() && pass.history.retries > 0 {
                page_size = turn.state.api(route).target.memory.breaker.probe_size(page_size);
            }
            let fields = match pass.obstacle(download, turn.state.expected_cost(route, page_size)) {
                Some(obstacle) => Err(obstacle),
                None => inherited_fields(turn.tx, turn.config, source, &pass.scope)?,
            };
            let fields = match fields {
                Ok(fields) => fields,
                Err(obstacle) => {
                    pass.stall(obstacle);
                    save(turn, &config, &pass)?;
                    continue;
                }
            };
            let address = pass.page_address(download, page_size);
            let (validator, preferred_account) = turn.page_condition(route, &pass, address)?;
            let Pass { id, scope, caller, history, progress, .. } = pass;
            let ask = Ask::Page {
                source: config,
                scope,
                fields,
                position: progress.position,
                page_size,
                since: progress.since,
                until: progress.until,
                validator,
                is_trial: progress.is_trial,
            };
            let work = Work::new(route, Purpose::Pass(id), ask, if is_divisible { page_size } else { 1 });
            self.busy.insert(id);
            return Ok(Offer::Work(Box::new(Work { caller, history, preferred_account, ..work })));
        }
    }

    fn launch(&mut self, turn: &mut Turn, flight: &Flight) -> Result<()> {
        turn.tx.expect_page(pass_id(&flight.work), flight.entry.cost)
    }

    fn release(&mut self, turn: &mut Turn, work: &Work, cost: Option<f64>) -> Result<()> {
        self.busy.remove(&pass_id(work));
        cost.map_or(Ok(()), |cost| turn.tx.charge_page(pass_id(work), cost))
    }

    fn occupy(&mut self, _: Route, work: &Work) {
        self.busy.insert(pass_id(work));
    }

    fn settle(&mut self, turn: &mut Turn, successes: Vec<Cow<Arrival>>) -> Result<()> {
        let mut paged = IndexMap::<usize, Vec<Pass>>::new();
        for arrival in &successes {
            let finished = self.settle_page(turn, arrival)?;
            let place = arrival.flight.work.route.source().expect("a page has a source");
            paged.entry(place).or_default().extend(finished);
        }
        turn.with_family(|family| paged.iter().try_for_each(|(place, finished)| family.paged(*place, finished)))
    }

    fn dispose(
        &mut self,
        turn: &mut Turn,
        work: &Work,
        Failure { disposition, error, arrival }: Failure,
    ) -> Result<()> {
        let (Some(mut pass), Ask::Page { source, .. }) = (turn.tx.pass(pass_id(work))?, &work.ask) else {
            return Ok(());
        };
        pass.error = Some(error.to_owned());
        pass.progress.suggestions = arrival.map(|it| it.reply.suggestions.clone()).unwrap_or_default();
        match disposition {
            Disposition::Return | Disposition::Split { .. } => {}
            Disposition::Retry { due, history, .. } => (pass.due, pass.history) = (due, history),
            Disposition::GiveUp => pass.stall(format!("page {} failed: {error}", pass.pages + 1)),
        }
        save(turn, source, &pass)
    }

    fn recover(&mut self, turn: &mut Turn) -> Result<()> {
        turn.tx.charge_lost_pages()
    }
}

impl Downloads {
    /// Returns the pass, if the page has finished it.
    fn settle_page(&mut self, turn: &mut Turn, arrival: &Arrival) -> Result<Option<Pass>> {
        let (Arrival { flight, reply, .. }, tx, now) = (arrival, turn.tx, turn.now);
        let (Ask::Page { source, scope, page_size, .. }, Content::Page(page), Some(id)) =
            (&flight.work.ask, &reply.content, flight.entry.source)
        else {
            return Ok(None);
        };
        let pass = tx.pass(pass_id(&flight.work))?;
        let recalled = turn.recall_page(arrival)?;
        let page = recalled.as_ref().unwrap_or(page);
        let scope = Some(scope.as_str()).filter(|scope| !scope.is_empty());
        let items = page
            .items
            .iter()
            .map(|(key, item)| flight.fetched(key, Cow::Borrowed(item), source.download_origin(), scope));
        // A child's pass goes with its parent, and its page must not bring back what is gone.
        if pass.is_some() || source.from.is_none() {
            tx.cache(id, source, &items.collect::<Vec<_>>(), now)?;
        }
        // Its items may have answered jobs, and so moved their refreshes.
        turn.announced.extend(flight.work.route.source().map(Route::Lookup));
        let has_bottomed = turn.state.track(flight.work.route).sizing.has_bottomed();
        turn.judge(arrival).succeed(None);

        // `--restart` may have discarded the pass meanwhile.
        let Some((mut pass, download)) = pass.zip(source.download.as_ref()) else {
            return Ok(None);
        };
        // A smaller probe that worked proves nothing about the full size, which is blamed if it fails next.
        let was_probe = *page_size < turn.state.full_size(flight.work.route);
        pass.history =
            History { after_failure: if was_probe { pass.history.after_failure } else { 0 }, ..History::default() };
        // Behind thousands of other children, its cursor might expire before its next page.
        pass.due = if source.from.is_some() { pass.started_at.min(now) } else { now };
        if pass.pages == 0 && source.from.is_some() {
            let is_sliced = download.since.as_ref().is_some_and(Since::is_sliced);
            pass.progress.first_request = flight.entry.id;
            pass.progress.is_absent = reply.outcome == Outcome::Missing && !is_sliced;
        }
        // A first page that only an outage made tiny must not set the size of the whole pass.
        let is_tiny = has_bottomed && *page_size == 1 && pass.pages == 0 && download.paging.fixes_size();
        let is_lost = arrival.is_unchanged() && recalled.is_none();
        if !is_tiny && !is_lost {
            pass.progress.is_partial |= reply.outcome == Outcome::NotModified && recalled.is_none();
            pass.progress.suggestions.clone_from(&reply.suggestions);
            pass.progress.vendor_lag = pass.progress.vendor_lag.max(reply.vendor_lag);
            let address = pass.page_address(download, *page_size);
            advance(tx, &mut pass, download, (page, *page_size), now)?;
            turn.remember_page(&pass, address, (page, *page_size), flight.entry.account)?;
        }
        if pass.state == PassState::Done {
            finish(tx, &mut pass, (id, source, download), now)?;
            let next_round = download.every.and_then(|every| pass.next_round(every, now));
            self.next_round = self.next_round.min(next_round.unwrap_or(Time::NEVER));
        }
        save(turn, source, &pass).map(|()| Some(pass).filter(|pass| pass.state == PassState::Done))
    }
}

fn advance(tx: &Tx, pass: &mut Pass, download: &Download, (page, size): (&Page, usize), now: Time) -> Result<()> {
    if pass.pages == 0 && !pass.progress.is_partial {
        pass.progress.held = tx.count_unseen(pass)?;
    }
    let new_keys = tx.see(pass, &page.items)?;
    let is_revisit = page.next.as_ref().map_or(Ok(false), |next| tx.visit(pass, next))?;
    pass.advance(download, page, size, new_keys, is_revisit, now);
    Ok(())
}

/// Marks what the pass has missed as gone, and moves the watermark for `since`.
fn finish(tx: &Tx, pass: &mut Pass, (id, source, download): (i64, &Source, &Download), now: Time) -> Result<()> {
    tx.drop_older_pages(pass)?;
    if pass.progress.is_absent {
        pass.progress.has_gaps = true;
        tx.clear_watermark(pass.scope_id)?;
    } else if !pass.progress.is_partial {
        pass.progress.missed = tx.count_unseen(pass)?;
    }
    if let Some(misses) = pass.misses_to_be_gone() {
        tx.drop_missed(id, pass, misses, (now, now + source.ttl))?;
    }
    if let Some(since) = &download.since
        && let Some((watermark, sample)) = pass.next_watermark(since, tx.pass_before(pass)?.as_ref())
    {
        tx.move_watermark(pass, watermark, sample)?;
    }
    Ok(())
}

fn save(turn: &mut Turn, source: &Source, pass: &Pass) -> Result<()> {
    let Pass { items, pages, cost, .. } = pass;
    match pass.state {
        PassState::Done => {
            let level = if source.from.is_some() { log::Level::Debug } else { log::Level::Info };
            log::log!(
                level,
                "downloaded {}: {items} items in {pages} pages, at a cost of {cost}",
                pass.name(&source.name)
            );
        }
        PassState::Stalled if !pass.progress.is_trial => {
            turn.losses.stalled += 1;
            // A next link that a 304 stood for may have expired.
            turn.tx.drop_pages(pass)?;
            if !turn.terms.is_stand_in {
                let error = pass.error.as_deref().unwrap_or_default();
                let is_routine = source.from.is_some() && turn.losses.stalled > MOST_WARNINGS;
                let level = if is_routine { log::Level::Info } else { log::Level::Warn };
                log::log!(level, "the download of {} has stalled: {error}", pass.name(&source.name));
            }
        }
        _ => {}
    }
    turn.tx.save_pass(pass)
}

/// Returns when the next is due.
fn start_scheduled_passes(turn: &mut Turn) -> Result<Time> {
    let (mut next, now) = (Time::NEVER, turn.now);
    // Cron is never exactly on time, and a run that is a moment early must not skip a whole round.
    let cutoff = turn.terms.cutoff;
    let by = |period: Duration| cutoff.map_or(now, |cutoff| cutoff + (period / 50).min(MINUTE));
    for (place, source) in turn.config.sources.iter().enumerate() {
        let Some(download) = &source.download else { continue };
        if let Some(period) = download.full_every {
            let due = turn.with_family(|family| family.start_full_passes(place, by(period), None))?;
            next = next.min(if cutoff.is_none() { due } else { Time::NEVER });
        }
        let (Some(every), id) = (download.every, turn.source_id(place)) else { continue };
        for scope in &download.scopes {
            let last = turn.tx.last_pass(id, scope)?;
            match last.map_or(Some(Time::EPOCH), |pass| pass.next_round(every, now)) {
                Some(due) if due <= by(every) => {
                    turn.tx.start_pass((id, download), scope, false, None, now)?;
                    turn.announced.push(Route::Page(place));
                }
                Some(due) if turn.terms.cutoff.is_none() => next = next.min(due),
                _ => {}
            }
        }
    }
    Ok(next)
}

fn pass_id(work: &Work) -> i64 {
    let Purpose::Pass(id) = work.purpose else { unreachable!("the work of a page has its pass") };
    id
}
