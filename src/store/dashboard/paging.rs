//! Filters and keyset pagination for lists. A page starts after a given row, so new rows do not shift it.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine as _};
use sqlx::Row;
use sqlx::any::AnyRow;

use crate::model::{PullNumber, RepoKey, StateId, Subject};
use crate::store::sql::Select;
use crate::store::{Store, storable};

/// A row's sort key: its time, its position among rows of the same time, and its id.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cursor(pub i64, pub i64, pub String);

/// The repositories whose rows a list may have.
#[derive(Debug, Clone)]
pub enum Scope {
    All,
    Only(BTreeSet<RepoKey>),
}

/// Each list uses only the fields that apply to its rows.
#[derive(Debug, Clone, Default)]
pub struct Filter {
    /// `forge/owner/name`, or its end from any slash on. In lower case.
    pub repository: Option<String>,
    pub pull: Option<PullNumber>,
    pub subject: Option<Subject>,
    pub environment: Option<StateId>,
    /// In lower case, as are `person` and `text`.
    pub project: Option<String>,
    /// A login, `rule` or `operator`.
    pub person: Option<String>,
    /// What was typed in a search box.
    pub text: Option<String>,
    /// An environment's phase.
    pub state: Option<String>,
    /// `queued`, `running` or `finished`.
    pub stage: Option<String>,
    pub after: Option<Cursor>,
    pub limit: usize,
}

impl Scope {
    pub fn has(&self, repo: &RepoKey) -> bool {
        match self {
            Self::All => true,
            Self::Only(repos) => repos.contains(repo),
        }
    }
}

impl Select {
    /// For rows with the column `repo`.
    pub fn within(&mut self, scope: &Scope) -> &mut Self {
        match scope {
            Scope::All => self,
            Scope::Only(repos) => self.among("repo", repos.iter().map(ToString::to_string)),
        }
    }

    /// For rows with the columns `subject` and `address`.
    pub(super) fn narrowed(&mut self, filter: &Filter) -> &mut Self {
        self.with_any("AND subject =", filter.subject.as_ref().map(|subject| storable(&subject.to_string())))
            .with_any("AND subject LIKE", filter.pull.map(|number| format!("%/pull/{number}")))
            .with_any("AND address =", filter.environment.as_ref().map(|state_id| storable(&state_id.0)))
    }
}

pub struct Paged<T> {
    pub rows: Vec<T>,
    /// `None` on the last page.
    pub next: Option<Cursor>,
}

impl<T> Paged<T> {
    /// Takes the first `limit` rows. One more row shows that there is a next page.
    pub fn cut(rows: impl IntoIterator<Item = (Cursor, T)>, limit: usize) -> Self {
        let mut all = rows.into_iter();
        let (mut cursors, rows): (Vec<_>, Vec<_>) = all.by_ref().take(limit).unzip();
        Self { rows, next: all.next().and_then(|_| cursors.pop()) }
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&BASE64_URL_SAFE_NO_PAD.encode(format!("{} {} {}", self.0, self.1, self.2)))
    }
}

impl FromStr for Cursor {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(text)?)?;
        let [at, place, key] = text.splitn(3, ' ').collect::<Vec<_>>().try_into().ok().context("a part is missing")?;
        Ok(Self(at.parse()?, place.parse()?, key.to_owned()))
    }
}

/// The start of a list of `$rows`, which have the columns `at`, `place`, `key`, `repo`, `subject` and `address`.
macro_rules! list_of {
    ($rows:expr) => {
        $crate::store::sql::Select::new(concat!("SELECT * FROM (", $rows, ") AS listed WHERE 1 = 1"))
    };
}
pub(super) use list_of;

impl Store {
    /// One page of a [`list_of`], in descending order.
    pub(super) async fn page<T>(
        &self,
        select: &mut Select,
        (scope, filter): (&Scope, &Filter),
        read: impl Fn(&AnyRow) -> Result<T>,
    ) -> Result<Paged<T>> {
        if let Some(Cursor(at, place, key)) = &filter.after {
            select.with("AND (at, place, key) < (", *at).with(",", *place).with(",", storable(key)).then(")");
        }
        let limit = i64::try_from(filter.limit + 1)?;
        let select = select.within(scope).narrowed(filter).with("ORDER BY at DESC, place DESC, key DESC LIMIT", limit);
        let rows = select.sql().fetch(&self.readers).await?;
        let placed =
            |row: &AnyRow| Ok((Cursor(row.try_get("at")?, row.try_get("place")?, row.try_get("key")?), read(row)?));
        Ok(Paged::cut(rows.iter().map(placed).collect::<Result<Vec<_>>>()?, filter.limit))
    }
}
