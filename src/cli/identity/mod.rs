//! `furrow identity`: its arguments, the export of the public documents, and the rotation of the signing key.

mod subjects;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use jiff::Timestamp;

use super::{ConfigArg, print};
use crate::config::ServerConfig;
use crate::identity::{KeyRing, documents};
use crate::model::Period;
use crate::store::{KEY_NOTICE, Store};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    config: ConfigArg,
    /// Repositories, as OWNER/NAME or FORGE/OWNER/NAME [default: all that the server names or knows]
    #[arg(value_name = "REPOSITORY")]
    repos: Vec<String>,
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Write the public documents, to be served at the issuer's URL
    Export { dir: PathBuf },
    /// Add a signing key. The old one stays published until its last token has expired
    Rotate {
        /// How long the new key is only published, so that every cloud has it before its first token
        #[arg(long, value_name = "TIME", default_value_t = KEY_NOTICE)]
        after: Period,
        /// For a key that has leaked: sign with the new one now, and withdraw all others. Running runs may fail
        #[arg(long, conflicts_with = "after")]
        revoke: bool,
    },
}

pub async fn run(args: Args) -> Result<()> {
    let config = ServerConfig::load(&args.config.config)?;
    let issuer = config.issuer().context("clouds have no URL to know furrow by; set `public_url` or `issuer`")?;
    let Some(action) = args.action else { return print(subjects::script(&config, issuer, &args.repos).await?) };
    let store = args.config.open().await?.1;
    match action {
        Action::Export { dir } => export(&store, issuer, &dir).await,
        Action::Rotate { after, revoke } => {
            let now = Timestamp::now();
            let ring = store.rotate_key(if revoke { now } else { now + after }, revoke).await?;
            let is_copied = config.issuer.is_some() || ring.0.iter().any(|key| key.is_exported);
            let remind = "Export the documents again, and publish them before the new key signs.\n";
            print(format!("{}{}", listing(&ring), if is_copied { remind } else { "" }))
        }
    }
}

async fn export(store: &Store, issuer: &str, dir: &Path) -> Result<()> {
    let (ring, mut said) = (store.export_keys().await?, String::new());
    let keys = documents::keys(&ring, Timestamp::now());
    for (path, document) in [(documents::DISCOVERY, documents::discovery(issuer)), (documents::KEYS, keys)] {
        let file = dir.join(path.trim_start_matches('/'));
        let written = std::fs::create_dir_all(file.parent().unwrap_or(dir))
            .and_then(|()| std::fs::write(&file, format!("{document:#}\n")));
        written.with_context(|| format!("cannot write {}", file.display()))?;
        said += &format!("Serve {} as application/json at {issuer}{path}\n", file.display());
    }
    print(format!("{said}{}From now on the key changes only by `furrow identity rotate`.\n", listing(&ring)))
}

fn listing(ring: &KeyRing) -> String {
    let (now, time) = (Timestamp::now(), |at: Timestamp| at.strftime("%F %T UTC").to_string());
    let lines = ring.published(now).map(|stored| match ring.withdrawn_at(stored) {
        _ if stored.key.id == ring.signer(now).key.id => format!("The key {} signs now.\n", stored.key.id),
        Some(at) if stored.signs_from <= now => format!("The key {} is published until {}.\n", stored.key.id, time(at)),
        _ => format!("The key {} signs from {}.\n", stored.key.id, time(stored.signs_from)),
    });
    lines.collect()
}
