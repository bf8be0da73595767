//! Hashes that tell whether a stored answer, watermark or paging position still belongs to the config.

use std::collections::BTreeMap;

use serde_json::json;

use super::{Api, Source, stable_hash};

impl Api {
    /// A hash of the api's `url` and `headers`, either of which may choose the tenant. Every request's hash includes
    /// it.
    pub fn endpoint_hash(&self) -> u64 {
        let headers: BTreeMap<_, _> =
            self.headers.iter().map(|(name, value)| (name.as_str(), value.as_bytes())).collect();
        stable_hash(json!([self.url.as_str().trim_end_matches('/'), headers]).to_string().as_bytes())
    }
}

impl Source {
    /// The hash of its lookup or, with none, of its download. Imported items belong to it too.
    pub fn lookup_origin(&self) -> u64 {
        self.lookup.as_ref().map_or_else(|| self.download_origin(), |lookup| lookup.request.hash)
    }

    pub fn download_origin(&self) -> u64 {
        self.download.as_ref().map_or(0, |download| download.request.hash)
    }
}
