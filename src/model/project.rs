//! Projects: their settings, their files at one commit, and where their state is.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{
    Backend, BlobId, Digest, EngineChoice, Hook, Links, Question, RemoteState, Rules, Sha, StateId, StateStorage,
    Tuning, Unit, Var,
};

/// The workspace that every backend has, and none can delete.
pub const DEFAULT_WORKSPACE: &str = "default";
/// Stands for `terraform.workspace` in [`Root::remote_states`], where `{pr}` stands for `var.furrow_pr`.
pub const WORKSPACE_PLACEHOLDER: &str = "{terraform.workspace}";

/// One item of `projects` in `furrow.yaml`, or the default settings of a discovered root.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Entry {
    pub name: String,
    /// Relative to the repository's root. Empty for that directory itself.
    pub dir: String,
    pub workspace: String,
    pub ephemeral: bool,
    /// A name for [`super::Engines::find`].
    pub engine: Option<String>,
    pub var_files: Vec<String>,
    pub vars: Vec<Var>,
    /// Each is `key=value` or the path of a file, as the engine takes them.
    pub backend_config: Vec<String>,
    pub watch: Vec<String>,
    /// Includes every project that `inputs` names.
    pub depends_on: Vec<String>,
    /// The upstream output for each variable.
    pub inputs: BTreeMap<String, OutputRef>,
    pub destroy: bool,
    /// `autoplan: false`.
    pub plans_by_comment: bool,
    /// Of the projects that one comment applies, those with a turn go one at a time, the lowest first.
    pub turn: Option<usize>,
    /// A pattern made it, so another directory may get one like it.
    pub is_from_pattern: bool,
    /// Why the projects file gives no usable project here, in Markdown.
    pub fault: Option<String>,
    pub rules: Rules,
}

/// An output of an upstream project.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize)]
pub struct OutputRef {
    pub project: String,
    pub output: String,
}

/// The rules in `furrow.yaml` that apply to the whole repository.
#[derive(Debug, Clone, Default)]
pub struct RepoRules {
    /// The rules for a standing project that the file does not list. Every entry's rules include these.
    pub rules: Rules,
    /// Every path that any `policies` names. `None` if there is none.
    pub policies: Option<Checkout>,
    /// What the file may have got wrong, such as a pattern that matches nothing. Plain text.
    pub warnings: Vec<String>,
    pub has_patterns: bool,
    /// The rules of each pattern that has no project yet.
    pub unmatched: Vec<Rules>,
    /// The directories of Terragrunt's that are no project, and the stacks whose units are not all known. A project
    /// that was there, or in such a stack, has not been deleted.
    pub other_units: BTreeSet<String>,
    pub unread_stacks: BTreeSet<String>,
    /// The projects file is Atlantis's.
    pub is_atlantis: bool,
    /// The projects file's name. `None` if it is the server's `projects_file`.
    pub file_name: Option<String>,
}

impl Entry {
    /// A standing, manual project named after its directory.
    pub fn discovered(dir: &str) -> Self {
        Self {
            name: if dir.is_empty() { "." } else { dir }.to_owned(),
            dir: dir.to_owned(),
            workspace: DEFAULT_WORKSPACE.to_owned(),
            ..Self::default()
        }
    }
}

/// An entry, with its root at one commit.
#[derive(Debug, Clone)]
pub struct Project {
    pub entry: Arc<Entry>,
    /// `None` while the directory holds no configuration.
    pub root: Option<Arc<Root>>,
}

#[derive(Debug, Clone)]
pub struct Root {
    /// A digest of every file and setting that the project's plan depends on.
    pub inputs: Digest,
    /// Those files by path, each with its content's id.
    pub files: Arc<BTreeMap<String, Sha>>,
    /// The plan can depend on more than `inputs` covers, so every push needs a new plan.
    pub follows_commit: bool,
    pub engine: EngineChoice,
    /// What a run needs, unless it has steps.
    pub checkout: Checkout,
    /// The entry's `var_files` and `backend_config`, with paths from the project's directory.
    pub var_files: Vec<String>,
    pub backend_config: Vec<String>,
    /// The `backend` block, or `None` if there is none.
    pub backend: Option<Backend>,
    /// What the entry's `backend_config` sets, files included. `None` is a value that is not a literal.
    pub backend_settings: BTreeMap<String, Option<String>>,
    /// Some of its backend may be set by a file that furrow does not read, such as one in a submodule.
    pub has_opaque_backend: bool,
    /// Its own and its local modules' `terraform_remote_state` blocks. `None` is one that takes an engine to work out.
    pub remote_states: Vec<Option<RemoteState>>,
    /// It has a module that may hold more of those, and that furrow does not read: a private one, or a submodule.
    pub has_unread_module: bool,
    /// The outputs that it takes from those. `None` if it may take any.
    pub remote_outputs: Option<BTreeSet<String>>,
    /// The resource and module blocks, by which a root that moved is recognised.
    pub blocks: BTreeSet<String>,
    /// The variables that have no default, and no value in the repository.
    pub unset_variables: Vec<String>,
    /// Its own code reads `terraform.workspace`.
    pub reads_workspace: bool,
    /// Terragrunt runs it.
    pub unit: Option<Arc<Unit>>,
    /// Why the root cannot be planned, in Markdown.
    pub fault: Option<String>,
}

/// The size limit, in bytes, of one [`Checkout`], and also of the files that a plan adds to it.
pub const SOURCE_LIMIT: u64 = 512 << 20;

/// The files of a commit that a run needs.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Checkout {
    /// Equal for equal contents, so each is stored once.
    pub id: BlobId,
    /// A git tree with these contents. It may be from an earlier commit than the one that was asked for.
    pub tree: Sha,
    /// Files and directories. Empty for the whole tree.
    pub paths: Vec<String>,
}

impl Checkout {
    pub fn whole(tree: &Sha) -> Self {
        Self { id: BlobId(format!("source/{tree}")), tree: tree.clone(), paths: Vec::new() }
    }

    pub fn is_whole(&self) -> bool {
        self.paths.is_empty()
    }
}

/// The state of a project, for one pull request if the project is ephemeral.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Location {
    pub state_id: StateId,
    /// The id of the state's address. It is `state_id` too, unless the state's record is older than addresses.
    pub address: StateId,
    pub workspace: String,
    pub storage: StateStorage,
    /// The state that the source suggests, if `init` has chosen another.
    pub wrong_guess: Option<StateId>,
    /// The id of a record from before addresses that is this state's, and that has not been given its address yet.
    pub claims: Option<StateId>,
}

/// A project that has a root, with its state located or the reason why it cannot be.
#[derive(Debug, Clone)]
pub struct LocatedProject {
    pub entry: Arc<Entry>,
    pub root: Arc<Root>,
    pub location: Result<Location, LocateError>,
    pub setup: RunSetup,
    /// The name that the default branch gives it.
    pub known_as: Option<String>,
    /// The entry that a pattern on the default branch gives it, if that branch lacks its directory.
    pub by_pattern: Option<Arc<Entry>>,
    /// The projects whose states it reads, with `terraform_remote_state` or as Terragrunt's `dependency`.
    pub reads: Vec<String>,
    /// The units that it depends on, and the project of each, by its directory.
    pub links: Links,
    pub linked_projects: BTreeMap<String, String>,
    /// A downloaded module reads some of them, so it may take any of their outputs.
    pub has_hidden_reads: bool,
    /// The projects that apply before it: its entry's `depends_on`, and those that it reads. Under order groups
    /// these are most of the repository, so clones share them.
    pub depends_on: Arc<Vec<String>>,
    /// Their states, and those of the projects that it reads without following them.
    pub upstream: Arc<[StateId]>,
    pub also_read: Vec<StateId>,
    /// What the engine has yet to be asked about a branch's standing project.
    pub inspection: Option<Inspection>,
}

/// What the default branch's rules add to a project's runs.
#[derive(Debug, Clone, Default)]
pub struct RunSetup {
    /// Those that the server allows.
    pub steps: Vec<Hook>,
    pub env: BTreeMap<String, String>,
    pub tuning: Tuning,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Inspection {
    pub question: Question,
    /// An earlier try failed, so nothing waits for this one.
    pub is_retry: bool,
}

/// Why furrow cannot tell where a project's state is.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum LocateError {
    /// The root itself cannot be read. Holds [`Root::fault`].
    Source(String),
    /// An ephemeral project would have the same state for every pull request.
    SameForEveryPull,
    /// Only the engine can tell, and it has not been asked, or it failed with this error.
    NotYet { failure: Option<String> },
    /// It is not on the default branch, and would run without something that may choose its state or its values.
    Unmerged(Unmerged),
    /// The backend, of this type, lacks these settings. They are empty if furrow cannot tell which.
    Incomplete { kind: String, missing: Vec<&'static str> },
    /// A `cloud` or `remote` backend stands for several workspaces, and the project names none.
    NoWorkspace,
    /// `init` chooses another state every time.
    Unsteady,
    /// These projects all resolve to one state.
    Shared(Vec<String>),
    /// It depends on the unit in this directory, which is no project that it may depend on.
    BadLink { dir: String, why: BadLink },
    /// These projects name one workspace of a `cloud` backend.
    SharedWorkspace(Vec<String>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BadLink {
    Missing,
    /// A standing project cannot depend on a preview.
    Ephemeral,
    /// Several projects have that directory.
    Ambiguous,
    Circle,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unmerged {
    Steps,
    Env,
    /// Those that the server gives to its name or workspace.
    Credentials,
}

impl LocatedProject {
    pub fn state_id(&self) -> Option<&StateId> {
        self.location.as_ref().ok().map(|location| &location.state_id)
    }

    /// What its backend lacks, unless a step may give that. Only the server or a wrapper could still complete it.
    pub fn incomplete_backend(&self) -> Option<LocateError> {
        let may_complete =
            self.root.has_opaque_backend || self.root.unit.is_some() || self.setup.steps.iter().any(Hook::is_early);
        let mut backend = self.root.backend.clone().filter(|_| !may_complete)?;
        backend.settings.extend(self.root.backend_settings.clone());
        let missing = backend.missing_settings();
        (!missing.is_empty()).then_some(LocateError::Incomplete { kind: backend.kind, missing })
    }

    /// Whether a pull request's plans must wait for the answer to this question.
    pub fn awaits(&self, question: Question) -> bool {
        self.inspection == Some(Inspection { question, is_retry: false })
    }

    /// Whether it takes any of these outputs from the project `upstream`, as `inputs` or from its state.
    pub fn takes_any(&self, upstream: &str, outputs: &BTreeSet<String>) -> bool {
        self.reads_any(upstream, outputs)
            || self.entry.inputs.values().any(|input| input.project == upstream && outputs.contains(&input.output))
    }

    /// Whether it reads any of these outputs from the state of the project `upstream`.
    pub fn reads_any(&self, upstream: &str, outputs: &BTreeSet<String>) -> bool {
        let taken = self.root.remote_outputs.as_ref().filter(|_| !self.has_hidden_reads);
        self.reads.iter().any(|name| name == upstream)
            && taken.map_or(!outputs.is_empty(), |taken| !taken.is_disjoint(outputs))
    }
}

/// A root module in a directory that `furrow.yaml` does not list.
#[derive(Debug, Clone)]
pub struct UnlistedRoot {
    pub dir: String,
    pub backend: Option<Backend>,
    pub blocks: BTreeSet<String>,
}
