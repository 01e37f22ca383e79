//! Running out of memory: the error, the dump and the log.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use rjvm_tests::{Output, compile, files, hotspot, rjava, run, same_as_hotspot, source};

const VISUALVM_HEAP_LIBRARY: &str = "/usr/share/visualvm/visualvm/modules/org-graalvm-visualvm-lib-jfluid-heap.jar";

fn classes() -> PathBuf {
    compile("memory", &files(&source("tests/fixtures/memory"), "java"), &["-cp", VISUALVM_HEAP_LIBRARY])
}

fn exhaust(mut java: Command, folder: &Path, options: &[&str]) -> Output {
    run(java.args(["-Xmx16m", "-XX:+UseSerialGC", "-cp"]).arg(classes()).args(options).current_dir(folder))
}

#[test]
fn the_program_goes_on_after_the_error() {
    let arguments = ["-Xmx16m", "-XX:+UseSerialGC", "-cp", classes().to_str().unwrap(), "Exhaust"].map(String::from);
    let modes: [&[&str]; 4] =
        [&[], &["-Xint"], &["-Xcomp", "-XX:+VerifyAfterGC"], &["-Xms2m", "-XX:NewRatio=1", "-XX:SurvivorRatio=2"]];
    let output = same_as_hotspot(&arguments, &modes).expect_success();
    assert_eq!(output.stdout.matches("Java heap space, cache cleared: true").count(), 7);
}

#[test]
fn an_initializer_that_ran_out_is_the_cause_of_later_errors() {
    let classes = classes();
    let arguments = ["-Xmx32m", "-XX:+UseSerialGC", "-cp", classes.to_str().unwrap(), "FailedInitializers"];
    let output = same_as_hotspot(&arguments, &[&[], &["-Xint"]]).expect_success().stdout;
    assert_eq!(output.matches("Exception java.lang.OutOfMemoryError: Java heap space [in thread").count(), 2);
    assert_eq!(output.matches("Exception java.lang.StackOverflowError [in thread").count(), 5);
}

#[test]
fn a_dump_is_private_and_replaces_no_file() {
    let folder = tempfile::tempdir().unwrap();
    let at = |name: &str| folder.path().join(name);
    let dump = |path: &str| {
        let option = format!("-XX:HeapDumpPath={path}");
        let output =
            exhaust(rjava(), folder.path(), &["-XX:+HeapDumpOnOutOfMemoryError", &option, "Exhaust"]).expect_success();
        let name =
            output.stdout.lines().find_map(|line| line.strip_prefix("Dumping heap to ")?.strip_suffix(" ...")).unwrap();
        (name.to_owned(), output.stdout.clone())
    };
    fs::write(at("taken.hprof"), "precious").unwrap();
    fs::create_dir(at("dumps")).unwrap();
    for (path, start) in [
        ("taken.hprof", "taken.1.hprof"),
        ("taken.hprof", "taken.2.hprof"),
        ("dumps", "dumps/java_pid"),
        ("app-%p", "app-"),
    ] {
        let (name, printed) = dump(path);
        let file = at(&name).metadata().unwrap();
        assert!(name.starts_with(start) && !name.contains('%'), "{name}");
        assert!(printed.contains(&format!("Heap dump file created [{} bytes", file.len())), "{printed}");
        assert_eq!(file.permissions().mode() & 0o777, 0o600);
    }
    assert_eq!(fs::read_to_string(at("taken.hprof")).unwrap(), "precious");
    assert!(dump("missing/dump.hprof").1.contains("Unable to create missing/dump.hprof: No such file"));
    assert!(files(folder.path(), "part").is_empty());
}

#[test]
fn the_first_error_can_run_a_command_and_exit() {
    let folder = tempfile::tempdir().unwrap();
    let options = ["-XX:OnOutOfMemoryError=echo one; echo two", "-XX:+ExitOnOutOfMemoryError", "Exhaust"];
    let [ours, theirs] = [rjava(), hotspot()].map(|java| exhaust(java, folder.path(), &options));
    assert_eq!((ours.status, &ours.stdout), (Some(3), &theirs.stdout));
}

/// What VisualVM finds in a dump: classes, objects, markers, a marker's size and root path, and the command.
fn visualvm(dump: &Path) -> Vec<String> {
    let class_path = format!("{}:{VISUALVM_HEAP_LIBRARY}", classes().display());
    run(hotspot().args(["-cp", &class_path, "CountWithVisualVm"]).arg(dump))
        .expect_success()
        .stdout
        .lines()
        .map(Into::into)
        .collect()
}

#[test]
fn a_program_dumps_itself_and_visualvm_reads_it() {
    let folder = tempfile::tempdir().unwrap();
    let [ours, theirs] = [(rjava(), "ours.hprof"), (hotspot(), "theirs.hprof")].map(|(java, name)| {
        exhaust(java, folder.path(), &["Exhaust", name]).expect_success();
        visualvm(&folder.path().join(name))
    });
    assert_eq!(ours[2..], theirs[2..]);
    assert_eq!(ours[2], "1234");
    assert!(exhaust(rjava(), folder.path(), &["Exhaust", "ours.hprof"]).stderr.contains("IOException: File exists"));
}

/// Each kind of line of a log, with its numbers and padding taken out.
fn line_shapes(log: &str) -> std::collections::BTreeSet<String> {
    let shape = |line: &str| line.replace(|character: char| character.is_ascii_digit() || character == ' ', "");
    log.lines().filter(|line| line.contains("GC(") || line.contains("Using")).map(shape).collect()
}

#[test]
fn the_log_has_the_lines_of_hotspot() {
    let folder = tempfile::tempdir().unwrap();
    for selector in ["gc", "gc*"] {
        let [ours, theirs] = [rjava(), hotspot()].map(|java| {
            exhaust(java, folder.path(), &[&format!("-Xlog:{selector}:file=gc.log"), "Exhaust"]).expect_success();
            let mut shapes = line_shapes(&fs::read_to_string(folder.path().join("gc.log")).unwrap());
            // Whether a promotion fails depends on the heap's exact contents.
            shapes.retain(|line| !line.contains("Promotionfailed"));
            shapes
        });
        assert_eq!(ours, theirs);
    }
    assert!(folder.path().join("gc.log.2").exists(), "earlier logs are kept");
}

fn analyze(folder: &Path, arguments: &[&str]) -> String {
    run(Command::new(rjvm_tests::program("rjvm-analyze")).args(arguments).current_dir(folder)).expect_success().stdout
}

#[test]
fn visualvm_and_the_analyzer_count_the_same() {
    let folder = tempfile::tempdir().unwrap();
    exhaust(rjava(), folder.path(), &["-XX:+HeapDumpOnOutOfMemoryError", "-XX:HeapDumpPath=a.hprof", "Exhaust"])
        .expect_success();
    let report: serde_json::Value =
        serde_json::from_str(&analyze(folder.path(), &["a.hprof", "--format", "json"])).unwrap();
    let count = |key: &str| report["heap"]["records"][key].as_u64().unwrap();
    let objects = count("instances") + count("object_arrays") + count("primitive_arrays");
    assert_eq!(
        visualvm(&folder.path().join("a.hprof"))[..3],
        [count("classes"), objects, 1234].map(|count| count.to_string())
    );
    // The dump follows a full collection, so whatever seems unreachable has a root or an edge missing.
    assert_eq!(report["heap"]["reachability"]["unreachable"]["objects"], 0);
}

#[test]
fn the_leak_is_named_end_to_end() {
    let (folder, classes) =
        (tempfile::tempdir().unwrap(), compile("session-leak", &[source("samples/SessionLeak.java")], &[]));
    let options = ["-Xmx64m", "-XX:+HeapDumpOnOutOfMemoryError", "-Xlog:gc*:file=gc.log", "-cp"];
    let output = run(rjava().args(options).arg(classes).arg("SessionLeak").current_dir(&folder));
    assert!(output.stdout.contains("Heap dump file created"), "{output:?}");
    let dump = files(folder.path(), "hprof").remove(0).display().to_string();
    let report: serde_json::Value =
        serde_json::from_str(&analyze(folder.path(), &[&dump, "gc.log", "--format", "json"])).unwrap();
    let (suspect, log) = (&report["suspects"][0], &report["gc"][0]);
    assert!(
        suspect["paths"][0]["steps"].as_array().unwrap().iter().any(|step| step["field"] == "sessions"),
        "{suspect}"
    );
    assert!(suspect["retained_bytes"].as_u64().unwrap() > 45 << 20);
    assert!(log["verdict"] == "leak" && log["old_gen"]["growth_bytes_per_s"].as_f64().unwrap() > 0.0, "{log}");
}
