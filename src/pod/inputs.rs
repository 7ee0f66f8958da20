//! Turns a pod's work into what the runner needs, with what the pod itself adds: its variables and its service account.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use anyhow::Result;

use super::client::Client;
use super::protocol::{Work, WorkFiles};
use crate::config::{inherited_variables, is_machine_variable, is_proxy_variable};
use crate::model::Operation;
use crate::plan::Secrets;
use crate::runner::{Credentials, ModuleProxy, Refusals, RunInputs, Variables};

/// Mounted only if the run's credentials or the pod template ask for it.
const SERVICE_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

/// The inputs' `secrets` are only those of the pod's own variables. It is told no others.
pub async fn prepare(work: &mut Work, files: WorkFiles, client: &Arc<Client>) -> Result<RunInputs> {
    work.settings.is_lasting = false;
    work.settings.paths.read.extend(Some(SERVICE_ACCOUNT.into()).filter(|_| Path::new(SERVICE_ACCOUNT).exists()));
    work.settings.shared_providers = Some((format!("{}/providers", client.url), client.key.clone()));
    place_operators_files(work)?;

    // The operator's template, the image and the cluster's webhooks set these, for runs alone.
    let own = inherited_variables().filter(|(name, _)| !name.starts_with("FURROW_") && name != "HOME");
    let (own, mut secrets) = (Vec::from_iter(own), Secrets::default());
    let is_plain = |name: &str| is_machine_variable(name) || name == "HOSTNAME" || name.starts_with("KUBERNETES_");
    for (name, value) in own.iter().filter(|(name, _)| is_proxy_variable(name) || !is_plain(name)) {
        secrets.merge(&Secrets::of_variable(name, value));
    }
    let all = own.into_iter().chain(work.variables.clone()).map(|(name, value)| (name, value.into()));

    let module_proxy = OnceLock::new();
    if let Some(forge) = &work.forge {
        let (client, refusals) = (client.clone(), Refusals::default());
        let noted = refusals.clone();
        let forward = move |request| client.clone().forward(request, noted.clone());
        module_proxy.set(ModuleProxy::open(forge.parse()?, refusals, forward).await?).ok();
    }
    let (variables, project_env) = (Variables::new(&work.spec, all.collect()), work.project_env.clone());
    let credentials = Arc::new(Credentials { variables, project_env, secrets, subject: None, module_proxy });
    let [source, bundle, plan_json, policies] = files;
    let (source, policies) = (Box::new(source.unwrap_or_default()), policies.map(|it| Box::new(it) as _));
    Ok(RunInputs { credentials, identity: work.identity.take(), source, bundle, plan_json, policies })
}

/// Writes the files that an operator's command names, and points the command at them.
fn place_operators_files(work: &mut Work) -> Result<()> {
    let Operation::Exec { args, .. } = &mut work.spec.operation else { return Ok(()) };
    for (index, (path, content)) in work.task.files.iter().enumerate() {
        let dir = work.settings.data_dir.join(format!("operator/{index}"));
        let (copy, written) = (dir.join(path.file_name().unwrap_or_default()), path.display().to_string());
        std::fs::create_dir_all(dir)?;
        std::fs::write(&copy, content)?;
        for arg in args.iter_mut().filter(|arg| arg.strip_prefix("-var-file=").unwrap_or(arg) == written) {
            *arg = arg.replace(&written, &copy.display().to_string());
        }
    }
    Ok(())
}
