//! Inputs that are made of the fixtures.

use std::io::{Cursor, Read, Write};

use object::{Architecture, BinaryFormat, Endianness, SectionKind};
use zip::write::SimpleFileOptions;

use crate::{Sandbox, fixture};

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

/// PTX whose symbols name `source`, as nvcc's do, with empty kernels of these names.
pub fn ptx_from(source: &str, target: &str, kernels: &[&str]) -> Vec<u8> {
    let part = format!(
        "_INTERNAL_0123abcd_{}_{}_89abcdef",
        source.len(),
        source.replace('.', "_")
    );
    let variable = format!(".global .b8 _ZN{}{part}6ignoreE[1];\n", part.len());
    [ptx_of(target, kernels), variable.into()].concat()
}

/// A shared library with a fatbin for each of these modules, which are lists of images.
pub fn library_of(modules: &[Vec<Vec<u8>>]) -> Vec<u8> {
    let fatbins = Vec::from_iter(modules.iter().map(|images| fatbin(images)));
    library(&[(".nv_fatbin", &fatbins.concat())])
}

/// A shared library of PTX modules. Each is given as its source, its targets and its kernels, such as
/// `a.cu: 80 90a: f g`.
pub fn library_from(modules: &[impl AsRef<str>]) -> Vec<u8> {
    let images = |module: &str| {
        let [source, targets, kernels] = Vec::from_iter(module.split(": ")).try_into().unwrap();
        let kernels = Vec::from_iter(kernels.split(' '));
        let image = |target| ptx_from(source, &format!("sm_{target}"), &kernels);
        Vec::from_iter(targets.split(' ').map(image))
    };
    library_of(&Vec::from_iter(
        modules.iter().map(|module| images(module.as_ref())),
    ))
}

/// The start of a fatbin's header. The 8-byte length of its entries follows.
const FATBIN_MAGIC: [u8; 8] = *b"\x50\xed\x55\xba\x01\0\x10\0";
const FATBIN_HEADER_LEN: usize = 16;

/// An uncompressed fatbin of cubins and PTX, in this order.
pub fn fatbin(images: &[Vec<u8>]) -> Vec<u8> {
    let entries = images.iter().map(|image| fatbin_entry(image));
    fatbin_of_entries(&Vec::from_iter(entries).concat())
}

/// An uncompressed fatbin of one PTX text, with options for the driver's compiler.
pub fn fatbin_with_jit_options(ptx: &[u8], options: &str) -> Vec<u8> {
    /// An entry's header has a fixed part of this length, and then a record of its options.
    const FIXED_LEN: usize = 64;
    let entry = fatbin_entry(ptx);
    let payload = &entry[entry_header_len(&entry)..];
    let offset_and_len = [FIXED_LEN as u32 + 8, options.len() as u32].map(u32::to_le_bytes);
    let mut header = [
        &entry[..FIXED_LEN],
        offset_and_len.as_flattened(),
        options.as_bytes(),
        &[0],
    ]
    .concat();
    header.resize(header.len().next_multiple_of(8), 0);
    let header_len = header.len() as u32;
    header[4..8].copy_from_slice(&header_len.to_le_bytes());
    fatbin_of_entries(&[&header, payload].concat())
}

/// The entries of a fatbin, each with its header.
pub fn fatbin_entries(fatbin: &[u8]) -> Vec<&[u8]> {
    let (mut rest, mut entries) = (&fatbin[FATBIN_HEADER_LEN..], Vec::new());
    while !rest.is_empty() {
        let payload_len = u64::from_le_bytes(rest[8..16].try_into().unwrap());
        let entry_len = entry_header_len(rest) + payload_len as usize;
        entries.push(rest.split_off(..entry_len).unwrap());
    }
    entries
}

fn entry_header_len(entry: &[u8]) -> usize {
    u32::from_le_bytes(entry[4..8].try_into().unwrap()) as usize
}

/// The fatbin entry that `kernpack export` writes for an image.
///
/// The tests of `export` check that these entries equal those of NVIDIA's `fatbinary`.
fn fatbin_entry(image: &[u8]) -> Vec<u8> {
    let sandbox = Sandbox::default();
    sandbox.write("image", image);
    sandbox.ok("export image --as fatbin -o k.fatbin");
    sandbox.read("k.fatbin").split_off(FATBIN_HEADER_LEN)
}

fn fatbin_of_entries(entries: &[u8]) -> Vec<u8> {
    [
        &FATBIN_MAGIC,
        &(entries.len() as u64).to_le_bytes(),
        entries,
    ]
    .concat()
}

/// An uncompressed fatbin of the fixtures with these names.
pub fn fatbin_of(names: &str) -> Vec<u8> {
    fatbin(&names.split(' ').map(fixture).collect::<Vec<_>>())
}

/// An ELF object with these sections.
pub fn elf(sections: &[(&str, &[u8])]) -> Vec<u8> {
    host(BinaryFormat::Elf, sections)
}

/// An ELF object with these sections, whose header is changed to say that it is a shared library.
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

/// The offset of the first occurrence of `part` in `bytes`.
pub fn position(bytes: &[u8], part: &[u8]) -> usize {
    bytes
        .windows(part.len())
        .position(|window| window == part)
        .expect("the part is there")
}
