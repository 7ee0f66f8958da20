//! Holds room on the disk, before a run that may change a state, for what must not be lost afterwards.
//!
//! That is the new state if furrow keeps it, and the engine's events. They tell what was created, and the
//! engine prints the state among them when it can write it nowhere else.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::Path;

use crate::runner::sandbox::kernel;

/// Below this, no engine is started.
const LEAST_FREE: u64 = 4 << 20;
/// Makes an empty file to which so many bytes can be written, however full the disk gets.
pub fn hold(path: &Path, bytes: u64) -> io::Result<()> {
    kernel::allocate(&File::create(path)?, bytes)
}

/// Fails, as a full disk does, if there is all but no room under `data_dir`.
pub fn check_space(data_dir: &Path) -> anyhow::Result<()> {
    Ok(need(data_dir, LEAST_FREE)?)
}

pub fn need(dir: &Path, bytes: u64) -> io::Result<()> {
    let disk = rustix::fs::statvfs(dir)?;
    // Some file systems report no size at all.
    if disk.f_blocks > 0 && disk.f_bavail.saturating_mul(disk.f_frsize) < bytes {
        return Err(io::Error::new(ErrorKind::StorageFull, "the disk under data_dir is full"));
    }
    Ok(())
}
