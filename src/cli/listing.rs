//! Listings for the terminal: a checkout's projects, titled sections and aligned columns.

use std::collections::BTreeMap;

use crate::model::{Project, Rules, Unhonoured};
use crate::paths;

const MOST_NAMES_SHOWN: usize = 5;

pub(super) fn table(projects: &[Project]) -> String {
    let row = |Project { entry, .. }: &Project| {
        [
            entry.name.clone(),
            paths::shown(&entry.dir).to_owned(),
            entry.workspace.clone(),
            if entry.ephemeral { "ephemeral" } else { "standing" }.to_owned(),
            entry.engine.clone().unwrap_or("-".into()),
            if entry.depends_on.is_empty() { "-".into() } else { some(&entry.depends_on) },
        ]
        .map(|cell| printable(&cell))
    };
    let heading = ["PROJECT", "DIR", "WORKSPACE", "KIND", "ENGINE", "AFTER"];
    if projects.is_empty() { String::new() } else { columns(heading, projects.iter().map(row)) + "\n" }
}

pub(super) fn columns<const N: usize>(heading: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let rows: Vec<_> = [heading.map(str::to_owned)].into_iter().chain(rows).collect();
    let widths: [usize; N] =
        std::array::from_fn(|at| rows.iter().map(|row| row[at].chars().count()).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        let cells: String = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
        format!("{}\n", cells.trim_end())
    };
    rows.iter().map(line).collect()
}

/// The keys of `atlantis.yaml` that are not honoured, each once, with the projects that have it.
pub(super) fn unhonoured(projects: &[Project], common: &Rules) -> String {
    let mut holders: BTreeMap<&Unhonoured, Vec<String>> =
        common.unhonoured.iter().map(|key| (key, Vec::new())).collect();
    for Project { entry, .. } in projects {
        for key in entry.rules.unhonoured.difference(&common.unhonoured) {
            holders.entry(key).or_default().push(entry.name.clone());
        }
    }
    let lines = |blocks: bool| -> Vec<String> {
        let line = |(key, names): (&&Unhonoured, &Vec<String>)| match names.is_empty() {
            true => format!("{}: {}", key.key, key.instead),
            false => format!("{} (in {}): {}", key.key, some(names), key.instead),
        };
        holders.iter().filter(|(key, _)| key.blocks == blocks).map(line).collect()
    };
    section("Not honoured", &lines(false)) + &section("Not honoured, so applies are blocked", &lines(true))
}

pub(super) fn section(title: &str, lines: &[String]) -> String {
    let items: String = lines.iter().map(|line| format!("  {}\n", printable(line))).collect();
    if lines.is_empty() { items } else { format!("{title}:\n{items}\n") }
}

pub(super) fn some(names: &[String]) -> String {
    match names.split_at_checked(MOST_NAMES_SHOWN) {
        Some((shown, rest)) if !rest.is_empty() => format!("{} and {} more", shown.join(", "), rest.len()),
        _ => names.join(", "),
    }
}

/// A file's name must not steer the terminal.
fn printable(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}
