//! Where and when objects were made, from the running program to the analyzer's report.

use std::path::{Path, PathBuf};

use rayon::prelude::*;
use rjvm_tests::{COLLECTORS, analyze, compile, files, rjava, run, source};
use serde_json::Value;

/// The interpreter, baseline code, optimized code from early on, and the usual mix.
const TIERS: [&[&str]; 4] = [
    &["-Xint"],
    &["-Xcomp", "-XX:TieredStopAtLevel=1"],
    &["-Xbatch", "-XX:CompileThreshold=20", "-XX:Tier4CompileThreshold=1000"],
    &[],
];

/// Each leaking sample, and what stands in the line that allocates most of its leak. Two lines of
/// `ThreadLeak` allocate about as much.
const LEAKS: [(&str, &str); 15] = [
    ("BrokenKeysLeak", "new long[100]"),
    ("CancelledTimersLeak", "TIMEOUTS.schedule("),
    ("ClassLoaderLeak", "new byte[200_000]"),
    ("DirectBufferLeak", "allocateDirect("),
    ("ExecutorBacklogLeak", "new byte[400]"),
    ("ExitHookLeak", "deleteOnExit()"),
    ("FinalizerBacklogLeak", "new byte[4000]"),
    ("LinkedChainLeak", "new char[100]"),
    ("ListenerLeak", "new int[5000]"),
    ("SessionLeak", "new byte[12_000]"),
    ("ThreadLeak", "executor"),
    ("ThreadLocalLeak", "new byte[1000]"),
    ("TwoOwnersLeak", "new byte[1500]"),
    ("UnclosedStreamLeak", "new FileInputStream("),
    ("WeakMapLeak", "new char[1000]"),
];

/// Every collector and every tier. With `RJVM_ALL_MODES` set, every pair of them.
fn modes(offset: usize) -> Vec<Vec<&'static str>> {
    let shifts = if std::env::var_os("RJVM_ALL_MODES").is_some() { 0..TIERS.len() } else { offset..offset + 1 };
    let row = |shift| COLLECTORS.iter().zip(shift..).map(|(row, tier)| [row.0, TIERS[tier % TIERS.len()]].concat());
    shifts.flat_map(row).collect()
}

fn fixtures() -> PathBuf {
    compile("origins", &files(&source("tests/fixtures/origins"), "java"), &[])
}

/// The program's output, and the folder with its `a.hprof`.
fn dump(classes: &Path, options: &[&str], command: &[&str]) -> (String, tempfile::TempDir) {
    let (mut java, folder) = (rjava(), tempfile::tempdir().unwrap());
    java.args(["-Xmx48m", "-XX:+HeapDumpOnOutOfMemoryError", "-XX:HeapDumpPath=a.hprof", "-cp"]).arg(classes);
    let output = run(java.args(options).args(command).arg("a.hprof").current_dir(&folder));
    assert!(folder.path().join("a.hprof").exists(), "{options:?} {command:?}: {output:?}");
    (output.stdout, folder)
}

fn ask(folder: &tempfile::TempDir, command: &[&str]) -> Value {
    analyze(&[command, &[folder.path().join("a.hprof").to_str().unwrap(), "--top", "0"]].concat())
}

fn line_of(file: &str, text: &str) -> usize {
    1 + std::fs::read_to_string(source(file)).unwrap().lines().position(|line| line.contains(text)).unwrap()
}

fn bytes(parts: &Value) -> impl Iterator<Item = f64> {
    parts.as_array().unwrap().iter().map(|part| part["bytes"].as_f64().unwrap())
}

#[test]
fn every_leak_has_its_line_and_its_growth() {
    let mut sources = files(&source("samples"), "java");
    sources.retain(|path| !path.starts_with(source("samples/native")));
    assert_eq!(sources.iter().filter(|path| path.to_str().unwrap().ends_with("Leak.java")).count(), LEAKS.len());
    sources.push(source("tests/fixtures/origins/Twice.java"));
    let classes = compile("samples", &sources, &[]);
    let runs = LEAKS.iter().zip(0..).flat_map(|(leak, index)| modes(index).into_iter().map(move |mode| (leak, mode)));
    let check = |&(&(sample, text), ref mode): &(&(&str, &str), Vec<&str>)| {
        let report = ask(
            &dump(&classes, mode, &["-XX:MaxDirectMemorySize=128m", "-XX:+ExitOnOutOfMemoryError", "Twice", sample]).1,
            &[],
        );
        let (suspect, file) = (&report["suspects"][0], format!("{sample}.java"));
        let (frame, births) = (&suspect["allocated_at"][0]["frames"][0], &suspect["births"]);
        let code = std::fs::read_to_string(source(&format!("samples/{file}"))).unwrap();
        let is_named = |(line, number): (&str, u64)| frame["line"] == number && line.contains(text);
        let has_line = frame["file"] == file && code.lines().zip(1..).any(is_named);
        let has_grown = bytes(births).fold(0.0, f64::max) < 0.8 * bytes(births).sum::<f64>();
        let is_right = has_line && has_grown && suspect["age"]["pattern"] != "filled_once";
        (!is_right).then(|| format!("{sample} with {mode:?}: {frame} {} {births}", suspect["age"]))
    };
    let wrong: Vec<_> = Vec::from_iter(runs).par_iter().filter_map(check).collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn each_way_of_allocating_is_charged_to_its_line() {
    let text = std::fs::read_to_string(source("tests/fixtures/origins/Makers.java")).unwrap();
    modes(0).par_iter().for_each(|mode| {
        let sites = ask(&dump(&fixtures(), mode, &["Makers"]).1, &["sites"]);
        let comments = text.lines().zip(1..).filter_map(|(line, number)| Some((line.split_once("; // ")?.1, number)));
        for (comment, line) in comments {
            let is_here =
                |site: &&Value| site["frames"][0]["file"] == "Makers.java" && site["frames"][0]["line"] == line;
            let here = Value::from_iter(sites["sites"].as_array().unwrap().iter().filter(is_here).cloned());
            let (found, (accuracy, expected)) = (bytes(&here).sum::<f64>(), comment.split_once(' ').unwrap());
            let error = (found / expected.parse::<f64>().unwrap() - 1.0).abs();
            // Loading a class for a line makes a few bytes there too.
            assert!(error <= if accuracy == "exactly" { 1e-4 } else { 0.1 }, "line {line} with {mode:?}: {found}");
        }
    });
}

#[test]
fn a_large_cache_filled_once_ranks_below_a_smaller_leak() {
    let file = "tests/fixtures/origins/CacheAndLeak.java";
    let [leak_line, cache_line] = ["LEAK.add(", "CACHE.put("].map(|text| line_of(file, text));
    modes(1).par_iter().for_each(|mode| {
        let (output, folder) = dump(&fixtures(), &[mode, &["-Xlog:sites"][..]].concat(), &["CacheAndLeak"]);
        let report = ask(&folder, &[]);
        let [leak, cache] = [0, 1].map(|rank| &report["suspects"][rank]);
        let found = [leak, cache].map(|suspect| {
            (suspect["allocated_at"][0]["frames"][0]["line"].as_u64(), suspect["age"]["pattern"].as_str())
        });
        let expected = [(leak_line, "growing"), (cache_line, "filled_once")];
        assert_eq!(found, expected.map(|(line, pattern)| (Some(line as u64), Some(pattern))), "{mode:?}");
        assert!(cache["retained_bytes"].as_u64().unwrap() > 2 * leak["retained_bytes"].as_u64().unwrap());

        // The program's own clock says when the cache was full. Births go by one that ticks every 10 ms at worst.
        let filled_ms: f64 = output.lines().find_map(|line| line.strip_prefix("filled at ")).unwrap().parse().unwrap();
        let latest = cache["births"].as_array().unwrap().iter().rfind(|birth| birth["bytes"] != 0).unwrap();
        assert!(latest["uptime_s"].as_f64().unwrap() * 1e3 <= filled_ms + 10.0, "{latest} after {filled_ms}");

        let fastest = output.lines().rfind(|line| line.contains("Growing site 1:")).unwrap();
        assert!(fastest.ends_with(&format!("at CacheAndLeak.main(CacheAndLeak.java:{leak_line})")), "{output}");
    });
}

#[test]
fn one_dump_tells_growth_from_churn() {
    let file = "tests/fixtures/origins/Churn.java";
    let folder = dump(&fixtures(), &[], &["Churn"]).1;
    let report = ask(&folder, &["--app", "Churn"]);
    let [kept, window] = [0, 1].map(|rank| &report["suspects"][rank]);
    assert!(kept["holder"] == "Churn.KEPT" && kept["standing"] == "growing", "{}", report["conclusion"]);
    assert!(window["holder"] == "Churn.WINDOW" && window["standing"] == "level", "{}", window["summary"]);
    assert_eq!(kept["allocated_at"][0]["frames"][0]["line"], line_of(file, "Framework.make("));
    assert_eq!(kept["added_at"][0]["frames"][0]["line"], line_of(file, "KEPT.put("));
}

#[test]
fn a_site_outlives_its_class_only_while_it_has_objects() {
    let (log, folder) = dump(&fixtures(), &["-Xlog:sites=debug"], &["Orphans"]);
    // The plugin's ten sites have been made 4,000 times.
    let sizes: Vec<usize> = log.lines().filter_map(|line| line.split_once("Table size: ")?.1.parse().ok()).collect();
    assert!(sizes.len() > 5 && sizes.iter().all(|&size| size < 10_000), "{sizes:?}");
    let sites = ask(&folder, &["sites"]);
    let kept = sites["sites"].as_array().unwrap().iter().find(|site| site["frames"][0]["class"] == "Orphans$Plugin");
    let line = line_of("tests/fixtures/origins/Orphans.java", "new long[");
    assert!(kept.is_some_and(|site| site["bytes"] == 64_016 && site["frames"][0]["line"] == line), "{kept:?}");
}

#[test]
fn tracking_can_be_turned_off_and_costs_no_bytes() {
    let [with, without] = ["-XX:+TrackAllocationSites", "-XX:-TrackAllocationSites"].map(|switch| {
        let folder = dump(&fixtures(), &[switch, "-Xlog:sites"], &["Makers"]).1;
        let rows = ask(&folder, &["histogram"]);
        let wide = rows["classes"].as_array().unwrap().iter().find(|row| row["class"] == "Makers$Wide").unwrap();
        (ask(&folder, &["sites"])["sites"].as_array().unwrap().is_empty(), wide["shallow_bytes"].clone())
    });
    assert_eq!([with, without], [false, true].map(|is_empty| (is_empty, (2 * 16_384 * 256).into())));
}
