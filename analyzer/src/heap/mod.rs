//! An indexed dump, ready for questions. Every analysis reads through [`Heap`], and only through it.

pub mod application;
pub mod collections;
pub mod contents;
mod group_sets;
mod notes;
mod numbers;
mod open;
pub mod owner_tree;
pub mod paths;
pub mod routes;
pub mod rows;
pub mod selection;
pub mod task;
pub mod thread_names;
mod value_classes;
pub mod values;

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, bail};

use crate::dump::classes::{Class, ClassId, Classes};
use crate::dump::source::{Files, Source};
use crate::dump::{self, gzip};
use crate::graph::edges::first_edge_key;
use crate::graph::model::{Amount, Facts, Largest, ObjectId, Reachability, Root, Slot};
use crate::graph::stacks::{Stacks, Trace};
use crate::settings::Settings;
use crate::store::{CHUNK, Column, ColumnId, Store};
use crate::temporary::Folders;
use application::Application;
use collections::Role;
use notes::Notes;
pub use open::{Unpacked, only_dump};
use owner_tree::OwnerTree;

pub struct Heap {
    pub path: PathBuf,
    pub facts: Facts,
    pub store: Arc<Store>,
    pub source: Source,
    /// The dump as it was saved.
    files: Files,
    /// Where temporary files go.
    pub(crate) folders: Folders,
    pub columns: Columns,
    /// The packages that the user named as their own.
    pub app: Vec<String>,
    application: OnceLock<Application>,
    roots: OnceLock<Vec<Root>>,
    stacks: OnceLock<Stacks>,
    owners: OnceLock<OwnerTree>,
    roles: OnceLock<Vec<Role>>,
    forms: OnceLock<contents::Forms>,
    walks: contents::Walks,
    words_in_code: OnceLock<Vec<u64>>,
    big_endian: OnceLock<bool>,
    notes: Notes,
}

pub struct Columns {
    pub address: Column,
    pub offset: Column,
    pub class: Column,
    pub shallow: Column,
    retained: Column,
    pub trace: Column,
    pub level: Column,
    pub parent: Column,
    dominator: Column,
    pub owner: Column,
    edge_end: Column,
    /// Targets and slots, by chunk of objects.
    edges: Vec<(Column, Column)>,
    by_address: Column,
    pub referrer_end: Column,
    /// By chunk of objects.
    pub referrers: Vec<Column>,
    far: Column,
}

/// An object's part of its chunk's references or referrers.
#[inline]
fn span(ends: &Column, object: ObjectId) -> std::ops::Range<usize> {
    let start = if object.index().is_multiple_of(CHUNK) { 0 } else { ends.get(object.index() - 1) };
    start as usize..ends.get(object.index()) as usize
}

impl Heap {
    fn new(
        path: &Path,
        store: Store,
        files: Files,
        unpacked: Option<Source>,
        folders: Folders,
        settings: &Settings,
    ) -> Self {
        let store = Arc::new(store);
        let facts: Facts = store.summary("facts");
        let source = unpacked.unwrap_or_else(|| {
            let histories = store.clone();
            let history = move |number| histories.summary(&format!("history {number}"));
            if facts.compressed {
                Source::Gzip(gzip::Seekable::new(files.clone(), store.summary("checkpoints"), history))
            } else {
                Source::Plain(files.clone())
            }
        });
        let sized = |id, count| Column::new(&store, id, 0, count);
        let by_object = |id| sized(id, facts.objects);
        let edges = (0..).zip(&facts.edges_by_chunk).map(|(chunk, &count)| {
            let column = |id| Column::new(&store, id, first_edge_key(chunk), count as usize);
            (column(ColumnId::Target), column(ColumnId::Slot))
        });
        let columns = Columns {
            address: by_object(ColumnId::Address),
            offset: by_object(ColumnId::Offset),
            class: by_object(ColumnId::Class),
            shallow: by_object(ColumnId::Shallow),
            retained: by_object(ColumnId::Retained),
            trace: by_object(ColumnId::Trace),
            level: by_object(ColumnId::Level),
            parent: by_object(ColumnId::Parent),
            dominator: by_object(ColumnId::Dominator),
            owner: by_object(ColumnId::Owner),
            edge_end: by_object(ColumnId::EdgeEnd),
            edges: edges.collect(),
            by_address: sized(ColumnId::ByAddress, facts.addresses),
            referrer_end: by_object(ColumnId::ReferrerEnd),
            referrers: (0..)
                .zip(&facts.referrers_by_chunk)
                .map(|(chunk, &count)| Column::new(&store, ColumnId::Referrer, first_edge_key(chunk), count as usize))
                .collect(),
            far: sized(ColumnId::Far, facts.far),
        };
        let (path, app) = (path.into(), settings.app.clone());
        let (application, roots, stacks, owners, roles, big_endian) = Default::default();
        let (forms, words_in_code) = Default::default();
        let notes = Notes::new(facts.notes.as_deref());
        Self {
            path,
            facts,
            store,
            source,
            files,
            folders,
            columns,
            app,
            application,
            roots,
            stacks,
            owners,
            roles,
            forms,
            walks: contents::Walks::default(),
            words_in_code,
            big_endian,
            notes,
        }
    }

    #[inline]
    pub fn classes(&self) -> &Classes {
        &self.facts.classes
    }

    pub fn objects(&self) -> impl Iterator<Item = ObjectId> + use<> {
        (1..self.facts.objects as u32).map(ObjectId)
    }

    pub fn numbered(&self, number: i64) -> Option<ObjectId> {
        (1..self.facts.objects as i64).contains(&number).then_some(ObjectId(number as u32))
    }

    pub fn at(&self, address: u64) -> Option<ObjectId> {
        let sorted = &self.columns.by_address;
        let rank = sorted.partition_point(|object| self.columns.address.get(object as usize) < address);
        let object = (rank < sorted.count()).then(|| ObjectId(sorted.get(rank) as u32))?;
        (address != 0 && self.address(object) == address).then_some(object)
    }

    /// An object as users name it: by its address, with or without `0x`, or by its number in SQL.
    pub fn find(&self, text: &str) -> Result<ObjectId> {
        let text = text.trim();
        let hex = text.strip_prefix("0x").or_else(|| text.strip_prefix("0X")).unwrap_or(text);
        let (address, number) = (u64::from_str_radix(hex, 16).ok(), text.parse::<i64>().ok());
        if address.is_none() && number.is_none() {
            bail!("`{text}` is no object id: give an address such as 0x7ff000a8, or an `objects.id`");
        }
        let by_number = number.and_then(|number| self.numbered(number).or_else(|| self.at(number as u64)));
        let found = by_number.or_else(|| self.at(address?));
        found.with_context(|| format!("the dump has no object {text}"))
    }

    /// Whether a text that names either an object or a class is meant for [`Self::find`].
    pub fn is_object_id(&self, text: &str) -> bool {
        text.trim_start().starts_with(|first: char| first.is_ascii_digit()) || self.find(text).is_ok()
    }

    /// All classes of this name: each loader may have its own.
    pub fn find_classes(&self, name: &str) -> Result<Vec<ClassId>> {
        let name = dump::classes::source_name(name);
        let matching = |test: &dyn Fn(&Class) -> bool| {
            self.classes().iter().filter(|c| test(c.1)).map(|c| c.0).collect::<Vec<_>>()
        };
        let mut found = matching(&|class| class.name == name || class.stable_name() == name);
        if found.is_empty() {
            found = matching(&|class| class.name.strip_suffix(&name).is_some_and(|rest| rest.ends_with(['.', '$'])));
        }
        let mut names: Vec<&str> = found.iter().map(|&id| self.classes()[id].stable_name()).collect();
        names.sort_unstable();
        names.dedup();
        match names[..] {
            [] => bail!("the dump has no class named {name}"),
            [_] => Ok(found),
            _ => bail!("{name} may be any of {}", names[..names.len().min(8)].join(", ")),
        }
    }

    /// The instances of the classes that are `wanted`, by class number.
    pub fn instances(&self, wanted: &[bool]) -> Vec<ObjectId> {
        if !self.facts.tallies.iter().any(|tally| wanted[tally.class.0 as usize]) {
            return Vec::new();
        }
        self.columns
            .class
            .find_all(|class| wanted[class as usize])
            .into_iter()
            .filter_map(|at| ObjectId(at).some())
            .collect()
    }

    pub fn total(&self, reachability: Reachability) -> Amount {
        self.facts.tallies.iter().filter(|tally| tally.reachability == reachability).map(|tally| tally.amount).sum()
    }

    #[inline]
    pub fn address(&self, object: ObjectId) -> u64 {
        self.columns.address.get(object.index())
    }

    #[inline]
    pub fn class_id(&self, object: ObjectId) -> ClassId {
        ClassId(self.columns.class.get(object.index()) as u32)
    }

    #[inline]
    pub fn class(&self, object: ObjectId) -> &Class {
        &self.classes()[self.class_id(object)]
    }

    /// The class that a class object stands for.
    #[inline]
    pub fn as_class(&self, object: ObjectId) -> Option<ClassId> {
        (1..=self.classes().dumped).contains(&object.0).then_some(ClassId(object.0))
    }

    pub fn class_object(&self, class: ClassId) -> Option<ObjectId> {
        self.as_class(ObjectId(class.0)).map(|class| ObjectId(class.0))
    }

    pub fn is_a(&self, object: ObjectId, class: &str) -> bool {
        self.classes().extends(self.class_id(object), class)
    }

    #[inline]
    pub fn shallow(&self, object: ObjectId) -> u64 {
        self.columns.shallow.get(object.index())
    }

    #[inline]
    pub fn retained(&self, object: ObjectId) -> u64 {
        self.columns.retained.get(object.index()) * 8
    }

    #[inline]
    pub fn reachability(&self, object: ObjectId) -> Reachability {
        Reachability::ALL[self.columns.level.get(object.index()) as usize]
    }

    /// The referrer on the object's first root path.
    #[inline]
    pub fn parent(&self, object: ObjectId) -> Option<ObjectId> {
        ObjectId(self.columns.parent.get(object.index()) as u32).some()
    }

    #[inline]
    pub fn dominator(&self, object: ObjectId) -> Option<ObjectId> {
        ObjectId((self.columns.dominator.get(object.index()) ^ self.columns.parent.get(object.index())) as u32).some()
    }

    /// The object's references that are not null or dangling, in the order of its fields or elements.
    #[inline]
    pub fn edges(&self, object: ObjectId) -> impl ExactSizeIterator<Item = (ObjectId, Slot)> + '_ {
        self.edges_from(object, 0)
    }

    /// All but the first `skipped` of [`Self::edges`].
    #[inline]
    pub fn edges_from(&self, object: ObjectId, skipped: usize) -> impl ExactSizeIterator<Item = (ObjectId, Slot)> + '_ {
        let ((targets, slots), all) =
            (&self.columns.edges[object.index() / CHUNK], span(&self.columns.edge_end, object));
        (all.start + skipped..all.end).map(|at| (ObjectId(targets.get(at) as u32), Slot(slots.get(at) as u8)))
    }

    /// The objects that refer to this one, once each.
    pub fn referrers(&self, object: ObjectId) -> impl Iterator<Item = ObjectId> + '_ {
        let (listed, mut last) = (&self.columns.referrers[object.index() / CHUNK], 0);
        let range = if listed.count() == 0 { 0..0 } else { span(&self.columns.referrer_end, object) };
        let only = range.is_empty().then(|| self.parent(object)).flatten();
        let sources = range.map(|at| listed.get(at) as u32);
        sources.filter(move |&source| std::mem::replace(&mut last, source) != source).map(ObjectId).chain(only)
    }

    /// The strongest reference from `source` to `target`, which it must have.
    pub fn slot_between(&self, source: ObjectId, target: ObjectId) -> Slot {
        // No array, stack or loader is searched, since a command may ask for each of its millions of references.
        let is_own_class = self.class_object(self.class_id(source)) == Some(target);
        if self.as_class(source).is_none() && self.class(source).is_array() && !is_own_class {
            return Slot::ELEMENT;
        }
        let recorded = self.edges(source).take_while(|edge| !edge.1.is_implied());
        recorded.filter(|edge| edge.0 == target).map(|edge| edge.1).min().unwrap_or_else(|| {
            let defined = self.as_class(target).is_some_and(|class| self.facts.loaders[class.0 as usize] == source);
            if defined { Slot::DEFINED } else { Slot::LOCAL }
        })
    }

    /// The objects that this one immediately dominates; for [`ObjectId::NONE`], the top of the tree.
    pub fn dominated(&self, object: ObjectId) -> Vec<ObjectId> {
        let far = &self.columns.far;
        let range = far.partition_point(|pair| pair >> 32 < object.0.into())
            ..far.partition_point(|pair| pair >> 32 <= object.0.into());
        let near = self.edges(object).map(|edge| edge.0).filter(|&target| self.dominator(target) == Some(object));
        let mut children: Vec<_> = near.chain(range.map(|at| ObjectId(far.get(at) as u32))).collect();
        children.sort_unstable();
        children.dedup();
        children
    }

    /// The first `count` of [`Self::dominated`] by retained size.
    pub fn largest_dominated(&self, object: ObjectId, count: usize) -> Largest {
        let stored = self
            .facts
            .wide
            .binary_search(&object)
            .ok()
            .map(|_| self.store.summary::<Largest>(&format!("largest {}", object.0)));
        let mut largest = stored.filter(|stored| stored.first.len() >= count).unwrap_or_else(|| {
            let mut first = self.dominated(object);
            first.sort_by_cached_key(|&child| std::cmp::Reverse(self.retained(child)));
            Largest { children: first.len() as u64, first }
        });
        largest.first.truncate(count);
        largest
    }

    /// In the order of their objects, and for one object the most telling first.
    pub fn roots(&self) -> &[Root] {
        self.roots.get_or_init(|| self.store.summary("roots"))
    }

    pub fn roots_of(&self, object: ObjectId) -> &[Root] {
        let later = &self.roots()[self.roots().partition_point(|root| root.object < object)..];
        &later[..later.partition_point(|root| root.object == object)]
    }

    pub fn stacks(&self) -> &Stacks {
        self.stacks.get_or_init(|| self.store.summary("stacks"))
    }

    /// Where and when the object was allocated.
    pub fn origin(&self, object: ObjectId) -> Trace {
        if !self.facts.has_allocation_traces {
            return Trace::default();
        }
        self.stacks().get(self.columns.trace.get(object.index()) as u32)
    }

    pub fn application(&self) -> &Application {
        self.application.get_or_init(|| Application::of(self))
    }

    pub fn owners(&self) -> &OwnerTree {
        self.owners.get_or_init(|| OwnerTree::new(self, self.store.summary("owners")))
    }
}
