//! What a diagnostic command takes. One description serves parsing, `help` and the DiagnosticCommand MBean.

use std::fmt::Write;

/// The output, or why there is none.
pub type Outcome = Result<String, String>;

pub struct Command {
    pub name: &'static str,
    pub description: &'static str,
    pub impact: &'static str,
    pub audience: Audience,
    pub parameters: &'static [Parameter],
    pub run: fn(&Arguments) -> Outcome,
}

/// Who may run a command over JMX.
#[derive(Clone, Copy, PartialEq)]
pub enum Audience {
    Monitoring,
    Control,
    /// Nobody: it writes heap contents to a file, or opens a port.
    Local,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Type {
    Boolean,
    Integer,
    Text,
}

#[derive(Clone, Copy)]
pub struct Parameter {
    pub name: &'static str,
    pub kind: Type,
    pub description: &'static str,
    /// Otherwise it is known by its place.
    pub is_option: bool,
    pub is_mandatory: bool,
}

pub const fn option(name: &'static str, kind: Type, description: &'static str) -> Parameter {
    Parameter { name, kind, description, is_option: true, is_mandatory: false }
}

pub const fn argument(name: &'static str, description: &'static str) -> Parameter {
    Parameter { name, kind: Type::Text, description, is_option: false, is_mandatory: false }
}

pub const fn mandatory(name: &'static str, description: &'static str) -> Parameter {
    Parameter { is_mandatory: true, ..argument(name, description) }
}

impl Type {
    pub fn name(self) -> &'static str {
        match self {
            Type::Boolean => "BOOLEAN",
            Type::Integer => "INT",
            Type::Text => "STRING",
        }
    }
}

/// The parameters that were given, with their values.
pub struct Arguments(pub Vec<(&'static str, String)>);

impl Arguments {
    pub fn text(&self, name: &str) -> Option<&str> {
        self.0.iter().rfind(|given| given.0 == name).map(|given| &*given.1)
    }

    pub fn is_on(&self, name: &str) -> bool {
        self.text(name).is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    pub fn integer(&self, name: &str) -> Option<i64> {
        self.text(name)?.parse().ok()
    }

    /// A file's name, with the process id for `%p`.
    pub fn path(&self, name: &str) -> Option<String> {
        self.text(name).map(crate::base::machine::with_process_id)
    }
}

/// Quotes keep the spaces in a word.
pub fn words(line: &str) -> Vec<String> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<String>, None);
    for letter in line.chars() {
        match (letter, quote) {
            (' ', None) => words.extend(word.take()),
            ('"' | '\'', None) => quote = Some(letter),
            _ if quote == Some(letter) => quote = None,
            _ => word.get_or_insert_default().push(letter),
        }
    }
    words.into_iter().chain(word).collect()
}

impl Command {
    pub fn parse(&self, words: &[String]) -> Result<Arguments, String> {
        let mut given: Vec<(&str, String)> = Vec::new();
        for word in words {
            let (key, value) = word.split_once('=').map_or((&**word, None), |(key, value)| (key, Some(value)));
            let named = self.parameters.iter().find(|it| it.name == key && (it.is_option || value.is_some()));
            let is_free = |it: &&Parameter| !it.is_option && given.iter().all(|(name, _)| *name != it.name);
            given.push(match (named, self.parameters.iter().find(is_free)) {
                (Some(parameter), _) => (parameter.name, parameter.check(value)?),
                (None, Some(next)) if !word.starts_with('-') || word.parse::<f64>().is_ok() => {
                    (next.name, word.clone())
                }
                _ => return Err(format!("Unknown argument '{key}' in diagnostic command.")),
            });
        }
        let arguments = Arguments(given);
        match self.parameters.iter().find(|it| it.is_mandatory && arguments.text(it.name).is_none()) {
            Some(missing) => Err(format!("The argument '{}' is mandatory.", missing.name)),
            None => Ok(arguments),
        }
    }

    pub fn help(&self) -> String {
        let (options, arguments): (Vec<&Parameter>, Vec<_>) = self.parameters.iter().partition(|it| it.is_option);
        let mut text = format!("{}\n{}\n\nImpact: {}\n\nSyntax : {0}", self.name, self.description, self.impact);
        if !options.is_empty() {
            text += " [options]";
        }
        for Parameter { name, is_mandatory, .. } in &arguments {
            _ = if *is_mandatory { write!(text, " <{name}>") } else { write!(text, " [<{name}>]") };
        }
        for (title, parameters) in [("Arguments:", arguments), ("Options, as <key> or <key>=<value>:", options)] {
            if !parameters.is_empty() {
                _ = write!(text, "\n\n{title}");
            }
            for parameter in parameters {
                _ = write!(text, "\n\t{} : {} ({})", parameter.name, parameter.description, parameter.kind.name());
            }
        }
        text + "\n"
    }
}

impl Parameter {
    fn check(&self, value: Option<&str>) -> Result<String, String> {
        let value = value.unwrap_or(if self.kind == Type::Boolean { "true" } else { "" });
        let problem = match self.kind {
            Type::Boolean if value.to_ascii_lowercase().parse::<bool>().is_err() => "Boolean",
            Type::Integer if value.parse::<i64>().is_err() => "Integer",
            _ => return Ok(value.into()),
        };
        Err(format!("{problem} parsing error in command argument '{}'. Could not parse: {value}.", self.name))
    }
}
