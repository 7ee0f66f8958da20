//! Finds and reads the modules of a checkout, for the code that inspects a root without the engine.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::runner::files::read_text;

/// The engine's list of the modules that `init` has installed.
pub const MODULES_FILE: &str = ".terraform/modules/modules.json";
pub const MOST_MODULES: usize = 2_000;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Manifest {
    modules: Vec<Manifest>,
    key: String,
    dir: PathBuf,
}

/// The key of each installed module, such as `network.subnets`, and its directory.
pub fn installed(root: &Path) -> impl Iterator<Item = (String, PathBuf)> {
    let text = read_text(&root.join(MODULES_FILE)).unwrap_or_default();
    let manifest: Manifest = serde_json::from_str(&text).unwrap_or_default();
    manifest.modules.into_iter().map(|module| (module.key, root.join(module.dir)))
}

pub fn is_local(source: &str) -> bool {
    source.starts_with("./") || source.starts_with("../")
}

/// Reads a configuration file, without the byte order mark and CRLF line ends that the parser refuses.
pub fn read_source(path: &Path) -> Option<String> {
    Some(read_text(path).ok()?.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}
