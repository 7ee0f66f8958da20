//! Pull requests through their lives, with their reviews and statuses.

use jiff::{SignedDuration, Timestamp};

use crate::forge::tests::hosts::{Kind, Merge, until};
use crate::forge::tests::{OWN, World, on};
use crate::forge::{ForgeError, PullFilter};
use crate::model::{Mergeability, Pull, PullNumber, PullState, StatusState};

super::on_every_host!(
    a_pull_follows_pushes_and_edits,
    a_merge_names_its_last_commit,
    a_deleted_branch_closes_its_pull_and_keeps_its_name,
    a_fork_is_foreign_even_once_deleted,
    a_comment_a_push_and_a_close_each_count_as_an_update,
    lists_go_past_the_first_page,
    an_approval_counts_for_its_head_until_it_is_taken_back,
    a_draft_or_a_conflict_cannot_merge,
    only_our_own_statuses_are_assumed_to_pass,
    a_status_takes_any_state_after_any_other,
);

async fn a_pull_follows_pushes_and_edits(world: World) {
    let host = &world.host;
    let pull = world.open("topic/one").await;
    let number = pull.number.0;
    let expected = Pull {
        state: PullState::Open,
        draft: false,
        head: host.tip("topic/one").await.parse().unwrap(),
        head_branch: "topic/one".to_owned(),
        foreign: false,
        base_branch: "main".to_owned(),
        ..pull.clone()
    };
    assert_eq!(pull, expected);
    assert_eq!(pull.author.unwrap().login, "dev");

    let head = host.force_push("topic/one", &[("other", "two\n")]).await;
    host.push("release", &[]).await;
    host.retarget(number, "release").await;
    host.set_draft(number, true).await;
    let pull = world.pull(number).await;
    assert_eq!(pull.head.as_str(), head);
    assert_eq!(host.head(number).await, head);
    assert_eq!((pull.base_branch.as_str(), pull.draft), ("release", true));

    host.close(number).await;
    assert_eq!(world.pull(number).await.state, PullState::Closed);
    host.reopen(number).await;
    assert_eq!(world.pull(number).await.state, PullState::Open);

    let missing = world.forge.pull(&world.repo, PullNumber(999)).await;
    assert!(matches!(missing, Err(ForgeError::NotFound(_))), "{missing:?}");
}

async fn a_merge_names_its_last_commit(world: World) {
    for how in [Merge::Squash, Merge::Commit, Merge::Rebase] {
        let pull = world.open(&format!("{how:?}")).await;
        world.host.merge_with(pull.number.0, how).await;

        let commit = match (world.host.kind(), how) {
            (Kind::GitLab, Merge::Rebase) => None,
            _ => world.host.tip("main").await.parse().ok(),
        };
        let merged = world.pull(pull.number.0).await;
        assert_eq!(merged.state, PullState::Merged { commit }, "{how:?}");
        assert_eq!(merged.head, pull.head);
        let since = PullFilter::UpdatedSince(pull.updated_at);
        let listed = world.forge.pulls(&world.repo, since).await.unwrap();
        let listed = listed.iter().find(|listed| listed.number == pull.number);
        assert_eq!(listed.unwrap().state, merged.state);
    }
}

async fn a_deleted_branch_closes_its_pull_and_keeps_its_name(world: World) {
    let before = world.open("topic").await;
    world.host.delete_branch("topic").await;

    let after = world.pull(before.number.0).await;
    let expected = Pull { state: PullState::Closed, updated_at: after.updated_at, ..before };
    assert_eq!(after, expected);
    world.set_status(&after, OWN[0], StatusState::Abandoned, "Closed").await;
    let status = world.host.status(after.head.as_str(), OWN[0]).await;
    assert_eq!(status.unwrap().0, "abandoned");
}

async fn a_fork_is_foreign_even_once_deleted(world: World) {
    let number = world.host.open_fork_pull("patch", &[("a", "1")]).await;
    let head = world.host.push_to_fork("patch", &[("a", "2")]).await;
    let pull = world.pull(number).await;
    assert!(pull.foreign);
    assert_eq!(pull.head.as_str(), head);
    assert_eq!(pull.author.unwrap().login, "reader");

    world.host.delete_fork().await;
    let pull = world.pull(number).await;
    assert!(pull.foreign);
    assert_eq!(pull.state, PullState::Closed);
    assert_eq!((pull.head.as_str(), &*pull.head_branch), (&*head, "patch"));
}

async fn a_comment_a_push_and_a_close_each_count_as_an_update(world: World) {
    let pull = world.open("busy").await;
    world.open("quiet").await;

    let since = next_second().await;
    assert_eq!(numbers(&world, since).await, []);
    world.host.say(on(&pull), "lead", "Hello").await;
    assert_eq!(numbers(&world, since).await, [pull.number]);

    let since = next_second().await;
    world.host.push("busy", &[("busy", "two\n")]).await;
    until("the push counts as an update", async || (numbers(&world, since).await == [pull.number]).then_some(())).await;

    let since = next_second().await;
    world.host.close(pull.number.0).await;
    assert_eq!(numbers(&world, since).await, [pull.number]);
}

/// Waits for a new second to begin, since some forges keep no finer times.
async fn next_second() -> PullFilter {
    let next = Timestamp::from_second(Timestamp::now().as_second() + 1).unwrap();
    until("the next second", async || (Timestamp::now() >= next).then_some(PullFilter::UpdatedSince(next))).await
}

async fn numbers(world: &World, filter: PullFilter) -> Vec<PullNumber> {
    let pulls = world.forge.pulls(&world.repo, filter).await.unwrap();
    let mut numbers: Vec<_> = pulls.iter().map(|pull| pull.number).collect();
    numbers.sort();
    numbers
}

/// Every host has five items to a page.
async fn lists_go_past_the_first_page(world: World) {
    let World { host, forge, repo } = &world;
    let mut all = Vec::new();
    for index in 0..7 {
        all.push(world.open(&format!("topic-{index}")).await.number);
    }
    host.close(all[0].0).await;
    assert_eq!(numbers(&world, PullFilter::Open).await, all[1..]);
    let earlier = PullFilter::UpdatedSince(Timestamp::now() - SignedDuration::from_hours(1));
    assert_eq!(numbers(&world, earlier).await, all);

    let pull = world.pull(all[1].0).await;
    for _ in 0..6 {
        host.request_changes(pull.number.0, "lead").await;
        forge.open_issue(repo, "Drift", "Found").await.unwrap();
    }
    host.approve(pull.number.0, "lead").await;
    assert_eq!(approvers(&world, &pull).await, ["lead"]);
    assert_eq!(forge.own_issues(repo).await.unwrap().len(), 6);
}

async fn an_approval_counts_for_its_head_until_it_is_taken_back(world: World) {
    let host = &world.host;
    let pull = world.open("topic").await;
    let number = pull.number.0;
    assert!(approvers(&world, &pull).await.is_empty());
    host.approve(number, "lead").await;
    assert_eq!(approvers(&world, &pull).await, ["lead"]);

    host.push("topic", &[("topic", "two\n")]).await;
    let pull = world.pull(number).await;
    assert!(approvers(&world, &pull).await.is_empty());
    host.approve(number, "lead").await;
    host.approve(number, "reader").await;
    assert_eq!(approvers(&world, &pull).await, ["lead", "reader"]);

    host.request_changes(number, "reader").await;
    host.merge(number).await;
    assert_eq!(approvers(&world, &world.pull(number).await).await, ["lead"]);
}

async fn approvers(world: &World, pull: &Pull) -> Vec<String> {
    let approvers = world.forge.approvers(&world.repo, pull, &pull.head).await;
    let mut logins: Vec<_> = approvers.unwrap().into_iter().map(|user| user.login).collect();
    logins.sort();
    logins
}

async fn a_draft_or_a_conflict_cannot_merge(world: World) {
    let pull = world.open("topic").await;
    await_verdict(&world, &pull, None).await;
    world.host.set_draft(pull.number.0, true).await;
    await_verdict(&world, &pull, Some("draft")).await;
    world.host.set_draft(pull.number.0, false).await;
    world.host.push("main", &[("topic", "other\n")]).await;
    await_verdict(&world, &pull, Some("conflicts")).await;
    world.host.close(pull.number.0).await;
    await_verdict(&world, &pull, Some("not open")).await;
}

async fn only_our_own_statuses_are_assumed_to_pass(world: World) {
    world.host.protect_main(&["furrow/apply", "furrow/preview/web", "lint"], 1).await;
    let pull = world.open("topic").await;
    world.set_status(&pull, "lint", StatusState::Success, "").await;
    world.set_status(&pull, "furrow/apply", StatusState::Pending, "").await;
    world.set_status(&pull, "furrow/preview/web", StatusState::Pending, "").await;
    await_verdict(&world, &pull, Some("approval")).await;

    world.host.approve(pull.number.0, "lead").await;
    await_verdict(&world, &pull, None).await;

    world.set_status(&pull, "lint", StatusState::Failure, "").await;
    for page_filler in ["a", "b", "c", "d", "e"] {
        world.set_status(&pull, page_filler, StatusState::Success, "").await;
    }
    await_verdict(&world, &pull, Some("check")).await;
    world.set_status(&pull, "lint", StatusState::Success, "").await;
    await_verdict(&world, &pull, None).await;
}

/// Waits for a no whose reason has the word `obstacle`, or for a yes if there is none.
async fn await_verdict(world: &World, pull: &Pull, obstacle: Option<&str>) {
    until(&format!("the obstacle is {obstacle:?}"), async || {
        let verdict = world.forge.mergeability(&world.repo, pull, OWN).await;
        match (verdict.unwrap(), obstacle) {
            (Mergeability::Yes, None) => Some(()),
            (Mergeability::No(why), Some(word)) if why.contains(word) => Some(()),
            _ => None,
        }
    })
    .await;
}

async fn a_status_takes_any_state_after_any_other(world: World) {
    let pull = world.open("topic").await;
    let shown = async || world.host.status(pull.head.as_str(), OWN[0]).await;
    assert_eq!(shown().await, None);

    for (state, word) in [
        (StatusState::Pending, "pending"),
        (StatusState::Failure, "failure"),
        (StatusState::Success, "success"),
        (StatusState::Pending, "pending"),
        (StatusState::Abandoned, "abandoned"),
    ] {
        world.set_status(&pull, OWN[0], state, word).await;
        world.set_status(&pull, OWN[0], state, word).await;
        assert_eq!(shown().await, Some((word.to_owned(), word.to_owned())));
    }

    let wordy = format!("Planned 🌱 {}", "é".repeat(400));
    world.set_status(&pull, OWN[0], StatusState::Success, &wordy).await;
    let (_, description) = shown().await.unwrap();
    assert!(description.starts_with("Planned ") && description.ends_with("é…"));
}
