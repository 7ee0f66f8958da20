//! Paths inside a repository: `/`-separated and relative to its root. The root itself is the empty string.

/// Joins two paths, and resolves `.` and `..`. `None` if the result is outside the repository.
pub fn join(dir: &str, relative: &str) -> Option<String> {
    if relative.starts_with('/') {
        return None;
    }
    let mut parts = Vec::new();
    for part in dir.split('/').chain(relative.split('/')) {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()?),
            name => parts.push(name),
        }
    }
    Some(parts.join("/"))
}

/// A path's directory and its last part.
pub fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

/// `path`, and each directory above it up to the root.
pub fn ancestors(path: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(path), |path| (!path.is_empty()).then(|| split(path).0))
}

/// A directory for display: the root is shown as `.`.
pub fn shown(dir: &str) -> &str {
    if dir.is_empty() { "." } else { dir }
}

/// What the paths inside `dir` start with.
pub fn prefix(dir: &str) -> String {
    if dir.is_empty() { String::new() } else { format!("{dir}/") }
}

/// `path` relative to `dir`. From `a/b`, the path `a/c` is `../c`.
pub fn from(dir: &str, path: &str) -> String {
    match path.strip_prefix(&prefix(dir)) {
        Some(inside) => inside.to_owned(),
        None => format!("../{}", from(split(dir).0, path)),
    }
}

/// Whether this is an override file, such as `db_override.tf`, which the engine merges over the others.
pub fn is_override(path: &str) -> bool {
    let name = split(path).1.trim_end_matches(".json");
    let stem = name.rsplit_once('.').map_or(name, |(stem, _)| stem);
    stem == "override" || stem.ends_with("_override")
}

/// Whether the engine loads this var file unasked. `path` is from the root module's directory.
pub fn is_loaded_by_itself(path: &str) -> bool {
    let name = path.strip_suffix(".json").unwrap_or(path);
    !name.contains('/') && (name == "terraform.tfvars" || name.ends_with(".auto.tfvars"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_override_is_known_by_the_end_of_its_name() {
        for path in ["override.tf", "app/a_override.tofu", "a_override.tf.json", "db.test_override.tf"] {
            assert!(is_override(path), "{path}");
        }
        for path in ["main.tf", "nooverride.tf", "a_override/main.tf", "override.test.tf"] {
            assert!(!is_override(path), "{path}");
        }
    }

    #[test]
    fn joining_stays_inside_the_repository() {
        assert_eq!(join("a/b", "../c/./d/").as_deref(), Some("a/c/d"));
        assert_eq!(join("a", "..").as_deref(), Some(""));
        assert_eq!(join("a", "../.."), None);
        assert_eq!(join("a", "/etc"), None);
    }

    #[test]
    fn the_way_between_paths_leads_back() {
        for (dir, path) in [("a/b", "a/b/x"), ("a/b", "a/bc/x"), ("a/b", "x"), ("", "a/x")] {
            assert_eq!(join(dir, &from(dir, path)).as_deref(), Some(path));
        }
    }
}
