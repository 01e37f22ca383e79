//! A page of the manual, read as the commands that it shows, the output that it promises and its links.

use std::path::{Path, PathBuf};

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

/// Code within a sentence or a table is a command if it has arguments and starts with one of these.
const PROGRAMS: [&str; 21] = [
    "rjvm-analyze",
    "rjava",
    "java",
    "javac",
    "jcmd",
    "jinfo",
    "jmap",
    "jps",
    "jstack",
    "jstat",
    "cargo",
    "cat",
    "docker",
    "head",
    "jq",
    "kill",
    "kubectl",
    "pmap",
    "ssh",
    "sudo",
    "zcat",
];

/// A word before one of these is a command of the analyzer, as in `histogram DUMP`.
const FIRST_OPERANDS: [&str; 5] = ["DUMP", "OLD", "PID", "SHELL", "FOLDER"];

pub enum Step {
    /// A block marked `sh`, or with no language.
    Block(String),
    /// A command within a sentence or a table.
    Inline(String),
    /// A block marked `sql` or `sqlite`.
    Query(String),
    /// A block marked `text`, which has excerpts of what the last `Block` printed. Of one marked `text varies`,
    /// whose wording depends on the run's timing, this is only what comes before the first colon.
    Output(String),
    /// A block marked `diff`, which the reader applies to the Java file in their folder.
    Edit(String),
}

pub struct Page {
    pub path: PathBuf,
    pub steps: Vec<Step>,
    pub links: Vec<String>,
    pub anchors: Vec<String>,
}

impl Page {
    pub fn read(path: &Path) -> Page {
        let markdown = std::fs::read_to_string(path).unwrap();
        let mut page = Page { path: path.to_owned(), steps: Vec::new(), links: Vec::new(), anchors: Vec::new() };
        // The text since the start of the last heading or block.
        let mut text = String::new();
        let mut language = String::new();
        for event in Parser::new_ext(&markdown, Options::ENABLE_TABLES) {
            match event {
                Event::Start(Tag::Heading { .. }) => text.clear(),
                Event::End(TagEnd::Heading(_)) => page.anchors.push(anchor(&text)),
                Event::Start(Tag::CodeBlock(kind)) => {
                    text.clear();
                    language = match kind {
                        CodeBlockKind::Fenced(name) => name.to_string(),
                        CodeBlockKind::Indented => String::new(),
                    };
                }
                Event::End(TagEnd::CodeBlock) => page.steps.extend(block(&language, text.clone())),
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(dest_url.to_string());
                }
                Event::Text(more) => text.push_str(&more),
                Event::Code(code) => {
                    text.push_str(&code);
                    page.steps.extend(inline_command(&code).map(Step::Inline));
                }
                _ => {}
            }
        }
        page
    }

    pub fn name(&self) -> &str {
        self.path.file_name().unwrap().to_str().unwrap()
    }
}

fn block(language: &str, text: String) -> Option<Step> {
    match language {
        "sh" | "" => Some(Step::Block(text)),
        "sql" | "sqlite" => Some(Step::Query(text)),
        "text" => Some(Step::Output(text)),
        "text varies" => Some(Step::Output(text.split(':').next().unwrap().to_owned())),
        "diff" => Some(Step::Edit(text)),
        "json" => None,
        _ => panic!("the test doesn't know what to do with a block of `{language}`:\n{text}"),
    }
}

fn inline_command(code: &str) -> Option<String> {
    // Settings such as `RJVM_JOBS=9` may come first.
    let words: Vec<&str> = code.split(' ').skip_while(|word| word.contains('=')).collect();
    match words[..] {
        [program, ..] if program.starts_with("scripts/") => Some(code.to_owned()),
        [program, _, ..] if PROGRAMS.contains(&program) => Some(code.to_owned()),
        [_, operand, ..] if FIRST_OPERANDS.contains(&operand) => Some(format!("rjvm-analyze {code}")),
        _ => None,
    }
}

/// As GitHub makes it.
fn anchor(heading: &str) -> String {
    let mut anchor = heading.to_lowercase().replace(' ', "-");
    anchor.retain(|letter| letter.is_alphanumeric() || "-_".contains(letter));
    anchor
}
