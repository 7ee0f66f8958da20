//! Finds a login that a data source has put into a saved plan, such as a cluster's token.
//!
//! The engine does not read a data source again at apply. So the provider would log in with the plan's token, which is
//! that of the plan's identity, and which has often expired by then.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::is_credential;

/// One item of a plan's `provider_config`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Provider {
    pub module_address: String,
    full_name: String,
    expressions: BTreeMap<String, Value>,
}

impl Provider {
    /// The provider's address, if one of its credentials may come from a data source. Plan JSON does not say what a
    /// local value or a module's input or output is made of, so those count too.
    pub fn logs_in_with_data(&self) -> Option<&str> {
        let mut arguments = self.expressions.iter();
        arguments.any(|(name, value)| self.may_be_read(name, value)).then_some(&self.full_name)
    }

    fn may_be_read(&self, name: &str, expression: &Value) -> bool {
        let Some(references) = expression.get("references").and_then(Value::as_array) else {
            let blocks = expression.as_array().into_iter().flatten().chain([expression]).filter_map(Value::as_object);
            let mut arguments = blocks.flatten().filter(|(name, _)| *name != "constant_value");
            return arguments.any(|(name, value)| self.may_be_read(name, value));
        };
        let names_a_login = |reference: &str| reference.rsplit('.').next().is_some_and(is_credential);
        // An argument that is an object, such as helm's `kubernetes`, lists the references of all its members.
        references.iter().filter_map(Value::as_str).any(|reference| {
            let is_open = match reference.split('.').next() {
                Some("data" | "local" | "module") => true,
                Some("var") => !self.module_address.is_empty(),
                _ => false,
            };
            is_open && (is_credential(name) || names_a_login(reference))
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_credential_that_may_come_from_a_data_source_counts() {
        let uses = |reference: &str| json!({ "references": [reference] });
        for (expressions, counts) in [
            (json!({ "token": uses("data.aws_eks_cluster_auth.this.token") }), true),
            (json!({ "client_key": uses("local.login") }), true),
            (json!({ "kubernetes": [{ "token": uses("module.cluster.login") }] }), true),
            (json!({ "kubernetes": uses("data.google_client_config.this.access_token") }), true),
            (json!({ "host": uses("data.aws_eks_cluster.this.endpoint") }), false),
            (json!({ "token": uses("var.token") }), false),
            (json!({ "token": uses("ephemeral.aws_eks_cluster_auth.this.token") }), false),
            (json!({ "token": { "constant_value": "data.x" } }), false),
        ] {
            let provider: Provider = serde_json::from_value(json!({ "expressions": expressions })).unwrap();
            assert_eq!(provider.logs_in_with_data().is_some(), counts, "{expressions}");
        }
    }
}
