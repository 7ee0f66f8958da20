//! Removes old checkouts, cache entries and state history. Current states and `errored/` are never removed.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;

use super::checkout::local_state;
use super::engines;
use super::files::{age, entries, remove_tree};
use super::init;
use super::init::providers::{self, INCOMING, INFO_EXTENSION};
use super::job::Job;
use super::run_dir::IDENTITY_DIR;

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
const PROVIDER_LIFE: Duration = DAY.saturating_mul(30);
const ENGINE_LIFE: Duration = DAY.saturating_mul(90);
const CACHE_LIMIT: u64 = 10 << 30;
/// A provider that was requested this recently may be in use, by a run or by a cached `init`.
const IN_USE: Duration = DAY.saturating_mul(2);

pub fn collect_files(data_dir: &Path) -> Result<()> {
    let named: BTreeSet<_> =
        entries(&data_dir.join("runs")).filter_map(|run| Job::read(&run)).map(|job| job.work).collect();
    let checkouts = entries(&data_dir.join("work")).filter(|work| !named.contains(work) && age(work) > DAY);
    let has_checkout = |dir: &PathBuf| dir.file_name().is_some_and(|name| data_dir.join("work").join(name).exists());
    let tokens = entries(&data_dir.join(IDENTITY_DIR)).filter(|dir| !has_checkout(dir) && age(dir) > DAY);
    let cached_inits = entries(&data_dir.join(init::CACHE_DIR)).filter(|file| age(file) > init::CACHE_LIFE);
    let cache = data_dir.join(providers::DIR);
    let downloads = entries(&cache.join(INCOMING)).filter(|download| age(download) > IN_USE);
    let engines = engines::DIRS.into_iter().flat_map(|dir| entries(&data_dir.join(dir)));
    let unused_engines = engines.filter(|engine| age(engine) > ENGINE_LIFE);
    for path in checkouts.chain(tokens).chain(cached_inits).chain(downloads).chain(unused_engines) {
        remove_tree(&path)?;
    }
    local_state::collect(data_dir)?;
    collect_providers(&cache, CACHE_LIMIT)
}

/// Keeps the most recently used, up to `limit` bytes.
fn collect_providers(cache: &Path, limit: u64) -> Result<()> {
    let partitions: Vec<_> = entries(cache).filter(|dir| !dir.ends_with(INCOMING)).collect();
    let providers: Vec<_> = partitions.iter().flat_map(|dir| entries(dir)).collect();
    let info = |package: &Path| package.with_added_extension(INFO_EXTENSION);
    let is_info = |path: &PathBuf| path.extension().is_some_and(|extension| extension == INFO_EXTENSION);
    let mut items: Vec<_> = (providers.iter().flat_map(|provider| entries(provider)).filter(|path| !is_info(path)))
        .map(|item| (age(&item).min(age(&info(&item))), item))
        .collect();
    items.sort();
    let mut total = 0;
    for (unused_for, item) in items {
        total += size(&item);
        if unused_for > PROVIDER_LIFE || (total > limit && unused_for > IN_USE) {
            remove_tree(&info(&item))?;
            remove_tree(&item)?;
        }
    }
    // `remove_dir` removes only those that are empty.
    providers.iter().chain(&partitions).filter(|dir| age(dir) > DAY).for_each(|dir| drop(std::fs::remove_dir(dir)));
    Ok(())
}

fn size(path: &Path) -> u64 {
    match path.symlink_metadata() {
        Ok(metadata) if metadata.is_dir() => entries(path).map(|entry| size(&entry)).sum(),
        other => other.map_or(0, |metadata| metadata.len()),
    }
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use super::*;

    #[test]
    fn what_is_old_or_over_the_limit_goes_and_state_never_does() {
        let data_dir = tempfile::tempdir().unwrap();
        let files = [
            ("errored/1.tfstate", 900),
            ("state/terraform.tfstate", 900),
            ("work/new/file", 0),
            ("work/old/file", 2),
            ("inits/new", 0),
            ("inits/old", 2),
            ("engines/downloads/tofu-1.9.1/tofu", 89),
            ("providers/s/p/1.0.0/binary", 90),
            ("providers/s/p/1.0.0.label", 0),
            ("providers/s/p/2.0.0/binary", 90),
            ("providers/s/p/2.0.0.label", 5),
            ("providers/s/p/3.0.0/binary", 90),
            ("providers/s/p/3.0.0.label", 31),
            ("engines/copies/tofu-1.8.0/tofu", 91),
        ];
        for (file, days) in files {
            let path = data_dir.path().join(file);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(&path, "four").unwrap();
            for path in path.ancestors().take(2) {
                std::fs::File::open(path).unwrap().set_modified(SystemTime::now() - DAY * days).unwrap();
            }
        }
        let gone =
            || Vec::from_iter(files.iter().map(|(file, _)| *file).filter(|file| !data_dir.path().join(file).exists()));
        collect_files(data_dir.path()).unwrap();
        assert_eq!(
            gone(),
            [
                "work/old/file",
                "inits/old",
                "providers/s/p/3.0.0/binary",
                "providers/s/p/3.0.0.label",
                "engines/copies/tofu-1.8.0/tofu"
            ]
        );
        collect_providers(&data_dir.path().join("providers"), 1).unwrap();
        assert_eq!(gone()[2..4], ["providers/s/p/2.0.0/binary", "providers/s/p/2.0.0.label"]);
    }
}
