//! Works out what points a caller's programs at the running gateway.

mod folder;

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;

use indexmap::IndexMap;
use serde::Serialize;

use super::{ClientError, Result};
use crate::config::{Api, Caller, Config, SecretSource};
use crate::credentials::caller_key;
use crate::gateway::{path_of, socket_path};

/// The longest path that Linux takes for a socket's address.
const MAX_SOCKET_BYTES: usize = 107;

#[derive(Serialize)]
pub struct Directions {
    pub key: String,
    pub socket: String,
    /// Each api's address at the gateway. Empty if the worker has no `--listen`.
    pub urls: IndexMap<String, String>,
    pub env: IndexMap<String, String>,
    /// What the user must know, or do by hand.
    pub notes: Vec<String>,
}

/// The one api that is named, or all that the caller may use.
pub fn apis_of<'a>(config: &'a Config, caller: &Caller, named: Option<&str>) -> Result<Vec<&'a Api>> {
    let named = named.map(|name| config.api_place(name)).transpose()?;
    if let Some(api) = named.filter(|api| caller.allowance(*api).is_none()) {
        let (caller, api) = (&caller.name, &config.apis[api].name);
        return Err(ClientError::Usage(format!(
            "caller {caller} may not use the api {api}; allow that in the `apis` and `accounts` of [caller.{caller}]"
        )));
    }
    let places = caller.allowances.iter().map(|allowance| allowance.api);
    Ok(places.filter(|api| named.is_none_or(|named| named == *api)).map(|api| &*config.apis[api]).collect())
}

impl Directions {
    /// `address` is where the worker listens.
    pub fn new(config: &Config, caller: &Caller, apis: &[&Api], address: Option<SocketAddr>) -> Result<Directions> {
        let (key, socket) = (caller_key(caller, &config.database)?, text(socket_path(config)));
        let url = |api: &&Api| Some((api.name.clone(), format!("http://{}{}", reachable(address?), path_of(api))));
        let env = IndexMap::from([("EKE_KEY".into(), key.clone()), ("EKE_SOCKET".into(), socket.clone())]);
        let mut directions =
            Directions { key, socket, urls: apis.iter().filter_map(url).collect(), env, notes: Vec::new() };
        apis.iter().try_for_each(|api| directions.add(config, caller, api))?;
        directions.warn_of_hidden_tokens(config);
        Ok(directions)
    }

    fn add(&mut self, config: &Config, caller: &Caller, api: &Api) -> Result<()> {
        let (connect, name, url) = (&api.connect, &api.name, self.urls.get(&api.name).cloned());
        // With the key and no address, a client would show the key to the vendor.
        if url.is_none() && (connect.folder.is_none() || connect.needs_url()) {
            self.notes.push(format!("{name} has no URL; start the worker as `eke run --listen 127.0.0.1:8737`"));
            return Ok(());
        }
        let values = [
            ("{key}", self.key.clone()),
            ("{socket}", self.socket.clone()),
            ("{url}", url.clone().unwrap_or_default()),
        ];
        let fill = |text: &str| values.iter().fold(text.to_owned(), |text, (slot, value)| text.replace(slot, value));
        let mut env = Vec::from_iter(connect.env.iter().map(|(name, value)| (name.clone(), fill(value))));
        if let Some((taken, _)) = env.iter().find(|(name, value)| self.env.get(name).is_some_and(|old| old != value)) {
            let cure = format!("`eke connect {} {name}` points it at {name}", caller.name);
            self.notes.push(format!("{taken} is set for another api; {cure}"));
            env.clear();
        }
        let plain_name = name.replace(|c: char| !c.is_ascii_alphanumeric(), "_").to_uppercase();
        env.extend(url.clone().map(|url| (format!("EKE_{plain_name}_URL"), url)));
        if let Some(folder) = &connect.folder {
            let copy = caller.file(&config.database, &folder.name);
            folder::copy(folder, &copy, &fill)?;
            env.push((folder.env.clone(), text(copy)));
            if self.socket.len() > MAX_SOCKET_BYTES {
                self.notes.push(format!("{} is too long for a socket; give `database` a shorter path", self.socket));
            }
        }
        self.env.extend(env);
        self.notes
            .extend(connect.note.iter().filter(|note| url.is_some() || !note.contains("{url}")).map(|it| fill(it)));
        Ok(())
    }

    fn warn_of_hidden_tokens(&mut self, config: &Config) {
        let secrets = config.apis.iter().flat_map(|api| &api.accounts).flat_map(|account| &account.secrets);
        let is_read =
            |name: &&String| secrets.clone().any(|it| matches!(&it.source, SecretSource::Env(own) if own == *name));
        let hidden = self.env.keys().filter(is_read);
        self.notes.extend(
            hidden.map(|name| format!("{name} will not hold the vendor's token here; start workers elsewhere")),
        );
    }
}

/// An address that stands for every interface cannot be connected to everywhere.
fn reachable(address: SocketAddr) -> SocketAddr {
    match address {
        _ if !address.ip().is_unspecified() => address,
        SocketAddr::V4(_) => (Ipv4Addr::LOCALHOST, address.port()).into(),
        SocketAddr::V6(_) => (Ipv6Addr::LOCALHOST, address.port()).into(),
    }
}

fn text(path: PathBuf) -> String {
    path.to_string_lossy().into_owned()
}
