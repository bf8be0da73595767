//! The cache's file, opened at first need. Whatever goes wrong with it only makes a read cost what it would have anyway.

use parking_lot::Mutex;

use crate::config::Config;
use crate::store::{Responses, Result};

#[derive(Default)]
pub struct CacheFile(Mutex<State>);

#[derive(Default)]
enum State {
    #[default]
    Unseen,
    /// There is no file, as nothing has been worth storing.
    Absent,
    Open(Box<Responses>),
}

impl CacheFile {
    /// `None` if there is no file, or `work` has failed.
    pub fn visit<T>(&self, config: &Config, work: impl FnOnce(&mut Responses) -> Result<T>) -> Option<T> {
        self.with(config, false, work)
    }

    /// As `visit`, but makes the file if there is none.
    pub fn make(&self, config: &Config, work: impl FnOnce(&mut Responses) -> Result<()>) {
        self.with(config, true, work);
    }

    fn with<T>(&self, config: &Config, makes: bool, work: impl FnOnce(&mut Responses) -> Result<T>) -> Option<T> {
        let (mut state, path) = (self.0.lock(), || Responses::path(&config.database));
        let result = match &mut *state {
            State::Open(responses) => work(responses),
            State::Absent if !makes => return None,
            State::Unseen if !makes && !path().exists() => {
                *state = State::Absent;
                return None;
            }
            _ => Responses::open(&path()).and_then(|mut responses| {
                responses.trim(config.cache_size)?;
                work(&mut responses).inspect(|_| *state = State::Open(responses.into()))
            }),
        };
        // After an error the file may hold answers that should have gone stale, and on a full disk the ledger needs its
        // room.
        let discard = |error: &_| {
            log::warn!("the cache of responses is emptied: {error}");
            *state = State::Absent;
            Responses::delete(&path());
        };
        result.inspect_err(discard).ok()
    }
}
