//! The benchmark: our figures beside the peers', on the same input in the same run.

pub mod analysis;
pub mod memory;
pub mod native;
pub mod programs;
pub mod releases;
pub mod server;
pub mod sustained;
pub mod vm;

use std::process::Command;
use std::time::Duration;

use crate::{Output, Usage, measure};

/// A part of the benchmark, by the name that selects it.
pub const PARTS: &[(&str, fn())] = &[
    ("code", vm::warm_code),
    ("aside", vm::kept_aside),
    ("idioms", vm::idioms),
    ("routines", vm::routines),
    ("start-up", vm::start_up),
    ("programs", programs::whole_runs),
    ("sustained", sustained::programs),
    ("server", server::under_load),
    ("memory", memory::collections),
    ("cores", memory::serial_shares),
    ("dumps", memory::dumps),
    ("tracking", memory::tracking),
    ("malloc", native::loops),
    ("native", native::whole_runs),
    ("releases", releases::newer_jdks),
    ("analysis", analysis::heap_dumps),
];

/// Touches and frees memory: on virtual machines, memory that has lain free is many times slower to
/// touch. The kernel takes small and huge pages from different places, so this is done with both.
fn warm(mib: usize) {
    let mut blocks =
        [libc::MADV_NOHUGEPAGE, libc::MADV_HUGEPAGE].map(|advice| (Vec::<u8>::with_capacity(mib << 20), advice));
    for (block, advice) in &mut blocks {
        // SAFETY: advice changes no contents, and a block this large is a mapping of its own.
        unsafe { libc::madvise((block.as_ptr() as usize & !4095) as _, block.capacity(), *advice) };
        block.resize(mib << 20, 1);
    }
    std::hint::black_box(blocks);
}

/// Runs a command that must succeed, just after warming `warm_mib` of memory.
pub fn timed(command: &mut Command, warm_mib: usize) -> (Output, Usage) {
    warm(warm_mib);
    // Otherwise the child would inherit that as its peak.
    std::fs::write("/proc/self/clear_refs", "5").expect("the peak can be reset");
    let (output, usage) = measure(command, Duration::from_secs(1800));
    (output.expect_success(), usage)
}

/// How often each side of a comparison runs.
pub fn runs() -> usize {
    std::env::var("RJVM_BENCH_RUNS").map_or(3, |runs| runs.parse().expect("RJVM_BENCH_RUNS is a number"))
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// Prints the head of a Markdown table.
pub fn heading(title: &str, columns: &[&str]) {
    println!("\n## {title}\n\n| {} |\n|{}", columns.join(" | "), "---|".repeat(columns.len()));
}

pub fn geometric_mean(values: &[f64]) -> f64 {
    (values.iter().map(|value| value.ln()).sum::<f64>() / values.len() as f64).exp()
}
