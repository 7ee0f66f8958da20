//! What only GitLab does.

use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::hosts::{Ci, Fault, Kind, Role};
use super::{OWN, World, config, lacking, on, thread};
use crate::config::ForgeConfig;
use crate::forge::{About, Concern, ForgeError, Right, connect, not_mergeable};
use crate::model::{Mergeability, Status, StatusState};

#[tokio::test]
async fn no_text_of_the_bot_runs_a_quick_action() {
    let world = World::start(Kind::GitLab).await;
    let World { host, forge, repo } = &world;
    let pull = world.open("topic").await;
    let hostile = [
        "/approve",
        "\r/close",
        "Plan\n/MERGE now",
        "Plan\n\r/clo\rse",
        "````\n```\n/close\n````",
        "```\n`\r``\n/close\n```",
    ];
    for text in hostile {
        let posted = forge.post_comment(repo, thread(&pull), text).await.unwrap();
        forge.edit_comment(repo, thread(&pull), posted.id, text).await.unwrap();
        let issue = forge.open_issue(repo, "Drift", text).await.unwrap();
        forge.edit_issue(repo, issue.number, text, true).await.unwrap();
    }
    assert_eq!(host.quick_actions(), [""; 0]);

    // Sent as they are, each of them would have run one.
    let url = format!("{}/api/v4/projects/{}/merge_requests/1/notes", host.url(), repo.id);
    let client = super::hosts::loopback_client();
    for text in hostile {
        let note = client.post(&url).json(&serde_json::json!({ "body": text }));
        note.bearer_auth(host.bot_token()).send().await.unwrap();
    }
    assert_eq!(host.quick_actions().len(), hostile.len());
}

#[tokio::test]
async fn the_test_button_replays_nothing_under_another_name() {
    let world = World::start(Kind::GitLab).await;
    let pull = world.open("topic").await;
    world.host.say(on(&pull), "reader", "furrow apply").await;

    let inbox = world.listen().await;
    world.host.fake().model().press_test_button("lead");
    world.host.close(pull.number.0).await;
    inbox.take(About::Pull(pull.number)).await;
    assert_eq!(inbox.unread(), []);
}

#[tokio::test]
async fn a_signing_token_verifies_deliveries() {
    let mut world = World::start(Kind::GitLab).await;
    let key = vec![7; 32];
    let mut config = config(&world.host);
    config.webhook_secret = format!("whsec_{}", BASE64_STANDARD.encode(&key)).into();
    world.forge = connect(&config).unwrap();
    world.host.fake().model().gitlab.signing_key = Some(key);

    let inbox = world.listen().await;
    world.host.push("topic", &[]).await;
    inbox.take(About::Branch("topic".to_owned())).await;
}

#[tokio::test]
async fn a_status_joins_the_shown_pipeline_and_leaves_none_pending() {
    let world = World::start(Kind::GitLab).await;
    let fake = world.host.fake();
    let pull = world.open("topic").await;
    world.set_status(&pull, OWN[0], StatusState::Pending, "Planning").await;
    let late = fake.model().start_pipeline(pull.number.0, Ci::Passed);
    let pull = world.pull(pull.number.0).await;
    world.set_status(&pull, OWN[0], StatusState::Success, "Planned").await;

    let model = fake.model();
    let statuses = model.latest_statuses(pull.head.as_str());
    let seen: Vec<_> = statuses.iter().map(|it| (it.pipeline == Some(late), &*it.state)).collect();
    assert_eq!(seen, [(false, "success"), (true, "success")]);
}

#[tokio::test]
async fn a_status_waits_for_the_commits_lock() {
    let world = World::start(Kind::GitLab).await;
    let pull = world.open("topic").await;
    world.host.fail_next("POST", "/statuses/", Fault::Before(409), 2);
    world.set_status(&pull, OWN[0], StatusState::Failure, "Failed").await;
    let status = world.host.status(pull.head.as_str(), OWN[0]).await;
    assert_eq!(status.unwrap().0, "failure");
}

#[tokio::test]
async fn a_refused_status_is_an_error_except_on_a_fork() {
    let world = World::start(Kind::GitLab).await;
    let own = world.open("topic").await;
    let fork = world.pull(world.host.open_fork_pull("patch", &[]).await).await;
    world.host.fake().model().start_pipeline(fork.number.0, Ci::Passed);
    let status = Status {
        context: OWN[0].to_owned(),
        state: StatusState::Success,
        description: String::new(),
        target_url: Some(format!("https://furrow.example.com/{}", "long".repeat(99))),
    };

    world.host.fail_next("POST", "/statuses/", Fault::Before(403), 2);
    let refused = world.forge.set_status(&world.repo, &own, &own.head, &status).await;
    assert!(matches!(refused, Err(ForgeError::Refused(_))), "{refused:?}");
    for expected in [None, Some(("success".to_owned(), String::new()))] {
        world.forge.set_status(&world.repo, &fork, &fork.head, &status).await.unwrap();
        assert_eq!(world.host.status(fork.head.as_str(), OWN[0]).await, expected);
    }
    let model = world.host.fake().model();
    assert!(model.gitlab.pipelines.iter().all(|it| it.git_ref == "refs/merge-requests/2/head"), "no branch has one");
}

#[tokio::test]
async fn a_conflict_does_not_hide_behind_our_pending_status() {
    let world = World::start(Kind::GitLab).await;
    world.host.protect_main(&["furrow/apply"], 0).await;
    let pull = world.open("topic").await;
    world.set_status(&pull, "furrow/apply", StatusState::Pending, "").await;
    world.host.push("main", &[("topic", "other\n")]).await;
    let verdict = world.forge.mergeability(&world.repo, &pull, OWN).await;
    assert_eq!(verdict.unwrap(), not_mergeable::CONFLICTS);
}

#[tokio::test]
async fn a_status_holds_a_merged_results_pipeline_and_a_train_of_its_own_head_only() {
    let world = World::start(Kind::GitLab).await;
    let World { host, forge, repo } = &world;
    host.protect_main(&["furrow/apply"], 0).await;
    let number = world.open("topic").await.number.0;
    let state = async |commit: &str| host.status(commit, OWN[1]).await.map(|(state, _)| state);

    let merge = host.fake().model().start_merged_pipeline(number, "merge");
    let pull = world.pull(number).await;
    world.set_status(&pull, OWN[1], StatusState::Pending, "").await;
    assert_eq!(state(&merge).await.unwrap(), "pending");
    assert_eq!(forge.mergeability(repo, &pull, OWN).await.unwrap(), Mergeability::Yes);

    let train = host.fake().model().start_merged_pipeline(number, "train");
    world.set_status(&world.pull(number).await, OWN[1], StatusState::Failure, "").await;
    assert_eq!([state(&merge).await.unwrap(), state(&train).await.unwrap()], ["failure"; 2]);

    host.push("topic", &[]).await;
    let newer = host.fake().model().start_merged_pipeline(number, "merge");
    world.pull(number).await;
    world.set_status(&pull, OWN[1], StatusState::Success, "").await;
    assert_eq!(state(&newer).await, None);
}

#[tokio::test]
async fn statuses_that_follow_a_reading_of_the_merge_request_share_it() {
    let world = World::start(Kind::GitLab).await;
    let number = world.open("topic").await.number.0;
    world.host.fake().model().start_pipeline(number, Ci::Passed);
    let pull = world.pull(number).await;
    let before = world.host.fake().count("GET", "/");
    for (name, state) in
        [(OWN[0], StatusState::Pending), (OWN[0], StatusState::Success), (OWN[1], StatusState::Success)]
    {
        world.set_status(&pull, name, state, "").await;
    }
    assert_eq!(world.host.fake().count("GET", "/") - before, 2, "only the commit's jobs and the pipeline's are read");
}

#[tokio::test]
async fn a_token_that_only_reads_is_found_out() {
    let world = World::start(Kind::GitLab).await;
    world.host.fake().model().gitlab.token_only_reads = true;
    assert_eq!(lacking(&world).await, [Right::Comment, Right::SetStatuses]);
}

#[tokio::test]
async fn an_internal_project_can_be_closed_to_some_who_are_signed_in() {
    let world = World::start(Kind::GitLab).await;
    let lead = world.user(&world.open("topic").await, "lead").await;
    world.host.add_repository("modules", &[("main.tf", "")]).await;
    world.host.open_to_all("modules").await;
    for (is_external, is_for_members, expected) in [(false, false, true), (true, false, false), (false, true, false)] {
        world.host.fake().model().gitlab.external_users = Vec::from_iter(is_external.then(|| "lead".to_owned()));
        world.host.fake().model().gitlab.code_is_for_members = is_for_members;
        assert_eq!(world.forge.can_read("acme/platform/modules", &lead).await.unwrap(), expected);
    }
}

#[tokio::test]
async fn statuses_leave_a_pipeline_without_jobs_as_it_would_be_without_them() {
    for (ci, merges_if_skipped, can_merge) in
        [(Ci::Passed, false, true), (Ci::Skipped, false, false), (Ci::Skipped, true, true), (Ci::Invalid, true, false)]
    {
        let world = World::start(Kind::GitLab).await;
        let fake = world.host.fake();
        world.host.protect_main(OWN, 0).await;
        fake.model().gitlab.merges_if_skipped = merges_if_skipped;
        let number = world.open("topic").await.number.0;
        fake.model().start_pipeline(number, ci);
        for state in [StatusState::Pending, StatusState::Failure, StatusState::Pending, StatusState::Success] {
            let pull = world.pull(number).await;
            world.set_status(&pull, OWN[1], state, "").await;
            let verdict = world.forge.mergeability(&world.repo, &pull, OWN).await.unwrap();
            assert_eq!(verdict == Mergeability::Yes, can_merge, "{state:?}: {verdict:?}");
            assert_eq!(fake.model().lets_merge(number), can_merge && state == StatusState::Success, "{state:?}");
        }
    }
}

#[tokio::test]
async fn a_security_policy_may_wait_for_our_status_but_for_no_other() {
    let world = World::start(Kind::GitLab).await;
    world.host.protect_main(OWN, 0).await;
    world.host.fake().model().gitlab.has_security_policy = true;
    let pull = world.open("topic").await;
    world.set_status(&pull, OWN[1], StatusState::Pending, "").await;
    assert_eq!(world.forge.mergeability(&world.repo, &pull, OWN).await.unwrap(), Mergeability::Yes);

    world.set_status(&pull, "scan", StatusState::Failure, "").await;
    world.host.fake().model().start_pipeline(pull.number.0, Ci::Passed);
    world.set_status(&world.pull(pull.number.0).await, OWN[1], StatusState::Pending, "").await;
    assert_eq!(world.forge.mergeability(&world.repo, &pull, OWN).await.unwrap(), not_mergeable::CHECK);
}

#[tokio::test]
async fn a_push_before_the_note_of_an_approval_does_not_inherit_it() {
    for is_old in [false, true] {
        let world = World::start(Kind::GitLab).await;
        let (fake, number) = (world.host.fake(), world.open("topic").await.number.0);
        let approvers = async || {
            let pull = world.pull(number).await;
            world.forge.approvers(&world.repo, &pull, &pull.head).await.unwrap().len()
        };
        fake.model().gitlab.is_old = is_old;
        world.host.approve(number, "lead").await;
        assert_eq!(approvers().await, 1);

        fake.model().gitlab.holds_notes = true;
        world.host.approve(number, "lead").await;
        world.host.push("topic", &[]).await;
        fake.model().note(number, "lead", "approved this merge request");
        fake.model().comments.last_mut().unwrap().created_at += Duration::from_secs(5);
        assert_eq!(approvers().await, 0);
        // Without `approved_at`, only the note's distance from the push tells.
        fake.model().comments.last_mut().unwrap().created_at += Duration::from_secs(60);
        assert_eq!(approvers().await, usize::from(is_old));
    }
}

#[tokio::test]
async fn a_signing_token_is_held_against_the_version_and_the_webhook() {
    let world = World::start(Kind::GitLab).await;
    let forge = connect(&ForgeConfig { webhook_secret: "whsec_AAAA".into(), ..config(&world.host) }).unwrap();
    let url = "https://furrow.example.com/webhooks/gitlab";
    world.host.set_bot_role(Role::Admin).await;
    forge.ensure_webhook(&world.repo, url).await.unwrap();
    assert_eq!(forge.concerns().await.unwrap(), []);

    world.host.fake().model().gitlab.is_old = true;
    assert_eq!(forge.concerns().await.unwrap(), [Concern::CannotSign("17.11.2-ee".into())]);
    assert_eq!(world.forge.concerns().await.unwrap(), []);
    assert!(forge.ensure_webhook(&world.repo, url).await.unwrap_err().to_string().contains("no signing token"));
    assert_eq!(forge.webhooks(&world.repo).await.unwrap()[0].missing_events, ["a signature"]);
}

#[tokio::test]
async fn on_an_old_version_a_status_in_a_skipped_pipeline_ends_as_cancelled() {
    let world = World::start(Kind::GitLab).await;
    let number = world.open("topic").await.number.0;
    world.host.fake().model().gitlab.is_old = true;
    world.host.fake().model().start_pipeline(number, Ci::Skipped);
    let pull = world.pull(number).await;
    world.set_status(&pull, OWN[0], StatusState::Success, "").await;
    assert_eq!(world.host.status(pull.head.as_str(), OWN[0]).await.unwrap().0, "abandoned");
}
