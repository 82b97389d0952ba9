//! Making a binding, and deciding when its workload is placed or evicted, and with whose room.
//!
//! `schedule` answers where replicas would fit. What belongs here decides when to ask it, whether
//! its answer is safe, and what is stored with the answer. `moves` then takes the copies there.

pub mod bind;
pub mod carryover;
pub mod companions;
pub mod eviction;
pub mod groups;
pub mod ledger;
mod pins;
pub mod placing;
pub mod runs;
