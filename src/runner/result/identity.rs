//! What a result says about a run's identity: a token that its plan has captured, or that a cloud has refused.

use std::io::{Cursor, Read};

use crate::identity::{NEW_PROJECT, run_named_by};
use crate::model::RunId;
use crate::plan::{Diagnostic, MAX_BYTES, identity_tokens};
use crate::runner::checkout::bundle;

/// How AWS, Google Cloud, Azure and Vault refuse a token.
const REFUSALS: [&str; 8] = [
    "sts:AssumeRoleWithWebIdentity",
    "InvalidIdentityToken",
    "oauth2/google: status code",
    "iam.serviceAccounts.getAccessToken",
    "AADSTS",
    "error validating token",
    "error validating claims",
    "error verifying token",
];

/// An error if anything that would be stored of a plan holds one of its own tokens. An earlier run's may be in the
/// state, and refusing that too would keep anyone from taking it out.
pub fn captured_token(run: &RunId, plan_json: &[u8], bundle: &[u8]) -> Option<Diagnostic> {
    let holds =
        |bytes: &[u8]| identity_tokens(bytes).into_iter().any(|at| run_named_by(&bytes[at]).as_ref() == Some(&run.0));
    let place = match () {
        () if holds(plan_json) => "as a variable, an argument or an output",
        () if holds(bundle) => "in a file that it wrote to the checkout, or in the backend's settings",
        () if planned_changes(bundle).is_some_and(|part| holds(&part)) => "in the backend's settings, or as a variable",
        () => return None,
    };
    Some(Diagnostic::error(
        format!("The plan holds its identity token, {place}"),
        "So furrow did not keep it: the token would be stored, and the apply would use it in place of its own. Pass \
         the token's path, and read the file in the `provider` block itself. Write copies only under \
         $TMPDIR.",
    ))
}

/// The part of a plan file that has the backend's settings. The file is a zip archive, unless it is encrypted.
fn planned_changes(bundle: &[u8]) -> Option<Vec<u8>> {
    let (mut archive, mut part) = (zip::ZipArchive::new(Cursor::new(bundle::plan_in(bundle).ok()?)).ok()?, Vec::new());
    archive.by_name("tfplan").ok()?.take(MAX_BYTES as u64).read_to_end(&mut part).ok()?;
    Some(part)
}

pub fn refused_token(subject: &str, log: &str) -> Option<Diagnostic> {
    let unnamed = "The default branch does not have this project yet, so it has no name there. Merge its entry first";
    let remedy = match (subject.contains(&format!(":project:{NEW_PROJECT}:")), subject.ends_with(":plan")) {
        (true, true) => format!("{unnamed}, or have the operator trust that subject for the plan's role."),
        // Any writer can get this subject.
        (true, false) => format!("{unnamed}."),
        (false, _) => "The operator can print what the role must trust with `furrow identity`.".to_owned(),
    };
    let detail = format!("Its subject is {subject}\n{remedy}");
    REFUSALS
        .iter()
        .any(|sign| log.contains(sign))
        .then(|| Diagnostic::warning("This run's identity may have been refused", detail))
}
