//! A project on the real engine, with no service around it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::process::{Command, Output};

use serde_json::{Value as Json, json};
use tempfile::TempDir;

use crate::findings::source::Layout;
use crate::findings::{self, EngineOutput, Evidence, Source, Trial};
use crate::model::{Analysis, Engine, FileEdit, PlanOperation};
use crate::plan::Secrets;

pub type Files = BTreeMap<String, String>;

const SHOW: &[&str] = &["show", "-json", "plan"];
const GRAPH: &[&str] = &["graph", "-plan=plan"];

pub struct Project {
    engine: Engine,
    state: Vec<u8>,
    /// What the base branch has.
    base: Option<Files>,
    pub operation: PlanOperation,
}

/// What an apply did.
pub struct Applied {
    /// Each action as it began, such as `delete terraform_data.vm[2]`.
    pub actions: Vec<String>,
    /// The old addresses of the objects whose ids the state no longer has.
    pub lost: BTreeSet<String>,
}

struct Checkout {
    engine: Engine,
    dir: TempDir,
}

impl Checkout {
    fn written(engine: Engine, files: &Files, state: &[u8]) -> Self {
        let checkout = Self { engine, dir: TempDir::with_prefix("furrow-test-").unwrap() };
        let state = (!state.is_empty()).then_some(("terraform.tfstate", state));
        for (path, content) in files.iter().map(|(path, text)| (path.as_str(), text.as_bytes())).chain(state) {
            let path = checkout.dir.path().join(path);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, content).unwrap();
        }
        checkout
    }

    /// Only modules call for an `init`, since the provider is built in.
    fn ready(engine: Engine, files: &Files, state: &[u8]) -> Self {
        let checkout = Self::written(engine, files, state);
        if files.keys().any(|path| path.contains('/')) {
            checkout.run(&["init"]);
        }
        checkout
    }

    fn run(&self, args: &[&str]) -> Output {
        let mut command = Command::new(self.engine.to_string());
        command.args(args).current_dir(self.dir.path()).env("CHECKPOINT_DISABLE", "1").env("TF_INPUT", "0");
        command.env_remove("TF_CLI_CONFIG_FILE").output().expect("the engine is on PATH")
    }

    fn output(&self, args: &[&str]) -> Option<Vec<u8>> {
        Some(self.run(args)).filter(|output| output.status.success()).map(|output| output.stdout)
    }
}

impl Project {
    /// A project whose base branch has these files, applied.
    pub fn deployed(engine: Engine, base: &Files) -> Self {
        let operation = json!({
            "purpose": "proposal", "destroy": false, "targets": [], "replaces": [], "basis": "", "generation": "",
        });
        let mut project =
            Self { engine, state: Vec::new(), base: None, operation: serde_json::from_value(operation).unwrap() };
        project.apply(base);
        Self { base: Some(base.clone()), ..project }
    }

    pub fn apply(&mut self, files: &Files) -> Applied {
        self.change_state(files, &["apply", "-json", "-auto-approve"])
    }

    pub fn change_state(&mut self, files: &Files, args: &[&str]) -> Applied {
        let checkout = Checkout::ready(self.engine, files, &self.state);
        let output = checkout.run(args);
        assert!(output.status.success(), "{output:?}");
        let old_ids = ids(&self.state);
        self.state = std::fs::read(checkout.dir.path().join("terraform.tfstate")).unwrap();
        let new_ids = ids(&self.state);
        let events = output.stdout.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok());
        let action =
            |event: Json| format!("{} {}", text(&event["hook"]["action"]), text(&event["hook"]["resource"]["addr"]));
        Applied {
            actions: events.filter(|event: &Json| event["type"] == "apply_start").map(action).collect(),
            lost: old_ids.into_iter().filter(|(id, _)| !new_ids.contains_key(id)).map(|(_, address)| address).collect(),
        }
    }

    /// What applying these files would do. The state stays as it is.
    pub fn rehearse(&mut self, files: &Files) -> Applied {
        let state = self.state.clone();
        let applied = self.apply(files);
        self.state = state;
        applied
    }

    pub fn is_formatted(&self, files: &Files) -> bool {
        Checkout::written(self.engine, files, &[]).run(&["fmt", "-check", "-recursive"]).status.success()
    }

    fn plan(&self, files: &Files, state: &[u8], refresh: bool) -> (Checkout, Vec<u8>) {
        let checkout = Checkout::ready(self.engine, files, state);
        let targets = self.operation.targets.iter().map(|target| format!("-target={target}"));
        let flags: Vec<_> =
            targets.chain([format!("-destroy={}", self.operation.destroy), format!("-refresh={refresh}")]).collect();
        let args: Vec<_> = ["plan", "-json", "-out=plan"].into_iter().chain(flags.iter().map(String::as_str)).collect();
        let events = checkout.run(&args).stdout;
        (checkout, events)
    }

    /// The checkout that holds the saved plan, and the evidence for that plan.
    fn evidence(&self, files: &Files) -> (Checkout, Evidence) {
        let (saved, events) = self.plan(files, &self.state, true);
        let has_failed = !errors(&events).is_empty();
        let observed = EngineOutput {
            events,
            plan: saved.output(SHOW),
            graph: None,
            state: has_failed.then(|| self.state.clone()),
        };
        let mut evidence = Evidence::read(&observed, &Secrets::default(), self.operation.clone(), self.engine);
        if evidence.needs_sources() {
            evidence.source = Some(source(self.engine, files));
            evidence.before = self.base.as_ref().map(|base| source(self.engine, base));
        }
        (saved, evidence)
    }

    /// The analysis in the report as it is first posted.
    pub fn inspect(&self, files: &Files) -> Analysis {
        findings::inspect(&self.evidence(files).1)
    }

    /// The analysis in the report as it is first posted, and the one after any proof.
    pub fn review(&self, files: &Files) -> [Analysis; 2] {
        let (saved, evidence) = self.evidence(files);
        let first = findings::inspect(&evidence);
        let mut bench = |trial: &Trial| match *trial {
            Trial::Again | Trial::State | Trial::PlanFromNothing { .. } => unreachable!("only the service asks for it"),
            Trial::Plan { edits, refresh } => {
                let (checkout, events) = self.plan(&edited(files, edits), &self.state, refresh);
                // For the message of a failing test.
                errors(&events).iter().for_each(|line| eprintln!("{line}"));
                EngineOutput { plan: checkout.output(SHOW), ..EngineOutput::default() }
            }
            Trial::Graph => {
                EngineOutput { graph: saved.output(GRAPH), state: Some(self.state.clone()), ..EngineOutput::default() }
            }
            Trial::GraphOnState { edits, state } => EngineOutput {
                graph: self.plan(&edited(files, edits), state, false).0.output(GRAPH),
                ..EngineOutput::default()
            },
        };
        let last = if first.needs_proof { findings::prove(&evidence, &mut bench).unwrap() } else { first.clone() };
        [first, last]
    }
}

pub fn source(engine: Engine, files: &Files) -> Source {
    let mut archive = tar::Builder::new(Vec::new());
    for (path, text) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(text.len() as u64);
        archive.append_data(&mut header, path, text.as_bytes()).unwrap();
    }
    let layout = Layout { root: String::new(), engine, var_files: Vec::new() };
    Source::unpack(std::io::Cursor::new(archive.into_inner().unwrap()), layout).unwrap()
}

fn errors(events: &[u8]) -> Vec<String> {
    let lines = String::from_utf8_lossy(events);
    lines.lines().filter(|line| line.contains(r#""severity":"error""#)).map(str::to_owned).collect()
}

fn text(value: &Json) -> &str {
    value.as_str().unwrap_or_default()
}

/// Each object's address, by its id.
fn ids(state: &[u8]) -> BTreeMap<String, String> {
    let state: Json = serde_json::from_slice(state).unwrap_or_default();
    let mut ids = BTreeMap::new();
    for resource in state["resources"].as_array().into_iter().flatten() {
        for instance in resource["instances"].as_array().unwrap() {
            let key = instance.get("index_key").map(|key| format!("[{key}]")).unwrap_or_default();
            let address = format!("{}.{}{key}", text(&resource["module"]), text(&resource["name"]));
            ids.insert(text(&instance["attributes"]["id"]).to_owned(), address.trim_start_matches('.').to_owned());
        }
    }
    ids
}

pub fn edited(files: &Files, edits: &[FileEdit]) -> Files {
    let mut files = files.clone();
    for edit in edits {
        assert_eq!(files.remove(&edit.path), edit.before, "{}", edit.path);
        files.extend(edit.after.clone().map(|text| (edit.path.clone(), text)));
    }
    files
}

/// The files with the fix of the first finding.
#[track_caller]
pub fn fixed(files: &Files, analysis: &Analysis) -> Files {
    let fix = analysis.findings.first().and_then(|finding| finding.fix.as_ref());
    edited(files, &fix.unwrap_or_else(|| panic!("no fix in:\n{}", super::comment(analysis))).edits)
}

pub fn files_in(top: &Path) -> Files {
    let (mut files, mut pending) = (Files::new(), vec![top.to_owned()]);
    while let Some(path) = pending.pop() {
        if path.is_dir() {
            pending.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
        } else {
            let name = path.strip_prefix(top).unwrap().display().to_string();
            files.insert(name, std::fs::read_to_string(path).unwrap());
        }
    }
    files
}
