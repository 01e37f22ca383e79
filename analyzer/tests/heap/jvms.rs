//! The JVMs that the tests make dumps with, and the Java programs that they run.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

pub fn project() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// The samples and the tests' own programs, compiled.
pub fn classes() -> &'static Path {
    static CLASSES: OnceLock<PathBuf> = OnceLock::new();
    CLASSES.get_or_init(|| {
        let classes = Path::new(env!("CARGO_TARGET_TMPDIR")).join("analyzer-classes");
        let sources = ["samples", "analyzer/tests/java"]
            .into_iter()
            .flat_map(|folder| project().join(folder).read_dir().unwrap());
        let sources =
            sources.map(|entry| entry.unwrap().path()).filter(|path| path.extension().is_some_and(|end| end == "java"));
        let status = Command::new("javac")
            .args(["--release", "17", "-encoding", "UTF-8", "-d"])
            .arg(&classes)
            .args(sources)
            .status();
        assert!(status.expect("javac is on PATH").success());
        classes
    })
}

/// `cargo test` on the whole workspace builds it beside the analyzer.
pub fn rjava() -> Option<PathBuf> {
    let built = Some(Path::new(crate::ANALYZER).with_file_name("rjava")).filter(|path| path.exists());
    if built.is_none() {
        eprintln!("skipped: rjava is not built");
    }
    built
}

/// Runs `program` in a 64 MB heap, and leaves `PROGRAM.hprof` and `PROGRAM.log` in `folder`.
pub fn dump(java: &Path, folder: &Path, program: &str) -> String {
    let file = format!("{program}.hprof");
    let output = Command::new(java)
        .current_dir(folder)
        .args(["-Xmx64m", "-XX:+UseSerialGC", "-XX:+HeapDumpOnOutOfMemoryError"])
        .args([format!("-XX:HeapDumpPath={file}"), format!("-Xlog:gc*:file={program}.log")])
        .arg("-cp")
        .arg(classes())
        .args(["DumpAfter", program, &file])
        .output()
        .unwrap();
    assert!(folder.join(&file).exists(), "{program} on {java:?}: {}", String::from_utf8_lossy(&output.stderr));
    file
}

/// The `java` of another release, from `RJVM_JDK8`, `RJVM_JDK11`, `RJVM_JDK21` or `RJVM_JDK25`.
pub fn java_of(release: u32) -> Option<PathBuf> {
    let home = std::env::var_os(format!("RJVM_JDK{release}")).filter(|home| !home.is_empty());
    if home.is_none() {
        eprintln!("skipped: RJVM_JDK{release} is not set");
    }
    home.map(|home| Path::new(&home).join("bin/java"))
}

/// Runs one of the tests' programs to its end, and returns what it printed. `arguments` may start with options.
pub fn output(java: &Path, folder: &Path, arguments: &[&str]) -> String {
    let output = Command::new(java).current_dir(folder).arg("-cp").arg(classes()).args(arguments).output().unwrap();
    assert!(output.status.success(), "{java:?} {arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}
