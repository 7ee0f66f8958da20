//! Writes a first server file, and its secrets beside it. Nothing that exists is replaced.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use secrecy::ExposeSecret;
use toml::Value;

use super::{Args, Forge};
use crate::cli::print;
use crate::config::{ForgeAuth, ForgeConfig};

pub struct Files<'a> {
    args: &'a Args,
    dir: PathBuf,
    /// The name of the file with the token or the App's key.
    login: String,
    secret: String,
}

impl<'a> Files<'a> {
    /// Checks that all can be written, since GitHub hands out an App's key only once.
    pub fn reserve(args: &'a Args) -> Result<Self> {
        let server_file = &args.config.config;
        let dir = server_file.parent().filter(|dir| !dir.as_os_str().is_empty()).unwrap_or(Path::new(".")).to_owned();
        let login = format!("{}-{}", args.forge, if args.forge == Forge::Github { "app.pem" } else { "token" });
        let secret = format!("{}-webhook-secret", args.forge);
        for path in [server_file.clone(), dir.join(&login), dir.join(&secret)] {
            ensure!(
                path.symlink_metadata().is_err(),
                "{} exists already; check that set-up with `furrow doctor`, or give --config another directory",
                path.display()
            );
        }
        let probe = std::fs::create_dir_all(&dir).and_then(|()| tempfile::tempfile_in(&dir));
        probe.with_context(|| format!("cannot write in {}; give --config another directory", dir.display()))?;
        Ok(Self { args, dir, login, secret })
    }

    pub fn write(&self, forge: &ForgeConfig) -> Result<()> {
        let (login, keys) = match &forge.auth {
            ForgeAuth::Token(token) => (token, "token".to_owned()),
            ForgeAuth::App { id, private_key } => (private_key, format!("app_id = {id}\nprivate_key")),
        };
        create(&self.dir.join(&self.login), login.expose_secret())?;
        create(&self.dir.join(&self.secret), forge.webhook_secret.expose_secret())?;

        let (Args { repository, data_dir, config, .. }, name) = (self.args, &forge.name);
        let is_on_path = |program| {
            std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).any(|dir| dir.join(program).is_file())
        };
        let engine = if is_on_path("terraform") && !is_on_path("tofu") { "terraform" } else { "tofu" };
        let [home, data_dir, url, pattern] = [
            self.args.home(),
            &data_dir.to_string_lossy(),
            forge.url.as_str().trim_end_matches('/'),
            &format!("{name}/{repository}"),
        ]
        .map(Value::from);
        let text = format!(
            "public_url = {home}  # a proxy in front of 127.0.0.1:4141\ndata_dir = {data_dir}\n\n\
             [[forge]]\nname = \"{name}\"\nkind = \"{name}\"\nurl = {url}\n\
             {keys} = {{ file = \"{}\" }}\nwebhook_secret = {{ file = \"{}\" }}\n\n\
             [[repo]]\nmatch = {pattern}  # or a pattern with *\nengine = \"{engine}\"\n\
             # pass_env = [\"AWS_*\"]  # the engine gets only the variables that you name\n",
            self.login, self.secret
        );
        create(&config.config, &text)
    }
}

fn create(path: &Path, text: &str) -> Result<()> {
    let write = || {
        let mut file = File::options().write(true).create_new(true).mode(0o600).open(path)?;
        file.write_all(text.as_bytes()).and_then(|()| file.sync_all())
    };
    write().with_context(|| format!("cannot write {}", path.display()))?;
    print(format!("Wrote {}\n", path.display()))
}
