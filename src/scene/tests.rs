//! One change to a cluster gives this verdict and exactly these reasons, and the first says these words.

mod access;
mod attempts;
mod cluster;
mod fit;
mod karpenter;
mod progress;
mod provider;
mod restart;
mod token;

use crate::diagnose::verdict::Answer::{self, No, Unknown, Yes};
use crate::model::{KarpenterSpec, Wiring};
use crate::scene::{Change, Scene, value};

/// A name, the change, the verdict, the reasons, and words of the first finding.
type Case = (
    &'static str,
    Change,
    Answer,
    &'static [&'static str],
    &'static str,
);
/// In place of the words, where there is no finding.
const NOTHING: &str = "no finding";

#[track_caller]
fn check(start: fn() -> Scene, cases: &[Case]) {
    let wrong = |(name, change, verdict, reasons, words): &Case| {
        let mut scene = start();
        change(&mut scene);
        let (answer, findings) = scene.judged();
        let first = findings.first().map_or(NOTHING.to_owned(), |it| {
            format!("{} {}", it.message, it.advice())
        });
        let found: Vec<&str> = findings.iter().map(|it| it.reason.into()).collect();
        let is_right =
            answer == *verdict && found == *reasons && !words.is_empty() && first.contains(words);
        (!is_right).then(|| format!("{name}: got {answer:?}, {found:?} and {first:?}"))
    };
    let wrong: Vec<_> = cases.iter().filter_map(wrong).collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

fn healthy() -> Scene {
    Scene::holding("zzaaaa")
}

fn set_specs(scene: &mut Scene, change: impl Fn(&mut KarpenterSpec)) {
    change(&mut scene.pods()[0].spec);
    change(&mut scene.snapshot.deployments.as_mut().unwrap()[0].spec);
}

fn type_in(scene: &mut Scene, id: &str, in_flag: bool) {
    set_specs(scene, |spec| {
        spec.wiring = Wiring::Literal {
            value: value(id),
            in_flag,
        }
    });
}

fn remove_karpenter(scene: &mut Scene) {
    (scene.snapshot.pods, scene.snapshot.deployments) = (Ok(Vec::new()), Ok(Vec::new()));
}
