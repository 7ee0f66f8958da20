//! Reserves disk space before a run that may change a state, for what must not be lost afterwards.
//!
//! That is the new local state, and the engine's events. The events say what was created, and the engine prints the
//! state among them when it cannot write it anywhere else.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::Path;

use crate::runner::sandbox::kernel;

/// No engine is started with fewer free bytes than this.
const LEAST_FREE: u64 = 4 << 20;

/// Creates an empty file with `bytes` preallocated, so that writes to it succeed on a full disk.
pub fn reserve(path: &Path, bytes: u64) -> io::Result<()> {
    kernel::allocate(&File::create(path)?, bytes)
}

/// Fails with a "disk full" error if `data_dir` has almost no free space.
pub fn check_space(data_dir: &Path) -> anyhow::Result<()> {
    Ok(require_free(data_dir, LEAST_FREE)?)
}

pub fn require_free(dir: &Path, bytes: u64) -> io::Result<()> {
    let disk = rustix::fs::statvfs(dir)?;
    // Some file systems report no size at all.
    if disk.f_blocks > 0 && disk.f_bavail.saturating_mul(disk.f_frsize) < bytes {
        return Err(io::Error::new(ErrorKind::StorageFull, "the disk under data_dir is full"));
    }
    Ok(())
}
