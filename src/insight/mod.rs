//! What the database says, for people: the state, the reasons for it, and what it cost.
//!
//! It only reads, except that `doctor::Watch` records the findings and notices that it has told. It calls the worker's
//! own rules and has no copies of them, so the two cannot disagree.

pub mod doctor;
pub mod explain;
pub mod figures;
pub mod forecast;
pub mod page;
pub mod report;
pub mod status;
pub mod table;

pub use status::Status;
