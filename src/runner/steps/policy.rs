//! Holds a plan against policies, with conftest.
//!
//! The policies, the plan's JSON and the verdict all stay in the run's control directory, out of the
//! project's reach. The server's set and the repository's are judged apart, so that neither can make
//! an exception to the other.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::hooks::cut;
use crate::config::PolicyFiles;
use crate::model::{Policies, PolicyVerdict};
use crate::plan::Secrets;
use crate::runner::checkout::bundle;
use crate::runner::files::{entries, read};
use crate::runner::host::{Host, NO_CONFTEST};
use crate::runner::invocation::{Exit, Invocation, Stage};
use crate::runner::spec::{RunInputs, RunSpec};

const SETS: [&str; 2] = ["server", "repository"];
/// Why there is nothing to judge by.
const FAULT_FILE: &str = "policy.fault";
const MOST_MESSAGES: usize = 100;
const MESSAGE_LIMIT: usize = 1_000;

/// conftest's working directory.
pub fn dir(control: &Path) -> PathBuf {
    control.join("policies")
}

pub fn lay_out(control: &Path, spec: &RunSpec, inputs: &RunInputs, host: &Host) -> Result<()> {
    let Some(policies) = spec.operation.as_plan().and_then(|operation| operation.policies.as_ref()) else {
        return Ok(());
    };
    let sets = match sets(control, policies, inputs, host) {
        Ok(sets) => sets,
        Err(fault) => return Ok(std::fs::write(control.join(FAULT_FILE), format!("{fault:#}"))?),
    };
    for (name, set) in SETS.iter().zip(sets) {
        for (path, bytes) in set.iter().flat_map(|set| &set.files) {
            let path = dir(control).join(name).join(path);
            path.parent().map(std::fs::create_dir_all).transpose()?;
            std::fs::write(path, bytes)?;
        }
    }
    Ok(())
}

fn sets(control: &Path, policies: &Policies, inputs: &RunInputs, host: &Host) -> Result<[Option<PolicyFiles>; 2]> {
    ensure!(host.conftest.is_some(), NO_CONFTEST);
    let server = host.server_policies.clone();
    let tree = control.join("default-branch");
    bundle::unpack(inputs.policies.as_deref().unwrap_or_default(), &tree)?;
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

/// Arguments for conftest: one step for each set that is laid out.
pub fn steps(control: &Path) -> impl Iterator<Item = Invocation> {
    let plan = Stage::Show.file(control, "out").display().to_string();
    SETS.iter().enumerate().filter(|(_, set)| dir(control).join(set).exists()).map(move |(index, set)| {
        let options = ["test", "--all-namespaces", "--no-fail", "--no-color", "--output=json", "--parser=json"];
        let mut step = Invocation::new(Stage::Policy(index), &[&options[..], &["--policy", set, &plan]].concat());
        // Data is named by its directories below the path that is given.
        let tops = entries(&dir(control).join(set)).filter_map(|top| Some(top.file_name()?.display().to_string()));
        step.args.extend(tops.map(|top| format!("--data={set}/{top}")));
        step
    })
}

#[derive(Deserialize)]
struct Namespace {
    #[serde(default)]
    successes: usize,
    #[serde(default)]
    warnings: Vec<Message>,
    #[serde(default)]
    failures: Vec<Message>,
}

#[derive(Deserialize)]
struct Message {
    msg: String,
}

/// Call it for a plan that succeeded.
pub fn verdict(control: &Path, spec: &RunSpec, exit: &Exit, secrets: &Secrets) -> Option<PolicyVerdict> {
    spec.operation.as_plan()?.policies.as_ref()?;
    let text = |path: PathBuf| cut(secrets.redact(&String::from_utf8_lossy(&read(&path))).trim());
    let fault = Some(text(control.join(FAULT_FILE))).filter(|_| control.join(FAULT_FILE).exists());
    let mut verdict = PolicyVerdict { error: fault, ..PolicyVerdict::default() };
    let said = |message: Message| secrets.redact(&message.msg).chars().take(MESSAGE_LIMIT).collect::<String>();
    for Invocation { name, .. } in steps(control) {
        let judged = serde_json::from_slice::<Vec<Namespace>>(&read(&name.file(control, "out")));
        let Some(namespaces) = judged.ok().filter(|_| exit.succeeded(name) == Some(true)) else {
            verdict.error =
                Some(format!("conftest gave no verdict\n{}", text(name.file(control, "err"))).trim().into());
            continue;
        };
        for namespace in namespaces {
            verdict.passed += namespace.successes;
            verdict.warnings.extend(namespace.warnings.into_iter().map(said));
            verdict.failures.extend(namespace.failures.into_iter().map(said));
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
