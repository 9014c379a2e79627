//! An image's kernels and variables, and finding one by its name in the source.

mod spelling;

use std::fmt;
use std::sync::OnceLock;

use kernpack_formats::{ImageKind, cubin, demangle, ptx, tile};

use self::spelling::{Closeness, Spelling};
use crate::{Error, ErrorKind, Result};

/// How many candidates an error lists.
const CANDIDATES_SHOWN: usize = 16;

/// The kernels and variables of one image.
///
/// A name may have any of these forms, as long as only one kernel or variable fits it:
///
/// | form | example |
/// |---|---|
/// | as in the source | `ops::scale<float, 0>` |
/// | with its parameters, as `kernpack list --kernels` prints it | `void ops::scale<float, 0>(float*)` |
/// | with namespaces, the template arguments, or both left out | `scale` |
/// | the symbol | `_ZN3ops5scaleIfLi0EEEvPT_` |
///
/// A name that is complete wins over one that it is only a part of. Blanks and the side on which
/// `const` stands do not matter. Symbols do not record type aliases, default arguments or the names
/// of enumerators, so write the type or number that one stands for. Common aliases such as
/// `uint32_t` and `half` are known.
///
/// ```
/// # let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../fixtures/packs/default.kpk");
/// let pack = kernpack::Pack::open(path)?;
/// let selection = pack.select("saxpy", &kernpack::Platform::named("A100", None)?)?;
/// let symbols = selection.best()?.symbols()?;
/// assert_eq!(symbols.kernels()[0].name(), "saxpy");
/// assert!(symbols.kernel("daxpy").is_err());
/// # Ok::<(), kernpack::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Symbols {
    kernels: Vec<Symbol>,
    variables: Vec<Symbol>,
    /// The image and its module, for messages.
    owner: String,
    /// The module that has the tile kernels of the same source, if there is one.
    tile_module: Option<String>,
}

/// A kernel or variable of an image.
#[derive(Clone, Debug)]
pub struct Symbol {
    symbol: String,
    /// Set when a name is first needed.
    source: OnceLock<(String, Spelling)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum SymbolKind {
    Kernel,
    Variable,
}

impl Symbols {
    /// Lists the symbols of an image. An image whose tables cannot be followed shows none, and it is
    /// left to the driver to judge it.
    pub(crate) fn read(
        kind: ImageKind,
        bytes: &[u8],
        owner: String,
        tile_module: Option<String>,
    ) -> Self {
        let (kernels, mut variables) = match kind {
            ImageKind::CUBIN => (
                cubin::kernel_names(bytes).unwrap_or_default(),
                cubin::variable_names(bytes).unwrap_or_default(),
            ),
            ImageKind::PTX => ptx::kernel_and_variable_names(bytes).unwrap_or_default(),
            ImageKind::TILE_IR => {
                let kernels = tile::kernels(bytes).into_iter().flatten();
                (kernels.map(|kernel| kernel.name).collect(), Vec::new())
            }
            _ => Default::default(),
        };
        // The compiler keeps string literals and the names of functions in variables of its own.
        variables.retain(|name| !name.contains('$') && !name.starts_with("__unnamed_"));
        let symbols = |names: Vec<String>| names.into_iter().map(Symbol::new).collect();
        Self {
            kernels: symbols(kernels),
            variables: symbols(variables),
            owner,
            tile_module,
        }
    }

    /// The kernels, in the image's order.
    pub fn kernels(&self) -> &[Symbol] {
        &self.kernels
    }

    /// The `__device__`, `__constant__` and `__managed__` variables, in the image's order.
    pub fn variables(&self) -> &[Symbol] {
        &self.variables
    }

    /// The kernel with this name.
    ///
    /// # Errors
    /// [`ErrorKind::NotFound`] lists the candidates if no kernel has the name, or several have it.
    pub fn kernel(&self, name: &str) -> Result<&Symbol> {
        self.find(SymbolKind::Kernel, name)
    }

    /// The variable with this name.
    ///
    /// # Errors
    /// As for [`kernel`](Self::kernel).
    pub fn variable(&self, name: &str) -> Result<&Symbol> {
        self.find(SymbolKind::Variable, name)
    }

    pub(crate) fn find(&self, kind: SymbolKind, name: &str) -> Result<&Symbol> {
        let (all, noun) = match kind {
            SymbolKind::Kernel => (&self.kernels, "kernel"),
            SymbolKind::Variable => (&self.variables, "variable"),
        };
        if let Some(exact) = all.iter().find(|own| own.symbol == name) {
            return Ok(exact);
        }
        let wanted = Spelling::of(name);
        let (mut best, mut closest) = (Closeness::Unrelated, Vec::new());
        for symbol in all {
            let closeness = match symbol.name() == name {
                true => Closeness::Identical,
                false => symbol.source().1.closeness_to(&wanted),
            };
            if closeness > best {
                (best, closest) = (closeness, Vec::new());
            }
            closest.extend((closeness == best).then_some(symbol));
        }

        let (owner, name) = (&self.owner, name.escape_debug());
        let mut message = match closest[..] {
            [only] if best > Closeness::SameIdentifier => return Ok(only),
            [] => format!("{owner} has no {noun} `{name}`, nor any other"),
            _ if best > Closeness::SameIdentifier => {
                format!("{owner} has several {noun}s that `{name}` could mean:")
            }
            _ => format!("{owner} has no {noun} `{name}`; it has:"),
        };
        list_candidates(&closest, &mut message);
        if best == Closeness::SameIdentifier && kind == SymbolKind::Kernel {
            message += "\nhelp: a template has only the instances that its source uses or instantiates; \
                write out default arguments, and the type or number that an alias or enumerator stands for";
        } else if let (Closeness::Unrelated, Some(tile_module)) = (best, &self.tile_module) {
            message += &format!("\nhelp: its source's tile kernels are in module `{tile_module}`");
        }
        Err(Error::new(ErrorKind::NotFound, message))
    }

    /// The error for a symbol that the image lists, and that the driver does not find.
    pub(crate) fn unknown_to_driver(&self, symbol: &Symbol) -> Error {
        let message = format!(
            "{} has `{symbol}`, but the driver does not offer it",
            self.owner
        );
        Error::new(ErrorKind::NotFound, message)
    }
}

/// Adds a line for each candidate. One whose name is not unique is shown with its symbol.
fn list_candidates(candidates: &[&Symbol], message: &mut String) {
    for (position, candidate) in candidates.iter().enumerate().take(CANDIDATES_SHOWN) {
        *message += &format!("\n  {}", candidate.name().escape_debug());
        let mut others = candidates.iter().enumerate();
        if others.any(|(own, other)| own != position && other.name() == candidate.name()) {
            *message += &format!(", whose symbol is {}", candidate.symbol.escape_debug());
        }
    }
    if candidates.len() > CANDIDATES_SHOWN {
        *message += &format!("\n  and {} more", candidates.len() - CANDIDATES_SHOWN);
    }
}

impl Symbol {
    fn new(symbol: String) -> Self {
        let source = OnceLock::new();
        Self { symbol, source }
    }

    fn source(&self) -> &(String, Spelling) {
        self.source.get_or_init(|| {
            let name = match demangle::declaration(&self.symbol) {
                Some(found) => found.name + &found.parameters.unwrap_or_default(),
                None => self.symbol.clone(),
            };
            let spelling = Spelling::of(&name);
            (name, spelling)
        })
    }

    /// The name in the source, with the parameters of a C++ kernel: `ops::scale<float, 0>(float*)`.
    pub fn name(&self) -> &str {
        &self.source().0
    }

    /// The name that the driver knows, which is mangled unless it was declared `extern "C"`.
    pub fn symbol(&self) -> &str {
        &self.symbol
    }
}

/// The [name](Symbol::name).
impl fmt::Display for Symbol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_kernels(symbols: &[&str]) -> Symbols {
        Symbols {
            kernels: symbols.iter().map(|&own| Symbol::new(own.into())).collect(),
            ..Symbols::read(ImageKind::OTHER, &[], "it".into(), None)
        }
    }

    const SCALE_FLOAT: &str = "_ZN3ops5scaleIfLi0EEEvPT_";
    const SCALE_HALF: &str = "_ZN3ops5scaleI6__halfLi1EEEvPT_";
    const WIDE: &str = "_ZN3ops1uIKyLj3ELb1ELc97ELln4EEEvPT_";
    const HIDDEN: &str = "__nv_static_25__76dcb4f7_4_k_cu_29339763__ZN36_GLOBAL__N__76dcb4f7_4_k_cu_293397634anonEPi";

    #[test]
    fn each_form_of_a_name_finds_its_kernel() {
        let (int, float, inner, wrap) = (
            "_Z5plaini",
            "_Z5plainPKf",
            "_ZN2v24fillEv",
            "_Z4wrapIN2v24fillEEvv",
        );
        let symbols = with_kernels(&[
            SCALE_FLOAT,
            SCALE_HALF,
            WIDE,
            HIDDEN,
            int,
            float,
            inner,
            "_Z4fillv",
            wrap,
            "c",
            "_ZN3lib2v17inlinedEv",
            "_Z3mapIXadL_Z3addffEEEvPf",
        ]);
        for (name, symbol) in [
            ("ops::scale<float, 0>", SCALE_FLOAT),
            (" ::ops :: scale< float,0 > ", SCALE_FLOAT),
            ("void ops::scale<float, 0>(float*)", SCALE_FLOAT),
            ("scale<half, 1>", SCALE_HALF),
            (SCALE_HALF, SCALE_HALF),
            ("u", WIDE),
            ("ops::u<const unsigned long long, 3u, true, 'a', -4L>", WIDE),
            (
                "u<unsigned long long const, (unsigned int)0x3, 1, (char)97, (long)-4>",
                WIDE,
            ),
            ("anon", HIDDEN),
            ("(anonymous namespace)::anon(int*)", HIDDEN),
            ("plain(int32_t)", int),
            ("plain(const float* __restrict__)", float),
            ("fill", "_Z4fillv"),
            ("fill(void)", "_Z4fillv"),
            ("v2::fill", inner),
            ("lib::inlined", "_ZN3lib2v17inlinedEv"),
            ("wrap", wrap),
            ("c", "c"),
            ("map<add>", "_Z3mapIXadL_Z3addffEEEvPf"),
        ] {
            assert_eq!(symbols.kernel(name).unwrap().symbol(), symbol, "{name}");
        }
    }

    #[test]
    fn a_name_that_fits_several_or_none_gets_the_candidates() {
        let symbols = with_kernels(&[SCALE_FLOAT, SCALE_HALF, "other"]);
        let both = "\n  ops::scale<float, 0>(float*)\n  ops::scale<__half, 1>(__half*)";
        let error = |name| symbols.kernel(name).unwrap_err().to_string();
        assert_eq!(
            error("scale"),
            format!("it has several kernels that `scale` could mean:{both}")
        );
        assert_eq!(
            error("cale"),
            format!("it has no kernel `cale`; it has:{both}\n  other")
        );
        for name in [
            "scale<float>",
            "scale<float, 1>",
            "x::scale<float, 0>",
            "scale<float, 0>(int)",
            "x::ops::scale<float, 0>(float*)",
        ] {
            assert!(
                error(name).contains(&format!("; it has:{both}\nhelp: a template")),
                "{name}"
            );
        }
        for name in ["", "(", ">", "::", "'", "\0"] {
            assert!(error(name).contains("has no kernel"), "{name}");
        }
    }
}
