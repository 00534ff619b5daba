//! How far the library's functions reach through the pointers that they are given. None of these keeps such a pointer.

/// A number of bytes, at most.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Size {
    Bytes(u32),
    /// That of the type which the parameter points to.
    Object,
    /// The argument in a position.
    Argument(usize),
    /// The product of two arguments.
    Product(usize, usize),
    /// The length of the string in a position, with its terminator.
    String(usize),
    Unlimited,
}

/// What a function does with one argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Buffer {
    /// Nothing is known.
    Other,
    /// It reads up to the terminator.
    String,
    /// The same, and it stores a pointer into the string through the next argument, unless that is null.
    Parsed,
    Reads(Size),
    Writes(Size),
    /// It writes a string whose terminator lies within the size.
    WritesString(Size),
    /// It writes copies of the next argument.
    Fills(Size),
}

/// What a function does with each of its named arguments, and what bounds its result.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Buffers {
    pub params: &'static [Buffer],
    pub result: Outcome,
}

/// What is known of a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    /// It points into no argument.
    Apart,
    /// It is null, or points into what is reached through this argument, or to the end of that.
    Into(usize),
    /// It is a count of at most the length of the first argument.
    Length,
    /// It is a count of at most this argument.
    AtMost(usize),
    /// The same, or -1.
    OrFailure(usize),
}

impl Buffers {
    /// Those of the function with a name, if it is among the common ones. None takes a named float.
    pub(super) fn of(name: &str) -> Option<Buffers> {
        use Buffer::{Fills, Other, Parsed, Reads, String, Writes, WritesString};
        use Outcome::{Apart, AtMost, Into, Length, OrFailure};
        use Size::{Argument, Bytes, Object, Product, Unlimited};
        let (params, result): (&[Buffer], _) = match name {
            "strlen" | "strnlen" => (&[String], Length),
            "strspn" | "strcspn" => (&[String, String], Length),
            "strchr" | "strrchr" => (&[String], Into(0)),
            "strstr" | "strpbrk" => (&[String, String], Into(0)),
            "atoi" | "atol" | "atoll" | "atof" | "puts" | "fputs" | "perror" | "strdup" | "strndup" | "getenv"
            | "system" | "remove" | "open" | "access" | "unlink" | "mkdir" | "chdir" | "opendir" | "printf"
            | "scanf" => (&[String], Apart),
            "strcmp" | "strncmp" | "strcasecmp" | "strncasecmp" | "fopen" | "popen" | "rename" | "sscanf" => {
                (&[String, String], Apart)
            }
            "fprintf" | "dprintf" | "fscanf" => (&[Other, String], Apart),
            "strtol" | "strtoul" | "strtoll" | "strtoull" | "strtod" | "strtof" => (&[Parsed, Writes(Object)], Apart),
            "sprintf" => (&[WritesString(Unlimited), String], Apart),
            "snprintf" => (&[WritesString(Argument(1)), Other, String], Apart),
            "fgets" | "getcwd" => (&[WritesString(Argument(1))], Into(0)),
            "gets" => (&[WritesString(Unlimited)], Into(0)),
            "strcpy" => (&[WritesString(Size::String(1)), String], Into(0)),
            "strcat" | "strncat" => (&[WritesString(Unlimited), String], Into(0)),
            "strncpy" => (&[Writes(Argument(2)), String], Into(0)),
            "strftime" => (&[Writes(Argument(1)), Other, String, Reads(Object)], AtMost(1)),
            "memcpy" | "memmove" => (&[Writes(Argument(2)), Reads(Argument(2))], Into(0)),
            "memset" => (&[Fills(Argument(2))], Into(0)),
            "memcmp" => (&[Reads(Argument(2)), Reads(Argument(2))], Apart),
            "memchr" => (&[Reads(Argument(2))], Into(0)),
            "fread" => (&[Writes(Product(1, 2))], AtMost(2)),
            "fwrite" => (&[Reads(Product(1, 2))], AtMost(2)),
            "read" | "pread" => (&[Other, Writes(Argument(2))], OrFailure(2)),
            "write" | "pwrite" | "send" => (&[Other, Reads(Argument(2))], OrFailure(2)),
            // With `MSG_TRUNC`, its result may be larger.
            "recv" => (&[Other, Writes(Argument(2))], Apart),
            "bind" | "connect" => (&[Other, Reads(Argument(2))], Apart),
            "setsockopt" => (&[Other, Other, Other, Reads(Argument(4))], Apart),
            "pipe" => (&[Writes(Bytes(8))], Apart),
            "time" | "wait" | "mktime" | "gettimeofday" => (&[Writes(Object)], Apart),
            "localtime" | "gmtime" | "ctime" => (&[Reads(Object)], Apart),
            "localtime_r" | "gmtime_r" => (&[Reads(Object), Writes(Object)], Into(1)),
            "nanosleep" => (&[Reads(Object), Writes(Object)], Apart),
            "stat" | "lstat" | "stat64" | "lstat64" => (&[String, Writes(Object)], Apart),
            "fstat" | "fstat64" | "clock_gettime" | "waitpid" => (&[Other, Writes(Object)], Apart),
            _ => return None,
        };
        Some(Buffers { params, result })
    }
}
