//! Sends `init`'s git, for modules on the run's own forge, to a door that furrow keeps on loopback.
//!
//! git gets a pass for that door, good for one run, and never the bot's token.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;

use reqwest::Url;
use tokio::sync::oneshot;

use crate::plan::{Diagnostic, Severity};

pub const PASS_HEADER: &str = "x-furrow-pass";
/// An ssh address may have any port, which then comes before the repository's path.
pub const WITH_PORT: &str = "/-port/";
const REFUSALS_SHOWN: usize = 5;

pub struct ModuleProxy {
    pub forge: Url,
    /// The accounts that its ssh addresses may name.
    pub ssh_users: &'static [&'static str],
    pub address: SocketAddr,
    pub pass: String,
    /// Why the proxy gave git no login for some repositories. git itself only says that one was wanted.
    pub refusals: Arc<parking_lot::Mutex<Vec<String>>>,
    /// The door closes when this is dropped.
    pub _open: oneshot::Sender<()>,
}

impl ModuleProxy {
    /// Adds to any git settings and proxy exceptions that the operator gave the engine.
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

    fn settings(&self, ssh: bool) -> Vec<(String, String)> {
        let (door, host) = (format!("http://{}", self.address), self.forge.host_str().unwrap_or_default());
        let web = self.forge.as_str().split_once("://").unwrap_or_default().1.trim_end_matches('/');
        let mut routes = vec![("/", format!("https://{web}/")), ("/", format!("http://{web}/"))];
        for user in self.ssh_users.iter().filter(|_| ssh) {
            routes.push(("/", format!("{user}@{host}:")));
            routes.push(("/", format!("ssh://{user}@{host}/")));
            routes.push((WITH_PORT, format!("ssh://{user}@{host}:")));
        }
        let routes = routes.into_iter().map(|(path, written)| (format!("url.{door}{path}.insteadOf"), written));
        routes.chain([(format!("http.{door}/.extraHeader"), format!("{PASS_HEADER}: {}", self.pass))]).collect()
    }

    /// A public repository is fetched without a login, so a refusal matters only if a download failed.
    pub fn refusal(&self, log: &str) -> Option<Diagnostic> {
        let latest: Vec<String> = self.refusals.lock().iter().rev().take(REFUSALS_SHOWN).cloned().collect();
        let detail = Some(latest.join("\n\n")).filter(|_| !latest.is_empty())?;
        let refusal = Diagnostic::error("furrow did not fetch a private module", detail);
        log.contains("Failed to download module").then_some(Diagnostic { severity: Severity::Warning, ..refusal })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn git_takes_every_address_of_the_forge_to_the_door_and_no_other() {
        let door = ModuleProxy {
            forge: "https://github.com".parse().unwrap(),
            ssh_users: &["git"],
            address: ([127, 0, 0, 1], 7).into(),
            pass: String::new(),
            refusals: Arc::default(),
            _open: oneshot::channel().0,
        };
        let resolved = |url: &str| {
            let settings =
                door.settings(true).into_iter().flat_map(|(key, value)| ["-c".into(), format!("{key}={value}")]);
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
