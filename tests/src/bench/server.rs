//! WireMock under `wrk`, on loopback. The two share the machine's processors.

use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use super::{heading, median};
use crate::{hotspot, libraries, rjava, run};

const STUB: &str = r#"{"request": {"method": "GET", "urlPathPattern": "/orders/[0-9]+"},
    "response": {"status": 200, "jsonBody": {"customer": "shop", "lines": [1, 2, 3]}}}"#;
const WINDOW: &str = "4s";
/// The server is warm once this many windows in a row have gained less than [`GAIN`]. Their medians are the result.
const LEVEL_WINDOWS: usize = 3;
const GAIN: f64 = 0.03;

/// It is killed when this is dropped.
struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

/// The requests a second, and the 99th percentile in milliseconds.
fn load(port: u16) -> [f64; 2] {
    let url = format!("http://127.0.0.1:{port}/orders/17");
    let report =
        run(Command::new("wrk").args(["-t1", "-c16", "--latency", "-d", WINDOW, &url])).expect_success().stdout;
    assert!(!report.contains("Non-2xx"), "{report}");
    let after = |label| report.split_whitespace().skip_while(|&word| word != label).nth(1).expect("wrk's figure");
    let latency = after("99%");
    let (number, unit) = latency.split_at(latency.find(char::is_alphabetic).expect("a unit"));
    let milliseconds = match unit {
        "us" => 1e-3,
        "ms" => 1.0,
        _ => 1e3,
    };
    [after("Requests/sec:").parse().expect("a rate"), milliseconds * number.parse::<f64>().expect("a time")]
}

fn once_warm(mut java: Command, jar: &str) -> [f64; 2] {
    let folder = tempfile::tempdir().expect("a folder");
    std::fs::create_dir(folder.path().join("mappings")).expect("a folder for stubs");
    std::fs::write(folder.path().join("mappings/orders.json"), STUB).expect("a stub");
    let port = TcpListener::bind("127.0.0.1:0").and_then(|free| free.local_addr()).expect("a free port").port();
    java.args(["-XX:+UseParallelGC", "-Xms512m", "-Xmx512m", "-jar", jar, "--bind-address", "127.0.0.1"]);
    java.args(["--no-request-journal", "--disable-request-logging", "--port", &port.to_string()]);
    let mut server = Server(java.current_dir(&folder).stdout(Stdio::null()).spawn().expect("a process"));
    while TcpStream::connect(("127.0.0.1", port)).is_err() {
        assert!(server.0.try_wait().is_ok_and(|status| status.is_none()), "WireMock did not start");
        std::thread::sleep(Duration::from_millis(100));
    }
    let (mut best, mut level) = (0.0, Vec::new());
    while level.len() < LEVEL_WINDOWS {
        let figures @ [rate, _] = load(port);
        if rate > best * (1.0 + GAIN) {
            level.clear();
        } else {
            level.push(figures);
        }
        best = rate.max(best);
    }
    [0, 1].map(|index| median(level.iter().map(|figures| figures[index]).collect()))
}

pub fn under_load() {
    let jars = libraries("analyzer/scoreboard/pom.xml");
    let jar = jars.split(':').find(|jar| jar.contains("wiremock-standalone")).expect("WireMock");
    heading("A server under load", &["Figure", "rjava", "java", "Over java"]);
    let [ours, theirs] = [rjava(), hotspot()].map(|java| once_warm(java, jar));
    println!("| Requests a second | {:.0} | {:.0} | {:.2} |", ours[0], theirs[0], ours[0] / theirs[0]);
    println!("| 99th percentile, ms | {:.1} | {:.1} | {:.2} |", ours[1], theirs[1], ours[1] / theirs[1]);
}
