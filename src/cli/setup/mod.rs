//! `furrow setup`: connects a forge, writes the server file and its secrets, and ends with the doctor.

mod files;
mod github_app;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use reqwest::Url;
use secrecy::SecretString;

use self::files::Files;
use super::{ConfigArg, doctor, print};
use crate::config::{ForgeAuth, ForgeConfig, ForgeKind};
use crate::forge::{self, Concern};
use crate::runtime::random_seed;

#[derive(clap::Args)]
pub struct Args {
    /// GitHub gets a new App. The others need the bot's token in GITLAB_TOKEN or GITEA_TOKEN
    forge: Forge,
    /// The first repository, as OWNER/NAME
    repository: String,
    /// The address at which the forge reaches furrow
    #[arg(long, value_name = "URL")]
    public_url: Url,
    /// The forge's address, unless it is github.com or gitlab.com
    #[arg(long, value_name = "URL", required_if_eq("forge", "gitea"))]
    url: Option<Url>,
    /// Where furrow keeps its data. A relative path starts at the server file
    #[arg(long, value_name = "DIR", default_value = "data")]
    data_dir: PathBuf,
    #[command(flatten)]
    app: github_app::Args,
    #[command(flatten)]
    config: ConfigArg,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum, strum::Display)]
#[strum(serialize_all = "lowercase")]
enum Forge {
    Github,
    Gitlab,
    Gitea,
}

impl Args {
    fn web(&self) -> Result<Url> {
        self.url.clone().map_or_else(|| Ok(format!("https://{}.com", self.forge).parse()?), Ok)
    }

    fn home(&self) -> &str {
        self.public_url.as_str().trim_end_matches('/')
    }

    fn webhook_url(&self) -> String {
        format!("{}/webhooks/{}", self.home(), self.forge)
    }

    fn forge_config(&self, auth: ForgeAuth, webhook_secret: SecretString) -> Result<ForgeConfig> {
        let kind = match self.forge {
            Forge::Github => ForgeKind::GitHub,
            Forge::Gitlab => ForgeKind::GitLab,
            Forge::Gitea => ForgeKind::Gitea,
        };
        Ok(ForgeConfig { name: self.forge.to_string(), kind, url: self.web()?, auth, webhook_secret, oauth: None })
    }
}

pub async fn run(mut args: Args) -> Result<ExitCode> {
    let typed = args.repository.trim().trim_end_matches('/').trim_end_matches(".git");
    args.repository = typed.trim_start_matches(args.web()?.as_str()).trim_start_matches('/').to_owned();
    ensure!(
        args.repository.contains('/') && !args.repository.contains(['*', ':', ' ']),
        "name one repository, as OWNER/NAME; `match` in the server file can take more afterwards"
    );
    for url in args.url.iter().chain([&args.public_url]) {
        ensure!(["http", "https"].contains(&url.scheme()), "{url} must start with https:// or http://");
    }
    let files = Files::reserve(&args)?;
    match args.forge {
        Forge::Github => github_app::create(&args, &files).await?,
        Forge::Gitlab | Forge::Gitea => with_token(&args, &files).await?,
    }
    print("\n")?;
    let next = format!(
        "Start `furrow serve --config {0}`. Then `furrow doctor --config {0} --trial {1}` tries it out.\n",
        args.config.config.display(),
        args.repository
    );
    let verdict = doctor::run(doctor::Args::fixing(args.config, args.repository)).await?;
    print(next).map(|()| verdict)
}

async fn with_token(args: &Args, files: &Files<'_>) -> Result<()> {
    let own = format!("{}_TOKEN", args.forge).to_uppercase();
    let token = std::env::var(&own).ok().filter(|token| !token.trim().is_empty());
    let token = token.with_context(|| format!("set {own} to a token of furrow's own account; see docs/forges.md"))?;
    let auth = ForgeAuth::Token(token.trim().into());
    let key = random_seed()?.0;
    let signing_token = format!("whsec_{}", BASE64_STANDARD.encode(hex::decode(&key)?));
    let mut settings = args.forge_config(auth, signing_token.into())?;
    let bot = forge::connect(&settings)?;
    let repo = bot.repo_by_path(&args.repository).await;
    repo.with_context(|| format!("{own} does not reach {}, so nothing was written", args.repository))?;
    let cannot_sign = |concern: &Concern| matches!(concern, Concern::CannotSign(_));
    if args.forge != Forge::Gitlab || bot.concerns().await?.iter().any(cannot_sign) {
        settings.webhook_secret = key.into();
    }
    files.write(&settings)
}
