//! The kinds of leak, each with its name and its usual fix.

use serde::{Deserialize, Serialize};

macro_rules! kinds {
    ($($kind:ident: $title:literal, $advice:literal;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(rename_all = "snake_case")]
        pub enum Kind { $($kind),* }

        impl Kind {
            pub const ALL: &[Self] = &[$(Self::$kind),*];

            pub fn title(self) -> &'static str {
                match self { $(Self::$kind => $title),* }
            }

            pub fn advice(self) -> &'static str {
                match self { $(Self::$kind => $advice),* }
            }
        }
    };
}

impl Kind {
    /// Whether nothing but its size is wrong with it, so that a cache may look the same.
    pub fn is_plain(self) -> bool {
        matches!(self, Self::Collection | Self::LinkedChain | Self::LargeObject)
    }
}

kinds! {
    Collection: "a large collection",
        "Find the code that adds to it, and remove each entry when its work is over, also on error paths. If it \
         is a cache, give it a size limit or an expiry.";
    ThreadLocal: "thread-local values that pile up",
        "Pooled threads live on, and so do their thread-local values. Call remove() in a finally block at the end \
         of each task, and keep the ThreadLocal itself in a static field.";
    ClassLoader: "class loaders that are never unloaded",
        "One reference to any of its objects or classes keeps a whole loader alive. Clear the one on this path when \
         the plug-in or application stops, or reuse one loader instead of making new ones.";
    ExecutorBacklog: "tasks that arrive faster than they run",
        "Give the executor a bounded queue and a rejection policy such as CallerRunsPolicy, and find out why its \
         workers are slow or stuck.";
    CancelledTimers: "cancelled timers that stay queued",
        "A cancelled task stays in the queue until it is due. Call setRemoveOnCancelPolicy(true) on a \
         ScheduledThreadPoolExecutor, or purge() on a Timer.";
    Listeners: "listeners that are never removed",
        "Each listener keeps the object that registered it alive. Keep the listener in a field, and unregister it \
         when its owner closes.";
    WeakMap: "a WeakHashMap whose values hold their keys",
        "Values are held strongly, so a value that reaches its key keeps its entry for good. Drop that reference, \
         or make it a WeakReference.";
    BrokenKeys: "keys that never match",
        "Look-ups miss, so each adds another entry. Give the key class equals() and hashCode() over the same \
         fields (a record has both), and don't change a key while it is in the map.";
    FinalizerBacklog: "objects that wait for finalization",
        "One thread runs every finalize() method, and it is slow or stuck. Release resources in close() with \
         try-with-resources, and remove finalize().";
    DirectBuffers: "direct buffers that are never released",
        "A direct buffer's native memory is freed only when the buffer is collected. Drop the buffers when done, \
         or reuse a bounded pool of them.";
    ExitHooks: "work put off until the JVM exits",
        "File.deleteOnExit() and Runtime.addShutdownHook() keep each entry until exit. Delete files when done with \
         them, and call removeShutdownHook().";
    Threads: "threads that never end",
        "A platform thread also takes a native stack. Share one bounded executor, and call shutdown() on any that is \
         made for one job.";
    UnclosedResources: "resources that are never closed",
        "They also hold file descriptors or native memory. Open each in a try-with-resources statement, and don't \
         keep it afterwards.";
    LinkedChain: "a long chain of objects",
        "Each object keeps the next alive. Cut the link when an object is no longer needed, or limit the chain's \
         length.";
    UndrainedReferences: "references whose queue is never drained",
        "Their referents are gone, but the references and all that they hold stay. Poll the ReferenceQueue and remove \
         each from its set, or keep alive the thread that does. Close resources in place of waiting for that.";
    GeneratedClasses: "classes that are generated without end",
        "A class is unloaded only with its loader. Make what generates them (a JAXBContext, a mapper, a proxy \
         factory, a script engine) once, and reuse it.";
    NativeMemory: "native memory that is not freed",
        "Call end() on each Deflater and Inflater in a finally block. A stream that was given one doesn't end it \
         when it is closed.";
    Instances: "objects that pile up",
        "Only a heap dump shows what holds them. Give one beside this evidence, to get the field.";
    LargeObject: "one large structure",
        "No collection in it stands out. Look at what it dominates, and load less of it at a time.";
    Spike: "one method's working data",
        "This may be one huge request and no leak. Process the data in pages or as a stream, or limit the size of \
         a request. If it is legitimate, raise -Xmx.";
}
