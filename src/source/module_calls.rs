//! Which remote modules a repository's source calls.

use std::collections::BTreeSet;

use anyhow::{Context, Result};

use super::Mirror;
use super::git::{Objects, stdout};
use super::survey::{Survey, is_module};
use super::tree::Tree;
use crate::model::{Engine, GitRemote, Sha};

impl Mirror {
    /// The `source` of each remote call in a commit: of the modules at `dirs` and the local ones that
    /// they call, or without `dirs`, of every module.
    pub fn remote_calls(&self, commit: &Sha, dirs: Option<Vec<String>>) -> Result<BTreeSet<String>> {
        let mut objects = Objects::new(&self.git);
        let tree = Tree::read(&mut objects, commit, &[])?;
        let mut read = |id: &Sha, limit| Ok(objects.read(id.as_str(), limit)?.1);
        let survey = Survey::new(&tree, &mut read);
        let mut pending = match dirs {
            Some(dirs) => dirs.iter().filter_map(|dir| Some(tree.route("", dir)?.end)).collect(),
            None => modules(&tree),
        };
        let (mut seen, mut sources) = (BTreeSet::new(), BTreeSet::new());
        while let Some(dir) = pending.pop() {
            let Some(node) = tree.get(&dir).filter(|_| seen.insert(dir.clone())) else { continue };
            for (_, facts) in
                [Engine::Tofu, Engine::Terraform].iter().flat_map(|engine| survey.loaded(&dir, node, *engine))
            {
                sources.extend(facts.remote_calls.iter().cloned());
                pending.extend(facts.calls.iter().filter_map(|call| Some(tree.route(&dir, call)?.end)));
            }
        }
        survey.finish()?;
        Ok(sources)
    }

    /// Fetches one branch, tag or commit, without its history if the remote allows, into a mirror
    /// that nothing else uses.
    pub fn fetch_one(&self, remote: &GitRemote, reference: &str) -> Result<Sha> {
        self.git.run(&["init", "--quiet", "--bare", "--template="])?;
        let fetch =
            |args: &[&str]| stdout("fetch", self.with_login(remote, args).output().context("cannot start git")?);
        let name = match fetch(&["fetch", "--quiet", "--no-tags", "--depth=1", "--", &remote.url, reference]) {
            Ok(_) => "FETCH_HEAD",
            // A shortened id cannot be asked for.
            Err(_) if reference.bytes().all(|byte| byte.is_ascii_hexdigit()) => {
                fetch(&["fetch", "--quiet", "--tags", "--", &remote.url, "+refs/heads/*:refs/heads/*"])?;
                reference
            }
            Err(error) => return Err(error),
        };
        let id = self.git.run(&["rev-parse", "--verify", &format!("{name}^{{commit}}")])?;
        Ok(String::from_utf8_lossy(&id).trim().parse()?)
    }

    /// Asks the remote, and changes nothing here.
    pub fn remote_tip(&self, remote: &GitRemote, branch: &str) -> Result<Sha> {
        let name = format!("refs/heads/{branch}");
        let mut ask = self.with_login(remote, &["ls-remote", "--", &remote.url, &name]);
        let listing = stdout("ls-remote", ask.output().context("cannot start git")?)?;
        // The pattern also matches a branch whose name merely ends like this.
        let listing = String::from_utf8_lossy(&listing);
        let tip = listing.lines().filter_map(|line| line.split_once('\t')).find(|(_, found)| *found == name);
        Ok(tip.context("the branch has no commit")?.0.parse()?)
    }
}

fn modules(tree: &Tree) -> Vec<String> {
    let mut dirs = Vec::new();
    tree.top.walk("", &mut |path, node| {
        dirs.extend(is_module(node).then(|| path.to_owned()));
        true
    });
    dirs
}
