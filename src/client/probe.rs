//! Spends one request on a source, to show what eke makes of the answer. It leaves no work of its own behind.

use std::time::Duration;

use super::download::Start;
use super::{Asked, Client, ClientError, Named, Result, Verdict, usage};
use crate::budget::{Reading, Wait};
use crate::config::Source;
use crate::policy::{Pass, PassState, Route};
use crate::protocol::{Request, partition_of};
use crate::store::{Cached, Enqueue, Force, Settled};
use crate::time::Time;
use crate::work::{Family, inherited_fields};
use crate::worker::Mode;

const WAIT: Duration = Duration::from_secs(30);

pub struct Probe {
    /// Without its credential.
    pub request: Request,
    /// `None` if it was not sent, and `wait` may then say why.
    pub sent: Option<Settled>,
    pub wait: Option<Wait>,
    pub account: Option<String>,
    pub windows: Vec<Reading>,
    /// What it brought: the item asked for, or a page's first, with its key.
    pub item: Option<(String, Cached)>,
    pub pass: Option<Pass>,
    pub error: Option<String>,
}

impl Probe {
    pub fn verdict(&self) -> Verdict {
        match (&self.sent, &self.error) {
            (Some(_), None) => Verdict::Done,
            (Some(sent), _) if !sent.outcome.is_passing() => Verdict::NeedsPerson,
            _ => Verdict::of_waiting(self.wait.as_ref()),
        }
    }
}

impl Client {
    /// Looks up a key or, with none or no lookup, fetches the first page of a download, whose scope the key then is.
    pub fn probe(&self, source: &str, asked: Option<&Asked>) -> Result<Probe> {
        let source = self.source(source)?;
        let given = self.given_by_parent(&source, asked)?;
        let asked = given.as_ref().or(asked);
        if let (Some(Asked { key, fields, .. }), Some(download)) = (&given, &source.config.download) {
            let request = usage::first_page(&self.config, &source.config, download, key, fields.clone())?;
            return self.probe_download(&source, std::slice::from_ref(key), request);
        }
        let request = usage::probe(&self.config, &source.config, asked)?;
        match (asked, &source.config.lookup) {
            (Some(asked), Some(_)) => self.probe_lookup(&source, asked, request),
            _ => self.probe_download(&source, asked.map(|asked| asked.key.clone()).as_slice(), request),
        }
    }

    /// A child's scope or key with the fields that its ancestors give: the one `asked` for, or else the first.
    fn given_by_parent(&self, source: &Named, asked: Option<&Asked>) -> Result<Option<Asked>> {
        let Source { name, from: Some(from), lookup, download, .. } = &*source.config else { return Ok(None) };
        if asked.is_some_and(|asked| !asked.fields.is_empty() || (lookup.is_some() && download.is_some())) {
            return Ok(None);
        }
        let root = self.config.ancestors(source.place).last().unwrap_or(from.parent);
        self.submit(|tx| Family::new(tx, &self.config, Time::now()).follow(root))?;
        let parent = &self.config.sources[from.parent].name;
        let no_parent =
            || format!("no item of {parent} gives {name} anything to ask for; try `eke check {parent}` first");
        let key = asked.map(|asked| asked.key.clone()).or(self.store.first_link(source.id)?);
        let key = key.ok_or_else(|| ClientError::Usage(no_parent()))?;
        let fields = inherited_fields(&self.store, &self.config, source.place, &key)?.map_err(ClientError::Usage)?;
        Ok(Some(Asked { key, fields, weight: 1 }))
    }

    fn probe_lookup(&self, source: &Named, Asked { key, fields, .. }: &Asked, request: Request) -> Result<Probe> {
        let now = Time::now();
        let (first_request, was_queued) = self.submit(|tx| -> Result<_> {
            let was_queued = tx.job(source.id, key)?.is_some();
            let terms = Enqueue {
                force: Force::Anew,
                due: None,
                waited_until: Some(now + WAIT),
                caller: self.caller.as_deref(),
            };
            tx.set_fields(source.id, key, fields)?;
            tx.enqueue(source.id, vec![(key.to_owned(), 1)], terms, now)?;
            tx.release_job(source.id, key, now)?;
            Ok((tx.next_request_id()?, was_queued))
        })?;
        let mut probe = self.await_request(source, Route::Lookup(source.place), request, first_request)?;
        self.submit(|tx| -> Result<()> {
            let item = tx.cached(source.id, key)?.filter(|item| item.freshness.request >= first_request);
            probe.item = item.map(|item| (key.to_owned(), item));
            if probe.item.is_none() && probe.sent.is_some() && probe.error.is_none() {
                probe.error = tx.job(source.id, key)?.and_then(|job| job.error).or(tx.failure(source.id, key)?);
            }
            if !was_queued {
                tx.cancel(source.id, Some(key))?;
            }
            Ok(tx.stop_waiting(source.id, now + WAIT)?)
        })?;
        Ok(probe)
    }

    fn probe_download(&self, source: &Named, scope: &[String], request: Request) -> Result<Probe> {
        let (download, scopes) = usage::scopes(&self.config, &source.config, scope)?;
        let (first_request, seq, id) = self.submit(|tx| {
            let was_open = tx
                .last_pass(source.id, &scopes[0])?
                .is_some_and(|pass| pass.state != PassState::Done && !pass.progress.is_trial);
            let mut pass = self.begin(tx, source, download, &scopes[0], Start { is_full: true, is_restart: false })?;
            if let (PassState::Stalled, Some(error)) = (pass.state, &pass.error) {
                return Err(ClientError::Usage(format!(
                    "its download has stalled ({error}); resume or restart it first"
                )));
            }
            pass.progress.is_trial = !was_open;
            tx.save_pass(&pass)?;
            tx.wait_for_pass(pass.id, Time::now() + WAIT)?;
            Ok((tx.next_request_id()?, tx.last_seq()?, pass.id))
        })?;
        let mut probe = self.await_request(source, Route::Page(source.place), request, first_request)?;
        self.submit(|tx| -> Result<()> {
            if let Some(key) = tx.first_change(source.id, seq)? {
                probe.item = tx.cached(source.id, &key)?.map(|item| (key, item));
            }
            probe.pass = tx.pass(id)?;
            match &probe.pass {
                Some(pass) if pass.progress.is_trial && pass.state != PassState::Done => Ok(tx.discard_pass(id)?),
                _ => Ok(tx.wait_for_pass(id, Time::EPOCH)?),
            }
        })?;
        Ok(probe)
    }

    fn await_request(&self, source: &Named, route: Route, request: Request, first_request: i64) -> Result<Probe> {
        let (mut waiter, deadline) = (self.waiter_as(Mode::Single), Time::now() + WAIT);
        let partition = partition_of(self.config.api_of(&source.config), &request);
        let probe = waiter.until(deadline, |look| {
            self.store.read(|| {
                let sent = self.store.first_settled(source.id, route.kind(), first_request)?;
                let mut outlook = look.outlook()?;
                outlook.state.expect_partition(route, partition);
                let wait = outlook.wait(route, 1);
                let is_held = wait.as_ref().is_some_and(|wait| wait.hold.until >= deadline);
                if sent.is_none() && !is_held && (!look.is_last || outlook.is_flying(route)) {
                    return Ok(None);
                }
                let accounts = &outlook.state.apis[source.config.api].accounts;
                let account =
                    accounts.iter().find(|account| sent.as_ref().is_some_and(|sent| sent.account == account.id));
                let windows = account.iter().flat_map(|account| account.windows_for(partition));
                Ok(Some(Probe {
                    request: request.clone(),
                    account: account.map(|account| account.name.clone()),
                    windows: windows.map(|window| window.reading(Time::now()).into_owned()).collect(),
                    error: sent.as_ref().filter(|sent| !sent.outcome.is_success()).and_then(|sent| sent.error.clone()),
                    sent,
                    wait,
                    item: None,
                    pass: None,
                }))
            })
        })?;
        waiter.finish().map(|()| probe)
    }
}
