//! Real programs once they are warm.

use std::process::Command;

use super::vm::{print_kernels, self_timed};
use crate::{compile, files, hotspot, libraries, rjava, source};

const TUNED_ON: [&str; 8] = ["Groovy", "Rhino", "Clojure", "scalac", "H2", "Lucene", "Tomcat", "Jackson"];
/// Nothing has been profiled or tuned on these.
const KEPT_ASIDE: [&str; 3] = ["JRuby", "HSQLDB", "Saxon"];
const HEAP: [&str; 2] = ["-Xms1g", "-Xmx1g"];

pub fn programs() {
    let jars = libraries("tests/bench/sustained/pom.xml");
    let classes = compile("sustained", &files(&source("tests/bench/sustained"), "java"), &["-proc:none", "-cp", &jars]);
    let class_path = format!("{}:{jars}", classes.display());
    let row = |name: &&str| {
        let command = |mut java: Command| {
            java.arg("-XX:+UseSerialGC").args(HEAP).args(["-cp", &class_path, "Sustained", name]);
            java
        };
        self_timed([rjava(), hotspot()].map(command), 1200)
    };
    print_kernels("Warm programs", &TUNED_ON.iter().flat_map(row).collect::<Vec<_>>());
    print_kernels("Warm programs that are kept aside", &KEPT_ASIDE.iter().flat_map(row).collect::<Vec<_>>());
}
