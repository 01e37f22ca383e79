//! A service's launch line, and the limits around it, do to rjava what they do to HotSpot.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use rjvm_tests::service::{Service, assert_has, classes, tool};
use rjvm_tests::{Output, hotspot, jdk, jdk_release, program, rjava, run};

/// `java`, started by the program that `line` begins with.
fn under(line: &str, java: &Command) -> Command {
    let mut words = line.split(' ');
    let mut command = Command::new(words.next().unwrap());
    command.args(words).arg(java.get_program()).args(java.get_args());
    command
}

/// Asks `Settings.java`.
fn ask(java: &mut Command, folder: &Path, options: &str, questions: &str) -> Output {
    java.args(options.split_whitespace()).arg("-cp").arg(classes()).arg("Settings").args(questions.split(' '));
    run(java.current_dir(folder))
}

#[track_caller]
fn compare(folder: &Path, options: &str, questions: &str) {
    let [ours, theirs] = [rjava(), hotspot()].map(|mut java| {
        let output = ask(java.arg("-XX:+UseParallelGC"), folder, options, questions);
        (output.status, output.stdout)
    });
    assert_eq!(ours, theirs, "{options}");
}

#[test]
fn the_heap_is_sized_by_the_memory() {
    for options in [
        "-XX:MaxRAM=200m",
        "-XX:MaxRAM=400m",
        "-XX:MaxRAM=2g -XX:MaxRAMPercentage=62.5 -XX:InitialRAMPercentage=12.5",
        "-XX:MaxRAM=128m -XX:MinRAMPercentage=75",
        "-XX:MaxRAM=1g -Xms512m",
        "-XX:MaxRAM=64g -XX:MaxRAMPercentage=75 -Xms64m",
        "-XX:+AggressiveHeap -Xlog:disable",
        if jdk_release() < 23 { "-XX:MaxRAM=1g -XX:MaxRAMFraction=2" } else { "-XX:MaxRAM=1g" },
    ] {
        compare(Path::new("."), options, "MaxHeapSize InitialHeapSize");
    }
}

#[test]
fn flags_are_obeyed() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("options"), "-Dkey='a b'\r\n-Xmx64m\n").unwrap();
    fs::write(folder.path().join("flags"), "# a comment\nActiveProcessorCount=5\n+HeapDumpOnOutOfMemoryError\n")
        .unwrap();
    for (options, questions) in [
        ("-XX:AutoBoxCacheMax=1000", "boxes"),
        ("-XX:ActiveProcessorCount=-1", "processors"),
        ("-XX:-UseContainerSupport", "processors MaxHeapSize"),
        ("-XX:VMOptionsFile=options", "property=key MaxHeapSize"),
        ("-XX:Flags=flags", "processors HeapDumpOnOutOfMemoryError"),
        ("--enable-native-access ALL-UNNAMED -XX:MaxHeapFreeRatio=30", "MaxHeapFreeRatio"),
        ("-XX:MaxDirectMemorySize=9223372036854775807", "MaxDirectMemorySize"),
        ("", "version UseG1GC UseCompressedOops ObjectAlignmentInBytes"),
        ("", "set=HeapDumpGzipLevel=99 set=HeapDumpGzipLevel=3 set=MaxHeapSize=1 set=MinHeapFreeRatio=101"),
    ] {
        compare(folder.path(), options, questions);
    }
}

#[test]
fn each_command_for_an_out_of_memory_error_runs() {
    for mut java in [rjava(), hotspot()] {
        let folder = tempfile::tempdir().unwrap();
        java.args(["-XX:OnOutOfMemoryError=touch first", "-XX:OnOutOfMemoryError=touch second"]);
        assert_eq!(ask(&mut java, folder.path(), "-Xmx32m", "exhaust").status, Some(1));
        assert!(["first", "second"].iter().all(|name| folder.path().join(name).exists()));
    }
}

#[test]
fn an_out_of_memory_error_can_end_it_with_a_report() {
    for mut java in [rjava(), hotspot()] {
        let folder = tempfile::tempdir().unwrap();
        let options = "-Xmx32m -XX:+CrashOnOutOfMemoryError -XX:-CreateCoredumpOnCrash -XX:ErrorFile=report";
        let output = ask(&mut java, folder.path(), options, "exhaust");
        assert_eq!(output.status, Some(1));
        assert_has(&output.stdout, "Aborting due to java.lang.OutOfMemoryError: Java heap space");
        assert_has(&fs::read_to_string(folder.path().join("report")).unwrap(), "Settings.answer");
    }
}

#[test]
fn the_limit_on_open_files_is_raised() {
    for (flag, status) in [("-XX:+MaxFDLimit", 0), ("-XX:-MaxFDLimit", 1)] {
        for java in [rjava(), hotspot()] {
            let output = ask(&mut under("prlimit --nofile=1024:2000", &java), Path::new("."), flag, "files");
            assert_eq!(output.status, Some(status), "{output:?}");
        }
    }
}

#[test]
fn reserved_memory_does_not_count_as_data() {
    let mut java = under("prlimit --data=400000000", &rjava());
    ask(&mut java, Path::new("."), "-Xms16m -Xmx2g", "version").expect_success();
}

#[test]
fn limits_too_low_to_start_are_named() {
    for (limit, options, cause) in [
        ("--as=1000000000", "-Xmx64m", "ulimit -v"),
        ("--as=6000000000", "-Xmx16g", "object heap"),
        ("--data=300000000", "-Xms1g", "ulimit -d"),
        ("--core=0", "-Xmx1m", "Too small maximum heap"),
        ("--core=0", "-Xms64m -XX:MinHeapSize=128m", "Incompatible minimum and initial heap sizes"),
        ("--core=0", "-Xss16k", "stack size specified is too small"),
        ("--core=0", "-XX:MaxMetaspaceSize=64k", "Metaspace"),
    ] {
        let [ours, theirs] = [rjava(), hotspot()].map(|java| {
            let folder = tempfile::tempdir().unwrap();
            ask(&mut under(&format!("prlimit {limit}"), &java), folder.path(), options, "version")
        });
        assert_eq!((ours.status, theirs.status), (Some(1), Some(1)), "{limit} {options}: {ours:?}");
        assert_has(&(ours.stdout + &ours.stderr), cause);
    }
}

#[test]
fn no_limit_on_memory_makes_it_crash() {
    for (limit, megabytes) in [("as", 2000..2400), ("data", 10..210)] {
        for megabytes in megabytes.step_by(10) {
            let mut java = under(&format!("prlimit --core=0 --{limit}={}", (megabytes as u64) << 20), &rjava());
            let folder = tempfile::tempdir().unwrap();
            let output = ask(&mut java, folder.path(), "-Xmx64m", "version");
            assert!(
                matches!(output.status, Some(0 | 1)) && !output.stderr.contains("fatal error"),
                "{limit} of {megabytes} MB: {output:?}"
            );
        }
    }
}

#[test]
fn blocked_signals_are_unblocked() {
    let mut service = Service::start(&mut under("env --block-signal", &rjava()));
    assert_has(&service.jcmd("Thread.print"), "at Served.read(");
    let _input = service.process.stdin.take();
    run(Command::new("sh").args(["-c", "kill $0", &service.id])).expect_success();
    assert_eq!(service.process.wait().unwrap().code(), Some(143));
}

#[test]
fn tools_attach_without_a_signal() {
    for option in ["-Xrs", "-XX:+StartAttachListener"] {
        let service = Service::start(rjava().args([option, "-XX:+PerfDisableSharedMem"]));
        assert!(Path::new(&format!("/tmp/.java_pid{}", service.id)).exists());
        assert_has(&service.jcmd("VM.version"), "rjava");
        assert!(!tool("jps", &["-q"]).lines().any(|id| id == service.id));
    }
}

#[test]
fn counters_are_saved_at_exit() {
    for mut java in [rjava(), hotspot()] {
        let folder = tempfile::tempdir().unwrap();
        ask(&mut java, folder.path(), "-XX:PerfDataSaveFile=saved -XX:+UseSerialGC -Xms60m -Xmn10m", "version")
            .expect_success();
        assert_has(&tool("jstat", &["-gc", &format!("file://{}/saved", folder.path().display())]), " 51200.0 ");
    }
}

#[test]
fn a_log_that_is_truncated_starts_again() {
    let folder = tempfile::tempdir().unwrap();
    let service = Service::start(rjava().arg("-Xlog:gc:file=gc-%hn.log::foldmultilines=true").current_dir(&folder));
    let host = fs::read_to_string("/proc/sys/kernel/hostname").unwrap();
    let log = folder.path().join(format!("gc-{}.log", host.trim()));
    assert_has(&fs::read_to_string(&log).unwrap(), "Using ");
    fs::write(&log, "").unwrap();
    service.jcmd("GC.run");
    let text = fs::read_to_string(&log).unwrap();
    assert!(text.starts_with('[') && text.contains("Pause Full"), "{text:?}");
}

#[test]
fn the_launcher_answers_scripts() {
    let home = |mut java: Command| {
        let settings = run(java.args(["-XshowSettings:properties", "-version"])).expect_success().stderr;
        settings.lines().find(|line| line.trim_start().starts_with("java.home = ")).map(String::from).unwrap()
    };
    assert_eq!(home(rjava()), home(hotspot()));
    for option in ["-fullversion", "--full-version", "--validate-modules"] {
        assert_eq!(run(rjava().arg(option)), run(hotspot().arg(option)));
    }
    assert_has(&run(rjava().arg("-Xinternalversion")).expect_success().stdout, "rjava");

    let folder = tempfile::tempdir().unwrap();
    let script = folder.path().join("script");
    let main = "class A { public static void main(String[] a) { System.out.print(a[0]); } }";
    fs::write(&script, format!("#!{} --source {}\n{main}", program("rjava").display(), jdk_release())).unwrap();
    fs::set_permissions(&script, PermissionsExt::from_mode(0o755)).unwrap();
    assert_eq!(run(Command::new(script).arg("one two")).expect_success().stdout, "one two");
}

#[test]
fn a_java_home_of_its_own_starts_rjava() {
    let folder = tempfile::tempdir().unwrap();
    let home = folder.path().join("home");
    run(rjava().arg("--make-java-home").arg(&home)).expect_success();
    assert_eq!(run(rjava().arg("--make-java-home").arg(&home)).status, Some(1));
    assert_eq!(home.join("bin/javac").canonicalize().unwrap(), jdk().join("bin/javac").canonicalize().unwrap());
    // Builds fork `java.home`'s `bin/java`.
    let mut java = Command::new(home.join("bin/java"));
    let output = ask(java.env_remove("JAVA_HOME"), folder.path(), "", "property=java.home property=java.vm.name");
    assert_has(&output.stdout, &format!("{}\nproperty=java.vm.name: rjava", home.canonicalize().unwrap().display()));
}
