//! May this be sent, on which account, and if not, when? Reads no clock and no database.

mod bucket;
mod calendar;
mod deferral;
mod hold;
mod partitions;
mod pool;
mod ranking;
mod reading;
mod share;
mod tally;
mod target;
#[cfg(test)]
mod tests;
mod tracked;
mod window;

pub use bucket::{Bucket, Flow};
pub use deferral::{
    CLOCK_SLACK, Distrust, LONGEST_MARGIN, LONGEST_SAVING, LONGEST_UNSURE_WAIT, LONGEST_WINDOW, trusted_reset,
};
pub use hold::{Hold, HoldKind, Holds};
pub use partitions::{MOST_PARTITIONS, Partitions};
pub use pool::{Fit, Pool, Suitability};
pub use ranking::Ranking;
pub use reading::Reading;
pub use share::{Lane, LaneShare};
pub use tally::Tally;
pub use target::{Admission, Load, Target, Wait};
pub use tracked::Tracked;
pub use window::{Charge, Learnt, Run, Stride, Window};
