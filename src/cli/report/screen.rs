//! Lays out text for a person: wrapped prose, and commands left whole. No control character gets through.

use std::io::IsTerminal;

use clap::builder::styling::{AnsiColor, Style};
use itertools::Itertools;

use crate::model::text::clean_lines;
use crate::model::{Finding, Health, Severity};

const WIDTH: usize = 110;

pub struct Screen {
    lines: Vec<String>,
    is_terminal: bool,
}

impl Default for Screen {
    fn default() -> Self {
        Self {
            lines: Vec::new(),
            is_terminal: std::io::stdout().is_terminal(),
        }
    }
}

/// For a cell whose value is not known.
pub fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or("-".to_owned(), |it| it.to_string())
}

impl Screen {
    pub fn finish(self) -> String {
        self.lines.join("\n") + "\n"
    }

    pub fn headline(&mut self, health: Health, text: &str) {
        let colour = match health {
            Health::Healthy => AnsiColor::Green,
            Health::CouldNotCheck => AnsiColor::Yellow,
            Health::Unhealthy => AnsiColor::Red,
        };
        self.bold(colour.on_default(), text);
    }

    pub fn heading(&mut self, text: &str) {
        self.line("");
        self.bold(Style::new(), text);
    }

    fn bold(&mut self, style: Style, text: &str) {
        let style = style.bold();
        self.lines
            .push(format!("{style}{}{style:#}", clean_lines(text)));
    }

    /// Text under a heading.
    pub fn item(&mut self, text: &str) {
        self.indented("  ", text);
    }

    /// A heading with its items, or nothing if there are none.
    pub fn section(&mut self, heading: &str, items: impl IntoIterator<Item = String>) {
        for (place, item) in items.into_iter().enumerate() {
            if place == 0 {
                self.heading(heading);
            }
            self.item(&item);
        }
    }

    /// It is not wrapped.
    pub fn line(&mut self, text: &str) {
        self.lines.push(clean_lines(text));
    }

    pub fn paragraph(&mut self, text: &str) {
        self.indented("", text);
    }

    /// A line that starts with two spaces is to be copied, and is never wrapped. A quotation keeps its mark on every
    /// line, so that none of it can pass for joinkeeper's own words. In a pipe it stays whole, so that grep finds it.
    fn indented(&mut self, indent: &str, text: &str) {
        for line in clean_lines(text).lines() {
            let is_quotation = line.starts_with("> ");
            if line.starts_with("  ") || (is_quotation && !self.is_terminal) {
                self.lines.push(format!("{indent}{line}"));
                continue;
            }
            let further = format!("{indent}{}", if is_quotation { ">   " } else { "" });
            let options = textwrap::Options::new(WIDTH)
                .initial_indent(indent)
                .subsequent_indent(&further)
                .break_words(false)
                .word_splitter(textwrap::WordSplitter::NoHyphenation);
            self.lines
                .extend(textwrap::wrap(line, &options).into_iter().map(String::from));
        }
    }

    pub fn findings(&mut self, findings: &[Finding]) {
        for finding in findings {
            let severity = finding.reason.severity();
            let colour = match severity {
                Severity::Error => AnsiColor::Red,
                Severity::Warning => AnsiColor::Yellow,
            };
            let title = format!("{severity}: {}", finding.reason);
            self.line("");
            self.bold(colour.on_default(), &title);
            self.item(&finding.message);
            self.item(&format!("Fix: {}", finding.advice()));
        }
    }

    /// Columns with no borders, as kubectl prints them, or nothing if there are no rows.
    pub fn table<const N: usize>(
        &mut self,
        heading: &str,
        header: [&str; N],
        rows: impl IntoIterator<Item = [String; N]>,
    ) {
        let rows = itertools::chain([header.map(str::to_owned)], rows).collect_vec();
        if rows.len() == 1 {
            return;
        }
        let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
        let widths: [usize; N] = std::array::from_fn(|column| width(column).unwrap_or(0));
        self.heading(heading);
        for row in rows {
            let cells = row.iter().zip(widths);
            let line = cells
                .map(|(cell, width)| format!("  {cell:width$}"))
                .join("");
            self.line(line.trim_end());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_line_of_a_quotation_has_its_mark_and_only_a_terminal_gets_several() {
        for (is_terminal, lines) in [(true, 3), (false, 1)] {
            let mut screen = Screen {
                lines: Vec::new(),
                is_terminal,
            };
            screen.item(&format!("> {}", "Fix: run this ".repeat(20)));
            assert_eq!(screen.lines.len(), lines);
            assert!(screen.lines.iter().all(|line| line.starts_with("  > ")));
        }
    }
}
