//! Holds room on the disk, before a run that may change a state, for what must not be lost afterwards.
//!
//! That is the new state if furrow keeps it, and the engine's events. They tell what was created, and the
//! engine prints the state among them when it can write it nowhere else.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::Path;

use super::kept::Kept;
use super::{RunDir, kernel};
use crate::model::{Operation, Run};

/// Below this, no engine is started.
const LEAST_FREE: u64 = 4 << 20;
const LEAST_HELD: u64 = 1 << 20;
/// For one object in a state, or in the events.
const PER_OBJECT: u64 = 8 << 10;
/// A plan file holds the state, compressed about this well.
const COMPRESSION: u64 = 10;

impl RunDir {
    pub(super) fn reserve(&self, run: &Run) -> io::Result<()> {
        if !matches!(run.operation, Operation::Apply(_) | Operation::Exec { .. }) {
            return Ok(());
        }
        let kept = Kept::of(run, self);
        let before = match &kept {
            Some(kept) => kept.read()?.len() as u64,
            None => self.sealed_plan().metadata().map_or(0, |plan| plan.len() * COMPRESSION),
        };
        let growth = run.as_apply().map_or(0, |apply| apply.objects.len() as u64) * PER_OBJECT;
        let state = before + growth + LEAST_HELD;
        hold(&self.events_file(), state + growth)?;
        kept.map_or(Ok(()), |kept| kept.reserve(&run.id, state))?;
        // The engine writes a state, and a backup of it.
        need(&self.data_dir, 2 * state)
    }
}

/// Makes an empty file to which so many bytes can be written, however full the disk gets.
pub(super) fn hold(path: &Path, bytes: u64) -> io::Result<()> {
    kernel::allocate(&File::create(path)?, bytes)
}

/// Fails, as a full disk does, if there is all but no room under `data_dir`.
pub fn need_room(data_dir: &Path) -> anyhow::Result<()> {
    Ok(need(data_dir, LEAST_FREE)?)
}

fn need(dir: &Path, bytes: u64) -> io::Result<()> {
    let disk = rustix::fs::statvfs(dir)?;
    // Some file systems report no size at all.
    if disk.f_blocks > 0 && disk.f_bavail.saturating_mul(disk.f_frsize) < bytes {
        return Err(io::Error::new(ErrorKind::StorageFull, "the disk under data_dir is full"));
    }
    Ok(())
}
