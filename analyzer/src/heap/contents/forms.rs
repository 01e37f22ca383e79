//! How each of the JDK's collections keeps its contents, as data. `tests/heap/contents.rs` holds every row to what the
//! class's own iterator gives.

use crate::dump::classes::{ClassId, Classes};

/// What a view takes of each entry that it is a view of.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Part {
    Whole,
    Keys,
    Values,
}

/// A list of names gives the field's name in different releases. The first that the class has counts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Empty,
    /// The first `size` elements of an array, or all of them.
    Array {
        array: &'static str,
        size: Option<&'static str>,
    },
    /// The elements of an array that are not null.
    Sparse(&'static str),
    ArrayDeque,
    ArrayBlockingQueue,
    LinkedList,
    /// Nodes from `first` on, of which those with no item are spent.
    Queue {
        first: &'static str,
    },
    Element,
    Copies,
    Pair {
        key: &'static str,
        value: &'static str,
    },
    /// `List.of` and `Set.of` with one or two elements.
    OneOrTwo {
        is_set: bool,
    },
    /// `Set.of` and `Map.of` with more.
    Salted {
        array: &'static str,
        width: usize,
    },
    /// A table of chains.
    Hash {
        from_the_end: bool,
    },
    ConcurrentHash,
    LinkedHash,
    WeakHash,
    IdentityHash,
    ThreadLocals,
    Tree,
    SkipList,
    EnumMap,
    EnumSet,
    /// A view of the collection in a field, or a wrapper around it.
    View {
        of: &'static [&'static str],
        part: Part,
    },
    Reversed(&'static str),
    SubList(&'static [&'static str]),
    /// `subMap`, `headMap`, `tailMap` and `descendingMap`.
    Range,
}

const fn prefix(array: &'static str, size: &'static str) -> Form {
    Form::Array { array, size: Some(size) }
}

const fn whole(array: &'static str) -> Form {
    Form::Array { array, size: None }
}

const fn same(of: &'static [&'static str]) -> Form {
    Form::View { of, part: Part::Whole }
}

const fn keys(of: &'static [&'static str]) -> Form {
    Form::View { of, part: Part::Keys }
}

const fn values(of: &'static [&'static str]) -> Form {
    Form::View { of, part: Part::Values }
}

const OUTER: &[&str] = &["this$0"];

/// By name, without `java.util.`.
fn of_name(name: &str) -> Option<Form> {
    Some(match name {
        "Collections$EmptyList" | "Collections$EmptySet" | "Collections$EmptyMap" => Form::Empty,
        "concurrent.SynchronousQueue" => Form::Empty,

        "ArrayList" => prefix("elementData", "size"),
        "Vector" => prefix("elementData", "elementCount"),
        "PriorityQueue" | "concurrent.PriorityBlockingQueue" => prefix("queue", "size"),
        "concurrent.ScheduledThreadPoolExecutor$DelayedWorkQueue" => prefix("queue", "size"),
        "Arrays$ArrayList" => whole("a"),
        "ImmutableCollections$ListN" => whole("elements"),
        "concurrent.CopyOnWriteArrayList" => whole("array"),
        "TaskQueue" => Form::Sparse("queue"),
        "ArrayDeque" => Form::ArrayDeque,
        "concurrent.ArrayBlockingQueue" => Form::ArrayBlockingQueue,

        "LinkedList" => Form::LinkedList,
        "concurrent.LinkedBlockingDeque" => Form::Queue { first: "first" },
        "concurrent.LinkedBlockingQueue" | "concurrent.LinkedTransferQueue" => Form::Queue { first: "head" },
        "concurrent.ConcurrentLinkedQueue" | "concurrent.ConcurrentLinkedDeque" => Form::Queue { first: "head" },

        "Collections$SingletonList" | "Collections$SingletonSet" => Form::Element,
        "Collections$CopiesList" => Form::Copies,
        "Collections$SingletonMap" => Form::Pair { key: "k", value: "v" },
        "ImmutableCollections$Map1" => Form::Pair { key: "k0", value: "v0" },
        "ImmutableCollections$List12" => Form::OneOrTwo { is_set: false },
        "ImmutableCollections$Set12" => Form::OneOrTwo { is_set: true },
        "ImmutableCollections$SetN" => Form::Salted { array: "elements", width: 1 },
        "ImmutableCollections$MapN" => Form::Salted { array: "table", width: 2 },

        "HashMap" => Form::Hash { from_the_end: false },
        "Hashtable" => Form::Hash { from_the_end: true },
        "concurrent.ConcurrentHashMap" => Form::ConcurrentHash,
        "LinkedHashMap" => Form::LinkedHash,
        "WeakHashMap" => Form::WeakHash,
        "IdentityHashMap" => Form::IdentityHash,
        "TreeMap" => Form::Tree,
        "concurrent.ConcurrentSkipListMap" => Form::SkipList,
        "EnumMap" => Form::EnumMap,
        "RegularEnumSet" | "JumboEnumSet" => Form::EnumSet,

        "Collections$UnmodifiableCollection" | "Collections$SynchronizedCollection" => same(&["c"]),
        "Collections$CheckedCollection" => same(&["c"]),
        "Collections$UnmodifiableMap" | "Collections$SynchronizedMap" | "Collections$CheckedMap" => same(&["m"]),
        "Collections$CheckedMap$CheckedEntrySet" => same(&["s"]),
        "Collections$AsLIFOQueue" | "concurrent.DelayQueue" => same(&["q"]),
        "concurrent.CopyOnWriteArraySet" => same(&["al"]),
        "Properties" | "concurrent.ConcurrentHashMap$EntrySetView" => same(&["map"]),
        "Properties$EntrySet" => same(&["entrySet"]),
        "concurrent.ConcurrentSkipListMap$EntrySet" => same(&["m"]),
        "HashSet" => keys(&["map", "backingMap"]),
        "TreeSet" | "TreeMap$KeySet" | "Collections$SetFromMap" => keys(&["m", "backingMap"]),
        "concurrent.ConcurrentSkipListSet" | "concurrent.ConcurrentSkipListMap$KeySet" => keys(&["m"]),
        "concurrent.ConcurrentHashMap$KeySetView" => keys(&["map"]),
        "concurrent.ConcurrentHashMap$ValuesView" => values(&["map"]),
        "concurrent.ConcurrentSkipListMap$Values" => values(&["m"]),
        "AbstractMap$1"
        | "EnumMap$KeySet"
        | "HashMap$KeySet"
        | "Hashtable$KeySet"
        | "IdentityHashMap$KeySet"
        | "LinkedHashMap$LinkedKeySet"
        | "ReverseOrderSortedMapView$1"
        | "SequencedMap$1SeqKeySet"
        | "WeakHashMap$KeySet" => keys(OUTER),
        "AbstractMap$2"
        | "EnumMap$Values"
        | "HashMap$Values"
        | "Hashtable$ValueCollection"
        | "IdentityHashMap$Values"
        | "LinkedHashMap$LinkedValues"
        | "ReverseOrderSortedMapView$2"
        | "SequencedMap$1SeqValues"
        | "TreeMap$Values"
        | "WeakHashMap$Values" => values(OUTER),
        "EnumMap$EntrySet"
        | "HashMap$EntrySet"
        | "Hashtable$EntrySet"
        | "IdentityHashMap$EntrySet"
        | "ImmutableCollections$MapN$1"
        | "LinkedHashMap$LinkedEntrySet"
        | "ReverseOrderSortedMapView$3"
        | "SequencedMap$1SeqEntrySet"
        | "TreeMap$AscendingSubMap$AscendingEntrySetView"
        | "TreeMap$DescendingSubMap$DescendingEntrySetView"
        | "TreeMap$EntrySet"
        | "WeakHashMap$EntrySet" => same(OUTER),

        "LinkedHashMap$ReversedLinkedHashMapView"
        | "ReverseOrderDequeView"
        | "ReverseOrderListView"
        | "ReverseOrderSortedMapView"
        | "ReverseOrderSortedSetView"
        | "concurrent.CopyOnWriteArrayList$Reversed" => Form::Reversed("base"),
        "LinkedHashSet$1ReverseLinkedHashSetView" => Form::Reversed("this$0"),
        "LinkedList$ReverseOrderLinkedListView" => Form::Reversed("list"),
        "AbstractList$SubList" | "ArrayList$SubList" | "ImmutableCollections$SubList" => {
            Form::SubList(&["root", "this$0"])
        }
        "SubList" | "concurrent.CopyOnWriteArrayList$COWSubList" => Form::SubList(&["l", "this$0"]),
        "TreeMap$NavigableSubMap" | "concurrent.ConcurrentSkipListMap$SubMap" => Form::Range,
        _ => return None,
    })
}

/// A class's form, which it may have inherited.
#[derive(Clone, Copy)]
pub struct Inherited {
    pub form: Form,
    /// The class that the table names.
    pub from: ClassId,
}

pub struct Forms {
    pub by_class: Vec<Option<Inherited>>,
    /// `ImmutableCollections`, whose static fields the collections of `List.of` and its kin share.
    pub immutables: Option<ClassId>,
    /// The releases around JDK 11 have its `SALT` too, and use that in other ways.
    pub is_jdk_11: bool,
}

impl Forms {
    pub fn new(classes: &Classes) -> Self {
        Self {
            by_class: of_classes(classes),
            immutables: classes.named("java.util.ImmutableCollections"),
            is_jdk_11: classes.named("java.util.ImmutableCollections$AbstractImmutableCollection").is_some()
                && classes.named("java.lang.constant.Constable").is_none(),
        }
    }
}

fn of_classes(classes: &Classes) -> Vec<Option<Inherited>> {
    let own = |id: ClassId| {
        let class = Some(&classes[id]).filter(|class| class.platform)?;
        match class.name.as_str() {
            "java.lang.ThreadLocal$ThreadLocalMap" => Some(Form::ThreadLocals),
            // Before JDK 9 it keeps its contents as a `Hashtable`.
            "java.util.Properties" if classes.field(id, "map").is_none() => None,
            name => of_name(name.strip_prefix("java.util.")?),
        }
    };
    let own: Vec<Option<Form>> = classes.iter().map(|(id, _)| own(id)).collect();
    let inherited = |id| classes.lineage(id).find_map(|from| Some(Inherited { form: own[from.0 as usize]?, from }));
    classes.iter().map(|(id, _)| inherited(id)).collect()
}
