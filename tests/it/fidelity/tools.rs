//! What ordinary tools need of the sandbox and of the checkout.

use sha2::{Digest, Sha256};

use super::{STEPS, value};
use crate::hosts::Kind;
use crate::runs::Scratch;
use crate::world::{Pull, Settings, World, has, lacks};

const SCRIPT: &str = "import multiprocessing, os, pty
with multiprocessing.get_context('fork').Pool(1) as pool:
    print('sum', pool.apply(sum, ([1, 2],)))
print('terminal', os.isatty(pty.openpty()[1]))
";

#[tokio::test]
async fn a_step_has_shared_memory_a_terminal_and_its_own_token_files() {
    let scratch = Scratch::new();
    // As Kubernetes lays out a projected token.
    let token = scratch.write("volume/..2026/token", "CANARY-web-identity-token-0123456789");
    std::os::unix::fs::symlink("..2026", scratch.path("volume/..data")).unwrap();
    std::os::unix::fs::symlink("..data/token", scratch.path("volume/token")).unwrap();
    let subject = scratch.write("google/subject", "subject");
    let google =
        scratch.write("google/settings.json", &format!("{{\"credential_source\": {{\"file\": {subject:?}}}}}"));
    let deployer = scratch.write("google/deployer", "");
    let repo = format!(
        "allow_steps = true\n[[repo.credentials]]\napply_env = {{ AZURE_FEDERATED_TOKEN_FILE = {deployer:?} }}\n\
         env = {{ AWS_WEB_IDENTITY_TOKEN_FILE = {:?}, GOOGLE_APPLICATION_CREDENTIALS = {google:?} }}",
        token.replace("..2026/", "")
    );
    let steps =
        format!("[python3 tool.py, 'cat $AWS_WEB_IDENTITY_TOKEN_FILE {subject}', '! cat {deployer}', '! ls /dev/shm']");
    let projects = format!("projects: [{{dir: app, steps: {{after_plan: {steps}, before_apply: cat {deployer}}}}}]");
    let settings = Settings { repo: &repo, ..Settings::default() };
    let world = World::start_with(Kind::GitHub, &[("furrow.yaml", &projects)], settings).await;
    let pull = world.open("a", &[("app/main.tf", &value("a", "1")), ("app/tool.py", SCRIPT)]).await;
    let report = pull.planned().await;
    has(&report, &["sum 3", "terminal True"]);
    lacks(&report, &["CANARY"]);
    pull.apply().await;
}

#[tokio::test]
async fn git_works_at_the_apply_after_the_mirror_was_lost_and_holds_no_token() {
    let step = "git log -1 --format=tip:%H; git config --list; env";
    let projects = format!("projects: [{{dir: app, steps: {{before_apply: '{step}'}}}}]");
    let world = World::start_with(Kind::GitHub, &[("furrow.yaml", &projects)], STEPS).await;
    let pull = world.open("a", &[("app/main.tf", &value("a", "1"))]).await;
    pull.planned().await;
    world.at_rest().await;

    world.service.kill();
    std::fs::remove_dir_all(world.service.data_dir().join("mirrors")).unwrap();
    world.restart().await;
    pull.apply().await;
    let report = pull.report_says("Applied").await;
    has(&report, &[&format!("tip:{}", pull.head()), "remote.origin.url"]);
    lacks(&report, &["(sensitive value)", "extraheader", "GIT_CONFIG"]);
}

#[tokio::test]
async fn a_file_in_lfs_comes_from_the_fork_that_adds_it() {
    let world = World::start(Kind::Gitea, &[(".gitattributes", "*.dat filter=lfs")]).await;
    let oid = hex::encode(Sha256::digest("from the fork"));
    let pointer = format!("version https://git-lfs.github.com/spec/v1\noid sha256:{oid}\nsize 13\n");
    let files = [("app/a.dat", &*pointer), ("app/main.tf", &value("a", "file(\"a.dat\")"))];
    let number = world.host.open_fork_pull("patch", &files).await;
    let pull = Pull::new(&world, number, "patch", world.host.head(number).await);
    pull.ask(&format!("furrow plan {}", pull.head())).await;
    has(&pull.planned().await, &["app/a.dat cannot be fetched", "the fork reader/"]);
    world.host.gitea().upload_to_fork(&oid, "from the fork").await;
    pull.ask("furrow plan").await;
    pull.report_says("\"from the fork\"").await;
}
