//! `objects`, `refs` and `sites`: virtual tables over the packed columns, with look-ups in both directions.

use std::borrow::Cow;
use std::ffi::{CStr, CString, c_int};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use rusqlite::types::{Value, ValueRef};
use rusqlite::vtab::{Context, Filters, IndexConstraintOp, IndexInfo, Module, VTab, VTabConnection, VTabCursor};
use rusqlite::{Connection, Result, ffi};
use rustc_hash::FxHashMap;

use super::guarded;
use crate::graph::model::{ObjectId, Slot};
use crate::graph::plain::{class_key, class_of_key};
use crate::graph::stacks::Trace;
use crate::heap::Heap;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Objects,
    Refs,
    Sites,
}

impl Kind {
    pub fn name(self) -> &'static str {
        ["objects", "refs", "sites"][self as usize]
    }

    pub fn columns(self) -> &'static str {
        match self {
            Self::Objects => {
                "id INTEGER, address INTEGER, class_id INTEGER, shallow_bytes INTEGER, retained_bytes INTEGER, \
                 dominator_id INTEGER, reachability TEXT, parent_id INTEGER, site_id INTEGER, birth_s REAL"
            }
            Self::Refs => "source INTEGER, target INTEGER, field TEXT, strength TEXT",
            Self::Sites => "id INTEGER, frame TEXT, application_frame TEXT, stack TEXT",
        }
    }

    /// The columns that can be looked up, cheapest first, with the rows that one value is expected to have.
    fn lookups(self) -> &'static [(c_int, i64)] {
        match self {
            Self::Objects => &[(0, 1), (1, 1), (5, 10), (2, 1000)],
            Self::Refs => &[(0, 3), (1, 4)],
            Self::Sites => &[(0, 1)],
        }
    }
}

pub fn register(connection: &Connection, heap: &Arc<Heap>) -> Result<()> {
    const MODULE: Module<Table> = Module::eponymous_only_module();
    for kind in [Kind::Objects, Kind::Refs, Kind::Sites] {
        let shared = Shared {
            heap: heap.clone(),
            kind,
            class_scans: AtomicUsize::new(0),
            by_class: OnceLock::new(),
            by_target: Mutex::default(),
        };
        connection.create_module(kind.name(), &MODULE, Some(Arc::new(shared)))?;
    }
    Ok(())
}

struct Shared {
    heap: Arc<Heap>,
    kind: Kind,
    class_scans: AtomicUsize,
    /// Built once a query has asked for several classes: a join may ask for every one.
    by_class: OnceLock<Vec<Vec<ObjectId>>>,
    /// For each wide object that a look-up by target has met twice: its references' targets and numbers, sorted. A join
    /// may look up every element of one array.
    by_target: Mutex<FxHashMap<ObjectId, Vec<(ObjectId, u32)>>>,
}

// Nothing in it is left half changed by a failed read.
impl std::panic::RefUnwindSafe for Shared {}

/// A reference, with its number among those of its source.
type Numbered = (usize, (ObjectId, Slot));

impl Shared {
    fn references(&self, source: ObjectId, target: ObjectId, found: &mut Vec<Numbered>) {
        const WIDE: usize = 32;
        let edges = self.heap.edges(source);
        if edges.len() > WIDE {
            let mut known = self.by_target.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
            if let Some(sorted) = known.get_mut(&source) {
                if sorted.is_empty() {
                    *sorted = edges.zip(0..).map(|((target, _), number)| (target, number)).collect();
                    sorted.sort_unstable();
                }
                let from = &sorted[sorted.partition_point(|&(held, _)| held < target)..];
                for &(_, number) in from.iter().take_while(|&&(held, _)| held == target) {
                    found.extend(
                        self.heap.edges_from(source, number as usize).next().map(|edge| (number as usize, edge)),
                    );
                }
                return;
            }
            known.insert(source, Vec::new());
        }
        found.extend(edges.enumerate().filter(|(_, (held, _))| *held == target));
    }

    fn instances(&self, key: i64) -> Vec<ObjectId> {
        let heap = &self.heap;
        let Some(class) = class_of_key(heap.classes(), key) else { return Vec::new() };
        if self.class_scans.fetch_add(1, Ordering::Relaxed) < 4 {
            return heap.instances(&heap.classes().iter().map(|(id, _)| id == class).collect::<Vec<_>>());
        }
        let by_class = self.by_class.get_or_init(|| {
            let mut by_class = vec![Vec::new(); heap.classes().count()];
            heap.objects().for_each(|object| by_class[heap.class_id(object).0 as usize].push(object));
            by_class
        });
        by_class[class.0 as usize].clone()
    }
}

#[repr(C)]
struct Table {
    base: ffi::sqlite3_vtab,
    shared: Arc<Shared>,
}

// SAFETY: the pointers in `base` are SQLite's, which uses them only under its connection.
unsafe impl Send for Table {}

// SAFETY: the struct is `repr(C)` and starts with `sqlite3_vtab`.
unsafe impl VTab for Table {
    type Aux = Arc<Shared>;
    type Cursor<'a> = Cursor;

    fn connect(
        _: &mut VTabConnection,
        shared: Option<&Arc<Shared>>,
        _: &str,
        _: &str,
        _: &str,
        _: &[&str],
    ) -> Result<(Cow<'static, CStr>, Self)> {
        let shared = shared.expect("registered with its heap").clone();
        let schema = CString::new(format!("CREATE TABLE x({})", shared.kind.columns()))?;
        Ok((schema.into(), Self { base: ffi::sqlite3_vtab::default(), shared }))
    }

    /// The plan's number is the column looked up, or -1.
    fn best_index(&self, info: &mut IndexInfo) -> Result<bool> {
        let equals = |column| {
            info.constraints().position(|c| {
                c.is_usable() && c.column() == column && c.operator() == IndexConstraintOp::SQLITE_INDEX_CONSTRAINT_EQ
            })
        };
        let lookup =
            self.shared.kind.lookups().iter().find_map(|&(column, rows)| Some((equals(column)?, column, rows)));
        let (column, rows) = lookup.map_or((-1, 100_000_000), |(_, column, rows)| (column, rows));
        if let Some((constraint, ..)) = lookup {
            info.constraint_usage(constraint).set_argv_index(1);
        }
        info.set_idx_num(column);
        info.set_estimated_rows(rows);
        info.set_estimated_cost(rows as f64);
        Ok(true)
    }

    fn open(&self) -> Result<Cursor> {
        let (base, object, edges, only_target) = Default::default();
        Ok(Cursor {
            base,
            shared: self.shared.clone(),
            objects: Box::new(std::iter::empty()),
            object,
            edges,
            only_target,
        })
    }
}

#[repr(C)]
struct Cursor {
    base: ffi::sqlite3_vtab_cursor,
    shared: Arc<Shared>,
    objects: Box<dyn Iterator<Item = ObjectId>>,
    /// The row's object, the source of its reference, or the number of its site.
    object: Option<ObjectId>,
    /// The references of `object` that are left, with their numbers, the row's last.
    edges: Vec<Numbered>,
    only_target: Option<ObjectId>,
}

impl Cursor {
    fn advance(&mut self) {
        if self.shared.kind != Kind::Refs {
            self.object = self.objects.next();
            return;
        }
        self.edges.pop();
        while self.edges.is_empty() {
            self.object = self.objects.next();
            let Some(source) = self.object else { return };
            match self.only_target {
                Some(target) => self.shared.references(source, target, &mut self.edges),
                None => self.edges.extend(self.shared.heap.edges(source).enumerate()),
            }
            self.edges.reverse();
        }
    }
}

// SAFETY: the struct is `repr(C)` and starts with `sqlite3_vtab_cursor`.
unsafe impl VTabCursor for Cursor {
    fn filter(&mut self, column: c_int, _: Option<&CStr>, values: &Filters<'_>) -> Result<()> {
        let value = values.iter().next().and_then(|value| match value {
            ValueRef::Integer(number) => Some(number),
            ValueRef::Real(number) => Some(number as i64),
            other => other.as_str().ok()?.trim().parse().ok(),
        });
        guarded(|| {
            let shared = self.shared.clone();
            let (heap, object) = (&shared.heap, value.and_then(|number| shared.heap.numbered(number)));
            self.only_target = object.filter(|_| (shared.kind, column) == (Kind::Refs, 1));
            let found: Vec<ObjectId> = match (shared.kind, column) {
                (Kind::Sites, 0) => value
                    .and_then(|id| id.try_into().ok())
                    .filter(|id| site_ids(heap).contains(id))
                    .map(ObjectId)
                    .into_iter()
                    .collect(),
                (Kind::Sites, _) => site_ids(heap).map(ObjectId).collect(),
                (_, 0) => object.into_iter().collect(),
                (Kind::Refs, _) => object.into_iter().flat_map(|target| heap.referrers(target)).collect(),
                (_, 1) => value.and_then(|address| heap.at(address as u64)).into_iter().collect(),
                (_, 2) => value.map(|key| shared.instances(key)).unwrap_or_default(),
                _ => object.map(|dominator| heap.dominated(dominator)).unwrap_or_default(),
            };
            let is_scan = column < 0 && shared.kind != Kind::Sites;
            self.objects = if is_scan { Box::new(heap.objects()) } else { Box::new(found.into_iter()) };
            self.edges.clear();
            self.advance();
        })
    }

    fn next(&mut self) -> Result<()> {
        guarded(|| self.advance())
    }

    fn eof(&self) -> bool {
        self.object.is_none()
    }

    fn column(&self, context: &mut Context, column: c_int) -> Result<()> {
        let (heap, object) = (&*self.shared.heap, self.object.unwrap_or_default());
        if self.shared.kind == Kind::Sites {
            return context.set_result(guarded(|| site_column(heap, object.0, column))?);
        }
        let value = guarded(|| match self.edges.last() {
            Some(&(_, edge)) => ref_column(heap, object, edge, column),
            None => object_column(heap, object, column),
        })?;
        context.set_result(value)
    }

    fn rowid(&self) -> Result<i64> {
        let object = i64::from(self.object.unwrap_or_default().0);
        Ok(self.edges.last().map_or(object, |&(number, _)| object << 31 | number as i64))
    }
}

fn object_column(heap: &Heap, object: ObjectId, column: c_int) -> ValueRef<'_> {
    match column {
        0 => id_or_null(Some(object)),
        1 => ValueRef::Integer(heap.address(object) as i64),
        2 => ValueRef::Integer(class_key(heap.classes(), heap.class_id(object))),
        3 => ValueRef::Integer(heap.shallow(object) as i64),
        4 => ValueRef::Integer(heap.retained(object) as i64),
        5 => id_or_null(heap.dominator(object)),
        6 => heap.reachability(object).name().into(),
        7 => id_or_null(heap.parent(object)),
        8 => site(heap.origin(object)),
        _ => birth(heap.origin(object)),
    }
}

#[inline]
pub fn id_or_null(object: Option<ObjectId>) -> ValueRef<'static> {
    object.map_or(ValueRef::Null, |object| ValueRef::Integer(object.0.into()))
}

#[inline]
pub fn site(origin: Trace) -> ValueRef<'static> {
    id_or_null(ObjectId(origin.stack).some())
}

#[inline]
pub fn birth(origin: Trace) -> ValueRef<'static> {
    origin.born.map_or(ValueRef::Null, |(from, _)| ValueRef::Real(from as f64 / 1e3))
}

/// A site is a stack. Those of threads are among them, with no objects.
fn site_ids(heap: &Heap) -> std::ops::Range<u32> {
    1..if heap.facts.has_allocation_traces { heap.stacks().stacks.len() as u32 } else { 1 }
}

fn site_column(heap: &Heap, site: u32, column: c_int) -> Value {
    let mut frames = heap.stacks().stack(site);
    match column {
        0 => site.into(),
        1 => frames.next().map(ToString::to_string).into(),
        2 => frames.find(|frame| frame.is_written()).map(ToString::to_string).into(),
        _ => frames.map(ToString::to_string).collect::<Vec<_>>().join("\n").into(),
    }
}

fn ref_column(heap: &Heap, source: ObjectId, (target, slot): (ObjectId, Slot), column: c_int) -> ValueRef<'_> {
    match column {
        0 => ValueRef::Integer(source.0.into()),
        1 => ValueRef::Integer(target.0.into()),
        2 => heap.label(source, target, slot).name.into(),
        _ => slot.strength().name().into(),
    }
}
