//! rjava beside HotSpot.

use std::process::Command;

use super::{heading, median, timed};
use crate::{compile, files, hotspot, rjava, source};

pub(super) fn with_classes(mut java: Command, options: &[&str]) -> Command {
    java.arg("-cp").arg(compile("kernels", &files(&source("tests/bench/kernels"), "java"), &[])).args(options);
    java
}

/// Runs the VMs in turn, a few times. Each prints lines of a name, a result and nanoseconds.
/// Returns each name with every VM's median in milliseconds.
pub(super) fn self_timed<const N: usize>(mut vms: [Command; N], warm_mib: usize) -> Vec<(String, [f64; N])> {
    let run = |vm: &mut Command| {
        let folder = tempfile::tempdir().expect("a folder");
        let (output, _) = timed(vm.current_dir(&folder), warm_mib);
        output.stdout.lines().map(|line| line.split(' ').map(str::to_owned).collect()).collect::<Vec<Vec<_>>>()
    };
    let rounds: Vec<_> = (0..super::runs()).map(|_| vms.each_mut().map(run)).collect();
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

/// Are We Fast Yet's benchmarks, with sizes that take some milliseconds.
const SUITE: [&str; 14] = [
    "Bounce=150",
    "CD=100",
    "DeltaBlue=1200",
    "Havlak=15",
    "Json=10",
    "List=150",
    "Mandelbrot=500",
    "NBody=250000",
    "Permute=100",
    "Queens=100",
    "Richards=10",
    "Sieve=300",
    "Storage=100",
    "Towers=60",
];

pub(super) const KERNEL_HEAP: [&str; 3] = ["-XX:+UseSerialGC", "-Xms256m", "-Xmx256m"];
pub(super) const GREETINGS: [(&str, &[&str]); 2] =
    [("hello", &["Hello"]), ("with a lambda and a concatenation", &["Hello", "world"])];

fn kernels(command: &[&str]) -> Vec<(String, [f64; 2])> {
    let options = [&KERNEL_HEAP, command].concat();
    self_timed([rjava(), hotspot()].map(|java| with_classes(java, &options)), 400)
}

pub(super) fn print_kernels(title: &str, rows: &[(String, [f64; 2])]) {
    heading(title, &["Kernel", "rjava, ms", "java, ms", "Time over java"]);
    rows.iter()
        .for_each(|(name, [ours, theirs])| println!("| {name} | {ours:.2} | {theirs:.2} | {:.2} |", ours / theirs));
    let ratios: Vec<_> = rows.iter().map(|(_, [ours, theirs])| ours / theirs).collect();
    println!("| geometric mean | | | {:.2} |", super::geometric_mean(&ratios));
}

/// Our kernels, in one process, and then each of the suite's in its own.
pub(super) fn warm_commands() -> Vec<Vec<String>> {
    let Ok(classes) = std::env::var("RJVM_AWFY") else {
        eprintln!("Set RJVM_AWFY to a folder with the classes of Are We Fast Yet to time those too.");
        return vec![vec!["Kernels".into()]];
    };
    let suite = SUITE.iter().map(|&benchmark| vec!["Kernels".into(), classes.clone(), benchmark.into()]);
    [vec!["Kernels".into()]].into_iter().chain(suite).collect()
}

pub fn warm_code() {
    let run = |command: Vec<String>| kernels(&command.iter().map(String::as_str).collect::<Vec<_>>());
    print_kernels("Warm code", &warm_commands().into_iter().flat_map(run).collect::<Vec<_>>());
}

pub fn idioms() {
    // rjava always gives an exception its stack trace.
    let rows = ["Idioms", "Runtimes"].map(|class| kernels(&["-XX:-OmitStackTraceInFastThrow", class]));
    print_kernels("Single idioms", &rows.concat());
}

pub fn routines() {
    print_kernels("Library routines", &kernels(&["Routines"]));
}

pub fn kept_aside() {
    print_kernels("Jobs that are kept aside", &kernels(&["Workloads"]));
}

pub fn start_up() {
    heading("Start-up", &["Program", "rjava, ms", "java -Xshare:off, ms", "java, ms"]);
    for (name, command) in GREETINGS {
        let vms = [(rjava(), "-Xshare:off"), (hotspot(), "-Xshare:off"), (hotspot(), "-Xshare:auto")];
        let mut vms = vms.map(|(java, mode)| with_classes(java, &[&[mode], command].concat()));
        let rounds: Vec<_> =
            (0..21).map(|_| vms.each_mut().map(|vm| timed(vm, 100).1.time.as_secs_f64() * 1e3)).collect();
        let [ours, unshared, shared] = [0, 1, 2].map(|vm| median(rounds.iter().map(|round| round[vm]).collect()));
        println!("| {name} | {ours:.0} | {unshared:.0} | {shared:.0} |");
    }
}
