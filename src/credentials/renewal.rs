//! Replaces a secret on disk that a login uses up, such as a refresh token that works once.
//!
//! Losing the new value would lock the user out. So disk space for it is taken before the login is sent, in a
//! replacement file beside the old one. A replacement that a killed process had filled is put in place before the next
//! login.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};

use rustix::fs::{Access, access};

use super::secret::{MAX_SECRET_BYTES, checked, read_file};

/// The replacement of one file. Dropping it unused leaves the file as it was.
pub struct Replacement {
    file: File,
    target: PathBuf,
    is_filled: bool,
}

/// Keeps other logins, of any process, from using the secrets in these files until the result is dropped.
///
/// It locks their folders, since the files themselves are replaced.
pub fn lock<'a>(files: impl Iterator<Item = &'a PathBuf>) -> Vec<File> {
    // A file that is missing is reported when it is read. Where folders cannot be locked, the worker's lock must do.
    let files: Vec<_> = files.filter_map(|file| file.canonicalize().ok()).collect();
    let folders: BTreeSet<_> = files.iter().map(|file| folder_of(file)).collect();
    let locks = folders.iter().filter_map(|folder| File::open(folder).ok().filter(|folder| folder.lock().is_ok()));
    let locks = locks.collect();
    for file in &files {
        recover(file).unwrap_or_else(|error| log::warn!("{} stays as it is: {error}", replacement_of(file).display()));
    }
    locks
}

/// Why the file could not be replaced, if that can be told without writing.
pub fn check(file: &Path) -> Result<(), String> {
    let Ok(file) = file.canonicalize() else { return Ok(()) };
    access(folder_of(&file), Access::WRITE_OK).map_err(|error| unwritable(&file, &error.into()))
}

impl Replacement {
    pub fn new(target: &Path) -> Result<Replacement, String> {
        let reserve = || {
            // A link to the file stays a link.
            let target = target.canonicalize()?;
            let old = fs::metadata(&target)?;
            let file = File::options().write(true).create_new(true).mode(0o600).open(replacement_of(&target))?;
            let replacement = Replacement { file, target, is_filled: false };
            // Only root may give a file away, and only root could take it from its owner by accident.
            fchown(&replacement.file, Some(old.uid()), Some(old.gid())).ok();
            replacement.file.set_permissions(old.permissions())?;
            replacement.file.write_all_at(&[b' '; MAX_SECRET_BYTES], 0).map(|()| replacement)
        };
        reserve().map_err(|error| unwritable(target, &error))
    }

    pub fn commit(mut self, secret: &str) -> Result<(), String> {
        let line = format!("{secret}\n");
        let mut write = || {
            self.file.write_all_at(line.as_bytes(), 0)?;
            self.is_filled = true;
            self.file.set_len(line.len() as u64)?;
            self.file.sync_all()?;
            put_in_place(&self.target)
        };
        write().map_err(|error| unwritable(&self.target, &error))
    }
}

impl Drop for Replacement {
    fn drop(&mut self) {
        if !self.is_filled {
            // If this fails, the next login removes it.
            fs::remove_file(replacement_of(&self.target)).ok();
        }
    }
}

fn recover(file: &Path) -> io::Result<()> {
    let replacement = replacement_of(file);
    let Ok(left) = fs::metadata(&replacement) else { return Ok(()) };
    // A file that is newer than the replacement holds what the user has put there since.
    let is_newer = left.modified()? >= fs::metadata(file)?.modified()?;
    let is_filled = read_file(&replacement).and_then(|bytes| checked(&bytes)).is_ok();
    if is_newer && is_filled { put_in_place(file) } else { fs::remove_file(replacement) }
}

fn put_in_place(file: &Path) -> io::Result<()> {
    fs::rename(replacement_of(file), file)?;
    File::open(folder_of(file))?.sync_all()
}

fn replacement_of(file: &Path) -> PathBuf {
    file.with_added_extension("eke-new")
}

fn folder_of(file: &Path) -> &Path {
    file.parent().unwrap_or(file)
}

fn unwritable(file: &Path, error: &io::Error) -> String {
    format!("{} cannot be renewed: {error}; eke must be able to write in its folder", file.display())
}
