//! The backend that a unit gives its module, by `remote_state` or in a file that it generates.

use std::collections::BTreeMap;

use super::config::Layers;
use crate::model::{ANYTHING, Backend, Term};
use crate::source::facts::{FileFacts, Syntax};

/// Around the number of a part that is not plain text. It is a name, so it parses both in a string and outside one.
const MARK: &str = "furrow_part_";

/// See [`crate::model::Unit::backend`].
pub(super) fn of(layers: &Layers) -> Term {
    if has_init_settings(layers) {
        return Term::Unknown;
    }
    let declared = layers.last(&["remote_state"]);
    if declared != Term::Null {
        return Term::map(["backend", "config"].map(|key| (key.to_owned(), declared.setting(key))));
    }
    let files = layers.labelled("generate").into_values();
    files.map(|file| generated(&file)).find(|backend| *backend != Term::Null).unwrap_or(Term::Null)
}

/// Whether `extra_arguments` may change the backend.
pub(super) fn has_init_settings(layers: &Layers) -> bool {
    let all = layers.each(&["terraform", "extra_arguments"]).flat_map(|blocks| Vec::from_iter(blocks.parts().cloned()));
    let arguments = all.flat_map(|block| Vec::from_iter(block.setting("arguments").parts().flat_map(Term::outlines)));
    arguments.into_iter().any(|argument| argument.contains("-backend-config"))
}

/// The backend in the text of a file.
pub fn in_text(text: &str) -> Option<Backend> {
    may_declare(text).then(|| FileFacts::read(text.as_bytes(), Syntax::Hcl).backend).flatten()
}

fn may_declare(text: &str) -> bool {
    text.contains("backend") || text.contains("cloud {")
}

fn generated(file: &Term) -> Term {
    let (contents, disable) = (file.setting("contents"), file.setting("disable"));
    let may_hold_one = |outline: &String| may_declare(outline) || outline.trim().trim_matches(ANYTHING).is_empty();
    if disable.as_bool() == Some(true) || contents == "".into() || !contents.outlines().iter().any(may_hold_one) {
        return Term::Null;
    }
    let parts = if let Term::Joined(parts) = &contents { parts.to_vec() } else { vec![contents] };
    let marked = |(at, part): (usize, &Term)| part.as_text().map_or(format!("{MARK}{at}{MARK}"), str::to_owned);
    let is_certain = disable == Term::Null || disable.as_bool().is_some();
    let Some(backend) = in_text(&String::from_iter(parts.iter().enumerate().map(marked))).filter(|_| is_certain) else {
        return if parts.len() == 1 && parts[0].as_text().is_some() && is_certain { Term::Null } else { Term::Unknown };
    };
    let restored = |text: &str| {
        let part = |(at, piece): (usize, &str)| match at % 2 {
            0 => piece.into(),
            _ => piece.parse().ok().and_then(|at: usize| parts.get(at).cloned()).unwrap_or(Term::Unknown),
        };
        Term::joined(text.split(MARK).enumerate().map(part))
    };
    let settings =
        backend.settings.iter().map(|(key, value)| (key.clone(), value.as_deref().map_or(Term::Unknown, restored)));
    Term::map(BTreeMap::from([
        ("backend".to_owned(), restored(&backend.kind)),
        ("config".to_owned(), Term::map(settings)),
    ]))
}
