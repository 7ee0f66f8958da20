//! The part of a result that only the run's own machine can read: from its checkout, and its credential files.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::sensitive::Scope;
use crate::plan::Secrets;
use crate::runner::checkout::{bundle, manifest};
use crate::runner::files::read_json;
use crate::runner::host::settings::HostSettings;
use crate::runner::invocation::Stage;
use crate::runner::run_dir::RunDir;
use crate::runner::spec::{Credentials, RunSpec};

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Leftovers {
    /// What its source declares sensitive, and the variables that its steps have set.
    pub declared: Secrets,
    /// What may be sensitive in the source of a plan that failed.
    pub possible: Secrets,
    /// What it was given to log in with, such as the credentials in its files.
    pub given: Secrets,
    /// A state that the engine could not save, and wrote to a file.
    pub errored_state: Option<String>,
    /// What a plan wrote to its checkout.
    #[serde(skip)]
    pub bundle: Option<Vec<u8>>,
    /// Why that could not be packed.
    pub bundle_error: Option<String>,
    /// Why the module proxy refused some repositories.
    pub refusals: Vec<String>,
}

impl RunDir {
    pub fn leftovers(&self, spec: &RunSpec, settings: &HostSettings, credentials: &Credentials) -> Result<Leftovers> {
        let (exit, variables) = (self.exit().unwrap_or_default(), &credentials.variables);
        let plan = |stage| spec.operation.as_plan().map(|_| exit.succeeded(stage) == Some(true));
        let source = || read_json(&self.control.join(manifest::FILE)).unwrap_or_default();
        let packed = (plan(Stage::Show) == Some(true))
            .then(|| bundle::pack(&self.work, source(), &self.protected_plan(), spec.keeps_backend()));
        let errored = spec.operation.writes().then(|| self.errored_state(&self.work, &self.engine_dir(spec)));
        Ok(Leftovers {
            declared: self.secrets_so_far(spec, variables),
            possible: match plan(Stage::Main) {
                Some(false) => self.sensitive_values(spec, variables, Scope::Possible),
                _ => Secrets::default(),
            },
            given: Self::secrets_in_files(settings, variables),
            errored_state: errored.transpose()?.flatten(),
            bundle_error: packed.as_ref().and_then(|packed| Some(format!("{:#}", packed.as_ref().err()?))),
            bundle: packed.and_then(Result::ok),
            refusals: credentials.module_proxy.get().map(|proxy| proxy.refusals.lock().clone()).unwrap_or_default(),
        })
    }
}
