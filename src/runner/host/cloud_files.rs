//! The credential and token files that the clouds' standard variables name.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::runner::files::read_text;
use crate::runner::spec::Variables;

const VARIABLES: [&str; 26] = [
    "AWS_CONFIG_FILE",
    "AWS_SHARED_CREDENTIALS_FILE",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
    "GOOGLE_APPLICATION_CREDENTIALS",
    "GOOGLE_CREDENTIALS",
    "GOOGLE_BACKEND_CREDENTIALS",
    "GOOGLE_CLOUD_KEYFILE_JSON",
    "CLOUDSDK_AUTH_CREDENTIAL_FILE_OVERRIDE",
    "CLOUDSDK_AUTH_ACCESS_TOKEN_FILE",
    "AZURE_FEDERATED_TOKEN_FILE",
    "AZURE_CLIENT_CERTIFICATE_PATH",
    "ARM_OIDC_TOKEN_FILE_PATH",
    "ARM_CLIENT_CERTIFICATE_PATH",
    "ARM_CLIENT_ID_FILE_PATH",
    "ARM_CLIENT_SECRET_FILE_PATH",
    "ALIBABA_CLOUD_OIDC_TOKEN_FILE",
    "OCI_CLI_CONFIG_FILE",
    "OS_CLIENT_CONFIG_FILE",
    "KUBECONFIG",
    "KUBE_CONFIG_PATH",
    "KUBE_CONFIG_PATHS",
    "PGPASSFILE",
    "PGSSLCERT",
    "PGSSLKEY",
    "PGSSLROOTCERT",
];

/// Only the operator sets these variables, and each run gets the files of its own.
pub fn named_by(variables: &Variables) -> Vec<PathBuf> {
    let values = VARIABLES.iter().filter_map(|name| variables.get(name));
    let named = values.flat_map(std::env::split_paths).filter(|path| path.is_absolute() && path.is_file());
    named.flat_map(|file| subject_token(&file).into_iter().chain([file])).map(with_later_versions).collect()
}

/// Google's file for workload identity only says where the token is.
fn subject_token(file: &Path) -> Option<PathBuf> {
    let settings: Value = serde_json::from_str(&read_text(file).ok()?).ok()?;
    Some(PathBuf::from(settings["credential_source"]["file"].as_str()?)).filter(|path| path.is_absolute())
}

/// Kubernetes renews a token by pointing the `..data` link beside it at a new directory.
fn with_later_versions(file: PathBuf) -> PathBuf {
    file.parent().filter(|volume| volume.join("..data").is_symlink()).map_or(file.clone(), Path::to_owned)
}
