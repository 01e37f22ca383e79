//! The explorer, through its socket and in a headless Chromium.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use crate::commands::exhibits;
use crate::dumps::Dump;
use crate::{ANALYZER, text};

struct Explorer {
    process: Child,
    host: String,
    token: String,
}

impl Explorer {
    fn start(dump: &Path) -> Self {
        let mut process = Command::new(ANALYZER).arg("serve").arg(dump).stdout(Stdio::piped()).spawn().unwrap();
        let address = BufReader::new(process.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let parts: Vec<_> = address.split('/').collect();
        Self { process, host: parts[2].into(), token: parts[3].into() }
    }

    fn request(&self, host: &str, path: &str) -> String {
        let (mut socket, mut response) = (TcpStream::connect(&self.host).unwrap(), String::new());
        write!(socket, "GET {path} HTTP/1.0\r\nHost: {host}\r\n\r\n").unwrap();
        socket.read_to_string(&mut response).unwrap();
        response
    }

    fn get(&self, page: &str) -> String {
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
    let (planted, script) = ("&lt;marquee id=planted&gt;", "&lt;script&gt;");
    for (address, text) in [
        (format!("file://{}/report.html", folder.path().display()), planted),
        (format!("http://{}/{}/dominators", explorer.host, explorer.token), planted),
        (format!("http://{}/{}/threads", live.host, live.token), script),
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
