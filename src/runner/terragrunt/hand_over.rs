//! Takes over what Terragrunt's calls of the engine say: the directory, the inputs and the options.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::report::Report;
use super::upstream;
use crate::model::{EngineCommand, EngineOption};
use crate::runner::files::{entries, is_real_dir, open_regular, remove_file, remove_tree, replace};
use crate::runner::init::lock_file;
use crate::runner::invocation::Stage;
use crate::runner::job::{Job, UnitJob};
use crate::runner::run_dir::{ERRORED_FILE, OVERLAY_DIR};
use crate::runner::session::{Runner, Waiting};
use crate::runner::steps::{call, shim, variables};

/// Points the run at the directory of Terragrunt's first call, which is usually its `init`.
pub fn move_in(runner: &mut Runner<'_>, unit: &UnitJob, call_dir: &Path) -> Result<()> {
    let (job, control) = (runner.job, runner.control);
    let (dir, verb, words) = call::arguments(runner, call_dir)?;
    let (dir, work) = (dir.canonicalize()?, job.work.canonicalize()?);
    ensure!(dir.starts_with(work), "Terragrunt works outside the checkout\nRemove the unit's `download_dir`.");
    Report::change(control, |report| report.engine_dir = Some(dir.clone()))?;
    std::fs::write(shim::dir(control).join(shim::ROOT_FILE), dir.as_os_str().as_encoded_bytes())?;
    let reads_only = unit.command.is_empty();
    runner.sandboxed(|| {
        remove_file(&dir.join(ERRORED_FILE))?;
        if reads_only {
            remove_file(&dir.join(lock_file::NAME))?;
        }
        copy_into(&job.work.join(OVERLAY_DIR), &dir)
    })?;
    take_inputs(runner, unit, call_dir)?;

    let mut moved = Job { dir, ..Job::read(control).context("cannot read the job")? };
    let (mut backend, mut others) = (Vec::new(), Vec::new());
    let has_bundle = job.origin.as_ref().is_some_and(|origin| origin.has_bundle);
    for option in EngineOption::parse_all(EngineCommand::Init, words.into_iter().filter(|_| verb == "init")) {
        match option {
            EngineOption::BackendConfig(item) if !unit.has_scratch_state => {
                backend.push(format!("-backend-config={item}"))
            }
            EngineOption::Tuning(word) if !(has_bundle && word.starts_with("-upgrade")) => others.push(word),
            EngineOption::Var(item) => others.push(format!("-var={item}")),
            EngineOption::VarFile(path) => others.push(format!("-var-file={path}")),
            _ => {}
        }
    }
    if reads_only {
        // `init` would fetch every provider that the state names, and none is needed to read it.
        others.push(format!("-plugin-dir={}", shim::dir(control).display()));
        moved.init.needs_no_providers = true;
    }
    for init in moved.steps.iter_mut().filter(|step| step.stage == Stage::Init) {
        let settings = backend.iter().filter(|_| job.local_state.is_none());
        init.args.splice(1..1, settings.chain(&others).cloned());
    }
    moved.init.backend_options.splice(0..0, backend);
    // The runner ends with its job.
    runner.job = Box::leak(Box::new(moved));
    Ok(())
}

/// Takes the call for which Terragrunt was started.
pub async fn take_main(runner: &mut Runner<'_>, unit: &UnitJob, call_dir: &Path, waiting: &mut Waiting) -> Result<()> {
    take_inputs(runner, unit, call_dir)?;
    let (_, verb, words) = call::arguments(runner, call_dir)?;
    let command = if verb == "apply" { EngineCommand::Apply } else { EngineCommand::Plan };
    let mut options = EngineOption::parse_all(command, words.into_iter().filter(|word| !unit.command.contains(word)));
    // Terragrunt leaves the value of `"-var", "a=b"` behind when it applies a plan.
    options.retain(|option| match option {
        EngineOption::Var(_) | EngineOption::VarFile(_) => true,
        EngineOption::Operand(_) => false,
        _ => verb == "plan" || verb == "apply",
    });
    // A script's own options come later on its command line.
    let later = if runner.job.applies { Vec::new() } else { std::mem::take(&mut runner.additions.variable_options) };
    let taken = call::take_options(runner, options, waiting);
    runner.additions.variable_options.extend(later);
    taken.map_err(|error| anyhow::anyhow!("Terragrunt's `extra_arguments` cannot be used\n{error}"))?;
    let files = runner.additions.variable_options.iter().filter_map(|option| option.strip_prefix("-var-file="));
    Report::change(runner.control, |report| report.var_files = files.map(str::to_owned).collect())?;
    call::settle_variables(runner).await
}

fn take_inputs(runner: &mut Runner<'_>, unit: &UnitJob, call_dir: &Path) -> Result<()> {
    call::take_environment(runner, call_dir)
        .map_err(|error| anyhow::anyhow!("The environment that Terragrunt gives the engine cannot be used\n{error}"))?;
    let inputs = runner.additions.variables.iter().filter(|(name, _)| name.starts_with("TF_VAR_"));
    let inputs = inputs.filter_map(|(name, value)| Some((name.clone(), value.clone()?))).collect();
    let derived = upstream::derived_secrets(unit, &inputs).into_iter().map(|text| ("SECRET".to_owned(), text));
    variables::note_secrets(runner.control, &Vec::from_iter(derived))?;
    Ok(Report::change(runner.control, |report| report.inputs = inputs)?)
}

fn copy_into(from: &Path, to: &Path) -> std::io::Result<()> {
    for path in entries(from) {
        let target: PathBuf = to.join(path.file_name().unwrap_or_default());
        if is_real_dir(&path) {
            remove_tree(&target)?;
            std::fs::create_dir(&target)?;
            copy_into(&path, &target)?;
        } else {
            replace(&target, open_regular(&path)?)?;
        }
    }
    Ok(())
}
