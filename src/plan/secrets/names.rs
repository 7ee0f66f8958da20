//! What the name of a variable or a key says about its value.

/// Settings of the system and the engine.
const HARMLESS: &str = "PATH HOME USER LOGNAME SHELL PWD TMPDIR TERM HOSTNAME LANG LANGUAGE TZ \
    HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY SSL_CERT_FILE SSL_CERT_DIR CURL_CA_BUNDLE GIT_SSL_CAINFO GIT_SSL_CAPATH \
    AWS_CA_BUNDLE \
    TF_LOG TF_LOG_CORE TF_LOG_PROVIDER TF_WORKSPACE TF_CLI_CONFIG_FILE AWS_CONFIG_FILE KUBECONFIG";
/// Harmless alone, or after one of [`PREFIXES`].
const SETTINGS: &str = "REGION AWS_REGION DEFAULT_REGION ZONE LOCATION PROFILE DEFAULT_PROFILE PROJECT ENV \
    ENVIRONMENT STAGE LOG_LEVEL";
const PREFIXES: [&str; 7] = ["TF_VAR_", "AWS_", "ARM_", "AZURE_", "GOOGLE_", "CLOUDSDK_CORE_", "CLOUDSDK_COMPUTE_"];
/// Fields of a Google Cloud key file. Hiding its `type`, `service_account`, would garble `google_service_account`.
const HARMLESS_FIELDS: &str = "TYPE PROJECT_ID UNIVERSE_DOMAIN";

const CREDENTIAL_PARTS: [&str; 7] = ["password", "passwd", "passphrase", "secret", "token", "credential", "signature"];
const CREDENTIAL_ENDS: [&str; 7] = ["pass", "pw", "pwd", "key", "keydata", "auth", "authorization"];
/// Such as `token_uri` and `password_file`, which only say where the credential is.
const REFERENCE_ENDS: [&str; 10] =
    ["arn", "file", "path", "url", "uri", "endpoint", "name", "type", "source", "process"];

pub fn is_harmless(variable: &str) -> bool {
    let name = variable.to_uppercase();
    let setting = PREFIXES.iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(&name);
    is_in(HARMLESS, &name) || is_in(SETTINGS, setting) || name.starts_with("LC_")
}

pub fn is_harmless_field(key: &str) -> bool {
    let key = key.to_uppercase();
    is_in(SETTINGS, &key) || is_in(HARMLESS_FIELDS, &key)
}

pub fn is_credential(key: &str) -> bool {
    let key: String = key.chars().filter(char::is_ascii_alphanumeric).map(|c| c.to_ascii_lowercase()).collect();
    let ends_in = |ends: &[&str]| ends.iter().any(|end| key.ends_with(end));
    // A bare `key` is a backend's object name.
    (CREDENTIAL_PARTS.iter().any(|part| key.contains(part)) || ends_in(&CREDENTIAL_ENDS) || key == "sig")
        && !ends_in(&REFERENCE_ENDS)
        && key != "key"
}

pub fn is_in(list: &str, word: &str) -> bool {
    list.split_ascii_whitespace().any(|listed| listed == word)
}
