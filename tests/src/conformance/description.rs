//! The tags of a test's leading comment, which say how to build it and run it.

use super::requirement;

/// Tags that only inform.
const REMARKS: [&str; 5] = ["test", "bug", "summary", "author", "comment"];
/// Tests with these keys need a screen or a printer, or are made to take long.
const EXCLUDED_KEYS: [&str; 3] = ["headful", "printer", "stress"];

/// What calls a test's class.
#[derive(Clone, Copy, PartialEq)]
pub enum Harness {
    Main,
    TestNg,
    JUnit,
    /// The "class" is a script beside the test.
    Shell,
}

pub struct Run {
    pub harness: Harness,
    pub options: Vec<String>,
    pub class: String,
    pub arguments: Vec<String>,
}

pub enum Step {
    /// The name of a class, or of a package with `.*`.
    Build(String),
    /// javac's arguments, with files named from the test's folder.
    Compile(Vec<String>),
}

#[derive(Default)]
pub struct Description {
    pub libraries: Vec<String>,
    /// Each is a module, or `module/package` with an optional `:open` or `:+open`.
    modules: Vec<String>,
    pub uses_preview: bool,
    pub steps: Vec<Step>,
    pub runs: Vec<Run>,
}

/// A script's comments, as those of a Java file.
pub fn as_java_comments(script: &str) -> String {
    let comments: Vec<_> = script.lines().map(|line| line.strip_prefix('#').unwrap_or("*/ /*")).collect();
    format!("/*{}*/", comments.join("\n"))
}

/// The text of each comment from its `@test` on.
pub fn headers(text: &str) -> impl Iterator<Item = &str> {
    let comments = text.split("/*").skip(1).filter_map(|rest| Some(rest.split_once("*/")?.0));
    comments.filter_map(|comment| {
        let header = &comment[comment.find("@test")?..];
        header["@test".len()..].chars().next().is_none_or(char::is_whitespace).then_some(header)
    })
}

/// Each tag's name and words.
fn tags(header: &str) -> Vec<(&str, Vec<&str>)> {
    let mut tags: Vec<(&str, Vec<&str>)> = Vec::new();
    for word in header.lines().flat_map(|line| line.trim_start().trim_start_matches('*').split_whitespace()) {
        match (word.strip_prefix('@'), tags.last_mut()) {
            (Some(name), _) => tags.push((name, Vec::new())),
            (None, Some((_, words))) => words.push(word),
            (None, None) => {}
        }
    }
    tags
}

/// Quotes join words.
fn owned(words: &[&str]) -> Vec<String> {
    let (mut joined, mut open_quote) = (Vec::<String>::new(), None);
    for word in words {
        match joined.last_mut() {
            Some(last) if open_quote.is_some() => last.push(' '),
            _ => joined.push(String::new()),
        }
        for letter in word.chars() {
            match open_quote {
                None if "'\"".contains(letter) => open_quote = Some(letter),
                Some(quote) if quote == letter => open_quote = None,
                _ => joined.last_mut().expect("a word").push(letter),
            }
        }
    }
    joined
}

impl Description {
    /// `None` if the test is not for this VM, or needs what only jtreg has.
    pub fn parse(header: &str, file_name: &str) -> Option<Description> {
        let mut this = Description::default();
        for (name, words) in tags(header) {
            match name {
                "library" => this.libraries.extend(owned(&words)),
                "modules" => this.modules.extend(owned(&words)),
                "enablePreview" => this.uses_preview = true,
                "requires" if requirement::holds(&words.join(" ")) => {}
                "key" if !words.iter().any(|key| EXCLUDED_KEYS.contains(key)) => {}
                "run" => this.add_action(words.first()?, &words[1..])?,
                _ if REMARKS.contains(&name) => {}
                _ => this.add_action(name, &words)?,
            }
        }
        if this.runs.is_empty() && this.steps.is_empty() {
            match file_name.strip_suffix(".java") {
                Some(class) => this.add_action("main", &[class])?,
                None => this.add_action("shell", &[file_name])?,
            }
        }
        (!this.runs.is_empty()).then_some(this)
    }

    fn add_action(&mut self, action: &str, words: &[&str]) -> Option<()> {
        let mut parts = action.split('/');
        let name = parts.next()?;
        if !parts.all(|mode| mode == "othervm" || mode.starts_with("timeout=")) {
            return None;
        }
        match name {
            "build" => self.steps.extend(owned(words).into_iter().map(Step::Build)),
            "compile" => self.steps.push(Step::Compile(owned(words))),
            "clean" => {}
            "main" | "driver" => self.add_run(Harness::Main, words)?,
            "testng" => self.add_run(Harness::TestNg, words)?,
            "junit" => self.add_run(Harness::JUnit, words)?,
            "shell" => self.add_run(Harness::Shell, words)?,
            _ => return None,
        }
        Some(())
    }

    fn add_run(&mut self, harness: Harness, words: &[&str]) -> Option<()> {
        let takes_value = |option: &str| {
            let is_module_option = option.starts_with("--add-") || option.contains("-module");
            matches!(option, "-cp" | "-classpath") || (is_module_option && !option.contains('='))
        };
        let mut count = 0;
        while words.get(count)?.starts_with('-') {
            count += if takes_value(words[count]) { 2 } else { 1 };
        }
        let class = words[count].to_owned();
        if harness != Harness::Shell {
            self.steps.push(Step::Build(class.clone()));
        }
        self.runs.push(Run { harness, options: owned(&words[..count]), class, arguments: owned(&words[count + 1..]) });
        Some(())
    }

    /// What gives the test the modules that it names, for javac or for `java`.
    pub fn module_options(&self, is_for_javac: bool) -> Vec<String> {
        let mut options = Vec::new();
        for entry in &self.modules {
            let (name, access) = entry.split_once(':').unwrap_or((entry, ""));
            if name.starts_with("jdk.incubator.") {
                options.push(format!("--add-modules={}", name.split('/').next().unwrap_or(name)));
            }
            if name.contains('/') && access != "open" {
                options.push(format!("--add-exports={name}=ALL-UNNAMED"));
            }
            if access.ends_with("open") && !is_for_javac {
                options.push(format!("--add-opens={name}=ALL-UNNAMED"));
            }
        }
        options
    }
}
