//! Writes a run's files to disk, starts its runner, and waits for the runner to end.

use std::fs::{DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use itertools::chain;

use super::checkout::local_state::LocalState;
use super::checkout::manifest::{self, Manifest};
use super::checkout::{bundle, disk_space, rollback};
use super::files;
use super::host::Host;
use super::host::settings::HostSettings;
use super::init::{self, providers};
use super::invocation::{Invocation, Stage, UnitStage, When};
use super::job::{Expected, Init, InitCacheSlot, Job, Origin, ProviderCache};
use super::run_dir::{
    ERRORED_FILE, EXIT_FILE, INPUTS_FILE, JOB_FILE, PLAN_JSON_FILE, RUNNER_LOG, RunDir, STARTED_FILE,
};
use super::spec::{Credentials, RunInputs, RunSpec};
use super::steps::{context, hooks, policy, shim};
use super::terragrunt::prepare;
use super::{processes, tool};
use crate::model::{Digest, Moment, Operation, OutputValue, Question, RunSource};
use crate::source::mirror_dir;

const LEAST_RESERVED: u64 = 1 << 20;
/// The bytes to reserve for one object, in the state and in the event stream.
const PER_OBJECT: u64 = 8 << 10;
/// A plan file holds the state, compressed by about this factor.
const COMPRESSION: u64 = 10;

pub struct Launch<'a> {
    pub(super) spec: &'a RunSpec,
    pub(super) inputs: &'a RunInputs,
    pub(super) host: Host,
    pub(super) dir: RunDir,
    pub(super) settings: &'a HostSettings,
}

impl<'a> Launch<'a> {
    pub fn new(settings: &'a HostSettings, spec: &'a RunSpec, inputs: &'a RunInputs) -> Result<Self> {
        let host = Host::for_run(spec, settings, &inputs.credentials.variables)?;
        Ok(Self { spec, inputs, host, settings, dir: RunDir::new(&settings.data_dir, spec) })
    }

    /// Blocks until the runner ends. `may_start` is called just before it starts, and returns the deadline for
    /// starting.
    pub fn execute(&self, may_start: impl FnOnce() -> Result<SystemTime>) -> Result<()> {
        let job = self.lay_out()?;
        self.reserve_space()?;
        self.spawn(&Job { start_by: Some(may_start()?), ..job })
    }

    /// Rebuilds the run's directories from the source archive and the plan's bundle. Each runner needs a fresh set.
    /// Returns the job to run in them.
    pub(super) fn lay_out(&self) -> Result<Job> {
        let Self { spec, inputs, dir, .. } = self;
        dir.remove_work()?;
        dir.remove_control()?;
        std::fs::create_dir_all(&dir.control)?;
        std::fs::create_dir_all(dir.home())?;
        DirBuilder::new().mode(0o700).create(dir.temp())?;
        bundle::unpack(inputs.source.open(), &dir.source())?;
        spec.source.unit.iter().try_for_each(|_| prepare::fix_file_times(&dir.source()))?;
        let manifest = Manifest::take(&dir.work)?;
        std::fs::write(dir.control.join(manifest::FILE), serde_json::to_vec(&manifest)?)?;
        if let Some(bundle) = &inputs.bundle {
            bundle::unpack(bundle.as_slice(), &dir.work)?;
        }
        // A bundle holds what the project's code wrote, which may include symlinks.
        let is_inside = |root: PathBuf| dir.work.canonicalize().is_ok_and(|work| root.starts_with(work));
        let root = dir.overlay(spec);
        spec.source.unit.iter().try_for_each(|_| std::fs::create_dir(&root))?;
        ensure!(root.canonicalize().is_ok_and(is_inside), "the project's directory is not in its checkout");
        // One that was committed must not be taken for a state that this run could not save.
        files::remove_file(&root.join(ERRORED_FILE))?;
        if spec.operation.as_apply().is_some() {
            std::fs::copy(dir.plan_file(), dir.protected_plan()).context("the plan's bundle has no plan file")?;
        } else {
            files::remove_file(&dir.plan_file())?;
        }
        if let Some(json) = &inputs.plan_json {
            files::replace(&dir.work.join(PLAN_JSON_FILE), json.as_slice())?;
            std::fs::write(dir.control.join(PLAN_JSON_FILE), json)?;
        }
        if spec.source.variable_inputs().next().is_some() {
            files::replace(&dir.work.join(INPUTS_FILE), inputs_json(&spec.source).as_bytes())?;
        }
        policy::lay_out(&dir.control, spec, inputs, &self.host)?;
        shim::lay_out(spec, dir, &self.host)?;
        prepare::lay_out(spec, dir, &self.host)?;
        rollback::lay_out(spec, &root)?;
        LocalState::of(spec, dir).map_or(Ok(()), |state| state.lay_out(spec, &root))?;
        let mut job = self.job(self.origin(manifest.has_file_named(".gitattributes")));
        if let Some(grant) = &inputs.identity {
            job.sandbox.read.push(dir.lay_out_identity(spec, &inputs.credentials, grant)?);
        }
        Ok(job)
    }

    /// Reserves disk space for what must not be lost after a change: the new local state, and the engine's events.
    fn reserve_space(&self) -> io::Result<()> {
        let Self { spec, dir, .. } = self;
        if spec.operation.as_apply().is_none() && !spec.operation.is_state_command() {
            return Ok(());
        }
        let local_state = LocalState::of(spec, dir);
        let before = match &local_state {
            Some(state) => state.read()?.len() as u64,
            None => dir.protected_plan().metadata().map_or(0, |plan| plan.len() * COMPRESSION),
        };
        let growth = spec.operation.as_apply().map_or(0, |apply| apply.objects.len() as u64) * PER_OBJECT;
        let size = before + growth + LEAST_RESERVED;
        disk_space::reserve(&dir.events_file(), size + growth)?;
        local_state.map_or(Ok(()), |state| state.reserve(&spec.id, size))?;
        // The engine writes a state, and a backup of it.
        disk_space::require_free(&dir.data_dir, 2 * size)
    }

    fn job(&self, origin: Origin) -> Job {
        let Self { spec, host, dir, .. } = self;
        let hooks = |moment| hooks::steps(spec, moment);
        let pull_state = tool::pull_state().when(When::MainRan);
        let changes_state = spec.operation.as_apply().is_some() || spec.operation.is_state_command();
        let checkout = origin.needs_git().then(|| Invocation::new(Stage::Checkout, &[]));
        let unit = |stages: &[UnitStage]| prepare::stages(spec, stages);
        let init =
            [unit(&[UnitStage::Generate, UnitStage::Render, UnitStage::Start]), tool::prepare(spec, &dir.source())];
        let mut last = Vec::from_iter(hooks(Moment::AfterApply).chain(changes_state.then_some(pull_state)));
        // Terragrunt's hooks may clean its directory up, so they follow the read of the state if no step could change that.
        let finish = unit(&[UnitStage::Finish]);
        let early = last.pop_if(|_| !finish.is_empty() && spec.source.steps.is_empty());
        let steps = chain!(
            checkout,
            unit(&[UnitStage::Stubs]),
            hooks::around_init(spec, init.concat()),
            unit(&[UnitStage::Continue]),
            tool::operation(spec, dir),
            early,
            finish,
            hooks(Moment::AfterPlan),
            policy::steps(&dir.control),
            last,
        );
        let mut hook_variables = context::variables(spec, dir, host);
        hook_variables.extend(spec.source.unit.iter().flat_map(|_| prepare::variables(&dir.control)));
        Job {
            program: host.program.clone(),
            engine: spec.source.engine,
            applies: spec.operation.as_apply().is_some(),
            origin: Some(origin),
            work: dir.work.clone(),
            dir: dir.root(spec),
            time_limit: spec.time_limit,
            start_by: None,
            writes: spec.operation.writes(),
            saves_plan: spec.operation.as_plan().is_some(),
            conftest: host.conftest.clone(),
            hook_variables,
            hooks: spec.source.steps.clone(),
            env: self.inputs.credentials.project_env.clone(),
            temp: dir.temp(),
            local_state: LocalState::of(spec, dir),
            sandbox: host.sandbox.clone(),
            init: self.init(),
            unit: prepare::job(spec, dir, host),
            steps: steps.collect(),
        }
    }

    fn origin(&self, has_attributes: bool) -> Origin {
        let Self { spec: RunSpec { source, subject, .. }, inputs, dir, .. } = self;
        Origin {
            dir: dir.source(),
            mirror: mirror_dir(&dir.data_dir, &subject.repo),
            url: self.settings.repo_url.clone(),
            branch: source.branch.clone(),
            commit: source.commit.clone(),
            base: source.merged_into.clone(),
            has_bundle: inputs.bundle.is_some(),
            has_attributes,
            is_whole: source.is_whole,
            proxy: inputs.credentials.module_proxy.get().map(|proxy| (proxy.url(), proxy.token.clone())),
        }
    }

    fn init(&self) -> Init {
        let (Self { spec, dir, .. }, cli_config) = (self, &self.host.cli_config);
        let Credentials { variables: given, module_proxy, .. } = &*self.inputs.credentials;
        let tokens: Vec<_> = given.iter().filter(|(name, _)| name.starts_with("TF_TOKEN_")).collect();
        let mut variables = module_proxy.get().map(|proxy| proxy.variables(|name| given.get(name))).unwrap_or_default();
        if cli_config.names_a_cache() {
            variables.insert("TF_PLUGIN_CACHE_DIR".into(), dir.home().display().to_string());
        }
        Init {
            cache: ProviderCache {
                dir: dir.data_dir.join(providers::DIR).join(Digest::of(&(&cli_config.text, tokens)).prefix(20)),
                registry: tool::default_registry(spec.source.engine).into(),
                mirrors: cli_config.dirs.clone(),
                is_bypassed: cli_config.has_other_sources,
                shared: self.settings.shared_providers.clone(),
            },
            variables,
            variable_options: tool::variable_options(&spec.source, &dir.plan_file()),
            backend_options: tool::backend_options(&spec.source, &dir.source()),
            workspace: spec.source.workspace.clone(),
            expected: match (&spec.operation, &spec.source.address) {
                (Operation::Inspect(Question::State), _) => Expected::Any,
                (_, address) => address.clone().map_or(Expected::Unchecked, Expected::Address),
            },
            keeps_backend: spec.keeps_backend(),
            needs_no_providers: false,
            allows_shortcuts: !matches!(spec.operation, Operation::Prove { .. }),
            cache_slot: self.init_cache_slot(),
        }
    }

    /// Only a plan without `before_plan` steps or options for `init` uses its cache, since those could change what it does. So could Terragrunt.
    fn init_cache_slot(&self) -> Option<InitCacheSlot> {
        let Self { spec, host, dir, .. } = self;
        let is_usual =
            self.inputs.bundle.is_none() && !spec.source.has_early_step() && spec.source.tuning.init.is_empty();
        let plan = spec.operation.as_plan().filter(|_| is_usual && spec.source.unit.is_none())?;
        let engine = host.program.metadata().ok()?;
        let engine = (&host.program, engine.len(), engine.modified().ok()?);
        // A root whose `init` reads a variable is not cached at all.
        let variables: Vec<_> =
            self.inputs.credentials.variables.iter().filter(|(name, _)| !name.starts_with("TF_VAR_")).collect();
        Some(InitCacheSlot {
            file: dir.data_dir.join(init::CACHE_DIR).join(dir.work.file_name()?),
            // An apply may change which providers the state needs.
            fingerprint: Digest::of(&(engine, variables, &spec.source.env, &host.cli_config.text, &plan.generation)),
            ignores_entry: spec.fresh_init,
        })
    }

    pub(super) fn spawn(&self, job: &Job) -> Result<()> {
        let dir = &self.dir;
        std::fs::write(dir.control.join(JOB_FILE), serde_json::to_vec(job)?)?;
        let alive = dir.alive()?;
        alive.lock()?;
        let mut runner = Command::new(own_program()?)
            .arg0("furrow")
            .arg("runner")
            .arg(&dir.control)
            .env_clear()
            .env("HOME", dir.home())
            .envs(self.inputs.credentials.variables.iter())
            .envs(self.inputs.identity.iter().flat_map(|grant| &grant.variables))
            .env("TMPDIR", dir.temp())
            .stdin(alive)
            .stdout(Stdio::null())
            .stderr(File::create(dir.control.join(RUNNER_LOG))?)
            .spawn()
            .context("cannot start the runner")?;
        runner.wait()?;
        dir.wait()
    }
}

impl RunDir {
    /// Blocks until no process of this run is alive, whoever started it. If its runner dies, the rest are ended.
    pub fn wait(&self) -> Result<()> {
        let has_exited = || self.control.join(EXIT_FILE).exists();
        if self.control.exists() && !has_exited() {
            self.alive()?.lock()?;
            if !has_exited() && self.control.join(STARTED_FILE).exists() {
                processes::end_orphans(&self.control);
            }
        }
        Ok(())
    }
}

/// Upstream outputs as a `.tfvars.json` file. The values stay text, since their numbers may not fit a machine type.
fn inputs_json(source: &RunSource) -> String {
    let member = |(name, value): (&String, &OutputValue)| format!("{}:{}", serde_json::json!(name), value.json);
    format!("{{{}}}", source.variable_inputs().map(member).collect::<Vec<_>>().join(","))
}

/// On Linux this stays valid when an upgrade replaces the file.
fn own_program() -> Result<PathBuf> {
    let link = Path::new("/proc/self/exe");
    if link.exists() { Ok(link.to_owned()) } else { Ok(std::env::current_exe()?) }
}
