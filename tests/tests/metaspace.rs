//! Class metadata and compiled code: unloading and limits.

use std::process::Command;

use rjvm_tests::{Output, compile, files, hotspot, rjava, run, same_as_hotspot, source};

fn redeploy(mut java: Command, line: &str) -> (Output, tempfile::TempDir) {
    let (classes, folder) =
        (compile("metaspace", &[source("tests/fixtures/metaspace/Redeploy.java")], &[]), tempfile::tempdir().unwrap());
    (
        run(java.args(["-Xms32m", "-Xmx32m", "-cp"]).arg(classes).args(line.split(' ')).current_dir(&folder))
            .expect_success(),
        folder,
    )
}

#[test]
fn redeploying_keeps_memory_flat() {
    let expected = redeploy(hotspot(), "Redeploy 6000").0.stdout;
    let ours = redeploy(rjava(), "-XX:MaxMetaspaceSize=16m -XX:ReservedCodeCacheSize=8m Redeploy 6000").0;
    assert_eq!(ours.stdout.lines().next(), expected.lines().next());
    assert!(ours.stdout.ends_with("unloaded: true\nflat: true\n") && ours.stderr.is_empty(), "{ours:?}");
}

#[test]
fn unloading_is_safe_under_stress() {
    let expected = redeploy(hotspot(), "Redeploy 60").0.stdout;
    let ours = redeploy(rjava(), "-Xcomp -XX:ScavengeALotInterval=499 -XX:+VerifyAfterGC Redeploy 60").0.stdout;
    assert_eq!(ours.lines().next(), expected.lines().next());
}

#[test]
fn the_mark_sets_off_a_collection_and_rises() {
    let log = redeploy(rjava(), "-XX:MetaspaceSize=8m -Xlog:gc Redeploy 700 keep").0.stdout;
    assert!((1..6).contains(&log.matches("Pause Full (Metadata GC Threshold)").count()), "{log}");
}

#[test]
fn the_limit_gives_an_error_and_a_dump() {
    for line in ["Redeploy 1000000 keep", "-Xnoclassgc Redeploy 1000000"] {
        let (output, folder) =
            redeploy(rjava(), &format!("-XX:MaxMetaspaceSize=12m -XX:+HeapDumpOnOutOfMemoryError {line}"));
        assert!(output.stdout.ends_with("secs]\njava.lang.OutOfMemoryError: Metaspace\n"), "{}", output.stdout);
        assert_eq!(files(folder.path(), "hprof").len(), 1);
    }
}

#[test]
fn a_full_code_cache_leaves_methods_interpreted() {
    let output = redeploy(rjava(), "-Xcomp -XX:ReservedCodeCacheSize=2m Redeploy 300 keep").0;
    assert_eq!(output.stderr.matches("CodeCache is full").count(), 1);
    assert!(output.stdout.contains("Redeploy$Plugin.toString"));
}

/// The used KiB before and after each collection.
fn metaspace_changes(log: &str) -> Vec<[u64; 2]> {
    let used = |text: &str| text.split('K').next().unwrap().parse().unwrap();
    let changes = log.lines().filter_map(|line| line.split_once(" Metaspace: ")?.1.split_once("->"));
    changes.map(|(before, after)| [before, after].map(used)).collect()
}

#[test]
fn the_log_shows_what_unloading_frees() {
    let log = redeploy(rjava(), "-XX:MetaspaceSize=20m -Xlog:gc+metaspace Redeploy 700").0.stdout;
    assert!(metaspace_changes(&log).iter().any(|[before, after]| before - 4000 > *after), "{log}");
}

#[test]
fn a_larger_free_ratio_makes_collections_rarer() {
    let [often, seldom] = [5, 80].map(|ratio| {
        let ratios = format!("-XX:MinMetaspaceFreeRatio={ratio} -XX:MaxMetaspaceFreeRatio={}", ratio + 5);
        let log = redeploy(rjava(), &format!("-XX:MetaspaceSize=8m {ratios} -Xlog:gc Redeploy 500")).0.stdout;
        log.matches("Metadata GC Threshold").count()
    });
    assert!(often > 5 * seldom && seldom > 0, "{often} and {seldom}");
}

#[test]
fn concurrent_cycles_unload_classes() {
    let expected = redeploy(hotspot(), "Redeploy 400").0.stdout;
    let cycles = "-XX:+UseConcMarkSweepGC -XX:CMSInitiatingOccupancyFraction=0 -XX:MetaspaceSize=1g -XX:+VerifyAfterGC";
    let log = redeploy(rjava(), &format!("{cycles} -Xmn1m -XX:MaxTenuringThreshold=1 -Xlog:gc Redeploy 400")).0.stdout;
    assert!(log.contains(expected.lines().next().unwrap()) && log.contains("unloaded: true"), "{log}");
    assert!(!log.contains("Pause Full"), "{log}");
}

/// The output, which must be HotSpot's.
#[track_caller]
fn generate(line: &str) -> String {
    let classes = compile("generated", &[source("tests/fixtures/metaspace/Generated.java")], &[]);
    let arguments: Vec<_> = ["-cp", classes.to_str().unwrap()].into_iter().chain(line.split(' ')).collect();
    same_as_hotspot(&arguments, &[&[], &["-XX:+UseConcMarkSweepGC"]]).expect_success().stdout
}

#[test]
fn a_class_is_whole_when_other_threads_see_it() {
    assert_eq!(generate("Generated race"), "loaders left: 0\n");
    assert_eq!(
        generate("--add-opens java.base/java.lang=ALL-UNNAMED Generated early"),
        "a subclass keeps the loader: true, class A\nan unused array class keeps the loader: false\n"
    );
}

#[test]
fn what_classes_of_one_size_free_serves_those_of_another() {
    assert_eq!(generate("Generated sizes").lines().count(), 7);
}

#[test]
fn array_classes_count_against_the_limit() {
    for elements in ["arrays", "arrays-of-the-jdk"] {
        assert_eq!(generate(&format!("-XX:MaxMetaspaceSize=12m Generated {elements}")), "Metaspace\n");
    }
}

#[test]
fn classes_that_fail_to_load_take_no_room() {
    assert_eq!(generate("-XX:MaxMetaspaceSize=16m Generated failures"), "2000 failures\n");
}

#[test]
fn classes_that_are_refused_take_no_room() {
    assert_eq!(generate("-XX:MaxMetaspaceSize=32m Generated refusals").matches("Error=4000").count(), 4);
}
