//! The explorer's server, through its socket and in browsers. `pages.rs` tests what its pages say.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use crate::commands::exhibits;
use crate::dumps::{Body, Dump};
use crate::origins::saved;
use crate::{ANALYZER, text};

const WORKING: &str = "HTTP/1.0 202";

pub struct Explorer {
    process: Child,
    host: String,
    token: String,
}

impl Explorer {
    pub fn start(dump: &Path) -> Self {
        Self::of(&[dump])
    }

    /// Both dumps of `Exhibits.java`.
    pub fn of_exhibits() -> Self {
        Self::of(&[&exhibits().join("old.hprof"), &exhibits().join("new.hprof")])
    }

    fn of(files: &[&Path]) -> Self {
        let mut process = Command::new(ANALYZER).arg("serve").args(files).stdout(Stdio::piped()).spawn().unwrap();
        let address = BufReader::new(process.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let parts: Vec<_> = address.split('/').collect();
        Self { process, host: parts[2].into(), token: parts[3].into() }
    }

    fn request(&self, host: &str, path: &str) -> String {
        let (mut socket, mut response) = (TcpStream::connect(&self.host).unwrap(), String::new());
        socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        write!(socket, "GET {path} HTTP/1.0\r\nHost: {host}\r\n\r\n").unwrap();
        socket.read_to_string(&mut response).unwrap();
        response
    }

    fn ask_once(&self, page: &str) -> String {
        self.request(&self.host, &format!("/{}/{page}", self.token))
    }

    /// Asks until the page is ready.
    pub fn get(&self, page: &str) -> String {
        std::iter::repeat_with(|| self.ask_once(page)).find(|answer| !answer.starts_with(WORKING)).unwrap()
    }

    fn address(&self) -> String {
        format!("http://{}/{}/", self.host, self.token)
    }
}

impl Drop for Explorer {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

#[test]
fn it_needs_its_token_and_its_own_host() {
    let explorer = Explorer::start(&exhibits().join("new.hprof"));
    assert!(explorer.host.starts_with("127.0.0.1:"));
    let page = format!("/{}/report", explorer.token);
    for (host, path, status) in [
        ("localhost:9000", &*page, " 200 "),
        ("rebound.example", &page, " 403 "),
        ("localhost", "/0123/report", " 403 "),
        ("localhost", "/", " 403 "),
        ("localhost", &format!("/{}", explorer.token), " 303 "),
    ] {
        assert!(explorer.request(host, path).lines().next().unwrap().contains(status), "{host} {path}");
    }
    assert!(explorer.get("sql?q=DELETE+FROM+classes").contains("Only queries that read"));
}

#[test]
fn a_slow_page_shows_its_progress_and_stops_when_cancelled() {
    let folder = saved(&Dump::new());
    let explorer = Explorer::start(&folder.path().join("a.hprof"));
    let endless = "sql?limit=none&q=WITH+n%28i%29+AS+%28SELECT+1+UNION+ALL+SELECT+i+FROM+n%29+SELECT+max%28i%29+FROM+n";
    let shows_progress = |answer: String| answer.starts_with(WORKING) && answer.contains("Running the query");
    assert!((0..100).any(|_| shows_progress(explorer.ask_once(endless))));
    assert!(explorer.get("sql?q=SELECT+6*7").contains(">42<"));

    let page: String = form_urlencoded::byte_serialize(endless.as_bytes()).collect();
    assert!(explorer.get(&format!("cancel?page={page}")).contains("Start it again"));
    let processor_time = || {
        let status = std::fs::read_to_string(format!("/proc/{}/stat", explorer.process.id())).unwrap();
        status.rsplit(") ").next().unwrap().split(' ').nth(11).unwrap().to_owned()
    };
    let is_idle = || {
        let before = processor_time();
        std::thread::sleep(Duration::from_millis(300));
        processor_time() == before
    };
    assert!((0..20).any(|_| is_idle()), "the query runs on");
}

#[test]
#[ignore = "it needs Chromium, Firefox and scripts/browser-tools; scripts/test runs it"]
fn in_browsers() {
    let (mut dump, markup) = (Dump::new(), "\"><marquee id=planted>");
    dump.sampling_every(1024);
    dump.allocate(&[&format!("{markup}::{markup}:1")], 1, true);
    dump.pile(markup, markup, 100);
    let folder = saved(&dump);
    text(folder.path(), &["a.hprof", "-o", "report.html"]);
    crate::saved_report::write_pods(folder.path(), 5);
    text(folder.path(), &["pods", "-o", "pods.html"]);
    let (exhibits, planted) = (Explorer::of_exhibits(), Explorer::start(&folder.path().join("a.hprof")));
    let status = Command::new("node")
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/browser/explorer.test.js"))
        .env("EXHIBITS", exhibits.address())
        .env("PLANTED", planted.address())
        .env("SAVED", format!("file://{}/report.html", folder.path().display()))
        .env("PODS", format!("file://{}/pods.html", folder.path().display()))
        .status();
    assert!(status.unwrap().success());
}

#[test]
fn stalled_clients_hold_nobody_up_and_are_sent_away() {
    let folder = saved(&Dump::new());
    let explorer = Explorer::start(&folder.path().join("a.hprof"));
    let with_token =
        format!("POST /{}/report HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9000\r\n\r\n", explorer.token);
    let starts = ["", "GET / HT", "POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9000\r\n\r\n", &with_token];
    let stall = |start: &str| {
        let mut socket = TcpStream::connect(&explorer.host).unwrap();
        socket.write_all(start.as_bytes()).unwrap();
        socket
    };
    let (stalled, since): (Vec<_>, _) = (starts.repeat(80).into_iter().map(stall).collect(), Instant::now());
    assert!(explorer.get("histogram").contains(" 200 OK"));
    assert!(since.elapsed() < Duration::from_secs(9), "it waited for their time to run out");
    for mut socket in stalled {
        socket.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
        let ending = socket.read_to_end(&mut Vec::new()).map_err(|error| error.kind());
        assert!(matches!(ending, Ok(_) | Err(std::io::ErrorKind::ConnectionReset)), "{ending:?}");
    }
}

#[test]
fn it_serves_again_after_descriptors_ran_out() {
    let folder = saved(&Dump::new());
    let explorer = Explorer::start(&folder.path().join("a.hprof"));
    let allow = |descriptors| {
        let limit = libc::rlimit { rlim_cur: descriptors, rlim_max: 256 };
        // SAFETY: the process is our child, and `limit` is readable.
        let status =
            unsafe { libc::prlimit(explorer.process.id() as i32, libc::RLIMIT_NOFILE, &limit, std::ptr::null_mut()) };
        assert_eq!(status, 0);
    };
    allow(3);
    let idle: Vec<_> = (0..60).map(|_| TcpStream::connect(&explorer.host).unwrap()).collect();
    std::thread::sleep(Duration::from_millis(200));
    // Too few for the idle clients, which must make way.
    allow(32);
    assert!(explorer.get("report").contains(" 200 OK"));
    drop(idle);
    allow(256);
    assert!(explorer.get("sql?q=SELECT+6*7").contains(">42<"));
}

#[test]
fn a_query_and_a_search_may_read_a_huge_string() {
    let mut dump = Dump::new();
    let texts =
        [b"short".to_vec(), [&vec![b'x'; 3 << 20][..], b"needle"].concat()].map(|text| dump.add(Body::Bytes(text)));
    let array = dump.add(Body::Array(texts.into()));
    dump.hold("texts", array);
    let folder = saved(&dump);
    let explorer = Explorer::start(&folder.path().join("a.hprof"));
    let page = explorer.get("sql?q=SELECT+string(id),substr(string(id),-6)+FROM+objects");
    assert!(page.contains("short") && page.contains(">needle<") && page.contains("(3145734 bytes in all)"), "{page}");
    assert!(page.len() < 100_000);
    // The match lies across the end of a piece.
    assert!(explorer.get("strings?q=xxneed").contains("<mark>xxneed</mark>"));
    assert!(explorer.get("strings?q=needles").contains("It is in 0 objects"));
}
