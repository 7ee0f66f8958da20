//! `furrow validate`: checks the checkout's projects file, and lists its projects.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Result;

use super::{listing, print};
use crate::config::{PROJECTS_FILES, ProjectsFile, schema};
use crate::decide;
use crate::model::{Engine, Engines, Project, UnlistedRoot};
use crate::paths;
use crate::report::count;
use crate::source::{Scan, WorkingCopy};
use crate::suggest::nearest;

#[derive(clap::Args)]
pub struct Args {
    /// Any directory of the checkout, or a file to check instead of the checkout's projects file
    #[arg(default_value = ".")]
    path: PathBuf,
    /// Print the JSON Schema of furrow.yaml instead
    #[arg(long)]
    schema: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    if args.schema {
        return print(schema()).map(|()| ExitCode::SUCCESS);
    }
    let path = std::path::absolute(&args.path)?;
    let copy = WorkingCopy::around(path.parent().filter(|_| path.is_file()).unwrap_or(&path))?;
    let present: Vec<&str> = PROJECTS_FILES.into_iter().filter(|name| copy.has(name)).collect();
    let file =
        if path.is_file() { WorkingCopy::projects_file_at(&path)? } else { copy.projects_file(&PROJECTS_FILES)? };
    let scan = scan(&copy, &file)?;
    let projects = scan.projects.clone()?;

    let mut errors: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for (name, fault) in decide::faults(projects.clone()).into_iter().chain(missing_policies(&copy, &projects)) {
        errors.entry(fault).or_default().push(name);
    }
    let errors: Vec<String> =
        errors.iter().map(|(fault, names)| format!("{}: {fault}", listing::first_few(names))).collect();
    let mut warnings = mismatches(&projects, &scan.unlisted_roots);
    if let [used, others @ ..] = present.as_slice() {
        warnings.extend(others.iter().map(|name| format!("furrow does not read {name}, since there is a {used}.")));
    }
    let misplaced = PROJECTS_FILES.iter().map(|name| path.join(name)).filter(|file| file.exists());
    for file in misplaced.filter(|_| path.canonicalize().is_ok_and(|dir| dir != copy.top)) {
        warnings.push(format!("furrow does not read {}; move it to {}.", file.display(), copy.top.display()));
    }
    let listed = count(projects.len(), "project");
    let verdict = match (path.is_file() || !present.is_empty(), errors.len()) {
        (true, 0) => format!("{} is valid: {listed}.", file.name()),
        (false, 0) => format!("There is no furrow.yaml or atlantis.yaml, so every root module is a project: {listed}."),
        (_, faults) => format!("{}, with {}.", listed, count(faults, "error")),
    };
    let sections = [
        listing::table(&projects),
        listing::unsupported(&projects, &scan.common.rules),
        listing::section("Warnings", &warnings),
        listing::section("Errors", &errors),
    ];
    print(format!("{}{verdict}\n", sections.concat()))?;
    Ok(if errors.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Finds the projects without a server file. Every engine that they name is assumed to exist, unless the name looks
/// like a typo.
pub(super) fn scan(copy: &WorkingCopy, file: &ProjectsFile) -> Result<Arc<Scan>> {
    let mut engines = Engines::only(Engine::Tofu);
    for name in file.read()?.engines().iter().map(|name| name.to_lowercase()) {
        if name.contains(|c: char| c.is_ascii_digit()) || nearest(&name, ["tofu", "opentofu", "terraform"]).is_none() {
            let kind = if name.contains("terraform") { Engine::Terraform } else { Engine::Tofu };
            engines.named.insert(name, kind);
        }
    }
    copy.scan(file, &engines)
}

fn missing_policies<'a>(copy: &'a WorkingCopy, projects: &'a [Project]) -> impl Iterator<Item = (String, String)> + 'a {
    projects.iter().flat_map(|Project { entry, .. }| {
        entry.rules.policies.iter().filter(|path| !copy.has(path)).map(|path| {
            (
                entry.name.clone(),
                format!("`policies` names `{path}`, which is not in the repository. Add it, or correct the path."),
            )
        })
    })
}

/// Warns of projects without a root module, and of root modules without a project. Either may be deliberate.
fn mismatches(projects: &[Project], unlisted_roots: &[UnlistedRoot]) -> Vec<String> {
    let unlisted: Vec<String> =
        unlisted_roots.iter().map(|unlisted_root| paths::shown(&unlisted_root.dir).to_owned()).collect();
    let empty: BTreeSet<&str> = projects
        .iter()
        .filter(|project| project.root.is_none())
        .map(|project| paths::shown(&project.entry.dir))
        .collect();
    let warn = |dir: &str| {
        let meant = nearest(dir, unlisted.iter().map(String::as_str)).map(|meant| format!(" Did you mean `{meant}`?"));
        format!("`{dir}` contains no configuration, so nothing is planned there.{}", meant.unwrap_or_default())
    };
    let never_planned =
        format!("Root modules that are not listed are never planned: {}.", listing::first_few(&unlisted));
    empty.into_iter().map(warn).chain((!unlisted.is_empty()).then_some(never_planned)).collect()
}
