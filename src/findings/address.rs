//! The address of a resource or module, as the engine writes it. A key may hold dots and brackets.

use crate::plan::block_address;

pub struct Address<'a> {
    pub text: &'a str,
    /// The module calls, outermost first, and then the resource if there is one.
    pub steps: Vec<Step<'a>>,
}

#[derive(Clone, Copy)]
pub struct Step<'a> {
    /// `module.NAME` or `TYPE.NAME`.
    pub name: &'a str,
    /// With its brackets; empty if there is none.
    pub key: &'a str,
    start: usize,
}

impl Step<'_> {
    pub fn index(&self) -> Option<usize> {
        self.key.strip_prefix('[')?.strip_suffix(']')?.parse().ok()
    }

    pub fn is_module(&self) -> bool {
        self.name.starts_with("module.")
    }
}

impl<'a> Address<'a> {
    /// Any text has at least one step.
    pub fn parse(text: &'a str) -> Self {
        let mut steps = Vec::new();
        let mut start = 0;
        loop {
            let rest = &text[start..];
            let before_key = &rest[..rest.find('[').unwrap_or(rest.len())];
            let dots_inside = if rest.starts_with("data.") { 2 } else { 1 };
            let name = before_key.match_indices('.').nth(dots_inside).map_or(before_key, |(at, _)| &rest[..at]);
            let key = leading_key(&rest[name.len()..]);
            steps.push(Step { name, key, start });
            start += name.len() + key.len();
            if !text[start..].starts_with('.') {
                return Self { text, steps };
            }
            start += 1;
        }
    }

    pub fn last(&self) -> usize {
        self.steps.len() - 1
    }

    /// The text up to this step's name, without its key.
    pub fn up_to_name(&self, step: usize) -> &'a str {
        &self.text[..self.steps[step].start + self.steps[step].name.len()]
    }

    pub fn up_to_key(&self, step: usize) -> &'a str {
        &self.text[..self.up_to_name(step).len() + self.steps[step].key.len()]
    }

    /// The module instance that holds this step, with a final dot unless it is the root.
    pub fn before(&self, step: usize) -> &'a str {
        &self.text[..self.steps[step].start]
    }

    pub fn module_prefix(&self) -> &'a str {
        self.before(self.last())
    }

    pub fn after(&self, step: usize) -> &'a str {
        &self.text[self.up_to_key(step).len()..]
    }

    /// The names of the module calls that lead to this step.
    pub fn calls(&self, step: usize) -> Vec<&'a str> {
        self.steps[..step].iter().map(|step| step.name).collect()
    }

    /// Each index in it, with the text that the index follows and the text that follows the index.
    pub fn indexes(&self) -> impl Iterator<Item = (&'a str, usize, &'a str)> {
        (0..self.steps.len())
            .filter_map(|step| Some((self.up_to_name(step), self.steps[step].index()?, self.after(step))))
    }

    /// The address of the block in the source, which has no keys.
    pub fn block(&self) -> String {
        block_address(self.text)
    }

    /// Each address that takes this one in, from the outermost call to itself.
    pub fn prefixes(&self) -> impl Iterator<Item = &'a str> {
        (0..self.steps.len()).flat_map(|step| {
            let keyed = (!self.steps[step].key.is_empty()).then(|| self.up_to_key(step));
            [self.up_to_name(step)].into_iter().chain(keyed)
        })
    }

    /// Whether `-target` with the other address names this one. A step without a key names them all.
    pub fn is_within(&self, other: &Self) -> bool {
        let agrees = |(own, theirs): (&Step, &Step)| own.name == theirs.name && [own.key, ""].contains(&theirs.key);
        other.steps.len() <= self.steps.len() && self.steps.iter().zip(&other.steps).all(agrees)
    }
}

fn leading_key(text: &str) -> &str {
    if !text.starts_with('[') {
        return "";
    }
    let mut is_quoted = false;
    let mut chars = text.char_indices();
    while let Some((at, c)) = chars.next() {
        match c {
            '\\' if is_quoted => drop(chars.next()),
            '"' => is_quoted = !is_quoted,
            ']' if !is_quoted => return &text[..=at],
            _ => {}
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_may_look_like_an_address() {
        let address = Address::parse(r#"module.a["x].\"y.z"].module.b.aws_vpc.main[2]"#);
        assert_eq!(address.block(), "module.a.module.b.aws_vpc.main");
        assert_eq!(address.after(0), ".module.b.aws_vpc.main[2]");
        assert_eq!(address.steps.iter().map(Step::index).collect::<Vec<_>>(), [None, None, Some(2)]);
        assert!(address.is_within(&Address::parse("module.a.module.b")));
        assert!(!address.is_within(&Address::parse("module.a[0]")));
    }

    #[test]
    fn no_text_is_too_odd() {
        for text in ["", ".", "[", "a.b[\"", "a.b[0]é", "a.b.", "..[].."] {
            assert!(text.starts_with(Address::parse(text).up_to_key(0)));
        }
    }
}
