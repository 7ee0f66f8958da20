use super::*;

/// `KIND; KEY=VALUE; …`. A key in capitals is an environment variable, `@` is the workspace, and `?` is an expression.
fn address(text: &str) -> Option<StateAddress> {
    let (kind, rest) = text.split_once("; ").unwrap_or((text, ""));
    let mut pairs: BTreeMap<&str, &str> = rest.split("; ").filter_map(|pair| pair.split_once('=')).collect();
    let workspace = pairs.remove("@").unwrap_or(DEFAULT_WORKSPACE);
    let settings = pairs.iter().filter(|(key, _)| key.to_lowercase() == **key);
    let settings = settings.map(|(key, value)| ((*key).into(), (*value != "?").then(|| (*value).into()))).collect();
    StateAddress::of(&Backend { kind: kind.into(), settings }, workspace, &|name| {
        pairs.get(name).map(|it| (*it).into())
    })
}

/// Each row is one state, in every spelling.
const STATES: &[&[&str]] = &[
    &[
        "s3; bucket=b; key=k",
        "s3; bucket=b; key=k; region=eu-west-1; secret_key=new; profile=?; workspace_key_prefix=unused",
        "s3; bucket=b; key=k; endpoints.s3=https://s3.eu-west-1.amazonaws.com",
    ],
    &["s3; bucket=b; key=k; region=us-gov-west-1", "s3; bucket=b; key=k; AWS_REGION=us-gov-east-1"],
    &[
        "s3; bucket=b; key=k; endpoints.s3=https://one.example",
        "s3; bucket=b; key=k; endpoint=https://One.example:443/; region=?",
        "s3; bucket=b; key=k; AWS_ENDPOINT_URL_S3=one.example; AWS_ENDPOINT_URL=https://two.example",
    ],
    &["s3; bucket=b; key=k; AWS_ENDPOINT_URL=https://two.example"],
    &[
        "s3; bucket=b; key=k; @=dev",
        "s3; bucket=b; key=k; @=dev; workspace_key_prefix=env:",
        "s3; bucket=b; key=env:/dev/k",
    ],
    &["s3; bucket=b; key=k; @=dev; workspace_key_prefix=", "s3; bucket=b; key=dev/k"],
    &["gcs; bucket=b; prefix=a/b", "gcs; bucket=b; prefix=/a/b/; credentials=new"],
    &["gcs; bucket=b; prefix=a; @=b"],
    &[
        "azurerm; storage_account_name=a; container_name=c; key=k; @=dev",
        "azurerm; storage_account_name=a; container_name=c; key=kenv:dev; environment=public",
    ],
    &["azurerm; storage_account_name=a; container_name=c; key=k; @=dev; ARM_ENVIRONMENT=china"],
    &[
        "http; address=https://states.example/a b",
        "http; address=https://me:new@states.example:443/a%20b/?token=new",
        "http; TF_HTTP_ADDRESS=http://states.example/a%20b",
    ],
    &["http; address=https://states.example/a b?name=x"],
    &[
        "pg; conn_str=postgres://me:old@db/one",
        "pg; conn_str=postgresql://you:n%40w@DB:5432/one?sslmode=disable; schema_name=terraform_remote_state",
        "pg; PG_CONN_STR=host=db password='a \\' dbname=b' dbname = one",
        "pg; conn_str=postgres://me@/one?host=db",
        "pg; PGHOST=db; PGUSER=one",
    ],
    &["pg; PG_CONN_STR=postgres://me@db/two"],
    &["pg; conn_str=postgres://db/one; schema_name=s", "pg; conn_str=postgres://db/one; PG_SCHEMA_NAME=s"],
    &["pg; conn_str=postgres://db:5433/one"],
    &["consul; path=a", "consul; path=a; address=127.0.0.1:8500"],
    &["consul; path=a; CONSUL_HTTP_ADDR=consul.example"],
    &[
        "kubernetes; secret_suffix=a; config_context=one",
        "kubernetes; secret_suffix=a; KUBE_CTX=one; namespace=default",
    ],
    &["kubernetes; secret_suffix=a; config_path=/two"],
    &["oss; bucket=b", "oss; bucket=b; prefix=env:; key=terraform.tfstate"],
    &[
        "cloud; organization=acme; workspaces.name=app-dev",
        "cloud; TF_CLOUD_ORGANIZATION=acme; workspaces.tags=app; @=app-dev",
        "remote; hostname=app.terraform.io; organization=acme; workspaces.prefix=app-; @=dev",
    ],
    &["cloud; organization=acme; workspaces.name=app-dev; TF_CLOUD_HOSTNAME=tfe.example"],
    &["novel; place=a; password=old", "novel; place=a; password=new"],
    &["novel; place=b"],
];

#[test]
fn one_state_has_one_id_and_no_other_state_has_it() {
    let ids = STATES.iter().map(|spellings| {
        let id = |text: &&str| address(text).unwrap_or_else(|| panic!("{text} has no address")).id();
        spellings.iter().for_each(|text| assert_eq!(id(text), id(&spellings[0]), "{text}"));
        id(&spellings[0])
    });
    assert_eq!(ids.unique().count(), STATES.len());
}

#[test]
fn an_address_holds_no_credential() {
    for text in STATES.iter().copied().flatten() {
        let shown = address(text).unwrap().to_string();
        assert!(!shown.contains("new") && !shown.contains("old"), "{shown}");
    }
}

#[test]
fn there_is_no_address_without_the_settings_that_locate_the_state() {
    for text in [
        "s3; bucket=b",
        "s3; bucket=b; key=?",
        "s3; bucket=b; key=k; endpoints=?",
        "s3; bucket=b; key=k; @=dev; workspace_key_prefix=?",
        "http",
        "pg",
        "cloud; organization=acme; workspaces.tags=app",
    ] {
        assert_eq!(address(text), None, "{text}");
    }
}

#[test]
fn ids_are_stored_so_they_never_change() {
    let ids = Vec::from_iter(STATES.iter().map(|spellings| address(spellings[0]).unwrap().id()));
    insta::assert_snapshot!(Digest::of(&ids).prefix(16), @"16f3f60538f0857b");
}
