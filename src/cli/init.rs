//! `furrow init`: writes a `furrow.yaml` for the checkout.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use super::{listing, print, validate};
use crate::config::{ATLANTIS_FILES, FURROW_FILES, ProjectsFile, write_projects};
use crate::model::Entry;
use crate::report::count;
use crate::source::WorkingCopy;

#[derive(clap::Args)]
pub struct Args {
    /// Any directory of the checkout
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// Replace the furrow.yaml that is there
    #[arg(long)]
    force: bool,
    /// Print the file instead of writing it
    #[arg(long)]
    stdout: bool,
}

pub fn run(args: Args) -> Result<()> {
    let copy = WorkingCopy::around(&args.dir)?;
    let existing = FURROW_FILES.into_iter().find(|name| copy.top.join(name).symlink_metadata().is_ok());
    let path = copy.top.join(existing.unwrap_or(FURROW_FILES[0]));
    ensure!(
        existing.is_none() || args.force || args.stdout,
        "{} already exists; pass --force to replace it, or --stdout to see what would be written",
        path.display()
    );
    let file = copy.projects_file(&ATLANTIS_FILES)?;
    let origin = if file == ProjectsFile::default() { "the root modules" } else { file.name() };
    let scan = validate::scan(&copy, &file)?;
    let projects = scan.projects.clone()?;
    ensure!(
        !projects.is_empty(),
        "found no project in {}; run this in a checkout that has a root module",
        copy.top.display()
    );
    let entries: Vec<&Entry> = projects.iter().map(|project| project.entry.as_ref()).collect();
    let unsupported = listing::unsupported(&projects, &scan.common.rules);
    let comments: String = unsupported.lines().map(|line| format!("{}\n", format!("# {line}").trim_end())).collect();
    let text = format!(
        "# Written by `furrow init` from {origin}. Only the projects listed here are planned.\n{comments}{}",
        write_projects(&entries)?
    );
    if args.stdout {
        return print(text);
    }
    // Written to a temporary file and renamed, so that a failure leaves the old file and a symlink is not followed.
    let mut temporary =
        tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o666)).tempfile_in(&copy.top)?;
    temporary.write_all(text.as_bytes())?;
    temporary.persist(&path).with_context(|| format!("cannot write {}", path.display()))?;
    let listed = count(projects.len(), "project");
    print(format!("{}{unsupported}Wrote {} from {origin}: {listed}.\n", listing::table(&projects), path.display()))
}
