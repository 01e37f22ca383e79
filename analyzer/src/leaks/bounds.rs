//! Whether a pile has a limit, and keeps to it.

use serde::{Deserialize, Serialize};

use super::libraries;
use super::piles::{Form, MANY, Pile};
use super::survey::Survey;
use crate::evidence::{Bound, Unit};
use crate::graph::model::ObjectId;
use crate::heap::Heap;

/// A cache may evict a little late, and a buffer's own count of its bytes is rough.
const OVERSHOOT: f64 = 2.0;
/// How many objects above a pile may have its limit in a field.
const NEAR: usize = 4;
/// A limit of more than so many times a large pile's entries is likely of something else, or of no use.
const FURTHEST: u64 = 10;

#[derive(Serialize, Deserialize)]
pub enum Limited {
    Within(Bound),
    /// It was meant to evict, and no longer does.
    Broken,
}

/// `chain` leads from a root to the pile.
pub fn of(survey: &Survey, pile: &Pile, chain: &[ObjectId]) -> Option<Limited> {
    let by_table = from_table(survey, pile).map(Limited::Within);
    let by_fields = || lru_map(survey, pile).or_else(|| reached_limit(survey, pile, chain).map(Limited::Within));
    by_table.or_else(|| survey.concluded("limit", pile, by_fields))
}

fn from_table(survey: &Survey, pile: &Pile) -> Option<Bound> {
    let (heap, this) = (survey.heap, &survey.tree[pile.node]);
    survey.library(pile.node)?.limits.iter().find_map(|limit| {
        let value = libraries::read(heap, this.sample, limit.path)?;
        // The weigher that counts each entry as one is a constant of the library's.
        let weigher = heap.get(this.sample, "weigher").filter(|&weigher| !heap.is_a(weigher, "java.lang.Enum"));
        let (unit, used) = match limit.unit {
            Unit::Weight if weigher.is_some() => (Unit::Weight, 0),
            Unit::Megabytes => (Unit::Megabytes, this.largest >> 20),
            _ => (Unit::Entries, pile.fan),
        };
        let unlimited = if unit == Unit::Weight { i64::MAX as f64 / 2.0 } else { f64::from(i32::MAX) };
        let holds = value >= 1.0 && value < unlimited && used as f64 <= OVERSHOOT * value;
        holds.then(|| Bound::new(limit.setting, Some(value as u64), unit))
    })
}

/// The fields of an object, outside the JDK, whose names say that they limit a number of things.
fn limits_in(heap: &Heap, object: ObjectId) -> Vec<(String, u64)> {
    let is_limit = |name: &str| {
        let name = name.trim_start_matches("val$").trim_start_matches('_').to_lowercase();
        let of_things = ["size", "entries", "elements", "items", "count", "total", "length", "capacity"];
        let is_maximum = name.starts_with("max") && of_things.iter().any(|things| name.ends_with(things));
        is_maximum || ["max", "maximum", "capacity", "cachesize"].contains(&&*name) || name.ends_with("limit")
    };
    let classes = heap.classes();
    let fields: Vec<_> = match heap.as_class(object) {
        Some(class) => classes[class].statics.iter().map(|field| (class, field)).collect(),
        None => classes.fields(heap.class_id(object)).map(|placed| (placed.owner, placed.field)).collect(),
    };
    let named = fields.into_iter().filter(|(owner, field)| !classes[*owner].platform && is_limit(&field.name));
    let read = named.filter_map(|(owner, field)| {
        let value = u64::try_from(heap.integer(object, &field.name)?).ok().filter(|&value| value >= MANY)?;
        Some((format!("{}.{}", classes[owner].stable_name(), field.name.trim_start_matches("val$")), value))
    });
    read.collect()
}

/// Only a subclass of `LinkedHashMap` can evict. One in access order, or with a limit in a field, is taken to.
fn lru_map(survey: &Survey, pile: &Pile) -> Option<Limited> {
    let heap = survey.heap;
    let map =
        std::iter::successors(Some(survey.tree[pile.node].sample), |&outer| heap.delegate(outer)).take(4).last()?;
    let by_access =
        heap.integer(map, "java.util.LinkedHashMap.accessOrder").filter(|_| !heap.class(map).platform)? == 1;
    let size = heap.stored_size(map)?;
    let limit =
        limits_in(heap, map).into_iter().filter(|(_, limit)| *limit < i32::MAX as u64).max_by_key(|(_, limit)| *limit);
    if !by_access && limit.is_none() {
        return None;
    }
    match limit {
        _ if is_corrupt(heap, map, size) => Some(Limited::Broken),
        Some((_, limit)) if size as f64 > OVERSHOOT * limit as f64 => by_access.then_some(Limited::Broken),
        Some((setting, limit)) => Some(Limited::Within(Bound::new(setting, Some(limit), Unit::Entries))),
        None => {
            let setting = format!("{}.removeEldestEntry", heap.class(map).name);
            Some(Limited::Within(Bound::new(setting, None, Unit::Entries)))
        }
    }
}

/// Use from two threads breaks a `LinkedHashMap`'s list, so that its eldest entry is one that can't be removed.
fn is_corrupt(heap: &Heap, map: ObjectId, size: u64) -> bool {
    const MOST_STEPS: u64 = 100_000;
    let Some(eldest) = heap.get(map, "LinkedHashMap.head") else {
        return size >= MANY && heap.classes().field(heap.class_id(map), "LinkedHashMap.head").is_some();
    };
    let in_table =
        heap.referrers(eldest).any(|source| heap.class(source).is_array() || heap.get(source, "next") == Some(eldest));
    let expected = size.min(MOST_STEPS) as usize;
    let linked = std::iter::successors(Some(eldest), |&entry| heap.get(entry, "after")).take(expected).count();
    !in_table || linked < expected / 2
}

/// Whether the object that has the pile also has a plain limit on its size, which the pile is still under. Nothing shows
/// that the limit is enforced, so it is no bound yet.
pub fn may_be_filling(survey: &Survey, pile: &Pile, chain: &[ObjectId]) -> bool {
    const PLAIN: [&str; 6] = ["maxsize", "maximumsize", "maxentries", "maxelements", "capacity", "cachesize"];
    let [.., owner, _] = *chain else { return false };
    // A class's static fields have little to do with each other.
    let is_one_cache = survey.heap.as_class(owner).is_none() && survey.tree[pile.node].own.objects == 1;
    let is_ahead = |(setting, limit): (String, u64)| {
        let name = setting.rsplit('.').next().unwrap_or_default().replace('_', "").to_lowercase();
        PLAIN.contains(&&*name) && is_round(limit) && (pile.fan..=FURTHEST * pile.fan).contains(&limit)
    };
    // Beside a bare array, such a field only says when the array will be enlarged.
    let is_collection = pile.form == Form::Container && !survey.heap.class(survey.tree[pile.node].sample).is_array();
    let has_limit_ahead = || limits_in(survey.heap, owner).into_iter().any(is_ahead).then_some(true);
    is_one_cache && is_collection && survey.concluded("filling", pile, has_limit_ahead).is_some()
}

/// A hash table's threshold or a high-water mark is seldom round.
fn is_round(limit: u64) -> bool {
    limit.is_multiple_of(50) || limit.is_power_of_two()
}

/// For a library that the table lacks: the pile has just as many entries as a round number in a limit's field near it.
fn reached_limit(survey: &Survey, pile: &Pile, chain: &[ObjectId]) -> Option<Bound> {
    let heap = survey.heap;
    // Entries are added before others are evicted.
    let is_reached = |limit: u64| is_round(limit) && limit.abs_diff(pile.fan) <= (limit / 500).max(MANY).min(limit / 8);
    let near = chain.iter().rev().filter(|&&object| !survey.tree.is_inside(heap.owner(object))).take(NEAR);
    let with_referrers = near.flat_map(|&object| {
        let class = heap.class_object(heap.class_id(object));
        [object].into_iter().chain(class).chain(heap.referrers(object).take(MANY as usize))
    });
    let (setting, limit) =
        with_referrers.flat_map(|object| limits_in(heap, object)).find(|&(_, limit)| is_reached(limit))?;
    Some(Bound::new(setting, Some(limit), Unit::Entries))
}
