//! The small tables, which the database holds as ordinary rows.

use rusqlite::Connection;
use rustc_hash::FxHashMap;

use crate::dump::classes::{ClassId, Classes};
use crate::graph::model::{ObjectId, Root, Thread};
use crate::graph::stacks::Stacks;

/// A class's id is that of its class object. The few that have none get negative ids.
pub fn class_key(classes: &Classes, class: ClassId) -> i64 {
    if (1..=classes.dumped).contains(&class.0) { class.0.into() } else { -1 - i64::from(class.0) }
}

pub fn class_of_key(classes: &Classes, key: i64) -> Option<ClassId> {
    let class = ClassId(if key < 0 { -1 - key } else { key }.try_into().ok()?);
    ((class.0 as usize) < classes.count() && class_key(classes, class) == key).then_some(class)
}

/// Returns the job that writes them.
pub fn tables(
    classes: &Classes,
    loaders: &[ObjectId],
    roots: &[Root],
    threads: &[Thread],
    stacks: &Stacks,
) -> impl FnOnce(&Connection) -> rusqlite::Result<()> + use<> {
    let class_rows = classes.iter().zip(loaders).map(|((id, class), loader)| {
        let superclass = class.superclass.map(|superclass| class_key(classes, superclass));
        (
            class_key(classes, id),
            class.name.clone(),
            superclass,
            loader.some().map(|loader| loader.0),
            class.instance_size as i64,
        )
    });
    // There may be millions of locals, so their frames' texts are shared.
    let mut frame_texts = FxHashMap::<u32, String>::default();
    let root_rows = roots.iter().map(|root| {
        let thread = root.thread.map(|at| threads[at as usize]);
        let stack = thread.map(|thread| &stacks.stacks[stacks.get(thread.trace).stack as usize]);
        let frame = stack.zip(root.frame).and_then(|(stack, at)| stack.get(at as usize).copied());
        if let Some(frame) = frame {
            frame_texts.entry(frame).or_insert_with(|| stacks.frames[frame as usize].to_string());
        }
        (root.object.0, root.kind.name(), thread.map(|thread| thread.object.0), frame)
    });
    let (class_rows, root_rows): (Vec<_>, Vec<_>) = (class_rows.collect(), root_rows.collect());
    move |db| {
        db.execute_batch(
            "CREATE TABLE classes (id INTEGER PRIMARY KEY, name TEXT, super_id INTEGER, loader_id INTEGER, instance_bytes INTEGER);
             CREATE TABLE gc_roots (object_id INTEGER, kind TEXT, thread_id INTEGER, frame TEXT);",
        )?;
        let (mut class, mut root) = (
            db.prepare("INSERT INTO classes VALUES (?, ?, ?, ?, ?)")?,
            db.prepare("INSERT INTO gc_roots VALUES (?, ?, ?, ?)")?,
        );
        class_rows.into_iter().try_for_each(|row| class.execute(row).map(drop))?;
        for (object, kind, thread, frame) in root_rows {
            root.execute((object, kind, thread, frame.map(|frame| &frame_texts[&frame])))?;
        }
        db.execute_batch(
            "CREATE INDEX classes_by_name ON classes (name); CREATE INDEX roots_by_object ON gc_roots (object_id);",
        )
    }
}
