//! Queues and follows the work of a download's children and theirs, counting each source as a whole.

use super::outlook::Outlook;
use super::wait_limit::WaitLimit;
use super::{Client, Named, Result, Verdict, why_unfinished};
use crate::policy::{Cascade, Route, download_name};
use crate::store::{ChildLinks, Harvest, OpenWork, Store, Tx};
use crate::time::Time;
use crate::work::{Family, Occasion};

pub struct Descendants {
    pub sources: Vec<Descendant>,
    /// The first request that is not yet in their harvests.
    next_request: i64,
}

pub struct Descendant {
    source: Named,
    route: Route,
    /// What has been fetched since the command began.
    pub harvest: Harvest,
    pub work: Option<OpenWork>,
    pub limit: WaitLimit,
}

/// How a child stands when the command leaves.
pub struct ChildReport {
    pub verdict: Verdict,
    /// How many of its scopes or keys are still queued, and how many have failed.
    pub queued: u64,
    pub failed: u64,
    pub reason: Option<String>,
}

impl Descendants {
    /// Queues whatever the descendants of the source at `place` have not fetched yet. With `is_included` that source
    /// counts among them, and all its scopes or keys are checked.
    pub(super) fn begin(client: &Client, tx: &Tx, place: usize, is_included: bool, is_full: bool) -> Result<Self> {
        let (config, now, caller) = (&client.config, Time::now(), client.caller.clone());
        let (mut family, next_request) = (Family::new(tx, config, now), tx.next_request_id()?);
        let occasion = Occasion { cascade: Cascade { began: next_request, is_full }, caller };
        family.follow(config.ancestors(place).last().unwrap_or(place))?;
        let is_headless = config.sources[place].download.is_none() && !is_included;
        let mut sources = Vec::new();
        for member in is_included.then_some(place).into_iter().chain(config.descendants(place)) {
            let source = client.source(&config.sources[member].name)?;
            // The topmost sources get no pass of a parent to check their scopes, so all of those are checked here.
            let is_topmost = member == place || (is_headless && config.sources[place].children.contains(&member));
            family.renew(member, if is_topmost { ChildLinks::All } else { ChildLinks::Unfetched }, &occasion)?;
            family.start_full_passes(member, now, occasion.caller.as_deref())?;
            let route = if source.config.download.is_some() { Route::Page(member) } else { Route::Lookup(member) };
            let work = tx.open_work(source.id, route.kind(), now)?;
            sources.push(Descendant { source, route, harvest: Harvest::default(), work, limit: WaitLimit::default() });
        }
        Ok(Descendants { sources, next_request })
    }

    pub(super) fn read(&mut self, store: &Store) -> Result<()> {
        if self.sources.is_empty() {
            return Ok(());
        }
        let (harvests, next_request) = store.harvests(self.next_request)?;
        self.next_request = next_request;
        for child in &mut self.sources {
            harvests.iter().filter(|(id, _)| *id == child.source.id).for_each(|(_, more)| child.harvest += *more);
            child.work = store.open_work(child.source.id, child.route.kind(), Time::now())?;
        }
        Ok(())
    }

    /// Whether any of them has work that is worth waiting for.
    pub(super) fn go_on(&mut self, outlook: &Outlook, answers: u64, now: Time) -> bool {
        let mut goes_on = false;
        for child in &mut self.sources {
            goes_on |= child.limit.goes_on(child.route, child.work.as_ref(), outlook, answers, now);
        }
        goes_on
    }

    pub(super) fn mark_waited(&self, tx: &Tx, until: Time) -> crate::store::Result<()> {
        self.sources.iter().try_for_each(|child| tx.wait_for_child(child.source.id, until))
    }
}

impl Descendant {
    pub fn name(&self) -> &str {
        &self.source.config.name
    }

    /// What its parents give it, as a noun for messages.
    pub fn unit(&self) -> &'static str {
        if matches!(self.route, Route::Page(_)) { "scope" } else { "key" }
    }

    pub fn report(&self, store: &Store) -> Result<ChildReport> {
        let (id, kind, name) = (self.source.id, self.route.kind(), self.name());
        let (queued, failure) = (store.count_open_work(id, kind, Time::now())?, store.failed_children(id, kind)?);
        let (verdict, reason) = match (&failure, &self.work) {
            (Some((_, first, error)), _) => {
                let cure = if matches!(self.route, Route::Page(_)) { "resume" } else { "retry" };
                let first = download_name(name, first);
                (Verdict::NeedsPerson, Some(format!("{first} failed: {error}. `eke {cure} {name}` tries again.")))
            }
            (None, Some(work)) => {
                let why = why_unfinished(self.limit.wait.as_ref(), work.error.clone()).unwrap_or("not finished".into());
                (Verdict::of_waiting(self.limit.wait.as_ref()), Some(format!("{name}: {why}; its work stays queued")))
            }
            (None, None) => (Verdict::Done, None),
        };
        Ok(ChildReport { verdict, queued, failed: failure.map_or(0, |(count, ..)| count), reason })
    }
}
