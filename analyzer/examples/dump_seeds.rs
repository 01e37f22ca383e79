//! Writes seeds for the fuzz target `dump` into the folder that its argument names. A JVM's own dumps are too
//! large to mutate quickly.

#[allow(dead_code, reason = "the analyzer's tests use the rest")]
#[path = "../tests/heap/dumps.rs"]
mod dumps;

use std::path::PathBuf;

use dumps::{Body, Dump};
use rjvm_hprof::{RootKind, Writer};

/// A container with its fields, and the class of its nodes, whose superclass is a weak reference if so marked.
const CONTAINERS: [(&str, &str, &str, bool); 6] = [
    ("java/util/HashMap", "java/util/AbstractMap", "java/util/HashMap$Node", false),
    ("java/util/WeakHashMap", "java/util/AbstractMap", "java/util/WeakHashMap$Entry", true),
    ("java/util/IdentityHashMap", "java/util/AbstractMap", "Shop$$Lambda$1", false),
    ("java/lang/ThreadLocal$ThreadLocalMap", "A", "java/lang/ThreadLocal$ThreadLocalMap$Entry", true),
    ("java/util/TaskQueue", "java/util/AbstractQueue", "java/io/FileInputStream", false),
    ("java/lang/ClassLoader", "java/lang/ref/Finalizer", "java/nio/DirectByteBuffer", false),
];

fn main() -> std::io::Result<()> {
    let folder = PathBuf::from(std::env::args_os().nth(1).expect("a folder"));
    for (number, (container, superclass, node, weak)) in CONTAINERS.into_iter().enumerate() {
        let mut dump = Dump::new();
        let reference = dump.class("java/lang/ref/Reference", dump.object, &["referent"]);
        let reference = dump.class("java/lang/ref/WeakReference", reference, &[]);
        let node = dump.class(node, if weak { reference } else { dump.object }, &["key", "value", "next", "hash"]);
        let superclass = dump.class(superclass, dump.object, &[]);
        let container = dump.class(container, superclass, &["table", "size"]);
        let string = dump.class("java/lang/String", dump.object, &["value", "coder"]);
        let thread = dump.class("java/lang/Thread", dump.object, &["name", "threadLocals"]);
        let (mut nodes, mut key) = (vec![0], 0);
        for entry in 0..10 {
            if number < 3 {
                dump.sampling_every(64);
                dump.allocate(&["java/util/HashMap::put:1", "Shop::add:2"], 6 * entry as u64, entry % 3 == 0);
            }
            let text = dump.add(Body::Bytes(b"a key".into()));
            key = dump.add(Body::Instance(string, vec![text, 0]));
            let value = dump.add(Body::Bytes(vec![0; if entry < 2 { 9000 } else { 8 }]));
            nodes.push(dump.add(Body::Instance(node, vec![key, value, nodes[entry / 2], 0, key])));
        }
        let table = dump.add(Body::Array(nodes));
        let map = dump.add(Body::Instance(container, vec![table, 0]));
        let thread = dump.add(Body::Instance(thread, vec![key, if weak { map } else { 0 }]));
        dump.class("Shop", dump.object, &[]);
        dump.hold("all", if number % 2 == 0 { map } else { key });
        let trace = dump.stack(&["java/lang/OutOfMemoryError::<init>:1", "Shop::run:2"][number / 4..]);
        dump.roots.extend([
            (thread, RootKind::Thread { thread: 1, trace }),
            (map, RootKind::JavaFrame { thread: 1, frame: 1 }),
        ]);
        dump.save(&folder.join(format!("{number}.hprof")));
        let narrow = dump.write(Writer::<_, 4>::with_id_size(Vec::new(), 0));
        std::fs::write(folder.join(format!("{number}-narrow.hprof")), narrow)?;
    }
    Ok(())
}
