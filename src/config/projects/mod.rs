//! A repository's projects file, `furrow.yaml` or `atlantis.yaml`, read into one model.

mod atlantis;
pub(super) mod furrow_yaml;
mod relations;
mod yaml;

use super::error::ConfigError;
use super::file::File;
use crate::model::{Engines, Entry, Rules};

/// The names that the file may have, in the order in which they are tried.
pub const PROJECTS_FILES: [&str; 4] = [FURROW_FILES[0], FURROW_FILES[1], ATLANTIS_FILES[0], ATLANTIS_FILES[1]];
pub const FURROW_FILES: [&str; 2] = ["furrow.yaml", "furrow.yml"];
pub const ATLANTIS_FILES: [&str; 2] = ["atlantis.yaml", "atlantis.yml"];
pub const PROJECTS_FILE_LIMIT: usize = 1 << 20;

/// A projects file as it is stored: `[0] name [0] contents`. A broken symlink has no contents, and is `[0] name`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ProjectsFile(pub Vec<u8>);

/// A parsed projects file. Its list of projects also depends on the repository's [`Layout`].
pub enum Manifest {
    Furrow(furrow_yaml::Projects),
    Atlantis(atlantis::Projects),
}

/// The repository's directories and the server's engines, which wildcards and discovery need.
pub struct Layout<'a> {
    /// Every directory that holds configuration.
    pub modules: Vec<&'a str>,
    pub roots: Vec<&'a str>,
    pub has_file: &'a dyn Fn(&str) -> bool,
    pub engines: &'a Engines,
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

    pub fn name(&self) -> &str {
        self.parts().0
    }

    fn parts(&self) -> (&str, Option<&[u8]>) {
        let mut parts = self.0.splitn(3, |byte| *byte == 0).skip(1);
        (parts.next().and_then(|name| str::from_utf8(name).ok()).unwrap_or_default(), parts.next())
    }

    pub fn read(&self) -> Result<Manifest, ConfigError> {
        let (name, bytes) = self.parts();
        let message = "this symlink's target is not in the repository; put the file itself here";
        let file = File::decode(name, bytes.ok_or(ConfigError::new(name, None, message))?, PROJECTS_FILE_LIMIT)?;
        // `furrow validate` accepts any file name, and only Atlantis's format has a `version` key.
        let has_version = || file.text.lines().any(|line| line.starts_with("version:"));
        Ok(match ATLANTIS_FILES.contains(&name) || (!FURROW_FILES.contains(&name) && has_version()) {
            true => Manifest::Atlantis(atlantis::Projects::read(&file)?),
            false => Manifest::Furrow(furrow_yaml::Projects::read(&file)?),
        })
    }
}

impl Manifest {
    /// The projects, and the top-level rules, which also apply to a standing project that is not listed.
    pub fn list(&self, layout: &Layout) -> Result<(Vec<Entry>, Rules), ConfigError> {
        match self {
            Self::Furrow(projects) => Ok(projects.list(layout)),
            Self::Atlantis(projects) => projects.list(layout),
        }
    }

    /// The engine names that its projects ask for, such as `terraform-1.5.7`.
    pub fn engines(&self) -> Vec<String> {
        match self {
            Self::Furrow(projects) => {
                projects.listed.iter().flatten().filter_map(|entry| entry.engine.clone()).collect()
            }
            Self::Atlantis(projects) => projects.engines(),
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
