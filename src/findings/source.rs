//! A project's `.tf` files, indexed by the module calls that lead from its root to each local module.
//!
//! Downloaded modules are not included, so findings never read or edit them.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read, Seek};

use itertools::Itertools;

use super::hcl::{Attribute, Block, File};
use crate::model::{Engine, FileEdit, RunSource, STACK_DIR};
use crate::paths;
use crate::plan::Address;

const FILE_LIMIT: u64 = 8 << 20;
const MOST_LINKS: usize = 40;
/// Module calls can fan out exponentially, and can be recursive.
const MOST_MODULES: usize = 5_000;
const DEEPEST_CALL: usize = 32;

pub struct Source {
    layout: Layout,
    /// By path from the repository's root.
    files: BTreeMap<String, File>,
    links: BTreeMap<String, String>,
}

#[derive(Clone)]
pub struct Layout {
    pub root: String,
    pub engine: Engine,
    pub var_files: Vec<String>,
}

impl From<&RunSource> for Layout {
    fn from(source: &RunSource) -> Self {
        // A unit's downloaded module is not in the source, so its root is then a path that holds nothing.
        let root =
            source.unit.as_ref().map_or(source.dir.clone(), |unit| unit.module.clone().unwrap_or(STACK_DIR.into()));
        let var_files = source.var_files.iter().filter_map(|file| paths::join(&source.dir, file));
        Self { var_files: var_files.map(|path| paths::from(&root, &path)).collect(), root, engine: source.engine }
    }
}

#[derive(Clone)]
pub(super) struct Module<'a> {
    pub dir: String,
    /// In the order in which the engine merges them.
    pub files: Vec<&'a File>,
}

/// A top-level block, and the file that holds it.
pub(super) type BlockInFile<'a> = (&'a File, &'a Block);

impl Source {
    /// Reads a tar archive. Each file is parsed on first use.
    pub fn unpack(archive: impl Read + Seek, layout: Layout) -> io::Result<Self> {
        let mut source = Self { layout, files: BTreeMap::new(), links: BTreeMap::new() };
        for entry in tar::Archive::new(archive).entries_with_seek()? {
            let mut entry = entry?;
            let path = entry.path()?.to_string_lossy().into_owned();
            let name = path.strip_suffix(".json").unwrap_or(&path);
            let is_wanted = [".tf", ".tofu", ".tfvars"].iter().any(|ending| name.ends_with(ending));
            if let Some(target) = entry.link_name()? {
                source.links.insert(path, target.to_string_lossy().into_owned());
            } else if is_wanted && entry.size() <= FILE_LIMIT {
                let mut bytes = Vec::new();
                entry.read_to_end(&mut bytes)?;
                source.files.insert(path.clone(), File::new(path, bytes));
            }
        }
        Ok(source)
    }

    /// A copy with these edits made. The error is a file that is not as its edit expects.
    pub(super) fn edited<'a>(&self, edits: &'a [FileEdit]) -> Result<Self, &'a str> {
        let mut files: BTreeMap<_, _> = self.files.iter().map(|(path, file)| (path.clone(), file.copy())).collect();
        for FileEdit { path, before, after } in edits {
            if files.remove(path).as_ref().and_then(File::original) != before.as_deref() {
                return Err(path);
            }
            files.extend(after.clone().map(|text| (path.clone(), File::new(path.clone(), text.into_bytes()))));
        }
        Ok(Self { layout: self.layout.clone(), files, links: self.links.clone() })
    }

    /// Whether any file contains this text. It is a cheap check to make before parsing.
    pub(super) fn mentions(&self, word: &str) -> bool {
        self.files.values().any(|file| file.text.contains(word))
    }

    pub(super) fn file(&self, path: &str) -> Option<&File> {
        self.files.get(&self.resolve(path)?)
    }

    /// The module at the end of these calls, each written `module.NAME`.
    pub(super) fn module(&self, calls: &[&str]) -> Option<Module<'_>> {
        calls.iter().try_fold(self.module_in(&self.layout.root)?, |caller, call| self.called(&caller, call))
    }

    /// The root and every local module, each with the calls that lead to it.
    pub(super) fn modules(&self) -> Vec<(Vec<String>, Module<'_>)> {
        let mut found = Vec::from_iter(self.module(&[]).map(|root| (Vec::new(), root)));
        let mut next = 0;
        while let Some((calls, caller)) = found.get(next).filter(|_| found.len() < MOST_MODULES).cloned() {
            next += 1;
            let names: BTreeSet<String> = caller.blocks("module").map(|(_, call)| call.address()).collect();
            for name in names.into_iter().filter(|_| calls.len() < DEEPEST_CALL) {
                found.extend(self.called(&caller, &name).map(|module| ([calls.as_slice(), &[name]].concat(), module)));
            }
        }
        found
    }

    /// Whether the resource at this address, in whichever module, has the flag in its `lifecycle`.
    pub(super) fn has_flag(&self, address: &Address, flag: &str) -> bool {
        let Some((module, resource)) = self.module_of(address) else { return false };
        let lifecycles = module.definitions(resource).filter_map(|(_, block)| block.nested("lifecycle"));
        lifecycles.filter_map(|lifecycle| lifecycle.attribute(flag)).last().is_some_and(|flag| flag.value.is_true())
    }

    /// The module that holds the block at this address, and the block's address within it.
    pub(super) fn module_of<'a>(&self, address: &Address<'a>) -> Option<(Module<'_>, &'a str)> {
        Some((self.module(&address.calls(address.last()))?, address.segments[address.last()].name))
    }

    /// The block for this segment of an address, if its module is local and defines it.
    pub(super) fn block(&self, address: &Address, segment: usize) -> Option<BlockInFile<'_>> {
        self.module(&address.calls(segment))?.block(address.segments[segment].name)
    }

    /// The files that give the root's variables their values.
    pub(super) fn variable_files(&self) -> Vec<&File> {
        let is_automatic =
            |path: &&String| paths::split(path).1 == "terraform.tfvars" || path.ends_with(".auto.tfvars");
        let named = self.layout.var_files.iter().filter_map(|name| paths::join(&self.layout.root, name));
        let automatic = self.entries(&self.layout.root).into_iter().filter(is_automatic).cloned();
        automatic.chain(named).collect::<BTreeSet<_>>().iter().filter_map(|path| self.file(path)).collect()
    }

    fn called(&self, caller: &Module, call: &str) -> Option<Module<'_>> {
        let place = caller.definitions(call).filter_map(|(_, call)| call.attribute("source")).last()?.value.text()?;
        let is_local = place.starts_with("./") || place.starts_with("../");
        self.module_in(&paths::join(&caller.dir, place).filter(|_| is_local)?)
    }

    fn module_in(&self, dir: &str) -> Option<Module<'_>> {
        let dir = self.resolve(dir)?;
        let entries = self.entries(&dir);
        let reads_tofu = self.layout.engine == Engine::Tofu;
        let is_read = |path: &&String| {
            let (name, json) = path.strip_suffix(".json").map_or((path.as_str(), ""), |name| (name, ".json"));
            match name.strip_suffix(".tf") {
                _ if paths::split(path).1.starts_with('.') => false,
                Some(stem) => !(reads_tofu && entries.contains(&format!("{stem}.tofu{json}"))),
                None => reads_tofu && name.ends_with(".tofu"),
            }
        };
        let files = entries.iter().copied().filter(is_read).filter_map(|path| self.file(path));
        Some(Module { dir, files: files.sorted_by_key(|file| paths::is_override(&file.path)).collect() })
    }

    fn entries(&self, dir: &str) -> BTreeSet<&String> {
        let prefix = paths::prefix(dir);
        let files =
            self.files.range(prefix.clone()..).map(|(path, _)| path).take_while(|path| path.starts_with(&prefix));
        files.chain(self.links.keys()).filter(|path| paths::split(path).0 == dir).collect()
    }

    /// The path with its symlinks followed. `None` if one leaves the repository.
    fn resolve(&self, path: &str) -> Option<String> {
        let mut path = path.to_owned();
        for _ in 0..MOST_LINKS {
            let mut ends = path.match_indices('/').map(|(at, _)| at).chain([path.len()]);
            let Some((end, target)) = ends.find_map(|end| Some((end, self.links.get(&path[..end])?))) else {
                return Some(path);
            };
            path = paths::join(paths::split(&path[..end]).0, &format!("{target}{}", &path[end..]))?;
        }
        None
    }
}

impl<'a> Module<'a> {
    pub fn all_blocks(&self) -> impl Iterator<Item = BlockInFile<'a>> {
        self.files.iter().flat_map(|file| file.body().blocks.iter().map(move |block| (*file, block)))
    }

    pub fn blocks(&self, kind: &str) -> impl Iterator<Item = BlockInFile<'a>> {
        self.all_blocks().filter(move |(_, block)| block.kind == kind)
    }

    /// The block with this address, followed by the blocks that override it.
    pub fn definitions(&self, address: &str) -> impl Iterator<Item = BlockInFile<'a>> {
        self.files.iter().flat_map(move |file| file.definitions(address).map(move |block| (*file, block)))
    }

    pub fn block(&self, address: &str) -> Option<BlockInFile<'a>> {
        self.definitions(address).next()
    }

    pub fn local(&self, name: &str) -> Option<(&'a File, &'a Attribute)> {
        self.blocks("locals").find_map(|(file, block)| Some((file, block.attribute(name)?)))
    }

    /// Whether a fix may add to this file what holds for this module alone. A symlink's target may serve others too.
    pub fn owns(&self, file: &File) -> bool {
        file.is_editable() && paths::split(&file.path).0 == self.dir
    }

    pub fn path(&self, name: &str) -> String {
        paths::prefix(&self.dir) + name
    }
}
