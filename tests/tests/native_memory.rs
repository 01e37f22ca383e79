//! Memory outside the heap, from the running program to the analyzer's report. Right sizes are what the program asked for,
//! or what the C library and the kernel say.

use std::path::{Path, PathBuf};
use std::process::Command;

use rayon::prelude::*;
use rjvm_tests::service::assert_has;
use rjvm_tests::{Output, analyze, compile, compile_library, files, hotspot, program, rjava, run, source};
use serde_json::Value;
use tempfile::TempDir;

const MB: f64 = (1 << 20) as f64;

/// What the report must say of a sample that leaks.
struct Leak {
    sample: &'static str,
    memory: &'static str,
    cause: &'static str,
    /// How these start and end.
    library: &'static str,
    holder: &'static str,
    /// Where it is not what the C library has handed out beyond the twin's.
    megabytes: Option<f64>,
}

const fn leak(sample: &'static str, memory: &'static str, cause: &'static str, library: &'static str) -> Leak {
    Leak { sample, memory, cause, library, holder: "", megabytes: None }
}

const LEAKS: [Leak; 12] = [
    Leak {
        holder: "BY_CONNECTION",
        megabytes: Some(3000.0 * 39_928.0 / MB),
        ..leak("InflaterLeak", "native", "reachable", "libz")
    },
    leak("GzipLeak", "native", "awaits_collection", "libz"),
    leak("UnsafeLeak", "native", "never_freed", ""),
    Leak { holder: "RECENT", megabytes: Some(100.0), ..leak("UploadLeak", "direct", "reachable", "") },
    leak("DroppedBufferLeak", "direct", "awaits_collection", ""),
    Leak { holder: "SEGMENTS", megabytes: Some(125.0), ..leak("MappedFileLeak", "native", "reachable", "libnio") },
    Leak { megabytes: Some(400.0), ..leak("PollerLeak", "threads", "", "") },
    Leak { holder: "directArenas", ..leak("NettyLeak", "direct", "", "") },
    Leak { megabytes: Some(1e8 / MB), ..leak("JnaLeak", "native", "awaits_collection", "jna") },
    leak("RocksLeak", "native", "never_freed", "librocksdbjni"),
    Leak { holder: "SqliteLeak.shop", ..leak("SqliteLeak", "native", "reachable", "sqlite") },
    leak("ZstdLeak", "native", "never_freed", "libzstd-jni"),
];

fn samples() -> String {
    let jars = rjvm_tests::libraries("samples/native/libraries/pom.xml");
    let classes = compile("native-samples", &files(&source("samples/native"), "java"), &["-cp", &jars]);
    format!("{}:{jars}", classes.display())
}

struct Run {
    output: Output,
    folder: TempDir,
}

impl Run {
    fn of_sample(mut java: Command, sample: &str, options: &[&str]) -> Run {
        let folder = tempfile::tempdir().unwrap();
        let counter = folder.path().join("in_use.so");
        compile_library("tests/fixtures/native/in_use.c", &counter);
        java.args(["-Xms256m", "-Xmx256m", "-Ddump=a.hprof"]).args(options).args(["-cp", &samples(), sample]);
        Run { output: run(java.env("LD_PRELOAD", counter).current_dir(&folder)).expect_success(), folder }
    }

    fn of_takers(mut java: Command, task: &str) -> Run {
        // The system's own folder may be in memory, where no file is a mere cache.
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let library = folder.path().join("libtakers.so");
        compile_library("tests/fixtures/native/takers.c", &library);
        let classes = compile("native", &files(&source("tests/fixtures/native"), "java"), &[]);
        java.args(["--enable-native-access=ALL-UNNAMED", "-cp"]).arg(classes).arg("Takers").arg(library).arg(task);
        Run { output: run(java.current_dir(&folder)).expect_success(), folder }
    }

    fn dumps(&self) -> Vec<PathBuf> {
        files(self.folder.path(), "hprof")
    }

    fn report(&self) -> Value {
        analyze(&self.dumps())
    }

    /// The numbers after each `label` in its output.
    fn figures(&self, label: &str) -> Vec<f64> {
        let after = self.output.stdout.split(label).skip(1);
        after
            .map(|rest| rest.split([' ', '\t', '\n', ',']).find(|word| !word.is_empty()).unwrap().parse().unwrap())
            .collect()
    }
}

#[track_caller]
fn assert_near(actual: f64, expected: f64, tolerance: f64, context: &str) {
    assert!((actual / expected - 1.0).abs() <= tolerance, "{actual} is not {expected}: {context}");
}

fn marked_line(sample: &str) -> usize {
    let all = files(&source("samples/native"), "java");
    let code = std::fs::read_to_string(all.iter().find(|path| path.file_stem().unwrap() == sample).unwrap()).unwrap();
    1 + code.lines().position(|line| line.ends_with("// takes it")).unwrap()
}

/// Without what the report can't name.
fn named_parts(report: &Value) -> f64 {
    let named = report["memory"].as_array().unwrap().iter().filter(|part| part["name"] != "other");
    named.map(|part| part["bytes"].as_f64().unwrap()).sum()
}

/// They mostly sleep, so they all run at once.
fn all_at_once<T: Sync>(items: &[T], work: impl Fn(&T) + Sync + Send) {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(items.len().min(4)).build().unwrap();
    pool.install(|| items.par_iter().for_each(work));
}

#[test]
fn every_leak_has_its_line_and_its_size_and_no_twin_is_one() {
    all_at_once(&LEAKS, |leak| {
        let [leaking, twin] =
            ["-Dleaks=true", "-Dleaks=false"].map(|option| Run::of_sample(rjava(), leak.sample, &[option]));
        let (report, healthy) = (leaking.report(), twin.report());
        let context = format!("{}: {}\n{}", leak.sample, report["conclusion"], report["suspects"][0]["summary"]);
        assert_ne!(healthy["verdict"]["kind"], "leak", "{}: {}", leak.sample, healthy["conclusion"]);
        assert_eq!([&report["verdict"]["kind"], &report["verdict"]["memory"]], ["leak", leak.memory], "{context}");

        let first = &report["suspects"][0];
        let line = &first["allocated_at"][0]["frames"][0];
        assert_eq!(
            (line["class"].as_str(), &line["line"]),
            (Some(leak.sample), &marked_line(leak.sample).into()),
            "{context}"
        );
        let beyond_twin = leaking.figures("in use:")[0] - twin.figures("in use:")[0];
        let size = leak.megabytes.map_or(beyond_twin, |megabytes| megabytes * MB);
        assert_near(first["native_bytes"].as_f64().unwrap(), size, 0.15, &context);
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        assert_eq!(text(&first["native"]["cause"]), leak.cause, "{context}");
        assert!(text(&first["native"]["library"]).starts_with(leak.library), "{context}");
        assert!(text(&first["holder"]).ends_with(leak.holder), "{context}");
        if leak.memory != "threads" {
            assert_near(report["verdict"]["growth_bytes_per_s"].as_f64().expect(&context), size / 6.0, 0.4, &context);
        }
        for report in [&report, &healthy] {
            assert_near(named_parts(report), report["process"]["resident_bytes"].as_f64().unwrap(), 0.05, &context);
        }
    });
}

#[test]
fn a_redacted_dump_has_the_same_answer_and_no_address() {
    let ran = Run::of_sample(rjava(), "InflaterLeak", &["-Dseconds=5"]);
    let (original, redacted) = (ran.dumps().remove(0), ran.folder.path().join("redacted.hprof"));
    run(Command::new(program("rjvm-analyze")).arg("redact").arg(&original).arg("-o").arg(&redacted)).expect_success();
    let [before, after] = [&original, &redacted].map(|dump| analyze(&[dump])["suspects"][0].clone());
    for key in ["/holder", "/native/cause", "/native/library", "/native/owner_class", "/allocated_at/0/frames"] {
        assert!(before.pointer(key).is_some_and(|value| !value.is_null()), "{key}");
        assert_eq!(before.pointer(key), after.pointer(key));
    }
    assert_near(after["native_bytes"].as_f64().unwrap(), before["native_bytes"].as_f64().unwrap(), 0.001, "its size");
    let blocks = |dump: &Path| {
        let text = String::from_utf8_lossy(&std::fs::read(dump).unwrap()).into_owned();
        let lists =
            text.split("<blocks, ").skip(1).map(|rest| rest.split([':', '>']).nth(1).unwrap().trim().to_owned());
        lists.flat_map(|list| list.split(' ').map(String::from).collect::<Vec<_>>()).collect::<Vec<_>>()
    };
    assert_eq!(blocks(&original).len(), blocks(&redacted).len());
    assert!(blocks(&redacted).len() > 1000 && blocks(&redacted).iter().all(|block| block.ends_with("/0/0")));
}

#[test]
fn a_hotspot_dump_gives_estimates_from_the_owners() {
    let estimates = [
        ("InflaterLeak", 3000.0 * 39_928.0 / MB),
        ("GzipLeak", 128.0),
        ("JnaPinLeak", 1e8 / MB),
        ("MappedFileLeak", 125.0),
        ("UploadLeak", 100.0),
    ];
    all_at_once(&estimates, |&(sample, megabytes)| {
        let report = Run::of_sample(hotspot(), sample, &["-Dseconds=0"]).report();
        let first = &report["suspects"][0];
        assert_near(first["native_bytes"].as_f64().expect(sample), megabytes * MB, 0.15, sample);
        assert!(first["native"].is_null());
        if ["InflaterLeak", "GzipLeak"].contains(&sample) {
            assert_has(first["summary"].as_str().unwrap(), "an estimate");
        }
    });
}

#[test]
fn what_the_allocator_keeps_is_no_leak() {
    let report = Run::of_sample(rjava(), "Fragments", &["-Dseconds=2"]).report();
    assert_eq!(
        [&report["verdict"]["kind"], &report["verdict"]["cause"]],
        ["no_leak", "kept_by_allocator"],
        "{}",
        report["conclusion"]
    );
}

#[test]
fn every_way_to_take_memory_is_seen_on_any_allocator() {
    all_at_once(&["", "libjemalloc.so.2", "libtcmalloc_minimal.so.4"], |allocator| {
        let java = || {
            let mut java = rjava();
            java.env("LD_PRELOAD", allocator);
            java
        };
        let ways = Run::of_takers(java(), "ways").output;
        assert_eq!((ways.stdout.lines().count(), &*ways.stderr), (11, ""), "{}", ways.stdout);
        for (way, line) in ways.stdout.lines().enumerate() {
            let gain = line.split(['+', ' ']).filter_map(|word| word.parse().ok()).nth(1).unwrap();
            assert_near(gain, 32.0 * MB, 0.2, line);
            let call = if (7..10).contains(&way) { "mmap" } else { "malloc" };
            let place = if way == 10 { "with no Java frames" } else { "at Takers.everyWay" };
            assert_has(line, &format!("{call} in libtakers.so {place}"));
        }

        let small = Run::of_takers(java(), "small");
        let parts = [
            "Java heap:",
            "Metaspace:",
            "code:",
            "stacks:",
            "tables:",
            "own:",
            "buffers:",
            "Libraries:",
            "allocator:",
            "files:",
        ];
        for (at, resident_kib) in small.figures("VmRSS:").into_iter().enumerate() {
            let sum = parts.iter().map(|part| small.figures(part)[at]).sum();
            assert_near(sum, 1024.0 * resident_kib, 0.05, &small.output.stdout);
        }
        // 18,000 samples would have been due, and their table is among the JVM's own.
        let [libraries, own] = ["Libraries:", "own:"].map(|part| small.figures(part)[1] - small.figures(part)[0]);
        assert_near(libraries, 600e6, 0.1, allocator);
        assert!(own < 4.0 * MB, "{own}");

        assert_eq!(Run::of_takers(java(), "busy").dumps().len(), 4);
    });
}

#[test]
fn what_is_taken_past_the_sampler_does_not_pass_for_freed() {
    let ran = Run::of_takers(rjava(), "unseen");
    assert_near(ran.figures("Libraries:")[0], 100e6, 0.1, &ran.output.stdout);
}

#[test]
fn a_signal_handler_may_map_memory() {
    let output = Run::of_takers(rjava(), "handlers").output.stdout;
    assert!(output.contains("Not freed") && !output.contains("libtakers"), "{output}");
}

/// The program keeps 1,000 blocks of 100,000 bytes, of which no object has the address.
#[test]
fn calls_that_are_made_as_jna_makes_them_are_counted_and_have_no_false_owner() {
    all_at_once(&["looked up", "bridge"], |task| {
        let report = Run::of_takers(rjava(), task).report();
        let first = &report["suspects"][0];
        assert_near(first["native_bytes"].as_f64().expect(task), 1e8, 0.05, task);
        assert_near(first["native"]["blocks"].as_f64().unwrap(), 1000.0, 0.03, task);
        assert_eq!(
            [&first["native"]["cause"], &report["suspects"][1]],
            [&"never_freed".into(), &Value::Null],
            "{task}"
        );
    });
}

#[test]
fn a_block_that_is_resized_without_growing_is_no_leak() {
    let report = Run::of_takers(rjava(), "resized").report();
    assert_eq!(report["verdict"]["kind"], "no_leak", "{}", report["conclusion"]);
}

#[test]
fn damaged_records_are_named_and_redacted() {
    let ran = Run::of_takers(rjava(), "bridge");
    let whole = std::fs::read(&ran.dumps()[0]).unwrap();
    for (number, start) in ["<blocks, ", "<process; ms: ", "; Libraries: ", "<malloc in libtakers"].iter().enumerate() {
        let mut bytes = whole.clone();
        for at in (0..whole.len()).filter(|&at| whole[at..].starts_with(start.as_bytes())) {
            let is_name = start.ends_with("takers");
            let damage: &[u8] = if is_name { b"x" } else { b"99999999999999999 " };
            let at = at + if is_name { 1 } else { start.len() };
            bytes[at..at + damage.len()].copy_from_slice(damage);
        }
        let [damaged, redacted] = ["damaged", "redacted"].map(|name| ran.folder.path().join(format!("{name}{number}")));
        std::fs::write(&damaged, bytes).unwrap();
        run(Command::new(program("rjvm-analyze")).arg("redact").arg(&damaged).arg("-o").arg(&redacted))
            .expect_success();
        for dump in [&damaged, &redacted] {
            assert_has(&run(Command::new(program("rjvm-analyze")).arg(dump)).stdout, "native memory are corrupt");
        }
        let text = String::from_utf8_lossy(&std::fs::read(redacted).unwrap()).into_owned();
        for list in text.split("<blocks, ").skip(1).map(|rest| rest.split('>').next().unwrap()) {
            assert!(list.split(' ').all(|block| !block.contains('/') || block.ends_with("/0/0")), "{list}");
        }
    }
}

#[test]
#[ignore = "needs JDK 25"]
fn since_25_arenas_and_downcalls_are_seen() {
    let folder = tempfile::tempdir().unwrap();
    let program = source("tests/fixtures/releases/25/ForeignLeaks.java");
    let output =
        run(rjava().arg("--enable-native-access=ALL-UNNAMED").arg(program).current_dir(&folder)).expect_success();
    let report = analyze(&[folder.path().join("a.hprof")]);
    let found = |suspect: &Value| {
        assert_near(suspect["native_bytes"].as_f64().unwrap(), 80e6, 0.15, &output.stderr);
        format!("{} {}", suspect["allocated_at"][0]["frames"][0]["method"], suspect["native"]["cause"]).replace('"', "")
    };
    let suspects = report["suspects"].as_array().unwrap().iter().filter(|suspect| !suspect["native"].is_null());
    let mut all: Vec<String> = suspects.map(found).collect();
    all.sort();
    assert_eq!(all, ["automatic awaits_collection", "confined never_freed", "downcall never_freed", "kept reachable"]);
}

fn limited(options: &[&str]) -> Command {
    let mut java = rjava();
    java.args(["-XX:MaxRAM=256m", "-XX:+HeapDumpOnOutOfMemoryError"]).args(options);
    java
}

#[test]
fn one_dump_comes_before_the_limit() {
    let ran = Run::of_takers(limited(&[]), "leak");
    assert_has(&ran.output.stderr, "near -XX:MaxRAM");
    assert_eq!((ran.dumps().len(), ran.output.stderr.lines().count()), (1, 1));
    let report = ran.report();
    assert!((200.0 * MB..256.0 * MB + 16.0 * MB).contains(&report["process"]["resident_bytes"].as_f64().unwrap()));
    assert_eq!(
        [&report["verdict"]["kind"], &report["verdict"]["memory"]],
        ["leak", "native"],
        "{}",
        report["conclusion"]
    );
    assert_eq!(report["suspects"][0]["native"]["library"], "libtakers.so");
    for format in ["text", "html"] {
        let page = run(Command::new(program("rjvm-analyze")).args(ran.dumps()).args(["--format", format])).stdout;
        for words in ["libtakers.so", "live allocations", "of -XX:MaxRAM", "never freed"] {
            assert_has(&page, words);
        }
    }
}

#[test]
fn a_heap_that_is_too_large_for_the_limit_is_no_leak() {
    let report = Run::of_takers(limited(&["-Xms900m", "-Xmx900m"]), "heap").report();
    assert_eq!(report["verdict"]["cause"], "limits_too_high", "{}", report["conclusion"]);
}

#[test]
fn shared_memory_counts_against_the_limit() {
    assert_has(&Run::of_takers(limited(&[]), "shared").output.stderr, "near -XX:MaxRAM");
}

#[test]
fn cached_files_set_off_no_dump() {
    let ran = Run::of_takers(limited(&[]), "files");
    assert_eq!((ran.dumps().len(), &*ran.output.stderr), (0, ""));
}

#[test]
fn without_tracking_there_is_still_a_dump() {
    let ran = Run::of_takers(limited(&["-XX:NativeMemoryTracking=off"]), "leak");
    assert!(ran.report()["process"].is_null());
}
