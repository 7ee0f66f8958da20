//! Which projects a repository has, and which of them a change affects.

mod affected;
mod atlantis;
mod credentials;
mod engines;
mod layouts;
mod mirror;
mod offline;
mod patterns;
mod workflows;

/// A resource by whose label a report shows that its root was planned.
fn resource(label: &str, input: &str) -> String {
    format!("resource \"terraform_data\" \"{label}\" {{\n  input = {input}\n}}\n")
}

/// The labels of the resources in a report's diffs, in order of name.
fn labels(report: &str) -> Vec<&str> {
    let declared = report.split("resource \"terraform_data\" \"").skip(1);
    let mut labels: Vec<&str> = declared.map(|rest| rest.split('"').next().unwrap()).collect();
    labels.sort_unstable();
    labels
}

/// A file for the server file to name. It lasts as long as the value does.
fn server_file(text: &str) -> (tempfile::TempPath, String) {
    let path = tempfile::Builder::new().suffix(".yaml").tempfile().unwrap().into_temp_path();
    std::fs::write(&path, text).unwrap();
    let quoted = format!("{:?}", path.to_str().unwrap());
    (path, quoted)
}
