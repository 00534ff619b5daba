//! The C of a file as a header, the code and the data apart, so that a reader starts at code.
//!
//! They make one translation unit, since they share what is `static`: the code includes the other two.

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Context, Result};

use crate::batches::Batch;
use crate::destination::{self, ClosedPipe, plain_stem};

/// The files so far, each with its name.
pub struct Folder {
    stem: String,
    files: Vec<(String, String)>,
    /// In lower case, as some file systems compare them.
    stems: HashSet<String>,
    header: String,
    code: String,
    data: String,
    heading: String,
}

impl Folder {
    pub fn new(stem: String) -> Folder {
        let (files, stems, header, code, data, heading) = Default::default();
        Folder { stem, files, stems, header, code, data, heading }
    }

    /// `functions` is the text of the batch's functions. Each member of an archive gets files of its own.
    pub fn batch(&mut self, batch: &Batch, functions: &str) {
        let Batch { text, heading, data, is_last, member, .. } = batch;
        self.heading += heading;
        self.code += functions;
        self.data += &text.declarations[text.data.clone()];
        if !is_last {
            return self.header.extend([&text.declarations, "\n", &text.closing, "\n"]);
        }
        let wanted = member.as_deref().map_or_else(|| self.stem.clone(), plain_stem);
        let mut stems = (1..).map(|count| if count == 1 { wanted.clone() } else { format!("{wanted}-{count}") });
        let stem = stems.find(|stem| self.stems.insert(stem.to_lowercase())).expect("some number is free");
        let [mut header, mut code, early, heading] =
            [&mut self.header, &mut self.code, &mut self.data, &mut self.heading].map(std::mem::take);
        // An object's data comes before its functions, and a linked file's after them.
        let include =
            |data: &str| if data.is_empty() { String::new() } else { format!("\n#include \"{stem}.data.h\"\n") };
        header.extend([&text.declarations[..text.data.start], &include(&early), &text.declarations[text.data.end..]]);
        code.extend(["\n", &text.closing, &include(data)]);
        self.files.extend((!early.is_empty() || !data.is_empty()).then(|| (format!("{stem}.data.h"), early + data)));
        self.files.push((format!("{stem}.h"), header));
        self.files.push((format!("{stem}.c"), format!("{heading}#include \"{stem}.h\"\n\n{code}")));
    }

    /// Nothing is written before all is ready.
    pub fn write(self, folder: &Path) -> Result<()> {
        std::fs::create_dir_all(folder).with_context(|| format!("cannot write {}", folder.display()))?;
        self.files.iter().try_for_each(|(name, _)| destination::refuse_input(&folder.join(name)))?;
        self.files.iter().try_for_each(|(name, text)| {
            destination::write(&folder.join(name), ClosedPipe::Stops, |out| {
                Ok(writeln!(out, "{}", text.trim_matches('\n'))?)
            })
        })
    }
}
