//! In a pod, gets providers from furrow that another pod has downloaded, and hands on those that this one downloads.
//!
//! Only the runner has the token for it, so as on one machine, a pull request's code cannot put anything there.

use std::fs::File;
use std::io::{Seek, Write};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use reqwest::{Body, Client, Method, RequestBuilder, Response, StatusCode};

use super::{PackageInfo, Wanted, is_path_safe};
use crate::model::Digest;
use crate::runner::files::{read_json, remove_tree};
use crate::runner::job::ProviderCache;
use crate::runner::session::Runner;

/// How the name of an entry starts that holds the newest version for a constraint. Any other holds a package.
pub const NEWEST: &str = "newest-";
/// The two parts of a package as pods share it.
const SHARED_INFO: &str = "info.json";
const SHARED_PACKAGE: &str = "package";
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);
const WAIT: Duration = Duration::from_millis(500);

impl ProviderCache {
    /// Downloads it only if no other pod has. If furrow cannot be reached, the run goes on without it.
    pub(super) async fn fetch_once(
        &self,
        runner: &mut Runner<'_>,
        place: &(String, String),
        address: &str,
        wanted: &Wanted,
        incoming: &Path,
    ) -> Result<()> {
        let mut shared = SharedProviders::new(place)?;
        runner.unless_stopped(self.copy_from(&mut shared, address, wanted, incoming)).await;
        let mut fetched = Ok(());
        if !runner.is_stopped() && self.find(address, wanted).is_none() {
            remove_tree(incoming)?;
            fetched = self.fetch(runner, address, wanted, incoming).await;
            runner.unless_stopped(self.copy_to(&mut shared, address, wanted, incoming)).await;
        }
        shared.release().await;
        fetched
    }

    /// The name under which pods share a version's package, or the newest version for a constraint.
    fn shared_name(&self, address: &str, wanted: &Wanted) -> String {
        let (start, text) = match wanted {
            Wanted::Version(version) => ("", version),
            Wanted::Newest(constraints) => (NEWEST, constraints),
        };
        format!("{start}{}", Digest::of(&(self.provider_dir(address), std::env::consts::ARCH, text)).prefix(40))
    }

    async fn copy_from(
        &self,
        shared: &mut SharedProviders<'_>,
        address: &str,
        wanted: &Wanted,
        incoming: &Path,
    ) -> Result<()> {
        let version = match wanted {
            Wanted::Version(version) => Some(version.clone()),
            Wanted::Newest(_) => shared.get_text(&self.shared_name(address, wanted)).await?,
        };
        let Some(version) = version.filter(|version| is_path_safe(version)) else { return Ok(()) };
        let exact = Wanted::Version(version.clone());
        if self.find(address, &exact).is_none() && shared.get_tree(&self.shared_name(address, &exact), incoming).await?
        {
            let info: PackageInfo = read_json(&incoming.join(SHARED_INFO)).context("the package has no label")?;
            self.add_package(
                address,
                &incoming.join(SHARED_PACKAGE),
                &PackageInfo { version: version.clone(), ..info },
            )?;
        }
        Ok(self.note_newest(address, wanted, &version)?)
    }

    async fn copy_to(
        &self,
        shared: &mut SharedProviders<'_>,
        address: &str,
        wanted: &Wanted,
        incoming: &Path,
    ) -> Result<()> {
        let Some(PackageInfo { version, .. }) = self.find(address, wanted) else { return Ok(()) };
        let (info, package) = (self.info_file(address, &version), self.provider_dir(address).join(&version));
        let name = self.shared_name(address, &Wanted::Version(version.clone()));
        shared.put_tree(&name, [(SHARED_INFO, &info), (SHARED_PACKAGE, &package)], incoming).await?;
        match wanted {
            Wanted::Newest(_) => shared.put(&self.shared_name(address, wanted), version).await,
            Wanted::Version(_) => Ok(()),
        }
    }
}

struct SharedProviders<'a> {
    client: Client,
    place: &'a (String, String),
    /// The entries that this pod is to fill. Other pods wait for them.
    promised: Vec<String>,
}

impl<'a> SharedProviders<'a> {
    /// `place` is a URL and its token.
    fn new(place: &'a (String, String)) -> Result<Self> {
        Ok(Self { client: Client::builder().connect_timeout(IDLE_TIMEOUT).build()?, place, promised: Vec::new() })
    }

    fn request(&self, method: Method, name: &str) -> RequestBuilder {
        let (url, token) = self.place;
        self.client.request(method, format!("{url}/{name}")).bearer_auth(token).timeout(10 * IDLE_TIMEOUT)
    }

    /// Waits while another pod downloads it. `None` if this one is to.
    async fn get(&mut self, name: &str) -> Result<Option<Response>> {
        loop {
            let reply = self.request(Method::GET, name).send().await?;
            match reply.status() {
                StatusCode::ACCEPTED => tokio::time::sleep(WAIT).await,
                StatusCode::NO_CONTENT => {
                    self.promised.push(name.to_owned());
                    return Ok(None);
                }
                _ => return Ok(Some(reply.error_for_status()?)),
            }
        }
    }

    async fn get_text(&mut self, name: &str) -> Result<Option<String>> {
        let Some(reply) = self.get(name).await? else { return Ok(None) };
        Ok(Some(reply.text().await?))
    }

    /// Unpacks an entry into a directory, and returns whether there was one.
    async fn get_tree(&mut self, name: &str, into: &Path) -> Result<bool> {
        let Some(mut reply) = self.get(name).await? else { return Ok(false) };
        std::fs::create_dir_all(into)?;
        let mut archive = tempfile::tempfile_in(into)?;
        while let Some(chunk) = reply.chunk().await? {
            archive.write_all(&chunk)?;
        }
        archive.rewind()?;
        tar::Archive::new(archive).unpack(into)?;
        Ok(true)
    }

    async fn put(&mut self, name: &str, body: impl Into<Body>) -> Result<()> {
        self.request(Method::PUT, name).body(body).send().await?.error_for_status()?;
        self.promised.retain(|other| other != name);
        Ok(())
    }

    /// Packs each path under its name. `scratch` is a directory with room for them.
    async fn put_tree(&mut self, name: &str, parts: [(&str, &Path); 2], scratch: &Path) -> Result<()> {
        let mut archive = tar::Builder::new(tempfile::tempfile_in(scratch)?);
        archive.follow_symlinks(false);
        for (part, path) in parts {
            if path.is_dir() { archive.append_dir_all(part, path) } else { archive.append_path_with_name(path, part) }?;
        }
        let mut file: File = archive.into_inner()?;
        file.rewind()?;
        self.put(name, tokio::fs::File::from_std(file)).await
    }

    /// Lets the pods go on that wait for what this one could not download.
    async fn release(self) {
        for name in &self.promised {
            self.request(Method::DELETE, name).send().await.ok();
        }
    }
}
