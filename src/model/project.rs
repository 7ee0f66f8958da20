//! Projects: their settings, their files at one commit, and where their state is.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{BlobId, Digest, Engine, Rules, Sha, StateId, StateStorage};

/// The workspace that every backend has, and none can delete.
pub const DEFAULT_WORKSPACE: &str = "default";

/// One item of `projects` in `furrow.yaml`, or the default settings of a discovered root.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Entry {
    pub name: String,
    /// Relative to the repository's root. Empty for that directory itself.
    pub dir: String,
    pub workspace: String,
    pub ephemeral: bool,
    /// A name for [`super::Engines::pick`].
    pub engine: Option<String>,
    pub var_files: Vec<String>,
    /// Each is `key=value` or the path of a file, as the engine takes them.
    pub backend_config: Vec<String>,
    pub watch: Vec<String>,
    /// Includes every project that `inputs` names.
    pub depends_on: Vec<String>,
    /// The upstream output for each variable.
    pub inputs: BTreeMap<String, OutputRef>,
    pub destroy: bool,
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
    pub engine: Engine,
    /// The engine's key in the server's `engines`.
    pub binary: Option<String>,
    pub checkout: Checkout,
    /// The entry's `var_files` and `backend_config`, with paths from the project's directory.
    pub var_files: Vec<String>,
    pub backend_config: Vec<String>,
    /// The `backend` block, or `None` if there is none.
    pub backend: Option<Backend>,
    /// What the entry's `backend_config` sets, files included.
    pub backend_settings: BTreeMap<String, String>,
    /// The resource and module blocks, by which a root that moved is recognised.
    pub blocks: BTreeSet<String>,
    /// Why the root cannot be planned, in Markdown.
    pub fault: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Backend {
    pub kind: String,
    /// Nested blocks are flattened, as in `workspaces.name`. `None` is a value that is not a literal.
    pub settings: BTreeMap<String, Option<String>>,
}

/// The size limit, in bytes, of one [`Checkout`], and also of the files that a plan adds to it.
pub const SOURCE_LIMIT: u64 = 512 << 20;
/// The modification time of every file in a [`Checkout`]: 2000-01-01. Any other marks a file that
/// the engine wrote.
pub const SOURCE_MTIME: u64 = 946_684_800;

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

/// The state of a project, for one pull request if the project is ephemeral.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Location {
    pub state_id: StateId,
    pub workspace: String,
    pub backend_config: Vec<String>,
    pub storage: StateStorage,
}

/// A project that has a root, with its state located or the reason why it cannot be.
#[derive(Debug, Clone)]
pub struct LocatedProject {
    pub entry: Arc<Entry>,
    pub root: Arc<Root>,
    pub location: Result<Location, LocateError>,
}

/// Why furrow cannot tell where a project's state is.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum LocateError {
    /// The root itself cannot be read. Holds [`Root::fault`].
    Source(String),
    /// An ephemeral project would have the same state for every pull request.
    SameForEveryPull,
    /// This backend setting is an expression.
    NotALiteral(String),
    NoHttpAddress,
    /// These projects all resolve to one state.
    Shared(Vec<String>),
}

impl LocatedProject {
    pub fn state_id(&self) -> Option<&StateId> {
        self.location.as_ref().ok().map(|location| &location.state_id)
    }
}

/// A root module in a directory that `furrow.yaml` does not list.
#[derive(Debug, Clone)]
pub struct UnlistedRoot {
    pub dir: String,
    pub backend: Option<Backend>,
    pub blocks: BTreeSet<String>,
}
