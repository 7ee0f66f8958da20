//! Holds the backend that `init` recorded against the state that the run was given.

use std::cell::RefCell;
use std::path::Path;

use anyhow::{Result, bail};
use serde::Deserialize;
use serde_json::Value;

use crate::model::{Backend, StateAddress};
use crate::runner::files::read_text;
use crate::runner::job::Expected;
use crate::runner::run_dir::SEEN_BACKEND_FILE;
use crate::runner::session::Runner;

/// Where `init` records the backend, from the root.
pub const BACKEND_FILE: &str = ".terraform/terraform.tfstate";

#[derive(Deserialize)]
struct Record {
    backend: Recorded,
}

#[derive(Deserialize)]
struct Recorded {
    #[serde(rename = "type")]
    kind: String,
    config: Value,
}

/// `None` if the root has no backend, or `init` did not get that far.
pub fn recorded(root: &Path) -> Option<Backend> {
    let Record { backend } = serde_json::from_str(&read_text(&root.join(BACKEND_FILE)).ok()?).ok()?;
    Some(Backend::from_json(&backend.kind, &backend.config))
}

/// Notes what the root's backend is, for the service. Fails if that is not where the run's state is.
pub fn check(runner: &mut Runner<'_>, backend: &Backend) -> Result<()> {
    let job = runner.job;
    // The service works the address out again, and does not know what the steps have set.
    let seen = RefCell::new(backend.clone());
    let variable = |name: &str| match runner.additions.variables.get(name) {
        Some(value) if job.env.get(name) != value.as_ref() => {
            seen.borrow_mut().add_variable(name, value.clone().unwrap_or_default());
            value.clone()
        }
        Some(value) => value.clone(),
        None => std::env::var(name).ok(),
    };
    let address = StateAddress::of(backend, &job.init.workspace, &variable);
    let is_expected = match &job.init.expected {
        Expected::Unchecked => return Ok(()),
        Expected::Any => true,
        Expected::Address(_) if job.local_state.is_some() => backend.is_local(),
        Expected::Address(id) => !backend.is_local() && address.as_ref().is_some_and(|address| address.id() == *id),
    };
    let seen = if backend.is_local() { Backend::local() } else { seen.into_inner() };
    std::fs::write(runner.control.join(SEEN_BACKEND_FILE), serde_json::to_vec(&seen)?)?;
    if !is_expected {
        runner.exit.wrong_state = true;
        let chosen = address.filter(|_| !backend.is_local()).map_or(backend.kind.clone(), |it| it.to_string());
        bail!(
            "`init` chose another state than the one on record, so the run stopped\nIt chose the backend {chosen}. \
             Check the variables, the steps and the server's environment that set the backend: they must lead a plan, \
             its apply and a teardown to one state."
        );
    }
    Ok(())
}
