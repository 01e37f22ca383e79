//! Marked values in every place of a heap and of a log, and a search for them in all that is meant to be handed on.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use rjvm_analyze::heap::values::Value;
use rjvm_analyze::{Heap, ObjectId, Settings};

use crate::{json, jvms, list, run, text};

const TEXT: &str = "xqzvSecretwk";
const LITERAL: &str = "correct-horse-battery";
const NUMBER: u32 = 0x5a17_c0de;

/// The marks, in each way that a file could spell them.
fn marks() -> Vec<Vec<u8>> {
    let large = u64::from(NUMBER) << 32 | u64::from(NUMBER);
    let wide = |unit: fn(u16) -> [u8; 2]| TEXT.encode_utf16().flat_map(unit).collect();
    let texts =
        [TEXT.into(), LITERAL.into(), NUMBER.to_string(), large.to_string(), format!("{NUMBER:x}"), "token=".into()];
    let binary =
        [wide(u16::to_be_bytes), wide(u16::to_le_bytes), NUMBER.to_be_bytes().into(), NUMBER.to_le_bytes().into()];
    texts.map(String::into_bytes).into_iter().chain(binary).collect()
}

fn marks_in(bytes: &[u8]) -> Vec<String> {
    let found = marks().into_iter().filter(|mark| memchr::memmem::find(bytes, mark).is_some());
    found.map(|mark| mark.escape_ascii().to_string()).collect()
}

fn assert_clean_in_every_format(folder: &Path, command: &[&str]) {
    for format in ["text", "markdown", "json", "html"] {
        let output = text(folder, &[command, &["--top", "0", "--format", format]].concat());
        assert_eq!(marks_in(output.as_bytes()), [""; 0], "{command:?} as {format}");
    }
}

fn check(java: &Path) {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    jvms::output(java, folder, &["-Xmx128m", "Secrets", TEXT, "a.hprof"]);
    assert!(marks_in(&std::fs::read(folder.join("a.hprof")).unwrap()).len() >= 6);
    text(folder, &["redact", "a.hprof", "-o", "redacted.hprof"]);
    text(folder, &["export", "a.hprof", "-o", "export.sqlite"]);
    for command in ["histogram", "dominators", "reachability", "finalizers", "threads", "loaders", "waste"] {
        assert_clean_in_every_format(folder, &[command, "a.hprof"]);
    }
    for command in [&["a.hprof"][..], &["paths", "a.hprof", "Secrets$Values"], &["compare", "a.hprof", "a.hprof"]] {
        assert_clean_in_every_format(folder, command);
    }
    // In the database's packed columns, any four bytes may turn up by chance.
    for (file, spellings) in [("redacted.hprof", 0), ("export.sqlite", 0), ("a.hprof.db", 5)] {
        let mut found = marks_in(&std::fs::read(folder.join(file)).unwrap());
        found.retain(|mark| spellings == 0 || !mark.contains("\\xc0"));
        assert_eq!(found, [""; 0], "{file}");
    }

    let threads = |dump| -> BTreeSet<String> {
        let threads = json(folder, &["threads", dump, "--top", "0"]);
        list(&threads["threads"]).iter().map(|thread| thread["name"].as_str().unwrap().into()).collect()
    };
    let names = ["*", "http-nio-8080-exec-1 *", "teller-*", "teller-#", "teller-2 *", "main", "Reference Handler"];
    assert!(threads("a.hprof").is_superset(&names.map(String::from).into()), "{:?}", threads("a.hprof"));
    assert_eq!(threads("redacted.hprof"), threads("a.hprof"));

    let [whole, redacted] = ["a.hprof", "redacted.hprof"].map(|dump| open(folder.join(dump)));
    only_counts_and_states_are_left(&redacted);
    let offset = |heap: &Heap| heap.integer(heap.statics_of("java.lang.Class$Atomic")?, "annotationDataOffset");
    assert_eq!(offset(&redacted), Some(offset(&whole).unwrap()), "VisualVM's sizes rest on it");
    assert_eq!([&whole, &redacted].map(choices), [[2, 4, 4, 4, 4, 4, 4, 2, 4, 2, 2], [1; 11]]);
    assert!(neighbours(&whole).iter().all(|&[listed, _]| listed >= 100), "{:?}", neighbours(&whole));
    assert!(neighbours(&redacted).iter().flatten().all(|&pairs| pairs < 30), "{:?}", neighbours(&redacted));

    let [report, of_redacted] = ["a.hprof", "redacted.hprof"].map(|dump| json(folder, &[dump]));
    assert_eq!(crate::diagnosis(&of_redacted), crate::diagnosis(&report));
    for fact in ["reachability", "classes", "java_version", "max_heap_bytes", "layout", "out_of_memory"] {
        assert_eq!(of_redacted["heap"][fact], report["heap"][fact], "{fact}");
    }
}

fn open(path: PathBuf) -> Heap {
    Heap::open(&path, &Settings::default()).unwrap()
}

fn held(heap: &Heap, field: &str) -> Vec<ObjectId> {
    let list = heap.get(heap.statics_of("Secrets").unwrap(), field).unwrap();
    heap.entries(list, usize::MAX).unwrap().into_iter().map(|entry| entry.value.unwrap()).collect()
}

/// Reads every primitive in the file. The names are those of `docs/secrets.md`.
fn only_counts_and_states_are_left(heap: &Heap) {
    let kept = "size count elementCount baseCount n offset capacity elements threadStatus daemon state closed fd handle \
        address closeRequested MAX_MEMORY ARRAY_OBJECT_INDEX_SCALE ARRAY_BYTE_BASE_OFFSET nbElements maximumPoolSize \
        annotationDataOffset annotationTypeOffset";
    let names: Vec<_> =
        heap.facts.threads.iter().map(|thread| heap.thread_name_object(thread.object).unwrap()).collect();
    for object in heap.objects() {
        for (owner, field, bits) in heap.fields(object) {
            let owner = &heap.classes()[owner];
            let is_kept = owner.platform && kept.split_whitespace().any(|name| name == field.name);
            let is_count =
                field.name == "value" && heap.parent(object).is_some_and(|queue| heap.size(queue) == Some(bits));
            let is_blank = bits == 0 || field.kind == rjvm_hprof::BasicType::Object;
            assert!(is_blank || is_kept || is_count, "{}.{}", owner.name, field.name);
        }
        if let Some((kind, _, record)) = heap.array(object) {
            let is_blank =
                kind == rjvm_hprof::BasicType::Object || heap.body(&record, 0..u64::MAX).iter().all(|&b| b == 0);
            assert!(is_blank || heap.referrers(object).any(|text| names.contains(&text)));
        }
    }
    let bits = held(heap, "PLANTED").into_iter().find(|&set| heap.is_a(set, "java.util.EnumSet")).unwrap();
    assert_eq!(heap.field(bits, "elements"), Some(Value::Integer(1)));
}

/// How many different objects each field of the choices refers to.
fn choices(heap: &Heap) -> [usize; 11] {
    ["flag", "tiny", "letter", "small", "number", "large", "blood", "role", "amount", "grade", "rate"].map(|field| {
        held(heap, "CHOICES").into_iter().map(|choice| heap.get(choice, field).unwrap()).collect::<BTreeSet<_>>().len()
    })
}

/// For each ordered collection: how many entries of nearly the same rank are neighbours in it, and in memory.
fn neighbours(heap: &Heap) -> Vec<[usize; 2]> {
    let close = |arrays: &[ObjectId]| {
        let ranks: Vec<u64> = arrays.iter().map(|&array| heap.size(array).unwrap()).collect();
        assert_eq!(ranks.iter().collect::<BTreeSet<_>>().len(), 300);
        ranks.windows(2).filter(|pair| pair[0].abs_diff(pair[1]) <= 2).count()
    };
    let count = |collection| {
        let mut arrays: Vec<_> =
            heap.entries(collection, usize::MAX).unwrap().iter().map(|e| e.value.unwrap()).collect();
        let listed = close(&arrays);
        arrays.sort_by_key(|&array| heap.address(array));
        [listed, close(&arrays)]
    };
    held(heap, "ORDERED").into_iter().map(count).collect()
}

#[test]
fn in_a_dump_of_hotspot() {
    check(Path::new("java"));
}

#[test]
fn in_a_dump_of_jdk_25() {
    jvms::java_of(25).inspect(|java| check(java));
}

#[test]
fn in_a_dump_of_rjava() {
    jvms::rjava().inspect(|rjava| check(rjava));
}

#[test]
fn in_a_log() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let good = "[1.000s][info][gc] GC(0) Pause Young (Allocation Failure) 9M->1M(64M) 1.000ms\n";
    let torn = [
        "[2.000s][info][gc] GC(1) Pause Young (Allocation Failure) 9M->1M(64M) 1.0{}",
        "{} [2.000s][info][gc] GC(1) Pause Full (System.gc()) 9M->",
        "[2.000s][info][gc] GC(1) {}",
        "[2.000s][info][gc] GC(1) Pause Full ({}) 9M->1M(64M) 1.000ms",
        "[2.000s][info][gc] GC(1) Pause {} 1.000ms",
        "[2.000s][info][gc] GC(1) Major Collection ({}) 9M(9%)->1M(1%) 0.010s",
        "[2.000s][info][gc] GC(0) Growing site 1: +90K in 1.000s, 90K live in 9 objects, at a.B.c(B.java:1){}",
        "2.000: [GC (Allocation Failure) {} [PSYoungGen: 9K->",
        "2.000: [GC ({}) 9K->1K(64K), 0.0010000 secs]",
        "[GC {}",
        "{} 9K->1K(64K), 0.0010000 secs]",
        "[Eden: {}",
        "<af {}>",
        "java.lang.OutOfMemoryError: Java heap space {}",
    ];
    for output in [TEXT.into(), format!("password={TEXT}"), format!("card {NUMBER}"), NUMBER.to_string()] {
        let lines: Vec<String> = torn.iter().map(|line| line.replace("{}", &output) + "\n").collect();
        // A run quotes only its first few unread lines, so each line gets a run of its own.
        let log: String = lines.iter().map(|line| format!("[0.010s][info][gc] Using Serial\n{good}{line}")).collect();
        std::fs::write(folder.join("gc.log"), log).unwrap();
        assert_clean_in_every_format(folder, &["gc.log", "--csv", "events.csv"]);
        assert_eq!(marks_in(&std::fs::read(folder.join("events.csv")).unwrap()), [""; 0]);
        std::fs::write(folder.join("unsupported.log"), &lines[2]).unwrap();
        let refusal = run(folder, &["unsupported.log"]).stderr;
        assert!(
            marks_in(&refusal).is_empty() && String::from_utf8_lossy(&refusal).contains("[2.000s][info][gc] GC(1)")
        );
    }
}
