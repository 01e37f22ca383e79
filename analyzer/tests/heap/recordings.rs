//! Flight recordings. Right values come from `jfr print --json`.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use rjvm_analyze::dump::classes::{source_name, stable_name};
use rjvm_analyze::intake::Intake;
use rjvm_analyze::recording::{self, Gauge, Recording};
use serde_json::{Value, json};

use crate::jvms::java_of;
use crate::serving::{SECRET, Serving, first_line, leaking_line};
use crate::{json, list, run, text};

fn read(path: &Path) -> Vec<Recording> {
    recording::read(&Intake::of(&[path], None).unwrap().items, &Default::default(), &mut Vec::new())
}

fn record(java: &Path, folder: &Path, options: &[&str], leak: &str) -> Serving {
    let jvm =
        Serving::start(java, folder, &[&["-XX:FlightRecorderOptions=repository=repository"], options].concat(), leak);
    jvm.jcmd("JFR.start name=test settings=profile");
    jvm
}

fn class(of: &Value) -> String {
    stable_name(&source_name(of["type"]["name"].as_str().unwrap())).into()
}

fn seconds(date: &Value) -> f64 {
    date.as_str().unwrap().parse::<jiff::Timestamp>().unwrap().as_microsecond() as f64 / 1e6
}

/// The samples, the collections and the native memory of a recording, against what the JDK's own reader prints.
fn agrees_with_the_jdk(java: &Path, folder: &Path) {
    let events = "OldObjectSample,GarbageCollection,GCHeapSummary,NativeMemoryUsage";
    let mut jfr = Command::new(java_of(25).map_or("jfr".into(), |java| java.with_file_name("jfr")));
    let printed = jfr.current_dir(folder).args(["print", "--json", "--stack-depth", "64", "--events", events, "a.jfr"]);
    let printed: Value = serde_json::from_slice(&printed.output().unwrap().stdout).unwrap();
    let of_type = |name: &'static str| {
        list(&printed["recording"]["events"])
            .iter()
            .filter(move |event| event["type"] == name)
            .map(|event| &event["values"])
    };
    let [ours] = &read(&folder.join("a.jfr"))[..] else { panic!("{java:?}: not one JVM") };

    assert!(ours.samples.all.len() > 20, "{java:?}");
    assert_eq!(ours.samples.all.len(), of_type("jdk.OldObjectSample").count(), "{java:?}");
    for theirs in of_type("jdk.OldObjectSample") {
        let sample = ours.samples.all.iter().find(|sample| theirs["object"]["address"] == sample.address).unwrap();
        assert_eq!(sample.class, class(&theirs["object"]));
        assert_eq!(sample.length.map(u64::from), theirs["arrayElements"].as_u64());
        assert!((sample.born_s - seconds(&theirs["allocationTime"])).abs() < 0.01);
        let frames = theirs["stackTrace"]["frames"].as_array().into_iter().flatten();
        let frames = frames.filter(|frame| frame["method"]["hidden"] != true);
        let frame = |frame: &Value| {
            json!([class(&frame["method"]), frame["method"]["name"], frame["lineNumber"].as_u64().unwrap_or(0)])
        };
        let stack = sample.stack.iter().map(|frame| json!([frame.class, frame.method, frame.line]));
        assert_eq!(stack.collect::<Vec<_>>(), frames.map(frame).collect::<Vec<_>>());
        let references =
            std::iter::successors(Some(&theirs["object"]["referrer"]), |link| Some(&link["object"]["referrer"]));
        let fields: Vec<_> =
            references.take_while(|link| !link.is_null()).map(|link| link["field"]["name"].as_str()).collect();
        assert_eq!(sample.path.iter().map(|link| link.field.as_deref()).collect::<Vec<_>>(), fields);
    }

    let run = ours.run.as_ref().unwrap();
    assert_eq!(run.pauses, of_type("jdk.GarbageCollection").count() as u64, "{java:?}");
    let mut left: Vec<&Value> = of_type("jdk.GCHeapSummary").filter(|summary| summary["when"] == "After GC").collect();
    let is_marking = |id: &Value| of_type("jdk.GarbageCollection").any(|gc| gc["gcId"] == *id && gc["name"] == "G1Old");
    left.retain(|summary| !is_marking(&summary["gcId"]));
    left.sort_by_key(|summary| summary["gcId"].as_u64());
    let left: Vec<u64> = left.iter().map(|summary| summary["heapUsed"].as_u64().unwrap()).collect();
    assert_eq!(run.series.iter().map(|sample| sample.heap_after_bytes).collect::<Vec<_>>(), left, "{java:?}");

    for theirs in of_type("jdk.NativeMemoryUsage") {
        let course = &ours.gauges[&Gauge::Tracked(theirs["type"].as_str().unwrap().into())];
        let is_it =
            |bytes: u64, at: f64| theirs["committed"] == bytes && (at - seconds(&theirs["startTime"])).abs() < 0.01;
        assert!(course.iter().any(|reading| is_it(reading.bytes, reading.seconds)), "{theirs}");
    }
}

#[test]
fn each_release_is_read_as_the_jdk_reads_it() {
    let releases =
        [(java_of(11), "G1"), (Some("java".into()), "G1"), (java_of(21), "Parallel"), (java_of(25), "Serial")];
    let check = |java: &PathBuf, collector: &str| {
        let folder = tempfile::tempdir().unwrap();
        let options = [&format!("-XX:+Use{collector}GC"), "-XX:NativeMemoryTracking=summary"];
        let (folder, jvm) = (folder.path(), record(java, folder.path(), &options, "heap"));
        sleep(Duration::from_secs(4));
        jvm.jcmd("JFR.dump name=test path-to-gc-roots=true filename=a.jfr");
        drop(jvm);
        agrees_with_the_jdk(java, folder);

        let report = json(folder, &["a.jfr"]);
        let first = &report["suspects"][0];
        assert_eq!(
            (first_line(first), &first["held_in"]),
            (leaking_line(), &json!("Serving.KEPT")),
            "{java:?}: {report}"
        );
        assert_eq!((&first["holder"], list(&first["paths"]).len()), (&Value::Null, 0));
        assert!(
            std::fs::read(folder.join("a.jfr")).unwrap().windows(SECRET.len()).any(|text| text == SECRET.as_bytes())
        );
        for format in ["text", "markdown", "html", "json"] {
            assert!(!text(folder, &["a.jfr", "--format", format, "--show-values"]).contains(SECRET));
        }
    };
    std::thread::scope(|scope| {
        for (java, collector) in releases.iter().filter_map(|(java, collector)| Some((java.as_ref()?, collector))) {
            scope.spawn(|| check(java, collector));
        }
    });
}

#[test]
fn samples_tell_a_dumps_leak_from_its_larger_table_and_from_a_queue() {
    let check = |leak: &str| {
        let folder = tempfile::tempdir().unwrap();
        let (folder, jvm) = (folder.path(), record(Path::new("java"), folder.path(), &[], leak));
        // Garbage from before the recording hides growth, and a busy machine leaves more of it.
        jvm.jcmd("GC.run");
        sleep(Duration::from_secs(4));
        // The dump's collection moves the objects of the first recording, and not those of the second.
        jvm.jcmd("JFR.dump name=test filename=before.jfr");
        jvm.jcmd("GC.heap_dump a.hprof");
        jvm.jcmd("JFR.dump name=test filename=after.jfr");
        drop(jvm);
        assert_eq!(json(folder, &["a.hprof"])["verdict"]["kind"], "undecided");
        for recording in ["before.jfr", "after.jfr"] {
            let report = json(folder, &["a.hprof", recording]);
            if leak == "heap" {
                assert_eq!(
                    json!([report["verdict"]["kind"], report["verdict"]["holder"]]),
                    json!(["leak", "Serving.KEPT"]),
                    "{report}"
                );
                assert_eq!(first_line(&report["suspects"][0]), leaking_line());
            } else {
                assert_ne!(report["verdict"]["kind"], "leak", "{report}");
                assert_ne!(json(folder, &[recording])["verdict"]["kind"], "leak");
            }
        }
    };
    std::thread::scope(|scope| {
        scope.spawn(|| check("heap"));
        check("nothing");
    });
}

#[test]
fn a_dead_jvms_repository_and_damaged_files_give_what_they_have() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, mut jvm) = (folder.path(), record(Path::new("java"), folder.path(), &[], "heap"));
    sleep(Duration::from_secs(2));
    jvm.jcmd("JFR.dump name=test filename=a.jfr");
    sleep(Duration::from_millis(2500));
    jvm.child.kill().unwrap();
    drop(jvm);
    let pauses = |paths: &[&str]| json(folder, paths)["gc"][0]["pauses"].as_u64().unwrap();
    let (dumped, left) = (pauses(&["a.jfr"]), pauses(&["repository"]));
    assert!(left > dumped && dumped > 0, "the unfinished chunk has the later collections");
    assert_eq!(pauses(&["a.jfr", "repository"]), left, "a chunk that is in both counts once");
    assert!(text(folder, &["repository"]).contains("never finished"));

    let whole = std::fs::read(folder.join("a.jfr")).unwrap();
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(&whole).unwrap();
    std::fs::write(folder.join("a.jfr.gz"), gzip.finish().unwrap()).unwrap();
    assert_eq!(json(folder, &["a.jfr.gz"])["conclusion"], json(folder, &["a.jfr"])["conclusion"]);

    std::fs::write(folder.join("cut.jfr"), &whole[..whole.len() - 100]).unwrap();
    assert!(pauses(&["cut.jfr"]) > 0 && text(folder, &["cut.jfr"]).contains("cut short"));
    let mut random = fastrand::Rng::with_seed(21);
    for round in 0..60 {
        let mut damaged = whole[..if round % 2 == 0 { random.usize(4..whole.len()) } else { whole.len() }].to_vec();
        for _ in 0..round {
            let at = random.usize(..damaged.len());
            damaged[at] = random.u8(..);
        }
        std::fs::write(folder.join("damaged.jfr"), damaged).unwrap();
        let output = run(folder, &["damaged.jfr"]);
        assert!(matches!(output.status.code(), Some(0 | 2)), "{round}: {}", String::from_utf8_lossy(&output.stderr));
    }
}
