//! Dumps of a running program: snapshots, compression, the flags that ask for them, and failures.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use rjvm_tests::{COLLECTORS, analyze, compile, files, hotspot, rjava, run, source};

fn busy(mut java: Command, folder: &Path, line: &str) -> String {
    let classes = compile("dumps", &[source("tests/fixtures/dumps/Busy.java")], &[]);
    run(java.args(["-Xmx64m", "-cp"]).arg(classes).args(line.split(' ')).current_dir(folder)).expect_success().stdout
}

/// A dump that mixed two moments would have serials missing from the ring.
#[track_caller]
fn assert_is_one_moment(dump: &Path) {
    let query = "SELECT count(*) AS links, max(serial) - min(serial) + 1 AS span FROM (\
        SELECT field(target, 'serial') AS serial FROM refs JOIN objects ON source = objects.id \
        JOIN classes ON class_id = classes.id WHERE classes.name = 'Busy$Link[]' AND serial IS NOT NULL)";
    let row = &analyze(&["sql".as_ref(), dump.as_os_str(), query.as_ref()])["rows"][0];
    assert_eq!([&row["links"], &row["span"]], [300_000; 2], "{}", dump.display());
}

#[test]
fn a_snapshot_is_whole_and_of_one_moment() {
    let in_place = (&["-XX:-HeapDumpFromSnapshot"][..], "Writing in place");
    for (options, way) in COLLECTORS.map(|row| (row.0, "Writing from a snapshot")).into_iter().chain([in_place]) {
        let folder = tempfile::tempdir().unwrap();
        let line = format!("{} -XX:CMSInitiatingOccupancyFraction=0 -Xlog:heapdump Busy a.hprof", options.join(" "));
        let (output, dump) = (busy(rjava(), folder.path(), &line), folder.path().join("a.hprof"));
        let size = dump.metadata().unwrap().len();
        assert!(output.ends_with(&format!("{way}\nwrote {size}\nwent on\n")), "{output}");
        assert_is_one_moment(&dump);
    }
}

#[test]
fn locals_of_inlined_methods_are_roots_in_their_own_frames() {
    let classes = compile("inlined", &[source("tests/fixtures/dumps/Inlined.java")], &[]);
    let query = "SELECT name, field(objects.id, 'round') AS round, kind, thread, frame FROM roots \
        JOIN objects ON object_id = objects.id JOIN classes ON class_id = classes.id \
        WHERE name IN ('Inlined$Outer', 'Inlined$Middle', 'Inlined$Inner') ORDER BY name";
    let [(ours, compiled), (theirs, _)] =
        [(rjava(), "-XX:+PrintCompilation"), (hotspot(), "-Xint")].map(|(mut java, mode)| {
            let folder = tempfile::tempdir().unwrap();
            let output = run(java.args(["-Xbatch", mode, "-cp"]).arg(&classes).arg("Inlined").current_dir(&folder));
            let dump = folder.path().join("a.hprof");
            (analyze(&["sql".as_ref(), dump.as_os_str(), query.as_ref()]), output.expect_success().stdout)
        });
    assert!(compiled.contains("4       Inlined::lambda$main$0 @"), "{compiled}");
    assert_eq!(theirs["rows"].as_array().unwrap().len(), 3);
    assert_eq!(ours, theirs);
}

#[test]
fn a_failure_gets_a_message_and_leaves_no_file() {
    let folder = tempfile::tempdir().unwrap();
    for way in ["-XX:+HeapDumpFromSnapshot", "-XX:-HeapDumpFromSnapshot"] {
        // A limit on the size of files fails a write part of the way, as a full disk does.
        let (mut java, limit) = (rjava(), libc::rlimit { rlim_cur: 4 << 20, rlim_max: 4 << 20 });
        unsafe { java.pre_exec(move || Ok(_ = libc::setrlimit(libc::RLIMIT_FSIZE, &limit))) };
        let output = busy(java, folder.path(), &format!("{way} -XX:+HeapDumpAfterFullGC Busy a.hprof missing/a.hprof"));
        let thrown: Vec<_> = output.lines().filter_map(|line| line.strip_prefix("java.io.IOException: ")).collect();
        assert_eq!(thrown, ["File too large", "No such file or directory"], "{output}");
        assert!(output.contains(".hprof: File too large\n") && output.contains("went on\n"), "{output}");
        assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    }
}

#[test]
fn full_collections_are_dumped_in_the_gzip_blocks_of_hotspot() {
    let line =
        "-XX:+UseSerialGC -Xms64m -XX:+HeapDumpBeforeFullGC -XX:+HeapDumpAfterFullGC -XX:HeapDumpGzipLevel=1 Busy";
    let [ours, theirs] = [rjava(), hotspot()].map(|java| {
        let folder = tempfile::tempdir().unwrap();
        // The program asks for one full collection, and the thread may cause more.
        let count = busy(java, folder.path(), line).matches("Heap dump file created").count();
        assert!(count >= 2 && count.is_multiple_of(2) && folder.path().read_dir().unwrap().count() == count);
        folder
    });
    let comment = |dump: &Path| {
        let bytes = fs::read(dump).unwrap();
        (bytes[..4].to_vec(), bytes[10..].split(|&byte| byte == 0).next().unwrap().to_vec())
    };
    let dumps = files(ours.path(), "gz");
    assert!(dumps[0].to_str().unwrap().ends_with(".1.hprof.gz"), "{dumps:?}");
    for dump in dumps.iter().rev().take(2) {
        assert_eq!(comment(dump), comment(&files(theirs.path(), "gz")[0]));
        run(Command::new("gzip").arg("--test").arg(dump)).expect_success();
        assert_is_one_moment(dump);
    }
}
