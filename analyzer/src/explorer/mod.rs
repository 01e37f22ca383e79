//! `serve`: the views as linked pages on the loopback interface. They need no script.
//!
//! Pages show heap contents. So every address starts with a random token, and the Host header is checked, which
//! keeps out other users of the machine and pages that rebind their own name to it.

mod http;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use maud::{Markup, html};

use crate::analysis::dominators::Dominators;
use crate::analysis::finalizers::Finalizers;
use crate::analysis::histogram::{self, Grouping, Histogram};
use crate::analysis::loaders::Loaders;
use crate::analysis::object::Inspection;
use crate::analysis::paths::Paths;
use crate::analysis::reachability::Scopes;
use crate::analysis::sites::Sites;
use crate::analysis::strings::Matches;
use crate::analysis::threads::Threads;
use crate::analysis::waste::Waste;
use crate::heap::Heap;
use crate::report::document::{Block, Document, Link};
use crate::report::{Report, View, html};
use crate::sql;
use http::Page;

const PAGE: usize = 100;
const SQL_LIMITS: sql::Limits = sql::Limits { time: Duration::from_secs(10), cell_bytes: 10_000 };
/// The address, the title, and what is not plain from the page itself.
const VIEWS: [(&str, &str, &str); 11] = [
    ("report", "Report", ""),
    ("dominators", "Dominators", "What would be freed with each object. Its number of children opens the next level."),
    ("histogram", "Histogram", "A class leads to the paths that hold its instances."),
    ("sites", "Sites", "Live bytes by the line that allocated them."),
    ("threads", "Threads", ""),
    ("reachability", "Reachability", "Every object by how strongly it is held, and then the GC roots."),
    ("loaders", "Loaders", ""),
    ("finalizers", "Finalizers", ""),
    ("waste", "Waste", ""),
    ("strings", "Strings", ""),
    (
        "sql",
        "SQL",
        "The tables are classes, objects, refs, roots and sites. Try field(id, 'name'), string(id) and size(id).",
    ),
];

type Query = BTreeMap<String, String>;

struct Explorer {
    heap: Option<Arc<Heap>>,
    report: Report,
    token: String,
}

/// Tells `ready` the address, and then serves until the process ends.
pub fn serve(heap: Option<Arc<Heap>>, report: Report, port: u16, ready: impl FnOnce(&str)) -> Result<()> {
    let listener =
        std::net::TcpListener::bind(("127.0.0.1", port)).with_context(|| format!("cannot listen on port {port}"))?;
    let token = format!("{:016x}{:016x}", getrandom::u64()?, getrandom::u64()?);
    let address = format!("http://{}/{token}/report", listener.local_addr()?);
    // The slow answers are remembered, so they are worked out before anyone asks.
    if let Some(heap) = heap.clone() {
        let histogram = |heap: &Heap, by| Histogram::of(heap, &histogram::Options { by, ..Default::default() }, 0);
        let other = heap.clone();
        std::thread::spawn(move || {
            crate::catch(|| Ok([Grouping::Class, Grouping::Package].map(|by| histogram(&other, by))))
        });
        std::thread::spawn(move || {
            crate::catch(|| Ok((Sites::of(&heap, 0), Waste::of(&heap, 0, false), histogram(&heap, Grouping::Loader))))
        });
    }
    http::serve(listener, Arc::new(Explorer { heap, report, token }), || ready(&address))
}

fn address(view: &str, query: &[(&str, &str)]) -> String {
    format!("{view}?{}", form_urlencoded::Serializer::new(String::new()).extend_pairs(query).finish())
}

fn link(link: &Link) -> String {
    match link {
        Link::Object(id) => address("object", &[("id", id)]),
        Link::Dominators(id) => address("dominators", &[("id", id)]),
        Link::Class(name) => address("paths", &[("id", name)]),
    }
}

fn token_and_view(path: &str) -> (&str, &str) {
    path.trim_start_matches('/').split_once('/').unwrap_or_default()
}

impl http::Site for Explorer {
    fn refusal(&self, host: &str, path: &str) -> Option<Page> {
        // A tunnel may have any port at its near end.
        let host = host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).map_or(host, |(name, _)| name);
        let (token, _) = token_and_view(path);
        // Hashes compare in constant time.
        let is_allowed = ["127.0.0.1", "localhost", "[::1]"].contains(&host)
            && blake3::hash(token.as_bytes()) == blake3::hash(self.token.as_bytes());
        let advice = || html::page("Forbidden", html! { p { "Open the address that rjvm-analyze serve printed." } });
        (!is_allowed).then(|| Page { status: 403, html: advice() })
    }

    fn page(&self, path: &str, query: &str) -> Page {
        let (_, view) = token_and_view(path);
        self.view(view, &form_urlencoded::parse(query.as_bytes()).into_owned().collect())
    }
}

impl Explorer {
    fn view(&self, view: &str, query: &Query) -> Page {
        let mut document = Document::default();
        let number: usize = query.get("page").and_then(|page| page.parse().ok()).unwrap_or(0).min(1 << 20);
        let shown = crate::catch(|| self.show(view, query, number * PAGE, &mut document));
        // The command line's hint has no use where there are page links.
        document.blocks.retain(|block| !matches!(block, Block::Paragraph(text) if text.contains("--top 0")));
        document.blocks.extend(shown.as_ref().err().map(|error| Block::Callout(format!("{error:#}"))));
        let turn = |to: usize| {
            let (to, others) = (to.to_string(), query.iter().filter(|pair| pair.0 != "page"));
            address(view, &others.map(|(name, value)| (&**name, &**value)).chain([("page", &*to)]).collect::<Vec<_>>())
        };
        let body = html! {
            nav { @for (name, title, _) in VIEWS { a href=(name) aria-current=[(name == view).then_some("page")] { (title) } } }
            main { @if let Some((_, title, hint)) = VIEWS.iter().find(|known| known.0 == view) {
                h1 { (title) }
                @if !hint.is_empty() { p.hint { (hint) } }
            } (controls(view, query)) (document.html(Some(&link))) }
            p {
                @if number > 0 { a href=(turn(number - 1)) rel="prev" { "← Previous" } " " }
                @if matches!(shown, Ok(true)) { a href=(turn(number + 1)) rel="next" { "Next →" } }
            }
        };
        Page {
            status: if shown.is_ok() { 200 } else { 400 },
            html: html::page(&format!("{view} - rjvm-analyze"), body),
        }
    }

    /// Shows the page of a view that starts at row `first`. Returns whether another page follows.
    fn show(&self, view: &str, query: &Query, first: usize, page: &mut Document) -> Result<bool> {
        let (end, get) =
            (first + PAGE, |name: &str| query.get(name).map(String::as_str).filter(|value| !value.is_empty()));
        let heap = match (view, &self.heap) {
            ("report" | "", _) => {
                self.report.show(page);
                return Ok(false);
            }
            (_, Some(heap)) => heap,
            (_, None) => bail!("This view needs a heap dump."),
        };
        /// Shows `$found` with the rows before `first` dropped from its list.
        macro_rules! paged {
            ($found:expr, $list:ident) => {{
                let mut found = $found;
                let is_full = found.$list.len() >= end;
                found.$list.drain(..first.min(found.$list.len()));
                found.show(page);
                return Ok(is_full);
            }};
        }
        match (view, get("id"), get("q")) {
            ("dominators", id, _) => {
                paged!(Dominators::of(heap, id.map(|id| heap.find(id)).transpose()?, end, 1), dominators)
            }
            ("histogram", _, filter) => {
                let options = histogram::Options {
                    by: get("by").and_then(|by| serde_json::from_value(by.into()).ok()).unwrap_or_default(),
                    sort: get("sort").and_then(|sort| serde_json::from_value(sort.into()).ok()).unwrap_or_default(),
                    filter: filter.map(Into::into),
                    ..Default::default()
                };
                paged!(Histogram::of(heap, &options, end), classes)
            }
            ("object", Some(id), _) => {
                let found = Inspection::of(heap, heap.find(id)?, first..end);
                found.show(page);
                return Ok(found.contents.len().max(found.referrers.len()) == PAGE);
            }
            ("paths", Some(id), _) => Paths::to(heap, id, 10)?.show(page),
            ("sites", ..) => paged!(Sites::of(heap, end), sites),
            ("threads", ..) => paged!(Threads::of(heap, end), threads),
            ("reachability", ..) => Scopes::of(heap, 15).show(page),
            ("loaders", ..) => paged!(Loaders::of(heap, end), loaders),
            ("finalizers", ..) => Finalizers::of(heap, PAGE).show(page),
            ("waste", ..) => paged!(Waste::of(heap, end, true), findings),
            ("strings", _, Some(text)) => paged!(Matches::of(heap, text, end), strings),
            ("sql", _, Some(text)) => paged!(sql::query(heap, text, end, Some(SQL_LIMITS))?, rows),
            ("strings" | "sql", ..) => {}
            _ => bail!("There is no such page."),
        }
        Ok(false)
    }
}

fn controls(view: &str, query: &Query) -> Markup {
    let get = |name: &str| query.get(name).map_or("", String::as_str);
    let choice = |name: &str, choices: &[&str]| html! { label { (name) " " select name=(name) { @for &choice in choices { option selected[get(name) == choice] { (choice) } } } } };
    let is_object = get("id").starts_with(|first: char| first.is_ascii_digit());
    let instances = || {
        format!(
            "SELECT o.id, o.retained_bytes, string(o.id) AS value FROM classes c JOIN objects o ON o.class_id = c.id WHERE c.name = '{}'",
            get("id").replace('\'', "''")
        )
    };
    html! { @match view {
        "histogram" => form { label { "filter " input name="q" value=(get("q")); } (choice("by", &["class", "package", "loader"])) (choice("sort", &["shallow", "retained", "objects", "name"])) button { "Show" } },
        "strings" => form { label { "Strings that contain " input name="q" value=(get("q")) autofocus; } button { "Search" } },
        "sql" => form { textarea name="q" rows="5" aria-label="Query" placeholder="SELECT * FROM objects WHERE dominator_id = 1" autofocus { (get("q")) } button { "Run" } },
        _ if is_object => p { "This object: " @for other in ["object", "paths", "dominators"] { a href=(address(other, &[("id", get("id"))])) { (other) } " \u{a0} " } },
        "paths" => p { a href=(address("sql", &[("q", &instances())])) { "List the instances" } },
        _ => {},
    } }
}
