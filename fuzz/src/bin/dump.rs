//! The dump analysis: the graph, the database, the report and every command.
#![no_main]

use std::sync::Arc;

use rjvm_analyze::analysis::compare::Comparison;
use rjvm_analyze::analysis::histogram::Histogram;
use rjvm_analyze::analysis::loaders::Loaders;
use rjvm_analyze::analysis::object::Inspection;
use rjvm_analyze::analysis::paths::Paths;
use rjvm_analyze::analysis::reachability::Scopes;
use rjvm_analyze::analysis::sites::Sites;
use rjvm_analyze::analysis::strings;
use rjvm_analyze::intake::Intake;
use rjvm_analyze::report::{Extent, Report};
use rjvm_analyze::{Heap, Settings};
use rjvm_fuzz::render;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    rjvm_fuzz::with_file(bytes, |file| {
        let settings = Settings { work_dir: file.parent().map(Into::into), ..Settings::default() };
        // An error is a right answer to a damaged file.
        let _ = rjvm_analyze::catch(|| {
            for dump in Intake::of(&[file], file.parent())?.items {
                render(&Histogram::shallow(&dump, &settings, &Default::default(), 5)?);
            }
            let heap = Arc::new(Heap::open(file, &settings)?);
            render(&Report::new(
                &[&heap, &heap],
                Vec::new(),
                &[],
                None,
                Extent { top: 5, show_values: true, appendix: true },
            ));
            render(&Histogram::of(&heap, &Default::default(), 5));
            render(&Comparison::of(&heap, &heap, 5));
            render(&Loaders::of(&heap, 5));
            render(&Sites::of(&heap, 5));
            render(&Scopes::of(&heap, 5));
            strings::search(&heap, "a", 5);
            for object in heap.objects().step_by(heap.facts.objects.div_ceil(12)) {
                render(&Inspection::of(&heap, object, 0..5));
                render(&Paths::to(&heap, &object.0.to_string(), 2)?);
            }
            Ok(())
        });
    });
});
