//! Parsers for the values of flags. Each error says what is expected.

use std::net::SocketAddr;
use std::time::Duration;

use humantime::{format_duration, parse_duration};
use regex_lite::Regex;
use reqwest::Url;
use strum::{VariantArray, VariantNames};
use tracing::level_filters::LevelFilter;

use crate::model::text::is_credential;
use crate::model::time::{DAY, Span, brief};
use crate::model::{EventKind, Kind, LONGEST_SPAN, is_group};

/// Adds up the terms itself, because humantime panics on a sum that just overflows.
fn duration(text: &str) -> Option<Duration> {
    let term = Regex::new(r"[^a-zµ]+[a-zµ]*|[a-zµ]+").ok()?;
    term.find_iter(&text.trim().to_lowercase())
        .map(|term| parse_duration(term.as_str()).ok())
        .reduce(|sum, term| Some(sum?.saturating_add(term?)))?
}

fn span_between(text: &str, shortest: Duration, longest: Span) -> Result<Span, String> {
    let mut units = text.split(|letter: char| !letter.is_alphabetic());
    if units.any(|unit| unit == "M") {
        return Err("M could mean minutes or months; write m for minutes or d for days, such as 90s, 1h30m or 30d".to_owned());
    }
    let duration =
        duration(text).ok_or("expected a duration with a unit, such as 90s, 1h30m or 30d")?;
    match Span::from_std(duration) {
        Ok(span) if duration >= shortest && span <= longest => Ok(span),
        _ => Err(format!(
            "expected {} to {}",
            format_duration(shortest),
            brief(longest)
        )),
    }
}

pub fn span(text: &str) -> Result<Span, String> {
    span_between(text, Duration::ZERO, LONGEST_SPAN)
}

/// Expiries are written in whole seconds.
pub fn whole_span(text: &str) -> Result<Span, String> {
    span(text).map(|span| Span::seconds(span.num_seconds()))
}

/// With less, a new token could be due at once.
pub fn ttl(text: &str) -> Result<Span, String> {
    span_between(text, Duration::from_secs(5), LONGEST_SPAN)?;
    whole_span(text)
}

pub fn interval(text: &str) -> Result<Duration, String> {
    let span = span_between(text, Duration::from_millis(100), DAY)?;
    Ok(span.to_std().unwrap_or_default())
}

fn matching(text: &str, pattern: &str, longest: usize, expected: &str) -> Result<String, String> {
    // A token is a valid name, and would be printed wherever that name is.
    if is_credential(text) {
        return Err(format!("this looks like a token; expected {expected}"));
    }
    match Regex::new(&format!(r"\A(?:{pattern})\z")) {
        Ok(pattern) if text.len() <= longest && pattern.is_match(text) => Ok(text.to_owned()),
        _ => Err(format!("expected {expected}")),
    }
}

const DNS_LABEL: &str = "[a-z0-9]([-a-z0-9]*[a-z0-9])?";

fn dns_name(text: &str, expected: &str) -> Result<String, String> {
    matching(
        text,
        &format!(r"{DNS_LABEL}(\.{DNS_LABEL})*"),
        253,
        expected,
    )
}

pub fn namespace(text: &str) -> Result<String, String> {
    let expected = "up to 63 lower-case letters, digits and dashes, such as kube-system";
    matching(text, DNS_LABEL, 63, expected)
}

pub fn secret_name(text: &str) -> Result<String, String> {
    if text.starts_with("bootstrap-token-") {
        return Err(
            "names like this belong to the cluster's tokens; name the Secret that Karpenter reads"
                .to_owned(),
        );
    }
    let expected = "lower-case letters, digits, dashes and dots, such as karpenter-bootstrap-token";
    dns_name(text, expected)
}

/// An object as kubectl takes it: `KIND/NAME`, `KIND NAME` or a pod's name. A kind may be plural, and have its group.
pub fn object(words: &[String]) -> Result<(Kind, String), String> {
    let text = words.join("/").trim().to_lowercase();
    let (kind, name) = text.split_once('/').unwrap_or(("pod", &text));
    let kind = kind.split('.').next().unwrap_or_default();
    let kinds = Kind::VARIANTS.join(", ");
    let kind = kind.parse().or_else(|_| kind.trim_end_matches('s').parse());
    let kind = kind.map_err(|_| format!("`why` takes KIND/NAME, and the kinds are {kinds}"))?;
    let expected =
        "one object, such as deploy/web, with a name of letters, digits, dashes and dots";
    Ok((kind, dns_name(name, expected)?))
}

pub fn secret_key(text: &str) -> Result<String, String> {
    let expected = "letters, digits, dashes, underscores and dots, such as token";
    matching(text, r"\.?[-\w][-.\w]*", 253, expected)
}

pub fn selector(text: &str) -> Result<String, String> {
    let word = "[A-Za-z0-9]([-.\\w]{0,61}[A-Za-z0-9])?";
    let key = format!(r"({DNS_LABEL}(\.{DNS_LABEL})*/)?{word}");
    let term = format!(
        r" *(! *{key}|{key}( *(==?|!=) *({word})?| +(in|notin) *\( *{word}( *, *{word})* *\))?) *"
    );
    let expected = "a label selector, such as app.kubernetes.io/name=karpenter";
    matching(text, &format!("{term}(,{term})*"), 1024, expected)
}

pub fn group(text: &str) -> Result<String, String> {
    let text = text.trim();
    if is_group(text) {
        Ok(text.to_owned())
    } else {
        Err("expected a lower-case group such as system:bootstrappers:karpenter".to_owned())
    }
}

/// Under this name clap takes it for one value, and not for a repeated flag.
pub type EventKinds = Vec<EventKind>;

pub fn event_kinds(text: &str) -> Result<EventKinds, String> {
    // Flags say node-image-upgrade, the metrics node_image_upgrade, and Kubernetes would say NodeImageUpgrade.
    let letters = |word: &str| word.trim().to_lowercase().replace(['-', '_'], "");
    let all = || EventKind::VARIANTS.iter().copied();
    let kind = |word: &str| all().find(|kind| letters(kind.into()) == letters(word));
    if letters(text) == "none" {
        return Ok(Vec::new());
    }
    let kinds: Option<_> = text.split(',').map(kind).collect();
    kinds.ok_or("expected node-image-upgrade, cluster-start, both with a comma, or none".to_owned())
}

pub fn log_level(text: &str) -> Result<LevelFilter, String> {
    match text.trim().to_lowercase().as_str() {
        "warning" => Ok(LevelFilter::WARN),
        level => level
            .parse()
            .map_err(|_| "expected error, warn, info, debug or trace".to_owned()),
    }
}

pub fn listen(text: &str) -> Result<SocketAddr, String> {
    let text = text.trim().to_lowercase();
    let text = if text.starts_with(':') {
        format!("0.0.0.0{text}")
    } else {
        text.replace("localhost:", "127.0.0.1:")
    };
    text.parse()
        .map_err(|_| "expected an address and a port, such as 0.0.0.0:9810".to_owned())
}

pub fn endpoint(text: &str) -> Result<Url, String> {
    let bare = |url: &Url| {
        url.scheme() == "https"
            && url.as_str() == format!("{}/", url.origin().ascii_serialization())
    };
    Url::parse(text).ok().filter(bare).ok_or(
        "expected an https URL with no path, such as https://management.azure.com".to_owned(),
    )
}

pub fn api_version(text: &str) -> Result<String, String> {
    let text = text.trim().to_lowercase();
    let pattern = r"\d{4}-\d\d-\d\d(-preview)?";
    matching(&text, pattern, 32, "a date, such as 2025-10-01")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::scene::seeded;

    #[test]
    fn a_unit_is_read_in_any_case() {
        for (text, seconds) in [
            ("30D", 30 * 86_400),
            ("1m", 60),
            ("1H 30Min\r", 5400),
            ("2 Weeks", 14 * 86_400),
            ("2000MS", 2),
            ("1.5h", 5400),
            ("0", 0),
        ] {
            assert_eq!(span(text), Ok(Span::seconds(seconds)), "{text}");
        }
        for text in [
            "",
            "h",
            "1h30",
            "-1h",
            "1h,",
            "1M",
            "1H30M",
            "18446744073709551615s1000ms",
        ] {
            assert!(span(text).is_err(), "{text}");
        }
    }

    #[test]
    fn an_event_is_read_in_each_spelling() {
        for text in [
            "node_image_upgrade",
            "NodeImageUpgrade",
            " NODE-IMAGE-UPGRADE",
        ] {
            assert_eq!(event_kinds(text).unwrap(), [EventKind::NodeImageUpgrade]);
        }
        assert_eq!(event_kinds("None").unwrap(), []);
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_duration_is_the_sum_of_its_parts(days in 0..3000_i64, hours in 0..99_i64, minutes in 0..99_i64, seconds in 0..99_i64) {
            let sum = ((days * 24 + hours) * 60 + minutes) * 60 + seconds;
            prop_assert_eq!(span(&format!("{days}d{hours}h{minutes}m{seconds}s")), Ok(Span::seconds(sum)));
        }

        #[test]
        fn no_duration_is_out_of_range(text in "-?[0-9]{0,22}(\\.[0-9]{1,12})?(ns|s|m|M|h|d|y|)") {
            prop_assert!(span(&text).ok().is_none_or(|span| span >= Span::zero() && span <= LONGEST_SPAN));
        }

        #[test]
        fn selectors_are_terms_joined_by_commas(terms in prop::collection::vec("!?(a\\.io/)?[a-z]{1,5}|[a-z]{1,5}(=|==|!=)[a-z]{0,5}|[a-z] (in|notin) \\(a, ?b\\)", 1..4), junk in ",|=a=b=|\\(|&x|\n") {
            prop_assert!(selector(&terms.join(",")).is_ok());
            let broken = terms.join(",") + &junk;
            prop_assert!(selector(&broken).is_err());
        }

        #[test]
        fn a_name_is_safe_in_a_url_and_a_shell(text in "[a-zA-Z0-9._/?%$'\" -]{0,6}") {
            for name in [namespace(&text), secret_name(&text), secret_key(&text)].into_iter().flatten() {
                prop_assert!(!name.is_empty() && !name.starts_with("..") && !name.contains(['/', '?', '%', '$', '\'', '"', ' ']));
            }
        }

        #[test]
        fn event_kinds_are_all_known_or_refused(words in prop::collection::vec("node-image-upgrade|cluster-start|none|start|", 1..4)) {
            let known = words == ["none"] || words.iter().all(|word| word.contains('-'));
            prop_assert_eq!(event_kinds(&words.join(",")).is_ok(), known);
        }
    }
}
