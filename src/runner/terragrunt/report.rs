//! What the runner has learnt of a unit, for the service to read.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::model::Links;
use crate::runner::files::{read_json, write_atomically};

const FILE: &str = "unit.json";

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    /// Terragrunt's copy of the module.
    pub engine_dir: Option<PathBuf>,
    /// The units that it depends on, if Terragrunt was asked.
    pub links: Option<Links>,
    /// The dependencies whose mock outputs it got.
    pub mocked: Vec<String>,
    pub is_excluded: bool,
    /// Its inputs, by the names of their environment variables.
    pub inputs: BTreeMap<String, String>,
    pub var_files: Vec<String>,
}

impl Report {
    /// Empty for a root that is no unit.
    pub fn read(control: &Path) -> Self {
        read_json(&control.join(FILE)).unwrap_or_default()
    }

    pub fn change(control: &Path, change: impl FnOnce(&mut Self)) -> io::Result<()> {
        let mut report = Self::read(control);
        change(&mut report);
        write_atomically(&control.join(FILE), &serde_json::to_vec(&report)?).map(drop)
    }
}
