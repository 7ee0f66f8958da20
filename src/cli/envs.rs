//! `furrow envs`: lists environments, and lets the operator destroy or repair one.

use anyhow::{Result, bail, ensure};
use jiff::Timestamp;

use super::{ConfigArg, listing, print};
use crate::decide::{self, Environment};
use crate::model::{PlanId, RepoKey, StateId, clock, roughly};
use crate::reconcile::{self, Reconciler};
use crate::report::Report;
use crate::runner::{self, StateVersion};
use crate::service::{Operator, Reloader, Service};
use crate::store::Store;
use crate::suggest::nearest;

const ID_LENGTH: usize = 8;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    config: ConfigArg,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Destroy an environment using its stored code, verify that its state is empty, and drop its record
    Destroy {
        /// The environment's id or name, as `furrow envs` lists it
        env: String,
        /// Approve the destroy plan without being asked
        #[arg(long, short)]
        yes: bool,
    },
    /// Drop an environment's record, and destroy nothing
    Forget {
        /// The environment's id or name, as `furrow envs` lists it
        env: String,
    },
    /// Free a pull request's lock on an environment, and give up on an apply whose replica is unreachable
    Unlock {
        /// The environment's id or name, as `furrow envs` lists it
        env: String,
    },
    /// List the earlier versions of an environment's local state, or restore one
    Restore {
        /// The environment's id or name, as `furrow envs` lists it
        env: String,
        /// The version to restore. Without it, the versions are listed
        version: Option<String>,
    },
    /// Run an engine command on an environment's state, such as `-- state rm ADDRESS`
    Exec {
        /// The environment's id or name, or that of any standing project, as NAME or OWNER/REPOSITORY:NAME
        env: String,
        #[arg(last = true, required = true)]
        args: Vec<String>,
    },
}

pub async fn run(args: Args) -> Result<()> {
    let (config, store) = args.config.open().await?;
    if matches!(args.action, Some(Action::Destroy { .. } | Action::Exec { .. })) && config.kubernetes.is_none() {
        // Checked before a run is recorded, so that a missing sandbox leaves the environment unchanged.
        runner::sandbox_shortfall(config.sandbox)?;
    }
    let mut environments = store.environments().await?;
    environments.sort_by_key(|environment| (environment.repo.clone(), environment.project.clone(), environment.pull));
    let service = Service::new(config, store.clone())?;
    let runs = service.runs.clone();
    let operator = |name: &str| {
        find(&environments, name).map(|found| Operator { runs: runs.clone(), state_id: found.state_id.clone() })
    };
    match args.action {
        None => print(table(&store, &environments).await?),
        Some(Action::Destroy { env, yes }) => {
            operator(&env)?.destroy(|report, id| confirm(report, id, yes)).await?;
            print(format!("Destroyed {env}. Its state was verified to be empty, and its record is dropped.\n"))
        }
        Some(Action::Forget { env }) => {
            operator(&env)?.forget().await?;
            print(format!("Forgot {env}. Nothing was destroyed, and its state is untouched.\n"))
        }
        Some(Action::Unlock { env }) => {
            operator(&env)?.unlock().await?;
            print(format!("No pull request holds a lock on {env} now. What was applied stays in place.\n"))
        }
        Some(Action::Restore { env, version: None }) => print(versions(&operator(&env)?.versions().await?)),
        Some(Action::Restore { env, version: Some(version) }) => {
            operator(&env)?.restore(version.trim()).await?;
            print(format!("Restored the state of {env}. The state that it replaced was saved as a version.\n"))
        }
        Some(Action::Exec { env, args: words }) => {
            let state_id = match matching(&environments, &env)[..] {
                [known] if known.teardown_source().is_some() || known.is_ephemeral() => known.state_id.clone(),
                [known] => adopt(&args.config, service, &known.project, Some(&known.repo)).await?,
                [] => adopt(&args.config, service, &env, None).await?,
                _ => find(&environments, &env)?.state_id.clone(),
            };
            print(Operator { runs, state_id }.exec(words).await?)
        }
    }
}

/// Reads a project that has no stored code from its branch.
async fn adopt(config: &ConfigArg, service: Service, name: &str, within: Option<&RepoKey>) -> Result<StateId> {
    reconcile::adopt(&Reconciler::new(Reloader::new(&config.config, service)), name, within).await
}

fn matching<'a>(environments: &'a [Environment], name: &str) -> Vec<&'a Environment> {
    let is_named = |environment: &&Environment| {
        environment.label() == name || (name.len() >= ID_LENGTH && environment.state_id.0.starts_with(name))
    };
    environments.iter().filter(is_named).collect()
}

fn find<'a>(environments: &'a [Environment], name: &str) -> Result<&'a Environment> {
    let labels: Vec<String> = environments.iter().map(Environment::label).collect();
    match (matching(environments, name).as_slice(), nearest(name, labels.iter().map(String::as_str))) {
        ([only], _) => Ok(only),
        ([], Some(meant)) => bail!("no environment is named {name:?}; did you mean {meant:?}?"),
        ([], None) => bail!("no environment is named {name:?}; `furrow envs` lists them"),
        _ => bail!("several environments are named {name:?}; give the id that `furrow envs` shows"),
    }
}

fn confirm(report: &Report, id: &PlanId, yes: bool) -> Result<PlanId> {
    print(report.text(super::wants_colour()) + "\n")?;
    if yes {
        return Ok(id.clone());
    }
    print(format!("To destroy this, type {id}: "))?;
    let mut typed = String::new();
    std::io::stdin().read_line(&mut typed)?;
    ensure!(!typed.trim().is_empty(), "not destroyed: no id was typed; type it, or pass --yes");
    Ok(PlanId(typed.trim().to_lowercase()))
}

fn versions(all: &[StateVersion]) -> String {
    if all.is_empty() {
        return "There are no earlier versions.\n".into();
    }
    let row = |version: &StateVersion| {
        let resources = version.resources.map_or_else(|| "encrypted".to_owned(), |count| count.to_string());
        [version.name.clone(), clock(version.replaced_at), resources]
    };
    listing::columns(["VERSION", "REPLACED", "RESOURCES"], all.iter().map(row))
}

fn waits_for(environment: &Environment) -> Option<String> {
    let expiry = environment.expires_at().filter(|_| environment.teardown().is_none());
    decide::waiting_for(environment).map(str::to_owned).or_else(|| expiry.map(|at| format!("expiry at {}", clock(at))))
}

async fn table(store: &Store, environments: &[Environment]) -> Result<String> {
    if environments.is_empty() {
        return Ok("There are no environments.\n".into());
    }
    let repos = store.repos().await?;
    let row = |environment: &Environment| {
        let repo = repos.iter().find(|repo| repo.key == environment.repo);
        let pull = environment.owner().and_then(|owner| owner.pull());
        [
            environment.state_id.0[..ID_LENGTH].to_owned(),
            environment.label(),
            repo.map(|repo| format!("{}/{}", repo.key.forge, repo.path)).unwrap_or_default(),
            environment.phase().to_owned(),
            environment.resource_count().map_or_else(|| "?".to_owned(), |count| count.to_string()),
            roughly(Timestamp::now().duration_since(environment.created_at)).replace(' ', ""),
            pull.map_or_else(|| "-".to_owned(), |number| format!("#{number}")),
            waits_for(environment).unwrap_or_else(|| "-".to_owned()),
        ]
    };
    let heading = ["ID", "NAME", "REPOSITORY", "STATE", "RESOURCES", "AGE", "PULL", "WAITS FOR"];
    Ok(listing::columns(heading, environments.iter().map(row)))
}
