//! The JDK's own tools work on a running rjava.

use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use rjvm_tests::service::{Service, assert_has, tool};
use rjvm_tests::{compile, hotspot, rjava, run, source};

struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        unsafe { libc::kill(self.0.id() as i32, libc::SIGTERM) };
        _ = self.0.wait();
    }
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
fn what_tools_say_of_a_program_is_what_they_say_on_hotspot() {
    let [ours, theirs] = [rjava(), hotspot()].map(|mut java| {
        let folder = tempfile::tempdir().unwrap();
        let service = Service::start(java.args(["-XX:+UseSerialGC", "-Dkey=value"]).current_dir(&folder));
        let (id, at) = (&*service.id, |name: &str| folder.path().join(name));
        tool("jmap", &[&format!("-histo:live,file={}", at("histogram").display()), id]);
        tool("jinfo", &["-flag", "+PrintConcurrentLocks", id]);
        service.jcmd("VM.set_flag HeapDumpGzipLevel 4");
        service.jcmd("VM.log output=late.log what=gc decorators=none");
        service.jcmd("GC.run");
        let read = |name: &str| std::fs::read_to_string(at(name)).unwrap();
        let answers = [
            (read("histogram"), "1234 ", 1..4),
            (read("late.log"), "Pause Full", 1..5),
            (tool("jstack", &["-l", id]), "ReentrantLock$NonfairSync", 2..4),
            (tool("jinfo", &[id]), "key=", 0..1),
            (tool("jinfo", &["-flag", "PrintConcurrentLocks", id]), "-XX", 0..1),
            (service.jcmd("VM.flags -all"), " HeapDumpGzipLevel ", 1..4),
            (service.jcmd("VM.set_flag MaxHeapSize 1"), "writeable", 0..5),
            (service.jcmd("VM.command_line"), "java_command", 0..2),
            (service.jcmd("VM.class_hierarchy Served$Item"), "Object", 0..1),
            (service.jcmd("VM.classloader_stats"), "AppClassLoader", 6..7),
            (service.jcmd("VM.classloaders"), "PlatformClassLoader", 1..3),
            (service.jcmd("VM.metaspace"), "MaxMetaspaceSize", 0..2),
            (service.jcmd("GC.finalizer_info"), "No instances", 0..6),
        ];
        answers.map(|(text, mark, columns)| {
            let line = text.lines().find(|line| line.contains(mark)).unwrap_or_else(|| panic!("no {mark} in {text}"));
            line.split_whitespace().take(columns.end).skip(columns.start).collect::<Vec<_>>().join(" ")
        })
    });
    assert_eq!(ours, theirs);
}

#[test]
fn jstat_counts_classes_and_compilations() {
    let service = Service::start(&mut rjava());
    for (option, least) in [("-class", 400.0), ("-compiler", 1.0)] {
        let table = tool("jstat", &[option, &service.id, "200", "2"]);
        let row: Vec<f64> =
            table.lines().last().unwrap().split_whitespace().map(|cell| cell.parse().unwrap()).collect();
        assert!(row[0] >= least, "{table}");
    }
}

#[test]
fn a_dump_is_named_by_its_process_and_an_option_is_not_a_file() {
    let folder = tempfile::tempdir().unwrap();
    let service = Service::start(rjava().current_dir(&folder));
    service.jcmd("GC.heap_dump x-%p.hprof");
    run(Command::new(rjvm_tests::jdk().join("bin/jcmd")).args([&service.id, "GC.heap_dump -gz 1 other"]));
    assert!(folder.path().join(format!("x-{}.hprof", service.id)).exists() && !folder.path().join("1").exists());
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
