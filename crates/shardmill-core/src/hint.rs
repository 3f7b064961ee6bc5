//! Advice that an error gives about options.
//!
//! A [`Hint`] holds an option's name and value, not text, so that each interface can show it in its
//! own syntax: `header=True` in Python, `--header` in the command.

use std::fmt;

use serde::{Deserialize, Serialize};

/// An option that would resolve an error. The hints of one error are alternatives.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Hint {
    /// The option's name in Rust and Python, such as `skip_lines`.
    pub option: String,
    /// `None` if only the caller knows the value.
    pub value: Option<HintValue>,
    /// A clause that follows the option, such as "to skip such lines". It may be empty.
    pub explanation: String,
}

impl Hint {
    /// Advises `option` with a value that the caller must choose.
    pub fn new(option: &str) -> Self {
        Self { option: option.into(), value: None, explanation: String::new() }
    }

    /// Advises setting `option` to `value`.
    pub fn set(option: &str, value: impl Into<HintValue>) -> Self {
        Self { value: Some(value.into()), ..Self::new(option) }
    }

    /// Adds a clause that says when or why, such as "if it is a table".
    #[must_use]
    pub fn explain(self, explanation: impl Into<String>) -> Self {
        Self { explanation: explanation.into(), ..self }
    }
}

/// The value that a [`Hint`] advises.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum HintValue {
    /// A switch.
    Bool(bool),
    /// A count or an index.
    Integer(i64),
    /// A name or a keyword.
    Text(String),
    /// Several values, such as columns.
    List(Vec<HintValue>),
}

impl HintValue {
    /// The value as a command-line flag or a Spark option takes it: lists are comma-separated.
    pub fn to_text(&self) -> String {
        match self {
            Self::Text(text) => text.clone(),
            Self::List(values) => Vec::from_iter(values.iter().map(Self::to_text)).join(","),
            value => value.to_string(),
        }
    }
}

impl From<bool> for HintValue {
    fn from(value: bool) -> Self {
        Self::Bool(value)
    }
}

impl From<i64> for HintValue {
    fn from(value: i64) -> Self {
        Self::Integer(value)
    }
}

impl From<&str> for HintValue {
    fn from(value: &str) -> Self {
        Self::Text(value.into())
    }
}

impl From<Vec<HintValue>> for HintValue {
    fn from(values: Vec<HintValue>) -> Self {
        Self::List(values)
    }
}

/// Formats the value as a Rust literal.
impl fmt::Display for HintValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool(value) => write!(f, "{value}"),
            Self::Integer(value) => write!(f, "{value}"),
            Self::Text(value) => write!(f, "{value:?}"),
            Self::List(values) => {
                write!(f, "[{}]", Vec::from_iter(values.iter().map(Self::to_string)).join(", "))
            }
        }
    }
}

/// How one interface spells options.
pub trait HintSyntax {
    /// The verb that introduces the advice.
    fn verb(&self) -> &str {
        "pass"
    }

    /// Formats the option and its value. `None` omits a hint that the interface cannot follow.
    fn format_option(&self, hint: &Hint) -> Option<String>;
}

/// Fields of an options struct: `set header = true`. An error's `Display` uses this syntax.
#[derive(Clone, Copy, Debug)]
pub struct RustSyntax;

impl HintSyntax for RustSyntax {
    fn verb(&self) -> &str {
        "set"
    }

    fn format_option(&self, Hint { option, value, .. }: &Hint) -> Option<String> {
        Some(value.as_ref().map_or_else(|| option.clone(), |value| format!("{option} = {value}")))
    }
}

/// The text that follows an error's message: empty, or `; pass a, or b`.
pub fn render_hints(hints: &[Hint], syntax: &dyn HintSyntax) -> String {
    let mut text = String::new();
    let mut separator = format!("; {} ", syntax.verb());
    for hint in hints {
        let Some(option) = syntax.format_option(hint) else { continue };
        text += &format!("{separator}{option}");
        separator = " or ".into();
        if !hint.explanation.is_empty() {
            text += &format!(" {}", hint.explanation);
            separator = ", or ".into();
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn alternatives_are_joined_with_their_explanations() {
        let columns = vec!["a".into(), HintValue::Integer(3)];
        let hints = [
            Hint::set("drop_columns", columns).explain("to exclude them"),
            Hint::set("header", false),
            Hint::new("skip_lines"),
        ];
        assert_eq!(
            render_hints(&hints, &RustSyntax),
            r#"; set drop_columns = ["a", 3] to exclude them, or header = false or skip_lines"#
        );
        assert_eq!(render_hints(&[], &RustSyntax), "");
    }
}
