//! The files of one git tree. Trees share their unchanged nodes, so a new one costs only its differences.

use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, ensure};

use super::facts::FileFacts;
use super::git::Objects;
use crate::model::{OverLimit, Sha};
use crate::paths;

const MAX_LINKS_FOLLOWED: usize = 40;
const LINK_LIMIT: usize = 4096;
const MAX_NODES: usize = 2_000_000;
const MAX_DEPTH: usize = 200;

#[derive(Clone)]
pub(super) struct Tree {
    pub top: Arc<Node>,
}

pub(super) struct Node {
    pub name: Box<str>,
    pub id: Sha,
    pub kind: Kind,
}

pub(super) enum Kind {
    /// `facts` has a slot for each `Syntax`, filled when it is first needed.
    File {
        executable: bool,
        facts: [OnceLock<Box<FileFacts>>; 6],
    },
    Link {
        target: Box<str>,
    },
    /// Its id is that of the commit, whose files only a run fetches.
    Submodule,
    /// `children` are in order of name. `size` counts the nodes at every depth.
    Dir {
        children: Box<[Arc<Node>]>,
        size: usize,
    },
}

/// Where a path leads, and the symlinks on the way.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Route {
    pub end: String,
    pub links: Vec<String>,
}

/// A committed `.terraform` could select another workspace or backend.
pub(super) fn is_left_out(name: &str) -> bool {
    matches!(name, ".terraform" | ".git" | "." | ".." | "") || name.contains('/')
}

impl Kind {
    pub fn file(executable: bool) -> Self {
        Self::File { executable, facts: Default::default() }
    }

    pub fn dir(mut children: Vec<Arc<Node>>) -> Self {
        children.sort_by(|one, other| one.name.cmp(&other.name));
        children.dedup_by(|one, other| one.name == other.name);
        Self::Dir { size: children.iter().map(|child| child.size()).sum::<usize>() + 1, children: children.into() }
    }
}

impl Node {
    pub fn children(&self) -> &[Arc<Node>] {
        match &self.kind {
            Kind::Dir { children, .. } => children,
            _ => &[],
        }
    }

    pub fn child(&self, name: &str) -> Option<&Arc<Node>> {
        let children = self.children();
        children.binary_search_by(|child| (*child.name).cmp(name)).ok().map(|index| &children[index])
    }

    pub fn is_dir(&self) -> bool {
        matches!(self.kind, Kind::Dir { .. })
    }

    pub fn is_submodule(&self) -> bool {
        matches!(self.kind, Kind::Submodule)
    }

    pub fn is_executable(&self) -> bool {
        matches!(self.kind, Kind::File { executable: true, .. })
    }

    pub fn link(&self) -> Option<&str> {
        match &self.kind {
            Kind::Link { target } => Some(target),
            _ => None,
        }
    }

    /// As git writes it.
    pub fn mode(&self) -> &'static str {
        match self.kind {
            Kind::File { executable: false, .. } => "100644",
            Kind::File { executable: true, .. } => "100755",
            Kind::Link { .. } => "120000",
            Kind::Submodule => "160000",
            Kind::Dir { .. } => "40000",
        }
    }

    fn size(&self) -> usize {
        if let Kind::Dir { size, .. } = self.kind { size } else { 1 }
    }

    /// Visits this node, which is at `path`, and goes into each directory for which `visit` is true.
    pub fn walk<'t>(&'t self, path: &str, visit: &mut impl FnMut(&str, &'t Node) -> bool) {
        self.walk_from(&mut path.to_owned(), visit);
    }

    fn walk_from<'t>(&'t self, path: &mut String, visit: &mut impl FnMut(&str, &'t Node) -> bool) {
        if !visit(path, self) {
            return;
        }
        let length = path.len();
        for child in self.children() {
            path.extend([if length == 0 { "" } else { "/" }, &child.name]);
            child.walk_from(path, visit);
            path.truncate(length);
        }
    }

    /// The files, symlinks and submodules at or under this node, which is at `path`.
    pub fn files(&self, path: &str) -> Vec<(String, &Node)> {
        let mut files = Vec::new();
        self.walk(path, &mut |path, node| {
            files.extend((!node.is_dir()).then(|| (path.to_owned(), node)));
            true
        });
        files
    }
}

impl Tree {
    /// Reads a commit's tree, or a tree. Nodes that `earlier` trees have at the same path are reused.
    /// Names that are not UTF-8 are left out.
    pub fn read(objects: &mut Objects, id: &Sha, earlier: &[&Tree]) -> Result<Self> {
        let (id, listing) = objects.read(&format!("{id}^{{tree}}"), usize::MAX)?;
        let earlier: Vec<&Arc<Node>> = earlier.iter().map(|tree| &tree.top).collect();
        let kind = read_dir(objects, &listing, id.as_str().len() / 2, &earlier, 0)?;
        Ok(Self { top: Arc::new(Node { name: "".into(), id, kind }) })
    }

    /// The node at `path`. No symlink is followed.
    pub fn get(&self, path: &str) -> Option<&Arc<Node>> {
        path.split('/').filter(|part| !part.is_empty()).try_fold(&self.top, |node, part| node.child(part))
    }

    /// Where `relative` leads from `dir`, symlinks followed. `None` if it leaves the repository.
    pub fn route(&self, dir: &str, relative: &str) -> Option<Route> {
        if relative.starts_with('/') {
            return None;
        }
        let mut ahead: Vec<&str> = dir.split('/').chain(relative.split('/')).rev().collect();
        let mut reached: Vec<(&str, Option<&Arc<Node>>)> = Vec::new();
        let path = |reached: &[(&str, _)]| reached.iter().map(|(part, _)| *part).collect::<Vec<_>>().join("/");
        let mut links = Vec::new();
        while let Some(part) = ahead.pop() {
            let node = reached.last().map_or(Some(&self.top), |(_, node)| *node).and_then(|node| node.child(part));
            match (part, node.and_then(|node| node.link())) {
                ("" | ".", _) => {}
                ("..", _) => drop(reached.pop()?),
                (_, None) => reached.push((part, node)),
                (_, Some(target)) if target.starts_with('/') || links.len() == MAX_LINKS_FOLLOWED => return None,
                (_, Some(target)) => {
                    links.push(paths::prefix(&path(&reached)) + part);
                    ahead.extend(target.split('/').rev());
                }
            }
        }
        Some(Route { end: path(&reached), links })
    }

    /// The regular file that `path` leads to.
    pub fn file(&self, path: &str) -> Option<&Arc<Node>> {
        self.get(&self.route("", path)?.end).filter(|node| !node.is_dir() && !node.is_submodule())
    }

    /// The path of the submodule that `path` is, or is inside.
    pub fn submodule_over<'p>(&self, path: &'p str) -> Option<&'p str> {
        let (nearest, node) = paths::ancestors(path).find_map(|path| Some((path, self.get(path)?)))?;
        node.is_submodule().then_some(nearest)
    }
}

/// Each item of `listing` is a mode, a space, a name, a NUL and an id of `id_bytes`.
fn read_dir(
    objects: &mut Objects,
    mut listing: &[u8],
    id_bytes: usize,
    earlier: &[&Arc<Node>],
    depth: usize,
) -> Result<Kind> {
    ensure!(depth <= MAX_DEPTH, OverLimit(format!("directories are nested over {MAX_DEPTH} deep; remove the deepest")));
    let mut children = Vec::new();
    let mut size = 0;
    while let Some(end) = listing.iter().position(|byte| *byte == 0) {
        let label = str::from_utf8(&listing[..end]).ok().and_then(|label| label.split_once(' '));
        let (id, rest) = listing[end + 1..].split_at_checked(id_bytes).context("a git tree is unreadable")?;
        listing = rest;
        let Some((mode, name)) = label.filter(|(_, name)| !is_left_out(name)) else { continue };
        let (mode, id) = (mode.trim_start_matches('0'), Sha::try_from(hex::encode(id))?);
        let same_name = earlier.iter().filter_map(|dir| dir.child(name));
        let child = match same_name.clone().find(|known| known.id == id && known.mode() == mode) {
            Some(known) => known.clone(),
            None => {
                let kind = match mode {
                    "40000" => {
                        let (_, inner) = objects.read(id.as_str(), usize::MAX)?;
                        read_dir(objects, &inner, id_bytes, &same_name.collect::<Vec<_>>(), depth + 1)?
                    }
                    "120000" => {
                        Kind::Link { target: String::from_utf8_lossy(&objects.read(id.as_str(), LINK_LIMIT)?.1).into() }
                    }
                    "160000" => Kind::Submodule,
                    _ => Kind::file(mode == "100755"),
                };
                Arc::new(Node { name: name.into(), id, kind })
            }
        };
        size += child.size();
        ensure!(
            size <= MAX_NODES,
            OverLimit(format!(
                "there are over {MAX_NODES} files and directories; remove some, or split the repository"
            ))
        );
        children.push(child);
    }
    Ok(Kind::dir(children))
}
