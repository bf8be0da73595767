//! Copies a client's settings to a folder of eke's, less the user's tokens. The user's own files are only read.

use std::fs::{self, DirBuilder};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;
use yaml_rust2::yaml::Hash;
use yaml_rust2::{Yaml, YamlEmitter, YamlLoader};

use crate::client::{ClientError, Result};
use crate::config::{ClientFile, ClientFolder};

/// `fill` replaces the placeholders in a setting.
pub fn copy(folder: &ClientFolder, to: &Path, fill: &dyn Fn(&str) -> String) -> Result<()> {
    let refuse = |path: &Path, cause: String| ClientError::Usage(format!("{}: {cause}", path.display()));
    for file in &folder.files {
        let own = users_folder(folder).join(&file.name);
        let settings =
            read(&own).map_err(|cause| refuse(&own, format!("{cause}; mend it, or unset {}", folder.env)))?;
        write(to, &file.name, &changed(settings, file, fill))
            .map_err(|error| refuse(to, format!("cannot be written: {error}")))?;
    }
    Ok(())
}

fn users_folder(folder: &ClientFolder) -> PathBuf {
    let variable = |name: &str| std::env::var_os(name).filter(|path| !path.is_empty()).map(PathBuf::from);
    let configs =
        variable("XDG_CONFIG_HOME").unwrap_or_else(|| std::env::home_dir().unwrap_or_default().join(".config"));
    variable(&folder.env).unwrap_or_else(|| configs.join(&folder.name))
}

/// A file that is not there holds no settings.
fn read(path: &Path) -> Result<Hash, String> {
    let bytes = match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        bytes => bytes.map_err(|error| format!("cannot be read: {error}"))?,
    };
    let documents = YamlLoader::load_from_str(&encoding_rs::UTF_8.decode(&bytes).0);
    let documents = documents.map_err(|error| format!("is not valid YAML at line {}", error.marker().line()))?;
    Ok(documents.into_iter().next().and_then(Yaml::into_hash).unwrap_or_default())
}

fn changed(mut settings: Hash, file: &ClientFile, fill: &dyn Fn(&str) -> String) -> Yaml {
    leave_out(&mut settings, &file.without);
    settings.extend(file.set.iter().map(|(key, value)| (Yaml::String(key.clone()), Yaml::String(fill(value)))));
    Yaml::Hash(settings)
}

fn leave_out(settings: &mut Hash, keys: &[String]) {
    settings.retain(|key, _| !keys.iter().any(|unwanted| key.as_str() == Some(unwanted)));
    settings.values_mut().filter_map(Yaml::as_mut_hash).for_each(|inner| leave_out(inner, keys));
}

/// Replaces the file in one step, since a client may be reading it.
fn write(folder: &Path, name: &str, settings: &Yaml) -> io::Result<()> {
    let mut text = String::new();
    YamlEmitter::new(&mut text).dump(settings).map_err(io::Error::other)?;
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let mut draft = NamedTempFile::new_in(folder)?;
    writeln!(draft, "{text}")?;
    draft.persist(folder.join(name)).map(drop).map_err(Into::into)
}
