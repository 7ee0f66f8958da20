//! A bundle is a tar archive of how a plan's checkout came to differ from its source. It is unpacked for the apply.
//!
//! Its first entry lists what was deleted. A file with the same content as an earlier one is stored as a hard link, and
//! becomes a copy again when it is unpacked.

use std::collections::HashMap;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};
use tar::{Archive, Builder, EntryType, Header};

use super::manifest::{Difference, Manifest};
use super::rollback;
use crate::model::SOURCE_LIMIT;
use crate::runner::files::{open_regular, remove_tree, replace};
use crate::runner::init::BACKEND_FILE;
use crate::runner::run_dir::{ANSWER_FILE, PLAN_FILE, SCRATCH};

const DELETED_FILE: &str = "deleted.json";
/// Each run writes these again. Keeping the selected workspace would let it outlive its deletion.
const WRITTEN_AGAIN: [&str; 4] = [".terraform/providers", ".terraform/environment", rollback::FILE, ANSWER_FILE];

/// Unpacks a source archive or a bundle. Its files get the present time, as those of a clone do.
pub fn unpack(archive: impl Read, into: &Path) -> Result<()> {
    let unpack = || {
        std::fs::create_dir_all(into)?;
        let mut archive = Archive::new(archive);
        archive.set_preserve_mtime(false);
        for entry in archive.entries()? {
            let mut entry = entry?;
            let (kind, path) = (entry.header().entry_type(), into.join(entry.path()?));
            if kind == EntryType::Continuous {
                let deleted: Vec<PathBuf> = serde_json::from_reader(entry)?;
                deleted.iter().try_for_each(|path| remove_tree(&into.join(path)))?;
            } else if kind.is_hard_link() {
                let original = into.join(entry.link_name()?.context("a link has no target")?);
                replace(&path, open_regular(&original)?)?;
                std::fs::set_permissions(&path, PermissionsExt::from_mode(entry.header().mode()?))?;
            } else {
                entry.unpack_in(into)?;
            }
        }
        anyhow::Ok(())
    };
    unpack().with_context(|| format!("cannot write the source to {}", into.display()))
}

/// The plan file.
pub fn plan_in(bundle: &[u8]) -> Result<&[u8]> {
    let mut archive = Archive::new(bundle);
    let mut entries = archive.entries()?.flatten();
    let plan = entries.find(|entry| entry.path().is_ok_and(|path| path == Path::new(PLAN_FILE)));
    let bytes = plan.and_then(|plan| bundle.get(plan.raw_file_position() as usize..)?.get(..plan.size() as usize));
    bytes.context("the plan's bundle has no plan file")
}

/// A bundle of `plan` and of the checkout `work`. `keeps_backend` is for a backend that a step's own `init` may have
/// set up, since the apply does not run that step.
pub fn pack(work: &Path, source: Manifest, plan: &Path, keeps_backend: bool) -> Result<Vec<u8>> {
    let is_ignored = |path: &Path| {
        WRITTEN_AGAIN.iter().any(|name| path.ends_with(name))
            || (!keeps_backend && path.ends_with(BACKEND_FILE))
            || SCRATCH.iter().any(|name| path == Path::new(name))
            || (path.parent() == Some(Path::new("source/.git")) && !path.ends_with("modules"))
    };
    let Difference { written, deleted } = source.compare(work, &is_ignored)?;
    let mut archive = Builder::new(Vec::new());
    let deleted = serde_json::to_vec(&deleted)?;
    // No repository's file has this type, whatever its name is.
    archive.append_data(&mut header(EntryType::Continuous, 0o600, deleted.len()), DELETED_FILE, deleted.as_slice())?;
    archive.append_path_with_name(plan, PLAN_FILE)?;

    let (mut stored, mut total) = (HashMap::new(), 0);
    let too_large =
        || format!("the plan wrote over {} MB of files, which is more than furrow stores", SOURCE_LIMIT >> 20);
    for (path, file) in written {
        let mode = file.permissions().mode() & 0o777;
        if file.is_dir() {
            archive.append_data(&mut header(EntryType::Directory, mode | 0o700, 0), path, std::io::empty())?;
        } else if file.is_symlink() {
            archive.append_link(&mut header(EntryType::Symlink, mode, 0), &path, work.join(&path).read_link()?)?;
        } else if file.is_file() {
            ensure!(file.len() <= SOURCE_LIMIT, too_large());
            let mut content = Vec::new();
            open_regular(&work.join(&path))?.take(file.len()).read_to_end(&mut content)?;
            let first: &PathBuf = stored.entry(Sha256::digest(&content)).or_insert_with(|| path.clone());
            if *first == path {
                total += file.len();
                ensure!(total <= SOURCE_LIMIT, too_large());
                archive.append_data(&mut header(EntryType::Regular, mode, content.len()), path, content.as_slice())?;
            } else {
                archive.append_link(&mut header(EntryType::Link, mode, 0), path, first)?;
            }
        }
    }
    Ok(archive.into_inner()?)
}

fn header(kind: EntryType, mode: u32, size: usize) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_size(size as u64);
    header
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    const SOURCE: &str = "mkdir -p source/dir source/gone && cd source && echo old > kept && echo old > edited && \
        echo one > swapped && echo two > other && echo x > gone/file && echo x > dir/file && ln -s dir link && \
        touch -d 2001-01-01 swapped other edited";
    const RUN: &str = "cd source && echo new > edited && touch -d 2001-01-01 edited && mv other swapped && rm -r gone \
        link && mkdir link empty && echo y > link/file && chmod +x dir/file && head -c 99999 /dev/zero > big && \
        cp big big.copy && cp big big.run && chmod +x big.run && ln -s kept new-link";

    fn shell(dir: &Path, script: &str) -> String {
        let output = Command::new("sh").args(["-ec", script]).current_dir(dir).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    #[test]
    fn the_apply_gets_the_checkout_that_the_plan_left_and_each_content_is_stored_once() {
        let [planned, applied] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let plan = tempfile::NamedTempFile::new().unwrap();
        shell(planned.path(), SOURCE);
        let manifest = Manifest::take(planned.path()).unwrap();
        shell(planned.path(), RUN);
        let bundle = pack(planned.path(), manifest, plan.path(), false).unwrap();

        shell(applied.path(), SOURCE);
        unpack(bundle.as_slice(), applied.path()).unwrap();
        let listing = "find source -type f -exec cksum {} + | sort; find source ! -type d -printf '%p %m %n %l\\n' | \
            sort; find source -type d | sort";
        assert_eq!(shell(applied.path(), listing), shell(planned.path(), listing));
        assert!(bundle.len() < 150_000 && !bundle.windows(3).any(|bytes| bytes == b"old"));
    }
}
