//! Why an object is where it is, from the functions that put it there.

mod overrides;
mod placement;
mod policies;

pub use overrides::{AppliedOverride, applied_overrides};
pub use placement::{Arithmetic, Reasoning, WeightedShare, reasoning};
pub use policies::{Candidacy, Ranking, candidacies};

#[cfg(test)]
mod tests;
