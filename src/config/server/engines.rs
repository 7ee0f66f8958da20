//! `engines`: the binaries that a project may pick by name.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde::{Deserialize, Serialize};
use toml::Spanned;

use super::fault::{Fault, Result, require};
use crate::model::{Engine, Engines};
use crate::suggest::did_you_mean;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Binary {
    pub kind: Engine,
    pub path: PathBuf,
}

/// By name, in lower case.
pub type Binaries = BTreeMap<String, Binary>;

pub(super) fn binaries(dir: &Path, table: &BTreeMap<String, Spanned<PathBuf>>) -> Result<Binaries> {
    let mut binaries = Binaries::new();
    for (name, written) in table {
        let name = name.trim().to_lowercase();
        let name = if name == "opentofu" { "tofu".to_owned() } else { name };
        let is_bare = written.get_ref().components().count() == 1;
        let on_path = which::which(written.get_ref()).ok().filter(|_| is_bare);
        let path = on_path.unwrap_or_else(|| dir.join(written.get_ref()));
        let kind = kind_by_name(&name, &path).or_else(|| kind_by_version_output(&path)).ok_or_else(|| {
            let message = format!(
                "cannot tell whether {} is OpenTofu or Terraform; check the path, or put `tofu` or `terraform` in the \
                 engine's name",
                path.display()
            );
            Fault::at(written, message)
        })?;
        let is_new = binaries.insert(name, Binary { kind, path }).is_none();
        require(is_new, written, "two engines have this name, apart from letter case; rename one")?;
    }
    Ok(binaries)
}

/// The engines that a `[[repo]]`'s projects can use. `default` is the table's `engine`.
pub(super) fn for_repo(binaries: &Binaries, default: Option<&Spanned<String>>) -> Result<Engines> {
    let named = binaries.iter().map(|(name, binary)| (name.clone(), binary.kind)).collect();
    let name = default.map(|name| name.get_ref().trim().to_lowercase());
    let engines = Engines { named, default: name, ..Engines::default() };
    let (name, names) = (engines.default_name(), engines.names());
    let Some(written) = default.filter(|_| engines.pick(name).is_none()) else { return Ok(engines) };
    let remedy = did_you_mean(name, names.clone())
        .unwrap_or(format!("add it to `engines`, or use one of: {}", Vec::from_iter(names).join(", ")));
    Err(Fault::at(written, format!("unknown engine `{name}`; {remedy}")))
}

/// The name of a symlink's target is checked first, because `terraform` is often a link to `tofu`.
fn kind_by_name(name: &str, path: &Path) -> Option<Engine> {
    let files = [path.canonicalize().ok(), Some(path.to_owned())];
    let names = files.iter().flatten().filter_map(|path| path.file_name()?.to_str());
    names.chain([name]).find_map(kind_in)
}

fn kind_by_version_output(path: &Path) -> Option<Engine> {
    let mut command = Command::new(path);
    command.arg("version").env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    let output = command.env("CHECKPOINT_DISABLE", "1").stdin(Stdio::null()).output().ok()?;
    String::from_utf8_lossy(&output.stdout).lines().find_map(kind_in)
}

fn kind_in(text: &str) -> Option<Engine> {
    let text = text.to_lowercase();
    Engine::ALL.into_iter().find(|kind| text.contains(&kind.to_string()))
}
