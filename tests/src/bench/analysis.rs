//! The analyzer beside hprof-analyzer and hprof-slurp, on four shapes of heap that HotSpot dumps.
//!
//! The peers are looked for on `PATH`. `RJVM_BENCH_SHAPES` narrows the shapes, as in `maps,javac`, and may name
//! `huge`: 200 million objects, which take 14 GB of memory to make and as much disk, and are timed with no peer.

use std::path::Path;
use std::process::Command;

use super::{heading, median, timed};
use crate::{compile, hotspot, program, source};

const RUNS: usize = 3;
/// The name, the generator's shape, and the objects.
const SHAPES: [(&str, &str, u64); 6] = [
    ("maps", "maps", 20_000_000),
    ("list", "list", 10_000_000),
    ("random", "random", 5_000_000),
    ("javac", "javac", 4_800_000),
    ("small", "list", 0),
    ("huge", "maps", 200_000_000),
];

pub fn heap_dumps() {
    let classes = compile("heaps", &[source("tests/bench/heaps/HeapShapes.java")], &[]);
    let chosen = std::env::var("RJVM_BENCH_SHAPES").unwrap_or_else(|_| "maps,list,random,javac,small".into());
    heading("Heap analysis", &["Dump", "Work", "Seconds", "Peak MiB", "Peer", "Its seconds", "Its peak MiB", "Speed"]);
    for (name, shape, objects) in SHAPES.into_iter().filter(|shape| chosen.split(',').any(|name| name == shape.0)) {
        let folder = tempfile::tempdir().expect("a temporary folder");
        let mut java = hotspot();
        java.current_dir(&folder).arg(format!("-Xmx{}m", 1024 + objects / 20_000)).arg("-cp").arg(&classes);
        timed(java.args(["HeapShapes", shape, &objects.to_string(), "a.hprof"]), 0);
        let dump_mib = folder.path().join("a.hprof").metadata().expect("the dump").len() as usize >> 20;
        let dump = Dump {
            folder: folder.path(),
            title: format!("{name}, {dump_mib} MiB"),
            warm_mib: (2 * dump_mib).min(10_000),
        };

        let peer = |peer| (name != "huge").then_some(peer);
        dump.row("histogram --shallow", true, &["histogram", "a.hprof", "--shallow"], peer("hprof-slurp"));
        dump.row("report", true, &["a.hprof"], peer("hprof-analyzer"));
        dump.row("report again", false, &["a.hprof"], None);
        let middle = &*(objects / 2 + 1000).to_string();
        let lookup = format!("SELECT source, field FROM refs WHERE target = {middle}");
        let questions: [&[&str]; 4] = [
            &["paths", "a.hprof", middle],
            &["object", "a.hprof", middle],
            &["dominators", "a.hprof"],
            &["sql", "a.hprof", &lookup],
        ];
        questions.into_iter().for_each(|question| dump.row(question[0], false, question, None));
        if ["maps", "list", "javac"].contains(&name) {
            // The analyzer refuses a lower limit than this.
            let limit = format!("{}m", ((12 * objects) >> 20).max(48));
            dump.once(
                &format!("report, --max-memory {limit}"),
                &["a.hprof", "--max-memory", &limit, "--work-dir", "spilled"],
            );
        }
        if ["maps", "small"].contains(&name) {
            dump.other_commands();
        }
    }
}

struct Dump<'a> {
    folder: &'a Path,
    title: String,
    warm_mib: usize,
}

impl Dump<'_> {
    fn other_commands(&self) {
        for command in ["histogram", "reachability", "finalizers", "threads", "loaders", "waste", "sites"] {
            self.once(command, &[command, "a.hprof"]);
        }
        self.once("compare", &["compare", "a.hprof", "a.hprof"]);
        self.once("export", &["export", "a.hprof", "-o", "a.sqlite"]);
        self.once("redact", &["redact", "a.hprof", "-o", "redacted.hprof"]);
        // In blocks, as HotSpot compresses, and then as one stream.
        self.once("redact to gzip", &["redact", "a.hprof", "-o", "blocks.gz"]);
        timed(Command::new("gzip").args(["-1", "-k", "a.hprof"]).current_dir(self.folder), 0);
        for (file, form) in [("blocks.gz", "gzip in blocks"), ("a.hprof.gz", "gzip")] {
            self.once(&format!("report, {form}"), &[file]);
            self.once(&format!("object, {form}"), &["object", file, "10000"]);
        }
    }

    /// For work that is slow, or that a second run would find remembered.
    fn once(&self, work: &str, arguments: &[&str]) {
        let mut command = Command::new(program("rjvm-analyze"));
        let (_, usage) = timed(command.args(arguments).current_dir(self.folder), self.warm_mib);
        println!("| {} | {work} | {:.3} | {} | | | | |", self.title, usage.time.as_secs_f64(), usage.peak_bytes >> 20);
    }

    /// Alternates the analyzer and the peer, and prints the medians.
    fn row(&self, work: &str, from_nothing: bool, arguments: &[&str], peer: Option<&str>) {
        let peer = peer.filter(|peer| Command::new(peer).arg("--version").output().is_ok());
        let cost = |command: &mut Command| {
            let (_, usage) = timed(command.current_dir(self.folder), if from_nothing { self.warm_mib } else { 200 });
            [usage.time.as_secs_f64(), (usage.peak_bytes >> 20) as f64]
        };
        let (mut ours, mut its) = (Vec::new(), Vec::new());
        for _ in 0..RUNS {
            if from_nothing {
                let _ = std::fs::remove_file(self.folder.join("a.hprof.db"));
            }
            ours.push(cost(Command::new(program("rjvm-analyze")).args(arguments)));
            // A long run varies little, and is not repeated.
            let is_quick = its.iter().all(|cost: &[f64; 2]| cost[0] < 10.0);
            its.extend(peer.filter(|_| is_quick).map(|peer| cost(Command::new(peer).arg("a.hprof"))));
        }
        let medians = |costs: &[[f64; 2]]| [0, 1].map(|part| median(costs.iter().map(|cost| cost[part]).collect()));
        let [seconds, mib] = medians(&ours);
        let against = peer.map_or("| | |".into(), |peer| {
            let [its_seconds, its_mib] = medians(&its);
            format!("{peer} | {its_seconds:.3} | {its_mib} | {:.1}x", its_seconds / seconds)
        });
        println!("| {} | {work} | {seconds:.3} | {mib} | {against} |", self.title);
    }
}
