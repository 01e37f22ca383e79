//! Memory that holds nothing new.

use std::sync::Arc;

use anyhow::Result;
use maud::html;

use crate::analysis::waste::Waste;
use crate::explorer::address::Address;
use crate::explorer::http::Page;
use crate::explorer::phrase::Phrase;
use crate::explorer::table::Table;
use crate::explorer::{Explorer, Visit, layout, links};
use crate::heap::{Heap, task};
use crate::units::bytes;

pub fn found(explorer: &Explorer, heap: &Heap) -> Arc<Waste> {
    task::advance("Looking for waste", 0, 0);
    explorer.summaries.get("waste", || Waste::of(heap, usize::MAX, false))
}

pub fn waste(visit: &Visit, heap: &Heap) -> Result<Page> {
    let waste = found(visit.explorer, heap);
    let only = |kind: &str| format!("{}#findings", Address::to("waste").with("findings.filter", kind));
    let kinds = Table::of("kinds", &waste.kinds)
        .bytes("Saving", |total| total.saving_bytes)
        .sorted()
        .with_bars(waste.saving_bytes)
        .count("Objects", |total| total.objects)
        .text("Kind", |total| Phrase::link(total.kind.in_words(), only(total.kind.in_words())));
    let findings = Table::of("findings", &waste.findings)
        .bytes("Saving", |finding| finding.saving_bytes)
        .sorted()
        .count("Objects", |finding| finding.objects)
        .text("Kind", |finding| finding.kind.in_words().into())
        .text("Held by", |finding| links::qualified_field(&finding.owner))
        .text("Example", |finding| links::described(heap, finding.example));
    let body = html! {
        p.hint {
            "Up to " (bytes(waste.saving_bytes)) " could be saved. "
            @if waste.redacted { "The dump is redacted, so it doesn't show which strings and arrays are duplicates." }
        }
        (kinds.show(visit))
        (findings.section(visit, "By field"))
    };
    Ok(layout::page(visit, "Waste", body))
}
