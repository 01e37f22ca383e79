//! The analyzer beside hprof-analyzer and hprof-slurp, on heaps that HotSpot dumps: six of real programs, and made-up ones.
//!
//! The peers are looked for on `PATH`. `RJVM_BENCH_SHAPES` narrows the heaps, as in `maps,javac`, and may name
//! `huge`: 200 million objects, which take 14 GB of memory to make and as much disk, and are timed with no peer.
//! `RJVM_BENCH_DUMPS` names a folder that keeps the dumps from one run to the next, as `NAME.hprof`.

use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use super::{heading, median, runs, timed};
use crate::{compile, hotspot, libraries, program, source};

/// The name, the shape that `HeapShapes` knows it by, and the objects.
const SHAPES: [(&str, &str, u64); 6] = [
    ("maps", "maps", 20_000_000),
    ("list", "list", 10_000_000),
    ("random", "random", 5_000_000),
    ("javac", "javac", 4_800_000),
    ("small", "list", 0),
    ("huge", "maps", 200_000_000),
];
/// Those of `RealHeaps`. The last two are kept aside: time them, but don't profile them.
const PROGRAMS: [&str; 5] = ["h2", "jackson", "groovy", "hibernate", "xerces"];
/// A tight `--max-memory` is this many bytes an object, or else the least that the analyzer accepts.
const TIGHT_BYTES: u64 = 12;
const LEAST_LIMIT_MIB: u64 = 48;

/// Writes `a.hprof`.
fn write_dump(name: &str, folder: &Path) {
    let mut java = hotspot();
    if let Some((_, shape, objects)) = SHAPES.into_iter().find(|shape| shape.0 == name) {
        let classes = compile("heaps", &[source("tests/bench/heaps/HeapShapes.java")], &[]);
        java.arg(format!("-Xmx{}m", 1024 + objects / 20_000)).arg("-cp").arg(classes);
        java.args(["HeapShapes", shape, &objects.to_string()]);
    } else {
        let jars = libraries("analyzer/scoreboard/pom.xml");
        let classes =
            compile("real-heaps", &[source("tests/bench/heaps/RealHeaps.java")], &["-proc:none", "-cp", &jars]);
        java.args(["-Xmx4g", "-cp", &format!("{}:{jars}", classes.display()), "RealHeaps", name]);
    }
    timed(java.arg("a.hprof").current_dir(folder), 0);
}

/// A new folder that has the dump as `a.hprof`.
fn folder_with_dump(name: &str) -> TempDir {
    let Some(store) = std::env::var_os("RJVM_BENCH_DUMPS").map(PathBuf::from) else {
        let folder = tempfile::tempdir().expect("a temporary folder");
        write_dump(name, folder.path());
        return folder;
    };
    let folder = tempfile::tempdir_in(&store).expect("RJVM_BENCH_DUMPS names a folder");
    let (kept, dump) = (store.join(format!("{name}.hprof")), folder.path().join("a.hprof"));
    if kept.exists() {
        std::fs::hard_link(kept, dump).expect("a link to the dump");
    } else {
        write_dump(name, folder.path());
        std::fs::hard_link(dump, kept).expect("a link to the dump");
    }
    folder
}

pub fn heap_dumps() {
    let chosen = std::env::var("RJVM_BENCH_SHAPES").ok();
    let is_chosen = |name: &&str| match &chosen {
        Some(chosen) => chosen.split(',').any(|one| one == *name),
        None => *name != "huge",
    };
    let mut phases = Vec::new();
    heading("Heap analysis", &["Dump", "Work", "Seconds", "Peak MiB", "Peer", "Its seconds", "Its peak MiB", "Speed"]);
    for name in SHAPES.map(|shape| shape.0).into_iter().chain(PROGRAMS).filter(is_chosen) {
        let folder = folder_with_dump(name);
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
        let objects = dump.objects();
        let middle = &*(objects / 2 + 1000).to_string();
        let lookup = format!("SELECT source, field FROM refs WHERE target = {middle}");
        let questions: [&[&str]; 4] = [
            &["paths", "a.hprof", middle],
            &["object", "a.hprof", middle],
            &["dominators", "a.hprof"],
            &["sql", "a.hprof", &lookup],
        ];
        questions.into_iter().for_each(|question| dump.row(question[0], false, question, None));
        if !["small", "huge"].contains(&name) {
            phases.push(dump.serial_share());
            let limit = format!("{}m", ((TIGHT_BYTES * objects) >> 20).max(LEAST_LIMIT_MIB));
            dump.row(&format!("report, --max-memory {limit}"), true, &["a.hprof", "--max-memory", &limit], None);
        }
        if ["maps", "small"].contains(&name) {
            dump.other_commands();
        }
    }
    let columns = ["Dump", "Processor time, ms", "Serial share", "The longest serial phase", "The database's thread"];
    heading("The report's serial share", &columns);
    for row in phases {
        println!("{row}");
    }
}

struct Dump<'a> {
    folder: &'a Path,
    title: String,
    warm_mib: usize,
}

impl Dump<'_> {
    fn analyzer(&self) -> Command {
        let mut command = Command::new(program("rjvm-analyze"));
        command.current_dir(self.folder);
        command
    }

    fn objects(&self) -> u64 {
        let query = ["sql", "a.hprof", "SELECT count(*) AS n FROM objects", "--format", "json"];
        let printed = timed(self.analyzer().args(query), 0).0.stdout;
        serde_json::from_str::<serde_json::Value>(&printed).expect("JSON")["rows"][0]["n"].as_u64().expect("a count")
    }

    /// A row of the second table, from the analyzer's own timings of a report's phases.
    fn serial_share(&self) -> String {
        let _ = std::fs::remove_file(self.folder.join("a.hprof.db"));
        let printed = timed(self.analyzer().arg("a.hprof").env("RJVM_TIMINGS", "1"), self.warm_mib).0.stderr;
        let (mut total, mut serial, mut beside, mut longest) = (0.0, 0.0, 0.0, (0.0, ""));
        for line in printed.lines() {
            let ["", phase, _, all, own, ..] = line.split('|').map(str::trim).collect::<Vec<_>>()[..] else { continue };
            let [all, own] = [all, own].map(|cell| cell.parse::<f64>().expect("milliseconds"));
            if phase.starts_with('(') {
                beside += own;
                continue;
            }
            total += all;
            serial += own;
            if own > longest.0 {
                longest = (own, phase);
            }
        }
        let [serial, most, beside] = [serial, longest.0, beside].map(|time| 100.0 * time / total);
        format!("| {} | {total:.0} | {serial:.0}% | {}, {most:.0}% | {beside:.0}% |", self.title, longest.1)
    }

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
        let (_, usage) = timed(self.analyzer().args(arguments), self.warm_mib);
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
        for _ in 0..runs() {
            if from_nothing {
                let _ = std::fs::remove_file(self.folder.join("a.hprof.db"));
            }
            ours.push(cost(self.analyzer().args(arguments)));
            // A long run varies little, and is not repeated.
            let is_quick = its.iter().all(|cost: &[f64; 2]| cost[0] < 3.0);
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
