//! Accounts, repositories, rights and git.

use secrecy::ExposeSecret;

use crate::config::ForgeAuth;
use crate::forge::tests::hosts::{self, BOT};
use crate::forge::tests::{World, config};
use crate::forge::{ForgeError, connect};
use crate::model::{RepoId, User, UserId};

super::on_every_host!(
    the_bot_knows_itself_and_the_repository,
    only_writers_can_write,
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
