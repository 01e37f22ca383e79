//! Every collector: programs under stress, the log in both formats, and the MXBeans.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use rjvm_tests::{COLLECTORS, Output, compile, files, hotspot, program, rjava, run, same_as_hotspot, source};

const EARLY_CYCLES: &str = "-XX:CMSInitiatingOccupancyFraction=0";

fn classes() -> PathBuf {
    compile("collectors", &files(&source("tests/fixtures/collectors"), "java"), &[])
}

fn launch(mut java: Command, folder: &Path, options: &[&[&str]]) -> Output {
    run(java.arg("-cp").arg(classes()).args(options.concat()).current_dir(folder))
}

fn on_each_collector(classes: &Path, command: &[&str], options: &[&str]) {
    let modes = COLLECTORS.map(|(collector, _)| [collector, options].concat());
    let arguments = [&["-cp", classes.to_str().unwrap()], command].concat();
    same_as_hotspot(&arguments, &modes.each_ref().map(Vec::as_slice));
}

#[test]
fn programs_run_under_stress() {
    let classes = compile("programs", &files(&source("tests/programs"), "java"), &[]);
    let stress = ["-XX:ScavengeALotInterval=1999", "-XX:+VerifyAfterGC", "-XX:MaxTenuringThreshold=1", EARLY_CYCLES];
    for class in ["Failures", "Language", "Libraries", "Management", "References", "Reflection", "Threads"] {
        on_each_collector(&classes, &[class], &stress);
    }
}

#[test]
fn threads_rewire_the_old_generation() {
    on_each_collector(&classes(), &["-Xmx56m", "-Xmn6m", "Churn", "200000"], &["-XX:+VerifyAfterGC", EARLY_CYCLES]);
}

#[test]
fn thirty_two_workers_share_the_stacks_and_the_heap() {
    let modes = ["-XX:+UseParallelGC", "-XX:+UseConcMarkSweepGC"]
        .map(|collector| [collector, "-XX:ParallelGCThreads=32", "-XX:+VerifyAfterGC", EARLY_CYCLES]);
    let classes = classes();
    for command in [&["Crowd"][..], &["Churn", "100000"]] {
        let arguments = [&["-Xmx64m", "-Xmn8m", "-cp", classes.to_str().unwrap()], command].concat();
        same_as_hotspot(&arguments, &modes.each_ref().map(|mode| &mode[..]));
    }
}

#[test]
fn conflicting_choices_are_refused() {
    for pair in [["Serial", "ParNew"], ["ParNew", "ParallelOld"], ["Parallel", "ConcMarkSweep"], ["Serial", "Parallel"]]
    {
        let output = run(rjava().args(pair.map(|name| format!("-XX:+Use{name}GC"))).arg("-version"));
        assert!(output.status == Some(1) && output.stdout.contains("Multiple garbage collectors"), "{output:?}");
    }
}

#[test]
fn the_default_follows_the_processors() {
    for (count, name) in [(1, "Using Serial"), (2, "Using Parallel")] {
        let output = run(rjava().arg(format!("-XX:ActiveProcessorCount={count}")).args(["-Xlog:gc", "-version"]));
        assert!(output.stdout.contains(name), "{output:?}");
    }
}

#[test]
fn the_beans_are_those_of_hotspot() {
    let folder = tempfile::tempdir().unwrap();
    let heap = ["-Xms8m", "-Xmx128m"];
    // HotSpot's Parallel collector doesn't shrink for `System.gc()`, and on 25 it leaves out a notification.
    let commands = [&["-XX:+UseSerialGC", "Watch", "shrink"][..], &["-XX:+UseParallelGC", "Watch"]];
    for command in commands.into_iter().take(if rjvm_tests::jdk_release() < 25 { 2 } else { 1 }) {
        let ours = launch(rjava(), folder.path(), &[&heap, command]).expect_success();
        assert_eq!(ours, launch(hotspot(), folder.path(), &[&heap, &["-XX:-SegmentedCodeCache"], command]));
    }
    // The names are those of JDK 8.
    let concurrent = launch(rjava(), folder.path(), &[&heap, COLLECTORS[3].0, &["Watch"]]).expect_success();
    for line in ["CMS Old Gen [ConcurrentMarkSweep] true true", "Par Eden Space [ConcurrentMarkSweep, ParNew] false"] {
        assert!(concurrent.stdout.contains(line), "{concurrent:?}");
    }
}

#[test]
fn the_overhead_limit_ends_thrashing() {
    let folder = tempfile::tempdir().unwrap();
    for (option, message) in
        [("-XX:+UseGCOverheadLimit", "GC overhead limit exceeded\n"), ("-XX:-UseGCOverheadLimit", "Java heap space\n")]
    {
        let limits = ["-XX:GCTimeLimit=10", "-XX:GCHeapFreeLimit=30", option];
        let output = launch(rjava(), folder.path(), &[&limits, &["-Xmx16m", "-XX:+UseParallelGC", "Thrash"]]);
        assert_eq!(output.stdout, message);
    }
}

#[test]
fn the_parallel_log_has_the_lines_of_hotspot() {
    if rjvm_tests::jdk_release() != 17 {
        return eprintln!("skipped: the log is worded as HotSpot 17's");
    }
    let folder = tempfile::tempdir().unwrap();
    let options = ["-XX:+UseParallelGC", "-Xmx64m", "-Xlog:gc*,gc+age=debug,safepoint::tags", "Churn", "50000"];
    let [ours, theirs] = [rjava(), hotspot()].map(|java| {
        let log = launch(java, folder.path(), &[&options]).expect_success().stdout;
        let lines = log.lines().filter(|line| ["GC(", "Using", "\"Parallel"].iter().any(|sign| line.contains(sign)));
        lines
            .map(|line| line.replace(|letter: char| letter.is_ascii_digit() || letter == ' ', ""))
            .collect::<BTreeSet<_>>()
    });
    assert!(ours.len() > 20 && ours.is_subset(&theirs), "{:#?}", ours.difference(&theirs));
}

#[test]
fn the_analyzer_reads_both_formats() {
    let folder = tempfile::tempdir().unwrap();
    let legacy = ["-XX:+PrintGCDetails", "-XX:+PrintGCDateStamps", "-XX:+PrintTenuringDistribution", "-Xloggc:old.log"];
    for (collector, name) in COLLECTORS {
        let command = ["-Xlog:gc*=trace:new.log", EARLY_CYCLES, "-Xmx56m", "-Xmn6m", "Churn", "200000"];
        launch(rjava(), folder.path(), &[collector, &legacy, &command]).expect_success();
        let log = std::fs::read_to_string(folder.path().join("new.log")).unwrap();
        let count = |text: &str| log.lines().filter(|line| line.contains(text) && line.ends_with("ms")).count();
        assert_eq!(count("Pause Remark") > 0, name == "cms");
        for file in ["new.log", "old.log"] {
            let mut analyze = Command::new(program("rjvm-analyze"));
            let report = run(analyze.args([file, "--format", "json"]).current_dir(&folder)).expect_success();
            let read = &serde_json::from_str::<serde_json::Value>(&report.stdout).unwrap()["gc"][0];
            assert_eq!(read["collector"], name, "{file} of {collector:?}");
            assert_eq!([&read["pauses"], &read["full_gcs"]], [count("Pause"), count("Pause Full")], "{file} of {name}");
        }
    }
}

/// How many full collections it takes until the error, which must leave a dump.
fn full_collections_of_a_leak(java: Command, collector: &[&str], heap: &str, leak: &str) -> usize {
    let folder = tempfile::tempdir().unwrap();
    let options = ["-Xlog:gc", "-XX:+HeapDumpOnOutOfMemoryError", "-XX:+ExitOnOutOfMemoryError", heap, "Leaks", leak];
    let output = launch(java, folder.path(), &[collector, &options]);
    assert_eq!((output.status, files(folder.path(), "hprof").len()), (Some(3), 1), "{leak}, {heap}, {collector:?}");
    output.stdout.matches("Pause Full").count()
}

#[test]
fn every_leak_ends_about_as_soon_as_on_hotspot() {
    for (leak, heap) in [("timers", "-Xmx96m"), ("array", "-Xmx24m"), ("map", "-Xmx8m"), ("buffers", "-Xmx40m")] {
        let theirs = full_collections_of_a_leak(hotspot(), &["-XX:+UseSerialGC"], heap, leak);
        for (collector, _) in COLLECTORS {
            let ours = full_collections_of_a_leak(rjava(), collector, heap, leak);
            assert!(ours <= 2 * theirs + 5, "{leak} on {collector:?}: {ours} full collections, HotSpot {theirs}");
        }
    }
}

/// In milliseconds, after the ballast has become old. The shortest is the one that no other process has disturbed.
fn shortest_young_pause(ballast: &str, count: &str) -> f64 {
    let options = ["-XX:+UseSerialGC", "-Xmn8m", "-Xmx1g", "-Xlog:gc", "Ballast", ballast, count];
    let log = launch(rjava(), Path::new("."), &[&options]).expect_success().stdout;
    let pauses = log.rsplit("System.gc()").next().unwrap().lines().filter(|line| line.contains("Pause Young"));
    pauses
        .map(|line| line.rsplit(' ').next().unwrap().trim_end_matches("ms").parse().unwrap())
        .reduce(f64::min)
        .unwrap()
}

#[track_caller]
fn assert_young_pause_ignores(ballast: &str, count: &str) {
    let (with, without) = (shortest_young_pause(ballast, count), shortest_young_pause(ballast, "1"));
    assert!(with < 2.0 * without + 0.2, "{with} ms with {count} {ballast}, and {without} ms without");
}

#[test]
fn a_young_pause_does_not_grow_with_the_old_generations_tables() {
    for (ballast, count) in [("strings", "500000"), ("classes", "50000"), ("buffers", "200000")] {
        assert_young_pause_ignores(ballast, count);
    }
}

#[test]
#[ignore = "needs JDK 25"]
fn since_25_a_young_pause_does_not_grow_with_monitors() {
    assert_young_pause_ignores("monitors", "50000");
}
