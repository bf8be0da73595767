//! `[api.NAME.connect]`: how a vendor's usual clients are pointed at the gateway. `eke connect` carries it out.
//!
//! Each text may hold `{key}`, `{url}` and `{socket}`.

#[derive(Clone, Debug, Default)]
pub struct Connect {
    /// Environment variables, and their values.
    pub env: Vec<(String, String)>,
    /// What the user must do by hand.
    pub note: Option<String>,
    pub folder: Option<ClientFolder>,
}

/// For a client that takes a setting only from its own files. eke makes a changed copy of their folder, and points the
/// variable `env` at the copy.
#[derive(Clone, Debug)]
pub struct ClientFolder {
    pub env: String,
    /// The name of the user's own folder, within `~/.config`.
    pub name: String,
    pub files: Vec<ClientFile>,
}

/// A YAML file in that folder.
#[derive(Clone, Debug)]
pub struct ClientFile {
    pub name: String,
    /// The keys that are left out of the copy, at any depth.
    pub without: Vec<String>,
    /// What is set at its top level.
    pub set: Vec<(String, String)>,
}

impl Connect {
    /// Whether the clients need the gateway's URL, as they cannot use its socket.
    pub fn needs_url(&self) -> bool {
        self.env.iter().any(|(_, value)| value.contains("{url}"))
    }
}
