//! A page's address under the token: its view, and its parameters.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Context, Result};

/// A parameter with a dot in its name, as in `entries.sort`, belongs to the table that is named before the dot.
#[derive(Clone)]
pub struct Address {
    pub view: String,
    pub parameters: BTreeMap<String, String>,
}

impl Address {
    pub fn to(view: &str) -> Self {
        Self { view: view.into(), parameters: BTreeMap::new() }
    }

    pub fn parse(view: &str, query: &str) -> Self {
        let pairs = form_urlencoded::parse(query.as_bytes()).into_owned();
        Self { view: view.into(), parameters: pairs.filter(|(_, value)| !value.is_empty()).collect() }
    }

    pub fn with(mut self, name: &str, value: impl ToString) -> Self {
        self.parameters.insert(name.into(), value.to_string());
        self
    }

    pub fn without(mut self, name: &str) -> Self {
        self.parameters.remove(name);
        self
    }

    /// The same page, with each table as it is at first.
    pub fn without_tables(&self) -> Self {
        let mut plain = self.clone();
        plain.parameters.retain(|name, _| !name.contains('.'));
        plain
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.parameters.get(name).map(String::as_str)
    }

    pub fn require(&self, name: &str) -> Result<&str> {
        self.get(name).with_context(|| format!("the address lacks its `{name}`"))
    }

    pub fn number(&self, name: &str) -> Option<usize> {
        self.get(name)?.trim().parse().ok()
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // A view comes from a request too. Once encoded, it can't pass for a scheme or a host.
        form_urlencoded::byte_serialize(self.view.as_bytes()).try_for_each(|piece| f.write_str(piece))?;
        if self.parameters.is_empty() {
            return Ok(());
        }
        write!(f, "?{}", form_urlencoded::Serializer::new(String::new()).extend_pairs(&self.parameters).finish())
    }
}
