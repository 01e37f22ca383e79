//! Histograms, native memory summaries, memory maps, thread dumps and hs_err files, as real JVMs write them.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::OnceLock;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use crate::intake::shell;
use crate::{json, jvms, list, refusal, run, text};

/// The kind of a suspect that has no graph, and so no sample.
pub const KIND: &str = "instances";

const SECRET: &str = "hunter2";
const MB: f64 = 1048576.0;

/// The program `Stepped`, which leaks when it is told to.
struct Stepped {
    child: Child,
    answers: BufReader<ChildStdout>,
    java: PathBuf,
    folder: PathBuf,
}

impl Stepped {
    fn start(java: &Path, folder: &Path, options: &[&str]) -> Self {
        let mut child = Command::new(java)
            .current_dir(folder)
            .env("PASSWORD", SECRET)
            .args(["-Xmx256m", "-XX:NativeMemoryTracking=detail", &format!("-Dpassword={SECRET}")])
            .args(options)
            .args(["-cp", classes().to_str().unwrap(), "Stepped", SECRET])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let answers = BufReader::new(child.stdout.take().unwrap());
        let mut program = Self { child, answers, java: java.into(), folder: folder.into() };
        program.step("idle");
        program
    }

    /// Whether it lived through it.
    fn step(&mut self, word: &str) -> bool {
        let mut answer = String::new();
        writeln!(self.child.stdin.as_mut().unwrap(), "{word}").is_ok()
            && self.answers.read_line(&mut answer).is_ok()
            && answer.trim() == word
    }

    fn jcmd(&self, command: &str) -> String {
        let mut jcmd = Command::new(self.java.with_file_name("jcmd"));
        let output = jcmd.args(["-J-Xshare:auto", "-J-XX:TieredStopAtLevel=1", &self.child.id().to_string(), command]);
        String::from_utf8(output.output().unwrap().stdout).unwrap()
    }

    /// As if it were saved so many minutes into an hour that has passed.
    fn save(&self, name: &str, minute: u64, text: &str) {
        static HOUR: OnceLock<SystemTime> = OnceLock::new();
        let hour = *HOUR.get_or_init(|| SystemTime::now() - Duration::from_secs(3600));
        let mut file = File::create(self.folder.join(name)).unwrap();
        file.write_all(text.as_bytes()).unwrap();
        file.set_modified(hour + Duration::from_secs(60 * minute)).unwrap();
    }

    fn proc(&self, name: &str) -> String {
        fs::read_to_string(format!("/proc/{}/{name}", self.child.id())).unwrap()
    }
}

impl Drop for Stepped {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

/// For Java 8 too.
fn classes() -> &'static Path {
    static CLASSES: OnceLock<PathBuf> = OnceLock::new();
    CLASSES.get_or_init(|| {
        let classes = Path::new(env!("CARGO_TARGET_TMPDIR")).join("stepped-classes");
        let source = jvms::project().join("analyzer/tests/java/Stepped.java");
        let javac = Command::new("javac").args(["--release", "8", "-d"]).args([&classes, &source]).status();
        assert!(javac.unwrap().success());
        classes
    })
}

fn javas() -> Vec<PathBuf> {
    std::iter::once("java".into()).chain([8, 25].into_iter().filter_map(jvms::java_of)).collect()
}

/// Three of each kind from a JVM whose heap, direct memory and threads all grow. Made once for each JDK.
fn incidents() -> &'static [PathBuf] {
    static INCIDENTS: OnceLock<Vec<PathBuf>> = OnceLock::new();
    let make = |(number, java): (usize, &PathBuf)| {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("incident-{number}"));
        _ = fs::remove_dir_all(&folder);
        fs::create_dir_all(&folder).unwrap();
        let mut program = Stepped::start(java, &folder, &[]);
        for round in 1..=3 {
            assert!(["heap", "direct", "threads"].iter().all(|word| program.step(word)));
            program.save(&format!("histo{round}"), round, &program.jcmd("GC.class_histogram"));
            program.save(&format!("threads{round}"), round, &program.jcmd("Thread.print"));
            program.save(&format!("nmt{round}"), round, &program.jcmd("VM.native_memory summary"));
            program.save(&format!("smaps{round}"), round, &program.proc("smaps"));
            if round == 1 {
                program.jcmd("VM.native_memory baseline");
            }
        }
        program.save("diff", 3, &program.jcmd("VM.native_memory detail.diff scale=MB"));
        program.jcmd(&format!("GC.heap_dump {}", folder.join("app.hprof").display()));
        folder
    };
    INCIDENTS.get_or_init(|| javas().iter().enumerate().map(make).collect())
}

fn verdict(report: &Value) -> Value {
    json!([report["verdict"]["kind"], report["verdict"]["memory"]])
}

fn part<'a>(report: &'a Value, name: &str) -> &'a Value {
    list(&report["memory"]).iter().find(|part| part["name"] == name).unwrap_or_else(|| panic!("no {name}: {report:#}"))
}

#[track_caller]
fn assert_near(value: &Value, expected: f64, tolerance: f64) {
    assert!((value.as_f64().unwrap_or(0.0) / expected - 1.0).abs() <= tolerance, "{value} is not near {expected}");
}

#[track_caller]
fn assert_ends_in_its_command(report: &Value) {
    let command = report["verdict"]["command"].as_str().unwrap();
    assert!(command.starts_with("rjvm-analyze watch "));
    assert!(report["conclusion"].as_str().unwrap().ends_with(&format!("`{command}`")), "{}", report["conclusion"]);
}

fn files(report: &Value, key: &str, kind: Option<&str>) -> Vec<String> {
    let listed = list(&report[key]).iter().filter(|file| kind.is_none_or(|kind| file["kind"] == kind));
    listed.map(|file| file["file"].as_str().unwrap().rsplit('/').next().unwrap().into()).collect()
}

#[test]
fn histograms_name_the_class_that_grows_and_not_the_largest() {
    for folder in incidents() {
        let report = json(folder, &["histo3", "histo1", "histo2"]);
        let first = &report["suspects"][0];
        assert_eq!(verdict(&report), json!(["leak", "heap"]));
        assert!(report["conclusion"].as_str().unwrap().contains("Stepped$Order"));
        assert_eq!(first["kind"], KIND);
        assert_eq!([&first["count"], &first["holder"], &first["paths"]], [&json!(60_000), &json!(null), &json!([])]);
        // Each order has 16 bytes, an array of 216, a key of 16, a node of 32 and a share of the table.
        assert_near(&report["verdict"]["growth_bytes_per_s"], 20_000.0 * 290.0 / 60.0, 0.05);

        let alone = json(folder, &["histo3"]);
        assert_eq!(verdict(&alone), json!(["undecided", null]));
        assert_ends_in_its_command(&alone);
    }
}

#[test]
fn histograms_tell_a_dumps_leak_from_its_larger_table() {
    for folder in incidents() {
        let alone = json(folder, &["app.hprof"]);
        assert_ne!(alone["verdict"]["kind"], "leak");
        assert_ends_in_its_command(&alone);
        for files in [&["app.hprof", "histo1", "histo2"][..], &["app.hprof", "histo1"]] {
            let report = json(folder, files);
            let grows = |suspect: &&Value| suspect["standing"] == "growing" && suspect["memory"] == "heap";
            let growing: Vec<&Value> = list(&report["suspects"]).iter().filter(grows).map(|it| &it["holder"]).collect();
            assert_eq!(growing, ["Stepped.ORDERS"], "{files:?}: {report:#}");
            assert_eq!(report["verdict"]["kind"], "leak");
        }
    }
}

#[test]
fn histograms_tell_a_leak_from_garbage_and_from_classes() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let mut program = Stepped::start(Path::new("java"), folder, &["-Xms256m", "-Xmn160m", "-XX:+UseSerialGC"]);
    let mut series = |word: &str, command: &str| {
        for round in 1..=3 {
            assert!(program.step(word));
            // Without its first line, the pid, it is what `jmap` prints.
            program.save(&format!("h{round}"), round, program.jcmd(command).split_once('\n').unwrap().1);
        }
        verdict(&json(folder, &["h1", "h2", "h3"]))
    };
    assert_eq!(series("garbage", "GC.class_histogram -all"), json!(["undecided", null]));
    assert_eq!(series("classes", "GC.class_histogram"), json!(["leak", "metaspace"]));
    assert_eq!(series("heap", "GC.class_histogram"), json!(["leak", "heap"]));
    for (command, kind) in [("jmap -histo 77", "undecided"), ("jmap -histo:live 77", "leak")] {
        shell(folder, &format!("for h in h?; do echo '$ {command}'; cat $h; done > pasted"));
        assert_eq!(json(folder, &["pasted"])["verdict"]["kind"], kind);
    }
}

#[test]
fn histograms_in_a_gc_log_are_read() {
    let folder = tempfile::tempdir().unwrap();
    let mut program = Stepped::start(Path::new("java"), folder.path(), &["-Xlog:gc,gc+classhisto*=trace:file=gc.log"]);
    for _ in 0..2 {
        assert!(program.step("heap"));
        program.jcmd("GC.run");
    }
    let report = json(folder.path(), &["gc.log"]);
    assert_eq!((verdict(&report), &report["suspects"][0]["count"]), (json!(["leak", "heap"]), &json!(40_000)));
}

#[test]
fn native_memory_tracking_shows_direct_memory_in_summaries_and_in_a_diff() {
    for folder in incidents() {
        let (series, diff) = (json(folder, &["nmt1", "nmt2", "nmt3"]), json(folder, &["diff"]));
        for report in [&series, &diff] {
            assert_eq!(verdict(report), json!(["leak", "direct"]), "{report:#}");
            assert_near(&part(report, "direct")["bytes"], 120.0 * MB, 0.05);
            assert_near(&part(report, "heap")["limit_bytes"], 256.0 * MB, 0.0);
        }
        assert_near(&series["verdict"]["growth_bytes_per_s"], 40.0 * MB / 60.0, 0.05);
        assert_eq!(diff["verdict"]["growth_bytes_per_s"], json!(null));
        assert_eq!(json(folder, &["nmt3"])["verdict"]["kind"], "undecided");
    }
}

#[test]
fn thread_dumps_name_the_threads_that_pile_up() {
    for folder in incidents() {
        let report = json(folder, &["threads1", "threads2", "threads3"]);
        let first = &report["suspects"][0];
        // Dumps that are within two seconds of each other are still in order.
        assert_eq!((verdict(&report), &first["count"]), (json!(["leak", "threads"]), &json!(120)), "{report:#}");
        assert!(list(&first["stack"]).iter().any(|frame| frame["class"] == "Stepped" && frame["method"] == "poll"));
        assert!(first["summary"].as_str().unwrap().contains("\"poller-#\" are all waiting"));
    }
}

#[test]
fn threads_as_jmx_prints_them_are_read_too() {
    let folder = tempfile::tempdir().unwrap();
    let thread = |id| format!("\"job-{id}\" daemon prio=5 Id={id} TIMED_WAITING\n\tat app//Job.run(Job.java:7)\n\n");
    fs::write(folder.path().join("jmx.txt"), (0..150).map(thread).collect::<String>()).unwrap();
    let summary = json(folder.path(), &["jmx.txt"])["suspects"][0]["summary"].to_string();
    assert!(summary.contains("150 threads") && summary.contains("timed waiting in Job.run(Job.java:7)"), "{summary}");
}

#[test]
fn maps_tell_growth_outside_the_heap_from_growth_inside() {
    let folder = tempfile::tempdir().unwrap();
    for collector in ["-XX:+UseG1GC", "-XX:+UseParallelGC", "-XX:+UseZGC"] {
        let mut program = Stepped::start(Path::new("java"), folder.path(), &[collector]);
        for (word, steps) in [("heap", 6), ("native", 1)] {
            for round in 1..=3 {
                assert!((0..steps).all(|_| program.step(word)));
                program.save(&format!("{word}{round}"), round, &program.proc("smaps"));
            }
        }
        program.save("rollup", 3, &program.proc("smaps_rollup"));
        assert_eq!(json(folder.path(), &["heap1", "heap2", "heap3"])["verdict"]["kind"], "undecided", "{collector}");
        let report = json(folder.path(), &["native1", "native2", "native3"]);
        assert_eq!(verdict(&report), json!(["leak", "native"]), "{collector}");
        let resident = report["process"]["resident_bytes"].as_f64().unwrap();
        assert_eq!(list(&report["memory"]).iter().map(|part| part["bytes"].as_f64().unwrap()).sum::<f64>(), resident);
        if !collector.contains('Z') {
            assert_near(&json(folder.path(), &["rollup"])["process"]["resident_bytes"], resident, 0.02);
        }
        assert!(text(folder.path(), &["native3", "--format", "html"]).contains("<rect"));
    }
}

#[test]
fn a_level_heap_is_no_leak() {
    let folder = tempfile::tempdir().unwrap();
    let mut program = Stepped::start(Path::new("java"), folder.path(), &[]);
    program.step("heap");
    for round in 1..=2 {
        program.save(&format!("histo{round}"), round, &program.jcmd("GC.class_histogram"));
        program.save(&format!("smaps{round}"), round, &program.proc("smaps"));
    }
    assert_eq!(verdict(&json(folder.path(), &["."])), json!(["no_leak", null]));
}

#[test]
fn an_hs_err_file_gives_the_error_and_no_secret() {
    for java in javas() {
        let folder = tempfile::tempdir().unwrap();
        let folder = folder.path();
        let options = ["-Xmx64m", "-XX:+CrashOnOutOfMemoryError", "-XX:ErrorFile=hs_err.log"];
        let no_core = ["-XX:+IgnoreUnrecognizedVMOptions", "-XX:-CreateCoredumpOnCrash"];
        let mut program = Stepped::start(&java, folder, &[&options[..], &no_core].concat());
        while program.step("heap") {}
        program.child.wait().unwrap();
        assert!(String::from_utf8_lossy(&fs::read(folder.join("hs_err.log")).unwrap()).contains(SECRET));

        let report = json(folder, &["hs_err.log"]);
        assert_eq!((verdict(&report), &report["gc"]), (json!(["undecided", "heap"]), &json!(null)), "{report:#}");
        assert_near(&part(&report, "heap")["limit_bytes"], 64.0 * MB, 0.0);
        assert_ends_in_its_command(&report);
        for format in ["text", "markdown", "json", "html"] {
            let output = run(folder, &["hs_err.log", "--format", format, "--show-values"]);
            assert!(!String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).contains(SECRET));
        }
    }
}

#[test]
fn a_heap_that_the_machine_has_no_room_for_is_no_leak() {
    let folder = tempfile::tempdir().unwrap();
    let options = ["-Xms4t", "-Xmx4t", "-XX:+UseSerialGC", "-XX:ErrorFile=hs_err.log", "-version"];
    // Where the kernel grants any amount, not even the collector's tables must be touched.
    if fs::read_to_string("/proc/sys/vm/overcommit_memory").unwrap().trim() == "1" {
        return eprintln!("skipped: this kernel refuses no memory");
    }
    assert!(!Command::new("java").current_dir(folder.path()).args(options).output().unwrap().status.success());
    let report = json(folder.path(), &["hs_err.log"]);
    assert_eq!([&report["verdict"]["kind"], &report["verdict"]["cause"]], ["heap_too_small", "limits_too_high"]);
    assert_eq!(report["process"]["at_limit"], true);
}

#[test]
fn limits_that_add_up_to_more_than_there_is_are_no_leak() {
    let folder = tempfile::tempdir().unwrap();
    let options = ["-Xms256m", "-XX:+AlwaysPreTouch", "-XX:+UseSerialGC", "-XX:MaxRAM=280m"];
    let program = Stepped::start(Path::new("java"), folder.path(), &options);
    program.save("info", 0, &program.jcmd("VM.info"));
    let report = json(folder.path(), &["info"]);
    assert_eq!([&report["verdict"]["kind"], &report["verdict"]["cause"]], ["heap_too_small", "limits_too_high"]);
    assert_near(&report["process"]["limit_bytes"], 280.0 * MB, 0.0);
    assert!(report["conclusion"].as_str().unwrap().contains("Set -Xmx2"), "{}", report["conclusion"]);
    // A container's limit, as older and newer releases print it.
    for limit in ["283115520", "276480 k"] {
        shell(folder.path(), &format!("sed '/^memory_limit/d; /^Memory:/a memory_limit_in_bytes: {limit}' info > pod"));
        assert_near(&json(folder.path(), &["pod"])["process"]["limit_bytes"], 270.0 * MB, 0.0);
    }
}

#[test]
fn a_mix_lists_what_was_used_what_is_another_jvms_and_what_was_not_understood() {
    let (folder, incident) = (tempfile::tempdir().unwrap(), &incidents()[0]);
    let other = Stepped::start(Path::new("java"), folder.path(), &[]);
    other.save("other-histo", 2, &other.jcmd("GC.class_histogram"));
    other.save("other-smaps", 2, &other.proc("smaps"));
    other.save("notes", 2, "Dear diary\n");
    other.save("cut", 2, &other.proc("smaps")[..9000]);
    let copy =
        format!("cp -p {}/{{app.hprof,histo?,nmt?,smaps?,threads?}} . && tar -czf all.tgz *", incident.display());
    shell(folder.path(), &copy);

    let report = json(folder.path(), &["all.tgz"]);
    assert_eq!(files(&report, "used", None).len(), 13);
    assert_eq!(files(&report, "skipped", Some("other_jvm")), ["other-histo", "other-smaps"]);
    assert_eq!(files(&report, "skipped", Some("not_understood")), ["cut", "notes"]);
    assert_eq!([&report["verdict"]["kind"], &report["verdict"]["holder"]], ["leak", "Stepped.KEPT"]);
    // The archive beside its contents changes nothing.
    assert_eq!(json(folder.path(), &["."])["conclusion"], report["conclusion"]);
    let page = text(folder.path(), &["all.tgz"]);
    assert!(["\nUsed\n", "\nOf another JVM\n", "\nNot understood\n"].iter().all(|heading| page.contains(heading)));
    assert!(refusal(folder.path(), &[".", "-o", "histo1"]).contains("never overwritten"));
}

#[test]
fn of_two_replicas_in_a_zip_the_one_that_grows_is_chosen() {
    let (folder, incident) = (tempfile::tempdir().unwrap(), incidents()[0].display());
    let script = format!(
        "mkdir a b; for n in 1 2 3; do tail -n +2 {incident}/histo1 > a/h$n; tail -n +2 {incident}/histo$n > b/h$n; \
         touch -d \"2026-03-01 14:0$n\" ?/h$n; done; jar -cMf all.zip a b"
    );
    shell(folder.path(), &script);
    let report = json(folder.path(), &["all.zip"]);
    assert_eq!(files(&report, "skipped", Some("other_jvm")).len(), 3);
    assert_near(&report["verdict"]["growth_bytes_per_s"], 20_000.0 * 290.0 / 60.0, 0.05);
}

#[test]
fn a_series_reads_the_same_however_it_was_saved() {
    let (folder, incident) = (tempfile::tempdir().unwrap(), &incidents()[0]);
    for kind in ["histo", "nmt", "smaps", "threads"] {
        let round = |round| {
            let text = fs::read_to_string(incident.join(format!("{kind}{round}"))).unwrap();
            format!("=== Sat Mar  1 14:0{round}:00 UTC 2025 ===\n{text}")
        };
        fs::write(folder.path().join("all"), (1..=3).map(round).collect::<String>()).unwrap();
        let expected = json(folder.path(), &["all"]);
        assert_eq!(expected["verdict"]["kind"], "leak", "{kind}");
        let savers = [
            "gzip",
            "sed 's/$/\\r/'",
            "tr '\\n' '\\r'",
            "iconv -t UTF-16",
            "sed 's/^/> /'",
            "sed 's/^/\\x1b[32m/'",
            "sed 's/^/app-1  | /'",
        ];
        for saver in savers {
            let report = shell(folder.path(), &format!("{saver} < all | \"$0\" - --format json"));
            let report: Value = serde_json::from_slice(&report).unwrap();
            assert_eq!(
                [&report["conclusion"], &report["memory"]],
                [&expected["conclusion"], &expected["memory"]],
                "{saver}"
            );
        }
    }
}

#[test]
fn damaged_snapshots_give_a_report_or_a_refusal() {
    let (folder, incident) = (tempfile::tempdir().unwrap(), &incidents()[0]);
    let mut random = fastrand::Rng::with_seed(21);
    for name in ["histo", "nmt", "smaps", "threads"].iter().cycle().take(40) {
        for round in 1..=2 {
            let mut bytes = fs::read(incident.join(format!("{name}{round}"))).unwrap();
            for _ in 0..bytes.len() / 300 {
                let at = random.usize(..bytes.len());
                let noise = ["99999999999999", "-", "\n", "é", "(", "\"", " "][random.usize(..7)];
                bytes.splice(at..at + random.usize(..2), noise.bytes());
            }
            fs::write(folder.path().join(round.to_string()), bytes).unwrap();
        }
        let output = run(folder.path(), &["1", "2", "--format", "html"]);
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(!output.stdout.is_empty() || message.contains("no file can be used"), "{message}");
    }
}
