//! Random programs give HotSpot's results in every tier, with each compilation verified.
//! `RJVM_SEEDS=FIRST..END` chooses others.

use std::ffi::OsString;
use std::fs;
use std::process::Command;

use rjvm_tests::{compile, jdk, random_bytecode, random_program, run, same_as_hotspot, source};

/// References are shifted only for a heap of about 2 GB or more.
const MODES: [&[&str]; 5] = [
    &["-Xbatch", "-XX:CompileThreshold=5", "-XX:Tier4CompileThreshold=300", "-Xmn256k", "-Xmx1g"],
    &[
        "-Xbatch",
        "-XX:CompileThreshold=5",
        "-XX:Tier4CompileThreshold=1500",
        "-XX:+DeoptimizeALot",
        "-Xmn256k",
        "-Xmx4g",
    ],
    &["-XX:CompileThreshold=50", "-XX:Tier4CompileThreshold=500", "-XX:ScavengeALotInterval=997"],
    &["-XX:TieredStopAtLevel=1", "-XX:CompileThreshold=5", "-Xmn256k"],
    &["-Xint", "-Xmn256k"],
];
/// Programs run in one process, to share its start-up.
const BATCH: usize = 10;

fn batches() -> Vec<Vec<u64>> {
    let range = std::env::var("RJVM_SEEDS").unwrap_or("0..20".into());
    let (first, end) = range.split_once("..").unwrap();
    let seeds: Vec<u64> = (first.parse().unwrap()..end.parse().unwrap()).collect();
    seeds.chunks(BATCH).map(Vec::from).collect()
}

fn check(seeds: &[u64], arguments: &[OsString]) {
    println!("seeds {seeds:?}, ten lines each");
    let output = same_as_hotspot(arguments, &MODES).expect_success();
    assert_eq!(output.stdout.lines().count(), 10 * seeds.len());
}

#[test]
fn source_programs_agree_with_hotspot() {
    for seeds in batches() {
        let folder = tempfile::tempdir().unwrap();
        let write = |class: &str, text: String| fs::write(folder.path().join(format!("{class}.java")), text).unwrap();
        let mut calls = String::new();
        for &seed in &seeds {
            let class = format!("Seed{seed}");
            write(&class, random_program::generate(&class, seed));
            calls += &format!("{class}.main(args);");
        }
        write("All", format!("class All {{ public static void main(String[] args) throws Exception {{ {calls} }} }}"));
        let mut javac = Command::new(jdk().join("bin/javac"));
        run(javac.args(["-J-XX:TieredStopAtLevel=1", "All.java"]).current_dir(&folder)).expect_success();
        check(&seeds, &["-cp".into(), folder.path().into(), "All".into()]);
    }
}

#[test]
fn bytecode_programs_agree_with_hotspot() {
    let driver = compile("random", &[source("tests/fixtures/random/RunBytecode.java")], &[]);
    for seeds in batches() {
        let folder = tempfile::tempdir().unwrap();
        let class_path = std::env::join_paths([&driver, folder.path()]).unwrap();
        let mut arguments = vec!["-cp".into(), class_path, "RunBytecode".into()];
        for &seed in &seeds {
            let class = format!("Seed{seed}");
            fs::write(folder.path().join(format!("{class}.class")), random_bytecode::generate(&class, seed)).unwrap();
            arguments.push(class.into());
        }
        check(&seeds, &arguments);
    }
}
