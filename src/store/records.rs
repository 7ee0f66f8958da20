//! Reads what a pass decides on.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use jiff::Timestamp;

use super::{Store, Tx, moment};
use crate::model::{Address, CommentId, Memory, PullNumber, Records, Subject};

/// What is known of a subject's comments.
#[derive(Debug, Default)]
pub struct Inbox {
    /// Taken for commands before, and so never again.
    pub consumed: BTreeSet<CommentId>,
    /// Named by a webhook, with when, and not read yet.
    pub announced: BTreeMap<CommentId, Timestamp>,
}

impl Store {
    pub async fn records(&self, subject: &Subject) -> Result<(Records, Inbox)> {
        let (key, repo) = (subject.to_string(), subject.repo.to_string());
        let mut tx = self.readers.begin().await?;
        let mut records = Records { memory: self.memory_in(&mut tx, subject).await?, ..Records::default() };
        let mut inbox = Inbox::default();

        let runs = sqlx::query_scalar(
            "SELECT data FROM runs WHERE subject = $1 AND retired = 0 AND by_operator = 0 ORDER BY sequence",
        );
        let runs: Vec<Vec<u8>> = runs.bind(&key).fetch_all(&mut *tx).await?;
        records.runs = runs.iter().map(|data| self.seal.open("run", data)).collect::<Result<_>>()?;

        let orders = sqlx::query_as(
            "SELECT comment, created_at, answered, data FROM orders WHERE subject = $1 ORDER BY comment",
        );
        let orders: Vec<(i64, i64, i64, Option<Vec<u8>>)> = orders.bind(&key).fetch_all(&mut *tx).await?;
        for (comment, created_at, answered, data) in orders {
            let id = CommentId(comment.cast_unsigned());
            let Some(data) = data else {
                inbox.announced.insert(id, moment(created_at));
                continue;
            };
            inbox.consumed.insert(id);
            if answered == 0 {
                records.orders.push(self.seal.open("order", &data)?);
            }
        }

        let environments = sqlx::query_as("SELECT revision, data FROM environments WHERE repo = $1");
        for row in environments.bind(&repo).fetch_all(&mut *tx).await? {
            let environment = self.open_environment(row)?;
            records.environments.insert(environment.address.clone(), environment);
        }
        let foreign = sqlx::query_scalar("SELECT address FROM environments WHERE repo <> $1");
        records.foreign = foreign.bind(&repo).fetch_all(&mut *tx).await?.into_iter().map(Address).collect();
        let locks: Vec<(String, i64)> =
            sqlx::query_as("SELECT address, pull FROM locks WHERE repo = $1").bind(&repo).fetch_all(&mut *tx).await?;
        records.locks =
            locks.into_iter().map(|(address, pull)| (Address(address), PullNumber(pull.cast_unsigned()))).collect();
        tx.commit().await?;
        Ok((records, inbox))
    }

    pub async fn memory(&self, subject: &Subject) -> Result<Memory> {
        self.memory_in(&mut self.readers.begin().await?, subject).await
    }

    async fn memory_in(&self, tx: &mut Tx, subject: &Subject) -> Result<Memory> {
        let select = sqlx::query_scalar("SELECT memory FROM subjects WHERE subject = $1").bind(subject.to_string());
        let sealed: Option<Option<Vec<u8>>> = select.fetch_optional(&mut **tx).await?;
        sealed.flatten().map_or_else(|| Ok(Memory::default()), |sealed| self.seal.open("memory", &sealed))
    }

    /// The states on which a subject has ever planned.
    pub async fn planned_by(&self, subject: &Subject) -> Result<BTreeSet<Address>> {
        let select =
            sqlx::query_scalar("SELECT DISTINCT address FROM runs WHERE subject = $1").bind(subject.to_string());
        Ok(select.fetch_all(&self.readers).await?.into_iter().map(Address).collect())
    }
}
