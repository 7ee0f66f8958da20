//! `sandbox`, and the paths that the operator opens to runs.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use toml::Spanned;

use crate::config::error::ConfigError;
use crate::config::file::File;
use crate::model::keyword;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(remote = "Self", rename_all = "snake_case")]
pub enum SandboxMode {
    /// Landlock 3 at least, and as much more as the kernel has.
    #[default]
    Auto,
    /// The same as `Auto`.
    Required,
    Off,
}

keyword!(SandboxMode);

/// `read_paths` and `write_paths`.
#[derive(Debug, Clone, Default)]
pub struct OpenPaths {
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
}

impl OpenPaths {
    pub(super) fn resolve(
        file: &File,
        dir: &Path,
        read: &[Spanned<String>],
        write: &[Spanned<String>],
    ) -> Result<Self, ConfigError> {
        let resolve = |written: &Spanned<String>| match written.get_ref().trim() {
            text if text.is_empty() || text.starts_with(['~', '$']) || text.contains('*') => {
                let remedy = "write a file or a directory in full, such as \"/etc/cloud\": nothing here is expanded";
                Err(file.error_at(written.span(), remedy))
            }
            text => Ok(dir.join(text)),
        };
        Ok(Self {
            read: read.iter().map(resolve).collect::<Result<_, _>>()?,
            write: write.iter().map(resolve).collect::<Result<_, _>>()?,
        })
    }

    pub fn and(mut self, more: &Self) -> Self {
        self.read.extend_from_slice(&more.read);
        self.write.extend_from_slice(&more.write);
        self
    }

    pub fn all(&self) -> impl Iterator<Item = &PathBuf> {
        self.read.iter().chain(&self.write)
    }
}
