//! Completions for `kubectl joinkeeper`. kubectl asks a program named `kubectl_complete-joinkeeper`, which is this one.

use itertools::Itertools;
use strum::VariantNames;

use super::args::Args;
use super::flags::is_called;
use crate::model::Kind;

/// Tells the shell not to offer files, and the same with no space after the word.
const NO_FILES: u8 = 4;
const NO_SPACE: u8 = 6;

/// `None` unless this program was called by that name. The last argument is the word so far.
pub fn completions() -> Option<String> {
    if !is_called("kubectl_complete-joinkeeper") {
        return None;
    }
    let mut words = std::env::args_os()
        .skip(1)
        .map(|word| word.to_string_lossy().into_owned())
        .collect_vec();
    let begun = words.pop().unwrap_or_default();
    let root = Args::definition();
    let (choices, directive) = match words.iter().find_map(|word| root.find_subcommand(word)) {
        None => (
            root.get_subcommands()
                .map(|it| it.get_name().to_owned())
                .collect(),
            NO_FILES,
        ),
        Some(command) if command.get_name() == "why" && !begun.starts_with('-') => (
            Kind::VARIANTS
                .iter()
                .map(|kind| format!("{kind}/"))
                .collect(),
            NO_SPACE,
        ),
        Some(command) => {
            let shown = command.get_arguments().filter(|flag| !flag.is_hide_set());
            (
                shown
                    .filter_map(|flag| Some(format!("--{}", flag.get_long()?)))
                    .collect_vec(),
                NO_FILES,
            )
        }
    };
    let mut lines = choices
        .into_iter()
        .filter(|choice| choice.starts_with(&begun))
        .chain([format!(":{directive}\n")]);
    Some(lines.join("\n"))
}
