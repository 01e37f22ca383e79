use rjvm_hprof::read::{self, Error, Item, RecordKind, Shape};
use rjvm_hprof::{BasicType, ClassDump, Field, Frame, IdSize, LoadClass, Root, RootKind, StaticField, Writer};

const IDS: IdSize = IdSize::Eight;

fn finish(writer: Writer<Vec<u8>>) -> Vec<u8> {
    let (file, length) = writer.finish().unwrap();
    assert_eq!(file.len() as u64, length);
    file
}

fn records(file: &[u8]) -> Vec<(RecordKind, &[u8])> {
    let mut rest = &file[read::file_header(file).unwrap().1..];
    let mut records = Vec::new();
    while !rest.is_empty() {
        let (header, used) = read::record_header(rest).unwrap();
        let (body, after) = rest[used..].split_at(header.length as usize);
        assert_eq!(body.is_empty(), header.kind == RecordKind::HeapEnd);
        records.push((header.kind, body));
        rest = after;
    }
    assert_eq!(records.last().unwrap().0, RecordKind::HeapEnd);
    records
}

fn items(file: &[u8]) -> Vec<(Item, &[u8])> {
    let mut items = Vec::new();
    for (_, mut rest) in records(file).into_iter().filter(|record| record.0 == RecordKind::HeapSegment) {
        while !rest.is_empty() {
            let (item, used) = read::item(rest, IDS).unwrap();
            assert_eq!(read::item(&rest[..used - 1], IDS), Err(Error::Incomplete));
            let (body, after) = rest[used..].split_at(if let Item::Object(o) = &item { o.body as usize } else { 0 });
            items.push((item, body));
            rest = after;
        }
    }
    items
}

#[test]
fn bytes_are_as_the_format_says() {
    let mut writer = Writer::new(Vec::new(), 0x0102);
    writer.primitive_array(7, 1, BasicType::Short, &0x0a0b_u16.to_ne_bytes()).unwrap();
    let expected = b"JAVA PROFILE 1.0.2\0\0\0\0\x08\0\0\0\0\0\0\x01\x02\
        \x1c\0\0\0\0\0\0\0\x14\x23\0\0\0\0\0\0\0\x07\0\0\0\x01\0\0\0\x01\x09\x0a\x0b\x2c\0\0\0\0\0\0\0\0";
    assert_eq!(finish(writer), expected);
}

#[test]
fn names_and_stacks() {
    let class = LoadClass { serial: 1, class: 2, trace: 3, name: 4 };
    let frame = Frame { id: 1, method: 2, signature: 3, file: 4, class_serial: 5, line: Frame::NATIVE_LINE };
    let mut writer = Writer::new(Vec::new(), 0);
    writer.string(4, b"a/B").unwrap();
    writer.load_class(&class).unwrap();
    writer.frame(&frame).unwrap();
    writer.trace(9, 8, &[1, 1]).unwrap();
    let file = finish(writer);
    let records = records(&file);
    assert_eq!(read::string(records[0].1, IDS), Ok((4, &b"a/B"[..])));
    assert_eq!(read::load_class(records[1].1, IDS).unwrap().0, class);
    assert_eq!(read::frame(records[2].1, IDS).unwrap().0, frame);
    let trace = read::trace(records[3].1, IDS).unwrap().0;
    assert_eq!((trace.serial, trace.thread, trace.frames), (9, 8, vec![1, 1]));
}

#[test]
fn roots_and_classes() {
    use RootKind::*;
    let (thread, frame) = (3, 4);
    let kinds = [
        Unknown,
        JniGlobal { handle: 1 << 40 | 5 },
        JniLocal { thread, frame },
        JavaFrame { thread, frame },
        NativeStack { thread },
        StickyClass,
        ThreadBlock { thread },
        Monitor,
        Thread { thread, trace: 6 },
        InternedString,
        Finalizing,
        Debugger,
        ReferenceCleanup,
        VmInternal,
        JniMonitor { thread, frame },
        Unreachable,
    ];
    let class = ClassDump {
        id: 1,
        trace: 2,
        superclass: 3,
        loader: 4,
        signers: 5,
        protection_domain: 6,
        instance_size: 7,
        constants: vec![StaticField { name: 8, kind: BasicType::Object, value: 9 }],
        statics: BasicType::PRIMITIVES.map(|kind| StaticField { name: 10, kind, value: 0x81 }).to_vec(),
        fields: vec![Field { name: 11, kind: BasicType::Char }],
    };
    let mut writer = Writer::new(Vec::new(), 0);
    kinds.iter().for_each(|&kind| writer.root(16, kind).unwrap());
    writer.class(&class).unwrap();
    let mut expected = kinds.map(|kind| Item::Root(Root { object: 16, kind })).to_vec();
    expected.push(Item::Class(Box::new(class)));
    assert_eq!(items(&finish(writer)).into_iter().map(|item| item.0).collect::<Vec<_>>(), expected);
}

#[test]
fn objects_never_straddle_segments() {
    let mut writer = Writer::new(Vec::new(), 0);
    let length = |id: u64| if id % 20_000 == 1 { 300_000 } else { id as u32 % 9 };
    for id in 1..100_000 {
        let values: Vec<u8> = (0..length(id)).flat_map(|n| u64::from(n).to_ne_bytes()).collect();
        match id % 3 {
            0 => writer.instance(id, 1, 2, |put| (0..id % 9).for_each(|n| put.value(BasicType::Long, n))),
            1 => writer.object_array(id, 1, 2, (0..length(id)).map(u64::from)),
            _ => writer.primitive_array(id, 1, BasicType::Long, &values),
        }
        .unwrap();
    }
    let file = finish(writer);
    let items = items(&file);
    assert_eq!(items.len(), 99_999);
    for (id, (item, body)) in (1..).zip(items) {
        let Item::Object(header) = item else { panic!("{item:?}") };
        let length = if id % 3 == 0 { id as u32 % 9 } else { length(id) };
        let shapes = [
            Shape::Instance { class: 2 },
            Shape::ObjectArray { class: 2, length },
            Shape::PrimitiveArray { element: BasicType::Long, length },
        ];
        assert_eq!((header.id, header.trace, header.shape), (id, 1, shapes[id as usize % 3]));
        assert!(body.chunks(8).map(read::value_bits).eq(0..length.into()));
    }
}

#[test]
fn an_array_is_cut_to_fit_its_segment() {
    let mut writer = Writer::new(Vec::new(), 0).with_max_segment(2 << 20);
    writer.primitive_array(8, 1, BasicType::Int, &vec![1; 3 << 20]).unwrap();
    writer.object_array(16, 1, 2, (0..1 << 20).map(|_| 8)).unwrap();
    let file = finish(writer);
    let lengths: Vec<_> = items(&file).iter().map(|item| item.1.len()).collect();
    assert_eq!(lengths, [((2 << 20) - 18) / 4 * 4, ((2 << 20) - 25) / 8 * 8]);
}

#[test]
fn foreign_bytes_are_malformed() {
    assert_eq!(read::file_header(b"JAVA PROFILE 1.0.2\0\0\0\0\x03\0\0\0\0\0\0\0\0"), Err(Error::Malformed));
    assert_eq!(read::record_header(&[0x77; 9]), Err(Error::Malformed));
    assert_eq!(read::item(&[0x77; 40], IDS), Err(Error::Malformed));
}
