//! The JDK's management agent serves a real client, on the loopback address.

use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use rjvm_tests::service::{Service, assert_has, classes, tool};
use rjvm_tests::{hotspot, rjava, run};

fn unused_port() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

fn serve_on(java: &mut Command, port: u16, settings: &[String]) {
    let common = [format!("port={port}"), "host=127.0.0.1".into()];
    java.args(common.iter().chain(settings).map(|setting| format!("-Dcom.sun.management.jmxremote.{setting}")));
    java.args(["-Djava.rmi.server.hostname=127.0.0.1", "-XX:+UseSerialGC"]);
}

fn address(port: u16) -> String {
    format!("service:jmx:rmi:///jndi/rmi://127.0.0.1:{port}/jmxrmi")
}

fn ask(options: &[String], address: &str, folder: &Path, credentials: &[&str]) -> String {
    let mut client = hotspot();
    client.args(options).arg("-cp").arg(classes()).args(["Client", address]).arg(folder).args(credentials);
    run(&mut client).expect_success().stdout
}

fn sockets(service: &Service) -> usize {
    let table =
        ["tcp", "tcp6"].map(|name| fs::read_to_string(format!("/proc/net/{name}")).unwrap_or_default()).concat();
    let targets = fs::read_dir(format!("/proc/{}/fd", service.id)).unwrap().filter_map(|entry| {
        let target = entry.ok()?.path().read_link().ok()?.display().to_string();
        Some(format!(" {} ", target.strip_prefix("socket:[")?.strip_suffix(']')?))
    });
    targets.filter(|inode| table.contains(inode)).count()
}

#[test]
fn a_client_needs_the_password_and_the_certificate() {
    let folder = tempfile::tempdir().unwrap();
    let at = |name: &str| folder.path().join(name).display().to_string();
    let key = format!(
        "-genkeypair -keyalg EC -dname CN=localhost -ext san=ip:127.0.0.1 -storepass changeit -keystore {}",
        at("keys")
    );
    tool("keytool", &key.split(' ').collect::<Vec<_>>());
    fs::write(at("access"), "admin readwrite\nviewer readonly\n").unwrap();
    let store = |kind: &str| {
        [format!("-Djavax.net.ssl.{kind}Store={}", at("keys")), format!("-Djavax.net.ssl.{kind}StorePassword=changeit")]
    };

    let [ours, theirs] = [rjava(), hotspot()].map(|mut java| {
        fs::write(at("passwords"), "admin one\nviewer two\n").unwrap();
        fs::set_permissions(at("passwords"), PermissionsExt::from_mode(0o600)).unwrap();
        let port = unused_port().1;
        serve_on(
            &mut java,
            port,
            &[format!("password.file={}", at("passwords")), format!("access.file={}", at("access"))],
        );
        let _service = Service::start(java.args(store("key")));
        let trusting = store("trust");
        [
            (&trusting[..], ["admin", "one"]),
            (&trusting, ["admin", "two"]),
            (&trusting, ["viewer", "two"]),
            (&[], ["admin", "one"]),
        ]
        .map(|(options, credentials)| ask(options, &address(port), folder.path(), &credentials))
    });
    assert_eq!(ours, theirs);
    assert!(
        ours[0].starts_with("allocated 60 MB, in native code: true\n[1234 ") && ours[0].ends_with("true\n"),
        "{ours:?}"
    );
    assert!(ours[1..].iter().all(|answer| answer.contains("refused")), "{ours:?}");
}

#[test]
fn nothing_listens_until_a_tool_asks() {
    let (folder, port) = (tempfile::tempdir().unwrap(), unused_port().1);
    let service = Service::start(rjava().arg("-Djava.rmi.server.hostname=127.0.0.1"));
    assert_has(&service.jcmd("ManagementAgent.status"), "disabled");
    assert_eq!(sockets(&service), 0);

    service.jcmd("ManagementAgent.start_local");
    let status = service.jcmd("ManagementAgent.status");
    let local = status.split_whitespace().find(|word| word.starts_with("service:jmx:")).expect(&status);
    assert_has(&ask(&[], local, folder.path(), &[]), "[1234 ");

    let settings = format!("port={port} rmi.port={port} host=127.0.0.1 ssl=false authenticate=false");
    service.jcmd(&format!("ManagementAgent.start jmxremote.{}", settings.replace(' ', " jmxremote.")));
    assert_has(&ask(&[], &address(port), folder.path(), &[]), "[1234 ");
    service.jcmd("ManagementAgent.stop");
    assert_has(&ask(&[], &address(port), folder.path(), &[]), "refused");
}

#[test]
fn a_port_in_use_stops_the_start() {
    let (_taken, port) = unused_port();
    let [ours, theirs] = [rjava(), hotspot()].map(|mut java| {
        serve_on(&mut java, port, &["ssl=false".into(), "authenticate=false".into()]);
        let output = run(java.arg("-version"));
        (output.status, output.stderr.lines().next().map(String::from))
    });
    assert_eq!(ours, theirs);
    assert_has(&ours.1.unwrap(), &format!("Port already in use: {port}"));
}
