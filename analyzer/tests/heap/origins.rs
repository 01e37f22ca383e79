//! Sites and births, on dumps whose allocations are known by construction.

use std::ops::Range;

use rjvm_hprof::RootKind;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::dumps::{Body, Dump};
use crate::{json, list, run, text};

const COPY: &str = "java/util/Arrays::copyOf:3537";
const SAMPLING: u64 = 16 << 10;

/// An array of `count` arrays that take 1 KiB each, born evenly in `seconds`. The JDK makes them for `line`.
pub fn born(dump: &mut Dump, line: &str, count: u64, seconds: Range<u64>) -> u64 {
    dump.sampling_every(SAMPLING);
    let items = (0..count).map(|number| {
        let second = seconds.start + number * (seconds.end - seconds.start) / count;
        dump.allocate(&[COPY, line, "Main::main:3"], second, number % 16 == 0);
        dump.add(Body::Bytes(vec![0; 1008]))
    });
    let items = items.collect();
    dump.add(Body::Array(items))
}

pub fn held(dump: &mut Dump, class: &str, count: u64, seconds: Range<u64>) {
    let array = born(dump, &format!("{class}::add:7"), count, seconds);
    let list = dump.class("java/util/AbstractCollection", dump.object, &["items"]);
    let list = dump.add(Body::Instance(list, vec![array]));
    dump.class(class, dump.object, &[]);
    dump.hold("all", list);
}

/// A thread that ran out of memory with `local` in hand.
pub fn failing(dump: &mut Dump, local: u64) {
    let class = dump.class("java/lang/Thread", dump.object, &[]);
    let thread = dump.add(Body::Instance(class, Vec::new()));
    let trace = dump.stack(&["java/lang/OutOfMemoryError::<init>:48", "Export::rows:9", "Main::main:3"]);
    dump.roots.push((thread, RootKind::Thread { thread: 1, trace }));
    dump.roots.push((local, RootKind::JavaFrame { thread: 1, frame: 1 }));
}

pub fn saved(dump: &Dump) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    dump.save(&folder.path().join("a.hprof"));
    folder
}

fn lines(sites: &Value) -> Vec<(String, u64)> {
    let line = |site: &Value| format!("{}:{}", site["frames"][0]["class"].as_str().unwrap(), site["frames"][0]["line"]);
    list(sites).iter().map(|site| (line(site), site["bytes"].as_u64().unwrap())).collect()
}

fn patterns(report: &Value) -> Value {
    list(&report["suspects"]).iter().map(|suspect| json!([suspect["holder"], suspect["age"]["pattern"]])).collect()
}

#[test]
fn samples_share_a_frame_of_the_jdk_fairly_among_the_lines_that_called_it() {
    let (mut dump, mut random, mut items) = (Dump::new(), fastrand::Rng::with_seed(1), Vec::new());
    dump.sampling_every(SAMPLING);
    // Every large array is sampled and one small one in 128, yet the small ones take twice as much.
    for (line, size, count) in [("Shop::small:1", 128, 65_536), ("Shop::large:2", 256 << 10, 16)] {
        for _ in 0..count {
            let is_sampled = random.f64() > (-(size as f64) / SAMPLING as f64).exp();
            dump.allocate(&[COPY, line, "Main::main:3"], random.u64(0..64), is_sampled);
            items.push(dump.add(Body::Bytes(vec![0; size - 16])));
        }
    }
    dump.allocate(&["Shop::<clinit>:3"], 0, false);
    let array = dump.add(Body::Array(items));
    dump.class("Shop", dump.object, &[]);
    dump.hold("all", array);
    // Garbage counts for nothing, sampled or not.
    born(&mut dump, "Other::add:4", 5000, 0..64);

    let folder = saved(&dump);
    let (sites, suspect) =
        (json(folder.path(), &["sites", "a.hprof"]), json(folder.path(), &["a.hprof"])["suspects"][0].take());
    assert_eq!(sites["sites"], suspect["allocated_at"]);
    let [(small, more), (large, less), (own, exact)] = &lines(&sites["sites"])[..] else { panic!("{sites:#}") };
    assert_eq!([small, large, own], ["Shop:1", "Shop:2", "Shop:3"]);
    assert_eq!((more + less, *exact), (12 << 20, 16 + 4 * 65_552));
    assert!(less.abs_diff(4 << 20) < 400 << 10, "{less}");
    let first = &sites["sites"][0];
    assert_eq!(
        json!([
            first["inside"]["method"],
            first["frames"][1]["method"],
            first["estimated"],
            sites["sites"][2]["estimated"]
        ]),
        json!(["copyOf", "main", true, false])
    );
    let births = list(&suspect["births"]).iter().map(|birth| birth["bytes"].as_u64().unwrap());
    assert_eq!((births.len(), births.sum()), (64, more + less + exact));
}

#[test]
fn a_suspect_never_borrows_the_line_of_another() {
    let mut dump = Dump::new();
    held(&mut dump, "Sampled", 6000, 0..64);
    dump.allocate(&[COPY], 63, false);
    dump.pile("Unsampled", "all", 6000);
    let report = json(saved(&dump).path(), &["a.hprof"]);
    let site =
        |holder: &str| &list(&report["suspects"]).iter().find(|s| s["holder"] == holder).unwrap()["allocated_at"][0];
    assert_eq!(site("Sampled.all")["frames"][0]["class"], "Sampled");
    assert_eq!(
        json!([site("Unsampled.all")["frames"][0]["method"], site("Unsampled.all")["caller_unknown"]]),
        json!(["copyOf", true])
    );
}

#[test]
fn a_small_leak_ranks_above_a_request_and_that_above_a_cache() {
    let mut dump = Dump::new();
    held(&mut dump, "Cache", 20_000, 1..3);
    held(&mut dump, "Leak", 1500, 4..64);
    // What only turns over is no suspect while it is small.
    held(&mut dump, "Sessions", 1500, 50..64);
    let rows = born(&mut dump, "Export::rows:9", 12_000, 62..64);
    failing(&mut dump, rows);
    let folder = saved(&dump);
    let report = json(folder.path(), &["a.hprof"]);
    assert_eq!(patterns(&report), json!([["Leak.all", "growing"], [null, "burst"], ["Cache.all", "filled_once"]]));
    assert_eq!(json!([report["verdict"]["kind"], report["verdict"]["holder"]]), json!(["leak", "Leak.all"]));
    assert!((report["verdict"]["growth_bytes_per_s"].as_f64().unwrap() / (1500.0 * 1024.0 / 60.0) - 1.0).abs() < 0.05);
    for format in ["text", "markdown", "html"] {
        let page = text(folder.path(), &["a.hprof", "--format", format]);
        assert!(
            page.contains("Leak.add(Unknown Source), in java.util.Arrays.copyOf") && page.contains("by time of birth")
        );
        assert!(!page.contains("rjava.Allocation"));
    }
    text(folder.path(), &["redact", "a.hprof", "-o", "redacted.hprof"]);
    assert_eq!(crate::diagnosis(&json(folder.path(), &["redacted.hprof"])), crate::diagnosis(&report));
}

#[test]
fn one_dump_tells_the_three_apart() {
    for (seconds, out_of_memory, pattern, verdict) in [
        (1..64, false, "growing", "leak"),
        (30..64, false, "growing", "leak"),
        (1..6, false, "filled_once", "no_leak"),
        (30..33, false, "filled_once", "no_leak"),
        (1..6, true, "filled_once", "heap_too_small"),
        (61..64, true, "burst", "leak"),
        (61..64, false, "burst", "undecided"),
    ] {
        let mut dump = Dump::new();
        held(&mut dump, "Shop", 5000, seconds.clone());
        let local = born(&mut dump, "Export::rows:9", 4, 63..64);
        if out_of_memory {
            failing(&mut dump, local);
        }
        let folder = saved(&dump);
        let report = json(folder.path(), &["a.hprof"]);
        assert_eq!(
            (patterns(&report), &report["verdict"]["kind"]),
            (json!([["Shop.all", pattern]]), &verdict.into()),
            "{seconds:?}"
        );
        assert_eq!(run(folder.path(), &["a.hprof", "--fail-on-leak"]).status.code(), Some((verdict == "leak").into()));
    }
}

#[test]
fn the_history_tells_a_cache_that_replaces_its_entries_from_a_leak() {
    // Each holds 5 MB that were born in the last 40 seconds.
    let replaced = |line| (line, (0..64).map(|second: u64| (5 << 20) / 40 * (64 - second).min(40)).collect::<Vec<_>>());
    for ((line, bytes), verdict) in [(replaced("Shop::add:7"), "no_leak"), (replaced("Other::add:7"), "leak")] {
        let mut dump = Dump::new();
        held(&mut dump, "Shop", 5120, 24..64);
        held(&mut dump, "Other", 64, 60..64);
        dump.lost(&[COPY, line], bytes);
        assert_eq!(json(saved(&dump).path(), &["a.hprof"])["verdict"]["kind"], verdict, "{line}");
    }
}

#[test]
fn most_of_it_is_claimed_only_where_it_is() {
    let mut dump = Dump::new();
    let parts: Vec<u64> = (1..=4).map(|line| born(&mut dump, &format!("Shop::add:{line}"), 1600, 0..64)).collect();
    let items = dump.objects.extract_if(.., |object| parts.contains(&object.0));
    let items = items.flat_map(|(_, part)| if let Body::Array(items) = part { items } else { Vec::new() }).collect();
    let array = dump.add(Body::Array(items));
    dump.class("Shop", dump.object, &[]);
    dump.hold("all", array);
    let report = json(saved(&dump).path(), &["a.hprof"]);
    assert!(report["conclusion"].as_str().unwrap().contains("No one line allocated most of it: the first, with 25%"));
}

#[test]
fn a_leak_that_slows_in_a_full_heap_is_no_cache() {
    let mut dump = Dump::new();
    let parts = [born(&mut dump, "Shop::add:7", 5000, 0..20), born(&mut dump, "Shop::add:7", 50, 20..64)];
    let is_part = |object: &mut (u64, Body)| parts.contains(&object.0);
    let items = dump
        .objects
        .extract_if(.., is_part)
        .flat_map(|(_, part)| if let Body::Array(items) = part { items } else { Vec::new() });
    let items = items.collect();
    let array = dump.add(Body::Array(items));
    dump.class("Shop", dump.object, &[]);
    dump.hold("all", array);
    failing(&mut dump, array);
    assert_eq!(patterns(&json(saved(&dump).path(), &["a.hprof"])), json!([["Shop.all", "growing"]]));
}

#[test]
fn a_leak_that_stalls_while_the_collector_thrashes_is_no_cache() {
    let mut dump = Dump::new();
    let array = born(&mut dump, "Export::rows:8", 5000, 0..10);
    dump.class("Shop", dump.object, &[]);
    dump.hold("all", array);
    let local = born(&mut dump, "Log::error:1", 4, 63..64);
    failing(&mut dump, local);
    assert_eq!(patterns(&json(saved(&dump).path(), &["a.hprof"])), json!([["Shop.all", "growing"]]));
}

#[test]
fn sql_and_the_export_carry_site_and_birth() {
    let mut dump = Dump::new();
    held(&mut dump, "Shop", 64, 10..12);
    let folder = saved(&dump);
    let query = "SELECT json_group_array(json_array(birth_s, frame, application_frame, objects)) AS found FROM (
        SELECT birth_s, frame, application_frame, count(*) AS objects FROM objects JOIN sites s ON s.id = site_id
        WHERE shallow_bytes = 1024 GROUP BY birth_s, site_id ORDER BY 1, 4)";
    let (jdk, own) = ("java.util.Arrays.copyOf(Unknown Source)", "Shop.add(Unknown Source)");
    let expected =
        json!([[10.0, jdk, own, 2], [10.0, jdk, null, 30], [11.0, jdk, own, 2], [11.0, jdk, null, 30]]).to_string();
    assert_eq!(json(folder.path(), &["sql", "a.hprof", query])["rows"][0]["found"], expected);
    text(folder.path(), &["export", "a.hprof", "-o", "a.sqlite"]);
    let exported = rusqlite::Connection::open(folder.path().join("a.sqlite")).unwrap();
    assert_eq!(exported.query_row(query, [], |row| row.get::<_, String>(0)).unwrap(), expected);
    let object = json(folder.path(), &["object", "a.hprof", &format!("0x{:x}", dump.objects[0].0)]);
    assert_eq!((&object["born_s"], list(&object["allocated_at"]).len()), (&json!([10.0, 11.0]), 3));
}
