//! The language-specific data area of the Itanium C++ ABI, which gcc, clang and rustc all write.

use std::ops::Range;

use gimli::{DwEhPe, EndianSlice, LittleEndian, Reader as _, constants};

use crate::binary::Binary;

/// No `try` has more clauses. It ends a chain of actions that is a loop.
const MAX_ACTIONS: usize = 1024;

/// What a handler is entered for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Action {
    /// Any exception, which then goes on its way.
    Cleanup,
    /// An exception of the type that is described at an address, or of any.
    Catch { type_info: Option<u64> },
    /// An exception that the function's specification does not allow.
    Filter,
}

impl Action {
    pub const CATCH_ALL: Action = Action::Catch { type_info: None };
}

/// A range of calls, and where an exception goes that comes out of one.
#[derive(Clone, Debug)]
pub(crate) struct CallSite {
    pub calls: Range<u64>,
    /// The landing pad, unless the exception goes on to the caller.
    pub pad: Option<u64>,
    pub actions: Vec<Action>,
}

/// Bytes that know their address.
#[derive(Clone, Copy)]
struct Cursor<'a> {
    binary: &'a Binary<'a>,
    rest: EndianSlice<'a, LittleEndian>,
    end: u64,
}

impl<'a> Cursor<'a> {
    fn at(binary: &'a Binary, address: u64) -> Cursor<'a> {
        let bytes = binary.bytes_at(address);
        Cursor { binary, rest: EndianSlice::new(bytes, LittleEndian), end: address.wrapping_add(bytes.len() as u64) }
    }

    fn address(&self) -> u64 {
        self.end.wrapping_sub(self.rest.len() as u64)
    }

    fn encoding(&mut self) -> Option<DwEhPe> {
        self.rest.read_u8().ok().map(DwEhPe)
    }

    fn number(&mut self, encoding: DwEhPe) -> Option<u64> {
        match encoding.format() {
            constants::DW_EH_PE_uleb128 => self.rest.read_uleb128(),
            constants::DW_EH_PE_sleb128 => self.rest.read_sleb128().map(|number| number as u64),
            constants::DW_EH_PE_udata4 => self.rest.read_u32().map(u64::from),
            constants::DW_EH_PE_sdata4 => self.rest.read_i32().map(|number| number as u64),
            constants::DW_EH_PE_absptr | constants::DW_EH_PE_udata8 | constants::DW_EH_PE_sdata8 => {
                self.rest.read_u64()
            }
            _ => return None,
        }
        .ok()
    }

    /// A pointer, which is `None` inside if it is null.
    fn pointer(&mut self, encoding: DwEhPe) -> Option<Option<u64>> {
        let (field, number) = (self.address(), self.number(encoding)?);
        let address =
            if encoding.application() == constants::DW_EH_PE_pcrel { field.wrapping_add(number) } else { number };
        if number == 0 || !encoding.is_indirect() {
            return Some((number != 0).then_some(address));
        }
        let relocated = self.binary.relocations_in(address..address.saturating_add(1)).first().map(|slot| slot.target);
        relocated.or_else(|| Cursor::at(self.binary, address).rest.read_u64().ok()).map(Some)
    }
}

/// The call sites of the code that starts at `start`, from its area at an address.
pub(super) fn call_sites(binary: &Binary, area: u64, start: u64) -> Option<Vec<CallSite>> {
    let mut cursor = Cursor::at(binary, area);
    let pads = match cursor.encoding()? {
        constants::DW_EH_PE_omit => start,
        encoding => cursor.pointer(encoding)?.unwrap_or(0),
    };
    let type_encoding = cursor.encoding()?;
    let types =
        if type_encoding.is_absent() { 0 } else { cursor.rest.read_uleb128().ok()?.checked_add(cursor.address())? };
    let site_encoding = cursor.encoding()?;
    let actions = cursor.rest.read_uleb128().ok()?.checked_add(cursor.address())?;
    let mut sites = Vec::new();
    while cursor.address() < actions {
        let [offset, length, pad] = [(); 3].map(|()| cursor.number(site_encoding));
        let (first, action) = (start.checked_add(offset?)?, cursor.rest.read_uleb128().ok()?);
        sites.push(CallSite {
            calls: first..first.checked_add(length?)?,
            pad: Some(pad?).filter(|&pad| pad != 0).map(|pad| pads.wrapping_add(pad)),
            actions: match action.checked_sub(1) {
                Some(record) => chain(Cursor::at(binary, actions.checked_add(record)?), types, type_encoding)?,
                None => vec![Action::Cleanup],
            },
        });
    }
    sites.sort_by_key(|site| site.calls.start);
    Some(sites)
}

/// The actions from a record on. The table of types is indexed backward from `types`.
fn chain(mut record: Cursor, types: u64, encoding: DwEhPe) -> Option<Vec<Action>> {
    let size = if matches!(encoding.format(), constants::DW_EH_PE_udata4 | constants::DW_EH_PE_sdata4) { 4 } else { 8 };
    let mut actions = Vec::new();
    while actions.len() < MAX_ACTIONS {
        actions.push(match record.rest.read_sleb128().ok()? {
            0 => Action::Cleanup,
            ..0 => Action::Filter,
            selector => {
                let entry = types.checked_sub((selector as u64).checked_mul(size)?)?;
                Action::Catch { type_info: Cursor::at(record.binary, entry).pointer(encoding)? }
            }
        });
        match (record.address(), record.rest.read_sleb128().ok()?) {
            (_, 0) => return Some(actions),
            (link, distance) => record = Cursor::at(record.binary, link.wrapping_add_signed(distance)),
        }
    }
    None
}
