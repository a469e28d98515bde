//! Makes text from outside safe to show in a log, an Event or a terminal.

use std::fmt::Display;
use std::sync::LazyLock;

use itertools::Itertools;
use regex_lite::{Captures, Match, Regex};

/// The most characters kept of any one text from outside.
pub const LONGEST: usize = 300;
pub const REDACTED: &str = "[redacted]";

static CREDENTIAL: LazyLock<Regex> = LazyLock::new(|| {
    let token = r"[a-z0-9]{6}\.(?<secret>[a-z0-9]{16})";
    let named_half = r"token-secret\W+[\w+/=]{16,}";
    let either_in_base64 = r"[A-Za-z0-9+/]{31}=|[A-Za-z0-9+/]{22}==";
    let web_token = r"eyJ[\w-]{8,}[\w.-]*";
    pattern(&[token, named_half, either_in_base64, web_token].join("|"))
});

pub fn pattern(constant: &str) -> Regex {
    Regex::new(constant).expect("the pattern is a constant")
}

/// One line of bounded length, with no control characters and nothing shaped like a credential.
pub fn clean(text: &str) -> String {
    clean_within(text, LONGEST)
}

pub fn clean_within(text: &str, longest: usize) -> String {
    // Hidden characters go first and the cut comes last, so that neither can split a token.
    cut(&redact(&one_line(text, longest * 8)), longest)
}

/// Without the characters that a terminal would act on. Lines and their indents stay.
pub fn clean_lines(text: &str) -> String {
    text.replace(|c| c != '\n' && is_hidden(c), "")
}

/// At most about `longest` bytes, in whole words. The middle goes, since the end of a sentence often has its point.
pub fn abridged(text: &str, longest: usize) -> String {
    if text.len() <= longest {
        return text.to_owned();
    }
    let start = &text[..text.floor_char_boundary(longest * 2 / 3)];
    let end = &text[text.ceil_char_boundary(text.len() - longest / 3)..];
    // Half a token would not be recognised, and so not be redacted.
    let is_in_a_word = |c: char| c.is_ascii_alphanumeric() || "._-+/=".contains(c);
    let start = start.trim_end_matches(is_in_a_word);
    let end = end.trim_start_matches(is_in_a_word);
    format!("{} ... {}", start.trim_end(), end.trim_start())
}

/// Like [`clean`], for the name of a node, a context or a file. A name is compared and typed again, so no part of it
/// is redacted, unless that is all of it.
pub fn clean_name(name: &str) -> String {
    let name = one_line(name, LONGEST * 8);
    if is_credential(&name) {
        REDACTED.to_owned()
    } else {
        cut(&name, LONGEST)
    }
}

/// A label's key or value, where a tenant may have written any text. It can be shown outside quotation marks.
pub fn plain(label: &str) -> String {
    label.replace(
        |c: char| !c.is_ascii_alphanumeric() && !"-_./".contains(c),
        "?",
    )
}

/// Whether all of the text is shaped like a credential.
pub fn is_credential(text: &str) -> bool {
    CREDENTIAL
        .find(text)
        .is_some_and(|found| found.len() == text.len())
}

pub fn redact(text: &str) -> String {
    let replacement = |found: &Captures| match (found.get(0), found.name("secret")) {
        (Some(token), Some(secret)) if is_part_of_a_name(text, token, secret.as_str()) => {
            token.as_str().to_owned()
        }
        _ => REDACTED.to_owned(),
    };
    CREDENTIAL.replace_all(text, replacement).into_owned()
}

/// `aks-payments.germanywestcentral` has a token's shape inside it. A real token may touch other letters too, as
/// after `%20`, but 199 of 200 have a digit in their secret half.
fn is_part_of_a_name(text: &str, token: Match, secret: &str) -> bool {
    let goes_on = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    let is_inside =
        text[..token.start()].ends_with(goes_on) || text[token.end()..].starts_with(goes_on);
    is_inside && !secret.contains(|c: char| c.is_ascii_digit())
}

fn one_line(text: &str, longest: usize) -> String {
    let visible: String = text
        .chars()
        .map(|c| if c.is_whitespace() { ' ' } else { c })
        .filter(|&c| !is_hidden(c))
        .take(longest)
        .collect();
    visible.trim().to_owned()
}

fn cut(text: &str, longest: usize) -> String {
    match text.char_indices().nth(longest) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}

/// Control characters, and those that reorder or hide their neighbours.
fn is_hidden(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{feff}')
}

/// The host of a URL, or of a bare `host:port`, in a form that can be compared.
pub fn host_of(endpoint: &str) -> Option<String> {
    let host = endpoint
        .parse::<http::Uri>()
        .ok()?
        .host()?
        .trim_end_matches('.')
        .to_ascii_lowercase();
    let plain = host
        .bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || b".-:[]".contains(&byte));
    (plain && !host.is_empty() && host.len() <= 253).then_some(host)
}

pub fn is_uuid(text: &str) -> bool {
    text.split('-').map(str::len).eq([8, 4, 4, 4, 12])
        && text.chars().all(|c| c == '-' || c.is_ascii_hexdigit())
}

/// The first `bytes` of the text's SHA-256, in hex.
pub fn checksum(text: &str, bytes: usize) -> String {
    let hash = ring::digest::digest(&ring::digest::SHA256, text.as_bytes());
    format!("{:02x}", hash.as_ref().iter().take(bytes).format(""))
}

/// One shell word.
pub fn quoted(word: &str) -> String {
    format!("'{}'", word.replace('\'', r"'\''"))
}

/// The value after its prefix, or nothing if there is no value.
pub fn prefixed(prefix: &str, value: Option<impl Display>) -> String {
    value.map_or(String::new(), |value| format!("{prefix}{value}"))
}

/// `1 pod` or `2 pods`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The first three names, and how many more there are.
pub fn a_few(names: impl IntoIterator<Item = impl Display>) -> String {
    let mut names = names.into_iter();
    let shown = names.by_ref().take(3).join(", ");
    match names.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// The first lines, and one that counts the rest. A last line that counted only one would save nothing.
pub fn at_most(most: usize, lines: impl IntoIterator<Item = String>, more: &str) -> Vec<String> {
    let mut lines = Vec::from_iter(lines);
    if lines.len() > most.saturating_add(1) {
        let rest = lines.drain(most..).count();
        lines.push(format!("and {rest} more{more}"));
    }
    lines
}

/// An error with its causes, each said once.
pub fn with_causes(error: &(dyn std::error::Error + 'static)) -> String {
    let mut text = error.to_string();
    let causes = std::iter::successors(error.source(), |error| error.source());
    for cause in causes.map(ToString::to_string) {
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::scene::seeded;

    proptest! {
            #![proptest_config(seeded())]

            #[test]
            fn a_host_is_the_same_however_its_endpoint_is_written(host in "[a-z0-9]{1,9}(\\.[a-z]{1,5}){1,3}", port in "(:443)?", junk in ".{0,30}") {
                for endpoint in [format!("https://{host}{port}"), format!("https://{}.{port}/", host.to_uppercase()), format!("{host}{port}")] {
                    prop_assert_eq!(host_of(&endpoint), Some(host.clone()));
                }
                prop_assert!(host_of(&junk).is_none_or(|host| host == clean(&host)));
            }

    #[test]
            fn no_token_survives_cleaning(before in ".{0,320}", after in ".{0,20}", token in "[a-z0-9]{6}\\.[a-z0-9]{16}", split in 0..23_usize) {
                let cleaned = clean(&format!("{before} {}\u{1b}{}{after}", &token[..split], &token[split..]));
                prop_assert!(!cleaned.contains(&token[7..15]));
                prop_assert!(cleaned.chars().count() <= LONGEST + 3);
                prop_assert!(!cleaned.chars().any(is_hidden));
            }
        }

    #[test]
    fn a_name_with_the_shape_of_a_token_inside_is_kept() {
        for name in [
            "aks-payments.germanywestcentral",
            "aks-general.computeoptimized-x7k2p",
            "aks-worker.computeoptimized-x7k2p",
        ] {
            let sentence = format!("cannot reach {name}.");
            assert_eq!(clean(&sentence), sentence);
            assert_eq!(clean_name(name), name);
        }
        let with_digits = "aks-general.standardd16sv5spot-x7k2p";
        assert_eq!(clean_name(with_digits), with_digits);
    }

    #[test]
    fn a_token_is_redacted_as_a_name_as_a_word_and_after_an_escape() {
        assert_eq!(clean_name("abcdef.0123456789abcdef\n"), REDACTED);
        assert_eq!(clean("is abcdef.ghijklmnopqrstuv."), "is [redacted].");
        assert_eq!(clean("%20abcdef.0123456789abcdefs"), "%20[redacted]s");
    }

    #[test]
    fn a_secret_that_a_webhook_quotes_is_redacted() {
        let quoted =
            r#"{"token":"YWJjZGVmLjAxMjM0NTY3ODlhYmNkZWY=","x":"MDEyMzQ1Njc4OWFiY2RlZg=="}"#;
        assert_eq!(clean(quoted), r#"{"token":"[redacted]","x":"[redacted]"}"#);
    }

    #[test]
    fn plain_text_is_kept_and_long_text_is_visibly_cut() {
        assert_eq!(clean(" no\u{202e} such\npod "), "no such pod");
        assert_eq!(
            clean(&"é".repeat(LONGEST * 2)),
            format!("{}...", "é".repeat(LONGEST))
        );
    }

    #[test]
    fn a_host_is_found_in_any_form_of_an_endpoint() {
        for endpoint in [
            "https://API.example.com.:443/",
            "api.example.com:443",
            "api.example.com",
        ] {
            assert_eq!(host_of(endpoint).as_deref(), Some("api.example.com"));
        }
        for endpoint in ["", "https://./", "https://$(id)/", &"a".repeat(254)] {
            assert_eq!(host_of(endpoint), None, "{endpoint}");
        }
    }

    #[test]
    fn a_quoted_word_is_one_word_to_a_shell() {
        let word = "it's $(hostname); `id` \"x\"";
        let echo = std::process::Command::new("sh")
            .args(["-c", &format!("printf %s {}", quoted(word))])
            .output();
        assert_eq!(echo.unwrap().stdout, word.as_bytes());
    }
}
