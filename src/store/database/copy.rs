//! Copies a SQLite store into PostgreSQL, row by row, and verifies the copy before it commits it.

use anyhow::{Result, bail, ensure};
use futures_util::TryStreamExt;
use secrecy::SecretString;
use sha2::{Digest, Sha256};
use sqlx::any::AnyRow;
use sqlx::{AssertSqlSafe, Row};

use super::{Flush, lock_key};
use crate::store::sql::sql;
use crate::store::{Seal, Store, Tx, storable};

/// Its names come from furrow's own schema, so they are safe in SQL.
struct Table {
    name: String,
    /// Each column's name and PostgreSQL type.
    columns: Vec<(String, String)>,
}

#[derive(Debug)]
enum Cell {
    Number(Option<i64>),
    Text(Option<String>),
    Bytes(Option<Vec<u8>>),
}

/// Equal for the same rows in any order.
#[derive(Default, PartialEq)]
struct Checksum {
    rows: u64,
    sum: u128,
}

impl Store {
    pub fn has_key(&self, key: &SecretString) -> bool {
        let sealed = Seal::new(key).and_then(|seal| seal.close_bytes("probe", b""));
        sealed.is_ok_and(|sealed| self.seal.open_bytes("probe", &sealed).is_ok())
    }

    /// Returns how many rows the copy has. Safe to repeat: a target that has the same rows is left as it is.
    pub async fn copy_into(&self, target: &Self) -> Result<u64> {
        let mut from = self.read().await?;
        let mut to = target.begin([lock_key("schema")].into(), Flush::Now).await?;
        sqlx::raw_sql("SET LOCAL idle_in_transaction_session_timeout = 0").execute(&mut *to).await?;
        let tables = tables(&mut from, &mut to).await?;
        let mut is_empty = true;
        for table in &tables {
            let lock = format!("LOCK TABLE {} IN EXCLUSIVE MODE", table.name);
            sqlx::raw_sql(AssertSqlSafe(lock)).execute(&mut *to).await?;
            let any = sqlx::query(AssertSqlSafe(format!("SELECT 1 FROM {} LIMIT 1", table.name)));
            is_empty &= any.fetch_optional(&mut *to).await?.is_none();
        }
        let mut rows = 0;
        for table in &tables {
            if is_empty {
                table.copy(&mut from, &mut to).await?;
            }
            let (original, copy) = (table.checksum(&mut from).await?, table.checksum(&mut to).await?);
            ensure!(is_empty || original == copy, "the PostgreSQL database holds a store already; name an empty one");
            ensure!(original == copy, "the copy of the table `{}` differs, so the copy was rolled back", table.name);
            rows += copy.rows;
        }
        to.commit().await?;
        Ok(rows)
    }

    /// The subjects with a running run that may change a state. Its result is only in this machine's files.
    pub async fn writing_subjects(&self) -> Result<Vec<String>> {
        let select = "SELECT DISTINCT subject FROM runs WHERE status = 'running' AND writes = 1";
        sql(select, &[]).values(&self.readers).await
    }
}

async fn tables(from: &mut Tx, to: &mut Tx) -> Result<Vec<Table>> {
    // The service makes the search index again.
    let select = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT IN ('store', '_sqlx_migrations')
         AND name NOT LIKE 'sqlite%' AND name NOT LIKE 'search%' ORDER BY name";
    let names: Vec<String> = sql(select, &[]).values(&mut **from).await?;
    let mut tables = Vec::new();
    for name in names {
        let select = "SELECT CAST(column_name AS TEXT), CAST(data_type AS TEXT) FROM information_schema.columns
             WHERE table_schema = current_schema() AND table_name = $1 ORDER BY ordinal_position";
        let columns = sql(select, &[&name]).rows(&mut **to).await?;
        if !columns.is_empty() {
            tables.push(Table { name, columns });
        }
    }
    Ok(tables)
}

impl Table {
    fn select(&self) -> AssertSqlSafe<String> {
        let names: Vec<&str> = self.columns.iter().map(|(name, _)| name.as_str()).collect();
        AssertSqlSafe(format!("SELECT {} FROM {}", names.join(", "), self.name))
    }

    fn cells(&self, row: &AnyRow) -> Result<Vec<Cell>> {
        let cell = |(index, (_, kind)): (usize, &(String, String))| {
            Ok(match kind.as_str() {
                "bigint" => Cell::Number(row.try_get(index)?),
                "text" => Cell::Text(row.try_get::<Option<String>, _>(index)?.as_deref().map(storable)),
                "bytea" => Cell::Bytes(row.try_get(index)?),
                other => bail!("the table `{}` has a column of the unsupported type {other}", self.name),
            })
        };
        self.columns.iter().enumerate().map(cell).collect()
    }

    async fn copy(&self, from: &mut Tx, to: &mut Tx) -> Result<()> {
        let places: Vec<String> = (1..=self.columns.len()).map(|place| format!("${place}")).collect();
        let statement = format!("INSERT INTO {} VALUES ({})", self.name, places.join(", "));
        let mut rows = sqlx::query(self.select()).fetch(&mut **from);
        while let Some(row) = rows.try_next().await? {
            let empty = sqlx::query(AssertSqlSafe(statement.clone()));
            let insert = self.cells(&row)?.into_iter().fold(empty, |insert, cell| match cell {
                Cell::Number(value) => insert.bind(value),
                Cell::Text(value) => insert.bind(value),
                Cell::Bytes(value) => insert.bind(value),
            });
            insert.execute(&mut **to).await?;
        }
        Ok(())
    }

    async fn checksum(&self, tx: &mut Tx) -> Result<Checksum> {
        let mut checksum = Checksum::default();
        let mut rows = sqlx::query(self.select()).fetch(&mut **tx);
        while let Some(row) = rows.try_next().await? {
            let mut hash = Sha256::new();
            for cell in self.cells(&row)? {
                match cell {
                    Cell::Bytes(Some(bytes)) => hash.update(Sha256::digest(bytes)),
                    small => hash.update(format!("{small:?}")),
                }
            }
            let digest = hash.finalize();
            checksum.rows += 1;
            checksum.sum = checksum.sum.wrapping_add(u128::from_be_bytes(std::array::from_fn(|at| digest[at])));
        }
        Ok(checksum)
    }
}
