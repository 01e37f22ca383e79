//! Every command keeps to `--max-memory`, and takes no quadratic time, on heaps that are large in unusual ways.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use rjvm_hprof::RootKind;

use crate::dumps::{Body, Dump};
use crate::origins::saved;
use crate::{ANALYZER, json, jvms, list, refusal};

const LEAST_MB: u64 = 48;
/// Any of the commands here takes a second or two, and took minutes while it was quadratic.
const CPU_SECONDS: u32 = 30;
const REFERRERS: &str = "SELECT count(*) AS n FROM objects o CROSS JOIN refs r ON r.target = o.id WHERE r.field = '[]'";

/// What the command prints, and the most memory in MB that it was seen to have with no file behind it.
fn watched(folder: &Path, arguments: &[&str]) -> (Vec<u8>, u64) {
    let script = format!("ulimit -t {CPU_SECONDS}; exec \"$0\" \"$@\" > printed");
    let mut process =
        Command::new("bash").args(["-c", &script, ANALYZER]).args(arguments).current_dir(folder).spawn().unwrap();
    let mut most_kib = 0;
    let status = loop {
        let facts = std::fs::read_to_string(format!("/proc/{}/status", process.id())).unwrap();
        let kib = facts.split_whitespace().skip_while(|&word| word != "RssAnon:").nth(1);
        most_kib = most_kib.max(kib.map_or(0, |kib| kib.parse().unwrap()));
        if let Some(status) = process.try_wait().unwrap() {
            break status;
        }
        std::thread::sleep(Duration::from_millis(2));
    };
    assert!(status.success(), "{arguments:?}: {status}");
    (std::fs::read(folder.join("printed")).unwrap(), most_kib >> 10)
}

/// Runs each command with no limit and with the least, which the first command must need more than.
fn keep_to_the_limit(folder: &Path, commands: &[&[&str]]) {
    let limit = format!("{LEAST_MB}m");
    let run_all = |options: &[&str]| {
        let _ = std::fs::remove_file(folder.join("a.hprof.db"));
        commands.iter().map(|command| watched(folder, &[command, options].concat())).collect::<Vec<_>>()
    };
    let (free, limited) = (run_all(&[]), run_all(&["--max-memory", &limit]));
    assert!(free.iter().any(|&(_, megabytes)| megabytes > LEAST_MB), "the dump is too small to show anything");
    for ((command, (expected, _)), (printed, megabytes)) in commands.iter().zip(free).zip(limited) {
        assert!(megabytes < LEAST_MB, "{command:?} took {megabytes} MB");
        assert!(printed == expected, "{command:?} gives another answer when it spills");
    }
}

fn threads(count: u32, depth: u32) -> Dump {
    let mut dump = Dump::new();
    let (class, trace) =
        (dump.class("java/lang/Thread", dump.object, &["name"]), dump.stack(&vec!["Job::run:7"; depth as usize]));
    for thread in 1..=count {
        let object = dump.add(Body::Instance(class, vec![0]));
        dump.roots.push((object, RootKind::Thread { thread, trace }));
        for frame in 0..depth {
            let local = dump.add(Body::Bytes(Vec::new()));
            dump.roots.push((local, RootKind::JavaFrame { thread, frame }));
        }
    }
    dump
}

#[test]
fn a_limit_that_cannot_be_kept_is_refused_with_the_least_that_can() {
    let folder = saved(&Dump::new());
    assert!(refusal(folder.path(), &["a.hprof", "--max-memory", "47m"]).contains(&format!("limit is {LEAST_MB}m")));
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
}

#[test]
fn ten_thousand_threads_keep_to_the_limit() {
    let folder = saved(&threads(10_000, 20));
    keep_to_the_limit(folder.path(), &[&["a.hprof"], &["threads", "a.hprof", "--top", "0"]]);
}

#[test]
fn many_classes_keep_to_the_limit() {
    let mut dump = Dump::new();
    let loader_class = dump.class("java/lang/ClassLoader", dump.object, &["parent"]);
    let (loader, mut all) = (dump.add(Body::Instance(loader_class, vec![0])), Vec::new());
    for number in 0..100_000 {
        let class = dump.class(&format!("generated/Proxy{number}"), dump.object, &["target"]);
        dump.classes.last_mut().unwrap().1.loader = loader;
        all.push(dump.add(Body::Instance(class, vec![0])));
    }
    let array = dump.add(Body::Array(all));
    dump.roots.push((array, RootKind::Monitor));
    let commands: [&[&str]; 5] = [
        &["a.hprof"],
        &["histogram", "a.hprof", "--top", "0"],
        &["histogram", "a.hprof", "--shallow"],
        &["waste", "a.hprof"],
        &["redact", "a.hprof", "-o", "b.hprof"],
    ];
    keep_to_the_limit(saved(&dump).path(), &commands);
}

#[test]
fn many_references_and_large_queries_keep_to_the_limit() {
    let mut dump = Dump::new();
    let arrays: Vec<u64> = (0..2500).map(|_| dump.address()).collect();
    dump.objects.extend(arrays.iter().map(|&array| (array, Body::Array(arrays.clone()))));
    dump.hold("first", arrays[0]);
    let long_text = "SELECT length(group_concat(printf('%40000d', id))) FROM objects";
    keep_to_the_limit(saved(&dump).path(), &[&["a.hprof"], &["histogram", "a.hprof"], &["sql", "a.hprof", long_text]]);
}

fn in_time(folder: &Path, command: &[&str]) -> serde_json::Value {
    serde_json::from_slice(&watched(folder, &[command, &["--format", "json"]].concat()).0).unwrap()
}

#[test]
fn a_deep_stack_takes_linear_time() {
    let folder = saved(&threads(1, 300_000));
    in_time(folder.path(), &["a.hprof"]);
    in_time(folder.path(), &["paths", "a.hprof", "byte[]"]);
    let query = "SELECT count(*) AS n FROM roots WHERE frame LIKE 'Job.run%' AND path(object_id) = 'byte[]'";
    assert_eq!(in_time(folder.path(), &["sql", "a.hprof", query])["rows"][0]["n"], 300_000);
}

#[test]
fn an_array_that_many_lists_share_takes_linear_time() {
    let mut dump = Dump::new();
    let collection = dump.class("java/util/AbstractCollection", dump.object, &[]);
    let view = dump.class("java/util/Arrays$ArrayList", collection, &["a"]);
    let elements = (0..150_000).map(|_| dump.add(Body::Instance(dump.object, Vec::new()))).collect();
    let shared = dump.add(Body::Array(elements));
    let lists = (0..150_000).map(|_| dump.add(Body::Instance(view, vec![shared]))).collect();
    let all = dump.add(Body::Array(lists));
    dump.hold("all", all);
    let folder = saved(&dump);
    assert!(list(&in_time(folder.path(), &["waste", "a.hprof"])["findings"]).is_empty());
    assert_eq!(in_time(folder.path(), &["sql", "a.hprof", REFERRERS])["rows"][0]["n"], 300_000);
    let sizes = "SELECT sum(size(id)) AS n FROM objects WHERE class_name(id) LIKE '%ArrayList'";
    assert_eq!(in_time(folder.path(), &["sql", "a.hprof", sizes])["rows"][0]["n"], 150_000_u64 * 150_000);
    assert_eq!(json(folder.path(), &["a.hprof"])["heap"]["truncated"], false);
}

#[test]
fn a_huge_text_is_not_read_for_its_length() {
    const LENGTH: usize = 40 << 20;
    let mut dump = Dump::new();
    let class = dump.class("java/lang/String", dump.object, &["value"]);
    let characters = dump.add(Body::Bytes(vec![b'x'; LENGTH]));
    let text = dump.add(Body::Instance(class, vec![characters]));
    dump.hold("log", text);
    let folder = saved(&dump);
    let (printed, megabytes) =
        watched(folder.path(), &["object", "a.hprof", &format!("{text:#x}"), "--format", "json"]);
    assert_eq!(serde_json::from_slice::<serde_json::Value>(&printed).unwrap()["size"], LENGTH);
    assert!(megabytes < LEAST_MB, "it took {megabytes} MB");
}

#[test]
fn the_sizes_of_many_views_take_linear_time() {
    const VIEWS: u64 = 60_000;
    let folder = tempfile::tempdir().unwrap();
    jvms::output(Path::new("java"), folder.path(), &["Views", "a.hprof", &VIEWS.to_string()]);
    let sizes = "SELECT sum(size(target)) AS n FROM refs \
        WHERE source = (SELECT field(field(id, 'VIEWS'), 'elementData') FROM classes WHERE name = 'Views')";
    assert_eq!(in_time(folder.path(), &["sql", "a.hprof", sizes])["rows"][0]["n"], VIEWS * (VIEWS - 1) + VIEWS * VIEWS);
}

#[test]
fn a_chain_of_many_classes_takes_linear_time() {
    const CLASSES: u64 = 150_000;
    let mut dump = Dump::new();
    let link = |number| dump.class(&format!("Link{number}"), dump.object, &["next", "shared"]);
    let classes: Vec<u64> = (0..CLASSES).map(link).collect();
    let (shared, mut first) = (dump.add(Body::Bytes(Vec::new())), 0);
    for &class in classes.iter().chain(&classes) {
        first = dump.add(Body::Instance(class, vec![first, shared]));
    }
    dump.roots.extend([(first, RootKind::Monitor), (shared, RootKind::Monitor)]);
    let histogram = in_time(saved(&dump).path(), &["histogram", "a.hprof", "--filter", "Link", "--top", "0"]);
    assert_eq!(histogram["rows"], CLASSES);
    for row in list(&histogram["classes"]) {
        // The first of its two objects retains all that follow.
        let number: u64 = row["class"].as_str().unwrap()["Link".len()..].parse().unwrap();
        assert_eq!(row["retained_bytes"], row["shallow_bytes"].as_u64().unwrap() / 2 * (CLASSES + number + 1));
    }
}
