//! `windows_by`: the value in a request that says which of an account's quotas it draws on.

use std::fmt;

use arrayvec::ArrayString;
use regex::Regex;
use serde::{Deserialize, Serialize};

use super::{Reader, stable_hash};

/// One place in a request to look for the value.
#[derive(Clone, Debug)]
pub enum WindowsBy {
    /// The first group of a pattern on what follows the api's `url`.
    Path(Regex),
    Read(Reader),
}

/// A value of `windows_by`. Requests that have the same one share their windows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Partition(ArrayString<64>);

impl Partition {
    /// A client can send any value, so one that is long or not printable is replaced by its hash.
    pub fn new(value: &str) -> Partition {
        match ArrayString::from(value) {
            Ok(plain) if !value.is_empty() && value.bytes().all(|byte| matches!(byte, b' '..=b'~')) => Partition(plain),
            _ => Partition::new(&format!("#{:016x}", stable_hash(value.as_bytes()))),
        }
    }

    /// The partition of the requests in which `windows_by` finds no value.
    pub fn other() -> Partition {
        Partition::new("(other)")
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// For people: a window's name, and the value that it is for where that tells more.
    pub fn title(name: &str, partition: Option<Partition>) -> String {
        [name, &Partition::qualifier(partition.filter(|it| it.as_str() != name))].concat()
    }

    /// For a message: ` for search`, or nothing where there is no value to name.
    pub fn qualifier(partition: Option<Partition>) -> String {
        partition.filter(|it| *it != Partition::other()).map(|it| format!(" for {it}")).unwrap_or_default()
    }
}

impl fmt::Display for Partition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Which requests a window or a rule is about, where the api has `windows_by`.
#[derive(Clone, Debug, Default)]
pub struct Coverage {
    /// The values that it applies to. An empty list is all of them.
    pub only: Vec<Partition>,
    /// All values share one window, or one wait.
    pub is_whole_account: bool,
}

impl Coverage {
    pub fn includes(&self, partition: impl FnOnce() -> Option<Partition>) -> bool {
        self.only.is_empty() || partition().is_some_and(|partition| self.only.contains(&partition))
    }
}
