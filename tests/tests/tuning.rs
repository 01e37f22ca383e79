//! The flags that size the heap and shape its logs do what HotSpot's do.

use std::fs;
use std::process::Command;

use rjvm_tests::{COLLECTORS, analyze, compile, files, hotspot, rjava, run, source};

fn tune(mut java: Command, line: &str) -> (String, tempfile::TempDir) {
    let classes = compile("collectors", &files(&source("tests/fixtures/collectors"), "java"), &[]);
    let folder = tempfile::tempdir().unwrap();
    (run(java.arg("-cp").arg(classes).args(line.split(' ')).current_dir(&folder)).expect_success().stdout, folder)
}

/// On rjava, and on HotSpot.
fn on_both(line: &str) -> [String; 2] {
    [rjava(), hotspot()].map(|java| tune(java, &format!("-XX:+UseSerialGC {line}")).0)
}

#[test]
fn limits_and_policies_are_those_of_hotspot() {
    for (line, expected) in [
        ("-Xms40m -Xmx200m -XX:NewSize=10m -XX:MaxNewSize=30m Tuning young", "10 of 30\n30\n"),
        ("-Xms8m -Xmx400m Tuning shrink", "gave back: true\n"),
        ("Tuning explicit", "collected: true\n"),
        ("-XX:+DisableExplicitGC Tuning explicit", "collected: false\n"),
        ("-Xmx64m Tuning soft", "cleared: false false\n"),
        ("-Xmx64m -XX:SoftRefLRUPolicyMSPerMB=1 Tuning soft", "cleared: true false\n"),
        ("-XX:MaxDirectMemorySize=6m Tuning direct", "5 Cannot reserve N bytes of direct buffer memory"),
        ("-Xlog:disable Tuning stack", "0 unable to create native thread"),
    ] {
        let [ours, theirs] = on_both(line);
        assert!(ours == theirs && ours.starts_with(expected), "{line}: {ours} and {theirs}");
    }
}

#[test]
fn every_collector_gives_memory_back() {
    for (options, _) in COLLECTORS {
        assert_eq!(
            tune(rjava(), &format!("{} -Xms8m -Xmx400m Tuning shrink", options.join(" "))).0,
            "gave back: true\n"
        );
    }
}

#[test]
fn the_default_limit_is_a_share_of_memory() {
    let [ours, theirs] = on_both("-XX:MaxRAMPercentage=3.5 -XX:+PrintFlagsFinal -version").map(|flags| {
        let row = flags.lines().find(|row| row.contains(" MaxHeapSize ")).unwrap();
        row.split_whitespace().nth(3).unwrap().to_owned()
    });
    assert_eq!(ours, theirs);
}

#[test]
fn the_tenuring_threshold_falls_when_survivors_crowd() {
    for log in on_both("-Xmn5m -Xmx64m -XX:SurvivorRatio=3 -XX:TargetSurvivorRatio=90 -Xlog:gc+age=debug Tuning ages") {
        let thresholds = log.lines().filter_map(|line| line.split_once("new threshold ")?.1.split(' ').next());
        let thresholds: Vec<u32> = thresholds.map(|number| number.parse().unwrap()).collect();
        assert!(
            thresholds[0] == 15 && thresholds.iter().any(|&age| age <= 2) && thresholds.ends_with(&[15]),
            "{thresholds:?}"
        );
    }
}

#[test]
fn the_parallel_collector_can_compact_serially() {
    let log =
        tune(rjava(), "-XX:+UseParallelGC -XX:-UseParallelOldGC -Xmx32m -XX:+PrintGCDetails -Xlog:gc* Tuning full").0;
    // The names are those of JDK 8.
    for sign in ["[PSYoungGen: ", "[PSOldGen: ", "Phase 4: Move objects", "\n0 "] {
        assert!(log.contains(sign) && !log.contains("ParOldGen"), "no {sign} in {log}");
    }
}

#[test]
fn a_full_old_generation_ends_a_concurrent_cycle() {
    let line =
        "-XX:+UseConcMarkSweepGC -XX:CMSInitiatingOccupancyFraction=0 -Xmx64m -Xmn2m -XX:+PrintGCDetails Tuning chain";
    // It is a race, which the cycle rarely wins.
    assert!((0..10).any(|_| tune(rjava(), line).0.contains("[CMS (concurrent mode failure): ")));
}

#[test]
fn references_are_logged_in_the_words_of_hotspot() {
    if rjvm_tests::jdk_release() != 17 {
        return eprintln!("skipped: the log is worded as HotSpot 17's");
    }
    let [ours, theirs] = on_both("-Xlog:gc+ref*=debug::tags Tuning references");
    let shape = |line: &str| line.replace(|letter: char| letter.is_ascii_digit() || letter == ' ', "");
    for line in ours.lines().filter(|line| !line.contains("Ref Counts")) {
        assert!(theirs.lines().any(|other| shape(other) == shape(line)), "{line}");
    }
    for log in [ours, theirs] {
        let mut rows = log.lines().skip_while(|line| !line.ends_with(" WeakReference:")).skip(1);
        let [discovered, cleared] =
            [(); 2].map(|()| rows.next().unwrap().rsplit(' ').next().unwrap().parse::<u32>().unwrap());
        assert!((5000..5100).contains(&(discovered - cleared)), "{log}");
    }
}

#[test]
fn both_logs_rotate_and_are_read_as_one() {
    let legacy =
        "-Xloggc:gc.log -XX:+PrintGCDetails -XX:+UseGCLogFileRotation -XX:GCLogFileSize=8k -XX:NumberOfGCLogFiles=";
    for options in [legacy, "-Xlog:gc*:gc.log:time,uptime,pid,level,tags:filesize=8k,filecount="] {
        for count in [2, 900] {
            let line = format!("-XX:+UseSerialGC -Xmn256k -Xmx64m -Xlog:gc {options}{count} Tuning ages");
            let (output, folder) = tune(rjava(), &line);
            let sizes: Vec<_> =
                fs::read_dir(&folder).unwrap().map(|file| file.unwrap().metadata().unwrap().len()).collect();
            assert!(
                sizes.len() >= 3 && sizes.len() <= count + 1 && sizes.iter().all(|&size| size < 10 << 10),
                "{sizes:?}"
            );
            if sizes.len() <= count {
                assert_eq!(analyze(&[folder.path()])["gc"][0]["pauses"], output.matches("Pause").count(), "{options}");
            }
        }
    }
}
