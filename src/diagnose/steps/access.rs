//! What the diagnosis could not see.

use itertools::{Itertools, chain};

use crate::diagnose::diagnosis::Diagnosis;
use crate::diagnose::input::Input;
use crate::model::{Failure, Mode, Problem};

/// The chart grants the operator all that it reads. A person may well lack a right.
fn is_a_fault(input: &Input, failure: &Failure) -> bool {
    input.settings.mode == Mode::Operator || !failure.is_denial()
}

fn faults<'a>(input: &Input<'a>) -> Vec<&'a Failure> {
    let failures = input.objects.failures();
    failures.filter(|it| is_a_fault(input, it)).collect()
}

pub fn forbidden(input: &Diagnosis) -> Option<Problem> {
    Problem::of_missing_rights(&faults(input), input.settings)
}

pub fn api_unavailable(input: &Diagnosis) -> Option<Problem> {
    Problem::of_failed_request(&faults(input), input.settings)
}

/// The reads that a person has no right to, and the objects that were left out of the others.
pub fn unchecked(input: &Input) -> Vec<String> {
    let denied = input.failures().filter(|it| !is_a_fault(input, it));
    let all = chain(denied, input.left_out());
    all.map(ToString::to_string).unique().collect()
}
