//! Finds the program for a run's engine: one of the server's, a download, or the copy of one that made a plan.

mod download;
mod releases;
mod signature;

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;

use super::checkout::disk_space;
use super::files::entries;
use super::host::settings::HostSettings;
use super::processes::isolate;
use super::spec::RunSpec;
use crate::config::{Binaries, ServerConfig};
use crate::model::{Constraint, Engine, EngineChoice, Engines, Version};

/// Under `data_dir`: the downloads, and the copies of the server's own engines. Each has a directory such as
/// `tofu-1.9.1`, whose modification time is that of its last use.
pub const DIRS: [&str; 2] = [DOWNLOADS, COPIES];
const DOWNLOADS: &str = "engines/downloads";
const COPIES: &str = "engines/copies";
/// A smaller file is a wrapper or a version manager's stand-in, and its copy would not be that version.
const SMALLEST_ENGINE: u64 = 30 << 20;
/// A copy is not worth filling the disk for.
const ROOM_FOR_A_COPY: u64 = 2 << 30;

/// What tells that a file has been replaced: its inode, size and time of change.
type Stamp = (u64, u64, i64, i64);

/// The version of each engine that a repository can pick and that is installed.
pub fn versions(server: &ServerConfig, engines: &Engines) -> BTreeMap<String, Version> {
    let of_name = |name: &str| {
        let EngineChoice { kind, binary, .. } = engines.pick(name)?;
        Some((name.to_owned(), engine_version(&installed(&server.engines, kind, binary.as_deref()).ok()?)?))
    };
    engines.names().into_iter().filter_map(of_name).collect()
}

/// The program, and its version if that is known. It blocks while a version is downloaded.
pub fn for_run(settings: &HostSettings, spec: &RunSpec) -> Result<(PathBuf, Option<Version>)> {
    let EngineChoice { kind, binary, version: wanted } = spec.source.engine_choice();
    let planned_by = spec.operation.as_apply().and_then(|apply| apply.engine_version);
    let named =
        installed(&settings.engines, kind, binary.as_deref()).map(|program| (engine_version(&program), program));
    let constraint = planned_by.map(Constraint::exactly).or(wanted.clone());
    let fits = |version: Option<Version>| {
        constraint.as_ref().zip(version).map_or(wanted.is_none(), |(constraint, version)| constraint.allows(version))
    };
    let (version, program) = match (named, &constraint) {
        (Ok(named), _) if fits(named.0) => named,
        (named, None) => named?,
        (named, Some(constraint)) => match other_version(settings, kind, constraint, planned_by.is_some()) {
            Ok((version, program)) => (Some(version), program),
            // A version manager may still pick the plan's version. If not, the engine refuses the plan and says why.
            Err(error) if wanted.is_none() => named.map_err(|_| error)?,
            Err(error) => return Err(error),
        },
    };
    if let Some(version) = version.filter(|_| settings.is_lasting && spec.operation.as_plan().is_some())
        && !program.starts_with(&settings.data_dir)
        && let Err(error) = keep_a_copy(&settings.data_dir, kind, version, &program)
    {
        tracing::debug!("no copy of {} is kept: {error:#}", program.display());
    }
    Ok((program, version))
}

/// `name` is a key of `engines`. Without one, `tofu` or `terraform` is looked up there, and then on `PATH`.
pub fn installed(binaries: &Binaries, engine: Engine, name: Option<&str>) -> Result<PathBuf> {
    let own_name = engine.to_string();
    let name = name.unwrap_or(&own_name);
    let Some(binary) = binaries.get(name) else {
        ensure!(name == own_name, "the server file no longer has `{name}` in `engines`; put it back, or pick another");
        return which::which(name).ok().with_context(|| {
            format!("the engine `{name}` is not on furrow's PATH; install it there, or set `engine` to one that is")
        });
    };
    ensure!(
        which::which(&binary.path).is_ok(),
        "the engine `{name}` is {}, which is not a program; install it there, or correct `engines`",
        binary.path.display()
    );
    Ok(binary.path.clone())
}

/// The newest version that is at hand and meets the constraint, or else the newest release that does.
fn other_version(
    settings: &HostSettings,
    kind: Engine,
    constraint: &Constraint,
    made_the_plan: bool,
) -> Result<(Version, PathBuf)> {
    let named = settings.engines.values().filter(|binary| binary.kind == kind).map(|binary| binary.path.clone());
    let on_path =
        installed(&settings.engines, kind, None).ok().filter(|_| !settings.engines.contains_key(&kind.to_string()));
    let own = named.chain(on_path).filter_map(|program| Some((engine_version(&program)?, program)));
    let dirs = [(DOWNLOADS, settings.downloads.enabled || made_the_plan), (COPIES, made_the_plan)];
    let dirs =
        dirs.into_iter().filter(|(_, counts)| *counts).flat_map(|(dir, _)| entries(&settings.data_dir.join(dir)));
    let stored = dirs.filter_map(|dir| {
        let version = Version::of_release(dir.file_name()?.to_str()?.strip_prefix(&format!("{kind}-"))?)?;
        Some((version, dir.join(kind.to_string()))).filter(|(_, program)| program.exists())
    });
    let fit = stored.chain(own).filter(|(version, _)| constraint.allows(*version) && *version >= kind.oldest());
    if let Some((version, program)) = fit.max_by_key(|(version, _)| *version) {
        program.parent().filter(|dir| dir.starts_with(&settings.data_dir)).into_iter().for_each(mark_used);
        return Ok((version, program));
    }
    ensure!(
        settings.downloads.enabled,
        "the server has no {} {constraint}, and its downloads are turned off; ask for a version that it has, or have \
         the operator add this one to `engines`",
        kind.title()
    );
    download::install(settings.downloads.source(kind), kind, constraint, &settings.data_dir.join(DOWNLOADS))
}

/// Only the version that made a plan can apply it, and the server's engine may be upgraded in between.
fn keep_a_copy(data_dir: &Path, kind: Engine, version: Version, program: &Path) -> Result<()> {
    let (real, dir) = (program.canonicalize()?, data_dir.join(COPIES).join(format!("{kind}-{version}")));
    let (size, copy) = (real.metadata()?.len(), dir.join(kind.to_string()));
    let is_named_so = real.file_name().is_some_and(|name| name.to_string_lossy().contains(&kind.to_string()));
    ensure!(size >= SMALLEST_ENGINE && is_named_so, "it is not the engine itself");
    if !copy.metadata().is_ok_and(|copy| copy.len() == size) {
        disk_space::require_free(data_dir, ROOM_FOR_A_COPY)?;
        std::fs::create_dir_all(&dir)?;
        let draft = tempfile::NamedTempFile::new_in(&dir)?.into_temp_path();
        std::fs::copy(&real, &draft)?;
        draft.persist(copy)?;
    }
    mark_used(&dir);
    Ok(())
}

fn mark_used(dir: &Path) {
    File::open(dir).and_then(|dir| dir.set_modified(SystemTime::now())).ok();
}

fn engine_version(program: &Path) -> Option<Version> {
    version_of(program, &super::tool::version().args)
}

/// Each program is asked once, and again after it has been replaced.
pub fn version_of(program: &Path, args: &[String]) -> Option<Version> {
    static KNOWN: Mutex<BTreeMap<PathBuf, (Stamp, Option<Version>)>> = Mutex::new(BTreeMap::new());
    let stamp = program.metadata().map(|it| (it.ino(), it.len(), it.ctime(), it.ctime_nsec())).ok()?;
    let mut known = KNOWN.lock();
    if known.get(program).is_none_or(|(seen, _)| *seen != stamp) {
        let mut command = Command::new(program);
        isolate(&mut command, Path::new("/nonexistent")).env("CHECKPOINT_DISABLE", "1").current_dir("/");
        let output = command.args(args).stdin(Stdio::null()).output().ok()?;
        known.insert(program.to_owned(), (stamp, Version::find(&String::from_utf8_lossy(&output.stdout))));
    }
    known[program].1
}
