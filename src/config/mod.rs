//! The config file as checked types. Whatever is in them is valid, and has its defaults filled in.
//!
//! One part refers to another by its *place*: its index in a list such as `Config::sources` or `Api::accounts`.

mod account;
mod api;
mod caller;
mod connect;
mod gateway;
mod identity;
mod lineage;
mod metering;
mod money;
mod names;
mod notify;
mod paging;
mod parse;
mod partition;
pub mod presets;
mod reader;
mod source;
mod template;

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

pub use account::*;
pub use api::*;
pub use caller::*;
pub use connect::*;
pub use gateway::*;
pub use lineage::*;
pub use metering::*;
pub use money::*;
pub use names::nearest;
use names::place_of;
pub use notify::*;
pub use paging::*;
pub use partition::*;
pub use reader::*;
pub use source::*;
pub use template::*;

/// A config file of this size holds tens of thousands of sources.
const MAX_FILE_BYTES: u64 = 16 << 20;
pub const MAX_NAME_BYTES: usize = 200;

#[derive(Debug)]
pub struct Config {
    /// The file that it was read from.
    pub path: PathBuf,
    pub database: PathBuf,
    /// How long ledger rows are kept. It is never shorter than the longest window.
    pub keep_requests: Option<Duration>,
    pub listen_token_file: Option<PathBuf>,
    /// The most bytes that the gateway's cache holds.
    pub cache_size: u64,
    pub apis: Vec<Arc<Api>>,
    pub sources: Vec<Arc<Source>>,
    /// With none, there is no gateway.
    pub callers: Vec<Arc<Caller>>,
    pub notify: Vec<Channel>,
}

/// A config, or a name from the command line, that cannot be used. The text gives the place, cause and cure.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ConfigError(pub String);

impl Config {
    pub fn load(path: &std::path::Path) -> Result<Config, ConfigError> {
        let refuse = |cause: &str| ConfigError(format!("{}: {cause}", path.display()));
        let mut bytes = Vec::new();
        File::open(path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)).map_err(|error| {
            match error.kind() {
                ErrorKind::NotFound => refuse("no such file; run `eke init` to write one, or name yours with --config"),
                _ => refuse(&format!("cannot be read: {error}")),
            }
        })?;
        if bytes.len() as u64 > MAX_FILE_BYTES {
            return Err(refuse(&format!("is over {} MiB, the limit for a config", MAX_FILE_BYTES >> 20)));
        }
        match encoding_rs::UTF_8.decode(&bytes) {
            (text, _, false) => Config::parse(&text, path),
            _ => Err(refuse("is not UTF-8 or UTF-16 text; save it as UTF-8")),
        }
    }

    /// `path` names the file in errors, and relative paths start at its folder.
    pub fn parse(text: &str, path: &std::path::Path) -> Result<Config, ConfigError> {
        // TOML keeps the line ends inside a long string, so a checkout on Windows would make items stale.
        parse::config(&text.replace("\r\n", "\n").replace('\r', "\n"), path)
    }

    pub fn source(&self, name: &str) -> Result<&Arc<Source>, ConfigError> {
        self.source_place(name).map(|place| &self.sources[place])
    }

    pub fn api(&self, name: &str) -> Result<&Arc<Api>, ConfigError> {
        self.api_place(name).map(|place| &self.apis[place])
    }

    pub fn caller(&self, name: &str) -> Result<&Arc<Caller>, ConfigError> {
        let names = self.callers.iter().map(|caller| caller.name.as_str());
        self.place_of("caller", name, names).map(|place| &self.callers[place])
    }

    pub fn source_place(&self, name: &str) -> Result<usize, ConfigError> {
        self.place_of("source", name, self.sources.iter().map(|source| source.name.as_str()))
    }

    pub fn api_place(&self, name: &str) -> Result<usize, ConfigError> {
        self.place_of("api", name, self.apis.iter().map(|api| api.name.as_str()))
    }

    /// Where `name` stands among `names`, which are each a `kind` of thing in this config.
    pub fn place_of<'a>(
        &self,
        kind: &str,
        name: &str,
        names: impl Iterator<Item = &'a str> + Clone,
    ) -> Result<usize, ConfigError> {
        place_of(kind, name, names).map_err(|cause| ConfigError(format!("{}: {cause}", self.path.display())))
    }

    pub fn api_of(&self, source: &Source) -> &Arc<Api> {
        &self.apis[source.api]
    }
}

/// A hash that is the same in every build and on every machine, so it may be stored.
pub fn stable_hash(bytes: &[u8]) -> u64 {
    xxhash_rust::xxh3::xxh3_64(bytes)
}
