//! File helpers that are safe in a checkout, where a project's code may have planted symlinks or pipes.

use std::fs::{File, Permissions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::{Mode, OFlags};
use serde::de::DeserializeOwned;

use crate::plan::{MAX_BYTES, Secrets};

/// Treats "not found" as success.
pub fn ignore_missing(removal: io::Result<()>) -> io::Result<()> {
    removal.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

pub fn remove_file(path: &Path) -> io::Result<()> {
    ignore_missing(std::fs::remove_file(path))
}

pub fn create_parent(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), std::fs::create_dir_all)
}

/// Writes a new file, and its directories. A symlink at `path` is replaced, not followed.
pub fn replace(path: &Path, mut content: impl Read) -> io::Result<()> {
    create_parent(path)?;
    remove_file(path)?;
    io::copy(&mut content, &mut File::create_new(path)?).map(drop)
}

/// Opens a regular file, and refuses anything else: reading a named pipe would block for ever.
pub fn open_regular(path: &Path) -> io::Result<File> {
    let file = File::from(rustix::fs::open(path, OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty())?);
    if file.metadata()?.is_file() { Ok(file) } else { Err(ErrorKind::InvalidInput.into()) }
}

/// Reads a regular file, up to a size that no configuration file reaches.
pub fn read_text(path: &Path) -> io::Result<String> {
    const LIMIT: u64 = 16 << 20;
    let file = open_regular(path)?;
    if file.metadata()?.len() > LIMIT {
        Err(ErrorKind::FileTooLarge.into())
    } else {
        io::read_to_string(file.take(LIMIT))
    }
}

/// Reads a regular file that is inside `dir` once symlinks are resolved. Anything else reads as empty.
pub fn read_inside(dir: &Path, path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let real = dir.canonicalize().ok().zip(path.canonicalize().ok());
    if let Some((_, path)) = real.filter(|(dir, path)| path.starts_with(dir) && path.is_file()) {
        open_regular(&path)?.take(MAX_BYTES as u64).read_to_end(&mut bytes)?;
    }
    Ok(bytes)
}

/// Reads a program's output, up to one byte over the parsers' limit. A missing file reads as empty.
pub fn read(path: &Path) -> Vec<u8> {
    const LIMIT: u64 = MAX_BYTES as u64 + 1;
    let mut bytes = Vec::new();
    if let Err(error) = File::open(path).and_then(|file| file.take(LIMIT).read_to_end(&mut bytes)) {
        tracing::trace!(%error, path = %path.display(), "no output");
    }
    bytes
}

/// As [`read`], for output that users will see.
pub fn read_redacted(path: &Path, secrets: &Secrets) -> String {
    secrets.redact(&String::from_utf8_lossy(&read(path)))
}

/// Reads one of furrow's own JSON files. `None` if it is missing or does not parse.
pub fn read_json<T: DeserializeOwned>(path: &Path) -> Option<T> {
    serde_json::from_slice(&std::fs::read(path).ok()?).ok()
}

/// Writes a temporary file and renames it, so that no reader sees a partial file.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> io::Result<File> {
    let dir = path.parent().unwrap_or(path);
    std::fs::create_dir_all(dir)?;
    let mut draft = tempfile::NamedTempFile::new_in(dir)?;
    draft.write_all(bytes)?;
    Ok(draft.persist(path)?)
}

pub fn link(target: &Path, path: &Path) -> io::Result<()> {
    create_parent(path)?;
    remove_tree(path)?;
    std::os::unix::fs::symlink(target, path)
}

/// Like `rm -rf`, including directories that a tool has made read-only.
pub fn remove_tree(path: &Path) -> io::Result<()> {
    if !is_real_dir(path) {
        return remove_file(path);
    }
    ignore_missing(std::fs::remove_dir_all(path)).or_else(|_| {
        let mut pending = vec![path.to_owned()];
        while let Some(dir) = pending.pop() {
            std::fs::set_permissions(&dir, Permissions::from_mode(0o700))?;
            pending.extend(entries(&dir).filter(|entry| is_real_dir(entry)));
        }
        std::fs::remove_dir_all(path)
    })
}

pub fn is_real_dir(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|metadata| metadata.is_dir())
}

/// The paths in a directory. Empty if it cannot be listed.
pub fn entries(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    dir.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

/// The entries exactly `depth` levels below `dir`.
pub fn entries_at(dir: &Path, depth: usize) -> Vec<PathBuf> {
    (0..depth).fold(vec![dir.to_owned()], |dirs, _| dirs.iter().flat_map(|dir| entries(dir)).collect())
}

/// The time since a file was modified. A missing file is infinitely old.
pub fn age(path: &Path) -> Duration {
    let changed = path.symlink_metadata().and_then(|metadata| metadata.modified());
    changed.map_or(Duration::MAX, |time| time.elapsed().unwrap_or_default())
}
