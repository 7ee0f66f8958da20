//! The infrastructure files in which two trees differ.

use anyhow::Result;

use super::git::Git;
use super::tree::is_left_out;
use super::tree_reader::{is_configuration, is_for_samples, is_variables};
use crate::model::{ChangedFile, FileKind, Sha};
use crate::paths;

/// Parts of the names of HCL files that no engine reads.
const OTHER_TOOLS: [&str; 5] = [".tflint.", "docker-bake.", ".pkr.hcl", ".pkrvars.hcl", ".nomad.hcl"];

pub(super) fn changed_files(git: &Git, from: &Sha, to: &Sha) -> Result<Vec<ChangedFile>> {
    let options = ["diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules=none"];
    let listing = git.run(&[&options[..], &[from.as_str(), to.as_str()]].concat())?;
    let listing = String::from_utf8_lossy(&listing);
    // Each change is `:OLD_MODE NEW_MODE …`, and then its path.
    let fields: Vec<&str> = listing.split_terminator('\0').collect();
    let changed = fields.as_chunks().0.iter().filter_map(|[modes, path]| {
        let name = paths::split(path).1;
        let kind = match () {
            _ if path.split('/').any(is_left_out) => return None,
            _ if modes.split([':', ' ']).any(|mode| mode == "160000") => FileKind::Submodule,
            _ if path.split('/').any(is_for_samples) || OTHER_TOOLS.iter().any(|part| name.contains(part)) => {
                return None;
            }
            _ if is_configuration(name) => FileKind::Configuration,
            _ if is_variables(name) => FileKind::Variables,
            _ => name.ends_with(".hcl").then_some(FileKind::Hcl)?,
        };
        Some(ChangedFile { path: (*path).to_owned(), kind, is_deleted: modes.ends_with('D') })
    });
    Ok(changed.collect())
}
