//! In a pod, gets providers from furrow that another pod has downloaded, and hands on those that this one downloads.
//!
//! Only the runner has the token for it, so as on one machine, a pull request's code cannot put anything there.

use std::fs::File;
use std::io::{Seek, Write};
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use reqwest::{Body, Client, Method, RequestBuilder, Response, StatusCode};

/// How the name of an entry starts that holds the newest version for a constraint. Any other holds a package.
pub const NEWEST: &str = "newest-";
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);
const WAIT: Duration = Duration::from_millis(500);

pub struct SharedProviders<'a> {
    client: Client,
    place: &'a (String, String),
    /// The entries that this pod is to fill. Other pods wait for them.
    promised: Vec<String>,
}

impl<'a> SharedProviders<'a> {
    /// `place` is a URL and its token.
    pub fn new(place: &'a (String, String)) -> Result<Self> {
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

    pub async fn get_text(&mut self, name: &str) -> Result<Option<String>> {
        let Some(reply) = self.get(name).await? else { return Ok(None) };
        Ok(Some(reply.text().await?))
    }

    /// Unpacks an entry into a directory, and returns whether there was one.
    pub async fn get_tree(&mut self, name: &str, into: &Path) -> Result<bool> {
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

    pub async fn put(&mut self, name: &str, body: impl Into<Body>) -> Result<()> {
        self.request(Method::PUT, name).body(body).send().await?.error_for_status()?;
        self.promised.retain(|other| other != name);
        Ok(())
    }

    /// Packs each path under its name. `scratch` is a directory with room for them.
    pub async fn put_tree(&mut self, name: &str, parts: [(&str, &Path); 2], scratch: &Path) -> Result<()> {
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
    pub async fn release(self) {
        for name in &self.promised {
            self.request(Method::DELETE, name).send().await.ok();
        }
    }
}
