//! Carries out the operator's commands in the operator's own process, with or without a service.

use std::time::{Duration, Instant};

use anyhow::{Context, Error, Result, bail, ensure};
use jiff::Timestamp;

use super::patience::POLL;
use super::{executor, random_seed, silence, whole_report};
use crate::config::ServerConfig;
use crate::decide::operator::{Found, OperatorContext};
use crate::engine::{self, StateVersion};
use crate::model::{Analysis, Leak, PlanId, ProjectView, ReportView, Run, StateId, StateStorage, Writes};
use crate::report::Report;
use crate::store::{Claim, Conflict, Store};

/// How long the cleanup waits for a run of the service.
const PATIENCE: Duration = Duration::from_secs(120);

pub struct Operator<'a> {
    pub config: &'a ServerConfig,
    pub store: &'a Store,
    pub state_id: StateId,
}

impl Operator<'_> {
    /// Plans a destroy, has `confirm` read it and give back its id, applies it, and drops the record.
    pub async fn destroy(&self, confirm: impl FnOnce(&Report, &PlanId) -> Result<PlanId>) -> Result<()> {
        let desk = self.desk().await?;
        if desk.needs_a_plan() {
            let plan = self.succeed(&desk, desk.plan_destroy().map_err(Error::msg)?, "the destroy plan").await?;
            match desk.examine(&plan) {
                Found::Lost => bail!(
                    "the state is lost: it is not the one in which resources were recorded; restore it, or use \
                     `furrow envs forget`"
                ),
                Found::Resources => self.apply(&plan, confirm).await?,
                Found::Empty => {}
            }
        }
        // A running service may be quicker to clean up, and an open pull request then begins a new record.
        let (began, deadline) = (desk.environment.created_at, Instant::now() + PATIENCE);
        while let Some(desk) = self.desk_if_any().await?.filter(|desk| desk.environment.created_at == began) {
            ensure!(
                Instant::now() < deadline,
                "another run on this environment has not ended; if the service is stopped, start it to collect the \
                 result"
            );
            if desk.environment.writer.is_some() {
                tokio::time::sleep(POLL).await;
                continue;
            }
            match self.run(&desk, desk.clean_up().map_err(Error::msg)?).await {
                Err(error) if error.is::<Conflict>() => tokio::time::sleep(POLL).await,
                Ok(Some((run, _))) if run.state().is_some_and(|state| state.resource_count > 0) => {
                    bail!(
                        "the state holds resources that furrow had not recorded; run this again to plan their \
                         destruction"
                    )
                }
                Ok(Some((ref run, _)))
                    if let Some(leaks @ [_, ..]) = run.outcome.as_ref().and_then(|it| it.leaks.as_deref()) =>
                {
                    bail!(
                        "the state is empty, but an apply left objects outside it, so the record stays:\n{}\nImport each \
                         with `furrow envs exec ENV -- import ADDRESS ID` and run this again, or remove them by hand \
                         and run `furrow envs forget`",
                        listed(leaks)
                    )
                }
                Ok(Some((run, _))) if !run.succeeded() => return Err(failure("the cleanup", &run)),
                other => drop(other?),
            }
        }
        Ok(())
    }

    async fn apply(&self, plan: &Run, confirm: impl FnOnce(&Report, &PlanId) -> Result<PlanId>) -> Result<()> {
        let id = PlanId(random_seed()?.prefix(8));
        let analysis = Analysis { commands: plan.commands().to_vec(), ..Analysis::default() };
        let project =
            ProjectView { name: plan.project.clone(), plan: Some(plan.id.clone()), analysis, ..ProjectView::default() };
        let view =
            ReportView { title: format!("Destroy plan `{id}`"), projects: vec![project], ..ReportView::default() };
        let typed = confirm(&whole_report::load(self.config, self.store, &plan.subject, &view).await?, &id)?;
        let desk = self.desk().await?;
        let (writes, verdict) = desk.apply(plan, plan.as_plan().context("that run is no plan")?, &id, typed);
        if let Err(refusal) = verdict {
            self.store.commit_for_operator(&desk.subject(), &writes).await?;
            bail!(refusal);
        }
        self.succeed(&desk, writes, "the destroy").await.map(drop)
    }

    pub async fn unlock(&self) -> Result<()> {
        self.abandon_silent_writer().await?;
        let desk = self.desk().await?;
        self.run(&desk, desk.unlock().map_err(Error::msg)?).await.map(drop)
    }

    /// Not every run has a pull request on which a writer could say `unlock`.
    async fn abandon_silent_writer(&self) -> Result<()> {
        let desk = self.desk().await?;
        let silent = self.store.silent_runs(&desk.environment.repo).await?;
        let Some(writes) = desk.abandon(&silent) else { return Ok(()) };
        self.run(&desk, writes).await?;
        silence::end_abandoned(self.store).await.map(drop)
    }

    pub async fn forget(&self) -> Result<()> {
        let desk = self.desk().await?;
        self.run(&desk, desk.forget().map_err(Error::msg)?).await.map(drop)
    }

    /// The earlier versions of a state that furrow keeps, newest first.
    pub async fn versions(&self) -> Result<Vec<StateVersion>> {
        let desk = self.desk().await?;
        let source = desk.source().map_err(Error::msg)?;
        ensure!(
            source.storage == StateStorage::Local,
            "its state is in a backend, so furrow has no versions of it; use the backend's own"
        );
        Ok(engine::state_versions(&self.config.data_dir, &desk.environment.repo, &source))
    }

    /// Puts one of [`Self::versions`] in force. The state that it replaces becomes a version.
    pub async fn restore(&self, version: &str) -> Result<()> {
        let is_known = self.versions().await?.iter().any(|known| known.name == version);
        ensure!(is_known, "it has no version {version:?}; leave the version out to list them");
        let desk = self.desk().await?;
        self.succeed(&desk, desk.restore(version.to_owned()).map_err(Error::msg)?, "the restore").await.map(drop)
    }

    /// Returns what the engine printed.
    pub async fn exec(&self, args: Vec<String>) -> Result<Vec<u8>> {
        let desk = self.desk().await?;
        let (run, printed) = self.run(&desk, desk.exec(args).map_err(Error::msg)?).await?.context("nothing ran")?;
        ensure!(run.succeeded(), "the command failed{}", errors(&run));
        Ok(printed)
    }

    async fn succeed(&self, desk: &OperatorContext, writes: Writes, what: &str) -> Result<Run> {
        let (run, _) = self.run(desk, writes).await?.context("nothing ran")?;
        ensure!(run.succeeded(), failure(what, &run));
        Ok(run)
    }

    async fn run(&self, desk: &OperatorContext, mut writes: Writes) -> Result<Option<(Run, Vec<u8>)>> {
        self.store
            .commit_for_operator(&desk.subject(), &writes)
            .await
            .context("another run is at work on this environment; try again, with the service running")?;
        match writes.runs.pop() {
            Some(run) => executor::carry_out(self.config, self.store, Claim::of_operator(run)).await.map(Some),
            None => Ok(None),
        }
    }

    async fn desk(&self) -> Result<OperatorContext> {
        self.desk_if_any().await?.context("the environment's record has just been dropped")
    }

    async fn desk_if_any(&self) -> Result<Option<OperatorContext>> {
        let others = self.store.environments().await?;
        let Some(environment) = others.iter().find(|environment| environment.state_id == self.state_id).cloned() else {
            return Ok(None);
        };
        let repo = self.store.repo(&environment.repo).await?;
        let rules = self.config.repo(&repo.key.forge, &repo.path);
        Ok(Some(OperatorContext {
            environment,
            others,
            applies_allowed: rules.is_none_or(|rules| rules.settings.apply),
            now: Timestamp::now(),
            seed: random_seed()?,
        }))
    }
}

fn listed(leaks: &[Leak]) -> String {
    let line = |Leak { shown: (state_id, id), .. }: &Leak| {
        format!("  {state_id:?}, id {}\n", id.as_ref().map_or("not known".to_owned(), |id| format!("{id:?}")))
    };
    leaks.iter().map(line).collect()
}

fn failure(what: &str, run: &Run) -> Error {
    Error::msg(format!("{what} did not succeed, and the record stays{}", errors(run)))
}

fn errors(run: &Run) -> String {
    let errors: Vec<String> = run
        .diagnostics()
        .iter()
        .map(|diagnostic| format!("\n\n{}\n{}", diagnostic.summary, diagnostic.detail))
        .collect();
    errors.concat().trim_end().to_owned()
}
