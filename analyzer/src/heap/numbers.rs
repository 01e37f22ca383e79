//! Which objects hold given numbers. That is how Java code keeps the addresses of native memory.

use rayon::prelude::*;
use rjvm_hprof::BasicType;
use rjvm_hprof::read::{self, ObjectHeader};
use rustc_hash::FxHashSet;

use super::Heap;
use crate::dump::source::Window;
use crate::graph::model::ObjectId;

const LONG: usize = 8;
const OBJECTS_PER_TASK: usize = 1 << 16;

impl Heap {
    /// Each of the `wanted` numbers with each object, dead or alive, that has it in a `long` field or element.
    pub fn holders_of_longs(&self, wanted: &FxHashSet<u64>) -> Vec<(u64, ObjectId)> {
        let classes = self.classes();
        let longs_of = |class| classes.fields(class).filter(|placed| placed.field.kind == BasicType::Long);
        let offsets: Vec<Vec<usize>> =
            classes.iter().map(|(class, _)| longs_of(class).map(|placed| placed.offset).collect()).collect();
        let array = classes.array_of(BasicType::Long);
        let mut has_longs: Vec<bool> = offsets.iter().map(|offsets| !offsets.is_empty()).collect();
        has_longs[array.0 as usize] = true;

        let search = |objects: &[ObjectId]| {
            let (mut window, mut found) = (Window::new(&self.source, Window::STREAM), Vec::new());
            for &object in objects {
                let Some(start) = Some(self.columns.offset.get(object.index())).filter(|&start| start != 0) else {
                    continue;
                };
                let Ok((header, used)) = read::object_header(window.at(start, ObjectHeader::MAX_SIZE), classes.ids())
                else {
                    continue;
                };
                let mut look = |bytes: &[u8]| {
                    let numbers = bytes.chunks_exact(LONG).map(read::value_bits);
                    found.extend(numbers.filter(|number| wanted.contains(number)).map(|number| (number, object)));
                };
                let (class, body) = (self.class_id(object), start + used as u64);
                if class == array {
                    window.pieces(body, header.body, &mut look);
                }
                for &offset in offsets[class.0 as usize].iter().filter(|&&offset| (offset + LONG) as u64 <= header.body)
                {
                    window.pieces(body + offset as u64, LONG as u64, &mut look);
                }
            }
            found
        };
        let mut found: Vec<_> = self.instances(&has_longs).par_chunks(OBJECTS_PER_TASK).flat_map_iter(search).collect();
        for (id, class) in classes.dumped() {
            let statics =
                class.statics.iter().filter(|field| field.kind == BasicType::Long && wanted.contains(&field.value));
            found.extend(statics.filter_map(|field| Some((field.value, self.class_object(id)?))));
        }
        found
    }
}
