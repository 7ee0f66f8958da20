//! The fuzz targets for what is read of a repository's files, which only this module can reach.

use std::collections::HashMap;
use std::sync::Arc;

use itertools::Itertools;

use super::facts::{FileFacts, Syntax};
use super::scan::{Scanned, projects_file};
use super::tree::{Kind, Node, Tree, is_left_out};
use crate::model::{Digest, Sha};

/// Returns whether it found a backend.
pub fn module(input: &[u8]) -> bool {
    let facts = [Syntax::Hcl, Syntax::Json, Syntax::Template].map(|syntax| FileFacts::read(input, syntax));
    facts.iter().any(|facts| facts.backend.is_some())
}

/// Scans a tree of these files. The path `LINK -> TARGET` is a symlink. Returns whether a project can be planned.
pub fn repository(files: &[(&str, &str)]) -> bool {
    let fresh = scan(files, &[]);
    // As if a push had added the last file.
    let before = scan(&files[..files.len().saturating_sub(1)], &[]);
    assert_eq!(inputs(&scan(files, &[&before])), inputs(&fresh), "an earlier scan has changed the result");

    let projects = fresh.scan.projects.iter().flatten();
    assert!(projects.clone().map(|project| &project.entry.name).all_unique(), "two projects have one name");
    let roots = projects.clone().filter_map(|project| project.root.as_ref());
    for path in projects.map(|project| &project.entry.dir).chain(roots.clone().flat_map(|root| root.files.keys())) {
        assert!(!path.starts_with('/') && path.split('/').all(|part| part != ".."), "{path:?} leaves the repository");
    }
    roots.into_iter().any(|root| root.fault.is_none())
}

/// What decides whether each project is planned, and on which state.
fn inputs(scanned: &Scanned) -> Vec<impl PartialEq + std::fmt::Debug + use<>> {
    let projects = scanned.scan.projects.iter().flatten();
    let of_root = |it: &crate::model::Root| (it.inputs.clone(), it.files.clone(), it.backend.clone(), it.fault.clone());
    projects.map(|project| (project.entry.name.clone(), project.root.as_deref().map(of_root))).collect()
}

fn scan(files: &[(&str, &str)], earlier: &[&Scanned]) -> Scanned {
    let texts: HashMap<Sha, &str> = files.iter().map(|(_, text)| (id_of(text), *text)).collect();
    let mut read = |id: &Sha, _| Ok(texts.get(id).copied().unwrap_or_default().as_bytes().to_vec());
    let (tree, settings) = (Tree { top: Arc::new(dir("", files, 0)) }, Arc::default());
    let file = projects_file(&tree, &settings, &mut read).unwrap();
    Scanned::new(tree, &mut read, file, &settings, earlier).unwrap()
}

fn id_of(content: &impl serde::Serialize) -> Sha {
    Digest::of(content).0.try_into().unwrap()
}

fn dir(name: &str, files: &[(&str, &str)], depth: usize) -> Node {
    const DEEPEST: usize = 20;
    let (mut children, mut inner) = (Vec::new(), Vec::new());
    for (path, text) in files {
        let (own, target) = path.split_once(" -> ").map_or((*path, None), |(own, target)| (own, Some(target)));
        match (own.split_once('/'), target) {
            (Some((first, _)), _) => inner.push((first, (&path[first.len() + 1..], *text))),
            (None, None) => children.push(Node { name: own.into(), id: id_of(text), kind: Kind::file(false) }),
            (None, Some(to)) => {
                children.push(Node { name: own.into(), id: id_of(&[to]), kind: Kind::Link { target: to.into() } });
            }
        }
    }
    let dirs = inner.into_iter().into_group_map().into_iter().filter(|_| depth < DEEPEST);
    children.extend(dirs.map(|(name, files)| dir(name, &files, depth + 1)));
    children.retain(|child| !is_left_out(&child.name) && !child.name.contains('\0'));
    Node { name: name.into(), id: id_of(&files), kind: Kind::dir(children.into_iter().map(Arc::new).collect()) }
}
