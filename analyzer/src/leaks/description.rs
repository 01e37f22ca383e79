//! Words a finding: its paths, its holder, its size and its summary.

use super::piles::{Form, Pile, Survey};
use super::{Age, Candidate, Finding, Kind, Pattern, Suspect, ownership};
use crate::analysis::sites::{Birth, Group, Site, is_own_line};
use crate::analysis::{by_class, threads};
use crate::graph::model::{ObjectId, Reachability, RootKind};
use crate::heap::Heap;
use crate::heap::owner_tree::NodeId;
use crate::heap::paths::Path;
use crate::heap::values::Value;
use crate::report::units::{bytes, count, percent};

/// The paths that say most: from a lasting root through the application's field, one for each such field.
fn telling_paths(heap: &Heap, object: ObjectId) -> Vec<Path> {
    let mut paths = heap.other_paths(object, 12);
    let rank = |path: &Path| {
        (
            path.strength,
            !path.root.is_durable() && path.root != RootKind::Assumed,
            !path.holder().is_some_and(|step| step.application),
        )
    };
    paths.sort_by_key(rank);
    let (best, mut holders) = (paths.first().map(rank), Vec::new());
    paths.retain(|path| {
        let holder = path.holder().filter(|step| step.application).and_then(|step| step.qualified_field());
        let is_new = Some(rank(path)) == best && !holders.contains(&holder);
        holders.push(holder);
        is_new
    });
    paths.truncate(2);
    paths
}

pub(super) fn describe(survey: &Survey, finding: &Finding, co_owners: &[Pile], convincing: bool) -> Candidate {
    let (heap, tree, pile) = (survey.heap, survey.tree, &finding.pile);
    let object = if finding.contents.is_some() { finding.shown } else { tree[pile.node].sample };
    let mut paths = telling_paths(heap, object);
    let holder_of = |path: &Path| path.holder()?.qualified_field();
    let mut holders: Vec<String> = paths.iter().filter_map(holder_of).collect();
    let stack_holder = paths.first().and_then(|path| local_in_words(heap, object, path));
    if let Some(shown) = finding.shown.some().filter(|_| finding.contents.is_none()) {
        paths = heap.path(shown).into_iter().collect();
    }
    for owner in co_owners.iter().take(3) {
        let path = telling_paths(heap, tree[owner.node].sample).into_iter().next();
        holders.extend(path.as_ref().and_then(holder_of));
        paths.extend(path);
    }
    paths.extend(finding.more_paths.iter().cloned());
    holders.dedup();

    let nodes: Vec<NodeId> = if finding.contents.is_some() {
        Vec::new()
    } else {
        std::iter::once(pile).chain(co_owners).map(|pile| pile.node).collect()
    };
    let members = survey.members(pile, &nodes);
    let retained_bytes = if nodes.is_empty() { pile.bytes } else { ownership::retained(survey, &nodes, &members) };
    let contents = finding.contents.clone().unwrap_or_else(|| {
        let inside = (1..members.len()).filter(|&node| members[node]);
        by_class(
            inside.map(|node| {
                (if tree[node].statics { "java.lang.Class" } else { survey.class_name(node) }, tree[node].own)
            }),
            8,
        )
    });

    let (allocated_at, births) = origins(survey, finding, &members);
    let failed_in =
        threads::failing(heap).and_then(|thread| heap.stacks().trace(thread.trace).find(|frame| is_own_line(frame)));
    let mut lines =
        allocated_at.iter().filter(|site| 20 * site.bytes >= retained_bytes).filter_map(|site| site.frames.first());
    let was_adding = failed_in
        .is_some_and(|failed| lines.any(|line| (&line.class, &line.method) == (&failed.class, &failed.method)));
    // One array that is replaced as it grows is only as old as its last copy.
    let age = survey
        .timeline
        .filter(|_| pile.form != Form::Lump || nodes.is_empty())
        .and_then(|run| run.age(&births, was_adding));
    let (kind, detail) = match age {
        Some(age) if finding.kind == Kind::Spike && age.outlasts_a_request() => (Kind::Collection, ""),
        Some(Age { pattern: Pattern::Burst, .. }) if finding.kind.is_plain() && stack_holder.is_some() => {
            (Kind::Spike, "Only a running method holds it, so it may be one huge request.")
        }
        _ => (finding.kind, &*finding.detail),
    };

    let holder = finding.holder.clone().or_else(|| holders.first().cloned().filter(|_| stack_holder.is_none()));
    let summary = if nodes.is_empty() {
        finding.detail.clone()
    } else {
        let subject = finding.holder.clone().or(stack_holder).or(holder.clone()).unwrap_or_else(|| {
            if heap.facts.roots_assumed { "Something that the dump has lost" } else { "A GC root" }.into()
        });
        let also = match holders.get(1..) {
            Some(others @ [_, ..]) if finding.holder.is_none() => {
                format!(" They are also held by {}, which must let go too.", others.join(" and "))
            }
            _ => String::new(),
        };
        let size = format!("{}, {} of the live heap", bytes(retained_bytes), percent(retained_bytes, tree[0].total));
        let lead = finding.lead.clone().unwrap_or_else(|| format!("{subject} holds {}", what_piles_up(survey, pile)));
        format!("{lead}. That retains {size}.{also} {detail}").trim_end().into()
    };
    let summary = age.into_iter().fold(summary, |summary, age| format!("{summary} {}", age.in_words()));
    let advice = match age.map(|age| age.pattern).filter(|_| kind.is_plain()) {
        Some(Pattern::FilledOnce) => {
            "This is a cache or a table, not a leak. If it takes too much of the heap, load less of it or raise -Xmx."
        }
        Some(Pattern::Burst) => {
            "It may be one huge request, entries that soon go again, or a leak that has just begun. Limit what one \
             request can add; a later dump shows whether it stays."
        }
        _ => kind.advice(),
    };
    let suspect = Suspect {
        kind,
        summary,
        advice: advice.into(),
        holder,
        address: format!("0x{:x}", heap.address(object)),
        count: pile.count,
        retained_bytes,
        native_bytes: finding.native_bytes,
        growth_bytes: None,
        paths,
        contents,
        stack: finding.stack.clone(),
        allocated_at,
        births,
        age,
        values: Vec::new(),
    };
    Candidate { suspect, nodes, convincing, weight: finding.weight }
}

/// Where and when a finding's objects were allocated. `members` marks their nodes, if they are those under its pile.
fn origins(survey: &Survey, finding: &Finding, members: &[bool]) -> (Vec<Site>, Vec<Birth>) {
    let (under, on_stack) = (survey.tree.under(&[finding.pile.node]), survey.on_stack());
    let chosen = |group: Group| match finding.kind {
        Kind::FinalizerBacklog => group.reachability == Reachability::Finalizer,
        // Each block of native memory has one of these, and a slice of it has none.
        Kind::DirectBuffers => survey.is_a(group.node, "java.nio.DirectByteBuffer$Deallocator"),
        Kind::Threads => under[group.node] && !on_stack[group.node],
        _ => members[group.node],
    };
    let mut sites = survey.allocations.sites(chosen);
    // A frame of the JDK with no sample has little, and would only push aside the line that a user can act on.
    let (known, unknown): (Vec<_>, Vec<_>) = sites.iter().partition(|site| !site.caller_unknown);
    let [known, unknown] = [known, unknown].map(|sites| sites.iter().map(|site| site.bytes).sum::<u64>());
    sites.retain(|site| !site.caller_unknown || 50 * known < unknown);
    sites.truncate(5);
    (sites, survey.allocations.births(chosen))
}

fn what_piles_up(survey: &Survey, pile: &Pile) -> String {
    let (class, objects) = (survey.class_name(pile.node), survey.tree[pile.node].own.objects);
    // The JDK's own nodes say little, so what they lead to is named too.
    let own =
        survey.descent(pile).into_iter().find(|&held| survey.is_application(held) && !survey.is_application(pile.node));
    let own = own.map_or(String::new(), |held| format!(", which lead to {}", survey.class_name(held)));
    match pile.form {
        Form::Container => {
            let containers =
                if objects == 1 { format!("a {class}") } else { format!("{} of {class}", count(objects, "instance")) };
            let mostly = survey
                .descent(pile)
                .first()
                .map_or(String::new(), |&held| format!(", mostly {}", survey.class_name(held)));
            format!("{containers} with {}{mostly}", count(pile.count, "entry"))
        }
        Form::Chain => format!("a chain of {} of {class}{own}", count(objects, "instance")),
        Form::Crowd | Form::Lump if objects == 1 => format!("one {class}"),
        Form::Crowd | Form::Lump => format!("{} of {class}{own}", count(objects, "instance")),
    }
}

/// For an object that a stack holds with no field of the application's on the way.
fn local_in_words(heap: &Heap, object: ObjectId, path: &Path) -> Option<String> {
    let frame = path.frame.as_ref().filter(|_| !path.holder().is_some_and(|step| step.application))?;
    let root = *heap.chain(object).first()?;
    let thread = heap.facts.threads.iter().find(|thread| thread.object == root);
    let mut callers =
        thread.into_iter().flat_map(|thread| heap.stacks().trace(thread.trace)).skip_while(|&inner| inner != frame);
    let own = callers.find(|outer| outer.is_application()).filter(|&own| own != frame);
    let own = own.map_or(String::new(), |own| format!(", called from {own},"));
    Some(format!("In thread \"{}\", a local of {frame}{own}", path.thread.as_ref()?))
}

/// A few of the entries, for `--show-values`.
pub(super) fn values(heap: &Heap, collection: ObjectId) -> Vec<String> {
    let show = |object: ObjectId| {
        heap.literal(object, 60).unwrap_or_else(|| {
            let fields =
                heap.fields(object).into_iter().filter_map(|(_, field, bits)| match heap.value(field.kind, bits) {
                    Value::Object(held) => Some(format!("{}={}", field.name, heap.literal(held, 40)?)),
                    value => Some(format!("{}={value}", field.name)),
                });
            format!("{}{{{}}}", heap.class(object).stable_name(), fields.take(6).collect::<Vec<_>>().join(", "))
        })
    };
    match heap.entries(collection, 3) {
        Some(entries) => entries
            .into_iter()
            .map(|entry| entry.key.into_iter().chain(entry.value).map(show).collect::<Vec<_>>().join(" = "))
            .collect(),
        None => vec![show(collection)],
    }
}
