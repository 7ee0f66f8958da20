//! Guesses an object's import id. No schema says what it is, so a trial decides among the guesses.

use itertools::Itertools;

use crate::findings::similarity::Object;
use crate::plan::Secrets;

/// Common types that are imported by several attributes, and what joins those.
const JOINED: [(&str, &[&str], &str); 10] = [
    ("aws_route_table_association", &["subnet_id", "route_table_id"], "/"),
    ("aws_route_table_association", &["gateway_id", "route_table_id"], "/"),
    ("aws_route", &["route_table_id", "destination_cidr_block"], "_"),
    ("aws_route", &["route_table_id", "destination_ipv6_cidr_block"], "_"),
    ("aws_iam_role_policy_attachment", &["role", "policy_arn"], "/"),
    ("aws_iam_user_policy_attachment", &["user", "policy_arn"], "/"),
    ("aws_iam_group_policy_attachment", &["group", "policy_arn"], "/"),
    ("aws_lambda_permission", &["function_name", "statement_id"], "/"),
    ("aws_volume_attachment", &["device_name", "volume_id", "instance_id"], ":"),
    ("aws_cloudwatch_log_stream", &["log_group_name", "name"], ":"),
];
/// The surest first. An `id` may be a mere name, which another account has too, and an import may spell it otherwise.
pub const IDENTIFYING: [&str; 3] = ["arn", "self_link", "id"];
const SINGLE: [&str; 5] = ["id", "name", "arn", "identifier", "self_link"];

/// The likeliest comes first. An import id is committed, so none holds a secret.
pub fn candidates(object: &Object, secrets: &Secrets) -> Vec<String> {
    let value = |path: &&str| public(object, path, secrets);
    let joined = JOINED.iter().filter(|(type_name, ..)| *type_name == object.change.type_name);
    let joined =
        joined.filter_map(|(_, paths, by)| Some(paths.iter().map(value).collect::<Option<Vec<_>>>()?.join(by)));
    joined.chain(SINGLE.iter().filter_map(value).map(str::to_owned)).unique().collect()
}

/// The attributes by which a trial can tell that it has imported this very object.
pub fn identity(object: &Object, secrets: &Secrets) -> Vec<(String, String)> {
    IDENTIFYING.iter().filter_map(|&name| Some((name.to_owned(), public(object, name, secrets)?.to_owned()))).collect()
}

/// The first of [`IDENTIFYING`] that both objects have decides. `None` if there is none.
pub fn are_one<'a>(one: impl Fn(&str) -> Option<&'a str>, other: impl Fn(&str) -> Option<&'a str>) -> Option<bool> {
    let mut both = IDENTIFYING.iter().filter_map(|name| one(name).zip(other(name)));
    both.find(|(one, other)| !one.is_empty() && !other.is_empty()).map(|(one, other)| one == other)
}

/// An attribute's value, unless it is marked as sensitive or holds a secret from elsewhere.
fn public<'a>(object: &'a Object, path: &str, secrets: &Secrets) -> Option<&'a str> {
    let scalar = object.flat.scalar(path)?;
    (!scalar.is_sensitive && secrets.redact(scalar.text) == scalar.text).then_some(scalar.text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_namesake_in_another_account_is_another_object() {
        let object = |id, arn: Option<&'static str>| {
            move |name: &str| match name {
                "id" => Some(id),
                "arn" => arn,
                _ => None,
            }
        };
        for (id, arn, expected) in [
            ("deploy", Some("arn:1:deploy"), true),
            ("deploy", Some("arn:2:deploy"), false),
            ("spelt-otherwise", Some("arn:1:deploy"), true),
            ("deploy", None, true),
            ("deploy", Some(""), true),
            ("other", None, false),
        ] {
            assert_eq!(
                are_one(object("deploy", Some("arn:1:deploy")), object(id, arn)),
                Some(expected),
                "{id} {arn:?}"
            );
        }
    }
}
