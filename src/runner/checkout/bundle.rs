//! A bundle is a tar archive of the files that a plan wrote. It is unpacked again for the apply.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use tar::{Archive, Builder};

use super::rollback;
use crate::model::{SOURCE_LIMIT, SOURCE_MTIME};
use crate::runner::run_dir::{PLAN_FILE, SCRATCH};

/// `init` writes these again. Keeping the selected workspace would let it outlive its deletion.
const WRITTEN_BY_INIT: [&str; 3] = [".terraform/providers", ".terraform/environment", ".terraform/terraform.tfstate"];

pub fn unpack(archive: &[u8], into: &Path) -> Result<()> {
    std::fs::create_dir_all(into)?;
    Archive::new(archive).unpack(into).with_context(|| format!("cannot write the source to {}", into.display()))
}

/// A tar archive of `plan`, and of everything under `dir` that did not come from the source.
pub fn pack_written(dir: &Path, plan: &Path) -> Result<Vec<u8>> {
    let mut archive = Builder::new(Vec::new());
    archive.append_path_with_name(plan, PLAN_FILE)?;
    archive.follow_symlinks(false);
    let mut pending = vec![dir.to_owned()];
    let mut total = 0;
    while let Some(path) = pending.pop() {
        let relative = path.strip_prefix(dir)?;
        if WRITTEN_BY_INIT.iter().chain(&[rollback::FILE]).any(|name| relative.ends_with(name))
            || SCRATCH.iter().any(|name| relative == Path::new(name))
        {
            continue;
        }
        let metadata = path.symlink_metadata()?;
        if metadata.is_dir() {
            for entry in path.read_dir()? {
                pending.push(entry?.path());
            }
        } else if (metadata.is_file() || metadata.is_symlink()) && metadata.mtime() != SOURCE_MTIME.cast_signed() {
            total += metadata.len();
            ensure!(
                total <= SOURCE_LIMIT,
                "the plan wrote over {} MB of files, which is more than furrow stores",
                SOURCE_LIMIT >> 20
            );
            archive.append_path_with_name(&path, relative)?;
        }
    }
    Ok(archive.into_inner()?)
}
