//! Takes the output of a run that has ended to another machine, which reads it as if the run had been its own.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Component, Path};

use anyhow::{Result, ensure};
use tar::{Archive, Builder, Header};

use crate::plan::MAX_BYTES;
use crate::runner::checkout::manifest;
use crate::runner::files::{entries, open_regular};
use crate::runner::run_dir::{ALIVE_FILE, PLAN_FILE, PLAN_JSON_FILE, RENEWED_PLAN_FILE, RunDir};
use crate::runner::steps::policy;

/// No result is read from these. The plan file is in the bundle.
const LEFT_OUT: [&str; 5] = [PLAN_FILE, RENEWED_PLAN_FILE, PLAN_JSON_FILE, manifest::FILE, ALIVE_FILE];
/// Enough for a parser to see that a file is over its limit.
const FILE_LIMIT: u64 = MAX_BYTES as u64 + 1;
const TOTAL_LIMIT: u64 = 4 << 30;
const MOST_FILES: usize = 10_000;

impl RunDir {
    /// Writes the control directory as a tar archive, with `others` as further files.
    pub fn pack_control(&self, others: &[(&str, &[u8])], to: impl Write) -> io::Result<()> {
        let mut archive = Builder::new(to);
        let mut add = |name: &Path, size: u64, content: &mut dyn Read| {
            let mut header = Header::new_gnu();
            header.set_size(size);
            archive.append_data(&mut header, name, content.take(size))
        };
        for (name, bytes) in others {
            add(Path::new(name), bytes.len() as u64, &mut &**bytes)?;
        }
        for path in entries(&self.control).filter(|path| !LEFT_OUT.iter().any(|name| path.ends_with(name))) {
            if let (Ok(mut file), Some(name)) = (open_regular(&path), path.file_name()) {
                add(Path::new(name), file.metadata()?.len().min(FILE_LIMIT), &mut file)?;
            }
        }
        // Of the policies, a result needs only which sets there were.
        for set in entries(&policy::dir(&self.control)) {
            add(set.strip_prefix(&self.control).unwrap_or(&set), 0, &mut io::empty())?;
        }
        archive.finish()
    }

    /// Whatever the archive says, each entry becomes a plain file inside the control directory.
    pub fn unpack_control(&self, archive: impl Read) -> Result<()> {
        for (index, entry) in Archive::new(archive.take(TOTAL_LIMIT)).entries()?.enumerate() {
            let mut entry = entry?;
            let name = entry.path()?.into_owned();
            let is_plain = name.components().all(|part| matches!(part, Component::Normal(_)));
            ensure!(is_plain && index < MOST_FILES, "the run's result has a file that no run leaves");
            std::fs::create_dir_all(self.control.join(name.parent().unwrap_or(&name)))?;
            io::copy(&mut entry, &mut File::create_new(self.control.join(name))?)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::RunId;

    #[test]
    fn a_result_can_neither_write_outside_its_directory_nor_link_to_a_file_of_the_service() {
        let data_dir = tempfile::tempdir().unwrap();
        let unpack = |name: &str, kind| {
            let (mut header, mut archive) = (Header::new_gnu(), Builder::new(Vec::new()));
            header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
            header.set_entry_type(kind);
            header.set_link_name("../../key").unwrap();
            header.set_size(0);
            header.set_cksum();
            archive.append(&header, io::empty()).unwrap();
            RunDir::without_checkout(data_dir.path(), &RunId("1".into()))
                .unpack_control(&archive.into_inner().unwrap()[..])
        };
        std::fs::write(data_dir.path().join("key"), "secret").unwrap();
        assert!(unpack("../../other", tar::EntryType::Regular).is_err());
        for (name, kind) in [("main.out", tar::EntryType::Symlink), ("main.err", tar::EntryType::Link)] {
            unpack(name, kind).unwrap();
            assert_eq!(std::fs::read(data_dir.path().join("runs/1").join(name)).unwrap(), b"");
        }
    }
}
