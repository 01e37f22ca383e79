//! Documents as self-contained pages: no script, and nothing fetched. `maud` escapes all that is spliced in.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::document::{Answer, Block, Cell, Document, Link, visible};

/// The explorer uses it too, under its own styles.
pub const STYLE: &str = include_str!("style.css");
/// A first sentence that is longer than this is a headline only up to its colon.
const LONGEST_HEADLINE: usize = 140;
/// A clause shorter than this, such as "No leak:", is not enough for one.
const SHORTEST_HEADLINE: usize = 20;

/// How text and tables are written where a document is shown.
pub trait Host {
    fn cell(&self, cell: &Cell) -> Markup;
    /// `number` tells the table from the others in its document.
    fn table(&self, number: usize, titles: &[String], rows: &[Vec<Cell>]) -> Markup;
}

/// A file by itself, whose only links are to its own sections.
struct Saved;

impl Host for Saved {
    fn cell(&self, cell: &Cell) -> Markup {
        match &cell.link {
            Some(Link::Section(heading)) => html! { a href=(section(heading)) { (visible(&cell.text)) } },
            _ => html! { (visible(&cell.text)) },
        }
    }

    fn table(&self, _: usize, titles: &[String], rows: &[Vec<Cell>]) -> Markup {
        let name = |title: &str| visible(title.trim_start_matches('>'));
        html! { .table { .scroll { table {
            thead { tr { @for title in titles { th.number[title.starts_with('>')] { (name(title)) } } } }
            tbody { @for row in rows { tr.continued[is_continued(row)] { @for (value, title) in row.iter().zip(titles) {
                td.number[title.starts_with('>')].short[value.text.len() <= 20] data-title=(name(title)) { (self.cell(value)) }
            } } } }
        } } } }
    }
}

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
            body.saved { (body) }
        }
    };
    page.into_string() + "\n"
}

/// A row that only adds an indented line to the one above.
pub fn is_continued(row: &[Cell]) -> bool {
    row.split_last()
        .is_some_and(|(last, others)| last.text.starts_with(' ') && others.iter().all(|cell| cell.text.is_empty()))
}

/// A section's id is its heading up to the colon: `suspect-1`.
fn anchor(heading: &str) -> String {
    let name = heading.split(':').next().unwrap_or_default().to_ascii_lowercase();
    name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-")
}

/// The address of a section in its own page.
pub fn section(heading: &str) -> String {
    format!("#{}", anchor(heading))
}

impl Document {
    pub fn html(&self) -> Markup {
        self.html_in(&Saved)
    }

    /// A document with an answer has its contents list after that, or in a wide window beside it.
    pub fn html_in(&self, host: &dyn Host) -> Markup {
        let blocks: Vec<(usize, &Block)> = self.blocks.iter().enumerate().collect();
        let Some(answer) = self.blocks.iter().position(|block| matches!(block, Block::Answer(_))) else {
            return sections(host, &blocks);
        };
        html! { .report {
            div { (sections(host, &blocks[..=answer])) }
            nav.contents aria-label="Contents" {
                b { "Contents" }
                ul { @for block in &self.blocks { @if let Block::Heading(title) = block {
                    li { a href=(section(title)) { (visible(title)) } }
                } } }
            }
            div { (sections(host, &blocks[answer + 1..])) }
        } }
    }
}

/// Each block comes with its number in the document.
fn sections(host: &dyn Host, blocks: &[(usize, &Block)]) -> Markup {
    let starts_section = |block: &Block| matches!(block, Block::Heading(_) | Block::FoldedHeading(_));
    let all = |blocks: &[(usize, &Block)]| html! { @for &(number, block) in blocks { (block.html(host, number)) } };
    html! { @for section in blocks.chunk_by(|_, &(_, next)| !starts_section(next)) {
        @match section[0] {
            (_, Block::FoldedHeading(title)) => details.folded {
                summary { (visible(title)) }
                // A link to what is inside opens it.
                div id=(anchor(title)) { (all(&section[1..])) }
            },
            _ => (all(section)),
        }
    } }
}

/// The first sentence, and the rest.
fn split_headline(text: &str) -> (&str, &str) {
    let sentence = text.find(". ").map_or(text.len(), |end| end + 1);
    let clause = text[..sentence].find(": ").filter(|&end| sentence > LONGEST_HEADLINE && end > SHORTEST_HEADLINE);
    text.split_at(clause.map_or(sentence, |end| end + 1))
}

/// A browser would break a line after the hyphen of `-Xmx`.
fn with_whole_flags(host: &dyn Host, text: &str) -> Markup {
    let mut pieces = text.split(" -X");
    html! {
        (host.cell(&pieces.next().unwrap_or_default().into()))
        @for piece in pieces {
            @let (flag, rest) = piece.split_at(piece.find(' ').unwrap_or(piece.len()));
            " " span.flag { "-X" (visible(flag)) } (host.cell(&rest.into()))
        }
    }
}

impl Answer {
    fn html(&self, host: &dyn Host) -> Markup {
        let prose = |text: &str| match text.strip_suffix('`').and_then(|text| text.rsplit_once('`')) {
            Some((before, command)) => html! { (with_whole_flags(host, before)) code { (visible(command)) } },
            None => with_whole_flags(host, text),
        };
        let (headline, rest) = split_headline(&self.conclusion);
        html! { .answer.alarm[self.is_alarm].clear[self.is_all_clear] {
            p { b.headline { (prose(headline)) } (prose(rest)) }
            @if let Some((label, advice)) = &self.advice { p { b { (label) ": " } (prose(advice)) } }
        } }
    }
}

impl Block {
    /// `number` is its place in its document.
    pub fn html(&self, host: &dyn Host, number: usize) -> Markup {
        let prose = |text: &str| host.cell(&text.into());
        html! {
            @match self {
                Block::Heading(title) | Block::FoldedHeading(title) => h2 id=(anchor(title)) { (visible(title)) },
                Block::Paragraph(text) => p { (prose(text)) },
                Block::Callout(text) => p.callout {
                    @let (lead, rest) = split_headline(text);
                    b { (prose(lead)) } (prose(rest))
                },
                Block::Answer(answer) => (answer.html(host)),
                Block::Facts(facts) => dl { @for (name, value) in facts { dt { (name) } dd { (host.cell(value)) } } },
                Block::Table(titles, rows) => (host.table(number, titles, rows)),
                Block::Lines(lines) => pre { @for line in lines { (host.cell(line)) "\n" } },
                Block::Path { root, hops } => ol.path {
                    li.root { (prose(root)) }
                    @for hop in hops { li.guilty[hop.guilty] {
                        @if !hop.through.is_empty() { b { (visible(&hop.through)) } " → " }
                        (host.cell(&hop.object))
                    } }
                },
                Block::Figure(figure, _) => (figure),
            }
        }
    }
}
