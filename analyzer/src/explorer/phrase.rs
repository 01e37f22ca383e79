//! Text with links in it. A table can sort and filter it as text, and writing it as HTML escapes all of it.

use std::ops::Add;

use maud::{Markup, Render, html};

use crate::report::document::visible;

/// A longer text is shown cut, and opens on a click.
const LONGEST_SHOWN: usize = 200;

#[derive(Clone, Default)]
pub struct Phrase(Vec<Piece>);

#[derive(Clone)]
enum Piece {
    Plain(String),
    Link {
        text: String,
        address: String,
    },
    /// A remark of ours.
    Note(String),
    /// Contents of the heap.
    Value(String),
    /// What was searched for.
    Mark(String),
    /// It may be long, and have many lines.
    Passage(String),
    Break,
}

impl Phrase {
    pub fn link(text: impl Into<String>, address: impl ToString) -> Self {
        Self(vec![Piece::Link { text: text.into(), address: address.to_string() }])
    }

    pub fn note(text: impl Into<String>) -> Self {
        Self(vec![Piece::Note(text.into())])
    }

    pub fn value(text: impl Into<String>) -> Self {
        Self(vec![Piece::Value(text.into())])
    }

    pub fn mark(text: impl Into<String>) -> Self {
        Self(vec![Piece::Mark(text.into())])
    }

    pub fn passage(text: impl Into<String>) -> Self {
        Self(vec![Piece::Passage(text.into())])
    }

    pub fn lines(lines: impl IntoIterator<Item = Self>) -> Self {
        Self::joined(lines, &Piece::Break)
    }

    pub fn list(items: impl IntoIterator<Item = Self>) -> Self {
        Self::joined(items, &Piece::Plain(", ".into()))
    }

    fn joined(items: impl IntoIterator<Item = Self>, separator: &Piece) -> Self {
        let mut pieces = Vec::new();
        for item in items {
            if !pieces.is_empty() {
                pieces.push(separator.clone());
            }
            pieces.extend(item.0);
        }
        Self(pieces)
    }

    pub fn is_empty(&self) -> bool {
        self.0.iter().all(|piece| piece.text().is_empty())
    }

    pub fn text(&self) -> String {
        self.0.iter().map(Piece::text).collect()
    }
}

impl Piece {
    fn text(&self) -> &str {
        match self {
            Self::Plain(text) | Self::Note(text) | Self::Value(text) | Self::Mark(text) | Self::Passage(text) => text,
            Self::Link { text, .. } => text,
            Self::Break => "\n",
        }
    }
}

impl From<String> for Phrase {
    fn from(text: String) -> Self {
        Self(vec![Piece::Plain(text)])
    }
}

impl From<&str> for Phrase {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl<T: Into<Self>> Add<T> for Phrase {
    type Output = Self;

    fn add(mut self, more: T) -> Self {
        self.0.extend(more.into().0);
        self
    }
}

impl Render for Phrase {
    fn render(&self) -> Markup {
        html! { @for piece in &self.0 { @match piece {
            Piece::Plain(text) => (visible(text)),
            Piece::Link { text, address } => a href=(address) { (visible(text)) },
            Piece::Note(text) => span.note { (visible(text)) },
            Piece::Value(text) => span.value { (visible(text)) },
            Piece::Mark(text) => mark { (visible(text)) },
            Piece::Passage(text) => @match text.char_indices().nth(LONGEST_SHOWN) {
                Some((end, _)) => details.passage { summary { span { (visible(&text[..end])) "…" } } (with_lines(text)) },
                None => (with_lines(text)),
            },
            Piece::Break => br;
        } } }
    }
}

/// Escapes all control characters but line ends and tabs.
pub fn with_lines(text: &str) -> String {
    let line = |line: &str| line.split('\t').map(visible).collect::<Vec<_>>().join("\t");
    text.lines().map(line).collect::<Vec<_>>().join("\n")
}
