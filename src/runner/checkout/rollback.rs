//! Writes the `moved`, `removed` and `import` blocks that a rollback needs.

use std::io;
use std::path::Path;

use serde_json::json;

use crate::model::Rollback;
use crate::plan::escape_templates;
use crate::runner::files::replace;
use crate::runner::spec::RunSpec;

/// Only a run that plans needs it, since a plan file carries its own copy of the source.
pub const FILE: &str = "furrow_take_back.tf.json";

pub fn lay_out(spec: &RunSpec, root: &Path) -> io::Result<()> {
    let plans = spec.operation.as_apply().is_none_or(|apply| apply.renews_login);
    let Some(operation) = spec.operation.planned().filter(|_| plans) else { return Ok(()) };
    let Some(Rollback { moves, forgets, imports, .. }) = &operation.rollback else { return Ok(()) };
    if moves.len() + forgets.len() + imports.len() == 0 {
        return Ok(());
    }
    let lifecycle = json!({ "destroy": false });
    // In JSON syntax an address is taken literally, but any other string is a template.
    let blocks = json!({
        "moved": Vec::from_iter(moves.iter().map(|(from, to)| json!({ "from": from, "to": to }))),
        "removed": Vec::from_iter(forgets.iter().map(|from| json!({ "from": from, "lifecycle": lifecycle }))),
        "import": Vec::from_iter(imports.iter().map(|(to, id)| json!({ "to": to, "id": escape_templates(id) }))),
    });
    replace(&root.join(FILE), blocks.to_string().as_bytes())
}
