//! What is kept of one chunk: the events that are wanted, and the constants that they may refer to.
//!
//! Both stay as the bytes that they are. A [`Value`] is a place in those, and is decoded only when it is asked for.

use std::borrow::Cow;
use std::cell::Cell;
use std::ops::Range;
use std::rc::Rc;

use anyhow::{Result, bail, ensure};
use rustc_hash::FxHashMap;

use super::file::{CONSTANTS, Clock, File, METADATA, Place};
use super::input::{Input, Text};
use super::types::{Field, Form, TypeId, Types};

/// The JDK's metadata takes about 100 KB, and a chunk's constants a few megabytes.
const MOST_METADATA_BYTES: u64 = 8 << 20;
const MOST_KEPT_BYTES: u64 = 1 << 30;
/// Constants refer to each other, so a small file could stand for endless work. A real chunk needs a tenth of this.
const WORK_PER_BYTE: usize = 256;
const LEAST_WORK: usize = 1 << 20;

/// The latest metadata of one JVM. Most of its chunks repeat it, and one that was cut may have lost it.
#[derive(Default)]
pub struct Metadata {
    bytes: Vec<u8>,
    types: Option<Rc<Types>>,
}

impl Metadata {
    fn update(&mut self, file: &mut File, place: &Place) -> Result<Rc<Types>> {
        let stated = place.metadata.map(|at| file.event(at, place.events.end)).transpose()?.flatten();
        let mut latest = stated.filter(|event| event.of_type == METADATA);
        if latest.is_none() || !place.is_whole {
            let mut at = place.events.start;
            while let Some(event) = file.event(at, place.events.end)? {
                at = event.place.end;
                if event.of_type == METADATA {
                    latest = Some(event);
                }
            }
        }
        if let Some(event) = latest.filter(|event| event.place.end - event.place.start <= MOST_METADATA_BYTES) {
            let fields = file.fields(&event)?;
            // The first field is the time.
            let mut rest = Input(fields);
            rest.number();
            if rest.0 != self.bytes
                && let Some(types) = Types::read(Input(fields))
            {
                *self = Self { bytes: rest.0.into(), types: Some(Rc::new(types)) };
            }
        }
        match &self.types {
            Some(types) => Ok(types.clone()),
            None if place.is_whole => bail!("the description of its events is corrupt"),
            None => bail!("it ends before the description of its events, which JDK 11 writes last"),
        }
    }
}

pub struct Chunk {
    pub clock: Clock,
    types: Rc<Types>,
    string: Option<TypeId>,
    bytes: Vec<u8>,
    events: Vec<(TypeId, Range<usize>)>,
    /// Where each starts in `bytes`, by its type and its key.
    constants: FxHashMap<(TypeId, u64), usize>,
    /// How many more bytes may be looked at.
    work: Cell<usize>,
    pub is_corrupt: bool,
}

impl Chunk {
    pub fn read(
        file: &mut File,
        place: &Place,
        clock: Clock,
        metadata: &mut Metadata,
        wanted: impl Fn(&str) -> bool,
    ) -> Result<Self> {
        let types = metadata.update(file, place)?;
        let is_wanted: Vec<bool> = types.all.iter().map(|of_type| wanted(&of_type.name)).collect();
        let (mut bytes, mut events, mut pools) = (Vec::new(), Vec::new(), Vec::new());
        let mut at = place.events.start;
        while let Some(event) = file.event(at, place.events.end)? {
            at = event.place.end;
            let of_type = types.numbered(event.of_type).filter(|&id| event.of_type > CONSTANTS && is_wanted[id]);
            if of_type.is_none() && event.of_type != CONSTANTS {
                continue;
            }
            let start = bytes.len();
            let kept = start as u64 + event.place.end - event.place.start;
            ensure!(
                kept <= MOST_KEPT_BYTES,
                "one chunk has over 1 GB of constants and collections, which is the limit"
            );
            bytes.extend_from_slice(file.fields(&event)?);
            match of_type {
                Some(of_type) => events.push((of_type, start..bytes.len())),
                None => pools.push(start..bytes.len()),
            }
        }
        let mut chunk = Self {
            clock,
            string: types.all.iter().position(|of_type| of_type.form == Form::Text),
            work: Cell::new(LEAST_WORK + WORK_PER_BYTE * bytes.len()),
            is_corrupt: at < place.events.end,
            constants: FxHashMap::default(),
            types,
            bytes,
            events,
        };
        let is_used = chunk.types_in_use();
        for pool in pools {
            // An unfinished chunk may have constants of types that only its next metadata would have described.
            chunk.is_corrupt |= chunk.index(pool, &is_used).is_none() && place.is_whole;
        }
        Ok(chunk)
    }

    /// For each type, whether a kept event can lead to it.
    fn types_in_use(&self) -> Vec<bool> {
        let mut is_used = vec![false; self.types.all.len()];
        let mut pending: Vec<TypeId> = self.events.iter().map(|(of_type, _)| *of_type).collect();
        while let Some(of_type) = pending.pop() {
            if !std::mem::replace(&mut is_used[of_type], true) {
                pending.extend(self.types.all[of_type].fields.iter().map(|field| field.of_type));
            }
        }
        is_used
    }

    fn index(&mut self, event: Range<usize>, is_used: &[bool]) -> Option<()> {
        let mut input = Input(&self.bytes[event.clone()]);
        let (_start, _duration, _previous, _purpose) =
            (input.number()?, input.number()?, input.number()?, input.byte()?);
        for _ in 0..input.count()? {
            let of_type = self.types.numbered(input.number()?)?;
            for _ in 0..input.count()? {
                let key = input.number()?;
                let start = event.end - input.0.len();
                self.types.skip(of_type, &mut input)?;
                if is_used[of_type] {
                    self.constants.entry((of_type, key)).or_insert(start);
                }
            }
        }
        Some(())
    }

    /// With the names of their types, in the order of the file. That is not the order in time.
    pub fn events(&self) -> impl Iterator<Item = (&str, Value<'_>)> {
        self.events.iter().map(|(of_type, place)| {
            let value = Value { chunk: self, of_type: *of_type, input: Input(&self.bytes[place.clone()]) };
            (self.types.all[*of_type].name.as_str(), value)
        })
    }

    /// None once there has been more work than any real chunk of this size takes.
    pub fn spend(&self, work: usize) -> Option<()> {
        self.work.set(self.work.get().saturating_sub(work));
        (self.work.get() > 0).then_some(())
    }

    fn constant(&self, of_type: TypeId, key: u64) -> Option<Value<'_>> {
        let &start = self.constants.get(&(of_type, key))?;
        Some(Value { chunk: self, of_type, input: Input(&self.bytes[start..]) })
    }
}

/// An event, a constant, or a field of one. What is null, missing or of another type reads as `None`.
#[derive(Clone, Copy)]
pub struct Value<'a> {
    chunk: &'a Chunk,
    of_type: TypeId,
    input: Input<'a>,
}

impl<'a> Value<'a> {
    fn fields(self) -> &'a [Field] {
        &self.chunk.types.all[self.of_type].fields
    }

    /// The same for all references to one constant.
    pub fn identity(self) -> usize {
        self.input.0.as_ptr() as usize
    }

    /// A field, and the input at its start.
    fn seek(self, name: &str) -> Option<(&'a Field, Input<'a>)> {
        let mut input = self.input;
        for field in self.fields() {
            self.chunk.spend(1)?;
            if field.name == name {
                return Some((field, input));
            }
            let before = input.0.len();
            let skipped = self.chunk.types.skip_field(field, &mut input);
            self.chunk.spend(before - input.0.len()).and(skipped)?;
        }
        None
    }

    fn value_of(self, field: &Field, mut input: Input<'a>) -> Option<Self> {
        if field.is_constant {
            self.chunk.constant(field.of_type, input.number()?)
        } else {
            Some(Self { of_type: field.of_type, input, ..self })
        }
    }

    pub fn get(self, name: &str) -> Option<Self> {
        let (field, input) = self.seek(name).filter(|(field, _)| !field.is_array)?;
        self.value_of(field, input)
    }

    /// Of an array whose elements are not constants.
    pub fn elements(self, name: &str) -> Option<impl Iterator<Item = Self>> {
        let (field, mut input) = self.seek(name).filter(|(field, _)| field.is_array && !field.is_constant)?;
        Some((0..input.count()?).map_while(move |_| {
            let start = input;
            let skipped = self.chunk.types.skip(field.of_type, &mut input);
            self.chunk.spend(start.0.len() - input.0.len()).and(skipped)?;
            self.value_of(field, start)
        }))
    }

    pub fn long(self, name: &str) -> Option<i64> {
        let mut value = self.get(name)?;
        match self.chunk.types.all[value.of_type].form {
            Form::Number => Some(value.input.number()? as i64),
            Form::Fixed(1) => value.input.byte().map(i64::from),
            _ => None,
        }
    }

    /// An `int` that is not negative.
    pub fn int(self, name: &str) -> Option<u32> {
        (self.long(name)? as i32).try_into().ok()
    }

    /// A number of bytes. No machine has more than a petabyte, so such a number means "no limit".
    pub fn size(self, name: &str) -> Option<u64> {
        self.long(name).map(|size| size as u64).filter(|&size| size < 1 << 50)
    }

    /// In seconds since 1970.
    pub fn date(self, name: &str) -> Option<f64> {
        Some(self.chunk.clock.date(self.long(name)?))
    }

    pub fn seconds(self, name: &str) -> Option<f64> {
        Some(self.chunk.clock.seconds(self.long(name)?.max(0)))
    }

    /// Of a string, or of a type that only wraps one, as a symbol or a collector's name does.
    pub fn text(self, name: &str) -> Option<Cow<'a, str>> {
        let mut value = self.get(name)?;
        if let [only] = value.fields() {
            value = value.get(&only.name)?;
        }
        match value.string()? {
            Text::Given(text) => Some(text),
            Text::Constant(key) => match self.chunk.constant(self.chunk.string?, key)?.string()? {
                Text::Given(text) => Some(text),
                _ => None,
            },
            Text::Null => None,
        }
    }

    fn string(self) -> Option<Text<'a>> {
        let mut input = Some(self.input).filter(|_| self.chunk.types.all[self.of_type].form == Form::Text)?;
        let text = input.text();
        self.chunk.spend(self.input.0.len() - input.0.len()).and(text)
    }
}
