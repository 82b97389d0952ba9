//! Room that no pod can take is not taken.
