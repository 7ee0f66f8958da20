//! `furrow render`, as a pipeline uses it.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

struct Outcome {
    code: i32,
    stdout: String,
    stderr: String,
}

fn plans() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/plans"))
}

fn render_input(arguments: &str, input: &[u8]) -> Outcome {
    let mut child = Command::new(env!("CARGO_BIN_EXE_furrow"))
        .arg("render")
        .args(arguments.split(' '))
        .current_dir(plans())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    child.stdin.take().unwrap().write_all(input).unwrap();
    let output = child.wait_with_output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Outcome { code: output.status.code().unwrap(), stdout, stderr }
}

fn render(arguments: &str) -> Outcome {
    render_input(arguments, b"")
}

#[test]
fn a_pipe_gets_markdown() {
    let outcome = render("mixed.tofu.json");
    assert_eq!((outcome.code, outcome.stderr.as_str()), (0, ""));
    assert!(outcome.stdout.starts_with("### Plan · 2 replacements, 1 deletion for good\n"));
}

#[test]
fn text_in_a_pipe_has_no_markup_and_no_colour() {
    let text = render("--format text mixed.tofu.json").stdout;
    assert!(text.contains("\nDeleted for good: terraform_data.legacy (no longer in the configuration)\n"));
    assert!(!text.contains(['`', '*', '<', '\x1b']), "{text}");
}

#[test]
fn a_finding_shows_in_every_format_and_offers_no_command_to_comment() {
    for format in ["markdown", "text"] {
        let text = render(&format!("--format {format} aws.tofu.json")).stdout;
        let place = |part: &str| text.find(part).unwrap_or_else(|| panic!("no {part:?} in:\n{text}"));
        assert!(place("docs/findings.md#index-shift") < place("Advice (not tested)") && !text.contains("furrow fix"));
        assert!(place("state mv 'aws_subnet.node[0]' 'aws_subnet.node[3]'") < place("must be replaced"));
    }
    let document: Value = serde_json::from_str(&render("--format json aws.terraform.json").stdout).unwrap();
    let [finding] = document["findings"].as_array().unwrap().as_slice() else { panic!("{document}") };
    assert_eq!((&finding["name"], finding["commands"].as_array().unwrap().len()), (&json!("index-shift"), 3));
    assert!(
        finding["cases"][0].as_str().unwrap().starts_with("alpha was removed from the count list of aws_subnet.node")
    );
}

#[test]
fn powershell_output_on_standard_input_reads_the_same() {
    let text = std::fs::read_to_string(plans().join("mixed.tofu.json")).unwrap();
    let redirected = format!("\u{feff}{}\r\n", text.trim_end());
    let utf16: Vec<u8> = redirected.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(render_input("-", &utf16).stdout, render("mixed.tofu.json").stdout);
}

#[test]
fn json_has_the_counts_and_each_cause() {
    let report: Value = serde_json::from_str(&render("--format json aws.terraform.json").stdout).unwrap();
    assert_eq!([&report["counts"]["replace"], &report["counts"]["delete"]], [3, 2]);
    let mut table = report["changes"][1].clone();
    assert!(table["diff"].take().as_str().unwrap().contains("hash_key"));
    assert_eq!(
        table,
        json!({
            "address": "aws_dynamodb_table.orders", "kind": "resource", "action": "delete", "symbol": "-",
            "destructive": true, "cause": "no longer in the configuration", "holds_data": "database", "diff": null,
        })
    );
}

#[test]
fn the_limit_holds_in_markdown_and_text() {
    for format in ["markdown", "text"] {
        let report = render(&format!("--format {format} --max-chars 2000 aws.tofu.json")).stdout;
        assert!(report.chars().count() <= 2000);
        assert!(report.contains("aws_dynamodb_table.orders") && report.contains("--max-chars 0"), "{report}");
    }
    assert!(!render("--max-chars 0 aws.tofu.json").stdout.contains("Shortened"));
}

#[test]
fn a_previous_plan_is_compared() {
    assert!(render("--previous mixed.tofu.json mixed.tofu.json").stdout.contains("nothing differs"));
}

#[test]
fn the_detailed_exit_code_tells_changes_from_destruction() {
    for (plan, code) in
        [("no-changes", 0), ("create", 2), ("outputs-only", 2), ("forget", 2), ("delete", 3), ("tainted", 3)]
    {
        assert_eq!(render(&format!("--detailed-exitcode {plan}.tofu.json")).code, code, "{plan}");
    }
}

#[test]
fn an_errored_plan_is_shown_and_fails() {
    for arguments in ["errored.tofu.json", "--detailed-exitcode errored.tofu.json"] {
        let outcome = render(arguments);
        assert_eq!(outcome.code, 1);
        assert!(outcome.stdout.contains("This plan is incomplete.") && outcome.stdout.contains("terraform_data.web"));
    }
}

#[test]
fn wrong_input_is_named_with_its_remedy() {
    for (outcome, cause) in [
        (render_input("-", b"PK\x03\x04"), "binary plan"),
        (render("secrets.tofu.state"), "state JSON"),
        (render("errored.tofu.plan.events.jsonl"), "event stream"),
        (render("-"), "empty"),
        (render_input("-", br#"{"format_version":"1.2","resource_ch"#), "cut off"),
        (render_input("-", br#"{"format_version":"7.0","planned_values":{}}"#), "format version 7"),
    ] {
        assert_eq!((outcome.code, outcome.stdout.as_str()), (1, ""));
        assert!(outcome.stderr.contains(cause) && outcome.stderr.contains("show -json"), "{}", outcome.stderr);
    }
}

#[test]
fn a_missing_file_or_an_impossible_limit_is_an_error() {
    for (arguments, cause) in
        [("absent.json", "cannot read absent.json"), ("--max-chars 10 mixed.tofu.json", "2000 or more")]
    {
        let outcome = render(arguments);
        assert_eq!(outcome.code, 1);
        assert!(outcome.stderr.contains(cause), "{}", outcome.stderr);
    }
}
