//! Which projects a repository has, and which of them a change affects.

mod affected;
mod atlantis;
mod offline;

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
