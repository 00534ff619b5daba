//! Decompiler passes that show their work is right.
