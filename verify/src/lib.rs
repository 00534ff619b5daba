//! Checkers for minidec.
