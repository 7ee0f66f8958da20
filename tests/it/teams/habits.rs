//! A team that comes from Atlantis keeps its words and its required checks.

use super::{repo, thing};
use crate::hosts::Kind;
use crate::world::{World, has};

on_every_forge!(the_old_word_and_the_old_status_names_work);

async fn the_old_word_and_the_old_status_names_work(kind: Kind) {
    let projects =
        "projects:\n- {name: blue, dir: prod, workspace: blue}\n- {name: green, dir: prod, workspace: green}\n";
    let settings = repo("command_words = [\"atlantis\"]\nstatus_prefix = \"atlantis\"");
    let world = World::start_with(kind, &[("furrow.yaml", projects)], settings).await;
    let pull = world.open("a", &[("prod/main.tf", &thing("a", "1"))]).await;
    pull.status_becomes("atlantis/plan", "success").await;
    pull.status_becomes("atlantis/apply", "pending").await;
    assert_eq!(pull.status("furrow/plan").await, None);

    pull.say("Atlantis apply looks safe to me").await;
    has(&pull.ask("atlantis apply -w gren").await, &["Did you mean `green`?"]);
    let from_a_phone = "`Atlantis apply –d prod —workspace “blue”`\r\n\r\nThanks!\r\n\r\n> atlantis unlock";
    has(&pull.ask(from_a_phone).await, &["Project `blue`: 1 added", "Still waiting: `green`"]);
    has(&pull.ask("furrow apply").await, &["Project `green`: 1 added"]);
    pull.status_becomes("atlantis/apply", "success").await;
    assert_eq!(pull.replies().await.len(), 3);
}
