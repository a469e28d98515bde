//! Whole texts, kept in `tests/snapshots`. `UPDATE_SNAPSHOTS=1 cargo test` writes those that differ; read the diff.

use std::fs;

use regex_lite::{Captures, Regex};

/// What differs from run to run, and what stands for it.
const VARYING: [(&str, &str); 8] = [
    (r"\d{4}-\d\d-\d\dT[\d:]+Z", "<time>"),
    (r"127\.0\.0\.1:\d+", "<server>"),
    (r"\bzz[a-z0-9]{4}\b", "<id>"),
    (
        r"\bkarpenter-[a-z0-9]{6,10}-[a-z0-9]{5}\b",
        "<karpenter's pod>",
    ),
    (r"\bin (30d|29d23h)\b", "in 30d"),
    (r"(by joinkeeper) \d\S+", "$1 <version>"),
    (r"\b\d+s ago\b", "moments ago"),
    (r"\b(\d+h)\dm\b", "$1"),
];

pub fn compare(name: &str, text: &str) -> Result<(), String> {
    let path = harness::project(&format!("tests/snapshots/{name}.txt"));
    let (text, kept) = (
        normalised(text),
        fs::read_to_string(&path).unwrap_or_default(),
    );
    let (found, wanted) = (words(&text), words(&kept));
    if found.len() == wanted.len()
        && found
            .iter()
            .zip(&wanted)
            .all(|(found, wanted)| is_alike(found, wanted))
    {
        return Ok(());
    }
    if std::env::var_os("UPDATE_SNAPSHOTS").is_some() {
        return fs::write(&path, text).map_err(|error| error.to_string());
    }
    let only_in = |one: &str, other: &str, mark: char| {
        let lines = one
            .lines()
            .filter(|line| !other.lines().any(|it| it == *line));
        lines.fold(String::new(), |all, line| format!("{all}{mark} {line}\n"))
    };
    Err(format!(
        "{name}: the text differs from its snapshot, which UPDATE_SNAPSHOTS=1 rewrites\n{}{}",
        only_in(&kept, &text, '-'),
        only_in(&text, &kept, '+')
    ))
}

/// Ages keep their minutes and lose their seconds.
fn normalised(text: &str) -> String {
    let text = VARYING
        .iter()
        .fold(text.to_owned(), |text, (pattern, stand_in)| {
            Regex::new(pattern)
                .unwrap()
                .replace_all(&text, *stand_in)
                .into_owned()
        });
    let age = Regex::new(r"\b(\d+m)\d+s\b( ago)?(  )?").unwrap();
    let in_minutes = |found: &Captures| {
        let age = format!("{}{}", &found[1], found.get(2).map_or("", |it| it.as_str()));
        // A table's cell keeps its width.
        let width = found.get(3).map_or(0, |_| found[0].len());
        format!("{age:width$}")
    };
    age.replace_all(&text, in_minutes).trim_end().to_owned() + "\n"
}

/// On a busy machine, an age may have grown by a minute before it is printed.
fn is_alike(found: &str, wanted: &str) -> bool {
    let a_minute_older = || {
        let (minutes, rest) = wanted.split_once('m')?;
        Some(format!("{}m{rest}", minutes.parse::<u32>().ok()? + 1))
    };
    found == wanted || a_minute_older().as_deref() == Some(found)
}

/// The width of an age moves the places where lines are wrapped, so those do not count.
fn words(text: &str) -> Vec<&str> {
    text.split_whitespace().collect()
}
