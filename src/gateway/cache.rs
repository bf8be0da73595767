//! Wraps `forward`, so that a read costs nothing where an earlier answer still holds, or an equal read is under way.
//!
//! An answer belongs to the account that fetched it, and goes only to callers that may use that account. It is kept as
//! the vendor gave it but scrubbed, since its links depend on the way by which each client came.

mod file;
mod sharing;

use http::Method;
use http::header::{AGE, ETAG};

use super::forward::{Asker, Relayed, RelayedBody, Undelivered, forward};
use super::order::Order;
use crate::config::{Account, Config, stable_hash};
use crate::protocol::Response;
use crate::protocol::caching::{self, CacheKey, cache_key, demands_revalidation, forbids_storing, varied};
use crate::store::StoredHead;
use crate::time::Time;
use crate::worker::WorkerHandle;
use file::CacheFile;
use sharing::{Role, Traffic};

pub(super) use sharing::Writing;

/// The worker's process has one, which the gateway and `eke call` share.
#[derive(Default)]
pub struct Cache {
    file: CacheFile,
    traffic: Traffic,
}

/// One read's way through the cache.
struct Read<'a> {
    cache: &'a Cache,
    config: &'a Config,
    key: CacheKey,
    began_at: Time,
    /// How many writes to its api had ended when it began.
    epoch: u64,
}

/// A stored response.
struct Stored {
    account: String,
    head: StoredHead,
    body: Vec<u8>,
}

impl Cache {
    /// Gets the order's answer, from the cache or the vendor. It takes the body out of the order.
    pub fn answer(
        &self,
        config: &Config,
        worker: &WorkerHandle,
        order: &mut Order,
        asker: &mut dyn Asker,
    ) -> Result<Relayed, Undelivered> {
        let answer = match order.call.method {
            _ if order.is_write => self.write(config, worker, order, asker),
            Method::GET | Method::POST => self.read(config, order).answer(worker, order, asker),
            _ => forward(worker, order, asker),
        };
        // A prompt can be large, and its stream can stay open for minutes.
        (order.call.body, order.prepared.body) = (None, None);
        answer
    }

    fn read<'a>(&'a self, config: &'a Config, order: &Order) -> Read<'a> {
        let follows_redirects = order.entitlement.is_none();
        let (key, epoch) = (cache_key(&order.api, &order.call, follows_redirects), self.traffic.epoch(&order.api.name));
        Read { cache: self, config, key, began_at: Time::now(), epoch }
    }

    /// Forwards a write. The api's stored answers go stale before it leaves, in case eke dies meanwhile, and none
    /// becomes fresh until it has ended.
    fn write(
        &self,
        config: &Config,
        worker: &WorkerHandle,
        order: &Order,
        asker: &mut dyn Asker,
    ) -> Result<Relayed, Undelivered> {
        let writing = self.traffic.begin_write(&order.api.name);
        if order.api.gateway.cache_ttl.is_some() {
            self.file.visit(config, |responses| responses.end_freshness(&order.api.name));
        }
        let mut answer = forward(worker, order, asker)?;
        if let RelayedBody::Stream(relay) = &mut answer.body {
            relay.writing = Some(writing);
        }
        Ok(answer)
    }
}

impl Read<'_> {
    fn answer(&self, worker: &WorkerHandle, order: &mut Order, asker: &mut dyn Asker) -> Result<Relayed, Undelivered> {
        let is_own_copy = caching::is_conditional(&order.call.headers);
        let must_ask = demands_revalidation(&order.call.headers);
        let copy = match self.find(order, is_own_copy) {
            Some(Stored { account, mut head, body })
                if !is_own_copy
                    && !must_ask
                    && let Some(age) = self.age_if_fresh(order, &head) =>
            {
                self.cache.file.visit(self.config, |responses| responses.touch(&self.key, &head.account));
                head.headers.insert(AGE, age.into());
                return Ok(Relayed::whole(Response { status: 200, headers: head.headers, body }, account));
            }
            copy => copy,
        };
        let may_share = order.entitlement.is_some() && !is_own_copy && !must_ask;
        let lead = match may_share.then(|| self.cache.traffic.join(self.key, self.epoch, order)) {
            Some(Role::Leader(lead)) => Some(lead),
            Some(Role::Follower(follower)) => match follower.wait(&order.call.headers, asker)? {
                Some(answer) => return Ok(answer),
                None => {
                    order.wait = order.wait.saturating_sub(Time::now() - self.began_at);
                    None
                }
            },
            None => None,
        };
        let answer = self.ask(worker, order, copy, is_own_copy, asker)?;
        if let Some(lead) = lead {
            lead.share(&order.call.headers, &answer);
        }
        Ok(answer)
    }

    /// The copy that was used last, of those that the caller may have. For a client that has its own, the one with its tag.
    fn find(&self, order: &Order, is_own_copy: bool) -> Option<Stored> {
        let (allowed, asked) = (order.entitlement.as_ref().and_then(|it| it.accounts.as_ref()), &order.call.headers);
        let accounts = order.api.accounts.iter().filter(|it| allowed.is_none_or(|names| names.contains(&it.name)));
        let fits = |head: &StoredHead| {
            head.vary == varied(asked, &head.headers) && (!is_own_copy || caching::names_tag(asked, &head.headers))
        };
        let owner =
            |head: StoredHead| Some((accounts.clone().find(|it| label(it) == head.account)?.name.clone(), head));
        self.cache.file.visit(self.config, |responses| {
            let Some((account, head)) = responses.heads(&self.key)?.into_iter().filter(fits).find_map(owner) else {
                return Ok(None);
            };
            let body = if is_own_copy { Vec::new() } else { responses.body(&self.key, &head.account)? };
            Ok(Some(Stored { account, head, body }))
        })?
    }

    /// The copy's age in seconds, if it is within `cache_ttl`.
    fn age_if_fresh(&self, order: &Order, head: &StoredHead) -> Option<u64> {
        let (ttl, fetched_at) = (order.api.gateway.cache_ttl?, head.fetched_at?);
        (fetched_at..fetched_at + ttl).contains(&self.began_at).then(|| (self.began_at - fetched_at).as_secs())
    }

    /// Asks the vendor, on the account that got the copy's tag if that can send.
    fn ask(
        &self,
        worker: &WorkerHandle,
        order: &mut Order,
        copy: Option<Stored>,
        is_own_copy: bool,
        asker: &mut dyn Asker,
    ) -> Result<Relayed, Undelivered> {
        let has_copy = copy.is_some();
        let copy = copy.filter(|copy| {
            is_own_copy || caching::can_revalidate(&order.api, &order.call, &copy.head.headers, &copy.body)
        });
        order.preferred_account = copy.as_ref().map(|copy| copy.account.clone());
        let copy = copy.filter(|_| !is_own_copy);
        order.etag = copy.as_ref().and_then(|copy| copy.head.headers.get(ETAG).cloned());
        let mut answer = forward(worker, order, asker)?;
        match copy.filter(|copy| answer.status == 304 && copy.account == answer.account) {
            Some(Stored { head, body, .. }) => {
                let mut headers = head.headers.clone();
                caching::update_headers(&mut headers, answer.headers);
                answer = Relayed { status: 200, headers, body: RelayedBody::Whole(body), ..answer };
                self.keep(order, &answer, Some(&head));
            }
            None if self.keep(order, &answer, None) => {}
            // A failure that may pass says nothing against the copy.
            None if has_copy && matches!(answer.status, 200..=303 | 305..=399 | 404 | 410) => {
                let owner = label_of(order, &answer);
                self.cache.file.visit(self.config, |responses| responses.remove(&self.key, &owner));
            }
            None => {}
        }
        Ok(answer)
    }

    /// Stores the answer if it can be of use again, and says whether it can. `stored` is the old head, if the body is
    /// stored already.
    fn keep(&self, order: &Order, answer: &Relayed, stored: Option<&StoredHead>) -> bool {
        let (Order { api, call, .. }, headers) = (order, &answer.headers);
        let (RelayedBody::Whole(body), 200, None) = (&answer.body, answer.status, &answer.error) else { return false };
        let may_be_fresh = api.gateway.cache_ttl.is_some()
            && !demands_revalidation(headers)
            && !(call.method == Method::POST && caching::has_graphql_errors(body));
        let is_useful = may_be_fresh || stored.is_some() || caching::can_revalidate(api, call, headers, body);
        let most = [api.gateway.cache_size, self.config.cache_size];
        let fits = most.iter().all(|most| (body.len() as u64) < *most);
        if !is_useful || forbids_storing(&call.headers) || forbids_storing(headers) || !fits {
            return false;
        }
        let (account, vary) = (label_of(order, answer), varied(&call.headers, headers));
        let mut head = StoredHead { account, vary, headers: caching::lasting_headers(api, headers), fetched_at: None };
        self.cache.file.make(self.config, |responses| {
            // Under the file's lock, so that a write which begins later still finds this to end its freshness.
            head.fetched_at =
                (may_be_fresh && self.cache.traffic.is_quiet(&api.name, self.epoch)).then_some(self.began_at);
            match stored {
                Some(old) => responses.renew(&self.key, &old.headers, &head),
                None => responses.put((&api.name, most), &self.key, &head, body),
            }
        });
        true
    }
}

/// The name under which an account's answers are stored. It changes with the credential, which may be someone else's.
fn label(account: &Account) -> String {
    format!("{}/{:x}", account.name, stable_hash(account.identity.to_string().as_bytes()))
}

fn label_of(order: &Order, answer: &Relayed) -> String {
    order.api.accounts.iter().find(|account| account.name == answer.account).map(label).unwrap_or_default()
}
