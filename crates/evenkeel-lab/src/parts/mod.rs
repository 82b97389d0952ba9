//! What a lab is made of: its folder, its processes' flags, its ports, its keys and its kubeconfigs.

pub(crate) mod component;
pub(crate) mod folder;
pub(crate) mod kubeconfig;
pub(crate) mod nodes;
pub(crate) mod pki;
pub(crate) mod ports;
