//! GC logs by their phases, on made-up logs whose live data is known by construction.

use std::fs;

use serde_json::{Value, json};

use crate::{json, list, run};

/// A full collection of Parallel's in a heap of 1000 MB, after `garbage` megabytes were allocated.
pub fn full(second: f64, live: f64, garbage: f64, pause_s: f64) -> String {
    let (before, after) = (((live + garbage) * 1024.0) as u64, (live * 1024.0) as u64);
    format!(
        "{second:.3}: [Full GC (Ergonomics) [ParOldGen: {before}K->{after}K(990000K)] {before}K->{after}K(1024000K), {pause_s:.3} secs]\n"
    )
}

/// `count` collections, `every` seconds apart, from `start` on.
pub fn phase(start: f64, every: f64, count: u32, live: impl Fn(f64) -> f64, garbage: f64) -> String {
    (1..=count).map(f64::from).map(|n| full(start + every * n, live(n), garbage, 0.2)).collect()
}

fn report(files: &[(&str, &str)]) -> Value {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, text)| fs::write(folder.path().join(name), text).unwrap());
    let names: Vec<&str> = files.iter().map(|file| file.0).collect();
    let report = json(folder.path(), &names);
    let leaks = report["verdict"]["kind"] == "leak" || list(&report["gc"]).iter().any(|run| run["verdict"] == "leak");
    assert_eq!(run(folder.path(), &[&names[..], &["--fail-on-leak"]].concat()).status.code(), Some(leaks.into()));
    assert_eq!(report["suspects"], json!([]));
    report
}

#[track_caller]
fn check(log: &str, kind: &str, verdict: &str, words: &str) -> Value {
    let report = report(&[("gc.log", log)]);
    let conclusion = report["conclusion"].as_str().unwrap();
    let found = json!([report["verdict"]["kind"], report["gc"][0]["verdict"], list(&report["gc"]).len()]);
    assert!(found == json!([kind, verdict, 1]) && conclusion.contains(words), "{found} {conclusion}");
    report
}

fn rate_mb(report: &Value) -> f64 {
    report["verdict"]["growth_bytes_per_s"].as_f64().unwrap() / 1048576.0
}

#[test]
fn a_plateau_ends_a_rise_but_an_idle_night_does_not() {
    let rise = phase(0.0, 10.0, 50, |n| 50.0 + 5.0 * n, 200.0);
    check(&(rise.clone() + &phase(500.0, 600.0, 12, |_| 300.0, 60.0)), "no_leak", "steady", "level at 300 MB");
    check(&(rise + &phase(500.0, 3600.0, 12, |_| 300.0, 0.5)), "leak", "leak", "grew from");
}

#[test]
fn a_start_up_and_then_nothing_is_no_leak() {
    let young = |n: u32| {
        format!(
            "[0.{n}00s] GC({n}) Pause Young (Normal) (G1 Evacuation Pause) {}M->{}M(160M) 9.0ms\n",
            4 * n + 9,
            4 * n + 2
        )
    };
    let idle = |n: u32| {
        format!("[{n}.000s] GC({n}) Pause Full (System.gc()) 24M->20M(160M) 9.0ms\n")
            .replace("24M", if n == 5 { "24M" } else { "20M" })
    };
    let log: String = (1..5).map(young).chain((5..9).map(idle)).collect();
    check(&log, "undecided", "inconclusive", "too little");
}

#[test]
fn a_brief_job_that_still_loads_classes_is_no_leak() {
    let log = |every: f64| -> String {
        let collection = |n: f64| {
            let classes = 18_000.0 + 1600.0 * n;
            let metaspace = format!(", [Metaspace: {classes}K->{classes}K(1056768K)], 0.200 secs");
            full(every * n, 100.0 + 60.0 * n, 200.0, 0.2).replace(", 0.200 secs", &metaspace)
        };
        (1..=7).map(f64::from).map(collection).collect()
    };
    check(&log(5.0), "undecided", "warming_up", "classes");
    check(&log(3600.0), "leak", "leak", "grew from");
}

#[test]
fn a_burst_that_passed_is_not_how_things_stand() {
    let burst = phase(0.0, 15.0, 40, |_| 930.0, 50.0);
    check(&(burst + &phase(600.0, 3000.0, 8, |_| 20.0, 50.0)), "no_leak", "steady", "has passed");
}

#[test]
fn thrashing_is_never_steady() {
    let thrash =
        |start: f64, live| (0..20).map(|n| full(start + 5.0 * f64::from(n), live, 30.0, 4.5)).collect::<String>();
    check(&thrash(10.0, 300.0), "heap_too_small", "heap_too_small", "90% of the time");
    let late = phase(0.0, 900.0, 30, |_| 400.0, 500.0) + &thrash(27_500.0, 900.0);
    assert_eq!(check(&late, "undecided", "heap_too_small", "jumped to 900 MB")["verdict"]["memory"], "heap");
}

#[test]
fn garbage_in_the_first_estimates_does_not_make_a_steady_leak_a_jump() {
    // Live data gains 20 MB a collection. Marking leaves garbage in the first ones, and the later ones thrash.
    let collection = |n: u32| {
        let (live, start) = (150 + 20 * n, 10 * n.min(12) + n.saturating_sub(12));
        let pause = match n {
            ..8 => format!("Pause Remark 600M->{}M(1000M) 5.0ms", live.max(340)),
            _ => format!("Pause Full (G1 Compaction Pause) {}M->{live}M(1000M) 900.0ms", (live * 5 / 4).min(1000)),
        };
        format!("[{start}.000s] GC({n}) {pause}\n")
    };
    check(&(1..=41).map(collection).collect::<String>(), "leak", "leak", "grew from");
}

#[test]
fn a_steep_end_has_its_own_rate() {
    let log = phase(0.0, 60.0, 30, |n| 60.0 + n, 300.0) + &phase(1800.0, 2.0, 4, |n| 90.0 + 150.0 * n, 200.0);
    assert!((70.0..80.0).contains(&rate_mb(&check(&log, "leak", "leak", "will fill"))));
    check(&phase(0.0, 30.0, 4, |n| 16.0 * n - 10.0, 100.0), "leak", "leak", "from 6.0 MB to 54.0 MB");
}

#[test]
fn a_slow_clear_slope_is_a_leak_and_noise_is_not() {
    let noisy = |per_day: f64| {
        let random = std::cell::RefCell::new(fastrand::Rng::with_seed(7));
        phase(0.0, 432.0, 200, |n| 400.0 + per_day * n / 200.0 + 8.0 * random.borrow_mut().f64(), 400.0)
    };
    let report = check(&noisy(14.0), "leak", "leak", "days");
    assert!((11.0..17.0).contains(&(rate_mb(&report) * 86_400.0)));
    check(&noisy(0.0), "no_leak", "steady", "level");
}

#[test]
fn live_data_that_follows_the_load_is_no_leak() {
    let ramp = (1..=100).map(f64::from).map(|n| full(100.0 * n, 200.0 + 1.6 * n, 300.0 + 3.0 * n, 0.2));
    check(&ramp.collect::<String>(), "undecided", "warming_up", "the load rose");
}

#[test]
fn the_memory_that_ran_out_is_the_one_that_is_judged() {
    let record = |n: u32, cause: &str| {
        let (heap, classes) = (20 + n.min(30), 2000 * n.min(30));
        format!(
            "[{n}.000s][info][gc,metaspace] GC({n}) Metaspace: {classes}K({classes}K)->{classes}K({classes}K)\n\
             [{n}.000s][info][gc] GC({n}) Pause Full ({cause}) 90M->{heap}M(128M) 9.0ms\n"
        )
    };
    let log = (1..=30).map(|n| record(n, "Metadata GC Threshold")).collect::<String>()
        + &record(31, "Metadata GC Clear Soft References");
    assert_eq!(check(&log, "leak", "leak", "exhausted its limit.")["verdict"]["memory"], "metaspace");
    let stated = log + "[31.100s][info][gc,metaspace,freelist,oom] MaxMetaspaceSize: 100.00 MB\n";
    let report = check(&stated, "leak", "leak", "exhausted its limit of 100 MB, which also counts");
    assert_eq!(report["gc"][0]["max_metaspace_bytes"], 100 << 20);
    let direct = phase(0.0, 60.0, 30, |_| 100.0, 300.0)
        + "java.lang.OutOfMemoryError: Cannot reserve 16 bytes of direct buffer memory\n";
    assert_eq!(check(&direct, "undecided", "steady", "ran out of direct memory")["verdict"]["memory"], "direct");
}

#[test]
fn lines_newest_first_are_one_run() {
    let log = phase(0.0, 60.0, 30, |n| 100.0 + 10.0 * n, 300.0);
    let reversed: String = log.lines().rev().map(|line| format!("{line}\r\n")).collect();
    assert_eq!(report(&[("gc.log", &reversed)]), report(&[("gc.log", &log)]));
}

#[test]
fn two_jvms_are_not_joined_and_the_worst_leads() {
    let g1 = |id: u32| {
        format!("[{id}.000s][info][gc] GC({id}) Pause Young (Normal) (G1 Evacuation Pause) 30M->10M(64M) 2.0ms\n")
    };
    let serial =
        |id: u32| format!("[{id}.000s][info][gc] GC({id}) Pause Young (Allocation Failure) 30M->10M(64M) 2.0ms\n");
    let first: String = (1..30).map(g1).collect();
    for later in [(30..60).map(serial).collect::<String>(), (500..530).map(g1).collect()] {
        assert_eq!(list(&report(&[("a.log", &first), ("b.log", &later)])["gc"]).len(), 2);
    }
    let [fast, slow] = [25.0, 5.0].map(|pace| phase(0.0, 60.0, 30, |n| 100.0 + pace * n, 100.0));
    let both = report(&[("gc.log", &(fast + &slow))]);
    assert!(both["conclusion"].as_str().unwrap().starts_with("Of 2 JVM runs, run 1 shows a leak"));
}

#[test]
fn stalls_count_against_throughput() {
    let stall = |n: u32| format!("[{n}.000s][info][gc] Allocation Stall (main) 750.000ms\n");
    let log = "[0.001s][info][gc] Using The Z Garbage Collector\n".to_owned() + &(1..=4).map(stall).collect::<String>();
    assert_eq!(report(&[("gc.log", &log)])["gc"][0]["throughput"], 0.25);
}
