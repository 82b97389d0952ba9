//! A hub that an earlier release wrote carries on.
