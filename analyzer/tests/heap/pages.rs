//! What the explorer's pages say, on dumps whose contents are known.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use rjvm_hprof::RootKind;

use crate::dumps::{Body, Dump};
use crate::explorer::Explorer;
use crate::jvms;
use crate::origins::{failing, held, saved};

pub fn between<'a>(text: &'a str, start: &str, end: &str) -> &'a str {
    let (_, rest) = text.split_once(start).unwrap_or_else(|| panic!("no {start} in {text}"));
    rest.split_once(end).unwrap().0
}

/// The text without its tags.
pub fn words(html: &str) -> String {
    let text: String = html.split('<').map(|piece| piece.split_once('>').map_or(piece, |(_, text)| text)).collect();
    text.replace("&quot;", "\"").replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
}

fn links(html: &str) -> Vec<String> {
    let links = html.split("href=\"").skip(1).map(|rest| rest.split(['"', '#']).next().unwrap());
    links.filter(|link| !link.is_empty() && !link.starts_with("data:")).map(|link| link.replace("&amp;", "&")).collect()
}

/// Where the link with this text leads.
fn link(html: &str, text: &str) -> String {
    let mut anchors = html.split("<a").map(|rest| rest.split("</a>").next().unwrap());
    let found = anchors.find(|anchor| anchor.contains("href=") && words(anchor).contains(text));
    links(found.unwrap_or_else(|| panic!("no link {text} in {html}"))).remove(0)
}

fn table<'a>(page: &'a str, name: &str) -> &'a str {
    between(page, &format!("<section class=\"table\" id=\"{name}\">"), "</section>")
}

fn rows(page: &str, name: &str) -> Vec<Vec<String>> {
    let rows = between(table(page, name), "<tbody>", "</tbody>").split("<tr>").skip(1);
    rows.map(|row| row.split("<td").skip(1).map(words).collect()).collect()
}

fn column(page: &str, name: &str, column: usize) -> Vec<String> {
    rows(page, name).into_iter().map(|mut row| row.remove(column)).collect()
}

fn encoded(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect()
}

/// The page of the object in a static field.
fn static_value(explorer: &Explorer, class: &str, field: &str) -> String {
    let page = explorer.get(&format!("field?class={class}&name={field}"));
    explorer.get(&links(between(&page, "<tbody>", "</tbody>"))[0])
}

/// Follows a few links of each kind, and returns the views that it came to.
fn crawl(explorer: &Explorer) -> BTreeSet<String> {
    let (mut pages, mut kinds, mut titles) = (vec!["report".to_owned()], BTreeMap::new(), BTreeMap::new());
    let mut done = 0;
    while let Some(address) = pages.get(done).cloned() {
        let page = explorer.get(&address);
        assert!(page.starts_with("HTTP/1.0 200"), "{address}: {page}");
        assert!(!page.contains("--top") && !page.contains("<script>"), "{address}: {page}");
        if address.starts_with("object?") {
            let object = address.split(['?', '&']).find(|part| part.starts_with("id=")).unwrap().to_owned();
            assert_eq!(*titles.entry(between(&page, "<title>", "<").to_owned()).or_insert(object.clone()), object);
        }
        for link in links(&page) {
            let kind: Vec<_> = link.split(['?', '&']).map(|part| part.split('=').next().unwrap().to_owned()).collect();
            // Each has at most one table that is sorted or paged.
            let is_plain = kind.iter().filter(|name| name.contains('.')).count() <= 2;
            let visits = kinds.entry(kind).or_insert(0);
            if is_plain && *visits < 3 && !pages.contains(&link) {
                *visits += 1;
                pages.push(link);
            }
        }
        done += 1;
    }
    pages.iter().map(|page| page.split('?').next().unwrap().to_owned()).collect()
}

#[test]
fn every_link_leads_to_a_page() {
    let views = crawl(&Explorer::of_exhibits());
    for view in ["object", "class", "field", "paths", "growth", "owned", "boot-loader", "sql.csv"] {
        assert!(views.contains(view), "{view}");
    }
}

#[test]
fn sites_name_their_classes_and_lead_to_their_objects() {
    let mut dump = Dump::new();
    held(&mut dump, "Small", 1024, 0..8);
    held(&mut dump, "Large", 3072, 0..8);
    let folder = saved(&dump);
    let explorer = Explorer::start(&folder.path().join("a.hprof"));
    let sites = explorer.get("sites?lines.from=5000");
    let largest = &rows(&sites, "lines")[0];
    assert!(largest[1].starts_with("~3.0") && largest[2].starts_with("Large.add") && largest[3].contains("byte[]"));
    assert!(sites.contains("~ marks an estimate"));
    let line = explorer.get(&link(&sites, "Large.add"));
    assert!(column(&line, "callers", 2)[0].starts_with("Main.main"));
    assert!(table(&line, "instances").contains("Rows 1–50 of 192"), "{line}");

    let zoomed = explorer.get(&link(between(&explorer.get("stacks"), "<svg", "</figure>"), "Small.add"));
    assert!(matches!(&column(&zoomed, "lines", 2)[..], [only] if only.starts_with("Small.add")));
    let result = explorer.get("sql?q=SELECT+id,+stack+FROM+sites+WHERE+stack+LIKE+'%25Large%25'");
    assert!(links(between(&result, "<tbody>", "</td>"))[0].starts_with("site?id=") && !result.contains("\\n"));
    assert!(crawl(&explorer).contains("site"));
}

#[test]
fn a_table_is_sorted_filtered_and_paged() {
    let mut dump = Dump::new();
    let texts = (1..=100).map(|number| dump.add(Body::Bytes(format!("Item {number:03}").repeat(number).into())));
    let texts = texts.collect();
    let array = dump.add(Body::Array(texts));
    dump.hold("texts", array);
    let folder = saved(&dump);
    let explorer = Explorer::start(&folder.path().join("a.hprof"));
    let first = explorer.get(&format!("object?id=0x{array:x}"));
    let second = explorer.get(&link(table(&first, "elements"), "Next"));
    assert!(second.contains("Rows 51–100 of 100") && !second.contains("rel=\"next\""));
    assert_eq!(column(&second, "elements", 0)[0], "50");
    assert_eq!(rows(&second, "referrers"), rows(&first, "referrers"));

    let by_size = explorer.get(&link(table(&second, "elements"), "Retained"));
    assert_eq!(column(&by_size, "elements", 0)[..2], ["99", "98"]);
    let reversed = explorer.get(&link(table(&by_size, "elements"), "Retained"));
    assert_eq!(column(&reversed, "elements", 0)[..2], ["0", "1"]);
    let filtered = explorer.get(&format!("object?id=0x{array:x}&elements.filter=+ITEM+07+"));
    assert!(filtered.contains("10 rows, filtered from 100"));
    assert_eq!(column(&filtered, "elements", 0)[0], "69");
}

#[test]
fn a_map_shows_its_entries_and_like_rows_fold() {
    let explorer = Explorer::of_exhibits();
    let level = explorer.get(&link(&static_value(&explorer, "Exhibits", "CACHE"), "What it retains"));
    assert!(level.contains("Rows 1–50 of 1,000"));
    let entry = &rows(&level, "entries")[0];
    assert!(entry[2].contains("java.lang.Integer") && entry[3].contains("length 20,000"), "{entry:?}");

    let parts = explorer.get(&link(&level, "Show its internal parts"));
    let buckets = explorer.get(&(links(between(&parts, "<tbody>", "</td>")).remove(0) + "&parts=yes"));
    assert_eq!(column(&buckets, "children", 4), ["1,000 × java.util.HashMap$Node"]);
    assert!(explorer.get(&link(&buckets, "1,000 ×")).contains("Rows 1–50 of 1,000"));
}

#[test]
fn a_folded_row_counts_each_byte_once_and_opens_to_its_own_members() {
    let mut dump = Dump::new();
    let (tag, node) = (dump.add(Body::Bytes(vec![1])), dump.class("Node", dump.object, &["next", "tag", "data"]));
    let mut head = 0;
    for _ in 0..64 {
        // With its node of 24 bytes, that is 1 KB.
        let data = dump.add(Body::Bytes(vec![0; 984]));
        head = dump.add(Body::Instance(node, vec![head, tag, data]));
    }
    let sizes = [1 << 20].into_iter().chain([100; 20]);
    let arrays = sizes.map(|size| dump.add(Body::Bytes(vec![0; size]))).collect();
    let mixed = dump.add(Body::Array(arrays));
    dump.class("Main", dump.object, &[]);
    for (field, value) in [("head", head), ("tag", tag), ("mixed", mixed)] {
        dump.hold(field, value);
    }
    let folder = saved(&dump);
    let explorer = Explorer::start(&folder.path().join("a.hprof"));
    let referrers = rows(&explorer.get(&format!("object?id=0x{tag:x}")), "referrers");
    assert!(referrers.iter().any(|row| row[0] == "64.0 KB" && row[3] == "64 × Node"), "{referrers:?}");
    let level = explorer.get(&format!("dominators?id=0x{mixed:x}"));
    assert_eq!(rows(&explorer.get(&link(&level, "20 × byte[]")), "children").len(), 20);
}

/// Six threads with names that a report cuts short. All have one array of a megabyte in a local.
fn tenants() -> Dump {
    let mut dump = Dump::new();
    let (class, shared) =
        (dump.class("java/lang/Thread", dump.object, &["name"]), dump.add(Body::Bytes(vec![0; 1 << 20])));
    let trace = dump.stack(&["java/lang/Thread::run:7"]);
    for thread in 1..=6 {
        let name = dump.add(Body::Bytes(format!("worker tenant{thread}@example.com").into()));
        let object = dump.add(Body::Instance(class, vec![name]));
        dump.roots.push((object, RootKind::Thread { thread, trace }));
        dump.roots.push((shared, RootKind::JavaFrame { thread, frame: 0 }));
    }
    dump
}

#[test]
fn an_object_in_the_locals_of_many_threads_is_one_root() {
    let folder = saved(&tenants());
    let roots = rows(&Explorer::start(&folder.path().join("a.hprof")).get("reachability"), "roots");
    assert!(roots[0][0] == "1.0 MB" && roots[0][2].ends_with("in 6 threads"), "{roots:?}");
}

#[test]
fn threads_are_shown_and_found_by_their_whole_names() {
    let folder = saved(&tenants());
    let explorer = Explorer::start(&folder.path().join("a.hprof"));
    let found = explorer.get("search?q=tenant4");
    let thread = explorer.get(&link(table(&found, "threads"), "java.lang.Thread"));
    assert!(words(between(&thread, "<h1>", "</h1>")).contains("\"worker tenant4@example.com\""));
    assert_eq!(rows(&explorer.get("threads?threads.filter=tenant4"), "threads").len(), 1);
    // A root is named as in the report, and leads to all threads that it may be.
    assert!(explorer.get(&link(&thread, "\"worker *\"")).contains("6 threads."));
    assert_eq!(column(&explorer.get("paths?id=java.lang.Thread"), "roots", 0), ["6"]);
}

#[test]
fn the_lambdas_of_a_class_have_their_paths_and_fields_together() {
    let mut dump = Dump::new();
    let data = dump.add(Body::Bytes(vec![1]));
    for (name, fields) in [("Shop$$Lambda$1+0x0800", &[][..]), ("Shop$$Lambda$2+0x0900", &["arg$1"])] {
        let class = dump.class(name, dump.object, fields);
        let lambda = dump.add(Body::Instance(class, vec![data; fields.len()]));
        dump.hold("only", lambda);
    }
    let folder = saved(&dump);
    let explorer = Explorer::start(&folder.path().join("a.hprof"));
    assert!(explorer.get("paths?id=Shop$$Lambda").contains("The dump has 2 instances"));
    assert_eq!(rows(&explorer.get("field?class=Shop$$Lambda&name=arg$1"), "values").len(), 1);
}

#[test]
fn a_line_or_a_class_that_the_dump_lacks_is_no_dead_link() {
    let mut dump = Dump::new();
    held(&mut dump, "Shop", 64, 0..8);
    let folder = saved(&dump);
    let explorer = Explorer::start(&folder.path().join("a.hprof"));
    let result = explorer.get(&format!("sql?q={}", encoded("SELECT 'Shop.gone(Shop.java:1)'")));
    assert_eq!(links(between(&result, "<tbody>", "</tbody>")), ["class?name=Shop"]);
    let caller = explorer.get(&link(&explorer.get(&link(&explorer.get("sites"), "Shop.add")), "Main.main"));
    assert!(caller.contains("A line of Main, which is no longer loaded."));
}

#[test]
fn two_dumps_are_side_by_side_and_paths_form_a_tree() {
    let explorer = Explorer::of_exhibits();
    let growth = explorer.get("growth");
    assert_eq!(rows(&growth, "owners")[0][3], "Exhibits.GROWING");
    assert_eq!(rows(&growth, "classes")[0][3..], ["+1,000", "long[]"]);
    let graph = words(between(&growth, "<svg", "</figure>"));
    assert!(graph.contains(".GROWING ArrayList · +") && !graph.contains(".CACHE"), "{graph}");
    let tree = words(between(&explorer.get("paths?id=long[]"), "<summary>", "</details>"));
    assert!(tree.contains("2,000 · ") && tree.contains("GROWING"), "{tree}");
}

#[test]
fn one_box_finds_addresses_names_and_text() {
    let explorer = Explorer::of_exhibits();
    let search = |text: &str| explorer.get(&format!("search?q={}", encoded(text)));
    let cache = static_value(&explorer, "Exhibits", "CACHE");
    let hex = between(&cache, "<h1>java.util.HashMap 0x", "<");
    for text in [format!(" 0x{hex} "), format!("0X{}", hex.to_uppercase()), hex.into(), format!("HashMap@{hex}")] {
        assert!(search(&text).contains(&format!("Location: object?id=0x{hex}\r")), "{text}");
    }
    assert_eq!(column(&search(" exhibits$wasteful"), "classes", 3), ["Exhibits$Wasteful"]);
    assert_eq!(column(&search("Wasteful.roomy"), "fields", 1), ["Exhibits$Wasteful.roomy"]);
    assert!(column(&search("xxthe-end"), "texts", 1)[0].ends_with("xxthe-end"));
    let mut holders = column(&search("built-77"), "texts", 3);
    holders.sort();
    assert_eq!(holders, ["Exhibits.BUILT", "Exhibits.LETTERS"]);
    assert!(column(&search("Portugal"), "texts", 2).contains(&"1,000 × java.lang.String".into()));
}

#[test]
fn values_read_as_they_do_in_source_code() {
    let explorer = Explorer::of_exhibits();
    let statics = words(table(&explorer.get("class?name=Exhibits"), "fields"));
    assert!(statics.contains("\"cafe\u{301}\"") && statics.contains("FLAGtrue "), "{statics}");
    let long = static_value(&explorer, "Exhibits", "LONG");
    assert!(explorer.get(&link(&long, "Show the whole text")).ends_with(&format!("\n{}the-end", "x".repeat(5000))));
    let bytes = explorer.get(&link(&static_value(&explorer, "Exhibits", "PASSWORD"), "byte[]"));
    assert_eq!(rows(&bytes, "bytes")[1], ["16", "ttery", "74 74 65 72 79"]);
    let threads = explorer.get("threads?threads.filter=Exhibits.main");
    let main = explorer.get(&link(table(&threads, "threads"), "\""));
    assert!(words(table(&main, "stack")).contains("\"new.hprof\""), "{main}");
}

#[test]
fn ids_amounts_times_and_sizes_read_as_java_prints_them() {
    let folder = tempfile::tempdir().unwrap();
    jvms::output(Path::new("java"), folder.path(), &["Printed", "a.hprof"]);
    let explorer = Explorer::start(&folder.path().join("a.hprof"));
    for (class, found, expected, count) in [
        ("Known", "string(field(id, 'value'))", "string(field(id, 'text'))", 26),
        ("Sized", "size(field(id, 'value')) + 0", "field(id, 'size')", 5),
    ] {
        let query = format!("SELECT {found}, {expected} FROM objects WHERE class_name(id) = 'Printed${class}'");
        let pairs = rows(&explorer.get(&format!("sql?q={}", encoded(&query))), "result");
        assert!(pairs.len() == count && pairs.iter().all(|pair| pair[0] == pair[1]), "{pairs:?}");
    }
    let ids = column(&explorer.get("class?name=java.util.UUID&instances.filter=ffff-0000"), "instances", 2);
    assert!(ids[0].starts_with("ffffffff-ffff-ffff-0000-000000000001 java.util.UUID"), "{ids:?}");
    let weak = column(&explorer.get("field?class=Printed&name=WEAK"), "values", 1);
    assert!(weak[0].ends_with("size 1"), "{weak:?}");
}

#[test]
fn the_largest_number_sorts_ahead_of_nulls() {
    let folder = saved(&Dump::new());
    let query = encoded("SELECT column1 AS n FROM (VALUES (9), (NULL), (-1), (10))");
    let page = Explorer::start(&folder.path().join("a.hprof")).get(&format!("sql?q={query}&result.sort=n"));
    assert_eq!(column(&page, "result", 0), ["10", "9", "-1", "NULL"]);
}

#[test]
fn the_top_of_the_dominator_tree_names_the_holder_of_what_is_shared() {
    let mut dump = tenants();
    let (shared, _) = dump.roots[1];
    dump.hold("buffer", shared);
    let folder = saved(&dump);
    let top = rows(&Explorer::start(&folder.path().join("a.hprof")).get("dominators"), "children");
    assert!(top[0][0] == "1.0 MB" && top[0][4].ends_with(".buffer"), "{top:?}");
}

#[test]
fn an_object_says_who_else_holds_it_and_through_which_fields() {
    let mut dump = Dump::new();
    let data = dump.add(Body::Bytes(vec![0; 1 << 20]));
    let base = dump.class("Base", dump.object, &["data"]);
    let class = dump.class("Derived", base, &["data", "spare"]);
    let holder = dump.add(Body::Instance(class, vec![0, data, data]));
    dump.hold("only", holder);
    failing(&mut dump, data);
    let folder = saved(&dump);
    let explorer = Explorer::start(&folder.path().join("a.hprof"));
    let page = explorer.get(&format!("object?id=0x{holder:x}"));
    let notice = words(between(&page, "<div class=\"notice\">", "</div>"));
    assert!(notice.contains("It holds 1.0") && notice.contains("Export.rows"), "{notice}");
    let fields: BTreeSet<_> = rows(&page, "fields").iter().map(|row| format!("{}.{}", row[3], row[1])).collect();
    assert_eq!(Vec::from_iter(fields), ["Base.data", "Derived.data", "Derived.spare"]);

    let page = explorer.get(&format!("object?id=0x{data:x}"));
    assert!(column(&page, "referrers", 2).iter().any(|fields| fields.contains("spare") && fields.contains("data")));
    assert_eq!(column(&page, "bytes", 0), ["0–1,048,575"]);
}

#[test]
fn a_large_table_names_the_other_holder_of_its_values() {
    for is_linked in [false, true] {
        let mut dump = Dump::new();
        let [node, item, cursor] = [("Node", &["value"][..]), ("Item", &["next", "data"]), ("Cursor", &["last"])]
            .map(|(name, fields)| dump.class(name, dump.object, fields));
        let mut items = vec![0];
        for _ in 0..3000 {
            let (data, next) =
                (dump.add(Body::Bytes(vec![0; 1000])), if is_linked { items[items.len() - 1] } else { 0 });
            items.push(dump.add(Body::Instance(item, vec![next, data])));
        }
        let nodes = items[1..].iter().map(|&item| dump.add(Body::Instance(node, vec![item]))).collect();
        let nodes = dump.add(Body::Array(nodes));
        // The other holder has the list's head, or all items. It is further from the root than the table is.
        let mut other = if is_linked { items[3000] } else { dump.add(Body::Array(items)) };
        for _ in 0..4 {
            other = dump.add(Body::Instance(cursor, vec![other]));
        }
        dump.hold("table", nodes);
        dump.hold("other", other);
        let folder = saved(&dump);
        let page = Explorer::start(&folder.path().join("a.hprof")).get(&format!("object?id=0x{nodes:x}"));
        let notice = words(between(&page, "<div class=\"notice\">", "</div>"));
        let holder = if is_linked { "Cursor" } else { "java.lang.Object[]" };
        assert!(notice.contains("It holds 3.0 MB") && notice.contains(&format!("also held by {holder}")), "{notice}");
    }
}

#[test]
fn a_query_links_by_type_and_points_at_its_mistake() {
    let explorer = Explorer::of_exhibits();
    let run = |query: &str| explorer.get(&format!("sql?q={}", encoded(query)));
    let page = run("SELECT o.id AS it, class_id, address, field(o.id, 'table') AS t, field(o.id, 'size'), 7 AS id \
                    FROM classes c JOIN objects o ON o.id = field(c.id, 'CACHE') WHERE c.name = 'Exhibits'");
    let cells = between(&page, "<tbody>", "</tbody>").split("<td").skip(1);
    let views: Vec<_> = cells.map(|cell| links(cell).concat().split('?').next().unwrap().to_owned()).collect();
    assert_eq!(views, ["object", "class", "object", "object", "", ""]);
    assert!(rows(&page, "result")[0][2].starts_with("0x"));

    for (query, word) in [("SELECT id,\n  sise FROM objects", "sise"), ("SELECT * FROM objcts", "objcts")] {
        let page = run(query);
        assert!(between(&page, "<mark>", "</mark>") == word && !page.contains("Error code"), "{page}");
    }
    assert!(run("SELECT * FROM class WHERE class_id = 3").contains("FROM <mark>class</mark> WHERE"));
    let aside = between(&page, "<aside>", "</aside>");
    assert!(aside.contains("retained_bytes, dominator_id") && aside.contains("retained_set(id)"));
    for example in links(aside) {
        assert!(explorer.get(&example).starts_with("HTTP/1.0 200"), "{example}");
    }
}

#[test]
fn a_download_stays_text_in_a_spreadsheet() {
    let folder = saved(&Dump::new());
    let explorer = Explorer::start(&folder.path().join("a.hprof"));
    let query = "SELECT '=1+1' AS \"@a\", ' -2' AS b, '007' AS c, 'x;\"y\"' AS d, -3 AS e, NULL AS f";
    let answer = explorer.get(&format!("sql.csv?q={}", encoded(query)));
    let (head, body) = answer.split_once("\r\n\r\n").unwrap();
    assert!(head.contains("attachment"));
    let header = "\u{feff}\"'@a\",\"b\",\"c\",\"d\",\"e\",\"f\"\n";
    assert_eq!(body, format!("{header}\"'=1+1\",\"' -2\",\"'007\",\"x;\"\"y\"\"\",-3,\"\"\n"));
}
