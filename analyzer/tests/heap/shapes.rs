//! Shapes on which a careless algorithm is quadratic or overflows its stack.

use rjvm_hprof::RootKind;

use crate::dumps::{Body, Dump};
use crate::{json, list, text};

fn every_command(dump: &Dump, last: u64) -> serde_json::Value {
    let (folder, last) = (tempfile::tempdir().unwrap(), format!("0x{last:x}"));
    dump.save(&folder.path().join("a.hprof"));
    let report = json(folder.path(), &["a.hprof"]);
    for command in ["histogram", "dominators", "reachability", "threads", "loaders", "waste"] {
        text(folder.path(), &[command, "a.hprof"]);
    }
    assert!(!list(&json(folder.path(), &["paths", "a.hprof", &last])["paths"]).is_empty());
    assert_eq!(json(folder.path(), &["object", "a.hprof", &last])["address"], last);
    let spilled = json(folder.path(), &["a.hprof", "--max-memory", "48m", "--work-dir", "spilled"]);
    assert_eq!((&spilled["heap"], &spilled["suspects"]), (&report["heap"], &report["suspects"]));
    report
}

#[test]
fn a_chain_whose_end_holds_what_its_start_holds() {
    let mut dump = Dump::new();
    let link = dump.class("Link", dump.object, &["next", "shared"]);
    let leaves: Vec<u64> = (0..200_000).map(|_| dump.add(Body::Bytes(Vec::new()))).collect();
    let (far, near) = (dump.add(Body::Array(leaves.clone())), dump.add(Body::Array(leaves)));
    let head = (0..500_000).fold(far, |next, _| dump.add(Body::Instance(link, vec![next, 0])));
    let head = dump.add(Body::Instance(link, vec![head, near]));
    dump.hold("head", head);
    let suspect = &every_command(&dump, far)["suspects"][0];
    assert_eq!((suspect["kind"].as_str(), suspect["count"].as_u64()), (Some("linked_chain"), Some(500_001)));
}

#[test]
fn a_huge_array_of_objects_that_all_refer_to_one() {
    let mut dump = Dump::new();
    let (item, one) = (dump.class("Item", dump.object, &["one"]), dump.add(Body::Bytes(Vec::new())));
    let items = (0..700_000).map(|_| dump.add(Body::Instance(item, vec![one]))).collect();
    let array = dump.add(Body::Array(items));
    dump.hold("all", array);
    assert_eq!(every_command(&dump, one)["suspects"][0]["retained_bytes"], 700_000 * (16 + 4) + 16 + 16);
}

#[test]
fn a_hundred_thousand_classes_loaders_and_threads() {
    let mut dump = Dump::new();
    let loader_class = dump.class("java/lang/ClassLoader", dump.object, &["parent"]);
    let thread_class = dump.class("java/lang/Thread", dump.object, &["name"]);
    let mut loader = 0;
    for thread in 1..=100_000 {
        loader = dump.add(Body::Instance(loader_class, vec![loader]));
        let class = dump.class(&format!("Plugin{}", thread % 50_000), dump.object, &[]);
        dump.classes.last_mut().unwrap().1.loader = loader;
        let (object, local) =
            (dump.add(Body::Instance(thread_class, vec![0])), dump.add(Body::Instance(class, Vec::new())));
        dump.roots.extend([
            (object, RootKind::Thread { thread, trace: 0 }),
            (local, RootKind::JavaFrame { thread, frame: 0 }),
        ]);
    }
    let report = every_command(&dump, loader);
    assert!(list(&report["suspects"]).iter().any(|suspect| suspect["kind"] == "threads"));
}
