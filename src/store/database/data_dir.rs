//! The store's files under `data_dir`.

use std::fs::{DirBuilder, File};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use anyhow::{Context, Result};

pub(super) const DATABASE_FILE: &str = "furrow.db";
pub const MIGRATED_FILE: &str = "furrow.db.migrated";
pub const KEY_FILE: &str = "key";
pub(super) const REPLICA_FILE: &str = "replica";
const LOCK_FILE: &str = "serve.lock";

pub(super) fn make(data_dir: &Path) -> Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(data_dir).with_context(|| {
        format!("cannot make data_dir {}; make it, or name one that furrow can write to", data_dir.display())
    })
}

/// Locks `data_dir` against other services until the result is dropped. If the database file is a symlink, the
/// directory of its target is locked too.
pub fn take_data_dir(data_dir: &Path) -> Result<Vec<File>> {
    make(data_dir)?;
    let mut locks = vec![data_dir.canonicalize()?.join(LOCK_FILE)];
    locks.extend(data_dir.join(DATABASE_FILE).canonicalize().map(|file| file.with_file_name(LOCK_FILE)));
    locks.dedup();
    let take = |path: &Path| {
        let dir = path.parent().unwrap_or(data_dir).display();
        let file = File::create(path).with_context(|| format!("cannot write to data_dir {dir}"))?;
        file.try_lock().ok().with_context(|| {
            format!("another furrow is serving from {dir}; stop it, or give this one its own data_dir")
        })?;
        Ok(file)
    };
    locks.iter().map(|path| take(path)).collect()
}

/// Reads the file `name`. If it is missing, it is first created with `length` random bytes in hex.
pub(super) fn read_or_create_random(data_dir: &Path, name: &str, length: usize) -> Result<String> {
    let path = data_dir.join(name);
    if !path.exists() {
        let mut bytes = vec![0; length];
        getrandom::fill(&mut bytes)?;
        let mut draft = tempfile::NamedTempFile::new_in(data_dir)
            .with_context(|| format!("cannot write to data_dir {}", data_dir.display()))?;
        draft.write_all(hex::encode(bytes).as_bytes())?;
        draft.as_file().sync_all()?;
        match draft.persist_noclobber(&path) {
            Err(failure) if failure.error.kind() != ErrorKind::AlreadyExists => return Err(failure.into()),
            _ => File::open(data_dir)?.sync_all()?,
        }
    }
    let text = std::fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(text.trim().to_owned())
}
