//! What a run's pod and furrow send each other. A pod may outlive an upgrade, so add a field only with a default.
//!
//! Every route is below `/pods/JOB`. `take` needs the Job's token. All others need the key that the pod chose when it
//! took the work, which is only ever in its memory and its runner's. `410 Gone` means that the pod is to stop.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde::{Deserialize, Serialize};
use tar::{Archive, Builder, Header};

use crate::identity::Grant;
use crate::model::{Printed, SourceArchive};
use crate::plan::Secrets;
use crate::runner::{HostSettings, Leftovers, RunDir, RunSpec, TrialSpec};

pub const URL_VARIABLE: &str = "FURROW_POD_URL";
pub const NAME_VARIABLE: &str = "FURROW_POD_NAME";
/// Where the Job's Secret is mounted. The sandbox does not open it.
pub const SECRET_DIR: &str = "/run/furrow";
pub const TOKEN_FILE: &str = "token";
/// In a request from git: its path and query.
pub const TARGET_HEADER: &str = "x-furrow-target";
/// In an answer to git: why its repository was refused, percent-encoded.
pub const REFUSAL_HEADER: &str = "x-furrow-refusal";
/// The compressed result. It must fit in one value of either database.
pub const RESULT_LIMIT: usize = 900 << 20;

const WORK_FILE: &str = "work.json";
const FILES: [&str; 4] = ["source.tar", "bundle.tar", "plan.json", "policies.tar"];
const ENDING_FILE: &str = "pod-ending.json";
const BUNDLE_FILE: &str = "pod-bundle.tar";

#[derive(Serialize, Deserialize)]
pub struct Take {
    pub pod: String,
    pub key: String,
}

/// All that a pod is told.
#[derive(Serialize, Deserialize)]
pub struct Work {
    pub spec: RunSpec,
    pub settings: HostSettings,
    pub task: Task,
    pub variables: BTreeMap<String, String>,
    pub project_env: BTreeMap<String, String>,
    pub identity: Option<Grant>,
    /// The forge's URL, if modules may come from it.
    pub forge: Option<String>,
}

/// What a Job is to do, besides what its run says.
#[derive(Default, Serialize, Deserialize)]
pub struct Task {
    pub trial: Option<TrialSpec>,
    /// The files that an operator's command names, by their paths on the operator's machine.
    pub files: BTreeMap<PathBuf, String>,
}

/// The source, the plan's bundle, its JSON, and the repository's policies.
pub type WorkFiles = [Option<Vec<u8>>; 4];

impl Work {
    /// Writes a tar archive. `files` are in the order of [`WorkFiles`].
    pub fn pack(&self, files: [Option<&dyn SourceArchive>; 4], out: impl Write) -> Result<()> {
        let (mut archive, work) = (Builder::new(out), serde_json::to_vec(self)?);
        for (name, file) in FILES.into_iter().zip(files).chain([(WORK_FILE, Some(&work as _))]) {
            if let Some(file) = file {
                let mut header = Header::new_gnu();
                header.set_size(file.size());
                archive.append_data(&mut header, name, file.open())?;
            }
        }
        Ok(archive.finish()?)
    }

    pub fn unpack(archive: &[u8]) -> Result<(Self, WorkFiles)> {
        let mut files = BTreeMap::new();
        for entry in Archive::new(archive).entries()? {
            let mut entry = entry?;
            let name = entry.path()?.display().to_string();
            entry.read_to_end(files.entry(name).or_default())?;
        }
        let work = serde_json::from_slice(files.get(WORK_FILE).map_or(&[][..], Vec::as_slice));
        let work = work.context("this image's furrow cannot read its work; give runs the service's version")?;
        Ok((work, FILES.map(|name| files.remove(name))))
    }
}

/// Sent every second. Without news it only says that the pod is alive.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    /// Where in the engine's event stream the new piece starts, and that piece in base64.
    pub events: Option<(u64, String)>,
    pub live: Option<Live>,
    /// Kubernetes has told the pod to stop.
    pub is_terminating: bool,
}

/// Nothing here is redacted. The secrets were read after the output, and after every piece of the events so far.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Live {
    pub printed: Vec<Printed>,
    /// Those of the pod's own variables and credential files.
    pub given: Secrets,
    pub found: Secrets,
}

#[derive(Serialize, Deserialize)]
pub struct Orders {
    pub cancel: bool,
}

/// What comes back beside the runner's own files.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Ending {
    /// Why the runner was not started.
    pub error: Option<String>,
    /// The engine was interrupted because Kubernetes told the pod to stop.
    pub was_terminated: bool,
    pub leftovers: Leftovers,
}

impl Ending {
    /// A compressed tar archive.
    pub fn pack(&self, dir: &RunDir) -> Result<Vec<u8>> {
        let (json, mut packed) = (serde_json::to_vec(self)?, GzEncoder::new(Vec::new(), Compression::fast()));
        let bundle = self.leftovers.bundle.as_deref().map(|bundle| (BUNDLE_FILE, bundle));
        dir.pack_control(&Vec::from_iter([(ENDING_FILE, &json[..])].into_iter().chain(bundle)), &mut packed)?;
        Ok(packed.finish()?)
    }

    /// Fills `dir`'s control directory.
    pub fn unpack(packed: &[u8], dir: &RunDir) -> Result<Self> {
        dir.unpack_control(GzDecoder::new(packed))?;
        let mut ending: Self = serde_json::from_slice(&std::fs::read(dir.control.join(ENDING_FILE))?)?;
        let bundle = dir.control.join(BUNDLE_FILE);
        ending.leftovers.bundle = bundle.exists().then(|| std::fs::read(bundle)).transpose()?;
        Ok(ending)
    }
}
