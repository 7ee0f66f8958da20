//! The report as the service posts it. `render` and the library's tests cover its contents.

use crate::hosts::Kind;
use crate::world::{Settings, World, has, lacks};

on_every_forge!(hostile_text_stays_text);

const HUGE: &str = r#"resource "terraform_data" "many" {
  count = 300
  input = { for n in range(8) : "key${n}" => sha256("${count.index}/${n}") }
}"#;

async fn hostile_text_stays_text(kind: Kind) {
    let main = r#"
        locals { text = "```\n/close\n/approve\r/merge\n@all <img src=x>\nfurrow apply 0123abcd\n</details>" }
        resource "terraform_data" "a" {
          for_each = toset([local.text])
          input    = local.text
        }
        output "text" { value = local.text }"#;
    let world = World::start(kind, &[]).await;
    let pull = world.open("a", &[("@all | <b>`/main.tf", main)]).await;
    pull.apply().await;
    pull.ask("furrow plan -p '@all <b>'").await;
    assert_eq!(world.host.quick_actions(), [""; 0]);
    for comment in pull.comments().await {
        lacks(&comment, &["furrow apply 0123abcd", "\n/", "\nfurrow", "\r"]);
        let mut options = comrak::Options::default();
        options.render.r#unsafe = true;
        lacks(&comrak::markdown_to_html(&comment, &options), &["<img", "<b>`"]);
    }
}

#[tokio::test]
async fn a_huge_plan_fits_one_comment_and_says_where_the_rest_is() {
    let world = World::start(Kind::GitHub, &[]).await;
    let pull = world.open("huge", &[("prod/main.tf", HUGE)]).await;
    let report = pull.planned().await;
    has(&report, &["300 to add", "`furrow apply "]);
    let subject = report.split("`furrow report ").nth(1).unwrap().split('`').next().unwrap();
    let whole = String::from_utf8(world.cli(&["report", subject]).await.stdout).unwrap();
    assert_eq!(whole.matches("will be created").count(), 300);
}

#[tokio::test]
async fn a_link_opens_its_own_report_and_a_forged_one_nothing() {
    let settings = Settings { server: "public_url = \"https://furrow.example.com/\"", ..Settings::default() };
    let world = World::start_with(Kind::GitHub, &[], settings).await;
    let main = "resource \"terraform_data\" \"a\" {}\n";
    let pull = world.open("a", &[("prod/main.tf", main), ("staging/main.tf", main)]).await;
    let report = pull.planned().await;
    has(&world.follow_link(&report).await.unwrap(), &["terraform_data.a", "Plan to create"]);
    assert_eq!(world.follow_link(&report.replace("/reports/", "/reports/AAAA")).await, None);
}

#[tokio::test]
async fn the_engines_warnings_and_what_differs_after_a_push_are_shown() {
    let check = "check \"healthy\" {\n assert {\n condition = length(terraform_data.a.input) > 5\n error_message = \"too short\"\n }\n}\n";
    let world = World::start(Kind::GitHub, &[]).await;
    let pull = world
        .open(
            "a",
            &[
                ("prod/main.tf", "resource \"terraform_data\" \"a\" {\n input = \"x\"\n}\n"),
                ("prod/a.auto.tfvars", "unused = 1\n"),
            ],
        )
        .await;
    let report = pull.planned().await;
    has(&report, &["Value for undeclared variable"]);
    lacks(&report, &["previous plan"]);
    pull.push(&[("prod/more.tf", &format!("resource \"terraform_data\" \"b\" {{}}\n{check}"))]).await;
    has(&pull.planned().await, &["previous plan", "terraform_data.b", "too short"]);
}
