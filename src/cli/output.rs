//! Decides whether a command may write to a file that the user names: not if eke depends on that file.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::client::{ClientError, Result};
use crate::config::{Account, Channel, Config};

/// Refuses the database, the config, and any file that the config names.
pub fn ensure_not_own(path: &Path, config: &Config) -> Result<()> {
    if is_side_file(path, &config.database) || named_files(config).iter().any(|named| is_same_file(path, named)) {
        let cause = "is eke's own file, or one that its config names; write to another name";
        return Err(ClientError::Usage(format!("{}: {cause}", path.display())));
    }
    Ok(())
}

pub fn unwritable(path: &Path, error: io::Error) -> ClientError {
    ClientError::Usage(format!("{}: cannot be written: {error}", path.display()))
}

fn named_files(config: &Config) -> Vec<PathBuf> {
    let mut files = vec![config.path.clone(), config.database.clone()];
    files.extend(config.listen_token_file.clone());
    files.extend(config.callers.iter().filter_map(|caller| caller.key_file(&config.database)));
    files.extend(config.apis.iter().filter_map(|api| api.ca_file.clone()));
    let accounts = config.apis.iter().flat_map(|api| &api.accounts);
    files.extend(accounts.clone().flat_map(Account::files).cloned());
    let secrets = accounts.flat_map(|account| &account.secrets).filter_map(|secret| secret.source.program());
    let notifiers = config.notify.iter().filter_map(|it| if let Channel::Command(it) = it { Some(it) } else { None });
    for program in secrets.chain(notifiers) {
        // Any word of a command may be its script, or the file that it reads.
        files.extend(program.arguments.iter().map(|word| program.folder.join(word)));
    }
    files
}

/// Whether it is named like `eke.db-wal` or `eke.db-token`. Such a file need not exist yet.
fn is_side_file(path: &Path, database: &Path) -> bool {
    let path = resolved(path);
    let Some((stem, suffix)) = path.to_str().and_then(|path| path.rsplit_once('-')) else { return false };
    !suffix.contains(['.', '/']) && is_same_file(Path::new(stem), database)
}

fn is_same_file(first: &Path, second: &Path) -> bool {
    let identity = |path: &Path| fs::metadata(path).ok().map(|file| (file.dev(), file.ino()));
    identity(first).map_or_else(|| resolved(first) == resolved(second), |first| Some(first) == identity(second))
}

/// The absolute path with its links followed, also for a file that is still to be made.
fn resolved(path: &Path) -> PathBuf {
    let in_folder = || Some(path.with_file_name(".").canonicalize().ok()?.join(path.file_name()?));
    path.canonicalize().ok().or_else(in_folder).unwrap_or_else(|| path.to_owned())
}
