//! PTX: enough of its syntax to know a text's target, version and kernels.

#[cfg(feature = "containers")]
mod extent;
mod lexer;
mod outline;
#[cfg(feature = "containers")]
mod repair;

#[cfg(feature = "containers")]
pub use extent::{Extent, measure};
#[cfg(feature = "containers")]
pub use repair::{Repair, Repaired, repair};

use self::lexer::Lexer;
use self::outline::Outline;
use crate::target::Sm;
use crate::{Error, ImageInfo, ImageKind, KernelInfo, Result, Version, version};

/// The first ISA with `.address_size`. From then on, a text without it has 32-bit addresses.
const ADDRESS_SIZE_SINCE: Version = Version::new(2, 3);

/// Whether `text` starts like PTX: with `.version`, after any comments.
pub fn is_ptx(text: &[u8]) -> bool {
    let mut lexer = Lexer::new(text);
    // Assembly for a CPU may also start with `.version`, but there a quoted string follows.
    lexer.next() == Some(".version".as_bytes())
        && !lexer.next().is_some_and(|token| token.starts_with(b"\""))
}

/// Describes a PTX text, which may end in NULs.
pub fn describe(text: &[u8]) -> Result<ImageInfo> {
    let mut lexer = Lexer::new(text);
    let (isa, sm) = header(&mut lexer)?;
    let outline = Outline::read(lexer)?;
    let mut info = ImageInfo::new(ImageKind::PTX, sm.into(), text.len() as u64);
    info.version = Some(isa);
    info.address_32 = isa >= ADDRESS_SIZE_SINCE && !outline.address_64;
    info.empty = outline.kernels.is_empty() && !outline.has_other_definitions;
    Ok(info)
}

/// The kernels, in the order of their definitions.
pub fn kernels(text: &[u8]) -> Result<Vec<KernelInfo>> {
    Ok(Outline::read(Lexer::new(text))?.kernels)
}

/// The names of the kernels, and those of the variables in global and constant memory.
pub fn kernel_and_variable_names(text: &[u8]) -> Result<(Vec<String>, Vec<String>)> {
    let outline = Outline::read(Lexer::new(text))?;
    let kernels = outline.kernels.into_iter().map(|kernel| kernel.name);
    Ok((kernels.collect(), outline.variables))
}

fn header(lexer: &mut Lexer<'_>) -> Result<(Version, Sm)> {
    let mut directive = |name: &str| {
        let value = lexer
            .next()
            .filter(|&word| word == name.as_bytes())
            .and_then(|_| lexer.next());
        value
            .map(String::from_utf8_lossy)
            .ok_or_else(|| Error::damaged(format!("the PTX lacks `{name}`, or is cut off")))
    };
    let isa = directive(".version")?;
    let isa = version::parse(&isa)
        .ok_or_else(|| Error::damaged(format!("{isa:?} is not a PTX version")))?;
    let target = directive(".target")?;
    let sm = Sm::parse(&target).filter(|sm| sm.number >= 10);
    Ok((
        isa,
        sm.ok_or_else(|| Error::damaged(format!("{target:?} is not a PTX target")))?,
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    const HEADER: &str = ".version 8.0\n.target sm_90a, debug\n.address_size 64\n";

    #[test]
    fn the_header_may_follow_comments_and_share_a_line() {
        let text = b"// .version 1.0\n/* .target sm_10 */\n# 1 \"k.cu\"\n.version 7.8 .target /* x */ sm_89 .address_size 64";
        let info = describe(text).unwrap();
        assert_eq!(
            (info.target.to_string().as_str(), info.version),
            ("sm_89", Some(Version::new(7, 8)))
        );
        assert!(info.empty && !info.address_32);
    }

    #[test]
    fn a_directive_may_follow_a_number_directly() {
        let text = b".version 3.2.target sm_90a.address_size 64.entry k{exit;}";
        let info = describe(text).unwrap();
        assert_eq!(info.to_string(), "compute_90a PTX");
        assert!(!info.empty && !info.address_32);
    }

    #[test]
    fn kernels_come_with_their_parameter_sizes() {
        let text = format!(
            "{HEADER}.extern .entry declared(.param .u8 a);\n.func f() {{ ret; }}\n.entry bare {{ {{ /* }} */ }} }}\n\
             .visible .entry k(.param .u64 .ptr .global .align 16 p, .param .align 8 .b8 s[24], .param .f32 x)\n\
             .maxntid 256, 1, 1\n.pragma \"nounroll\";\n{{ .pragma \"}}\"; ret; }}"
        );
        let found: Vec<_> = kernels(text.as_bytes())
            .unwrap()
            .into_iter()
            .map(|k| (k.name, k.parameters.unwrap()))
            .collect();
        assert_eq!(
            found,
            [
                ("bare".to_owned(), vec![]),
                ("k".to_owned(), vec![8, 24, 4])
            ]
        );
    }

    #[test]
    fn variables_are_named_whatever_stands_before_the_name() {
        let text = format!(
            "{HEADER}.extern .global .u32 declared;\n.const .align 4 .b8 table[2] = {{1, 2}};\n\
             .visible .global .attribute(.managed) .align 4 .u32 count;\n.shared .u32 tile;"
        );
        let (_, variables) = kernel_and_variable_names(text.as_bytes()).unwrap();
        assert_eq!(variables, ["table", "count"]);
    }

    #[test]
    fn only_definitions_make_a_text_not_empty() {
        let empty = |body: &str| {
            describe(format!("{HEADER}{body}").as_bytes())
                .unwrap()
                .empty
        };
        assert!(empty(
            ".extern .global .u32 x;\n.weak .func f(.param .u64 .ptr .global p) { ld.global.u32 r, [x]; }"
        ));
        assert!(!empty(".global .u32 x[2] = {1, 2};"));
        assert!(!empty(".visible .func f() { ret; }"));
    }

    #[test]
    fn a_text_that_stops_inside_a_definition_is_cut_off() {
        for body in [
            ".entry k(.param .u32",
            ".entry k() { ret;",
            ".visible .ent",
            ".global .u32 x",
        ] {
            let error = describe(format!("{HEADER}{body}").as_bytes()).unwrap_err();
            assert!(error.to_string().contains("cut off"), "{body}: {error}");
        }
    }

    #[test]
    fn addresses_are_32_bits_unless_declared() {
        assert!(
            describe(b".version 4.2 .target sm_20 .address_size 32")
                .unwrap()
                .address_32
        );
        assert!(describe(b".version 4.2 .target sm_20").unwrap().address_32);
        // Before 2.3 there was no way to declare it, and the driver takes such a text.
        assert!(!describe(b".version 1.4 .target sm_10").unwrap().address_32);
    }
}
