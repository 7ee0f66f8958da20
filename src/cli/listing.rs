//! Listings for the terminal: a checkout's projects, titled sections and aligned columns.

use std::collections::BTreeMap;
use std::io::Write;

use itertools::Itertools;
use tabwriter::TabWriter;

use crate::model::{Project, Rules, Unsupported, project_dir};
use crate::paths;

const MOST_NAMES_SHOWN: usize = 5;

pub(super) fn table(projects: &[Project]) -> String {
    let names = names_by_dir(projects);
    let row = |project @ Project { entry, .. }: &Project| {
        [
            entry.name.clone(),
            paths::shown(&entry.dir).to_owned(),
            entry.workspace.clone(),
            if entry.ephemeral { "ephemeral" } else { "standing" }.to_owned(),
            engine(project).unwrap_or("-".into()),
            Some(upstream(project, &names)).filter(|all| !all.is_empty()).map_or("-".into(), |all| first_few(&all)),
        ]
    };
    let heading = ["PROJECT", "DIR", "WORKSPACE", "KIND", "ENGINE", "AFTER"];
    if projects.is_empty() { String::new() } else { columns(heading, projects.iter().map(row)) + "\n" }
}

pub(super) fn names_by_dir(projects: &[Project]) -> BTreeMap<&str, &str> {
    projects.iter().map(|Project { entry, .. }| (entry.dir.as_str(), entry.name.as_str())).collect()
}

/// Its `depends_on`, and the projects of the units that its Terragrunt files name.
pub(super) fn upstream(Project { entry, root }: &Project, names: &BTreeMap<&str, &str>) -> Vec<String> {
    let links = root.iter().flat_map(|root| &root.unit).flat_map(|unit| unit.source.links.all());
    let units = links.filter_map(|dir| names.get(project_dir(dir).as_str())).map(|name| (*name).to_owned());
    entry.depends_on.iter().cloned().chain(units).unique().collect()
}

/// The engine that the project or its version file asks for.
pub(super) fn engine(Project { entry, root }: &Project) -> Option<String> {
    let chosen = root.as_ref().and_then(|root| {
        let version = root.engine.version.as_ref()?.to_string();
        let gap = if version.starts_with(|c: char| c.is_ascii_digit()) { '-' } else { ' ' };
        Some(format!("{}{gap}{version}", root.engine.kind))
    });
    chosen.or(entry.engine.clone())
}

pub(super) fn columns<const N: usize>(heading: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let mut table = TabWriter::new(Vec::new());
    for row in [heading.map(str::to_owned)].into_iter().chain(rows) {
        writeln!(table, "{}", row.map(|cell| printable(&cell)).join("\t")).expect("writing to memory cannot fail");
    }
    String::from_utf8_lossy(&table.into_inner().expect("writing to memory cannot fail")).into_owned()
}

/// Lists each unsupported key of `atlantis.yaml` once, with the projects that use it.
pub(super) fn unsupported(projects: &[Project], common: &Rules) -> String {
    let mut users: BTreeMap<&Unsupported, Vec<String>> =
        common.unsupported.iter().map(|key| (key, Vec::new())).collect();
    for Project { entry, .. } in projects {
        for key in entry.rules.unsupported.difference(&common.unsupported) {
            users.entry(key).or_default().push(entry.name.clone());
        }
    }
    let lines = |blocks: bool| -> Vec<String> {
        let line = |(key, names): (&&Unsupported, &Vec<String>)| match names.is_empty() {
            true => format!("{}: {}", key.key, key.instead),
            false => format!("{} (in {}): {}", key.key, first_few(names), key.instead),
        };
        users.iter().filter(|(key, _)| key.blocks == blocks).map(line).collect()
    };
    section("Not supported", &lines(false)) + &section("Not supported, so applies are blocked", &lines(true))
}

pub(super) fn section(title: &str, lines: &[String]) -> String {
    let items: String = lines.iter().map(|line| format!("  {}\n", printable(line))).collect();
    if lines.is_empty() { items } else { format!("{title}:\n{items}\n") }
}

/// Such as "a, b, c, d, e and 3 more".
pub(super) fn first_few(names: &[String]) -> String {
    match names.split_at_checked(MOST_NAMES_SHOWN) {
        Some((shown, rest)) if !rest.is_empty() => format!("{} and {} more", shown.join(", "), rest.len()),
        _ => names.join(", "),
    }
}

/// Replaces control characters, so that a file's name cannot send escape sequences to the terminal.
fn printable(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}
