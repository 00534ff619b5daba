//! Does for a linked Mach-O file what the dynamic loader would.

use object::read::macho::{Fixup, LoadCommandVariant, MachOFile64};
use object::{Endianness, Object, ObjectSegment, macho};

use super::loader::Loader;
use super::{Binding, Error, Extent, SymbolKind};

pub(super) fn bind<'data>(loader: &mut Loader<'data>, file: &MachOFile64<'data, Endianness>) -> Result<(), Error> {
    let (endian, data) = (file.endian(), file.data());
    let segments: Vec<_> = file.segments().collect();
    let segment = |index: usize| segments.get(index).ok_or_else(|| Error::Corrupt("a fixup in no segment".into()));
    let base = segments.iter().find(|segment| segment.name() == Ok(Some("__TEXT"))).map_or(0, ObjectSegment::address);
    let bind_to = |loader: &mut Loader<'data>, address: u64, name: &'data [u8], addend: i64| {
        let import = loader.import(loader.symbol_name(name), SymbolKind::Data, Binding::Global)?;
        loader.point(address, import, addend);
        Ok::<_, Error>(())
    };
    // The opcodes can repeat a fixup without end, yet no file has more pointers than this.
    let most = data.len() / 8;
    let mut commands = file.macho_load_commands()?;
    while let Some(command) = commands.next()? {
        match command.variant()? {
            LoadCommandVariant::DyldInfo(info) => {
                let mut bound = rustc_hash::FxHashSet::default();
                for bind in info.binds(endian, data, 8)?.chain(info.lazy_binds(endian, data, 8)?).take(most) {
                    let bind = bind?;
                    let address = segment(bind.segment_index.into())?.address().wrapping_add(bind.segment_offset);
                    bound.insert(address);
                    bind_to(loader, address, bind.symbol, bind.addend)?;
                }
                for rebase in info.rebases(endian, data, 8)?.take(most) {
                    let rebase = rebase?;
                    let address = segment(rebase.segment_index.into())?.address().wrapping_add(rebase.segment_offset);
                    if !bound.contains(&address) {
                        loader.point(address, loader.read_field(address, 8), 0);
                    }
                }
            }
            LoadCommandVariant::LinkeditData(table) if command.cmd() == macho::LC_FUNCTION_STARTS => {
                for start in table.function_starts(endian, data, base)? {
                    loader.extents.push(Extent::entry(start?));
                }
            }
            LoadCommandVariant::LinkeditData(table) if command.cmd() == macho::LC_DYLD_CHAINED_FIXUPS => {
                let chains = table.chained_fixups(endian, data)?;
                let imports = chains.imports(endian)?.collect::<Result<Vec<_>, _>>()?;
                for chain in chains.segments(endian)? {
                    let chain = chain?;
                    let holder = segment(chain.index() as usize)?;
                    for fixup in chain.fixups(endian, base, holder.data()?).take(most) {
                        let (offset, fixup) = fixup?;
                        let address = holder.address().wrapping_add(offset);
                        match fixup {
                            Fixup::Rebase(to) => loader.point(address, base.wrapping_add(to.target_offset), 0),
                            Fixup::Bind(to) if (to.ordinal as usize) < imports.len() => {
                                let import = &imports[to.ordinal as usize];
                                bind_to(loader, address, import.name, import.addend.wrapping_add(to.addend.into()))?;
                            }
                            _ => return Err(Error::Corrupt("a fixup of an unknown kind".into())),
                        }
                    }
                }
            }
            LoadCommandVariant::EntryPoint(main) => {
                loader.extents.push(Extent::entry(base.wrapping_add(main.entryoff.get(endian))));
            }
            _ => {}
        }
    }
    Ok(())
}
