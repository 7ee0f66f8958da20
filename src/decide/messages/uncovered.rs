//! Names the changed files that no project covers, in the report and in the status.

use itertools::Itertools;
use serde_json::json;

use super::text::list_of;
use crate::decide::desired::uncovered::{Cover, covers, uncovered};
use crate::decide::facts::Facts;
use crate::paths;
use crate::report::markdown::fence;

/// How the note starts, by which it is found again after the merge.
pub const HEADING: &str = "**Not planned:**";
const FILES_NAMED: usize = 50;
/// A status has room for about 140 characters.
const LONGEST_PATH: usize = 60;

pub fn note(facts: &Facts) -> Option<String> {
    let (files, tree) = (uncovered(facts), facts.merged_tree()?);
    let named = &files[..files.len().min(FILES_NAMED)];
    let paths: Vec<&str> = named.iter().map(|file| file.path.as_str()).collect();
    let entries = covers(tree, named).iter().map(entry).unique().join("\n");
    let it = if files.len() == 1 { "it" } else { "them" };
    (!files.is_empty()).then(|| {
        format!(
            "{HEADING} no project covers {}. To cover {it}, add this to `projects` in `furrow.yaml`, which \
             `furrow init` writes if there is none:\n\n{}",
            list_of(&paths, files.len()),
            fence("yaml", &entries)
        )
    })
}

/// The end of the status's description.
pub fn clause(facts: &Facts) -> String {
    let files = uncovered(facts);
    let Some(first) = files.first().map(|file| file.path.as_str()) else { return String::new() };
    let cut = first.ceil_char_boundary(first.len().saturating_sub(LONGEST_PATH));
    let more = if files.len() > 1 { format!(" and {} more", files.len() - 1) } else { String::new() };
    format!("; no project covers {}{}{more}", if cut > 0 { "…" } else { "" }, &first[cut..])
}

/// A JSON string is also a YAML one, whatever a path holds.
fn entry(cover: &Cover) -> String {
    match cover {
        Cover::Root(dir) => format!("- dir: {}", json!(paths::shown(dir))),
        Cover::VarFile { dir, file } => {
            let stem = paths::split(file).1.split('.').next().unwrap_or_default();
            let name = [dir, stem].iter().filter(|part| !part.is_empty()).join("-");
            format!(
                "- name: {}\n  dir: {}\n  var_files: {}\n  workspace: {}  # or the backend_config of its state",
                json!(name),
                json!(paths::shown(dir)),
                json!(file),
                json!(stem)
            )
        }
        Cover::Watch(path) => format!("# In the entry of each project that uses it:\n  watch: {}", json!(path)),
    }
}
