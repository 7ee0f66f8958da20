//! Validates `database_url`, and finds its password so that it can be redacted.

use percent_encoding::percent_decode_str;
use reqwest::Url;
use secrecy::{ExposeSecret, SecretString};
use toml::Spanned;

use super::fault::{Fault, Result, require};
use super::secret::{Resolver, Setting};

pub(super) fn url(setting: &Spanned<Setting>, has_key: bool, secrets: &mut Resolver) -> Result<SecretString> {
    let remedy = "PostgreSQL needs an `encryption_key` that every replica shares; make one with `openssl rand -hex 32`";
    require(has_key, setting, remedy)?;
    let url = secrets.own(setting)?;
    let passwords = passwords(url.expose_secret()).ok_or_else(|| {
        let remedy = "expected a URL such as postgres://USER:PASSWORD@HOST:5432/DATABASE, in whose password any `/`, \
             `?`, `#` or `%` is percent-encoded";
        Fault::at(setting, remedy)
    })?;
    secrets.own.extend(passwords.into_iter().map(SecretString::from));
    Ok(url)
}

/// The URL's password, both percent-encoded and decoded. `None` if this is not a PostgreSQL URL, or if part of the
/// password would be parsed as the host or the database name, which error messages print.
fn passwords(text: &str) -> Option<Vec<String>> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "postgres" | "postgresql"))?;
    let has_misplaced_login = url.path().contains('@')
        || url.query_pairs().any(|(key, _)| key.contains('@'))
        || (url.path().is_empty() && url.query().is_some_and(|query| query.contains('@')));
    if has_misplaced_login || url.fragment().is_some() || url.cannot_be_a_base() {
        return None;
    }
    let mut found: Vec<String> =
        url.query_pairs().filter(|(key, _)| key == "password").map(|(_, value)| value.into_owned()).collect();
    if let Some(written) = url.password() {
        found.extend([written.to_owned(), percent_decode_str(written).decode_utf8().ok()?.into_owned()]);
    }
    // A password such as `furrow` is no secret, and redacting it would remove that word from every comment.
    let is_public = |word: &str| ["", "furrow", "postgres", "password", url.username()].contains(&word);
    found.retain(|password| !is_public(password));
    Some(found)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_password_is_found_or_the_url_is_refused() {
        assert_eq!(passwords("postgres://u:p%2Fss@db:5432/x?sslmode=require").unwrap(), ["p%2Fss", "p/ss"]);
        assert_eq!(passwords("postgresql:///x?host=/run/postgresql&user=a@b&password=pass").unwrap(), ["pass"]);
        assert_eq!(passwords("postgres://furrow:furrow@db/furrow").unwrap(), [""; 0]);
        let misread =
            ["12/ss", "12?ss", "12?s=s", "12#ss", "pa/ss"].map(|password| format!("postgres://u:{password}@db/x"));
        for bad in misread.iter().map(String::as_str).chain(["mysql://u:p@db/x", "host=db password=p", "postgres:x"]) {
            assert_eq!(passwords(bad), None, "{bad}");
        }
    }
}
