//! Large values: sources, bundles, plan JSON and logs.

use std::collections::BTreeSet;
use std::io::{Read, Write};

use anyhow::{Context, Result};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use jiff::Timestamp;

use super::database::Flush;
use super::sql::sql;
use super::{Store, Tx, now};
use crate::model::{BlobId, Period};

/// A source is stored before its run is, and the next push often needs the same one.
const SOURCE_RETENTION: Period = Period::seconds(3600);

pub(super) struct Packed {
    id: BlobId,
    keep_until: i64,
    data: Vec<u8>,
}

impl Packed {
    pub(super) async fn insert(&self, tx: &mut Tx) -> Result<()> {
        let insert = "INSERT INTO blobs (id, keep_until, data) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";
        sql(insert, &[&self.id.0, &self.keep_until, &self.data]).run(tx).await
    }
}

impl Store {
    /// Compresses and encrypts a blob, outside any transaction. Without `keep` it lasts only while it is in use.
    pub(super) async fn pack(&self, id: BlobId, bytes: Vec<u8>, keep: Option<Period>) -> Result<Packed> {
        let seal = self.seal.clone();
        let keep_until = keep.map_or(0, |keep| (Timestamp::now() + keep).as_millisecond());
        tokio::task::spawn_blocking(move || {
            let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
            encoder.write_all(&bytes)?;
            Ok(Packed { data: seal.close_bytes(&id.0, &encoder.finish()?)?, id, keep_until })
        })
        .await?
    }

    /// Those of `ids` that are not stored. The others are kept long enough for a new run to use them.
    pub async fn missing_sources(&self, ids: BTreeSet<BlobId>) -> Result<BTreeSet<BlobId>> {
        let mut missing = BTreeSet::new();
        if ids.is_empty() {
            return Ok(missing);
        }
        let keep_until = (Timestamp::now() + SOURCE_RETENTION).as_millisecond();
        let mut tx = self.write([], Flush::Later).await?;
        for id in ids {
            let update = "UPDATE blobs SET keep_until = $2 WHERE id = $1";
            if !sql(update, &[&id.0, &keep_until]).changes(&mut tx).await? {
                missing.insert(id);
            }
        }
        tx.commit().await?;
        Ok(missing)
    }

    /// Does not wait for the disk: the commit of the decision that uses them does.
    pub async fn add_sources(&self, mut archives: Vec<(BlobId, Vec<u8>)>) -> Result<()> {
        if archives.is_empty() {
            return Ok(());
        }
        // Sorted, so that two replicas that add the same sources cannot deadlock.
        archives.sort_by(|(one, _), (other, _)| one.cmp(other));
        let mut packed = Vec::new();
        for (id, archive) in archives {
            packed.push(self.pack(id, archive, Some(SOURCE_RETENTION)).await?);
        }
        let mut tx = self.write([], Flush::Later).await?;
        for source in packed {
            source.insert(&mut tx).await?;
        }
        Ok(tx.commit().await?)
    }

    /// `None` once it has been deleted.
    pub async fn blob(&self, id: &BlobId) -> Result<Option<Vec<u8>>> {
        let select = "SELECT data FROM blobs WHERE id = $1";
        let Some::<Vec<u8>>(sealed) = sql(select, &[&id.0]).value(&self.readers).await? else {
            return Ok(None);
        };
        let (seal, id) = (self.seal.clone(), id.clone());
        tokio::task::spawn_blocking(move || {
            let mut bytes = Vec::new();
            GzDecoder::new(seal.open_bytes(&id.0, &sealed)?.as_slice()).read_to_end(&mut bytes)?;
            Ok(Some(bytes))
        })
        .await?
    }

    pub async fn needed_blob(&self, id: &BlobId) -> Result<Vec<u8>> {
        self.blob(id).await?.with_context(|| format!("the store no longer has {id}"))
    }
}

/// Sets which blobs a run or an environment uses, and deletes those that this leaves unused and expired.
pub(super) async fn set_uses(tx: &mut Tx, holder: &str, blobs: impl IntoIterator<Item = BlobId>) -> Result<()> {
    let former = "DELETE FROM blob_uses WHERE holder = $1 RETURNING blob";
    let former: Vec<String> = sql(former, &[&holder]).values(&mut **tx).await?;
    for blob in blobs {
        let insert = "INSERT INTO blob_uses (holder, blob) VALUES ($1, $2) ON CONFLICT DO NOTHING";
        sql(insert, &[&holder, &blob.0]).run(tx).await?;
    }
    for blob in former {
        let delete = "DELETE FROM blobs WHERE id = $1 AND keep_until < $2
             AND NOT EXISTS (SELECT 1 FROM blob_uses WHERE blob = $1)";
        sql(delete, &[&blob, &now()]).run(tx).await?;
    }
    Ok(())
}
