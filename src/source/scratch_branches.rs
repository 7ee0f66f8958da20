//! Makes and deletes branches that share no history with the repository, for a trial.

use std::fmt::Write;
use std::fs::File;

use anyhow::Result;
use jiff::Timestamp;

use super::Mirror;
use super::git::stdout;
use crate::model::{GitRemote, Sha};

impl Mirror {
    /// Pushes each branch with one commit of its files, on top of the branch before it. Returns the last commit. The
    /// mirror must be one that nothing else uses.
    pub fn push_new(&self, remote: &GitRemote, branches: &[(&str, &[(&str, &str)])]) -> Result<Sha> {
        let (mut stream, mut parent) = (String::new(), None);
        for (branch, files) in branches {
            let committer = format!("furrow <furrow@noreply.invalid> {} +0000", Timestamp::now().as_second());
            write!(stream, "commit refs/heads/{branch}\ncommitter {committer}\ndata <<END\nStart {branch}\nEND\n")?;
            if let Some(parent) = parent.replace(branch) {
                writeln!(stream, "from refs/heads/{parent}")?;
            }
            for (path, text) in *files {
                writeln!(stream, "M 100644 inline {path}\ndata {}\n{text}", text.len())?;
            }
        }
        let file = self.git.dir.join("import");
        self.git.init()?;
        std::fs::write(&file, stream)?;
        stdout("fast-import", self.git.command(&["fast-import", "--quiet"]).stdin(File::open(file)?))?;
        self.push_refs(remote, branches.iter().map(|(branch, _)| format!("refs/heads/{branch}")))?;
        Ok(String::from_utf8(self.git.run(&["rev-parse", parent.unwrap_or(&"HEAD")])?)?.trim().parse()?)
    }

    /// A branch that is gone already is no error.
    pub fn delete_remote(&self, remote: &GitRemote, branches: &[&str]) -> Result<()> {
        self.git.init()?;
        self.push_refs(remote, branches.iter().map(|branch| format!(":refs/heads/{branch}")))
    }

    fn push_refs(&self, remote: &GitRemote, refspecs: impl Iterator<Item = String>) -> Result<()> {
        stdout("push", self.with_credentials(remote, &["push", "--quiet", "--", &remote.url]).args(refspecs)).map(drop)
    }
}
