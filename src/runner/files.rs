//! Careful handling of files in places that a project's code may have prepared.

use std::fs::{File, Permissions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::{Mode, OFlags};

use crate::plan::MAX_BYTES;

/// Takes a file that is not there for a success.
pub fn absent(removal: io::Result<()>) -> io::Result<()> {
    removal.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

/// Writes a new file, and never through a link that stands in its place.
pub fn replace(path: &Path, mut content: impl Read) -> io::Result<()> {
    absent(std::fs::remove_file(path))?;
    io::copy(&mut content, &mut File::create_new(path)?).map(drop)
}

/// Opens a plain file. A pipe in its place would otherwise block for ever.
pub fn open_plain(path: &Path) -> io::Result<File> {
    let file = File::from(rustix::fs::open(path, OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty())?);
    if file.metadata()?.is_file() { Ok(file) } else { Err(ErrorKind::InvalidInput.into()) }
}

/// Of a plain file, up to a size that no configuration has.
pub fn read_text(path: &Path) -> io::Result<String> {
    const LIMIT: u64 = 16 << 20;
    let file = open_plain(path)?;
    if file.metadata()?.len() > LIMIT {
        Err(ErrorKind::FileTooLarge.into())
    } else {
        io::read_to_string(file.take(LIMIT))
    }
}

/// A plain file that a project's code could have swapped for a link. Anything else reads as empty.
pub fn read_inside(dir: &Path, path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let real = dir.canonicalize().ok().zip(path.canonicalize().ok());
    if let Some((_, path)) = real.filter(|(dir, path)| path.starts_with(dir) && path.is_file()) {
        open_plain(&path)?.take(MAX_BYTES as u64).read_to_end(&mut bytes)?;
    }
    Ok(bytes)
}

/// What a step printed, up to a byte more than any reader takes. A file that was never written reads as empty.
pub fn read(path: &Path) -> Vec<u8> {
    const LIMIT: u64 = MAX_BYTES as u64 + 1;
    let mut bytes = Vec::new();
    if let Err(error) = File::open(path).and_then(|file| file.take(LIMIT).read_to_end(&mut bytes)) {
        tracing::trace!(%error, path = %path.display(), "no output");
    }
    bytes
}

/// Writes a file of furrow's own so that a reader sees all of it, or what it had before.
pub fn write_whole(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let dir = path.parent().unwrap_or(path);
    std::fs::create_dir_all(dir)?;
    let mut draft = tempfile::NamedTempFile::new_in(dir)?;
    draft.write_all(bytes)?;
    draft.persist(path).map(drop).map_err(|failure| failure.error)
}

pub fn link(target: &Path, place: &Path) -> io::Result<()> {
    place.parent().map(std::fs::create_dir_all).transpose()?;
    remove_tree(place)?;
    std::os::unix::fs::symlink(target, place)
}

/// Removes whatever is there, also directories that a tool has made read-only.
pub fn remove_tree(path: &Path) -> io::Result<()> {
    if !is_real_dir(path) {
        return absent(std::fs::remove_file(path));
    }
    absent(std::fs::remove_dir_all(path)).or_else(|_| {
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

/// Empty for what cannot be listed.
pub fn entries(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    dir.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

/// Since the last change. What does not exist is as old as can be.
pub fn age(path: &Path) -> Duration {
    let changed = path.symlink_metadata().and_then(|metadata| metadata.modified());
    changed.map_or(Duration::MAX, |time| time.elapsed().unwrap_or_default())
}
