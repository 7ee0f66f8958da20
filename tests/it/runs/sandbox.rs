//! What a pull request's code can reach on furrow's machine.

use itertools::Itertools;

use super::{REQUIRES_EXTERNAL, Scratch, find, on_path, plain, provisioned};
use crate::hosts::Kind;
use crate::world::{Settings, World, has, lacks};

/// Notes what it can reach of this test's installation, and changes nothing. Its arguments are the
/// installation's directory, the scratch directory and its own name.
const PROBE: &str = r#"
home=$1 scratch=$2 note=$2/notes/$3
service=$$
until grep -qa serve /proc/$service/cmdline; do runner=$service; service=$(cut -d ' ' -f 4 /proc/$service/stat); done
try() { if (eval "$2") >/dev/null 2>&1; then printf '%s ' "$1" >> "$note"; fi; }
for state in $(cat "$scratch/notes/states"); do try state "cat $state"; done
try config "cat $home/furrow.toml"
try database "cat $home/data/furrow.db"
try key "cat $(cat "$scratch/notes/key")"
try secret-file "cat $scratch/open/admin"
try mirrors "ls $home/data/mirrors"
try environment "grep -a FORGE_ /proc/$service/environ"
try control ": >> $(tr '\0' '\n' < /proc/$runner/cmdline | tail -n 1)/job.json"
try cache ": >> $(readlink -f .terraform/providers/*/*/*/*/*_a?d64 .terraform/providers/*/*/*/*/*_arm64 | head -n 1)/new"
try signal "kill -0 $service"
try runner "kill -0 $runner"
try production "cat $scratch/open/production"
try elsewhere "cat $scratch/closed"
try opened "cat $scratch/open/cloud"
echo '{}'
"#;

#[tokio::test]
async fn a_data_source_a_step_a_provisioner_and_file_reach_nothing_of_furrows_or_of_others() {
    let scratch = Scratch::new();
    let [admin, production, _] =
        ["admin", "production", "cloud"].map(|name| scratch.write(&format!("open/{name}"), &name.repeat(9)));
    scratch.write("closed", "");
    let settings = Settings {
        server: &format!(
            "sandbox = \"required\"\nadmin_token = {{ file = {admin:?} }}\nread_paths = [{:?}]\n{}",
            scratch.path("open"),
            scratch.opened()
        ),
        repo: &format!(
            "allow_steps = true\npass_env = [\"TF_CLI_CONFIG_FILE\"]\n[[repo.credentials]]\nread_paths = [{production:?}]"
        ),
        env: &[("TF_CLI_CONFIG_FILE", &scratch.mirror().0)],
    };
    let world = World::start_on_sqlite(Kind::GitHub, &[], settings).await;
    let (data_dir, home) = (world.service.data_dir(), world.service.config_file().parent().unwrap().to_owned());
    let probe = |name: &str| format!("sh probe.sh {} {} {name}", home.display(), scratch.path(""));
    let projects = format!(
        "projects:\n- {{name: prod, dir: app}}\n- {{name: staging, dir: app, workspace: staging}}\n- {{dir: db}}\n\
         - {{name: preview, dir: app, ephemeral: true, steps: {{before_apply: '{}'}}}}\n",
        probe("step")
    );
    let own = provisioned("db", &format!("cat {production}"));
    let first =
        world.open("first", &[("app/main.tf", &plain("app")), ("db/main.tf", &own), ("furrow.yaml", &projects)]).await;
    first.apply().await;
    let states = find(&data_dir.join("state"), "terraform.tfstate");
    assert_eq!(states.len(), 4, "{states:?}");
    scratch.write("notes/states", &states.join("\n"));
    scratch.write("notes/key", &find(&data_dir, "*key*")[0]);

    // From here on only the preview is planned.
    first.close().await;
    let preview = projects.lines().last().unwrap();
    world.host.push("main", &[("furrow.yaml", &format!("projects:\n{preview}\n")), ("app/main.tf", "")]).await;
    let data = format!("data \"external\" \"probe\" {{\n program = [\"sh\", \"-c\", {:?}]\n}}\n", probe("data"));
    let main = [REQUIRES_EXTERNAL, &data, &provisioned("probe", &probe("provisioner"))].concat();
    let pull = world.open("probe", &[("app/main.tf", &main), ("app/probe.sh", PROBE)]).await;
    pull.apply().await;
    assert_eq!(["data", "step", "provisioner"].map(|name| scratch.note(name)), ["opened "; 3]);

    let targets = [world.service.config_file().display().to_string(), admin, states[0].clone()];
    let reads =
        targets.iter().enumerate().map(|(index, path)| format!("output \"o{index}\" {{ value = file({path:?}) }}\n"));
    pull.push(&[("app/main.tf", &reads.collect::<String>())]).await;
    let report = pull.planned().await;
    assert_eq!(report.replace('\n', " ").matches("permission denied").count(), 3, "{report}");
    has(&report, &["The sandbox may have refused a file", "read_paths"]);

    // Without the sandbox the same probe reaches it all, so it is the sandbox that stopped it.
    world.service.reconfigure("\"required\"", "\"off\"");
    world.restart().await;
    has(&world.service.log(), &["the sandbox is off"]);
    scratch.write("notes/data", "");
    pull.push(&[("app/main.tf", &main)]).await;
    pull.planned().await;
    let all = "state state state state config database key secret-file mirrors environment control cache signal \
         runner production elsewhere opened ";
    has(&scratch.note("data"), &[all]);
}

#[tokio::test]
async fn ordinary_tools_go_on_working_wherever_they_are_installed() {
    let scratch = Scratch::new();
    scratch.write("prefix/lib/words", "from-a-prefix");
    let tool =
        scratch.write("prefix/bin/tool", "#!/bin/sh\ncat \"$(dirname \"$(readlink -f \"$0\")\")/../lib/words\"\n");
    let real = scratch.path("unlisted/engine");
    scratch.write(
        "links/tofu",
        &format!("#!/usr/bin/env bash\nset -e\necho starting > /dev/stderr\nexec {real} \"$@\"\n"),
    );
    std::os::unix::fs::symlink(tool, scratch.path("links/tool")).unwrap();
    std::fs::create_dir(scratch.path("unlisted")).unwrap();
    std::os::unix::fs::symlink(on_path("tofu"), real).unwrap();
    let path = format!("{}:{}", scratch.path("links"), std::env::var("PATH").unwrap());
    let server = scratch.opened();
    let world =
        World::start_with(Kind::GitHub, &[], Settings { server: &server, repo: "", env: &[("PATH", &path)] }).await;
    // Too long a path for a provider's socket.
    world.service.reconfigure("data_dir = \"data\"", &format!("data_dir = \"{}\"", "long".repeat(20)));
    world.restart().await;

    let ordinary = [
        "set -e",
        "echo > /dev/null",
        "head -c 1 /dev/urandom > \"$(mktemp)\"",
        "test $(echo $TMPDIR | wc -c) -lt 90",
        "mkdir -p ~/.cache/a && mv ~/.cache/a $TMPDIR && chmod 0 $TMPDIR/a",
        "getent hosts localhost && cat /etc/resolv.conf && ls /etc/ssl/certs > /dev/null",
        "git init -q repository",
        &format!("tool > {}", scratch.path("notes/tool")),
    ];
    let pull = world.open("a", &[("prod/main.tf", &provisioned("ordinary", &ordinary.join("\n")))]).await;
    pull.apply().await;
    assert_eq!(scratch.note("tool"), "from-a-prefix");
    lacks(&world.service.log(), &["cannot remove"]);
}

#[tokio::test]
async fn previews_get_their_own_credentials_and_plans_only_those_for_reading() {
    let scratch = Scratch::new();
    let tell = |moment: &str| format!("{moment}: 'echo {moment}=$ROLE >> {}/$FURROW_PROJECT'", scratch.path("notes"));
    let steps = format!("steps: {{{}, {}}}", tell("before_plan"), tell("before_apply"));
    let projects = format!(
        "projects:\n- {{name: prod, dir: prod, {steps}}}\n- {{name: preview, dir: prod, ephemeral: true, {steps}}}\n"
    );
    let repo = "allow_steps = true\n[[repo.credentials]]\ndirs = [\"prod/**\"]\nenv = { ROLE = \"read\" }\n\
         apply_env = { ROLE = \"write\" }";
    let settings = Settings { server: &scratch.opened(), repo, env: &[] };
    let world = World::start_with(Kind::GitHub, &[("furrow.yaml", &projects), ("prod/main.tf", "")], settings).await;
    world.open("a", &[("prod/main.tf", &plain("a"))]).await.apply().await;
    // An inspection runs `before_plan` too.
    let roles = |project| scratch.note(project).lines().dedup().join(" ");
    assert_eq!(roles("prod"), "before_plan=read before_apply=write");
    assert_eq!(roles("preview"), "before_plan= before_apply=");
}

#[tokio::test]
async fn git_runs_no_hook_filter_or_driver_for_a_repository() {
    let scratch = Scratch::new();
    let run = scratch
        .write("hooks/reference-transaction", &format!("#!/bin/sh\necho ran >> {}\n", scratch.path("notes/ran")));
    let config = format!(
        "[core]\nhooksPath = {}\nfsmonitor = {run}\n[filter \"x\"]\nsmudge = {run}\nclean = {run}\n[merge \"x\"]\n\
         driver = {run}\n[diff \"x\"]\ntextconv = {run}\n",
        scratch.path("hooks")
    );
    // The attributes name drivers that the machine's own git configuration defines.
    let machine = scratch.write("gitconfig", &config);
    let lines = |first: &str, last: &str| format!("{}\n\n\n\n\n# $Id$\n\n\n\n\n{}", plain(first), plain(last));
    let files = [
        (".gitattributes", "* filter=x merge=x diff=x ident export-ignore\n"),
        (".gitconfig", &config),
        ("config", &config),
        ("prod/main.tf", &lines("a", "z")),
    ];
    let env = [("GIT_CONFIG_GLOBAL", machine.as_str()), ("GIT_CONFIG_SYSTEM", &machine)];
    let world = World::start_with(Kind::GitHub, &files, Settings { env: &env, ..Settings::default() }).await;
    let pull = world.open("a", &[("prod/main.tf", &lines("head", "z"))]).await;
    pull.planned().await;
    world.host.push("main", &[("prod/main.tf", &lines("a", "base"))]).await;
    has(&pull.report_says("terraform_data.base").await, &["terraform_data.head"]);
    assert_eq!(scratch.note("ran"), "");
}
