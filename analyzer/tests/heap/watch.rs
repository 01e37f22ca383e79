//! `watch`, on JVMs that each test starts.

use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::jvms::{java_of, rjava};
use crate::serving::{SECRET, Serving, first_line, leaking_line};
use crate::{ANALYZER, json, list, refusal, run};

const NOBODY: u32 = 65534;
/// On a busy machine a watch starts late. Collections of the old generation would then hide the rise from a short one.
const LATE_MARKING: &str = "-XX:InitiatingHeapOccupancyPercent=90";

fn hotspot(folder: &Path, options: &[&str], leak: &str) -> Serving {
    Serving::start(Path::new("java"), folder, options, leak)
}

fn verdict(report: &Value) -> Value {
    json!([report["verdict"]["kind"], report["verdict"]["memory"], report["verdict"]["holder"]])
}

fn obstacles(report: &Value) -> Vec<&str> {
    list(&report["watch"]["obstacles"]).iter().map(|obstacle| obstacle["kind"].as_str().unwrap()).collect()
}

/// Until the old generation is collected, the queue's garbage survives as well as the leak, and either may come first.
fn has_leaking_line(report: &Value) -> bool {
    list(&report["suspects"]).iter().any(|suspect| first_line(suspect) == leaking_line())
}

fn names(folder: &Path) -> Vec<String> {
    folder.read_dir().unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

/// Runs the checks side by side, since they mostly sleep. Each gets a folder.
fn together(checks: &[&(dyn Fn(&Path) + Sync)]) {
    std::thread::scope(|scope| {
        for check in checks {
            scope.spawn(|| check(tempfile::tempdir().unwrap().path()));
        }
    });
}

/// A long watch, once its recording has run for a while.
fn watching(jvm: &Serving) -> Child {
    watching_with(jvm, &[])
}

fn watching_with(jvm: &Serving, options: &[&str]) -> Child {
    let mut command = Command::new(ANALYZER);
    let child = command
        .args(["watch", &jvm.pid(), "--for", "5m", "--format", "json"])
        .args(options)
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let (started, descriptors) = (Instant::now(), format!("/proc/{}/fd", child.id()));
    let is_chunk = |entry: std::fs::DirEntry| {
        entry.path().read_link().is_ok_and(|file| file.extension().is_some_and(|end| end == "jfr"))
    };
    while !std::fs::read_dir(&descriptors).unwrap().flatten().any(is_chunk) {
        assert!(started.elapsed() < Duration::from_secs(60));
        sleep(Duration::from_millis(50));
    }
    sleep(Duration::from_millis(2500));
    child
}

fn signal(child: &Child, name: &str) {
    assert!(Command::new("kill").args([name, &child.id().to_string()]).status().unwrap().success());
}

fn report_of(watch: Child) -> Value {
    let output = watch.wait_with_output().unwrap();
    assert!(output.status.success());
    serde_json::from_slice(&output.stdout).unwrap()
}

#[test]
fn with_a_dump_it_names_the_holder_and_the_line() {
    let finds_it = |java: &Path, folder: &Path, seconds: &str| {
        let mut jvm = Serving::start(java, folder, &[], "heap");
        let output = run(
            folder,
            &["watch", &jvm.pid(), "--for", seconds, "--dump", "--fail-on-leak", "--work-dir", "dumps", "-o", "a.json"],
        );
        assert_eq!(output.status.code(), Some(2), "the folder is not there");
        std::fs::create_dir(folder.join("dumps")).unwrap();
        let output = run(
            folder,
            &["watch", &jvm.pid(), "--for", seconds, "--dump", "--fail-on-leak", "--work-dir", "dumps", "-o", "a.json"],
        );
        let written = std::fs::read_to_string(folder.join("a.json")).unwrap();
        let report: Value = serde_json::from_str(&written).unwrap();
        assert_eq!(
            (verdict(&report), output.status.code()),
            (json!(["leak", "heap", "Serving.KEPT"]), Some(1)),
            "{report}"
        );
        assert_eq!(first_line(&report["suspects"][0]), leaking_line());
        assert!(report["watch"]["stopped_s"].as_f64() > Some(0.0) && written.contains("It was stopped for"));
        assert!(!written.contains(SECRET) && list(&report["next"]).is_empty());
        assert_eq!((names(&folder.join("dumps")), jvm.finish()), (vec![], String::new()));
    };
    together(&[
        &|folder| finds_it(Path::new("java"), folder, "3s"),
        &|folder| java_of(25).iter().for_each(|java| finds_it(java, folder, "3s")),
        &|folder| rjava().iter().for_each(|java| finds_it(java, folder, "6s")),
        &|folder| {
            let jvm = hotspot(folder, &[], "all");
            let report = json(folder, &["watch", &jvm.pid(), "--for", "3s", "--dump"]);
            assert_eq!(first_line(&report["suspects"][0]), leaking_line(), "{report}");
        },
        &|folder| {
            let jvm = hotspot(folder, &[], "nothing");
            let report = json(folder, &["watch", &jvm.pid(), "--for", "3s", "--dump", "--keep", "kept"]);
            assert_eq!(report["verdict"]["kind"], "no_leak", "{report}");
            assert_ne!(json(folder, &["kept/heap.hprof", "kept/recording.jfr"])["verdict"]["kind"], "leak");
            let recorded = std::fs::read(folder.join("kept/recording.jfr")).unwrap();
            assert!(!recorded.windows(SECRET.len()).any(|text| text == SECRET.as_bytes()));
        },
    ]);
}

#[test]
fn without_a_dump_it_forces_no_collection_and_tells_which_memory_grows() {
    together(&[
        &|folder| {
            let mut jvm = hotspot(folder, &["-Xms200m", "-Xlog:gc:gc.log"], "heap");
            let report = json(folder, &["watch", &jvm.pid(), "--for", "4s"]);
            assert!(has_leaking_line(&report), "{report}");
            assert_eq!(report["verdict"]["command"], format!("rjvm-analyze watch {} --dump", jvm.pid()));
            assert!(jvm.jcmd("JFR.check").contains("No available recordings"));
            assert_eq!(jvm.finish(), "");
            let log = std::fs::read_to_string(folder.join("gc.log")).unwrap();
            assert!(log.contains("Pause Young") && !log.contains("Pause Full"), "{log}");
        },
        &|folder| {
            let jvm = hotspot(folder, &["-XX:MaxDirectMemorySize=2g"], "direct");
            let report = json(folder, &["watch", &jvm.pid(), "--for", "6s"]);
            assert_eq!(verdict(&report), json!(["leak", "direct", null]), "{report}");
        },
        &|folder| {
            let jvm = hotspot(folder, &[], "classes");
            let report = json(folder, &["watch", &jvm.pid(), "--for", "6s"]);
            assert!(
                report["verdict"]["kind"] != "no_leak" && report["suspects"][0]["memory"] == "metaspace",
                "{report}"
            );
        },
    ]);
}

#[test]
fn however_it_ends_nothing_stays() {
    together(&[
        &|folder| {
            let jvm = hotspot(folder, &[LATE_MARKING], "heap");
            let watch = watching(&jvm);
            signal(&watch, "-INT");
            let report = report_of(watch);
            assert!(report["watch"]["ended_by"] == "interrupt" && has_leaking_line(&report), "{report}");
            assert!(jvm.jcmd("JFR.check").contains("No available recordings"));

            let mut watch = watching(&jvm);
            signal(&watch, "-TERM");
            assert_eq!(watch.wait().unwrap().signal(), Some(libc::SIGTERM));
            assert!(jvm.jcmd("JFR.check").contains("No available recordings"));
        },
        &|folder| {
            let jvm = hotspot(folder, &[], "nothing");
            let mut watch = watching(&jvm);
            watch.kill().and_then(|()| watch.wait()).unwrap();
            assert!(jvm.jcmd("JFR.check").contains("duration=330s"));
            drop(jvm);
            assert_eq!(names(folder), ["Serving.class"]);
        },
        &|folder| {
            let mut jvm = hotspot(folder, &[LATE_MARKING], "heap");
            let watch = watching(&jvm);
            assert_eq!(jvm.finish(), "");
            let report = report_of(watch);
            assert!(report["watch"]["ended_by"] == "exit" && has_leaking_line(&report), "{report}");
        },
        &|folder| {
            let mut jvm = hotspot(folder, &["-XX:FlightRecorderOptions=repository=repository"], "heap");
            let watch = watching(&jvm);
            jvm.child.kill().unwrap();
            let report = report_of(watch);
            assert!(report["watch"]["ended_by"] == "exit" && report["gc"][0]["pauses"].as_u64() > Some(0), "{report}");
            assert_eq!(names(&folder.join("repository")), [""; 0]);
        },
        &|folder| {
            let jvm = hotspot(folder, &["-XX:-CreateCoredumpOnCrash"], "heap");
            let watch = watching(&jvm);
            signal(&jvm.child, "-SEGV");
            assert_eq!(report_of(watch)["watch"]["ended_by"], "exit");
            assert_eq!(names(folder).iter().find(|name| name.ends_with(".jfr")), None);
        },
    ]);
}

#[test]
fn a_jvm_that_is_suspended_meanwhile_is_not_waited_for_and_not_dumped() {
    let folder = tempfile::tempdir().unwrap();
    let mut jvm = hotspot(folder.path(), &["-Xlog:gc:gc.log"], "heap");
    let watch = watching_with(&jvm, &["--dump"]);
    signal(&jvm.child, "-STOP");
    signal(&watch, "-INT");
    let started = Instant::now();
    let output = watch.wait_with_output().unwrap();
    let waited = started.elapsed();
    signal(&jvm.child, "-CONT");
    assert!(waited < Duration::from_secs(30));
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(obstacles(&report), ["no_dump", "recording_lost"]);
    assert!(jvm.jcmd("JFR.check").contains("No available recordings"));
    assert_eq!(jvm.finish(), "");
    assert!(!std::fs::read_to_string(folder.path().join("gc.log")).unwrap().contains("Heap Dump"));
}

#[test]
fn what_is_in_the_way_is_named_and_the_rest_is_reported() {
    let check = |folder: &Path, options: &[&str], expected: &[&str]| {
        let mut jvm = hotspot(folder, options, "heap");
        let report = json(folder, &["watch", &jvm.pid(), "--for", "2s"]);
        assert_eq!(obstacles(&report), expected, "{options:?}");
        assert!(list(&report["memory"]).iter().any(|part| part["name"] == "heap"), "{report}");
        let is_in_vain = expected.contains(&"attach_disabled");
        assert_eq!(report["conclusion"].as_str().unwrap().contains("runs without -XX:+Disable"), is_in_vain);
        // A SIGQUIT that starts no listener prints the threads.
        assert_eq!(jvm.finish(), "", "{options:?}");
    };
    together(&[
        &|folder| check(folder, &["-XX:+DisableAttachMechanism"], &["attach_disabled"]),
        &|folder| {
            check(folder, &["-XX:+DisableAttachMechanism", "-XX:-UsePerfData"], &["attach_disabled", "no_counters"])
        },
        &|folder| check(folder, &["-XX:-FlightRecorder"], &["no_recorder"]),
        &|folder| check(folder, &["-XX:MaxMetaspaceSize=8m"], &["no_room_for_recorder"]),
        // SIGQUIT would end it.
        &|folder| check(folder, &["-Xrs"], &[]),
    ]);
}

#[test]
fn a_process_that_is_no_jvm_is_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    let mut cat = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
    let pid = cat.id().to_string();
    assert!(refusal(folder.path(), &["watch", &pid]).contains("is not a JVM"));
    assert!(cat.wait().unwrap().success());
    assert!(refusal(folder.path(), &["watch", &pid]).contains("there is no process"));
}

#[test]
fn other_users_and_containers() {
    let may_contain = Command::new("unshare")
        .args(["--mount", "--pid", "--fork", "true"])
        .status()
        .is_ok_and(|status| status.success());
    if std::fs::metadata("/proc/self").unwrap().uid() != 0 || !may_contain {
        return eprintln!("skipped: only root can be another user, and make namespaces");
    }
    let open_up = |folder: &Path| std::fs::set_permissions(folder, PermissionsExt::from_mode(0o777)).unwrap();
    together(&[
        &|folder| {
            open_up(folder);
            let mut jvm = hotspot(folder, &[], "heap");
            // `cp`, since a file that this process had open for writing may be busy in another thread's child.
            assert!(Command::new("cp").arg(ANALYZER).arg(folder).status().unwrap().success());
            let mut watch = Command::new(folder.join("rjvm-analyze"));
            watch.uid(NOBODY).gid(NOBODY).args(["watch", &jvm.pid(), "--for", "2s", "--dump", "--format", "json"]);
            let report = report_of(watch.stdout(Stdio::piped()).spawn().unwrap());
            assert_eq!((obstacles(&report), &report["verdict"]["kind"]), (vec!["other_user"], &json!("undecided")));
            assert_eq!(report["verdict"]["command"], format!("sudo rjvm-analyze watch {} --dump", jvm.pid()));
            assert!(report["process"]["resident_bytes"].as_u64() > Some(20 << 20), "{report}");
            assert_eq!(jvm.finish(), "");
        },
        &|folder| {
            // The JVM is the first process of its namespace, and has a user of its own and a /tmp with room for no dump.
            open_up(folder);
            let script = format!(
                "mount --bind . /var/tmp && cd /var/tmp && mount -t tmpfs -o size=20m none /tmp && \
                 exec setpriv --reuid {NOBODY} --regid {NOBODY} --clear-groups java \"$@\""
            );
            let mut contained = Command::new("unshare");
            contained.args(["--mount", "--pid", "--fork", "--mount-proc", "sh", "-c", &script, "sh"]);
            let mut jvm = Serving::start_by(contained, folder, &[], "heap");
            let hint = refusal(folder, &["watch", &jvm.pid()]);
            let pid = hint.split(' ').rev().nth(1).unwrap();
            assert!(refusal(folder, &["watch", pid, "--dump", "--work-dir", "/tmp"]).contains("/tmp has room for"));
            let report = json(folder, &["watch", pid, "--for", "3s", "--dump"]);
            assert_eq!(verdict(&report), json!(["leak", "heap", "Serving.KEPT"]), "{report}");
            assert_eq!(first_line(&report["suspects"][0]), leaking_line());
            let left = [names(Path::new(&format!("/proc/{pid}/root/tmp"))), names(folder)].concat();
            assert!(!left.iter().any(|name| name.contains("rjvm") || name.contains("attach")), "{left:?}");
            assert_eq!(jvm.finish(), "");
        },
    ]);
}
