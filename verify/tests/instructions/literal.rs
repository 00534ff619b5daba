//! Runs machine code by the literal meaning of each instruction, with nothing recovered.

use std::collections::BTreeMap;

use minidec::ir::{Environment, Function, Stop, interpret};
use minidec::x86::{Decoder, Reg};

/// Where the code returns to.
const CALLER: u64 = 0x7000_0000;

pub struct Machine<'a> {
    code: &'a [u8],
    meanings: BTreeMap<u64, Function>,
}

impl<'a> Machine<'a> {
    /// A machine for code at address 0.
    pub fn new(code: &'a [u8]) -> Machine<'a> {
        Machine { code, meanings: BTreeMap::new() }
    }

    /// Calls the code, with a stack that ends at address 0.
    pub fn call(&mut self, registers: &[u128], memory: &mut impl Environment) -> Result<(), Stop> {
        let (mut state, mut address) = ([registers, &[0, 0]].concat(), 0);
        state[Reg::STACK_POINTER.index()] = (-8i64 as u64).into();
        memory.store(-8i64 as u64, minidec::ir::Width::W64, CALLER.into())?;
        while address != CALLER {
            let decode = || Decoder::new(&self.code[address as usize..], address).decode().to_ir();
            state = interpret(self.meanings.entry(address).or_insert_with(decode), &state, 0, memory)?;
            address = state[Reg::COUNT + 1] as u64;
        }
        assert_eq!(state[Reg::STACK_POINTER.index()], 0, "the stack is not unwound");
        Ok(())
    }
}
