//! Takes one layout through the bare engine in a real clone, and then through furrow, and compares the two.
//!
//! `FURROW_TEST_ENGINE` names a program to use for every layout. If that engine cannot plan one, furrow must fail too.

use std::path::PathBuf;
use std::process::Stdio;

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::Command;

use super::s3::S3;
use crate::hosts::Kind;
use crate::runs::on_path;
use crate::world::{Cloud, Postgres, Pull, Settings, World};

/// Its scripts run at the top of a clone. In them and in its settings, `@HTTP@`, `@S3@` and `@PG@` are empty backends,
/// and `@ORG@` is the URL of the repository's owner, who also has the private repositories `library` and `inner`.
#[derive(Default)]
pub struct Layout {
    /// What is committed to `main` at first, and applied by the bare engine if the state is to exist already.
    pub main: &'static str,
    pub exists: bool,
    /// What the pull request commits.
    pub branch: &'static str,
    /// What is committed to `main` after that.
    pub later: &'static str,
    pub dir: Option<&'static str>,
    pub engine: Option<&'static str>,
    pub workspace: Option<&'static str>,
    pub var_files: &'static [&'static str],
    pub backend_config: &'static [&'static str],
    pub before_plan: Option<&'static str>,
    pub after_plan: Option<&'static str>,
    pub env: &'static [(&'static str, &'static str)],
}

/// What a layout's scripts may call, besides the usual tools.
const HELPERS: &str = r#"
put() { mkdir -p "$(dirname "$1")"; printf '%s\n' "$2" >> "$1"; }
value() { put "$1" "resource \"terraform_data\" \"$2\" { input = $3 }"; }
at_apply() { put "$1" "resource \"terraform_data\" \"$2\" {
  provisioner \"local-exec\" { command = \"$3\" }
}"; }
backend() { put "$1" "terraform {
  backend \"$2\" {
    $3
  }
}"; }
s3() { backend "$1" s3 "bucket = \"states\"
    force_path_style = true
    $2"; }
publish() { git add --all --force; git commit --quiet --allow-empty -m "$1"; git push --quiet origin "HEAD:$1"; }
in_repo() { git clone --quiet "@ORG@/$1.git" "$HOME/$1"; (cd "$HOME/$1"; eval "$2"; publish main); }
"#;

struct Bench {
    layout: Layout,
    engine: PathBuf,
    home: TempDir,
    cloud: Cloud,
    s3: S3,
    database: String,
    owner: String,
}

pub async fn compare(layout: Layout) {
    let chosen = std::env::var_os("FURROW_TEST_ENGINE").map(PathBuf::from);
    let engine = chosen.clone().unwrap_or_else(|| on_path(layout.engine.unwrap_or("tofu")));
    let database = match format!("{} {} {:?}", layout.main, layout.branch, layout.env).contains("@PG@") {
        true => Postgres::shared().await.admin_url(&Postgres::shared().await.database().await),
        false => String::new(),
    };
    let (home, cloud, s3) = (TempDir::new().unwrap(), Cloud::start().await, S3::start().await);
    let mut bench = Bench { layout, engine, home, cloud, s3, database, owner: String::new() };
    let world = bench.world().await;

    bench.seed().await;
    let expected = match bench.bare_run("branch").await {
        Ok(expected) => Some(expected),
        Err(error) if chosen.is_some() && !bench.home.path().join("plan.json").exists() => {
            eprintln!("This engine cannot plan the layout: {error}");
            None
        }
        Err(error) => panic!("the bare engine failed: {error}"),
    };
    bench.seed().await;

    world.restart().await;
    let number = world.host.open_pull("branch", "main").await;
    let pull = Pull::new(&world, number, "branch", world.host.head(number).await);
    let report = pull.planned().await;
    let Some(state) = expected else { return pull.status_becomes("furrow/plan", "failure").await };
    let plan = world.succeeds(&format!("render {}", bench.home.path().join("plan.json").display())).await;
    assert!(!diffs(&plan).is_empty(), "the layout changes nothing");
    assert_eq!(diffs(&report), diffs(&plan), "{report}");

    pull.apply().await;
    let applied = match report.contains("stored on the furrow server") {
        true => world.succeeds("envs exec project -- state pull").await,
        false => bench.in_clone("$ENGINE state pull").await.unwrap(),
    };
    assert_eq!(contents(&applied), contents(&state));
    assert_eq!(bench.is_local(), report.contains("stored on the furrow server"));
}

impl Bench {
    fn fill(&self, text: &str) -> String {
        let http = self.cloud.state_url("");
        let names = [
            ("@HTTP@", http.trim_end_matches('/')),
            ("@S3@", &self.s3.url),
            ("@PG@", &self.database),
            ("@ORG@", &self.owner),
        ];
        names.iter().fold(text.to_owned(), |text, (name, value)| text.replace(name, value))
    }

    fn variables(&self) -> Vec<(String, String)> {
        let own = self.layout.env.iter().map(|(name, value)| ((*name).to_owned(), self.fill(value)));
        self.s3.variables().into_iter().chain(own).collect()
    }

    /// The forge with the layout's commits, and a furrow that has not started.
    async fn world(&mut self) -> World {
        let layout = &self.layout;
        let steps = json!({ "before_plan": Vec::from_iter(layout.before_plan), "after_plan": Vec::from_iter(layout.after_plan) });
        let entry = json!({
            "name": "project", "dir": layout.dir.unwrap_or("app"), "workspace": layout.workspace.unwrap_or("default"),
            "var_files": layout.var_files, "backend_config": layout.backend_config, "steps": steps, "engine": "own",
        });
        let projects = self.fill(&json!({ "projects": [entry] }).to_string());
        let variables: String = self.variables().iter().map(|(name, value)| format!("{name} = {value:?}\n")).collect();
        let server = format!("engines = {{ own = {:?} }}", self.engine);
        let repo = format!("allow_steps = true\n[[repo.credentials]]\n[repo.credentials.env]\n{variables}");
        let settings = Settings { server: &server, repo: &repo, env: &[] };
        let world = World::before_first_start(Kind::Gitea, &[("furrow.yaml", &projects)], settings).await;

        let scripts = [layout.main, layout.branch, layout.later].concat();
        for name in ["library", "inner"].into_iter().filter(|name| scripts.contains(&format!("in_repo {name}"))) {
            world.host.add_repository(name, &[("README.md", name)]).await;
        }
        let (url, login) = (format!("{}/{}.git", world.host.url(), world.host.repo_path()), world.host.clone_url());
        self.owner = url.rsplit_once('/').unwrap().0.to_owned();
        let settings = format!(
            "[user]\nname = dev\nemail = dev@example.test\n[url \"{}/\"]\ninsteadOf = {}/\n[lfs]\nlocksverify = false\n",
            login.rsplit_once('/').unwrap().0,
            self.owner
        );
        std::fs::write(self.home.path().join(".gitconfig"), settings).unwrap();
        let Layout { main, branch, later, .. } = self.layout;
        let script = format!(
            "git lfs install --skip-repo; git clone --quiet {url} source; cd source\n{main}\npublish main\n\
             git checkout --quiet -b branch\n{branch}\npublish branch"
        );
        self.shell(&script).await.unwrap();
        if !later.is_empty() {
            self.shell(&format!("cd source; git checkout --quiet main\n{later}\npublish main")).await.unwrap();
        }
        world.host.push_arrives("branch").await;
        world
    }

    /// Puts the backends as they are before the pull request.
    async fn seed(&self) {
        self.cloud.lock().states.clear();
        self.s3.objects.lock().unwrap().clear();
        if let Some((_, name)) = self.database.split('?').next().unwrap().rsplit_once('/') {
            let drop = "DROP SCHEMA IF EXISTS terraform_remote_state, elsewhere CASCADE";
            Postgres::shared().await.execute(name, drop).await;
        }
        if self.layout.exists {
            self.shell("rm -rf first; mkdir first; mv clone plan.json first || true").await.unwrap();
            self.bare_run("main").await.ok();
            self.shell("rm -rf clone plan.json; mv first/* . || true").await.unwrap();
        }
    }

    /// Clones, plans and applies a branch as a person would. Returns the state.
    async fn bare_run(&self, branch: &str) -> Result<String, String> {
        let Layout { var_files, backend_config, workspace, before_plan, after_plan, .. } = self.layout;
        let merge = if self.layout.later.is_empty() { "" } else { "git merge --quiet --no-edit origin/main" };
        let url = "$(git -C source config remote.origin.url)";
        self.shell(&format!("git clone --quiet --recurse-submodules --branch {branch} {url} clone; cd clone; {merge}"))
            .await?;
        // Every version loads these for every command.
        let loaded = var_files.iter().enumerate().map(|(index, file)| {
            format!("cp {file} zz{index}.auto.tfvars{}\n", if file.ends_with(".json") { ".json" } else { "" })
        });
        let options: String = backend_config.iter().map(|item| format!(" '-backend-config={item}'")).collect();
        let script = format!(
            "{}\n{{\n({})\n$ENGINE init{options}\n{}\n$ENGINE plan -out=$HOME/plan.bin\n\
             $ENGINE show -json $HOME/plan.bin > $HOME/shown; mv $HOME/shown $HOME/plan.json\n({})\n\
             $ENGINE apply $HOME/plan.bin\n}} >&2\n$ENGINE state pull",
            loaded.collect::<String>(),
            before_plan.unwrap_or(":"),
            workspace.map(|name| format!("$ENGINE workspace select -or-create {name}")).unwrap_or_default(),
            after_plan.unwrap_or(":"),
        );
        self.in_clone(&script).await
    }

    fn is_local(&self) -> bool {
        let dir = self.home.path().join("clone").join(self.layout.dir.unwrap_or("app"));
        dir.join("terraform.tfstate").exists() || dir.join("terraform.tfstate.d").exists()
    }

    async fn in_clone(&self, script: &str) -> Result<String, String> {
        self.shell(&format!("cd clone/{}\n{script}", self.layout.dir.unwrap_or("app"))).await
    }

    async fn shell(&self, script: &str) -> Result<String, String> {
        let mut shell = Command::new("bash");
        shell
            .args(["-ec", &self.fill(&format!("{HELPERS}{script}"))])
            .current_dir(self.home.path())
            .stdin(Stdio::null());
        shell.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", self.home.path());
        shell.envs(["ENGINE", "FURROW_ENGINE"].map(|name| (name, &self.engine))).envs(self.variables());
        shell.envs([
            ("CHECKPOINT_DISABLE", "1"),
            ("TF_INPUT", "0"),
            ("GIT_CONFIG_NOSYSTEM", "1"),
            ("GIT_TERMINAL_PROMPT", "0"),
        ]);
        let output = shell.output().await.unwrap();
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
    }
}

/// The lines of a report's diffs, without those of ids, which are random.
fn diffs(report: &str) -> Vec<&str> {
    let blocks = report.split("```diff\n").skip(1).filter_map(|rest| rest.split("\n```").next());
    blocks
        .flat_map(str::lines)
        .filter(|line| !line.trim_start_matches([' ', '-', '!', '~']).starts_with("id "))
        .collect()
}

/// A state's resources and outputs, without their ids.
fn contents(state: &str) -> Value {
    let mut state: Value = serde_json::from_str(state).unwrap();
    for resource in state["resources"].as_array_mut().unwrap() {
        resource["instances"].as_array_mut().unwrap().iter_mut().for_each(|it| it["attributes"]["id"] = Value::Null);
    }
    json!([state["resources"], state["outputs"]])
}
