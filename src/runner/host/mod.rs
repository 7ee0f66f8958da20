//! What a run needs from this machine: the programs, their CLI configuration, and the sandbox's paths.

pub(super) mod cli_config;
mod cloud_files;
mod paths;
pub mod settings;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

pub use paths::{files_of_operator, opened_paths};

use super::engines;
use super::processes::isolate;
use super::sandbox::{self, Sandbox};
use super::spec::{RunSpec, Variables};
use crate::config::{PolicyFiles, RepoConfig, ServerConfig};
use crate::model::Version;
use cli_config::CliConfig;
use settings::HostSettings;

pub const NO_CONFTEST: &str = "policies need `conftest`, which is not on furrow's PATH; install it there";

pub struct Host {
    pub program: PathBuf,
    pub version: Option<Version>,
    pub conftest: Option<PathBuf>,
    /// Only a unit's run has it.
    pub terragrunt: Option<PathBuf>,
    pub server_policies: Option<PolicyFiles>,
    pub sandbox: Sandbox,
    pub cli_config: CliConfig,
}

impl Host {
    pub fn for_run(spec: &RunSpec, settings: &HostSettings, variables: &Variables) -> Result<Self> {
        // Checked here because every run comes this way, from the service or from the command line.
        sandbox::shortfall(settings.sandbox)?;
        let policies = spec.policies();
        let (program, version) = engines::for_run(settings, spec)?;
        let (conftest, cli_config) = (policies.and_then(|_| which::which("conftest").ok()), CliConfig::read(variables));
        let terragrunt = spec.source.unit.as_ref().map(|_| terragrunt()).transpose()?;
        let programs: Vec<_> = conftest.iter().chain(&terragrunt).chain([&program]).map(PathBuf::as_path).collect();
        let sandbox = paths::sandbox(spec, settings, variables, &programs);
        Ok(Self {
            sandbox: sandbox.reading(cli_config.files.iter().chain(&cli_config.dirs).cloned()),
            cli_config,
            program,
            version,
            conftest,
            terragrunt,
            server_policies: settings.policies.clone(),
        })
    }
}

/// The start-up check: fails if a program is missing or runs cannot be sandboxed, and warns of lesser problems.
pub fn check(server: &ServerConfig) -> Result<()> {
    programs(server).try_for_each(|program| program.map(drop))?;
    // The rest is about the machine that a run is on, and each pod checks its own.
    if server.kubernetes.is_some() {
        return Ok(());
    }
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
    let defaults =
        server.repos.iter().map(|repo| repo.settings.engines.default_choice()).map(|it| (it.kind, it.binary));
    let named = server.engines.iter().map(|(name, binary)| (binary.kind, Some(name.clone())));
    let distinct: BTreeMap<_, _> =
        defaults.chain(named).map(|(kind, name)| (name.unwrap_or(kind.to_string()), kind)).collect();
    let has_policies = server.repos.iter().any(|repo| repo.policies.is_some());
    let conftest = has_policies.then(|| which::which("conftest").ok().context(NO_CONFTEST));
    distinct.into_iter().map(|(name, kind)| engines::installed(&server.engines, kind, Some(&name))).chain(conftest)
}

/// Some builds do not know their version, and are taken to be new enough.
pub fn terragrunt() -> Result<PathBuf> {
    let program = which::which("terragrunt").ok().context("Terragrunt is not on furrow's PATH; install it there")?;
    match engines::version_of(&program, &["--version".to_owned()]).filter(|version| version.0 < 1) {
        Some(version) => bail!("{} is Terragrunt {version}; install 1.0 or newer", program.display()),
        None => Ok(program),
    }
}

/// The program's path, and the first line of its `--version`.
pub fn version(program: &Path) -> Result<String> {
    let mut command = Command::new(program);
    // Terraform would otherwise check online for a newer release.
    isolate(&mut command, &std::env::temp_dir()).env("CHECKPOINT_DISABLE", "1");
    let remedy = || format!("{} does not run; install it again", program.display());
    let output = command.arg("--version").output().with_context(remedy)?;
    ensure!(output.status.success(), remedy());
    let printed = String::from_utf8_lossy(&output.stdout);
    Ok(format!("{} is {}", program.display(), printed.lines().next().unwrap_or_default()))
}
