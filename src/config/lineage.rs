//! `from`: how the items of one source give the scopes or keys of another.

use super::{Condition, Config, Reader, Source, Template};

#[derive(Debug)]
pub struct Lineage {
    /// The index of the parent in `Config::sources`.
    pub parent: usize,
    /// Reads the child's scopes or keys from a parent's item. With none, the parent's own key is used.
    pub key: Option<Reader>,
    pub fields: Vec<(String, Reader)>,
    pub condition: Option<Condition>,
    pub changed: Option<Reader>,
    /// Changes with any edit after which the parents must be read again.
    pub hash: u64,
}

impl Lineage {
    pub fn field(&self, name: &str) -> Option<&Reader> {
        self.fields.iter().find(|(own, _)| own == name).map(|(_, reader)| reader)
    }
}

impl Source {
    /// The request that a parent causes: the download or, with none, the lookup.
    pub fn child_request(&self) -> &Template {
        let download = self.download.as_ref().map(|download| &download.request);
        download.or(self.lookup.as_ref().map(|lookup| &lookup.request)).expect("a source has a request")
    }
}

impl Config {
    /// The places of a source's children, their children and so on, each after its parent.
    pub fn descendants(&self, place: usize) -> Vec<usize> {
        let (mut family, mut next) = (self.sources[place].children.clone(), 0);
        while let Some(&member) = family.get(next) {
            family.extend(&self.sources[member].children);
            next += 1;
        }
        family
    }

    /// The places of a source's parent, that one's parent and so on.
    pub fn ancestors(&self, place: usize) -> impl Iterator<Item = usize> {
        let parent = |place: &usize| Some(self.sources[*place].from.as_ref()?.parent);
        std::iter::successors(parent(&place), parent)
    }
}
