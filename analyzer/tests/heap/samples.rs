//! Each sample's first suspect, on dumps from HotSpot and from rjava.

use std::path::Path;

use rjvm_analyze::leaks::Kind;

use crate::{fields_on, holders, json, jvms, list, run, snapshots, text};

/// The program, the kind, the fields on the paths, and words of the summary. A healthy one has no kind.
const SAMPLES: [(&str, &str, &[&str], &str); 19] = [
    ("SessionLeak", "collection", &["STORE", "sessions"], "mostly SessionLeak$Session"),
    ("TwoOwnersLeak", "collection", &["HISTORY", "BY_NUMBER"], "also held by"),
    ("ThreadLocalLeak", "thread_local", &["threadLocals", "TRAIL"], "16 threads"),
    ("ClassLoaderLeak", "class_loader", &["CALLBACKS"], "60 class loaders"),
    ("ExecutorBacklogLeak", "executor_backlog", &["MAILER", "workQueue"], "ExecutorBacklogLeak.send"),
    ("CancelledTimersLeak", "cancelled_timers", &["TIMEOUTS"], "200,001 entries"),
    ("ListenerLeak", "listeners", &["subscribers"], "ListenerLeak$View that"),
    ("WeakMapLeak", "weak_map", &["LAYOUTS", "source"], "WeakMapLeak$Layout.source"),
    ("BrokenKeysLeak", "broken_keys", &["PRICES"], "only 200 differ"),
    ("FinalizerBacklogLeak", "finalizer_backlog", &["queue"], "FinalizerBacklogLeak$Image.finalize"),
    ("DirectBufferLeak", "direct_buffers", &["CONNECTIONS"], "180 direct buffers take 45.0 MB"),
    ("ExitHookLeak", "exit_hooks", &["files"], "50,000 entries"),
    ("ThreadLeak", "threads", &[], "150 threads named like \"pool-#-thread-#\""),
    ("UnclosedStreamLeak", "unclosed_resources", &["JOBS"], "500 instances of java.io.FileInputStream"),
    ("LinkedChainLeak", "linked_chain", &["latest"], "LinkedChainLeak$Revision.previous"),
    ("ExportSpike", "spike", &[], "ExportSpike.export"),
    ("HealthyEmpty", "", &[], ""),
    ("HealthyCaches", "", &[], ""),
    ("HealthyServer", "", &[], ""),
];

/// Those that run out of memory or are faulty by construction. One dump of any other decides nothing.
const LEAKS_AT_SIGHT: [&str; 11] = [
    "ExecutorBacklogLeak",
    "SessionLeak",
    "TwoOwnersLeak",
    "CancelledTimersLeak",
    "ListenerLeak",
    "WeakMapLeak",
    "BrokenKeysLeak",
    "FinalizerBacklogLeak",
    "ExitHookLeak",
    "ThreadLeak",
    "LinkedChainLeak",
];

fn check(java: &Path) {
    for (program, kind, fields, words) in SAMPLES {
        let folder = tempfile::tempdir().unwrap();
        let (folder, dump) = (folder.path(), jvms::dump(java, folder.path(), program));
        let report = json(folder, &[&dump]);
        let suspects = list(&report["suspects"]);
        assert_eq!(suspects.len(), usize::from(!kind.is_empty()), "{program}: {suspects:#?}");
        let leaks = report["verdict"]["kind"] == "leak";
        assert_eq!(run(folder, &[&dump, "--fail-on-leak"]).status.code(), Some(leaks.into()), "{program}");
        // On a slow machine a sample runs for long enough that rjava's history convicts it.
        let may_leak = report["suspects"][0]["standing"] == "growing" && program.ends_with("Leak");
        assert!(leaks == LEAKS_AT_SIGHT.contains(&program) || may_leak, "{program}: {}", report["conclusion"]);
        if let [suspect] = suspects {
            let on_paths: Vec<_> = list(&suspect["paths"]).iter().flat_map(fields_on).collect();
            assert_eq!(suspect["kind"], kind, "{suspect:#}");
            assert!(fields.iter().all(|field| on_paths.contains(field)), "{suspect:#}");
            assert!(suspect["summary"].as_str().unwrap().contains(words), "{suspect:#}");
        }
        text(folder, &["redact", &dump, "-o", "redacted.hprof"]);
        assert_eq!(
            crate::diagnosis(&json(folder, &["redacted.hprof"])),
            crate::diagnosis(&report),
            "{program}, redacted"
        );
        if program == "SessionLeak" {
            let report = json(folder, &[&dump, "SessionLeak.log"]);
            assert_eq!(
                (&report["gc"][0]["verdict"], &report["heap"]["out_of_memory"]["thread"]),
                (&"leak".into(), &"shop-worker".into())
            );
            assert!(report["conclusion"].as_str().unwrap().starts_with("A leak in SessionLeak$SessionStore.sessions"));
        }
    }
}

#[test]
fn on_hotspot() {
    check(Path::new("java"));
}

#[test]
fn on_rjava() {
    jvms::rjava().iter().for_each(|rjava| check(rjava));
}

#[test]
fn every_kind_has_a_program_and_a_row_in_the_manual() {
    let manual = std::fs::read_to_string(jvms::project().join("docs/leaks.md")).unwrap();
    for kind in Kind::ALL.iter().map(|kind| serde_json::to_value(kind).unwrap()) {
        let mut shown = SAMPLES.iter().map(|sample| sample.1).chain(holders::KINDS).chain([snapshots::KIND]);
        assert!(shown.any(|shown| kind == shown), "{kind}");
        assert!(manual.contains(&format!("| `{}` |", kind.as_str().unwrap())), "{kind}");
    }
}
