//! The provider cache: each version is downloaded once, and runs can only read it.
//!
//! A pull request's own `init` never writes here. A missing provider is fetched by an `init` in an empty directory,
//! which gets only the provider's address and version from the pull request. The run then gets a symlink, and its
//! engine checks the package against the lock file.

pub mod shared;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::process::Command;

use super::lock_file::{self, Locked, Locks};
use super::needs::Needs;
use crate::model::{Digest, Engine};
use crate::runner::files::{age, entries, is_real_dir, link, read_json, remove_tree, write_atomically};
use crate::runner::job::ProviderCache;
use crate::runner::session::Runner;
use crate::runner::tool;

pub const DIR: &str = "providers";
/// The directory for downloads in progress. No run can read it.
pub const INCOMING: &str = "incoming";
pub const INSTALLED: &str = ".terraform/providers";
/// The extension of the [`PackageInfo`] file beside a version's directory. Its modification time is that of the last
/// use.
pub const INFO_EXTENSION: &str = "label";
/// How long furrow remembers which version is the newest that meets a constraint.
pub const NEWEST_LIFE: Duration = Duration::from_secs(60 * 60);
const LOCK_POLL: Duration = Duration::from_millis(20);

#[derive(Serialize, Deserialize)]
struct PackageInfo {
    version: String,
    platform: String,
    /// This package's own `h1:`, and the `zh:` of each platform's archive.
    hashes: BTreeSet<String>,
}

#[derive(Debug, PartialEq)]
enum Wanted {
    Version(String),
    Newest(String),
}

/// Links the providers that the root needs into its checkout. The engine installs any other itself.
pub async fn link_cached(runner: &mut Runner<'_>, needs: &Needs) -> Result<()> {
    let (root, cache) = (&runner.job.dir, &runner.job.init.cache);
    if cache.is_bypassed || root.join("terraform.d").exists() {
        return Ok(());
    }
    let Some(before) = runner.sandboxed(|| Ok(lock_file::read(root)))? else { return Ok(()) };
    let (mut locks, mut links) = (before.clone(), Vec::new());
    for (address, wanted) in wanted(needs, &before, &cache.registry) {
        let Some(info) = cache.get(runner, &address, &wanted).await? else { continue };
        let locked = locks
            .entry(address.clone())
            .or_insert_with(|| Locked { version: info.version.clone(), ..Locked::default() });
        if accept(locked, &info.hashes) {
            let package = cache.provider_dir(&address).join(&info.version);
            links.push((info.path_in(&root.join(INSTALLED), &address), package));
        }
    }
    runner.sandboxed(|| {
        links.iter().try_for_each(|(path, package)| link(package, path))?;
        if locks == before { Ok(()) } else { lock_file::write(root, &locks) }
    })
}

fn wanted(needs: &Needs, locks: &Locks, registry: &str) -> Vec<(String, Wanted)> {
    let mut required: BTreeMap<String, Vec<&str>> = BTreeMap::new();
    for (source, constraints) in &needs.providers {
        let address = match source.matches('/').count() {
            0 => format!("{registry}/hashicorp/{source}"),
            1 => format!("{registry}/{source}"),
            _ => source.clone(),
        };
        required.entry(address).or_default().extend(constraints.iter().map(String::as_str));
    }
    let locked = locks
        .iter()
        .filter(|(address, locked)| (needs.unsure || required.contains_key(*address)) && is_path_safe(&locked.version));
    let mut wanted: Vec<_> =
        locked.map(|(address, locked)| (address.clone(), Wanted::Version(locked.version.clone()))).collect();
    for (address, constraints) in required.iter().filter(|(address, _)| !needs.unsure && !locks.contains_key(*address))
    {
        // For HashiCorp's providers only, OpenTofu uses the version that Terraform locked.
        let name = address.strip_prefix(registry).filter(|name| name.starts_with("/hashicorp/"));
        match name.and_then(|name| locks.get(&format!("{}{name}", tool::default_registry(Engine::Terraform)))) {
            Some(locked) if !is_path_safe(&locked.version) => {}
            Some(locked) => wanted.push((address.clone(), Wanted::Version(locked.version.clone()))),
            None => wanted.push((address.clone(), Wanted::Newest(constraints.join(", ")))),
        }
    }
    wanted.retain(|(address, _)| address.split('/').count() == 3 && address.split('/').all(is_path_safe));
    wanted
}

/// Whether this is safe as one component of a path.
fn is_path_safe(part: &str) -> bool {
    part.len() <= 80
        && part.starts_with(|c: char| c.is_ascii_alphanumeric())
        && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:+".contains(c))
}

/// Whether the lock file allows the cached package. If so, the package's `h1:` is added, as a download would add it: a
/// lock file from another platform has only this package's `zh:`.
fn accept(locked: &mut Locked, cached: &BTreeSet<String>) -> bool {
    let (own, archives): (BTreeSet<_>, BTreeSet<_>) = cached.iter().cloned().partition(|hash| hash.starts_with("h1:"));
    if !own.is_disjoint(&locked.hashes) {
        return true;
    }
    let allowed = locked.hashes.is_empty() || (!archives.is_empty() && archives.is_subset(&locked.hashes));
    locked.hashes.extend(cached.iter().filter(|_| allowed).cloned());
    allowed
}

impl PackageInfo {
    fn path_in(&self, dir: &Path, address: &str) -> PathBuf {
        dir.join(address).join(&self.version).join(&self.platform)
    }
}

impl ProviderCache {
    fn provider_dir(&self, address: &str) -> PathBuf {
        self.dir.join(address.replace('/', "="))
    }

    fn info_file(&self, address: &str, version: &str) -> PathBuf {
        self.provider_dir(address).join(format!("{version}.{INFO_EXTENSION}"))
    }

    fn newest_file(&self, address: &str, constraints: &str) -> PathBuf {
        self.provider_dir(address).join(format!("newest-{}", Digest::of(&constraints).prefix(20)))
    }

    async fn get(&self, runner: &mut Runner<'_>, address: &str, wanted: &Wanted) -> Result<Option<PackageInfo>> {
        // The engine links to an unpacked mirror by itself, so there is no download to save.
        if self.mirrors.iter().flat_map(|mirror| entries(&mirror.join(address))).any(|version| version.is_dir()) {
            return Ok(None);
        }
        if let Some(info) = self.find(address, wanted) {
            return Ok(Some(info));
        }
        let incoming = self.dir.with_file_name(INCOMING).join(Digest::of(&self.provider_dir(address)).prefix(20));
        std::fs::create_dir_all(self.dir.with_file_name(INCOMING))?;
        let lock = File::create(incoming.with_extension("lock"))?;
        let wait = async {
            while matches!(lock.try_lock(), Err(std::fs::TryLockError::WouldBlock)) {
                tokio::time::sleep(LOCK_POLL).await;
            }
        };
        if runner.unless_stopped(wait).await.is_some() && !runner.is_stopped() && self.find(address, wanted).is_none() {
            remove_tree(&incoming)?;
            let fetched = match &self.shared {
                Some(place) => self.fetch_once(runner, place, address, wanted, &incoming).await,
                None => self.fetch(runner, address, wanted, &incoming).await,
            };
            remove_tree(&incoming)?;
            fetched.with_context(|| format!("cannot put {address} in the provider cache"))?;
        }
        Ok(self.find(address, wanted))
    }

    fn find(&self, address: &str, wanted: &Wanted) -> Option<PackageInfo> {
        let version = match wanted {
            Wanted::Version(version) => version.clone(),
            Wanted::Newest(constraints) => {
                let newest = self.newest_file(address, constraints);
                std::fs::read_to_string(&newest).ok().filter(|_| age(&newest) < NEWEST_LIFE)?
            }
        };
        let file = self.info_file(address, &version);
        File::open(&file).ok()?.set_modified(SystemTime::now()).ok()?;
        read_json(&file).filter(|_| self.provider_dir(address).join(version).exists())
    }

    fn note_newest(&self, address: &str, wanted: &Wanted, version: &str) -> io::Result<()> {
        if let (Wanted::Newest(constraints), true) = (wanted, self.provider_dir(address).exists()) {
            write_atomically(&self.newest_file(address, constraints), version.as_bytes())?;
        }
        Ok(())
    }

    /// A failed download is not an error here. The run's own `init` fails in the same way, and reports it.
    async fn fetch(&self, runner: &mut Runner<'_>, address: &str, wanted: &Wanted, incoming: &Path) -> Result<()> {
        let mut requirement = json!({ "source": address });
        match wanted {
            Wanted::Newest(constraints) if constraints.is_empty() => {}
            Wanted::Version(text) | Wanted::Newest(text) => requirement["version"] = json!(text),
        }
        let known = incoming.join("known");
        std::fs::create_dir_all(&known)?;
        let root = json!({ "terraform": { "required_providers": { "wanted": requirement } } });
        std::fs::write(incoming.join("main.tf.json"), root.to_string())?;
        // The newest version may be one that is here already.
        for info in entries(&self.provider_dir(address)).filter_map(|path| read_json::<PackageInfo>(&path)) {
            link(&self.provider_dir(address).join(&info.version), &info.path_in(&known, address))?;
        }

        let mut command = Command::new(&runner.job.program);
        command
            .current_dir(incoming)
            .env_remove("TF_CLI_ARGS_init")
            .env("TF_PLUGIN_CACHE_MAY_BREAK_DEPENDENCY_LOCK_FILE", "1");
        command.envs([("HOME", incoming), ("TMPDIR", incoming), ("TF_PLUGIN_CACHE_DIR", &known)]);
        let sandbox = runner.job.sandbox.clone().reading([self.dir.clone()]).writing([incoming.to_owned()]);
        if !runner.process(&tool::fetch_providers(), command, sandbox).await? {
            return Ok(());
        }
        let Some(Locked { version, hashes, .. }) =
            lock_file::read(incoming).and_then(|mut locks| locks.remove(address))
        else {
            return Ok(());
        };
        let is_real = |path: &PathBuf| is_real_dir(path) && is_path_safe(&version);
        if let Some(package) = entries(&known.join(address).join(&version)).find(is_real) {
            let platform = package.file_name().unwrap_or_default().to_string_lossy().into_owned();
            self.add_package(address, &package, &PackageInfo { version: version.clone(), platform, hashes })?;
        }
        Ok(self.note_newest(address, wanted, &version)?)
    }

    /// The info file is written last, and a package without one is ignored, so a half-moved package is never used.
    fn add_package(&self, address: &str, package: &Path, info: &PackageInfo) -> io::Result<()> {
        entries(package).try_for_each(|file| File::open(file)?.sync_all())?;
        let path = self.provider_dir(address).join(&info.version);
        std::fs::create_dir_all(self.provider_dir(address))?;
        remove_tree(&path)?;
        std::fs::rename(package, path)?;
        write_atomically(&self.info_file(address, &info.version), &serde_json::to_vec(info)?).map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn set(items: &[&str]) -> BTreeSet<String> {
        items.iter().map(|item| (*item).to_owned()).collect()
    }

    #[test]
    fn a_cached_package_is_offered_only_to_a_lock_file_that_allows_it() {
        let cached = set(&["h1:linux", "zh:linux", "zh:mac"]);
        for (hashes, allowed) in [
            (&["h1:linux"][..], true),
            (&[], true),
            (&["h1:mac", "zh:linux", "zh:mac"], true),
            (&["h1:mac", "zh:mac"], false),
            (&["h1:other"], false),
        ] {
            let mut locked = Locked { hashes: set(hashes), ..Locked::default() };
            assert_eq!(
                (accept(&mut locked, &cached), locked.hashes.contains("h1:linux")),
                (allowed, allowed),
                "{hashes:?}"
            );
        }
    }

    #[test]
    fn a_locked_version_is_used_and_no_name_leaves_the_cache() {
        let sources = ["aws", "hashicorp/aws", "acme/tls", "acme/dns", "null", "../../x", "h/a/evil"];
        let needs =
            Needs { providers: sources.map(|source| (source.to_owned(), set(&["> 1"]))).into(), ..Needs::default() };
        let locked = |version: &str| Locked { version: version.into(), ..Locked::default() };
        let locks = [
            ("r/acme/tls", "2.0.0"),
            ("registry.terraform.io/acme/dns", "1.0.0"),
            ("registry.terraform.io/hashicorp/null", "3.0.0"),
            ("h/a/evil", "../.."),
        ];
        assert_eq!(
            wanted(&needs, &locks.map(|(address, version)| (address.to_owned(), locked(version))).into(), "r"),
            [
                ("r/acme/tls".to_owned(), Wanted::Version("2.0.0".into())),
                ("r/acme/dns".to_owned(), Wanted::Newest("> 1".into())),
                ("r/hashicorp/aws".to_owned(), Wanted::Newest("> 1, > 1".into())),
                ("r/hashicorp/null".to_owned(), Wanted::Version("3.0.0".into())),
            ]
        );
    }
}
