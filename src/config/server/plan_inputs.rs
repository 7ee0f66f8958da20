//! What a plan gets from the server as input to its code, apart from what it logs in with.

use std::collections::BTreeMap;

use secrecy::ExposeSecret;

use super::repo::RepoConfig;
use super::{ServerConfig, inherited_variables};
use crate::model::{CredentialsKey, Digest};
use crate::plan::is_credential;

impl ServerConfig {
    /// A digest of the `TF_VAR_*` and `TF_CLI_ARGS*` variables that a project's plans get from its credentials' `env`
    /// and from `pass_env`. `None` if they get none. Never show it: it would let a weak secret be guessed.
    pub fn plan_inputs(&self, repo: &RepoConfig, key: CredentialsKey) -> Option<Digest> {
        let passed =
            inherited_variables().filter(|(name, value)| repo.passes(name) && !self.contains_own_secret(value));
        let own = repo.credentials(key, false).into_iter().map(|(name, value)| (name, value.expose_secret().into()));
        digest(passed.chain(own))
    }
}

/// Of two values for one name, the later counts.
fn digest(variables: impl Iterator<Item = (String, String)>) -> Option<Digest> {
    let input = |(name, value): (String, String)| match &name {
        name if name.starts_with("TF_VAR_") => Some((name.clone(), vec![value])),
        name if name.starts_with("TF_CLI_ARGS") => Some((name.clone(), without_logins(&value))),
        _ => None,
    };
    let inputs: BTreeMap<_, _> = variables.filter_map(input).collect();
    (!inputs.is_empty()).then(|| Digest::of(&inputs))
}

/// The engine's options, without the value of one such as `-backend-config=password=…`.
fn without_logins(options: &str) -> Vec<String> {
    let mut words = shell_words::split(options).unwrap_or_else(|_| vec![options.to_owned()]);
    let mut follows_option = false;
    for word in &mut words {
        let option = word.trim_start_matches('-');
        let setting = if follows_option { Some(word.as_str()) } else { option.strip_prefix("backend-config=") };
        follows_option = option == "backend-config";
        if let Some((_, value)) = setting.and_then(|it| it.split_once('=')).filter(|(key, _)| is_credential(key)) {
            word.truncate(word.len() - value.len());
        }
    }
    words
}

#[cfg(test)]
mod tests {
    use super::super::tests::{MINIMAL, in_dir, read};

    #[test]
    fn variables_and_options_count_and_logins_do_not() {
        let inputs = |table: &str| {
            let config = read(format!("{MINIMAL}[[repo.credentials]]\ndirs = [\"prod\"]\n{table}")).unwrap();
            assert_eq!(config.plan_inputs(&config.repos[0], in_dir("other", false)), None);
            config.plan_inputs(&config.repos[0], in_dir("prod", false))
        };
        for (table, counts) in [
            ("env = { TF_VAR_size = 'VALUE' }", true),
            ("env = { TF_VAR_password = { env = 'VALUE' } }", true),
            ("env = { TF_CLI_ARGS_plan = '-var password=VALUE' }", true),
            ("env = { TF_CLI_ARGS_init = '-backend-config=key=VALUE' }", true),
            ("env = { TF_CLI_ARGS_init = '-backend-config=secret_key=VALUE -backend-config token=VALUE' }", false),
            ("env = { TF_VAR_size = 's', AWS_SECRET_ACCESS_KEY = { env = 'VALUE' }, TF_TOKEN_x = 'VALUE' }", false),
            ("apply_env = { TF_CLI_ARGS_apply = 'VALUE' }", false),
        ] {
            assert_eq!(inputs(table) != inputs(&table.replace("VALUE", "OTHER")), counts, "{table}");
        }
    }
}
