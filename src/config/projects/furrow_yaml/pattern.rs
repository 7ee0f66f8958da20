//! An item of `projects` that stands for many: a `dir` with wildcards, and `for_each`.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, anyhow, ensure};
use regex::bytes::Regex;

use super::entry::trimmed;
use super::for_each::ForEach;
use super::keys::Project;
use super::placeholders::Values;
use crate::config::fields;
use crate::config::projects::Layout;
use crate::paths;
use crate::suggest::nearest;

const EACH: &str = "{each}";
/// How globset writes a `*` that stops at a slash.
const STAR: &str = "[^/]*";

/// One project of a pattern.
pub(super) struct Instance {
    pub dir: String,
    pub each: Option<String>,
    pub values: Values,
}

pub(super) struct Pattern {
    dir: String,
    except: Vec<String>,
    for_each: Option<ForEach>,
    /// The item's var files. One that is named without `{each}` is shared, and is no environment's own.
    var_files: Vec<String>,
}

/// `dir`, or an item of `except`.
struct DirMatcher {
    path: String,
    /// `None` if the path has no wildcard.
    regex: Option<Regex>,
}

impl Pattern {
    /// `None` if the keys name just one project.
    pub fn new(keys: &Project) -> Result<Option<Self>> {
        let (dir, except, for_each) = (&keys.dir, trimmed(keys.except.clone()), keys.for_each.clone());
        let var_files = trimmed(keys.var_files.clone());
        let has_many_dirs = has_wildcard(dir) || dir.contains(EACH);
        ensure!(except.is_empty() || has_many_dirs, "`except` needs a `dir` with a wildcard; remove it");
        match &for_each {
            Some(ForEach::Files(path)) => ensure!(
                path.matches(EACH).count() == 1,
                "`for_each` is a list, or a path with `{EACH}` in it once, such as `envs/{EACH}.tfvars`"
            ),
            Some(ForEach::Items(items)) => {
                let names = BTreeSet::from_iter(items.iter().map(|(name, _)| name));
                ensure!(names.len() == items.len(), "`for_each` has an item twice; remove one");
            }
            None => {}
        }
        Ok((has_many_dirs || for_each.is_some()).then(|| Self { dir: dir.to_owned(), except, for_each, var_files }))
    }

    /// Whether `dir` varies with `{each}`, so that a project's directory is enough to name it.
    pub fn has_each_in_dir(&self) -> bool {
        self.dir.contains(EACH)
    }

    /// A made-up project, on which the other keys can be checked without a repository.
    pub fn sample(&self) -> Result<Instance> {
        let item = match &self.for_each {
            Some(ForEach::Items(items)) => items.first().cloned().or(Some(("x".into(), BTreeMap::new()))),
            _ => None,
        };
        let stars = self.matchers(item.as_ref())?.0.regex.map_or(0, |regex| regex.captures_len() - 1);
        let mut values = Values::of_dir("x", &vec!["x".to_owned(); stars], true);
        if let Some(ForEach::Files(path)) = &self.for_each {
            with_captures(&file_glob(path, &values)?.replace(EACH, "*"))?;
        }
        if self.for_each.is_some() {
            let (each, members) = item.unwrap_or(("x".into(), BTreeMap::new()));
            values = values.with_each(&each, &members);
        }
        Ok(Instance { dir: "x".into(), each: self.for_each.as_ref().map(|_| "x".into()), values })
    }

    /// Gives `take` each project, and stops at its first error. Returns why there is none, if there is none.
    pub fn expand(&self, layout: &Layout, mut take: impl FnMut(Instance) -> Result<()>) -> Result<Option<String>> {
        let items: Vec<_> = match &self.for_each {
            Some(ForEach::Items(items)) => items.iter().map(Some).collect(),
            _ => vec![None],
        };
        let varies = self.except.iter().chain([&self.dir]).any(|dir| dir.contains("{each"));
        let (mut dirs, mut has_dir, mut has_project) = (Vec::new(), false, false);
        for (index, item) in items.iter().enumerate() {
            if index == 0 || varies {
                let (dir, except) = self.matchers(*item)?;
                dirs = dir.matching_dirs(layout);
                dirs.retain(|(dir, _)| !except.iter().any(|excluded| excluded.covers(dir)));
            }
            has_dir |= !dirs.is_empty();
            for (dir, stars) in &dirs {
                let values = Values::of_dir(dir, stars, true);
                let found = match (&self.for_each, item) {
                    (Some(ForEach::Files(path)), _) => {
                        let names = matching_files(&file_glob(path, &values)?, dir, layout)?;
                        let own = names.into_iter().filter(|name| !self.is_shared(&path.replace(EACH, name)));
                        own.map(|name| Some((name, BTreeMap::new()))).collect()
                    }
                    (_, item) => vec![item.cloned()],
                };
                for item in found {
                    has_project = true;
                    let values = item.iter().fold(values.clone(), |values, (name, it)| values.with_each(name, it));
                    take(Instance { dir: dir.clone(), each: item.map(|(name, _)| name), values })?;
                }
            }
        }
        Ok((!has_project).then(|| self.why_empty(has_dir, layout)))
    }

    /// Tells whether its `except` covers a directory.
    pub fn exceptions(&self) -> impl Fn(&str) -> bool {
        let item = if let Some(ForEach::Items(items)) = &self.for_each { items.first() } else { None };
        let matchers = self.matchers(item).map(|(_, except)| except).unwrap_or_default();
        move |dir| matchers.iter().any(|excluded| excluded.covers(dir))
    }

    /// Whether every project of the item loads this file.
    fn is_shared(&self, path: &str) -> bool {
        let path = path.trim().trim_start_matches("./");
        paths::is_loaded_by_itself(path) || self.var_files.iter().any(|file| file.trim_start_matches("./") == path)
    }

    /// Those of `dir` and of `except`.
    fn matchers(&self, item: Option<&(String, BTreeMap<String, String>)>) -> Result<(DirMatcher, Vec<DirMatcher>)> {
        let values = item.iter().fold(Values::default(), |values, (name, members)| values.with_each(name, members));
        let matcher = |text: &String| {
            let path = fields::dir(&values.fill("dir", text)?)?;
            Ok(DirMatcher { regex: has_wildcard(&path).then(|| with_captures(&path)).transpose()?, path })
        };
        Ok((matcher(&self.dir)?, self.except.iter().map(matcher).collect::<Result<_>>()?))
    }

    fn why_empty(&self, has_dir: bool, layout: &Layout) -> String {
        let dir = self.dir.trim();
        match &self.for_each {
            Some(ForEach::Items(items)) if items.is_empty() => "`for_each` is empty, so it gives no project".to_owned(),
            Some(ForEach::Files(path)) if has_dir => {
                format!("`for_each` matches no file as `{path}` in `{dir}`; the path starts at the project's directory")
            }
            _ => {
                let first = dir.trim_start_matches("./").split('/').next().unwrap_or_default();
                let tops = BTreeSet::from_iter(layout.roots.iter().filter_map(|root| root.split('/').next()));
                let remedy = match nearest(first, tops).filter(|meant| *meant != first) {
                    Some(meant) => format!("did you mean `{meant}` for `{first}`?"),
                    None => "it starts at the repository's root, and only `**` matches a slash".to_owned(),
                };
                format!("the pattern `{dir}` matches no root module; {remedy}")
            }
        }
    }
}

/// Whether a path has `*`, `?`, `[ab]` or `{a,b}`.
fn has_wildcard(path: &str) -> bool {
    path.contains(['*', '?', '['])
        || path.split('{').skip(1).any(|it| it.split('}').next().is_some_and(|it| it.contains(',')))
}

/// A glob as a regular expression that captures what each `*` matches.
fn with_captures(glob: &str) -> Result<Regex> {
    let matcher = fields::glob(glob, false).map_err(|error| anyhow!("{error}; correct the pattern"))?;
    let regex = Regex::new(&matcher.glob().regex().replace(STAR, &format!("({STAR})")));
    regex.ok().context("the pattern is too long; shorten it")
}

fn captured(regex: &Regex, path: &str) -> Option<Vec<String>> {
    let found = regex.captures(path.as_bytes())?;
    Some(
        found.iter().skip(1).map(|star| String::from_utf8_lossy(star.map_or(&[], |it| it.as_bytes())).into()).collect(),
    )
}

impl DirMatcher {
    /// Each directory, with what the stars matched.
    fn matching_dirs(&self, layout: &Layout) -> Vec<(String, Vec<String>)> {
        // A directory may have a name that looks like a pattern.
        match self.regex.as_ref().filter(|_| layout.modules.binary_search(&self.path.as_str()).is_err()) {
            None => vec![(self.path.clone(), Vec::new())],
            Some(regex) => {
                let roots = layout.roots.iter().filter(|dir| !dir.is_empty() || self.path == "**");
                roots.filter_map(|dir| Some(((*dir).to_owned(), captured(regex, dir)?))).collect()
            }
        }
    }

    /// Whether it matches `dir`, or a directory above that.
    fn covers(&self, dir: &str) -> bool {
        let is_match = |dir: &str| self.regex.as_ref().is_some_and(|regex| regex.is_match(dir.as_bytes()));
        self.path == dir || paths::ancestors(dir).any(|dir| !dir.is_empty() && (dir == self.path || is_match(dir)))
    }
}

/// The path of `for_each`, with every placeholder but `{each}` filled in.
fn file_glob(path: &str, values: &Values) -> Result<String> {
    let (before, after) = path.trim().split_once(EACH).unwrap_or_default();
    Ok(format!("{}{EACH}{}", values.fill("for_each", before)?, values.fill("for_each", after)?))
}

/// What `{each}` stands for in the files that match: from the project's directory, or else from the root.
fn matching_files(glob: &str, dir: &str, layout: &Layout) -> Result<BTreeSet<String>> {
    for from in [globset::escape(dir), String::new()] {
        let Some(glob) = paths::join(&from, glob.trim_start_matches('/')) else { continue };
        let (before, _) = glob.split_once(EACH).unwrap_or_default();
        let place = with_captures(&format!("{before}x")).map_or(0, |regex| regex.captures_len() - 1);
        let glob = glob.replace(EACH, "*");
        let files = (layout.files_matching)(&glob);
        if files.is_empty() {
            continue;
        }
        let regex = with_captures(&glob)?;
        let each = |path: &String| paths::ancestors(path).find_map(|it| captured(&regex, it))?.into_iter().nth(place);
        return Ok(files.iter().filter_map(each).filter(|name| !name.is_empty() && !name.starts_with('.')).collect());
    }
    Ok(BTreeSet::new())
}
