//! What we know of libraries, as data. It adds to the structural rules, which find the same piles without it.
//!
//! A *path* leads from a library's container to a number: `a.b` follows fields, `a[].b` sums over an array, and an
//! array or a collection at the end stands for its size. `tests/heap/libraries.rs` runs each entry's real library.

use crate::evidence::Unit;
use crate::graph::model::ObjectId;
use crate::heap::Heap;
use crate::heap::values::Value;

pub struct Library {
    pub name: &'static str,
    /// How the names of its container's classes end, which a shaded copy's do too.
    pub classes: &'static [&'static str],
    /// The container's field that is the holder where the user has none. A general container has no such field, and
    /// the holder is the one that refers to it.
    pub field: Option<&'static str>,
    /// The path to its number of entries.
    pub size: Option<&'static str>,
    /// The first that is set counts.
    pub limits: &'static [Limit],
    pub sessions: Option<Sessions>,
    /// Empty where the suspect's kind says enough.
    pub fix: &'static str,
    /// What else helps where it is within its limit, and that is too much.
    pub fix_when_full: &'static str,
}

pub struct Limit {
    pub path: &'static str,
    /// What sets it.
    pub setting: &'static str,
    pub unit: Unit,
}

/// The fields of one session: two times in milliseconds, and for how long it may be idle.
pub struct Sessions {
    pub class: &'static str,
    pub created: &'static str,
    pub accessed: &'static str,
    pub timeout: &'static str,
    pub timeout_unit_s: f64,
}

const fn entries(path: &'static str, setting: &'static str) -> Limit {
    Limit { path, setting, unit: Unit::Entries }
}

const PLAIN: Library = Library {
    name: "",
    classes: &[],
    field: None,
    size: None,
    limits: &[],
    sessions: None,
    fix: "",
    fix_when_full: "",
};
const BOUND_THE_CACHE: &str = "Build the cache with maximumSize or maximumWeight. An expiry alone bounds nothing.";
const RELEASE_BUFFERS: &str = "Call release() on every ByteBuf that you allocate or read, also on error paths, or extend \
    SimpleChannelInboundHandler. -Dio.netty.leakDetection.level=paranoid logs where each lost one was last used.";
const NAME_LOGGERS_BY_CLASS: &str = "A logger lives for good. Name loggers after classes, and put a job's or a tenant's \
    name in the MDC or in the message.";

pub const LIBRARIES: [Library; 19] = [
    Library {
        name: "JDK linked queue",
        classes: &["java.util.concurrent.LinkedBlockingQueue", "java.util.concurrent.LinkedBlockingDeque"],
        limits: &[entries("capacity", "the queue's capacity")],
        fix: "Give the queue a capacity, so that producers wait, and find out why its consumers fall behind.",
        ..PLAIN
    },
    Library {
        name: "JDK array queue",
        classes: &["java.util.concurrent.ArrayBlockingQueue"],
        limits: &[entries("items", "the queue's capacity")],
        ..PLAIN
    },
    Library {
        name: "JDK executor",
        classes: &["java.util.concurrent.ThreadPoolExecutor"],
        size: Some("workQueue"),
        limits: &[
            entries("workQueue.capacity", "the capacity of the executor's queue"),
            entries("workQueue.items", "the capacity of the executor's queue"),
        ],
        ..PLAIN
    },
    Library {
        name: "JMX",
        classes: &["com.sun.jmx.mbeanserver.Repository"],
        field: Some("domainTb"),
        size: Some("nbElements"),
        fix: "The MBean server keeps each MBean, and all that it refers to, until it is unregistered. Close the client \
              or the pool that registered it, or call unregisterMBean.",
        ..PLAIN
    },
    Library {
        name: "NIO buffer cache",
        classes: &["sun.nio.ch.Util$BufferCache"],
        fix: "To read or write a heap buffer, the JDK copies it through a direct one of the same size, and keeps that \
              for each thread. Set -Djdk.nio.maxCachedBufferSize=262144, or read and write in smaller pieces.",
        ..PLAIN
    },
    Library {
        name: "Guava cache",
        classes: &["common.cache.LocalCache"],
        size: Some("segments[].count"),
        limits: &[Limit { path: "maxWeight", setting: "the cache's maximum", unit: Unit::Weight }],
        fix: BOUND_THE_CACHE,
        ..PLAIN
    },
    Library {
        name: "Caffeine cache",
        classes: &["caffeine.cache.BoundedLocalCache", "caffeine.cache.UnboundedLocalCache"],
        size: Some("data"),
        limits: &[Limit { path: "maximum", setting: "the cache's maximum", unit: Unit::Weight }],
        fix: BOUND_THE_CACHE,
        ..PLAIN
    },
    Library { name: "Netty pool", classes: &["netty.buffer.PoolArena"], fix: RELEASE_BUFFERS, ..PLAIN },
    Library {
        name: "Netty outbound buffer",
        classes: &["netty.channel.ChannelOutboundBuffer"],
        fix: "Writes queue up because the peer reads more slowly than you write. Write only while Channel.isWritable() \
              is true, go on in channelWritabilityChanged, and close a channel whose peer has stalled.",
        ..PLAIN
    },
    Library {
        name: "Tomcat sessions",
        classes: &["catalina.session.ManagerBase"],
        field: Some("sessions"),
        size: Some("sessions"),
        limits: &[entries("maxActiveSessions", "the manager's maxActiveSessions")],
        sessions: Some(Sessions {
            class: "catalina.session.StandardSession",
            created: "creationTime",
            accessed: "thisAccessedTime",
            timeout: "maxInactiveInterval",
            timeout_unit_s: 1.0,
        }),
        fix: "A client that keeps no cookies gets a new session with each request. Call getSession(false) where none \
              is needed (in a JSP, session=\"false\"), shorten session-timeout, or set maxActiveSessions.",
        ..PLAIN
    },
    Library {
        name: "Jetty sessions",
        classes: &["session.DefaultSessionCache"],
        field: Some("_sessions"),
        size: Some("_sessions"),
        sessions: Some(Sessions {
            class: "session.SessionData",
            created: "_created",
            accessed: "_accessed",
            timeout: "_maxInactiveMs",
            timeout_unit_s: 0.001,
        }),
        fix: "A client that keeps no cookies gets a new session with each request. Call getSession(false) where none \
              is needed, and call setMaxInactiveInterval: an embedded Jetty's sessions never expire by default.",
        ..PLAIN
    },
    Library {
        name: "Logback loggers",
        classes: &["logback.classic.LoggerContext"],
        field: Some("loggerCache"),
        size: Some("loggerCache"),
        fix: NAME_LOGGERS_BY_CLASS,
        ..PLAIN
    },
    Library {
        name: "Log4j loggers",
        classes: &["log4j.spi.LoggerRegistry", "log4j.core.util.internal.InternalLoggerRegistry"],
        fix: NAME_LOGGERS_BY_CLASS,
        ..PLAIN
    },
    Library {
        name: "Log4j configuration",
        classes: &["log4j.core.config.AbstractConfiguration"],
        field: Some("loggerConfigs"),
        size: Some("loggerConfigs"),
        fix: "Each logger that is given a level or an appender stays in the configuration. Call removeLogger when its \
              job is over, or use one logger with a RoutingAppender.",
        ..PLAIN
    },
    Library {
        name: "Micrometer registry",
        classes: &["micrometer.core.instrument.MeterRegistry"],
        field: Some("meterMap"),
        size: Some("meterMap"),
        fix: "Each new value of a tag makes a meter that lives for good. Tag with a URI's template and never with an \
              id, and cap the tag with MeterFilter.maximumAllowableTags.",
        ..PLAIN
    },
    Library {
        name: "Hibernate session",
        classes: &["hibernate.engine.internal.StatefulPersistenceContext"],
        field: Some("entitiesByKey"),
        size: Some("entitiesByKey"),
        fix: "A session keeps every entity that it has loaded or saved. Call flush() and clear() after each batch, use \
              a StatelessSession, or open a session for each unit of work.",
        ..PLAIN
    },
    Library {
        name: "Hibernate plan cache",
        classes: &["hibernate.internal.util.collections.BoundedConcurrentHashMap"],
        size: Some("segments[].count"),
        limits: &[entries("segments[].evictCap", "hibernate.query.plan_cache_max_size")],
        fix_when_full: "Each different text of a query gets a plan. Bind values as parameters, and set \
              hibernate.query.in_clause_parameter_padding=true.",
        ..PLAIN
    },
    Library {
        name: "Lucene writer",
        classes: &["lucene.index.DocumentsWriter"],
        limits: &[Limit { path: "config.ramBufferSizeMB", setting: "setRAMBufferSizeMB", unit: Unit::Megabytes }],
        ..PLAIN
    },
    Library {
        name: "Groovy class cache",
        classes: &["groovy.lang.GroovyClassLoader"],
        field: Some("classCache"),
        size: Some("classCache.map"),
        fix: "Each parseClass or evaluate defines a class in a loader of its own. Parse each script once and keep its \
              class, pass values in a Binding, or call clearCache().",
        ..PLAIN
    },
];

impl Library {
    pub fn of_class(name: &str) -> Option<&'static Self> {
        LIBRARIES.iter().find(|library| library.classes.iter().any(|end| name.ends_with(end)))
    }

    pub fn named(name: &str) -> Option<&'static Self> {
        LIBRARIES.iter().find(|library| library.name == name)
    }
}

/// The number at the end of a path.
pub fn read(heap: &Heap, object: ObjectId, path: &str) -> Option<f64> {
    match path.split_once('.') {
        Some((field, rest)) => match field.strip_suffix("[]") {
            Some(array) => heap.edges(heap.get(object, array)?).map(|(part, _)| read(heap, part, rest)).sum(),
            None => read(heap, heap.get(object, field)?, rest),
        },
        None => match heap.field(object, path)? {
            Value::Double(number) => Some(number),
            Value::Object(held) if let Some(size) = heap.stored_size(held).or_else(|| heap.size(held)) => {
                Some(size as f64)
            }
            _ => heap.integer(object, path).map(|number| number as f64),
        },
    }
}

/// The sizes and limits that `redact` keeps for the table and for Netty's pool: a mark in a class's name, and fields.
const NUMBERS: [(&str, &[&str]); 8] = [
    ("java.util.concurrent.LinkedBlocking", &["capacity"]),
    ("com.sun.jmx.mbeanserver.Repository", &["nbElements"]),
    ("common.cache.LocalCache", &["count", "maxWeight"]),
    ("caffeine.cache.", &["maximum"]),
    ("catalina.session.ManagerBase", &["maxActiveSessions"]),
    ("hibernate.internal.util.collections.BoundedConcurrentHashMap", &["count", "evictCap"]),
    ("lucene.index.LiveIndexWriterConfig", &["ramBufferSizeMB"]),
    ("netty.buffer.Pool", &["chunkSize", "freeBytes", "elemSize", "numAvail", "maxLength", "normCapacity"]),
];

pub fn reads_number(class: &str, field: &str) -> bool {
    NUMBERS.iter().any(|(mark, fields)| fields.contains(&field) && class.contains(mark))
}
