//! What would keep a token, or quietly take its place.

use super::issuing;
use crate::runs::plain;
use crate::world::{Cloud, Settings, has, lacks};

#[tokio::test]
async fn a_plan_that_captures_its_token_is_not_kept_and_a_static_key_is_refused() {
    let cloud = Cloud::start().await;
    let projects = r#"
projects:
- {dir: variable, steps: {before_plan: 'ln -s $FURROW_IDENTITY_TOKEN_FILE token'}}
- {dir: file, steps: {after_plan: 'cp $FURROW_IDENTITY_TOKEN_FILE token'}}
- {dir: backend, backend_config: [login.hcl], steps: {before_plan: 'echo "password = \"$(cat $FURROW_IDENTITY_TOKEN_FILE)\"" > login.hcl', after_plan: 'rm -r login.hcl .terraform'}}
- {dir: keyed, env: {ARM_CLIENT_SECRET: static}}
- {dir: fine, steps: {after_plan: 'cp $FURROW_IDENTITY_TOKEN_FILE $TMPDIR/token'}}
"#;
    let id = "1b2c3d4e-0000-4000-8000-5f6a7b8c9d0e";
    let repo = format!(
        "allow_steps = true\n[[repo.credentials]]\n\
         identity = {{ audience = \"test\", azure = {{ tenant_id = {id:?}, plan_client_id = {id:?} }} }}"
    );
    let (backend, main) = (cloud.backend("backend"), plain("a"));
    let files = [("furrow.yaml", projects), ("backend/backend.tf", &backend), ("backend/login.hcl", "")];
    let world = issuing(&files, Settings { repo: &repo, ..Settings::default() }).await;
    let reads = "resource \"terraform_data\" \"a\" { input = file(\"token\") }\n";
    let roots = [
        ("variable/main.tf", reads),
        ("file/main.tf", &main),
        ("backend/main.tf", &main),
        ("keyed/main.tf", &main),
        ("fine/main.tf", &main),
    ];
    let report = world.open("a", &roots).await.planned().await;
    has(
        &report,
        &["token, as a variable", "token, in a file", "token, in the backend's", "`env` sets ARM_CLIENT_SECRET"],
    );
    lacks(&report, &["eyJ"]);
    let stored = world.service.rows("SELECT id FROM blobs WHERE id LIKE 'bundle/%' OR id LIKE 'plan/%'").await;
    assert_eq!(stored.len(), 2, "only `fine` has a plan");
}
