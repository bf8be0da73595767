//! `[notify]`: the channels that are told of `doctor`'s findings.

use crate::program::Program;

#[derive(Clone, Debug, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Channel {
    Command(Program),
    /// The URL is a secret, so the config has only the name of the variable that holds it.
    Webhook {
        variable: String,
    },
}

impl Channel {
    /// A config has one channel of each name at most.
    pub fn name(&self) -> &'static str {
        self.into()
    }
}
