//! One conclusion from a dump and its log.

use std::fs;

use serde_json::{Value, json};

use crate::dumps::{Body, Dump};
use crate::origins::{born, failing, held, saved};
use crate::{json, list, run, text};

/// When every made-up dump is taken.
const DUMPED: i64 = 1_700_000_000;

/// A minute of full collections in a heap of 64 MB, with dates if the JVM's start is given, in seconds after the dump.
pub fn log(start: Option<i64>, live_kib: impl Fn(i64) -> i64) -> String {
    let line = |second: i64, tags: &str, message: String| {
        let date = start.map(|start| jiff::Timestamp::from_second(DUMPED + start + second).unwrap());
        format!("{}[{second}.000s][info][{tags}] {message}\n", date.map_or(String::new(), |date| format!("[{date}]")))
    };
    let pause = |second| {
        let live = live_kib(second);
        let sizes = format!("{}K->{live}K(65536K)", (live + 30_000).min(65_536));
        line(second, "gc", format!("GC({second}) Pause Full (Allocation Failure) {sizes} 20.000ms"))
    };
    let lines = [line(0, "gc", "Using Serial".into()), line(0, "gc,init", "Heap Max Capacity: 64M".into())];
    lines.into_iter().chain((1..=60).map(pause)).chain([line(70, "gc,heap,exit", "Heap".into())]).collect()
}

pub fn leaking(second: i64) -> i64 {
    1000 + 100 * second
}

fn report(dump: &Dump, log: &str) -> Value {
    let folder = saved(dump);
    fs::write(folder.path().join("gc.log"), log).unwrap();
    json(folder.path(), &["a.hprof", "gc.log"])
}

fn pile(kib: usize) -> Dump {
    let mut dump = Dump::new();
    dump.pile("Shop", "orders", kib);
    dump
}

fn assert_says(report: &Value, start: &str, words: &str) {
    let conclusion = report["conclusion"].as_str().unwrap();
    assert!(conclusion.starts_with(start) && conclusion.contains(words), "{conclusion}");
}

#[test]
fn the_dump_is_matched_to_its_run_by_time() {
    let runs = [log(Some(-9000), |_| 6000), log(Some(-62), leaking), log(Some(100), |_| 6000)];
    let found = report(&pile(6000), &runs.concat());
    let verdict = &found["verdict"];
    assert_eq!(
        json!([verdict["kind"], verdict["holder"], verdict["run"], verdict["matched_by"], verdict["explained"]]),
        json!(["leak", "Shop.orders", 2, "time", 1.0])
    );
    assert_eq!(verdict["growth_bytes_per_s"].as_f64().unwrap().round(), 102_400.0);
    assert_says(&found, "A leak in Shop.orders", "at 5.9 MB/min");
    assert_says(&found, "A leak", "large enough to explain");

    let found = report(&pile(6000), &[&*runs[0], &runs[2]].concat());
    assert_eq!(found["verdict"]["run"], Value::Null);
    assert_says(&found, "Undecided", "not taken in any run");
    assert_says(&found, "Undecided", "under load: `rjvm-analyze watch PID --dump`");
}

#[test]
fn of_jvms_side_by_side_rjavas_uptime_finds_the_one() {
    let mut dump = Dump::new();
    held(&mut dump, "Shop", 6000, 1..64);
    let runs = [log(Some(-67), leaking), log(Some(-64), leaking), log(Some(-61), leaking)];
    assert_eq!(report(&dump, &runs.concat())["verdict"]["run"], 2);
}

#[test]
fn a_log_with_no_dates_is_matched_by_size() {
    let found = report(&pile(6000), &[log(None, leaking), log(None, |_| 20_000)].concat());
    assert_eq!(json!([found["verdict"]["run"], found["verdict"]["matched_by"]]), json!([1, "size"]));
    assert_says(&found, "A leak", "no dates");
}

#[test]
fn each_pair_has_one_conclusion() {
    let mut request = Dump::new();
    let rows = born(&mut request, "Export::rows:9", 6000, 62..64);
    failing(&mut request, rows);
    let mut diffuse = pile(6000);
    for number in 0..24 {
        let table = diffuse.add(Body::Bytes(vec![0; 1 << 20]));
        diffuse.hold(&format!("table{number}"), table);
    }
    for (dump, log, kind, start, words) in [
        (pile(30_000), log(None, |second| 1000 + 500 * second), "leak", "A leak in Shop.orders", "large enough"),
        (pile(6000), log(None, |_| 6000), "no_leak", "No leak", "-Xmx"),
        (pile(60_000), log(None, |_| 63_000), "heap_too_small", "The heap is too small", "Raise the maximum heap"),
        (
            diffuse,
            log(None, |second| 1000 + 500 * second),
            "leak",
            "A leak whose holder this dump doesn't show",
            "grew from",
        ),
        (request, log(None, |_| 6000), "spike", "A spike, not a leak", "level"),
    ] {
        let found = report(&dump, &log);
        assert_eq!(found["verdict"]["kind"], kind, "{}", found["conclusion"]);
        assert_says(&found, start, words);
    }
}

#[test]
fn another_jvms_log_decides_nothing() {
    let mut dump = pile(50_000);
    let local = dump.add(Body::Bytes(Vec::new()));
    failing(&mut dump, local);
    let found = report(&dump, &log(None, |_| 5000));
    assert_eq!(json!([found["verdict"]["kind"], found["verdict"]["run"]]), json!(["leak", null]));
    assert_says(&found, "A leak in Shop.orders", "doesn't fit");
}

#[test]
fn a_dump_from_before_the_rise_is_said_to_be_too_early() {
    let found = report(&pile(6000), &log(Some(-10), |second| 6000 + 1000 * (second - 30).max(0)));
    assert_says(&found, "A leak whose holder this dump doesn't show", "too early to show what grew");
}

#[test]
fn a_leak_in_another_run_is_in_the_first_paragraph() {
    let found = report(&pile(6000), &[log(Some(-9000), leaking), log(Some(-62), |_| 6000)].concat());
    assert_says(&found, "No leak", "Apart from this dump, run 1 of the GC log shows a leak.");
}

#[test]
fn a_dump_at_the_error_is_not_to_be_compared_with_a_later_runs() {
    let mut dump = Dump::new();
    for class in ["Shop", "Stock", "Mail", "Search", "Prices", "Users", "Audit", "Taxes"] {
        dump.pile(class, "rows", 3000);
    }
    let local = dump.add(Body::Bytes(Vec::new()));
    failing(&mut dump, local);
    assert_says(
        &json(saved(&dump).path(), &["a.hprof"]),
        "Undecided",
        "has warmed up: `rjvm-analyze watch PID --dump`",
    );
}

#[test]
fn an_accepted_holder_explains_the_logs_growth_too() {
    let folder = saved(&pile(6000));
    fs::write(folder.path().join("gc.log"), log(None, leaking)).unwrap();
    let status =
        |more: &[&str]| run(folder.path(), &[&["a.hprof", "gc.log", "--fail-on-leak"], more].concat()).status.code();
    assert_eq!([status(&[]), status(&["--accept", "Shop.orders"])], [Some(1), Some(0)]);
}

#[test]
fn growing_sites_name_a_leak_with_no_dump() {
    let site = |second: u32, rank: u32, method: &str| {
        format!(
            "[{second}.000s][info][sites] GC({second}) Growing site {rank}: +3000K in 30,500s, 6000K live in 41 objects, \
             at com.acme.Cart.{method}(Cart.java:42)\r\n"
        )
    };
    let sites = [
        site(59, 1, "old"),
        site(60, 1, "add"),
        site(60, 2, "<init>\x1b"),
        site(61, 1, "trifle").replace("+3000K", "+3K"),
    ]
    .concat();
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("gc.log"), log(None, leaking) + &sites).unwrap();
    let found = json(folder.path(), &["gc.log"]);
    assert_says(&found, "The GC log shows a leak", "allocated at com.acme.Cart.add(Cart.java:42).");
    let (run, frame) = (&found["gc"][0], "com.acme.Cart.add(Cart.java:42)");
    assert_eq!((list(&run["growing_sites"]).len(), &run["unread"]["lines"]), (2, &0.into()));
    assert_eq!(
        run["growing_sites"][0],
        json!({"frame": frame, "growth_bytes": 3_072_000, "over_s": 30.5, "uptime_s": 60.0, "live_bytes": 6_144_000, "objects": 41})
    );
    let earlier = json(folder.path(), &["gc.log", "--until", "59s"]);
    assert_eq!(earlier["gc"][0]["growing_sites"][0]["frame"], "com.acme.Cart.old(Cart.java:42)");
    assert!(!text(folder.path(), &["gc.log"]).contains('\x1b'));
    assert!(
        text(folder.path(), &["gc.log", "--format", "html"])
            .contains(">com.acme.Cart.&lt;init&gt;\\u{1b}(Cart.java:42)</td>")
    );
}
