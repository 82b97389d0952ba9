//! Boolean flags as Karmada's components take them.

use clap::{Arg, ArgAction};

pub(crate) trait Switch {
    /// Takes `--flag`, `--flag=true` and `--flag=false`.
    fn switch_with_default(self, default: bool) -> Self;
}

impl Switch for Arg {
    fn switch_with_default(self, default: bool) -> Self {
        self.action(ArgAction::Set)
            .value_name("BOOL")
            .num_args(0..=1)
            .require_equals(true)
            .default_missing_value("true")
            .default_value(if default { "true" } else { "false" })
    }
}
