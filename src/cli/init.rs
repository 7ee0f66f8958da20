//! `furrow init`: writes a `furrow.yaml` for the checkout.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use super::{layouts, listing, print, validate};
use crate::config::{FURROW_FILES, ProjectsFile, write_projects};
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
    #[command(flatten)]
    server: validate::ServerArgs,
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
    let settings = args.server.settings(&copy)?;
    let atlantis = copy.first_file(&settings.atlantis_files())?;
    let origin = atlantis.as_ref().map_or("the root modules", ProjectsFile::name).to_owned();
    let file = atlantis.unwrap_or_else(|| settings.empty_file());
    let is_from_atlantis = file != ProjectsFile::default();
    let scan = validate::scan(&copy, &file, settings.clone())?;
    let mut projects = scan.projects.clone()?;
    ensure!(
        !projects.is_empty(),
        "found no project in {}; run this in a checkout that has a root module",
        copy.top.display()
    );
    let heading = format!(
        "# Written by `furrow init` from {origin}. Only these projects, and Terragrunt's units, are planned.\n"
    );
    let mut remarks = listing::unsupported(&projects, &scan.common.rules);
    let text = if is_from_atlantis {
        if projects.iter().filter(|project| project.entry.turn.is_some()).count() > 1 {
            remarks += "Atlantis applies these in the order of the list. Here only `depends_on` orders them.\n\n";
        }
        let comments: String = remarks.lines().map(|line| format!("{}\n", format!("# {line}").trim_end())).collect();
        heading + &comments + &write_projects(&Vec::from_iter(projects.iter().map(|it| it.entry.as_ref())))?
    } else {
        let text = heading + &layouts::write(&projects, &copy.files());
        projects =
            validate::scan(&copy, &ProjectsFile::new(FURROW_FILES[0], text.as_bytes()), settings)?.projects.clone()?;
        if text.contains(layouts::MARK) {
            remarks += &format!(
                "The files do not say everything. Go through the lines marked {}, then run `furrow validate`.\n\n",
                layouts::MARK
            );
        }
        text
    };
    if args.stdout {
        return print(text);
    }
    // Written to a temporary file and renamed, so that a failure leaves the old file and a symlink is not followed.
    let mut temporary =
        tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o666)).tempfile_in(&copy.top)?;
    temporary.write_all(text.as_bytes())?;
    temporary.persist(&path).with_context(|| format!("cannot write {}", path.display()))?;
    let listed = count(projects.len(), "project");
    print(format!("{}{remarks}Wrote {} from {origin}: {listed}.\n", listing::table(&projects), path.display()))
}
