use super::*;
use crate::config::ScanSettings;

const ROOTS: [&str; 6] = ["accounts/$(id)", "accounts/blue", "accounts/green", "teams/eu/web/infra", "v[1]", "x/blue"];
const FILES: [&str; 10] = [
    "x/blue/a.auto.tfvars",
    "x/blue/common.tfvars",
    "x/blue/prod.tfvars",
    "x/blue/terraform.tfvars",
    "accounts/blue/envs/dev.tfvars",
    "accounts/blue/envs/eu.prod.tfvars",
    "accounts/green/envs/a b.tfvars",
    "accounts/green/envs/dev.tfvars",
    "vars/qa/blue.tfvars",
    "vars/qa/infra.tfvars",
];

fn list_in(roots: Vec<&str>, items: &str) -> Result<Listing, ConfigError> {
    let files_matching = |glob: &str| {
        let glob = fields::glob(glob, false).unwrap();
        FILES.iter().filter(|path| paths::ancestors(path).any(|it| glob.is_match(it))).map(|it| (*it).into()).collect()
    };
    let settings = &ScanSettings::default();
    let layout = Layout {
        modules: roots.clone(),
        roots,
        has_file: &|_| true,
        files_matching: &files_matching,
        settings,
        is_servers_file: false,
        units: [].into(),
    };
    let text = format!("projects:\n{items}\n");
    Projects::read(&File::decode("furrow.yaml", text.as_bytes(), PROJECTS_FILE_LIMIT)?)?.list(&layout)
}

fn list(items: &str) -> Result<Listing, ConfigError> {
    list_in(ROOTS.to_vec(), items)
}

#[test]
fn a_pattern_gives_a_project_for_each_root_and_item() {
    for (item, names) in [
        ("dir: 'accounts/*', except: '*/$*'", "accounts/blue, accounts/green"),
        ("dir: './{accounts,x}/bl*/'", "accounts/blue, x/blue"),
        ("dir: '**', except: [accounts, 'v[1]', x]", "teams/eu/web/infra"),
        ("dir: 'teams/*/*/infra', name: '{2}-{1}'", "web-eu"),
        ("dir: 'v[1]'", "v[1]"),
        ("dir: x/blue, for_each: [007, 1.10, no]", "x/blue/007, x/blue/1.10, x/blue/no"),
        ("dir: x/blue, for_each: dev", "x/blue/dev"),
        ("dir: 'accounts/{each}', for_each: [green, blue]", "accounts/green, accounts/blue"),
        ("dir: 'accounts/b*', for_each: 'envs/{each}.tfvars', name: '{basename}-{ each }'", "blue-dev, blue-eu.prod"),
        ("dir: '*/*', for_each: '../../*/{each}/{basename}.tfvars'", "accounts/blue/qa, x/blue/qa"),
        ("dir: x/blue, for_each: '{each}.tfvars', var_files: [./common.tfvars, '{each}.tfvars']", "x/blue/prod"),
        ("dir: x/blue, for_each: 'vars/{each}'", "x/blue/qa"),
        ("dir: x/blue, for_each: {dev: {id: 012}}, name: '{each}-{each.id}'", "dev-012"),
    ] {
        let listing = list(&format!("- {{{item}}}")).unwrap();
        assert_eq!(Vec::from_iter(listing.entries.iter().map(|entry| entry.name.as_str())).join(", "), names, "{item}");
        assert!(listing.warnings.is_empty() && listing.entries.iter().all(|entry| entry.fault.is_none()), "{item}");
    }
}

#[test]
fn placeholders_work_in_every_value() {
    let pattern = r#"
- {dir: x/blue, for_each: [dev], name: "net-{each}"}
- dir: accounts/bl*
  for_each: [dev]
  name: "{basename}-{each}"
  workspace: "{each}"
  engine: "tofu-{each}"
  branch: "release/{each}"
  var_files: "envs/{each}.tfvars"
  backend_config: {key: "{dir}/{each}.tfstate"}
  watch: "apps/{basename}/*.{js,ts}"
  depends_on: "net-{each}"
  inputs: {vpc: "net-{each}.id"}
  vars: {stage: "{each}", text: "${dir} {{each}}", size: 1.10}
  env: {AWS_PROFILE: "{basename}"}
  appliers: "acme/{basename}"
  policies: "policy/{each}"
  steps: {before_plan: "./check {dir} ${each} | awk '{print}'"}"#;
    let spelt_out = r#"
- {dir: x/blue, name: net-dev}
- dir: accounts/blue
  name: blue-dev
  workspace: dev
  engine: tofu-dev
  branch: release/dev
  var_files: envs/dev.tfvars
  backend_config: key=accounts/blue/dev.tfstate
  watch: "apps/blue/*.{js,ts}"
  inputs: {vpc: net-dev.id}
  vars: {stage: dev, text: "${dir} {{each}}", size: "1.10"}
  env: {AWS_PROFILE: blue}
  appliers: acme/blue
  policies: policy/dev
  steps: {before_plan: "./check accounts/blue ${each} | awk '{print}'"}"#;
    let (listing, expected) = (list(pattern).unwrap(), list(spelt_out).unwrap().entries.remove(1));
    assert_eq!(listing.entries[1], Entry { is_from_pattern: true, ..expected });
    assert_eq!(listing.pattern_policies, ["policy"]);
}

#[test]
fn an_item_without_a_pattern_wins_and_no_project_depends_on_itself() {
    let items = "- {dir: 'accounts/[bg]*', depends_on: accounts/blue}\n- {dir: accounts/green, workspace: own}";
    let [blue, green] = list(items).unwrap().entries.try_into().unwrap();
    assert_eq!((blue.depends_on.len(), blue.fault, green.workspace.as_str()), (0, None, "own"));
}

#[test]
fn each_fault_has_its_cause_and_a_remedy_and_spares_the_other_projects() {
    let faults = [
        "- dir: 'acounts/*'",
        "- dir: 'teams/*'",
        "- {dir: 'teams/**', for_each: 'env/{each}.tfvars'}",
        "- dir: 'accounts/*'\n- dir: '*/green'",
        "- {dir: '*/*', name: '{basename}'}",
        "- {dir: 'accounts/*', for_each: 'envs/{each}.tfvars', workspace: '{each}'}",
        "- {dir: 'accounts/*', steps: {before_plan: 'echo {basename}'}}",
        "- {dir: x/blue, for_each: [a, b], depends_on: 'net-{each}'}\n- {dir: n, name: net-a}",
        "- {dir: '*/blue', name: '{1}', depends_on: [x, accounts]}",
        "- {dir: 'accounts/*', name: '{basname}'}",
        "- {dir: 'accounts/*', vars: {a: '{region}'}}",
        "- {dir: 'accounts/*', steps: {after_plan: 'echo {eac}'}, for_each: [a]}",
        "- {dir: a, var_files: '{each}.tfvars'}",
        "- {dir: 'a/*', name: '{2}'}",
        "- {dir: a, for_each: 'envs/*.tfvars'}",
        "- {dir: a, for_each: [b, b]}",
        "- {dir: a, except: b}",
        "- {dir: 'a/[', except: b}",
        "- {dir: a, env: {LD_PRELOAD: ./x.so}}",
        "- {dir: a, env: {TF_WORKSPACE: prod}}",
        "- {dir: a, env: {TF_CLI_ARGS_plan: -parallelism=3 -target=a.b}}",
    ]
    .map(|items| match list(items) {
        Err(error) => error.to_string(),
        Ok(Listing { entries, warnings, .. }) => {
            let sound = entries.iter().filter(|entry| entry.fault.is_none()).count();
            let faults = BTreeSet::from_iter(entries.into_iter().filter_map(|entry| entry.fault));
            format!("{} ({sound} sound)", Vec::from_iter(faults.into_iter().chain(warnings)).join(" "))
        }
    });
    insta::assert_snapshot!(faults.join("\n"), @r"
    furrow.yaml, line 2: the pattern `acounts/*` matches no root module; did you mean `accounts` for `acounts`? (0 sound)
    furrow.yaml, line 2: the pattern `teams/*` matches no root module; it starts at the repository's root, and only `**` matches a slash (0 sound)
    furrow.yaml, line 2: `for_each` matches no file as `env/{each}.tfvars` in `teams/**`; the path starts at the project's directory (0 sound)
    `furrow.yaml`, line 3: this pattern and the one on line 2 both claim `accounts/green`; add it to the `except` of one. (2 sound)
    `furrow.yaml`, line 2: two projects are named `blue`; put `{dir}` or `{each}` in the pattern's `name`. (2 sound)
    `furrow.yaml`, line 2: `workspace` must start with a letter or digit, and contain only letters, digits, `-`, `_`, `.` and `{pr}`. (3 sound)
    `furrow.yaml`, line 2: `{basename}` is `$(id)`, which the shell of a step could misread; rename it, or use `$FURROW_DIR` there. (2 sound)
    `furrow.yaml`, line 2: `depends_on` names `net-b`, which is not a project; did you mean `net-a`? (2 sound)
    `furrow.yaml`, line 2: `depends_on` has a cycle: accounts → x → accounts; remove one dependency. (1 sound)
    furrow.yaml, line 2: `name` has the unknown placeholder `{basname}`; did you mean `basename`?
    furrow.yaml, line 2: `vars` has the unknown placeholder `{region}`; use one of: `{1}`, `{basename}`, `{dir}`
    furrow.yaml, line 2: `steps` has the unknown placeholder `{eac}`; did you mean `each`?
    furrow.yaml, line 2: `var_files` has the unknown placeholder `{each}`; it needs a `for_each`, and in `dir` one that is a list
    furrow.yaml, line 2: `name` has the unknown placeholder `{2}`; a number stands for a `*` in `dir`, counted from 1
    furrow.yaml, line 2: `for_each` is a list, or a path with `{each}` in it once, such as `envs/{each}.tfvars`
    furrow.yaml, line 2: `for_each` has an item twice; remove one
    furrow.yaml, line 2: `except` needs a `dir` with a wildcard; remove it
    furrow.yaml, line 2: error parsing glob 'a/[': unclosed character class; missing ']'; correct the pattern
    furrow.yaml, line 2: `env` cannot set `LD_PRELOAD`, which only the server file can; remove it
    furrow.yaml, line 2: `env` cannot set `TF_WORKSPACE`; use the key `workspace`
    furrow.yaml, line 2: `TF_CLI_ARGS_plan` in `env` cannot pass `-target`; remove it
    ");
}

#[test]
fn a_pattern_may_give_ten_thousand_projects_and_no_more() {
    let roots = Vec::from_iter((0..100).map(|number| format!("a/{number:03}")));
    let list = |each: usize| {
        let items = Vec::from_iter((0..each).map(|number| number.to_string())).join(",");
        list_in(roots.iter().map(String::as_str).collect(), &format!("- {{dir: 'a/*', for_each: [{items}]}}"))
    };
    assert_eq!(list(100).unwrap().entries.len(), 10_000);
    assert_eq!(list(100_000).unwrap_err().message, "the patterns give over 10000 projects; narrow this one");
}
