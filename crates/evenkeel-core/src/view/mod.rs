//! What commands show people. Each view calls the functions that made the decision it explains.

pub mod drain;
pub mod explain;
