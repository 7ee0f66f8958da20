//! Scans the files of a user's checkout as they are on disk, committed or not.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::git::{Git, stdout};
use super::scan::{Scan, Scanned, projects_file};
use super::tree::{Kind, Node, Tree, is_left_out};
use crate::config::{PROJECTS_FILE_LIMIT, PROJECTS_FILES, ProjectsFile};
use crate::model::{Digest, Engines, Sha};

pub struct WorkingCopy {
    pub top: PathBuf,
    tree: Tree,
    /// Nothing here is hashed: a file's id only stands for its path.
    paths: HashMap<Sha, PathBuf>,
}

impl WorkingCopy {
    /// The checkout that holds `dir`. Outside one, the top is the nearest directory with a
    /// projects file, or else `dir`.
    pub fn around(dir: &Path) -> Result<Self> {
        let dir = dir.canonicalize().with_context(|| format!("cannot open {}", dir.display()))?;
        let nearest_with = |names: &[&str]| dir.ancestors().find(|at| names.iter().any(|name| at.join(name).exists()));
        let top = nearest_with(&[".git"]).or_else(|| nearest_with(&PROJECTS_FILES)).unwrap_or(&dir).to_owned();
        let listing = list(&top)?;
        let names: BTreeSet<&str> =
            listing.split(|byte| *byte == 0).filter_map(|name| str::from_utf8(name).ok()).collect();
        let mut paths = HashMap::new();
        let node = read_dir(&top, "", &Vec::from_iter(names), &mut paths)?;
        Ok(Self { top, tree: Tree { top: Arc::new(node) }, paths })
    }

    /// The first of `names` that is at the top.
    pub fn projects_file(&self, names: &[&str]) -> Result<ProjectsFile> {
        projects_file(&self.tree, names, &mut |id, limit| read(&self.paths[id], limit))
    }

    /// Any file, as if it were the projects file.
    pub fn projects_file_at(path: &Path) -> Result<ProjectsFile> {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        Ok(ProjectsFile::new(&name, &read(path, PROJECTS_FILE_LIMIT)?))
    }

    pub fn scan(&self, file: &ProjectsFile, engines: &Engines) -> Result<Arc<Scan>> {
        let mut read = |id: &Sha, limit| read(&self.paths[id], limit);
        Ok(Scanned::new(self.tree.clone(), &mut read, file.clone(), engines, &[])?.scan)
    }

    pub fn has(&self, path: &str) -> bool {
        self.tree.route("", path).is_some_and(|route| self.tree.get(&route.end).is_some())
    }
}

/// The paths that git tracks or would add, each ending in a NUL.
fn list(top: &Path) -> Result<Vec<u8>> {
    let mut git = Command::new("git");
    git.current_dir(top);
    // An empty repository elsewhere lets git read `.gitignore` in a plain directory too.
    let stand_in = tempfile::tempdir()?;
    if !top.join(".git").exists() {
        Git { dir: stand_in.path().to_owned() }.init()?;
        git.env("GIT_DIR", stand_in.path()).env("GIT_WORK_TREE", top);
    }
    stdout("ls-files", git.args(["ls-files", "-z", "--cached", "--others", "--exclude-standard"]))
}

/// `listed` are sorted paths from `dir`.
fn read_dir(dir: &Path, name: &str, listed: &[&str], paths: &mut HashMap<Sha, PathBuf>) -> Result<Node> {
    let id_of = |path: &Path| Sha::try_from(Digest::of(&path.to_string_lossy()).0);
    let first_part = |path: &str| path.split('/').next().unwrap_or_default().to_owned();
    let mut children = Vec::new();
    for group in listed.chunk_by(|one, other| first_part(one) == first_part(other)) {
        let name = first_part(group[0]);
        let path = dir.join(&name);
        // One that git still lists may have been deleted.
        let Some(metadata) = path.symlink_metadata().ok().filter(|_| !is_left_out(&name)) else { continue };
        let inside: Vec<&str> = group.iter().filter_map(|path| Some(path.split_once('/')?.1)).collect();
        let kind = match metadata.file_type() {
            // git lists a submodule, but nothing inside it.
            kind if kind.is_dir() && group == [name.as_str()] => Kind::Submodule,
            kind if kind.is_dir() => {
                children.push(Arc::new(read_dir(&path, &name, &inside, paths)?));
                continue;
            }
            kind if kind.is_symlink() => Kind::Link { target: path.read_link()?.to_string_lossy().into() },
            kind if kind.is_file() => Kind::file(false),
            _ => continue,
        };
        let id = id_of(&path)?;
        paths.insert(id.clone(), path);
        children.push(Arc::new(Node { name: name.into(), id, kind }));
    }
    Ok(Node { name: name.into(), id: id_of(dir)?, kind: Kind::dir(children) })
}

fn read(path: &Path, limit: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(limit as u64 + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {}", path.display()))?;
    Ok(bytes)
}
