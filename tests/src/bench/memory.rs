//! Collections, dumps and the cost of tracking allocations.

use std::process::Command;
use std::time::Duration;

use super::programs::programs;
use super::vm::{self_timed, with_classes};
use super::{heading, median, timed, warm};
use crate::{compile, hotspot, measure, rjava, source};

pub(super) const COLLECTORS: [(&str, &str); 2] = [("Serial", "-XX:+UseSerialGC"), ("Parallel", "-XX:+UseParallelGC")];

pub(super) fn pauses<'a>(collector: &'a str, shape: &'a str) -> [&'a str; 7] {
    [collector, "-Xms1g", "-Xmx1g", "-Xmn100m", "Pauses", shape, "5000000"]
}

pub(super) fn dumping<'a>(shape: &'a str, program: &'a str) -> [&'a str; 8] {
    ["-XX:+UseParallelGC", "-Xms2g", "-Xmx2g", "-Xmn200m", "Dumps", shape, "20000000", program]
}

pub fn collections() {
    heading(
        "Collections of 5 million objects",
        &["Collector", "Shape", "Work", "rjava, ms", "java, ms", "Time over java"],
    );
    for (collector, choice) in COLLECTORS {
        for shape in ["map", "list", "graph"] {
            let options = pauses(choice, shape);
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

/// The share of pauses that more cores would not shorten, from runs with one worker.
pub fn serial_shares() {
    heading("Serial shares of pauses", &["Program", "Pause", "Count", "Mean, ms", "Serial share"]);
    let folder = tempfile::tempdir().expect("a folder");
    let shapes = ["map", "graph"].map(|shape| {
        (shape, with_classes(rjava(), &[]), pauses("-XX:+UseParallelGC", shape).map(String::from).to_vec())
    });
    let real = programs(folder.path()).into_iter().filter(|(name, _)| ["javac", "H2", "Tomcat"].contains(name));
    for (name, mut java, arguments) in
        shapes.into_iter().chain(real.map(|(name, arguments)| (name, rjava(), arguments)))
    {
        java.args(["-XX:+UseParallelGC", "-XX:ParallelGCThreads=1", "-Xlog:gc,gc+task+time=debug:stdout:none"]);
        let log = timed(java.args(arguments).current_dir(&folder), 1000).0.stdout;
        let lines: Vec<_> = log.lines().filter(|line| line.starts_with("GC(")).collect();
        for kind in ["Young", "Full"] {
            // A pause's times come just before its summary.
            let pairs = lines.windows(2).filter(|pair| pair[1].contains(&format!("Pause {kind}")));
            print_share(name, kind, &Vec::from_iter(pairs.map(|pair| pair[0])));
        }
    }
    let options = ["-XX:ActiveProcessorCount=1", "-XX:-HeapDumpFromSnapshot", "-Xlog:heapdump=debug:stdout:none"];
    let log = timed(with_classes(rjava(), &options).args(dumping("map", "idle")).current_dir(&folder), 1200).0.stdout;
    print_share("map", "Dump", &Vec::from_iter(log.lines().filter(|line| line.starts_with("Serial="))));
}

/// Each line has the serial and the divisible time of one pause.
fn print_share(name: &str, kind: &str, lines: &[&str]) {
    let times = |line: &&str| line.split(['=', 'm']).filter_map(|word| word.parse().ok()).collect::<Vec<f64>>();
    let pauses: Vec<_> = lines.iter().map(times).collect();
    let [serial, divisible] = [0, 1].map(|part| pauses.iter().map(|times| times[part]).sum::<f64>());
    if let count @ 1.. = pauses.len() {
        let (mean, share) = ((serial + divisible) / count as f64, 100.0 * serial / (serial + divisible));
        println!("| {name} | {kind} | {count} | {mean:.1} | {share:.1}% |");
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

pub fn dumps() {
    heading("Dumps of 20 million objects", &["Shape", "Program", "Time", "rjava, ms", "java, ms", "Time over java"]);
    let vms =
        |shape: &str, program: &str| [rjava(), hotspot()].map(|java| with_classes(java, &dumping(shape, program)));
    let row = |shape: &str, program: &str, (time, [ours, theirs]): (String, [f64; 2])| {
        println!("| {shape} | {program} | {time} | {ours:.0} | {theirs:.0} | {:.3} |", ours / theirs);
    };
    for (shape, program) in [("map", "idle"), ("list", "idle"), ("map", "busy")] {
        self_timed(vms(shape, program), 1200).into_iter().for_each(|times| row(shape, program, times));
    }
    let mut failing = vms("map", "error");
    let reported = |vm: &mut Command| {
        let folder = tempfile::tempdir().expect("a folder");
        warm(1200);
        let output = measure(vm.current_dir(&folder), Duration::from_secs(600)).0.stdout;
        let seconds = output.split_once(" bytes in ").and_then(|(_, rest)| rest.split(' ').next()?.parse::<f64>().ok());
        1e3 * seconds.expect("a dump")
    };
    let rounds: Vec<_> = (0..3).map(|_| failing.each_mut().map(reported)).collect();
    row(
        "map",
        "out of memory",
        ("written".into(), [0, 1].map(|vm| median(rounds.iter().map(|round| round[vm]).collect()))),
    );
}

/// Many short pairs of whole runs.
pub fn tracking() {
    heading("The cost of allocation sites and births", &PAIR_COLUMNS);
    let folder = tempfile::tempdir().expect("a folder");
    let sources: Vec<_> =
        crate::java_util_sources(folder.path()).iter().map(|path| path.display().to_string()).collect();
    let javac = crate::COMPILE_JAVA_BASE.into_iter().chain(["-d", "out"]).chain(sources.iter().map(String::as_str));
    let kernels = ["garbage", "survivors", "streams"].map(|name| (name, 31, vec!["Allocations", name]));
    for (name, pairs, command) in kernels.into_iter().chain([("javac", 7, javac.collect())]) {
        let time = |switch: &str| {
            let mut java = with_classes(rjava(), &[switch, "-XX:+UseSerialGC", "-Xms512m", "-Xmx512m"]);
            timed(java.args(&command).current_dir(&folder), 400).1.time.as_secs_f64()
        };
        print_pairs(name, pairs, ["-XX:+TrackAllocationSites", "-XX:-TrackAllocationSites"], time);
    }
}

pub(super) const PAIR_COLUMNS: [&str; 5] = ["Program", "Pairs", "Without, ms", "Median ratio", "Quartiles"];

/// Times runs with the first switch over those with the second, each pair in the other order than the last.
pub(super) fn print_pairs(name: &str, pairs: usize, switches: [&str; 2], time: impl Fn(&str) -> f64) {
    let (mut ratios, mut without) = (Vec::new(), Vec::new());
    for pair in 0..pairs {
        let mut switches = switches;
        switches.rotate_left(pair % 2);
        let mut times = switches.map(&time);
        times.rotate_left(pair % 2);
        ratios.push(times[0] / times[1]);
        without.push(1e3 * times[1]);
    }
    ratios.sort_by(f64::total_cmp);
    let [low, middle, high] = [1, 2, 3].map(|quartile| ratios[pairs * quartile / 4]);
    println!("| {name} | {pairs} | {:.0} | {middle:.3} | {low:.3} to {high:.3} |", median(without));
}
