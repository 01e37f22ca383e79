//! The command line means what it means to `java`.

use std::fs;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::process::{Command, Stdio};

use rjvm_tests::{compile, hotspot, jdk, rjava, run, source};

/// A folder with `Echo` as `classes/`, `lib/echo.jar`, `Echo.java`, and the module `demo` in `modules/`.
fn workspace() -> tempfile::TempDir {
    let (folder, echo) = (tempfile::tempdir().unwrap(), source("tests/fixtures/launcher/Echo.java"));
    let at = |path: &str| folder.path().join(path);
    let tool = |name: &str, line: &str| {
        run(Command::new(jdk().join("bin").join(name)).args(line.split(' ')).current_dir(&folder)).expect_success()
    };
    std::os::unix::fs::symlink(compile("launcher", std::slice::from_ref(&echo), &[]), at("classes")).unwrap();
    fs::copy(&echo, at("Echo.java")).unwrap();
    fs::create_dir(at("demo")).unwrap();
    fs::write(at("demo/Echo.java"), format!("package demo; {}", fs::read_to_string(echo).unwrap())).unwrap();
    fs::write(at("module-info.java"), "module demo {}").unwrap();
    fs::create_dir(at("lib")).unwrap();
    tool("jar", "cfe lib/echo.jar Echo -C classes/ Echo.class");
    tool("javac", "-d modules/demo module-info.java demo/Echo.java");
    folder
}

fn compare(folder: &Path, line: &str, environment: &[(&str, &str)]) {
    let [ours, theirs] = [rjava(), hotspot()]
        .map(|mut java| run(java.args(line.split(' ')).envs(environment.iter().copied()).current_dir(folder)));
    assert_eq!(ours, theirs, "{line} with {environment:?}");
}

#[test]
fn command_lines() {
    let folder = workspace();
    let options = "# a comment\r\n-cp 'classes'\t\"-Dkey=two \\\n   words\\t\\\\\" -ea\nEcho \"\" a#b\n@not-a-file";
    fs::write(folder.path().join("options"), options).unwrap();
    for line in [
        "-cp classes Echo one @two -three",
        "--class-path=classes -Dkey=a=b -ea Echo",
        "-classpath lib/* -ea -da:Echo Echo",
        "-Dkey -ea:... -jar lib/echo.jar x",
        "-Xbootclasspath/a:lib/echo.jar Echo",
        "--add-opens java.base/java.lang=ALL-UNNAMED -cp classes Echo",
        "-p modules --add-opens=java.base/java.lang=demo -ea:demo... -m demo/demo.Echo x y",
        "--module-path modules --add-modules demo demo.Echo",
        "--limit-modules java.logging --list-modules",
        "Echo.java x",
        "@options last",
        "--dry-run -cp classes Echo",
        "-cp classes Missing",
        "-cp classes java.lang.Object",
        "-p modules -m absent/a.B",
        "-XX:+NoSuchFlag Echo",
        "-Xmx12q Echo",
        "-Xms64m -Xmx8m Echo",
        "--no-such-option Echo",
    ] {
        compare(folder.path(), line, &[]);
    }
    compare(folder.path(), "Echo", &[("CLASSPATH", "lib/*"), ("JAVA_TOOL_OPTIONS", "-Dkey='a b' -ea")]);
    compare(folder.path(), "-Dkey=late Echo", &[("JDK_JAVA_OPTIONS", "-cp classes -Dkey=early")]);
    compare(folder.path(), "-cp classes -Dkey=é世 Echo é世", &[("LC_ALL", "C.UTF-8")]);
}

#[test]
fn what_is_not_supported_is_named() {
    for (option, expected) in [
        ("-agentlib:jdwp", "does not support debuggers"),
        ("-Xbootclasspath/p:a", "--patch-module"),
        ("-Djava.ext.dirs=a", "-classpath"),
    ] {
        let output = run(rjava().args([option, "-version"]));
        assert!(output.status == Some(1) && (output.stdout.clone() + &output.stderr).contains(expected), "{output:?}");
    }
    for option in ["-XX:+UseG1GC", "-XX:MaxPermSize=64m", "-XX:StartFlightRecording=duration=1s"] {
        let output = run(rjava().args([option, "--version"])).expect_success();
        assert!(
            output.stderr.lines().count() == 1 && output.stderr.contains(option) && output.stdout.contains("rjava")
        );
    }
}

#[test]
fn without_a_jdk_it_says_what_to_install() {
    let unset = run(rjava().arg("-version").env_remove("JAVA_HOME").env("PATH", "/nowhere"));
    let wrong = run(rjava().arg("-version").env("JAVA_HOME", "/etc"));
    for (output, looked_at) in [(unset, "no java on PATH"), (wrong, "JAVA_HOME leads to /etc")] {
        assert!(
            output.status == Some(1) && output.stderr.contains(looked_at) && output.stderr.contains("openjdk-17-jdk")
        );
    }
}

#[test]
fn verbose_class_lists_loaded_classes() {
    let output = run(rjava().args(["-verbose:class", "-version"])).expect_success();
    assert!(output.stdout.contains("[info][class,load] java.lang.Object source: jrt:/java.base"));
}

#[test]
fn signals() {
    let classes = compile("launcher", &[source("tests/fixtures/launcher/Echo.java")], &[]);
    for (signal, status) in [(libc::SIGTERM, 143), (libc::SIGINT, 130)] {
        // A background job starts with SIGINT ignored, which a JVM would respect.
        let mut command = Command::new("env");
        command
            .arg("--default-signal=INT")
            .arg(rjvm_tests::program("rjava"))
            .arg("-cp")
            .arg(&classes)
            .args(["Echo", "wait"]);
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        let (mut out, mut text) = (BufReader::new(child.stdout.take().unwrap()), String::new());
        for (awaited, next) in [("ready", libc::SIGQUIT), ("class space", signal)] {
            while !text.contains(awaited) {
                assert!(out.read_line(&mut text).unwrap() > 0, "{text}");
            }
            unsafe { libc::kill(child.id() as i32, next) };
        }
        out.read_to_string(&mut text).unwrap();
        assert_eq!(child.wait().unwrap().code(), Some(status));
        for expected in ["\"main\" #", " prio=5 ", "\tat Echo.main(Echo.java:", "\"Finalizer\"", "hook\n"] {
            assert!(text.contains(expected), "no {expected} in {text}");
        }
    }
}

fn probe(line: &str) -> rjvm_tests::Output {
    let classes = compile("probe", &[source("tests/fixtures/launcher/Probe.java")], &[]);
    run(rjava().arg("-cp").arg(classes).args(line.split(' ')))
}

#[test]
fn xss_sets_the_depth_of_the_stack() {
    let [small, large] = ["-Xss512k", "-XX:ThreadStackSize=4096"]
        .map(|size| probe(&format!("-Xint {size} Probe")).expect_success().stdout.trim().parse::<u32>().unwrap());
    assert!((7 * small..9 * small).contains(&large), "{small} and {large} frames");
}

#[test]
fn jfr_and_foreign_functions_are_refused_by_name() {
    if rjvm_tests::jdk_release() > 17 {
        return eprintln!("skipped: only JDK 17 has the incubating API");
    }
    let errors =
        probe("--add-modules=jdk.incubator.foreign --enable-native-access=ALL-UNNAMED Probe unsupported").stderr;
    assert!(
        errors.contains("Flight Recorder is not supported")
            && errors.contains("rjava does not support the foreign function API"),
        "{errors}"
    );
}
