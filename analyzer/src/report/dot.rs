//! Root paths as one Graphviz graph, in which paths that start alike share their nodes.

use petgraph::dot::Dot;
use petgraph::graph::DiGraph;
use rustc_hash::FxHashMap;

use super::document::visible;
use crate::analysis::paths::Paths;

pub fn paths(paths: &Paths) -> String {
    let (mut graph, mut nodes) = (DiGraph::<String, String>::new(), FxHashMap::default());
    for path in paths.paths.iter().map(|counted| &counted.path) {
        let root = super::views::root_in_words(path);
        let mut above = *nodes.entry(root.clone()).or_insert_with(|| graph.add_node(visible(&root)));
        for step in &path.steps {
            let label =
                format!("{}\n{}", visible(&super::views::class_in_words(&step.class, step.is_class)), step.address);
            let node = *nodes.entry(step.address.clone()).or_insert_with(|| graph.add_node(label));
            graph.update_edge(above, node, visible(&step.reference()));
            above = node;
        }
    }
    Dot::with_attr_getters(&graph, &[], &|_, _| String::new(), &|_, _| "shape = box".into()).to_string()
}
