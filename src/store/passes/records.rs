//! Reads what a pass decides on.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::Result;
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use sqlx::AnyConnection;

use crate::decide::{Environment, Records};
use crate::model::{CommandRequest, CommentId, PullNumber, RepoKey, Run, StateId, Subject, SubjectState};
use crate::store::sql::sql;
use crate::store::{Seal, Store, Tx, replicas, timestamp};

/// What is known of a subject's comments.
#[derive(Debug, Default)]
pub struct Inbox {
    /// Already read as commands, so never read again.
    pub consumed: BTreeSet<CommentId>,
    /// Announced by a webhook at that time, and not read yet.
    pub announced: BTreeMap<CommentId, Timestamp>,
}

/// The records that one pass has decrypted, for the next. Each is known by its nonce, which every write changes.
#[derive(Default)]
pub struct Opened {
    runs: HashMap<Vec<u8>, Run>,
    environments: HashMap<Vec<u8>, Environment>,
}

/// Opens only those of the sealed `rows` that `opened` lacks, and leaves it with just these.
fn open_new<'a, T: Clone + DeserializeOwned>(
    (seal, purpose): (&Seal, &str),
    rows: impl Iterator<Item = &'a Vec<u8>>,
    opened: Option<&mut HashMap<Vec<u8>, T>>,
) -> Result<Vec<T>> {
    let Some(opened) = opened else { return rows.map(|sealed| seal.open(purpose, sealed)).collect() };
    let mut earlier = std::mem::take(opened);
    let open = |sealed: &Vec<u8>| {
        let nonce = Seal::nonce(sealed);
        let value = earlier.remove(nonce).map_or_else(|| seal.open(purpose, sealed), Ok)?;
        opened.insert(nonce.to_vec(), value.clone());
        Ok(value)
    };
    rows.map(open).collect()
}

impl Store {
    pub async fn records(&self, subject: &Subject) -> Result<(Records, Inbox)> {
        self.records_after(subject, None).await
    }

    pub async fn records_after(&self, subject: &Subject, opened: Option<&mut Opened>) -> Result<(Records, Inbox)> {
        let (opened_runs, opened_environments) = opened.map(|it| (&mut it.runs, &mut it.environments)).unzip();
        let mut tx = self.read().await?;
        let mut records =
            Records { subject_state: self.subject_state_in(&mut tx, subject).await?, ..Records::default() };

        let runs = "SELECT halted, halted_by, data FROM runs
             WHERE subject = $1 AND retired = 0 AND by_operator = 0 ORDER BY sequence";
        let runs: Vec<(i64, Option<String>, Vec<u8>)> = sql(runs, &[subject]).rows(&mut *tx).await?;
        let opened = open_new((&self.seal, "run"), runs.iter().map(|(.., data)| data), opened_runs)?;
        for ((halted, by, _), run) in runs.into_iter().zip(opened) {
            records.subject_state.cancelled_by_writer.extend((halted == 1).then(|| run.id.clone()));
            if let Some(user) = by {
                records.subject_state.cancellers.insert(run.id.clone(), serde_json::from_str(&user)?);
            }
            records.runs.push(run);
        }

        let inbox;
        (records.commands, inbox) = self.commands_in(&mut tx, subject).await?;

        let environments = "SELECT revision, data FROM environments WHERE repo = $1";
        let rows: Vec<(i64, Vec<u8>)> = sql(environments, &[&subject.repo]).rows(&mut *tx).await?;
        let opened = open_new((&self.seal, "environment"), rows.iter().map(|(_, data)| data), opened_environments)?;
        for ((revision, _), mut environment) in rows.into_iter().zip(opened) {
            environment.revision = revision;
            records.environments.insert(environment.state_id.clone(), environment);
        }
        let locks: Vec<(String, i64)> =
            sql("SELECT address, pull FROM locks WHERE repo = $1", &[&subject.repo]).rows(&mut *tx).await?;
        records.locks =
            locks.into_iter().map(|(state_id, pull)| (StateId(state_id), PullNumber(pull.cast_unsigned()))).collect();
        records.unreachable_runs = replicas::unreachable_in(&mut tx, &subject.repo).await?;
        if records.runs.iter().any(|run| run.is_active()) {
            records.progress = self.progress_in(&mut tx, subject).await?;
        }
        tx.commit().await?;
        Ok((records, inbox))
    }

    pub async fn inbox(&self, subject: &Subject) -> Result<Inbox> {
        Ok(self.commands_in(&mut *self.readers.acquire().await?, subject).await?.1)
    }

    /// With the commands that have no reply yet.
    async fn commands_in(&self, from: &mut AnyConnection, subject: &Subject) -> Result<(Vec<CommandRequest>, Inbox)> {
        let (mut unanswered, mut inbox) = (Vec::new(), Inbox::default());
        let commands = "SELECT comment, created_at, answered, CASE WHEN answered = 0 THEN data END FROM orders
             WHERE subject = $1 ORDER BY comment";
        let commands: Vec<(i64, i64, i64, Option<Vec<u8>>)> = sql(commands, &[subject]).rows(from).await?;
        for (comment, created_at, answered, data) in commands {
            let id = CommentId(comment.cast_unsigned());
            if answered == 0 && data.is_none() {
                inbox.announced.insert(id, timestamp(created_at));
                continue;
            }
            inbox.consumed.insert(id);
            unanswered.extend(data.map(|data| self.seal.open("order", &data)).transpose()?);
        }
        Ok((unanswered, inbox))
    }

    /// Those of `state_ids` that a repository other than `repo` has a record of.
    pub async fn foreign(&self, repo: &RepoKey, state_ids: BTreeSet<StateId>) -> Result<BTreeSet<StateId>> {
        if state_ids.is_empty() {
            return Ok(state_ids);
        }
        let select = if self.is_shared() {
            "SELECT address FROM environments
             WHERE repo <> $1 AND address IN (SELECT json_array_elements_text(CAST($2 AS JSON)))"
        } else {
            "SELECT address FROM environments WHERE repo <> $1 AND address IN (SELECT value FROM json_each($2))"
        };
        let found = sql(select, &[repo, &serde_json::to_string(&state_ids)?]).values(&self.readers).await?;
        Ok(found.into_iter().map(StateId).collect())
    }

    pub async fn subject_state(&self, subject: &Subject) -> Result<SubjectState> {
        self.subject_state_in(&mut self.read().await?, subject).await
    }

    pub(in crate::store) async fn subject_state_in(&self, tx: &mut Tx, subject: &Subject) -> Result<SubjectState> {
        let select = "SELECT memory FROM subjects WHERE subject = $1";
        let sealed: Option<Option<Vec<u8>>> = sql(select, &[subject]).value(&mut **tx).await?;
        sealed.flatten().map_or_else(|| Ok(SubjectState::default()), |sealed| self.seal.open("memory", &sealed))
    }

    /// The states on which a subject has ever planned.
    pub async fn planned_by(&self, subject: &Subject) -> Result<BTreeSet<StateId>> {
        let select = "SELECT DISTINCT address FROM runs WHERE subject = $1";
        Ok(sql(select, &[subject]).values(&self.readers).await?.into_iter().map(StateId).collect())
    }
}
