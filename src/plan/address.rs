//! Parses the address of a resource or module, such as `module.app["eu"].aws_subnet.private[0]`. A key may hold dots
//! and brackets.

#[derive(Clone)]
pub struct Address<'a> {
    pub text: &'a str,
    /// The module calls, outermost first, and then the resource if there is one.
    pub segments: Vec<Segment<'a>>,
}

#[derive(Clone, Copy)]
pub struct Segment<'a> {
    /// `module.NAME` or `TYPE.NAME`.
    pub name: &'a str,
    /// With its brackets; empty if there is none.
    pub key: &'a str,
    start: usize,
}

impl Segment<'_> {
    pub fn index(&self) -> Option<usize> {
        self.key.strip_prefix('[')?.strip_suffix(']')?.parse().ok()
    }

    pub fn is_module(&self) -> bool {
        self.name.starts_with("module.")
    }
}

impl<'a> Address<'a> {
    /// Never fails: any text gives at least one segment.
    pub fn parse(text: &'a str) -> Self {
        let mut segments = Vec::new();
        let mut start = 0;
        loop {
            let rest = &text[start..];
            let before_key = &rest[..rest.find('[').unwrap_or(rest.len())];
            let dots_inside = if rest.starts_with("data.") { 2 } else { 1 };
            let name = before_key.match_indices('.').nth(dots_inside).map_or(before_key, |(at, _)| &rest[..at]);
            let key = leading_key(&rest[name.len()..]);
            segments.push(Segment { name, key, start });
            start += name.len() + key.len();
            if !text[start..].starts_with('.') {
                return Self { text, segments };
            }
            start += 1;
        }
    }

    pub fn last(&self) -> usize {
        self.segments.len() - 1
    }

    /// The address up to this segment's name, without its key.
    pub fn up_to_name(&self, segment: usize) -> &'a str {
        &self.text[..self.segments[segment].start + self.segments[segment].name.len()]
    }

    pub fn up_to_key(&self, segment: usize) -> &'a str {
        &self.text[..self.up_to_name(segment).len() + self.segments[segment].key.len()]
    }

    /// The address of the module instance that holds this segment, with a final dot. Empty for the root module.
    pub fn before(&self, segment: usize) -> &'a str {
        &self.text[..self.segments[segment].start]
    }

    pub fn module_prefix(&self) -> &'a str {
        self.before(self.last())
    }

    pub fn after(&self, segment: usize) -> &'a str {
        &self.text[self.up_to_key(segment).len()..]
    }

    /// The module calls that lead to this segment, each as `module.NAME`.
    pub fn calls(&self, segment: usize) -> Vec<&'a str> {
        self.segments[..segment].iter().map(|segment| segment.name).collect()
    }

    /// Splits the address at each `count` index: `module.a[2].b.c` gives `("module.a", 2, ".b.c")`.
    pub fn indexes(&self) -> impl Iterator<Item = (&'a str, usize, &'a str)> {
        (0..self.segments.len()).filter_map(|segment| {
            Some((self.up_to_name(segment), self.segments[segment].index()?, self.after(segment)))
        })
    }

    /// The address of the block in the source, which has no keys.
    pub fn block(&self) -> String {
        block_address(self.text)
    }

    /// Whether the two differ only in their keys.
    pub fn is_in_block_of(&self, other: &Self) -> bool {
        self.segments.iter().map(|segment| segment.name).eq(other.segments.iter().map(|segment| segment.name))
    }

    /// Each address that contains this one: `module.a[0].b.c` gives `module.a`, `module.a[0]` and itself.
    pub fn prefixes(&self) -> impl Iterator<Item = &'a str> {
        (0..self.segments.len()).flat_map(|segment| {
            let keyed = (!self.segments[segment].key.is_empty()).then(|| self.up_to_key(segment));
            [self.up_to_name(segment)].into_iter().chain(keyed)
        })
    }

    /// Whether `-target=OTHER` would select this address. A segment without a key matches every instance.
    pub fn is_within(&self, other: &Self) -> bool {
        let agrees =
            |(own, theirs): (&Segment, &Segment)| own.name == theirs.name && [own.key, ""].contains(&theirs.key);
        other.segments.len() <= self.segments.len() && self.segments.iter().zip(&other.segments).all(agrees)
    }
}

/// The address of the block in the source: this address without any index or key. Text that follows the address, as in
/// a line of progress, is kept.
pub fn block_address(address: &str) -> String {
    let (mut block, mut rest) = (String::with_capacity(address.len()), address);
    while let Some(at) = rest.find('[') {
        block += &rest[..at];
        rest = &rest[at + leading_key(&rest[at..]).len()..];
    }
    block + rest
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
        assert_eq!(address.segments.iter().map(Segment::index).collect::<Vec<_>>(), [None, None, Some(2)]);
        assert!(address.is_within(&Address::parse("module.a.module.b")));
        assert!(!address.is_within(&Address::parse("module.a[0]")));
    }

    #[test]
    fn a_line_of_progress_loses_only_its_keys() {
        assert_eq!(block_address(r#"a.b["k]"]: Creating... [10s elapsed]"#), "a.b: Creating... ");
    }

    #[test]
    fn no_text_is_too_odd() {
        for text in ["", ".", "[", "a.b[\"", "a.b[0]é", "a.b.", "..[].."] {
            assert!(text.starts_with(Address::parse(text).up_to_key(0)));
        }
    }
}
