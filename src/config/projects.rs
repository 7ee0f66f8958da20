//! A repository's projects file, read into one model.

use super::error::{ConfigError, File};
use super::furrow_yaml;
use crate::model::{Entry, Rules};

/// The names that the file may have, in the order in which they are tried.
pub const PROJECTS_FILES: [&str; 2] = ["furrow.yaml", "furrow.yml"];
pub const PROJECTS_FILE_LIMIT: usize = 1 << 20;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Manifest {
    /// `None` leaves the projects to be discovered.
    pub listed: Option<Vec<Entry>>,
    /// Those of a standing project that the file does not list.
    pub rules: Rules,
}

pub fn read_projects(name: &str, bytes: &[u8]) -> Result<Manifest, ConfigError> {
    furrow_yaml::read(&File::decode(name, bytes, PROJECTS_FILE_LIMIT)?)
}
