//! Verdicts on logs that the installed HotSpot writes.

use std::fs;
use std::path::Path;
use std::process::Command;

use rjvm_analyze::gclog::{self, Collector, Options, RunReport, Verdict};

/// Keeps everything it allocates, so that the heap is full after a handful of collections.
const HOARDER: &str = "public class Hoarder {
    static final java.util.Map<Integer, byte[]> KEPT = new java.util.HashMap<>();
    public static void main(String[] args) { for (int i = 0; ; i++) KEPT.put(i, new byte[1000]); }
}";

fn run(folder: &Path, collector: &str, program: &str) -> RunReport {
    let output = Command::new("java")
        .args(["-Xmx64m", "-Xlog:gc*", &format!("-XX:+Use{collector}GC"), "-cp"])
        .arg(folder)
        .args(program.split(' '))
        .output()
        .expect("java is on PATH");
    let log = folder.join("gc.log");
    fs::write(&log, &output.stdout).unwrap();
    let run = gclog::analyze(&[log], &Options::default()).unwrap().remove(0);
    let text = String::from_utf8_lossy(&output.stdout);
    let pauses = text.lines().filter(|line| line.contains(") Pause ") && line.ends_with("ms")).count();
    assert!(collector == "Z" || run.pauses == pauses as u64, "{collector} {program}");
    assert_eq!((run.unread.lines, run.max_heap_bytes), (0, Some(64 << 20)), "{:?}", run.unread);
    run
}

#[test]
fn verdicts_match_what_the_programs_do() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    fs::write(folder.join("Hoarder.java"), HOARDER).unwrap();
    fs::write(folder.join("Workload.java"), include_str!("../examples/verdict_study/Workload.java")).unwrap();
    assert!(
        Command::new("javac").args(["Hoarder.java", "Workload.java"]).current_dir(folder).status().unwrap().success()
    );

    let collectors = [
        ("Serial", Collector::Serial),
        ("Parallel", Collector::Parallel),
        ("G1", Collector::G1),
        ("Z", Collector::Zgc),
    ];
    for (flag, collector) in collectors {
        let run = run(folder, flag, "Hoarder");
        assert_eq!(run.collector, Some(collector));
        // How often the concurrent collectors get to run depends on the machine.
        if matches!(collector, Collector::Serial | Collector::Parallel) {
            assert_eq!(
                (run.verdict, run.old_gen.exhaustion_s),
                (Verdict::Leak, Some([0.0; 2])),
                "{flag}: {:?}",
                run.old_gen
            );
            assert!(run.old_gen.growth_bytes_per_s.unwrap() > 1e5);
        }
    }
    let cases = [
        ("slow_leak", 60, Verdict::Leak),
        ("filled_cache", 60, Verdict::Steady),
        ("undersized", 8, Verdict::HeapTooSmall),
    ];
    for (kind, turnover, verdict) in cases {
        let run = run(folder, "Serial", &format!("Workload {kind} 1 64 {turnover} 0.7"));
        assert_eq!(run.verdict, verdict, "{kind}: {:?}", run.old_gen);
    }
}
