//! Scans the files of a user's checkout as they are on disk, committed or not.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::facts::{FILE_LIMIT, FileFacts, Syntax};
use super::git::{Git, stdout};
use super::scan::{Scan, Scanned, first_file, projects_file};
use super::tree::{Kind, Node, Tree, is_left_out};
use super::tree_reader::is_configuration;
use crate::config::{PROJECTS_FILES, ProjectsFile, ScanSettings};
use crate::model::{Digest, Sha};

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

    /// The projects file that a server with these settings would read.
    pub fn projects_file(&self, settings: &ScanSettings) -> Result<ProjectsFile> {
        projects_file(&self.tree, settings, &mut |id, limit| read(&self.paths[id], limit))
    }

    /// The first of `names` that is at the top.
    pub fn first_file(&self, names: &[&str]) -> Result<Option<ProjectsFile>> {
        first_file(&self.tree, names, &mut |id, limit| read(&self.paths[id], limit))
    }

    pub fn scan(&self, file: &ProjectsFile, settings: ScanSettings) -> Result<Arc<Scan>> {
        self.parse_on_every_core();
        let mut read = |id: &Sha, limit| read(&self.paths[id], limit);
        Ok(Scanned::new(self.tree.clone(), &mut read, file.clone(), &Arc::new(settings), &[])?.scan)
    }

    /// Parsing is most of a scan. A file that cannot be read is left for the scan to report.
    fn parse_on_every_core(&self) {
        let mut files = Vec::new();
        self.tree.top.walk("", &mut |_, node| {
            files.extend(is_configuration(&node.name).then_some(node));
            true
        });
        let pending = parking_lot::Mutex::new(files);
        let parse = || {
            while let Some(file) = { pending.lock().pop() } {
                let syntax = Syntax::of(&file.name);
                if let Kind::File { facts, .. } = &file.kind
                    && facts[syntax as usize].get().is_none()
                    && let Ok(bytes) = read(&self.paths[&file.id], FILE_LIMIT)
                {
                    facts[syntax as usize].get_or_init(|| Box::new(FileFacts::read(&bytes, syntax)));
                }
            }
        };
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        std::thread::scope(|scope| (0..cores).for_each(|_| drop(scope.spawn(parse))));
    }

    /// The remote `origin` as `HOST/OWNER/NAME`.
    pub fn origin(&self) -> Option<String> {
        let url = self.git(&["remote", "get-url", "origin"])?;
        let url = if url.contains("://") { url } else { format!("ssh://{}", url.replacen(':', "/", 1)) };
        let url = reqwest::Url::parse(&url).ok()?;
        Some(format!("{}{}", url.host_str()?, url.path().trim_end_matches('/').trim_end_matches(".git")))
    }

    /// That of `origin`, or else `main`.
    pub fn default_branch(&self) -> String {
        let head = self.git(&["symbolic-ref", "refs/remotes/origin/HEAD"]);
        head.as_deref().and_then(|head| head.strip_prefix("refs/remotes/origin/")).unwrap_or("main").to_owned()
    }

    fn git(&self, args: &[&str]) -> Option<String> {
        let printed = stdout(args[0], Command::new("git").current_dir(&self.top).args(args)).ok()?;
        Some(String::from_utf8_lossy(&printed).trim().to_owned())
    }

    /// The path of every file.
    pub fn files(&self) -> Vec<String> {
        self.tree.top.files("").into_iter().map(|(path, _)| path).collect()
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
