//! Inputs that are made of the fixtures.

use std::io::{Cursor, Read, Write};

use kernpack_formats::{cubin, fatbin, ptx};
use object::{Architecture, BinaryFormat, Endianness, SectionKind};
use zip::write::SimpleFileOptions;

use crate::fixture;

/// The PTX of saxpy with another `.version` and `.target`.
pub fn saxpy_ptx(version: &str, target: &str) -> Vec<u8> {
    let text = String::from_utf8(fixture("saxpy.compute_75.ptx")).unwrap();
    let header = ".version 6.3\n.target sm_75";
    assert!(text.contains(header));
    text.replace(header, &format!(".version {version}\n.target {target}"))
        .into_bytes()
}

/// PTX with empty kernels of these names.
pub fn ptx_of(target: &str, kernels: &[&str]) -> Vec<u8> {
    let kernels = kernels
        .iter()
        .map(|name| format!(".visible .entry {name}() {{ ret; }}\n"));
    format!(
        ".version 7.8\n.target {target}\n.address_size 64\n{}",
        kernels.collect::<String>()
    )
    .into()
}

/// An uncompressed fatbin of cubins and PTX.
pub fn fatbin(images: &[Vec<u8>]) -> Vec<u8> {
    let entry = |image: &Vec<u8>| {
        let describe = if ptx::is_ptx(image) {
            ptx::describe
        } else {
            cubin::describe
        };
        fatbin::entry(&describe(image).unwrap(), image).unwrap()
    };
    fatbin::assemble(&images.iter().map(entry).collect::<Vec<_>>())
}

/// An uncompressed fatbin of the fixtures with these names.
pub fn fatbin_of(names: &str) -> Vec<u8> {
    fatbin(&names.split(' ').map(fixture).collect::<Vec<_>>())
}

/// An ELF object with these sections.
pub fn elf(sections: &[(&str, &[u8])]) -> Vec<u8> {
    host(BinaryFormat::Elf, sections)
}

/// An ELF file with these sections that says that it is a shared library.
pub fn library(sections: &[(&str, &[u8])]) -> Vec<u8> {
    const E_TYPE: usize = 16;
    const ET_DYN: u8 = 3;
    let mut file = elf(sections);
    file[E_TYPE] = ET_DYN;
    file
}

/// A COFF object with these sections.
pub fn coff(sections: &[(&str, &[u8])]) -> Vec<u8> {
    host(BinaryFormat::Coff, sections)
}

fn host(format: BinaryFormat, sections: &[(&str, &[u8])]) -> Vec<u8> {
    let mut file = object::write::Object::new(format, Architecture::X86_64, Endianness::Little);
    for (name, bytes) in sections {
        let section = file.add_section(
            Vec::new(),
            name.as_bytes().into(),
            SectionKind::ReadOnlyData,
        );
        file.append_section_data(section, bytes, 8);
    }
    file.write().unwrap()
}

/// A static library of members with short names.
pub fn ar(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = b"!<arch>\n".to_vec();
    for (name, bytes) in members {
        let (name, len) = (format!("{name}/"), bytes.len());
        writeln!(
            archive,
            "{name:16}{0:<12}{0:<6}{0:<6}{1:<8}{len:<10}`",
            0, 644
        )
        .unwrap();
        archive.extend(*bytes);
        archive.resize(archive.len().next_multiple_of(2), b'\n');
    }
    archive
}

/// A deflated zip file, in which `.so` files are executable.
pub fn zip(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut writer = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in members {
        let mode = if name.ends_with(".so") { 0o755 } else { 0o644 };
        let options = SimpleFileOptions::default().system(zip::System::Unix);
        writer
            .start_file(name, options.unix_permissions(mode))
            .unwrap();
        writer.write_all(bytes).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

/// The bytes and the mode of a zip file's member.
pub fn unzip(zip: &[u8], name: &str) -> (Vec<u8>, u32) {
    let mut archive = zip::ZipArchive::new(Cursor::new(zip)).unwrap();
    let (mut member, mut bytes) = (archive.by_name(name).unwrap(), Vec::new());
    member.read_to_end(&mut bytes).unwrap();
    (bytes, member.unix_mode().unwrap())
}

/// `bytes` with the byte at `offset` inverted.
pub fn flipped(bytes: &[u8], offset: usize) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    bytes[offset] ^= 0xff;
    bytes
}

/// Where `part` first is in `bytes`.
pub fn position(bytes: &[u8], part: &[u8]) -> usize {
    bytes
        .windows(part.len())
        .position(|window| window == part)
        .expect("the part is there")
}
