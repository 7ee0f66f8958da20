//! What a run starts from, and what the server file says about it at that moment.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::cli_config::CliConfig;
use super::init::{Init, MEMOS, MemoPlace};
use super::providers::{self, Cache};
use super::sandbox::{self, Sandbox};
use super::{ModuleProxy, RunDir, Variables, job, reach};
use crate::config::{PolicyFiles, RepoConfig, ServerConfig};
use crate::model::{Digest, Engine, Moment, Operation, Run};

pub(super) const NO_CONFTEST: &str = "policies need `conftest`, which is not on furrow's PATH; install it there";

pub struct Materials {
    pub source: Vec<u8>,
    pub bundle: Option<Vec<u8>>,
    /// For the steps around an apply.
    pub plan_json: Option<Vec<u8>>,
    /// An archive of the default branch's policies.
    pub policies: Option<Vec<u8>>,
    pub variables: Variables,
    pub setup: Setup,
    pub module_proxy: Option<ModuleProxy>,
}

pub struct Setup {
    pub(super) program: PathBuf,
    pub(super) time_limit: Duration,
    pub(super) allow_steps: bool,
    pub(super) conftest: Option<PathBuf>,
    pub(super) server_policies: Option<PolicyFiles>,
    pub(super) sandbox: Sandbox,
    cli_config: CliConfig,
}

impl Setup {
    /// A repository off the allowlist has no `repo`.
    pub fn for_run(run: &Run, server: &ServerConfig, repo: Option<&RepoConfig>, variables: &Variables) -> Result<Self> {
        // Every run passes here, whichever command started it.
        sandbox::shortfall(server.sandbox)?;
        let time_limit = match run.operation.writes() {
            true => repo.and_then(|repo| repo.apply_timeout).unwrap_or(server.apply_timeout),
            false => repo.and_then(|repo| repo.plan_timeout).unwrap_or(server.plan_timeout),
        };
        let policies = run.as_plan().and_then(|operation| operation.policies.as_ref());
        let program = locate(server, run.source.engine, run.source.binary.as_deref())?;
        let (conftest, cli_config) = (policies.and_then(|_| which::which("conftest").ok()), CliConfig::read(variables));
        let programs: Vec<_> = conftest.iter().chain([&program]).map(PathBuf::as_path).collect();
        let sandbox = reach::of_run(run, server, repo, variables, &programs);
        Ok(Self {
            sandbox: sandbox.reading(cli_config.files.iter().chain(&cli_config.dirs).cloned()),
            cli_config,
            program,
            time_limit: time_limit.duration(),
            allow_steps: repo.is_some_and(|repo| repo.settings.allow_steps),
            conftest,
            server_policies: policies.filter(|policies| policies.server).and_then(|_| repo?.policies.clone()),
        })
    }
}

impl Materials {
    pub(super) fn init(&self, run: &Run, dir: &RunDir) -> Init {
        let cli_config = &self.setup.cli_config;
        let tokens: Vec<_> = self.variables.iter().filter(|(name, _)| name.starts_with("TF_TOKEN_")).collect();
        let (registry, early_values) = match run.source.engine {
            Engine::Tofu => ("registry.opentofu.org", job::value_options(&run.source, &dir.plan_file())),
            Engine::Terraform => (providers::TERRAFORM_REGISTRY, Vec::new()),
        };
        let mut variables = self.module_proxy.as_ref().map(|door| door.variables(&self.variables)).unwrap_or_default();
        if cli_config.names_a_cache() {
            variables.insert("TF_PLUGIN_CACHE_DIR".into(), dir.home().display().to_string());
        }
        Init {
            cache: Cache {
                shelf: dir.data_dir.join(providers::DIR).join(Digest::of(&(&cli_config.text, tokens)).prefix(20)),
                registry: registry.into(),
                mirrors: cli_config.dirs.clone(),
                is_bypassed: cli_config.has_other_sources,
            },
            variables,
            early_values,
            is_as_laid_out: !matches!(run.operation, Operation::Prove { .. }),
            memo: self.memo(run, dir),
        }
    }

    /// Only for a plan whose `init` is the first thing to run: a step could change what it leaves.
    fn memo(&self, run: &Run, dir: &RunDir) -> Option<MemoPlace> {
        let has_step_before = run.source.steps.iter().any(|hook| hook.moment == Moment::BeforePlan);
        let operation = run.as_plan().filter(|_| self.bundle.is_none() && !has_step_before)?;
        let engine = self.setup.program.metadata().ok()?;
        let engine = (&self.setup.program, engine.len(), engine.modified().ok()?);
        // A root whose `init` reads a variable is not remembered at all.
        let variables: Vec<_> = self.variables.iter().filter(|(name, _)| !name.starts_with("TF_VAR_")).collect();
        Some(MemoPlace {
            file: dir.data_dir.join(MEMOS).join(dir.work.file_name()?),
            // An apply may change which providers the state needs.
            basis: Digest::of(&(engine, variables, &self.setup.cli_config.text, &operation.generation)),
            afresh: run.requested_by.is_some(),
        })
    }
}

/// Refuses a server file under which runs could not work, and says what the sandbox cannot do here.
pub fn check(server: &ServerConfig) -> Result<()> {
    programs(server).try_for_each(|program| program.map(drop))?;
    sandbox::shortfall(server.sandbox)?.iter().for_each(|shortfall| tracing::warn!("{shortfall}"));
    for path in server.paths.all().chain(server.repos.iter().flat_map(RepoConfig::every_path)) {
        if !path.exists() {
            tracing::warn!(
                "{} does not exist, so runs cannot use it; check `read_paths` and `write_paths`",
                path.display()
            );
        }
    }
    Ok(())
}

/// The engines that the server file names, and conftest if it has policies.
pub fn programs(server: &ServerConfig) -> impl Iterator<Item = Result<PathBuf>> {
    let defaults = server.repos.iter().map(|repo| repo.settings.engines.pick(None).unwrap_or_default());
    let named = server.engines.iter().map(|(name, binary)| (binary.kind, Some(name.clone())));
    let distinct: BTreeMap<_, _> =
        defaults.chain(named).map(|(kind, name)| (name.unwrap_or(kind.to_string()), kind)).collect();
    let conftest =
        server.repos.iter().any(|repo| repo.policies.is_some()).then(|| which::which("conftest").context(NO_CONFTEST));
    distinct.into_iter().map(|(name, kind)| locate(server, kind, Some(&name))).chain(conftest)
}

/// The first line of what a program says of itself.
pub fn version(program: &Path) -> Result<String> {
    let mut command = Command::new(program);
    // It gets none of furrow's secrets, and Terraform would ask its makers for a newer release.
    command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    command.env("HOME", std::env::temp_dir()).env("CHECKPOINT_DISABLE", "1");
    let remedy = || format!("{} does not run; install it again", program.display());
    let output = command.arg("--version").output().with_context(remedy)?;
    ensure!(output.status.success(), remedy());
    Ok(format!(
        "{} is {}",
        program.display(),
        String::from_utf8_lossy(&output.stdout).lines().next().unwrap_or_default()
    ))
}

/// `name` is a key of `engines`. Without one, the engine goes by its own name, there or on `PATH`.
fn locate(server: &ServerConfig, engine: Engine, name: Option<&str>) -> Result<PathBuf> {
    let own_name = engine.to_string();
    let name = name.unwrap_or(&own_name);
    let Some(binary) = server.engines.get(name) else {
        ensure!(name == own_name, "the server file no longer has `{name}` in `engines`; put it back, or pick another");
        return which::which(name).with_context(|| {
            format!("the engine `{name}` is not on furrow's PATH; install it there, or set `engine` to one that is")
        });
    };
    ensure!(
        which::which(&binary.path).is_ok(),
        "the engine `{name}` is {}, which is not a program; install it there, or correct `engines`",
        binary.path.display()
    );
    Ok(binary.path.clone())
}
