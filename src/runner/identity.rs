//! The files of a run's identity. They are outside its checkout, so the project's code can only read them, and no
//! bundle has them.

use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::files::write_atomically;
use super::run_dir::RunDir;
use super::spec::{Credentials, RunSpec};
use crate::identity::Grant;
use crate::model::{HookKind, RunId};

/// Names the run whose files these are. A plan and its apply use the same directory, one after the other.
const OWNER_FILE: &str = ".run";

impl RunDir {
    /// Returns the directory.
    pub(super) fn lay_out_identity(&self, spec: &RunSpec, credentials: &Credentials, grant: &Grant) -> Result<PathBuf> {
        let literals = spec.source.steps.iter().filter_map(|step| match &step.kind {
            HookKind::Value(name) => Some(name),
            _ => None,
        });
        for name in &grant.reserved {
            let source = match () {
                () if credentials.variables.get(name).is_some() => "The run's pod",
                () if credentials.project_env.contains_key(name) => "The project's `env`",
                () if literals.clone().any(|own| own == name) => "One of the project's steps",
                () => continue,
            };
            bail!(
                "{source} sets {name}, which would take the place of the identity that the server gives this project. \
                 Remove one of them."
            );
        }
        write(&self.identity(), OWNER_FILE, &spec.id.0)?;
        self.renew_identity(&spec.id, grant)?;
        Ok(self.identity())
    }

    /// Does nothing unless the files are this run's.
    pub fn renew_identity(&self, run: &RunId, grant: &Grant) -> io::Result<()> {
        if std::fs::read_to_string(self.identity().join(OWNER_FILE)).is_ok_and(|owner| owner == run.0) {
            grant.files.iter().try_for_each(|(name, content)| write(&self.identity(), name, content))?;
        }
        Ok(())
    }
}

fn write(dir: &Path, name: &str, content: &str) -> io::Result<()> {
    write_atomically(&dir.join(name), content.as_bytes()).map(drop)
}
