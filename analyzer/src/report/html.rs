//! Documents as self-contained pages: no script, and nothing fetched. `maud` escapes all that is spliced in.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::document::{Block, Cell, Document, visible};

/// Writes a piece of text with its links. A saved report has nowhere to link to.
pub type Linker<'a> = Option<&'a dyn Fn(&Cell) -> Markup>;

/// The explorer uses it too, under its own styles.
pub const STYLE: &str = include_str!("style.css");

pub fn page(title: &str, body: Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; form-action 'none'";
                title { (visible(title)) }
                style { (PreEscaped(STYLE)) }
            }
            body { (body) }
        }
    };
    page.into_string() + "\n"
}

/// A row that only adds an indented line to the one above.
pub fn is_continued(row: &[Cell]) -> bool {
    row.split_last()
        .is_some_and(|(last, others)| last.text.starts_with(' ') && others.iter().all(|cell| cell.text.is_empty()))
}

impl Document {
    pub fn html(&self) -> Markup {
        html! { @for block in &self.blocks { (block.html(None)) } }
    }
}

impl Block {
    pub fn html(&self, linker: Linker) -> Markup {
        let cell = |cell: &Cell| linker.map_or_else(|| html! { (visible(&cell.text)) }, |linker| linker(cell));
        let prose = |text: &str| cell(&text.into());
        html! {
            @match self {
                Block::Heading(title) => h2 { (visible(title)) },
                Block::Paragraph(text) => p { (prose(text)) },
                Block::Callout(text) => p.callout {
                    @let (lead, rest) = text.split_at(text.find(". ").map_or(0, |end| end + 1));
                    b { (prose(lead)) } (prose(rest))
                },
                Block::Facts(facts) => dl { @for (name, value) in facts { dt { (name) } dd { (cell(value)) } } },
                Block::Table(titles, rows) => .scroll { table {
                    thead { tr { @for title in titles {
                        th.number[title.starts_with('>')] { (visible(title.trim_start_matches('>'))) }
                    } } }
                    tbody { @for row in rows { tr.continued[is_continued(row)] { @for (value, title) in row.iter().zip(titles) {
                        td.number[title.starts_with('>')].short[value.text.len() <= 20] { (cell(value)) }
                    } } } }
                } },
                Block::Lines(lines) => pre { @for line in lines { (cell(line)) "\n" } },
                Block::Path { root, hops } => ol.path {
                    li.root { (prose(root)) }
                    @for hop in hops { li.guilty[hop.guilty] {
                        @if !hop.through.is_empty() { b { (visible(&hop.through)) } " → " }
                        (cell(&hop.object))
                    } }
                },
                Block::Figure(figure, _) => (figure),
            }
        }
    }
}
