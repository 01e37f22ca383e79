//! What newer JDKs add. `scripts/test` runs these with `JAVA_HOME` set to each.

use rjvm_tests::{compile, files, hotspot, jdk_release, measure, program, rjava, run, same_as_hotspot, source};

const MODES: [&[&str]; 4] = [
    &[],
    &["-Xint", "-XX:+UseConcMarkSweepGC", "-Xmn256k"],
    &["-XX:CompileThreshold=20", "-XX:Tier4CompileThreshold=300", "-Xbatch", "-XX:+DeoptimizeALot", "-Xmn256k"],
    &[
        "-XX:CompileThreshold=20",
        "-XX:Tier4CompileThreshold=300",
        "-XX:ScavengeALotInterval=1999",
        "-XX:+VerifyAfterGC",
    ],
];

fn classes(release: u32) -> String {
    assert!(jdk_release() >= release, "JAVA_HOME must be JDK {release} or newer");
    let sources = files(&source(&format!("tests/fixtures/releases/{release}")), "java");
    compile(&format!("release-{release}"), &sources, &[]).display().to_string()
}

fn check(release: u32, class: &str, last_line: &str) {
    let output = same_as_hotspot(&["--enable-native-access=ALL-UNNAMED", "-cp", &classes(release), class], &MODES);
    assert_eq!(output.expect_success().stdout.lines().last(), Some(last_line));
}

#[test]
#[ignore = "needs JDK 21"]
fn since_21_patterns_and_reflection() {
    check(21, "Patterns", "[STATIC, FINAL] 1041 Thread[main,5,main]");
}

#[test]
#[ignore = "needs JDK 21"]
fn since_21_virtual_threads() {
    check(21, "VirtualThreads", "780");
}

#[test]
#[ignore = "needs JDK 21"]
fn since_21_threads_are_dumped_to_a_file() {
    let output = same_as_hotspot(&["-cp", &classes(21), "ThreadFile"], &MODES[..1]).expect_success();
    assert_eq!(output.stdout.matches("ThreadFile.park(").count(), 2, "{}", output.stdout);
}

#[test]
#[ignore = "needs JDK 21"]
fn since_21_parked_threads_take_little_memory() {
    let peak = |mut java: std::process::Command| {
        java.args(["-XX:+UseSerialGC", "-Xms16m", "-Xmx1g", "-cp", &classes(21), "Parked", "100000", "0"]);
        let (output, usage) = measure(&mut java, std::time::Duration::from_secs(150));
        output.expect_success();
        usage.peak_bytes
    };
    let (ours, theirs) = (peak(rjava()), peak(hotspot()));
    assert!(ours <= 2 * theirs, "{ours} bytes against HotSpot's {theirs}");
}

#[test]
#[ignore = "needs JDK 21"]
fn since_21_a_pile_of_virtual_threads_is_one_suspect() {
    // HotSpot 21's dumps have no roots for the frames of a parked virtual thread.
    for mut java in [rjava()].into_iter().chain((jdk_release() > 21).then(hotspot)) {
        let folder = tempfile::tempdir().unwrap();
        run(java.args(["-cp", &classes(21), "Parked", "5000", "10000", "parked.hprof"]).current_dir(&folder))
            .expect_success();
        let mut analyzer = std::process::Command::new(program("rjvm-analyze"));
        let output = run(analyzer.args(["parked.hprof", "--format", "json"]).current_dir(&folder));
        let report: serde_json::Value = serde_json::from_str(&output.stdout).unwrap();
        let [suspect] = &report["suspects"].as_array().unwrap()[..] else { panic!("{}", report["suspects"]) };
        assert!(suspect["retained_bytes"].as_u64().unwrap() > 5000 * 10000, "{suspect}");
        assert_eq!(suspect["kind"], "threads", "{suspect}");
    }
}

#[test]
#[ignore = "needs JDK 25"]
fn since_25_monitors_and_scoped_values() {
    check(25, "Monitors", "false");
}

#[test]
#[ignore = "needs JDK 25"]
fn since_25_many_virtual_threads_pass_one_monitor_in_linear_time() {
    let [ours, theirs] = [rjava(), hotspot()]
        .map(|mut java| run(java.args(["-cp", &classes(25), "OneMonitor", "100000"])).expect_success());
    assert_eq!(ours.stdout, theirs.stdout);
    let [ours, theirs] = [ours, theirs].map(|output| output.stderr.trim().parse::<u64>().unwrap());
    assert!(ours <= 3 * theirs, "{ours} ms of CPU against HotSpot's {theirs}");
}

#[test]
#[ignore = "needs JDK 25"]
fn since_25_foreign_functions() {
    check(25, "Foreign", "Already closed");
}

#[test]
#[ignore = "needs JDK 25"]
fn since_25_compact_source_files() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("Brief.java");
    std::fs::write(&file, "void main() { IO.println(List.of(1, 2).reversed()); }").unwrap();
    assert_eq!(same_as_hotspot(&[file], &[&[]]).stdout, "[2, 1]\n");
}

#[test]
fn other_jdks_are_refused() {
    let home = tempfile::tempdir().unwrap();
    std::fs::write(home.path().join("release"), "JAVA_VERSION=\"11.0.2\"\n").unwrap();
    let output = run(rjava().env("JAVA_HOME", home.path()).arg("-version"));
    assert!(output.stderr.contains("needs JDK 17, 21 or 25") && output.stderr.contains("Java 11.0.2"), "{output:?}");
    assert_eq!(output.status, Some(1));
}
