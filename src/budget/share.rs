//! How the two lanes of a queue share its requests.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    FirstLook = 0,
    Refresh = 1,
}

/// How many keys first look is owed. Only keys picked while both lanes had work count, so an idle lane saves nothing up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LaneShare(f64);

impl LaneShare {
    /// Whose turn it is, when both lanes have work.
    pub fn next(&mut self, first_look: f64) -> Lane {
        self.0 += first_look;
        if self.0 < 0.5 {
            return Lane::Refresh;
        }
        self.0 -= 1.0;
        Lane::FirstLook
    }
}
