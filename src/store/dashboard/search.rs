//! The index of finished runs: FTS5 on SQLite, and a `tsvector` on PostgreSQL.
//!
//! Its tokens come ready-made, in letters, digits and `_`, so neither database's own idea of a word matters.

use anyhow::Result;
use itertools::Itertools;

use super::paging::{Filter, Scope};
use crate::model::Run;
use crate::store::database::{Flush, lock_key};
use crate::store::sql::{Select, sql};
use crate::store::{Store, Tx};

/// The rows of the runs that were queued in one millisecond get up to this many positions.
const POSITIONS: i64 = 1 << 20;

#[derive(Debug, PartialEq)]
pub struct Token {
    pub text: String,
    /// Any token that starts with it matches.
    pub is_prefix: bool,
}

impl Store {
    /// The ids of the finished runs that the index lacks, newest first.
    pub async fn unindexed_runs(&self) -> Result<Vec<String>> {
        let select = "SELECT id FROM runs WHERE status || '' = 'finished'
             AND NOT EXISTS (SELECT 1 FROM search_runs WHERE run = runs.id) ORDER BY created_at DESC";
        sql(select, &[]).values(&self.readers).await
    }

    /// Indexes finished runs, each under one or more texts of tokens with spaces between them, and notes on the audit
    /// trail how they ended. Safe to repeat.
    pub async fn index_runs(&self, runs: &[(&Run, Vec<String>)]) -> Result<()> {
        let mut tx = self.begin([lock_key("search")].into(), Flush::Later).await?;
        for (run, texts) in runs {
            let select = "SELECT created_at FROM runs
                 WHERE id = $1 AND status = 'finished' AND NOT EXISTS (SELECT 1 FROM search_runs WHERE run = $1)";
            let Some::<i64>(created_at) = sql(select, &[&run.id.0]).value(&mut *tx).await? else { continue };
            let (start, end) = (created_at * POSITIONS, (created_at + 1) * POSITIONS);
            let next = "SELECT COALESCE(MAX(position) + 1, $1) FROM search_runs WHERE position >= $1 AND position < $2";
            let first = sql(next, &[&start, &end]).value(&mut *tx).await?.unwrap_or(start);
            for (position, text) in (first..).zip(texts) {
                self.add_row(&mut tx, run, [position, first], text).await?;
            }
            let status = run.verdict().map(|verdict| <&str>::from(verdict).to_owned());
            sql("UPDATE audit SET run_status = $2 WHERE run = $1", &[&run.id.0, &status]).run(&mut tx).await?;
        }
        Ok(tx.commit().await?)
    }

    async fn add_row(&self, tx: &mut Tx, run: &Run, [position, first]: [i64; 2], text: &str) -> Result<()> {
        let (id, repo, subject, address) = (&run.id.0, &run.subject.repo, &run.subject, &run.state_id.0);
        if self.is_shared() {
            let insert = "INSERT INTO search_runs
                 VALUES ($1, $2, $3, $4, $5, $6, array_to_tsvector(string_to_array($7, ' ')))";
            return sql(insert, &[&position, &first, id, repo, subject, address, &text]).run(tx).await;
        }
        let insert = "INSERT INTO search_runs VALUES ($1, $2, $3, $4, $5, $6)";
        sql(insert, &[&position, &first, id, repo, subject, address]).run(tx).await?;
        sql("INSERT INTO search_words (rowid, words) VALUES ($1, $2)", &[&position, &text]).run(tx).await
    }

    /// The next `limit` rows below the position `before` that have all the `tokens`, newest first: each with
    /// its run's first position, and its run's id.
    pub async fn search_index(
        &self,
        (scope, filter): (&Scope, &Filter),
        tokens: &[Token],
        before: i64,
        limit: usize,
    ) -> Result<Vec<(i64, String)>> {
        let query = |quote: char, star: &str, and: &str| {
            let written = |it: &Token| format!("{quote}{}{quote}{}", it.text, if it.is_prefix { star } else { "" });
            tokens.iter().map(written).join(and)
        };
        let (mut select, order) = if self.is_shared() {
            let mut select = Select::new("SELECT first, run FROM search_runs WHERE");
            select.with("position <", before).with("AND words @@ CAST(", query('\'', ":*", " & ")).then(" AS TSQUERY)");
            (select, "ORDER BY position DESC LIMIT")
        } else {
            // The cross join makes SQLite start from the words, which it reads in this order.
            let mut select = Select::new(
                "SELECT first, run FROM search_words CROSS JOIN search_runs ON position = search_words.rowid WHERE",
            );
            select.with("search_words.rowid <", before).with("AND search_words MATCH", query('"', "*", " AND "));
            (select, "ORDER BY search_words.rowid DESC LIMIT")
        };
        let select = select.within(scope).narrowed(filter).with(order, i64::try_from(limit)?).sql();
        select.rows(&self.readers).await
    }

    pub(in crate::store) async fn collect_index(&self) -> Result<()> {
        let mut tx = self.begin([lock_key("search")].into(), Flush::Later).await?;
        if !self.is_shared() {
            let delete = "DELETE FROM search_words WHERE rowid IN (
                 SELECT position FROM search_runs WHERE NOT EXISTS (SELECT 1 FROM runs WHERE id = run))";
            sql(delete, &[]).run(&mut tx).await?;
        }
        sql("DELETE FROM search_runs WHERE NOT EXISTS (SELECT 1 FROM runs WHERE id = run)", &[]).run(&mut tx).await?;
        Ok(tx.commit().await?)
    }
}
