//! The tokens that open the dashboard and the API: `admin_token`, and the `[[api_token]]` tables.

use globset::GlobMatcher;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use toml::Spanned;

use super::fault::{Result, require};
use super::forge::ForgeTable;
use super::patterns::repos_pattern;
use super::secret::{Resolver, Setting};
use crate::config::fields;

const SHORTEST: usize = 16;

/// Reads some repositories, and changes nothing.
#[derive(Clone)]
pub struct ApiToken {
    pub name: String,
    pub token: SecretString,
    repos: Vec<GlobMatcher>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ApiTokenTable {
    name: Spanned<String>,
    token: Spanned<Setting>,
    repos: Spanned<Vec<Spanned<String>>>,
}

impl ApiToken {
    pub fn reads(&self, forge: &str, path: &str) -> bool {
        self.repos.iter().any(|pattern| pattern.is_match(format!("{forge}/{path}")))
    }
}

/// An error calls it `what`.
pub(super) fn token(what: &str, setting: &Spanned<Setting>, secrets: &mut Resolver) -> Result<SecretString> {
    let token = secrets.own(setting)?;
    let remedy = format!(
        "{what} must have at least {SHORTEST} characters, or it could be guessed; make one with `openssl rand -hex 32`"
    );
    require(token.expose_secret().chars().count() >= SHORTEST, setting, &remedy)?;
    Ok(token)
}

/// Call it after `admin_token` is resolved, which none of them may equal.
pub(super) fn resolve(
    tables: &[ApiTokenTable],
    forges: &[ForgeTable],
    secrets: &mut Resolver,
) -> Result<Vec<ApiToken>> {
    let mut tokens: Vec<ApiToken> = Vec::new();
    for table in tables {
        let name = table.name.get_ref().trim().to_owned();
        require(fields::is_slug(&name), &table.name, "in a token's name, use only letters, digits, `-` and `_`")?;
        require(tokens.iter().all(|other| other.name != name), &table.name, "two tokens have this name; rename one")?;
        let token = self::token("an API token", &table.token, secrets)?;
        let uses = secrets.own.iter().filter(|other| other.expose_secret() == token.expose_secret()).count();
        require(uses == 1, &table.token, "another key has the same secret; make one with `openssl rand -hex 32`")?;
        let patterns = table.repos.get_ref();
        require(
            !patterns.is_empty(),
            &table.repos,
            "this token could read nothing; for every repository, write [\"**\"]",
        )?;
        let repos = patterns.iter().map(|text| Ok(repos_pattern(text, "each of `repos`", forges)?.0));
        tokens.push(ApiToken { name, token, repos: repos.collect::<Result<_>>()? });
    }
    Ok(tokens)
}

#[cfg(test)]
mod tests {
    use super::super::tests::{MINIMAL, read};

    #[test]
    fn a_token_reads_what_it_names_and_a_doubtful_one_is_refused() {
        let table = |token: &str, repos: &str| format!("[[api_token]]\nname = \"ci\"\ntoken = {token}\n{repos}\n");
        let (long, shop) = ("{ env = \"READ_TOKEN\" }", "repos = [\"gitea/acme/shop\"]");
        let config = read(MINIMAL.to_owned() + &table(long, shop)).unwrap();
        let reads =
            ["acme/Shop", "acme/shop2", "other/acme/shop"].map(|path| config.api_tokens[0].reads("gitea", path));
        assert_eq!(reads, [true, false, false]);
        for (before, after, remedy) in [
            ("", table(long, ""), "`repos`"),
            ("", table(long, "repos = []"), "could read nothing"),
            ("", table(long, "repos = [\"acme/shop\"]"), "a forge's name and then"),
            ("", table("\"written-in-the-file-itself\"", shop), "cannot be written in this file"),
            ("", table("{ env = \"HOOK\" }", shop), "at least 16 characters"),
            ("", table(long, shop).repeat(2), "two tokens have this name"),
            ("admin_token = { env = \"READ_TOKEN\" }\n", table(long, shop), "the same secret"),
        ] {
            let error = read(format!("{before}{MINIMAL}{after}")).err().unwrap().to_string();
            assert!(error.contains(remedy), "{error}");
        }
    }
}
