//! The names of C++ kernels, as their source spells them.

use std::borrow::Cow;
use std::fmt;

use cpp_demangle::{DemangleOptions, Symbol};
use kernpack_formats::demangle::{Declaration, declaration, without_static_prefix};

/// A name that demangles to more than this many times its length is shown mangled.
const MAX_GROWTH: usize = 100;

/// The name as in the source, or as it is if it is not mangled.
pub fn demangle(name: &str) -> Cow<'_, str> {
    // The loader finds kernels by this demangler's names, so they are shown wherever it has them whole.
    if let Some(Declaration {
        result,
        name,
        parameters: Some(parameters),
    }) = declaration(name)
    {
        return format!("{result} {name}{parameters}")
            .trim_start()
            .to_owned()
            .into();
    }
    demangled(name, &DemangleOptions::new()).map_or(name.into(), Cow::Owned)
}

/// As [`demangle`], without the types of the parameters and the result.
pub(crate) fn without_parameters(name: &str) -> String {
    let options = DemangleOptions::new().no_params().no_return_type();
    demangled(name, &options).unwrap_or_else(|| name.to_owned())
}

fn demangled(name: &str, options: &DemangleOptions) -> Option<String> {
    /// A mangled name refers back to its own parts, so a short one can stand for gigabytes of text.
    struct Capped {
        text: String,
        room: usize,
    }

    impl fmt::Write for Capped {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            self.room = self.room.checked_sub(text.len()).ok_or(fmt::Error)?;
            self.text.write_str(text)
        }
    }

    let mangled = Some(without_static_prefix(name)).filter(|name| name.starts_with("_Z"))?;
    let mut out = Capped {
        text: String::new(),
        room: MAX_GROWTH * mangled.len(),
    };
    let symbol = Symbol::new(mangled).ok()?;
    symbol.structured_demangle(&mut out, options).ok()?;
    Some(out.text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_that_doubles_over_and_over_stays_mangled() {
        let pairs = "0123456789ABCDEFGHIJKLMNOPQ"
            .chars()
            .map(|id| format!("S_IS{id}_S{id}_E"));
        let name = format!("_Z1f1pIiiE{}", pairs.collect::<String>());
        assert_eq!(demangle(&name[..30]).matches("int").count(), 2 + 4 + 8);
        assert_eq!(demangle(&name), name);
    }

    #[test]
    fn only_mangled_names_are_demangled() {
        assert_eq!(demangle("_Z4fillIfEvPT_"), "void fill<float>(float*)");
        assert_eq!(["f", "_Zbroken"].map(demangle), ["f", "_Zbroken"]);
    }
}
