//! The JDK's own tools work on a running rjava.

use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use rjvm_tests::{compile, hotspot, jdk, rjava, run, source};

struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        unsafe { libc::kill(self.0.id() as i32, libc::SIGTERM) };
        _ = self.0.wait();
    }
}

fn tool(name: &str, arguments: &[&str]) -> String {
    run(Command::new(jdk().join("bin").join(name)).args(arguments)).expect_success().stdout
}

#[track_caller]
fn assert_has(text: &str, expected: &str) {
    assert!(text.contains(expected), "no {expected} in {text}");
}

/// By the socket's mode, and by the VM if that mode has been loosened. Only root can become another user.
fn another_user_is_refused(socket: &str) {
    if unsafe { libc::geteuid() } != 0 {
        return eprintln!("skipped: attaching as another user");
    }
    let ask_as = |user: u32| {
        let ask = || {
            // The system call changes only this thread's user, unlike the C function.
            assert_eq!(unsafe { libc::syscall(libc::SYS_setresuid, -1, user, -1) }, 0);
            let (mut stream, mut reply) = (UnixStream::connect(socket).map_err(|error| error.kind())?, String::new());
            _ = stream.write_all(b"1\0jcmd\0VM.version\0\0\0").and_then(|()| stream.read_to_string(&mut reply));
            Ok(reply)
        };
        std::thread::scope(|scope| scope.spawn(ask).join().unwrap())
    };
    const NOBODY: u32 = 65534;
    assert_eq!(ask_as(NOBODY), Err(ErrorKind::PermissionDenied));
    std::fs::set_permissions(socket, PermissionsExt::from_mode(0o666)).unwrap();
    assert_eq!(ask_as(NOBODY), Ok(String::new()));
    assert_has(&ask_as(0).unwrap(), "0\nrjava");
}

#[test]
fn jps_jstat_jstack_jmap_and_jcmd() {
    let (classes, folder) =
        (compile("launcher", &[source("tests/fixtures/launcher/Echo.java")], &[]), tempfile::tempdir().unwrap());
    let mut java = rjava();
    java.args(["-Xms60m", "-Xmx60m", "-Xmn10m", "-XX:NativeMemoryTracking=detail", "-cp"])
        .arg(classes)
        .args(["Echo", "wait"]);
    let mut running = Running(java.current_dir(&folder).stdout(Stdio::piped()).spawn().unwrap());
    assert!(BufReader::new(running.0.stdout.as_mut().unwrap()).lines().any(|line| line.unwrap() == "ready"));
    let id = &running.0.id().to_string();
    let jcmd = |line: &str| tool("jcmd", &[id, line]);

    let listed = tool("jps", &["-mv"]);
    assert_has(listed.lines().find(|line| line.starts_with(&format!("{id} Echo wait "))).unwrap(), " -Xms60m");
    assert_has(&tool("jstack", &[id]), "java.lang.Thread.State: TIMED_WAITING (sleeping)");
    let socket = format!("/tmp/.java_pid{id}");
    assert_eq!(Path::new(&socket).metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_has(&jcmd("Thread.print"), "at Echo.main(Echo.java:");
    assert_has(&jcmd("VM.flags"), "-XX:MaxHeapSize=62914560");
    assert_has(&jcmd("GC.heap_info"), "8192K");
    assert_has(&jcmd("VM.native_memory detail"), "Java Heap (reserved=61440KB, committed=61440KB)");
    assert_has(&jcmd("VM.system_properties"), "sun.java.command=Echo wait");
    jcmd("GC.run");

    // The counters are written ten times a second, so this takes the last of several samples.
    let table = tool("jstat", &["-gc", id, "250", "5"]);
    let [names, values] = [0, 5].map(|row| table.lines().nth(row).unwrap().split_whitespace());
    let columns: std::collections::HashMap<_, _> = names.zip(values).collect();
    assert_eq!(
        [columns["EC"], columns["S0C"], columns["OC"], columns["FGC"]],
        ["8192.0", "1024.0", "51200.0", "1"],
        "{table}"
    );

    let shares = tool("jstat", &["-gcutil", id]);
    let old_share: f64 = shares.lines().nth(1).unwrap().split_whitespace().nth(3).unwrap().parse().unwrap();
    assert!((old_share - columns["OU"].parse::<f64>().unwrap() / 512.0).abs() < 0.1, "{shares}");

    let column = |option: &str, name: &str| {
        let table = tool("jstat", &[option, id]);
        let [names, values] = [0, 1].map(|row| table.lines().nth(row).unwrap().split_whitespace());
        names.zip(values).find(|column| column.0 == name).unwrap().1.to_owned()
    };
    let others = [("-gccapacity", "NGCMN"), ("-gcoldcapacity", "OGCMX"), ("-gcnew", "MTT"), ("-gccause", "LGCC")];
    assert_eq!(others.map(|(option, name)| column(option, name)), ["10240.0", "51200.0", "15", "Diagnostic"]);

    let count_of_threads = |histogram: String| {
        let row = histogram.lines().find(|row| row.contains(" java.lang.ThreadGroup (java.base@")).unwrap();
        row.split_whitespace().skip(1).take(2).map(|number| number.parse().unwrap()).collect::<Vec<u64>>()
    };
    assert_eq!(count_of_threads(tool("jmap", &["-histo:live", id])), count_of_threads(jcmd("GC.class_histogram")));
    let [first, second] = ["a b.hprof", "c.hprof"].map(|name| folder.path().join(name).display().to_string());
    assert_has(&jcmd(&format!("GC.heap_dump \"{first}\"")), "Heap dump file created");
    assert_has(&tool("jmap", &[&format!("-dump:format=b,file={second}"), id]), "Heap dump file created");
    assert_has(&jcmd(&format!("GC.heap_dump {second}")), "File exists");
    assert_has(&jcmd(&format!("GC.heap_dump -gz=6 -overwrite {second}")), "Heap dump file created");
    let third = format!("{second}.gz");
    assert_has(&tool("jmap", &[&format!("-dump:live,gz=1,file={third}"), id]), "Heap dump file created");
    assert!([&second, &third].iter().all(|dump| std::fs::read(dump).unwrap().starts_with(&[0x1f, 0x8b])));
    another_user_is_refused(&socket);
    for dump in [first, second, third] {
        run(Command::new(rjvm_tests::program("rjvm-analyze")).args([&dump, "--fail-on-leak"])).expect_success();
    }
    drop(running);
    assert!(!Path::new(&socket).exists() && !tool("jps", &[]).contains(&format!("{id} ")));
}

#[test]
fn flags_and_native_memory_are_printed() {
    let options = [
        "-Xmx48m",
        "-XX:+PrintFlagsFinal",
        "-XX:NativeMemoryTracking=summary",
        "-XX:+UnlockDiagnosticVMOptions",
        "-XX:+PrintNMTStatistics",
        "-version",
    ];
    let [ours, theirs] = [rjava(), hotspot()].map(|mut java| {
        let output = run(java.args(options)).expect_success().stdout;
        let chosen = output.lines().filter(|line| line.contains(" MaxHeapSize ") || line.contains("Java Heap ("));
        chosen
            .map(|line| line.split(',').next().unwrap().split_whitespace().collect::<Vec<_>>().join(" "))
            .collect::<Vec<_>>()
    });
    assert_eq!((ours.len(), &ours), (2, &theirs));
    assert_has(&run(rjava().args(["-XX:+PrintNMTStatistics", "-version"])).stderr, "UnlockDiagnosticVMOptions");
}

#[test]
fn questions_about_many_threads_cost_what_they_do_on_hotspot() {
    let classes = compile("many-threads", &[source("tests/fixtures/tools/ManyThreads.java")], &[]);
    let [ours, theirs] = [rjava(), hotspot()]
        .map(|mut java| run(java.args(["-Xss64m", "-cp"]).arg(&classes).arg("ManyThreads")).expect_success());
    assert_eq!(ours.stdout, theirs.stdout);
    let milliseconds = |text: &str| text.lines().map(|line| line.parse().unwrap()).collect::<Vec<u64>>();
    for (answer, (ours, theirs)) in
        ours.stdout.lines().zip(milliseconds(&ours.stderr).into_iter().zip(milliseconds(&theirs.stderr)))
    {
        assert!(ours <= 3 * theirs + 150, "{answer}: {ours} ms against HotSpot's {theirs}");
    }
}
