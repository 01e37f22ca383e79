//! Which code is the user's own. "Not the JDK" is not enough: most of a heap belongs to libraries.
//!
//! The user's packages are those of the main class, and of the classes that came from a folder and not from a jar.
//! That covers a build's output, a web application's `WEB-INF/classes` and Spring Boot's `BOOT-INF/classes`.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::Heap;
use crate::dump::classes::{Class, is_platform_name};
use crate::graph::model::Frame;

/// Makers of libraries, servers and launchers. A main class of theirs says nothing of whose program it runs.
const WELL_KNOWN: [&str; 22] = [
    "ch.qos.",
    "clojure.",
    "com.fasterxml.",
    "com.github.benmanes.",
    "com.google.",
    "com.intellij.",
    "com.sun.",
    "groovy.",
    "io.micrometer.",
    "io.netty.",
    "io.quarkus.",
    "io.vertx.",
    "kotlin.",
    "org.apache.",
    "org.codehaus.",
    "org.eclipse.",
    "org.gradle.",
    "org.hibernate.",
    "org.jboss.",
    "org.junit.",
    "org.springframework.",
    "scala.",
];

/// What a package's name has in it when a library was moved under another's name.
const SHADED: [&str; 6] = [".shaded.", ".repackaged.", ".org.", ".com.", ".io.netty.", ".net.bytebuddy."];

pub enum Application {
    /// By `--app`.
    Given(Vec<String>),
    /// The unnamed package is the user's too.
    Guessed(BTreeSet<String>),
    /// Nothing says, so all but the JDK and the well-known libraries may be the user's.
    Unknown,
}

impl Application {
    pub(super) fn of(heap: &Heap) -> Self {
        if heap.app.is_empty() {
            Self::guessed(packages_from_folders(heap).unwrap_or_default(), main_class(heap))
        } else {
            Self::launched(&heap.app, None)
        }
    }

    /// With no dump. `command` is the first word of the JVM's: a main class, a module and its class, or a file.
    pub fn launched(given: &[String], command: Option<&str>) -> Self {
        if !given.is_empty() {
            return Self::Given(given.iter().map(|given| given.trim_end_matches(['*', '.']).to_owned()).collect());
        }
        let class = command.filter(|command| !command.ends_with(".jar") && !command.ends_with(".war"));
        Self::guessed(
            BTreeSet::new(),
            class.and_then(|class| class.rsplit('/').next()).filter(|class| !class.is_empty()),
        )
    }

    fn guessed(mut packages: BTreeSet<String>, main: Option<&str>) -> Self {
        packages.extend(main.filter(|main| !is_well_known(main) && !is_platform_name(main)).map(organization));
        if packages.is_empty() { Self::Unknown } else { Self::Guessed(packages) }
    }

    pub fn owns(&self, class: &str) -> bool {
        let is_in = |package: &String| {
            class.strip_prefix(package.as_str()).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '$']))
        };
        let is_shaded = || SHADED.iter().any(|mark| class.contains(mark));
        match self {
            Self::Given(packages) => packages.iter().any(is_in),
            _ if is_platform_name(class) || class.ends_with("[]") => false,
            Self::Guessed(packages) => !class.contains('.') || (packages.iter().any(is_in) && !is_shaded()),
            Self::Unknown => !is_well_known(class) && !is_shaded(),
        }
    }

    /// Whether the user can open a frame's source. A lambda's or a proxy's generated class has none.
    pub fn owns_line(&self, frame: &Frame) -> bool {
        !frame.class.contains("$$") && self.owns(&frame.class)
    }
}

/// The organizations of the classes that came from folders.
pub fn packages_from_folders(heap: &Heap) -> Option<BTreeSet<String>> {
    let find = || {
        let mut from_folder = FxHashMap::default();
        let in_folders = heap.classes().dumped().map(|(_, class)| class).filter(|class| {
            let domain = class.static_field("<protection_domain>").filter(|_| !class.platform);
            domain
                .is_some_and(|domain| *from_folder.entry(domain.value).or_insert_with(|| is_folder(heap, domain.value)))
        });
        Some(in_folders.map(Class::stable_name).filter(|name| !is_platform_name(name)).map(organization).collect())
    };
    heap.concluded(|| "packages from folders".into(), find)
}

fn is_well_known(class: &str) -> bool {
    WELL_KNOWN.iter().any(|prefix| class.starts_with(prefix))
}

fn main_class(heap: &Heap) -> Option<&str> {
    let launched = || {
        let class = heap.get(heap.statics_of("sun.launcher.LauncherHelper")?, "appClass")?;
        Some(heap.classes()[heap.as_class(class)?].name.as_str())
    };
    let mut outermost = heap.facts.threads.iter().filter_map(|thread| heap.stacks().trace(thread.trace).last());
    launched().or_else(|| outermost.find(|frame| frame.method == "main").map(|frame| frame.class.as_str()))
}

/// Whether the code source of the protection domain at this address is a folder.
fn is_folder(heap: &Heap, domain: u64) -> bool {
    let location = || {
        let url = heap.get(heap.get(heap.at(domain)?, "codesource")?, "location")?;
        heap.string(heap.get(url, "file")?, 4096)
    };
    // A jar inside a jar is written `app.jar!/lib/a.jar!/`.
    location().is_some_and(|path| path.ends_with('/') && !path.trim_end_matches(['/', '!']).ends_with(".jar"))
}

/// The start of a class's package that names who wrote it: `com.acme`, `io.github.someone`, or `shop`.
fn organization(class: &str) -> String {
    let mut parts: Vec<&str> = class.split('.').collect();
    parts.pop();
    let length = match parts[..] {
        [_, "github" | "gitlab" | "apache" | "eclipse" | "google" | "springframework" | "co" | "com" | "ac", ..] => 3,
        [domain, ..] if domain.len() <= 3 => 2,
        _ => 1,
    };
    parts.truncate(length);
    parts.join(".")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_main_class_stands_for_its_organization_but_not_for_what_that_shaded() {
        let mains = ["com.acme.billing.Main", "io.github.someone.tool.App", "shop.web.Main", "Main"];
        assert_eq!(mains.map(organization), ["com.acme", "io.github.someone", "shop", ""]);
        let guessed = Application::Guessed(mains.map(organization).into());
        for own in ["com.acme.stock.Item", "shop.Cart$Line", "Script1"] {
            assert!(guessed.owns(own), "{own}");
        }
        for other in ["com.acmex.A", "io.github.other.A", "com.acme.shaded.guava.A", "shop.org.jetty.A", "byte[]"] {
            assert!(!guessed.owns(other), "{other}");
        }
    }
}
