//! `serve`: linked pages on the loopback interface.
//!
//! The server writes every page, and all that a page shows follows from its address. So Back, bookmarks and new tabs
//! need no code, and the pages work without their script.
//!
//! Pages show heap contents. So every address starts with a random token, and the Host header is checked, which
//! keeps out other users of the machine and pages that rebind their own name to it.

mod address;
mod flame;
mod folding;
mod http;
mod jobs;
mod layout;
mod links;
mod memo;
mod pages;
mod phrase;
mod table;

use std::sync::Arc;

use anyhow::{Context, Result};
use maud::html;

use crate::heap::Heap;
use crate::report::{self, Report};
use address::Address;
use http::Page;
use jobs::{Answer, Jobs};
use memo::Memo;

/// So many long lists and orders of rows are kept, for their next pages.
const RECENT_LISTS: usize = 16;

struct Explorer {
    /// The newest dump.
    heap: Option<Arc<Heap>>,
    /// The oldest, if there are several.
    older: Option<Heap>,
    report: Report,
    token: String,
    jobs: Jobs,
    /// What is worked out once for the whole dump.
    summaries: Memo,
    lists: Memo,
}

/// One request for a page.
struct Visit<'a> {
    explorer: &'a Explorer,
    address: &'a Address,
}

/// Tells `ready` the address, and then serves until the process ends. `heaps` come oldest first.
pub fn serve(mut heaps: Vec<Heap>, mut report: Report, port: u16, ready: impl FnOnce(&str)) -> Result<()> {
    let listener =
        std::net::TcpListener::bind(("127.0.0.1", port)).with_context(|| format!("cannot listen on port {port}"))?;
    let token = format!("{:016x}{:016x}", getrandom::u64()?, getrandom::u64()?);
    let address = format!("http://{}/{token}/report", listener.local_addr()?);
    // The page has links in place of these commands.
    report.next.clear();
    let explorer = Arc::new(Explorer {
        heap: heaps.pop().map(Arc::new),
        older: heaps.into_iter().next(),
        report,
        token,
        jobs: Jobs::default(),
        summaries: Memo::new(usize::MAX),
        lists: Memo::new(RECENT_LISTS),
    });
    let early = explorer.clone();
    std::thread::spawn(move || {
        crate::catch(|| {
            pages::prepare(&early);
            Ok(())
        })
    });
    http::serve(listener, explorer, || ready(&address))
}

fn token_and_view(path: &str) -> (&str, &str) {
    let path = path.trim_start_matches('/');
    path.split_once('/').unwrap_or((path, ""))
}

impl http::Site for Explorer {
    fn refusal(&self, host: &str, path: &str) -> Option<Page> {
        // A tunnel may have any port at its near end.
        let host = host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).map_or(host, |(name, _)| name);
        let (token, _) = token_and_view(path);
        // Hashes compare in constant time.
        let is_allowed = ["127.0.0.1", "localhost", "[::1]"].contains(&host)
            && blake3::hash(token.as_bytes()) == blake3::hash(self.token.as_bytes());
        let advice = html! { p { "Open the address that rjvm-analyze serve printed." } };
        (!is_allowed).then(|| Page::html(403, report::html::page("Forbidden", advice)))
    }

    fn page(self: Arc<Self>, path: &str, query: &str) -> Page {
        let (_, view) = token_and_view(path);
        let address = Address::parse(view, query);
        let visit = Visit { explorer: &self, address: &address };
        match view {
            // Links are relative, so every page must be right under the token.
            _ if view.is_empty() || view.contains('/') => Page::redirect(format!("/{}/report", self.token)),
            "explorer.js" => Page::new("text/javascript", include_str!("explorer.js").into()),
            "flame.js" => Page::new("text/javascript", flame::script()),
            "cancel" => {
                let page = address.get("page").unwrap_or_default();
                self.jobs.cancel(page);
                let (view, query) = page.split_once('?').unwrap_or((page, ""));
                layout::cancelled(&visit, &Address::parse(view, query))
            }
            _ => {
                let (explorer, wanted) = (self.clone(), address.clone());
                let work = move || pages::show(&Visit { explorer: &explorer, address: &wanted });
                match self.jobs.ask(address.to_string(), work) {
                    Answer::Ready(page) => page,
                    Answer::Working { progress, elapsed } => layout::waiting(&visit, progress, elapsed),
                }
            }
        }
    }
}
