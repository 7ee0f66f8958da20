//! Accounts, repositories, rights and git.

use secrecy::ExposeSecret;

use crate::config::ForgeAuth;
use crate::forge::tests::hosts::{self, BOT, Kind, Membership, until};
use crate::forge::tests::{World, config};
use crate::forge::{About, ForgeError, connect};
use crate::model::{RepoId, User, UserId};

super::on_every_host!(
    the_bot_knows_itself_and_the_repository,
    only_writers_can_write,
    a_protected_branch_is_known_as_one,
    only_readers_can_read_another_repository,
    a_team_is_told_apart_from_one_that_is_hidden,
    the_bot_pushes_unless_the_branch_is_protected,
    another_private_repository_is_served_to_the_bot_only,
    a_wrong_token_is_unauthorized_and_not_repeated,
    git_serves_the_pull_ref_to_the_bot_only,
);

async fn the_bot_knows_itself_and_the_repository(World { host, forge, repo }: World) {
    assert_eq!(forge.identity().await.unwrap().login, BOT);
    assert_eq!(repo.path, host.repo_path());
    assert_eq!(repo.default_branch, "main");
    assert_eq!(forge.repo(repo.id, "old/name").await.unwrap(), repo);

    let by_id = forge.repo(RepoId(987_654), &repo.path).await;
    assert!(matches!(by_id, Err(ForgeError::NotFound(_))), "{by_id:?}");
    let by_path = forge.repo_by_path("acme/missing").await;
    assert!(matches!(by_path, Err(ForgeError::NotFound(_))), "{by_path:?}");
}

async fn only_writers_can_write(world: World) {
    let pull = world.open("topic").await;
    let stranger = User { id: UserId(987_654), login: "stranger".to_owned() };
    for (user, expected) in
        [(world.user(&pull, "lead").await, true), (world.user(&pull, "reader").await, false), (stranger, false)]
    {
        let can_write = world.forge.can_write(&world.repo, &user).await;
        assert_eq!(can_write.unwrap(), expected, "{user:?}");
    }
}

async fn a_protected_branch_is_known_as_one(world: World) {
    for branch in ["release/1", "topic/1"] {
        world.host.push(branch, &[("a", "")]).await;
    }
    world.host.protect_branch("release/1").await;
    assert!(world.forge.is_protected(&world.repo, "release/1").await.unwrap());
    assert!(!world.forge.is_protected(&world.repo, "topic/1").await.unwrap());
}

async fn only_readers_can_read_another_repository(world: World) {
    let (host, pull) = (&world.host, world.open("topic").await);
    let lead = world.user(&pull, "lead").await;
    host.add_repository("modules", &[("main.tf", "")]).await;
    let path = host.repo_path().replace("infra", "modules");
    let can_read = async |user: &User| world.forge.can_read(&path, user).await.unwrap();

    assert!(!can_read(&lead).await);
    host.set_reader("modules", "lead", true).await;
    assert!(can_read(&lead).await);
    assert!(!can_read(&User { id: UserId(987_654), ..lead.clone() }).await, "a name can pass to another account");
    host.set_reader("modules", "lead", false).await;
    assert!(!can_read(&lead).await);
    host.open_to_all("modules").await;
    assert!(can_read(&lead).await);

    let missing = world.forge.can_read(&format!("{path}-missing"), &lead).await;
    assert!(matches!(missing, Err(ForgeError::NotFound(_))), "{missing:?}");
}

async fn a_team_is_told_apart_from_one_that_is_hidden(world: World) {
    let (host, pull) = (&world.host, world.open("topic").await);
    let (lead, dev) = (world.user(&pull, "lead").await, world.user(&pull, "dev").await);
    let is_member = async |group: &str, user| world.forge.is_member(&world.repo, group, user).await;

    let team = host.add_team("ops", &["lead"]).await;
    assert!(is_member(&team, &lead).await.unwrap());
    assert!(is_member(&team.to_uppercase(), &lead).await.unwrap());
    assert!(!is_member(&team, &dev).await.unwrap());
    if host.kind() == Kind::GitLab {
        let below = host.add_team("ops/night", &[]).await;
        assert!(!is_member(&below, &lead).await.unwrap());
    } else {
        assert!(is_member("ops", &lead).await.unwrap());
    }
    if host.kind() != Kind::Gitea {
        host.fake().model().teams.get_mut(&team).unwrap().members.insert("dev".into(), Membership::Pending);
        assert!(!is_member(&team, &dev).await.unwrap());
    }

    for unknown in [host.add_hidden_team("board", &["lead"]).await, format!("{team}s"), "nobody/ops".into()] {
        let answer = is_member(&unknown, &lead).await;
        assert!(matches!(&answer, Err(ForgeError::Refused(why)) if why.contains(&unknown)), "{answer:?}");
    }
}

async fn the_bot_pushes_unless_the_branch_is_protected(world: World) {
    let (host, pull) = (&world.host, world.open("topic").await);
    let inbox = world.listen().await;
    assert!(host.push_as_bot("topic", &[("fix", "mended\r\n")]).await);
    inbox.take(About::Pull(pull.number)).await;
    let tip = host.describe_tip("topic", "%H").await;
    until("the head moves", async || (world.pull(pull.number.0).await.head.as_str() == tip).then_some(())).await;

    host.protect_branch("topic").await;
    assert!(!host.push_as_bot("topic", &[("more", "")]).await);
    host.push("topic", &[]).await;
    assert_eq!(host.file("topic", "fix").await.as_deref(), Some("mended\r\n"));
    assert_eq!(host.file("topic", "more").await, None);
}

async fn another_private_repository_is_served_to_the_bot_only(World { host, .. }: World) {
    let url = host.add_repository("modules", &[("main.tf", "")]).await;
    assert!(hosts::remote_refs(&url, BOT, &host.bot_token()).await.unwrap().contains("refs/heads/main"));
    assert_eq!(hosts::remote_refs(&url, BOT, "wrong").await, None);
}

async fn a_wrong_token_is_unauthorized_and_not_repeated(world: World) {
    let token = "0badc0de".repeat(5);
    let mut config = config(&world.host);
    config.auth = ForgeAuth::Token(token.clone().into());

    let error = connect(&config).unwrap().identity().await.unwrap_err();
    assert!(matches!(error, ForgeError::Unauthorized(_)), "{error:?}");
    assert!(!error.to_string().contains(&token), "{error}");
}

async fn git_serves_the_pull_ref_to_the_bot_only(world: World) {
    let pull = world.open("topic").await;
    world.host.delete_branch("topic").await;

    let remote = world.forge.git_remote(&world.repo).await.unwrap();
    let password = remote.password.expose_secret();
    assert!(!remote.url.contains(password));
    let refs = hosts::remote_refs(&remote.url, &remote.username, password).await;
    let expected = format!("{}\t{}", pull.head, world.forge.pull_ref(pull.number));
    assert!(refs.unwrap().contains(&expected));
    let denied = hosts::remote_refs(&remote.url, &remote.username, "wrong").await;
    assert_eq!(denied, None);
}
