//! Compiling the test library and the tests, on HotSpot.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::Test;
use super::description::Step;
use crate::{compile, files, hotspot, jars, jdk_release, measure, source};

const LIBRARIES: [&str; 18] = [
    "asmtools.jar",
    "testng.jar",
    "jcommander.jar",
    "slf4j-api.jar",
    "junit4.jar",
    "hamcrest.jar",
    "junit-jupiter-api.jar",
    "junit-jupiter-engine.jar",
    "junit-jupiter-params.jar",
    "junit-vintage-engine.jar",
    "junit-platform-commons.jar",
    "junit-platform-console.jar",
    "junit-platform-engine.jar",
    "junit-platform-launcher.jar",
    "junit-platform-reporting.jar",
    "opentest4j.jar",
    "picocli.jar",
    "univocity-parsers.jar",
];
/// What the test library uses of `java.base`.
const INTERNALS: [&str; 7] = [
    "jdk.internal.misc",
    "jdk.internal.module",
    "jdk.internal.platform",
    "jdk.internal.org.objectweb.asm",
    "jdk.internal.org.objectweb.asm.tree",
    "jdk.internal.vm.annotation",
    "sun.security.util",
];
/// The parts of the test library that are compiled once. A test that needs another compiles it for itself.
const COMMON: [&str; 7] = ["", "process", "util", "compiler", "helpers", "format", "management"];

fn joined(paths: impl IntoIterator<Item = PathBuf>) -> OsString {
    std::env::join_paths(paths).expect("plain paths")
}

/// Runs each line's tool: see `CompileAll.java`.
fn run_tools(lines: &[Vec<String>], work: &Path, class_path: &[PathBuf]) {
    let list = work.join("to-compile");
    fs::write(&list, lines.iter().map(|line| line.join("\t") + "\n").collect::<String>()).expect("the list");
    let mut java = hotspot();
    java.args(["-XX:+UseSerialGC", "-cp"]).arg(joined(class_path.to_vec())).arg("CompileAll").arg(list);
    measure(java.current_dir(work), Duration::from_secs(7200)).0.expect_success();
}

fn text(path: impl AsRef<Path>) -> String {
    path.as_ref().display().to_string()
}

/// The class path that every test has: the harnesses, and the test library.
pub fn support(root: &Path, work: &Path) -> Vec<PathBuf> {
    let library = work.join("library");
    let mut class_path = vec![compile("conformance", &files(&source("tests/conformance"), "java"), &[])];
    class_path.extend(std::env::split_paths(&jars(&LIBRARIES)));
    if !library.exists() {
        fs::create_dir_all(&library).expect("a folder for classes");
        let mut javac: Vec<String> = ["javac", "-nowarn", "-proc:none", "-d"].map(String::from).into();
        javac.extend([text(&library), "-sourcepath".into(), text(root.join("lib"))]);
        javac.extend(INTERNALS.map(|package| format!("--add-exports=java.base/{package}=ALL-UNNAMED")));
        let sources = COMMON.iter().flat_map(|part| sources_in(&root.join("lib/jdk/test/lib").join(part)));
        let lines: Vec<_> =
            sources.map(|file| [javac.clone(), vec!["-cp".into(), text(&library), text(file)]].concat()).collect();
        run_tools(&lines, work, &class_path);
    }
    class_path.push(library);
    class_path
}

/// Not those of its subfolders.
fn sources_in(folder: &Path) -> Vec<PathBuf> {
    files(folder, "java").into_iter().filter(|file| file.parent() == Some(folder.components().as_path())).collect()
}

impl Test {
    pub(super) fn source_path(&self) -> Vec<PathBuf> {
        [&[self.folder().to_owned()], &*self.libraries].concat()
    }

    /// The sources of a class or a package. A test's own package is often not its folder.
    fn sources_of(&self, name: &str) -> Vec<PathBuf> {
        let path = name.replace('.', "/");
        if let Some(package) = path.strip_suffix('*') {
            return self.source_path().iter().flat_map(|folder| sources_in(&folder.join(package))).collect();
        }
        let beside = self.folder().join(path.rsplit('/').next().unwrap_or_default());
        let places = self.source_path().into_iter().map(|folder| folder.join(&path)).chain([beside]);
        places.map(|place| place.with_extension("java")).find(|file| file.exists()).into_iter().collect()
    }

    fn tool_lines(&self, class_path: &[PathBuf]) -> Vec<Vec<String>> {
        let classes = self.classes();
        let mut javac: Vec<String> = ["javac", "-nowarn", "-proc:none", "-encoding", "UTF-8"].map(String::from).into();
        javac.extend(["-d".into(), text(&classes), "-sourcepath".into(), text(joined(self.source_path()))]);
        javac.extend(["-cp".into(), text(joined([std::slice::from_ref(&classes), class_path].concat()))]);
        javac.extend(self.description.module_options(true));
        if self.description.uses_preview {
            javac.extend(["--enable-preview".into(), "-source".into(), jdk_release().to_string()]);
        }
        let is_library = |name: &str| name.starts_with("jdk.test.lib.") && !name.ends_with('*');
        let is_compiled = |name: &str| {
            let file = name.replace('.', "/") + ".class";
            is_library(name) && class_path.iter().any(|folder| folder.join(&file).exists())
        };

        let (mut lines, mut built) = (Vec::new(), Vec::new());
        let mut pending = Vec::new();
        for step in &self.description.steps {
            match step {
                Step::Build(name) if is_compiled(name) => {}
                Step::Build(name) => {
                    let sources = self.sources_of(name).into_iter().map(text);
                    pending.extend(sources.filter(|file| !built.contains(file)).collect::<Vec<_>>());
                }
                Step::Compile(words) => {
                    if !pending.is_empty() {
                        lines.push([javac.clone(), std::mem::take(&mut pending)].concat());
                    }
                    let mut arguments = Vec::new();
                    for word in words {
                        let file = text(self.folder().join(word));
                        match word.rsplit_once('.').map(|parts| parts.1) {
                            Some(tool @ ("jasm" | "jcod")) => {
                                lines.push(vec![tool.into(), "-d".into(), text(&classes), file])
                            }
                            Some("java") => arguments.push(file),
                            _ => arguments.push(word.replace("${jdk.version}", &jdk_release().to_string())),
                        }
                    }
                    built.extend(arguments.clone());
                    if arguments.iter().any(|argument| argument.ends_with(".java")) {
                        lines.push([javac.clone(), arguments].concat());
                    }
                }
            }
        }
        if !pending.is_empty() {
            lines.push([javac, pending].concat());
        }
        lines
    }
}

/// Compiles the tests that have no classes yet. One that doesn't compile then fails on both VMs.
pub fn compile_new(tests: &[Test], work: &Path, class_path: &[PathBuf]) {
    let mut lines = Vec::new();
    for test in tests.iter().filter(|test| files(&test.classes(), "class").is_empty()) {
        fs::create_dir_all(test.classes()).expect("a folder for classes");
        lines.extend(test.tool_lines(class_path));
    }
    run_tools(&lines, work, class_path);
}
