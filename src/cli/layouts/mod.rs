//! Recognises how a repository lays out its environments, and writes the entries that say so.
//!
//! What the files do not show is never guessed silently: it is left out, or marked.

mod environments;

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use self::environments::{Files, Found};
use crate::model::{Project, Root};
use crate::paths;

/// Starts each comment that needs a person.
pub const MARK: &str = "CHECK:";

/// `projects` are the discovered roots, and `files` are all the paths of the checkout.
pub fn write(projects: &[Project], files: &[String]) -> String {
    let mut roots: Vec<(&str, &Root)> =
        projects.iter().filter_map(|project| Some((project.entry.dir.as_str(), project.root.as_deref()?))).collect();
    // Terragrunt's units need no entry.
    roots.retain(|(_, root)| root.unit.is_none());
    let files = Files::new(files, roots.iter().map(|(dir, _)| *dir).collect());
    let alike = roots.iter().into_group_map_by(|(dir, root)| keys(root, &files.environments_of(dir)));
    let all: Vec<&str> = roots.iter().map(|(dir, _)| *dir).collect();
    let mut entries = Vec::new();
    for (keys, members) in &alike {
        let unset: BTreeMap<&str, bool> =
            members.iter().map(|(dir, root)| (*dir, !root.unset_variables.is_empty())).collect();
        for Group { dir, except, members } in groups(unset.keys().copied().collect(), &all) {
            let mut lines = vec![format!("  - dir: {}", quoted(paths::shown(&dir)))];
            lines.extend(
                (!except.is_empty())
                    .then(|| format!("    except: [{}]", except.iter().map(|it| quoted(it)).join(", "))),
            );
            lines.extend(keys.iter().map(|line| format!("    {line}")));
            if members.iter().any(|dir| unset[dir]) && !keys.iter().any(|line| line.starts_with("var_files")) {
                lines.push(format!("    # {MARK} some required variables have no value. Add `vars` or `var_files`, or set them on the server."));
            }
            entries.push((members[0], lines.join("\n")));
        }
    }
    format!("projects:\n{}\n", entries.into_iter().sorted().map(|(_, text)| text).join("\n"))
}

/// The lines of a root's entry, other than `dir`.
fn keys(root: &Root, found: &Found) -> Vec<String> {
    let mut lines = Vec::new();
    let missing = root.backend.as_ref().map(|backend| backend.missing_settings()).unwrap_or_default();
    let needs_a_workspace = root.backend.as_ref().is_some_and(|backend| backend.needs_a_workspace());
    let varying = found.for_each.as_ref();
    let has_own_states = found.backend_file.is_some() || !missing.is_empty();
    let uses_workspaces = needs_a_workspace || (root.reads_workspace && found.backend_file.is_none());
    match varying {
        Some(value) => lines.push(format!("for_each: {value}")),
        None if uses_workspaces => {
            lines.push(format!(
                "# {MARK} this root uses workspaces, and no file names them. List them as `workspace list` does."
            ));
            lines.push("for_each: [default]".to_owned());
        }
        None => {}
    }
    let var_files = found.shared_var_files.iter().chain(&found.var_file).chain(&found.only_var_file);
    let var_files = Vec::from_iter(var_files.map(|path| quoted(path)));
    if found.has_other_var_files {
        lines.push(format!("# {MARK} this root has var files that are not named here. Add those that it needs."));
    }
    if found.only_var_file.is_some() {
        lines.push(format!("# {MARK} this is the root's only var file, so it is taken to be in use."));
    }
    if !found.shared_var_files.is_empty() {
        lines.push(format!("# {MARK} these files look shared by every environment. The last file wins."));
    }
    lines.extend((!var_files.is_empty()).then(|| format!("var_files: [{}]", var_files.join(", "))));
    if uses_workspaces || (varying.is_some() && !has_own_states) {
        let doubt = match root.reads_workspace && !needs_a_workspace {
            true => "the workspaces are taken to have the names of the files.",
            false => "each environment needs its own state. This takes it to be a workspace of the same name.",
        };
        lines.extend(varying.map(|_| format!("# {MARK} {doubt}")));
        let is_shared_service =
            root.backend.as_ref().is_some_and(|backend| backend.kind == "cloud") && varying.is_some();
        lines.push(format!("workspace: \"{}{{each}}\"", if is_shared_service { "{basename}-" } else { "" }));
    }
    match found.backend_file.as_ref().or(found.only_backend_file.as_ref()) {
        Some(path) => lines.push(format!("backend_config: {}", quoted(path))),
        None if !missing.is_empty() => {
            let each = if varying.is_some() && !uses_workspaces { "/{each}" } else { "" };
            let example = |key: &&str| match *key {
                "key" => format!("key: \"{{dir}}{each}.tfstate\""),
                key => format!("{key}: …"),
            };
            lines.push(format!(
                "# {MARK} the backend is incomplete. Copy what your wrapper or pipeline passes to `init`, as in:"
            ));
            lines.push(format!("# backend_config: {{ {} }}", missing.iter().map(example).join(", ")));
        }
        None => {}
    }
    lines
}

/// One entry's directories.
struct Group<'a> {
    dir: String,
    except: Vec<&'a str>,
    members: Vec<&'a str>,
}

/// Covers `left` with patterns that have one `*`, the widest first. `all` are the repository's roots.
fn groups<'a>(mut left: BTreeSet<&'a str>, all: &[&'a str]) -> Vec<Group<'a>> {
    let candidates = all.iter().flat_map(|dir| patterns_of(dir).map(move |pattern| (pattern, *dir))).into_group_map();
    let count = |dirs: &[&str], left: &BTreeSet<&str>| dirs.iter().filter(|dir| left.contains(**dir)).count();
    let ranked = candidates.into_iter().map(|(pattern, dirs)| (count(&dirs, &left), pattern, dirs));
    let mut groups = Vec::new();
    for (_, pattern, dirs) in ranked.sorted_by(|one, other| (other.0, &other.1).cmp(&(one.0, &one.1))) {
        let (members, except): (Vec<&str>, Vec<&str>) = dirs.iter().partition(|dir| left.contains(**dir));
        let holds_a_member = |dir: &&str| members.iter().any(|member| member.starts_with(&paths::prefix(dir)));
        if members.len() >= 2 && except.len() < members.len() && !except.iter().any(holds_a_member) {
            members.iter().for_each(|dir| _ = left.remove(dir));
            groups.push(Group { dir: pattern, except, members });
        }
    }
    groups.extend(left.into_iter().map(|dir| Group { dir: dir.to_owned(), except: Vec::new(), members: vec![dir] }));
    groups
}

/// A directory with each of its parts but the first in turn as `*`. At the top, a `*` would match whatever comes next.
fn patterns_of(dir: &str) -> impl Iterator<Item = String> {
    let parts: Vec<String> = dir.split('/').map(globset::escape).collect();
    (1..parts.len())
        .map(move |at| parts.iter().enumerate().map(|(own, part)| if own == at { "*" } else { part }).join("/"))
}

/// A JSON string is also a YAML one, whatever a path holds.
fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
