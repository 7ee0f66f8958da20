//! Makes an approved plan again just before its apply, so that a login from a data source is fresh, and is the apply's.

use anyhow::{Result, bail, ensure};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::files::{open_regular, read, remove_file, replace};
use super::invocation::{Invocation, Stage};
use super::run_dir::{PLAN_FILE, PLAN_JSON_FILE, RENEWED_PLAN_FILE};
use super::session::Runner;
use super::tool;
use crate::plan::{Events, Plan, Secrets, Severity};

/// Swaps the new plan in only if it has the same code and the same changes as the approved one.
pub async fn renew(runner: &mut Runner<'_>, plan: &Invocation) -> Result<bool> {
    let (control, output) = (runner.control, Stage::Renew.file(runner.control, "out"));
    let (made, renewed) = (runner.job.work.join(PLAN_FILE), control.join(RENEWED_PLAN_FILE));
    if !runner.engine(plan).await? {
        let diagnostics = Events::read(&read(&output), &Secrets::default()).diagnostics;
        let Some(error) = diagnostics.iter().find(|one| one.severity == Severity::Error) else { return Ok(false) };
        bail!("The plan could not be made again with the apply's credentials\n{}: {}", error.summary, error.detail);
    }
    replace(&renewed, runner.sandboxed(|| open_regular(&made))?)?;
    remove_file(&output)?;
    if !runner.engine(&Invocation { stage: Stage::Renew, ..tool::show(&renewed) }).await? {
        return Ok(false);
    }
    let (new_json, approved_json) = (read(&output), read(&control.join(PLAN_JSON_FILE)));
    let (new, approved) =
        (Plan::read(&new_json, &Secrets::default())?, Plan::read(&approved_json, &Secrets::default())?);
    if new.data_credentials == approved.data_credentials {
        return Ok(true);
    }
    ensure!(
        new.does_the_same_as(&approved) && configuration(&new_json)? == configuration(&approved_json)?,
        "With a fresh login the plan has other changes, so nothing was applied\nA provider logs in with a value from a \
         data source, so the plan was made again with the apply's credentials. If this happens every time, a planned \
         value depends on the time, the login or the identity. Let the provider log in by itself, with an `exec` block \
         or an ephemeral resource."
    );
    std::fs::rename(renewed, control.join(PLAN_FILE))?;
    Ok(true)
}

fn configuration(plan: &[u8]) -> Result<&str> {
    #[derive(Deserialize)]
    struct Outline<'a> {
        #[serde(borrow)]
        configuration: &'a RawValue,
    }
    Ok(serde_json::from_slice::<Outline>(plan)?.configuration.get())
}
