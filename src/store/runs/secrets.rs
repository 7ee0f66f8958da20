//! The secrets that a repository's runs have shown, encrypted, with one row for each state.

use anyhow::Result;
use jiff::Timestamp;
use sqlx::{Any, Executor};

use crate::model::{RepoKey, Run, StateId, Subject};
use crate::plan::{Origin, Secrets, StoredSecrets};
use crate::store::database::Flush;
use crate::store::sql::sql;
use crate::store::{Store, now, timestamp};

const PURPOSE: &str = "secrets";

impl Store {
    /// The values to redact throughout a repository, plus those to redact only in `subject`.
    pub async fn secrets(&self, repo: &RepoKey, subject: Option<&Subject>) -> Result<Secrets> {
        let subject = subject.map(ToString::to_string);
        self.read_secrets(repo, move |all| StoredSecrets::hidden_in(all, subject.as_deref())).await
    }

    /// The values to redact in one or another of its subjects.
    pub async fn secrets_anywhere(&self, repo: &RepoKey) -> Result<Secrets> {
        self.read_secrets(repo, StoredSecrets::hidden_anywhere).await
    }

    async fn read_secrets(
        &self,
        repo: &RepoKey,
        pick: impl FnOnce(Vec<StoredSecrets>) -> Secrets + Send + 'static,
    ) -> Result<Secrets> {
        let rows: Vec<Vec<u8>> = sql("SELECT data FROM secrets WHERE repo = $1", &[repo]).values(&self.readers).await?;
        if rows.is_empty() {
            return Ok(Secrets::default());
        }
        let seal = self.seal.clone();
        tokio::task::spawn_blocking(move || {
            let all = rows.iter().map(|sealed| seal.open(PURPOSE, sealed)).collect::<Result<_>>()?;
            Ok(pick(all))
        })
        .await?
    }

    /// Safe to repeat. Most runs show nothing new, and write nothing.
    pub async fn remember_secrets(&self, run: &Run, shown: &Secrets, origin: &Origin) -> Result<()> {
        let before = self.remembered(&self.readers, run).await?;
        if before.with(shown, origin) == before {
            return Ok(());
        }
        let mut tx = self.write([&run.subject.repo], Flush::Later).await?;
        let after = self.remembered(&mut *tx, run).await?.with(shown, origin);
        let insert = "INSERT INTO secrets VALUES ($1, $2, $3, $4)
             ON CONFLICT (repo, address) DO UPDATE SET changed_at = excluded.changed_at, data = excluded.data";
        let data = self.seal.close(PURPOSE, &after)?;
        sql(insert, &[&run.subject.repo, &run.state_id.0, &now(), &data]).run(&mut tx).await?;
        Ok(tx.commit().await?)
    }

    async fn remembered(&self, from: impl Executor<'_, Database = Any>, run: &Run) -> Result<StoredSecrets> {
        let select = "SELECT data FROM secrets WHERE repo = $1 AND address = $2";
        let sealed: Option<Vec<u8>> = sql(select, &[&run.subject.repo, &run.state_id.0]).value(from).await?;
        sealed.map_or_else(|| Ok(StoredSecrets::default()), |sealed| self.seal.open(PURPOSE, &sealed))
    }

    /// When the oldest of a subject's unfinished plans was queued. Their secrets are not known yet.
    pub async fn planning_since(&self, subject: &Subject, except: Option<&StateId>) -> Result<Option<Timestamp>> {
        let select = "SELECT created_at FROM runs
             WHERE subject = $1 AND status IN ('queued', 'running') AND address <> $2
                 AND is_plan = 1 AND cancelled = 0 AND retired = 0 AND by_operator = 0
             ORDER BY created_at LIMIT 1";
        let except = except.map_or("", |state_id| &state_id.0);
        Ok(sql(select, &[subject, &except]).value(&self.readers).await?.map(timestamp))
    }
}
