//! Each entry of the table of libraries, on the real library. The programs are the scoreboard's, cut short.

use std::process::Command;

use rayon::prelude::*;
use rjvm_analyze::leaks::libraries::LIBRARIES;

use crate::{json, jvms, list, text};

const LEAKING: bool = true;
const FIXED: bool = false;

/// The entry, the program, whether its fault is on, its requests, how the holder ends, and words of the suspect.
const RUNS: [(&str, &str, bool, u32, &str, &str); 22] = [
    ("JDK linked queue", "Outbox", LEAKING, 8000, "Outbox.messages", "Give the queue a capacity"),
    ("JDK array queue", "Outbox", FIXED, 8000, "Outbox.messages", "capacity, at 7,000 entries"),
    ("JDK executor", "MailQueue", FIXED, 13_000, "MailQueue.mailer", "queue, at 12,000 entries"),
    ("JMX", "JmxClients", LEAKING, 2000, "Repository.domainTb", "unregisterMBean"),
    ("NIO buffer cache", "NioWrites", LEAKING, 30, "Util.bufferCache", "maxCachedBufferSize"),
    ("Guava cache", "GuavaCache", LEAKING, 8000, "GuavaCache.quotes", "key to key is customer"),
    ("Guava cache", "GuavaCache", FIXED, 13_000, "GuavaCache.quotes", "maximum, at 12,000 entries"),
    ("Caffeine cache", "CaffeineCache", LEAKING, 8000, "CaffeineCache.pages", "maximumSize"),
    ("Caffeine cache", "CaffeineCache", FIXED, 13_000, "CaffeineCache.pages", "maximum, at 12,000 entries"),
    ("Netty pool", "NettyUnreleased", LEAKING, 3000, "directArenas", "dropped without release()"),
    ("Netty outbound buffer", "NettyBacklog", LEAKING, 4000, "NettyBacklog.channel", "isWritable"),
    ("Tomcat sessions", "TomcatSessions", LEAKING, 1500, "ManagerBase.sessions", "only once, and each lasts 30 min"),
    ("Jetty sessions", "JettySessions", LEAKING, 1500, "._sessions", "only once, and they never expire"),
    ("Logback loggers", "LogbackLoggers", LEAKING, 40_000, "LoggerContext.loggerCache", "MDC"),
    ("Log4j loggers", "Log4jNames", LEAKING, 8000, "", "MDC"),
    ("Log4j configuration", "Log4jLoggers", LEAKING, 4200, ".loggerConfigs", "removeLogger"),
    ("Micrometer registry", "MicrometerTags", LEAKING, 12_000, "MicrometerTags.registry", "[2].value"),
    ("Hibernate session", "HibernateSession", LEAKING, 2500, "HibernateSession.session", "clear()"),
    ("Hibernate plan cache", "HibernatePlans", LEAKING, 60, "HibernatePlans.factory", "size, at 2,048 entries"),
    ("Lucene writer", "LuceneReaders", FIXED, 1500, "LuceneReaders.writer", "setRAMBufferSizeMB, at 40.0 MB"),
    ("Groovy class cache", "GroovyScripts", LEAKING, 300, "GroovyScripts.rules", "classes of its own name"),
    // A stopped application's loader is known by its state, and is no container.
    ("", "TomcatRedeploys", LEAKING, 16, "", "\"price-poller\" pin"),
];

#[test]
fn every_entry_is_right_on_its_library() {
    assert!(LIBRARIES.iter().all(|library| RUNS.iter().any(|run| run.0 == library.name)));
    let fetched = Command::new(jvms::project().join("scripts/libraries")).output().unwrap();
    assert!(fetched.status.success(), "{}", String::from_utf8_lossy(&fetched.stderr));
    let (classes, board) = (tempfile::tempdir().unwrap(), jvms::project().join("analyzer/scoreboard"));
    let jars = String::from_utf8(fetched.stdout).unwrap();
    let class_path = format!("{}:{}", classes.path().display(), jars.trim());
    let sources = board.join("shop").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let mut javac = Command::new("javac");
    assert!(
        javac
            .args(["-proc:none", "-cp", &class_path, "-d"])
            .arg(classes.path())
            .args(sources)
            .status()
            .unwrap()
            .success()
    );
    std::fs::copy(board.join("logback.xml"), classes.path().join("logback.xml")).unwrap();

    let check = |&(library, program, leaks, requests, holder, words): &(&str, &str, bool, u32, &str, &str)| {
        let folder = tempfile::tempdir().unwrap();
        let mut java = Command::new("java");
        java.args([
            "-Xmx128m",
            "-XX:+UseSerialGC",
            "-XX:TieredStopAtLevel=1",
            "-Dmillis=1",
            &format!("-Dleaks={leaks}"),
        ]);
        let output = java
            .args(["-cp", &class_path, "shop.Driver", program, &requests.to_string()])
            .current_dir(&folder)
            .output()
            .unwrap();
        assert!(output.status.success(), "{program}: {output:?}");
        text(folder.path(), &["redact", "late.hprof", "-o", "redacted.hprof"]);
        let [report, redacted] = ["late.hprof", "redacted.hprof"].map(|dump| json(folder.path(), &[dump]));
        let is_it = |suspect: &&serde_json::Value| {
            let said = format!("{} {}", suspect["summary"].as_str().unwrap(), suspect["advice"].as_str().unwrap());
            suspect["library"].as_str().unwrap_or("") == library
                && suspect["holder"].as_str().unwrap_or("").ends_with(holder)
                && said.contains(words)
        };
        let is_found = list(&report["suspects"]).iter().find(is_it).is_some_and(|found| {
            list(&redacted["suspects"])
                .iter()
                .any(|hidden| ["library", "bound", "holder"].iter().all(|key| hidden[key] == found[key]))
        });
        let summaries: Vec<_> =
            list(&report["suspects"]).iter().map(|suspect| suspect["summary"].to_string()).collect();
        (!is_found || (!leaks && report["verdict"]["kind"] == "leak"))
            .then(|| format!("{library}, {program}: {summaries:#?}"))
    };
    let wrong: Vec<String> = RUNS.par_iter().filter_map(check).collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
