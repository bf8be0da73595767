//! Tells keys that are missing from keys that one account of a pool cannot see, as when its token lacks access.
//!
//! An account that keeps finding nothing while others find keys is asked for a key that they have just found. Each time
//! that such a check passes, the next run may be longer, so a source where most keys are missing pays next to nothing.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::RequestId;
use super::backoff::doubled;
use crate::time::{HOUR, MINUTE};

/// How long a run may be, by how many checks have passed.
const RUNS: [u64; 4] = [4, 16, 64, 400];

/// Of one source.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Access {
    /// How many requests have found a key, and the latest of them.
    finds: u64,
    last_find: RequestId,
    checks_passed: usize,
    /// By the account's id.
    runs: BTreeMap<i64, EmptyRun>,
}

/// An account's answers since it last found a key.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct EmptyRun {
    requests: u64,
    first_request: RequestId,
    finds_before: u64,
    /// The cache's last `seq` before the run, so that what it stored can be taken back.
    seq: Option<i64>,
    checks_failed: u32,
}

impl Access {
    pub fn found(&mut self, account: i64, id: RequestId) {
        self.checks_passed += usize::from(self.runs.remove(&account).is_some_and(|run| self.is_suspect(&run)));
        self.finds += 1;
        self.last_find = self.last_find.max(id);
    }

    /// An answer had only missing keys. `seq` is the last of the cache before it is stored.
    pub fn missing(&mut self, account: i64, id: RequestId, seq: i64) {
        let first = EmptyRun { first_request: id, finds_before: self.finds, seq: Some(seq), ..EmptyRun::default() };
        self.runs.entry(account).or_insert(first).requests += 1;
    }

    /// The accounts that are to be checked.
    pub fn suspects(&self) -> impl Iterator<Item = i64> {
        self.runs.iter().filter(|(_, run)| self.is_suspect(run)).map(|(account, _)| *account)
    }

    /// It has failed a check, so its missing answers are not to be stored.
    pub fn is_denied(&self, account: i64) -> bool {
        self.runs.get(&account).is_some_and(|run| run.checks_failed > 0)
    }

    /// The account did not find a key that is known to exist. Returns how long to hold it, if it was in question.
    pub fn canary_missing(&mut self, account: i64) -> Option<Duration> {
        self.suspects().find(|suspect| *suspect == account)?;
        let run = self.runs.get_mut(&account)?;
        run.checks_failed += 1;
        Some(doubled(MINUTE, run.checks_failed - 1, HOUR))
    }

    /// An account that has just been denied, and the `seq` after which its missing answers are to be taken back.
    pub fn take_denied(&mut self) -> Option<(i64, i64)> {
        let mut denied = self.runs.iter_mut().filter(|(_, run)| run.checks_failed > 0);
        denied.find_map(|(account, run)| Some((*account, run.seq.take()?)))
    }

    /// The check failed in another way, which is left to the rules of blame.
    pub fn canary_failed(&mut self, account: i64) {
        self.runs.remove(&account);
    }

    fn is_suspect(&self, run: &EmptyRun) -> bool {
        let longest = RUNS[self.checks_passed.min(RUNS.len() - 1)];
        // Finds that were only overtaken would blame one account when all have lost their access.
        let is_long = run.requests.min(self.finds - run.finds_before) >= longest && self.last_find > run.first_request;
        is_long || run.checks_failed > 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Account 1 finds nothing so many times, and after each, account 2 finds a key or does not.
    fn alternate(access: &mut Access, times: i64, other_finds: bool) -> Vec<i64> {
        for id in 0..times {
            access.missing(1, 2 * id, 70);
            if other_finds { access.found(2, 2 * id + 1) } else { access.missing(2, 2 * id + 1, 70) }
        }
        access.suspects().collect()
    }

    #[test]
    fn an_account_is_checked_only_after_a_run_in_which_others_found_keys() {
        for (times, other_finds, expected) in [(3, true, vec![]), (4, true, vec![1]), (100, false, vec![])] {
            assert_eq!(alternate(&mut Access::default(), times, other_finds), expected, "{times}, {other_finds}");
        }
    }

    #[test]
    fn a_passed_check_allows_a_longer_run_and_each_failed_one_holds_for_longer() {
        let mut access = Access::default();
        alternate(&mut access, 4, true);
        access.found(1, 9);
        assert_eq!((alternate(&mut access, 15, true), access.canary_missing(1)), (vec![], None));
        alternate(&mut access, 1, true);
        for (wait, denied) in [(MINUTE, Some((1, 70))), (MINUTE * 2, None)] {
            assert_eq!((access.canary_missing(1), access.take_denied()), (Some(wait), denied));
        }
        assert!(access.is_denied(1));
        access.found(1, 99);
        assert!(!access.is_denied(1));
    }
}
