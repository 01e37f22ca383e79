//! What the analyzer's fuzz targets share.

use std::path::Path;

use rjvm_analyze::report::View;
use rjvm_analyze::report::document::Document;

/// Lends `bytes` as a file, alone in a folder that then goes.
pub fn with_file(bytes: &[u8], read: impl FnOnce(&Path)) {
    let folder = tempfile::tempdir().expect("a temporary folder");
    let file = folder.path().join("input");
    std::fs::write(&file, bytes).expect("room for the input");
    read(&file);
}

/// Renders a result in every format.
pub fn render(view: &impl View) {
    let mut document = Document::default();
    view.show(&mut document);
    let _ = (document.text(), document.markdown(), document.html());
    serde_json::to_string(view).expect("every result has its JSON");
}
