//! Measures the GC log verdict on HotSpot runs whose truth is known by construction.
//!
//! ```text
//! cargo run --release --example verdict_study -- DIR SEED JAVA_HOME...
//! ```
//!
//! Logs already in DIR are kept, so a second call only scores them.

use std::collections::BTreeMap;
use std::error::Error;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use rjvm_analyze::gclog::{self, Options, Verdict};

/// The kinds of `Workload.java`, and the verdicts that are right for each.
const WORKLOADS: [(&str, &[Verdict]); 10] = [
    ("fast_leak", &[Verdict::Leak]),
    ("slow_leak", &[Verdict::Leak]),
    ("late_leak", &[Verdict::Leak]),
    ("step_leak", &[Verdict::Leak]),
    ("batch_leak", &[Verdict::Leak]),
    ("steady", &[Verdict::Steady]),
    ("filled_cache", &[Verdict::Steady]),
    // It ends between 92% and 99% full.
    ("filling_cache", &[Verdict::WarmingUp, Verdict::Steady]),
    ("batch", &[Verdict::Steady]),
    ("undersized", &[Verdict::HeapTooSmall]),
];

/// Each collector, the share of the heap at which it struggles, and its smallest heap in MB.
const COLLECTORS: [(&str, f64, u32); 4] =
    [("Serial", 0.70, 48), ("Parallel", 0.70, 48), ("G1", 0.86, 48), ("Z", 0.78, 96)];

/// How many times its heap a run allocates.
const LENGTHS: [(&str, u32); 2] = [("short", 40), ("long", 130)];

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [folder, seed, homes @ ..] = arguments.as_slice() else { return Err("usage: DIR SEED JAVA_HOME...".into()) };
    let (folder, mut random) = (Path::new(folder), fastrand::Rng::with_seed(seed.parse()?));
    let source = folder.join("Workload.java");
    fs::create_dir_all(folder)?;
    fs::write(&source, include_str!("Workload.java"))?;
    let javac = Path::new(homes.first().ok_or("name at least one JAVA_HOME")?).join("bin/javac");
    Command::new(javac)
        .args(["--release", "17"])
        .arg(&source)
        .status()?
        .success()
        .then_some(())
        .ok_or("javac failed")?;

    let mut verdicts: BTreeMap<&str, Vec<Verdict>> = BTreeMap::new();
    for (jdk, home) in homes.iter().enumerate() {
        for ((length, turnover), (collector, crowded, smallest)) in
            LENGTHS.into_iter().flat_map(|it| COLLECTORS.map(|gc| (it, gc)))
        {
            for (kind, right) in WORKLOADS {
                let log = folder.join(format!("{kind}-{collector}-jdk{jdk}-{length}-{seed}.log"));
                let heap_mb = smallest + 16 * random.u32(0..3);
                // An undersized heap collects so often that a quarter of the work gives as long a log.
                let turnover = if kind == "undersized" { turnover / 4 } else { turnover };
                let tags = if random.u8(0..4) == 0 { "gc" } else { "gc*" };
                let workload = format!("Workload {kind} {} {heap_mb} {turnover} {crowded}", random.u32(..));
                if !log.exists() {
                    let partial = PathBuf::from(format!("{}.part", log.display()));
                    Command::new(Path::new(home).join("bin/java"))
                        .args([
                            format!("-XX:+Use{collector}GC"),
                            format!("-Xmx{heap_mb}m"),
                            "-XX:TieredStopAtLevel=1".into(),
                        ])
                        .arg(format!("-Xlog:{tags}:file={}::filecount=0", partial.display()))
                        .arg("-cp")
                        .arg(folder)
                        .args(workload.split(' '))
                        .stderr(Stdio::null())
                        .status()?;
                    fs::rename(partial, &log)?;
                }
                let verdict = gclog::analyze(&[&log], &Options::default())?[0].verdict;
                if !right.contains(&verdict) {
                    println!("{}: {}", log.display(), verdict.title());
                }
                verdicts.entry(kind).or_default().push(verdict);
            }
        }
    }
    print_scores(&verdicts);
    Ok(())
}

fn print_scores(verdicts: &BTreeMap<&str, Vec<Verdict>>) {
    let columns = [Verdict::Leak, Verdict::Steady, Verdict::WarmingUp, Verdict::HeapTooSmall, Verdict::Inconclusive];
    println!("\n{:14}{}", "", columns.map(|verdict| format!("{:>16}", verdict.title())).concat());
    let (mut runs, mut right_runs, mut false_leaks, mut missed_leaks) = (0, 0, 0, 0);
    for (kind, right) in WORKLOADS {
        let count = |wanted: &Verdict| verdicts[kind].iter().filter(|&verdict| verdict == wanted).count();
        println!("{kind:14}{}", columns.map(|verdict| format!("{:>16}", count(&verdict))).concat());
        runs += verdicts[kind].len();
        right_runs += right.iter().map(count).sum::<usize>();
        if right == [Verdict::Leak] {
            missed_leaks += count(&Verdict::Steady);
        } else {
            false_leaks += count(&Verdict::Leak);
        }
    }
    println!("\n{right_runs} of {runs} right ({:.1}%)", 100.0 * right_runs as f64 / runs as f64);
    println!("{false_leaks} healthy runs called a leak, {missed_leaks} leaks called steady");
}
