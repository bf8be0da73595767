//! Starts or joins the passes of a download, and waits for them and for all that descends from them.

use std::thread;
use std::time::Instant;

use super::descendants::{Descendant, Descendants};
use super::wait_limit::WaitLimit;
use super::waiter::{HEARTBEAT, HEARTBEAT_LASTS};
use super::{Client, Named, Result, Verdict, Waiter, usage, why_unfinished};
use crate::config::Download;
use crate::policy::{Cascade, Pass, PassState, Route};
use crate::store::{OpenWork, StoreError, Tx};
use crate::time::Time;
use crate::worker::ONCE_WAIT;

/// After reading the database, the command sleeps this many times as long, which leaves the processor to the worker.
const REST_FACTOR: u32 = 9;

#[derive(Clone, Copy, Debug, Default)]
pub struct Start {
    /// Fetches everything, even if the last pass is fresh or `since` would fetch only changes.
    pub is_full: bool,
    /// Gives up an unfinished pass.
    pub is_restart: bool,
}

pub struct Downloading<'a> {
    client: &'a Client,
    source: Named,
    /// One for each scope, as last read.
    pub passes: Vec<Pass>,
    pub limit: WaitLimit,
    descendants: Descendants,
}

impl Client {
    /// With no scopes given, those of the config. A scope whose last pass is still fresh gets no new one.
    pub fn download(&self, source: &str, scopes: &[String], start: Start) -> Result<Downloading<'_>> {
        let source = self.source(source)?;
        let own = usage::own_scopes(&self.config, &source.config, scopes)?;
        let is_whole_child = scopes.is_empty() && source.config.from.is_some();
        let (passes, descendants) = self.submit(|tx| -> Result<_> {
            if is_whole_child && start.is_restart {
                tx.discard_open_passes(source.id)?;
            }
            let descendants = Descendants::begin(self, tx, source.place, is_whole_child, start.is_full)?;
            let mut passes = Vec::new();
            for (download, scope) in own.iter().flat_map(|(it, scopes)| scopes.iter().map(move |scope| (*it, scope))) {
                let mut pass = self.begin(tx, &source, download, scope, start)?;
                if start.is_full && !pass.progress.cascade.is_full {
                    pass.progress.cascade = Cascade { began: tx.next_request_id()?, is_full: true };
                    tx.save_pass(&pass)?;
                }
                passes.push(pass);
            }
            Ok((passes, descendants))
        })?;
        Ok(Downloading { client: self, source, passes, limit: WaitLimit::default(), descendants })
    }

    /// Gives up the unfinished passes of these scopes or, with none given, of the whole source and its descendants.
    /// Returns how many there were.
    pub fn cancel_download(&self, source: &str, scopes: &[String]) -> Result<usize> {
        let source = self.source(source)?;
        self.submit(|tx| {
            let mut count = 0;
            for scope in scopes {
                if let Some(pass) = tx.last_pass(source.id, scope)?.filter(|pass| pass.state != PassState::Done) {
                    count += tx.discard_pass(pass.id).map(|()| 1)?;
                }
            }
            if scopes.is_empty() {
                for place in [source.place].into_iter().chain(self.config.descendants(source.place)) {
                    count += tx.discard_open_passes(tx.source_id(&self.config.sources[place])?)?;
                }
            }
            // Makes the worker work out anew when `every` starts the next pass.
            tx.note_edit()?;
            Ok(count)
        })
    }

    pub(super) fn begin(
        &self,
        tx: &Tx,
        source: &Named,
        download: &Download,
        scope: &str,
        start: Start,
    ) -> Result<Pass> {
        let now = Time::now();
        let mut is_full = start.is_full;
        if let Some(last) = tx.last_pass(source.id, scope)? {
            let (is_edited, is_partial) =
                (last.progress.request_hash != download.request.hash, last.progress.is_partial);
            // A full pass brings all that one for changes would, and a pass with no page has nothing to lose.
            let is_superseded = (is_full && is_partial && last.state == PassState::Running)
                || (is_edited && last.pages == 0)
                || last.progress.is_trial;
            match last.finished_at {
                Some(at) if is_full || start.is_restart || is_edited || now >= at + source.config.ttl => {}
                None if start.is_restart || is_superseded => {
                    is_full |= !is_partial && !last.progress.is_trial;
                    tx.discard_pass(last.id)?;
                }
                _ => return Ok(last),
            }
        }
        let id = tx.start_pass((source.id, download), scope, is_full, self.caller.as_deref(), now)?;
        Ok(tx.pass(id)?.expect("it was made in this transaction"))
    }
}

impl Downloading<'_> {
    pub fn children(&self) -> &[Descendant] {
        &self.descendants.sources
    }

    /// Waits until neither the source nor a descendant has work that is worth waiting for. `on_progress` is called
    /// after each look at the database.
    pub fn await_end(&mut self, waiter: &mut Waiter, mut on_progress: impl FnMut(&Self)) -> Result<()> {
        let (store, route) = (&self.client.store, Route::Page(self.source.place));
        let (mut beat_at, mut written_at) = (Time::EPOCH, Time::now());
        waiter.until(Time::NEVER, |look| {
            if look.is_last {
                return Ok(Some(()));
            }
            let now = Time::now();
            if now >= beat_at {
                match self.mark_waited(now + HEARTBEAT_LASTS) {
                    // Leaving would stop a stand-in, which may hold a page that is paid for.
                    Err(error) if error.is_passing() && now < written_at + ONCE_WAIT => {}
                    said => written_at = said.map(|()| now)?,
                }
                beat_at = now + HEARTBEAT;
            }
            let began = Instant::now();
            let mut outlook = store.read(|| self.read().and_then(|()| look.outlook()))?;
            let running = self.passes.iter().find(|pass| pass.state == PassState::Running);
            if let Some(pass) = running {
                outlook.state.expect_request_for(route, &pass.scope);
            }
            let answers = self.passes.iter().map(|pass| pass.pages);
            let answers = answers.chain(self.children().iter().map(|child| child.harvest.requests)).sum();
            let goes_on = self.limit.goes_on(route, self.work().as_ref(), &outlook, answers, now);
            let goes_on = self.descendants.go_on(&outlook, answers, now) || goes_on;
            on_progress(self);
            if goes_on {
                thread::sleep((began.elapsed() * REST_FACTOR).min(HEARTBEAT / 4));
            }
            Ok((!goes_on).then_some(()))
        })?;
        if self.client.is_interrupted() {
            // The page in flight is paid for, and may be the last.
            waiter.finish()?;
            store.read(|| self.read())?;
        }
        Ok(self.mark_waited(Time::EPOCH)?)
    }

    /// The verdict on one pass, and why it is not done.
    pub fn verdict(&self, pass: &Pass) -> (Verdict, Option<String>) {
        let (source, error) = (&self.source.config.name, pass.error.as_deref());
        match (pass.state, &self.limit.wait) {
            (PassState::Done, _) => (Verdict::Done, pass.error.clone()),
            (PassState::Stalled, _) => {
                (Verdict::NeedsPerson, Some(format!("stalled: {}. {}", error.unwrap_or_default(), pass.cure(source))))
            }
            (PassState::Running, wait) => {
                let why = why_unfinished(wait.as_ref(), pass.error.clone()).unwrap_or("not finished".into());
                let reason = format!("{why}; it stays queued, and goes on at page {}", pass.pages + 1);
                (Verdict::of_waiting(wait.as_ref()), Some(reason))
            }
        }
    }

    fn read(&mut self) -> Result<()> {
        let store = &self.client.store;
        for pass in self.passes.iter_mut().filter(|pass| pass.state == PassState::Running) {
            // Someone else's `--restart` replaces a pass.
            let successor = || store.last_pass(self.source.id, &pass.scope);
            match store.pass(pass.id)?.map_or_else(successor, |pass| Ok(Some(pass)))? {
                Some(current) if current.id >= pass.id => *pass = current,
                _ => pass.stall("it was cancelled".into()),
            }
        }
        self.descendants.read(store)
    }

    fn work(&self) -> Option<OpenWork> {
        let first = self.running().min_by_key(|pass| pass.due)?;
        let error = first.error.clone().filter(|_| self.running().all(|pass| pass.error.is_some()));
        Some(OpenWork { due: first.due, error })
    }

    fn running(&self) -> impl Iterator<Item = &Pass> {
        self.passes.iter().filter(|pass| pass.state == PassState::Running)
    }

    /// A stand-in sends only the work that is marked as waited for.
    fn mark_waited(&self, until: Time) -> Result<(), StoreError> {
        if self.running().next().is_some() || self.children().iter().any(|child| child.work.is_some()) {
            self.client.submit(|tx| {
                self.running().try_for_each(|pass| tx.wait_for_pass(pass.id, until))?;
                self.descendants.mark_waited(tx, until)
            })?;
        }
        Ok(())
    }
}
