//! Prints the benchmark as Markdown: `bench [PART...]`.

use rjvm_tests::bench::PARTS;

fn main() {
    let chosen: Vec<_> = std::env::args().skip(1).collect();
    let names: Vec<_> = PARTS.iter().map(|part| part.0).collect();
    if chosen.iter().any(|name| !names.contains(&name.as_str())) {
        eprintln!("usage: bench [{}]...", names.join("|"));
        std::process::exit(2);
    }
    PARTS.iter().filter(|part| chosen.is_empty() || chosen.iter().any(|name| name == part.0)).for_each(|part| part.1());
}
