//! `eke demo`: the real worker against a built-in vendor, beside a plain script that does the same jobs.
//!
//! Every figure is measured in the run, and eke's ledger is checked against the vendor's own books.

mod folder;
mod naive;
mod scenes;
mod stage;
pub mod vendor;

use std::path::Path;

use serde::Serialize;

pub use scenes::{CACHED_ITEM, WAITING_ITEM};
pub use stage::Audit;

use crate::client::Result;
use stage::Stage;

#[derive(Debug, Serialize)]
pub struct Scene {
    pub title: String,
    /// What is counted, in the singular.
    pub unit: &'static str,
    /// The plain way first, then eke's.
    pub ways: Vec<Approach>,
}

#[derive(Debug, Serialize)]
pub struct Approach {
    pub name: &'static str,
    pub figure: u64,
    pub note: String,
}

/// Plays the scenes in `folder`, and hands over each as it ends.
pub fn play(folder: &Path, mut on_scene: impl FnMut(Scene) -> Result<()>) -> Result<Audit> {
    let stage = Stage::set(folder)?;
    // `hot_key` comes last, since a later scene's worker would work off the backlog that it leaves.
    for scene in [scenes::keys, scenes::spent_account, scenes::timeout, scenes::shared_token, scenes::hot_key] {
        on_scene(scene(&stage)?)?;
    }
    stage.audit()
}
