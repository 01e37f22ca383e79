//! The explorer, through its socket and in a headless Chromium.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use crate::commands::exhibits;
use crate::dumps::{Body, Dump};
use crate::origins::saved;
use crate::{ANALYZER, text};

pub struct Explorer {
    process: Child,
    host: String,
    token: String,
}

impl Explorer {
    pub fn start(dump: &Path) -> Self {
        let mut process = Command::new(ANALYZER).arg("serve").arg(dump).stdout(Stdio::piped()).spawn().unwrap();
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

    pub fn get(&self, page: &str) -> String {
        self.request(&self.host, &format!("/{}/{page}", self.token))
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
    ] {
        assert!(explorer.request(host, path).lines().next().unwrap().contains(status), "{host} {path}");
    }
    assert!(explorer.get("strings?q=horse").contains("correct-horse-battery"));
    assert!(explorer.get("sql?q=DELETE+FROM+classes").contains("only queries that read"));
}

#[test]
fn links_lead_to_pages() {
    let explorer = Explorer::start(&exhibits().join("new.hprof"));
    let (mut pages, mut done) = (vec!["report".to_owned()], 0);
    while done < pages.len().min(120) {
        let page = explorer.get(&pages[done]);
        assert!(page.starts_with("HTTP/1.0 200") && !page.contains("<script"), "{}: {page}", pages[done]);
        let links: Vec<_> =
            page.split("href=\"").skip(1).map(|rest| rest.split('"').next().unwrap().replace("&amp;", "&")).collect();
        for link in links.iter().take(16).chain(links.last()) {
            pages.extend((!pages.contains(link)).then(|| link.clone()));
        }
        done += 1;
    }
    assert!(pages.iter().any(|page| page.contains("page=1")));
}

#[test]
fn a_browser_shows_markup_in_names_as_text() {
    if Command::new("chromium").arg("--version").output().is_err() {
        return eprintln!("skipped: chromium is not on PATH");
    }
    let (folder, mut dump) = (tempfile::tempdir().unwrap(), Dump::new());
    dump.pile("\"><marquee id=planted>", "<marquee id=planted>", 100);
    dump.save(&folder.path().join("a.hprof"));
    text(folder.path(), &["a.hprof", "-o", "report.html"]);
    let explorer = Explorer::start(&folder.path().join("a.hprof"));
    let live = Explorer::start(&exhibits().join("new.hprof"));
    let planted = "&lt;marquee id=planted&gt;";
    for (address, text) in [
        (format!("file://{}/report.html", folder.path().display()), planted),
        (format!("http://{}/{}/dominators", explorer.host, explorer.token), planted),
        (format!("http://{}/{}/strings?q=%3Cscript%3E", live.host, live.token), "hacked"),
    ] {
        let is_root = std::os::unix::fs::MetadataExt::uid(&folder.path().metadata().unwrap()) == 0;
        let output = Command::new("chromium")
            .args(["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--dump-dom"])
            .args(["--disable-background-networking", "--disable-component-update", "--disable-sync"])
            .args(is_root.then_some("--no-sandbox"))
            .args([format!("--user-data-dir={}/profile", folder.path().display()), address])
            .output()
            .unwrap();
        let page = String::from_utf8(output.stdout).unwrap();
        assert!(page.contains(text) && !page.contains("<marquee") && !page.contains("<script>d"), "{page}");
    }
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
fn a_query_may_read_a_huge_string() {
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
}
