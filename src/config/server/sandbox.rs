//! The `sandbox` setting, and the extra paths that a sandboxed run may read or write.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use toml::Spanned;

use super::fault::{Fault, Result};
use crate::model::keyword;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(remote = "Self", rename_all = "snake_case")]
pub enum SandboxMode {
    /// Needs Landlock ABI 3 or later, and uses the newer restrictions that the kernel supports.
    #[default]
    Auto,
    /// The same as `Auto`.
    Required,
    Off,
}

keyword!(SandboxMode);

/// `read_paths` and `write_paths`.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct SandboxPaths {
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
}

impl SandboxPaths {
    pub(super) fn resolve(dir: &Path, read: &[Spanned<String>], write: &[Spanned<String>]) -> Result<Self> {
        let resolve = |written: &Spanned<String>| match written.get_ref().trim() {
            text if text.is_empty() || text.starts_with(['~', '$']) || text.contains('*') => {
                let remedy = "`~`, `$` and `*` are not expanded here; write the full path, such as \"/etc/cloud\"";
                Err(Fault::at(written, remedy))
            }
            text => Ok(dir.join(text)),
        };
        Ok(Self {
            read: read.iter().map(resolve).collect::<Result<_>>()?,
            write: write.iter().map(resolve).collect::<Result<_>>()?,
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
