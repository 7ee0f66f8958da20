//! What it takes for one configuration to replace another in a running service: after a reload, or the rotation of a
//! secret in a file.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use secrecy::{ExposeSecret, SecretString};

use super::secret::{Resolver, read_secret};
use super::{ServerConfig, inherited_variables};
use crate::config::error::ConfigError;

/// A replaced secret may still be valid, so it stays hidden for this many later replacements.
const FORMER_SECRETS: usize = 64;

/// A pipe gives its secret once, and a second read would wait for ever.
fn is_pipe(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| !file.is_file() && !file.is_dir())
}

impl ServerConfig {
    /// Reads the server file, and all that it names, again.
    pub fn reloaded(&self, path: &Path) -> Result<Self, ConfigError> {
        Self::load_knowing(path, self.secret_files.clone().into_iter().filter(|(path, _)| is_pipe(path)).collect())
    }

    pub fn has_secret_files(&self) -> bool {
        !self.secret_files.is_empty()
    }

    /// Reads the secret files, and returns those that differ: each with its new secret, or with why it has none.
    pub fn changed_secret_files(&self) -> BTreeMap<PathBuf, Result<SecretString, String>> {
        let changed = self.secret_files.iter().filter(|(path, _)| !is_pipe(path)).filter_map(|(path, old)| {
            let new = read_secret(path, path);
            let is_same = new.as_ref().is_ok_and(|new| new.expose_secret() == old.expose_secret());
            (!is_same).then(|| (path.clone(), new))
        });
        changed.collect()
    }

    /// The same settings, with another secret in one of the files. Nothing is read from disk.
    pub fn with_secret(&self, path: &Path, secret: SecretString) -> Result<Self, ConfigError> {
        let (mut files, variable) = (self.secret_files.clone(), |name: &str| std::env::var(name).ok());
        files.insert(path.to_owned(), secret);
        let mut config = Self::parse(&self.file, Resolver::new(&self.dir, &variable, files), Some(self))
            .map_err(|fault| ConfigError::new(&path.display().to_string(), None, fault.message))?;
        config.redact_passed_variables(inherited_variables());
        config.private_files.clone_from(&self.private_files);
        Ok(config)
    }

    /// Makes it the successor of `running`. Fails if it changes what only a restart can.
    pub fn replacing(mut self, running: &Self) -> Result<Self, ConfigError> {
        fn exposed(secret: &Option<SecretString>) -> Option<&str> {
            secret.as_ref().map(ExposeSecret::expose_secret)
        }
        let fixed = [
            ("`listen`", self.listen == running.listen),
            ("`data_dir`", self.data_dir == running.data_dir),
            ("`database_url`", exposed(&self.database_url) == exposed(&running.database_url)),
            ("`encryption_key`", exposed(&self.encryption_key) == exposed(&running.encryption_key)),
            ("whether there is a `[kubernetes]`", self.kubernetes.is_some() == running.kubernetes.is_some()),
            ("`log_format`", self.log_format == running.log_format),
        ];
        let changed = Vec::from_iter(fixed.into_iter().filter(|(_, is_same)| !is_same).map(|(key, _)| key));
        if !changed.is_empty() {
            let message = format!("{} cannot change while furrow runs; undo that, or restart", changed.join(" and "));
            return Err(self.file.error(None, message));
        }
        let mut former = running.former_secrets.clone();
        let replaced = former.iter().fold(running.secrets.without(&self.secrets), |rest, known| rest.without(known));
        former.extend(Some(replaced).filter(|replaced| !replaced.is_empty()));
        self.former_secrets = former.split_off(former.len().saturating_sub(FORMER_SECRETS));
        self.former_secrets.iter().for_each(|former| self.secrets.merge(former));
        Ok(self)
    }

    /// Whether a pass may decide otherwise than under `other`, if the two differ only in their secrets.
    pub fn has_other_credentials(&self, other: &Self) -> bool {
        !self.forges.iter().zip(&other.forges).all(|(own, other)| own.is_same(other))
            || !self.repos.iter().zip(&other.repos).all(|(own, other)| own.every_variable().eq(other.every_variable()))
    }
}

#[cfg(test)]
mod tests {
    use super::super::tests::{MINIMAL, read};
    use super::*;
    use crate::plan::HIDDEN;

    #[test]
    fn a_reload_names_each_key_that_needs_a_restart() {
        let key = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&key, "ab".repeat(32)).unwrap();
        let with_key = format!("encryption_key = {{ file = {:?} }}\ndata_dir", key.path());
        for (from, to, named) in [
            ("data_dir", "workers = 9\nsandbox = \"off\"\ndata_dir", None),
            ("data_dir", "listen = \"0.0.0.0:1\"\nlog_format = \"json\"\ndata_dir", Some("`listen` and `log_format`")),
            ("\"data\"", "\"other\"", Some("`data_dir`")),
            ("data_dir", &with_key, Some("`encryption_key`")),
        ] {
            let refusal = read(MINIMAL.replace(from, to)).unwrap().replacing(&read(MINIMAL).unwrap()).err();
            assert_eq!(refusal.as_ref().and_then(|error| error.message.split(" cannot").next()), named);
        }
    }

    #[test]
    fn a_rotation_reads_no_other_file_and_the_latest_former_secrets_stay_hidden() {
        let dir = tempfile::tempdir().unwrap();
        let [server, token, projects] = ["furrow.toml", "token", "projects.yaml"].map(|name| dir.path().join(name));
        let text = MINIMAL.replace("env = \"TOKEN\"", "file = \"token\"").replace("env = \"HOOK\"", "file = \"token\"");
        std::fs::write(&server, text + "projects_file = \"projects.yaml\"").unwrap();
        std::fs::write(&projects, "projects: [{dir: a}]").unwrap();
        std::fs::write(&token, "token-000").unwrap();
        let mut config = ServerConfig::load(&server).unwrap();
        assert!(config.changed_secret_files().is_empty());
        [&server, &projects].iter().for_each(|file| std::fs::write(file, "[half an edit").unwrap());

        std::fs::write(&token, "\u{feff}\n").unwrap();
        assert!(config.changed_secret_files()[&token].as_ref().is_err_and(|why| why.contains("is empty")));
        for number in 1..=FORMER_SECRETS + 1 {
            let next = config.with_secret(&token, format!("token-{number:03}").into()).unwrap();
            assert!(next.has_other_credentials(&config) && next.private_files.contains(&server));
            config = next.replacing(&config).unwrap();
        }
        assert_eq!(config.secrets.redact("token-000 token-001 token-065"), format!("token-000 {HIDDEN} {HIDDEN}"));
    }
}
