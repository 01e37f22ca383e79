//! Figures that a dump or a log doesn't state outright, against the JVM that wrote it.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::{json, jvms, list, text};

fn this_and(releases: &[u32]) -> Vec<PathBuf> {
    releases.iter().filter_map(|&release| jvms::java_of(release)).chain(["java".into()]).collect()
}

#[test]
fn a_stack_chunk_counts_its_frames() {
    const CHUNK: &str = "jdk.internal.vm.StackChunk";
    let layouts =
        [(21, "-XX:+UseCompressedOops"), (25, "-XX:-UseCompressedOops"), (25, "-XX:+UseCompactObjectHeaders")];
    for (release, layout) in layouts {
        let (Some(java), folder) = (jvms::java_of(release), tempfile::tempdir().unwrap()) else { continue };
        let histogram = jvms::output(&java, folder.path(), &[layout, "Parked", "a.hprof"]);
        let row = histogram.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
        let bytes: u64 = row.into_iter().find(|row| row.get(3) == Some(&CHUNK)).unwrap()[2].parse().unwrap();
        text(folder.path(), &["redact", "a.hprof", "-o", "redacted.hprof"]);
        for arguments in [&["a.hprof"][..], &["a.hprof", "--shallow"], &["redacted.hprof"]] {
            let ours = json(folder.path(), &[&["histogram", "--filter", CHUNK], arguments].concat());
            assert_eq!(ours["classes"][0]["shallow_bytes"], bytes, "{release} {layout} {arguments:?}");
        }
    }
}

#[test]
fn loaders_are_alive_where_a_class_value_pins_them() {
    let alive = "SELECT count(*) AS n FROM objects o JOIN classes c ON c.id = o.class_id \
        WHERE c.name = 'Pinned$Loader' AND o.reachability = 'strong'";
    for java in this_and(&[25]) {
        for case in [["live", "jdk", "1"], ["live", "jdk", "5"], ["all", "jdk", "5"], ["all", "own", "5"]] {
            let folder = tempfile::tempdir().unwrap();
            let left = jvms::output(&java, folder.path(), &[&["-Xmn64m", "Pinned", "a.hprof"][..], &case].concat());
            assert_eq!(left.trim(), if case[1] == "jdk" { case[2] } else { "0" });
            let ours = json(folder.path(), &["sql", "a.hprof", alive]);
            assert_eq!(ours["rows"][0]["n"].to_string(), left.trim(), "{java:?} {case:?}");
        }
    }
}

#[test]
fn the_holder_of_pinned_loaders_is_the_field_with_the_class_value() {
    for java in this_and(&[25]) {
        let folder = tempfile::tempdir().unwrap();
        jvms::output(&java, folder.path(), &["Pinned", "a.hprof", "live", "jdk", "40"]);
        let report = json(folder.path(), &["a.hprof"]);
        let loaders = list(&report["suspects"]).iter().find(|suspect| suspect["kind"] == "class_loader");
        assert_eq!(loaders.unwrap()["holder"], "Pinned$Plugin.values", "{java:?}");
    }
}

#[test]
fn a_suspect_has_as_many_entries_as_its_collections_say() {
    let folder = tempfile::tempdir().unwrap();
    let sizes = jvms::output(Path::new("java"), folder.path(), &["Uncounted", "a.hprof"]);
    text(folder.path(), &["redact", "a.hprof", "-o", "redacted.hprof"]);
    for dump in ["a.hprof", "redacted.hprof"] {
        let report = json(folder.path(), &[dump]);
        let line = |suspect: &Value| format!("{} {}", suspect["holder"].as_str().unwrap(), suspect["count"]);
        let mut ours: Vec<String> = list(&report["suspects"]).iter().map(line).collect();
        ours.sort();
        assert_eq!(ours, Vec::from_iter(sizes.lines()), "{dump}");
    }
}

fn run_of(folder: &Path, log: &str) -> Value {
    json(folder, &[log])["gc"][0].take()
}

fn explicit_collections(run: &Value) -> &Value {
    &list(&run["failures"]).iter().find(|failure| failure["kind"] == "system_gc").unwrap()["count"]
}

#[test]
fn each_call_of_system_gc_counts_once() {
    let folder = tempfile::tempdir().unwrap();
    for java in this_and(&[21, 25]) {
        for collector in ["-XX:+UseParallelGC", "-XX:+UseShenandoahGC"] {
            jvms::output(
                &java,
                folder.path(),
                &[collector, "-Xmx64m", "-Xlog:gc:file=gc.log::filecount=0", "Requested"],
            );
            assert_eq!(explicit_collections(&run_of(folder.path(), "gc.log")), 3, "{java:?} {collector}");
            std::fs::remove_file(folder.path().join("gc.log")).unwrap();
        }
    }
}

#[test]
fn lines_that_announce_or_end_a_cycle_are_understood() {
    let generational = "\
        [1.000s][info][gc] GC(4) Pause Init Mark (Old) 0.020ms\n\
        [1.100s][info][gc] GC(4) Terminating old gc cycle.\n\
        [1.200s][info][gc] GC(5) Pause Init Mark (Global) 0.030ms\n";
    let java_8 = "\
        Trigger: Explicit GC request (System.gc())\n\
        1.000: [Concurrent reset, start]\n\
        1.001: [Concurrent reset 40M->40M(64M), 0.100 ms]\n\
        1.002: [Pause Init Mark (process weakrefs), start]\n    Using 2 of 2 workers for init marking\n\
        1.003: [Pause Init Mark (process weakrefs), 0.500 ms]\n\
        1.010: [Pause Final Mark, start]\n\
        1.011: [Pause Final Mark, 0.700 ms]\n\
        1.012: [Concurrent cleanup, start]\n\
        1.013: [Concurrent cleanup 41M->9M(64M), 0.050 ms]\n";
    let adaptive_java_6 = [1, 2].map(|n| {
        format!(
            "{n}.000: [GCAdaptiveSizePolicy::compute_survivor_space_size_and_thresh:  survived: 10  promoted: 20  \
             overflow: falseAdaptiveSizeStart: {n}.010 collection: {n} \nAdaptiveSizeStop: collection: {n} \n \
             [PSYoungGen: 900K->200K(1000K)] 2600K->1900K(6000K), 0.0300000 secs]\n"
        )
    });
    let folder = tempfile::tempdir().unwrap();
    for log in [generational, java_8, &adaptive_java_6.concat()] {
        std::fs::write(folder.path().join("gc.log"), log).unwrap();
        let run = run_of(folder.path(), "gc.log");
        assert_eq!((&run["unread"]["lines"], &run["pauses"]), (&0.into(), &2.into()), "{log}");
        if log == java_8 {
            assert_eq!(explicit_collections(&run), 1);
        }
    }
}
