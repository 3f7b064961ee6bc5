//! An error's hints in the syntax of Python and of Spark.

use shardmill::hint::{Hint, HintSyntax, HintValue};
use shardmill::rows::ReadOptions;

/// Keyword arguments: `header=True`.
pub struct PythonSyntax;

impl HintSyntax for PythonSyntax {
    fn format_option(&self, Hint { option, value, .. }: &Hint) -> Option<String> {
        Some(match value {
            None => option.clone(),
            Some(HintValue::Bool(true)) => format!("{option}=True"),
            Some(HintValue::Bool(false)) => format!("{option}=False"),
            Some(value) => format!("{option}={value}"),
        })
    }
}

/// The options of Spark's data source, which are all text: `option("header", "true")`.
pub struct SparkSyntax;

impl HintSyntax for SparkSyntax {
    fn verb(&self) -> &str {
        "add"
    }

    fn format_option(&self, Hint { option, value, .. }: &Hint) -> Option<String> {
        let value = value.as_ref().map_or("...".into(), |value| format!("{:?}", value.to_text()));
        let is_supported = ReadOptions::SPECS.iter().any(|spec| spec.name == option);
        is_supported.then(|| format!(".option({option:?}, {value})"))
    }
}
