//! `[downloads]`: where an engine's version comes from if the server lacks it, and who must have signed it.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use toml::Spanned;

use super::fault::{Fault, Result};
use super::forge::web_url;
use crate::model::Engine;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Downloads {
    pub enabled: bool,
    tofu: ReleaseSource,
    terraform: ReleaseSource,
}

/// Each field that is `None` is the makers' own.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct ReleaseSource {
    /// Without a trailing slash.
    pub mirror: Option<String>,
    /// The text of the public key that the checksums must be signed with.
    pub signing_key: Option<Vec<u8>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct DownloadsTable {
    enabled: Option<bool>,
    #[serde(alias = "opentofu")]
    tofu: SourceTable,
    terraform: SourceTable,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct SourceTable {
    mirror: Option<Spanned<String>>,
    signing_key: Option<Spanned<PathBuf>>,
}

impl Downloads {
    pub fn source(&self, kind: Engine) -> &ReleaseSource {
        match kind {
            Engine::Tofu => &self.tofu,
            Engine::Terraform => &self.terraform,
        }
    }
}

impl DownloadsTable {
    pub fn resolve(&self, dir: &Path) -> Result<Downloads> {
        let (tofu, terraform) = (self.tofu.resolve(dir)?, self.terraform.resolve(dir)?);
        Ok(Downloads { enabled: self.enabled.unwrap_or(true), tofu, terraform })
    }
}

impl SourceTable {
    fn resolve(&self, dir: &Path) -> Result<ReleaseSource> {
        let read = |written: &Spanned<PathBuf>| {
            let path = dir.join(written.get_ref());
            std::fs::read(&path)
                .map_err(|error| Fault::at(written, format!("cannot read {}: {error}; check the path", path.display())))
        };
        let mirror = self.mirror.as_ref().map(web_url).transpose()?;
        Ok(ReleaseSource {
            mirror: mirror.map(|url| url.as_str().trim_end_matches('/').to_owned()),
            signing_key: self.signing_key.as_ref().map(read).transpose()?,
        })
    }
}
