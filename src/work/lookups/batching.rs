//! Makes the batches of one source from its queue. A key that is in a batch is in no other until it is released.

use std::time::Duration;

use super::give_up;
use super::picker::{Busy, Picker, Queue};
use crate::budget::{LaneShare, Ranking};
use crate::config::stable_hash;
use crate::policy::{History, Pick, Route};
use crate::protocol::{Ask, Fields, Validator, key_size, url_room};
use crate::store::{ALONE, Job, Result, Shelf};
use crate::time::{SECOND, Time};
use crate::work::{Offer, Purpose, Turn, Work};

/// A batch that is not full waits while keys keep coming at least this often, for up to a second.
const GATHERING: Duration = Duration::from_millis(100);
/// A child's batch that is not full waits for this long while its ancestors are being fetched.
const LONGEST_FEEDING: Duration = Duration::from_secs(30);
/// Keeps a turn short when a long run of jobs is dropped unfetched.
const MOST_DROPPED: u32 = 5000;
/// A batch takes no further key once its fields are this large, since servers commonly refuse bodies of a few MB.
const FULL_BATCH_BYTES: usize = 1 << 20;
/// One turn in so many ranks any queue as a backlog, so that what demand keeps passing over is served in the end.
const BACKLOG_EVERY: u64 = 16;

#[derive(Default)]
pub struct Batcher {
    source: usize,
    busy: Busy,
    picker: Picker,
    /// The turn in which the picker has read the queue.
    read_in: Option<u64>,
    /// As of that turn.
    has_failures: bool,
    /// How many bytes of the URL are left for keys.
    url_room: Option<usize>,
    /// The lanes' shares after the last batch that was offered. They count only if it is sent.
    share: Option<LaneShare>,
    /// Since when a batch that is not full has waited for more keys.
    gathering_since: Option<Time>,
}

/// Jobs taken from the lanes.
#[derive(Default)]
struct Batch {
    jobs: Vec<Job>,
    is_full: bool,
    dropped: u32,
    /// Some were set aside, to go alone.
    has_set_aside: bool,
}

impl Batcher {
    pub fn new(source: usize) -> Batcher {
        Batcher { source, ..Batcher::default() }
    }

    pub fn offer(&mut self, turn: &mut Turn, turn_number: u64, is_waited: bool) -> Result<Offer> {
        self.share = None;
        let id = turn.source_id(self.source);
        let has_jobs = self.read_in == Some(turn_number) || turn.tx.has_jobs(id)?;
        if let Some((key, account)) = turn.state.check(self.source, has_jobs, turn.now) {
            return self.offer_canary(turn, vec![key], account);
        }
        if !has_jobs {
            return Ok(Offer::NEVER);
        }
        if self.read_in != Some(turn_number) {
            self.has_failures = turn.tx.has_failures(id)?;
            (self.picker, self.read_in) = (Picker::new(ranking(turn, self.source)), Some(turn_number));
        }
        for pick in turn.state.picks(self.source) {
            if let Some(offer) = self.pick(turn, pick, is_waited)? {
                return Ok(offer);
            }
        }
        self.gathering_since.take_if(|_| !is_waited);
        let retry = turn.tx.next_retry(turn.source_id(self.source), turn.now)?.unwrap_or(Time::NEVER);
        let due = if is_waited { Time::NEVER } else { self.picker.next_due(queue(turn, self.source, &self.busy))? };
        // Jobs that a step of the clock has just brought back were due all along, so `run --once` stays for them.
        Ok(Offer::Nothing { due, retry: if due <= turn.now { turn.now } else { retry } })
    }

    pub fn launch(&mut self, turn: &mut Turn) {
        let memory = &mut turn.state.sources[self.source].target.memory;
        memory.share = self.share.take().unwrap_or(memory.share);
        // It has one try, since it only saves requests.
        memory.completeness.measure.clear();
        self.gathering_since = None;
    }

    pub fn occupy(&mut self, keys: &[String]) {
        keys.iter().for_each(|key| self.busy.add(key));
    }

    /// The picker has gone past these keys, so the queue is read anew.
    pub fn release(&mut self, keys: &[String]) {
        keys.iter().for_each(|key| self.busy.remove(key));
        (self.read_in, self.share) = (None, None);
    }

    fn pick(&mut self, turn: &mut Turn, pick: Pick, is_waited: bool) -> Result<Option<Offer>> {
        let (route, seed) = (Route::Lookup(self.source), if pick == Pick::Elsewhere { turn.rng.u64(..) } else { 0 });
        let (queue, size) = (queue(turn, self.source, &self.busy), turn.state.full_size(route));
        let mut jobs = match pick {
            // With a worker, the route's background work sends it, once that has nothing better.
            Pick::Canary(_, Some(_)) if is_waited && !turn.terms.is_stand_in => return Ok(None),
            Pick::Canary(keys, account) => return self.offer_canary(turn, keys, account).map(Some),
            Pick::Lanes(limit) => {
                let batch = self.fill(turn, limit, is_waited)?;
                return self.offer_batch(turn, batch, is_waited);
            }
            Pick::Elsewhere => self.picker.anywhere(queue, is_waited, seed)?,
            Pick::NewestGroup => self.picker.group(queue, Shelf::NewestRetries, size, is_waited)?,
            Pick::OldestGroup | Pick::AnyGroup => self.picker.group(queue, Shelf::OldestRetries, size, is_waited)?,
        };
        let last_success = turn.state.track(route).last_success;
        if jobs.iter().all(|job| pick != Pick::AnyGroup && job.history.is_hopeless(last_success)) {
            return Ok(None);
        }
        // In the shelf's order, so that each probe takes the keys that have waited longest.
        let health = &turn.state.sources[self.source].target.memory.health;
        let size = turn.state.api(route).target.memory.breaker.probe_size(jobs.len());
        jobs.truncate(size.min(health.probe_size(jobs.len())));
        jobs.sort_by(|a, b| a.key.cmp(&b.key));
        jobs.iter().for_each(|job| self.busy.add(&job.key));
        self.offer_batch(turn, Batch { jobs, is_full: true, ..Batch::default() }, is_waited)
    }

    fn offer_canary(&mut self, turn: &Turn, keys: Vec<String>, preferred_account: Option<usize>) -> Result<Offer> {
        if keys.iter().any(|key| self.busy.has(key)) {
            return Ok(Offer::NEVER);
        }
        self.occupy(&keys);
        let size = keys.len();
        let work = Work::new(Route::Lookup(self.source), Purpose::Canary, ask(turn, self.source, keys, None)?, size);
        Ok(Offer::Work(Box::new(Work { preferred_account, ..work })))
    }

    /// Takes the jobs that someone waits for, then fills up by rank. Drops those that must not be sent.
    fn fill(&mut self, turn: &mut Turn, limit: usize, is_waited: bool) -> Result<Batch> {
        let (source, tx, now) = (&turn.state.sources[self.source], turn.tx, turn.now);
        let (config, id, mut share) = (source.config.clone(), source.target.id, source.target.memory.share);
        let api = turn.state.apis[config.api].config.clone();
        let Some(lookup) = &config.lookup else { return Ok(Batch::default()) };
        let (mut batch, mut room) = (Batch::default(), *self.url_room.get_or_insert_with(|| url_room(&api, lookup)));
        let (mut fields_bytes, serves_all) = (0, turn.serves_all_of(self.source)?);
        while !batch.is_full && batch.dropped < MOST_DROPPED {
            let (mut size, is_first, share_before) = (Ok(0), batch.jobs.is_empty(), share);
            let mut fields = Ok(Fields::default());
            let mut fits = |job: &Job| {
                fields = tx.fields(id, &config, &job.key);
                size = fields.as_ref().map_or(Ok(0), |fields| key_size(lookup, &job.key, fields));
                is_first || !size.as_ref().is_ok_and(|size| *size > room)
            };
            let queue = queue(turn, self.source, &self.busy);
            let mut job = self.picker.waited(queue, &mut fits)?;
            if job.is_none() && serves_all && !(is_waited && is_first) {
                job = self.picker.ranked(queue, (&mut share, api.first_look), &mut fits)?;
            }
            let fields = fields?;
            let Some(job) = job else {
                batch.is_full = size.is_ok_and(|size| size > room);
                break;
            };
            match size {
                Err(why) => give_up(turn, self.source, &job.key, &why)?,
                Ok(_) if config.has_lapsed(job.automatic_since, now) => {
                    tx.tally(id, "lapsed", tx.cancel(id, Some(&job.key))? as f64, now)?;
                }
                // A key that has been given up before would spoil its batch again.
                Ok(_)
                    if self.has_failures
                        && let Some(error) = tx.failure(id, &job.key)? =>
                {
                    tx.set_aside(id, &[job.key], (ALONE, now), History::relapse(), &error)?;
                    (self.picker, batch.has_set_aside) = (Picker::new(ranking(turn, self.source)), true);
                }
                Ok(size) => {
                    room = room.saturating_sub(size);
                    self.busy.add(&job.key);
                    batch.jobs.push(job);
                    fields_bytes += fields.bytes();
                    batch.is_full = batch.jobs.len() >= limit || fields_bytes >= FULL_BATCH_BYTES;
                    continue;
                }
            }
            // The lanes share what is fetched, so a job that is dropped uses no turn.
            (share, batch.dropped) = (share_before, batch.dropped + 1);
        }
        self.share = Some(share);
        Ok(batch)
    }

    fn offer_batch(
        &mut self,
        turn: &Turn,
        Batch { mut jobs, is_full, dropped, has_set_aside }: Batch,
        is_waited: bool,
    ) -> Result<Option<Offer>> {
        let (route, now) = (Route::Lookup(self.source), turn.now);
        if jobs.is_empty() {
            return Ok((has_set_aside || dropped >= MOST_DROPPED).then_some(Offer::Nothing { due: now, retry: now }));
        }
        let is_fed = !is_full && turn.is_fed(self.source)?;
        let (written_at, longest) = if is_fed { (now, LONGEST_FEEDING) } else { (turn.terms.written_at, SECOND) };
        let gathered_at = (written_at + GATHERING).min(self.gathering_since.unwrap_or(now) + longest);
        let is_gathering = !is_full && !is_waited && now < gathered_at;
        let size = if is_gathering { 0 } else { turn.state.affordable_size(route, jobs.len(), is_waited, now) };
        for job in jobs.drain(size..) {
            self.busy.remove(&job.key);
            self.read_in = None;
        }
        if is_gathering {
            self.gathering_since.get_or_insert(now);
            return Ok(Some(Offer::Nothing { due: gathered_at, retry: gathered_at }));
        }
        let source = &turn.state.sources[self.source].config;
        let (validator, preferred_account) = match (&jobs[..], &source.lookup) {
            ([job], Some(lookup)) if lookup.is_single && !job.is_first_look => validator(turn, self.source, job)?,
            _ => (None, None),
        };
        let history = History {
            retries: jobs.iter().map(|job| job.history.retries).max().unwrap_or(0),
            attempts: jobs.iter().map(|job| job.history.attempts).min().unwrap_or(0),
            after_failure: jobs.iter().map(|job| job.history.after_failure).max().unwrap_or(0),
            evidence: jobs[0].history.evidence,
        };
        let new = jobs.iter().filter(|job| job.is_first_look);
        let first_looks = new.fold((0, Time::EPOCH), |(count, due), job| (count + 1, job.due.max(due)));
        let (purpose, caller) = (Purpose::Jobs { retry_group: jobs[0].retry_group, first_looks }, main_caller(&jobs));
        let ask = ask(turn, self.source, jobs.into_iter().map(|job| job.key).collect(), validator)?;
        Ok(Some(Offer::Work(Box::new(Work {
            caller,
            history,
            preferred_account,
            ..Work::new(route, purpose, ask, size)
        }))))
    }
}

/// The lookup of these keys, each with its fields.
fn ask(turn: &Turn, place: usize, keys: Vec<String>, validator: Option<Validator>) -> Result<Ask> {
    let source = turn.state.sources[place].config.clone();
    let fields = turn.tx.fields_of(turn.source_id(place), &source, &keys)?;
    Ok(Ask::Lookup { source, keys, fields, validator })
}

fn queue<'a>(turn: &Turn<'a>, source: usize, busy: &'a Busy) -> Queue<'a> {
    let refresh_until = turn.terms.cutoff.unwrap_or(Time::NEVER);
    Queue { store: turn.tx, source: turn.source_id(source), busy, now: turn.now, refresh_until }
}

/// A run that ends by itself has a backlog to work off. The hash keeps the turns of sources from falling into step.
fn ranking(turn: &Turn, source: usize) -> Ranking {
    let is_backlogs_turn = stable_hash(&turn.next_request.to_le_bytes()).is_multiple_of(BACKLOG_EVERY);
    if is_backlogs_turn || turn.terms.cutoff.is_some() {
        return Ranking::Backlog;
    }
    Ranking::of(&turn.state.sources[source].config)
}

/// What makes a job's request conditional, and the account that should send it.
fn validator(turn: &Turn, source: usize, job: &Job) -> Result<(Option<Validator>, Option<usize>)> {
    let Some(stored) = turn.tx.validator(turn.source_id(source), &job.key)? else { return Ok((None, None)) };
    Ok(turn.condition(Route::Lookup(source), stored, &job.history))
}

/// Who asked for most of the keys.
fn main_caller(jobs: &[Job]) -> Option<String> {
    if jobs.iter().all(|job| job.caller == jobs[0].caller) {
        return jobs[0].caller.clone();
    }
    let mut callers: Vec<_> = jobs.iter().map(|job| &job.caller).collect();
    callers.sort_unstable();
    callers.chunk_by(|a, b| a == b).max_by_key(|same| same.len())?[0].clone()
}
