//! `furrow validate`: checks the checkout's projects file, and lists its projects.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use serde_json::{Value, json};

use super::{listing, print};
use crate::config::{AtlantisServer, PROJECTS_FILES, ProjectsFile, ScanSettings, schema};
use crate::decide;
use crate::model::{Engine, Project, Rules, UnlistedRoot};
use crate::paths;
use crate::report::count;
use crate::source::{Scan, WorkingCopy};
use crate::suggest::nearest;

#[derive(clap::Args)]
pub struct Args {
    /// Any directory of the checkout, or a file to check instead of the checkout's projects file
    #[arg(default_value = ".")]
    path: PathBuf,
    /// Try this file against the checkout, as the server's projects_file
    #[arg(long, value_name = "FILE", visible_alias = "file")]
    projects_file: Option<PathBuf>,
    #[command(flatten)]
    server: ServerArgs,
    /// Print the projects, warnings and errors as JSON
    #[arg(long)]
    json: bool,
    /// Print the JSON Schema of furrow.yaml instead
    #[arg(long)]
    schema: bool,
}

/// What the server file would say.
#[derive(clap::Args)]
pub(super) struct ServerArgs {
    /// Atlantis's server-side repos.yaml, as the server's atlantis_config
    #[arg(long, value_name = "FILE")]
    atlantis_config: Option<PathBuf>,
    /// The repository's id in that file, such as github.com/acme/infra [default: from the remote `origin`]
    #[arg(long, value_name = "ID", requires = "atlantis_config")]
    repo_id: Option<String>,
}

/// A fault, and the projects that have it.
type Faults = BTreeMap<String, Vec<String>>;

pub fn run(args: Args) -> Result<ExitCode> {
    if args.schema {
        return print(schema()).map(|()| ExitCode::SUCCESS);
    }
    match check(&args) {
        Err(error) if args.json => {
            let errors = [json!({ "projects": [], "message": format!("{error:#}") })];
            let report = json!({ "valid": false, "file": null, "projects": [], "warnings": [], "errors": errors });
            print(format!("{report:#}\n")).map(|()| ExitCode::FAILURE)
        }
        checked => checked,
    }
}

fn check(args: &Args) -> Result<ExitCode> {
    let path = std::path::absolute(&args.path)?;
    let given = args.projects_file.as_ref().or(path.is_file().then_some(&path));
    let copy = WorkingCopy::around(&checkout_of(&path)?)?;
    let settings = args.server.settings(&copy)?;
    let file = given.map_or_else(|| copy.projects_file(&settings), |path| Ok(ProjectsFile::load(path)?))?;
    let scan = scan(&copy, &file, settings)?;
    let projects = scan.projects.clone()?;

    let mut errors = Faults::new();
    for (name, fault) in decide::faults(projects.clone()).into_iter().chain(missing_policies(&copy, &projects)) {
        errors.entry(fault).or_default().push(name);
    }
    let present: Vec<&str> = PROJECTS_FILES.into_iter().filter(|name| copy.has(name)).collect();
    let mut warnings = [scan.common.warnings.clone(), mismatches(&projects, &scan.unlisted_roots)].concat();
    warnings.extend(lines(&unset_variables(&projects)));
    if let [used, others @ ..] = present.as_slice() {
        warnings.extend(others.iter().map(|name| format!("furrow does not read {name}, since there is a {used}.")));
    }
    let misplaced = PROJECTS_FILES.iter().map(|name| path.join(name)).filter(|file| file.exists());
    for file in misplaced.filter(|_| path.canonicalize().is_ok_and(|dir| dir != copy.top)) {
        warnings.push(format!("furrow does not read {}; move it to {}.", file.display(), copy.top.display()));
    }
    let name = (given.is_some() || copy.has(file.name())).then(|| file.name());
    if args.json {
        print(format!("{:#}\n", as_json(name, &projects, &warnings, &errors)))?;
    } else {
        print(as_text(name, &projects, &scan.common.rules, &warnings, &errors))?;
    }
    Ok(if errors.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// A file is checked against the checkout that it is in. One that is in none, as a server's file, is tried on the
/// checkout of the current directory.
fn checkout_of(path: &Path) -> Result<PathBuf> {
    let Some(dir) = path.parent().filter(|_| path.is_file()) else { return Ok(path.to_owned()) };
    let (here, is_in_git) = (std::env::current_dir()?, |dir: &Path| dir.ancestors().any(|it| it.join(".git").exists()));
    Ok(if !is_in_git(dir) && is_in_git(&here) { here } else { dir.to_owned() })
}

impl ServerArgs {
    pub fn settings(&self, copy: &WorkingCopy) -> Result<ScanSettings> {
        let read = |path: &PathBuf| AtlantisServer::read(&ProjectsFile::load(path)?);
        let id = || self.repo_id.clone().or_else(|| copy.origin()).unwrap_or_default();
        Ok(ScanSettings {
            atlantis: self.atlantis_config.as_ref().map(read).transpose()?.map(|server| server.for_repo(&id())),
            default_branch: copy.default_branch(),
            ..ScanSettings::default()
        })
    }
}

/// Finds the projects without a server file. Every engine that they name is assumed to exist, unless the name looks
/// like a typo.
pub(super) fn scan(
    copy: &WorkingCopy,
    file: &ProjectsFile,
    mut settings: ScanSettings,
) -> Result<std::sync::Arc<Scan>> {
    let first = copy.scan(file, settings.clone())?;
    let names =
        first.projects.iter().flatten().filter_map(|project| Some(project.entry.engine.as_ref()?.to_lowercase()));
    let is_plausible =
        |name: &String| !name.contains('/') && nearest(name, ["tofu", "opentofu", "terraform"]).is_none();
    let unknown: BTreeSet<_> =
        names.filter(|name| settings.engines.find(name).is_none()).filter(is_plausible).collect();
    if unknown.is_empty() {
        return Ok(first);
    }
    let kind = |name: &String| if name.contains("terraform") { Engine::Terraform } else { Engine::Tofu };
    settings.engines.named = unknown.iter().map(|name| (name.clone(), kind(name))).collect();
    copy.scan(file, settings)
}

fn as_text(file: Option<&str>, projects: &[Project], common: &Rules, warnings: &[String], errors: &Faults) -> String {
    let listed = count(projects.len(), "project");
    let verdict = match (file, errors.len()) {
        (Some(file), 0) => format!("{file} is valid: {listed}."),
        (None, 0) => format!("There is no furrow.yaml or atlantis.yaml, so every root module is a project: {listed}."),
        (_, faults) => format!("{}, with {}.", listed, count(faults, "error")),
    };
    let sections = [
        listing::table(projects),
        listing::unsupported(projects, common),
        listing::section("Warnings", warnings),
        listing::section("Errors", &lines(errors)),
    ];
    format!("{}{verdict}\n", sections.concat())
}

fn as_json(file: Option<&str>, projects: &[Project], warnings: &[String], errors: &Faults) -> Value {
    let names = listing::names_by_dir(projects);
    let project = |project @ Project { entry, root }: &Project| {
        let unsupported = entry.rules.unsupported.iter();
        json!({
            "name": entry.name,
            "dir": paths::shown(&entry.dir),
            "workspace": entry.workspace,
            "ephemeral": entry.ephemeral,
            "engine": listing::engine(project),
            "autoplan": !entry.plans_by_comment,
            "var_files": root.as_ref().map_or(&entry.var_files, |root| &root.var_files),
            "vars": BTreeMap::from_iter(entry.vars.iter().map(|var| (&var.name, &var.value))),
            "env": entry.rules.env,
            "backend_config": root.as_ref().map_or(&entry.backend_config, |root| &root.backend_config),
            "terragrunt": root.as_ref().is_some_and(|root| root.unit.is_some()),
            "depends_on": listing::upstream(project, &names),
            "require": entry.rules.require,
            "unsupported": Vec::from_iter(unsupported.map(|it| json!({ "key": it.key, "message": it.instead, "blocks": it.blocks }))),
        })
    };
    json!({
        "valid": errors.is_empty(),
        "file": file,
        "projects": Vec::from_iter(projects.iter().map(project)),
        "warnings": warnings,
        "errors": Vec::from_iter(errors.iter().map(|(message, names)| json!({ "projects": names, "message": message }))),
    })
}

fn lines(faults: &Faults) -> Vec<String> {
    faults.iter().map(|(fault, names)| format!("{}: {fault}", listing::first_few(names))).collect()
}

/// These are no errors, since the server may have the values. A step may give any.
fn unset_variables(projects: &[Project]) -> Faults {
    let mut unset = Faults::new();
    for Project { entry, root } in projects.iter().filter(|project| project.entry.rules.steps.is_empty()) {
        let Some(root) = root.as_ref().filter(|root| !root.unset_variables.is_empty() && root.fault.is_none()) else {
            continue;
        };
        let warning = format!(
            "The repository gives no value to these required variables: {}. Add them to `var_files` or `vars`, unless \
             the server sets them as `TF_VAR_NAME`.",
            listing::first_few(&root.unset_variables)
        );
        unset.entry(warning).or_default().push(entry.name.clone());
    }
    unset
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
