//! The two commands that stop the program, which only `--dump` allows: a count of its objects, and the dump.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Result, bail};

use super::attach::{Attached, refused};
use super::scratch::Scratch;
use crate::units::bytes;
use crate::watch::Stop;

/// A dump has 8 bytes for each reference and 25 for each object, where the heap has 4 and 12. From JDK 22 it is also
/// written in parts, which are then copied together.
const DUMP_TO_HEAP: u64 = 3;
/// For the names of classes and methods, and so that the program can still write its own files.
const SPARE_BYTES: u64 = 64 << 20;

/// A folder of the JVM's that has room for a dump of `heap_bytes`, on a disk if there is one.
pub fn place_for_dump<'a>(attached: &Attached<'a>, heap_bytes: u64, work_dir: Option<&Path>) -> Result<Scratch<'a>> {
    let process = &attached.jvm.process;
    let needed = DUMP_TO_HEAP * heap_bytes + SPARE_BYTES;
    let folders: Vec<PathBuf> = match work_dir {
        Some(folder) => vec![std::path::absolute(folder)?],
        None => ["/tmp".into(), "/var/tmp".into()].into_iter().chain(process.working_folder()).collect(),
    };
    let spare = rjvm_limits::spare_memory_of(process.pid) as u64;
    let (mut in_memory, mut lacks) = (None, Vec::new());
    for folder in folders {
        match Scratch::new(process, &folder) {
            Ok(scratch) if scratch.room(spare) < needed => {
                lacks.push(format!("{} has room for {}", folder.display(), bytes(scratch.room(spare))));
            }
            Ok(scratch) if scratch.is_in_memory() => in_memory = in_memory.or(Some(scratch)),
            Ok(scratch) => return Ok(scratch),
            Err(error) => lacks.push(format!("the JVM cannot write in {}: {error}", folder.display())),
        }
    }
    let Some(scratch) = in_memory else {
        bail!(
            "a dump may need {}, but {}; name a folder of the JVM's with --work-dir",
            bytes(needed),
            lacks.join(", and ")
        )
    };
    Ok(scratch)
}

/// The live objects by class, as `jmap -histo:live` prints them.
pub fn count(attached: &Attached) -> io::Result<(String, Stop)> {
    timed(attached, || attached.walk("inspectheap", ["-live", ""]))
}

pub fn dump(attached: &Attached, scratch: &Scratch) -> io::Result<(File, Stop)> {
    const NAME: &str = "heap.hprof";
    let (reply, stop) = timed(attached, || attached.walk("dumpheap", [&scratch.path(NAME), "-live"]))?;
    if !reply.contains("Heap dump file created") {
        return Err(refused(&reply));
    }
    Ok((scratch.open(NAME)?, stop))
}

fn timed(attached: &Attached, command: impl FnOnce() -> io::Result<String>) -> io::Result<(String, Stop)> {
    let stopped_s = || attached.jvm.counters()?.seconds("sun.rt.safepointTime");
    let (before, started) = (stopped_s(), Instant::now());
    let reply = command()?;
    let at_most = started.elapsed().as_secs_f64();
    // The counter moves on only after the program has.
    std::thread::sleep(std::time::Duration::from_millis(20));
    let counted = stopped_s().zip(before).map(|(after, before)| after - before).filter(|&seconds| seconds > 0.0);
    Ok((
        reply,
        Stop { seconds: counted.map_or(at_most, |seconds| seconds.min(at_most)), is_measured: counted.is_some() },
    ))
}
