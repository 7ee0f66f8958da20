//! What a run starts from, and what the server file says about it at that moment.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::Variables;
use crate::config::{PolicyFiles, RepoConfig, ServerConfig, is_executable, on_path};
use crate::model::{Engine, Run};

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
}

pub struct Setup {
    pub(super) program: PathBuf,
    pub(super) time_limit: Duration,
    pub(super) allow_steps: bool,
    pub(super) conftest: Option<PathBuf>,
    pub(super) server_policies: Option<PolicyFiles>,
}

impl Setup {
    /// A repository off the allowlist has no `repo`.
    pub fn for_run(run: &Run, server: &ServerConfig, repo: Option<&RepoConfig>) -> Result<Self> {
        let time_limit = match run.task.writes() {
            true => repo.and_then(|repo| repo.apply_timeout).unwrap_or(server.apply_timeout),
            false => repo.and_then(|repo| repo.plan_timeout).unwrap_or(server.plan_timeout),
        };
        let policies = run.plan_task().and_then(|task| task.policies.as_ref());
        Ok(Self {
            program: locate(server, run.recipe.engine, run.recipe.binary.as_deref())?,
            time_limit: time_limit.duration(),
            allow_steps: repo.is_some_and(|repo| repo.policy.allow_steps),
            conftest: policies.and_then(|_| on_path("conftest")),
            server_policies: policies.filter(|policies| policies.server).and_then(|_| repo?.policies.clone()),
        })
    }
}

/// Refuses a server file under which runs could not work.
pub fn check(server: &ServerConfig) -> Result<()> {
    for (name, binary) in &server.engines {
        locate(server, binary.kind, Some(name))?;
    }
    for repo in &server.repos {
        let (engine, name) = repo.policy.engines.pick(None).unwrap_or_default();
        locate(server, engine, name.as_deref())?;
        ensure!(repo.policies.is_none() || on_path("conftest").is_some(), NO_CONFTEST);
    }
    Ok(())
}

/// `name` is a key of `engines`. Without one, the engine goes by its own name, there or on `PATH`.
fn locate(server: &ServerConfig, engine: Engine, name: Option<&str>) -> Result<PathBuf> {
    let own_name = engine.to_string();
    let name = name.unwrap_or(&own_name);
    let Some(binary) = server.engines.get(name) else {
        ensure!(name == own_name, "the server file no longer has `{name}` in `engines`; put it back, or pick another");
        return on_path(name).with_context(|| {
            format!("the engine `{name}` is not on furrow's PATH; install it there, or set `engine` to one that is")
        });
    };
    ensure!(
        is_executable(&binary.path),
        "the engine `{name}` is {}, which is not a program; install it there, or correct `engines`",
        binary.path.display()
    );
    Ok(binary.path.clone())
}
