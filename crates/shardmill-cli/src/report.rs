//! Prints one description as JSON or as aligned text, so that the two cannot disagree.

use serde_json::Value;

use shardmill::Result;

use crate::terminal;

/// Prints an object. As text, a list of objects becomes a table and nulls are omitted.
pub fn print(report: &Value, json: bool) -> Result<()> {
    terminal::print_result(&if json {
        format_json(report)
    } else {
        format_lines(report).join("\n")
    })
}

/// Also escapes DEL and the C1 control characters, which JSON allows but terminals interpret.
fn format_json(report: &Value) -> String {
    let escape = |character: char| match character {
        '\u{7f}'..='\u{9f}' => format!("\\u{:04x}", u32::from(character)),
        _ => character.into(),
    };
    format!("{report:#}").chars().map(escape).collect()
}

fn format_lines(report: &Value) -> Vec<String> {
    let fields = report.as_object().into_iter().flatten().filter(|(_, value)| !is_absent(value));
    let fields: Vec<_> = fields.map(|(key, value)| (escape_controls(key), value)).collect();
    let width = fields.iter().map(|(key, _)| key.chars().count()).max().unwrap_or(0);
    let mut text = Vec::new();
    for (key, value) in fields {
        let block = match value {
            Value::Object(_) => format_lines(value),
            Value::Array(rows) if rows.iter().all(Value::is_object) => format_table(rows),
            _ => {
                text.push(format!("{key:width$}  {}", format_value(value)));
                continue;
            }
        };
        text.push(key);
        text.extend(block.iter().map(|line| format!("  {line}")));
    }
    text
}

fn format_table(rows: &[Value]) -> Vec<String> {
    let mut text = vec![String::new(); rows.len() + 1];
    for key in rows[0].as_object().into_iter().flat_map(|first| first.keys()) {
        let entries = rows.iter().map(|row| format_value(&row[key]));
        let column: Vec<_> = [escape_controls(key)].into_iter().chain(entries).collect();
        let width = column.iter().map(|text| text.chars().count()).max().unwrap_or(0);
        let is_numeric = rows[0][key].is_number();
        for (line, entry) in text.iter_mut().zip(column) {
            *line += &if is_numeric {
                format!("{entry:>width$}  ")
            } else {
                format!("{entry:width$}  ")
            };
        }
    }
    text.iter().map(|line| line.trim_end().to_owned()).collect()
}

fn format_value(value: &Value) -> String {
    let join = |entries: Vec<String>| entries.join(", ");
    match value {
        Value::Null => "-".into(),
        Value::Bool(flag) => if *flag { "yes" } else { "no" }.into(),
        Value::Number(number) => number.to_string(),
        Value::String(text) => escape_controls(text),
        Value::Array(items) => join(items.iter().map(format_value).collect()),
        Value::Object(fields) => join(
            fields
                .iter()
                .map(|(key, value)| format!("{}: {}", escape_controls(key), format_value(value)))
                .collect(),
        ),
    }
}

fn is_absent(value: &Value) -> bool {
    value.is_null()
        || value.as_array().is_some_and(Vec::is_empty)
        || value.as_object().is_some_and(|fields| fields.is_empty())
}

/// Names come from files, and must not reach the terminal as escapes.
fn escape_controls(text: &str) -> String {
    if text.contains(char::is_control) { format!("{text:?}") } else { text.to_owned() }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn lists_of_objects_become_tables() {
        let types = json!([{"name": "a\x1b", "count": 5}, {"name": "b", "count": 1234567}]);
        let report = json!({"kind": "graph", "labels": null, "types": types});
        let expected = [
            "kind   graph",
            "types",
            "  name         count",
            "  \"a\\u{1b}\"        5",
            "  b          1234567",
        ];
        assert_eq!(format_lines(&report), expected);
    }
}
