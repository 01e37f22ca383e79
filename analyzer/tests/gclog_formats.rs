//! Reading GC logs: the corpus, and the forms in which users bring them.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use rjvm_analyze::gclog::{self, Collector, Error, MaxHeapSource, Options, RunReport, Verdict};
use rjvm_analyze::report::document::Document;
use rjvm_analyze::report::{Extent, Report, View};
use tempfile::TempDir;

const LEGACY: &str = "\
2024-05-01T10:00:01.000+0200: 1.000: [GC (Allocation Failure) 1.000: [ParNew
Desired survivor size 1081344 bytes, new threshold 1 (max 4)
- age   1:    2154608 bytes,    2154608 total
: 16384K->2048K(19136K), 0.0100000 secs] 16384K->3072K(83008K), 0.0125000 secs] [Times: user=0.03 sys=0.01, real=0.01 secs]
a line of the program [with a bracket
2024-05-01T10:00:02.000+0200: 2.000: [GC (CMS Initial Mark) [1 CMS-initial-mark: 1024K(63872K)] 5000K(83008K), 0.0025000 secs]
2024-05-01T10:00:03.000+0200: 3.000: [GC (Allocation Failure) 3.000: [ParNew (promotion failed): 19050K->19049K(19136K), 0.04 secs]\
3.040: [CMS3.100: [CMS-concurrent-mark: 0.635/1.209 secs] [Times: user=1.37 sys=0.03, real=1.21 secs]
 (concurrent mode failure): 60000K->8192K(63872K), 0.46 secs] 79050K->8192K(83008K), [Metaspace: 900K->800K(28412K)], 0.5000000 secs]
";

/// A G1 run of `count` young pauses, one a second and each of 2 ms, from the id `first` on.
fn unified(first: u32, count: u32) -> String {
    let header = if first == 0 { "[0.005s][info][gc] Using G1\n" } else { "" };
    let line = |id| {
        format!(
            "[{}.000s][info][gc] GC({id}) Pause Young (Normal) (G1 Evacuation Pause) 30M->10M(64M) 2.000ms\n",
            id + 1
        )
    };
    header.to_owned() + &(first..first + count).map(line).collect::<String>()
}

fn write(folder: &TempDir, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
    let path = folder.path().join(name);
    fs::write(&path, bytes).unwrap();
    path
}

fn analyze_with(bytes: impl AsRef<[u8]>, options: &Options) -> Result<Vec<RunReport>, Error> {
    gclog::analyze(&[write(&TempDir::new().unwrap(), "gc.log", bytes)], options)
}

fn analyze(bytes: impl AsRef<[u8]>) -> Vec<RunReport> {
    analyze_with(bytes, &Options::default()).unwrap()
}

fn report(runs: Vec<RunReport>) -> Report {
    Report::new(&[], runs, &[], None, Extent { top: 10, show_values: false, appendix: false })
}

fn worded(runs: Vec<RunReport>) -> serde_json::Value {
    serde_json::to_value(report(runs)).unwrap()
}

/// Each run's pauses, full collections, microseconds paused and unread lines.
fn counts(runs: &[RunReport]) -> Vec<(u64, u64, u64, u64)> {
    runs.iter()
        .map(|run| (run.pauses, run.full_gcs, (run.total_pause_s * 1e6).round() as u64, run.unread.lines))
        .collect()
}

fn page(runs: &[RunReport]) -> Document {
    let mut page = Document::default();
    report(runs.to_vec()).show(&mut page);
    page
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn corpus_gives_the_expected_figures() {
    let Some(corpus) = std::env::var_os("RJVM_CORPUS") else { return eprintln!("skipped: RJVM_CORPUS is not set") };
    let folder = Path::new(&corpus).join("gc-logs");
    let table = fs::read_to_string(folder.join("expected.tsv")).unwrap();
    assert!(table.lines().count() > 40);
    for row in table.lines().skip(1) {
        let row: Vec<&str> = row.split('\t').collect();
        assert!(gclog::is_log(&folder.join(row[0])), "{}", row[0]);
        let runs = gclog::analyze(&[folder.join(row[0])], &Options::default()).unwrap();
        assert_eq!(runs.len(), if row[0].contains("restart") { 2 } else { 1 }, "{}", row[0]);
        assert_eq!(serde_json::to_value(runs[0].collector).unwrap().as_str().unwrap_or(""), row[1], "{}", row[0]);
        let sum = |figure: fn(&RunReport) -> f64| runs.iter().map(figure).sum::<f64>();
        let longest = runs.iter().map(|run| run.max_pause_s).fold(0.0, f64::max);
        let figures =
            [sum(|run| run.pauses as f64), sum(|run| run.full_gcs as f64), sum(|run| run.total_pause_s), longest];
        for (figure, expected) in figures.into_iter().zip(&row[2..6]) {
            assert!((figure - expected.parse::<f64>().unwrap()).abs() < 1.1e-6, "{}: {figure} for {expected}", row[0]);
        }
        assert_eq!(sum(|run| run.unread.lines as f64) > 0.0, row[0].contains("torn"), "{}", row[0]);
    }
}

#[test]
fn legacy_records_span_lines() {
    let runs = analyze(LEGACY);
    assert_eq!(counts(&runs), [(3, 1, 515_000, 0)]);
    let run = &runs[0];
    assert_eq!((run.collector, run.started.as_deref()), (Some(Collector::Cms), Some("2024-05-01T10:00:00.000+02:00")));
    assert_eq!(
        run.failures.iter().map(|failure| failure.kind).collect::<Vec<_>>(),
        ["promotion_failure", "concurrent_mode_failure"]
    );
    assert_eq!(
        run.series.iter().map(|sample| sample.old_after_bytes).collect::<Vec<_>>(),
        [Some(1 << 20), Some(8 << 20)]
    );
    assert_eq!(run.series[1].metaspace_bytes, Some(800 << 10));
    assert_eq!(run.promotion_bytes_per_s, Some(1048576.0 / 2.5));
    assert_eq!(run.allocation_bytes_per_s, Some((79050.0 - 3072.0) * 1024.0 / 2.5));
    assert!((run.throughput.unwrap() - (1.0 - 0.515 / 2.5)).abs() < 1e-9);
}

#[test]
fn a_log_reads_the_same_however_it_was_saved() {
    for log in [LEGACY.to_owned(), unified(0, 5)] {
        let each =
            |wrap: &dyn Fn(&str) -> String| log.lines().map(|line| wrap(line) + "\n").collect::<String>().into_bytes();
        let docker = |line: &str| {
            let json =
                serde_json::json!({"log": format!("{line}\n"), "stream": "stdout", "time": "2024-05-01T08:00:00.5Z"});
            json.to_string().replace('>', "\\u003e")
        };
        let commas: String = log.split_inclusive('.').map(|part| part.replace('.', ",")).collect();
        let forms = [
            log.replace('\n', "\r\n").into_bytes(),
            log.replace('\n', "\r").into_bytes(),
            commas.into_bytes(),
            format!("\u{feff}{log}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
            gzip(log.as_bytes()),
            each(&docker),
            each(&|line| format!("2024-05-01T08:00:00.123456789Z stdout F {line}")),
            each(&|line| format!("[pod/web-7d9/app] 2024-05-01T08:00:00.123456789Z {line}")),
            each(&|line| format!("web-1  | {line}")),
            each(&|line| format!("May 01 08:00:00 host java[812]: {line}")),
        ];
        let clean = analyze(&log);
        for (index, form) in forms.iter().enumerate() {
            let runs = analyze(form);
            assert_eq!(
                (counts(&runs), runs[0].to_s, runs[0].collector),
                (counts(&clean), clean[0].to_s, clean[0].collector),
                "form {index}"
            );
        }
    }
}

#[test]
fn any_decorators_give_the_time() {
    let decorators = [
        ["[1.500s]", "[4.500s]"],
        ["[1500ms][info ]", "[4500ms][info ]"],
        ["[1500000000ns][4711][4712]", "[4500000000ns][4711][4713]"],
        ["[1714550401500ms][4712]", "[1714550404500ms][4713]"],
        ["[2024-05-01T10:00:01.500+0200][host][gc  ]", "done[2024-05-01T10:00:04.500+0200][host][gc  ]"],
    ];
    for [first, second] in decorators {
        let runs = analyze(format!(
            "{first} GC(7) Pause Remark 9M->9M(64M) 0.000ms\n{second} GC(8) Pause Full (System.gc()) 9M->3M(64M) 1.000ms"
        ));
        assert_eq!(counts(&runs), [(2, 1, 1000, 0)], "{first}");
        assert_eq!(runs[0].to_s.unwrap() - runs[0].from_s.unwrap(), 3.0, "{first}");
    }
}

#[test]
fn records_survive_the_cuts_between_chunks() {
    let record = |index: u32| {
        let detail = "{Heap before GC\n eden space 10K, 3% used [0x00e0, 0x00f0)\n";
        format!(
            "{detail}{index}.000: [GC (Allocation Failure) \n{detail}[PSYoungGen: 900K->10K(1000K)] 990K->100K(3000K), 0.0010000 secs]\n"
        )
    };
    assert_eq!(counts(&analyze((1..=20_000).map(record).collect::<String>())), [(20_000, 0, 20_000_000, 0)]);
    let runs = analyze(unified(0, 30_000));
    assert_eq!(counts(&runs), [(30_000, 0, 60_000_000, 0)]);
    assert!(runs[0].series.len() <= 512);
}

#[test]
fn rotated_files_are_ordered_by_content() {
    let files = [
        ("gc.log", unified(10, 10)),
        ("gc.log.0", unified(20, 10)),
        ("gc.log.1", unified(0, 10)),
        ("notes.txt", "hello".into()),
    ];
    let (folder, packed) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let mut tar = tar::Builder::new(Vec::new());
    let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (name, text) in &files {
        tar.append_path_with_name(write(&folder, name, text), name).unwrap();
        for name in [name.to_string(), format!("__MACOSX/._{name}")] {
            zip.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
            zip.write_all(text.as_bytes()).unwrap();
        }
    }
    let tar = write(&packed, "logs.tgz", gzip(&tar.into_inner().unwrap()));
    let zip = write(&packed, "logs.zip", zip.finish().unwrap().into_inner());
    for path in [folder.path(), &tar, &zip] {
        assert!(gclog::is_log(path));
        let runs = gclog::analyze(&[path], &Options::default()).unwrap();
        assert_eq!((counts(&runs), runs[0].to_s), (vec![(30, 0, 60_000, 0)], Some(30.0)), "{}", path.display());
    }
    assert!(!gclog::is_log(&folder.path().join("notes.txt")));
}

#[test]
fn each_jvm_is_a_run() {
    let restarted = unified(0, 5) + &unified(0, 3) + &unified(1, 9).replace("[2.000s]", "[0.500s]");
    assert_eq!(analyze(restarted).iter().map(|run| run.pauses).collect::<Vec<_>>(), [5, 3, 9]);

    let interleaved: String = unified(0, 4).lines().map(|line| format!("web-1 | {line}\nweb-2 | {line}\n")).collect();
    assert_eq!(counts(&analyze(interleaved)), [(4, 0, 8000, 0); 2]);

    let folder = TempDir::new().unwrap();
    write(&folder, "web.log", unified(0, 5));
    write(&folder, "batch.log", unified(500, 7));
    let runs = gclog::analyze(&[folder.path()], &Options::default()).unwrap();
    assert_eq!(runs.iter().map(|run| run.pauses).collect::<Vec<_>>(), [5, 7]);
    assert!(page(&runs).text().contains("GC logs of 2 JVM runs"));
}

#[test]
fn lines_that_were_not_understood_are_shown_as_text() {
    let runs = analyze(
        unified(0, 2)
            + "[3.0s][info][gc] GC(2) Pause Young (Normal) 30M->1\n[4.000s][info][gc] GC(3) Novel \x1b[2J```\n",
    );
    assert_eq!(counts(&runs), [(2, 0, 4000, 2)]);
    for report in [page(&runs).text(), page(&runs).markdown()] {
        assert!(
            report.contains("2 GC lines")
                && report.contains("[4.000s][info][gc] GC(3) ...")
                && !report.contains('\x1b')
        );
    }
    assert!(!page(&runs).markdown().contains("2J```"));
    let whole = gzip(unified(0, 9000).as_bytes());
    let cut = analyze(&whole[..whole.len() / 2]);
    assert!(cut[0].pauses > 3000 && cut[0].unread.examples.iter().any(|line| line.contains("cut short")));
}

#[test]
fn options_set_the_window_and_the_maximum() {
    let window = |since: &str, until: &str| Options {
        since: since.parse().ok(),
        until: until.parse().ok(),
        ..Options::default()
    };
    assert_eq!(analyze_with(unified(0, 200), &window("30s", "2m")).unwrap()[0].pauses, 91);
    assert_eq!(analyze_with(LEGACY, &window("2024-05-01T10:00:02", "")).unwrap()[0].pauses, 2);
    assert_eq!(analyze_with(LEGACY, &window("", "2024-05-01T08:00:01.5Z")).unwrap()[0].pauses, 1);
    assert!(matches!(analyze_with(LEGACY, &window("1h", "")), Err(Error::EmptyWindow)));
    assert!(matches!(analyze_with(unified(0, 5), &window("2024-05-01", "")), Err(Error::NoSuchClock(_))));

    let maximum = |options| {
        analyze_with(unified(9, 60), &options).map(|runs| (runs[0].max_heap_bytes, runs[0].max_heap_source)).unwrap()
    };
    assert_eq!(maximum(Options::default()), (Some(64 << 20), Some(MaxHeapSource::LargestCapacity)));
    assert_eq!(
        maximum(Options { max_heap: Some(1 << 30), ..Options::default() }),
        (Some(1 << 30), Some(MaxHeapSource::Option))
    );
}

#[test]
fn a_steady_log_that_just_ends_points_outside_the_heap() {
    let ended = &analyze(unified(0, 100))[0];
    assert_eq!(
        (ended.verdict, ended.old_gen.steady_bytes, ended.suggested_max_heap_bytes),
        (Verdict::Steady, Some(10 << 20), Some(32 << 20))
    );
    let advice = |log: String| worded(analyze(log))["gc"][0]["advice"].as_str().unwrap().to_owned();
    assert!(advice(unified(0, 100)).contains("native memory") && advice(unified(0, 100)).contains("container"));
    assert!(!advice(unified(0, 100) + "[101.0s][info][gc,heap,exit] Heap\n").contains("native memory"));
}

#[test]
fn a_leak_has_a_rate_a_beginning_and_an_end() {
    // Level at 100 MB for 1000 s, then 1 MB more every 10 s: 800 MB of the 1000 are left when the log ends.
    let line = |id: u32| {
        format!(
            "[{}s] GC({id}) Pause Full (Ergonomics) {}M->{}M(1000M) 9.0ms\n",
            id * 20,
            500 + id.max(50) * 2,
            id.max(50) * 2
        )
    };
    let trend = &analyze((1..=100).map(line).collect::<String>())[0].old_gen;
    assert_eq!(trend.verdict, Verdict::Leak);
    assert!((trend.growth_bytes_per_s.unwrap() / 104_857.6 - 1.0).abs() < 0.02, "{trend:?}");
    assert!((950.0..1150.0).contains(&trend.growth_began_s.unwrap()));
    let [soonest, latest] = trend.exhaustion_s.unwrap();
    assert!((6500.0..8000.0).contains(&soonest) && (7950.0..8500.0).contains(&latest), "{soonest} {latest}");
}

#[test]
fn a_small_rise_in_a_large_heap_is_not_called_steady() {
    let line = |id: u32| format!("[{id}s] GC({id}) Pause Full (Ergonomics) 50M->{}M(64M) 9.0ms\n", 10 + id);
    let log: String = (1..=8).map(line).collect();
    let verdict = |max_heap| analyze_with(&log, &Options { max_heap, ..Options::default() }).unwrap()[0].verdict;
    assert_eq!([verdict(None), verdict(Some(8 << 30))], [Verdict::Leak, Verdict::Inconclusive]);
}

#[test]
fn metaspace_is_judged_too() {
    let record = |at: u32| {
        format!(
            "{at}.000: [Full GC [PSOldGen: 9000K->5000K(90000K)] 50000K->5000K(99000K), [Metaspace: {0}K->{0}K(1056768K)], 0.1 secs]\n",
            at * 2000
        )
    };
    let run = &analyze((10..50).map(record).collect::<String>())[0];
    assert_eq!((run.verdict, run.old_gen.verdict), (Verdict::Leak, Verdict::Steady));
    assert!(worded(vec![run.clone()])["gc"][0]["evidence"].as_str().unwrap().starts_with("Metaspace grew"));
}

#[test]
fn events_are_written_as_csv() {
    let folder = TempDir::new().unwrap();
    let log = write(&folder, "gc.log", unified(0, 1) + "[2.5s] GC(1) Pause Full (=G1+G1, GC) 2M->1M(4M) 1.5ms\n");
    let events = folder.path().join("events.csv");
    for _ in 0..2 {
        gclog::analyze(&[&log], &Options { events: Some(events.clone()), ..Options::default() }).unwrap();
    }
    let text = fs::read_to_string(events).unwrap();
    let rows: Vec<&str> = text.lines().collect();
    assert!(rows[0].starts_with("run,gc_id,uptime_s,date,kind,cause,pause,duration_s,heap_before,"));
    assert_eq!(
        rows[1..],
        [
            "1,0,1.0,,young,G1 Evacuation Pause,true,0.002,31457280,10485760,67108864,,,,,,,,,",
            "1,1,2.5,,full,\"'=G1+G1, GC\",true,0.0015,2097152,1048576,4194304,,,,,,,,,",
        ]
    );
    let onto_input = gclog::analyze(&[&log], &Options { events: Some(log.clone()), ..Options::default() });
    assert!(matches!(onto_input, Err(Error::OverwritesInput(_))));
}

#[test]
fn damaged_logs_give_a_report_or_an_error() {
    assert!(matches!(analyze_with("", &Options::default()), Err(Error::NoRecords(_))));
    assert!(matches!(
        analyze_with("<af type=\"nursery\">", &Options::default()),
        Err(Error::Unsupported { lines: 1, .. })
    ));
    let full = |id: u32| {
        format!(
            "[{id}.0s] GC({id}) Tenured: 9K(9K)->{id}K(9K)\n[{id}.0s] GC({id}) Pause Full (x) 60M->{id}M(64M) 1.0ms\n"
        )
    };
    let log = LEGACY.to_owned() + &unified(0, 5) + &(5..30).map(full).collect::<String>();
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..400 {
        let mut bytes = log.clone().into_bytes();
        for _ in 0..random.usize(1..40) {
            let at = random.usize(..bytes.len() - 8);
            let patch: &[u8] = random.choice([&b""[..], b"9999999", b"0", b"[", b"]", b"\n", b"\xff", b"("]).unwrap();
            bytes.splice(at..at + random.usize(..4), patch.iter().copied());
        }
        let runs = analyze(bytes);
        assert!(page(&runs).text().contains("Verdict") && page(&runs).markdown().contains("Verdict"));
    }
}
