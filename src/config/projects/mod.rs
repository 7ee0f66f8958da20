//! A repository's projects file, `furrow.yaml` or `atlantis.yaml`, read into one model.

pub(super) mod atlantis;
pub(super) mod furrow_yaml;
mod relations;
pub(super) mod yaml;

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use self::atlantis::ServerSide;
use super::error::ConfigError;
use super::file::File;
use crate::model::{Engines, Entry, Rules};

/// The names that the file may have, in the order in which they are tried.
pub const PROJECTS_FILES: [&str; 4] = [FURROW_FILES[0], FURROW_FILES[1], ATLANTIS_FILES[0], ATLANTIS_FILES[1]];
pub const FURROW_FILES: [&str; 2] = ["furrow.yaml", "furrow.yml"];
pub const ATLANTIS_FILES: [&str; 2] = ["atlantis.yaml", "atlantis.yml"];
pub const PROJECTS_FILE_LIMIT: usize = 1 << 20;
/// How many projects a file's patterns may give.
const MOST_PROJECTS: usize = 10_000;

/// A projects file as it is stored: `[0] name [0] contents`. A broken symlink has no contents, and is `[0] name`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ProjectsFile(pub Vec<u8>);

/// A parsed projects file. Its list of projects also depends on the repository's [`Layout`].
pub enum Manifest {
    Furrow(furrow_yaml::Projects),
    Atlantis(atlantis::Projects),
}

/// What the server adds to one repository's own files.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct ScanSettings {
    pub engines: Engines,
    /// It stands in for a `furrow.yaml` that the repository lacks.
    pub projects_file: Option<ProjectsFile>,
    pub atlantis: Option<ServerSide>,
    pub default_branch: String,
    /// The `[[repo]]` has `policies`, or `appliers`, which take over what Atlantis checked in its own way.
    pub has_policies: bool,
    pub has_appliers: bool,
}

/// The repository's directories, which patterns and discovery need.
pub struct Layout<'a> {
    /// Every directory that holds configuration.
    pub modules: Vec<&'a str>,
    pub roots: Vec<&'a str>,
    /// The Terragrunt units among both, each with the stack that generates it.
    pub units: BTreeMap<&'a str, Option<&'a str>>,
    pub has_file: &'a dyn Fn(&str) -> bool,
    /// The files that a glob matches, or that are in a directory that it matches. Both are from the repository's root.
    pub files_matching: &'a dyn Fn(&str) -> Arc<[String]>,
    pub settings: &'a ScanSettings,
    /// The projects file is the server's, and not the repository's.
    pub is_servers_file: bool,
}

/// The projects that a file gives one tree.
#[derive(Debug, Default)]
pub struct Listing {
    pub entries: Vec<Entry>,
    /// The top-level rules, which also apply to a standing project that is not listed.
    pub rules: Rules,
    /// Where the policies of a pattern's future projects can be.
    pub pattern_policies: Vec<String>,
    pub warnings: Vec<String>,
    pub has_patterns: bool,
    /// The rules of each pattern that has no project yet.
    pub unmatched: Vec<Rules>,
}

impl ScanSettings {
    /// The names that the repository's Atlantis file may have.
    pub fn atlantis_files(&self) -> Vec<&str> {
        let own = self.atlantis.as_ref().and_then(ServerSide::file_name);
        own.map_or(ATLANTIS_FILES.to_vec(), |name| vec![name])
    }

    /// The file of a repository that has none.
    pub fn empty_file(&self) -> ProjectsFile {
        match self.atlantis {
            Some(_) => ProjectsFile::new(ATLANTIS_FILES[0], &[]),
            None => ProjectsFile::default(),
        }
    }

    /// The rules that hold whatever the projects file says, and even if it cannot be read.
    pub fn base_rules(&self) -> Rules {
        self.atlantis.as_ref().map(|server| server.binding_rules(self)).unwrap_or_default()
    }
}

/// A repository without a projects file is treated as having an empty `furrow.yaml`.
impl Default for ProjectsFile {
    fn default() -> Self {
        Self::new(FURROW_FILES[0], &[])
    }
}

impl ProjectsFile {
    pub fn new(name: &str, bytes: &[u8]) -> Self {
        Self([&[0], name.as_bytes(), &[0], bytes].concat())
    }

    /// A projects file that is a symlink whose target is not in the repository.
    pub fn broken_link(name: &str) -> Self {
        Self([&[0], name.as_bytes()].concat())
    }

    /// Reads a file from disk, up to one byte over the limit.
    pub fn load(path: &Path) -> Result<Self, ConfigError> {
        let mut bytes = Vec::new();
        let limit = PROJECTS_FILE_LIMIT as u64 + 1;
        std::fs::File::open(path).and_then(|file| file.take(limit).read_to_end(&mut bytes)).map_err(|error| {
            ConfigError::new(&path.display().to_string(), None, format!("cannot read it: {error}; check the path"))
        })?;
        Ok(Self::new(&path.file_name().unwrap_or_default().to_string_lossy(), &bytes))
    }

    pub fn name(&self) -> &str {
        self.parts().0
    }

    fn parts(&self) -> (&str, Option<&[u8]>) {
        let mut parts = self.0.splitn(3, |byte| *byte == 0).skip(1);
        (parts.next().and_then(|name| str::from_utf8(name).ok()).unwrap_or_default(), parts.next())
    }

    fn decode(&self) -> Result<File, ConfigError> {
        let (name, bytes) = self.parts();
        let message = "this symlink's target is not in the repository; put the file itself here";
        File::decode(name, bytes.ok_or(ConfigError::new(name, None, message))?, PROJECTS_FILE_LIMIT)
    }

    pub fn read(&self) -> Result<Manifest, ConfigError> {
        let (name, file) = (self.name(), self.decode()?);
        // A file that the server or `furrow validate` names may have any name, and only Atlantis's has a `version`.
        let has_version = || file.text.lines().any(|line| line.starts_with("version:"));
        Ok(match ATLANTIS_FILES.contains(&name) || (!FURROW_FILES.contains(&name) && has_version()) {
            true => Manifest::Atlantis(atlantis::Projects::read(&file)?),
            false => Manifest::Furrow(furrow_yaml::Projects::read(&file)?),
        })
    }
}

impl Manifest {
    pub fn list(&self, layout: &Layout) -> Result<Listing, ConfigError> {
        match self {
            Self::Furrow(projects) => projects.list(layout),
            Self::Atlantis(projects) => projects.list(layout),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_file_keeps_its_name() {
        assert_eq!(ProjectsFile::new("furrow.yaml", b"{}").0, b"\0furrow.yaml\0{}");
        assert!(matches!(ProjectsFile::default().read(), Ok(Manifest::Furrow(_))));
        assert_eq!(ProjectsFile::broken_link("furrow.yml").read().err().unwrap().file, "furrow.yml");
        let stored = ProjectsFile(ProjectsFile::new("atlantis.yml", b"projects: []").0);
        assert!(matches!(stored.read(), Ok(Manifest::Atlantis(_))));
        let impostor = ProjectsFile::new("furrow.yaml", &stored.0).read().err().unwrap();
        assert_eq!(impostor.to_string(), "furrow.yaml: the file is not UTF-8 text; save it as UTF-8");
    }
}
