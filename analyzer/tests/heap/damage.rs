//! Files that are cut, corrupt, compressed or no dumps at all, and the care of the database.

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;

use rjvm_analyze::analysis::{histogram::Histogram, object::Inspection, threads::Threads, waste::Waste};
use rjvm_analyze::report::{Extent, Report};
use rjvm_analyze::{Heap, Settings};
use rjvm_hprof::read::{self, RecordKind};

use crate::dumps::{Body, Dump};
use crate::{json, list, refusal, run, text};

fn leak(items: usize) -> Vec<u8> {
    let mut dump = Dump::new();
    dump.pile("Shop", "orders", items);
    dump.bytes()
}

fn gzip_at(level: u32, bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::new(level));
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    gzip_at(1, bytes)
}

/// All in one deflate block, as literals in the fixed code of RFC 1951.
fn gzip_in_one_block(bytes: &[u8]) -> Vec<u8> {
    let (mut out, mut bits, mut held) = (gzip(&[])[..10].to_vec(), 0b011, 3);
    let literals =
        bytes.iter().map(|&byte| if byte < 144 { (0x30 + u32::from(byte), 8) } else { (0x100 + u32::from(byte), 9) });
    for (code, length) in literals.chain([(0, 7)]) {
        (bits, held) = (bits | code.reverse_bits() >> (32 - length) << held, held + length);
        while held >= 8 {
            out.push(bits as u8);
            (bits, held) = (bits >> 8, held - 8);
        }
    }
    out.extend((held > 0).then_some(bits as u8));
    let usual = gzip(bytes);
    [&out, &usual[usual.len() - 8..]].concat()
}

/// Where each heap segment's record starts.
pub fn segments(file: &[u8]) -> Vec<usize> {
    let next =
        |&at: &usize| read::record_header(&file[at..]).ok().map(|(header, used)| at + used + header.length as usize);
    let is_segment =
        |&at: &usize| read::record_header(&file[at..]).is_ok_and(|(header, _)| header.kind == RecordKind::HeapSegment);
    std::iter::successors(Some(31), next).filter(is_segment).collect()
}

/// Whether the file could be read. Anything but a panic or a hang is fine.
fn survives(file: &Path) -> bool {
    let read = rjvm_analyze::catch(|| {
        let heap = Arc::new(Heap::open(file, &Settings::default())?);
        Report::new(&[&heap], Vec::new(), &[], None, Extent { top: 5, show_values: true, appendix: true });
        let _ = (Histogram::of(&heap, &Default::default(), 5), Threads::of(&heap, 5), Waste::of(&heap, 5, true));
        heap.objects().take(30).for_each(|object| drop((Inspection::of(&heap, object, 0..5), heap.paths(object, 2))));
        Ok(())
    });
    read.is_ok()
}

#[test]
fn any_cut_and_any_changed_byte_is_survived() {
    let (folder, whole) = (tempfile::tempdir().unwrap(), leak(2));
    let (file, mut random) = (folder.path().join("a.hprof"), fastrand::Rng::with_seed(1));
    let first_class_end = segments(&whole)[0] + 9 + 71;
    for length in (0..whole.len()).filter(|&at| whole[at] != b' ' || at % 100 == 0) {
        fs::write(&file, &whole[..length]).unwrap();
        assert_eq!(survives(&file), length >= first_class_end, "cut at {length}");
        let mut changed = whole.clone();
        changed[length] = [0, 0xff, random.u8(..)][length % 3];
        fs::write(&file, changed).unwrap();
        survives(&file);
    }
}

#[test]
fn a_cut_dump_says_so_first_and_still_has_its_suspect() {
    let (folder, whole) = (tempfile::tempdir().unwrap(), leak(9000));
    let (folder, packed) = (folder.path(), gzip(&whole));
    fs::write(folder.join("cut.hprof"), &whole[..whole.len() * 2 / 3]).unwrap();
    fs::write(folder.join("cut.gz"), &packed[..packed.len() * 2 / 3]).unwrap();
    for name in ["cut.hprof", "cut.gz"] {
        assert!(text(folder, &[name]).starts_with("Warning: The dump is cut short"));
        let report = json(folder, &[name]);
        assert_eq!(report["heap"]["truncated"], true);
        assert_eq!(report["suspects"][0]["paths"][0]["root"], "assumed");
        assert!(report["suspects"][0]["summary"].as_str().unwrap().contains("Shop$Item"));
    }
}

#[test]
fn every_way_of_saving_gives_the_same_result() {
    let (folder, whole) = (tempfile::tempdir().unwrap(), leak(9000));
    let (folder, starts) = (folder.path(), segments(&whole));
    let mut unpatched = whole.clone();
    unpatched[starts[2] + 5..][..4].fill(0);
    // As JDK 5 would write it: one record for the whole heap, and no end.
    let ends = starts[1..].iter().copied().chain([whole.len() - 9]);
    let heap: Vec<u8> = starts.iter().zip(ends).flat_map(|(start, end)| &whole[start + 9..end]).copied().collect();
    let single = [&whole[..starts[0]], &[0x0c, 0, 0, 0, 0], &(heap.len() as u32).to_be_bytes(), &heap].concat();
    fs::write(folder.join("single"), single).unwrap();
    let blocks: Vec<u8> = whole.chunks(1 << 20).flat_map(gzip).collect();
    let parts =
        [("parts", &whole[..starts[1]]), ("parts.p0", &whole[starts[1]..starts[4]]), ("parts.p1", &whole[starts[4]..])];
    for (name, bytes) in [
        ("plain", &whole[..]),
        ("gzip", &gzip(&whole)),
        ("blocks", &blocks),
        ("block", &gzip_in_one_block(&whole)),
        ("unpatched", &unpatched),
    ]
    .into_iter()
    .chain(parts)
    {
        fs::write(folder.join(name), bytes).unwrap();
    }
    let query = "SELECT trim(string(field(id, 'data'))) AS text FROM objects WHERE id % 701 = 0 AND class_name(id) = 'Shop$Item'";
    let answers = |name| {
        (json(folder, &[name])["suspects"].clone(), json(folder, &["sql", name, query]), json(folder, &["waste", name]))
    };
    let expected = answers("plain");
    assert_eq!((list(&expected.0).len(), list(&expected.1["rows"]).len()), (1, 13));
    for name in ["gzip", "blocks", "block", "unpatched", "parts", "single"] {
        assert_eq!(answers(name), expected, "{name}");
    }
}

#[test]
fn an_honest_dump_may_pack_a_thousandfold() {
    let (folder, mut dump) = (tempfile::tempdir().unwrap(), Dump::new());
    let arrays = (0..80).map(|_| dump.add(Body::Bytes(vec![b'x'; 1 << 20]))).collect();
    let array = dump.add(Body::Array(arrays));
    dump.hold("all", array);
    fs::write(folder.path().join("a.gz"), gzip_at(6, &dump.bytes())).unwrap();
    assert_eq!(json(folder.path(), &["a.gz"])["suspects"][0]["count"], 80);
}

#[test]
fn unusable_files_get_one_clear_line() {
    let folder = tempfile::tempdir().unwrap();
    let mut looping = Dump::new();
    looping.classes[0].1.superclass = looping.classes[1].1.id;
    let bomb: Vec<u8> = gzip(&leak(1)[..31]).into_iter().chain(gzip(&[0; 1 << 20]).repeat(5000)).collect();
    // Each is well formed, and would unpack to 5 GB.
    let (whole, root) = (leak(1), [5, 0, 0, 0, 0, 0, 0, 0, 8]);
    let record = |tag: u8, body: &[u8]| [&[tag, 0, 0, 0, 0], &(body.len() as u32).to_be_bytes()[..], body].concat();
    let repeating = |record: Vec<u8>| [gzip(&whole[..whole.len() - 9]), gzip_at(6, &record).repeat(5000)].concat();
    let files = [
        ("roots", repeating(record(0x1c, &root.repeat(120_000))), "gzip bomb"),
        ("names", repeating(record(1, &[b'a'; 1 << 20])), "gzip bomb"),
        ("empty", Vec::new(), "is empty"),
        ("prose", b"Dear diary\n".to_vec(), "neither an HPROF heap dump nor a GC log"),
        ("loop", looping.bytes(), "superclasses of"),
        ("bomb", bomb, "no readable heap"),
        ("header", b"JAVA PROFILE 1.0".to_vec(), "cut short"),
    ];
    for (name, bytes, message) in files {
        fs::write(folder.path().join(name), bytes).unwrap();
        assert!(refusal(folder.path(), &[name]).contains(message), "{name}");
    }
    assert!(refusal(folder.path(), &["missing"]).contains("cannot open missing"));
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 7);
    fs::write(folder.path().join("good"), leak(1)).unwrap();
    assert_eq!(json(folder.path(), &["good", "empty"])["heap"]["file"], "good");
}

#[test]
fn the_database_is_private_derived_and_never_someone_elses() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, count) = (folder.path(), |folder| json(folder, &["a.hprof"])["suspects"][0]["count"].clone());
    let (dump, database) = (folder.join("a.hprof"), folder.join("a.hprof.db"));
    fs::write(&dump, leak(100)).unwrap();
    std::thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(|| assert_eq!(count(folder), 100))));
    assert_eq!(database.metadata().unwrap().permissions().mode() & 0o777, 0o600);

    fs::write(&dump, leak(200)).unwrap();
    assert_eq!(count(folder), 200);
    let (good, query) = (fs::read(&database).unwrap(), ["sql", "a.hprof", "SELECT sum(retained_bytes) FROM objects"]);
    let expected = text(folder, &query);
    for page in (1..good.len() / 8192).map(|page| page * 8192) {
        fs::write(&database, [&good[..page + 4096], &[0; 4096], &good[page + 8192..]].concat()).unwrap();
        // The first run may fail, but never gives a wrong answer.
        let first = run(folder, &query);
        assert!(first.status.code() == Some(2) || first.stdout == expected.as_bytes());
        assert_eq!(text(folder, &query), expected);
    }

    fs::write(&database, "my notes").unwrap();
    assert_eq!(count(folder), 200);
    assert_eq!(fs::read(&database).unwrap(), b"my notes");
    assert!(refusal(folder, &["a.hprof", "--work-dir", "a.hprof/below"]).contains("--work-dir"));
    assert!(refusal(folder, &["redact", "a.hprof", "-o", "./a.hprof"]).contains("never overwritten"));
}

#[test]
fn a_log_in_an_input_folder_is_never_overwritten() {
    let folder = tempfile::tempdir().unwrap();
    let log = "[0.003s][info][gc] Using Serial\n[0.1s][info][gc] GC(0) Pause Young (Allocation Failure) 4M->3M(15M) 8.321ms\n";
    fs::write(folder.path().join("gc.log"), log).unwrap();
    assert!(refusal(folder.path(), &[".", "-o", "gc.log"]).contains("never overwritten"));
    assert_eq!(fs::read_to_string(folder.path().join("gc.log")).unwrap(), log);
}
