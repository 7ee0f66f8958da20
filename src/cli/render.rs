//! `furrow render`: prints the report on a plan JSON file, for use in any pipeline.

use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Read, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, bail};
use clap::ValueEnum;

use crate::findings;
use crate::plan::{MAX_BYTES, Plan, Secrets};
use crate::report::{self, ProjectReport, Report};

/// GitHub's limit on the length of a comment, which is the lowest of the three forges.
const COMMENT_CHARS: usize = 65_536;

/// The shortest report that still fits the counts and the note on what was left out.
const FEWEST_CHARS: usize = 2_000;

#[derive(clap::Args)]
pub struct Args {
    /// The output of `tofu show -json PLAN` or `terraform show -json PLAN`; `-` for standard input
    file: PathBuf,

    /// [default: text on a terminal, otherwise markdown]
    #[arg(long, value_enum)]
    format: Option<Format>,

    /// Shorten the report to N characters, from 2000 up; 0 for no limit
    /// [default: 65536 for markdown, no limit for text]
    #[arg(long, value_name = "N")]
    max_chars: Option<usize>,

    /// Say what differs from this earlier plan JSON
    #[arg(long, value_name = "FILE")]
    previous: Option<PathBuf>,

    /// Exit with 0 for no changes, 2 for changes and 3 for destructive ones; 1 is always an error
    #[arg(long)]
    detailed_exitcode: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Markdown,
    Text,
    Json,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let format = args.format.unwrap_or(if io::stdout().is_terminal() { Format::Text } else { Format::Markdown });
    if format == Format::Json && (args.max_chars.is_some() || args.previous.is_some()) {
        bail!("--max-chars and --previous do not apply to --format json, which is always one whole plan");
    }
    let limit = match args.max_chars {
        None if format == Format::Markdown => COMMENT_CHARS,
        None | Some(0) => usize::MAX,
        Some(limit @ FEWEST_CHARS..) => limit,
        Some(limit) => bail!("--max-chars {limit} is too small: give {FEWEST_CHARS} or more, or 0 for no limit"),
    };
    let plan = read(&args.file)?;
    let previous = args.previous.as_deref().map(read).transpose()?;
    let (errored, counts) = (plan.errored, plan.counts());

    match write_report(plan, previous, format, limit) {
        // A reader such as `head` has seen enough.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {}
        printed => printed.context("cannot write the report")?,
    }
    if errored {
        bail!("the plan is incomplete, because planning failed. The output of `plan` says why");
    }
    Ok(ExitCode::from(match args.detailed_exitcode {
        true if counts.is_destructive() => 3,
        true if !counts.is_empty() => 2,
        _ => 0,
    }))
}

fn read(path: &Path) -> anyhow::Result<Plan> {
    let is_stdin = path == Path::new("-");
    let name = if is_stdin { "standard input".to_owned() } else { path.display().to_string() };
    // One byte past the limit is enough for `Plan::read` to refuse the file.
    let most = MAX_BYTES as u64 + 1;
    let mut bytes = Vec::new();
    if is_stdin {
        io::stdin().take(most).read_to_end(&mut bytes)
    } else {
        File::open(path).and_then(|file| file.take(most).read_to_end(&mut bytes))
    }
    .with_context(|| format!("cannot read {name}"))?;
    Plan::read(&bytes, &Secrets::default()).context(name)
}

fn write_report(plan: Plan, previous: Option<Plan>, format: Format, limit: usize) -> io::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    let analysis = findings::of_plan(&plan);
    if format == Format::Json {
        serde_json::to_writer_pretty(&mut out, &report::json(&plan, &analysis))?;
    } else {
        let report = Report {
            title: "Plan".to_owned(),
            projects: vec![ProjectReport { plan: Some(plan), previous, analysis, ..ProjectReport::default() }],
            whole_report: Some("`furrow render --max-chars 0` on the same plan".to_owned()),
            ..Report::default()
        };
        // The final newline counts too.
        let text = match (format, limit) {
            (Format::Text, _) => report.text_within(super::wants_colour(), limit - 1),
            _ => report.markdown(limit - 1),
        };
        out.write_all(text.as_bytes())?;
    }
    writeln!(out)?;
    out.flush()
}
