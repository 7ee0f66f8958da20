//! The server file, `furrow.toml`: its top-level keys, and how it is loaded. Each table has a file of its own.

pub(super) mod api_tokens;
mod credentials;
mod database;
pub(super) mod downloads;
pub(super) mod engines;
mod fault;
pub(super) mod forge;
mod from_env;
mod identity;
pub(super) mod kubernetes;
mod patterns;
mod plan_inputs;
pub(super) mod policies;
pub(super) mod receivers;
mod reload;
pub(super) mod repo;
pub(super) mod sandbox;
mod secret;
mod urls;
mod workers;

use std::collections::BTreeMap;
use std::io::Read;
use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use reqwest::Url;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use toml::Spanned;

use self::api_tokens::{ApiToken, ApiTokenTable};
use self::downloads::{Downloads, DownloadsTable};
use self::engines::Binaries;
use self::fault::{Fault, require};
use self::forge::{ForgeConfig, ForgeTable, web_url};
use self::from_env::FORGE;
use self::kubernetes::{Kubernetes, KubernetesTable};
use self::receivers::{Receiver, ReceiverTable};
use self::repo::{RepoConfig, RepoTable, is_proxy_variable};
use self::sandbox::{SandboxMode, SandboxPaths};
use self::secret::{Resolver, Setting, contains_secret};
use super::error::{ConfigError, with_remedy};
use super::file::File;
use super::{AtlantisServer, ProjectsFile, ScanSettings};
use crate::model::{CredentialsKey, Period, Repo, keyword};
use crate::plan::Secrets;

const FILE_LIMIT: usize = 1 << 20;
/// A Job uses little of the service's own machine.
const WORKERS_FOR_JOBS: usize = 50;

type SecretFiles = BTreeMap<PathBuf, SecretString>;

pub struct ServerConfig {
    pub listen: SocketAddr,
    pub data_dir: PathBuf,
    pub public_url: Option<Url>,
    /// Of identity tokens, if that is not `public_url`.
    pub issuer: Option<Url>,
    /// PostgreSQL. Without it the store is SQLite, under `data_dir`.
    pub database_url: Option<SecretString>,
    /// 64 hex digits.
    pub encryption_key: Option<SecretString>,
    pub admin_token: Option<SecretString>,
    pub api_tokens: Vec<ApiToken>,
    /// How long the applies of standing environments are kept, with their plans and logs.
    pub keep_history: Period,
    pub log_format: LogFormat,
    /// Where outgoing webhooks are sent.
    pub receivers: Arc<[Receiver]>,
    pub workers: usize,
    /// With it, runs are Jobs.
    pub kubernetes: Option<Kubernetes>,
    pub sweep_interval: Period,
    pub engines: Binaries,
    pub downloads: Downloads,
    pub atlantis: Option<Arc<AtlantisServer>>,
    pub plan_timeout: Period,
    pub apply_timeout: Period,
    pub sandbox: SandboxMode,
    /// The paths that the sandbox lets every run use.
    pub paths: SandboxPaths,
    /// The directory of the server file.
    pub dir: PathBuf,
    /// The server file, and each file that it takes a secret from.
    pub private_files: Vec<PathBuf>,
    pub forges: Vec<ForgeConfig>,
    pub repos: Vec<RepoConfig>,
    /// Every secret that the file names, and those that it named lately, to be redacted from all output.
    pub secrets: Secrets,
    own_secrets: Vec<SecretString>,
    /// The server file as it was read. A rotation parses this, so an edit waits for its reload.
    file: File,
    secret_files: SecretFiles,
    /// What each of the latest reloads and rotations replaced, oldest first.
    former_secrets: Vec<Secrets>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(remote = "Self", rename_all = "lowercase")]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}

keyword!(LogFormat);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ServerFile {
    listen: Option<Spanned<String>>,
    data_dir: PathBuf,
    public_url: Option<Spanned<String>>,
    issuer: Option<Spanned<String>>,
    database_url: Option<Spanned<Setting>>,
    encryption_key: Option<Spanned<Setting>>,
    admin_token: Option<Spanned<Setting>>,
    #[serde(default)]
    api_token: Vec<ApiTokenTable>,
    keep_history: Option<Period>,
    #[serde(default)]
    log_format: LogFormat,
    #[serde(default)]
    webhook: Vec<ReceiverTable>,
    workers: Option<NonZeroUsize>,
    kubernetes: Option<KubernetesTable>,
    sweep_interval: Option<Period>,
    drift_interval: Option<Period>,
    plan_max_age: Option<Period>,
    #[serde(default)]
    command_words: Vec<Spanned<String>>,
    status_prefix: Option<Spanned<String>>,
    #[serde(default)]
    engines: BTreeMap<String, Spanned<PathBuf>>,
    #[serde(default)]
    downloads: DownloadsTable,
    atlantis_config: Option<Spanned<PathBuf>>,
    plan_timeout: Option<Period>,
    apply_timeout: Option<Period>,
    #[serde(default)]
    sandbox: SandboxMode,
    #[serde(default)]
    read_paths: Vec<Spanned<String>>,
    #[serde(default)]
    write_paths: Vec<Spanned<String>>,
    #[serde(default)]
    forge: Vec<ForgeTable>,
    #[serde(default)]
    repo: Vec<RepoTable>,
}

impl ServerConfig {
    /// If the file does not exist and `FURROW_FORGE` is set, the settings come from environment variables instead.
    pub fn load(path: &Path) -> Result<Self, ConfigError> {
        Self::load_knowing(path, SecretFiles::new())
    }

    /// The `known` files are not read.
    fn load_knowing(path: &Path, known: SecretFiles) -> Result<Self, ConfigError> {
        let name = path.display().to_string();
        let unreadable = |error: std::io::Error| {
            let remedy = format!("check the path given to --config, or set {FORGE} to run without a file");
            ConfigError::new(&name, None, format!("cannot read the file: {error}; {remedy}"))
        };
        let absolute = std::path::absolute(path).map_err(unreadable)?;
        let (dir, variable) = (absolute.parent().unwrap_or(&absolute), &|name: &str| std::env::var(name).ok());
        let mut config = if !path.exists() && variable(FORGE).is_some() {
            from_env::read(Resolver::new(dir, variable, known))?
        } else {
            let mut bytes = Vec::new();
            let file = std::fs::File::open(path).map_err(unreadable)?;
            file.take(FILE_LIMIT as u64 + 1).read_to_end(&mut bytes).map_err(unreadable)?;
            Self::read(&File::decode(&name, &bytes, FILE_LIMIT)?, Resolver::new(dir, variable, known))?
        };
        config.redact_passed_variables(inherited_variables());
        config.private_files.push(absolute);
        Ok(config)
    }

    fn read(file: &File, secrets: Resolver) -> Result<Self, ConfigError> {
        Self::parse(file, secrets, None)
            .map_err(|fault| file.error(fault.offset.map(|offset| file.line_at(offset)), fault.message))
    }

    /// `earlier` was made from the same text. With it, the other files that the text names are not read again.
    fn parse(file: &File, mut secrets: Resolver, earlier: Option<&Self>) -> Result<Self, Fault> {
        let dir = secrets.dir;
        // toml's own rendering quotes the line, which may hold a secret.
        let mut raw: ServerFile = toml::from_str(&file.text).map_err(|error| Fault {
            offset: Some(error.span().unwrap_or_default().start),
            message: with_remedy(error.message()),
        })?;

        for (table, missing) in [("forge", raw.forge.is_empty()), ("repo", raw.repo.is_empty())] {
            if missing {
                let message = format!("there is no [[{table}]] table, so nothing would be served; add one");
                return Err(Fault { offset: None, message });
            }
        }
        let encryption_key = raw.encryption_key.as_ref().map(|key| encryption_key(key, &mut secrets)).transpose()?;
        let admin_token = raw
            .admin_token
            .as_ref()
            .map(|token| api_tokens::token("`admin_token`", token, &mut secrets))
            .transpose()?;
        let receivers = receivers::resolve(&raw.webhook, &raw.forge, &mut secrets)?.into();
        let has_key = encryption_key.is_some();
        let database_url =
            raw.database_url.as_ref().map(|url| database::url(url, has_key, &mut secrets)).transpose()?;
        let forges = forge::resolve(&raw.forge, raw.public_url.is_some(), &mut secrets)?;
        let api_tokens = api_tokens::resolve(&raw.api_token, &raw.forge, &mut secrets)?;
        let (engines, downloads, atlantis) = match earlier {
            Some(earlier) => (earlier.engines.clone(), earlier.downloads.clone(), earlier.atlantis.clone()),
            None => (
                engines::binaries(dir, &raw.engines)?,
                raw.downloads.resolve(dir)?,
                raw.atlantis_config.as_ref().map(|path| atlantis(dir, path).map(Arc::new)).transpose()?,
            ),
        };
        let repos = std::mem::take(&mut raw.repo).into_iter().enumerate().map(|(index, table)| {
            table.resolve(&raw, &engines, &mut secrets, earlier.map(|earlier| &earlier.repos[index]))
        });
        let repos = repos.collect::<Result<_, _>>()?;
        // Its `env` steps may hold secrets.
        let atlantis_file = raw.atlantis_config.as_ref().map(|path| dir.join(path.get_ref()));
        let public_url = raw.public_url.as_ref().map(web_url).transpose()?;
        let known = earlier.and_then(|earlier| earlier.kubernetes.as_ref());
        let kubernetes = raw.kubernetes.map(|table| table.resolve(dir, public_url.as_ref(), known)).transpose()?;
        let usual_workers = match kubernetes {
            Some(_) => WORKERS_FOR_JOBS,
            None => workers::usual_workers(),
        };

        let all = secrets.own.iter().chain(&secrets.for_engine);
        Ok(Self {
            listen: listen(raw.listen.as_ref())?,
            data_dir: dir.join(raw.data_dir),
            public_url,
            issuer: raw.issuer.as_ref().map(web_url).transpose()?,
            database_url,
            encryption_key,
            admin_token,
            api_tokens,
            keep_history: raw.keep_history.unwrap_or(Period::days(365)),
            log_format: raw.log_format,
            receivers,
            workers: raw.workers.map_or(usual_workers, NonZeroUsize::get),
            kubernetes,
            sweep_interval: raw.sweep_interval.unwrap_or(Period::seconds(300)),
            engines,
            downloads,
            atlantis,
            plan_timeout: raw.plan_timeout.unwrap_or(Period::seconds(3600)),
            apply_timeout: raw.apply_timeout.unwrap_or(Period::seconds(12 * 3600)),
            sandbox: raw.sandbox,
            paths: SandboxPaths::resolve(dir, &raw.read_paths, &raw.write_paths)?,
            dir: dir.to_owned(),
            private_files: secrets.files.keys().cloned().chain(atlantis_file).collect(),
            forges,
            repos,
            secrets: Secrets::new(all.map(|secret| secret.expose_secret().to_owned())),
            own_secrets: secrets.own,
            file: file.clone(),
            secret_files: secrets.files,
            former_secrets: Vec::new(),
        })
    }

    /// Redacts the values of the variables that runs inherit: those in `pass_env`, and always the proxy variables.
    fn redact_passed_variables(&mut self, variables: impl Iterator<Item = (String, String)>) {
        let is_passed = |name: &str| is_proxy_variable(name) || self.repos.iter().any(|repo| repo.passes(name));
        for (name, value) in variables.filter(|(name, _)| is_passed(name)) {
            self.secrets.merge(&Secrets::of_variable(&name, &value));
        }
    }

    /// The first `[[repo]]` that matches. `None` means that furrow ignores the repository.
    pub fn repo(&self, forge: &str, path: &str) -> Option<&RepoConfig> {
        self.repos.iter().find(|repo| repo.matches(forge, path))
    }

    /// How long a run of a repository may take.
    pub fn time_limit(&self, repo: Option<&RepoConfig>, writes: bool) -> Period {
        match writes {
            true => repo.and_then(|repo| repo.apply_timeout).unwrap_or(self.apply_timeout),
            false => repo.and_then(|repo| repo.plan_timeout).unwrap_or(self.plan_timeout),
        }
    }

    pub fn forge(&self, name: &str) -> Option<&ForgeConfig> {
        self.forges.iter().find(|forge| forge.name == name)
    }

    /// What the server adds to a repository's own files. The engines' versions are left to the caller.
    pub fn scan_settings(&self, forge: &str, repo: &Repo, config: &RepoConfig) -> ScanSettings {
        let host = self.forge(forge).and_then(|forge| forge.url.host_str());
        let id = format!("{}/{}", host.unwrap_or_default(), repo.path);
        ScanSettings {
            engines: config.settings.engines.clone(),
            projects_file: config.projects_file.clone(),
            atlantis: self.atlantis.as_ref().map(|server| server.for_repo(&id)),
            default_branch: repo.default_branch.clone(),
            has_policies: config.policies.is_some(),
            has_appliers: !config.settings.appliers.is_empty(),
        }
    }

    /// A variable's value in the environment of a project's plans. Its credentials win over its own `env`, and that
    /// wins over `pass_env`.
    pub fn plan_variable(
        &self,
        repo: &RepoConfig,
        key: CredentialsKey,
        env: &BTreeMap<String, String>,
        name: &str,
    ) -> Option<String> {
        let passed = || std::env::var(name).ok().filter(|value| repo.passes(name) && !self.contains_own_secret(value));
        repo.plan_credential(key, name).or(env.get(name).map(String::as_str)).map(str::to_owned).or_else(passed)
    }

    /// Whether a variable's value contains one of furrow's own secrets.
    pub fn contains_own_secret(&self, value: &str) -> bool {
        contains_secret(value, &self.own_secrets)
    }
}

/// furrow's own environment variables, except those that are not UTF-8.
pub fn inherited_variables() -> impl Iterator<Item = (String, String)> {
    std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()))
}

fn atlantis(dir: &Path, written: &Spanned<PathBuf>) -> Result<AtlantisServer, Fault> {
    let read = ProjectsFile::load(&dir.join(written.get_ref())).and_then(|file| AtlantisServer::read(&file));
    read.map_err(|error| Fault::at(written, error.to_string()))
}

fn listen(written: Option<&Spanned<String>>) -> Result<SocketAddr, Fault> {
    let Some(text) = written else { return Ok(SocketAddr::from(([127, 0, 0, 1], 4141))) };
    let address = text.get_ref().trim().replace("localhost:", "127.0.0.1:").parse();
    address.map_err(|_| Fault::at(text, "expected an IP address and a port, such as \"0.0.0.0:4141\""))
}

fn encryption_key(setting: &Spanned<Setting>, secrets: &mut Resolver) -> Result<SecretString, Fault> {
    let key = secrets.own(setting)?;
    let is_valid = hex::decode(key.expose_secret()).is_ok_and(|bytes| bytes.len() == 32);
    require(is_valid, setting, "`encryption_key` must be 64 hex digits; make one with `openssl rand -hex 32`")?;
    Ok(key)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::EngineChoice;

    pub(super) const MINIMAL: &str = r#"data_dir = "data"
[[forge]]
name = "gitea"
kind = "gitea"
url = "https://git.example.com"
token = { env = "TOKEN" }
webhook_secret = { env = "HOOK" }
[[repo]]
match = "gitea/acme/*"
"#;

    pub(super) fn read(bytes: impl AsRef<[u8]>) -> Result<ServerConfig, ConfigError> {
        let file = File::decode("furrow.toml", bytes.as_ref(), FILE_LIMIT)?;
        let variable = |name: &str| (name != "UNSET").then(|| format!("value-of-{name}\n"));
        ServerConfig::read(&file, Resolver::new(Path::new("/etc/furrow"), &variable, SecretFiles::new()))
    }

    pub(super) fn in_dir(dir: &str, ephemeral: bool) -> CredentialsKey<'_> {
        CredentialsKey { dir, ephemeral, known: None }
    }

    #[test]
    fn the_example_loads() {
        let config = read(include_str!("../../../config/furrow.toml")).unwrap();
        assert_eq!(
            config.repo("github", "acme/infra").unwrap().settings.engines.default_choice(),
            EngineChoice::default()
        );
    }

    #[test]
    fn a_plan_cannot_reach_the_examples_apply_credentials() {
        let config = read(include_str!("../../../config/furrow.toml")).unwrap();
        let repo = config.repo("github", "acme/infra").unwrap();
        let key = |writes| {
            repo.credentials(in_dir("prod", false), writes)["AWS_SECRET_ACCESS_KEY"].expose_secret().to_owned()
        };
        assert_eq!([key(false), key(true)], ["value-of-PROD_READ_KEY", "value-of-PROD_WRITE_KEY"]);
        assert!(!repo.passes("PROD_WRITE_KEY"));
        assert_eq!(config.paths.all().chain(repo.every_path()).count(), 0);
    }

    #[test]
    fn the_allowlist_ignores_case_and_a_star_stops_at_a_slash() {
        let config = read(MINIMAL).unwrap();
        assert_eq!(config.data_dir, Path::new("/etc/furrow/data"));
        assert!(config.repo("gitea", "Acme/Infra").is_some());
        assert!(config.repo("gitea", "acme/team/infra").is_none());
        assert!(config.repo("gitea", "other/infra").is_none());
    }

    #[test]
    fn a_match_without_a_wildcard_names_its_repository() {
        for written in ["acme/infra", "acme/infra/"] {
            let config = read(MINIMAL.replace("acme/*", written)).unwrap();
            assert_eq!(config.repos[0].exact, Some(("gitea".into(), "acme/infra".into())));
        }
    }

    #[test]
    fn the_file_reads_the_same_however_it_was_saved() {
        let utf16: Vec<u8> = format!("\u{feff}{MINIMAL}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [format!("\u{feff}{}", MINIMAL.replace('\n', "\r\n")).into_bytes(), utf16] {
            assert_eq!(read(bytes).unwrap().forges[0].name, "gitea");
        }
    }

    #[test]
    fn previews_never_get_a_standing_projects_credentials() {
        let config = read(format!(
            "{MINIMAL}[[repo.credentials]]\ndirs = [\"prod/**\"]\nenv = {{ ROLE = \"read\" }}\n\
             apply_env = {{ ROLE = \"write\" }}\n"
        ))
        .unwrap();
        let role = |dir, ephemeral, writes| {
            config.repos[0]
                .credentials(in_dir(dir, ephemeral), writes)
                .get("ROLE")
                .map(|role| role.expose_secret().to_owned())
        };
        assert_eq!(role("prod/web", false, false).as_deref(), Some("read"));
        assert_eq!(role("prod", false, true).as_deref(), Some("write"));
        assert_eq!(role("prod/web", true, true), None);
        assert_eq!(role("production", false, true), None);
    }

    #[test]
    fn a_table_matches_only_if_all_of_its_lists_do() {
        let config = read(format!(
            "{MINIMAL}[[repo.credentials]]\ndirs = [\"apps/*\"]\nprojects = [\"*-prod\"]\n\
             [[repo.credentials]]\nworkspaces = [\"qa\", \"stag*\"]\n[[repo.credentials]]\n"
        ))
        .unwrap();
        for (dir, known, table) in [
            ("apps/web", Some(("apps/web-prod", "staging")), 0),
            ("other", Some(("web-prod", "default")), 2),
            ("apps/web", Some(("web", "staging")), 1),
            ("apps/web", None, 2),
        ] {
            assert_eq!(config.repos[0].credentials_table(CredentialsKey { dir, ephemeral: false, known }), Some(table));
        }
    }

    #[test]
    fn modules_come_from_the_same_owner_unless_others_are_named() {
        let lent = |keys: &str| {
            let config = read(format!("{MINIMAL}{keys}")).unwrap();
            ["acme/infra", "Acme/team/modules", "acme-labs/modules"]
                .map(|other| config.repos[0].may_fetch_modules_from("acme/infra", other))
        };
        assert_eq!(lent(""), [true, true, false]);
        assert_eq!(lent("module_repos = [\"Acme-Labs/*\"]"), [true, false, true]);
        assert_eq!(lent("module_repos = []"), [true, false, false]);
    }

    #[test]
    fn passed_variables_are_hidden_unless_their_names_are_harmless() {
        let mut config = read(format!("{MINIMAL}pass_env = [\"AWS_*\"]")).unwrap();
        let variables = [("AWS_ANYTHING", "hunter2"), ("AWS_REGION", "eu-west-1"), ("OTHER_KEY", "withheld")];
        config.redact_passed_variables(variables.into_iter().map(|(name, value)| (name.to_owned(), value.to_owned())));
        assert_eq!(
            config.secrets.redact("hunter2 eu-west-1 withheld"),
            format!("{} eu-west-1 withheld", crate::plan::HIDDEN)
        );
    }

    #[test]
    fn faults_name_the_line_and_a_remedy() {
        let faults = [
            ("data_dir", "data_dri"),
            ("kind = \"gitea\"", "kind = \"gittea\""),
            ("{ env = \"TOKEN\" }", "\"hunter2\""),
            ("{ env = \"TOKEN\" }", "{ evn = \"TOKEN\" }"),
            ("\"TOKEN\"", "\"UNSET\""),
            ("webhook_secret = { env = \"HOOK\" }\n", ""),
            ("https://git.example.com", "git.example.com"),
            ("gitea/acme/*", "acme/*"),
            ("[[forge]]", "sweep_interval = \"soon\"\n[[forge]]"),
            ("[[forge]]", "encryption_key = { env = \"KEY\" }\n[[forge]]"),
            ("acme/*\"", "acme/*\"\n[[repo.credentials]]\nenv = { PASSWORD = { env = \"TOKEN\" } }"),
            ("[[repo]]\nmatch = \"gitea/acme/*\"", ""),
            ("acme/*\"", "acme/*\"\nengine = \"terrafrom\""),
            ("[[forge]]", "engines = { new = \"bin/engine\" }\n[[forge]]"),
            ("[[forge]]", "sandbox = \"requird\"\n[[forge]]"),
            ("[[forge]]", "read_paths = [\"~/.aws\"]\n[[forge]]"),
        ];
        let errors = faults.map(|(good, bad)| read(MINIMAL.replace(good, bad)).err().unwrap().to_string());
        insta::assert_snapshot!(errors.join("\n"), @r#"
        furrow.toml, line 1: unknown key `data_dri`; did you mean `data_dir`?
        furrow.toml, line 4: unknown value `gittea`; did you mean `gitea`?
        furrow.toml, line 6: a secret cannot be written in this file; write { env = "NAME" } or { file = "PATH" }
        furrow.toml, line 6: write a secret as { env = "NAME" } or { file = "PATH" }
        furrow.toml, line 6: the environment variable UNSET is unset or empty; set it for furrow's process
        furrow.toml, line 2: the key `webhook_secret` is missing; add it
        furrow.toml, line 5: expected a URL such as "https://git.example.com", with no login or query in it
        furrow.toml, line 9: `match` must be a forge's name and then a repository's path, such as "gitea/acme/*"
        furrow.toml, line 2: expected a length of time from 1s to 3650d, such as `90s`, `45m`, `12h` or `3d`
        furrow.toml, line 2: `encryption_key` must be 64 hex digits; make one with `openssl rand -hex 32`
        furrow.toml, line 11: this value contains one of furrow's own secrets, which the engine never gets; give the engine a credential of its own
        furrow.toml: there is no [[repo]] table, so nothing would be served; add one
        furrow.toml, line 10: unknown engine `terrafrom`; did you mean `terraform`?
        furrow.toml, line 2: cannot tell whether /etc/furrow/bin/engine is OpenTofu or Terraform; check the path, or put `tofu` or `terraform` in the engine's name
        furrow.toml, line 2: unknown value `requird`; did you mean `required`?
        furrow.toml, line 2: `~`, `$` and `*` are not expanded here; write the full path, such as "/etc/cloud"
        "#);
    }
}
