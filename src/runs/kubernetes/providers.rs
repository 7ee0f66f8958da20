//! The providers that pods have downloaded, on this replica's disk, so that the next pod gets them from here.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, ensure};
use axum::body::Body;
use futures_util::TryStreamExt;
use parking_lot::Mutex;
use tokio::fs::File;
use tokio::io::AsyncWriteExt;

use crate::runner::{NEWEST, NEWEST_LIFE, PROVIDERS_DIR, check_space};

const SIZE_LIMIT: u64 = 4 << 30;
/// How long other pods wait for the one that downloads a provider. It may have died, or sent it to another replica.
const DOWNLOAD_TIME: Duration = Duration::from_secs(90);

/// The entries that some pod has been told to download, and since when.
static DOWNLOADS: Mutex<BTreeMap<PathBuf, Instant>> = Mutex::new(BTreeMap::new());

/// One package, or the newest version for one constraint.
pub struct SharedProvider(PathBuf);

pub enum ProviderEntry {
    Ready(File),
    /// Another pod is downloading it.
    Awaited,
    /// The pod that asked is to download it.
    Missing,
}

impl SharedProvider {
    /// It is as deep in the provider cache as a local run's package, and is collected like one.
    pub fn new(data_dir: &Path, name: &str) -> Result<Self> {
        let digest = name.strip_prefix(NEWEST).unwrap_or(name);
        ensure!((1..=64).contains(&digest.len()) && hex::decode(digest).is_ok(), "that is not the name of a provider");
        Ok(Self(data_dir.join(PROVIDERS_DIR).join("pods/packages").join(name)))
    }

    pub fn get(&self) -> Result<ProviderEntry> {
        let mut downloads = DOWNLOADS.lock();
        downloads.retain(|_, since| since.elapsed() < DOWNLOAD_TIME);
        if let Ok(file) = std::fs::File::open(&self.0) {
            if !self.0.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(NEWEST.as_bytes())) {
                file.set_modified(SystemTime::now())?;
            }
            if file.metadata()?.modified()?.elapsed().unwrap_or_default() < NEWEST_LIFE {
                return Ok(ProviderEntry::Ready(file.into()));
            }
        }
        if downloads.contains_key(&self.0) {
            return Ok(ProviderEntry::Awaited);
        }
        downloads.insert(self.0.clone(), Instant::now());
        Ok(ProviderEntry::Missing)
    }

    pub async fn put(&self, body: Body) -> Result<()> {
        let dir = self.0.parent().unwrap_or(&self.0);
        std::fs::create_dir_all(dir)?;
        check_space(dir)?;
        let (file, draft) = tempfile::NamedTempFile::new_in(dir)?.into_parts();
        let (mut file, mut chunks, mut size) = (File::from(file), body.into_data_stream(), 0);
        while let Some(chunk) = chunks.try_next().await? {
            size += chunk.len() as u64;
            ensure!(size <= SIZE_LIMIT, "the provider is over the limit of {} GB", SIZE_LIMIT >> 30);
            file.write_all(&chunk).await?;
        }
        file.flush().await?;
        file.sync_all().await?;
        draft.persist(&self.0)?;
        self.release();
        Ok(())
    }

    /// Lets the next pod that asks download it.
    pub fn release(&self) {
        DOWNLOADS.lock().remove(&self.0);
    }
}
