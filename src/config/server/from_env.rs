//! A server with one forge and one `[[repo]]` table, configured by `FURROW_` variables alone.
//!
//! The variables are written out as a server file, so that both ways have one reader.

use toml::Value;

use crate::config::error::ConfigError;
use crate::config::file::File;
use crate::suggest::nearest;

/// Its presence is what turns this on.
pub(super) const FORGE: &str = "FURROW_FORGE";
const REPOS: &str = "FURROW_REPOS";
const SOURCE: &str = "the environment";

#[derive(Clone, Copy)]
enum Form {
    Text,
    /// A number, `true` or `false`.
    Bare,
    /// Parted by commas or spaces.
    List,
    /// `NAME_FILE` may name a file that holds it.
    Secret,
}

/// Each key, whose variable is `FURROW_` and the key in capitals.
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
    ("sandbox", Form::Text),
    ("read_paths", Form::List),
    ("command_words", Form::List),
    ("status_prefix", Form::Text),
    ("log_format", Form::Text),
];
const FORGE_KEYS: Keys =
    &[("token", Form::Secret), ("app_id", Form::Bare), ("private_key", Form::Secret), ("webhook_secret", Form::Secret)];
const REPO_KEYS: Keys = &[
    ("engine", Form::Text),
    ("apply", Form::Bare),
    ("require", Form::List),
    ("appliers", Form::List),
    ("trusted_authors", Form::List),
    ("allow_steps", Form::Bare),
    ("pass_env", Form::List),
];

/// A server file's lines, each with the variable that it came from.
pub(super) struct Draft<'a> {
    variable: &'a dyn Fn(&str) -> Option<String>,
    lines: Vec<(String, String)>,
}

impl<'a> Draft<'a> {
    pub fn new(variable: &'a dyn Fn(&str) -> Option<String>) -> Result<Self, ConfigError> {
        let mut draft = Self { variable, lines: Vec::new() };
        let kind = draft.required(FORGE, "github, gitlab or gitea")?.to_lowercase();
        let repos = draft.required(REPOS, "the repositories to serve, such as acme/*")?;
        draft.required("FURROW_DATA_DIR", "a directory that furrow may keep its files in")?;
        draft.required_secret("FURROW_WEBHOOK_SECRET", "the secret that the webhook is given too")?;
        if draft.value("FURROW_APP_ID").is_none() {
            draft.required_secret("FURROW_TOKEN", "a token of furrow's account")?;
        }
        if kind == "gitea" {
            draft.required("FURROW_FORGE_URL", "the address of your Gitea")?;
        }
        draft.add(SERVER_KEYS);
        draft.line(FORGE, "[[forge]]".into());
        draft.line(FORGE, format!("name = {}", Value::from(kind.as_str())));
        draft.line(FORGE, format!("kind = {}", Value::from(kind.as_str())));
        draft.key("FURROW_FORGE_URL", "url", Form::Text);
        draft.add(FORGE_KEYS);
        for pattern in items(&repos) {
            check_pattern(&kind, pattern)?;
            draft.line(REPOS, "[[repo]]".into());
            draft.line(REPOS, format!("match = {}", Value::from(format!("{kind}/{pattern}"))));
            draft.add(REPO_KEYS);
        }
        Ok(draft)
    }

    pub fn file(&self) -> File {
        File { name: SOURCE.into(), text: self.lines.iter().map(|(_, line)| format!("{line}\n")).collect() }
    }

    /// Names the variable in place of the line.
    pub fn blame(&self, error: ConfigError) -> ConfigError {
        let origin = error.line.and_then(|line| self.lines.get(line - 1)).map_or(SOURCE, |(name, _)| name);
        ConfigError { file: origin.to_owned(), line: None, message: error.message }
    }

    /// An empty variable counts as unset, as Compose passes one that has no value.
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
        keys.iter().for_each(|(key, form)| self.key(&format!("FURROW_{}", key.to_uppercase()), key, *form));
    }

    fn key(&mut self, name: &str, key: &str, form: Form) {
        let in_file = format!("{name}_FILE");
        let (name, written) = match (form, self.value(name), self.value(&in_file)) {
            (Form::Secret, Some(_), _) => (name, format!("{{ env = \"{name}\" }}")),
            (Form::Secret, None, Some(path)) => (in_file.as_str(), format!("{{ file = {} }}", one_line(&path))),
            (_, None, _) => return,
            (Form::List, Some(text), _) => {
                (name, format!("[{}]", items(&text).map(one_line).collect::<Vec<_>>().join(", ")))
            }
            (Form::Bare, Some(text), _) if is_bare(&text.to_lowercase()) => (name, text.to_lowercase()),
            (Form::Text | Form::Bare, Some(text), _) => (name, one_line(&text)),
        };
        self.line(name, format!("{key} = {written}"));
    }

    fn line(&mut self, origin: &str, line: String) {
        self.lines.push((origin.to_owned(), line));
    }
}

/// Refuses a variable that was meant as a setting and would do nothing. Others, such as those that
/// Kubernetes makes for a service, may start with `FURROW_` too.
pub(super) fn check_name(name: &str, is_key_of_the_file: impl Fn(&str) -> bool) -> Result<(), ConfigError> {
    let Some(typed) = name.strip_prefix("FURROW_") else { return Ok(()) };
    let keys = [SERVER_KEYS, FORGE_KEYS, REPO_KEYS].concat();
    let secrets = keys.iter().filter(|(_, form)| matches!(form, Form::Secret)).map(|(key, _)| format!("{key}_file"));
    let plain = keys.iter().map(|(key, _)| *key).chain(["forge", "forge_url", "repos"]);
    let known: Vec<_> = plain.map(str::to_owned).chain(secrets).map(|key| key.to_uppercase()).collect();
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
        Some(meant) => Err(fault(format!("{name} is no setting; did you mean FURROW_{meant}?"))),
        None => Ok(()),
    }
}

/// Only GitLab has groups within groups.
fn check_pattern(kind: &str, pattern: &str) -> Result<(), ConfigError> {
    let parts = pattern.trim_matches('/').split('/').count();
    if pattern.contains("**") || parts == 2 || (parts > 2 && kind == "gitlab") {
        return Ok(());
    }
    Err(fault(format!(
        "`{pattern}` in {REPOS} can match nothing; write OWNER/NAME, OWNER/*, or ** for every repository"
    )))
}

fn fault(message: String) -> ConfigError {
    ConfigError { file: SOURCE.into(), line: None, message }
}

fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(|c: char| c == ',' || c.is_whitespace()).filter(|item| !item.is_empty())
}

fn is_bare(text: &str) -> bool {
    text.parse::<bool>().is_ok() || text.parse::<u64>().is_ok()
}

/// JSON's strings are TOML's too.
fn one_line(text: &str) -> String {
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
            Draft::new(&variable).err().map(|error| error.message)
        };
        assert_eq!(fault(REPOS), None);
        assert!(fault("FURROW_REPOS_FILE").unwrap().starts_with("FURROW_REPOS is not set"));
    }
}
