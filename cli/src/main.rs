//! The `minidec` command.

fn main() {}
