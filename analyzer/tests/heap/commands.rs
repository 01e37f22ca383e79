//! The commands, on two dumps of a program whose contents are known.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use serde_json::{Value, json};

use crate::{fields_on, json, jvms, list, refusal, text};

/// The folder of `old.hprof` and `new.hprof`.
pub fn exhibits() -> &'static Path {
    static FOLDER: OnceLock<PathBuf> = OnceLock::new();
    FOLDER.get_or_init(|| {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("exhibits");
        let _ = std::fs::remove_dir_all(&folder);
        std::fs::create_dir(&folder).unwrap();
        assert!(
            Command::new("java")
                .current_dir(&folder)
                .args(["-Xmx128m", "-cp"])
                .arg(jvms::classes())
                .arg("Exhibits")
                .status()
                .unwrap()
                .success()
        );
        folder
    })
}

fn query(sql: &str) -> Vec<Value> {
    list(&json(exhibits(), &["sql", "new.hprof", sql])["rows"]).to_vec()
}

const STATICS: &str = "(SELECT id FROM classes WHERE name = 'Exhibits')";

#[test]
fn collections_are_shown_as_their_contents() {
    for (field, count, expected) in
        [("LISTS", 17, &["\"a\"", "\"b\"", "\"c\""][..]), ("MAPS", 10, &["\"one\"1", "\"two\"2"])]
    {
        let rows = query(&format!("SELECT target FROM refs WHERE source = field({STATICS}, '{field}')"));
        assert_eq!(rows.len(), count);
        for row in rows {
            let object = json(exhibits(), &["object", "new.hprof", &row["target"].to_string()]);
            let entry = |entry: &Value| {
                format!("{}{}", entry["key"]["value"].as_str().unwrap_or(""), entry["value"].as_str().unwrap_or("?"))
            };
            let mut contents: Vec<_> = list(&object["contents"]).iter().map(entry).collect();
            contents.sort();
            assert_eq!(contents, expected, "{}", object["class"]);
            assert_eq!(object["size"], expected.len(), "{}", object["class"]);
        }
    }
}

#[test]
fn sql_reads_values_and_nothing_else() {
    let values = format!(
        "SELECT string(field(s, 'WIDE')) AS a, field(s, 'ACCOUNT') AS b, size(field(s, 'CACHE')) AS c FROM (SELECT {STATICS} AS s)"
    );
    assert_eq!(query(&values), [json!({"a": "naïve ☃", "b": 0x1122_3344_5566_7788_i64, "c": 1000})]);
    let joined = "SELECT count(*) AS n FROM classes c JOIN objects o ON o.class_id = c.id JOIN refs r ON r.source = o.id WHERE c.name = 'Exhibits$Wasteful' AND r.field = 'total'";
    assert_eq!(query(joined), [json!({"n": 1000})]);
    for statement in
        ["DELETE FROM classes", "ATTACH 'other.db' AS other", "VACUUM INTO 'copy.db'", "SELECT nothing", ""]
    {
        refusal(exhibits(), &["sql", "new.hprof", statement]);
    }
}

#[test]
fn the_manuals_queries_all_find_something() {
    let manual = std::fs::read_to_string(jvms::project().join("docs/sql.md")).unwrap();
    let queries: Vec<_> = manual.split("```sql\n").skip(1).map(|rest| rest.split_once("```").unwrap().0).collect();
    assert!(queries.len() >= 8);
    queries.into_iter().for_each(|sql| assert!(!query(sql).is_empty(), "{sql}"));
}

#[test]
fn an_export_has_the_same_rows() {
    text(exhibits(), &["export", "new.hprof", "-o", "export.sqlite"]);
    let exported = rusqlite::Connection::open(exhibits().join("export.sqlite")).unwrap();
    let answer = |query: &str| exported.query_row(query, [], |row| row.get::<_, String>(0)).unwrap();
    assert_eq!(answer("PRAGMA integrity_check"), "ok");
    let tables = [
        "id, address, class_id, shallow_bytes, retained_bytes, dominator_id, reachability, parent_id)) AS n FROM objects",
        "source, target, field, strength)) AS n FROM refs",
        "object_id, kind, thread, frame, thread_id)) AS n FROM roots",
        "id, name, super_id, loader_id, instance_bytes)) AS n FROM classes",
    ];
    for rows in tables.map(|table| format!("SELECT group_concat(json_array({table}")) {
        assert!(query(&rows)[0]["n"] == answer(&rows), "{rows}");
    }
}

#[test]
fn waste_is_put_down_to_its_fields() {
    let waste = json(exhibits(), &["waste", "new.hprof", "--top", "0"]);
    let found = |kind: &str, field: &str| {
        let is_it = |found: &&Value| found["kind"] == kind && found["owner"] == format!("Exhibits$Wasteful.{field}");
        list(&waste["findings"]).iter().find(is_it).map_or(0, |found| found["saving_bytes"].as_u64().unwrap())
    };
    // One copy is needed, which may be one of these.
    assert!([999 * 48, 1000 * 48].contains(&found("duplicate_strings", "country")));
    assert!([999 * 32, 1000 * 32].contains(&found("duplicate_arrays", "flags")));
    assert_eq!(
        [found("empty_collections", "none"), found("sparse_collections", "roomy"), found("boxing", "total")],
        [24_000, 396_000, 20_000]
    );
}

#[test]
fn growth_outranks_size() {
    let comparison = json(exhibits(), &["compare", "old.hprof", "new.hprof"]);
    assert_eq!(comparison["owners"][0]["holder"], "Exhibits.GROWING");
    assert!((816_000..830_000).contains(&comparison["owners"][0]["growth_bytes"].as_u64().unwrap()));
    let holders = |files: &[&str]| {
        list(&json(exhibits(), files)["suspects"]).iter().map(|suspect| suspect["holder"].clone()).collect::<Vec<_>>()
    };
    assert_eq!(holders(&["new.hprof"]), ["Exhibits.CACHE"]);
    assert_eq!(holders(&["new.hprof", "old.hprof"]), ["Exhibits.GROWING", "Exhibits.CACHE"]);
}

#[test]
fn paths_merge_for_a_class() {
    let paths = json(exhibits(), &["paths", "new.hprof", "Wasteful"]);
    assert_eq!((list(&paths["paths"]).len(), &paths["paths"][0]["objects"]), (1, &1000.into()));
    assert_eq!(fields_on(&paths["paths"][0]), ["", "WASTEFUL", "[]"]);
    let shared = query(&format!("SELECT field({STATICS}, 'ABC') AS id"))[0]["id"].to_string();
    let paths = json(exhibits(), &["paths", "new.hprof", &shared]);
    assert_eq!(
        list(&paths["paths"]).iter().map(fields_on).collect::<Vec<_>>(),
        [&["", "ABC"][..], &["", "LISTS", "[]"]]
    );
    assert!(text(exhibits(), &["paths", "new.hprof", &shared, "--format", "dot"]).contains("label = \".LISTS\""));
}

#[test]
fn text_from_a_dump_stays_text() {
    for format in ["text", "markdown", "html"] {
        let markup = format!("SELECT string(field({STATICS}, 'MARKUP'))");
        let page = text(exhibits(), &["sql", "new.hprof", &markup, "--format", format]);
        assert!(page.contains("hacked") && !page.contains('\u{1b}'));
        assert_eq!(page.contains("<script>"), format == "text");
    }
}

#[test]
fn values_are_shown_only_on_request() {
    for format in ["text", "json", "html"] {
        assert!(!text(exhibits(), &["new.hprof", "--top", "0", "--format", format]).contains("Portugal"));
    }
    assert!(text(exhibits(), &["waste", "new.hprof", "--show-values"]).contains("Portugal"));
}
