//! What all pages share: the head, the search box and the menu. Also the pages that stand in for a slow one.

use std::time::Duration;

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::Visit;
use super::address::Address;
use super::http::Page;
use super::pages::VIEWS;
use crate::heap::task::Progress;
use crate::report::document::visible;
use crate::report::html::STYLE;

/// `title` names the tab, and is the page's heading.
pub fn page(visit: &Visit, title: &str, body: Markup) -> Page {
    titled(visit, title, title, body)
}

pub fn titled(visit: &Visit, title: &str, heading: &str, body: Markup) -> Page {
    let explorer = visit.explorer;
    let dump = explorer.heap.as_ref().and_then(|heap| heap.path.file_name());
    let dump = dump.map_or("rjvm-analyze".into(), |name| visible(&name.to_string_lossy()));
    let searched = visit.address.get("q").filter(|_| matches!(&*visit.address.view, "search" | "strings"));
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (visible(title)) " – " (dump) }
                link rel="icon" href="data:,";
                style { (PreEscaped(STYLE)) (PreEscaped(include_str!("explorer.css"))) }
                script src="explorer.js" defer {}
            }
            body.explorer {
                a.skip href="#main" { "Skip to the content" }
                header {
                    a.dump href="report" { (dump) }
                    @if explorer.heap.is_some() {
                        form role="search" action="search" {
                            input #search-box type="search" name="q" value=[searched] aria-label="Search" aria-keyshortcuts="/"
                                placeholder="Address, class, field or text" autocapitalize="off" spellcheck="false";
                            button { "Search" }
                        }
                        nav aria-label="Views" { @for view in VIEWS { @if let Some(title) = view.menu_title(explorer) {
                            a href=(view.name) aria-current=[(view.name == visit.address.view).then_some("page")] { (title) }
                        } } }
                    }
                }
                main #main { h1 { (visible(heading)) } (body) }
            }
        }
    };
    Page::html(200, page.into_string())
}

/// An error's message as a sentence.
pub fn problem(error: &anyhow::Error) -> Markup {
    let message = visible(&format!("{error:#}"));
    let mut characters = message.chars();
    html! { p.problem role="alert" { (characters.next().unwrap_or(' ').to_uppercase().to_string()) (characters.as_str()) "." } }
}

/// The script asks for the address again until the page is there. Without a script, the browser does.
pub fn waiting(visit: &Visit, progress: Option<Progress>, elapsed: Duration) -> Page {
    let known = progress.filter(|progress| progress.done < progress.total);
    let body = html! {
        noscript { meta http-equiv="refresh" content="1"; }
        p #progress role="status" {
            progress value=[known.map(|known| known.done)] max=[known.map(|known| known.total)] {}
            (progress.map_or("Reading the dump", |progress| progress.activity)) ", " (elapsed.as_secs()) " s so far"
        }
        form #cancel action="cancel" { input type="hidden" name="page" value=(visit.address); button autofocus { "Cancel" } }
    };
    Page { status: 202, ..page(visit, "Working…", body) }
}

pub fn cancelled(visit: &Visit, address: &Address) -> Page {
    page(
        visit,
        "Cancelled",
        html! { p {
            "The page was not finished. " a href=(address) { "Start it again" }
            @if let Some(query) = address.get("q").filter(|_| address.view.starts_with("sql")) {
                ", or " a href=(Address::to("sql").with("draft", query)) { "change the query" }
            }
            "."
        } },
    )
}
