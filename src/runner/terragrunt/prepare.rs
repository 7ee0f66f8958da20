//! What the service prepares for a unit's run: what Terragrunt is asked to do, and when.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::Result;

use super::{shim, upstream};
use crate::model::{Operation, Question, UnitSource};
use crate::runner::files::{entries, is_real_dir, open_regular};
use crate::runner::host::Host;
use crate::runner::invocation::{Invocation, Stage, UnitStage, When};
use crate::runner::job::UnitJob;
use crate::runner::run_dir::RunDir;
use crate::runner::spec::RunSpec;

/// The start of 2020. Some archivers refuse a file from before 1980.
const FILE_TIME: Duration = Duration::from_secs(1_577_836_800);

const SETTINGS: [(&str, &str); 11] = [
    ("TG_NON_INTERACTIVE", "true"),
    ("TG_NO_COLOR", "true"),
    ("TG_NO_TIPS", "true"),
    ("TG_LOG_LEVEL", "warn"),
    ("TG_LOG_CUSTOM_FORMAT", "%msg"),
    ("TG_TF_FORWARD_STDOUT", "true"),
    ("TG_NO_AUTO_RETRY", "true"),
    // furrow has its own provider cache.
    ("TG_NO_AUTO_PROVIDER_CACHE_DIR", "true"),
    // No run may create or change a backend's bucket.
    ("TG_BACKEND_BOOTSTRAP", "false"),
    ("TG_BACKEND_REQUIRE_BOOTSTRAP", "true"),
    ("TG_DISABLE_BUCKET_UPDATE", "true"),
];

/// Terragrunt copies a local module again if its files' times have changed, over what the plan wrote there. In a clone
/// they stay the same from plan to apply.
pub fn fix_file_times(dir: &Path) -> Result<()> {
    let mut pending = vec![dir.to_owned()];
    while let Some(dir) = pending.pop() {
        for path in entries(&dir).filter(|path| !path.is_symlink()) {
            match is_real_dir(&path) {
                true => pending.push(path),
                false => open_regular(&path)?.set_modified(SystemTime::UNIX_EPOCH + FILE_TIME)?,
            }
        }
    }
    Ok(())
}

/// The environment of Terragrunt, whether furrow starts it or a step does.
pub fn variables(control: &Path) -> BTreeMap<String, String> {
    let engine = ("TG_TF_PATH".to_owned(), shim::engine(control).display().to_string());
    SETTINGS.iter().map(|(name, value)| ((*name).to_owned(), (*value).to_owned())).chain([engine]).collect()
}

pub fn job(spec: &RunSpec, dir: &RunDir, host: &Host) -> Option<UnitJob> {
    let (unit, program) = spec.source.unit.clone().zip(host.terragrunt.clone())?;
    Some(UnitJob {
        program,
        top: dir.source(),
        command: command(&spec.operation, &unit, dir),
        answers: upstream::answers(&spec.source),
        has_scratch_state: false,
        source: unit,
    })
}

pub fn lay_out(spec: &RunSpec, dir: &RunDir, host: &Host) -> Result<()> {
    job(spec, dir, host).map_or(Ok(()), |job| shim::lay_out(&job, spec.source.engine, host.version, &dir.control))
}

/// See [`UnitJob::command`]. It decides which hooks and `extra_arguments` count, and `prevent_destroy` refuses it.
fn command(operation: &Operation, unit: &UnitSource, dir: &RunDir) -> Vec<String> {
    let (plan_file, destroy) = (dir.plan_file().display().to_string(), "-destroy".to_owned());
    match operation {
        Operation::Plan(plan) | Operation::Prove { planned: plan, .. } => {
            ["plan".into(), format!("-out={plan_file}")].into_iter().chain(plan.destroy.then_some(destroy)).collect()
        }
        _ if let Some(edit) = operation.applied_edit() => vec![edit.verb()[0].to_owned()],
        Operation::Apply(_) => vec!["apply".into(), plan_file],
        Operation::Exec { args, .. } => {
            args.iter().take(1).chain(args.iter().find(|it| **it == destroy)).cloned().collect()
        }
        _ if unit.has_plain_backend => Vec::new(),
        _ => vec!["init".into()],
    }
}

fn stage(spec: &RunSpec, stage: UnitStage) -> Option<Invocation> {
    let unit = spec.source.unit.as_ref()?;
    let is_inspection = spec.operation == Operation::Inspect(Question::State);
    let (is_due, when) = match stage {
        UnitStage::Stubs | UnitStage::Start => (true, When::NothingFailed),
        UnitStage::Generate => (unit.stack.is_some(), When::NothingFailed),
        UnitStage::Render => {
            (is_inspection || (unit.must_render && spec.operation.as_plan().is_some()), When::NothingFailed)
        }
        UnitStage::Continue => (!is_inspection, When::NothingFailed),
        UnitStage::Finish => {
            (matches!(spec.operation, Operation::Plan(_) | Operation::Apply(_) | Operation::Exec { .. }), When::MainRan)
        }
    };
    is_due.then(|| Invocation::new(Stage::Unit(stage), &[]).when(when))
}

/// Those of `stages` that this run has. A root that is no unit has none.
pub fn stages(spec: &RunSpec, stages: &[UnitStage]) -> Vec<Invocation> {
    stages.iter().filter_map(|one| stage(spec, *one)).collect()
}
