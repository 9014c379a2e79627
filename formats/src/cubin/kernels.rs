//! A cubin's kernels and the resources that they use.

use std::collections::HashMap;

use object::elf::{ET_REL, STT_FUNC, STT_OBJECT};

use super::attributes::records;
use crate::bytes::Cursor;
use crate::elf::{Elf, Section, Symbol};
use crate::{KernelInfo, Result};

/// Textures, surfaces, samplers and the variables of relocatable cubins.
const STT_CUDA_VARIABLES: std::ops::RangeInclusive<u8> = 10..=13;
/// Set in `st_other` of a function that the host can launch.
const STO_ENTRY: u8 = 0x10;

/// In `.nv.info`: a symbol index and its register count.
const ATTRIBUTE_REGISTERS: u8 = 0x2f;
/// In `.nv.info.<kernel>`: a parameter, with its size from bit 18.
const ATTRIBUTE_PARAMETER: u8 = 0x17;
/// The same in a kernel with large parameters, with the size in the low 16 bits.
const ATTRIBUTE_LARGE_PARAMETER: u8 = 0x45;

fn is_kernel(symbol: &Symbol<'_>) -> bool {
    symbol.section != 0 && symbol.kind == STT_FUNC && symbol.other & STO_ENTRY != 0
}

/// Whether there is a kernel or a variable, or a function for the linker.
pub(super) fn defines_something(elf: &Elf<'_>) -> Result<bool> {
    Ok(elf
        .symbols()?
        .iter()
        .filter(|symbol| symbol.section != 0)
        .any(|symbol| match symbol.kind {
            STT_FUNC => is_kernel(symbol) || elf.file_type == ET_REL,
            // The assembler's own objects are in every cubin, and have no size.
            STT_OBJECT => symbol.size != 0,
            kind => STT_CUDA_VARIABLES.contains(&kind.0),
        }))
}

/// The names of the kernels, which is much less work than [`kernels`].
pub fn kernel_names(cubin: &[u8]) -> Result<Vec<String>> {
    let symbols = Elf::parse(cubin)?.symbols()?;
    Ok(symbols
        .iter()
        .filter(|symbol| is_kernel(symbol))
        .map(|symbol| String::from_utf8_lossy(symbol.name).into_owned())
        .collect())
}

/// The names of the variables in global and constant memory, the compiler's own included.
pub fn variable_names(cubin: &[u8]) -> Result<Vec<String>> {
    let elf = Elf::parse(cubin)?;
    let is_variable = |symbol: &&Symbol<'_>| {
        let section = elf.sections.get(symbol.section as usize);
        let memory = section.map_or(&[][..], |section| section.name);
        symbol.kind == STT_OBJECT
            && symbol.size != 0
            && (memory.starts_with(b".nv.global") || memory.starts_with(b".nv.constant"))
    };
    Ok((elf.symbols()?.iter().filter(is_variable))
        .map(|symbol| String::from_utf8_lossy(symbol.name).into_owned())
        .collect())
}

/// The kernels, in the order of the symbol table.
pub fn kernels(cubin: &[u8]) -> Result<Vec<KernelInfo>> {
    let elf = Elf::parse(cubin)?;
    let sections: HashMap<&[u8], &Section<'_>> = elf
        .sections
        .iter()
        .map(|section| (section.name, section))
        .collect();
    let registers = register_counts(elf.section(".nv.info").map_or(&[], |section| section.bytes))?;

    let mut kernels = Vec::new();
    for (symbol, index) in elf
        .symbols()?
        .iter()
        .zip(0..)
        .filter(|(symbol, _)| is_kernel(symbol))
    {
        let kernel_section =
            |prefix: &str| sections.get([prefix.as_bytes(), symbol.name].concat().as_slice());
        let text = elf.sections.get(symbol.section as usize);
        kernels.push(KernelInfo {
            name: String::from_utf8_lossy(symbol.name).into_owned(),
            code_size: text.map_or(symbol.size, |text| text.size),
            // Up to CUDA 9 the count is only in the top byte of the code section's `sh_info`.
            registers: registers
                .get(&index)
                .copied()
                .or(text.map(|text| text.info >> 24)),
            shared_memory: Some(kernel_section(".nv.shared.").map_or(0, |section| section.size)),
            parameters: Some(parameter_sizes(
                kernel_section(".nv.info.").map_or(&[], |section| section.bytes),
            )?),
        });
    }
    Ok(kernels)
}

fn register_counts(module_info: &[u8]) -> Result<HashMap<u32, u32>> {
    records(module_info)
        .filter(|&(id, _)| id == ATTRIBUTE_REGISTERS)
        .map(|(_, value)| {
            let mut cursor = Cursor::new(value, "a register count");
            Ok((cursor.u32()?, cursor.u32()?))
        })
        .collect()
}

fn parameter_sizes(kernel_info: &[u8]) -> Result<Vec<u32>> {
    let mut parameters = Vec::new();
    for (id, value) in records(kernel_info) {
        if id == ATTRIBUTE_PARAMETER || id == ATTRIBUTE_LARGE_PARAMETER {
            let mut cursor = Cursor::at(value, 4, "a kernel parameter")?;
            let (ordinal, _offset, bits) = (cursor.u16()?, cursor.u16()?, cursor.u32()?);
            parameters.push((
                ordinal,
                if id == ATTRIBUTE_PARAMETER {
                    bits >> 18
                } else {
                    bits & 0xffff
                },
            ));
        }
    }
    parameters.sort_unstable();
    Ok(parameters.into_iter().map(|(_, size)| size).collect())
}
