//! The HTML report. Its charts are read back by their axes, and compared with how the inputs were made.

use std::fs;
use std::path::Path;

use crate::dumps::Dump;
use crate::logs::{full, phase};
use crate::origins::{held, saved};
use crate::pages::{between, words};
use crate::text;

fn page_of(files: &[(&str, &str)]) -> String {
    let folder = tempfile::tempdir().unwrap();
    for (name, contents) in files {
        fs::write(folder.path().join(name), contents).unwrap();
    }
    text(folder.path(), &[".", "--format", "html"])
}

/// One plot of a page.
struct Chart<'a>(&'a str);

fn charts(page: &str) -> Vec<Chart<'_>> {
    page.split("<figure class=\"plot").skip(1).map(|rest| Chart(rest.split("</figure>").next().unwrap())).collect()
}

fn share(element: &str, attribute: &str) -> f64 {
    between(element, &format!(" {attribute}=\""), "%").parse::<f64>().unwrap() / 100.0
}

impl Chart<'_> {
    fn title(&self) -> String {
        words(between(self.0, "<figcaption>", "</figcaption>"))
    }

    fn canvas(&self) -> &str {
        self.0.split_once("class=\"canvas\"").unwrap().1
    }

    /// What the labels of the axis `x` or `y` put at this share of it, in their own unit.
    fn read(&self, axis: &str, at: f64) -> f64 {
        let anchor = if axis == "x" { "\"middle\">" } else { "\"end\">" };
        let labels = self.canvas().split("<text").skip(1).filter(|label| label.contains(anchor));
        let value = |label: &str| between(label, anchor, "<").split(' ').next().unwrap().parse::<f64>().unwrap();
        let ticks: Vec<(f64, f64)> = labels.map(|label| (share(label, axis), value(label))).collect();
        let ((from, low), (to, high)) = (ticks[0], ticks[ticks.len() - 1]);
        low + (high - low) * (at - from) / (to - from)
    }

    fn limit(&self) -> f64 {
        self.read("y", share(between(self.canvas(), "<line class=\"limit\"", ">"), "y1"))
    }

    fn line(&self, class: &str) -> Vec<[f64; 2]> {
        let line = between(self.canvas(), &format!("<polyline class=\"{class}\""), ">");
        let point = |place: &str| {
            let (x, y) = place.split_once(',').unwrap();
            [("x", x), ("y", y)].map(|(axis, at)| self.read(axis, at.parse::<f64>().unwrap() / 1000.0))
        };
        between(line, "points=\"", "\"").split(' ').map(point).collect()
    }

    fn phase(&self, class: &str) -> [f64; 2] {
        let band = between(self.canvas(), &format!("<rect class=\"{class}\""), ">");
        [share(band, "x"), share(band, "x") + share(band, "width")].map(|at| self.read("x", at))
    }
}

#[track_caller]
fn assert_near<const N: usize>(found: [f64; N], expected: [f64; N]) {
    assert!(found.iter().zip(expected).all(|(a, b)| (a - b).abs() <= 0.02 * b + 0.1), "{found:?} for {expected:?}");
}

#[test]
fn the_trend_is_the_fitted_line_and_meets_the_limit_when_the_text_says() {
    // 10 MB a minute from 100 MB, so 900 MB after 80 minutes and all 1000 after 90. One estimate is far off.
    let live = |minute: f64| 100.0 + 10.0 * minute + if minute == 9.0 { 60.0 } else { 0.0 };
    let page = page_of(&[("gc.log", &phase(0.0, 60.0, 30, live, 300.0))]);
    let chart = &charts(&page)[0];
    let trend = chart.line("trend");
    for &[minute, size] in &trend {
        assert_near([size], [100.0 + 10.0 * minute]);
    }
    assert_near(trend[trend.len() - 1], [90.0, 1000.0]);
    assert_near([chart.limit()], [1000.0]);
    assert_near(chart.phase("full"), [80.0, 90.0]);
    let time_left = between(chart.0, "full in ", "<");
    assert!(words(between(&page, "class=\"answer", "</div>")).contains(&format!(" in {time_left}.")));
}

#[test]
fn a_slow_leak_is_also_drawn_close_up() {
    let page = page_of(&[("gc.log", &phase(0.0, 432.0, 200, |n| 400.0 + n / 4.0, 400.0))]);
    let charts = charts(&page);
    assert_near(*charts[0].line("trend").last().unwrap(), [12.0, 1000.0]);
    assert_eq!(charts[1].title(), "The same, close up");
    assert_near(*charts[1].line("bold").last().unwrap(), [24.0, 450.0]);
}

#[test]
fn phases_are_drawn_where_they_were() {
    let plateau = phase(0.0, 60.0, 50, |n| 50.0 + 5.0 * n, 200.0) + &phase(3000.0, 300.0, 12, |_| 300.0, 200.0);
    let page = page_of(&[("gc.log", &plateau)]);
    let [from, to] = charts(&page)[0].phase("calm");
    assert!((45.0..=56.0).contains(&from) && (to - 110.0).abs() < 1.0, "{from} to {to}");

    let thrashing: String = (0..60).map(|n| full(1800.0 + 5.0 * f64::from(n), 900.0, 30.0, 4.5)).collect();
    let page = page_of(&[("gc.log", &(phase(0.0, 60.0, 29, |_| 400.0, 500.0) + &thrashing))]);
    let [from, to] = charts(&page)[0].phase("full");
    assert!(page.contains("thrashing") && from > 28.0 && (to - 35.0).abs() < 0.5, "{from} to {to}");
}

#[test]
fn metaspace_is_drawn_where_it_is_the_leak() {
    let record = |n: u32, cause: &str| {
        let classes = 2048 * n.min(30);
        format!(
            "[{n}.000s][info][gc,metaspace] GC({n}) Metaspace: {classes}K({classes}K)->{classes}K({classes}K)\n\
             [{n}.000s][info][gc] GC({n}) Pause Full ({cause}) 90M->20M(128M) 9.0ms\n"
        )
    };
    let log: String = (1..=30).map(|n| record(n, "Metadata GC Threshold")).collect();
    let limit = "[31.100s][info][gc,metaspace,freelist,oom] MaxMetaspaceSize: 60.00 MB\n";
    let page = page_of(&[("gc.log", &(log + &record(31, "Metadata GC Clear Soft References") + limit))]);
    let charts = charts(&page);
    assert_eq!([charts[0].title(), charts[1].title()], ["Metaspace", "The heap"]);
    assert_near([charts[0].limit(), charts[1].limit()], [60.0, 128.0]);
}

#[test]
fn a_log_with_no_times_or_one_collection_says_so() {
    let timed = phase(0.0, 60.0, 30, |n| 100.0 + 10.0 * n, 300.0);
    let untimed: String = timed.split_inclusive('\n').map(|line| line.split_once(": ").unwrap().1).collect();
    let page = page_of(&[("gc.log", &untimed)]);
    let chart = &charts(&page)[0];
    assert!(chart.title().ends_with("by bytes allocated") && chart.0.contains("no timestamps"));
    assert_near([chart.line("bold").last().unwrap()[1]], [400.0]);
    assert!(page_of(&[("gc.log", &full(1.0, 10.0, 10.0, 0.1))]).contains("There is no chart"));
}

/// Logs in `pods/pod-N/gc.log`. The second leaks slowly, the third fast, and the fourth runs for only half a minute.
pub fn write_pods(folder: &Path, count: u32) {
    for pod in 1..=count {
        let (every, pace) = match pod {
            2 => (60.0, 5.0),
            3 => (60.0, 20.0),
            4 => (1.0, 0.0),
            _ => (60.0, 0.0),
        };
        // Equal logs would be taken for copies of one.
        let garbage = 200.0 + f64::from(pod);
        let home = folder.join(format!("pods/pod-{pod}"));
        fs::create_dir_all(&home).unwrap();
        fs::write(home.join("gc.log"), phase(0.0, every, 30, |n| 100.0 + pace * n, garbage)).unwrap();
    }
}

#[test]
fn of_many_jvms_the_worst_is_first_and_each_has_a_name_and_a_chart() {
    let folder = tempfile::tempdir().unwrap();
    write_pods(folder.path(), 30);
    let page = text(folder.path(), &["pods", "--format", "html"]);
    assert!(between(&page, "class=\"headline\"", "</b>").contains("(pod-3/gc.log) shows a leak"));
    assert!(between(&page, "class=\"headline\"", "</p>").ends_with("One other run shows a leak."));
    let rows: Vec<String> = between(&page, "<tbody>", "</tbody>").split("<tr").skip(1).map(words).collect();
    assert!(rows[0].contains("pod-3/gc.logleak10") && rows[0].contains(" min to 15"), "{}", rows[0]);
    assert!(rows[1].contains("pod-2/gc.logleak") && rows.len() == 30);

    let charts = charts(&page);
    assert!(charts[0].title().ends_with("(pod-3/gc.log)"));
    let outlines: Vec<&Chart> = charts.iter().filter(|chart| chart.title().starts_with("Run ")).collect();
    let short = outlines.iter().find(|chart| chart.title().contains("pod-4/")).unwrap();
    assert_eq!(outlines.len(), 30);
    assert_near([short.read("x", 1.0)], [30.0]);
}

#[test]
fn jvms_in_one_stream_are_named_by_their_containers() {
    let [steady, leaking] = [0.0, 20.0].map(|pace| phase(0.0, 60.0, 30, |n| 100.0 + pace * n, 200.0));
    let both = steady.lines().zip(leaking.lines()).map(|(a, b)| format!("[pod/web/app] {a}\n[pod/cart/app] {b}\n"));
    assert!(page_of(&[("all.log", &both.collect::<String>())]).contains("run 2 (pod/cart/app) shows a leak"));
}

#[test]
fn a_series_of_histograms_is_drawn() {
    let histogram = |n: u64| {
        let (objects, size) = (n * 100_000, n * (20 << 20));
        let (all_objects, all_bytes) = (objects + 2, size + 48);
        format!("1: {objects} {size} com.acme.Order\n2: 1 24 [B\n3: 1 24 [I\nTotal {all_objects} {all_bytes}\n")
    };
    let page = page_of(&[("h1.txt", &histogram(1)), ("h2.txt", &histogram(2)), ("h3.txt", &histogram(3))]);
    let chart = &charts(&page)[0];
    assert!(chart.title().starts_with("The classes that grow") && chart.0.contains("by their order"));
    assert_near(chart.line("bold")[2], [3.0, 60.0]);
}

#[test]
fn a_dump_with_a_history_draws_its_suspect() {
    let mut dump = Dump::new();
    held(&mut dump, "Shop", 12_288, 0..64);
    let folder = saved(&dump);
    let page = text(folder.path(), &["a.hprof", "--format", "html"]);
    let chart = &charts(&page)[0];
    assert!(chart.title().starts_with("What the suspect holds"), "{}", words(between(&page, "</h1>", "<nav")));
    assert_near(*chart.line("bold").last().unwrap(), [64.0, 12.0]);
}

#[test]
fn the_answer_leads_and_the_contents_list_has_every_section() {
    let mut dump = Dump::new();
    dump.pile("Shop", "orders", 6000);
    let folder = saved(&dump);
    let page = text(folder.path(), &["a.hprof", "--format", "html"]);
    let answer = words(between(&page, "</h1>", "<nav"));
    assert!(answer.contains("Shop.orders") && answer.contains("If it grows: "), "{answer}");
    let listed: Vec<&str> = between(&page, "<nav", "</nav>").split("href=\"#").skip(1).collect();
    let headings: Vec<&str> = page.split("<h2 id=\"").skip(1).collect();
    let id = |rest: &&str| rest.split('"').next().unwrap().to_owned();
    assert_eq!(Vec::from_iter(listed.iter().map(id)), Vec::from_iter(headings.iter().map(id)));
    assert!(between(&page, "id=\"what-the-verdict-rests-on\"", "<h2").contains(">a.hprof<"));
}
