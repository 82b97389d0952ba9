//! Why an object is where it is, from the functions that put it there.

mod explanation;
mod overrides;
mod placement;
mod policies;
mod wording;

pub use self::explanation::{
    ClusterLine, Evidence, Explanation, FreshPlacement, PolicyLine, Propagation,
};
pub use self::overrides::AppliedOverride;
pub use self::placement::{Arithmetic, WeightedShare, depends_on_others};

#[cfg(test)]
mod tests;
