//! Answers for a list of keys: from the cache with no write lock, and from the worker for what is not fresh.

use std::collections::VecDeque;
use std::io::Write;
use std::time::Duration;

use foldhash::HashMap;

use super::export::write_body;
use super::{Asked, Client, Named, Result, Verdict, Waiter, why_unfinished};
use crate::budget::{HoldKind, Wait};
use crate::policy::Route;
use crate::protocol::Fields;
use crate::store::{Enqueue, Force, Freshness, ItemStatus, JobState};
use crate::time::Time;

const USUAL_WAIT: Duration = Duration::from_secs(30);
/// A job that has failed this often in a row is unlikely to be answered soon.
const RETRIES_OF_AN_OUTAGE: u32 = 3;
/// Answers are read in chunks, so that a slow reader of the output keeps no transaction open.
const CHUNK_BYTES: usize = 256 << 10;

#[derive(Clone, Copy, Debug, Default)]
pub struct Get {
    /// With none given it waits 30 s, but not through an outage when it has a stale answer to give.
    pub wait: Option<Duration>,
    /// Takes the place of the source's `ttl`.
    pub max_age: Option<Duration>,
    /// Nothing is queued.
    pub is_cached_only: bool,
}

/// How the keys stood when the wait ended.
pub struct Got<'a> {
    client: &'a Client,
    source: Named,
    asked: &'a [Asked],
    /// The keys that were not fresh, each with the answer that it had.
    wanted: HashMap<&'a str, Option<Freshness>>,
    /// Why a key that is still queued has not been fetched.
    wait: Option<Wait>,
    is_cached_only: bool,
}

impl Client {
    pub fn get<'a>(&'a self, source: &str, asked: &'a [Asked], terms: Get, waiter: &mut Waiter) -> Result<Got<'a>> {
        let (source, now) = (self.source(source)?, Time::now());
        let is_cached_only = terms.is_cached_only || source.config.lookup.is_none();
        let fields = fields_by_key(asked)?;
        let (mut wanted, mut fresh) = (HashMap::default(), Vec::new());
        self.store.read(|| -> Result<()> {
            for Asked { key, fields, .. } in asked {
                let is_outdated = self.store.has_other_fields(source.id, key, fields)?;
                match self.store.freshness(source.id, key)? {
                    Some(answer) if !is_outdated && answer.is_fresh(terms.max_age, now) => fresh.push(key.as_str()),
                    answer => {
                        if fields.is_empty() && !is_cached_only {
                            self.ensure_has_fields(&source, key)?;
                        }
                        wanted.insert(key.as_str(), answer);
                    }
                }
            }
            Ok(())
        })?;
        self.store.note_reads(source.id, &fresh, now);
        let mut got = Got { client: self, source, asked, wanted, wait: None, is_cached_only };
        if !is_cached_only && !got.wanted.is_empty() {
            let deadline = now + terms.wait.unwrap_or(USUAL_WAIT);
            got.queue(&fields, deadline, now)?;
            got.await_answers(deadline, terms.wait.is_some(), waiter)?;
            // Another config's command may have stood in meanwhile, and answered these keys with its own request.
            self.ensure_own_config()?;
            // The hold outlasts this wait, so the keys need not go first any longer. Anyone else who waits for them has
            // an earlier deadline.
            if got.wait.as_ref().is_some_and(|wait| wait.hold.until >= deadline) {
                let source = got.source.id;
                self.post(move |tx| tx.stop_waiting(source, deadline))?;
            }
        }
        Ok(got)
    }
}

impl<'a> Got<'a> {
    /// Writes a line of JSON for each key, in the order asked. Returns the verdict, and the first reason for it.
    pub fn write(&self, out: &mut impl Write) -> Result<(Verdict, Option<String>)> {
        let (mut keys, mut lines, mut worst) =
            (self.asked.iter().map(|asked| &asked.key), Vec::new(), (Verdict::Done, None));
        while keys.len() > 0 {
            self.client.store.read(|| -> Result<()> {
                while let Some(key) = (lines.len() < CHUNK_BYTES).then(|| keys.next()).flatten() {
                    let (verdict, reason) = self.write_line(key, &mut lines)?;
                    if verdict > worst.0 {
                        worst = (verdict, reason.map(|reason| format!("key {key:?}: {reason}")));
                    }
                }
                Ok(())
            })?;
            out.write_all(&lines)?;
            lines.clear();
        }
        out.flush()?;
        Ok(worst)
    }

    fn queue(&self, fields: &HashMap<&str, &Fields>, deadline: Time, now: Time) -> Result<()> {
        let (source, caller) = (self.source.id, self.client.caller.clone());
        let fields_of = |key| fields.get(key).map(|fields| Fields::clone(fields)).unwrap_or_default();
        let mut wanted = Vec::from_iter(self.wanted.iter().map(|(key, had)| ((*key).to_owned(), fields_of(key), *had)));
        wanted.sort_unstable_by(|first, second| first.0.cmp(&second.0));
        self.client.post(move |tx| {
            // A key that was answered while this waited for the write lock must not be paid for again.
            let mut keys = Vec::with_capacity(wanted.len());
            for (key, fields, had) in wanted {
                tx.set_fields(source, &key, &fields)?;
                keys.extend((!is_newer(tx.freshness(source, &key)?, had)).then_some((key, 1)));
            }
            let terms =
                Enqueue { force: Force::Again, due: None, waited_until: Some(deadline), caller: caller.as_deref() };
            tx.enqueue(source, keys, terms, now)
        })
    }

    fn await_answers(&mut self, deadline: Time, outlasts_outage: bool, waiter: &mut Waiter) -> Result<()> {
        let (store, route) = (&self.client.store, Route::Lookup(self.source.place));
        // In the order that the worker takes them.
        let mut left: VecDeque<&str> = self.wanted.keys().copied().collect();
        left.make_contiguous().sort_unstable();
        waiter.until(deadline, |look| {
            store.read(|| {
                let next = next_job(&mut left, deadline, |key| self.open_job(key))?;
                if left.is_empty() {
                    return Ok(Some(()));
                }
                let mut outlook = look.outlook()?;
                outlook.state.expect_request_for(route, left[0]);
                self.wait = outlook.wait(route, outlook.state.full_size(route).min(left.len()).max(1));
                let hold = self.wait.as_ref().map(|wait| &wait.hold);
                let is_outage = hold.is_some_and(|hold| hold.kind == HoldKind::Outage)
                    || next.as_ref().is_some_and(|job| job.retries >= RETRIES_OF_AN_OUTAGE);
                let is_hopeless = hold.is_some_and(|hold| hold.until >= deadline)
                    || (next.is_none() && !outlook.has_canary(self.source.place))
                    || (is_outage && !outlasts_outage && left.iter().all(|key| self.wanted[key].is_some()));
                Ok((look.is_last || (is_hopeless && outlook.is_sound)).then_some(()))
            })
        })
    }

    /// It was fresh when it was asked for, or has been fetched since.
    fn is_current(&self, key: &str, answer: Option<Freshness>) -> bool {
        is_newer(answer, self.wanted.get(key).copied().flatten())
    }

    fn open_job(&self, key: &str) -> Result<Option<JobState>> {
        let (store, source) = (&self.client.store, self.source.id);
        Ok(if self.is_current(key, store.freshness(source, key)?) { None } else { store.job(source, key)? })
    }

    fn write_line(&self, key: &str, out: &mut Vec<u8>) -> Result<(Verdict, Option<String>)> {
        let cached = self.client.store.cached(self.source.id, key)?;
        let freshness = cached.as_ref().map(|cached| cached.freshness);
        let is_current = self.is_current(key, freshness);
        let (has_failed, reason) = if is_current { (false, None) } else { self.reason(key)? };
        let (status, verdict) = match &cached {
            Some(cached) if cached.status == ItemStatus::Found => ("found", Verdict::Done),
            Some(_) => ("missing", Verdict::Done),
            None if has_failed => ("failed", Verdict::NeedsPerson),
            None => ("pending", Verdict::of_waiting(self.wait.as_ref())),
        };
        out.extend(b"{\"key\":");
        serde_json::to_writer(&mut *out, key).map_err(std::io::Error::from)?;
        write!(out, r#","status":"{status}","stale":{},"fetched_at":"#, cached.is_some() && !is_current)?;
        match freshness {
            Some(freshness) => write!(out, r#""{:.3}""#, freshness.fetched_at.timestamp())?,
            None => out.extend(b"null"),
        }
        write_body(cached.and_then(|cached| cached.body).as_deref(), out);
        out.extend(b",\"reason\":");
        serde_json::to_writer(&mut *out, &reason).map_err(std::io::Error::from)?;
        out.extend(b"}\n");
        Ok((verdict, reason))
    }

    /// Whether a key with no fresh answer has failed, and why it has none.
    fn reason(&self, key: &str) -> Result<(bool, Option<String>)> {
        let (store, name) = (&self.client.store, &self.source.config.name);
        let reason = if self.source.config.lookup.is_none() {
            format!("source {name} has no lookup; `eke download {name}` fetches its items")
        } else if self.is_cached_only {
            "it has no fresh answer in the cache".into()
        } else {
            match store.job(self.source.id, key)? {
                Some(JobState { error, due, .. }) => {
                    let due = self.wait.as_ref().map_or(due, |wait| due.max(wait.hold.until));
                    why_unfinished(
                        self.wait.as_ref(),
                        error.map(|error| format!("{error}; it is tried again from {due}")),
                    )
                    .unwrap_or("it was not answered within the wait, and stays queued".into())
                }
                None => match store.failure(self.source.id, key)? {
                    Some(error) => return Ok((true, Some(error))),
                    None => "its job was cancelled".into(),
                },
            }
        };
        Ok((false, Some(reason)))
    }
}

/// There is an answer to the config's request, and it is not the one that the key `had`.
fn is_newer(answer: Option<Freshness>, had: Option<Freshness>) -> bool {
    let fetch = |answer: Freshness| (answer.request, answer.fetched_at);
    answer.is_some_and(|answer| !answer.is_outdated && Some(fetch(answer)) != had.map(fetch))
}

/// Drops settled keys from the front of `left`, up to one whose job may still be done in time. A key that is set
/// aside beyond the deadline goes to the back, as other work's success may bring it forward.
pub(super) fn next_job(
    left: &mut VecDeque<impl AsRef<str>>,
    deadline: Time,
    open_job: impl Fn(&str) -> Result<Option<JobState>>,
) -> Result<Option<JobState>> {
    for _ in 0..left.len() {
        match open_job(left[0].as_ref())? {
            Some(job) if !job.is_set_aside || job.due < deadline => return Ok(Some(job)),
            Some(_) => left.rotate_left(1),
            None => drop(left.pop_front()),
        }
    }
    Ok(None)
}

fn fields_by_key(asked: &[Asked]) -> Result<HashMap<&str, &Fields>> {
    let mut by_key = HashMap::default();
    for Asked { key, fields, .. } in asked.iter().filter(|asked| !asked.fields.is_empty()) {
        by_key.insert(key.as_str(), fields).map_or(Ok(()), |other| Asked::ensure_agrees(key, fields, other))?;
    }
    Ok(by_key)
}
