//! The report on one plan as JSON. `docs/report.md` describes the format.

use serde::Serialize;

use super::style::Style;
use super::{diff, stateful, wording};
use crate::model::{self, Analysis, Prose};
use crate::plan::{Change, Counts, FailedCheck, Plan, Secrets};

/// Goes up when a field is removed or changes its meaning.
const VERSION: u32 = 1;

#[derive(Serialize)]
struct Document {
    version: u32,
    headline: String,
    summary: String,
    errored: bool,
    destructive: bool,
    counts: Counts,
    changes: Vec<Entry>,
    drift: Vec<Drift>,
    failed_checks: Vec<FailedCheck>,
    findings: Vec<Finding>,
}

#[derive(Serialize)]
struct Finding {
    name: &'static str,
    cases: Vec<String>,
    advice: String,
    commands: Vec<String>,
}

#[derive(Serialize)]
struct Entry {
    address: String,
    kind: &'static str,
    action: &'static str,
    symbol: &'static str,
    destructive: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    cause: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    holds_data: Option<&'static str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    replace_paths: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    moved_from: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    imported_from: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    deposed: Option<String>,
    diff: String,
}

#[derive(Serialize)]
struct Drift {
    address: String,
    action: &'static str,
    diff: String,
}

/// The redacted report, ready to serialize.
pub fn json(plan: &Plan, analysis: &Analysis) -> impl Serialize + use<> {
    let (secrets, counts) = (&plan.secrets, plan.counts());
    let drift = plan.drift.iter().map(|drift| Drift {
        address: secrets.redact(&drift.address),
        action: wording::verb(drift),
        diff: diff::drifted(drift, secrets),
    });
    let failed_checks = plan.failed_checks.iter().map(|check| FailedCheck {
        address: secrets.redact(&check.address),
        messages: check.messages.iter().map(|message| secrets.redact(message)).collect(),
    });
    Document {
        version: VERSION,
        headline: if plan.errored { "incomplete".to_owned() } else { counts.headline() },
        summary: counts.summary_line(),
        errored: plan.errored,
        destructive: plan.is_destructive(),
        counts,
        changes: plan.changes.iter().map(|change| entry(change, secrets)).collect(),
        drift: drift.collect(),
        failed_checks: failed_checks.collect(),
        findings: analysis.findings.iter().map(|one| finding(one, secrets)).collect(),
    }
}

fn finding(finding: &model::Finding, secrets: &Secrets) -> Finding {
    let plain = |prose: &Prose| prose.render(|code| secrets.redact(code));
    Finding {
        name: finding.kind.name(),
        cases: finding.cases.iter().map(plain).collect(),
        advice: plain(&finding.advice),
        commands: finding.commands.iter().map(|command| secrets.redact(command)).collect(),
    }
}

fn entry(change: &Change, secrets: &Secrets) -> Entry {
    let redact = |text: &Option<String>| text.as_deref().map(|text| secrets.redact(text));
    Entry {
        address: secrets.redact(&change.address),
        kind: change.kind.into(),
        action: wording::verb(change),
        symbol: change.action.symbol(),
        destructive: change.is_destructive(),
        cause: wording::cause(change, Style::PLAIN, secrets),
        holds_data: stateful::kind_of(change),
        replace_paths: change.replace_paths.iter().map(|steps| wording::path(steps, secrets)).collect(),
        moved_from: redact(&change.previous_address),
        imported_from: redact(&change.import_id),
        deposed: redact(&change.deposed),
        diff: diff::planned(change, None, secrets),
    }
}
