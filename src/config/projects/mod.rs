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

/// A projects file as it is stored: the bytes of `furrow.yaml`, or else a zero, the file's name,
/// a zero and its bytes. No bytes at all mean the same as no file.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ProjectsFile(pub Vec<u8>);

/// A projects file that parses. Which projects it lists depends on the tree too.
pub struct Manifest(Format);

enum Format {
    Furrow(furrow_yaml::Projects),
    Atlantis(atlantis::Projects),
}

/// What a manifest needs to know of a tree and of the server.
pub struct Layout<'a> {
    /// Every directory that holds configuration.
    pub modules: Vec<&'a str>,
    pub roots: Vec<&'a str>,
    pub has_file: &'a dyn Fn(&str) -> bool,
    pub engines: &'a Engines,
}

impl ProjectsFile {
    pub fn new(name: &str, bytes: &[u8]) -> Self {
        match name == FURROW_FILES[0] && !bytes.starts_with(&[0]) {
            true => Self(bytes.to_vec()),
            false => Self([&[0], name.as_bytes(), &[0], bytes].concat()),
        }
    }

    /// One that is a symlink to no file of the repository.
    pub fn broken_link(name: &str) -> Self {
        Self([&[0], name.as_bytes()].concat())
    }

    pub fn name(&self) -> &str {
        self.parts().0
    }

    fn parts(&self) -> (&str, Option<&[u8]>) {
        let Some(named) = self.0.strip_prefix(&[0]) else { return (FURROW_FILES[0], Some(&self.0)) };
        let mut parts = named.splitn(2, |byte| *byte == 0);
        (parts.next().and_then(|name| str::from_utf8(name).ok()).unwrap_or_default(), parts.next())
    }

    pub fn read(&self) -> Result<Manifest, ConfigError> {
        let (name, bytes) = self.parts();
        let message = "this symlink leads to no file of the repository; put the file itself here".to_owned();
        let bytes = bytes.ok_or(ConfigError { file: name.to_owned(), line: None, message })?;
        let file = File::decode(name, bytes, PROJECTS_FILE_LIMIT)?;
        // `furrow validate` takes a file of any name, and only Atlantis's has a version.
        let has_version = || file.text.lines().any(|line| line.starts_with("version:"));
        Ok(Manifest(match ATLANTIS_FILES.contains(&name) || (!FURROW_FILES.contains(&name) && has_version()) {
            true => Format::Atlantis(atlantis::Projects::read(&file)?),
            false => Format::Furrow(furrow_yaml::Projects::read(&file)?),
        }))
    }
}

impl Manifest {
    /// The projects, and the rules of a standing one that is not among them.
    pub fn list(&self, layout: &Layout) -> Result<(Vec<Entry>, Rules), ConfigError> {
        match &self.0 {
            Format::Furrow(projects) => Ok(projects.list(layout)),
            Format::Atlantis(projects) => projects.list(layout),
        }
    }

    /// The names by which its projects ask for an engine.
    pub fn engines(&self) -> Vec<String> {
        match &self.0 {
            Format::Furrow(projects) => {
                projects.listed.iter().flatten().filter_map(|entry| entry.engine.clone()).collect()
            }
            Format::Atlantis(projects) => projects.engines(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_file_keeps_its_name_and_bare_bytes_are_furrow_yaml() {
        let bare = ProjectsFile(b"projects: [{dir: web, approve: auto}]".to_vec());
        assert!(matches!(bare.read(), Ok(Manifest(Format::Furrow(_)))));
        let stored = ProjectsFile(ProjectsFile::new("atlantis.yml", b"projects: []").0);
        assert!(matches!(stored.read(), Ok(Manifest(Format::Atlantis(_)))));
        let impostor = ProjectsFile::new("furrow.yaml", &stored.0).read().err().unwrap();
        assert_eq!(impostor.to_string(), "furrow.yaml: the file is not UTF-8 text; save it as UTF-8");
    }
}
