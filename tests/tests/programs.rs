//! Java programs give the same output on rjava as on HotSpot: in each tier, and under GC stress.

use std::path::PathBuf;
use std::process::Command;

use rjvm_tests::{
    COLLECTORS, VERIFYING, compile, compile_library, files, hotspot, rjava, run, same_as_hotspot, source,
};

const MODES: [&[&str]; 6] = [
    &[],
    &["-Xint"],
    &["-Xcomp"],
    // Compiles after each method's constants are resolved, so that calls are bound and inlined.
    &["-XX:CompileThreshold=2", "-Xmn256k", "-XX:MaxTenuringThreshold=1", "-Xverify:all"],
    // References into a heap this small are not shifted.
    &[
        "-XX:CompileThreshold=20",
        "-XX:Tier4CompileThreshold=100",
        "-Xbatch",
        "-XX:+DeoptimizeALot",
        "-Xmn256k",
        "-Xmx1g",
    ],
    &["-XX:CompileThreshold=20", "-XX:Tier4CompileThreshold=100", "-XX:ScavengeALotInterval=197", "-XX:+VerifyAfterGC"],
];

fn check(class: &str, status: i32) {
    let classes = compile("programs", &files(&source("tests/programs"), "java"), &[]);
    let output = same_as_hotspot(&["-cp".as_ref(), classes.as_os_str(), class.as_ref()], &MODES);
    assert_eq!(output.status, Some(status), "{}", output.stderr);
}

macro_rules! programs {
    ($($test:ident: $class:literal => $status:literal,)*) => { $(#[test] fn $test() { check($class, $status) })* };
}

programs! {
    arithmetic: "Arithmetic" => 0,
    call_sites: "CallSites" => 0,
    captives: "Captives" => 0,
    conclusions: "Conclusions" => 0,
    failures: "Failures" => 1,
    floating_calls: "FloatingCalls" => 0,
    intrinsics: "Intrinsics" => 0,
    language: "Language" => 0,
    libraries: "Libraries" => 7,
    management: "Management" => 0,
    optimized: "Optimized" => 0,
    references: "References" => 0,
    reflection: "Reflection" => 0,
    threads: "Threads" => 0,
    vectors: "Vectors" => 0,
}

#[test]
fn library_routines_work_without_compact_strings() {
    let classes = compile("programs", &files(&source("tests/programs"), "java"), &[]);
    let arguments = ["-XX:-CompactStrings".as_ref(), "-cp".as_ref(), classes.as_os_str(), "Intrinsics".as_ref()];
    same_as_hotspot(&arguments, &[&[], &["-Xcomp"]]).expect_success();
}

#[test]
fn hot_code_is_not_slow_in_an_initializer_and_lets_a_collection_in() {
    let classes = compile("cliffs", &[source("tests/fixtures/cliffs/Cliffs.java")], &[]);
    let output = run(rjava().args(VERIFYING).arg("-cp").arg(classes).arg("Cliffs")).expect_success();
    assert_eq!(output.stdout.matches("true").count(), 5, "{}", output.stdout);
}

#[test]
fn code_that_has_inlined_a_plugin_lets_it_be_unloaded() {
    let classes = compile("loans", &[source("tests/fixtures/loans/Plugins.java")], &[]);
    for way in ["receiver", "site"] {
        let output = |java: &mut Command| run(java.arg("-cp").arg(&classes).args(["Plugins", way])).expect_success();
        // HotSpot's compiled frames keep all that their code refers to.
        let expected = output(hotspot().arg("-Xint"));
        assert_eq!(expected.stdout.matches("unloaded: true").count(), 4, "{}", expected.stdout);
        for (collector, _) in COLLECTORS {
            let eager = ["-XX:CompileThreshold=20", "-XX:Tier4CompileThreshold=1000", "-Xbatch", "-XX:+VerifyAfterGC"];
            assert_eq!(output(rjava().args(VERIFYING).args(collector).args(eager)), expected, "{way} {collector:?}");
        }
    }
}

/// The classes of a fixture's old version, and those that are to replace some of them.
fn versions(fixture: &str) -> [PathBuf; 2] {
    ["old", "new"].map(|version| {
        let sources = files(&source("tests/fixtures").join(fixture).join(version), "java");
        compile(&format!("{fixture}-{version}"), &sources, &[])
    })
}

#[test]
fn a_method_is_selected_past_one_that_is_package_private_or_static() {
    let [old, new] = versions("overriding");
    let path = std::env::join_paths([new, old]).unwrap();
    let output = same_as_hotspot(&["-cp".as_ref(), &*path, "far.Bottom".as_ref()], &MODES);
    assert_eq!(output.stdout, "MiddleBottomMiddle\n");
    let output = same_as_hotspot(&["-cp".as_ref(), &*path, "far.Special".as_ref()], &[&[]]);
    assert_eq!(output.stdout, "Root\n");
}

#[test]
fn a_loader_is_refused_modules_that_it_cannot_have() {
    let classes = compile("layers", &files(&source("tests/fixtures/layers"), "java"), &[]);
    let output = same_as_hotspot(&["-cp".as_ref(), classes.as_os_str(), "shop.Layers".as_ref()], &[&[]]);
    assert_eq!(output.stdout.matches("refused").count(), 5, "{}", output.stdout);
}

#[test]
fn collectors_have_beans_in_an_image_without_the_jdks_extensions() {
    let classes = compile("layers", &files(&source("tests/fixtures/layers"), "java"), &[]).display().to_string();
    let arguments = ["-XX:+UseSerialGC", "--limit-modules=java.management", "-cp", &classes, "shop.Collectors"];
    assert_eq!(same_as_hotspot(&arguments, &[&[]]).stdout, "Copy\nMarkSweepCompact\n");
}

#[test]
fn only_a_constructor_stores_to_a_final_field() {
    let [old, _] = versions("linking");
    let output = same_as_hotspot(&["-cp".as_ref(), old.as_os_str(), "FinalStore".as_ref()], &MODES);
    assert_eq!(output.stdout, "1000\n");
}

#[test]
fn intrinsics_of_the_vector_api_run_as_java() {
    let program = source("tests/fixtures/vectors/VectorApi.java");
    let output = same_as_hotspot(&["--add-modules=jdk.incubator.vector".as_ref(), program.as_os_str()], &[&[]]);
    assert_eq!(output.stdout, "85344\n");
}

#[test]
fn linkage_errors() {
    let [old, new] = versions("linking");
    _ = std::fs::remove_file(old.join("Library$Removed.class"));
    let path = std::env::join_paths([new, old]).unwrap();
    let output = same_as_hotspot(&["-cp".as_ref(), &*path, "Client".as_ref()], &MODES).expect_success();
    assert_eq!(output.stdout.matches("no error").count(), 2, "{}", output.stdout);
}

fn error_fixtures() -> String {
    let internals = ["jdk.internal.misc", "jdk.internal.vm.annotation"];
    let exports = internals.map(|package| format!("--add-exports=java.base/{package}=ALL-UNNAMED"));
    let sources = files(&source("tests/fixtures/errors"), "java");
    compile("errors", &sources, &exports.each_ref().map(String::as_str)).display().to_string()
}

#[test]
fn classes_of_one_name_are_never_confused() {
    let output = same_as_hotspot(&["-cp", &error_fixtures(), "Rivals"], &[&[]]).expect_success();
    assert_eq!(output.stdout.matches("loader constraint violation").count(), 4, "{}", output.stdout);
    assert!(!output.stdout.contains("no error"), "{}", output.stdout);
}

#[test]
fn a_truncated_mapped_file_is_an_error_in_every_tier() {
    let output = same_as_hotspot(&["-cp", &error_fixtures(), "Truncated"], &[&["-Xbatch"], &["-Xint"], &["-Xcomp"]]);
    assert_eq!(output.stdout.matches("InternalError").count(), 5, "{}", output.stdout);
}

#[test]
fn contended_fields_are_padded() {
    let exports = "--add-exports=java.base/jdk.internal.misc=ALL-UNNAMED";
    for flag in ["-XX:+RestrictContended", "-XX:-RestrictContended"] {
        same_as_hotspot(&[exports, flag, "-cp", &error_fixtures(), "Padded"], &[&[]]).expect_success();
    }
}

fn jni_arguments() -> (tempfile::TempDir, Vec<String>) {
    let folder = tempfile::tempdir().unwrap();
    compile_library("tests/fixtures/jni/native.c", &folder.path().join("libnative.so"));
    let classes = compile("jni", &[source("tests/fixtures/jni/Native.java")], &[]);
    let library_path = format!("-Djava.library.path={}", folder.path().display());
    (folder, vec![library_path, "-cp".into(), classes.display().to_string(), "Native".into()])
}

#[test]
fn jni() {
    let (_library, arguments) = jni_arguments();
    same_as_hotspot(&arguments, &MODES).expect_success();
}

#[test]
fn a_crash_prints_both_stacks() {
    let (folder, arguments) = jni_arguments();
    let output = rjvm_tests::run(rjvm_tests::rjava().args(arguments).arg("fault").current_dir(&folder));
    assert_ne!(output.status, Some(0));
    for expected in ["SIGSEGV", "Java_Native_fault", "at Native.fault(Native Method)", "at Native.main(Native.java:"] {
        assert!(output.stderr.contains(expected), "no {expected} in {}", output.stderr);
    }
}

#[test]
fn a_heap_beyond_32_gib_works() {
    let classes = compile("programs", &files(&source("tests/programs"), "java"), &[]);
    same_as_hotspot(
        &["-cp".as_ref(), classes.as_os_str(), "Reflection".as_ref()],
        &[&["-Xmx40g", "-Xmn1m", "-XX:+VerifyAfterGC"]],
    );
}
