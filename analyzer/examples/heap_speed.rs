//! Times the analyzer beside hprof-analyzer and hprof-slurp, on four shapes of heap that HotSpot dumps.
//!
//! ```text
//! cargo build --release -p rjvm-analyze && cargo run --release -p rjvm-analyze --example heap_speed -- [--help]
//! ```
//!
//! The peers are looked for on `PATH`. Peak memory comes from GNU time.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::Parser;

const SHAPES: [(&str, f64); 4] = [("maps", 20e6), ("list", 10e6), ("random", 5e6), ("javac", 4.8e6)];

#[derive(Parser)]
struct Options {
    /// Keep the dumps in this folder, and use those that it already has
    #[arg(long)]
    dumps: Option<PathBuf>,
    /// Multiplies the number of objects
    #[arg(long, default_value_t = 1.0)]
    scale: f64,
    /// Runs of each side, of which the median is shown
    #[arg(long, default_value_t = 3)]
    runs: usize,
    /// Only these shapes
    shapes: Vec<String>,
}

/// Seconds and peak MiB.
type Cost = (f64, f64);

struct Bench {
    folder: PathBuf,
    analyzer: String,
    runs: usize,
}

impl Bench {
    fn time(&self, command: &[&str], warm_bytes: usize) -> Result<Cost> {
        // Memory that has lain free is many times slower to touch on a virtual machine.
        drop(std::hint::black_box(vec![1_u8; warm_bytes]));
        let mut timed = Command::new("time");
        timed.args(["-f", "%M"]).args(command).current_dir(&self.folder).stdout(Stdio::null());
        let started = Instant::now();
        let output = timed.output().context("cannot run GNU time")?;
        let (seconds, errors) = (started.elapsed().as_secs_f64(), String::from_utf8_lossy(&output.stderr));
        ensure!(output.status.success(), "{command:?}: {errors}");
        Ok((seconds, errors.lines().last().unwrap_or_default().parse::<f64>()? / 1024.0))
    }

    /// Prints a row. `ours` are the analyzer's arguments, and `peer` is a whole command, or nothing.
    fn row(&self, work: &str, dump: &str, from_nothing: bool, ours: &[&str], peer: &[&str]) -> Result<()> {
        let has_peer = peer.first().is_some_and(|program| Command::new(program).arg("--version").output().is_ok());
        let warm_bytes = 2 * self.folder.join(dump).metadata()?.len().min(2 << 30) as usize;
        let (mut our_costs, mut peer_costs) = (Vec::new(), Vec::new());
        for _ in 0..self.runs {
            if from_nothing {
                let _ = std::fs::remove_file(self.folder.join(format!("{dump}.db")));
            }
            our_costs.push(self.time(&[&[&*self.analyzer], ours].concat(), warm_bytes)?);
            peer_costs.extend(has_peer.then(|| self.time(peer, warm_bytes)).transpose()?);
        }
        let median = |mut costs: Vec<Cost>| {
            costs.sort_by(|a, b| a.0.total_cmp(&b.0));
            costs.get(costs.len() / 2).copied()
        };
        let (seconds, mib) = median(our_costs).context("--runs must be at least 1")?;
        let against = median(peer_costs).map_or("| | |".into(), |(its_seconds, its_mib)| {
            format!("{} | {its_seconds:.3} | {its_mib:.0} | {:.1}", peer[0], its_seconds / seconds)
        });
        println!("| {dump} | {work} | {seconds:.3} | {mib:.0} | {against} |");
        Ok(())
    }

    fn make(&self, shape: &str, objects: f64, dump: &str) -> Result<()> {
        if !self.folder.join(dump).exists() {
            let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/bench/heaps/HeapShapes.java");
            let mut java = Command::new("java");
            java.current_dir(&self.folder).arg(format!("-Xmx{:.0}m", 512.0 + objects / 15e3)).arg(source);
            ensure!(java.args([shape, &format!("{objects:.0}"), dump]).status()?.success(), "cannot make {dump}");
        }
        Ok(())
    }
}

fn main() -> Result<()> {
    let (options, scratch) = (Options::parse(), tempfile::tempdir()?);
    let analyzer = std::env::current_exe()?.with_file_name("../rjvm-analyze").display().to_string();
    let bench = Bench { folder: options.dumps.unwrap_or_else(|| scratch.path().into()), analyzer, runs: options.runs };
    std::fs::create_dir_all(&bench.folder)?;
    println!("| Dump | Work | Seconds | Peak MiB | Peer | Its seconds | Its peak MiB | Speed ratio |");
    println!("|---|---|--:|--:|---|--:|--:|--:|");
    for (shape, objects) in SHAPES.into_iter().chain([("small", 0.0)]) {
        if !options.shapes.is_empty() && !options.shapes.iter().any(|wanted| wanted == shape) {
            continue;
        }
        let dump = &*format!("{shape}.hprof");
        bench.make(if shape == "small" { "list" } else { shape }, objects * options.scale, dump)?;
        bench.row("histogram --shallow", dump, true, &["histogram", dump, "--shallow"], &["hprof-slurp", dump])?;
        bench.row("report", dump, true, &[dump], &["hprof-analyzer", dump])?;
        bench.row("report again", dump, false, &[dump], &[])?;
        let middle = &*format!("{:.0}", objects * options.scale / 2.0 + 1000.0);
        let lookup = format!("SELECT source, field FROM refs WHERE target = {middle}");
        for command in
            [&["paths", dump, middle][..], &["object", dump, middle], &["dominators", dump], &["sql", dump, &lookup]]
        {
            bench.row(command[0], dump, false, command, &[])?;
        }
    }
    Ok(())
}
