//! Writes a `furrow.yaml` for entries that were discovered or read from `atlantis.yaml`.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use serde::Serialize;

use super::Projects;
use crate::config::file::File;
use crate::config::{FURROW_FILES, PROJECTS_FILE_LIMIT};
use crate::model::{Entry, Moment, Requirement, Tuning};

#[derive(Serialize)]
struct Document<'a> {
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    automerge: bool,
    projects: Vec<Project<'a>>,
}

#[derive(Serialize)]
struct Project<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<&'a str>,
    dir: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    workspace: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    engine: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    branch: Option<&'a str>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    require: &'a BTreeSet<Requirement>,
    #[serde(skip_serializing_if = "Option::is_none")]
    autoplan: Option<bool>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    vars: BTreeMap<&'a str, &'a str>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    env: &'a BTreeMap<String, String>,
    #[serde(flatten)]
    lists: BTreeMap<&'static str, &'a [String]>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    steps: BTreeMap<Moment, Vec<&'a str>>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    unconverted: BTreeMap<&'a str, Vec<&'a str>>,
}

/// Returns the file's text. Fails if parsing that text does not give the same projects.
pub fn write(entries: &[&Entry]) -> Result<String> {
    let entries: Vec<Entry> = entries.iter().copied().map(expressible).collect();
    let automerge = entries.iter().any(|entry| entry.rules.automerge);
    let text = serde_saphyr::to_string(&Document { automerge, projects: entries.iter().map(project).collect() })?;
    let read = Projects::read(&File::decode(FURROW_FILES[0], text.as_bytes(), PROJECTS_FILE_LIMIT)?)?;
    for (entry, (_, copy)) in entries.iter().zip(read.plain()) {
        ensure!(
            comparable(entry) == comparable(copy),
            "`furrow.yaml` cannot express the project {:?}; rename it",
            entry.name
        );
    }
    Ok(text)
}

/// The entry as far as `furrow.yaml` can say it. What it cannot say of a workflow blocks applies.
fn expressible(entry: &Entry) -> Entry {
    let mut entry = Entry { turn: None, is_from_pattern: false, ..entry.clone() };
    let (rules, files) = (&mut entry.rules, entry.var_files.len());
    if rules.steps.extract_if(.., |step| !step.kind.is_plain()).count() > 0 {
        let instead = "The workflow sets variables or runs the engine in its steps. Use `env`, `vars` and `steps`.";
        rules.block("workflow", instead);
    }
    if entry.vars.iter().any(|var| var.after_files < files) {
        rules.block("extra_args", "A `-var` came before a var file, and `vars` wins over those. Check its value.");
    }
    entry.vars.reverse();
    entry.vars.sort_by(|one, other| one.name.cmp(&other.name));
    entry.vars.dedup_by(|one, other| one.name == other.name);
    entry.vars.iter_mut().for_each(|var| var.after_files = files);
    let Tuning { init, plan, apply } = std::mem::take(&mut rules.tuning);
    let tuned = [("init", init), ("plan", plan), ("apply", apply)].into_iter().filter(|(_, it)| !it.is_empty());
    rules.env.extend(tuned.map(|(command, options)| (format!("TF_CLI_ARGS_{command}"), shell_words::join(options))));
    rules.steps.sort_by_key(|step| step.moment);
    rules.require.append(&mut rules.require_for_edits);
    (rules.workflow, rules.deletes_merged_branch) = (None, false);
    entry
}

fn project(entry: &Entry) -> Project<'_> {
    let defaults = Entry::discovered(&entry.dir);
    let lists = [
        ("var_files", &entry.var_files),
        ("backend_config", &entry.backend_config),
        ("watch", &entry.watch),
        ("depends_on", &entry.depends_on),
    ];
    let mut steps: BTreeMap<_, Vec<_>> = BTreeMap::new();
    entry.rules.steps.iter().for_each(|step| steps.entry(step.moment).or_default().push(step.command.as_str()));
    let mut unconverted: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for blocking in entry.rules.unsupported.iter().filter(|key| key.blocks) {
        unconverted.entry(blocking.key.as_str()).or_default().push(blocking.instead.as_str());
    }
    Project {
        name: (entry.name != defaults.name).then_some(&entry.name),
        workspace: (entry.workspace != defaults.workspace).then_some(&entry.workspace),
        dir: defaults.name,
        engine: entry.engine.as_deref(),
        branch: entry.rules.branch.as_deref(),
        require: &entry.rules.require,
        autoplan: entry.plans_by_comment.then_some(false),
        vars: entry.vars.iter().map(|var| (var.name.as_str(), var.value.as_str())).collect(),
        env: &entry.rules.env,
        lists: lists.into_iter().filter(|(_, list)| !list.is_empty()).map(|(key, list)| (key, &list[..])).collect(),
        steps,
        unconverted,
    }
}

/// What must survive being written and read back: the entry, and the names of the unsupported keys that block applies.
fn comparable(entry: &Entry) -> (Entry, BTreeSet<String>) {
    let mut entry = entry.clone();
    let blocking = std::mem::take(&mut entry.rules.unsupported).into_iter().filter(|key| key.blocks);
    (entry, blocking.map(|key| key.key).collect())
}
