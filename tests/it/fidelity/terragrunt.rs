//! Takes `tests/terragrunt` through a series of changes, by furrow and by `terragrunt run --all` in a real clone. Both
//! must end each with the same states.

use std::collections::BTreeMap;

use regex::Regex;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::Command;

use crate::hosts::{DELETE, Files, Kind};
use crate::terragrunt::{borrowed, example, projects};
use crate::world::{Cloud, Pull, Settings, World, has, lacks};

struct Pair {
    world: World,
    cloud: Cloud,
    engine: &'static str,
    home: TempDir,
}

impl Pair {
    async fn by_hand(&self, branch: &str, command: &str) {
        let script = format!(
            "rm -rf clone; git clone --quiet --branch {branch} {} clone; cd clone; {command}",
            self.world.host.clone_url()
        );
        let mut shell = Command::new("sh");
        shell.args(["-ec", &script]).current_dir(self.home.path()).env_clear();
        shell.env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", self.home.path());
        shell
            .env("STATE_URL", self.cloud.state_url("bare"))
            .envs([("TG_TF_PATH", self.engine), ("TG_NON_INTERACTIVE", "true")]);
        let output = shell.env("CHECKPOINT_DISABLE", "1").output().await.unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }

    /// Each state that holds something, with its ids left out, since they are random.
    fn states(&self, prefix: &str) -> BTreeMap<String, Value> {
        let id = Regex::new("[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}").unwrap();
        let read = |(name, bytes): (&String, &axum::body::Bytes)| {
            let state: Value = serde_json::from_str(&id.replace_all(str::from_utf8(bytes).unwrap(), "ID")).unwrap();
            let name = name.strip_prefix(prefix).filter(|_| state["resources"] != json!([]))?;
            Some((name.to_owned(), json!([state["resources"], state["outputs"]])))
        };
        self.cloud.lock().states.iter().filter_map(read).collect()
    }

    /// Opens a pull request, which must plan just these projects.
    async fn open(&self, branch: &'static str, files: Files<'_>, planned: &[&str]) -> Pull<'_> {
        let pull = self.world.open(branch, files).await;
        assert_eq!(projects(&pull.planned().await), planned);
        pull
    }

    async fn compare_and_merge(&self, pull: &Pull<'_>, branch: &str, dirs: &str) {
        pull.status_becomes("furrow/apply", "success").await;
        self.by_hand(branch, &format!("for dir in {dirs}; do (cd $dir; terragrunt run --all -- apply); done")).await;
        assert_eq!(self.states("furrow/"), self.states("bare/"));
        pull.merge().await;
        self.world.at_rest().await;
    }
}

async fn compare(engine: &'static str) {
    let cloud = Cloud::start().await;
    let repo =
        format!("engine = {engine:?}\n[[repo.credentials]]\nenv = {{ STATE_URL = {:?} }}", cloud.state_url("furrow"));
    let files = [("furrow.yaml", "projects: [{dir: prod/dns, on_delete: destroy}]")];
    let world = World::start_with(Kind::Gitea, &files, Settings { repo: &repo, ..Settings::default() }).await;
    let pair = Pair { world, cloud, engine, home: TempDir::new().unwrap() };
    let example = example();
    let text = |name: &str| example.iter().find(|(own, _)| own == name).unwrap().1.as_str();

    let all = ["preview/app", "preview/network", "prod/app", "prod/dns", "prod/network"];
    let pull = pair.open("first", &borrowed(&example), &all).await;
    has(&pull.planned().await, &["`prod/app` · planned with mocks", "mock-network", "· 3 to create"]);
    has(
        &pull.ask(&format!("furrow apply {}", pull.new_id().await)).await,
        &["Applied a part", "Not applied: `prod/dns`"],
    );
    pull.apply().await;
    lacks(&pull.planned().await, &["mock"]);
    pair.compare_and_merge(&pull, "first", "prod preview").await;
    assert_eq!(pair.states("furrow/").len(), all.len());

    let shared = text("common/app.hcl").replace("inputs = {", "inputs = {\n  size = \"medium\"");
    let pull = pair.open("shared", &[("common/app.hcl", &shared)], &["preview/app", "prod/app"]).await;
    pull.apply().await;
    pair.compare_and_merge(&pull, "shared", "preview").await;

    let network = text("prod/network/terragrunt.hcl").replace("/24", "/25");
    let pull = pair.open("upstream", &[("prod/network/terragrunt.hcl", &network)], &["prod/network"]).await;
    pull.apply().await;
    pull.report_says("it takes outputs from").await;
    pull.apply().await;
    pair.compare_and_merge(&pull, "upstream", "prod").await;
    assert_eq!(pair.cloud.objects("furrow/prod/network").len(), 1);
    let network = pair.cloud.objects("furrow/prod/network").into_iter().next().unwrap().1;
    has(str::from_utf8(&pair.cloud.lock().states["furrow/prod/app"]).unwrap(), &[&network]);

    pair.by_hand("main", "cd prod/dns; terragrunt run -- destroy -auto-approve").await;
    let pull = pair.open("deleted", &[("prod/dns", DELETE)], &["prod/dns"]).await;
    pull.apply().await;
    assert_eq!(pair.states("furrow/"), pair.states("bare/"));
    assert_eq!(pair.states("furrow/").len(), all.len() - 1);
}

#[tokio::test]
async fn on_opentofu() {
    compare("tofu").await;
}

#[tokio::test]
async fn on_terraform() {
    compare("terraform").await;
}
