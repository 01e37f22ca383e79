//! Real programs, from launch to exit, on rjava and on HotSpot.

use std::path::Path;

use super::{heading, median, timed};
use crate::{COMPILE_JAVA_BASE, Usage, driver, hotspot, jars, random_program, rjava, source};

pub(super) const HEAP: [&str; 3] = ["-XX:+UseSerialGC", "-Xms384m", "-Xmx1g"];

/// Each program's name and command line. Compilers get their sources in `inputs`.
pub(super) fn programs(inputs: &Path) -> Vec<(&'static str, Vec<String>)> {
    let line = |words: &[&str]| words.iter().map(|&word| word.to_owned()).collect::<Vec<_>>();
    let script = |name: &str| source("tests/bench/scripts").join(name).display().to_string();
    let patch = format!("java.base={}", inputs.join("java.base").display());
    let mut javac = line(&[&COMPILE_JAVA_BASE[..4], &[&patch, "-d", "out"]].concat());
    javac.extend(crate::java_util_sources(inputs).iter().map(|path| path.display().to_string()));
    let compiler = "org.eclipse.jdt.internal.compiler.batch.Main";
    let mut ecj =
        line(&["-cp", &jars(&["eclipse-jdt-core.jar"]), compiler, "-16", "-nowarn", "-proc:none", "-d", "out"]);
    ecj.extend((0..200).map(|seed| {
        let path = inputs.join(format!("Seed{seed}.java"));
        std::fs::write(&path, random_program::generate(&format!("Seed{seed}"), seed)).expect("a source file");
        path.display().to_string()
    }));
    let tomcat = driver(&["tomcat10-embed-core.jar", "tomcat10-annotations-api.jar"], "WebServer");
    vec![
        ("javac", javac),
        ("ecj", ecj),
        (
            "H2",
            line(&[
                "-Dscale=50",
                "-cp",
                &driver(&["h2.jar"], "Database"),
                "Database",
                "jdbc:h2:./orders;LOCK_TIMEOUT=60000",
                "4",
            ]),
        ),
        ("Rhino", line(&["-cp", &jars(&["js.jar"]), "org.mozilla.javascript.tools.shell.Main", &script("orders.js")])),
        ("Groovy", line(&["-cp", "/usr/share/groovy/lib/*", "groovy.ui.GroovyMain", &script("orders.groovy")])),
        ("Lucene", line(&["-Dscale=40", "-cp", &driver(&["lucene-core-8"], "Search"), "Search"])),
        ("Tomcat", line(&["-Dscale=30", "-cp", &tomcat, "WebServer"])),
    ]
}

pub fn whole_runs() {
    let inputs = tempfile::tempdir().expect("a folder");
    heading("Whole runs", &["Program", "rjava, s", "java, s", "Time over java", "rjava, MiB", "java, MiB"]);
    let row = |(name, arguments): (&str, Vec<String>)| {
        let run = |mut java: std::process::Command| {
            let folder = tempfile::tempdir().expect("a folder");
            timed(java.args(HEAP).args(&arguments).current_dir(&folder), 800).1
        };
        let rounds: Vec<_> = (0..super::runs()).map(|_| [rjava(), hotspot()].map(run)).collect();
        let [[ours, theirs], peaks] =
            [|usage: &Usage| usage.time.as_secs_f64(), |usage: &Usage| (usage.peak_bytes >> 20) as f64]
                .map(|figure| [0, 1].map(|vm| median(rounds.iter().map(|round| figure(&round[vm])).collect())));
        println!("| {name} | {ours:.1} | {theirs:.1} | {:.2} | {} | {} |", ours / theirs, peaks[0], peaks[1]);
        ours / theirs
    };
    let ratios: Vec<_> = programs(inputs.path()).into_iter().map(row).collect();
    println!("| geometric mean | | | {:.2} | | |", super::geometric_mean(&ratios));
}
