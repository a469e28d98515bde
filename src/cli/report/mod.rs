//! What a command prints: text, JSON and the fleet's table. Results go to stdout, and logs to stderr.

pub mod conclusion;
pub mod fleet;
pub mod json;
mod screen;
pub mod status;
mod tokens;
pub mod why;

use std::io::{self, Write};

use super::exit::Fatal;
use crate::model::text::clean_lines;
pub use screen::Screen;

/// Colours are left out unless a terminal wants them. A closed pipe, as in `status | head`, is no error.
pub fn print(text: &str) -> Result<(), Fatal> {
    let mut stdout = anstream::stdout();
    match write!(stdout, "{text}").and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(Fatal::CouldNotCheck(
            format!("cannot write the output: {error}"),
        )),
        _ => Ok(()),
    }
}

/// With its keys in alphabetical order. JSON escapes only some of the characters that a terminal would act on.
pub fn json(report: &impl serde::Serialize) -> String {
    let report = serde_json::to_value(report).unwrap_or_default();
    clean_lines(&format!("{report:#}\n"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_stored_text_reaches_a_terminal_with_its_control_characters() {
        let stored = "a\u{9b}2J\u{202e}b";
        let mut screen = Screen::default();
        screen.line(stored);
        screen.section(stored, [stored.to_owned()]);
        assert_eq!(screen.finish().matches("a2Jb").count(), 3);
        assert_eq!(json(&stored), "\"a2Jb\"\n");
    }
}
