//! A server with one forge and one `[[repo]]` table, configured by `FURROW_` variables alone.
//!
//! The variables are written out as a server file, so that the same code parses and validates both.

use super::secret::Resolver;
use super::{ServerConfig, ServerFile, inherited_variables};
use crate::config::error::ConfigError;
use crate::config::file::File;
use crate::suggest::nearest;

/// If this variable is set, furrow can run without a server file.
pub(super) const FORGE: &str = "FURROW_FORGE";
const REPOS: &str = "FURROW_REPOS";
const SOURCE: &str = "the environment";

/// How a variable's value is written in TOML.
#[derive(Clone, Copy)]
enum Form {
    Text,
    /// A number, `true` or `false`.
    Bare,
    /// Separated by commas or spaces.
    List,
    /// Can also come from a file, such as `FURROW_TOKEN_FILE` for `FURROW_TOKEN`.
    Secret,
}

/// Keys of the server file. The variable for `data_dir` is `FURROW_DATA_DIR`, and so on.
type Keys = &'static [(&'static str, Form)];

const SERVER_KEYS: Keys = &[
    ("listen", Form::Text),
    ("data_dir", Form::Text),
    ("public_url", Form::Text),
    ("database_url", Form::Secret),
    ("encryption_key", Form::Secret),
    ("admin_token", Form::Secret),
    ("workers", Form::Bare),
    ("sweep_interval", Form::Text),
    ("drift_interval", Form::Text),
    ("keep_history", Form::Text),
    ("sandbox", Form::Text),
    ("read_paths", Form::List),
    ("command_words", Form::List),
    ("status_prefix", Form::Text),
    ("log_format", Form::Text),
    ("atlantis_config", Form::Text),
];
const FORGE_KEYS: Keys = &[
    ("token", Form::Secret),
    ("app_id", Form::Bare),
    ("private_key", Form::Secret),
    ("webhook_secret", Form::Secret),
    ("oauth.client_id", Form::Text),
    ("oauth.client_secret", Form::Secret),
];
const REPO_KEYS: Keys = &[
    ("engine", Form::Text),
    ("projects_file", Form::Text),
    ("apply", Form::Bare),
    ("require", Form::List),
    ("appliers", Form::List),
    ("trusted_authors", Form::List),
    ("allow_steps", Form::Bare),
    ("pass_env", Form::List),
];

/// Reads the settings from the variables. An error names the variable at fault.
pub(super) fn read(secrets: Resolver) -> Result<ServerConfig, ConfigError> {
    inherited_variables().filter(|(_, value)| !value.trim().is_empty()).try_for_each(|(name, _)| check_name(&name))?;
    let lines = GeneratedFile::new(secrets.variable)?.lines;
    let file = File { name: SOURCE.into(), text: lines.iter().map(|(_, line)| format!("{line}\n")).collect() };
    ServerConfig::read(&file, secrets).map_err(|error| {
        let origin = error.line.and_then(|line| lines.get(line - 1)).map_or(SOURCE, |(name, _)| name);
        ConfigError::new(origin, None, error.message)
    })
}

/// A server file made from environment variables. Each line records the variable that it came from.
struct GeneratedFile<'a> {
    variable: &'a dyn Fn(&str) -> Option<String>,
    lines: Vec<(String, String)>,
}

impl<'a> GeneratedFile<'a> {
    fn new(variable: &'a dyn Fn(&str) -> Option<String>) -> Result<Self, ConfigError> {
        let mut file = Self { variable, lines: Vec::new() };
        let kind = file.required(FORGE, "github, gitlab or gitea")?.to_lowercase();
        let repos = file.required(REPOS, "the repositories to serve, such as acme/*")?;
        file.required("FURROW_DATA_DIR", "a directory that furrow may keep its files in")?;
        file.required_secret("FURROW_WEBHOOK_SECRET", "the same secret as in the webhook's settings on the forge")?;
        if file.value("FURROW_APP_ID").is_none() {
            file.required_secret("FURROW_TOKEN", "an access token for furrow's account")?;
        }
        if kind == "gitea" {
            file.required("FURROW_FORGE_URL", "the address of your Gitea")?;
        }
        file.add(SERVER_KEYS);
        file.line(FORGE, "[[forge]]".into());
        file.line(FORGE, format!("name = {}", quoted(&kind)));
        file.line(FORGE, format!("kind = {}", quoted(&kind)));
        file.key("FURROW_FORGE_URL", "url", Form::Text);
        file.add(FORGE_KEYS);
        for pattern in items(&repos) {
            check_pattern(&kind, pattern)?;
            file.line(REPOS, "[[repo]]".into());
            file.line(REPOS, format!("match = {}", quoted(&format!("{kind}/{pattern}"))));
            file.add(REPO_KEYS);
        }
        Ok(file)
    }

    /// An empty variable counts as unset, because Docker Compose passes an unset variable as empty.
    fn value(&self, name: &str) -> Option<String> {
        (self.variable)(name).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
    }

    fn required(&self, name: &str, meaning: &str) -> Result<String, ConfigError> {
        self.value(name).ok_or_else(|| fault(format!("{name} is not set; set it to {meaning}")))
    }

    fn required_secret(&self, name: &str, meaning: &str) -> Result<(), ConfigError> {
        if self.value(&format!("{name}_FILE")).is_none() {
            self.required(name, meaning)?;
        }
        Ok(())
    }

    fn add(&mut self, keys: Keys) {
        keys.iter().for_each(|(key, form)| self.key(&format!("FURROW_{}", variable_of(key)), key, *form));
    }

    fn key(&mut self, name: &str, key: &str, form: Form) {
        let in_file = format!("{name}_FILE");
        let (name, written) = match (form, self.value(name), self.value(&in_file)) {
            (Form::Secret, Some(_), _) => (name, format!("{{ env = \"{name}\" }}")),
            (Form::Secret, None, Some(path)) => (in_file.as_str(), format!("{{ file = {} }}", quoted(&path))),
            (_, None, _) => return,
            (Form::List, Some(text), _) => {
                (name, format!("[{}]", items(&text).map(quoted).collect::<Vec<_>>().join(", ")))
            }
            (Form::Bare, Some(text), _) if is_bare(&text.to_lowercase()) => (name, text.to_lowercase()),
            (Form::Text | Form::Bare, Some(text), _) => (name, quoted(&text)),
        };
        self.line(name, format!("{key} = {written}"));
    }

    fn line(&mut self, origin: &str, line: String) {
        self.lines.push((origin.to_owned(), line));
    }
}

/// A key's variable, without `FURROW_`.
fn variable_of(key: &str) -> String {
    key.to_uppercase().replace('.', "_")
}

/// Refuses a `FURROW_` variable that looks like a setting but would be ignored, such as a typo. Unrelated ones are
/// allowed, because Kubernetes sets some itself, such as `FURROW_PORT`.
fn check_name(name: &str) -> Result<(), ConfigError> {
    let Some(typed) = name.strip_prefix("FURROW_") else { return Ok(()) };
    let keys = [SERVER_KEYS, FORGE_KEYS, REPO_KEYS].concat();
    let secrets = keys.iter().filter(|(_, form)| matches!(form, Form::Secret)).map(|(key, _)| format!("{key}_file"));
    let plain = keys.iter().map(|(key, _)| *key).chain(["forge", "forge_url", "repos"]);
    let known: Vec<_> = plain.map(str::to_owned).chain(secrets).map(|key| variable_of(&key)).collect();
    if known.iter().any(|known| known == typed) {
        return Ok(());
    }
    let key = typed.to_lowercase();
    if key != "repo" && is_key_of_the_file(&key) {
        return Err(fault(format!(
            "{name} would be ignored: only a server file can set `{key}`; write one, or unset it"
        )));
    }
    match nearest(typed, known.iter().map(String::as_str)) {
        Some(meant) => Err(fault(format!("{name} is not a setting; did you mean FURROW_{meant}?"))),
        None => Ok(()),
    }
}

/// Whether `key` is valid at the top level or in a `[[repo]]` table.
fn is_key_of_the_file(key: &str) -> bool {
    let is_known = |error: toml::de::Error| !error.message().starts_with("unknown field");
    let places = [format!("{key:?} = 0"), format!("[[repo]]\n{key:?} = 0")];
    places.iter().any(|text| toml::from_str::<ServerFile>(text).is_err_and(is_known))
}

/// A pattern has two parts, `OWNER/NAME`, except on GitLab, which has subgroups.
fn check_pattern(kind: &str, pattern: &str) -> Result<(), ConfigError> {
    let parts = pattern.trim_matches('/').split('/').count();
    if pattern.contains("**") || parts == 2 || (parts > 2 && kind == "gitlab") {
        return Ok(());
    }
    Err(fault(format!(
        "`{pattern}` in {REPOS} cannot match any repository; write OWNER/NAME, OWNER/*, or ** for every repository"
    )))
}

fn fault(message: String) -> ConfigError {
    ConfigError::new(SOURCE, None, message)
}

fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(|c: char| c == ',' || c.is_whitespace()).filter(|item| !item.is_empty())
}

fn is_bare(text: &str) -> bool {
    text.parse::<bool>().is_ok() || text.parse::<u64>().is_ok()
}

/// Quotes text as a one-line TOML string. A JSON string is valid TOML.
fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_secret_may_come_from_a_file() {
        let fault = |repos: &str| {
            let set = [FORGE, repos, "FURROW_DATA_DIR", "FURROW_WEBHOOK_SECRET_FILE", "FURROW_TOKEN_FILE"];
            let variable = |name: &str| set.contains(&name).then(|| "**".to_owned());
            GeneratedFile::new(&variable).err().map(|error| error.message)
        };
        assert_eq!(fault(REPOS), None);
        assert!(fault("FURROW_REPOS_FILE").unwrap().starts_with("FURROW_REPOS is not set"));
    }
}
