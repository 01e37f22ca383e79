//! Holders, bounds and what entries have in common, on the scenes of `java/Holders.java`.

use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{json, jvms, list, run};

/// The kinds that a scene here has, in place of a sample.
pub const KINDS: [&str; 4] = ["undrained_references", "generated_classes", "native_memory", "large_object"];

struct Scene(TempDir);

impl Scene {
    fn new(name: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut java = Command::new("java");
        java.args([
            "-Xmx64m",
            "-XX:+HeapDumpOnOutOfMemoryError",
            "-XX:HeapDumpPath=new.hprof",
            "-XX:+ExitOnOutOfMemoryError",
        ]);
        if name == "deflaters" {
            java.args(["-Xmx256m", "-Xmn200m", "-XX:+UseSerialGC"]);
        }
        let output =
            java.arg("-cp").arg(jvms::classes()).args(["Holders", name]).current_dir(&folder).output().unwrap();
        assert!(folder.path().join("new.hprof").exists(), "{output:?}");
        Self(folder)
    }

    /// Checks the verdict and the exit status, and returns the first suspect.
    #[track_caller]
    fn first(&self, arguments: &[&str], verdict: &str) -> Value {
        let mut report = json(self.0.path(), &[&["new.hprof"], arguments].concat());
        assert_eq!(report["verdict"]["kind"], verdict, "{}", report["conclusion"]);
        let status = run(self.0.path(), &[&["new.hprof", "--fail-on-leak", "--top", "1"], arguments].concat()).status;
        assert_eq!(status.code(), Some((verdict == "leak").into()));
        assert!(list(&report["verdict"]["evidence"]).iter().all(|fact| fact["file"] == "new.hprof"));
        assert_eq!(report["verdict"]["holder"], report["suspects"][0]["holder"]);
        report["suspects"][0].take()
    }
}

fn assert_holds(suspect: &Value, holder: &str, bytes: f64) {
    let ratio = suspect["retained_bytes"].as_f64().unwrap() / bytes;
    assert!(suspect["holder"] == holder && (0.98..1.05).contains(&ratio), "{}", suspect["summary"]);
}

#[test]
fn the_holder_is_on_the_path_that_outlasts_requests() {
    let scene = Scene::new("busy");
    let suspect = scene.first(&[], "undecided");
    assert_holds(&suspect, "Holders$Server.log", 8000.0 * (1016.0 + 24.0));
    assert_eq!(json!([suspect["kind"], suspect["paths"][0]["steps"][1]["field"]]), json!(["collection", "filters"]));
    assert_eq!(scene.first(&["old.hprof"], "leak")["standing"], "growing");
    assert_eq!(scene.first(&["old.hprof", "--accept", "Server.log"], "no_leak")["standing"], "accepted");
    scene.first(&["old.hprof", "--accept", "rver.log"], "leak");
}

#[test]
fn an_unknown_librarys_container_is_one_thing_in_the_users_field() {
    let scene = Scene::new("striped");
    let report = json(scene.0.path(), &["new.hprof", "--app", "Holders"]);
    assert_eq!(list(&report["suspects"]).len(), 1);
    assert_holds(&report["suspects"][0], "Holders.CACHE", 8000.0 * (1016.0 + 24.0 + 32.0 + 16.0 + 8.0));
    // The class came from the same folder, so without the option it passes for the user's.
    assert!(scene.first(&[], "undecided")["holder"].as_str().unwrap().starts_with("lib.StripedCache"));
}

#[test]
fn like_piles_of_one_owner_are_one_suspect() {
    let suspect = Scene::new("alike").first(&["old.hprof"], "leak");
    assert_holds(&suspect, "Holders.east", 8000.0 * 1020.0);
    assert_eq!(suspect["also_held_by"], json!(["Holders.north", "Holders.south", "Holders.west"]));
}

#[test]
fn a_second_holder_of_the_entries_parts_is_named_and_counted() {
    let suspect = Scene::new("statements").first(&[], "undecided");
    assert_holds(&suspect, "Holders.STATEMENTS", 8000.0 * (1016.0 + 16.0 + 16.0 + 24.0 + 8.0));
    assert_eq!(suspect["also_held_by"], json!(["Holders$Connection.active"]));
}

#[test]
fn one_pile_is_not_two_suspects() {
    for (name, kind) in [("script", "linked_chain"), ("plugins", "class_loader")] {
        let report = json(Scene::new(name).0.path(), &["old.hprof", "new.hprof", "--app", "Holders"]);
        let kinds: Vec<_> = list(&report["suspects"]).iter().map(|suspect| &suspect["kind"]).collect();
        assert_eq!(json!([report["verdict"]["kind"], kinds]), json!(["leak", [kind]]));
    }
}

#[test]
fn growth_while_classes_are_being_loaded_convicts_nothing() {
    let scene = Scene::new("starting");
    assert_eq!(scene.first(&["old.hprof"], "undecided")["standing"], "rising");
    let report = json(scene.0.path(), &["old.hprof", "new.hprof"]);
    assert!(report["conclusion"].as_str().unwrap().starts_with("Undecided: more and more is held in Holders.north"));
}

#[test]
fn what_entries_have_in_common_is_told_without_values() {
    let suspect = Scene::new("keys").first(&[], "undecided");
    assert_eq!(suspect["in_common"][0]["keys"]["differing"], json!(["labels[1].value"]));
    assert!(!suspect.to_string().contains("secret"));
    let slices = &Scene::new("slices").first(&[], "undecided")["in_common"][0]["slices"];
    assert_eq!(json!([slices["slice_bytes"], slices["buffer_bytes"]]), json!([20, 16_384]));
}

#[test]
fn a_cache_within_its_bound_is_no_leak_and_one_past_it_is() {
    let filling = Scene::new("lru").first(&["old.hprof"], "no_leak");
    assert_eq!(
        json!([filling["bound"]["setting"], filling["bound"]["limit"]]),
        json!(["Holders$Recent.maxSize", 5000])
    );
    assert_eq!(Scene::new("broken_lru").first(&[], "leak")["fault"], "eviction_broken");
}

#[test]
fn growth_towards_its_owners_limit_is_undecided() {
    assert_eq!(Scene::new("under_limit").first(&["old.hprof"], "undecided")["standing"], "rising");
    assert_eq!(Scene::new("past_limit").first(&["old.hprof"], "leak")["holder"], "Holders$Pages.byNumber");
    assert_eq!(Scene::new("under_threshold").first(&["old.hprof"], "leak")["holder"], "Holders$Pages.table");
}

#[test]
fn faults_and_other_memories_have_their_own_kinds() {
    assert_eq!(Scene::new("phantoms").first(&[], "leak")["kind"], KINDS[0]);
    let classes = Scene::new("classes").first(&["old.hprof"], "leak");
    assert_eq!(json!([classes["kind"], classes["memory"], classes["count"]]), json!([KINDS[1], "metaspace", 1000]));
    let streams = Scene::new("deflaters").first(&[], "leak");
    assert_eq!(json!([streams["kind"], streams["memory"], streams["count"]]), json!([KINDS[2], "native", 400]));
}

#[test]
fn a_heap_that_ran_out_has_something_to_show() {
    let suspect = Scene::new("document").first(&[], "leak");
    assert_holds(&suspect, "Holders.filters", 12.0 * 3_200_016.0);
    assert_eq!(suspect["kind"], KINDS[3]);
}
