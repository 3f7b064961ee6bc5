//! An error's hints as flags of the subcommand that is running.

use shardmill::hint::{Hint, HintSyntax, HintValue};

/// An option's flag is the argument whose id is the option's name, or `no_` and that name for the
/// value `false`. A hint for an option that the subcommand does not have is omitted.
pub struct FlagSyntax<'a>(pub &'a clap::Command);

impl HintSyntax for FlagSyntax<'_> {
    fn format_option(&self, Hint { option, value, .. }: &Hint) -> Option<String> {
        let is_negated = *value == Some(HintValue::Bool(false));
        let id = if is_negated { &format!("no_{option}") } else { option };
        let flag = self.0.get_arguments().find(|argument| argument.get_id() == id)?.get_long()?;
        Some(match value {
            None | Some(HintValue::Bool(_)) => format!("--{flag}"),
            Some(value) => format!("--{flag} {}", quote_for_shell(&value.to_text())),
        })
    }
}

fn quote_for_shell(text: &str) -> String {
    let is_literal = |character: char| character.is_alphanumeric() || "_-.,:/".contains(character);
    if !text.is_empty() && text.chars().all(is_literal) {
        return text.into();
    }
    format!("'{}'", text.replace('\'', r"'\''"))
}

#[cfg(test)]
mod tests {
    use clap::{Arg, Command};
    use shardmill::Error;

    use super::*;

    #[test]
    fn hints_become_the_flags_that_the_command_has() {
        let command = Command::new("convert")
            .arg(Arg::new("drop_columns").long("drop-columns"))
            .arg(Arg::new("no_header").long("no-header"));
        let columns = vec!["owner's name".into(), HintValue::Integer(3)];
        let error = Error::data(r#"found "header=True""#).with_hints([
            Hint::new("like"),
            Hint::set("drop_columns", columns).explain("to exclude them"),
            Hint::set("header", false),
        ]);
        assert_eq!(
            error.render(&FlagSyntax(&command)),
            r#"found "header=True"; pass --drop-columns 'owner'\''s name,3' to exclude them, or --no-header"#
        );
    }
}
