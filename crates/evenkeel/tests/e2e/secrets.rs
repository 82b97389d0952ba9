//! A Secret's content stays in Secrets.
