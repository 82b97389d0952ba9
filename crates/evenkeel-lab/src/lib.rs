//! A local fleet of real Kubernetes control planes, with a simulated kubelet.
//!
//! What belongs here starts, stops or measures such a fleet, for `evenkeel lab`, the demo, the
//! tests and the benchmark. It is not an interface for other programs.
#![doc(hidden)]

mod binaries;
mod download;
mod error;
pub mod kubelet;
mod lab;
mod meter;
mod parts;
mod process;
pub mod tether;

pub use error::Error;
pub use lab::up::{MAX_MEMBERS, Options};
pub use lab::{Lab, ProcessStatus};
pub use meter::{Reading, ReadyMeter, serves};
pub use parts::folder::default_dir;

/// The hub's name, as a process and as a kubeconfig context.
pub const HUB: &str = "hub";
/// The name of the lab's `evenkeel run` process.
pub const CONTROL_PLANE: &str = "control-plane";
/// Who that process is on the hub: the account that `init` makes, with no more than its rights.
pub const CONTROL_PLANE_USER: &str = "system:serviceaccount:karmada-system:evenkeel";
/// Names a folder of Kubernetes and etcd binaries to use in place of a download.
pub const BINARIES_VARIABLE: &str = "EVENKEEL_LAB_BINARIES";
/// Set to 1 in each of a lab's processes, to tell them from a user's shell in the same folder.
pub const PROCESS_MARK: &str = "EVENKEEL_LAB_PROCESS";
