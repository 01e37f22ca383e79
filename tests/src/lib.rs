//! What the end-to-end tests, the conformance run and the benchmark share: finding the programs,
//! compiling Java, and running a command to its end.

pub mod bench;
pub mod conformance;
pub mod random_bytecode;
pub mod random_program;
pub mod service;

use std::ffi::OsStr;
use std::io::{Read, Seek};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

/// One of the workspace's programs, which must have been built with the same profile.
pub fn program(name: &str) -> PathBuf {
    let own = std::env::current_exe().expect("this program's path");
    let found = own.ancestors().skip(1).take(2).map(|folder| folder.join(name)).find(|path| path.is_file());
    found.unwrap_or_else(|| panic!("{name} is not built: run `cargo build` first, with the same profile"))
}

/// With the options in `RJVM_OPTIONS`, which put a whole run of the tests in one mode.
pub fn rjava() -> Command {
    let mut java = Command::new(program("rjava"));
    java.args(std::env::var("RJVM_OPTIONS").unwrap_or_default().split_whitespace());
    java
}

/// With these, a fault of the optimizing compiler ends the run, though it might have changed no result.
pub const VERIFYING: [&str; 2] = ["-XX:+VerifyGraphs", "-XX:+AbortVMOnCompilationFailure"];

/// Each collector's options, and the analyzer's name for the collector.
pub const COLLECTORS: [(&[&str], &str); 5] = [
    (&["-XX:+UseSerialGC"], "serial"),
    (&["-XX:+UseParallelGC", "-XX:ParallelGCThreads=3"], "parallel"),
    (&["-XX:+UseParNewGC", "-XX:ParallelGCThreads=2"], "parnew"),
    (&["-XX:+UseConcMarkSweepGC", "-XX:ParallelGCThreads=2"], "cms"),
    (&["-XX:+UseConcMarkSweepGC", "-XX:-UseParNewGC"], "cms"),
];

/// The analyzer's answer as JSON.
#[track_caller]
pub fn analyze(arguments: &[impl AsRef<OsStr>]) -> serde_json::Value {
    let output = run(Command::new(program("rjvm-analyze")).args(arguments).args(["--format", "json"])).expect_success();
    serde_json::from_str(&output.stdout).expect("JSON")
}

/// The JDK that both VMs run on: `JAVA_HOME`, else that of the `java` on `PATH`.
pub fn jdk() -> PathBuf {
    std::env::var_os("JAVA_HOME").map(PathBuf::from).unwrap_or_else(|| {
        let path = std::env::var_os("PATH").unwrap_or_default();
        let java = std::env::split_paths(&path).find_map(|folder| folder.join("java").canonicalize().ok());
        java.as_deref().and_then(|java| java.ancestors().nth(2)).expect("a JDK").to_owned()
    })
}

/// Its feature release, such as 17.
pub fn jdk_release() -> u32 {
    let text = std::fs::read_to_string(jdk().join("release")).expect("the JDK's release file");
    let version = text.lines().find_map(|line| line.strip_prefix("JAVA_VERSION=\""));
    version.and_then(|version| version.split(['.', '-', '"']).next()?.parse().ok()).expect("a version")
}

pub fn hotspot() -> Command {
    Command::new(jdk().join("bin/java"))
}

/// A path within the repository.
pub fn source(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

/// Every file below `folder` with this extension, in order.
pub fn files(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let all = walkdir::WalkDir::new(folder).sort_by_file_name().into_iter().flatten().map(walkdir::DirEntry::into_path);
    all.filter(|path| path.extension() == Some(extension.as_ref())).collect()
}

/// Compiles Java files into a folder of the build's, unless that is newer than all of them.
pub fn compile(name: &str, sources: &[PathBuf], options: &[&str]) -> PathBuf {
    let classes = program("rjava").with_file_name(format!("java-{}-classes", jdk_release())).join(name);
    std::fs::create_dir_all(&classes).expect("a folder for classes");
    let lock = std::fs::File::create(classes.with_extension("lock")).expect("a lock file");
    lock.lock().expect("the lock");
    let (stamp, modified) =
        (classes.with_extension("done"), |path: &Path| path.metadata().and_then(|file| file.modified()).ok());
    if sources.iter().map(|source| modified(source)).max() >= Some(modified(&stamp)) {
        let mut javac = Command::new(jdk().join("bin/javac"));
        run(javac
            // Newer JDKs warn of what the programs test on purpose, such as finalizers.
            .args([
                "-Xlint:all,-path,-processing,-classfile",
                if jdk_release() == 17 { "-Werror" } else { "-nowarn" },
                "-encoding",
                "UTF-8",
                "-g",
                "-d",
            ])
            .arg(&classes)
            .args(options)
            .args(sources))
        .expect_success();
        std::fs::write(stamp, "").expect("a stamp");
    }
    classes
}

/// Builds a JNI library from one of the project's C files.
pub fn compile_library(file: &str, library: &Path) {
    let (mut cc, include) = (Command::new("cc"), jdk().join("include"));
    cc.args(["-O2", "-fno-builtin", "-shared", "-fPIC", "-pthread", "-Wall", "-Wextra", "-Werror", "-o"]).arg(library);
    run(cc.arg("-I").arg(&include).arg("-I").arg(include.join("linux")).arg(source(file))).expect_success();
}

/// The class path of the jars whose names start with one of `prefixes`.
pub fn jars(prefixes: &[&str]) -> String {
    let matching = |prefix: &&str| {
        let mut jars = files(Path::new("/usr/share/java"), "jar");
        jars.retain(|jar| jar.file_name().unwrap_or_default().to_string_lossy().starts_with(prefix));
        assert!(!jars.is_empty(), "no {prefix}*.jar: scripts/test installs it");
        jars
    };
    std::env::join_paths(prefixes.iter().flat_map(matching)).expect("plain paths").to_string_lossy().into_owned()
}

/// The class path of what one of the project's Maven files names, which is fetched if need be.
pub fn libraries(pom: &str) -> String {
    run(Command::new(source("scripts/libraries")).arg(pom)).expect_success().stdout.trim().to_owned()
}

/// The class path of a program in `tests/fixtures/real`, with the libraries that it drives.
pub fn driver(libraries: &[&str], class: &str) -> String {
    let (class_path, file) = (jars(libraries), source(&format!("tests/fixtures/real/{class}.java")));
    format!("{}:{class_path}", compile(class, &[file], &["-cp", &class_path]).display())
}

/// Runs javac on sources in `java.base/` of the current folder.
pub const COMPILE_JAVA_BASE: [&str; 5] =
    ["-m", "jdk.compiler/com.sun.tools.javac.Main", "-nowarn", "--patch-module", "java.base=java.base"];

/// Unpacks `java.util` from the JDK's source into `folder`.
pub fn java_util_sources(folder: &Path) -> Vec<PathBuf> {
    let mut jar = Command::new(jdk().join("bin/jar"));
    run(jar.arg("xf").arg(jdk().join("lib/src.zip")).arg("java.base/java/util").current_dir(folder)).expect_success();
    files(folder, "java")
}

#[derive(Debug, PartialEq, Eq)]
pub struct Output {
    /// `None` if it was killed, by a signal or for taking too long.
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    #[track_caller]
    pub fn expect_success(self) -> Output {
        assert!(self.status == Some(0), "status {:?}\n{}\n{}", self.status, self.stdout, self.stderr);
        self
    }
}

/// A run's cost.
pub struct Usage {
    pub time: Duration,
    pub peak_bytes: u64,
}

pub fn run(command: &mut Command) -> Output {
    measure(command, Duration::from_secs(150)).0
}

/// Runs a command with no input. It and its children are killed at the time limit.
pub fn measure(command: &mut Command, limit: Duration) -> (Output, Usage) {
    let files = [(); 2].map(|()| tempfile::tempfile().expect("a temporary file"));
    let [stdout, stderr] = files.each_ref().map(|file| file.try_clone().expect("a descriptor"));
    let started = Instant::now();
    let spawned =
        command.stdin(Stdio::null()).stdout(stdout).stderr(stderr).process_group(0).spawn().map(|child| child.id());
    let id = spawned.unwrap_or_else(|error| panic!("cannot run {}: {error}", command.get_program().display())) as i32;
    let (done, waiting) = std::sync::mpsc::channel::<()>();
    let watchdog = std::thread::spawn(move || {
        _ = waiting.recv_timeout(limit);
        // SAFETY: `kill` has no preconditions.
        unsafe { libc::kill(-id, libc::SIGKILL) };
    });
    // SAFETY: zeros are a valid `rusage`, and both results are writable.
    let (status, usage) = unsafe {
        let (mut status, mut usage) = (0, std::mem::zeroed::<libc::rusage>());
        libc::wait4(id, &mut status, 0, &mut usage);
        (status, usage)
    };
    let time = started.elapsed();
    drop(done);
    watchdog.join().expect("the watchdog");
    let [stdout, stderr] = files.map(|mut file| {
        let mut bytes = Vec::new();
        file.rewind().and_then(|()| file.read_to_end(&mut bytes)).expect("the output");
        String::from_utf8_lossy(&bytes).into_owned()
    });
    let status = libc::WIFEXITED(status).then(|| libc::WEXITSTATUS(status));
    (Output { status, stdout, stderr }, Usage { time, peak_bytes: usage.ru_maxrss as u64 * 1024 })
}

/// Runs a command line on HotSpot, and on rjava with each set of extra options, each time in an
/// empty folder. All must give the same output and status, which is returned.
#[track_caller]
pub fn same_as_hotspot(arguments: &[impl AsRef<OsStr>], modes: &[&[&str]]) -> Output {
    let in_empty_folder = |command: &mut Command| {
        let folder = tempfile::tempdir().expect("a folder");
        run(command.args(arguments).current_dir(folder.path()))
    };
    let expected = in_empty_folder(hotspot().arg("-XX:-OmitStackTraceInFastThrow"));
    for mode in modes {
        let actual = in_empty_folder(rjava().args(VERIFYING).args(*mode));
        let [ours, theirs] =
            [&actual, &expected].map(|output| format!("{}{}status {:?}", output.stdout, output.stderr, output.status));
        if let Some((index, (ours, theirs))) =
            ours.lines().zip(theirs.lines()).enumerate().find(|(_, (ours, theirs))| ours != theirs)
        {
            panic!("with {mode:?}, line {}:\n  rjava:   {ours}\n  HotSpot: {theirs}\n{}", index + 1, actual.stderr);
        }
        assert_eq!(actual, expected, "with {mode:?}");
    }
    expected
}
