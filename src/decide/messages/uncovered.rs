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
    let covers = covers(tree, named);
    let entries = covers.iter().filter_map(entry).unique().join("\n");
    let watched = Vec::from_iter(
        covers.iter().filter_map(|cover| if let Cover::Watch(path) = cover { Some(path) } else { None }),
    );
    let it = if files.len() == 1 { "it" } else { "them" };
    let advice = [
        (!entries.is_empty()).then(|| {
            let how = "add this to `projects` in `furrow.yaml`, which `furrow init` writes if there is none";
            format!("To cover {it}, {how}:\n\n{}", fence("yaml", &entries))
        }),
        (!watched.is_empty()).then(|| {
            let lines = format!("watch: {}", json!(watched));
            format!("If a project uses one of these, add it to that project's entry:\n\n{}", fence("yaml", &lines))
        }),
    ];
    let for_atlantis = "In `atlantis.yaml`, list a new root in `projects`. Add any other file to the \
        `autoplan.when_modified` of the project that uses it, by its path from that project's directory.";
    let advice =
        if tree.common.is_atlantis && !covers.is_empty() { [Some(for_atlantis.to_owned()), None] } else { advice };
    let names = format!("{HEADING} no project covers {}.", list_of(&paths, files.len()));
    (!files.is_empty()).then(|| [names].into_iter().chain(advice.into_iter().flatten()).join("\n\n"))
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
fn entry(cover: &Cover) -> Option<String> {
    Some(match cover {
        Cover::Root(dir) => format!("- dir: {}", json!(paths::shown(dir))),
        Cover::VarFile { dir, file } => {
            let stem = paths::split(file).1.split('.').next().unwrap_or_default();
            let name = [dir, stem].iter().filter(|part| !part.is_empty()).join("-");
            format!(
                "# A new environment. If the file is for one that exists, add it to the var_files there.\n\
                 - name: {}\n  dir: {}\n  var_files: {}\n  workspace: {}  # or the backend_config of its state",
                json!(name),
                json!(paths::shown(dir)),
                json!(file),
                json!(stem)
            )
        }
        Cover::Watch(_) => return None,
    })
}
