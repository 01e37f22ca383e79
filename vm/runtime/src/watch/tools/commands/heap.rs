//! The commands that look at the heap.

use std::fmt::Write;
use std::time::Instant;

use foldhash::HashMap;
use rjvm_heap::Collection;
use rjvm_jit::Dispatch;

use super::in_java;
use super::syntax::{Arguments, Outcome};
use crate::model::class::Class;
use crate::model::guard::no_collection;
use crate::model::memory::collect;
use crate::model::thread::safepoint::stop_the_world;
use crate::model::{known, string};
use crate::watch::{dump, gc_log};

pub fn info(_: &Arguments) -> Outcome {
    Ok(gc_log::describe_heap()[1..].join("\n") + "\n")
}

pub fn collect(_: &Arguments) -> Outcome {
    collect::collect(Collection::Full, "Diagnostic Command");
    Ok(String::new())
}

pub fn run_finalization(_: &Arguments) -> Outcome {
    in_java(|| known::RUN_FINALIZATION.call(&[known::GET_RUNTIME.call(args![])?]).map(|_| String::new()))
}

pub fn finalizer_info(_: &Arguments) -> Outcome {
    in_java(|| {
        let mut rows = String::new();
        for entry in known::FINALIZER_HISTOGRAM.call(args![])?.non_null()?.objects() {
            let name = entry.get(&known::HISTOGRAM_CLASS).map(string::to_rust).unwrap_or_default();
            _ = writeln!(rows, "{:10}  {name}", entry.get(&known::HISTOGRAM_COUNT));
        }
        if rows.is_empty() {
            return Ok("No instances waiting for finalization found\n".into());
        }
        Ok(format!(
            "Unreachable instances waiting for finalization\n#instances  class name\n{}\n{rows}",
            "-".repeat(23)
        ))
    })
}

pub fn dump(arguments: &Arguments) -> Outcome {
    let gzip_level = match arguments.integer("-gz") {
        None => 0,
        Some(level @ 1..=9) => level as u32,
        Some(level) => return Err(format!("Compression level out of range (1-9): {level}")),
    };
    let request =
        dump::Request { live_only: !arguments.is_on("-all"), gzip_level, overwrites: arguments.is_on("-overwrite") };
    let (path, started) = (arguments.path("filename").unwrap_or_default(), Instant::now());
    let outcome = match dump::on_request(path.as_ref(), request) {
        Ok(size) => format!("Heap dump file created [{size} bytes in {:.3} secs]", started.elapsed().as_secs_f64()),
        Err(error) => format!("Unable to create {path}: {}", dump::reason(&error)),
    };
    Ok(format!("Dumping heap to {path} ...\n{outcome}\n"))
}

pub fn class_histogram(arguments: &Arguments) -> Outcome {
    let mut rows: Vec<_> = stop_the_world(|world| {
        if !arguments.is_on("-all") {
            collect::collect_in(world, Collection::Full, "Heap Inspection Initiated GC");
        }
        let mut totals = HashMap::default();
        no_collection(|guard| {
            for object in world.objects(guard) {
                let class = Class::of(Dispatch::of(object));
                let (_, count, bytes) = totals.entry(class.address()).or_insert((class, 0usize, 0));
                (*count, *bytes) = (*count + 1, *bytes + object.size());
            }
        });
        let name = |class: &Class| {
            class.module.map_or(class.to_string(), |module| format!("{class} ({})", module.versioned_name()))
        };
        totals.into_values().map(|(class, count, bytes)| (bytes, count, name(&class))).collect()
    });
    rows.sort_by(|first, second| second.0.cmp(&first.0).then(first.2.cmp(&second.2)));
    let mut text = format!(" num     #instances         #bytes  class name (module)\n{}\n", "-".repeat(55));
    rows.iter()
        .zip(1..)
        .for_each(|((bytes, count, name), rank)| _ = writeln!(text, "{rank:4}: {count:13} {bytes:14}  {name}"));
    let (bytes, count) = rows.iter().fold((0, 0), |totals, row| (totals.0 + row.0, totals.1 + row.1));
    Ok(text + &format!("Total {count:13} {bytes:14}\n"))
}
