//! The table of AMD processors, from GCN on.

#[derive(Debug)]
pub struct Known {
    /// The name in a target id.
    pub name: &'static str,
    /// The low byte of a code object's `e_flags`.
    pub elf_code: u8,
    /// The generic processor whose code it also runs.
    pub generic: Option<&'static str>,
    /// A few products, for reports.
    pub headline: &'static str,
    /// The name of its architecture, such as `cdna3`, if it is the only processor of that.
    pub(super) architecture: &'static str,
}

impl Known {
    /// Whether this is a family's common subset rather than a GPU.
    pub fn is_generic(&self) -> bool {
        self.name.ends_with("-generic")
    }
}

pub fn find(name: &str) -> Option<&'static Known> {
    PROCESSORS.iter().find(|known| known.name == name)
}

/// A feature's setting on a GPU that was named without it: ROCm's default.
pub fn usual_setting(feature: &str) -> bool {
    feature == "sramecc"
}

const fn gpu(
    name: &'static str,
    elf_code: u8,
    generic: Option<&'static str>,
    headline: &'static str,
    architecture: &'static str,
) -> Known {
    Known {
        name,
        elf_code,
        generic,
        headline,
        architecture,
    }
}

const fn plain(name: &'static str, elf_code: u8, generic: Option<&'static str>) -> Known {
    gpu(name, elf_code, generic, "", "")
}

const GFX9: Option<&str> = Some("gfx9-generic");
const GFX9_4: Option<&str> = Some("gfx9-4-generic");
const GFX10_1: Option<&str> = Some("gfx10-1-generic");
const GFX10_3: Option<&str> = Some("gfx10-3-generic");
const GFX11: Option<&str> = Some("gfx11-generic");
const GFX11_7: Option<&str> = Some("gfx11-7-generic");
const GFX12: Option<&str> = Some("gfx12-generic");
const GFX12_5: Option<&str> = Some("gfx12-5-generic");
const GFX13: Option<&str> = Some("gfx13-generic");

/// Every AMD processor that this release knows.
#[rustfmt::skip]
pub static PROCESSORS: &[Known] = &[
    plain("gfx600", 0x20, None), plain("gfx601", 0x21, None), plain("gfx602", 0x3a, None),
    plain("gfx700", 0x22, None), plain("gfx701", 0x23, None), plain("gfx702", 0x24, None),
    plain("gfx703", 0x25, None), plain("gfx704", 0x26, None), plain("gfx705", 0x3b, None),
    plain("gfx801", 0x28, None), plain("gfx802", 0x29, None),
    gpu("gfx803", 0x2a, None, "RX 580, MI8", ""),
    plain("gfx805", 0x3c, None), plain("gfx810", 0x2b, None),
    gpu("gfx900", 0x2c, GFX9, "MI25, Vega 64", ""),
    plain("gfx902", 0x2d, GFX9), plain("gfx904", 0x2e, GFX9),
    gpu("gfx906", 0x2f, GFX9, "MI50, Radeon VII", ""),
    gpu("gfx908", 0x30, None, "MI100", "cdna1"),
    plain("gfx909", 0x31, GFX9),
    gpu("gfx90a", 0x3f, None, "MI210, MI250X", "cdna2"),
    plain("gfx90c", 0x32, GFX9), plain("gfx940", 0x40, None), plain("gfx941", 0x4b, None),
    gpu("gfx942", 0x4c, GFX9_4, "MI300X, MI325X", "cdna3"),
    gpu("gfx950", 0x4f, GFX9_4, "MI355X", "cdna4"),
    gpu("gfx1010", 0x33, GFX10_1, "RX 5700", ""),
    plain("gfx1011", 0x34, GFX10_1),
    gpu("gfx1012", 0x35, GFX10_1, "RX 5500", ""),
    plain("gfx1013", 0x42, GFX10_1),
    gpu("gfx1030", 0x36, GFX10_3, "RX 6900 XT", ""),
    gpu("gfx1031", 0x37, GFX10_3, "RX 6700 XT", ""),
    gpu("gfx1032", 0x38, GFX10_3, "RX 6600", ""),
    plain("gfx1033", 0x39, GFX10_3), plain("gfx1034", 0x3e, GFX10_3),
    plain("gfx1035", 0x3d, GFX10_3), plain("gfx1036", 0x45, GFX10_3),
    gpu("gfx1100", 0x41, GFX11, "RX 7900 XTX", ""),
    gpu("gfx1101", 0x46, GFX11, "RX 7800 XT", ""),
    gpu("gfx1102", 0x47, GFX11, "RX 7600", ""),
    plain("gfx1103", 0x44, GFX11), plain("gfx1150", 0x43, GFX11),
    gpu("gfx1151", 0x4a, GFX11, "Strix Halo", ""),
    plain("gfx1152", 0x55, GFX11), plain("gfx1153", 0x58, GFX11), plain("gfx1154", 0x57, GFX11),
    plain("gfx1170", 0x5d, GFX11_7), plain("gfx1171", 0x5e, GFX11_7), plain("gfx1172", 0x5c, GFX11_7),
    gpu("gfx1200", 0x48, GFX12, "RX 9060 XT", ""),
    gpu("gfx1201", 0x4e, GFX12, "RX 9070 XT", ""),
    plain("gfx1250", 0x49, GFX12_5), plain("gfx1251", 0x5a, GFX12_5), plain("gfx1310", 0x50, GFX13),
    plain("gfx9-generic", 0x51, None), plain("gfx9-4-generic", 0x5f, None),
    plain("gfx10-1-generic", 0x52, None), plain("gfx10-3-generic", 0x53, None),
    plain("gfx11-generic", 0x54, None), plain("gfx11-7-generic", 0x62, None),
    plain("gfx12-generic", 0x59, None), plain("gfx12-5-generic", 0x5b, None), plain("gfx13-generic", 0x63, None),
];
