//! Careful handling of files in places that a project's code may have prepared.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::Path;

use rustix::fs::{Mode, OFlags};

/// Takes a file that is not there for a success.
pub(super) fn absent(removal: io::Result<()>) -> io::Result<()> {
    removal.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

/// Writes a new file, and never through a link that stands in its place.
pub(super) fn replace(path: &Path, mut content: impl Read) -> io::Result<()> {
    absent(std::fs::remove_file(path))?;
    io::copy(&mut content, &mut File::create_new(path)?).map(drop)
}

/// Opens a plain file. A pipe in its place would otherwise block for ever.
pub(super) fn open_plain(path: &Path) -> io::Result<File> {
    let file = File::from(rustix::fs::open(path, OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty())?);
    if file.metadata()?.is_file() { Ok(file) } else { Err(ErrorKind::InvalidInput.into()) }
}
