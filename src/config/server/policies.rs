//! Conftest policies. They are read into memory once, so that a plan is checked against exactly what was hashed.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use toml::Spanned;

use super::fault::{self, Fault};
use crate::model::Digest;

const SIZE_LIMIT: u64 = 32 << 20;
const MOST_ENTRIES: usize = 20_000;

/// Rules and their data, by relative path.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct PolicyFiles {
    pub files: BTreeMap<PathBuf, Vec<u8>>,
    paths: usize,
    bytes: u64,
    entries: usize,
}

impl PolicyFiles {
    /// `None` if `policies` names nothing.
    pub(super) fn of_server(dir: &Path, paths: &[Spanned<PathBuf>]) -> fault::Result<Option<Self>> {
        let mut policies = Self::default();
        for written in paths {
            let path = dir.join(written.get_ref());
            policies.add(&path).map_err(|error| {
                let remedy = "name a directory of .rego files, or one such file";
                Fault::at(written, format!("cannot use {} as policies: {error:#}; {remedy}", path.display()))
            })?;
        }
        Ok((!paths.is_empty()).then_some(policies))
    }

    /// Adds a file or a directory. Each goes in its own numbered folder (`0/`, `1/`), so that names cannot clash.
    pub fn add(&mut self, path: &Path) -> Result<()> {
        let top = PathBuf::from(self.paths.to_string());
        self.paths += 1;
        match path.file_name().filter(|_| path.is_file()) {
            Some(name) => self.read(path, &top.join(name))?,
            None => self.read(path, &top)?,
        }
        let has_rules = self.files.keys().any(|name| name.starts_with(&top) && has_extension(name, &["rego"]));
        ensure!(has_rules, "it contains no .rego file");
        Ok(())
    }

    /// Follows symlinks.
    fn read(&mut self, path: &Path, name: &Path) -> Result<()> {
        self.entries += 1;
        ensure!(self.entries <= MOST_ENTRIES, "there are over {MOST_ENTRIES} files");
        let metadata = path
            .metadata()
            .with_context(|| format!("cannot read {}", path.file_name().unwrap_or_default().display()))?;
        if metadata.is_dir() {
            for entry in path.read_dir()? {
                let entry = entry?.file_name();
                // A mounted ConfigMap holds a second copy of each file, under `..data`.
                if !entry.as_encoded_bytes().starts_with(b".") {
                    self.read(&path.join(&entry), &name.join(entry))?;
                }
            }
        } else if has_extension(name, &["rego", "json", "yaml", "yml"]) {
            self.bytes += metadata.len();
            ensure!(self.bytes <= SIZE_LIMIT, "the files are over the limit of {} MB", SIZE_LIMIT >> 20);
            let bytes = std::fs::read(path)?;
            self.files.insert(name.to_owned(), bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).to_vec());
        }
        Ok(())
    }

    pub(super) fn digest(&self) -> Digest {
        let files = self.files.iter().map(|(path, bytes)| (path.to_string_lossy(), String::from_utf8_lossy(bytes)));
        Digest::of(&files.collect::<Vec<_>>())
    }
}

fn has_extension(path: &Path, any: &[&str]) -> bool {
    path.extension().is_some_and(|extension| any.iter().any(|one| extension == *one))
}
