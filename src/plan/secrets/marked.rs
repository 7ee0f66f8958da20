//! Gathers the texts that a plan marks as sensitive, to add them to its [`Secrets`] all at once.
//!
//! A plan repeats each up to four times, and to insert very many one by one is slow.

use std::collections::BTreeSet;
use std::mem::take;

use super::{SHORTEST_COPY, Secrets};
use crate::plan::Value;

#[derive(Default)]
pub struct MarkedTexts {
    buffer: String,
    spans: Vec<Span>,
}

/// A plan's size is limited, so 32 bits are enough.
struct Span {
    /// The first bytes of the text, which settle most comparisons without a look at the buffer.
    head: u64,
    start: u32,
    end: u32,
}

impl MarkedTexts {
    /// Adds the parts of a value that are sensitive.
    pub fn add_marked(&mut self, value: &Value) {
        match value {
            Value::Sensitive { value, .. } => super::each_text(value, &mut |text| self.add(text)),
            Value::List(items) => items.iter().for_each(|item| self.add_marked(item)),
            Value::Object(attributes) => attributes.values().for_each(|attribute| self.add_marked(attribute)),
            _ => {}
        }
    }

    fn add(&mut self, text: &str) {
        // No part of it would be long enough either.
        if text.len() < SHORTEST_COPY {
            return;
        }
        let (mut head, start) = ([0; 8], self.buffer.len() as u32);
        head.iter_mut().zip(text.bytes()).for_each(|(place, byte)| *place = byte);
        self.buffer.push_str(text);
        self.spans.push(Span { head: u64::from_be_bytes(head), start, end: self.buffer.len() as u32 });
    }

    pub fn add_to(self, secrets: &mut Secrets) {
        let mut spellings = BTreeSet::from_iter(self.spellings());
        if !spellings.is_empty() {
            secrets.spellings_mut().append(&mut spellings);
        }
    }

    /// Nearly in order, which makes the set quick to build.
    fn spellings(self) -> Vec<Vec<u8>> {
        let Self { buffer, mut spans } = self;
        let text = |span: &Span| &buffer[span.start as usize..span.end as usize];
        spans.sort_unstable_by_key(|span| span.head);
        for alike in spans.chunk_by_mut(|one, next| one.head == next.head) {
            alike.sort_unstable_by_key(text);
        }
        spans.dedup_by_key(|span| text(span));
        spans.shrink_to_fit();
        let (mut all, mut own) = (Vec::with_capacity(spans.len()), Secrets::default());
        for span in &spans {
            own.add_text(text(span), SHORTEST_COPY);
            all.extend(take(own.spellings_mut()));
        }
        all
    }
}
