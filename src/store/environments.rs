//! Environment rows.

use anyhow::Result;

use super::sql::{Select, sql};
use super::subjects::wake_where;
use super::{Scope, Store, Tx, blobs};
use crate::decide::Environment;
use crate::model::{OperationResult, RepoKey, Run, RunSource, StateId};

impl Store {
    pub async fn environments(&self) -> Result<Vec<Environment>> {
        self.environments_in(&Scope::All).await
    }

    pub async fn environments_in(&self, scope: &Scope) -> Result<Vec<Environment>> {
        let select = Select::new("SELECT revision, data FROM environments WHERE 1 = 1").within(scope).sql();
        select.rows(&self.readers).await?.into_iter().map(|row| self.open_environment(row)).collect()
    }

    /// The addresses that a run last saw in the state.
    pub async fn resources(&self, state_id: &StateId) -> Result<Option<Vec<String>>> {
        let select = sql("SELECT data FROM resources WHERE address = $1", &[&state_id.0]);
        select.value::<Vec<u8>>(&self.readers).await?.map(|data| self.seal.open("resources", &data)).transpose()
    }

    pub(super) async fn save_resources(&self, tx: &mut Tx, state_id: &StateId, addresses: &[String]) -> Result<()> {
        let insert = "INSERT INTO resources VALUES ($1, $2) ON CONFLICT (address) DO UPDATE SET data = excluded.data";
        sql(insert, &[&state_id.0, &self.seal.close("resources", &addresses)?]).run(tx).await
    }

    pub(super) async fn environment_in(&self, tx: &mut Tx, state_id: &StateId) -> Result<Option<Environment>> {
        let select = "SELECT revision, data FROM environments WHERE address = $1";
        sql(select, &[&state_id.0]).rows(&mut **tx).await?.pop().map(|row| self.open_environment(row)).transpose()
    }

    pub(super) fn open_environment(&self, (revision, data): (i64, Vec<u8>)) -> Result<Environment> {
        let mut environment: Environment = self.seal.open("environment", &data)?;
        environment.revision = revision;
        Ok(environment)
    }

    pub(super) async fn save_environment(&self, tx: &mut Tx, environment: &Environment) -> Result<()> {
        let statement = match environment.revision {
            0 => {
                "INSERT INTO environments (address, repo, keeper, counted, revision, data)
                 VALUES ($1, $2, $3, $4, $5 + 1, $6) ON CONFLICT DO NOTHING"
            }
            _ => {
                "UPDATE environments SET keeper = $3, counted = $4, revision = $5 + 1, data = $6
                 WHERE address = $1 AND repo = $2 AND revision = $5"
            }
        };
        let Environment { state_id, repo, revision, .. } = environment;
        let owner = environment.owner().map(|topic| repo.subject(topic).to_string());
        let counted = i64::from(environment.is_live_preview());
        let data = self.seal.close("environment", environment)?;
        sql(statement, &[&state_id.0, repo, &owner, &counted, revision, &data]).must_change(tx).await?;
        let blobs: Vec<_> = environment.sources().flat_map(RunSource::blobs).cloned().collect();
        blobs::set_uses(tx, &state_id.0, blobs).await
    }

    /// Drops a record with its lock, and the plans and outputs that no apply used.
    pub(super) async fn drop_record(&self, tx: &mut Tx, environment: &Environment) -> Result<()> {
        let state_id = &environment.state_id;
        wake_concerned(tx, &environment.repo, state_id).await?;
        let delete = "DELETE FROM environments WHERE address = $1 AND revision = $2";
        sql(delete, &[&state_id.0, &environment.revision]).must_change(tx).await?;
        sql("DELETE FROM locks WHERE address = $1", &[&state_id.0]).run(tx).await?;
        sql("DELETE FROM resources WHERE address = $1", &[&state_id.0]).run(tx).await?;
        let runs = "SELECT id FROM runs WHERE address = $1 AND retired = 0 AND status = 'finished'";
        let runs: Vec<String> = sql(runs, &[&state_id.0]).values(&mut **tx).await?;
        for holder in runs.iter().chain([&state_id.0]) {
            blobs::set_uses(tx, holder, []).await?;
        }
        self.drop_outputs(tx, state_id).await
    }

    /// Removes outputs from a state's finished runs, and deletes the logs that show them. An apply and its plan stay
    /// whole: they are the history, and their inputs say what to hide in it.
    async fn drop_outputs(&self, tx: &mut Tx, state_id: &StateId) -> Result<()> {
        let select = "SELECT data FROM runs WHERE address = $1 AND status = 'finished' AND plan IS NULL
             AND NOT EXISTS (SELECT 1 FROM runs AS apply WHERE apply.plan = runs.id)";
        let rows: Vec<Vec<u8>> = sql(select, &[&state_id.0]).values(&mut **tx).await?;
        for data in rows {
            let mut run: Run = self.seal.open("run", &data)?;
            let mut had_outputs = !std::mem::take(&mut run.source.inputs).is_empty();
            if let Some(outcome) = &mut run.outcome {
                had_outputs |= outcome
                    .result
                    .take_if(|result| matches!(result, OperationResult::Outputs(values) if !values.is_empty()))
                    .is_some();
                had_outputs |=
                    outcome.state.as_mut().is_some_and(|state| !std::mem::take(&mut state.outputs).is_empty());
            }
            if had_outputs {
                let update = "UPDATE runs SET data = $2 WHERE id = $1";
                sql(update, &[&run.id.0, &self.seal.close("run", &run)?]).run(tx).await?;
                sql("DELETE FROM blobs WHERE id = $1", &[&run.id.log().0]).run(tx).await?;
            }
        }
        Ok(())
    }
}

/// Wakes the subjects that a change to a state or its lock may concern: open ones that planned on it, its owner, and
/// all that are blocked.
pub(super) async fn wake_concerned(tx: &mut Tx, repo: &RepoKey, state_id: &StateId) -> Result<()> {
    let wake = concat!(
        wake_where!(surroundings),
        "WHERE repo = $1 AND (
             (is_open = 1 AND subject IN (SELECT subject FROM runs WHERE address = $2 AND retired = 0))
             OR is_blocked = 1 OR subject IN (SELECT keeper FROM environments WHERE address = $2))"
    );
    sql(wake, &[repo, &state_id.0]).run(tx).await
}
