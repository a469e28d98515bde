//! A version of Kubernetes, or of Karpenter's Azure provider.
//!
//! These are not quite semantic versions: people write `1.35`, and the API server `v1.34.3+build`.

use std::fmt;
use std::str::FromStr;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version {
    pub major: u32,
    pub minor: u32,
    /// A version without one comes before all that have one.
    pub patch: Option<u32>,
}

impl Version {
    pub const fn minor(major: u32, minor: u32) -> Self {
        Self {
            major,
            minor,
            patch: None,
        }
    }

    pub const fn patch(major: u32, minor: u32, patch: u32) -> Self {
        Self {
            major,
            minor,
            patch: Some(patch),
        }
    }
}

impl FromStr for Version {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let bare = text.trim().trim_start_matches(['v', 'V']);
        let release = bare.split(['-', '+']).next().unwrap_or_default();
        let numbers: Result<Vec<u32>, _> = release.split('.').map(str::parse).collect();
        match numbers.as_deref() {
            Ok(&[major, minor]) => Ok(Self::minor(major, minor)),
            Ok(&[major, minor, patch]) => Ok(Self::patch(major, minor, patch)),
            _ => Err("expected a version such as 1.35 or 1.35.2"),
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)?;
        self.patch.map_or(Ok(()), |patch| write!(f, ".{patch}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_is_read_as_people_and_programs_write_it() {
        let read = |text: &str| {
            text.parse::<Version>()
                .ok()
                .map(|version| version.to_string())
        };
        for (text, version) in [
            ("1.35", "1.35"),
            (" v1.34.3+abc", "1.34.3"),
            ("V1.6.5-aks", "1.6.5"),
        ] {
            assert_eq!(read(text).as_deref(), Some(version));
        }
        for text in ["", "1", "latest", "1.x", "1.2.3.4", "1,35"] {
            assert_eq!(read(text), None, "{text}");
        }
    }
}
