//! Tells a corrupt mirror from a machine that is out of memory, disk or file descriptors. Only a corrupt mirror is
//! worth cloning again.

use std::path::Path;

/// Phrases in git's errors about a corrupt repository.
const DAMAGE: [&str; 8] = [
    "corrupt",
    "bad object",
    "not a git repository",
    "is empty",
    "does not point to a valid object",
    "unable to unpack",
    "packfile",
    "bad config",
];
/// After one of these errors, git may also report a sound object as bad.
const RESOURCE_ERRORS: [&str; 5] =
    ["Too many open files", "Cannot allocate memory", "Out of memory", "No space left", "temporarily unavailable"];

/// `code` is git's exit code, or `None` if it was killed.
pub(super) fn shows_damage(code: Option<i32>, stderr: &str) -> bool {
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| stderr.contains(phrase));
    code.is_some_and(|code| code != 0) && says(&DAMAGE) && !says(&RESOURCE_ERRORS)
}

/// A git that was killed leaves its lock files behind, which fail every later fetch. Returns whether there were any.
pub(super) fn remove_lock_files(dir: &Path) -> bool {
    let remove = |entry: std::fs::DirEntry| {
        let path = entry.path();
        match path.extension() {
            Some(extension) if extension == "lock" => std::fs::remove_file(path).is_ok(),
            _ => entry.file_name() != "objects" && remove_lock_files(&path),
        }
    };
    std::fs::read_dir(dir).into_iter().flatten().flatten().map(remove).filter(|removed| *removed).count() > 0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_errors_about_corrupt_files_count_as_damage() {
        for (code, stderr, is_damage) in [
            (Some(128), "fatal: bad object refs/heads/main", true),
            (Some(128), "error: object file objects/ab/cd is empty", true),
            (Some(128), "fatal: not a git repository: 'x.git'", true),
            (Some(128), "error: unable to open loose object: Too many open files\nfatal: bad object main", false),
            (Some(128), "fatal: packfile x.pack cannot be mapped: Cannot allocate memory", false),
            (Some(128), "fatal: Not a valid commit name abc", false),
            (Some(127), "git: error while loading shared libraries: libz.so.1: Error 24", false),
            (None, "", false),
        ] {
            assert_eq!(shows_damage(code, stderr), is_damage, "{stderr}");
        }
    }
}
