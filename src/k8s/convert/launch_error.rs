//! Finds Azure's code and Azure's own sentence in what Karpenter reports of a failed launch.
//!
//! Azure's Go SDK prints a URL and rows of dashes first, and Karpenter may cut the text anywhere.

use std::sync::LazyLock;

use itertools::Itertools;
use regex_lite::Regex;

use crate::model::text::{clean, clean_within, pattern};
use crate::model::{MIXED_BACKEND_POOL, Remark};

/// The sentence about a missing right has two resource ids before it names the right.
const LONGEST_SENTENCE: usize = 800;

static REQUEST: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"[\s:,]*\b(GET|PUT|POST|PATCH|DELETE) https?://([^\s?]*)"));

/// `reason` is Karpenter's, and stands in where Azure gave no code.
pub fn remark(reason: &str, text: &str) -> Remark {
    let message = sentence(text).unwrap_or_else(|| what_failed(text));
    Remark {
        reason: clean(code(text).unwrap_or(reason)),
        message: clean_within(&message, LONGEST_SENTENCE),
        ..Remark::default()
    }
}

/// For a line of the log: what Karpenter was doing, then Azure's code and sentence.
pub fn without_the_sdk_s_frame(text: &str) -> String {
    match (REQUEST.find(text), code(text)) {
        (Some(request), Some(_)) => {
            let words = format!("{}: {}", &text[..request.start()], remark("", text));
            words.trim_start_matches(": ").to_owned()
        }
        _ => text.to_owned(),
    }
}

fn code(text: &str) -> Option<&str> {
    static CODE: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"(?:ERROR CODE: |\bCode=\\?"|"code\\?": ?\\?")(\w+)"#));
    if text.contains(MIXED_BACKEND_POOL) {
        return Some(MIXED_BACKEND_POOL);
    }
    Some(CODE.captures(text)?.get(1)?.as_str())
}

fn sentence(text: &str) -> Option<String> {
    static MESSAGE: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"(?:"message": ?|\bMessage=)"((?:[^"\\]|\\.)+)"#));
    let escaped = MESSAGE.captures(text)?.get(1)?.as_str();
    Some(serde_json::from_str(&format!("\"{escaped}\"")).unwrap_or_else(|_| escaped.to_owned()))
}

/// For a text without Azure's sentence: what Karpenter was doing, and the resource that its request was for.
fn what_failed(text: &str) -> String {
    static PREFIXES: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"^(?:NodeClaim \S+ event: |Failed to register: |(?:creating|launching) (?:nodeclaim|instance)(?: failed)?, )+",
        )
    });
    let text = PREFIXES.replace(text, "");
    let Some(request) = REQUEST.captures(&text) else {
        return text.into_owned();
    };
    let doing = REQUEST.split(&text).next().unwrap_or_default();
    // Its kind and its name.
    let resource = request[2].split('/').tail(2).join("/");
    let words = format!(
        "{doing}: {} {resource} failed, and Karpenter cut off Azure's explanation",
        &request[1]
    );
    words.trim_start_matches(": ").to_owned()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::scene::seeded;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn the_error_code_is_found_in_each_form(noise in "[a-z :\n/-]{0,200}", wanted in "[A-Z][A-Za-z]{3,40}") {
            for form in [format!("ERROR CODE: {wanted}\n"), format!(" Code=\"{wanted}\""), format!("{{\"code\": \"{wanted}\"}}"), format!("{{\\\"code\\\":\\\"{wanted}\\\"}}")] {
                let message = format!("{noise}{form}{noise}");
                prop_assert_eq!(code(&message), Some(wanted.as_str()));
            }
            prop_assert_eq!(code(&noise), None);
        }
    }

    #[test]
    #[rustfmt::skip]
    fn the_message_is_azure_s_sentence_or_else_what_karpenter_was_doing() {
        let head = "creating VM: PUT https://arm.test/vm\n-----\nRESPONSE 409\nERROR CODE: Denied\n-----\n";
        for (name, text, code, message) in [
            ("whole", format!(r#"{head}{{"error": {{"message": "A \"policy\" says no."}}}}"#), "Denied", r#"A "policy" says no."#),
            ("cut in the sentence", format!(r#"{head}{{"message": "A policy sa..."#), "Denied", "A policy sa..."),
            ("cut in an escape", format!(r#"{head}{{"message": "A \u00"#), "Denied", r"A \u00"),
            ("cut before the sentence", format!("{head}{{..."), "Denied", "creating VM: PUT arm.test/vm failed, and Karpenter cut off Azure's explanation"),
            ("cut before the code", "creating instance, PUT https://arm.test/groups/a/providers/Net/nics/b?v=1\n--".to_owned(), "LaunchFailed", "PUT nics/b failed, and Karpenter cut off Azure's explanation"),
            ("behind prefixes", "NodeClaim a event: Failed to register: creating nodeclaim, no room".to_owned(), "LaunchFailed", "no room"),
            ("the older SDK", r#"Code="Denied" Message="No.""#.to_owned(), "Denied", "No."),
            ("not from Azure", "no size fits".to_owned(), "LaunchFailed", "no size fits"),
        ] {
            let error = remark("LaunchFailed", &text);
            assert_eq!((error.reason.as_str(), error.message.as_str()), (code, message), "{name}");
        }
    }
}
