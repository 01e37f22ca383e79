//! Real programs, from Debian's packages, give the same results on rjava as on HotSpot.

use std::path::PathBuf;
use std::process::Command;

use rjvm_tests::{driver, files, hotspot, jars, rjava, run, same_as_hotspot, source};

/// The defaults, and a young generation small enough to be collected all the time.
const MODES: [&[&str]; 2] = [&[], &["-Xmn2m", "-XX:CompileThreshold=5", "-XX:Tier4CompileThreshold=500"]];

fn check(class_path: &str, command: &[&str], expected: &str) {
    // Only Debian's own JDKs look there by default.
    let libraries = "-Djava.library.path=/usr/lib/x86_64-linux-gnu/jni";
    let output = same_as_hotspot(&[&[libraries, "-cp", class_path], command].concat(), &MODES).expect_success();
    assert!(output.stdout.contains(expected), "{}", output.stdout);
}

fn check_driver(libraries: &[&str], command: &[&str], expected: &str) {
    check(&driver(libraries, command[0]), command, expected);
}

/// Runs a compiler on both VMs, and compares every class file. Returns how many there are.
fn same_class_files(arguments: impl Fn(&mut Command)) -> usize {
    let [theirs, ours] = [hotspot(), rjava()].map(|mut java| {
        let out = tempfile::tempdir().unwrap();
        arguments(&mut java);
        run(java.arg("-d").arg(out.path())).expect_success();
        let read = |class: PathBuf| (class.strip_prefix(&out).unwrap().to_owned(), std::fs::read(&class).unwrap());
        files(out.path(), "class").into_iter().map(read).collect::<Vec<_>>()
    });
    assert!(ours == theirs, "the class files differ");
    ours.len()
}

#[test]
fn javac_compiles_java_util() {
    let folder = tempfile::tempdir().unwrap();
    let sources = rjvm_tests::java_util_sources(folder.path());
    let count =
        same_class_files(|java| _ = java.args(rjvm_tests::COMPILE_JAVA_BASE).args(&sources).current_dir(&folder));
    assert!(count > 1000);
}

#[test]
fn ecj() {
    let count = same_class_files(|java| {
        java.args([
            "-cp",
            &jars(&["eclipse-jdt-core.jar"]),
            "org.eclipse.jdt.internal.compiler.batch.Main",
            "-16",
            "-nowarn",
            "-proc:none",
        ]);
        java.args(
            ["Arithmetic", "Failures", "Threads", "References"]
                .map(|name| source(&format!("tests/programs/{name}.java"))),
        );
    });
    assert!(count > 5);
}

#[test]
fn h2_under_concurrent_clients() {
    check_driver(&["h2.jar"], &["Database", "jdbc:h2:./orders;LOCK_TIMEOUT=60000", "4"], "customer 6 1712");
}

#[test]
fn sqlite_through_jni() {
    let libraries = ["xerial-sqlite-jdbc.jar", "slf4j-api.jar", "slf4j-nop.jar"];
    check_driver(&libraries, &["Database", "jdbc:sqlite:orders.db", "1"], "customer 6 428");
}

#[test]
fn derby() {
    check_driver(&["derby.jar"], &["Database", "jdbc:derby:orders;create=true", "2"], "customer 6 856");
}

#[test]
fn lucene() {
    check_driver(&["lucene-core-8"], &["Search"], "body:word17");
}

#[test]
fn tomcat() {
    check_driver(&["tomcat10-embed-core.jar", "tomcat10-annotations-api.jar"], &["WebServer"], "87176640");
}

#[test]
fn junit_5() {
    let libraries = [
        "junit-jupiter",
        "junit-platform-commons",
        "junit-platform-engine",
        "junit-platform-launcher",
        "opentest4j.jar",
        "apiguardian",
        "univocity",
    ];
    check_driver(&libraries, &["UnitTests"], "3 passed");
}

#[test]
fn tls() {
    let folder = tempfile::tempdir().unwrap();
    let store = folder.path().join("keys").display().to_string();
    let options =
        ["-genkeypair", "-keyalg", "EC", "-dname", "CN=localhost", "-storepass", "password", "-keystore", &store];
    run(rjava().args(["-m", "java.base/sun.security.tools.keytool.Main"]).args(options)).expect_success();
    check_driver(&[], &["Tls", &store, "password"], "TLSv1.3");
}

#[test]
fn rhino() {
    let script =
        "function f(n) { return n < 2 ? n : f(n - 1) + f(n - 2) } print(JSON.stringify([f(24), 'a-b'.split(/-/)]))";
    check(&jars(&["js.jar"]), &["org.mozilla.javascript.tools.shell.Main", "-e", script], r#"[46368,["a","b"]]"#);
}

#[test]
fn groovy() {
    let script = "class P { int n }; println((1..2000).collect { new P(n: it) }.findAll { it.n % 3 == 0 }*.n.sum())";
    check("/usr/share/groovy/lib/*", &["groovy.ui.GroovyMain", "-e", script], "666333");
}

#[test]
fn clojure() {
    let script = "(println (reduce + (pmap #(* % %) (range 1000)))) (shutdown-agents)";
    check(&jars(&["clojure.jar"]), &["clojure.main", "-e", script], "332833500");
}

#[test]
fn jython() {
    let script = "import re; print(sum(len(re.sub('1+', '', str(n ** 9))) for n in range(300)) > 0, 2 ** 70)";
    check(
        &jars(&["jython.jar"]),
        &["-Dpython.home=/usr/share/jython", "-Dpython.cachedir.skip=true", "org.python.util.jython", "-c", script],
        "1180591620717411303424",
    );
}

#[test]
fn beanshell() {
    let folder = tempfile::tempdir().unwrap();
    let script = folder.path().join("sum.bsh");
    std::fs::write(
        &script,
        "sum = 0; for (i : new int[] {1, 2, 3}) sum += i; new Runnable() { run() { print(sum); } }.run();",
    )
    .unwrap();
    check(&jars(&["bsh.jar"]), &["bsh.Interpreter", script.to_str().unwrap()], "6");
}

#[test]
fn ant() {
    let folder = tempfile::tempdir().unwrap();
    let build = folder.path().join("build.xml");
    let tasks = r#"<echo file="a">text</echo><zip destfile="a.zip" basedir="." includes="a"/><checksum file="a" property="sum"/>"#;
    std::fs::write(&build, format!(r#"<project>{tasks}<echo level="error">${{sum}}</echo></project>"#)).unwrap();
    let command = ["org.apache.tools.ant.Main", "-silent", "-f", build.to_str().unwrap()];
    let output = same_as_hotspot(&[&["-cp", &jars(&["ant.jar", "ant-launcher.jar"])], &command[..]].concat(), &MODES)
        .expect_success();
    assert!((output.stdout + &output.stderr).contains("1cb251ec0d568de6a929b520c4aed8d1"));
}

#[test]
fn old_class_files_with_subroutines() {
    let folder = tempfile::tempdir().unwrap();
    let mut ecj = hotspot();
    ecj.args(["-cp", &jars(&["eclipse-jdt-core.jar"]), "org.eclipse.jdt.internal.compiler.batch.Main"]);
    ecj.args(["-source", "1.4", "-target", "1.4", "-d"]).arg(folder.path());
    run(ecj.arg(source("tests/fixtures/real/Subroutines.java"))).expect_success();
    let listing =
        run(Command::new(rjvm_tests::jdk().join("bin/javap")).args(["-c", "Subroutines.class"]).current_dir(&folder));
    assert!(listing.stdout.contains(": jsr"), "{listing:?}");
    let arguments = ["-cp".as_ref(), folder.path().as_os_str(), "Subroutines".as_ref()];
    same_as_hotspot(&arguments, &[&[], &["-Xmn1m", "-XX:+VerifyAfterGC"]]).expect_success();
}
