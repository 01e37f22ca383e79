//! The cost of tracking native memory.

use std::process::Command;

use super::memory::{PAIR_COLUMNS, print_pairs};
use super::programs::{HEAP, programs};
use super::vm::with_classes;
use super::{heading, timed};
use crate::{compile, compile_library, files, hotspot, rjava, run, source};

const SWITCHES: [&str; 2] = ["-XX:NativeMemoryTracking=summary", "-XX:NativeMemoryTracking=off"];

/// The numbers in a program's output.
fn figures(command: &mut Command) -> Vec<f64> {
    run(command).expect_success().stdout.split_whitespace().filter_map(|word| word.parse().ok()).collect()
}

pub fn loops() {
    let columns = ["Caller", "Bytes", "Tracked, ns", "Untracked, ns", "Ratio", "java, ns"];
    heading("A loop of malloc and free", &columns);
    let folder = tempfile::tempdir().expect("a folder");
    let library = folder.path().join("libtakers.so");
    compile_library("tests/fixtures/native/takers.c", &library);
    let classes = compile("native", &files(&source("tests/fixtures/native"), "java"), &[]);
    for size in ["64", "8000", "1000000"] {
        let from_java = |java, options: &[&str]| figures(with_classes(java, options).args(["NativeLoop", size]))[0];
        let [tracked, untracked] = SWITCHES.map(|switch| from_java(rjava(), &[switch]));
        let row = |caller, tracked: f64, untracked: f64, theirs: f64| {
            println!(
                "| {caller} | {size} | {tracked:.1} | {untracked:.1} | {:.2} | {theirs:.1} |",
                tracked / untracked
            );
        };
        row("Unsafe", tracked, untracked, from_java(hotspot(), &[]));
        let from_c = |mut java: Command| figures(java.arg("-cp").arg(&classes).arg("Takers").arg(&library).arg(size));
        let ours = from_c(rjava());
        row("C", ours[0], ours[1], from_c(hotspot())[0]);
    }
}

pub fn whole_runs() {
    heading("The cost of tracking native memory", &PAIR_COLUMNS);
    let inputs = tempfile::tempdir().expect("a folder");
    for (name, arguments) in programs(inputs.path()) {
        print_pairs(name, 7, SWITCHES, |switch| {
            let folder = tempfile::tempdir().expect("a folder");
            timed(rjava().arg(switch).args(HEAP).args(&arguments).current_dir(&folder), 800).1.time.as_secs_f64()
        });
    }
}
