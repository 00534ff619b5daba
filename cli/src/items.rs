//! Everything in a file that can be referred to, in one table: functions, strings, data and imports.

use std::borrow::Cow;
use std::collections::BTreeMap;

use minidec::binary::{SectionKind, demangle};
use minidec::{Program, Unit};

use crate::output::{in_member, quoted};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Function,
    String,
    Data,
    Import,
}

impl Kind {
    pub fn word(self) -> &'static str {
        match self {
            Kind::Function => "function",
            Kind::String => "string",
            Kind::Data => "data",
            Kind::Import => "import",
        }
    }
}

pub struct Item<'a> {
    pub unit: &'a Unit<'a>,
    pub address: u64,
    pub size: u64,
    pub kind: Kind,
    /// Its name, or the text of a string.
    pub name: Cow<'a, str>,
    /// The version or the library of an import.
    pub origin: Option<&'a str>,
}

impl Item<'_> {
    /// How it is called in a line of text.
    pub fn title(&self) -> String {
        match self.kind {
            Kind::String => quoted(&self.name),
            _ => in_member(self.unit, demangle(&self.name).as_deref().unwrap_or(&self.name)),
        }
    }
}

pub struct Items<'a> {
    pub program: &'a Program<'a>,
    pub all: Vec<Item<'a>>,
    /// By the address of the unit, and then by their own. A named string has one as data too, which counts here.
    numbers: BTreeMap<(usize, u64), usize>,
}

fn key(unit: &Unit, address: u64) -> (usize, u64) {
    (std::ptr::from_ref(unit).addr(), address)
}

impl<'a> Items<'a> {
    pub fn new(program: &'a Program<'a>) -> Self {
        let mut items = Items { program, all: Vec::new(), numbers: BTreeMap::new() };
        for unit in program.units() {
            let item = |kind, address, size, name| Item { unit, address, size, kind, name, origin: None };
            let functions = unit.functions().map(|it| item(Kind::Function, it.address(), it.size(), it.name()));
            let strings = unit.strings().into_iter().map(|it| item(Kind::String, it.address, it.size, it.text));
            let data = unit.variables().into_iter().map(|it| item(Kind::Data, it.address, it.size, it.name));
            let imports = unit.imports().into_iter().filter(|symbol| symbol.imported);
            let imports = imports.map(|it| Item {
                origin: it.origin.as_deref(),
                ..item(Kind::Import, it.address, 0, Cow::Borrowed(&*it.name))
            });
            functions.chain(strings).chain(data).chain(imports).for_each(|item| _ = items.add(item));
        }
        items
    }

    fn add(&mut self, item: Item<'a>) -> usize {
        self.numbers.insert(key(item.unit, item.address), self.all.len());
        self.all.push(item);
        self.all.len() - 1
    }

    /// The number of the item that holds an address.
    pub fn around(&self, unit: &Unit, address: u64) -> Option<usize> {
        let address = unit.past_stub(address);
        let (_, &number) = self.numbers.range(key(unit, 0)..=key(unit, address)).next_back()?;
        (address - self.all[number].address < self.all[number].size.max(1)).then_some(number)
    }

    /// The number of the item that starts at an address. If there is none, it is new data with this name.
    pub fn number(&mut self, unit: &'a Unit<'a>, address: u64, name: &str) -> usize {
        let address = unit.past_stub(address);
        self.numbers.get(&key(unit, address)).copied().unwrap_or_else(|| {
            let (kind, name) = match unit.binary().string_at(address) {
                Some(text) if name.is_empty() => (Kind::String, text.into()),
                _ if name.is_empty() => (Kind::Data, format!("data_{address:x}").into()),
                _ => (Kind::Data, name.to_owned().into()),
            };
            self.add(Item { unit, address, size: 0, kind, name, origin: None })
        })
    }

    /// Each pointer in the data that leads to an item: its address, and the numbers of its holder and of that item.
    pub fn pointers(&mut self) -> Vec<(u64, usize, usize)> {
        let mut found = Vec::new();
        for unit in self.program.units() {
            let binary = unit.binary();
            let sections = binary.sections().iter().filter(|it| it.holds_variables() || it.name.ends_with("_array"));
            for section in sections.filter(|section| section.kind != SectionKind::Linkage) {
                // Pointers that no variable covers belong to the last one before them.
                let mut last = None;
                for field in unit.pointers_in(section.range()) {
                    let Some(target) = self.around(unit, field.target).or(self.around(unit, field.anchor)) else {
                        continue;
                    };
                    let holder = self.around(unit, field.address).or(last);
                    let holder = holder.unwrap_or_else(|| self.number(unit, field.address, &section.name));
                    found.push((field.address, *last.insert(holder), target));
                }
            }
        }
        found
    }
}
