//! Finds the secrets that the operator gives to the engine, in environment variables and credential files.

use super::names::{is_credential, is_harmless, is_harmless_field, is_in};
use super::{SHORTEST_CONFIGURED, SHORTEST_COPY, Secrets, parts, words};

/// Values that occur in every plan, and so are never treated as secrets.
const SWITCHES: &str = "true false null none auto enabled disabled default";
/// An unbroken run of this many letters and digits is taken for a token.
const SHORTEST_TOKEN: usize = 24;

impl Secrets {
    /// Configured secrets, each with its parts. Those of fewer than four characters are ignored, and
    /// so are switches such as `true`.
    pub fn new(values: impl IntoIterator<Item = String>) -> Self {
        let mut secrets = Self::default();
        for value in values {
            secrets.add_configured(&value, SHORTEST_CONFIGURED);
        }
        secrets
    }

    /// Whether a variable holds a setting such as a region, and no secret. A map is never harmless, whatever its name.
    pub fn is_harmless(variable: &str, value: &str) -> bool {
        is_harmless(variable) && parts::fields(value).is_empty() && parts::named_credentials(value).is_empty()
    }

    /// A value from furrow's environment is secret unless its name is known to be harmless.
    pub fn of_variable(name: &str, value: &str) -> Self {
        match Self::is_harmless(name, value) || is_everyday(name, value) {
            true => Self::new(parts::url_passwords(value)),
            false => Self::new([value.to_owned()]),
        }
    }

    /// The credentials in a file. The rest is settings such as regions, which must stay readable in plans.
    pub fn of_file(name: &str, text: &str) -> Self {
        let text = text.trim_start_matches('\u{feff}').trim();
        let mut found = [parts::url_passwords(text), parts::named_credentials(text)].concat();
        let fields = parts::fields(text);
        let is_one_value = fields.is_empty() && !text.contains(char::is_whitespace);
        let is_word = words::is_common(text) || words::is_prose(text) || text.len() < SHORTEST_COPY;
        if is_one_value && (is_credential(name) || !(is_word || is_harmless(name) || name == "namespace")) {
            found.push(text.to_owned());
        }
        found.extend(fields.into_iter().filter(|(key, _)| is_credential(key)).map(|(_, value)| value));
        let mut pem_label = None;
        for line in text.lines().map(str::trim) {
            match (line.strip_prefix("-----BEGIN "), pem_label) {
                (Some(label), _) => pem_label = Some(label),
                _ if line.starts_with("-----END ") => pem_label = None,
                (_, Some(label)) => found.extend(label.contains("PRIVATE").then(|| line.to_owned())),
                _ if line.starts_with('#') => {}
                _ => found.extend(line_credentials(name, line).map(str::to_owned)),
            }
        }
        Self::new(found)
    }

    fn add_configured(&mut self, text: &str, shortest: usize) {
        if is_in(SWITCHES, &text.trim().to_lowercase()) {
            return;
        }
        self.add_lines(text, shortest);
        let fields = parts::fields(text);
        let mut passwords = [parts::url_passwords(text), parts::named_credentials(text)].concat();
        passwords.extend(parts::login_password(text.trim()).filter(|_| fields.is_empty()).map(str::to_owned));
        for password in passwords.iter().filter(|password| !is_in(SWITCHES, &password.to_lowercase())) {
            self.add_spellings(password, SHORTEST_CONFIGURED);
        }
        for (key, value) in fields.iter().filter(|(key, value)| !is_harmless_field(key) && !is_everyday(key, value)) {
            self.add_configured(value, if is_credential(key) { SHORTEST_CONFIGURED } else { SHORTEST_COPY });
        }
    }
}

/// Whether the value is a common word such as `prod`. It is no real secret, and hiding it would garble many names.
fn is_everyday(name: &str, value: &str) -> bool {
    !is_credential(name) && !is_credential(value) && !value.contains(['{', '[', ':', '=']) && words::is_common(value)
}

/// The password on a line of `.netrc` or `.pgpass`, and anything on any line that looks like a token.
fn line_credentials<'a>(file: &str, line: &'a str) -> impl Iterator<Item = &'a str> {
    let is_netrc = file.ends_with("netrc");
    let netrc = line.split_whitespace().skip_while(|word| *word != "password").nth(1).filter(|_| is_netrc);
    let pgpass = line.splitn(5, ':').nth(4).filter(|_| file.contains("pgpass"));
    let is_token = |word: &&str| {
        let has = |kind: fn(&u8) -> bool| word.as_bytes().iter().any(kind);
        word.split(|c: char| !c.is_ascii_alphanumeric()).any(|run| run.len() >= SHORTEST_TOKEN)
            && has(u8::is_ascii_digit)
            && has(u8::is_ascii_alphabetic)
    };
    let tokens = line.split(|c: char| !c.is_ascii_alphanumeric() && !"+/_-.".contains(c)).filter(is_token);
    netrc.into_iter().chain(pgpass).chain(tokens)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(secrets: &Secrets, hidden: &[&str], shown: &[&str]) {
        hidden.iter().for_each(|text| assert_eq!(secrets.redact(text), crate::plan::HIDDEN));
        shown.iter().for_each(|text| assert_eq!(secrets.redact(text), *text));
    }

    #[test]
    fn a_variable_is_secret_with_its_parts_unless_its_name_is_harmless() {
        let cases: &[(&str, &str, &[&str], &[&str])] = &[
            ("TF_VAR_db_pass", "hunter2", &["hunter2"], &[]),
            ("ANYTHING", "4711", &["4711"], &[]),
            ("TF_VAR_region_password", "hunter2", &["hunter2"], &[]),
            ("TF_VAR_db_profile", "hunter2", &["hunter2"], &[]),
            ("AWS_DEFAULT_REGION", "eu-west-1", &[], &["eu-west-1"]),
            ("TF_VAR_environment", "prod", &[], &["prod"]),
            ("TF_VAR_env", r#"{"API": "hunter2"}"#, &["hunter2"], &[]),
            ("TF_VAR_env_name", "prod", &[], &["prod"]),
            ("AWS_ROLE_SESSION_NAME", "furrow", &[], &["furrow"]),
            ("TF_VAR_db_pass", "admin", &["admin"], &[]),
            ("TF_VAR_tags", r#"{"By": "terraform", "Cost": "hunter2"}"#, &["hunter2"], &["terraform"]),
            ("TF_LOG", "debug", &[], &["debug"]),
            ("TF_VAR_enabled", "True", &[], &["True"]),
            ("TF_VAR_count", "1", &[], &["1"]),
            ("DSN", "postgres://app:p%40ss@db.test/app", &["p%40ss", "p@ss"], &["postgres", "db.test"]),
            ("DSN", "postgres://app:a/b@c1@db.test/app", &["a/b@c1"], &[]),
            ("DSN", "postgres://postgres:postgres@db/app", &[], &["postgres"]),
            ("DSN", "app:hunter2@tcp(db:3306)/app", &["hunter2"], &["3306"]),
            ("DSN", "Server=db.test;Password=hunter2;Port=1433", &["hunter2"], &["db.test", "1433"]),
            ("URL", "https://x.test:8443/a@b?sig=hunter%32&v=2024", &["hunter2"], &["8443/a", "2024"]),
            ("URL", "https://ghp_0123456789abcdefghij@x.test", &["ghp_0123456789abcdefghij"], &["x.test"]),
            ("LOGIN", "admin:hunter2", &["hunter2"], &["admin"]),
            ("IMAGE", "nginx:latest", &["nginx:latest"], &["latest"]),
            ("HEADER", "Bearer hunter2", &["hunter2"], &["Bearer"]),
            ("TF_CLI_ARGS_init", "-backend-config=password=hunter2 -no-color", &["hunter2"], &["-no-color"]),
            ("https_proxy", "http://me:hunter2@proxy.test:3128", &["hunter2"], &["http://me:", "proxy.test:3128"]),
            ("ALL_PROXY", "me:hunter2@proxy.test:3128", &["hunter2"], &["proxy.test"]),
            ("TF_VAR_db", r#"{"a": ["hunter2"], "pass": "4711", "port": 5432}"#, &["hunter2", "4711"], &["5432"]),
            ("TF_VAR_db", r#"{ a = { b = "hunter\"2" }, on = "enabled" }"#, &["hunter\"2"], &["enabled"]),
            ("TF_VAR_db", r#"["x://a:hunter2@b", 12345678]"#, &["hunter2", "12345678"], &[]),
            ("KEY_FILE", r#"{"type": "service_account", "id": "hunter2"}"#, &["hunter2"], &["service_account"]),
            ("TF_VAR_pem", "line one\r\n  token: hunter2\r\n", &["line one", "hunter2"], &["token"]),
        ];
        for (name, value, hidden, shown) in cases {
            check(&Secrets::of_variable(name, value), hidden, shown);
        }
    }

    #[test]
    fn a_files_credentials_are_secret_and_its_settings_are_not() {
        let pem = "-----BEGIN CERTIFICATE-----\nMIIBpublic00000000000000000000\n-----END CERTIFICATE-----\n\
                   -----BEGIN EC PRIVATE KEY-----\nMHcCAQEE\n-----END EC PRIVATE KEY-----\n";
        let cases: &[(&str, &str, &[&str], &[&str])] = &[
            ("db", "hunter2\n", &["hunter2"], &[]),
            ("password", "swordfish\n", &["swordfish"], &[]),
            ("username", "deployer\n", &[], &["deployer"]),
            ("config", "[prod]\nregion = eu-west-1\naws_secret_access_key = a/b+c1", &["a/b+c1"], &["eu-west-1"]),
            ("kube", "users:\n- name: deployer\n  user:\n    token: two words\n", &["two words"], &["deployer"]),
            ("a.json", r#"{"auths":{"x.test":{"auth":"aGk6eW8="}},"token_uri":"a.test"}"#, &["aGk6eW8="], &["a.test"]),
            ("rc", "credentials \"x.test\" {\n  token = \"hunter2\"\n}", &["hunter2"], &["x.test"]),
            (
                "backend",
                "key = \"prod.tfstate\"\nx = a1b2c3d4e5f6a1b2c3d4e5f6",
                &["a1b2c3d4e5f6a1b2c3d4e5f6"],
                &["prod.tfstate"],
            ),
            (".netrc", "machine x.test login deployer password hunter2", &["hunter2"], &["deployer"]),
            (".pgpass", "db.test:5432:app:app:hunter2\n*:*:*:b:hunter3", &["hunter2", "hunter3"], &["db.test"]),
            ("tls.pem", pem, &["MHcCAQEE"], &["MIIBpublic00000000000000000000"]),
        ];
        for (name, text, hidden, shown) in cases {
            check(&Secrets::of_file(name, text), hidden, shown);
        }
    }
}
