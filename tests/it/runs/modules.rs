//! Private modules on the repository's own forge.

use super::{Scratch, on_path, plain};
use crate::hosts::Kind;
use crate::world::{Settings, World, has, lacks};

on_every_forge!(private_modules_are_fetched_in_every_form_without_the_token);

async fn private_modules_are_fetched_in_every_form_without_the_token(kind: Kind) {
    let scratch = Scratch::new();
    let seen = scratch.path("notes/seen");
    let spy = format!(
        "#!/bin/sh\nenv >> {seen}\ngrep -r '' .terraform ~ >> {seen} 2>&1\nexec {:?} \"$@\"\n",
        on_path("tofu")
    );
    let server = format!("engines = {{ tofu = {:?} }}\n{}", scratch.write("tofu", &spy), scratch.opened());
    let world = World::start_with(kind, &[], Settings { server: &server, repo: "# lent", env: &[] }).await;
    let inner = world.host.add_repository("inner", &[("main.tf", &plain("private"))]).await;
    let call = |name: &str, source: &str| format!("module \"{name}\" {{ source = \"{source}\" }}\n");
    let path = inner.strip_prefix(&world.host.url()).unwrap();
    let nested = call("ssh", &format!("git::ssh://git@127.0.0.1:2222{path}"))
        + &call("scp", &format!("git::git@127.0.0.1:{}", &path[1..]));
    let outer = world.host.add_repository("outer", &[("sub/main.tf", &nested)]).await;
    let main = call("outer", &format!("git::{}//sub?ref=main", outer.replace("http:", "https:")));

    let pull = world.open("a", &[("prod/main.tf", &main)]).await;
    has(
        &pull.planned().await,
        &["module.outer.module.ssh.terraform_data.private", "module.scp.terraform_data.private"],
    );
    pull.apply().await;
    let seen = String::from_utf8_lossy(&std::fs::read(seen).unwrap()).into_owned();
    has(&seen, &["GIT_CONFIG_COUNT", "outer.git"]);
    lacks(&seen, &[&world.host.bot_token(), "Authorization"]);

    world.service.reconfigure("# lent", "module_repos = [\"**/outer\"]");
    world.restart().await;
    pull.push(&[("prod/more.tf", &plain("more"))]).await;
    has(&pull.planned().await, &["Failed to download module", "inner.git", "module_repos"]);
}
