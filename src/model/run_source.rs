//! The code, values and backend settings that a run works on.

use std::collections::BTreeMap;
use std::fmt;
use std::io::{Cursor, Read, Seek};

use serde::{Deserialize, Serialize};

use super::checks::Hook;
use super::engine::{Constraint, Engine, EngineChoice, Tuning};
use super::ids::{BlobId, Digest, PullNumber, Sha, StateId};
use super::terragrunt::{UnitSource, as_unit_input};

/// Which code an observation of a root is about.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct RootKey {
    /// A digest of the project's directory, workspace, backend settings and steps. Most pushes leave it as it is.
    pub place: Digest,
    /// A digest of `place` and the project's inputs.
    pub version: Digest,
    /// The pull request whose code it is, which is believed about its own state alone. `None` for a branch's code.
    pub origin: Option<PullNumber>,
}

impl RootKey {
    /// An inspection has no state yet, so it is filed under this id.
    pub fn inspection_id(&self) -> StateId {
        StateId(self.version.prefix(24))
    }
}

/// Everything that the engine needs to run on a project. It refers to nothing outside the store.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct RunSource {
    pub engine: Engine,
    /// The engine's key in the server's `engines`.
    #[serde(default)]
    pub binary: Option<String>,
    /// See [`EngineChoice::version`].
    #[serde(default)]
    pub version: Option<Constraint>,
    #[serde(default)]
    pub known_as: KnownAs,
    pub dir: String,
    pub workspace: String,
    pub ephemeral: bool,
    pub var_files: Vec<String>,
    #[serde(default)]
    pub vars: Vec<Var>,
    /// The variables that furrow itself sets, such as `furrow_pr`.
    pub variables: BTreeMap<String, String>,
    /// Upstream outputs, by variable or by [`super::unit_input`]. They override any other value.
    #[serde(default)]
    pub inputs: BTreeMap<String, OutputValue>,
    #[serde(default)]
    pub unit: Option<UnitSource>,
    #[serde(default)]
    pub steps: Vec<Hook>,
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    #[serde(default)]
    pub tuning: Tuning,
    pub backend_config: Vec<String>,
    #[serde(rename = "home")]
    pub storage: StateStorage,
    /// The id of the address that `init` must arrive at. `None` for a run that is to find it, and for a source that
    /// was stored before addresses were checked.
    #[serde(default)]
    pub address: Option<StateId>,
    /// Where to file what the engine shows of this root.
    #[serde(default)]
    pub key: Option<RootKey>,
    /// The archive is the whole repository, so the checkout gets its history and its submodules too.
    #[serde(default)]
    pub is_whole: bool,
    #[serde(rename = "source")]
    pub archive: BlobId,
    /// The files that `init` and `plan` wrote, to unpack over the archive.
    pub bundle: Option<BlobId>,
    /// The pull request's head, or the branch's latest commit.
    pub commit: Sha,
    pub branch: String,
    /// The base branch's commit, if the source is a merge of `commit` into it.
    pub merged_into: Option<Sha>,
}

/// The tar archive that [`RunSource::archive`] names. It may be too large to hold in memory.
pub trait SourceArchive: Send + Sync {
    fn size(&self) -> u64;

    fn open(&self) -> Box<dyn ArchiveReader + '_>;
}

/// It can seek only forwards.
pub trait ArchiveReader: Read + Seek {}

impl<T: Read + Seek> ArchiveReader for T {}

impl SourceArchive for Vec<u8> {
    fn size(&self) -> u64 {
        self.len() as u64
    }

    fn open(&self) -> Box<dyn ArchiveReader + '_> {
        Box::new(Cursor::new(self))
    }
}

/// A `-var` option.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Var {
    pub name: String,
    pub value: String,
    /// How many of the project's var files come before it. Of two values, the engine takes the later.
    pub after_files: usize,
}

/// The name that the default branch gives a project. Only that one picks credentials, since a pull request can change
/// its own.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum KnownAs {
    /// The source is older than this field, and its record's name counts.
    #[default]
    Recorded,
    Name(String),
    /// The default branch has no such project.
    Nothing,
}

/// What picks a project's `[[repo.credentials]]`.
#[derive(Clone, Copy)]
pub struct CredentialsKey<'a> {
    pub dir: &'a str,
    pub ephemeral: bool,
    /// Its name and workspace, if the default branch has the project.
    pub known: Option<(&'a str, &'a str)>,
}

impl RunSource {
    pub fn engine_choice(&self) -> EngineChoice {
        EngineChoice { kind: self.engine, binary: self.binary.clone(), version: self.version.clone() }
    }

    /// `recorded` is the project's name in the run or the record that holds this source.
    pub fn credentials_key<'a>(&'a self, recorded: &'a str) -> CredentialsKey<'a> {
        let name = match &self.known_as {
            KnownAs::Recorded => Some(recorded),
            KnownAs::Name(name) => Some(name.as_str()),
            KnownAs::Nothing => None,
        };
        let known = name.map(|name| (name, self.workspace.as_str()));
        CredentialsKey { dir: &self.dir, ephemeral: self.ephemeral, known }
    }

    /// The upstream outputs that go to the engine's variables, and not to Terragrunt.
    pub fn variable_inputs(&self) -> impl Iterator<Item = (&String, &OutputValue)> {
        self.inputs.iter().filter(|(key, _)| as_unit_input(key).is_none())
    }

    pub fn sensitive_inputs(&self) -> Vec<OutputValue> {
        self.inputs.values().filter(|value| value.sensitive).cloned().collect()
    }

    /// Whether a step runs before `init`, and so may change what it does.
    pub fn has_early_step(&self) -> bool {
        self.steps.iter().any(Hook::is_early)
    }

    pub fn blobs(&self) -> impl Iterator<Item = &BlobId> {
        std::iter::once(&self.archive).chain(&self.bundle)
    }
}

/// An output's value, not redacted.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct OutputValue {
    pub json: String,
    pub sensitive: bool,
    /// Its type as JSON, which only Terragrunt needs. Left out otherwise, since digests of inputs are stored.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
}

impl fmt::Debug for OutputValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OutputValue").finish_non_exhaustive()
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StateStorage {
    /// Under `data_dir`, because the root has no backend or a local one.
    #[serde(rename = "kept")]
    Local,
    /// The `http` backend, whose states the engine cannot delete.
    Http {
        address: String,
        username: Option<String>,
        password: Option<String>,
    },
    Backend,
}
