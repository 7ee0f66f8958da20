//! Compares the report on each recorded plan with the engine's own text.

use std::path::{Path, PathBuf};

use serde_json::Value as Json;

use super::{assert_has, assert_lacks, comment, project, report};
use crate::plan::fixtures::{self, recorded};
use crate::plan::{Plan, Secrets};
use crate::report::{diff, json, markdown};

fn plans_in(directory: &Path) -> Vec<(PathBuf, Plan)> {
    let files = std::fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    let plans: Vec<_> = files
        .filter(|file| file.extension().is_some_and(|extension| extension == "json"))
        .map(|file| {
            let plan = Plan::read(&std::fs::read(&file).unwrap(), &Secrets::default());
            (file.clone(), plan.unwrap_or_else(|error| panic!("{}: {error}", file.display())))
        })
        .collect();
    assert!(!plans.is_empty());
    plans
}

fn engine_text(plan_file: &Path) -> String {
    std::fs::read_to_string(plan_file.with_extension("txt")).unwrap()
}

/// The symbol and the address of each resource in a diff, the engine's or furrow's.
fn symbols(text: &str) -> Vec<(String, String)> {
    let mut found = Vec::new();
    let mut address = "";
    for line in text.lines() {
        let (margin, rest) = line.split_at_checked(4).unwrap_or((line, ""));
        // Terraform sets a forgotten resource one column to the left.
        let (margin, rest) = line.strip_prefix(" . ").map_or((margin, rest), |rest| (".", rest));
        if rest.starts_with("resource \"") || rest.starts_with("data \"") {
            found.push((margin.trim_matches([' ', '!']).to_owned(), address.to_owned()));
        } else if let Some(header) = line.trim_start().strip_prefix("# ").filter(|header| !header.starts_with('(')) {
            let header = header.split_once(" has moved to ").map_or(header, |(_, to)| to);
            let ends = [" will ", " must ", " is tainted", " has moved"].map(|verb| header.find(verb));
            address = &header[..ends.into_iter().flatten().min().unwrap_or(header.len())];
        }
    }
    found.sort();
    found
}

#[test]
fn each_resource_has_the_engines_symbol() {
    let mut compared = 0;
    for (file, plan) in plans_in(&fixtures::directory()) {
        let (engine, ours) = (engine_text(&file), comment(plan));
        let planned = engine.split_once(" the following actions").map_or("", |(_, planned)| planned);
        let expected = symbols(planned);
        assert_eq!(symbols(ours.split("Changed outside the code").next().unwrap()), expected, "{}", file.display());
        compared += expected.len();
    }
    assert!(compared > 150, "only {compared} resources were compared");
}

#[test]
fn the_summary_has_the_engines_counts() {
    // A value may hold a forged summary, but never at the start of a line.
    let summary = |text: &str| text.lines().find(|line| line.starts_with("Plan: ")).map(str::to_owned);
    for (file, plan) in plans_in(&fixtures::directory()) {
        let mut ours = summary(&comment(plan));
        if file.ends_with("forget.terraform.json") {
            // Only OpenTofu counts what it forgets.
            ours = ours.map(|line| line.replace(", 1 to forget", ""));
        }
        let nothing = || "Plan: 0 to add, 0 to change, 0 to destroy.".to_owned();
        assert_eq!(
            ours.unwrap_or_else(nothing),
            summary(&engine_text(&file)).unwrap_or_else(nothing),
            "{}",
            file.display()
        );
    }
}

#[test]
fn no_canary_appears_in_any_format() {
    for (_, plan) in plans_in(&fixtures::directory()) {
        assert_lacks(&serde_json::to_string(&json(&plan, &crate::findings::of_plan(&plan))).unwrap(), "CANARY");
        let mut project = project("web", plan);
        project.previous = Some(recorded("sensitive-echo.tofu"));
        let report = report([project]);
        for text in [report.markdown(usize::MAX), report.markdown(2000), report.text(true)] {
            assert_lacks(&text, "CANARY");
        }
    }
}

#[test]
fn every_replace_path_is_tagged() {
    let mut paths = 0;
    for (file, plan) in plans_in(&fixtures::directory()) {
        for change in plan.changes.iter() {
            let text = diff::planned(change, None, &plan.secrets);
            let tagged: Vec<_> = text.lines().filter(|line| line.ends_with("# forces replacement")).collect();
            assert_eq!(tagged.is_empty(), change.replace_paths.is_empty(), "{}:\n{text}", file.display());
            for path in &change.replace_paths {
                let name = crate::report::wording::path(path, &plan.secrets);
                assert!(tagged.iter().any(|line| line.contains(&format!(" {name} "))), "{name} in:\n{text}");
                paths += 1;
            }
        }
    }
    assert!(paths > 20, "only {paths} paths were checked");
}

#[test]
fn each_deletion_and_replacement_is_named_with_its_cause() {
    for (name, line) in [
        ("tainted", "(tainted), unavailable in between (`-/+`)"),
        ("replace-requested", "(requested with `-replace`)"),
        ("replace-triggered-by", "(triggered by `replace_triggered_by`)"),
        (
            "replace-create-first",
            "**Replaced, created first:** `terraform_data.web` (because of `triggers_replace`), \
             old and new overlap (`+/-`)",
        ),
        ("delete", "(its index is out of range for `count`)"),
        ("delete", "(its key is no longer in `for_each`)"),
        ("delete", "(no longer in the configuration)"),
        ("destroy", "(part of a destroy plan)"),
        ("deposed", "(left over from a failed replacement)"),
        ("aws", "`aws_dynamodb_table.orders` (no longer in the configuration) ⚠️ **holds data: database**"),
    ] {
        for engine in ["tofu", "terraform"] {
            let comment = comment(recorded(&format!("{name}.{engine}")));
            assert_has(comment.split("<details").next().unwrap(), line);
        }
    }
}

#[test]
fn reports_read_well() {
    for name in ["aws", "mixed", "nested-values", "hostile-values", "drift", "errored", "check-failing"] {
        insta::assert_snapshot!(name, comment(recorded(&format!("{name}.tofu"))));
    }
    insta::assert_snapshot!("terminal", report([project("prod/web", recorded("moved.tofu"))]).text(false));
}

#[test]
fn other_projects_plans_show_every_change() {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared/public-plans");
    if !directory.exists() {
        eprintln!("skipped: there are no third-party plans in {}", directory.display());
        return;
    }
    for (file, plan) in plans_in(&directory) {
        let raw: Json = serde_json::from_slice(&std::fs::read(&file).unwrap()).unwrap();
        let comment = comment(plan);
        let entries = |field: &str| raw[field].as_array().cloned().unwrap_or_default();
        let mut counts = [("create", 0), ("update", 0), ("delete", 0)];
        for entry in entries("resource_changes").iter().chain(&entries("action_invocations")) {
            let has =
                |action: &str| entry["change"]["actions"].as_array().is_some_and(|all| all.contains(&action.into()));
            if !has("no-op") || entry["previous_address"].is_string() {
                assert_has(&comment, &format!("# {} ", markdown::escape(entry["address"].as_str().unwrap())));
            }
            counts.iter_mut().for_each(|(action, count)| *count += usize::from(has(action)));
        }
        if let [(_, add), (_, change), (_, destroy)] = counts
            && comment.contains("```diff")
        {
            assert_has(&comment, &format!("{add} to add, {change} to change, {destroy} to destroy"));
        } else {
            assert_has(&comment, "no changes");
        }
    }
}
