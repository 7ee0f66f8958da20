//! Configures git to fetch modules and submodules on the run's own forge through furrow's loopback proxy.
//!
//! git gets a token for the proxy that is valid for one run, and never the bot's token.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;

use reqwest::Url;
use tokio::sync::oneshot;

use crate::plan::Diagnostic;

pub const TOKEN_HEADER: &str = "x-furrow-pass";
/// An ssh address may have any port, which then comes before the repository's path.
pub const WITH_PORT: &str = "/-port/";
const REFUSALS_SHOWN: usize = 5;

pub struct ModuleProxy {
    pub forge: Url,
    /// The user names that the forge's ssh addresses may have, such as `git`.
    pub ssh_users: &'static [&'static str],
    pub address: SocketAddr,
    pub token: String,
    /// Why the proxy refused some repositories. git itself only says that it needed a login.
    pub refusals: Arc<parking_lot::Mutex<Vec<String>>>,
    /// The proxy stops when this is dropped.
    pub _open: oneshot::Sender<()>,
}

impl ModuleProxy {
    /// Environment variables for `init`. They extend any `GIT_CONFIG_*` and `no_proxy` that the operator has set.
    pub fn variables<'a>(&self, given: impl Fn(&str) -> Option<&'a str>) -> BTreeMap<String, String> {
        let has_own_ssh = ["GIT_SSH_COMMAND", "GIT_SSH", "SSH_AUTH_SOCK"].iter().any(|name| given(name).is_some());
        let settings = self.settings(!has_own_ssh);
        let first: usize = given("GIT_CONFIG_COUNT").and_then(|count| count.parse().ok()).unwrap_or(0);
        let mut variables = BTreeMap::from([("GIT_CONFIG_COUNT".to_owned(), (first + settings.len()).to_string())]);
        for (index, (key, value)) in (first..).zip(settings) {
            variables.extend([(format!("GIT_CONFIG_KEY_{index}"), key), (format!("GIT_CONFIG_VALUE_{index}"), value)]);
        }
        let direct = match given("no_proxy").or(given("NO_PROXY")) {
            Some("*") => "*".to_owned(),
            Some(others) => format!("{others},{}", self.address.ip()),
            None => self.address.ip().to_string(),
        };
        variables.extend(["no_proxy", "NO_PROXY"].map(|name| (name.to_owned(), direct.clone())));
        variables
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    fn settings(&self, ssh: bool) -> Vec<(String, String)> {
        let (proxy, host) = (self.url(), self.forge.host_str().unwrap_or_default());
        let web = self.forge.as_str().split_once("://").unwrap_or_default().1.trim_end_matches('/');
        let mut routes = vec![("/", format!("https://{web}/")), ("/", format!("http://{web}/"))];
        for user in self.ssh_users.iter().filter(|_| ssh) {
            routes.push(("/", format!("{user}@{host}:")));
            routes.push(("/", format!("ssh://{user}@{host}/")));
            routes.push((WITH_PORT, format!("ssh://{user}@{host}:")));
        }
        let routes = routes.into_iter().map(|(path, written)| (format!("url.{proxy}{path}.insteadOf"), written));
        routes.chain([(format!("http.{proxy}/.extraHeader"), format!("{TOKEN_HEADER}: {}", self.token))]).collect()
    }

    /// A public repository is fetched without a login, so a refusal matters only if a download failed.
    pub fn refusal(&self, log: &str) -> Option<Diagnostic> {
        let latest: Vec<String> = self.refusals.lock().iter().rev().take(REFUSALS_SHOWN).cloned().collect();
        (!latest.is_empty() && (log.contains("Failed to download module") || log.contains("cannot be fetched")))
            .then(|| Diagnostic::warning("furrow did not fetch a private repository", latest.join("\n\n")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn git_takes_every_address_of_the_forge_to_the_proxy_and_no_other() {
        let proxy = ModuleProxy {
            forge: "https://github.com".parse().unwrap(),
            ssh_users: &["git"],
            address: ([127, 0, 0, 1], 7).into(),
            token: String::new(),
            refusals: Arc::default(),
            _open: oneshot::channel().0,
        };
        let resolved = |url: &str| {
            let settings =
                proxy.settings(true).into_iter().flat_map(|(key, value)| ["-c".into(), format!("{key}={value}")]);
            let mut git = std::process::Command::new("git");
            git.env("GIT_CONFIG_GLOBAL", "/dev/null").args(settings).args(["ls-remote", "--get-url", url]);
            String::from_utf8(git.output().unwrap().stdout).unwrap().trim().to_owned()
        };
        // The engines turn `github.com/acme/m` into the first.
        for url in ["https://github.com/acme/m.git", "git@github.com:acme/m.git", "ssh://git@github.com/acme/m.git"] {
            assert_eq!(resolved(url), "http://127.0.0.1:7/acme/m.git");
        }
        for url in ["https://github.com.example.com/acme/m.git", "git@github.company:acme/m.git"] {
            assert_eq!(resolved(url), url);
        }
    }
}
