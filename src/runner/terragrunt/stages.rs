//! The stages of a unit's run, in the runner.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};

use super::rendered::{Outputs, Place, Rendered};
use super::report::Report;
use super::{command, hand_over, shim, upstream};
use crate::model::{DEFAULT_WORKSPACE, Links, UNIT_FILES};
use crate::runner::files::{read_text, remove_file, replace};
use crate::runner::init;
use crate::runner::invocation::{Stage, UnitStage};
use crate::runner::job::{Expected, Job, UnitJob};
use crate::runner::session::{Runner, Waiting};
use crate::runner::steps::call::{self, Waited};

const RENDERED_FILE: &str = "furrow-rendered.json";
/// The directory of a unit of furrow's own, whose only dependency is the unit to be read.
const READER_DIR: &str = "furrow-reader";

pub async fn run(runner: &mut Runner<'_>, stage: UnitStage) -> Result<bool> {
    let job = runner.job;
    let unit = job.unit.as_ref().context("this job has no unit")?;
    match stage {
        UnitStage::Stubs => runner.sandboxed(|| {
            std::fs::create_dir_all(unit.dir())?;
            upstream::write_stubs(&unit.top, &unit.answers).map(|()| true)
        }),
        UnitStage::Generate => generate(runner, unit).await,
        UnitStage::Render => render(runner, unit).await,
        UnitStage::Start => start(runner, unit).await,
        UnitStage::Continue => proceed(runner, unit).await,
        UnitStage::Finish => {
            let Some(waiting) = runner.terragrunt.take().filter(|_| !runner.is_stopped()) else { return Ok(true) };
            ensure!(
                call::finish(runner, waiting, shim::REPLY).await?,
                "A hook of Terragrunt's failed after the {}",
                unit.verb()
            );
            Ok(true)
        }
    }
}

/// A plan's bundle has the stack as it was generated then, from templates that may have moved since.
async fn generate(runner: &mut Runner<'_>, unit: &UnitJob) -> Result<bool> {
    let (stack, file) = (unit.source.stack.as_deref().unwrap_or_default(), unit.dir().join(UNIT_FILES[0]));
    if !(runner.job.origin.as_ref().is_some_and(|origin| origin.has_bundle) && file.exists()) {
        let succeeded =
            command::run(runner, unit, UnitStage::Generate, &unit.top.join(stack), &["stack", "generate"]).await?;
        ensure!(succeeded || runner.is_stopped(), "Terragrunt cannot generate the stack");
        ensure!(file.exists() || runner.is_stopped(), "Terragrunt's stack has no unit in {}", unit.source.dir);
        runner.sandboxed(|| upstream::write_stubs(&unit.top, &unit.answers))?;
    }
    Ok(!runner.is_stopped())
}

/// Asks Terragrunt for what the plan does not show: the unit's links, its mock outputs and its `exclude`.
async fn render(runner: &mut Runner<'_>, unit: &UnitJob) -> Result<bool> {
    let (job, out) = (runner.job, runner.job.temp.join(RENDERED_FILE));
    let args = ["render", "--json", "--write", "--out", &out.to_string_lossy()];
    let succeeded = command::run(runner, unit, UnitStage::Render, &unit.dir(), &args).await?;
    if runner.is_stopped() {
        return Ok(false);
    }
    ensure!(succeeded, "Terragrunt cannot evaluate this unit");
    let json = runner.sandboxed(|| read_text(&out))?;
    std::fs::write(runner.control.join(RENDERED_FILE), json)?;
    let rendered = rendered(runner)?;
    let links = rendered.links(Place { top: &top(unit)?, dir: &unit.source.dir });
    Report::change(runner.control, |report| report.links = Some(links))?;
    if job.init.expected == Expected::Any {
        note_asked(runner, unit)?;
        if let Some(backend) = rendered.backend() {
            init::check_backend(runner, &backend)?;
            runner.is_done = true;
        }
        return Ok(true);
    }
    if rendered.is_excluded(unit.command.iter().any(|word| word == "-destroy")) {
        Report::change(runner.control, |report| report.is_excluded = true)?;
        bail!("The unit's `exclude` block leaves it out, so nothing was planned");
    }
    check_asked(runner, unit)?;
    // The plan repeats these messages.
    remove_file(&Stage::Unit(UnitStage::Render).file(runner.control, "out"))?;
    Ok(true)
}

async fn start(runner: &mut Runner<'_>, unit: &UnitJob) -> Result<bool> {
    let (job, reader) = (runner.job, runner.job.temp.join(READER_DIR));
    // As a dependency, a unit is initialised with its backend alone: no module is fetched, and no input is evaluated.
    let (dir, args) = if unit.command.is_empty() {
        let config = serde_json::json!({ "dependency": { "unit": { "config_path": unit.dir() } } }).to_string();
        runner.sandboxed(|| replace(&reader.join(UNIT_FILES[1]), config.as_bytes()))?;
        (reader, vec!["render", "--json"])
    } else {
        (unit.dir(), ["run", "--"].into_iter().chain(unit.command.iter().map(String::as_str)).collect())
    };
    let child = command::spawn(runner, unit, UnitStage::Start, &dir, &args, Some(&call_dir(job, "")))?;
    let mut waiting = Waiting::new(child);
    let Some(called) = next_call(runner, unit, &mut waiting, &["init", unit.verb()]).await? else { return Ok(false) };
    runner.terragrunt = Some(waiting);
    hand_over::move_in(runner, unit, &called).map(|()| true)
}

/// Lets Terragrunt go on from `init`, through its hooks, to its command.
async fn proceed(runner: &mut Runner<'_>, unit: &UnitJob) -> Result<bool> {
    let (job, before) = (runner.job, init::current(runner)?);
    let mut waiting = runner.terragrunt.take().context("Terragrunt is not running")?;
    if !call::is_made(&call_dir(job, unit.verb())) {
        call::reply(runner.control, &mut waiting, shim::REPLY, 0)?;
    }
    let Some(called) = next_call(runner, unit, &mut waiting, &[unit.verb()]).await? else { return Ok(false) };
    hand_over::take_main(runner, unit, &called, &mut waiting).await?;
    runner.terragrunt = Some(waiting);
    let now = init::current(runner)?;
    ensure!(
        now == before,
        "A hook of Terragrunt's changed the backend or the workspace\nIt selected {:?}. Give the project that `workspace`, \
         unless it is {DEFAULT_WORKSPACE:?}, and leave the backend to `init`.",
        now.1
    );
    if job.saves_plan {
        let (given, place) = (note_asked(runner, unit)?, Place { top: &top(unit)?, dir: &unit.source.dir });
        let mocked = rendered(runner)?.mocked(place, &given, &unit.source);
        Report::change(runner.control, |report| report.mocked = mocked)?;
    }
    Ok(true)
}

/// Waits for Terragrunt to call the engine with one of `verbs`. `None` if the run is stopped first.
async fn next_call(
    runner: &mut Runner<'_>,
    unit: &UnitJob,
    waiting: &mut Waiting,
    verbs: &[&str],
) -> Result<Option<PathBuf>> {
    let dirs = Vec::from_iter(verbs.iter().map(|verb| call_dir(runner.job, verb)));
    let waited = call::wait(runner, &mut waiting.child, &dirs).await?;
    if runner.job.init.expected != Expected::Any {
        check_asked(runner, unit)?;
    }
    match waited {
        Waited::Called(dir) => Ok(Some(dir)),
        Waited::Stopped => Ok(None),
        Waited::Ended(status) if status.success() => {
            bail!("Terragrunt ended before the {}\nIts `exclude` or `errors` block may skip the unit.", work(unit))
        }
        Waited::Ended(_) => bail!("Terragrunt stopped before the {}", work(unit)),
    }
}

/// Fails if Terragrunt has asked for the outputs of a unit that the run was not given. It got none, and so may have
/// gone on with mocks.
fn check_asked(runner: &Runner<'_>, unit: &UnitJob) -> Result<()> {
    let asked = note_asked(runner, unit)?;
    let Some(dir) = asked.keys().find(|dir| !unit.answers.contains_key(*dir)) else { return Ok(()) };
    bail!("This unit depends on {dir}, which its files did not show\nIt is planned again once those outputs are read.")
}

/// The units that Terragrunt has asked for, each with the outputs that it got. The report gets them as links.
fn note_asked(runner: &Runner<'_>, unit: &UnitJob) -> Result<BTreeMap<String, Outputs>> {
    let lines = runner.sandboxed(|| Ok(read_text(&runner.job.temp.join(shim::ASKED_FILE)).unwrap_or_default()))?;
    let place = Place { top: &top(unit)?, dir: "" };
    let given = |line: &str| {
        let dir = place.unit(line).unwrap_or_else(|| line.to_owned());
        let outputs = unit.answers.get(&dir).map(|answer| upstream::values(answer)).unwrap_or_default();
        (dir, outputs)
    };
    let asked: BTreeMap<_, _> = lines.lines().map(given).collect();
    if !asked.is_empty() {
        let known = || Links { reads: Default::default(), follows: unit.source.links.follows.clone() };
        Report::change(runner.control, |report| {
            report.links.get_or_insert_with(known).reads.extend(asked.keys().cloned())
        })?;
    }
    Ok(asked)
}

/// Empty if Terragrunt was not asked.
fn rendered(runner: &Runner<'_>) -> Result<Rendered> {
    let Ok(json) = std::fs::read(runner.control.join(RENDERED_FILE)) else { return Ok(Rendered::default()) };
    // The parser's error could quote a value.
    serde_json::from_slice(&json)
        .ok()
        .context("furrow cannot read what `terragrunt render` wrote\nIt needs Terragrunt 1.")
}

/// What the run is for, in a word or two.
fn work(unit: &UnitJob) -> &str {
    if matches!(unit.verb(), "output" | "init") { "state was read" } else { unit.verb() }
}

/// The checkout's path, as Terragrunt writes it.
fn top(unit: &UnitJob) -> Result<String> {
    Ok(unit.top.canonicalize()?.to_string_lossy().into_owned())
}

fn call_dir(job: &Job, verb: &str) -> PathBuf {
    job.temp.join(if verb.is_empty() { "furrow-unit".to_owned() } else { format!("furrow-unit-{verb}") })
}
