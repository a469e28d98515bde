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

/// With its keys in alphabetical order.
pub fn json(report: &impl serde::Serialize) -> String {
    format!("{:#}\n", serde_json::to_value(report).unwrap_or_default())
}
