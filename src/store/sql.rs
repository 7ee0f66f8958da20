//! One statement with its parameters, and the ways to run it.

use anyhow::{Result, ensure};
use sqlx::any::{AnyArguments, AnyRow};
use sqlx::{Any, AnyConnection, AssertSqlSafe, Decode, Encode, Executor, FromRow, Row, Type};

use super::Conflict;
use crate::model::{RepoKey, Subject};

type Query = sqlx::query::Query<'static, Any, AnyArguments>;

#[must_use]
pub(super) struct Sql(Query);

/// `params` are the values of `$1`, `$2` and so on. The schema has no booleans, so give a flag as an `i64`.
pub(super) fn sql(text: &'static str, params: &[&dyn Param]) -> Sql {
    Sql(params.iter().fold(sqlx::query(text), |query, param| param.bind_to(query)))
}

impl Sql {
    pub async fn run(self, on: &mut AnyConnection) -> Result<()> {
        self.changes(on).await.map(drop)
    }

    /// Runs it, and returns whether it changed any row.
    pub async fn changes(self, on: &mut AnyConnection) -> Result<bool> {
        Ok(self.0.execute(on).await?.rows_affected() > 0)
    }

    /// For a write that rests on an earlier read: fails with [`Conflict`] if it changes no row.
    pub async fn must_change(self, on: &mut AnyConnection) -> Result<()> {
        ensure!(self.changes(on).await?, Conflict);
        Ok(())
    }

    pub async fn fetch(self, from: impl Executor<'_, Database = Any>) -> Result<Vec<AnyRow>> {
        Ok(self.0.fetch_all(from).await?)
    }

    pub async fn exists(self, from: impl Executor<'_, Database = Any>) -> Result<bool> {
        Ok(!self.fetch(from).await?.is_empty())
    }

    /// Each row as a tuple.
    pub async fn rows<T: for<'r> FromRow<'r, AnyRow>>(self, from: impl Executor<'_, Database = Any>) -> Result<Vec<T>> {
        self.fetch(from).await?.iter().map(|row| Ok(T::from_row(row)?)).collect()
    }

    /// The first column of each row.
    pub async fn values<T: Column>(self, from: impl Executor<'_, Database = Any>) -> Result<Vec<T>> {
        self.fetch(from).await?.iter().map(|row| Ok(row.try_get(0)?)).collect()
    }

    /// For a statement that finds at most one row.
    pub async fn value<T: Column>(self, from: impl Executor<'_, Database = Any>) -> Result<Option<T>> {
        Ok(self.values(from).await?.pop())
    }
}

/// A statement whose conditions depend on what is asked for. Only constant text goes into its SQL.
pub(super) struct Select {
    text: String,
    params: Vec<Box<dyn Param + Send>>,
}

impl Select {
    /// To be followed by conditions, `text` must end in a `WHERE` clause.
    pub fn new(text: &'static str) -> Self {
        Self { text: text.to_owned(), params: Vec::new() }
    }

    /// Adds `text`, then `value` as a parameter.
    pub fn with(&mut self, text: &'static str, value: impl Param + Send + 'static) -> &mut Self {
        self.params.push(Box::new(value));
        self.text += &format!(" {text} ${}", self.params.len());
        self
    }

    /// The same, if there is a value.
    pub fn with_any(&mut self, text: &'static str, value: Option<impl Param + Send + 'static>) -> &mut Self {
        match value {
            Some(value) => self.with(text, value),
            None => self,
        }
    }

    pub fn then(&mut self, text: &'static str) -> &mut Self {
        self.text += text;
        self
    }

    /// Adds the condition that `column` has one of `values`.
    pub fn among(&mut self, column: &'static str, values: impl IntoIterator<Item = String>) -> &mut Self {
        self.then(" AND ").then(column).then(" IN (NULL");
        values.into_iter().fold(self, |select, value| select.with(",", value)).then(")")
    }

    pub fn sql(&self) -> Sql {
        Sql(self.params.iter().fold(sqlx::query(AssertSqlSafe(self.text.clone())), |query, param| param.bind_to(query)))
    }
}

pub(super) trait Column: for<'r> Decode<'r, Any> + Type<Any> {}

impl<T: for<'r> Decode<'r, Any> + Type<Any>> Column for T {}

pub(super) trait Param: Sync {
    fn bind_to(&self, query: Query) -> Query;
}

impl<'q, T: Encode<'q, Any> + Type<Any> + Sync> Param for T {
    fn bind_to(&self, query: Query) -> Query {
        query.bind(self)
    }
}

impl Param for Subject {
    fn bind_to(&self, query: Query) -> Query {
        query.bind(self.to_string())
    }
}

impl Param for RepoKey {
    fn bind_to(&self, query: Query) -> Query {
        query.bind(self.to_string())
    }
}
