//! Filters and keyset pagination for lists. A page starts after a given row, so new rows do not shift it.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine as _};
use sqlx::Row;
use sqlx::any::AnyRow;

use crate::model::{PullNumber, StateId, Subject};
use crate::store::sql::sql;
use crate::store::{Store, storable};

/// A row's sort key: its time, its position among rows of the same time, and its id.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cursor(pub i64, pub i64, pub String);

/// Each list uses only the fields that apply to its rows.
#[derive(Debug, Clone, Default)]
pub struct Filter {
    /// `owner/name` or `forge/owner/name`, in lower case.
    pub repository: Option<String>,
    pub pull: Option<PullNumber>,
    /// Only the runs that this subject's report still needs.
    pub subject: Option<Subject>,
    pub environment: Option<StateId>,
    pub project: Option<String>,
    /// An environment's phase.
    pub state: Option<String>,
    /// `queued`, `running` or `finished`.
    pub stage: Option<String>,
    pub after: Option<Cursor>,
    pub limit: usize,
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

/// One page of `$rows`, newest first. Those have the columns `at`, `place`, `key`, `subject` and
/// `address`, and may use `$8`, the stage.
macro_rules! page_of {
    ($rows:expr) => {
        concat!(
            "WITH named AS MATERIALIZED (
                 SELECT repo || '/' AS start FROM repos WHERE $1 IN (lower(path), lower(forge || '/' || path)))
             SELECT * FROM (",
            $rows,
            ") AS listed
             WHERE ($1 = '' OR EXISTS (SELECT 1 FROM named WHERE substr(subject, 1, length(start)) = start))
                 AND subject LIKE $2 ESCAPE '!' AND $3 IN ('', address) AND (at, place, key) < ($4, $5, $6)
             ORDER BY at DESC, place DESC, key DESC LIMIT $7"
        )
    };
}
pub(super) use page_of;

impl Store {
    pub(super) async fn page<T>(
        &self,
        select: &'static str,
        filter: &Filter,
        read: impl Fn(&AnyRow) -> Result<T>,
    ) -> Result<Paged<T>> {
        let (subjects, stage) = match (&filter.subject, filter.pull) {
            (Some(subject), _) => (literal(&subject.to_string()), Some("needed")),
            (None, Some(number)) => (format!("%/pull/{number}"), filter.stage.as_deref()),
            (None, None) => ("%".to_owned(), filter.stage.as_deref()),
        };
        let Cursor(at, place, key) = filter.after.clone().unwrap_or(Cursor(i64::MAX, 0, String::new()));
        let repository = storable(filter.repository.as_deref().unwrap_or_default());
        let address = storable(filter.environment.as_ref().map_or("", |state_id| &state_id.0));
        let limit = i64::try_from(filter.limit + 1)?;
        let stage = stage.unwrap_or_default();
        let select =
            sql(select, &[&repository, &storable(&subjects), &address, &at, &place, &storable(&key), &limit, &stage]);
        let rows = select.fetch(&self.readers).await?;
        let placed =
            |row: &AnyRow| Ok((Cursor(row.try_get("at")?, row.try_get("place")?, row.try_get("key")?), read(row)?));
        Ok(Paged::cut(rows.iter().map(placed).collect::<Result<Vec<_>>>()?, filter.limit))
    }
}

/// Escapes the wildcards of `LIKE`.
fn literal(text: &str) -> String {
    text.replace('!', "!!").replace('%', "!%").replace('_', "!_")
}
