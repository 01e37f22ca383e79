//! Documents as self-contained pages: no script, and nothing fetched. `maud` escapes all that is spliced in.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::document::{Block, Cell, Document, Link, visible};

/// Gives a link its address. A saved report has nowhere to link to.
pub type Linker<'a> = Option<&'a dyn Fn(&Link) -> String>;

pub fn page(title: &str, body: Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; form-action 'self'";
                title { (visible(title)) }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body { (body) }
        }
    };
    page.into_string() + "\n"
}

/// A row that only adds an indented line to the one above.
fn is_continued(row: &[Cell]) -> bool {
    row.split_last()
        .is_some_and(|(last, others)| last.text.starts_with(' ') && others.iter().all(|cell| cell.text.is_empty()))
}

impl Document {
    pub fn html(&self, linker: Linker) -> Markup {
        let cell = |cell: &Cell| match cell.link.as_ref().zip(linker) {
            Some((link, linker)) => html! { a href=(linker(link)) { (visible(&cell.text)) } },
            None => html! { (visible(&cell.text)) },
        };
        html! {
            @for block in &self.blocks {
                @match block {
                    Block::Heading(title) => h2 { (visible(title)) },
                    Block::Paragraph(text) => p { (visible(text)) },
                    Block::Callout(text) => p.callout {
                        @let (lead, rest) = text.split_at(text.find(". ").map_or(0, |end| end + 1));
                        b { (visible(lead)) } (visible(rest))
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
                        li.root { (visible(root)) }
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
}
