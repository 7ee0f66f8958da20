//! Finds the credentials in the files that `read_paths` opens to a run.

use std::collections::VecDeque;
use std::path::PathBuf;

use crate::plan::Secrets;
use crate::runner::files::{entries, read_text};

/// A credential file is small and near the top of its directory, which may also hold a whole toolchain.
const LARGEST_FILE: u64 = 64 << 10;
const DEEPEST: usize = 3;
const MOST_ENTRIES: usize = 200;

pub fn credentials_in(paths: &[PathBuf]) -> Secrets {
    let mut secrets = Secrets::default();
    for path in paths {
        let (mut pending, mut remaining) = (VecDeque::from([(path.clone(), 0)]), MOST_ENTRIES);
        while let Some((path, depth)) = pending.pop_front() {
            let Ok(metadata) = path.metadata() else { continue };
            if metadata.is_dir() && depth < DEEPEST {
                let inside: Vec<_> = entries(&path).take(remaining).collect();
                remaining -= inside.len();
                pending.extend(inside.into_iter().map(|entry| (entry, depth + 1)));
            } else if metadata.is_file()
                && metadata.len() <= LARGEST_FILE
                && let Ok(text) = read_text(&path)
                && !text.starts_with("#!")
            {
                secrets.merge(&Secrets::of_file(&path.file_name().unwrap_or_default().to_string_lossy(), &text));
            }
        }
    }
    secrets
}
