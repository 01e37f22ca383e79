//! Every collection and view of the JDK, against what its own iterator gave in the program that was dumped.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use rjvm_analyze::analysis::object::{Inspection, Shown};
use rjvm_analyze::{Heap, ObjectId, Settings};

use crate::{json, jvms, list};

/// No program can get hold of these, though `Hashtable`'s views are read inside their wrappers. The stable ones are a
/// preview, and compute their elements on demand.
const OUT_OF_REACH: [&str; 5] = [
    "TreeMap$SubMap",
    "SynchronousQueue$Transferer",
    "Hashtable$",
    "Properties$EntrySet",
    "ImmutableCollections$Stable",
];

fn compiled_for_java_8() -> &'static Path {
    static CLASSES: OnceLock<PathBuf> = OnceLock::new();
    CLASSES.get_or_init(|| {
        let classes = Path::new(env!("CARGO_TARGET_TMPDIR")).join("contents-classes");
        let source = jvms::project().join("analyzer/tests/java/contents/Contents.java");
        let javac =
            Command::new("javac").args(["--release", "8", "-Xlint:-options", "-d"]).arg(&classes).arg(source).status();
        assert!(javac.unwrap().success());
        classes
    })
}

/// As the program prints an element.
fn printed(heap: &Heap, shown: &Shown) -> String {
    match (&shown.value, &shown.object) {
        (Some(value), _) => value.clone(),
        (None, Some(object)) if let Some(rank) = heap.integer(object.id, "rank") => format!("rank {rank}"),
        (None, Some(entry)) if let Some(key) = heap.get(entry.id, "key") => {
            let literal = |object: Option<ObjectId>| object.and_then(|object| heap.literal(object, 99));
            [Some(key), heap.get(entry.id, "value")].map(|part| literal(part).unwrap_or("null".into())).join("=")
        }
        (None, object) => object.as_ref().unwrap().class.clone(),
    }
}

fn elements(heap: &Heap, inspection: &Inspection) -> Vec<String> {
    let contents = inspection.contents.iter().map(|content| match &content.key {
        Some(key) => format!("{}={}", printed(heap, key), printed(heap, &content.shown)),
        None => printed(heap, &content.shown),
    });
    contents.collect()
}

fn compare(java: &Path) {
    let folder = tempfile::tempdir().unwrap();
    let mut command = Command::new(java);
    let output =
        command.current_dir(&folder).arg("-cp").arg(compiled_for_java_8()).args(["Contents", "a.hprof"]).output();
    let (output, dump) = (output.unwrap(), folder.path().join("a.hprof"));
    let untried = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{untried}");
    let untried = untried.lines().filter(|class| !OUT_OF_REACH.iter().any(|name| class.contains(name)));
    assert_eq!(untried.collect::<Vec<_>>(), [""; 0], "{java:?}");

    let heap = Heap::open(&dump, &Settings::default()).unwrap();
    let all = heap.get(heap.statics_of("Contents").unwrap(), "all").unwrap();
    let all: Vec<ObjectId> = heap.edges(all).map(|(collection, _)| collection).collect();
    let (lines, mut wrong) = (String::from_utf8(output.stdout).unwrap(), Vec::new());
    assert!(all.len() > 2000 && all.len() == lines.lines().count());
    for (line, &collection) in lines.lines().zip(&all) {
        let [name, how, size, expected @ ..] = &line.split('\t').collect::<Vec<_>>()[..] else { panic!("{line}") };
        let (whole, page) = (Inspection::of(&heap, collection, 0..100), Inspection::of(&heap, collection, 1..3));
        let is_plain = whole.size.is_none() && whole.contents.is_empty();
        let is_exact = whole.size == size.parse().ok()
            && elements(&heap, &whole) == expected
            && elements(&heap, &page).iter().eq(expected.iter().skip(1).take(2));
        if !(is_exact && *how != "PLAIN" || is_plain && *how != "EXACTLY") {
            wrong.push(format!("{name}: {:?} {:?} for {size} {expected:?}", whole.size, elements(&heap, &whole)));
        }
    }
    assert!(wrong.is_empty(), "{java:?}: {} of {}: {:#?}", wrong.len(), all.len(), &wrong[..wrong.len().min(20)]);
}

#[test]
fn on_this_jdk() {
    compare(Path::new("java"));
}

#[test]
fn on_jdk_8() {
    jvms::java_of(8).inspect(|java| compare(java));
}

#[test]
fn on_jdk_21() {
    jvms::java_of(21).inspect(|java| compare(java));
}

#[test]
fn on_jdk_25() {
    jvms::java_of(25).inspect(|java| compare(java));
}

#[test]
fn an_entry_retains_its_key_too() {
    let folder = crate::commands::exhibits();
    let cache = "SELECT field(id, 'CACHE') AS id FROM classes WHERE name = 'Exhibits'";
    let cache = json(folder, &["sql", "new.hprof", cache])["rows"][0]["id"].to_string();
    // An `Integer` and a `byte[20_000]`.
    assert_eq!(json(folder, &["object", "new.hprof", &cache])["contents"][0]["retained_bytes"], 16 + 20_016);
}

#[test]
fn paths_account_for_every_instance_by_thread_and_method() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    jvms::output(Path::new("java"), folder, &["Held", "a.hprof"]);
    let paths = json(folder, &["paths", "a.hprof", "Held$Row", "--top", "0"]);
    let place = |row: &serde_json::Value| {
        let (thread, method) = (row["thread"].as_str().unwrap_or(""), row["frame"]["method"].as_str().unwrap_or(""));
        (format!("{thread} {method}"), row["objects"].as_u64().unwrap())
    };
    let mut expected = vec![("exporter export".into(), 9000), (" ".into(), 1000), ("exporter load".into(), 70)];
    expected.extend((1..=12).rev().map(|number| (format!("importer-{number} load"), number)));
    assert_eq!(list(&paths["roots"]).iter().map(place).collect::<Vec<_>>(), expected);
    let (statics, locals): (Vec<_>, Vec<_>) = list(&paths["paths"]).iter().partition(|path| path["thread"].is_null());
    expected.remove(1);
    assert_eq!(locals.into_iter().map(place).collect::<Vec<_>>(), expected);
    let through = |fields: &[&str]| {
        let on_it = statics.iter().filter(|path| crate::fields_on(path).starts_with(fields));
        on_it.map(|path| path["objects"].as_u64().unwrap()).sum::<u64>()
    };
    assert_eq!(
        [through(&["", "chain"]), through(&["", "NESTED"]), through(&["", "NESTED", "[value]", "[value]"])],
        [500, 500, 300]
    );

    let first = json(folder, &["paths", "a.hprof", "Held$Row", "--top", "3"]);
    for (listed, others) in [("paths", "on_other_paths"), ("roots", "under_other_roots")] {
        let rows = list(&first[listed]).iter().chain([&first[others]]);
        assert_eq!(rows.map(|row| row["objects"].as_u64().unwrap()).sum::<u64>(), 10_148);
    }
    assert!(crate::text(folder, &["paths", "a.hprof", "Held$Row", "--top", "3"]).contains("and 78 more objects"));
}
