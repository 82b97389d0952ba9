//! Making a binding, and deciding when its workload is placed or evicted, and with whose room.

pub mod bind;
pub mod companions;
pub mod eviction;
pub mod ledger;
pub mod placing;
pub mod runs;
