//! What kind of files differ between two commits.

use anyhow::Result;

use super::Mirror;
use crate::config::PROJECTS_FILES;
use crate::model::Sha;

/// Documents, and the engine's own files. Where a project reads one of those, it is among its inputs.
const NEVER_RUN: [&str; 8] = [".md", ".txt", ".rst", ".tf", ".tofu", ".tf.json", ".tfvars", ".terraform.lock.hcl"];

impl Mirror {
    /// Whether a file differs that a command might run. It may, if git no longer has `from`.
    pub fn may_differ_in_a_script(&self, from: &Sha, to: &Sha) -> Result<bool> {
        let output =
            self.git.output(&["diff-tree", "-r", "-z", "--name-only", "--no-renames", from.as_str(), to.as_str()])?;
        let paths = String::from_utf8_lossy(&output.stdout);
        let is_inert = |path: &str| {
            let is_package_list = path.rsplit('/').next().is_some_and(|name| name.starts_with("requirements"));
            PROJECTS_FILES.contains(&path)
                || (NEVER_RUN.iter().any(|ending| path.ends_with(ending)) && !is_package_list)
        };
        Ok(!output.status.success() || !paths.split_terminator('\0').all(is_inert))
    }
}
