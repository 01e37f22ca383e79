//! What a redacted dump carries in place of values: the few conclusions that the report draws from them.

use std::collections::BTreeMap;
use std::sync::Mutex;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Heap;

/// Answers, by their questions.
type Answers = BTreeMap<String, serde_json::Value>;

#[derive(Default)]
pub struct Notes {
    /// Of a redacted dump.
    carried: Option<Answers>,
    /// While notes are being taken.
    taken: Mutex<Option<Answers>>,
}

impl Notes {
    pub(super) fn new(carried: Option<&str>) -> Self {
        Self { carried: carried.map(|text| serde_json::from_str(text).unwrap_or_default()), ..Self::default() }
    }
}

impl Heap {
    /// Whether `redact` wrote the dump, so that its values are blank and its order is random.
    pub fn is_redacted(&self) -> bool {
        self.notes.carried.is_some()
    }

    /// A conclusion from values. A redacted dump gives the one that it carries for `question`, if any.
    ///
    /// Whatever passes through here goes into redacted files, so it must be something that reports show by default.
    pub fn concluded<T: Serialize + DeserializeOwned>(
        &self,
        question: impl Fn() -> String,
        conclude: impl FnOnce() -> Option<T>,
    ) -> Option<T> {
        let answer = match &self.notes.carried {
            Some(carried) => serde_json::from_value(carried.get(&question())?.clone()).ok()?,
            None => conclude()?,
        };
        if let Some(taken) = self.notes.taken.lock().unwrap().as_mut() {
            taken.insert(question(), serde_json::to_value(&answer).unwrap_or_default());
        }
        Some(answer)
    }

    /// The conclusions that `analyze` draws from values, as JSON.
    pub fn take_notes(&self, analyze: impl FnOnce()) -> String {
        *self.notes.taken.lock().unwrap() = Some(Answers::new());
        analyze();
        let taken = self.notes.taken.lock().unwrap().take().unwrap_or_default();
        serde_json::Value::from_iter(taken).to_string()
    }
}
