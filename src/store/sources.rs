//! Source archives, which can be far larger than the memory that the service should take.
//!
//! A small one is one blob. A large one is cut where its content says, so a file that two commits share gives the same
//! parts in both. Its own blob then only lists them, and uses them for as long as it is stored.

use std::collections::BTreeSet;
use std::io::{self, Read, Seek, SeekFrom, Write};

use anyhow::Result;
use fastcdc::v2020::FastCDC;
use jiff::Timestamp;
use sha2::{Digest, Sha256};
use tokio::runtime::Handle;

use super::Store;
use super::blobs::{Packed, set_uses};
use super::database::Flush;
use super::sql::sql;
use crate::model::{ArchiveReader, BlobId, Period, SourceArchive};
use crate::runtime::retrying;

/// A source is stored before its run is, and the next push often needs the same one.
const RETENTION: Period = Period::seconds(3600);
const LARGEST_PART: usize = 1 << 20;

/// Each with the offset at which it ends.
type Parts = Vec<(BlobId, u64)>;

impl Store {
    /// Those of `ids` that are not stored. The others are kept long enough for a new run to use them.
    pub async fn missing_sources(&self, ids: BTreeSet<BlobId>) -> Result<BTreeSet<BlobId>> {
        let mut missing = BTreeSet::new();
        if ids.is_empty() {
            return Ok(missing);
        }
        let keep_until = (Timestamp::now() + RETENTION).as_millisecond();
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
    async fn add_sources(&self, mut sources: Vec<(Packed, Vec<BlobId>)>) -> Result<()> {
        if sources.is_empty() {
            return Ok(());
        }
        // Sorted, so that two replicas that add the same sources cannot deadlock.
        sources.sort_by(|(one, _), (other, _)| one.id.cmp(&other.id));
        let mut tx = self.write([], Flush::Later).await?;
        for (source, parts) in sources {
            source.insert(&mut tx).await?;
            if !parts.is_empty() {
                set_uses(&mut tx, &source.id.0, parts).await?;
            }
        }
        Ok(tx.commit().await?)
    }

    /// `None` if it is not stored. Read it on a thread that may block.
    pub async fn source(&self, id: &BlobId) -> Result<Option<Box<dyn SourceArchive>>> {
        let select = "SELECT blob FROM blob_uses WHERE holder = $1 LIMIT 1";
        let Some(bytes) = self.blob(id).await? else { return Ok(None) };
        Ok(Some(match sql(select, &[&id.0]).exists(&self.readers).await? {
            true => Box::new(InParts {
                store: self.clone(),
                runtime: Handle::current(),
                parts: serde_json::from_slice(&bytes)?,
            }),
            false => Box::new(bytes),
        }))
    }
}

/// Stores archives one after another: write one, and `end` it. For a thread that may block.
pub struct SourceWriter {
    store: Store,
    runtime: Handle,
    /// The end of the archive so far, and what came before that.
    rest: Vec<u8>,
    parts: Parts,
    /// Finished archives, which share a transaction.
    batch: Vec<(Packed, Vec<BlobId>)>,
    batch_size: usize,
}

impl SourceWriter {
    pub fn new(store: &Store) -> Self {
        let (store, runtime) = (store.clone(), Handle::current());
        Self { store, runtime, rest: Vec::new(), parts: Parts::default(), batch: Vec::new(), batch_size: 0 }
    }

    /// Without an id the archive is given up. Its parts, if it has any yet, expire by themselves.
    pub fn end(&mut self, id: Option<&BlobId>) -> Result<()> {
        if let Some(id) = id {
            if !self.parts.is_empty() {
                self.cut(0)?;
                self.rest = serde_json::to_vec(&self.parts)?;
            }
            let packed = Packed::new(&self.store.seal, id.clone(), &self.rest, Some(RETENTION))?;
            self.batch.push((packed, self.parts.drain(..).map(|(id, _)| id).collect()));
            self.batch_size += self.rest.len();
        }
        (self.rest, self.parts) = Default::default();
        if self.batch_size > LARGEST_PART { self.commit() } else { Ok(()) }
    }

    pub fn commit(&mut self) -> Result<()> {
        self.batch_size = 0;
        self.runtime.block_on(self.store.add_sources(std::mem::take(&mut self.batch)))
    }

    /// Stores parts until no more than `left` bytes are left.
    fn cut(&mut self, left: usize) -> Result<()> {
        while self.rest.len() > left {
            let cutter = FastCDC::new(&self.rest, LARGEST_PART / 4, LARGEST_PART / 2, LARGEST_PART);
            let part = &self.rest[..cutter.cut(0, self.rest.len()).1];
            let id = BlobId(format!("part/{}", hex::encode(Sha256::digest(part))));
            if !self.runtime.block_on(self.store.missing_sources([id.clone()].into()))?.is_empty() {
                let packed = Packed::new(&self.store.seal, id.clone(), part, Some(RETENTION))?;
                self.runtime.block_on(self.store.add_sources(vec![(packed, Vec::new())]))?;
            }
            let start = self.parts.last().map_or(0, |(_, end)| *end);
            self.parts.push((id, start + part.len() as u64));
            self.rest.drain(..part.len());
        }
        Ok(())
    }
}

impl Write for SourceWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.rest.extend_from_slice(bytes);
        self.cut(LARGEST_PART).map_err(io::Error::other)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct InParts {
    store: Store,
    runtime: Handle,
    parts: Parts,
}

struct PartReader<'a> {
    source: &'a InParts,
    position: u64,
    /// The part that was last read, and where it starts.
    part: (u64, Vec<u8>),
}

impl SourceArchive for InParts {
    fn size(&self) -> u64 {
        self.parts.last().map_or(0, |(_, end)| *end)
    }

    fn open(&self) -> Box<dyn ArchiveReader + '_> {
        Box::new(PartReader { source: self, position: 0, part: Default::default() })
    }
}

impl Read for PartReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let InParts { store, runtime, parts } = self.source;
        if self.position >= self.part.0 + self.part.1.len() as u64 {
            let Some((id, end)) = parts.get(parts.partition_point(|(_, end)| *end <= self.position)) else {
                return Ok(0);
            };
            let bytes =
                runtime.block_on(retrying("read the source", || store.needed_blob(id))).map_err(io::Error::other)?;
            self.part = (end - bytes.len() as u64, bytes);
        }
        let count = (&self.part.1[(self.position - self.part.0) as usize..]).read(buffer)?;
        self.position += count as u64;
        Ok(count)
    }
}

impl Seek for PartReader<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let SeekFrom::Current(ahead @ 0..) = to else { return Err(io::ErrorKind::Unsupported.into()) };
        self.position += ahead.cast_unsigned();
        Ok(self.position)
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngCore, SeedableRng};

    use super::*;
    use crate::runtime::blocking;

    async fn stored_bytes(store: &Store) -> i64 {
        let select = sql("SELECT COALESCE(SUM(length(data)), 0) FROM blobs", &[]);
        select.value(&store.readers).await.unwrap().unwrap()
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn what_two_sources_share_is_stored_once_and_stays_as_long_as_either() {
        let dir = tempfile::tempdir().unwrap();
        let store = Store::open(dir.path(), None).await.unwrap().upgraded().await.unwrap();
        let mut large = vec![0; 3 * LARGEST_PART];
        rand::rngs::StdRng::seed_from_u64(1).fill_bytes(&mut large);
        let sources =
            [("source/a", large.clone()), ("source/b", [b"shifted", &large[..]].concat()), ("source/c", b"{}".into())];
        let (mut writer, written) = (SourceWriter::new(&store), sources.clone());
        let write = move || {
            for (id, bytes) in written {
                bytes.chunks(100_000).try_for_each(|piece| writer.write_all(piece))?;
                writer.end(Some(&BlobId(id.into())))?;
            }
            writer.commit()
        };
        blocking(write).await.unwrap();
        assert!(stored_bytes(&store).await < large.len() as i64 * 3 / 2);

        let expire = "UPDATE blobs SET keep_until = 0 WHERE id NOT IN ('source/b', 'source/c')";
        store.execute(sql(expire, &[])).await.unwrap();
        store.collect(Period::days(1)).await.unwrap();
        assert!(store.source(&BlobId("source/a".into())).await.unwrap().is_none());
        for (id, bytes) in &sources[1..] {
            let source = store.source(&BlobId((*id).into())).await.unwrap().unwrap();
            assert_eq!(source.size(), bytes.len() as u64);
            let mut read = Vec::new();
            tokio::task::block_in_place(|| source.open().read_to_end(&mut read)).unwrap();
            assert!(read == *bytes);
            let (mut reader, mut last) = (source.open(), [0]);
            reader.seek_relative(bytes.len() as i64 - 1).unwrap();
            tokio::task::block_in_place(|| reader.read_exact(&mut last)).unwrap();
            assert_eq!(last.last(), bytes.last());
        }
        store.execute(sql("UPDATE blobs SET keep_until = 0", &[])).await.unwrap();
        store.collect(Period::days(1)).await.unwrap();
        assert_eq!(stored_bytes(&store).await, 0);
    }
}
