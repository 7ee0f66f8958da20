//! Downloads one version of an engine, and installs it only if it matches the checksums that its makers signed.

use std::fs::{File, Permissions};
use std::io::{self, Read, Seek, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use reqwest::{Client, StatusCode};
use sha2::{Digest, Sha256};
use tokio::runtime::Handle;

use super::releases::Releases;
use super::signature;
use crate::config::ReleaseSource;
use crate::model::{Constraint, Engine, Version};

const CONNECT_LIMIT: Duration = Duration::from_secs(20);
const TIME_LIMIT: Duration = Duration::from_secs(10 * 60);
const TEXT_LIMIT: u64 = 32 << 20;
/// Of the archive, and of the program in it.
const PROGRAM_LIMIT: u64 = 512 << 20;

struct Download<'a> {
    releases: Releases<'a>,
    client: Client,
}

/// Installs the newest release that meets the constraint under `dir`, unless it is there. Call it where it may block.
pub fn install(
    source: &ReleaseSource,
    kind: Engine,
    constraint: &Constraint,
    dir: &Path,
) -> Result<(Version, PathBuf)> {
    let client = Client::builder().user_agent("furrow").connect_timeout(CONNECT_LIMIT).timeout(TIME_LIMIT).build()?;
    let download = Download { releases: Releases { kind, source }, client };
    let version = constraint.exact().map_or_else(|| download.newest(constraint), Ok)?;
    let name = format!("{kind}-{version}");
    let program = dir.join(&name).join(kind.to_string());
    std::fs::create_dir_all(dir)?;
    // Runs that need one version at once wait for one download.
    let lock = File::create(dir.join(format!("{name}.lock")))?;
    lock.lock()?;
    if !program.exists() {
        download
            .release(version, dir, &program)
            .with_context(|| format!("{} {version} was not installed", kind.title()))?;
        tracing::info!("downloaded {} {version}", kind.title());
    }
    Ok((version, program))
}

impl Download<'_> {
    fn newest(&self, constraint: &Constraint) -> Result<Version> {
        let (kind, url) = (self.releases.kind, self.releases.index_url());
        let index = self.text(&url)?.and_then(|json| serde_json::from_slice(&json).ok());
        let index =
            index.with_context(|| format!("{url} is not a list of releases; check `downloads` in the server file"))?;
        let versions = self.releases.versions_in(&index).into_iter();
        versions
            .filter(|version| constraint.allows(*version) && *version >= kind.oldest())
            .max()
            .with_context(|| format!("no release of {} meets `{constraint}`; {}", kind.title(), self.other_kind_hint()))
    }

    fn release(&self, version: Version, dir: &Path, program: &Path) -> Result<()> {
        let release = self.releases.release(version);
        let url = |name: &str| format!("{}/{name}", release.dir_url);
        let Some(checksums) = self.text(&url(&release.checksums))? else {
            bail!("there is no such release at {}; {}", release.dir_url, self.other_kind_hint());
        };
        let untrusted = "the operator should check the mirror and `signing_key` under `downloads` in the server file";
        let signed =
            self.text(&url(&release.signature))?.with_context(|| format!("it has no signature; {untrusted}"))?;
        let (key, fingerprint) = self.signing_key()?;
        if let Err(error) = signature::verify(&key, fingerprint, &signed, &checksums) {
            bail!("{error}; {untrusted}");
        }
        let checksums = String::from_utf8_lossy(&checksums);
        let mut lines = checksums.lines().filter_map(|line| line.split_once(' '));
        let listed = lines.find(|(_, name)| name.trim().trim_start_matches('*') == release.archive);
        let (expected, _) =
            listed.with_context(|| format!("it has no {}; ask for another version", release.archive))?;

        let (mut archive, mut hash) = (tempfile::tempfile_in(dir)?, Sha256::new());
        let is_there = self.get(&url(&release.archive), PROGRAM_LIMIT, |chunk| {
            hash.update(chunk);
            archive.write_all(chunk)
        })?;
        ensure!(is_there, "there is no {}; {untrusted}", url(&release.archive));
        ensure!(
            hex::encode(hash.finalize()) == expected,
            "the archive does not match its signed checksum; {untrusted}"
        );
        archive.rewind()?;
        unpack(archive, &self.releases.kind.to_string(), program)
    }

    /// The operator's key is trusted as it is. The makers' is fetched, so it must have their fingerprint.
    fn signing_key(&self) -> Result<(Vec<u8>, Option<&'static str>)> {
        if let Some(key) = &self.releases.source.signing_key {
            return Ok((key.clone(), None));
        }
        let (url, fingerprint) = self.releases.makers_key();
        let remedy = "the operator can save it as a file, and name that as `signing_key` under `downloads`";
        Ok((self.text(url).ok().flatten().with_context(|| format!("cannot fetch {url}; {remedy}"))?, Some(fingerprint)))
    }

    fn other_kind_hint(&self) -> String {
        let other = if self.releases.kind == Engine::Tofu { Engine::Terraform } else { Engine::Tofu };
        format!("ask for a released version, or set `engine` to `{other}` if it is one of {}", other.title())
    }

    /// `None` if there is no such file.
    fn text(&self, url: &str) -> Result<Option<Vec<u8>>> {
        let mut bytes = Vec::new();
        Ok(self.get(url, TEXT_LIMIT, |chunk| bytes.write_all(chunk))?.then_some(bytes))
    }

    /// Returns whether there is such a file.
    fn get(&self, url: &str, limit: u64, mut take: impl FnMut(&[u8]) -> io::Result<()>) -> Result<bool> {
        let failed = |error: reqwest::Error| {
            let remedy =
                "try again, or have the operator add this version to `engines` or name a mirror in `downloads`";
            anyhow::anyhow!("cannot fetch {url} ({:#}); {remedy}", anyhow::Error::new(error.without_url()))
        };
        Handle::current().block_on(async {
            let response = self.client.get(url).send().await.map_err(failed)?;
            if response.status() == StatusCode::NOT_FOUND {
                return Ok(false);
            }
            let (mut response, mut size) = (response.error_for_status().map_err(failed)?, 0);
            while let Some(chunk) = response.chunk().await.map_err(failed)? {
                size += chunk.len() as u64;
                ensure!(size <= limit, "{url} is over the limit of {} MB", limit >> 20);
                take(&chunk)?;
            }
            Ok(true)
        })
    }
}

/// The program appears whole, or not at all.
fn unpack(archive: File, name: &str, program: &Path) -> Result<()> {
    let mut archive = zip::ZipArchive::new(archive)?;
    let file = archive.by_name(name).with_context(|| format!("the archive has no `{name}`"))?;
    let dir = program.parent().unwrap_or(program);
    std::fs::create_dir_all(dir)?;
    let mut draft = tempfile::Builder::new().permissions(Permissions::from_mode(0o755)).tempfile_in(dir)?;
    let size = io::copy(&mut file.take(PROGRAM_LIMIT + 1), &mut draft)?;
    ensure!(size <= PROGRAM_LIMIT, "the program is over the limit of {} MB", PROGRAM_LIMIT >> 20);
    draft.as_file().sync_all()?;
    Ok(draft.into_temp_path().persist(program)?)
}
