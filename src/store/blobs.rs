//! Large values: sources, bundles, plan JSON and logs.

use std::io::{Read, Write};

use anyhow::{Context, Result};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use jiff::Timestamp;

use super::sql::sql;
use super::{Seal, Store, Tx, now};
use crate::model::{BlobId, Period};

pub(super) struct Packed {
    pub id: BlobId,
    keep_until: i64,
    data: Vec<u8>,
}

impl Packed {
    /// Compresses and encrypts a blob. Without `keep` it lasts only while it is in use.
    pub(super) fn new(seal: &Seal, id: BlobId, bytes: &[u8], keep: Option<Period>) -> Result<Self> {
        let keep_until = keep.map_or(0, |keep| (Timestamp::now() + keep).as_millisecond());
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(bytes)?;
        Ok(Self { data: seal.close_bytes(&id.0, &encoder.finish()?)?, id, keep_until })
    }

    pub(super) async fn insert(&self, tx: &mut Tx) -> Result<()> {
        let insert = "INSERT INTO blobs (id, keep_until, data) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";
        sql(insert, &[&self.id.0, &self.keep_until, &self.data]).run(tx).await
    }
}

impl Store {
    /// Call it outside any transaction.
    pub(super) async fn pack(&self, id: BlobId, bytes: Vec<u8>, keep: Option<Period>) -> Result<Packed> {
        let seal = self.seal.clone();
        tokio::task::spawn_blocking(move || Packed::new(&seal, id, &bytes, keep)).await?
    }

    /// `None` once it has been deleted. For a source, use [`Self::source`].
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

/// Sets which blobs a run, an environment or a source uses, and deletes those that this leaves unused and expired.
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
