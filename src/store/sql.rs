//! One statement with its parameters, and the ways to run it.

use anyhow::{Result, ensure};
use sqlx::any::{AnyArguments, AnyRow};
use sqlx::{Any, AnyConnection, Decode, Encode, Executor, FromRow, Row, Type};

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
