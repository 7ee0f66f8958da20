//! What is left out first when a report is too long.

use serde_json::{Value as Json, json};

use super::{assert_has, assert_lacks, project, report};
use crate::plan::Diagnostic;
use crate::plan::fixtures::{plan_of, resource};
use crate::report::ProjectReport;

fn retag(address: &str) -> Json {
    let side = |team| json!({ "id": address, "tags": { "team": team } });
    resource(address, "update", json!({ "before": side("old"), "after": side("new") }))
}

fn create(address: &str) -> Json {
    resource(address, "create", json!({ "after": { "made_for": address } }))
}

fn delete(address: &str) -> Json {
    resource(address, "delete", json!({ "before": { "held_by": address } }))
}

fn many(number: usize, address: &str, change: fn(&str) -> Json) -> Vec<Json> {
    (0..number).map(|n| change(&address.replace('#', &n.to_string()))).collect()
}

#[test]
fn like_changes_are_folded_before_anything_is_lost() {
    let comment = report([project("web", plan_of(many(40, "vm.a[#]", retag)))]).markdown(2500);
    assert_eq!(comment.matches(r#""old" -> "new""#).count(), 1);
    assert_has(&comment, "# The same change is made to 39 more objects\n");
    assert_has(&comment, "vm.a[39]");
    assert_has(&comment, "Identical changes share one diff. The whole report: `furrow render`");
}

#[test]
fn a_change_that_differs_is_not_folded_in() {
    let script = |address: &str, command: &str| {
        resource(address, "create", json!({ "after": { "run": format!("#!\nx = {command} # (known after apply)") } }))
    };
    let mut changes: Vec<_> = (0..40).map(|n| script(&format!("vm.a[{n}]"), "true")).collect();
    changes.push(script("vm.a[40]", "wipe"));
    assert_has(&report([project("web", plan_of(changes))]).markdown(2500), "x = wipe");
}

#[test]
fn detail_goes_in_order_of_harmlessness() {
    let changes = [many(60, "vm.new#", create), many(60, "vm.old#", delete), vec![delete("aws_s3_bucket.z")]];
    let report = report([project("web", plan_of(changes.concat()))]);
    let mut stages_seen = Vec::new();
    for limit in (2000..24_000).step_by(250) {
        let comment = report.markdown(limit);
        let count = |part| comment.matches(part).count();
        // From the first to go to the last: how many are shown, and how many there are.
        let shown = [
            (count("made_for"), 60),
            (count("# vm.new") + count("+   vm.new"), 60),
            (count("held_by"), 61),
            (count("- `vm.old"), 60),
        ];
        let stage = shown.iter().rposition(|(shown, all)| shown < all);
        assert!(shown[..stage.unwrap_or(0)].iter().all(|(shown, _)| *shown == 0), "{limit}: {shown:?}");
        assert_eq!(comment.contains("Shortened to fit."), stage.is_some());
        assert_has(&comment, "- `aws_s3_bucket.z`");
        assert_has(&comment, "Plan: 60 to add, 0 to change, 61 to destroy.");
        if stage == Some(3) {
            assert_has(&comment, &format!("**the names of {} destructive change", 60 - shown[3].0));
        }
        stages_seen.push(stage);
    }
    stages_seen.dedup();
    assert_eq!(stages_seen, [Some(3), Some(2), Some(1), Some(0), None]);
}

#[test]
fn one_lone_change_is_not_crowded_out_by_a_large_count() {
    let changes = [many(500, "dns.host[#]", create), vec![retag("vm.z")]];
    let comment = report([project("web", plan_of(changes.concat()))]).markdown(4000);
    assert_has(&comment, r#"team = "old" -> "new""#);
    assert_has(&comment, r#"made_for = "dns.host[0]""#);
}

#[test]
fn one_giant_diff_or_note_does_not_crowd_out_the_rest() {
    let giant = resource("vm.giant", "delete", json!({ "before": { "data": "line\n".repeat(5000) } }));
    let mut report = report([project("web", plan_of([giant, create("vm.small")]))]);
    report.notes = vec!["long ".repeat(5000), "Short note.".into()];
    let comment = report.markdown(8000);
    for part in ["made_for", "lines left out", "Short note.", "Left out: part of 1 long diff; 1 note."] {
        assert_has(&comment, part);
    }
}

#[test]
fn two_hundred_projects_keep_their_totals_first_notes_and_deletions() {
    let projects = (0..200).map(|n| ProjectReport {
        notes: vec![format!("Note {n} goes on. ").repeat(20)],
        diagnostics: vec![Diagnostic::error(format!("Failure {n}"), "detail ".repeat(50))],
        ..project(&format!("env/{n}"), plan_of([create("vm.a"), delete("vm.b")]))
    });
    let mut report = report(projects);
    report.notes.push("This plan is out of date.".into());
    for limit in [2000, 65_536] {
        let comment = report.markdown(limit);
        assert!(comment.chars().count() <= limit);
        for part in ["out of date", "| Total | 200 | 200 | 0 |", "Failure 0", "200 to add, 0 to change, 200 to destroy"]
        {
            assert_has(&comment, part);
        }
    }
    assert_lacks(&report.markdown(65_536), "destructive changes**");
}

#[test]
fn even_a_tiny_limit_is_kept_and_the_footer_with_it() {
    let report = report([project("web", plan_of([delete("vm.a")]))]);
    for limit in 0..400 {
        let comment = report.markdown(limit);
        assert!(comment.chars().count() <= limit);
        assert!(limit < 60 || comment.ends_with(&report.footer), "{limit}: {comment}");
    }
}
