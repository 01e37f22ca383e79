//! Java agents do on rjava what they do on HotSpot, in each tier.

use std::path::{Path, PathBuf};
use std::process::Command;

use rjvm_tests::{analyze, compile, compile_library, files, hotspot, jdk, rjava, run, same_as_hotspot, source};
use serde_json::Value;
use tempfile::TempDir;

const MODES: [&[&str]; 5] = [
    &["-Xbatch"],
    &["-Xint"],
    &["-XX:TieredStopAtLevel=1"],
    &["-XX:CompileThreshold=20", "-XX:Tier4CompileThreshold=100", "-Xbatch", "-XX:+DeoptimizeALot", "-Xmn256k"],
    &["-XX:Tier4CompileThreshold=500", "-XX:ScavengeALotInterval=9973", "-XX:+VerifyAfterGC"],
];

const MANIFEST: &str = "Premain-Class: Agent\nAgent-Class: Agent\nLauncher-Agent-Class: Agent\nMain-Class: Transforming\n\
                        Can-Redefine-Classes: true\nCan-Retransform-Classes: true\nCan-Set-Native-Method-Prefix: true\n";

fn classes(version: &str) -> PathBuf {
    compile(&format!("agents-{version}"), &files(&source("tests/fixtures/agents").join(version), "java"), &[])
}

/// A jar that is both the agent and the programs, and one to append to class paths.
struct Jars(TempDir);

impl Jars {
    fn new() -> Jars {
        let jars = Jars(tempfile::tempdir().unwrap());
        std::fs::write(jars.path("manifest"), MANIFEST).unwrap();
        for (jar, version) in [("agent.jar", "old"), ("appended.jar", "boot")] {
            let mut tool = Command::new(jdk().join("bin/jar"));
            tool.args(["cfm", &jars.path(jar), &jars.path("manifest"), "-C"]).arg(classes(version)).arg(".");
            run(&mut tool).expect_success();
        }
        jars
    }

    fn path(&self, name: &str) -> String {
        self.0.path().join(name).display().to_string()
    }

    fn agent_option(&self) -> String {
        format!("-javaagent:{}=a=b,c", self.path("agent.jar"))
    }

    /// What every program needs, and then these.
    fn arguments(&self, rest: &[&str]) -> Vec<String> {
        let versions = ["old", "new"].map(|version| format!("-D{version}={}", classes(version).display()));
        let common =
            ["-Xshare:off", "-XX:+EnableDynamicAgentLoading", "-cp", &self.path("agent.jar")].map(String::from);
        versions.into_iter().chain(common).chain(rest.iter().map(|&argument| argument.into())).collect()
    }
}

#[test]
fn methods_are_replaced_while_they_run_or_are_inlined() {
    let jars = Jars::new();
    let output = same_as_hotspot(&jars.arguments(&[&jars.agent_option(), "Redefining"]), &MODES).expect_success();
    assert!(output.stdout.starts_with("premain a=b,c\n2121\n100121291\n2120\n2120\n100121291\n"), "{}", output.stdout);
}

#[test]
fn no_change_is_lost() {
    let jars = Jars::new();
    let output = same_as_hotspot(&jars.arguments(&[&jars.agent_option(), "Changing"]), &MODES).expect_success();
    assert!(output.stdout.contains("\n72\n2\nOther: ") && output.stdout.contains("latter"), "{}", output.stdout);
}

#[test]
fn a_wrapped_native_method_stays_registered() {
    let jars = Jars::new();
    let library = jars.path("libregistered.so");
    compile_library("tests/fixtures/agents/registered.c", library.as_ref());
    let arguments =
        jars.arguments(&["-XX:+AllowRedefinitionToAddDeleteMethods", &jars.agent_option(), "Wrapping", &library]);
    for mut java in [hotspot(), rjava()] {
        assert_eq!(run(java.args(&arguments)).expect_success().stdout, "premain a=b,c\n42\n41\n");
    }
}

#[test]
fn an_agent_attaches_to_code_that_is_already_hot() {
    let jars = Jars::new();
    let arguments = jars.arguments(&["-Djdk.attach.allowAttachSelf=true", "Redefining", &jars.path("agent.jar")]);
    let output = same_as_hotspot(&arguments, &[&["-Xbatch"]]).expect_success();
    assert!(output.stdout.starts_with("agentmain late\n2121\n"), "{}", output.stdout);
}

#[test]
fn transformers_change_classes_and_give_them_back() {
    let jars = Jars::new();
    let arguments = jars.arguments(&[&jars.agent_option(), "Transforming", "boot", &jars.path("appended.jar")]);
    let output = same_as_hotspot(&arguments, &MODES).expect_success();
    for line in ["hello, PLAIN WORLD", "hello, PLAIN world", "Optional.EMPTY"] {
        assert!(output.stdout.lines().any(|printed| printed == line), "{}", output.stdout);
    }
}

#[test]
fn a_jar_starts_its_own_agent() {
    let jars = Jars::new();
    let output = same_as_hotspot(&["-jar", &jars.path("agent.jar"), "system", &jars.path("appended.jar")], &[&[]]);
    assert!(output.expect_success().stdout.starts_with("agentmain \n"));
}

#[test]
fn the_environment_names_an_agent() {
    let jars = Jars::new();
    let [ours, theirs] = [rjava(), hotspot()].map(|mut java| {
        let arguments = jars.arguments(&["Transforming", "system", &jars.path("appended.jar")]);
        run(java.env("JAVA_TOOL_OPTIONS", jars.agent_option()).args(arguments)).expect_success()
    });
    assert_eq!(ours, theirs);
}

#[test]
fn an_agent_that_cannot_start_ends_the_vm_and_is_named() {
    for option in ["-javaagent:/missing/agent.jar", "-agentpath:/missing/libagent.so", "-agentlib:missing"] {
        let [ours, theirs] = [rjava(), hotspot()].map(|mut java| run(java.args([option, "-version"])));
        assert_eq!((ours.status, theirs.status), (Some(1), Some(1)), "{option}");
        assert!((ours.stdout + &ours.stderr).contains("missing"), "{option}");
    }
}

#[test]
fn each_version_of_a_method_has_its_own_allocation_sites() {
    let jars = Jars::new();
    let dump = jars.path("versions.hprof");
    run(rjava().args(jars.arguments(&[&jars.agent_option(), "Allocating", &dump]))).expect_success();
    let report = analyze(&["sites", &dump]);
    for (version, objects) in [("old", 300), ("new", 500)] {
        let line = line_of("new long[1000]", &source("tests/fixtures/agents").join(version).join("Subject.java"));
        let is_meant = |site: &&Value| site["frames"][0]["class"] == "Subject" && site["frames"][0]["line"] == line;
        assert_eq!(report["sites"].as_array().unwrap().iter().find(is_meant).unwrap()["objects"], objects);
    }
}

fn line_of(text: &str, file: &Path) -> usize {
    1 + std::fs::read_to_string(file).unwrap().lines().position(|line| line.contains(text)).unwrap()
}
