mod choose;
mod notes;
mod restart;
mod retire;

use crate::failure::{Failure, Kind};
use crate::fixtures::Scene;
use crate::memory::Answer;
use crate::time::Span;

const UNAPPROVED: Answer = Answer::Accepted { auto_approved: false };

fn failure(kind: Kind) -> Failure {
    Failure::new(kind, "write", "no")
}

/// Gives the same answer now and again after `span`.
fn answers_for(scene: &mut Scene, id: &str, answer: &Answer, span: Span) {
    scene.answer(id, answer.clone());
    scene.now += span;
    scene.answer(id, answer.clone());
}
