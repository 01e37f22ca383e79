//! Runs the commands that the README and the pages in `docs` show, and compares what they print with what the pages show.
//! A new page or command is run without being named here. `page.rs` says what counts as a command.

mod excerpt;
mod page;
mod reader;

use page::{Page, Step};
use rayon::prelude::*;
use reader::Reader;
use rjvm_tests::{files, source};

/// Their commands are the tests and the benchmarks themselves.
const PAGES_FOR_DEVELOPERS: [&str; 2] = ["architecture.md", "performance.md"];

/// How the commands start that take many minutes, change the machine or need another one. A script among them must exist.
const NOT_RUN: [&str; 10] = [
    "scripts/test",
    "scripts/package",
    "scripts/scoreboard",
    "scripts/conformance",
    "scripts/link-all",
    "scripts/services",
    "cargo run --release --example verdict_study ",
    "cargo install --locked --git URL ",
    "sudo apt install ",
    "docker inspect ",
];

/// Sentences name these, and they are not whole commands.
const MENTIONS: [&str; 4] = ["kill -9", "kubectl logs", "jmap -histo", "rjvm-analyze sql --format json"];

/// Most of a page's time is spent waiting for a sample to leak.
const PAGES_AT_ONCE: usize = 4;

fn pages() -> Vec<Page> {
    let mut paths = vec![source("README.md")];
    paths.extend(files(&source("docs"), "md"));
    paths.iter().map(|path| Page::read(path)).collect()
}

fn without_lines_not_run(commands: &str) -> String {
    let mut kept = String::new();
    for line in commands.lines() {
        if !NOT_RUN.iter().any(|start| line.starts_with(start)) {
            kept += &format!("{line}\n");
        } else if line.starts_with("scripts/") {
            assert!(source(line.split(' ').next().unwrap()).is_file(), "no script for {line}");
        }
    }
    kept
}

/// Stops at the first step that goes wrong, since later ones may need its files.
fn follow(page: &Page) -> Result<(), String> {
    let mut reader = Reader::of(page.name());
    let run = |reader: &mut Reader, commands: &str| {
        let outcome = reader.run(&without_lines_not_run(commands));
        outcome.map_err(|output| format!("{}: this failed:\n{commands}\n{output}", page.name()))
    };
    let mut printed = String::new();
    for step in &page.steps {
        match step {
            Step::Block(commands) => printed = run(&mut reader, commands)?,
            Step::Inline(command) if MENTIONS.contains(&command.as_str()) => {}
            Step::Inline(command) => {
                run(&mut reader, command)?;
            }
            Step::Query(query) => {
                run(&mut reader, &format!("rjvm-analyze sql app.hprof '{}'", query.replace('\'', r"'\''")))?;
            }
            Step::Edit(diff) => reader.edit(diff),
            Step::Output(shown) => {
                let missing = excerpt::missing(shown, &printed);
                if !missing.is_empty() {
                    return Err(format!("{} shows {missing:#?}, but the output is:\n{printed}", page.name()));
                }
            }
        }
    }
    Ok(())
}

#[test]
fn every_command_runs_and_prints_what_is_shown() {
    let mut pages = pages();
    pages.retain(|page| !PAGES_FOR_DEVELOPERS.contains(&page.name()));
    let readers = rayon::ThreadPoolBuilder::new().num_threads(PAGES_AT_ONCE).build().unwrap();
    let failures: Vec<String> =
        readers.install(|| pages.iter().par_bridge().filter_map(|page| follow(page).err()).collect());
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
}

#[test]
fn every_link_leads_somewhere() {
    let mut broken = Vec::new();
    for page in pages().into_iter().chain([Page::read(&source("CHANGELOG.md"))]) {
        for link in page.links.iter().filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.path.clone() } else { page.path.parent().unwrap().join(file) };
            let is_there =
                target.exists() && (anchor.is_empty() || Page::read(&target).anchors.iter().any(|name| name == anchor));
            if !is_there {
                broken.push(format!("{}: {link}", page.name()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_readme_lists_every_page() {
    let pages = pages();
    for page in &pages[1..] {
        assert!(pages[0].links.contains(&format!("docs/{}", page.name())), "{}", page.name());
    }
}
