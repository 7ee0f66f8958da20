//! Lists a checkout before and after a run, to find what the run wrote and deleted.

use std::collections::BTreeMap;
use std::fs::Metadata;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// In a run's control directory, the manifest of its source as it was unpacked.
pub const FILE: &str = "manifest.json";

/// By path from the checkout's top. A source archive has only UTF-8 paths.
#[derive(Default, Serialize, Deserialize)]
pub struct Manifest(BTreeMap<PathBuf, Stamp>);

/// Any write or rename changes `changed_at`, and no program can set that back.
#[derive(PartialEq, Serialize, Deserialize)]
struct Stamp {
    mode: u32,
    inode: u64,
    size: u64,
    changed_at: (i64, i64),
}

/// How a checkout differs from its manifest. Each directory comes before what it holds.
pub struct Difference {
    pub written: Vec<(PathBuf, Metadata)>,
    /// These are gone, or have become another kind of file.
    pub deleted: Vec<PathBuf>,
}

impl Stamp {
    fn of(file: &Metadata) -> Self {
        Self { mode: file.mode(), inode: file.ino(), size: file.len(), changed_at: (file.ctime(), file.ctime_nsec()) }
    }

    fn is_same_kind(&self, other: &Self) -> bool {
        rustix::fs::FileType::from_raw_mode(self.mode as _) == rustix::fs::FileType::from_raw_mode(other.mode as _)
    }
}

impl Manifest {
    pub fn take(top: &Path) -> io::Result<Self> {
        Ok(Self(walk(top, &|_| false)?.into_iter().map(|(path, file)| (path, Stamp::of(&file))).collect()))
    }

    pub fn has_file_named(&self, name: &str) -> bool {
        self.0.keys().any(|path| path.ends_with(name))
    }

    pub fn compare(mut self, top: &Path, is_ignored: &dyn Fn(&Path) -> bool) -> io::Result<Difference> {
        let mut written = Vec::new();
        for (path, file) in walk(top, is_ignored)? {
            let now = Stamp::of(&file);
            let is_same_kind = self.0.get(&path).is_some_and(|before| before.is_same_kind(&now));
            let before = is_same_kind.then(|| self.0.remove(&path)).flatten();
            // A file system that counts whole seconds cannot show a write in the second of the unpacking.
            let is_untouched = |before: Stamp| file.is_dir() || (before == now && now.changed_at.1 != 0);
            if !before.is_some_and(is_untouched) {
                written.push((path, file));
            }
        }
        Ok(Difference { written, deleted: self.0.into_keys().filter(|path| !is_ignored(path)).collect() })
    }
}

/// No symlink is followed.
fn walk(top: &Path, is_ignored: &dyn Fn(&Path) -> bool) -> io::Result<Vec<(PathBuf, Metadata)>> {
    let (mut found, mut pending) = (Vec::new(), vec![PathBuf::new()]);
    while let Some(dir) = pending.pop() {
        for entry in top.join(&dir).read_dir()? {
            let entry = entry?;
            let (path, file) = (dir.join(entry.file_name()), entry.metadata()?);
            if !is_ignored(&path) {
                pending.extend(file.is_dir().then(|| path.clone()));
                found.push((path, file));
            }
        }
    }
    Ok(found)
}
