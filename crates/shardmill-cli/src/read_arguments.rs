//! Flags that are generated from the declaration of the read options.

use clap::error::ErrorKind;
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};
use shardmill::rows::ReadOptions;
use shardmill::rows::options::{OptionKind, OptionSpec, OptionValue};

/// The options whose `false` flag is not `--no-` and their name.
const NEGATED_FLAGS: [(&str, &str); 2] =
    [("has_label", "no-label"), ("skip_empty_rows", "keep-empty-rows")];

/// Each option's flag is its name with dashes.
pub struct ReadArguments(pub ReadOptions);

fn get_negated_id(spec: &OptionSpec) -> String {
    format!("no_{}", spec.name)
}

fn create_arguments(spec: &OptionSpec) -> Vec<Arg> {
    let flag = spec.name.replace('_', "-");
    let help = Vec::from_iter(spec.help.split_whitespace()).join(" ");
    let argument = Arg::new(spec.name).long(&flag).help(help).help_heading("Reading rows");
    let argument = match spec.kind {
        OptionKind::Flag => {
            let custom = NEGATED_FLAGS.iter().find(|(name, _)| *name == spec.name);
            let negated = Arg::new(get_negated_id(spec))
                .long(custom.map_or(format!("no-{flag}"), |&(_, flag)| flag.into()))
                .help(format!("The opposite of --{flag}"))
                .help_heading("Reading rows")
                .conflicts_with(spec.name);
            return [argument, negated].map(|flag| flag.action(ArgAction::SetTrue)).into();
        }
        OptionKind::Count => argument.value_name("N"),
        OptionKind::Column => argument.value_name("COLUMN").allow_negative_numbers(true),
        OptionKind::Columns => {
            argument.value_name("COLUMNS").allow_negative_numbers(true).action(ArgAction::Append)
        }
        _ => argument.value_name(spec.name.to_uppercase()),
    };
    vec![argument]
}

/// `None` if the option was not passed.
fn get_value(spec: &OptionSpec, matches: &ArgMatches) -> Option<OptionValue> {
    if spec.kind == OptionKind::Flag {
        let is_set = matches.get_flag(spec.name);
        return (is_set || matches.get_flag(&get_negated_id(spec)))
            .then_some(OptionValue::Bool(is_set));
    }
    let occurrences = Vec::from_iter(matches.get_many::<String>(spec.name)?.map(String::as_str));
    Some(spec.parse_text(&occurrences.join(",")))
}

impl Args for ReadArguments {
    fn augment_args(command: Command) -> Command {
        command.args(ReadOptions::SPECS.iter().flat_map(create_arguments))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for ReadArguments {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut arguments = Self(ReadOptions::default());
        arguments.update_from_arg_matches(matches).map(|()| arguments)
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        for spec in ReadOptions::SPECS {
            if let Some(value) = get_value(spec, matches) {
                let outcome = self.0.set(spec.name, &value);
                outcome.map_err(|error| {
                    clap::Error::raw(ErrorKind::InvalidValue, format!("{error}\n"))
                })?;
            }
        }
        Ok(())
    }
}
