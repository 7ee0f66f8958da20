//! Changes rendered as Markdown or terminal text.
