use std::collections::BTreeMap;

use proptest::prelude::*;
use serde_json::Value;

use super::{BASELINE, CHANGES, HISTORY, History, RECORD, SETTINGS, StoredState, UNEXPECTED};
use crate::model::Source;
use crate::model::time::{HOUR, MINUTE};
use crate::scene::{START, Scene, seeded};

/// The target Secret's annotations, as format 1 wrote them.
fn format_1() -> BTreeMap<String, String> {
    let secrets: Value =
        serde_json::from_str(include_str!("../../../tests/fixtures/format-1.json")).unwrap();
    serde_json::from_value(secrets["target"]["metadata"]["annotations"].clone()).unwrap()
}

/// The annotations that were added to format 1 later.
fn evidence() -> BTreeMap<String, String> {
    serde_json::from_str(include_str!(
        "../../../tests/fixtures/format-1-evidence.json"
    ))
    .unwrap()
}

#[test]
fn the_evidence_is_read_whole_and_changes_no_earlier_annotation() {
    let both: BTreeMap<_, _> = format_1().into_iter().chain(evidence()).collect();
    let mut written = StoredState::read(&both).annotations();
    for key in [CHANGES, UNEXPECTED] {
        assert_eq!(written.remove(key), evidence().remove(key), "{key}");
    }
    assert_eq!(written, StoredState::read(&format_1()).annotations());
}

#[test]
fn forged_evidence_stays_text_and_within_bounds() {
    let forged = |(key, text): (String, String)| {
        let text = text
            .replace("thief", r"\u001b[2J")
            .replace("dead", "abcdef.0123456789abcdef");
        let (head, entries) = text.trim_end_matches("]}").split_once('[').unwrap();
        (key, format!("{head}[{}]}}", [entries; 30].join(",")))
    };
    let state = StoredState::read(&evidence().into_iter().map(forged).collect());
    let text = format!("{state:?}");
    assert_eq!(
        (state.changes.tokens.len(), state.unexpected.joins.len()),
        (20, 20)
    );
    assert!(
        !text.contains("u{1b}") && !text.contains("0123456789"),
        "{text}"
    );
}

#[test]
fn format_1_is_read_whole() {
    let parsed = |text: &str| serde_json::from_str::<Value>(text).unwrap();
    let written = StoredState::read(&format_1()).annotations();
    for key in [RECORD, HISTORY, BASELINE, SETTINGS] {
        assert_eq!(parsed(&written[key]), parsed(&format_1()[key]), "{key}");
    }
}

/// Whether `written` has all that `read` has. It may have new fields besides.
fn keeps(written: &Value, read: &Value) -> bool {
    match (written, read) {
        (_, Value::Object(fields)) => fields.iter().all(|(key, it)| keeps(&written[key], it)),
        (Value::Array(written), Value::Array(read)) => {
            written.len() == read.len() && written.iter().zip(read).all(|(a, b)| keeps(a, b))
        }
        _ => written == read,
    }
}

#[test]
fn secrets_from_the_middle_of_a_rotation_are_read_whole() {
    let parsed = |text: &str| serde_json::from_str::<Value>(text).unwrap();
    for fixture in [
        include_str!("../../../tests/fixtures/mid-rotation-148e03c.json"),
        include_str!("../../../tests/fixtures/mid-rotation-63740fd.json"),
        include_str!("../../../tests/fixtures/mid-rotation-holders.json"),
    ] {
        for state in ["afterUpgrade", "betweenTheTwoWrites", "afterRotate"] {
            let stored = parsed(fixture)[state]["target"]["metadata"]["annotations"].take();
            let stored: BTreeMap<String, String> = serde_json::from_value(stored).unwrap();
            let written = StoredState::read(&stored).annotations();
            for (key, text) in stored {
                let again = &written[&key];
                assert!(
                    keeps(&parsed(again), &parsed(&text)),
                    "{text} became {again}"
                );
            }
        }
    }
}

#[test]
fn holders_are_read_whole_with_and_without_next() {
    let parsed = |text: &str| serde_json::from_str::<Value>(text).unwrap();
    let mut fixture = parsed(include_str!("../../../tests/fixtures/slow-start.json"));
    for (state, has_next) in [("misjudged", false), ("inDoubt", true)] {
        let stored = fixture[state]["target"]["metadata"]["annotations"].take();
        let stored: BTreeMap<String, String> = serde_json::from_value(stored).unwrap();
        let read = StoredState::read(&stored);
        assert_eq!(!read.holders.next.is_empty(), has_next, "{state}");
        let written = read.annotations();
        for (key, text) in stored {
            assert_eq!(parsed(&written[&key]), parsed(&text), "{state}: {key}");
        }
    }
}

#[test]
fn an_unknown_field_is_ignored_and_a_newer_or_oversized_annotation_is_missing() {
    let edited = |from: &str, to: &str| {
        StoredState::read(
            &format_1()
                .into_iter()
                .map(|(key, text)| (key, text.replacen(from, to, 1)))
                .collect(),
        )
    };
    assert_eq!(
        edited("{", r#"{"later":[1],"#),
        StoredState::read(&format_1())
    );
    assert_eq!(edited(r#""v":1"#, r#""v":2"#), StoredState::default());
    assert_eq!(
        edited("{", &format!("{{{}", " ".repeat(64 * 1024))),
        StoredState::default()
    );
    assert_eq!(edited(r#""id":"zz"#, r#""id":"../"#).publication, None);
}

#[test]
fn a_history_keeps_the_last_hour_of_both_copies_and_nothing_from_the_future() {
    let history = |rounds: &[_]| History {
        rounds: rounds.to_vec(),
        ..History::default()
    };
    let merged = history(&[START, START + HOUR, START - HOUR])
        .merged(&history(&[START, START - MINUTE]), START);
    assert_eq!(merged, history(&[START - MINUTE, START]));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn no_garbled_annotation_stops_a_repair(
        place: prop::sample::Index,
        pattern in prop::sample::select(vec![r#""20[^"]+Z""#, r"\b\d+\b", r#""\w+""#, "."]),
        junk in r#""[+-]262142-12-31T23:59:59Z"|"9999-01-01T00:00:00Z"|4294967295|-1|null|\[\]|.{0,3}"#,
    ) {
        let garble = |text: String| {
            let places: Vec<_> = regex_lite::Regex::new(pattern).unwrap().find_iter(&text).map(|found| found.range()).collect();
            places.get(place.index(places.len().max(1))).map_or(text.clone(), |range| [&text[..range.start], &junk, &text[range.end..]].concat())
        };
        let mut scene = Scene::holding("zzaaaa").with_source(Source::Own);
        scene.target().state = StoredState::read(&format_1().into_iter().chain(evidence()).map(|(key, text)| (key, garble(text))).collect());
        scene.delete("zzaaaa");
        prop_assert!(scene.writes().starts_with("mint") && !scene.reasons().is_empty());
    }
}
