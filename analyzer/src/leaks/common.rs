//! What a pile's entries have in common, which is often the diagnosis. It is told by field names and counts alone.

use rjvm_hprof::BasicType;
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use super::piles::{MANY, Pile};
use super::recognition::content_hash;
use super::survey::Survey;
use crate::graph::model::ObjectId;
use crate::heap::Heap;
use crate::heap::collections::Role;
use crate::heap::owner_tree::NodeId;
use crate::heap::values::BOXES;

const SAMPLE: usize = 200;
/// How deep a key is looked into, and at how many of its fields.
const KEY_DEPTH: usize = 5;
const MOST_KEY_FIELDS: usize = 64;
/// A session that was last used so soon after it was made has served one request.
const ONE_REQUEST_MS: i64 = 1000;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Common {
    /// Of the keys' fields, some are different in nearly each key, and others are the same in all.
    Keys { class: String, examined: u64, differing: Vec<String>, constant: Vec<String> },
    /// `timeout_s` is None for sessions that never expire.
    SessionsUsedOnce { examined: u64, used_once: u64, timeout_s: Option<f64> },
    /// The mean sizes of the views, and of the buffers that they keep alive.
    Slices { examined: u64, slice_bytes: u64, buffer_bytes: u64 },
}

/// `members` marks the pile's nodes.
pub fn of(survey: &Survey, pile: &Pile, members: &[bool]) -> Vec<Common> {
    let tree = survey.tree;
    let is_plentiful = |node: &NodeId| members[*node] && tree[*node].own.objects >= MANY.max(pile.fan / 4);
    let mut plentiful: Vec<NodeId> =
        (1..members.len()).filter(is_plentiful).filter(|&node| !tree[node].statics).collect();
    plentiful.sort_by_key(|&node| std::cmp::Reverse(tree[node].total));
    let keys = survey.concluded("keys", pile, || keys(survey, &plentiful));
    let sessions = survey.concluded("sessions", pile, || sessions(survey, pile, &plentiful));
    [keys, sessions, slices(survey, &plentiful)].into_iter().flatten().collect()
}

fn keys(survey: &Survey, plentiful: &[NodeId]) -> Option<Common> {
    let heap = survey.heap;
    let key = |entry: ObjectId| heap.get(entry, "key").filter(|&key| !is_atom(heap, key));
    let entries = plentiful.iter().take(4).find(|&&node| key(survey.tree[node].sample).is_some())?;
    let keys: Vec<ObjectId> = heap.sample(*entries, SAMPLE).into_iter().filter_map(key).collect();
    let mut columns = Columns { heap, differing: Vec::new(), constant: Vec::new(), budget: MOST_KEY_FIELDS };
    columns.look_into(&keys, "", 0);
    let Columns { differing, constant, .. } = columns;
    let class = heap.class(*keys.first()?).stable_name().into();
    let is_telling = (1..=3).contains(&differing.len()) && !constant.is_empty() && keys.len() >= MANY as usize;
    is_telling.then_some(Common::Keys { class, examined: keys.len() as u64, differing, constant })
}

fn is_atom(heap: &Heap, object: ObjectId) -> bool {
    let class = heap.class(object);
    let atoms = ["java.lang.String", "java.lang.Class", "java.util.UUID"];
    atoms.contains(&&*class.name)
        || BOXES.contains(&&*class.name)
        || heap.classes().is_primitive_array(heap.class_id(object))
        || heap.is_a(object, "java.lang.Enum")
}

/// Sorts the fields of keys by how many values each has. A *column* is one field of every key.
struct Columns<'a> {
    heap: &'a Heap,
    differing: Vec<String>,
    constant: Vec<String>,
    budget: usize,
}

impl Columns<'_> {
    fn note(&mut self, path: String, values: impl ExactSizeIterator<Item = u64>) {
        let count = values.len();
        match values.collect::<FxHashSet<_>>().len() {
            1 => self.constant.push(path),
            distinct if 2 * distinct > count => self.differing.push(path),
            _ => {}
        }
    }

    fn look_into(&mut self, column: &[ObjectId], path: &str, depth: usize) {
        let heap = self.heap;
        let Some(&first) = column.first().filter(|_| self.budget > 0) else { return };
        self.budget -= 1;
        let is_shared = column.iter().all(|&object| object == first) && heap.role(heap.class_id(first)) == Role::Other;
        if is_shared || depth == KEY_DEPTH || is_atom(heap, first) {
            return self.note(path.into(), column.iter().map(|&object| content_hash(heap, object, 2)));
        }
        let alike: Vec<ObjectId> =
            column.iter().copied().filter(|&object| heap.class_id(object) == heap.class_id(first)).collect();
        if 2 * alike.len() < column.len() {
            return;
        }
        if heap.role(heap.class_id(first)) != Role::Other {
            let elements = |&list: &ObjectId| match heap.entries(list, MANY as usize) {
                Some(entries) => entries.into_iter().filter_map(|entry| entry.value).collect(),
                None => heap.edges(list).take(MANY as usize).map(|(element, _)| element).collect::<Vec<_>>(),
            };
            let rows: Vec<Vec<ObjectId>> = alike.iter().map(elements).collect();
            for at in 0..rows.iter().map(Vec::len).min().unwrap_or(0) {
                self.look_into(
                    &rows.iter().map(|row| row[at]).collect::<Vec<_>>(),
                    &format!("{path}[{at}]"),
                    depth + 1,
                );
            }
            return;
        }
        // A cached hash differs with the rest, and a flag has too few values to differ in each key.
        let fields = heap.classes().fields(heap.class_id(first)).map(|placed| placed.field);
        for field in
            fields.filter(|field| field.kind != BasicType::Boolean && !field.name.to_lowercase().contains("hash"))
        {
            let path = if path.is_empty() { field.name.clone() } else { format!("{path}.{}", field.name) };
            if field.kind == BasicType::Object {
                let held: Vec<ObjectId> = alike.iter().filter_map(|&object| heap.get(object, &field.name)).collect();
                if 2 * held.len() > alike.len() {
                    self.look_into(&held, &path, depth + 1);
                }
            } else {
                let number = |&object: &ObjectId| heap.integer(object, &field.name);
                if let Some(numbers) = alike.iter().map(number).collect::<Option<Vec<i64>>>() {
                    self.note(path, numbers.into_iter().map(|number| number as u64));
                }
            }
        }
    }
}

fn sessions(survey: &Survey, pile: &Pile, plentiful: &[NodeId]) -> Option<Common> {
    let (heap, fields) = (survey.heap, survey.library(pile.node)?.sessions.as_ref()?);
    let is_session = |&&node: &&NodeId| {
        heap.classes().lineage(survey.tree[node].class).any(|class| heap.classes()[class].name.ends_with(fields.class))
    };
    let sample = heap.sample(*plentiful.iter().find(is_session)?, SAMPLE);
    let is_used_once = |&&session: &&ObjectId| {
        let times = heap.integer(session, fields.created).zip(heap.integer(session, fields.accessed));
        let now = i64::try_from(heap.facts.time_ms).unwrap_or(i64::MAX);
        times.is_some_and(|(created, accessed)| {
            (1..=now).contains(&created) && accessed.abs_diff(created) <= ONE_REQUEST_MS as u64
        })
    };
    let used_once = sample.iter().filter(is_used_once).count();
    let timeout = heap.integer(*sample.first()?, fields.timeout).filter(|&timeout| timeout > 0);
    (2 * used_once > sample.len()).then(|| Common::SessionsUsedOnce {
        examined: sample.len() as u64,
        used_once: used_once as u64,
        timeout_s: timeout.map(|timeout| timeout as f64 * fields.timeout_unit_s),
    })
}

fn slices(survey: &Survey, plentiful: &[NodeId]) -> Option<Common> {
    let heap = survey.heap;
    let sample = heap.sample(*plentiful.iter().find(|&&node| survey.is_a(node, "java.nio.ByteBuffer"))?, SAMPLE);
    let capacity = |buffer| u64::try_from(heap.integer(buffer, "capacity")?).ok();
    let (mut backings, mut slice_bytes, mut buffer_bytes) = (FxHashSet::default(), 0, 0);
    for &slice in &sample {
        let backing = heap.get(slice, "hb").or_else(|| heap.get(slice, "att"))?;
        slice_bytes += capacity(slice)?;
        if backings.insert(backing) {
            buffer_bytes += heap.stored_size(backing).or_else(|| capacity(backing))?;
        }
    }
    // Slices that share their buffers may use all of them between them.
    let examined = sample.len() as u64;
    (buffer_bytes > MANY * slice_bytes && 2 * backings.len() > sample.len()).then(|| Common::Slices {
        examined,
        slice_bytes: slice_bytes / examined,
        buffer_bytes: buffer_bytes / backings.len() as u64,
    })
}
