//! rjava beside HotSpot.

use std::process::Command;

use super::{heading, median, timed};
use crate::{Usage, compile, files, hotspot, rjava, source};

/// Those that both VMs have.
const COLLECTORS: [&str; 2] = ["Serial", "Parallel"];

fn with_classes(mut java: Command, options: &[&str]) -> Command {
    java.arg("-cp").arg(compile("kernels", &files(&source("tests/bench/kernels"), "java"), &[])).args(options);
    java
}

/// Runs the VMs in turn, a few times. Each prints lines of a name, a result and nanoseconds.
/// Returns each name with every VM's median in milliseconds.
fn self_timed<const N: usize>(mut vms: [Command; N], warm_mib: usize) -> Vec<(String, [f64; N])> {
    let run = |vm: &mut Command| {
        let folder = tempfile::tempdir().expect("a folder");
        let (output, _) = timed(vm.current_dir(&folder), warm_mib);
        output.stdout.lines().map(|line| line.split(' ').map(str::to_owned).collect()).collect::<Vec<Vec<_>>>()
    };
    let rounds: Vec<_> = (0..3).map(|_| vms.each_mut().map(run)).collect();
    let row = |(index, first): (usize, &Vec<String>)| {
        assert!(
            rounds.iter().flatten().all(|lines| lines[index][..2] == first[..2]),
            "the VMs disagree on {}",
            first[0]
        );
        let times =
            |vm: usize| rounds.iter().map(|round| round[vm][index][2].parse::<f64>().expect("a time") / 1e6).collect();
        (first[0].clone(), std::array::from_fn(|vm| median(times(vm))))
    };
    rounds[0][0].iter().enumerate().map(row).collect()
}

pub fn warm_code() {
    let vms = [(rjava(), "-Xmixed"), (hotspot(), "-Xint"), (hotspot(), "-Xmixed")];
    let rows = self_timed(
        vms.map(|(java, mode)| with_classes(java, &[mode, "-XX:+UseSerialGC", "-Xms256m", "-Xmx256m", "Kernels"])),
        400,
    );
    heading("Warm code", &["Kernel", "rjava, ms", "java -Xint, ms", "java, ms", "Speed over -Xint", "Time over java"]);
    for (name, [ours, interpreted, compiled]) in &rows {
        println!(
            "| {name} | {ours:.2} | {interpreted:.1} | {compiled:.2} | {:.1} | {:.1} |",
            interpreted / ours,
            ours / compiled
        );
    }
    let mean = |vm: usize| (rows.iter().map(|(_, times)| times[vm].ln()).sum::<f64>() / rows.len() as f64).exp();
    println!("| geometric mean | | | | {:.1} | {:.1} |", mean(1) / mean(0), mean(0) / mean(2));
}

pub fn start_up() {
    heading("Start-up", &["Program", "rjava, ms", "java -Xshare:off, ms", "java, ms"]);
    for (name, command) in [("hello", &["Hello"][..]), ("with a lambda and a concatenation", &["Hello", "world"])] {
        let vms = [(rjava(), "-Xshare:off"), (hotspot(), "-Xshare:off"), (hotspot(), "-Xshare:auto")];
        let mut vms = vms.map(|(java, mode)| with_classes(java, &[&[mode], command].concat()));
        let rounds: Vec<_> =
            (0..21).map(|_| vms.each_mut().map(|vm| timed(vm, 100).1.time.as_secs_f64() * 1e3)).collect();
        let [ours, unshared, shared] = [0, 1, 2].map(|vm| median(rounds.iter().map(|round| round[vm]).collect()));
        println!("| {name} | {ours:.0} | {unshared:.0} | {shared:.0} |");
    }
}

/// From launch to exit.
pub fn whole_runs() {
    let folder = tempfile::tempdir().expect("a folder");
    let sources = crate::java_util_sources(folder.path());
    let mut vms = [rjava(), hotspot()];
    for java in &mut vms {
        java.args(["-XX:+UseSerialGC", "-Xms384m", "-Xmx1g"])
            .args(crate::COMPILE_JAVA_BASE)
            .args(["-d", "out"])
            .args(&sources)
            .current_dir(&folder);
    }
    let rounds: Vec<_> = (0..3).map(|_| vms.each_mut().map(|vm| timed(vm, 800).1)).collect();
    let [times, peaks] = [|usage: &Usage| usage.time.as_secs_f64(), |usage: &Usage| (usage.peak_bytes >> 20) as f64]
        .map(|figure| [0, 1].map(|vm| median(rounds.iter().map(|round| figure(&round[vm])).collect())));
    heading("Whole runs", &["Program", "rjava, s", "java, s", "rjava, MiB", "java, MiB"]);
    println!("| javac compiling `java.util` | {:.1} | {:.1} | {} | {} |", times[0], times[1], peaks[0], peaks[1]);
}

pub fn memory() {
    heading(
        "Collections and dumps of 5 million objects",
        &["Collector", "Shape", "Work", "rjava, ms", "java, ms", "Time over java"],
    );
    for collector in COLLECTORS {
        for shape in ["map", "list", "graph"] {
            let choice = format!("-XX:+Use{collector}GC");
            let mut options = vec![&*choice, "-Xms1g", "-Xmx1g", "-Xmn100m", "Pauses", shape, "5000000"];
            // A dump is the same work under every collector.
            options.extend((collector == COLLECTORS[0]).then_some("dump"));
            for (work, [ours, theirs]) in
                self_timed([rjava(), hotspot()].map(|java| with_classes(java, &options)), 1000)
            {
                println!("| {collector} | {shape} | {work} | {ours:.0} | {theirs:.0} | {:.2} |", ours / theirs);
            }
        }
    }
    match std::env::var_os("RJVM_JDK8") {
        Some(home) => concurrent_pauses(&std::path::Path::new(&home).join("bin/java")),
        None => println!("\nSet RJVM_JDK8 to a JDK 8 to time the concurrent collector beside it."),
    }
}

/// From the logs of a program whose old objects keep dying.
fn concurrent_pauses(java_8: &std::path::Path) {
    const KINDS: [&str; 3] = ["Allocation Failure", "CMS Initial Mark", "CMS Final Remark"];
    let classes = compile("churn", &[source("tests/fixtures/collectors/Churn.java")], &["--release", "8"]);
    let [ours, theirs] = [rjava(), Command::new(java_8)].map(|mut java| {
        java.args(["-XX:+UseConcMarkSweepGC", "-XX:CMSInitiatingOccupancyFraction=50", "-XX:+PrintGC"]);
        java.args(["-Xms400m", "-Xmx400m", "-Xmn32m", "-Dnodes=200000", "-cp"])
            .arg(&classes)
            .args(["Churn", "2000000"]);
        let log = timed(&mut java, 500).0.stdout;
        let milliseconds =
            |line: &str| Some(line.rsplit_once(", ")?.1.strip_suffix(" secs]")?.parse::<f64>().ok()? * 1e3);
        KINDS.map(|kind| {
            let lines = log.lines().filter(|line| line.starts_with(&format!("[GC ({kind})")));
            // Our remark begins with a young collection, whose line is part of the same pause.
            let pauses = lines.clone().filter(|line| !(kind.starts_with("CMS") && line.contains("->"))).count();
            lines.filter_map(milliseconds).sum::<f64>() / pauses as f64
        })
    });
    heading("Mean pauses of the concurrent collector", &["Cause", "rjava, ms", "JDK 8, ms", "Time over JDK 8"]);
    for ((kind, ours), theirs) in KINDS.iter().zip(ours).zip(theirs) {
        println!("| {kind} | {ours:.1} | {theirs:.1} | {:.2} |", ours / theirs);
    }
}
