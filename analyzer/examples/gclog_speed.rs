//! Times `rjvm-analyze` on large GC logs of several formats.
//!
//! ```text
//! cargo build --release && cargo run --release --example gclog_speed -- [MEGABYTES]
//! ```
//!
//! Each log is one real JVM run's, repeated with its times and ids carried on. The legacy log needs a Java 8,
//! so it is written from a template instead.

use std::error::Error;
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::Command;
use std::time::Instant;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result<()> {
    let size = std::env::args().nth(1).map_or(Ok(2048), |megabytes| megabytes.parse::<usize>())? << 20;
    let analyzer =
        std::env::current_exe()?.parent().and_then(Path::parent).ok_or("no target folder")?.join("rjvm-analyze");
    let folder = tempfile::tempdir()?;
    let log = folder.path().join("gc.log");
    println!("{:28}{:>8}{:>10}{:>8}{:>10}", "log", "MB", "seconds", "MB/s", "peak MB");
    for (name, collector, tags) in [
        ("G1, -Xlog:gc*", "G1", "gc*"),
        ("G1, -Xlog:gc", "G1", "gc"),
        ("ZGC, -Xlog:gc*", "Z", "gc*"),
        ("Parallel, Java 8", "", ""),
    ] {
        let mut out = BufWriter::with_capacity(1 << 20, File::create(&log)?);
        if collector.is_empty() {
            write_legacy(&mut out, size)?;
        } else {
            repeat(&record(folder.path(), collector, tags)?, &mut out, size)?;
        }
        out.into_inner()?.sync_all()?;
        let mut seconds = f64::MAX;
        for _ in 0..3 {
            let start = Instant::now();
            let output = Command::new(&analyzer).arg(&log).output()?;
            seconds = seconds.min(start.elapsed().as_secs_f64());
            output.status.success().then_some(()).ok_or(String::from_utf8_lossy(&output.stderr))?;
        }
        let megabytes = fs::metadata(&log)?.len() as f64 / 1e6;
        println!(
            "{name:28}{megabytes:>8.0}{seconds:>10.2}{:>8.0}{:>10}",
            megabytes / seconds,
            peak_megabytes(&analyzer, &log)?
        );
    }
    Ok(())
}

/// GNU time's figure for the largest resident set.
fn peak_megabytes(analyzer: &Path, log: &Path) -> Result<u64> {
    let output = Command::new("/usr/bin/time").args(["-f", "%M"]).args([analyzer, log]).output()?;
    Ok(String::from_utf8(output.stderr)?.trim().parse::<u64>()? / 1024)
}

fn record(folder: &Path, collector: &str, tags: &str) -> Result<String> {
    let source = folder.join("Workload.java");
    fs::write(&source, include_str!("verdict_study/Workload.java"))?;
    let mut java = Command::new("java");
    java.args([format!("-XX:+Use{collector}GC"), format!("-Xlog:{tags}"), "-Xmx128m".into()]).arg(source);
    Ok(String::from_utf8(java.args(["steady", "1", "128", "30", "0"]).output()?.stdout)?)
}

fn repeat(log: &str, out: &mut impl Write, size: usize) -> Result<()> {
    let parse = |line| {
        let (uptime, rest) = str::strip_prefix(line, "[")?.split_once("s]")?;
        let (decorators, rest) = rest.split_once(" GC(")?;
        let (id, message) = rest.split_once(')')?;
        Some((uptime.replace(['.', ','], "").parse::<u64>().ok()?, decorators, id.parse::<u64>().ok()?, message))
    };
    let lines: Vec<_> = log.lines().filter_map(parse).collect();
    let (millis, ids) = lines.iter().fold((0, 0), |(millis, ids), line| (line.0.max(millis), line.2.max(ids)));
    let length: usize = lines.iter().map(|line| line.1.len() + line.3.len() + 25).sum();
    for round in 0..size.checked_div(length).ok_or("java wrote no GC log")? as u64 {
        for (at, decorators, id, message) in &lines {
            let (at, id) = (round * millis + at, round * (ids + 1) + id);
            writeln!(out, "[{}.{:03}s]{decorators} GC({id}){message}", at / 1000, at % 1000)?;
        }
    }
    Ok(())
}

fn write_legacy(out: &mut impl Write, size: usize) -> Result<()> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut old = 200_000;
    for index in 0..size as i64 / 210 {
        let date =
            jiff::Timestamp::from_millisecond(1_500_000_000_000 + index * 731)?.strftime("%Y-%m-%dT%H:%M:%S%.3f+0000");
        let (young, survivors) = (random.u32(500_000..600_000), random.u32(10_000..80_000));
        let (before, pause) = (old + young, random.f64() / 20.0);
        write!(out, "{date}: {:.3}: ", index as f64 * 0.731)?;
        if old < 1_300_000 {
            old += random.u32(0..20_000);
            write!(
                out,
                "[GC (Allocation Failure) [PSYoungGen: {young}K->{survivors}K(611840K)] {before}K->{}K(2010112K)",
                old + survivors
            )?;
        } else {
            let was = std::mem::replace(&mut old, random.u32(200_000..210_000));
            write!(
                out,
                "[Full GC (Ergonomics) [PSYoungGen: {young}K->0K(611840K)] [ParOldGen: {was}K->{old}K(1398272K)] "
            )?;
            write!(out, "{before}K->{old}K(2010112K), [Metaspace: 41211K->41211K(1087488K)]")?;
        }
        writeln!(out, ", {pause:.7} secs] [Times: user=0.05 sys=0.00, real={pause:.2} secs] ")?;
    }
    Ok(())
}
