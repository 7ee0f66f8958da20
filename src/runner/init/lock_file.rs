//! `.terraform.lock.hcl`: the providers' versions and checksums.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::path::Path;

use hcl_edit::structure::Block;
use itertools::Itertools;

use crate::plan::quoted;
use crate::runner::files::{read_text, replace};

pub const NAME: &str = ".terraform.lock.hcl";
const ASIDE: &str = ".terraform.lock.hcl.furrow";

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Locked {
    pub version: String,
    pub constraints: Option<String>,
    pub hashes: BTreeSet<String>,
}

/// By the provider's address.
pub type Locks = BTreeMap<String, Locked>;

/// Empty if there is no file. `None` if it has something that only the engine understands.
pub fn read(dir: &Path) -> Option<Locks> {
    match read_text(&dir.join(NAME)) {
        Ok(text) => hcl_edit::parser::parse_body(&text.replace("\r\n", "\n")).ok()?.blocks().map(entry).collect(),
        Err(error) => (error.kind() == ErrorKind::NotFound).then(Locks::new),
    }
}

fn entry(block: &Block) -> Option<(String, Locked)> {
    let text = |key| Some(block.body.get_attribute(key)?.value.as_str()?.to_owned());
    let hashes = match block.body.get_attribute("hashes") {
        Some(list) => {
            list.value.as_array()?.iter().map(|hash| hash.as_str().map(str::to_owned)).collect::<Option<_>>()?
        }
        None => BTreeSet::new(),
    };
    let address = block.labels.first().filter(|_| block.ident.as_str() == "provider")?.as_str().to_owned();
    Some((address, Locked { version: text("version")?, constraints: text("constraints"), hashes }))
}

pub fn write(dir: &Path, locks: &Locks) -> io::Result<()> {
    let mut text = String::new();
    for (address, Locked { version, constraints, hashes }) in locks {
        text += &format!("provider {} {{\n  version = {}\n", quoted(address), quoted(version));
        text.extend(constraints.iter().map(|constraints| format!("  constraints = {}\n", quoted(constraints))));
        if !hashes.is_empty() {
            text += &format!("  hashes = [{}]\n", hashes.iter().map(|hash| quoted(hash)).join(", "));
        }
        text += "}\n";
    }
    replace(&dir.join(NAME), text.as_bytes())
}

/// Moves the lock file aside and writes one without checksums. Returns whether it did.
pub fn set_aside(dir: &Path) -> io::Result<bool> {
    let Some(mut locks) = read(dir).filter(|locks| !locks.is_empty()) else { return Ok(false) };
    locks.values_mut().for_each(|locked| locked.hashes.clear());
    std::fs::rename(dir.join(NAME), dir.join(ASIDE))?;
    write(dir, &locks).map(|()| true)
}

pub fn put_back(dir: &Path) -> io::Result<()> {
    std::fs::rename(dir.join(ASIDE), dir.join(NAME))
}
