//! `database_url`.

use secrecy::SecretString;
use toml::Spanned;

use super::error::ConfigError;
use super::secret::{Resolver, Setting};

pub(super) fn url(
    setting: &Spanned<Setting>,
    has_key: bool,
    secrets: &mut Resolver,
) -> Result<SecretString, ConfigError> {
    if !has_key {
        let remedy =
            "PostgreSQL needs an `encryption_key` that every replica shares; make one with `openssl rand -hex 32`";
        return Err(secrets.file.error_at(setting.span(), remedy));
    }
    secrets.own(setting)
}
