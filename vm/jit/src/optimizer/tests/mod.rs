//! Tests as data: a graph goes into a pass as [text](super::print), and must come out as other text.

mod copies;
mod passes;
mod rules;
mod text;
mod world;

use super::graph::Graph;
use super::print::Printer;
use super::simplify::remove_unused;
use super::verify::Verifier;
use world::WORLD;

fn tidy(text: &str) -> String {
    text.lines().map(str::trim).filter(|line| !line.is_empty()).collect::<Vec<_>>().join("\n")
}

/// The graph is verified on its way in and out.
#[track_caller]
fn check<T>(pass: impl FnOnce(&mut Graph) -> T, before: &str, after: &str) {
    let (mut graph, mut verifier) = (text::parse(before), Verifier::default());
    verifier.verify(&graph).unwrap_or_else(|broken| panic!("before the pass, {}", WORLD.with_names(&broken)));
    pass(&mut graph);
    verifier.verify(&graph).unwrap_or_else(|broken| panic!("after the pass, {}", WORLD.with_names(&broken)));
    remove_unused(&mut graph);
    let actual = WORLD.with_names(&Printer::new(&graph).to_string());
    assert!(tidy(&actual) == tidy(after), "the pass gave:\n{actual}");
}
