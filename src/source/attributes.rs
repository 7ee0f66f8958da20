//! Which files a `.gitattributes` file may change on their way into a checkout.

use globset::{Glob, GlobSet};

pub(super) const FILE: &str = ".gitattributes";
/// `text` and `eol=lf` change nothing on Linux, unless they take back one of these.
const CONVERSIONS: [&str; 4] = ["filter=", "eol=crlf", "ident", "working-tree-encoding="];

/// Matches the names of the files that may be converted. It goes by the last part of each pattern, so it errs towards
/// too many.
pub(super) fn converted_names(text: &str) -> GlobSet {
    let converts = |line: &&str| {
        let mut attributes = line.split_whitespace().skip(1);
        !line.starts_with('#') && attributes.any(|word| CONVERSIONS.iter().any(|start| word.starts_with(start)))
    };
    let glob = |line: &str| {
        let pattern = line.split_whitespace().next().filter(|it| !it.contains(['"', '[', '{', '\\']));
        Glob::new(pattern.and_then(|it| it.rsplit('/').next()).unwrap_or("*")).or_else(|_| Glob::new("*")).ok()
    };
    GlobSet::new(text.lines().map(str::trim).filter(converts).filter_map(glob)).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_rule_that_changes_bytes_counts() {
        for (rules, counts) in [
            ("*.zip filter=lfs diff=lfs -text", true),
            ("assets/** filter=lfs", true),
            ("\"fn .zip\" eol=crlf", true),
            ("[attr]big filter=lfs", true),
            ("*.psd filter=lfs", false),
            ("* text=auto eol=lf\n*.zip binary linguist-generated\n# *.zip ident", false),
        ] {
            assert_eq!(converted_names(rules).is_match("fn.zip"), counts, "{rules}");
        }
    }
}
