//! The expressions of `@requires`, with rjava's answers.

use std::iter::Peekable;
use std::vec::IntoIter;

/// Any other property, such as `vm.cds`, `vm.jvmti` or `vm.gc.G1`, is null or false.
const PROPERTIES: [(&str, &str); 18] = [
    ("os.family", "linux"),
    ("os.name", "Linux"),
    ("os.arch", "amd64"),
    ("os.simpleArch", "x64"),
    ("os.processors", "2"),
    // Tests that need more would crowd out those that run beside them.
    ("os.maxMemory", "3g"),
    ("sun.arch.data.model", "64"),
    ("vm.simpleArch", "x64"),
    ("vm.bits", "64"),
    ("vm.flavor", "server"),
    ("vm.compMode", "Xmixed"),
    ("vm.flagless", "true"),
    ("vm.compiler1.enabled", "true"),
    ("vm.compiler2.enabled", "true"),
    ("vm.continuations", "true"),
    ("vm.gc.Serial", "true"),
    ("vm.gc.Parallel", "true"),
    ("vm.opt.final.ClassUnloading", "true"),
];

/// From the loosest to the tightest.
const OPERATORS: [&[&str]; 3] = [&["|"], &["&"], &["==", "!=", "<", "<=", ">", ">="]];

type Tokens = Peekable<IntoIter<String>>;

/// False too if the expression has what is not understood here.
pub fn holds(text: &str) -> bool {
    let mut tokens = tokens(text).into_iter().peekable();
    expression(&mut tokens, 0).is_some_and(|value| value == "true") && tokens.next().is_none()
}

fn tokens(text: &str) -> Vec<String> {
    let is_in_word = |letter: char| letter.is_alphanumeric() || "._\"-".contains(letter);
    let mut tokens: Vec<String> = Vec::new();
    let mut previous = ' ';
    for letter in text.chars() {
        let continues = (is_in_word(letter) && is_in_word(previous)) || (letter == '=' && "=!<>~".contains(previous));
        match tokens.last_mut() {
            Some(last) if continues => last.push(letter),
            _ if letter == ' ' => {}
            _ => tokens.push(letter.into()),
        }
        previous = letter;
    }
    tokens
}

fn expression(tokens: &mut Tokens, level: usize) -> Option<String> {
    let Some(operators) = OPERATORS.get(level) else { return operand(tokens) };
    let mut left = expression(tokens, level + 1)?;
    while let Some(operator) = tokens.next_if(|token| operators.contains(&token.as_str())) {
        let right = expression(tokens, level + 1)?;
        let is_equal = || left == right || (left == "null" && right == "false");
        let answer = match operator.as_str() {
            "|" => left == "true" || right == "true",
            "&" => left == "true" && right == "true",
            "==" => is_equal(),
            "!=" => !is_equal(),
            "<" => number(&left) < number(&right),
            "<=" => number(&left) <= number(&right),
            ">" => number(&left) > number(&right),
            _ => number(&left) >= number(&right),
        };
        left = answer.to_string();
    }
    Some(left)
}

fn operand(tokens: &mut Tokens) -> Option<String> {
    let token = tokens.next()?;
    Some(match token.as_str() {
        "!" => (operand(tokens)? != "true").to_string(),
        "(" => {
            let value = expression(tokens, 0)?;
            tokens.next_if_eq(")")?;
            value
        }
        name if name.contains('.') && !name.starts_with('"') => {
            PROPERTIES.iter().find(|property| property.0 == name).map_or("null", |property| property.1).into()
        }
        literal => literal.trim_matches('"').into(),
    })
}

/// It may end in k, m or g.
fn number(text: &str) -> Option<u64> {
    let digits = text.trim_end_matches(char::is_alphabetic);
    let unit = ["", "k", "m", "g"].iter().position(|unit| text[digits.len()..].eq_ignore_ascii_case(unit))?;
    Some(digits.parse::<u64>().ok()? << (10 * unit))
}
