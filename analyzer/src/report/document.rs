//! What a view says, before it is text, Markdown or HTML. Strings here are raw: each renderer escapes them all.

use std::fmt::Write;

use maud::Markup;

use crate::graph::model::Reachability;

#[derive(Clone)]
pub enum Link {
    /// By address.
    Object(String),
    Class(String),
    Reachability(Reachability),
    /// Of the same document, by its heading.
    Section(String),
}

#[derive(Clone, Default)]
pub struct Cell {
    pub text: String,
    /// A saved report follows only those to its sections. The explorer also links the names in text that has none.
    pub link: Option<Link>,
}

impl<T: Into<String>> From<T> for Cell {
    fn from(text: T) -> Self {
        Self { text: text.into(), link: None }
    }
}

impl Cell {
    pub fn linked(text: impl Into<String>, link: Link) -> Self {
        Self { text: text.into(), link: Some(link) }
    }
}

/// One step of a drawn path.
pub struct Hop {
    pub through: String,
    pub object: Cell,
    /// It is the field to look at.
    pub guilty: bool,
}

/// What a report opens with.
pub struct Answer {
    pub conclusion: String,
    /// A label, and what to do. A page repeats that here, so that it is on the first screen.
    pub advice: Option<(&'static str, String)>,
    pub is_alarm: bool,
    pub is_all_clear: bool,
}

pub enum Block {
    Heading(String),
    /// On a page its section is closed at first, and is left out of the contents list.
    FoldedHeading(String),
    Answer(Answer),
    Paragraph(String),
    /// A warning.
    Callout(String),
    Facts(Vec<(&'static str, Cell)>),
    /// A title that starts with `>` is that of a column of numbers.
    Table(Vec<String>, Vec<Vec<Cell>>),
    Lines(Vec<Cell>),
    Path {
        root: String,
        hops: Vec<Hop>,
    },
    /// A drawing for HTML, and the lines that stand for it in the other formats, if any.
    Figure(Markup, Vec<Cell>),
}

#[derive(Default)]
pub struct Document {
    pub blocks: Vec<Block>,
    /// It is to be HTML, which has room for more than a terminal has.
    pub is_page: bool,
}

/// Control characters and those that reorder text are written as escapes, so a name can't act on a terminal.
pub fn visible(text: &str) -> String {
    let acts = |c: char| {
        c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{2028}' | '\u{2029}')
    };
    text.chars().fold(String::new(), |mut out, c| {
        if acts(c) {
            out.extend(c.escape_default())
        } else {
            out.push(c)
        }
        out
    })
}

impl Document {
    pub fn for_page() -> Self {
        Self { is_page: true, ..Self::default() }
    }

    /// Draws a picture that only a page has.
    pub fn figure(&mut self, draw: impl FnOnce() -> Markup) {
        if self.is_page {
            self.add(Block::Figure(draw(), Vec::new()));
        }
    }

    pub fn add(&mut self, block: Block) {
        self.blocks.push(block);
    }

    pub fn heading(&mut self, text: impl Into<String>) {
        self.add(Block::Heading(text.into()));
    }

    pub fn paragraph(&mut self, text: impl Into<String>) {
        self.add(Block::Paragraph(text.into()));
    }

    /// A table with no rows is left out.
    pub fn table<const N: usize>(&mut self, titles: [&str; N], rows: impl IntoIterator<Item = [Cell; N]>) {
        let rows: Vec<Vec<Cell>> = rows.into_iter().map(Vec::from).collect();
        if !rows.is_empty() {
            self.add(Block::Table(titles.map(String::from).into(), rows));
        }
    }

    pub fn lines<T: Into<Cell>>(&mut self, lines: impl IntoIterator<Item = T>) {
        let lines: Vec<Cell> = lines.into_iter().map(Into::into).collect();
        if !lines.is_empty() {
            self.add(Block::Lines(lines));
        }
    }

    pub fn text(&self) -> String {
        let wrap = |text: &str| {
            let options =
                textwrap::Options::new(100).break_words(false).word_splitter(textwrap::WordSplitter::NoHyphenation);
            textwrap::fill(&visible(text), options) + "\n"
        };
        let render = |block: &Block| match block {
            Block::Heading(title) | Block::FoldedHeading(title) => {
                format!("{}\n{}\n", visible(title), "=".repeat(title.chars().count().min(100)))
            }
            Block::Paragraph(text) | Block::Callout(text) | Block::Answer(Answer { conclusion: text, .. }) => {
                wrap(text)
            }
            Block::Facts(facts) => aligned(
                &[false; 2],
                facts.iter().map(|(name, value)| vec![format!("{name}:"), visible(&value.text)]).collect(),
            ),
            Block::Table(titles, rows) => {
                let head = titles.iter().map(|title| visible(title.trim_start_matches('>'))).collect();
                let rows = std::iter::once(head)
                    .chain(rows.iter().map(|row| row.iter().map(|cell| visible(&cell.text)).collect()));
                aligned(&titles.iter().map(|title| title.starts_with('>')).collect::<Vec<_>>(), rows.collect())
            }
            Block::Lines(lines) | Block::Figure(_, lines) => {
                lines.iter().map(|line| format!("  {}\n", visible(&line.text))).collect()
            }
            Block::Path { root, hops } => path_lines(root, hops),
        };
        self.join(render)
    }

    pub fn markdown(&self) -> String {
        let escape = |text: &str| -> String {
            let escaped = visible(text)
                .chars()
                .flat_map(|c| "\\`*_[]<>|&#~$@".contains(c).then_some('\\').into_iter().chain([c]))
                .collect::<String>();
            // Tables would lose the indentation of a tree.
            "&nbsp;".repeat(escaped.len() - escaped.trim_start().len()) + escaped.trim_start()
        };
        let fenced = |text: String| {
            let fence = "`".repeat(text.split(|c| c != '`').map(str::len).max().unwrap_or(0).max(2) + 1);
            format!("{fence}text\n{text}{fence}\n")
        };
        let row = |cells: Vec<String>| format!("| {} |\n", cells.join(" | "));
        let render = |block: &Block| match block {
            Block::Heading(title) | Block::FoldedHeading(title) => format!("## {}\n", escape(title)),
            Block::Paragraph(text) => escape(text) + "\n",
            Block::Callout(text) | Block::Answer(Answer { conclusion: text, .. }) => format!("> {}\n", escape(text)),
            Block::Facts(facts) => {
                facts.iter().map(|(name, value)| format!("- {name}: {}\n", escape(&value.text))).collect()
            }
            Block::Table(titles, rows) => {
                let head = row(titles.iter().map(|title| escape(title.trim_start_matches('>'))).collect());
                let rule =
                    row(titles.iter().map(|title| if title.starts_with('>') { "--:" } else { "---" }.into()).collect());
                rows.iter().fold(head + &rule, |table, cells| {
                    table + &row(cells.iter().map(|cell| escape(&cell.text)).collect())
                })
            }
            Block::Figure(_, lines) if lines.is_empty() => String::new(),
            Block::Lines(lines) | Block::Figure(_, lines) => {
                fenced(lines.iter().map(|line| visible(&line.text) + "\n").collect())
            }
            Block::Path { root, hops } => fenced(path_lines(root, hops)),
        };
        self.join(render)
    }

    fn join(&self, render: impl Fn(&Block) -> String) -> String {
        self.blocks.iter().map(render).filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\n")
    }
}

fn path_lines(root: &str, hops: &[Hop]) -> String {
    hops.iter().fold(format!("  {}\n", visible(root)), |mut out, hop| {
        let arrow = if hop.through.is_empty() { String::new() } else { format!("{} -> ", visible(&hop.through)) };
        let _ =
            writeln!(out, "    {arrow}{}{}", visible(&hop.object.text), if hop.guilty { "   <== here" } else { "" });
        out
    })
}

fn aligned(to_right: &[bool], rows: Vec<Vec<String>>) -> String {
    // One very long value must not widen every line.
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0).min(80);
    let (widths, mut out): (Vec<usize>, _) = ((0..to_right.len()).map(width).collect(), String::new());
    for row in &rows {
        for ((cell, &width), &to_right) in row.iter().zip(&widths).zip(to_right) {
            let _ = if to_right { write!(out, "  {cell:>width$}") } else { write!(out, "  {cell:<width$}") };
        }
        out.truncate(out.trim_end_matches(' ').len());
        out.push('\n');
    }
    out
}
