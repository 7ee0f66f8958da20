//! Checks a plan against policies, with conftest.
//!
//! The policies, the plan's JSON and the verdict stay in the run's control directory, where the project's code cannot
//! write. The server's policies and the repository's are evaluated separately, so that neither can add an exception to
//! the other.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::hooks::shorten;
use crate::config::PolicyFiles;
use crate::model::{Policies, PolicyVerdict};
use crate::plan::Secrets;
use crate::runner::checkout::bundle;
use crate::runner::files::{entries, read, read_redacted, replace};
use crate::runner::host::{Host, NO_CONFTEST};
use crate::runner::invocation::{Exit, Invocation, Stage};
use crate::runner::spec::{RunInputs, RunSpec};

const SETS: [&str; 2] = ["server", "repository"];
/// Holds the error if the policies could not be prepared.
const ERROR_FILE: &str = "policy.fault";
const MOST_MESSAGES: usize = 100;
const MESSAGE_LIMIT: usize = 1_000;

/// conftest's working directory.
pub fn dir(control: &Path) -> PathBuf {
    control.join("policies")
}

pub fn lay_out(control: &Path, spec: &RunSpec, inputs: &RunInputs, host: &Host) -> Result<()> {
    let Some(policies) = spec.policies() else { return Ok(()) };
    let sets = match sets(control, policies, inputs, host) {
        Ok(sets) => sets,
        Err(error) => return Ok(std::fs::write(control.join(ERROR_FILE), format!("{error:#}"))?),
    };
    for (name, set) in SETS.iter().zip(sets) {
        for (path, bytes) in set.iter().flat_map(|set| &set.files) {
            replace(&dir(control).join(name).join(path), bytes.as_slice())?;
        }
    }
    Ok(())
}

fn sets(control: &Path, policies: &Policies, inputs: &RunInputs, host: &Host) -> Result<[Option<PolicyFiles>; 2]> {
    ensure!(host.conftest.is_some(), NO_CONFTEST);
    let server = host.server_policies.clone();
    let tree = control.join("default-branch");
    bundle::unpack(inputs.policies.as_deref().unwrap_or(&Vec::new()).open(), &tree)?;
    let mut own = PolicyFiles::default();
    // A rule that is loaded twice is an error.
    let is_covered =
        |path: &String| policies.paths.iter().any(|other| other != path && Path::new(path).starts_with(other));
    for path in policies.paths.iter().collect::<BTreeSet<_>>() {
        ensure!(tree.join(path).exists(), "`{path}` is not on the default branch; add it there, or correct `policies`");
        if !is_covered(path) {
            own.add(&tree.join(path)).with_context(|| format!("cannot use `{path}` as policies"))?;
        }
    }
    Ok([server, (!policies.paths.is_empty()).then_some(own)])
}

/// The arguments for conftest, once for each set of policies.
pub fn steps(control: &Path) -> impl Iterator<Item = Invocation> {
    let plan = Stage::Show.file(control, "out").display().to_string();
    SETS.iter().enumerate().filter(|(_, set)| dir(control).join(set).exists()).map(move |(index, set)| {
        let options = ["test", "--all-namespaces", "--no-fail", "--no-color", "--output=json", "--parser=json"];
        let mut invocation = Invocation::new(Stage::Policy(index), &[&options[..], &["--policy", set, &plan]].concat());
        // conftest names data by its directories below the `--data` path.
        let tops = entries(&dir(control).join(set)).filter_map(|top| Some(top.file_name()?.display().to_string()));
        invocation.args.extend(tops.map(|top| format!("--data={set}/{top}")));
        invocation
    })
}

/// conftest's result for one Rego package.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Namespace {
    successes: usize,
    warnings: Vec<Message>,
    failures: Vec<Message>,
}

#[derive(Deserialize)]
struct Message {
    msg: String,
}

/// Call it for a plan that succeeded.
pub fn verdict(control: &Path, spec: &RunSpec, exit: &Exit, secrets: &Secrets) -> Option<PolicyVerdict> {
    spec.policies()?;
    let text = |path: PathBuf| shorten(read_redacted(&path, secrets).trim());
    let error = Some(text(control.join(ERROR_FILE))).filter(|_| control.join(ERROR_FILE).exists());
    let mut verdict = PolicyVerdict { error, ..PolicyVerdict::default() };
    let shown = |message: Message| secrets.redact(&message.msg).chars().take(MESSAGE_LIMIT).collect::<String>();
    for Invocation { stage, .. } in steps(control) {
        let parsed = serde_json::from_slice::<Vec<Namespace>>(&read(&stage.file(control, "out")));
        let Some(namespaces) = parsed.ok().filter(|_| exit.succeeded(stage) == Some(true)) else {
            verdict.error =
                Some(format!("conftest gave no verdict\n{}", text(stage.file(control, "err"))).trim().into());
            continue;
        };
        for namespace in namespaces {
            verdict.passed += namespace.successes;
            verdict.warnings.extend(namespace.warnings.into_iter().map(shown));
            verdict.failures.extend(namespace.failures.into_iter().map(shown));
        }
    }
    for messages in [&mut verdict.warnings, &mut verdict.failures] {
        messages.sort();
        if let more @ 1.. = messages.len().saturating_sub(MOST_MESSAGES) {
            messages.splice(MOST_MESSAGES.., [format!("and {more} more")]);
        }
    }
    Some(verdict)
}
