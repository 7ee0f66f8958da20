//! The fuzz target for the edits that fixes are made of.

use std::hint::black_box;

use super::hcl::{Block, File, Splice};
use crate::parser_stack::{nesting, with_stack_for};
use crate::plan::quoted;

/// Makes each kind of edit in the first blocks of a file. Returns whether it made any.
pub fn edits(input: &[u8]) -> bool {
    let [file, json] = ["main.tf", "main.tf.json"].map(|path| File::new(path.to_owned(), input.to_vec()));
    for block in file.body().blocks.iter().chain(&json.body().blocks) {
        black_box((block.address(), block.all_expressions().filter_map(|it| it.reference()).count()));
    }
    if !file.is_editable() || !parses(&file.text) {
        return false;
    }
    let edited = |splices: Vec<Splice>| {
        let after = File::new(file.path.clone(), file.edited(splices).unwrap().after.unwrap().into_bytes());
        assert!(parses(&after.text), "the edit has broken the file:\n{}", after.text);
        after
    };
    let (name, text) = ("added_by_a_fix", file.text.lines().next().unwrap_or_default());
    let is_new = |block: &Block| block.attribute(name).is_none();
    let blocks = &file.body().blocks;
    for (at, block) in blocks.iter().enumerate().take(3).filter(|(_, block)| is_new(block)) {
        let after = edited(file.extend(block, &format!("{name} = {}", quoted(text))));
        assert_eq!(after.body().blocks[at].attribute(name).and_then(|it| it.value.text()), Some(text));

        let after = edited(vec![file.add_after(block, "moved {\n}\n")]);
        assert_eq!(after.body().blocks.get(at + 1).map(|block| &*block.kind), Some("moved"));

        assert_eq!(edited(vec![file.remove(&block.span)]).body().blocks.len(), blocks.len() - 1);

        if let Some(old) = block.attributes.first() {
            let after = edited(file.rename(block, old, name));
            let new = &after.body().blocks[at].attributes[0];
            assert_eq!((&*new.name, after.at(&new.value.span)), (name, file.at(&old.value.span)));
        }
    }
    !blocks.is_empty()
}

fn parses(text: &str) -> bool {
    with_stack_for(nesting(text), || hcl_edit::parser::parse_body(text).is_ok()) == Some(true)
}
