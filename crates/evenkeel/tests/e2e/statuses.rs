//! What the hub and the commands say of a workload is true.
